//! Types as lists of scalars, and the scalars of each kind of operand.

use smallvec::smallvec;
use unkern_ir::lowering::Composite;
use unkern_ir::{Build, Emit, MAX_INT_BITS, Op, Space, Type, Value};

use super::{Lowerer, Scalars};
use crate::link::{Item, Symbol};
use crate::syntax::types::{Ty, TypeData, TypeKind};
use crate::syntax::{Binding, Name, Operand, Parsed, Typed};

const MAX_ALIASES: usize = 8;

impl<'a> Lowerer<'a, '_> {
    /// The type of a scalar.
    pub fn scalar_type(&mut self, ty: &TypeData) -> Parsed<Type> {
        Ok(match &ty.kind {
            TypeKind::Integer(1) => Type::BOOL,
            &TypeKind::Integer(bits @ ..=MAX_INT_BITS) => Type::integer(bits),
            TypeKind::Integer(bits) => {
                return Err(self.error(format_args!(
                    "`i{bits}` is wider than the {MAX_INT_BITS} bits that unkern supports"
                )));
            }
            &TypeKind::Float(bits @ ..=64) => Type::float(bits),
            TypeKind::Float(_) => {
                self.code.function().add_gap("it computes `long double` as `double`");
                Type::F64
            }
            TypeKind::Bfloat => Type::I16,
            &TypeKind::Pointer(space) => self.target.pointer(space),
            TypeKind::Other(name) => {
                return Err(
                    self.error(format_args!("values of the type `{name}` are not supported"))
                );
            }
            _ => return Err(self.error("expected a number or a pointer here")),
        })
    }

    /// The offset and type of each scalar.
    pub fn members(&mut self, ty: &Ty) -> Parsed<Vec<(u64, Type)>> {
        let leaves = ty.leaves().map_err(|cause| self.error(cause))?;
        leaves.into_iter().map(|(offset, ty)| Ok((offset, self.scalar_type(ty)?))).collect()
    }

    pub fn types(&mut self, ty: &Ty) -> Parsed<Vec<Type>> {
        Ok(self.members(ty)?.into_iter().map(|member| member.1).collect())
    }

    /// A pointer may have a narrower address space than its LLVM type says.
    pub fn scalars(&mut self, typed: &'a Typed<'a>) -> Parsed<Scalars> {
        let error = |this: &Self, cause: String| this.file().tokens.error(typed.at, cause);
        let types = self.types(&typed.ty)?;
        let scalars: Scalars = match &typed.operand {
            Operand::Local(name) => {
                let known = self.values.get(name).cloned();
                known.ok_or_else(|| {
                    error(self, format!("`%{name}` is not defined before this use"))
                })?
            }
            Operand::Symbol(name) => {
                let symbol = self.linked.find(self.file, name);
                smallvec![self.address_of(
                    symbol.ok_or_else(|| error(self, format!("`@{name}` is not declared")))?
                )?]
            }
            Operand::Bits(bits) => types.iter().map(|&ty| self.code.constant(ty, *bits)).collect(),
            Operand::Zero => types.iter().map(|&ty| self.code.constant(ty, 0)).collect(),
            Operand::Undefined => types.iter().map(|&ty| self.code.undefined(ty)).collect(),
            Operand::Bytes(bytes) => {
                bytes.iter().map(|&byte| self.code.constant(Type::I8, byte.into())).collect()
            }
            Operand::Splat(element) => smallvec![self.scalar(element)?; types.len()],
            Operand::Aggregate(parts) => self.all_scalars(parts)?,
            Operand::Expression(expression) => self.compute(expression)?,
            Operand::BlockAddress(function, block) => {
                let number = self.block_number(function, *block);
                let number = number
                    .ok_or_else(|| error(self, format!("`@{function}` has no block `%{block}`")))?;
                types.iter().map(|&ty| self.code.constant(ty, number as u128)).collect()
            }
            Operand::Assembly(..) | Operand::Metadata => {
                return Err(error(self, "this is not a value".to_owned()));
            }
        };
        if !self.code.agree(&scalars, &types) {
            return Err(error(
                self,
                "this value does not have the type that stands before it".to_owned(),
            ));
        }
        Ok(scalars)
    }

    pub fn all_scalars(&mut self, operands: &'a [Typed<'a>]) -> Parsed<Scalars> {
        operands.iter().try_fold(Scalars::new(), |mut all, operand| {
            all.extend(self.scalars(operand)?);
            Ok(all)
        })
    }

    pub fn scalar(&mut self, typed: &'a Typed<'a>) -> Parsed<Value> {
        match self.scalars(typed)?[..] {
            [only] => Ok(only),
            _ => Err(self.file().tokens.error(typed.at, "expected a number or a pointer")),
        }
    }

    /// The scalars with exactly the types that LLVM gives them.
    pub fn exact_scalars(&mut self, typed: &'a Typed<'a>) -> Parsed<Scalars> {
        let scalars = self.scalars(typed)?.into_iter().zip(self.types(&typed.ty)?);
        Ok(scalars.map(|(value, ty)| self.code.in_space(value, ty)).collect())
    }

    /// What stands for the address of a block. It is never zero.
    fn block_number(&self, function: &str, block: Name) -> Option<usize> {
        let Item::Function(function) = self.linked.find(self.file, function)?.item else {
            return None;
        };
        Some(function.blocks.iter().position(|it| it.name == block)? + 1)
    }

    fn code_pointer(&mut self, name: unkern_ir::Symbol) -> Value {
        let (address, ty) = (self.code.function_address(name), self.target.pointer(0));
        let address = self.code.resize(ty.int(), address);
        self.code.int_to_ptr(ty, address)
    }

    /// The symbol whose start a pointer is, and whether that is a function.
    pub fn named(&mut self, mut pointer: Value) -> Option<(String, bool)> {
        let function = self.code.function();
        loop {
            pointer = match function.producer(pointer)? {
                (Op::IntToPtr | Op::Trunc, args) => args[0],
                (Op::PtrAdd, args) if function.as_constant(args[1]) == Some(0) => args[0],
                (Op::FunctionAddress { name }, _) => {
                    return Some((function.symbol(name).to_owned(), true));
                }
                (Op::GlobalAddress { name }, _) => {
                    return Some((function.symbol(name).to_owned(), false));
                }
                _ => return None,
            };
        }
    }

    pub fn address_of(&mut self, symbol: &'a Symbol<'a>) -> Parsed<Value> {
        let symbol = self.first_alike(symbol);
        let name = self.code.function().intern_symbol(&symbol.name);
        let Item::Global(global) = symbol.item else {
            return Ok(self.code_pointer(name));
        };
        if let Some(aliased) = global.value.as_ref().filter(|_| global.is_alias) {
            let before = (self.file, self.at);
            (self.file, self.at) = (symbol.file, global.head.at);
            if self.aliases.contains(&&*symbol.name) {
                return Err(self.error("this alias leads to itself"));
            } else if self.aliases.len() == MAX_ALIASES {
                return Err(self.error(format!(
                    "a chain of aliases goes on here, beyond the limit of {MAX_ALIASES}"
                )));
            }
            self.aliases.push(&symbol.name);
            let address = self.scalar(aliased);
            self.aliases.pop();
            (self.file, self.at) = before;
            // Another file may put its own definition in the place of a weak alias.
            let is_open = global.head.binding == Binding::Weak && self.aliases.is_empty();
            let address = address?;
            match self.named(address) {
                Some((_, true)) if is_open && !self.target.is_device() => {
                    return Ok(self.code_pointer(name));
                }
                Some((_, false)) if is_open && !self.target.is_device() => {}
                _ => return Ok(address),
            }
        }
        let ty = match global.is_constant && self.target.is_device() {
            true => self.target.pointers.pointer(Space::Constant),
            false => self.target.pointer(global.address_space),
        };
        Ok(self.code.global_address(ty, name))
    }
}
