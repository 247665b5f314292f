//! Comparisons, the formulas that combine them, and how far each is from going the other way.

use unkern_interp::wave::Tapped;
use unkern_ir::{FloatCondition, Function, Inst, Op, Type, Value};

use super::Ids;
use super::coverage::Outcome;

const MAX_FORMULA_OPS: usize = 96;
/// The distance of what no input has come near.
pub const FAR: f64 = 1e3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    Equal,
    Less,
    AtMost,
    /// A test of a float's class, which has no near or far.
    Class,
}

#[derive(Clone, Copy)]
pub struct Comparison {
    relation: Relation,
    pub ty: Type,
    is_signed: bool,
    is_negated: bool,
    /// A minimum or a maximum has no `bool` for a result.
    has_result: bool,
}

/// What a comparison saw in one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub operands: [u64; 2],
    pub holds: bool,
}

/// The place of a float among all those of its type, with zero at zero.
pub fn ordinal(ty: Type, bits: u64) -> i128 {
    let size = i128::from(bits & (ty.sign_bit() as u64 - 1));
    if bits & ty.sign_bit() as u64 == 0 { size } else { -size }
}

pub fn mantissa_bits(ty: Type) -> u32 {
    match ty.element_bits() {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

impl Comparison {
    pub fn of(op: Op, ty: Type) -> Option<Self> {
        use FloatCondition as C;
        let (relation, is_negated) = match op {
            Op::Eq | Op::Fcmp { condition: C::Oeq | C::Ueq } => (Relation::Equal, false),
            Op::Ne | Op::Fcmp { condition: C::One | C::Une } => (Relation::Equal, true),
            Op::Ult | Op::Slt | Op::Fcmp { condition: C::Olt | C::Ult } => (Relation::Less, false),
            Op::Ule | Op::Sle | Op::Fcmp { condition: C::Ole | C::Ule } => {
                (Relation::AtMost, false)
            }
            Op::Fcmp { .. } | Op::Fclass => (Relation::Class, false),
            _ if is_extremum(op) => (Relation::Less, false),
            _ => return None,
        };
        let is_signed = matches!(op, Op::Slt | Op::Sle | Op::Smin | Op::Smax);
        let comparison = Self {
            relation,
            ty: ty.element(),
            is_signed,
            is_negated,
            has_result: !is_extremum(op),
        };
        (ty.element_bits() <= 64).then_some(comparison)
    }

    /// The outcomes next to its boundary, at which `<` and `<=` part.
    pub fn edges(self) -> &'static [Outcome] {
        match self.relation {
            Relation::Equal | Relation::Class => &[],
            _ if !self.has_result => &[],
            Relation::Less if self.ty.is_float() => &[Outcome::BarelyFalse],
            Relation::AtMost if self.ty.is_float() => &[Outcome::BarelyTrue],
            _ => &[Outcome::BarelyTrue, Outcome::BarelyFalse],
        }
    }

    #[inline]
    fn number(self, bits: u64) -> i128 {
        match () {
            () if self.ty.is_float() => ordinal(self.ty, bits),
            () if self.is_signed => self.ty.signed(bits.into()),
            () => bits.into(),
        }
    }

    /// An order holds just where this is negative.
    #[inline]
    pub fn gap(self, [a, b]: [u64; 2]) -> i128 {
        self.number(a) - self.number(b) - i128::from(self.relation == Relation::AtMost)
    }

    /// The second operand less the first, as a number of their type.
    pub fn shortfall(self, [a, b]: [u64; 2]) -> f64 {
        match self.ty.is_float() {
            true => self.ty.real(b.into()) - self.ty.real(a.into()),
            false => self.ty.signed(b.wrapping_sub(a).into()) as f64,
        }
    }

    /// The lanes in which it holds.
    pub fn holds(self, op: &Tapped) -> u64 {
        if self.has_result {
            return op.result(0, 0).mask();
        }
        let [a, b] = [op.operand(0, 0), op.operand(1, 0)];
        let is_less = |lane: &usize| self.gap([a.get(*lane), b.get(*lane)]) < 0;
        unkern_interp::wave::each_bit(op.lanes).filter(is_less).fold(0, |all, it| all | 1 << it)
    }

    pub fn sample(self, op: &Tapped, lane: usize) -> Sample {
        let operands = [0, 1].map(|index| op.operand(index, 0).get(lane));
        let holds =
            if self.has_result { op.result(0, 0).get(lane) != 0 } else { self.gap(operands) < 0 };
        Sample { operands, holds }
    }

    /// At least 1 unless the sample has the outcome. Floats that have it only narrowly stay above 0,
    /// as a last bit could undo that.
    pub fn distance(self, sample: Sample, outcome: Outcome) -> f64 {
        let (gap, ty) = (self.gap(sample.operands), self.ty);
        let scaled = |steps: i128| 1.0 + (steps.max(1) as f64).log2();
        let is_nan = ty.is_float() && sample.operands.iter().any(|&it| ty.real(it.into()).is_nan());
        let wanted = match outcome {
            Outcome::True => true,
            Outcome::False => false,
            _ if is_nan => return FAR,
            edge => {
                let steps = (gap + i128::from(edge == Outcome::BarelyTrue)).abs();
                return if steps == 0 { 0.0 } else { scaled(steps) };
            }
        };
        let is_order = matches!(self.relation, Relation::Less | Relation::AtMost);
        if sample.holds == wanted {
            let is_narrow = is_order && ty.is_float() && gap.abs() >> (mantissa_bits(ty) - 2) == 0;
            return if is_narrow { 1.0 / (32.0 + scaled(gap.abs())) } else { 0.0 };
        }
        let range = ty.mask() as i128 + 1;
        match self.relation {
            Relation::Class => 1.0,
            _ if is_nan => FAR / 8.0,
            Relation::Equal if wanted == self.is_negated => 1.0,
            Relation::Equal if ty.is_float() => scaled(gap.abs()),
            Relation::Equal => scaled(gap.abs().min(range - gap.abs())),
            _ if !wanted => scaled(-gap),
            _ if ty.is_float() || self.is_signed => scaled(gap + 1),
            // A test for a range is one unsigned comparison, which values just below it wrap around.
            _ => scaled((gap + 1).min(range - i128::from(sample.operands[0]))),
        }
    }
}

fn is_extremum(op: Op) -> bool {
    matches!(op, Op::Umin | Op::Umax | Op::Smin | Op::Smax | Op::Fmin | Op::Fmax)
}

/// A lane's boolean, in terms of the comparisons at some sites.
#[derive(Clone, Debug)]
pub enum Formula {
    Site(usize),
    Not(Box<Formula>),
    All(Box<[Formula; 2]>),
    Any(Box<[Formula; 2]>),
    Either(Box<[Formula; 2]>),
}

impl Formula {
    /// That of a decision.
    pub(super) fn of(function: &Function, inst: Inst, ids: &Ids) -> Option<Self> {
        let (data, mut room) = (&function.insts[inst], MAX_FORMULA_OPS);
        match data.op {
            Op::Select => Self::read(function, data.args[0], ids, &mut room),
            op if is_extremum(op) => Some(Self::Site(ids[&inst] as usize)),
            _ => Self::read(function, data.results[0], ids, &mut room),
        }
    }

    /// Follows a `bool` or a mask. What cannot be followed is mostly the execution bit, so it is
    /// taken to hold. The formula only guides a search, whose results are checked by running them.
    fn read(function: &Function, value: Value, ids: &Ids, room: &mut usize) -> Option<Self> {
        *room = room.checked_sub(1)?;
        let inst = function.inst_of(value)?;
        let (data, is_bool) = (&function.insts[inst], function.ty(value).is_bool());
        let mut read = |index: usize| Self::read(function, data.args[index], ids, room);
        let not = |formula| Self::Not(Box::new(formula));
        match data.op {
            Op::LaneBit | Op::Ballot | Op::AnyLane | Op::Trunc | Op::Join | Op::Zext | Op::Sext => {
                read(0)
            }
            Op::Masked => read(1),
            Op::Select if function.as_constant(data.args[2]) == Some(0) => read(0),
            Op::Not => read(0).map(not),
            Op::And | Op::Or | Op::Xor => match (read(0), read(1), data.op) {
                (Some(a), Some(b), Op::And) => Some(Self::All(Box::new([a, b]))),
                (Some(a), Some(b), Op::Or) => Some(Self::Any(Box::new([a, b]))),
                (Some(a), Some(b), _) => Some(Self::Either(Box::new([a, b]))),
                (a, b, Op::Xor) => a.or(b).map(not),
                (a, b, _) => a.or(b),
            },
            Op::Eq | Op::Ne
                if function.as_constant(data.args[1]) == Some(0)
                    && let Some(mask) = read(0) =>
            {
                Some(if data.op == Op::Eq { not(mask) } else { mask })
            }
            op if is_bool && Comparison::of(op, Type::I32).is_some() => {
                ids.get(&inst).map(|&id| Self::Site(id as usize))
            }
            _ => None,
        }
    }

    pub fn sites(&self, all: &mut Vec<usize>) {
        match self {
            Self::Site(id) => all.extend((!all.contains(id)).then_some(id)),
            Self::Not(inner) => inner.sites(all),
            Self::All(both) | Self::Any(both) | Self::Either(both) => {
                both.iter().for_each(|it| it.sites(all))
            }
        }
    }

    /// `of_site` gives each comparison's [`distance`](Comparison::distance).
    pub fn distance(&self, outcome: Outcome, of_site: &impl Fn(usize, Outcome) -> f64) -> f64 {
        let opposite = if outcome == Outcome::True { Outcome::False } else { Outcome::True };
        let each =
            |both: &[Self; 2], outcome| both.each_ref().map(|it| it.distance(outcome, of_site));
        match (self, outcome) {
            (Self::Site(id), _) => of_site(*id, outcome),
            (Self::Not(inner), _) => inner.distance(opposite, of_site),
            (Self::All(both), Outcome::True) | (Self::Any(both), Outcome::False) => {
                each(both, outcome).iter().sum()
            }
            (Self::All(both) | Self::Any(both), _) => {
                each(both, outcome).into_iter().fold(f64::INFINITY, f64::min)
            }
            (Self::Either(both), _) => {
                let (yes, no) = (each(both, Outcome::True), each(both, Outcome::False));
                match outcome {
                    Outcome::True => (yes[0] + no[1]).min(no[0] + yes[1]),
                    _ => (yes[0] + yes[1]).min(no[0] + no[1]),
                }
            }
        }
    }
}
