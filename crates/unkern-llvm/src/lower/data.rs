//! Globals and their first contents.

use rustc_hash::FxHashMap;
use unkern_ir::{self as ir, Bits, Link, Op, Space, Type, Value, Variable, eval};

use super::target::Target;
use super::{Lowerer, linkage};
use crate::link::{Linked, Symbol};
use crate::syntax::types::{Shape, Ty};
use crate::syntax::{Global, Operand, Parsed, Typed, symbol_text};

const MAX_BYTES: u64 = 1 << 30;

/// A number, which may count from the address of a symbol.
type Constant = (Option<ir::Symbol>, Bits);

pub(super) fn global<'a>(
    linked: &'a Linked<'a>,
    target: &'a Target,
    symbol: &Symbol,
    source: &'a Global<'a>,
) -> Parsed<ir::Global> {
    let mut scratch = ir::Function::new("");
    let mut lowerer = Lowerer::new(linked, target, symbol.file, &mut scratch);
    lowerer.at = source.head.at;
    if source.ty.size > MAX_BYTES {
        return Err(lowerer
            .error(format_args!("this takes {} bytes; the limit is {MAX_BYTES}", source.ty.size)));
    }
    let file = lowerer.file();
    let described =
        source.head.attachment("dbg").map(|node| file.field(node, "var").unwrap_or(node));
    let variable = Variable {
        linkage: linkage(source.head.binding),
        name: described.and_then(|variable| file.variable_name(variable)).unwrap_or_default(),
        section: symbol_text(source.section),
        element: lowerer.common_scalar(&source.ty, &mut 1000),
    };
    let space = match target.space(source.address_space) {
        _ if source.is_constant => Space::Constant,
        Space::Local => Space::Local,
        _ => Space::Global,
    };
    let (align, size) = (source.align.unwrap_or(source.ty.align), source.ty.size);
    let mut global = ir::Global {
        name: symbol.name.clone(),
        space,
        align,
        size,
        bytes: Vec::new(),
        links: Vec::new(),
        variable,
    };
    if let Some(targets) = relative_targets(source) {
        let pointer = target.pointer(0);
        (global.size, global.align) =
            (targets.len() as u64 * u64::from(pointer.bytes()), pointer.bytes());
        global.variable.element = Some(pointer);
        for (offset, address) in (0..).step_by(pointer.bytes() as usize).zip(targets) {
            lowerer.write(&mut global, offset, address)?;
        }
    } else if let Some(value) = &source.value {
        lowerer.write(&mut global, 0, value)?;
    }
    Ok(global)
}

/// What a table for `llvm.load.relative` points to. It holds each address less its own.
fn relative_targets<'a>(table: &'a Global<'a>) -> Option<Vec<&'a Typed<'a>>> {
    fn operands<'a>(typed: &'a Typed<'a>, opcode: &str) -> Option<&'a [Typed<'a>]> {
        let Operand::Expression(it) = &typed.operand else { return None };
        (it.opcode == opcode).then_some(&it.operands)
    }
    let Operand::Aggregate(entries) = &table.value.as_ref()?.operand else { return None };
    let target = |entry| {
        let difference = operands(entry, "trunc").and_then(<[_]>::first).unwrap_or(entry);
        let [address, start] = operands(difference, "sub")? else { return None };
        let is_own = matches!(operands(start, "ptrtoint")?.first()?.operand, Operand::Symbol(name) if name == table.head.name);
        operands(address, "ptrtoint").filter(|_| is_own)?.first()
    };
    entries.iter().map(target).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
}

impl<'a> Lowerer<'a, '_> {
    /// The type of all scalars in a type, if looking at `budget` parts shows that there is one.
    fn common_scalar(&mut self, ty: &Ty, budget: &mut u32) -> Option<Type> {
        *budget = budget.checked_sub(1)?;
        match &ty.shape {
            Shape::Array(_, element) | Shape::Vector(_, element) => {
                self.common_scalar(element, budget)
            }
            Shape::Struct(fields) => {
                let mut each = fields.iter().map(|field| self.common_scalar(&field.1, budget));
                let first = each.next()?;
                first.filter(|_| each.all(|other| other == first))
            }
            _ => self
                .scalar_type(ty)
                .ok()
                .filter(|scalar| !scalar.is_bool() && u64::from(scalar.bits()) == ty.size * 8),
        }
    }

    fn write(&mut self, global: &mut ir::Global, offset: u64, value: &'a Typed<'a>) -> Parsed<()> {
        self.at = value.at;
        let mut put = |offset: u64, bytes: &[u8]| {
            let (start, end) = (offset as usize, offset as usize + bytes.len());
            global.bytes.resize(global.bytes.len().max(end), 0);
            global.bytes[start..end].copy_from_slice(bytes);
        };
        match &value.operand {
            Operand::Zero | Operand::Undefined => {}
            Operand::Bytes(bytes) if bytes.len() as u64 == value.ty.size => put(offset, bytes),
            Operand::Bytes(bytes) => {
                return Err(self.error(format_args!(
                    "this string has {} bytes, and its type {}",
                    bytes.len(),
                    value.ty.size
                )));
            }
            _ if value.ty.is_bit_packed() => {
                return Err(
                    self.error("a vector of partial bytes is not supported as a global's contents")
                );
            }
            Operand::Aggregate(parts) => {
                let places: Vec<(u64, &Ty)> = match &value.ty.shape {
                    Shape::Struct(fields) => {
                        fields.iter().map(|(offset, ty)| (*offset, ty)).collect()
                    }
                    Shape::Array(count, ty) | Shape::Vector(count, ty)
                        if *count == parts.len() as u64 =>
                    {
                        (0..*count).map(|index| (index * ty.size, ty)).collect()
                    }
                    _ => Vec::new(),
                };
                if !places.iter().map(|it| it.1.size).eq(parts.iter().map(|it| it.ty.size)) {
                    return Err(
                        self.error("this value does not have the type that stands before it")
                    );
                }
                for ((within, _), part) in places.into_iter().zip(parts) {
                    self.write(global, offset + within, part)?;
                }
            }
            _ => {
                let scalars = self.scalars(value)?;
                self.check()?;
                for ((within, ty), scalar) in self.members(&value.ty)?.into_iter().zip(scalars) {
                    let function = &*self.code.appender.function;
                    match evaluate(function, scalar, &mut FxHashMap::default()) {
                        Some((None, bits)) => {
                            put(offset + within, &bits.to_le_bytes()[..ty.bytes() as usize])
                        }
                        Some((Some(symbol), addend))
                            if ty.bits() == self.target.pointers.pointer(Space::Global).bits() =>
                        {
                            let target = function.symbol(symbol).to_owned();
                            global.links.push(Link {
                                offset: offset + within,
                                target,
                                addend: ty.signed(addend) as i64,
                            });
                        }
                        _ => {
                            return Err(self
                                .error("this is neither a number nor an address with an offset"));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

fn evaluate(
    function: &ir::Function,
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
