//! Checks the arguments in calls of functions whose types are not known, or whose arguments vary.
//!
//! Such a call passes plain words in the source. Another processor passes floats, 64-bit values, structs and
//! variadic arguments otherwise, so a call that shows a sign of one is a gap.

use unkern_ir::{Function, Op, Type, Values};

use super::outgoing::StackArguments;
use crate::recover::{
    Abi, CallSite, Callee, Environment, Place, Places, Registers, Stacked, any_callee,
};

/// Whether a call seems to skip an odd register, as it does to align a pair.
fn skips_register(abi: &Abi, fresh: Registers) -> bool {
    abi.aligns_pairs
        && (1..abi.argument_registers - 1).step_by(2).any(|odd| fresh >> odd & 0b101 == 0b100)
}

/// The type of each argument that a format of `printf` takes. `None` if it numbers them.
fn format_types(abi: &Abi, mut format: &[u8]) -> Option<Vec<Type>> {
    let mut types = Vec::new();
    while let Some(start) = format.iter().position(|&it| it == b'%') {
        let rest = &format[start + 1..];
        let end = rest.iter().position(|it| !b"-+ #0123456789.*'hlLqjzt".contains(it))?;
        let flags = &rest[..end];
        types.extend(flags.iter().filter(|&&it| it == b'*').map(|_| abi.word()));
        let is_long = flags.ends_with(b"ll") || flags.iter().any(|it| b"Lqj".contains(it));
        match rest[end] {
            b'%' | b'm' => {}
            b'$' => return None,
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if is_long => types.push(Type::I64),
            // A `long double` is longer elsewhere.
            it if b"aAeEfFgG".contains(&it) => types.push((!is_long).then_some(Type::I64)?),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if flags.ends_with(b"l") => {
                types.push(Type::I32)
            }
            _ => types.push(abi.word()),
        }
        format = &rest[end + 1..];
    }
    Some(types)
}

/// `slots` are the arguments that a call has on the stack. The call's last operand is still the stack pointer.
pub(super) fn check_arguments(
    function: &mut Function,
    places: &Places,
    environment: &dyn Environment,
    site: &CallSite,
    slots: &mut StackArguments,
) {
    let abi = &places.abi;
    let is_odd = match site.stacked {
        Stacked::Unsure => {
            let is_full = site.fresh >> (abi.argument_registers - 1) != 0;
            skips_register(abi, site.fresh)
                || slots.iter().any(|it| it.0.is_none() || !is_full)
                || (site.callee == Callee::Pointer && environment.points_to_typed_import())
        }
        Stacked::Values => match format(function, places, environment, site) {
            Some(types) => follow_format(abi, function, site, &types, slots).is_none(),
            None => abi.variadic_uses_registers && skips_register(abi, site.fresh),
        },
        _ => false,
    };
    if is_odd {
        let name = any_callee(function, &function.insts[site.call]);
        let name = name.map_or("a pointer's target".to_owned(), |it| format!("`{it}`"));
        function.add_gap(format!("the types of the arguments of {name} are not known"));
    }
}

fn format(
    function: &Function,
    places: &Places,
    environment: &dyn Environment,
    site: &CallSite,
) -> Option<Vec<Type>> {
    let data = &function.insts[site.call];
    let Op::CallVariadic { fixed } = data.op else { return None };
    let Place::Address(address) = places[data.args[fixed as usize]] else { return None };
    let bytes = environment.constant_bytes(address).filter(|_| site.has_format)?;
    format_types(&places.abi, bytes.split(|&it| it == 0).next()?)
}

/// Passes just what a format takes, without the words that align pairs. `None` if the call has less.
fn follow_format(
    abi: &Abi,
    function: &mut Function,
    site: &CallSite,
    types: &[Type],
    slots: &mut StackArguments,
) -> Option<()> {
    let data = &mut function.insts[site.call];
    let Op::CallVariadic { fixed } = data.op else { return None };
    let (&stack, registers) = data.args[1..].split_last()?;
    let mut operands = Values::from_slice(&data.args[..=fixed as usize]);
    let limit = u32::from(abi.argument_registers);
    let (mut next, mut wanted) =
        (if abi.variadic_uses_registers { fixed } else { limit }, StackArguments::new());
    for &ty in types {
        let words = ty.bytes() / abi.word_bytes();
        next = next.next_multiple_of(if abi.aligns_pairs { words.min(2) } else { 1 });
        match next.checked_sub(limit) {
            Some(word) => wanted.push((Some(abi.word_bytes() * word), ty)),
            None => {
                operands.extend_from_slice(registers.get(next as usize..(next + words) as usize)?)
            }
        }
        next += words;
    }
    let end =
        |slots: &StackArguments| slots.iter().filter_map(|it| Some(it.0? + it.1.bytes())).max();
    (end(&wanted) <= end(slots)).then_some(())?;
    operands.push(stack);
    (data.args, *slots) = (operands, wanted);
    Some(())
}
