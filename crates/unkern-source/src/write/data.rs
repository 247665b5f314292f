//! Declares the named locals and globals of a typed module.

use unkern_ir::{Function, Global, Inst, Op, Space, Type, Value};

use super::ctype::{CType, Pointee, Pointer, Scalar, UCHAR};
use super::{Dialect, Writer, literal};
use crate::tree::Expr;
use crate::tree::print::fill;

/// The most characters of a string that stand on one line.
const TEXT_WIDTH: usize = 80;

/// Whether an `allocate` op runs once, with a known size, and so can be a declaration.
pub(crate) fn is_fixed_local(function: &Function, block: unkern_ir::Block, inst: Inst) -> bool {
    let data = &function.insts[inst];
    matches!(data.op, Op::Allocate { .. })
        && function.as_constant(data.args[0]).is_some()
        && (block == function.entry() || function.kernel.is_some())
}

/// The characters of a global that holds a string, without the zeros after them.
pub(super) fn text_of(global: &Global) -> Option<&[u8]> {
    let text = global.bytes.split(|&byte| byte == 0).next()?;
    let is_plain = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t' | b'\r');
    let is_text = global.variable.element == Some(Type::I8)
        && global.bytes[text.len()..].iter().all(|&byte| byte == 0)
        && (is_literal(global)
            || (!text.is_empty() && 8 * text.iter().filter(is_plain).count() >= 7 * text.len()));
    is_text.then_some(text)
}

/// Whether the source had a string literal here, which has no name of its own.
pub(super) fn is_literal(global: &Global) -> bool {
    let length = global.bytes.iter().take_while(|&&byte| byte != 0).count() as u64;
    global.space == Space::Constant
        && (global.name.starts_with(".str")
            || global.name.starts_with("__PRETTY_FUNCTION__")
            || global.name.starts_with("__func__"))
        && global.variable.element == Some(Type::I8)
        && global.size == length + 1
}

/// What to call a variable whose symbol is `function.variable` or the like.
pub(super) fn wanted_name<'a>(symbol: &'a str, unnamed: &'a str) -> &'a str {
    let is_word =
        |part: &&str| part.starts_with(|it: char| !it.is_ascii_digit()) && *part != "addr";
    symbol.rsplit('.').find(is_word).unwrap_or(unnamed)
}

/// A variable in memory, as the source declares it.
#[derive(Clone)]
pub(super) struct Object {
    pub name: String,
    pub pointer: Pointer,
    /// `None` for a single element, which needs no array.
    pub length: Option<u64>,
    /// An alignment that the type does not give.
    pub align: Option<u32>,
}

impl Object {
    pub fn new(
        name: String,
        pointer: Pointer,
        element_bytes: u32,
        size: u64,
        align: u32,
        target: &str,
    ) -> Self {
        let length = size.div_ceil(element_bytes.into()).max(1);
        // The ABI gives every array of that size this alignment.
        let is_given = align <= element_bytes || (target == "x86_64" && align == 16 && size >= 16);
        Self {
            name,
            pointer,
            length: (size != element_bytes.into()).then_some(length),
            align: (!is_given).then_some(align),
        }
    }

    pub fn address(&self) -> (Expr, Pointer) {
        let name = self.name.clone();
        (
            if self.length.is_some() { Expr::Text(name) } else { Expr::Memory(name).prefixed("&") },
            self.pointer,
        )
    }

    pub fn declarator(&self, dialect: Dialect) -> String {
        let ty = match self.pointer.pointee {
            Pointee::Scalar(element) => format!("{}{element} ", self.pointer.qualifiers()),
            _ => format!("void *{}", self.pointer.qualifiers()),
        };
        let length = self.length.map_or(String::new(), |length| format!("[{length}]"));
        let plain = format!("{}{}{length}", dialect.spell(&ty), self.name);
        match (self.align, dialect) {
            (None, _) => plain,
            (Some(align), Dialect::C) => format!("_Alignas({align}) {plain}"),
            (Some(align), Dialect::OpenCl) => format!("{plain} __attribute__((aligned({align})))"),
        }
    }

    /// The text from `head` to the semicolon, with a global's numbers or characters.
    pub fn definition(
        &self,
        head: &str,
        global: &Global,
        element: Scalar,
        dialect: Dialect,
    ) -> String {
        if let Some(text) = text_of(global).filter(|_| self.length.is_some()) {
            let lines: Vec<String> = text.chunks(TEXT_WIDTH).map(literal::string).collect();
            return format!(
                "{head} = {};\n",
                if lines.is_empty() { literal::string(text) } else { lines.join("\n    ") }
            );
        }
        let used = global.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let item = |bits| match element {
            Scalar::Float(width) => literal::float(bits, Type::float(width)),
            _ => literal::integer(bits, element, false, false).0,
        };
        let items = numbers(global, element.bytes()).take(used.div_ceil(element.bytes() as usize));
        let items: Vec<String> =
            items.map(|bits| crate::tree::print::constant(&item(bits), dialect)).collect();
        self.initialised(head, items, dialect)
    }

    pub fn initialised(&self, head: &str, mut items: Vec<String>, dialect: Dialect) -> String {
        if dialect == Dialect::OpenCl || self.pointer.is_const {
            items.resize(items.len().max(1), "0".to_owned());
        }
        match &items[..] {
            [] => format!("{head};\n"),
            [only] if self.length.is_none() => format!("{head} = {only};\n"),
            _ if head.len() + items.iter().map(|it| it.len() + 2).sum::<usize>() < TEXT_WIDTH => {
                format!("{head} = {{{}}};\n", items.join(", "))
            }
            _ => fill(&format!("{head} = {{\n    "), &items, "\n};\n", 4),
        }
    }
}

/// A global's first contents as numbers of this size.
pub(super) fn numbers(global: &Global, bytes: u32) -> impl Iterator<Item = u128> {
    global
        .bytes
        .chunks(bytes as usize)
        .map(|bytes| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
}

/// Whether a global's numbers are all near zero, with some below it.
pub(super) fn has_small_negatives(global: &Global, ty: Type) -> bool {
    let signed = || numbers(global, ty.bytes()).map(|bits| ty.signed(bits));
    ty.is_int()
        && signed().all(|number| number.unsigned_abs() < 1 << (ty.bits() / 2))
        && signed().any(|number| number < 0)
}

/// The type of a global's elements. `accessed` is that of its commonest accesses.
pub(super) fn element_of(global: &Global, accessed: Option<Type>) -> Scalar {
    let ty = global
        .variable
        .element
        .or(accessed)
        .filter(|ty| matches!(ty.bits(), 8 | 16 | 32 | 64 | 128));
    ty.map_or(UCHAR, |ty| able_to_say(global, Scalar::of(ty, ty.is_int() && ty.bits() == 32)))
}

/// This type, or an integer if its literals cannot say all of a global's numbers, as for most NaNs.
pub(super) fn able_to_say(global: &Global, element: Scalar) -> Scalar {
    let Scalar::Float(width) = element else { return element };
    let is_nan = |bits| Type::float(width).real(bits).is_nan();
    if width == 16 || numbers(global, element.bytes()).any(is_nan) {
        Scalar::Unsigned(width)
    } else {
        element
    }
}

impl Writer<'_> {
    /// The address of a local, or of a global of a typed module, which is declared on first use.
    pub(super) fn object(
        &mut self,
        op: Op,
        value: Value,
        pointer: Pointer,
    ) -> Option<(Expr, Pointer)> {
        let function = self.function;
        if let (Op::GlobalAddress { name }, Some(program)) = (op, self.program) {
            return program.address_of_global(function.symbol(name));
        }
        if let Some(known) = self.objects.get(&value) {
            return Some(known.address());
        }
        let (element_bytes, target) = (self.size_of(pointer.pointee)?, &self.module.target);
        let object = match op {
            Op::Allocate { name, align } => {
                let size = function.as_constant(function.producer(value)?.1[0])? as u64;
                let own = function.symbol(name).split_once('.').map_or("", |it| it.1);
                let name = self.names.claim(wanted_name(
                    own,
                    if size == element_bytes.into() { "slot" } else { "buffer" },
                ));
                Object::new(name, pointer, element_bytes, size, align, target)
            }
            Op::GlobalAddress { name } => {
                let (global, Pointee::Scalar(element)) =
                    (self.module.global(function.symbol(name))?, pointer.pointee)
                else {
                    return None;
                };
                let name = self.names.claim(wanted_name(&global.name, "table"));
                let object =
                    Object::new(name, pointer, element_bytes, global.size, global.align, target);
                if global.space != Space::Local {
                    if !global.links.is_empty() {
                        self.gap("its data holds addresses, which the source leaves out");
                    }
                    let text = object.definition(
                        &object.declarator(self.dialect),
                        global,
                        element,
                        self.dialect,
                    );
                    self.declare(&object.name, || text);
                    return Some(self.objects.entry(value).or_insert(object).address());
                }
                object
            }
            _ => return None,
        };
        self.own_arrays += &format!("    {};\n", object.declarator(self.dialect));
        Some(self.objects.entry(value).or_insert(object).address())
    }

    /// The memory at an address, as a place that holds a `void *`.
    pub(super) fn pointer_place(
        &mut self,
        address: Value,
        is_volatile: bool,
        is_written: bool,
    ) -> Expr {
        let from = self.address(address);
        let to = Pointer {
            pointee: Pointee::Address,
            is_const: from.1.is_const && !is_written,
            is_volatile,
            ..from.1
        };
        super::memory::dereferenced(self.recast(from, to))
    }

    /// A pointer with exactly this type. One that steps in elements of the same size changes its base.
    pub(super) fn recast(&mut self, (expr, from): (Expr, Pointer), to: Pointer) -> Expr {
        match expr {
            _ if from == to => expr,
            Expr::Binary("+", pair) if self.size_of(from.pointee) == self.size_of(to.pointee) => {
                let [base, index] = *pair;
                Expr::binary("+", self.recast((base, from), to), index)
            }
            Expr::Cast(name, inner) if name.ends_with('*') => {
                inner.cast(self.type_name(CType::Pointer(to)))
            }
            _ => expr.cast(self.type_name(CType::Pointer(to))),
        }
    }
}
