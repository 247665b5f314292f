//! Identifiers that are valid and distinct, and as near to the wanted ones as that allows.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::tree::Name;

/// The identifiers of one scope.
pub struct Names {
    is_reserved: fn(&str) -> bool,
    /// Those of the scope around it.
    outer: Option<Arc<Names>>,
    taken: FxHashSet<Name>,
    next_numbers: FxHashMap<Name, u32>,
    /// Where a numbered name is put together.
    candidate: String,
}

impl Names {
    pub fn new(is_reserved: fn(&str) -> bool) -> Self {
        let (outer, taken, next_numbers, candidate) = Default::default();
        Self { is_reserved, outer, taken, next_numbers, candidate }
    }

    pub fn inside(outer: &Arc<Self>) -> Self {
        Self { outer: Some(outer.clone()), ..Self::new(outer.is_reserved) }
    }

    pub fn reserve(&mut self, count: usize) {
        self.taken.reserve(count);
    }

    pub fn taken(&self) -> impl Iterator<Item = &Name> {
        self.taken.iter()
    }

    fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name) || self.outer.as_ref().is_some_and(|it| it.is_taken(name))
    }

    /// Exactly this name if it is free, even a reserved one.
    pub fn take(&mut self, name: &str) -> Option<Name> {
        let name = (!self.is_taken(name)).then(|| Name::from(name))?;
        self.taken.insert(name.clone());
        Some(name)
    }

    /// The wanted name, or the nearest to it that is free.
    pub fn claim(&mut self, wanted: &str) -> Name {
        // A stem that has been numbered before has passed the checks.
        if self.next_numbers.contains_key(wanted) && self.taken.contains(wanted) {
            return self.numbered(wanted, 2);
        }
        let mut stem = Cow::from(wanted);
        if !wanted.chars().all(is_identifier_letter) {
            stem = wanted.replace(|it| !is_identifier_letter(it), "_").into();
        }
        if (self.is_reserved)(&stem) || stem.chars().next().is_none_or(|it| it.is_ascii_digit()) {
            stem = format!("the_{}", stem.trim_start_matches('_')).into();
        }
        self.take(&stem).unwrap_or_else(|| self.numbered(&stem, 2))
    }

    /// A function may have the name of a formula, which is only kept from the locals that could hide it.
    pub fn claim_function(&mut self, wanted: &str) -> Name {
        let is_plain =
            wanted.chars().all(is_identifier_letter) && wanted.starts_with(char::is_lowercase);
        let own = (is_plain && is_formula_name(wanted)).then(|| self.take(wanted)).flatten();
        own.unwrap_or_else(|| self.claim(wanted))
    }

    /// A stem with the first free number from `first` on.
    pub fn numbered(&mut self, stem: &str, first: u32) -> Name {
        let gap = if stem.ends_with(|it: char| it.is_ascii_digit()) { "_" } else { "" };
        let number = match self.next_numbers.get_mut(stem) {
            Some(number) => number,
            None => self.next_numbers.entry(stem.into()).or_insert(first),
        };
        loop {
            self.candidate.clear();
            self.candidate.extend([stem, gap, itoa::Buffer::new().format(*number)]);
            *number += 1;
            let name = Name::from(&*self.candidate);
            if !self.outer.as_ref().is_some_and(|it| it.is_taken(&name))
                && self.taken.insert(name.clone())
            {
                return name;
            }
        }
    }

    /// The first free one of some names.
    pub fn first_of(&mut self, wanted: &[&str]) -> Name {
        self.claim(wanted.iter().find(|name| !self.is_taken(name)).unwrap_or(&wanted[0]))
    }
}

pub fn is_identifier_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

pub fn without_number(name: &str) -> &str {
    name.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

/// Whether a name is of the kind that the passes give to a formula, such as `exp_like2`.
fn is_formula_name(name: &str) -> bool {
    without_number(name).ends_with("_like")
}

/// Whether a name is of a kind that unkern makes up for what it declares, in any language.
pub fn is_generated(name: &str) -> bool {
    const PREFIXES: [&str; 19] = [
        "buffer_load",
        "buffer_store",
        "dpp_",
        "quad_lane_",
        "quad_perm_",
        "row_lane_",
        "row_shl_",
        "row_shr_",
        "row_ror_",
        "row_xor_",
        "tuple_of_",
        "loose_",
        "unsupported_",
        "update_global_",
        "update_local_",
        "two_over_pi_",
        "memory_copy_",
        "memory_fill_",
        "memory_share_",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || is_formula_name(name)
}
