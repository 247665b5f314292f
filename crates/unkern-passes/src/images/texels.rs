//! Chooses the class of each image's channels by what the code does with them.
//!
//! AMD's instructions take it from the image, so every choice compiles to the same code there.

use rustc_hash::FxHashMap;
use unkern_ir::{Function, Op, OpClass, Parameter, Texel, Type, Value};

use crate::analysis::copies::Copies;
use crate::recover::insts;

/// Words from this one on are more likely normal floats than integers, up to the small negative ones.
const LEAST_FLOAT: u128 = 1 << 23;

#[derive(Clone, Copy, Default)]
struct Votes {
    float: bool,
    integer: bool,
    signed: i32,
}

impl Votes {
    fn add(&mut self, other: Self) {
        (self.float, self.integer) = (self.float | other.float, self.integer | other.integer);
        self.signed += other.signed;
    }

    fn of_declared(declared: Option<&Parameter>) -> Self {
        match declared.and_then(Parameter::builtin_type) {
            Some((ty, _)) if ty.element() == Type::F32 => Self { float: true, ..Self::default() },
            Some((ty, is_signed)) if ty.is_int() => Self::integer(if is_signed { 1 } else { -1 }),
            _ => Self::default(),
        }
    }

    fn integer(signed: i32) -> Self {
        Self { float: false, integer: true, signed }
    }
}

pub(super) struct Classes {
    copies: Copies,
    /// By the leaders of the copies. An image counts as a copy of its channels.
    votes: FxHashMap<Value, Votes>,
}

impl Classes {
    /// `links` pairs images with the words that go in or out, and with other images that they may be.
    pub fn new(function: &Function, links: &[(Value, Value)]) -> Self {
        let mut copies = Copies::of(function, |op| matches!(op, Op::Extract { .. }));
        links.iter().for_each(|&(image, other)| copies.unite(function, image, other));
        let mut votes: FxHashMap<Value, Votes> = FxHashMap::default();
        let mut vote = |value, own| votes.entry(copies.leader(value)).or_default().add(own);
        for &(image, other) in links {
            let is_small = |bits| (1..LEAST_FLOAT).contains(&bits);
            match function.as_constant(other) {
                Some(bits) if is_small(bits) => vote(image, Votes::integer(0)),
                Some(bits) if is_small(Type::I32.wrap(bits.wrapping_neg())) => {
                    vote(image, Votes::integer(1))
                }
                _ => vote(image, Votes::of_declared(function.declared(other))),
            }
        }
        for data in insts(function) {
            let own = match data.op {
                Op::Load { .. } | Op::Store { .. } => {
                    let base = function.operands_of(Op::PtrAdd, data.args[0]);
                    Votes::of_declared(function.declared(base.map_or(data.args[0], |it| it[0])))
                }
                Op::Bitcast => Votes { float: true, ..Votes::default() },
                Op::Sitof | Op::Ftos | Op::Sext | Op::Ashr | Op::Sdiv | Op::Srem => {
                    Votes::integer(2)
                }
                Op::Slt | Op::Sle | Op::Smin | Op::Smax | Op::Abs => Votes::integer(2),
                Op::Uitof | Op::Ftou | Op::Zext | Op::Lshr | Op::Udiv | Op::Urem => {
                    Votes::integer(-2)
                }
                Op::Ult | Op::Ule | Op::Umin | Op::Umax => Votes::integer(-2),
                Op::SmulHigh => Votes::integer(2),
                Op::UmulHigh => Votes::integer(-2),
                Op::Eq | Op::Ne | Op::Trunc | Op::Atomic { .. } => Votes::integer(0),
                op if matches!(op.info().class, OpClass::Integer | OpClass::Bits) => {
                    Votes::integer(0)
                }
                _ => continue,
            };
            let words = data.args.iter().chain(&data.results);
            words.filter(|&&it| function.ty(it) == Type::I32).for_each(|&it| vote(it, own));
        }
        Self { copies, votes }
    }

    pub fn of(&mut self, image: Value) -> Texel {
        match self.votes.get(&self.copies.leader(image)) {
            Some(Votes { float: false, integer: true, signed: 1.. }) => Texel::Int,
            Some(Votes { float: false, integer: true, .. }) => Texel::Uint,
            _ => Texel::Float,
        }
    }
}
