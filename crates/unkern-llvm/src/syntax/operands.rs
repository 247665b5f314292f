//! Operands, with their attributes, and constants.

use unkern_ir::Type;

use super::tokens::Token;
use super::types::{Ty, TypeKind};
use super::{Operand, Parsed, Parser, Typed, unescape};

/// The opcodes of constant expressions, in any version.
const EXPRESSIONS: &str = "getelementptr bitcast ptrtoint ptrtoaddr inttoptr addrspacecast trunc zext sext fptrunc \
    fpext fptoui fptosi uitofp sitofp add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv \
    frem fneg icmp fcmp select extractelement insertelement shufflevector extractvalue insertvalue";

fn is_expression(word: &str) -> bool {
    EXPRESSIONS.split_ascii_whitespace().any(|opcode| opcode == word)
}

fn is_number(word: &str) -> bool {
    word.starts_with(|it: char| it.is_ascii_digit() || it == '-' || it == '+')
        || word.get(1..3) == Some("0x")
}

impl<'a> Parser<'a> {
    pub fn is_at_operand(&self) -> bool {
        match (self.kind(), self.text()) {
            (
                Token::Word,
                "true"
                | "false"
                | "null"
                | "none"
                | "zeroinitializer"
                | "undef"
                | "poison"
                | "c"
                | "splat"
                | "blockaddress"
                | "asm"
                | "dso_local_equivalent"
                | "no_cfi",
            ) => true,
            (Token::Word, word) => is_number(word) || is_expression(word),
            (Token::Open, bracket) => bracket != "(",
            (kind, text) => {
                matches!(kind, Token::Local | Token::Symbol | Token::Metadata) || text == "!"
            }
        }
    }

    /// A type and its attributes. The operand is still to be read.
    pub fn attributed_type(&mut self) -> Parsed<Typed<'a>> {
        let start = self.at;
        let ty = self.ty()?;
        let mut typed = Typed {
            ty,
            operand: Operand::Zero,
            at: start,
            by_value: None,
            by_reference: None,
            is_sign_extended: false,
            is_result: false,
            align: 1,
        };
        while !self.is_at_operand()
            && (matches!(self.kind(), Token::Word | Token::Quoted) || self.text() == "=")
        {
            match self.text() {
                word @ ("byval" | "byref") => {
                    // Before LLVM 9, only the pointer's type says what is passed.
                    let inside =
                        if self.tokens.text(self.at + 1) == "(" { self.at + 2 } else { start };
                    let back = std::mem::replace(&mut self.at, inside);
                    let ty = Some(if inside == start { self.base_type()? } else { self.ty()? });
                    match word {
                        "byval" => typed.by_value = ty,
                        _ => typed.by_reference = ty,
                    }
                    self.at = back;
                }
                "sret" => typed.is_result = true,
                "signext" => typed.is_sign_extended = true,
                "align" if self.tokens.text(self.at + 1) != "(" => {
                    self.skip();
                    typed.align = self.alignment()?;
                    continue;
                }
                _ => {}
            }
            self.skip_attribute();
        }
        Ok(typed)
    }

    pub fn typed(&mut self) -> Parsed<Typed<'a>> {
        let is_wrapped = self.eat("metadata");
        if self.kind() == Token::Metadata
            || self.text() == "!"
            || (is_wrapped && !self.is_at_type())
        {
            return self.operand(self.pointer(0));
        }
        let head = self.attributed_type()?;
        let Typed { operand, at, .. } = self.operand(head.ty.clone())?;
        Ok(Typed { operand, at, ..head })
    }

    pub fn operand(&mut self, ty: Ty) -> Parsed<Typed<'a>> {
        let at = self.at;
        if !self.is_at_operand() {
            return Err(self.expected("a value"));
        }
        let operand = self.nested(|it| it.bare_operand(&ty))?;
        Ok(Typed {
            ty,
            operand,
            at,
            by_value: None,
            by_reference: None,
            is_sign_extended: false,
            is_result: false,
            align: 1,
        })
    }

    /// A NaN as LLVM 23 writes it. Its payload lies below the bit that makes it quiet.
    fn nan(&mut self, word: &str, ty: &Ty) -> Parsed<u128> {
        let float = match ty.kind {
            TypeKind::Float(bits) => Type::float(bits.min(64)),
            TypeKind::Other(_) => Type::F64,
            TypeKind::Bfloat => Type::F32,
            _ => return Err(self.expected("a constant of the type before it")),
        };
        let infinity = float.rounded(f64::INFINITY);
        let dropped = if matches!(ty.kind, TypeKind::Bfloat) { 16 } else { 0 };
        let (infinity, sign) = (infinity >> dropped, float.sign_bit() >> dropped);
        let (quiet, mut payload) = (1 << (infinity.trailing_zeros() - 1), 0);
        self.skip();
        if !word.ends_with("qnan") {
            self.expect("(")?;
            let digits =
                self.text().strip_prefix("0x").and_then(|it| u128::from_str_radix(it, 16).ok());
            payload = digits.ok_or_else(|| self.expected("the payload of a NaN"))?;
            self.skip();
            self.expect(")")?;
        }
        let fraction = (payload % quiet) | if word.ends_with("snan") { 0 } else { quiet };
        Ok(infinity | fraction.max(1) | if word.starts_with('-') { sign } else { 0 })
    }

    fn bare_operand(&mut self, ty: &Ty) -> Parsed<Operand<'a>> {
        let (kind, word) = (self.kind(), self.text());
        match kind {
            Token::Local => return self.name(kind).map(Operand::Local),
            Token::Symbol => return self.take(kind, "a symbol").map(Operand::Symbol),
            Token::Word
                if matches!(word, "+nan" | "-nan" | "+snan" | "-snan" | "+qnan" | "-qnan") =>
            {
                return self.nan(word, ty).map(Operand::Bits);
            }
            Token::Word if is_number(word) => {
                let bits = number(word, ty)
                    .ok_or_else(|| self.expected("a constant of the type before it"))?;
                self.skip();
                return Ok(Operand::Bits(bits));
            }
            Token::Word if is_expression(word) => {
                return Ok(Operand::Expression(Box::new(self.expression()?)));
            }
            _ => self.at += 1,
        }
        Ok(match word {
            "true" => Operand::Bits(1),
            "false" | "null" | "none" | "zeroinitializer" => Operand::Zero,
            "undef" | "poison" => Operand::Undefined,
            "c" => Operand::Bytes(unescape(self.take(Token::Quoted, "a string")?)),
            "dso_local_equivalent" | "no_cfi" => {
                Operand::Symbol(self.take(Token::Symbol, "a symbol")?)
            }
            "splat" => {
                self.expect("(")?;
                let element = Box::new(self.typed()?);
                self.expect(")").map(|()| Operand::Splat(element))?
            }
            "blockaddress" => {
                self.expect("(")?;
                let function = self.take(Token::Symbol, "a function")?;
                self.expect(",")?;
                let block = self.name(Token::Local)?;
                self.expect(")").map(|()| Operand::BlockAddress(function, block))?
            }
            "asm" => {
                while self.kind() == Token::Word {
                    self.skip();
                }
                let text = self.take(Token::Quoted, "assembly text")?;
                self.expect(",")?;
                self.take(Token::Quoted, "constraints").map(|it| Operand::Assembly(text, it))?
            }
            "[" => Operand::Aggregate(self.list("]", Self::typed)?),
            "{" => Operand::Aggregate(self.list("}", Self::typed)?),
            "<" if self.eat("{") => {
                let fields = self.list("}", Self::typed)?;
                self.expect(">").map(|()| Operand::Aggregate(fields))?
            }
            "<" => Operand::Aggregate(self.list(">", Self::typed)?),
            _ => {
                if word == "!" || self.text() == "(" {
                    self.skip();
                }
                Operand::Metadata
            }
        })
    }
}

/// The bits of a literal. A float of more than 64 bits gives those of the nearest `double`.
fn number(word: &str, ty: &Ty) -> Option<u128> {
    let hexadecimal = |digits| u128::from_str_radix(digits, 16).ok();
    let bits = match ty.kind {
        // Lowering refuses these, and names their type.
        TypeKind::Integer(129..) | TypeKind::Other(_) => return Some(0),
        TypeKind::Integer(_) => {
            return match word.strip_prefix("u0x").or(word.strip_prefix("s0x")) {
                Some(digits) => hexadecimal(digits),
                None => word.parse().ok().or(word.parse::<i128>().ok().map(|it| it as u128)),
            };
        }
        TypeKind::Float(bits) => bits,
        TypeKind::Bfloat => 32,
        _ => return None,
    };
    let wide = |sign: u128, exponent: u128, mantissa: f64| {
        let magnitude = match exponent {
            0x7fff if mantissa == 1.0 => f64::INFINITY,
            0x7fff => f64::NAN,
            _ => mantissa * (exponent as f64 - 16383.0).exp2(),
        };
        if sign == 0 { magnitude } else { -magnitude }
    };
    let real = match (word.split_at_checked(3).unwrap_or_default(), bits) {
        (("0xH" | "0xR", digits), _) | (("f0x", digits), ..=64) => return hexadecimal(digits),
        (("0xK", digits), _) | (("f0x", digits), 80) => {
            let all = hexadecimal(digits)?;
            wide(all >> 79, all >> 64 & 0x7fff, all as u64 as f64 / 2_f64.powi(63))
        }
        ((form @ ("0xL" | "f0x"), digits), _) => {
            let all = hexadecimal(digits)?.rotate_left(if form == "0xL" { 64 } else { 0 });
            wide(all >> 127, all >> 112 & 0x7fff, 1.0 + (all << 16) as f64 / 2_f64.powi(128))
        }
        _ if let Some(digits) = word.strip_prefix("0x") => {
            let double = u64::try_from(hexadecimal(digits)?).ok()?;
            if bits == 32 && f64::from_bits(double).is_nan() {
                // A conversion would make a signalling NaN quiet.
                return Some((double >> 32 & 1 << 31 | double >> 29 & 0x7fff_ffff).into());
            }
            f64::from_bits(double)
        }
        (_, 32) => word.parse::<f32>().ok()?.into(),
        _ => word.parse().ok()?,
    };
    let bits = Type::float(bits.min(64)).rounded(real);
    Some(if matches!(ty.kind, TypeKind::Bfloat) {
        (bits + 0x7fff + (bits >> 16 & 1)) >> 16
    } else {
        bits
    })
}
