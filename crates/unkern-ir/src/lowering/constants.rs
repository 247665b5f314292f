//! Constant expressions, and the first contents of globals.

use rustc_hash::FxHashMap;

use crate::{Bits, Function, Global, Link, Op, Symbol, Type, Value, eval};

/// A number, which may count from the address of a symbol.
pub type Constant = (Option<Symbol>, Bits);

/// What a value is, if it is such a number. `known` keeps the answers.
pub fn evaluate(
    function: &Function,
    value: Value,
    known: &mut FxHashMap<Value, Constant>,
) -> Option<Constant> {
    if let Some(&constant) = known.get(&value) {
        return Some(constant);
    }
    let Some((op, args)) = function.producer(value) else {
        return Some((None, function.as_constant(value).unwrap_or(0)));
    };
    let (symbols, numbers): (Vec<_>, Vec<_>) = args
        .iter()
        .map(|&arg| evaluate(function, arg, known))
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .unzip();
    let symbol = match (op, &symbols[..]) {
        (Op::GlobalAddress { name } | Op::FunctionAddress { name }, _) => {
            return Some((Some(name), 0));
        }
        (Op::IntToPtr | Op::PtrToInt | Op::Trunc, &[symbol]) => symbol,
        (Op::PtrAdd | Op::Add | Op::Sub, &[symbol, None]) | (Op::Add, &[None, symbol]) => symbol,
        (Op::Sub, [a, b]) if a == b => None,
        _ => symbols.iter().all(Option::is_none).then_some(None)?,
    };
    let [bits, _] = eval::scalar(op, &function.types(args), &[function.ty(value)], &numbers)?;
    known.insert(value, (symbol, bits));
    Some((symbol, bits))
}

impl Global {
    pub fn write_bytes(&mut self, offset: u64, bytes: &[u8]) {
        let (start, end) = (offset as usize, offset as usize + bytes.len());
        self.pay_up_to(end as u64);
        self.bytes.resize(self.bytes.len().max(end), 0);
        self.bytes[start..end].copy_from_slice(bytes);
    }

    /// Counts the work of printing the zeros that stand ahead of its last address.
    pub fn pay_for_padding(&self) {
        self.pay_up_to(self.links.iter().map(|link| link.offset).max().unwrap_or(0));
    }

    /// Zeros cost an input nothing, yet each that something follows is printed.
    fn pay_up_to(&self, end: u64) {
        crate::work::spend((end as usize).saturating_sub(self.bytes.len()).saturating_mul(2));
    }

    /// Writes a number, or the address that lies so far from the start of `target`.
    pub fn write_scalar(&mut self, offset: u64, ty: Type, target: Option<&str>, bits: Bits) {
        match target.map(str::to_owned) {
            Some(target) => {
                self.links.push(Link { offset, target, addend: ty.signed(bits) as i64 })
            }
            None => self.write_bytes(offset, &bits.to_le_bytes()[..ty.bytes() as usize]),
        }
    }
}
