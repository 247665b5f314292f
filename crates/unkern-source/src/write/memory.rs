//! Pointers, arrays, loads and stores.

use unkern_ir::{Global, Op, Space, Type, Value};

use super::ctype::{CType, Pointee, Pointer, Scalar, UCHAR};
use super::data::Object;
use super::{Dialect, Writer, literal};
use crate::tree::Expr;

const BYTES: Pointee = Pointee::Scalar(UCHAR);

/// The name of a vector's element.
pub(super) fn component(index: u32, lanes: u32) -> String {
    if lanes <= 4 {
        format!(".{}", ["x", "y", "z", "w"][index as usize])
    } else if lanes > 16 {
        format!("[{index}]")
    } else {
        format!(".s{index:x}")
    }
}

/// Whether an op gives the start of an array that the kernel declares.
pub(super) fn is_array(op: Op) -> bool {
    matches!(op, Op::Segment | Op::SegmentPart { .. })
}

/// What a pointer points to.
pub(super) fn dereferenced(pointer: Expr) -> Expr {
    match pointer {
        Expr::Prefix("&", place) => *place,
        Expr::Binary("+", pair) => Expr::Index(pair),
        Expr::Text(_) => Expr::Index(Box::new([pointer, Expr::text(0)])),
        other => other.prefixed("*"),
    }
}

impl Writer<'_> {
    pub(super) fn pointer(&mut self, value: Value) -> (Expr, Pointer) {
        match self.expr(value) {
            (expr, CType::Pointer(pointer)) => (expr, pointer),
            (expr, _) => (expr, Pointer::plain(Space::Global, BYTES)),
        }
    }

    /// Casts a pointer, unless C converts it by itself.
    pub(super) fn pointer_as(&mut self, (expr, from): (Expr, Pointer), to: Pointer) -> Expr {
        if from.pointee == to.pointee
            && from.is_const <= to.is_const
            && from.is_volatile <= to.is_volatile
        {
            return expr;
        }
        let bare = match expr {
            Expr::Cast(name, inner) if name.ends_with('*') => *inner,
            other => other,
        };
        bare.cast(self.type_name(CType::Pointer(to)))
    }

    /// A count of elements. A narrow pointer's count is signed, as the device's may be wider.
    fn count(&mut self, value: Value, base: Value) -> Expr {
        let ty = self.function.ty(value);
        let starts_array = self.function.producer(base).is_some_and(|(op, _)| is_array(op))
            || self.function.params().contains(&base);
        match self.function.as_constant(value) {
            Some(bits) => literal::integer(bits, Scalar::of(ty, true), false, false).0,
            None if self.module.has_plain_words => self.number(value).0,
            None if ty.bits() < 64 && !(starts_array && self.is_only_accessed) => {
                self.read_as(value, true).0
            }
            None => self.number(value).0,
        }
    }

    pub(super) fn pointer_op(
        &mut self,
        op: Op,
        args: &[Value],
        result: Value,
    ) -> Option<(Expr, Pointer)> {
        let own = self.pointers[self.variables.leader(result)]?;
        let untyped = Pointer::plain(own.space, Pointee::Void);
        Some(match op {
            Op::PtrAdd | Op::PtrIndex { .. } => {
                let stride = if let Op::PtrIndex { stride } = op { stride } else { 1 };
                let base = self.pointer(args[0]);
                let stepped = self.indexed(base.1, stride);
                let mut count = self.count(args[1], args[0]);
                if self.size_of(stepped.pointee) != Some(stride) {
                    count = Expr::binary("*", count.cast("long"), Expr::text(stride));
                }
                let base = self.pointer_as(base, stepped);
                match count {
                    Expr::Text(text) if text.starts_with('-') && !self.is_only_accessed => {
                        (Expr::binary("-", base, Expr::text(&text[1..])), stepped)
                    }
                    count => (Expr::binary("+", base, count), stepped),
                }
            }
            Op::IntToPtr if let Some(name) = self.function_name(args[0]) => {
                (name.cast("void *"), untyped)
            }
            Op::ByValue { .. } => self.pointer(args[0]),
            Op::Member { .. } => self.objects.get(&result)?.address(),
            Op::Load { volatile } if self.dialect == Dialect::C => {
                (self.pointer_place(args[0], volatile, false), untyped)
            }
            Op::Load { volatile } => {
                let address = self.load(args[0], self.function.ty(result).int(), volatile).0;
                (address.cast(self.type_name(CType::Pointer(own))), own)
            }
            Op::Allocate { align, .. } if self.inlined(result).is_none() => {
                (self.dialect == Dialect::C).then_some(())?;
                (self.varying_local(result, align)?, untyped)
            }
            Op::StackTop if self.dialect == Dialect::C => (Expr::text("NULL"), untyped),
            Op::Allocate { .. } => self.object(op, result, own)?,
            Op::GlobalAddress { .. }
                if self.program.is_some()
                    || (self.module.is_typed && own.space != Space::Global) =>
            {
                self.object(op, result, own)?
            }
            Op::IntToPtr if self.module.has_plain_words => {
                (self.number(args[0]).0.cast(self.type_name(CType::Pointer(own))), own)
            }
            Op::IntToPtr => {
                let address = self.exactly(args[0], Scalar::of(self.function.ty(args[0]), false));
                (address.cast(self.type_name(CType::Pointer(own))), own)
            }
            Op::Select | Op::Masked => {
                let [yes, no] = [args[1], args[2]].map(|side| {
                    let side = self.pointer(side);
                    self.pointer_as(side, own)
                });
                (Expr::Conditional(Box::new([self.test(args[0]).holds, yes, no])), own)
            }
            Op::Segment | Op::SegmentPart { .. } | Op::GlobalAddress { .. } => {
                let name = self.array(op, own)?;
                (Expr::Text(name), own)
            }
            _ => return None,
        })
    }

    /// Declares a segment or a global as an array, once, and gives its name.
    fn array(&mut self, op: Op, pointer: Pointer) -> Option<String> {
        if let Some((.., name)) =
            self.arrays.iter().find(|(known, space, _)| (*known, *space) == (op, pointer.space))
        {
            return Some(name.clone());
        }
        let Pointee::Scalar(element) = pointer.pointee else { return None };
        let name = if let Op::GlobalAddress { name } = op {
            let global = self.module.global(self.function.symbol(name))?;
            match self.linked_element(&global.name) {
                Some(_) => self.linked_global(global)?,
                None => self.global(global, pointer, element),
            }
        } else {
            let kernel = self.function.kernel.as_ref()?;
            let (bytes, wanted) = if pointer.space == Space::Local {
                (kernel.local_bytes, "shared")
            } else {
                (kernel.private_bytes, "stack")
            };
            let bytes = if let Op::SegmentPart { bytes, .. } = op { bytes } else { bytes };
            let name = self.names.claim(wanted);
            let length = bytes.div_ceil(element.bytes()).max(1);
            self.own_arrays +=
                &format!("    {}{element} {name}[{length}];\n", pointer.qualifiers());
            name
        };
        self.arrays.push((op, pointer.space, name.clone()));
        Some(name)
    }

    fn global(&mut self, global: &Global, pointer: Pointer, element: Scalar) -> String {
        let length = Some(global.size.div_ceil(element.bytes().into()).max(1));
        let table = Object { name: self.names.claim("table"), pointer, length, align: None };
        let dialect = self.dialect;
        let text = || table.definition(&table.declarator(dialect), global, element, dialect);
        self.declare(&table.name, text);
        table.name
    }

    /// The memory at a pointer as a place of the size of `ty`, and the type that it has there.
    pub(super) fn place(
        &mut self,
        address: Value,
        ty: Type,
        is_volatile: bool,
        is_written: bool,
    ) -> (Expr, Scalar) {
        let wanted = Scalar::of(if ty == Type::F16 { Type::I16 } else { ty }, false);
        let fits = |scalar: Scalar| scalar.bytes() == wanted.bytes() && scalar != Scalar::Float(16);
        let step = self.inlined(address).filter(|(op, _)| *op == Op::PtrAdd);
        let within = step.and_then(|(_, args)| {
            Some((args[0], u32::try_from(self.function.as_constant(args[1])?).ok()?))
        });
        let (whole, offset) = within.unwrap_or((address, 0));
        let (expr, pointer) = self.address(whole);
        let is_c = self.dialect == Dialect::C;
        // C output may alias, so a cast says more plainly what a change of bits would.
        let fits =
            |scalar: Scalar| fits(scalar) && (!is_c || scalar.is_float() == wanted.is_float());
        if is_written && pointer.space == Space::Constant {
            self.gap("it writes to constant memory");
        }
        let is_direct = is_volatile <= pointer.is_volatile && !(is_written && pointer.is_const);
        let member = match pointer.pointee {
            _ if !is_direct => None,
            Pointee::Scalar(scalar) | Pointee::Loose(scalar) if offset == 0 && fits(scalar) => {
                return (dereferenced(expr), scalar);
            }
            Pointee::Vector(element, lanes)
                if fits(element)
                    && offset.is_multiple_of(element.bytes())
                    && offset / element.bytes() < lanes =>
            {
                Some((component(offset / element.bytes(), lanes), element))
            }
            Pointee::Record(index) => {
                self.records[index].field(offset, wanted).map(|(name, ty)| (format!(".{name}"), ty))
            }
            _ => None,
        };
        if let Some((name, scalar)) = member {
            let member = match dereferenced(expr) {
                Expr::Prefix("*", record) if matches!(pointer.pointee, Pointee::Record(_)) => {
                    Expr::Member(record, name.replacen('.', "->", 1))
                }
                whole => Expr::Member(Box::new(whole), name),
            };
            return (member, scalar);
        }
        let from = self.address(address);
        let pointee = match from.1.pointee {
            Pointee::Scalar(scalar) if fits(scalar) => from.1.pointee,
            _ if wanted.bytes() == 1 => BYTES,
            _ => self.loose(wanted),
        };
        let to = Pointer {
            pointee,
            is_const: from.1.is_const && !is_written,
            is_volatile: is_volatile || from.1.is_volatile,
            ..from.1
        };
        let expr = if to == from.1 || is_c {
            self.recast(from, to)
        } else {
            self.pointer_as((from.0, from.1.to(Pointee::Void)), to)
        };
        (dereferenced(expr), if let Pointee::Scalar(scalar) = pointee { scalar } else { wanted })
    }

    /// A pointer that is about to be followed.
    pub(super) fn address(&mut self, value: Value) -> (Expr, Pointer) {
        let steps_twice = self.inlined(value).is_some_and(|(_, args)| {
            args.first()
                .is_some_and(|&base| self.inlined(base).is_some_and(|(op, _)| !is_array(op)))
        });
        let before = std::mem::replace(&mut self.is_only_accessed, !steps_twice);
        let pointer = self.pointer(value);
        self.is_only_accessed = before;
        pointer
    }

    pub(super) fn load(&mut self, address: Value, ty: Type, is_volatile: bool) -> (Expr, Scalar) {
        let (place, stored) = self.place(address, ty, is_volatile, false);
        let own = if stored.is_float() == ty.is_float() { stored } else { Scalar::of(ty, false) };
        (self.reinterpret(place, stored, own), own)
    }

    /// The place and the value of a store.
    pub(super) fn store(
        &mut self,
        address: Value,
        value: Value,
        is_volatile: bool,
    ) -> (Expr, Expr) {
        let ty = self.function.ty(value);
        let (place, stored) = self.place(address, ty, is_volatile, true);
        let expr = match self.function.as_constant(value) {
            Some(bits) if stored.is_float() => literal::float(bits, Type::float(stored.bits())),
            Some(bits) => literal::integer(bits, stored, false, false).0,
            None if !ty.is_float() && !stored.is_float() => self.convertible(value, stored),
            None => {
                let own = Scalar::of(ty, false);
                let (expr, natural) = self.number(value);
                match if natural.bits() == own.bits() { expr } else { expr.cast(own) } {
                    // A plain copy need not go through an integer.
                    Expr::Call(name, mut inner)
                        if stored.is_float() && name == format!("as_{own}") && !ty.is_float() =>
                    {
                        inner.remove(0)
                    }
                    expr => self.reinterpret(expr, own, stored),
                }
            }
        };
        (place, expr)
    }
}
