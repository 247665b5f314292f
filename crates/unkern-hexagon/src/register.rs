//! Registers and their names.

use std::fmt;

use crate::tables::{CONTROL, GUEST, SYSTEM};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    General,
    Pair,
    Predicate,
    Control,
    ControlPair,
    Guest,
    GuestPair,
    System,
    SystemPair,
    Vector,
    /// One with an odd number is reversed, as in `v0:1`.
    VectorPair,
    VectorQuad,
    VectorPredicate,
    /// `vtmp`, which holds the result of a gather.
    Gathered,
    /// The sticky overflow bit of `usr`.
    Overflow,
}

/// A register, or a group of them that has the number of its lowest part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    pub class: Class,
    pub number: u8,
}

pub(crate) const SP: u8 = 29;
pub(crate) const FP: u8 = 30;
pub(crate) const LR: u8 = 31;

/// The numbers of control registers.
pub(crate) mod control {
    pub const SA0: u8 = 0;
    pub const LC0: u8 = 1;
    pub const PREDICATES: u8 = 4;
    pub const M0: u8 = 6;
    pub const USR: u8 = 8;
    pub const PC: u8 = 9;
    pub const GP: u8 = 11;
    pub const CS0: u8 = 12;
    pub const FRAMEKEY: u8 = 17;
}

impl Class {
    /// As `disasm --json` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::General => "general",
            Self::Pair => "pair",
            Self::Predicate => "predicate",
            Self::Control => "control",
            Self::ControlPair => "control_pair",
            Self::Guest => "guest",
            Self::GuestPair => "guest_pair",
            Self::System => "system",
            Self::SystemPair => "system_pair",
            Self::Vector => "vector",
            Self::VectorPair => "vector_pair",
            Self::VectorQuad => "vector_quad",
            Self::VectorPredicate => "vector_predicate",
            Self::Gathered => "gathered",
            Self::Overflow => "overflow",
        }
    }
}

impl Register {
    /// The register that an operand's field names, if there is one.
    #[inline]
    pub(crate) fn from_field(class: Class, field: u32) -> Option<Self> {
        let is_named = |names: &[&str]| names.get(field as usize).is_some_and(|it| !it.is_empty());
        let is_even = field.is_multiple_of(2);
        let number = match class {
            Class::Pair => field & !1,
            Class::VectorQuad => field & !3,
            Class::Control if !is_named(CONTROL) => return None,
            Class::ControlPair if !is_named(CONTROL) || !is_even => return None,
            Class::GuestPair if !is_even => return None,
            Class::System if !is_named(SYSTEM) => return None,
            Class::SystemPair if (field | 1) as usize >= SYSTEM.len() => return None,
            Class::SystemPair => field & !1,
            _ => field,
        };
        Some(Self { class, number: number as u8 })
    }

    /// The single registers that it consists of, the lowest part first.
    pub fn parts(self) -> impl Iterator<Item = Self> + Clone {
        let (class, count) = match self.class {
            Class::Pair => (Class::General, 2),
            Class::ControlPair => (Class::Control, 2),
            Class::GuestPair => (Class::Guest, 2),
            Class::SystemPair => (Class::System, 2),
            Class::VectorPair => (Class::Vector, 2),
            Class::VectorQuad => (Class::Vector, 4),
            single => (single, 1),
        };
        (0..count).map(move |part| Self { class, number: self.number ^ part })
    }

    #[inline]
    pub(crate) fn print(self, out: &mut String) {
        let named = |names: &'static [&str]| names.get(usize::from(self.number)).unwrap_or(&"?");
        let (letter, top) = match self.class {
            Class::General => ('r', 0),
            Class::Pair => ('r', 1),
            Class::Predicate => ('p', 0),
            Class::ControlPair => ('c', 1),
            Class::GuestPair => ('g', 1),
            Class::SystemPair => ('s', 1),
            Class::Vector => ('v', 0),
            Class::VectorPair => ('v', 1),
            Class::VectorQuad => ('v', 3),
            Class::VectorPredicate => ('q', 0),
            Class::Control => return out.push_str(named(CONTROL)),
            Class::Guest => return out.push_str(named(GUEST)),
            Class::System => return out.push_str(named(SYSTEM)),
            Class::Gathered => return out.push_str("vtmp"),
            Class::Overflow => return out.push_str("usr.ovf"),
        };
        out.push(letter);
        if top != 0 {
            push_number(out, self.number ^ top);
            out.push(':');
        }
        push_number(out, self.number);
    }
}

#[inline]
fn push_number(out: &mut String, number: u8) {
    if number >= 10 {
        out.push(char::from(b'0' + number / 10 % 10));
    }
    out.push(char::from(b'0' + number % 10));
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        self.print(&mut text);
        f.write_str(&text)
    }
}
