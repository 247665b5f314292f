//! Checks what the facts take for granted about calls.

use super::facts::{Note, RETURN_ADDRESS};
use super::routine::{Flow, Routine, Step};
use super::variable::{self, EXEC, SGPR_COUNT, VGPR, Variable};
use crate::{Field, Instruction};

/// A set of SGPRs, a bit for each.
pub type Sgprs = u128;

const LINK: Sgprs = 3 << RETURN_ADDRESS;

pub const STACK_POINTER: Variable = 32;
pub const FRAME_POINTER: Variable = 33;
const WORK_ITEM_IDS: Variable = VGPR + 31;

/// The name of a callee's parameter, which tells the passes what the register is for.
pub fn name(variable: Variable) -> String {
    match variable {
        EXEC => "exec".to_owned(),
        STACK_POINTER => "sp".to_owned(),
        FRAME_POINTER => "fp".to_owned(),
        WORK_ITEM_IDS => "ids".to_owned(),
        VGPR.. => format!("v{}", variable - VGPR),
        _ => format!("s{variable}"),
    }
}

/// What a function needs of its callers, and does to their registers.
#[derive(Clone, Copy, Default)]
pub struct Conduct {
    /// Those that it writes and never copies anything back into.
    pub spoiled: Sgprs,
    returns_by_link: bool,
    uses_scratch: bool,
    /// Whether it may return by `s[30:31]` after computing something there.
    moves_link: bool,
}

fn written(instruction: &Instruction) -> Sgprs {
    let sgprs = instruction.writes().flat_map(variable::all_of).filter(|&it| it < SGPR_COUNT);
    sgprs.fold(0, |all, sgpr| all | 1 << sgpr)
}

/// How far a function moves the stack pointer, if that is a constant that covers its frame, and if all
/// its callees are known. Optimised leaves do not move it at all.
pub fn frame_step(routine: &Routine) -> Option<u32> {
    let (mut step, mut is_read) = (None, routine.is_kernel);
    for (at, Step { instruction, flow, .. }) in routine.steps.iter() {
        (!matches!(flow, Flow::Call(None) | Flow::Lost)).then_some(())?;
        is_read |= instruction.reads().flat_map(variable::all_of).any(|it| it == STACK_POINTER);
        if written(instruction) >> STACK_POINTER & 1 == 0 {
            continue;
        }
        let source = instruction.register(Field::Src0).and_then(|it| variable::of(it, 0));
        let constant = |field| Some(instruction.operand(field)?.constant()? as i32);
        let short = || Some(i32::from(instruction.immediate(Field::Simm16)? as i16));
        let by = match (instruction.operation(), routine.is_kernel, source) {
            ("s_mov_b32", true, None) => constant(Field::Src0)?,
            ("s_movk_i32", true, _) | ("s_addk_i32", false, _) => short()?,
            ("s_add_i32" | "s_add_u32", false, Some(STACK_POINTER)) => constant(Field::Src1)?,
            ("s_mov_b32", false, Some(FRAME_POINTER)) => continue,
            ("s_sub_i32" | "s_sub_u32", false, Some(STACK_POINTER)) => {
                constant(Field::Src1)?.checked_neg()?
            }
            _ => return None,
        };
        if let Ok(by) = u32::try_from(by) {
            let is_prologue = routine.blocks.get(1).is_none_or(|&second| at < second);
            (step.replace(by).is_none() && is_prologue).then_some(())?;
        }
    }
    step.or((!is_read).then_some(0))
}

/// Whether a function may put arguments beyond its frame. An optimised callee keeps no room for those
/// that it does not read.
pub fn may_pass_on_stack(routine: &Routine) -> bool {
    routine.steps.iter().any(|(_, Step { instruction, .. })| {
        instruction.reads().flat_map(variable::all_of).any(|it| it == STACK_POINTER)
            && written(instruction) & (1 << STACK_POINTER | 1 << FRAME_POINTER) == 0
    })
}

impl Conduct {
    pub fn of(routine: &Routine) -> Self {
        let (mut conduct, mut restored, mut has_lost_link) = (Self::default(), 0, false);
        for (_, step) in routine.steps.iter() {
            let is_copy = match step.instruction.operation() {
                "s_mov_b32" | "s_mov_b64" => step.instruction.register(Field::Src0).is_some(),
                name => name == "v_readlane_b32" || name == "v_readfirstlane_b32",
            };
            *if is_copy { &mut restored } else { &mut conduct.spoiled } |=
                written(&step.instruction);
            conduct.returns_by_link |= step.flow == Flow::Return;
            has_lost_link |= step.flow == Flow::Return && step.note != Note::Return;
            conduct.uses_scratch |= step.note == Note::Scratch;
        }
        conduct.spoiled &= !restored;
        Self { moves_link: has_lost_link && conduct.spoiled & LINK != 0, ..conduct }
    }

    /// How a call that leaves its return address in `link` breaks the convention, if it does.
    pub fn breach(self, call: &Step, link: Option<Variable>) -> Option<&'static str> {
        if self.moves_link || self.returns_by_link && link != Some(RETURN_ADDRESS) {
            Some("a function may not return to where it was called from")
        } else if self.uses_scratch && call.lacks_scratch {
            Some(
                "a function takes s[0:3] for the scratch descriptor, and its caller passes another",
            )
        } else {
            None
        }
    }
}
