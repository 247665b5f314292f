//! The syntax tree of one file. Names borrow from the text, and metadata stays as tokens.

mod instructions;
mod items;
pub mod layout;
mod metadata;
mod operands;
mod tokens;
pub mod types;

use std::fmt;

use rustc_hash::FxHashMap;

use crate::ReadError;
pub use items::parse;
use layout::DataLayout;
pub use tokens::{Position, Tokens, unescape};
use types::Ty;

pub type Parsed<T> = Result<T, ReadError>;

pub struct File<'a> {
    pub tokens: Tokens<'a>,
    pub triple: &'a str,
    pub layout: DataLayout,
    pub globals: Vec<Global<'a>>,
    pub functions: Vec<Function<'a>>,
    /// Where the definition of each numbered metadata node starts.
    nodes: FxHashMap<&'a str, Position>,
    /// The same for each group of attributes, such as `#0`.
    groups: FxHashMap<&'a str, Position>,
    /// Whether it has assembly outside its functions.
    pub has_assembly: bool,
}

/// The name of a value or a block within its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    Number(u32),
    Text(&'a str),
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(&symbol_text(text)),
        }
    }
}

/// A name or a string as the source had it. A first byte of one only tells LLVM not to mangle it.
pub fn symbol_text(raw: &str) -> String {
    String::from_utf8_lossy(&unescape(raw.strip_prefix("\\01").unwrap_or(raw))).into_owned()
}

/// In the order in which one yields to the next when files are linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// Null unless something defines it.
    DeclaredWeak,
    Declared,
    /// A copy, for inlining, of a definition that stands elsewhere.
    Available,
    Weak,
    Strong,
    Internal,
}

impl Binding {
    pub fn is_declared(self) -> bool {
        self <= Self::Declared
    }
}

pub struct Head<'a> {
    pub name: &'a str,
    pub at: Position,
    pub binding: Binding,
    pub is_thread_local: bool,
    pub section: &'a str,
    /// Its group of attributes, such as `#0`.
    pub group: &'a str,
    /// Each attachment's name, such as `dbg`, and its node.
    pub attachments: Vec<(&'a str, Position)>,
}

impl Head<'_> {
    pub fn attachment(&self, name: &str) -> Option<Position> {
        self.attachments.iter().find(|it| it.0 == name).map(|it| it.1)
    }
}

pub struct Global<'a> {
    pub head: Head<'a>,
    pub ty: Ty,
    pub address_space: u32,
    pub is_constant: bool,
    pub is_unnamed_addr: bool,
    /// Whether `value` is the address that the name stands for, and not its contents.
    pub is_alias: bool,
    pub value: Option<Typed<'a>>,
    pub align: Option<u32>,
}

pub struct Function<'a> {
    pub head: Head<'a>,
    pub is_kernel: bool,
    pub returns: Ty,
    /// Each is an `Operand::Local`.
    pub parameters: Vec<Typed<'a>>,
    pub is_variadic: bool,
    pub blocks: Vec<Block<'a>>,
}

pub struct Block<'a> {
    pub name: Name<'a>,
    /// The last ends the block.
    pub instructions: Vec<Instruction<'a>>,
}

/// An instruction, a constant expression or a debug record.
#[derive(Default)]
pub struct Instruction<'a> {
    pub at: Position,
    pub result: Option<Name<'a>>,
    pub opcode: &'a str,
    /// Keywords such as `volatile`, a comparison's predicate, or an atomic ordering.
    pub flags: Vec<&'a str>,
    /// Its `syncscope`, or empty for that of the system.
    pub scope: &'a str,
    /// The type that stands alone: what is loaded, allocated, indexed, cast to or called.
    pub ty: Option<Ty>,
    /// A call's first is its callee.
    pub operands: Vec<Typed<'a>>,
    pub labels: Vec<Name<'a>>,
    pub indices: Vec<u32>,
    pub align: Option<u32>,
    pub address_space: u32,
    pub location: Option<Position>,
}

pub struct Typed<'a> {
    pub ty: Ty,
    pub operand: Operand<'a>,
    pub at: Position,
    /// What it points to, if it has the attribute `byval`.
    pub by_value: Option<Ty>,
    /// The same for `byref`, which implies no copy.
    pub by_reference: Option<Ty>,
    pub is_sign_extended: bool,
    /// Whether it is the place for a struct that the function returns.
    pub is_result: bool,
    /// What the address is known to be a multiple of.
    pub align: u32,
}

pub enum Operand<'a> {
    Local(Name<'a>),
    Symbol(&'a str),
    /// The bits of an integer or a float.
    Bits(u128),
    Zero,
    Undefined,
    Aggregate(Vec<Typed<'a>>),
    Splat(Box<Typed<'a>>),
    Bytes(Vec<u8>),
    Expression(Box<Instruction<'a>>),
    BlockAddress(&'a str, Name<'a>),
    /// Its text and its constraints.
    Assembly(&'a str, &'a str),
    Metadata,
}

/// A place among a file's tokens, and what has been learnt of its types.
struct Parser<'a> {
    tokens: Tokens<'a>,
    at: Position,
    layout: DataLayout,
    named_types: FxHashMap<&'a str, types::Named>,
    depth: u32,
    /// The number that the next value or block without a name has.
    next_number: u32,
}
