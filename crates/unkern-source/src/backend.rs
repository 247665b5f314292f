//! All that the shared code may ask of an output language.
//!
//! A back end sees each op first. It lowers those for which it has a form of its own, and passes the
//! rest on to the shared code. So no shared code asks which language it is writing.

use std::fmt::Display;
use std::hash::Hash;

use unkern_ir::{Function, Inst, Op, Query, Space, Type, Value};

use crate::lower::{Lowering, Typed};
use crate::print::Templates;
use crate::tree::{Expr, Math, Pointer, Scalar, Statement};

pub trait Backend: Default {
    /// The functions, constants and types that only this language has. Each displays as its name.
    type Intrinsic: Clone + Eq + Hash + Display;
    /// What it keeps while it lowers a function.
    type Context<'a>;

    const NAME: &str;
    const RULES: Rules;

    /// Whether an identifier is the language's, or one that its intrinsics use.
    fn is_reserved(name: &str) -> bool;

    /// The definitions of the helpers that it calls.
    fn templates() -> &'static Templates;

    fn spell(&self, token: Token, out: &mut String);

    /// Whether a function can compute with values of this type.
    fn has_type(function: &Function, ty: Type) -> bool;

    /// Adds an instruction's statements. `None` adds nothing, and leaves the instruction to a stub.
    fn statement(cx: &mut Lowering<Self>, inst: Inst, out: &mut Vec<Statement>) -> Option<()>;

    /// The expression for an op with one result. `None` leaves it to a stub.
    fn expression(cx: &mut Lowering<Self>, op: Op, args: &[Value], result: Value) -> Option<Typed>;

    /// Calls a standard function on floats of type `ty`, if the language has it.
    fn math(cx: &mut Lowering<Self>, function: Math, ty: Type, operands: Vec<Expr>)
    -> Option<Expr>;

    /// Declares what a vector type needs, before a function first names it.
    fn declare_vector(_: &mut Lowering<Self>, _element: Scalar, _lanes: u32) {}

    fn vector_syntax(&self, _element: Scalar, _lanes: u32) -> VectorSyntax {
        VectorSyntax::Cast
    }

    /// What to call the variable for a query's answer, if not by OpenCL's terms.
    fn query_stem(_: Query) -> Option<&'static str> {
        None
    }

    /// The pointer that has a number for its address.
    fn pointer_from(cx: &mut Lowering<Self>, address: Expr, to: Pointer) -> Expr {
        cx.cast(address, to)
    }

    /// Keeps the compiler from fusing products into sums, unless a requirement does.
    fn forbid_contraction(_: &mut Lowering<Self>) {}
}

/// What the output may rely on, by its language or by the options that it requires.
pub struct Rules {
    pub signed_overflow_wraps: bool,
    /// A shift takes its count modulo the promoted width.
    pub shifts_mask_their_count: bool,
    /// Memory may be read as another type than it was written.
    pub any_types_may_alias: bool,
    /// There is one address space. So pointers compare as such, and `NULL` and `void *` convert to any.
    pub has_flat_pointers: bool,
    /// Its standard lets a function call itself. Otherwise that is a requirement on the compiler.
    pub allows_recursion: bool,
    /// An `approximate` op stands for a GPU's instruction, which knows no denormals.
    pub estimates_flush_denormals: bool,
    /// Initialisers follow C++: no `goto` may pass one, no number narrows in braces, and a string needs
    /// room for its zero.
    pub is_cpp: bool,
}

/// How a vector is made from its elements.
#[derive(Clone, Copy, PartialEq)]
pub enum VectorSyntax {
    /// `(float2)(x, y)`.
    Cast,
    /// `floatx2{x, y}`.
    Braces,
    /// `make_float2(x, y)`. It is a struct, so it has no swizzles, and no scalar converts to it.
    Function,
}

/// A part of the shared syntax that languages spell differently.
#[derive(Clone, Copy)]
pub enum Token {
    /// The type as it is in memory, so a 16-bit float is a `half`.
    Scalar(Scalar),
    Vector(Scalar, u32),
    /// The qualifier of an address space, and a space after it.
    Space(Space),
    /// The function that reads the bits of its operand as this many such elements.
    Bitcast(Scalar, u32),
    /// The same from a float to an integer, or the other way round.
    FloatBits(Scalar),
    /// What else an object in a space is declared with, and a space after it.
    Storage(Space),
    /// With a space after it.
    Restrict,
    /// What starts a function that only this file sees.
    Static,
    /// What starts a function that has no body, and a space after it.
    Imported,
    /// The least value of a signed type.
    Least(Scalar),
    LeastNormal {
        is_double: bool,
    },
    /// What makes an integer literal 64 bits wide.
    LongSuffix,
    Infinity,
    Nan,
    /// An object's alignment, where it may stand before and after the declarator.
    AlignmentBefore(u32),
    AlignmentAfter(u32),
}
