//! Casts.

use unkern_ir::{Build, Emit, Kind, Op, Type, Value};

use super::{Lowerer, Scalars};
use crate::syntax::types::Ty;
use crate::syntax::{Parsed, Typed};

impl<'a> Lowerer<'a, '_> {
    pub fn cast(&mut self, opcode: &str, value: &'a Typed<'a>, to: &Ty) -> Parsed<Scalars> {
        let (scalars, types) = (self.scalars(value)?, self.types(to)?);
        if opcode == "bitcast" && scalars.len() != types.len() {
            return self.regroup(&scalars, &types);
        }
        let cast = |(&value, &to): (&Value, &Type)| {
            let from = self.code.type_of(value);
            Some(match opcode {
                "bitcast" | "addrspacecast" if from.space().and(to.space()).is_some() => value,
                "bitcast" | "fptrunc" | "fpext" if from == to => value,
                "bitcast" if from.is_float() != to.is_float() => self.code.bitcast(to, value),
                "fptrunc" | "fpext" => self.code.fconvert(to, value),
                "zext" => self.code.zext(to, value),
                "sext" => self.code.sext(to, value),
                "trunc" | "ptrtoint" | "ptrtoaddr" | "inttoptr" => {
                    let number = self.resized(value, to.int(), false);
                    self.with_type(number, to)
                }
                "fptosi" | "fptoui" => {
                    let number = if opcode == "fptosi" {
                        self.code.ftos(to.int(), value)
                    } else {
                        self.code.ftou(to.int(), value)
                    };
                    self.with_type(number, to)
                }
                "sitofp" | "uitofp" => {
                    let number = self.as_integer(value);
                    if opcode == "sitofp" {
                        self.code.sitof(to, number)
                    } else {
                        self.code.uitof(to, number)
                    }
                }
                _ => return None,
            })
        };
        let cast: Option<Scalars> = scalars.iter().zip(&types).map(cast).collect();
        cast.filter(|_| scalars.len() == types.len()).ok_or_else(|| self.malformed(opcode))
    }

    /// The integer with a scalar's bits.
    pub fn as_integer(&mut self, value: Value) -> Value {
        let ty = self.code.type_of(value);
        match ty.kind() {
            Kind::Int => value,
            Kind::Bool => self.code.zext(ty.int(), value),
            Kind::Float => self.code.bitcast(ty.int(), value),
            Kind::Pointer(_) => self.code.ptr_to_int(value),
        }
    }

    /// The scalar with an integer's bits.
    pub fn with_type(&mut self, number: Value, ty: Type) -> Value {
        match ty.kind() {
            Kind::Int => number,
            Kind::Bool => {
                let zero = self.code.constant(ty.int(), 0);
                self.code.ne(number, zero)
            }
            Kind::Float => self.code.bitcast(ty, number),
            Kind::Pointer(_) => self.code.int_to_ptr(ty, number),
        }
    }

    /// A scalar as an integer of another width. A constant stays one.
    pub fn resized(&mut self, value: Value, to: Type, is_signed: bool) -> Value {
        let from = self.code.type_of(value);
        if let Some(bits) = self.code.function().as_constant(value) {
            return self
                .code
                .constant(to, if is_signed { from.signed(bits) as u128 } else { bits });
        }
        let number = self.as_integer(value);
        if is_signed && from.bits() < to.bits() {
            self.code.sext(to, number)
        } else {
            self.code.resize(to, number)
        }
    }

    /// Deals the bits of equal scalars out to others, lowest first.
    pub fn regroup(&mut self, scalars: &[Value], types: &[Type]) -> Parsed<Scalars> {
        let from = scalars.first().map_or(0, |&it| self.code.type_of(it).bits() as usize);
        let to = types.first().map_or(0, |ty| ty.bits() as usize);
        if from * scalars.len() != to * types.len() || from * to == 0 {
            return Err(self.error("a `bitcast` keeps the number of bits"));
        }
        let numbers: Scalars = scalars.iter().map(|&it| self.as_integer(it)).collect();
        let gather = |(index, &ty): (usize, &Type)| {
            let (start, mut whole) = (index * to, None);
            for (source, &number) in
                numbers.iter().enumerate().take((start + to).div_ceil(from)).skip(start / from)
            {
                let mut piece = number;
                if source * from < start {
                    piece = self.by_constant(Op::Lshr, piece, (start - source * from) as u128);
                }
                piece = self.resized(piece, ty.int(), false);
                if source * from > start {
                    piece = self.by_constant(Op::Shl, piece, (source * from - start) as u128);
                }
                whole = Some(whole.map_or(piece, |whole| self.code.or(whole, piece)));
            }
            self.with_type(whole.expect("the sizes agree"), ty)
        };
        Ok(types.iter().enumerate().map(gather).collect())
    }
}
