//! LLVM's intrinsics. One that is not known becomes an `opaque` op.

use smallvec::smallvec;
use unkern_ir::intrinsics::stem;
use unkern_ir::{Build, Emit, Op, Type, Value};

use super::{Lowerer, Scalars};
use crate::syntax::types::TypeKind;
use crate::syntax::{Parsed, Typed};

/// These only tell the optimiser something.
const HINTS: &str = "lifetime.start lifetime.end assume experimental.noalias.scope.decl invariant.start invariant.end \
    prefetch donothing sideeffect var.annotation fake.use pseudoprobe va_end is.constant";
/// These give back their first operand.
const COPIES: &str = "expect expect.with.probability threadlocal.address launder.invariant.group strip.invariant.group \
    ssa.copy annotation ptr.annotation canonicalize arithmetic.fence";

impl<'a> Lowerer<'a, '_> {
    pub fn intrinsic(
        &mut self,
        full_name: &str,
        arguments: &'a [Typed<'a>],
        results: &[Type],
    ) -> Parsed<Scalars> {
        if let Some(name) = full_name.strip_prefix("amdgcn.") {
            return self.amd_intrinsic(name, arguments, results);
        }
        let name = &*stem(full_name);
        let is_among = |list: &str| list.split_ascii_whitespace().any(|it| it == name);
        if is_among(HINTS) {
            return Ok(results.iter().map(|&ty| self.code.constant(ty, 0)).collect());
        }
        if let (true, [first, ..]) = (is_among(COPIES), arguments) {
            return self.scalars(first);
        }
        let has_metadata =
            name.starts_with("experimental.constrained") || name.ends_with("_register");
        let operands = arguments
            .iter()
            .filter(|_| !has_metadata)
            .map(|it| self.scalars(it))
            .collect::<Parsed<Vec<Scalars>>>()?;
        let pointers = arguments.iter().filter(|it| matches!(it.ty.kind, TypeKind::Pointer(_)));
        let (all, align) = (operands.concat(), pointers.map(|it| it.align).min().unwrap_or(1));
        let made = self.on_memory(name, &all, align, results).or_else(|| match arguments.first() {
            _ if operands.iter().any(Scalars::is_empty) => None,
            Some(first) if first.ty.has_bfloats() && !name.starts_with("masked") => {
                self.on_bfloats(name, arguments, &operands, results)
            }
            _ => self.on_numbers(name, &operands, results),
        });
        Ok(made.unwrap_or_else(|| self.code.unknown(&format!("llvm.{full_name}"), &all, results)))
    }

    pub fn on_numbers(
        &mut self,
        name: &str,
        operands: &[Scalars],
        results: &[Type],
    ) -> Option<Scalars> {
        if let ("fmuladd", [a, b, c]) = (name, operands) {
            let each = a.iter().zip(b).zip(c).map(|((&a, &b), &c)| self.multiply_add(a, b, c));
            return Some(each.collect()).filter(|it: &Scalars| it.len() == results.len());
        }
        self.on_vectors(name, operands, results)
            .or_else(|| self.code.llvm_intrinsic(name, operands, results))
    }

    fn on_memory(
        &mut self,
        name: &str,
        operands: &[Value],
        align: u32,
        results: &[Type],
    ) -> Option<Scalars> {
        match (name.trim_end_matches(".inline"), operands, results) {
            (kind @ ("memcpy" | "memmove" | "memset"), &[to, from, bytes, ..], []) => {
                let bytes = self.code.resized(bytes, Type::I64, false);
                if kind == "memset" {
                    self.code.fill_memory(align, to, from, bytes)
                } else {
                    self.code.copy_memory(align, to, from, bytes)
                }
            }
            ("trap" | "debugtrap" | "ubsantrap", _, []) => self.code.trap(),
            ("stacksave", [], &[ty]) => return Some(smallvec![self.code.stack_top(ty)]),
            ("stackrestore", &[top], []) => self.code.release(top),
            ("va_start", &[list], []) => self.code.start_arguments(
                self.target.argument_list,
                self.target.argument_align,
                list,
            ),
            ("va_copy", &[to, from], []) => {
                let bytes = self.code.constant(Type::I64, self.target.list_bytes().into());
                self.code.copy_memory(1, to, from, bytes);
            }
            ("objectsize", &[_, wants_least, ..], &[ty]) => {
                let wants_least = self.code.function().as_constant(wants_least) == Some(1);
                return Some(smallvec![
                    self.code.constant(ty, if wants_least { 0 } else { u128::MAX })
                ]);
            }
            // The table has been rewritten to hold whole addresses.
            ("load.relative", &[table, offset], &[ty]) => {
                let offset = self.code.resized(offset, ty.int(), true);
                let offset = self.code.by_constant(Op::Mul, offset, (ty.bytes() / 4).into());
                let place = self.code.ptr_add(table, offset);
                return Some(smallvec![self.code.load(ty, place)]);
            }
            _ => return None,
        }
        Some(Scalars::new())
    }

    fn on_vectors(
        &mut self,
        name: &str,
        operands: &[Scalars],
        results: &[Type],
    ) -> Option<Scalars> {
        if let Some(operation) = name.strip_prefix("vector.reduce.") {
            let mut elements = operands.iter().flatten().copied();
            let first = elements.next()?;
            let step = |so_far, next| match operation {
                "fminimum" | "fmaximum" => {
                    let operands = [so_far, next].map(|it| smallvec![it]);
                    Some(self.code.llvm_intrinsic(&operation[1..], &operands, results)?[0])
                }
                _ => {
                    use Op::*;
                    let ops =
                        [Add, Mul, And, Or, Xor, Smin, Smax, Umin, Umax, Fadd, Fmul, Fmin, Fmax];
                    Some(self.code.binary(
                        ops.into_iter().find(|op| op.name() == operation)?,
                        so_far,
                        next,
                    ))
                }
            };
            return Some(smallvec![elements.try_fold(first, step)?]);
        }
        // Until LLVM 22 an alignment stands before the mask.
        let (places, mask, data) = match (name, operands) {
            ("vector.reverse", [vector]) => return Some(vector.iter().rev().copied().collect()),
            ("masked.load" | "masked.gather", [places, .., mask, others]) => (places, mask, others),
            ("masked.store" | "masked.scatter", [data, places, .., mask]) => (places, mask, data),
            _ => return None,
        };
        self.code.function().is_aligned = false;
        let mut loaded = Scalars::new();
        for (lane, (&when, &value)) in mask.iter().zip(data).enumerate() {
            let ty = self.code.type_of(value);
            let place = match places[..] {
                [start] => self.code.moved(start, lane as u64 * u64::from(ty.bytes())),
                _ => *places.get(lane)?,
            };
            if results.is_empty() {
                self.code.store_with(false, place, value, when);
            } else {
                let read = self.code.load_with(ty, false, place, when);
                loaded.push(self.code.select(when, read, value));
            }
        }
        Some(loaded)
    }
}
