//! The atomics with two operands, other than the integer compare-and-swap, as loops around that.

use unkern_ir::{Build, Edge, Emit, Exit, FloatCondition, Type, Value};

use super::lifter::Lifter;

/// What is stored, given the `old` contents and the operands `a` and `b`.
#[derive(Clone, Copy)]
pub enum Change {
    /// `old & !a | b`.
    MaskOr,
    /// `old >= a ? old - a : old + b`.
    Wrap,
    /// `old == a ? b : old`, for floats.
    FloatSwap,
    /// `a` arrivals at a barrier. Its low 29 bits count down those that are pending, and borrow from
    /// its phase. They then start again from bits 47:32.
    Arrive,
}

impl Lifter<'_> {
    /// Gives the old contents. The current instruction goes on in a new block.
    pub fn retry(
        &mut self,
        change: Change,
        place: Value,
        [a, b]: [Value; 2],
        when: Value,
    ) -> Value {
        let ty = self.type_of(a);
        let first = self.load_with(ty, true, place, when);
        let (round, after) = (self.function.add_block(), self.function.add_block());
        let [old, waits] = [ty, Type::BOOL].map(|ty| self.function.add_param(round, ty));
        self.end_block(Exit::Jump(Edge { target: round, args: vec![first, when] }));
        self.block = round;
        let new = self.changed(change, old, a, b);
        let seen = self.compare_swap_with(place, old, new, waits);
        let (is_stale, no) = (self.ne(seen, old), self.boolean(false));
        let (seen, waits) = (self.masked(waits, seen, old), self.masked(waits, is_stale, no));
        let any_waits = self.any_lane(waits);
        let again = Edge { target: round, args: vec![seen, waits] };
        self.end_block(Exit::Branch(any_waits, [again, Edge::to(after)]));
        self.block = after;
        seen
    }

    fn changed(&mut self, change: Change, old: Value, a: Value, b: Value) -> Value {
        match change {
            Change::MaskOr => {
                let others = self.not(a);
                let kept = self.and(old, others);
                self.or(kept, b)
            }
            Change::Wrap => {
                let (fits, less, more) = (self.ule(a, old), self.sub(old, a), self.add(old, b));
                self.select(fits, less, more)
            }
            Change::Arrive => {
                let (state, top, arrivals) =
                    (self.trunc(Type::I32, old), self.high(old), self.trunc(Type::I32, a));
                let next = self.sub(state, arrivals);
                let (phase, count) = (self.and_with(next, -1 << 29), self.and_with(top, 0xffff));
                let (again, sign) = (self.or(phase, count), self.and_with(next, 1 << 28));
                let is_complete = self.differs(sign, 0);
                let state = self.select(is_complete, again, next);
                self.join(state, top)
            }
            Change::FloatSwap => {
                let ty = Type::float(self.type_of(old).bits());
                let [held, expected] = [old, a].map(|bits| self.bitcast(ty, bits));
                let is_equal = self.fcmp(FloatCondition::Oeq, held, expected);
                self.select(is_equal, b, old)
            }
        }
    }
}
