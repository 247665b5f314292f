//! Globals and their first contents.

use rustc_hash::FxHashMap;
use unkern_ir::lowering::{Composite, evaluate};
use unkern_ir::{self as ir, Space, Variable};

use super::target::Target;
use super::{Lowerer, binding, linkage};
use crate::link::{Linked, Symbol};
use crate::syntax::types::{Ty, TypeKind};
use crate::syntax::{Global, Operand, Parsed, Typed, symbol_text};

pub(super) fn global<'a>(
    linked: &'a Linked<'a>,
    target: &'a Target,
    symbol: &Symbol,
    source: &'a Global<'a>,
) -> Parsed<ir::Global> {
    let mut scratch = ir::Function::new("");
    let mut lowerer = Lowerer::new(linked, target, symbol.file, &mut scratch);
    lowerer.at = source.head.at;
    let size = source.ty.global_size().map_err(|cause| lowerer.error(cause))?;
    let file = lowerer.file();
    let described =
        source.head.attachment("dbg").map(|node| file.field(node, "var").unwrap_or(node));
    // This is where `#pragma clang section` puts it.
    let is_zero = |it: &Typed| matches!(it.operand, Operand::Zero | Operand::Bits(0));
    let key =
        if source.value.as_ref().is_some_and(is_zero) { "bss-section" } else { "data-section" };
    let implied = file
        .attribute(&source.head, key)
        .filter(|_| source.head.section.is_empty() && !source.is_constant);
    let variable = Variable {
        group: String::new(),
        linkage: linkage(source.head.binding),
        binding: binding(&source.head),
        is_unnamed_addr: source.is_unnamed_addr,
        name: described.and_then(|variable| file.variable_name(variable)).unwrap_or_default(),
        section: symbol_text(implied.unwrap_or(source.head.section)),
        element: source.ty.common_scalar(|it| lowerer.scalar_type(it).ok()),
    };
    let space = match target.space(source.address_space) {
        _ if source.is_constant => Space::Constant,
        Space::Local => Space::Local,
        _ => Space::Global,
    };
    let align = source.align.unwrap_or(source.ty.align);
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
    fn write(&mut self, global: &mut ir::Global, offset: u64, value: &'a Typed<'a>) -> Parsed<()> {
        self.at = value.at;
        match &value.operand {
            Operand::Zero | Operand::Undefined => {}
            Operand::Bytes(bytes) if bytes.len() as u64 == value.ty.size => {
                global.write_bytes(offset, bytes)
            }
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
                let places: Vec<(u64, &Ty)> = match &value.ty.kind {
                    TypeKind::Struct(fields) => {
                        fields.iter().map(|(offset, ty)| (*offset, ty)).collect()
                    }
                    TypeKind::Array(count, ty) | TypeKind::Vector(count, ty)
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
                        Some((symbol, bits))
                            if symbol.is_none()
                                || ty.bits()
                                    == self.target.pointers.pointer(Space::Global).bits() =>
                        {
                            let target = symbol.map(|it| function.symbol(it));
                            global.write_scalar(offset + within, ty, target, bits);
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
