//! Guesses whether a kernel's parameter was signed. SPIR-V keeps signs only in opcodes, and the
//! guess changes how the source reads, not what it does.

use rustc_hash::FxHashSet;

use crate::{Id, Module, grammar, op};

/// The most values that are followed from one parameter.
const MAX_FOLLOWED: usize = 256;

/// Whether the integer, or those that it points to, meet no more unsigned opcodes than signed ones.
/// Bytes need a reason to be signed.
pub(super) fn is_read_as_signed(module: &Module, parameter: Id) -> bool {
    let width = |id: Id| {
        let ty = module.type_of(id);
        module.lanes(module.pointer(ty).map_or(ty, |it| it.1)).map_or(0, |it| it.width)
    };
    let mut votes = if width(parameter) == 8 { -1 } else { 0 };
    let (mut seen, mut work) = (FxHashSet::from_iter([parameter]), vec![parameter]);
    while let Some(id) = work.pop().filter(|_| seen.len() < MAX_FOLLOWED) {
        for it in module.users(id).into_iter().map(|node| &module[node]) {
            let is_first = it.arg(0) == id;
            let next = match it.op {
                op::UConvert | op::SConvert if width(it.id) < width(id) => continue,
                op::ShiftRightLogical | op::ShiftRightArithmetic if !is_first => continue,
                // A value that is stored comes back from the loads of a local, or says what memory holds.
                op::Store if is_first => it.arg(1),
                op::Store if module.def(it.arg(0)).op == op::Variable => it.arg(0),
                op::Load | op::AccessChain..=op::InBoundsPtrAccessChain if is_first => it.id,
                op::FunctionCall => {
                    let place = it.args_from(1).iter().position(|&argument| argument == id);
                    let parameters = module.parameters(module.node(it.arg(0)));
                    place.and_then(|it| parameters.get(it)).map_or(0, |&it| module[it].id)
                }
                op::Phi | op::Select | op::CopyObject | op::CompositeExtract => it.id,
                op::IAdd | op::ISub | op::IMul | op::BitwiseOr | op::BitwiseXor => it.id,
                _ => {
                    votes += 2 * vote(module, it);
                    continue;
                }
            };
            let is_own = next != 0 && !module.is_global(module.node(next));
            work.extend((is_own && seen.insert(next)).then_some(next));
        }
    }
    votes >= 0
}

fn vote(module: &Module, it: &crate::Instruction) -> i32 {
    match it.op {
        op::SConvert
        | op::ConvertSToF
        | op::SDiv
        | op::SRem
        | op::SMod
        | op::ShiftRightArithmetic => 1,
        op::UConvert | op::ConvertUToF | op::UDiv | op::UMod | op::ShiftRightLogical => -1,
        op::AtomicSMin | op::AtomicSMax => 1,
        op::AtomicUMin | op::AtomicUMax => -1,
        // The unsigned and the signed form take turns.
        op::UGreaterThan..=op::SLessThanEqual => 2 * i32::from((it.op - op::UGreaterThan) % 2) - 1,
        op::ExtInst => {
            let set = grammar::extended_set(&module.def(it.arg(0)).string(0));
            let name = set.and_then(|set| set.1.get(it.arg(1))).map_or("", |entry| entry.name);
            i32::from(name.starts_with("s_")) - i32::from(name.starts_with("u_"))
        }
        _ => 0,
    }
}
