//! Flushes denormals as the mode register says.
//!
//! A kernel that flushes singles throughout says so once, in its functions' [`FloatMode`]. All
//! other flushing is spelled out.

use unkern_ir::{Build, Denormals, Emit, FloatMode, Op, Requirement, Type, Value, Values};

use super::lifter::Lifter;
use super::mode::{Flushing, Mode};
use super::routine::{Routine, Step};
use crate::{Generation, Instruction};

/// The mode of all the functions of a kernel that starts in `launch`.
pub fn float_mode(launch: Mode, routines: &[Routine], is_strict: bool) -> FloatMode {
    // Compilers keep denormals for the products in a division, which `gradual_fma` can say.
    let suits = |step: &Step| {
        let flushing = step.mode.flushing(Type::F32);
        let suits = |instruction: &Instruction| match instruction.operation() {
            "v_fma_f32" | "v_fmac_f32" | "v_mul_f32" => {
                flushing == Some(Flushing::NONE) && step.mode.rounds_as(Mode::NEAREST)
            }
            name => !["f32", "_mix", "bf16", "_scale_"].iter().any(|part| name.contains(part)),
        };
        // Before gfx9, minima and maxima keep denormals in every mode.
        let name = step.instruction.operation();
        let keeps = is_strict
            && step.instruction.target().generation() < Generation::Gfx9
            && name.ends_with("f32")
            && ["v_min", "v_max", "v_med"].iter().any(|start| name.starts_with(start));
        flushing == Some(Flushing::BOTH) && !keeps
            || step.instruction.halves().map_or(suits(&step.instruction), |it| it.iter().all(suits))
    };
    let flushes = launch.flushing(Type::F32) == Some(Flushing::BOTH)
        && routines.iter().all(|routine| routine.steps.iter().all(|(_, step)| suits(step)));
    let single = if flushes { Denormals::Flush } else { Denormals::Keep };
    FloatMode { single, ..FloatMode::default() }
}

impl Lifter<'_> {
    /// What an op gives under the current mode, unless its function's mode already says that.
    pub fn with_flushing(&mut self, op: Op, args: &[Value], results: &[Type]) -> Option<Values> {
        let mode = self.mode;
        let is_extreme =
            matches!(op, Op::Fmin | Op::Fmax | Op::FminSignalling | Op::FmaxSignalling);
        if is_extreme && self.target.generation() < Generation::Gfx9 {
            let function = &self.function;
            if function.floats.flushes(results[0])
                && args.iter().any(|&arg| function.may_be_denormal(arg))
            {
                self.requires.insert(Requirement::NormalOperands);
            }
            return None;
        }
        (!mode.flushes_as(self.program.plain_mode) && (op.writes_by_mode() || op.reads_by_mode(1)))
            .then_some(())?;
        if self.function.floats.flushes(Type::F32)
            && results == [Type::F32]
            && mode.flushing(Type::F32) == Some(Flushing::NONE)
        {
            let sum = match (op, args) {
                (Op::Fma, &[a, b, c]) => Some(self.gradual_fma(a, b, c)),
                (Op::Fmul, &[a, b]) => {
                    let nothing = self.real(Type::F32, -0.0);
                    Some(self.gradual_fma(a, b, nothing))
                }
                _ => None,
            };
            self.is_misrounded |= sum.is_none();
            return sum.map(|sum| Values::from_slice(&[sum]));
        }
        self.mode = mode.flushing_as(self.program.plain_mode);
        let read = |(at, &arg)| self.flushed_if(mode, arg, |it| it.inputs && op.reads_by_mode(at));
        let args: Values = args.iter().enumerate().map(read).collect();
        let mut values = self.emit(op, &args, results);
        values[0] = self.flushed_if(mode, values[0], |it| it.outputs && op.writes_by_mode());
        self.mode = mode;
        Some(values)
    }

    fn flushed_if(
        &mut self,
        mode: Mode,
        value: Value,
        applies: impl Fn(Flushing) -> bool,
    ) -> Value {
        let ty = self.type_of(value);
        if !ty.is_float() {
            return value;
        }
        let flushing = mode.flushing(ty);
        self.is_misrounded |= flushing.is_none();
        if flushing.is_some_and(applies) { self.flushed(value) } else { value }
    }

    /// An operand or a result of arithmetic that flushes, whatever the mode.
    pub fn flushed(&mut self, value: Value) -> Value {
        let is_implied = self.function.floats.flushes(self.type_of(value));
        if is_implied || !self.function.may_be_denormal(value) { value } else { self.flush(value) }
    }
}
