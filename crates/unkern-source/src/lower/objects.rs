//! The named locals and globals of a module: their names, types and first contents.

use std::sync::Arc;

use unkern_ir::{Global, Module, Op, Space, Type, Value};

use super::Lowering;
use crate::backend::Backend;
use crate::tree::literal::{self, numbers};
use crate::tree::{Expr, Initializer, Local, Name, Object, Pointer, Scalar, UCHAR};

/// The characters of a global that holds a string, without the zeros after them.
pub fn text_of(global: &Global) -> Option<&[u8]> {
    let text = global.bytes.split(|&byte| byte == 0).next()?;
    let is_plain = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t' | b'\r');
    let is_text = global.variable.element == Some(Type::I8)
        && global.bytes[text.len()..].iter().all(|&byte| byte == 0)
        && (is_literal(global)
            || (!text.is_empty() && 8 * text.iter().filter(is_plain).count() >= 7 * text.len()));
    is_text.then_some(text)
}

/// Whether the source had a string literal here, which has no name of its own.
pub fn is_literal(global: &Global) -> bool {
    let length = global.bytes.iter().take_while(|&&byte| byte != 0).count() as u64;
    global.space == Space::Constant
        && (global.name.starts_with(".str")
            || global.name.starts_with("__PRETTY_FUNCTION__")
            || global.name.starts_with("__func__"))
        && global.variable.element == Some(Type::I8)
        && global.size == length + 1
}

/// What to call a variable whose symbol is `function.variable` or the like.
pub fn wanted_name<'a>(symbol: &'a str, unnamed: &'a str) -> &'a str {
    let is_word =
        |part: &&str| part.starts_with(|it: char| !it.is_ascii_digit()) && *part != "addr";
    symbol.rsplit('.').find(is_word).unwrap_or(unnamed)
}

/// An object of `size` bytes. It says its alignment unless its type or the ABI gives that.
pub fn new_object(
    module: &Module,
    name: Name,
    pointer: Pointer,
    element_bytes: u32,
    size: u64,
    align: u32,
) -> Object {
    let is_given =
        align <= element_bytes || (module.target == "x86_64" && align == 16 && size >= 16);
    Object {
        align: (!is_given).then_some(align),
        ..Object::sized(name, pointer, element_bytes, size)
    }
}

/// A global's first bytes, up to the last element that is not zero.
pub fn nonzero_prefix(global: &Global, element: Scalar) -> &[u8] {
    let used = global.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    &global.bytes[..used.next_multiple_of(element.bytes() as usize).min(global.bytes.len())]
}

/// A global's numbers or characters, for the object that stands for it.
pub fn contents<'g>(object: &Object, global: &'g Global, element: Scalar) -> Initializer<'g> {
    match (text_of(global).filter(|_| object.length.is_some()), nonzero_prefix(global, element)) {
        (Some(text), _) => Initializer::Text(text),
        (None, []) => at_least_zero(object, Vec::new()),
        (None, bytes) => Initializer::Numbers(bytes, element),
    }
}

/// What cannot be written must have an initialiser.
pub fn at_least_zero(object: &Object, mut items: Vec<Expr>) -> Initializer<'static> {
    if items.is_empty() && (object.pointer.is_const || object.pointer.space != Space::Generic) {
        items.push(literal::decimal(0));
    }
    Initializer::Items(items)
}

/// Whether a global's numbers are all near zero, with some below it.
pub fn has_small_negatives(global: &Global, ty: Type) -> bool {
    let signed = || numbers(&global.bytes, ty.bytes()).map(|bits| ty.signed(bits));
    ty.is_int()
        && signed().all(|number| number.unsigned_abs() < 1 << (ty.bits() / 2))
        && signed().any(|number| number < 0)
}

/// The type of a global's elements. `accessed` is that of its commonest accesses.
pub fn element_of(global: &Global, accessed: Option<Type>) -> Scalar {
    let ty = global
        .variable
        .element
        .or(accessed)
        .filter(|ty| matches!(ty.bits(), 8 | 16 | 32 | 64 | 128));
    ty.map_or(UCHAR, |ty| able_to_say(global, Scalar::of(ty, ty.is_int() && ty.bits() == 32)))
}

/// This type, or an integer if its literals cannot say all of a global's numbers, as for most NaNs.
pub fn able_to_say(global: &Global, element: Scalar) -> Scalar {
    let Scalar::Float(width) = element else { return element };
    let is_nan = |bits| Type::float(width).real(bits).is_nan();
    if width == 16 || numbers(&global.bytes, element.bytes()).any(is_nan) {
        Scalar::Unsigned(width)
    } else {
        element
    }
}

impl<B: Backend> Lowering<'_, B> {
    /// Whether a pointer is that of a local that is declared, with a known size.
    pub fn is_fixed_local(&self, pointer: Value) -> bool {
        matches!(self.inlined(pointer), Some((Op::Allocate { .. }, _)))
    }

    /// Declares an object at the start of the function.
    pub fn add_local(&mut self, object: Object) -> Arc<Object> {
        let object = Arc::new(object);
        self.locals.push(Local::Object(object.clone()));
        object
    }

    /// The address that an `allocate` of a known size gives. It is declared on first use.
    pub(super) fn local_object(
        &mut self,
        value: Value,
        pointer: Pointer,
    ) -> Option<(Expr, Pointer)> {
        if !self.objects.contains_key(&value) {
            let (Op::Allocate { name, align }, &[size]) = self.function.producer(value)? else {
                return None;
            };
            let (size, element_bytes) =
                (self.function.as_constant(size)? as u64, self.size_of(pointer.pointee)?);
            let unnamed = if size == element_bytes.into() { "slot" } else { "buffer" };
            let own = self.function.symbol(name).split_once('.').map_or("", |it| it.1);
            let name = self.names.claim(wanted_name(own, unnamed));
            let object =
                self.add_local(new_object(self.module, name, pointer, element_bytes, size, align));
            self.objects.insert(value, object);
        }
        Some(self.objects[&value].address())
    }
}
