//! Prints types, parameters, structs, and objects with their first contents.

use unkern_ir::Space;

use super::{INDENT, Printer};
use crate::backend::{Backend, Token};
use crate::tree::{
    CType, Expr, Initializer, Local, Object, Parameter, Pointee, Pointer, Statement, UCHAR, literal,
};

/// The most characters of a string, or of a whole definition, that stand on one line.
const DATA_WIDTH: usize = 80;
/// Parameters line up after their parenthesis if that is no further right.
const MAX_ALIGNED_COLUMN: usize = 44;

impl<B: Backend> Printer<'_, B> {
    pub fn ty(&mut self, ty: impl Into<CType>) {
        match ty.into() {
            CType::Scalar(scalar) => self.token(Token::Scalar(scalar.computed())),
            CType::Vector(element, lanes) => self.token(Token::Vector(element.computed(), lanes)),
            CType::Size => self.push("size_t"),
            CType::Strings => self.push("char **"),
            CType::Stored(pointee) => self.pointee(pointee),
            CType::Pointer(pointer) => {
                self.qualified(pointer, self.symbols.has_loose_addresses);
                self.push("*");
            }
        }
    }

    /// A type, and a space unless it ends in a star.
    pub fn type_before_name(&mut self, ty: CType) {
        self.ty(ty);
        self.push(if matches!(ty, CType::Pointer(_) | CType::Strings) { "" } else { " " });
    }

    fn pointee(&mut self, pointee: Pointee) {
        match pointee {
            Pointee::Scalar(scalar) => self.token(Token::Scalar(scalar)),
            Pointee::Loose(scalar) => write!(self, "loose_{}", scalar.computed()),
            Pointee::Vector(element, lanes) => self.token(Token::Vector(element, lanes)),
            Pointee::Record(id) => self.reference(&self.symbols.records[id].name),
            Pointee::Intrinsic(id) => self.intrinsic(id),
            Pointee::Address => self.push("loose_pointer"),
            Pointee::Void => self.push("void"),
        }
    }

    /// What a pointer points to, with its qualifiers, up to where a name or a star can follow.
    fn qualified(&mut self, pointer: Pointer, has_loose_addresses: bool) {
        let is_void_pointer = pointer.pointee == Pointee::Address && !has_loose_addresses;
        self.push(if is_void_pointer { "void *" } else { "" });
        self.token(Token::Space(pointer.space));
        self.push(if pointer.is_const && pointer.space != Space::Constant { "const " } else { "" });
        self.push(if pointer.is_volatile { "volatile " } else { "" });
        if !is_void_pointer {
            self.pointee(pointer.pointee);
            self.push(" ");
        }
    }

    pub fn parameter(&mut self, parameter: &Parameter) {
        if parameter.name.is_empty() {
            return self.ty(parameter.ty);
        }
        self.type_before_name(parameter.ty);
        if parameter.is_restrict {
            self.token(Token::Restrict);
        }
        self.push(&parameter.name);
    }

    /// A list of parameters in its parentheses, and then `tail`. Further lines start at `indent`, or
    /// else where that reads best.
    pub fn parameters(
        &mut self,
        list: &[Parameter],
        is_variadic: bool,
        tail: &str,
        indent: Option<usize>,
    ) {
        self.push("(");
        let column = self.flush();
        let indent =
            indent.unwrap_or(if column > MAX_ALIGNED_COLUMN { 2 * INDENT } else { column });
        let tail = [closing(list, is_variadic), tail].concat();
        self.list(list, &tail, [indent, 0], Self::parameter);
        self.push(&tail);
    }

    /// The same within an expression.
    pub(super) fn parameter_types(&mut self, list: &[Parameter], is_variadic: bool) {
        self.push("(");
        for (index, parameter) in list.iter().enumerate() {
            self.push(if index > 0 { ", " } else { "" });
            self.parameter(parameter);
        }
        self.push(closing(list, is_variadic));
    }

    /// A function's body, from the end of its parameters.
    pub fn body(&mut self, locals: &[Local], statements: &[Statement]) {
        self.open_body(locals);
        self.statements(statements, 1);
        self.push("}\n");
    }

    pub fn open_body(&mut self, locals: &[Local]) {
        self.push("\n{\n");
        for local in locals {
            self.push("    ");
            match local {
                Local::Object(object) => self.declarator(object),
                Local::External(array) => {
                    self.push("extern ");
                    self.declarator(array);
                }
                Local::Alias(name, value) => {
                    self.parameter(name);
                    self.push(" = ");
                    self.expr(value, 0);
                }
                Local::Nulls(array) => {
                    self.declarator(array);
                    write!(
                        self,
                        " = {{{}}}",
                        vec!["NULL"; array.length.unwrap_or(1) as usize].join(", ")
                    );
                }
                Local::Struct(whole, members) => self.struct_object(whole, false, members, INDENT),
            }
            self.push(";\n");
        }
    }

    pub fn declarator(&mut self, object: &Object) {
        self.token(Token::Storage(object.pointer.space));
        object.align.into_iter().for_each(|align| self.token(Token::AlignmentBefore(align)));
        self.qualified(object.pointer, false);
        match object.parent {
            Some(_) => self.push(&object.name),
            None => self.reference(&object.name),
        }
        match object.length {
            Some(0) => self.push("[]"),
            length => length.iter().for_each(|length| write!(self, "[{length}]")),
        }
        object.align.into_iter().for_each(|align| self.token(Token::AlignmentAfter(align)));
    }

    /// The declarator of an object whose struct type is written out, under the object's name if `has_tag`.
    pub fn struct_object(
        &mut self,
        whole: &Object,
        has_tag: bool,
        members: &[Object],
        margin: usize,
    ) {
        whole.align.into_iter().for_each(|align| self.token(Token::AlignmentBefore(align)));
        write!(self, "struct {}", if has_tag { &whole.name } else { "" });
        self.push(if has_tag { " " } else { "" });
        self.members(members, margin, Self::declarator);
        self.reference(&whole.name);
    }

    /// `name` writes the name of the type.
    pub fn struct_typedef<T>(
        &mut self,
        members: &[T],
        member: fn(&mut Self, &T),
        name: impl FnOnce(&mut Self),
    ) {
        self.push("typedef struct ");
        self.members(members, 0, member);
        name(self);
        self.push(";\n");
    }

    fn members<T>(&mut self, members: &[T], margin: usize, write: fn(&mut Self, &T)) {
        self.push("{\n");
        for member in members {
            write!(self, "{:1$}", "", margin + INDENT);
            write(self, member);
            self.push(";\n");
        }
        write!(self, "{:margin$}}} ", "");
    }

    /// The typedef of a type that may have any alignment.
    pub fn loose_typedef(&mut self, loose: Pointee) {
        let Pointee::Loose(scalar) = loose else {
            return self.push("typedef void *loose_pointer __attribute__((aligned(1)));\n");
        };
        self.push("typedef ");
        self.ty(scalar);
        self.push(" __attribute__((aligned(1), may_alias)) ");
        self.pointee(loose);
        self.push(";\n");
    }

    /// An object's first contents, after its declarator or designator, whose line starts at `margin`.
    pub fn initializer(&mut self, object: &Object, contents: &Initializer, margin: usize) {
        match *contents {
            Initializer::Text(text)
                if B::RULES.is_cpp && object.length == Some(text.len() as u64) =>
            {
                self.initializer(object, &Initializer::Numbers(text, UCHAR), margin)
            }
            Initializer::Text(text) => {
                self.push(" = ");
                self.string(&text[..text.len().min(DATA_WIDTH)]);
                for line in text.chunks(DATA_WIDTH).skip(1) {
                    write!(self, "\n{:1$}", "", margin + INDENT);
                    self.string(line);
                }
            }
            Initializer::Numbers(bytes, ty) => {
                let items = literal::numbers(bytes, ty.bytes()).map(|it| literal::stored(it, ty));
                self.items(object, items, margin);
            }
            Initializer::Items(ref items) => self.items(object, items.iter().cloned(), margin),
        }
    }

    fn items(&mut self, object: &Object, items: impl Iterator<Item = Expr> + Clone, margin: usize) {
        let head = self.flush() - margin;
        let mut end = head;
        let is_short = items.clone().all(|item| {
            self.expr(&item, 0);
            end += self.line.string.len() + 2;
            self.discard();
            end < DATA_WIDTH
        });
        match items.clone().next() {
            None => {}
            Some(only) if object.length.is_none() => {
                self.push(" = ");
                self.expr(&only, 0);
            }
            Some(_) if is_short => {
                self.push(" = {");
                self.list(items, "", [super::UNWRAPPED, margin], |it, item| it.expr(&item, 0));
                self.push("}");
            }
            Some(_) => self.rows(items, margin, |it, item| it.expr(&item, 0)),
        }
    }

    /// An initialiser whose items fill lines of their own.
    pub fn rows<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        margin: usize,
        write: fn(&mut Self, T),
    ) {
        write!(self, " = {{\n{:1$}", "", margin + INDENT);
        self.list(items, "\n};\n", [INDENT, margin], write);
        write!(self, "\n{:margin$}}}", "");
    }
}

fn closing(parameters: &[Parameter], is_variadic: bool) -> &'static str {
    match (parameters.is_empty(), is_variadic) {
        (true, false) => "void)",
        (false, true) => ", ...)",
        _ => ")",
    }
}
