//! Checks the arguments in calls of functions whose types are not known, or whose arguments vary.
//!
//! Such a call passes plain words in the source. Another processor passes floats, 64-bit values, structs and
//! variadic arguments otherwise, so a call that shows a sign of one is a gap.

use unkern_ir::{Function, Op, Type, Values};

use super::Whole;
use super::callee::Callee;
use super::calls::{Site, Stacked};
use super::effects::{ARGUMENT_COUNT, Arguments};
use super::known::{Facts, Known};
use super::stack::Slots;
use crate::library;

/// Whether a call seems to skip `r1` or `r3`, as it does to align a pair.
fn skips_register(fresh: Arguments) -> bool {
    [1, 3].iter().any(|odd| fresh >> odd & 0b101 == 0b100)
}

/// The type of each argument that a format of `printf` takes. `None` if it numbers them.
fn format_types(mut format: &[u8]) -> Option<Vec<Type>> {
    let mut types = Vec::new();
    while let Some(start) = format.iter().position(|&it| it == b'%') {
        let rest = &format[start + 1..];
        let end = rest.iter().position(|it| !b"-+ #0123456789.*'hlLqjzt".contains(it))?;
        let flags = &rest[..end];
        types.extend(flags.iter().filter(|&&it| it == b'*').map(|_| Type::I32));
        let is_long = flags.ends_with(b"ll") || flags.iter().any(|it| b"Lqj".contains(it));
        match rest[end] {
            b'%' | b'm' => {}
            b'$' => return None,
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if is_long => types.push(Type::I64),
            // A `long double` is longer elsewhere.
            it if b"aAeEfFgG".contains(&it) => types.push((!is_long).then_some(Type::I64)?),
            _ => types.push(Type::I32),
        }
        format = &rest[end + 1..];
    }
    Some(types)
}

impl Whole<'_> {
    fn describe(&self, site: &Site) -> String {
        self.name_of(site.callee).map_or("a pointer's target".to_owned(), |it| format!("`{it}`"))
    }

    /// `slots` are the arguments that a call has on the stack. The call's last operand is still the stack pointer.
    pub(super) fn check_arguments(
        &self,
        function: &mut Function,
        facts: &Facts,
        site: &Site,
        slots: &mut Slots,
    ) {
        let is_odd = match site.stacked {
            Stacked::Unsure => {
                let is_full = site.fresh >> (ARGUMENT_COUNT - 1) != 0;
                skips_register(site.fresh)
                    || slots.iter().any(|it| it.0.is_none() || !is_full)
                    || (site.callee == Callee::Pointer && self.points_to_typed_import)
            }
            Stacked::Values => match self.format(function, facts, site) {
                Some(types) => self.follow_format(function, site, &types, slots).is_none(),
                None => self.abi.fills_registers && skips_register(site.fresh),
            },
            _ => false,
        };
        if is_odd {
            function.add_gap(format!(
                "the types of the arguments of {} are not known",
                self.describe(site)
            ));
        }
    }

    fn format(&self, function: &Function, facts: &Facts, site: &Site) -> Option<Vec<Type>> {
        let (image, data) = (self.scene.image, &function.insts[site.call]);
        let Op::CallVariadic { fixed } = data.op else { return None };
        let Known::Address(address) = facts[data.args[fixed as usize]] else { return None };
        library::takes_format(self.name_of(site.callee)?).then_some(())?;
        image.region(address).filter(|it| !it.is_writable)?;
        format_types(image.stored(address).split(|&it| it == 0).next()?)
    }

    /// Passes just what a format takes, without the words that align pairs. `None` if the call has less.
    fn follow_format(
        &self,
        function: &mut Function,
        site: &Site,
        types: &[Type],
        slots: &mut Slots,
    ) -> Option<()> {
        let data = &mut function.insts[site.call];
        let Op::CallVariadic { fixed } = data.op else { return None };
        let (&stack, registers) = data.args[1..].split_last()?;
        let mut operands = Values::from_slice(&data.args[..=fixed as usize]);
        let limit = u32::from(ARGUMENT_COUNT);
        let (mut next, mut wanted) =
            (if self.abi.fills_registers { fixed } else { limit }, Slots::new());
        for &ty in types {
            let words = ty.bytes() / 4;
            next = next.next_multiple_of(words);
            match next.checked_sub(limit) {
                Some(word) => wanted.push((Some(4 * word), ty)),
                None => operands
                    .extend_from_slice(registers.get(next as usize..(next + words) as usize)?),
            }
            next += words;
        }
        let end = |slots: &Slots| slots.iter().filter_map(|it| Some(it.0? + it.1.bytes())).max();
        (end(&wanted) <= end(slots)).then_some(())?;
        operands.push(stack);
        (data.args, *slots) = (operands, wanted);
        Some(())
    }
}
