//! Types, each with its size and alignment. What a typed pointer points to is passed over.

use std::rc::Rc;

use unkern_ir::lowering::Composite;

use super::tokens::{Position, Token};
use super::{Parsed, Parser};

pub type Ty = Rc<TypeData>;

const MAX_BYTES: u64 = 1 << 48;
const MAX_LANES: u64 = 1 << 12;
const MAX_NESTING: u32 = 200;

#[derive(Debug)]
pub struct TypeData {
    pub kind: TypeKind,
    /// The distance between two of them in an array.
    pub size: u64,
    pub align: u32,
    /// The number of scalars in it.
    pub scalars: u64,
    nesting: u32,
}

#[derive(Debug)]
pub enum TypeKind {
    Void,
    Integer(u32),
    Float(u32),
    Bfloat,
    /// With its address space.
    Pointer(u32),
    Array(u64, Ty),
    Vector(u64, Ty),
    /// Each field after its offset.
    Struct(Vec<(u64, Ty)>),
    Function {
        returns: Ty,
        parameters: usize,
        is_variadic: bool,
    },
    /// One whose values unkern cannot hold, by its name.
    Other(String),
}

pub(super) enum Named {
    Unread(Position),
    Reading,
    Read(Ty),
}

impl Composite for &TypeData {
    fn size(self) -> u64 {
        self.size
    }

    fn scalars(self) -> u64 {
        self.scalars
    }

    fn is_row(self) -> bool {
        matches!(self.kind, TypeKind::Array(..) | TypeKind::Vector(..))
    }

    fn part(self, index: u64) -> Option<(u64, Self)> {
        match &self.kind {
            TypeKind::Array(count, element) | TypeKind::Vector(count, element)
                if index < *count =>
            {
                Some((index * element.size, element))
            }
            TypeKind::Struct(fields) => {
                fields.get(usize::try_from(index).ok()?).map(|(offset, ty)| (*offset, &**ty))
            }
            _ => None,
        }
    }
}

impl TypeData {
    /// Whether it is a `bfloat`, or a vector of them.
    pub fn has_bfloats(&self) -> bool {
        let element = if let TypeKind::Vector(_, it) = &self.kind { it } else { self };
        matches!(element.kind, TypeKind::Bfloat)
    }

    /// Whether it is a vector whose elements do not each start a byte of their own.
    pub fn is_bit_packed(&self) -> bool {
        matches!(&self.kind, TypeKind::Vector(_, it) if matches!(it.kind, TypeKind::Integer(bits) if u64::from(bits) != it.size * 8))
    }
}

fn scalar(kind: TypeKind, bits: u32, align: u32) -> Ty {
    let size = u64::from(bits.div_ceil(8)).next_multiple_of(align.into());
    Rc::new(TypeData { kind, size, align, scalars: 1, nesting: 0 })
}

fn empty(kind: TypeKind) -> Ty {
    let scalars = u64::from(!matches!(kind, TypeKind::Void));
    Rc::new(TypeData { kind, size: 0, align: 1, scalars, nesting: 0 })
}

fn float_bits(word: &str) -> Option<u32> {
    [("half", 16), ("float", 32), ("double", 64), ("x86_fp80", 80), ("fp128", 128)]
        .iter()
        .find(|it| it.0 == word)
        .map(|it| it.1)
}

fn integer_bits(word: &str) -> Option<u32> {
    word.strip_prefix('i')?.parse().ok().filter(|bits| (1..1 << 24).contains(bits))
}

fn is_other(word: &str) -> bool {
    matches!(
        word,
        "label" | "metadata" | "token" | "opaque" | "bfloat" | "ppc_fp128" | "x86_mmx" | "x86_amx"
    )
}

impl Parser<'_> {
    pub fn is_at_type(&self) -> bool {
        let word = self.text();
        match self.kind() {
            Token::Word => {
                matches!(word, "ptr" | "void" | "target")
                    || integer_bits(word).or(float_bits(word)).is_some()
                    || is_other(word)
            }
            Token::Open => word != "(",
            kind => kind == Token::Local,
        }
    }

    pub fn pointer(&self, space: u32) -> Ty {
        let (bits, align) = self.layout.pointer(space);
        // An AMD GPU's buffer resource is a descriptor of four dwords.
        if (space, bits) == (8, 128) {
            let kind = TypeKind::Vector(4, scalar(TypeKind::Integer(32), 32, 4));
            return Rc::new(TypeData { kind, size: 16, align, scalars: 4, nesting: 1 });
        }
        scalar(TypeKind::Pointer(space), bits, align)
    }

    pub fn ty(&mut self) -> Parsed<Ty> {
        let start = self.at;
        if !self.is_at_type() {
            return Err(self.expected("a type"));
        }
        // A struct may point to itself, so a pointer is recognised before what it points to is read.
        let mut pointer = None;
        self.skip();
        while matches!(self.text(), "(" | "*" | "addrspace") {
            match self.address_space()? {
                space if self.eat("*") => pointer = Some((self.at, space.unwrap_or(0))),
                None => self.skip(),
                Some(_) => {}
            }
        }
        self.at = pointer.map_or(start, |it| it.0);
        let returns = match pointer {
            Some((_, space)) => self.pointer(space),
            None => self.base_type()?,
        };
        if !self.eat("(") {
            return Ok(returns);
        }
        let are_types =
            self.list(")", |it| Ok(!it.eat("...") && it.nested(Self::ty).map(|_| true)?))?;
        let parameters = are_types.iter().filter(|&&it| it).count();
        Ok(empty(TypeKind::Function {
            returns,
            parameters,
            is_variadic: parameters < are_types.len(),
        }))
    }

    /// A type without `*` or parameters.
    pub fn base_type(&mut self) -> Parsed<Ty> {
        let (start, word) = (self.at, self.text());
        self.at += 1;
        let ty = self.nested(|it| match word {
            _ if let Some(bits) = integer_bits(word) => {
                Ok(scalar(TypeKind::Integer(bits), bits, it.layout.integer_align(bits)))
            }
            _ if let Some(bits) = float_bits(word) => {
                Ok(scalar(TypeKind::Float(bits), bits, it.layout.align('f', bits)))
            }
            "bfloat" => Ok(scalar(TypeKind::Bfloat, 16, it.layout.align('f', 16))),
            "void" => Ok(empty(TypeKind::Void)),
            "ptr" => it.address_space().map(|space| it.pointer(space.unwrap_or(0))),
            // A handle, such as OpenCL's `event_t`.
            "target" => {
                let name = it.tokens.text(it.at + 1);
                let is_pointer = matches!(name, "\"spirv.Image\"" | "\"spirv.Sampler\"");
                it.skip();
                Ok(if is_pointer { it.pointer(1) } else { scalar(TypeKind::Integer(64), 64, 8) })
            }
            "{" => it.fields(false),
            "<" if it.eat("{") => it.fields(true).and_then(|ty| it.expect(">").map(|()| ty)),
            "<" if it.text() == "vscale" => {
                Err(it.tokens.error(start, "scalable vectors are not supported"))
            }
            "[" | "<" => it.sequence(word == "<"),
            _ if it.tokens.kind(start) == Token::Local => it.named(start),
            _ => Ok(empty(TypeKind::Other(word.to_owned()))),
        })?;
        if ty.size > MAX_BYTES || ty.scalars > MAX_BYTES || ty.nesting > MAX_NESTING {
            return Err(self.tokens.error(start, "this type is too large"));
        }
        Ok(ty)
    }

    fn named(&mut self, at: Position) -> Parsed<Ty> {
        let name = self.tokens.bare(at);
        let definition = match self.named_types.get(name) {
            Some(Named::Read(ty)) => return Ok(ty.clone()),
            Some(&Named::Unread(definition)) => definition,
            Some(Named::Reading) => {
                return Err(self
                    .tokens
                    .error(at, format_args!("the type `%{name}` contains itself")));
            }
            None => {
                return Err(self
                    .tokens
                    .error(at, format_args!("the type `%{name}` is not defined")));
            }
        };
        self.named_types.insert(name, Named::Reading);
        let back = std::mem::replace(&mut self.at, definition);
        let ty = self.ty()?;
        self.at = back;
        self.named_types.insert(name, Named::Read(ty.clone()));
        Ok(ty)
    }

    fn fields(&mut self, is_packed: bool) -> Parsed<Ty> {
        let mut align = if is_packed { 1 } else { self.layout.aggregate_align };
        let (mut fields, mut end, mut scalars, mut nesting) = (Vec::new(), 0_u64, 0_u64, 0);
        for ty in self.list("}", Self::ty)? {
            let own = if is_packed { 1 } else { ty.align };
            let offset = end.next_multiple_of(own.into());
            (end, align) = ((offset + ty.size).min(MAX_BYTES + 1), align.max(own));
            (scalars, nesting) = (scalars.saturating_add(ty.scalars), nesting.max(ty.nesting + 1));
            fields.push((offset, ty));
        }
        let size = end.next_multiple_of(align.into());
        Ok(Rc::new(TypeData { kind: TypeKind::Struct(fields), size, align, scalars, nesting }))
    }

    fn sequence(&mut self, is_vector: bool) -> Parsed<Ty> {
        let (start, count): (_, u64) = (self.at, self.number()?);
        self.expect("x")?;
        let element = self.ty()?;
        self.expect(if is_vector { ">" } else { "]" })?;
        let (scalars, nesting) = (element.scalars.saturating_mul(count), element.nesting + 1);
        let (mut size, mut align) = (element.size.saturating_mul(count), element.align);
        if is_vector {
            let bits = match element.kind {
                TypeKind::Integer(bits) | TypeKind::Float(bits) => bits,
                TypeKind::Pointer(space) => self.layout.pointer(space).0,
                _ => 16,
            };
            if !(1..=MAX_LANES).contains(&count) || bits > 128 || element.nesting > 0 {
                return Err(self.tokens.error(
                    start,
                    format_args!("a vector has 1 to {MAX_LANES} scalars of up to 128 bits"),
                ));
            }
            align = self.layout.align('v', bits * count as u32);
            size = (u64::from(bits) * count).div_ceil(8).next_multiple_of(align.into());
        }
        let kind = if is_vector {
            TypeKind::Vector(count, element)
        } else {
            TypeKind::Array(count, element)
        };
        Ok(Rc::new(TypeData { kind, size, align, scalars, nesting }))
    }
}
