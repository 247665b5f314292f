//! Works out what functions take and give.
//!
//! The words come first, from the [`registers`] that calls pass and the [`outgoing`] arguments on the
//! stack. They then get types, in [`functions`] and [`kernels`]. A parameter keeps its bits and its
//! place in any type, so no call changes for the machine. Calls that leave the file could, so
//! [`foreign`] and [`results`] check them.

mod foreign;
mod functions;
pub(crate) mod kernels;
pub(super) mod outgoing;
pub(super) mod registers;
pub(super) mod results;
pub(crate) mod typedefs;

use rustc_hash::FxHashMap;
use unkern_ir::{Appender, Build, Emit, Function, Type, Value};

use super::{at_entry, replace};
pub(crate) use functions::type_signatures;

#[derive(Clone, Copy, PartialEq)]
enum Word {
    /// A parameter of this type starts here. One of 64 bits may be whole already.
    Start(Type),
    /// The upper half of a pair, or a word that nothing reads.
    Dropped,
}

/// The same bits in another type.
pub(crate) fn cast(code: &mut Appender, value: Value, to: Type) -> Value {
    match code.type_of(value) {
        from if from == to => value,
        _ if to.space().is_some() => code.int_to_ptr(to, value),
        from if from.space().is_some() => code.ptr_to_int(value),
        _ => code.bitcast(to, value),
    }
}

/// Gives a function new parameters, and makes the old ones of them. `words` has an entry for each of those.
fn retype_parameters(function: &mut Function, words: &[Word]) {
    let mut replacements = FxHashMap::default();
    at_entry(function, |code| {
        let params = std::mem::take(&mut code.function.blocks[code.block].params);
        for (index, (&word, &old)) in words.iter().zip(&params).enumerate() {
            let Word::Start(ty) = word else { continue };
            if ty == code.type_of(old) {
                code.function.blocks[code.block].params.push(old);
                continue;
            }
            let param = code.function.add_param(code.block, ty);
            code.function.inherit_name(old, param);
            let bits = cast(code, param, ty.int());
            if ty.int() == code.type_of(old) {
                replacements.insert(old, bits);
            } else {
                replacements.extend([(old, code.low(bits)), (params[index + 1], code.high(bits))]);
            }
        }
    });
    replace(function, &replacements);
}
