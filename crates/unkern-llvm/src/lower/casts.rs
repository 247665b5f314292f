//! Casts.

use unkern_ir::{Build, Emit, Space, Type, Value};

use super::{Lowerer, Scalars};
use crate::syntax::types::Ty;
use crate::syntax::{Parsed, Typed};

impl<'a> Lowerer<'a, '_> {
    pub fn cast(&mut self, opcode: &str, value: &'a Typed<'a>, to: &Ty) -> Parsed<Scalars> {
        let (scalars, types) = (self.scalars(value)?, self.types(to)?);
        if opcode != "bitcast" && (value.ty.has_bfloats() || to.has_bfloats()) {
            return self.cast_bfloats(opcode, &scalars, &types, to.has_bfloats());
        }
        if opcode.starts_with("ptrto")
            && self.types(&value.ty)?.iter().any(|it| it.space() == Some(Space::Constant))
            && self.may_be_argument(&scalars)
        {
            return Ok(self.code.unknown("the address of an argument", &scalars, &types));
        }
        self.cast_scalars(opcode, &scalars, &types)
    }

    /// A kernel's struct is a private copy here, so its address is not the one that the code expects.
    pub fn may_be_argument(&mut self, pointers: &[Value]) -> bool {
        let function = &*self.code.function();
        let is_private = |&it: &Value| function.ty(it).space() == Some(Space::Private);
        function.kernel.is_some()
            && function.params().iter().any(is_private)
            && pointers.iter().any(is_private)
    }

    pub fn cast_scalars(
        &mut self,
        opcode: &str,
        scalars: &[Value],
        types: &[Type],
    ) -> Parsed<Scalars> {
        // The others have a buffer resource on one side.
        if matches!(opcode, "bitcast" | "ptrtoint" | "inttoptr") && scalars.len() != types.len() {
            return self.regroup(scalars, types);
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
                    let number = self.code.resized(value, to.int(), false);
                    self.code.with_type(number, to)
                }
                "fptosi" | "fptoui" => {
                    let number = if opcode == "fptosi" {
                        self.code.ftos(to.int(), value)
                    } else {
                        self.code.ftou(to.int(), value)
                    };
                    self.code.with_type(number, to)
                }
                "sitofp" | "uitofp" => {
                    let number = self.code.as_integer(value);
                    if opcode == "sitofp" {
                        self.code.sitof(to, number)
                    } else {
                        self.code.uitof(to, number)
                    }
                }
                _ => return None,
            })
        };
        let cast: Option<Scalars> = scalars.iter().zip(types).map(cast).collect();
        cast.filter(|_| scalars.len() == types.len()).ok_or_else(|| self.malformed(opcode))
    }

    pub fn regroup(&mut self, scalars: &[Value], types: &[Type]) -> Parsed<Scalars> {
        let in_dwords = self.target.moves_words.then(|| self.carried(scalars, types));
        in_dwords
            .flatten()
            .or_else(|| self.code.regroup(scalars, types))
            .ok_or_else(|| self.error("a `bitcast` keeps the number of bits"))
    }
}
