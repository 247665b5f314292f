//! LLVM's intrinsics. One that is not known becomes an `opaque` op.

use smallvec::smallvec;
use unkern_ir::{Build, Builtin, Emit, FloatCondition, Keyword, Op, Rounding, Type, Value};

use super::{Lowerer, Scalars};
use crate::syntax::types::TypeKind;
use crate::syntax::{Parsed, Typed};

/// These only tell the optimiser something.
const HINTS: &str = "lifetime.start lifetime.end assume experimental.noalias.scope.decl invariant.start invariant.end \
    prefetch donothing sideeffect var.annotation fake.use pseudoprobe va_end is.constant";
/// These give back their first operand.
const COPIES: &str = "expect expect.with.probability threadlocal.address launder.invariant.group strip.invariant.group \
    ssa.copy annotation ptr.annotation canonicalize arithmetic.fence";

/// A name without the types that end it.
fn stem(name: &str) -> String {
    let is_type = |part: &str| {
        part == "bf16"
            || part.starts_with(['i', 'f', 'p', 'v'])
                && part[1..].starts_with(|it: char| it.is_ascii_digit())
    };
    let name =
        name.strip_prefix("experimental.").filter(|it| it.starts_with("vector.")).unwrap_or(name);
    name.split('.')
        .filter(|&part| part != "v2")
        .take_while(|part| !is_type(part))
        .collect::<Vec<_>>()
        .join(".")
}

fn plain_op(name: &str) -> Option<Op> {
    use Op::*;
    Some(match name {
        "ctpop" => Popcount,
        "ctlz" => Clz,
        "cttz" => Ctz,
        "bitreverse" => ReverseBits,
        "minnum" | "minimumnum" => Fmin,
        "maxnum" | "maximumnum" => Fmax,
        "floor" => Round { rounding: Rounding::Down },
        "ceil" => Round { rounding: Rounding::Up },
        "trunc" => Round { rounding: Rounding::Zero },
        "rint" | "nearbyint" | "roundeven" => Round { rounding: Rounding::Nearest },
        "is.fpclass" => Fclass,
        "fptosi.sat" => Ftos,
        "fptoui.sat" => Ftou,
        _ => {
            let same = [
                Abs, Smin, Smax, Umin, Umax, SaddSat, UaddSat, SsubSat, UsubSat, Sqrt, Fabs,
                Copysign, Fma, Ldexp,
            ];
            return same.into_iter().find(|op| op.name() == name.replace('.', "_"));
        }
    })
}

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
        self.on_vectors(name, operands, results)
            .or_else(|| self.each_element(name, operands, results))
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
                    self.element(&operation[1..], &[so_far, next], *results.first()?)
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

    fn each_element(
        &mut self,
        name: &str,
        operands: &[Scalars],
        results: &[Type],
    ) -> Option<Scalars> {
        let lanes = operands.first()?.len();
        let at = |lane: usize| operands.iter().map(|it| it[lane % it.len()]).collect::<Scalars>();
        if results.len() == 2 * lanes {
            let pairs =
                (0..lanes).map(|lane| self.pair(name, &at(lane))).collect::<Option<Vec<_>>>()?;
            return Some(pairs.iter().map(|it| it.0).chain(pairs.iter().map(|it| it.1)).collect());
        }
        results
            .iter()
            .enumerate()
            .map(|(lane, &ty)| self.element(name, &at(lane), ty))
            .collect::<Option<Scalars>>()
            .filter(|it| it.len() == lanes)
    }

    /// An element of an intrinsic that has two results.
    fn pair(&mut self, name: &str, operands: &[Value]) -> Option<(Value, Value)> {
        let (a, ty) = (operands[0], self.code.type_of(operands[0]));
        let zero = self.code.constant(ty, 0);
        let (operation, b) = match (name, operands) {
            ("frexp", [_]) => {
                return Some((self.code.frexp_mantissa(a), self.code.frexp_exponent(a)));
            }
            ("sincos", [_]) => {
                return Some((
                    self.code.library(Builtin::Sin, operands),
                    self.code.library(Builtin::Cos, operands),
                ));
            }
            ("modf", [_]) => {
                let whole = self.code.round(Rounding::Zero, a);
                let (rest, is_whole) =
                    (self.code.fsub(a, whole), self.code.fcmp(FloatCondition::Oeq, a, whole));
                let rest = self.code.select(is_whole, zero, rest);
                return Some((self.code.copysign(rest, a), whole));
            }
            (_, &[_, b]) => (name.strip_suffix(".with.overflow")?, b),
            _ => return None,
        };
        let op = [Op::Add, Op::Sub, Op::Mul]
            .into_iter()
            .find(|op| Some(op.name()) == operation.get(1..))?;
        let wrapped = self.code.binary(op, a, b);
        let overflows = match operation {
            "uadd" => self.code.ult(wrapped, a),
            "usub" => self.code.ult(a, b),
            "sadd" | "ssub" => {
                let grows =
                    if op == Op::Add { self.code.slt(zero, b) } else { self.code.slt(b, zero) };
                let has_grown = self.code.slt(a, wrapped);
                self.code.xor(grows, has_grown)
            }
            _ if ty.bits() > 64 => self.wide_product_overflows(operation == "smul", a, b, wrapped),
            "umul" => {
                let high = self.code.umul_high(a, b);
                self.code.ne(high, zero)
            }
            _ => {
                let (high, sign) = (
                    self.code.smul_high(a, b),
                    self.code.by_constant(Op::Ashr, wrapped, (ty.bits() - 1).into()),
                );
                self.code.ne(high, sign)
            }
        };
        Some((wrapped, overflows))
    }

    /// Whether `|a|` is more than the limit of the product's magnitude divided by `|b|`.
    fn wide_product_overflows(
        &mut self,
        is_signed: bool,
        mut a: Value,
        mut b: Value,
        wrapped: Value,
    ) -> Value {
        let ty = self.code.type_of(wrapped);
        let mut limit = self.code.constant(ty, u128::MAX);
        if is_signed {
            let signs = self.code.xor(a, b);
            let is_negative = self.code.by_constant(Op::Lshr, signs, (ty.bits() - 1).into());
            limit = self.code.by_constant(Op::Add, is_negative, ty.mask() >> 1);
            [a, b] = [a, b].map(|it| self.code.abs(it));
        }
        let divisor = self.code.by_constant(Op::Umax, b, 1);
        let most = self.code.udiv(limit, divisor);
        let zero = self.code.constant(ty, 0);
        let (exceeds, counts) = (self.code.ult(most, a), self.code.ne(b, zero));
        self.code.and(exceeds, counts)
    }

    fn element(&mut self, name: &str, operands: &[Value], ty: Type) -> Option<Value> {
        if let Some(op) = plain_op(name) {
            let operands = operands.get(..op.info().operands.len())?;
            return Some(match (op, operands) {
                (Op::Smin | Op::Smax | Op::Umin | Op::Umax, &[a, b]) => self.code.binary(op, a, b),
                (Op::Ldexp, &[a, power]) => {
                    let power = self.code.resized(power, Type::I32, true);
                    self.code.ldexp(a, power)
                }
                _ => self.code.emit(op, operands, &[ty])[0],
            });
        }
        Some(match (name, operands) {
            ("fmuladd", &[a, b, c]) => self.multiply_add(a, b, c),
            ("minimum" | "maximum", &[a, b]) => {
                let chosen =
                    if name == "minimum" { self.code.fmin(a, b) } else { self.code.fmax(a, b) };
                let (has_nan, nan) =
                    (self.code.fcmp(FloatCondition::Uno, a, b), self.code.fadd(a, b));
                self.code.select(has_nan, nan, chosen)
            }
            ("powi", &[a, power]) => {
                let power = self.code.resized(power, Type::I32, true);
                self.code.library(Builtin::Pown, &[a, power])
            }
            ("lround" | "llround" | "lrint" | "llrint", &[a]) => {
                let whole = if name.ends_with("rint") {
                    self.code.round(Rounding::Nearest, a)
                } else {
                    self.code.library(Builtin::Round, operands)
                };
                self.code.ftos(ty, whole)
            }
            ("scmp" | "ucmp", &[a, b]) => {
                let less = if name == "scmp" { "slt" } else { "ult" };
                let (above, below) =
                    (self.compare(less, b, a).ok()?, self.compare(less, a, b).ok()?);
                let [above, below] = [above, below].map(|it| self.code.zext(ty, it));
                self.code.sub(above, below)
            }
            ("bswap", &[a]) => {
                let last = u128::from(ty.bytes() - 1);
                let byte = |this: &mut Self, index: u128| {
                    let low = this.code.by_constant(Op::Lshr, a, index * 8);
                    let low = this.code.by_constant(Op::And, low, 0xff);
                    this.code.by_constant(Op::Shl, low, (last - index) * 8)
                };
                let first = byte(self, 0);
                (1..=last).fold(first, |so_far, index| {
                    let next = byte(self, index);
                    self.code.or(so_far, next)
                })
            }
            ("fshl" | "fshr", &[high, low, count]) => self.funnel(name == "fshl", high, low, count),
            ("ptrmask", &[pointer, mask]) => {
                let (address, mask) =
                    (self.code.ptr_to_int(pointer), self.code.resized(mask, ty.int(), true));
                let masked = self.code.and(address, mask);
                let distance = self.code.sub(masked, address);
                self.code.ptr_add(pointer, distance)
            }
            ("convert.from.fp16", &[bits]) => {
                let half = self.code.bitcast(Type::F16, bits);
                self.code.fconvert(ty, half)
            }
            ("convert.to.fp16", &[a]) => {
                let half = self.code.fconvert(Type::F16, a);
                self.code.bitcast(ty, half)
            }
            _ => self.code.library(Builtin::from_name(name).filter(|_| ty.is_float())?, operands),
        })
    }

    fn funnel(&mut self, is_left: bool, high: Value, low: Value, count: Value) -> Value {
        let bits = self.code.type_of(high).bits();
        let known =
            self.code.function().as_constant(count).map(|count| (count % u128::from(bits)) as u32);
        if matches!(bits, 8 | 16 | 32 | 64)
            && (!is_left || high == low || known.is_some_and(|it| it > 0))
        {
            let mut count = self.code.resized(count, Type::I32, false);
            if is_left {
                let whole = self.code.word(bits);
                count = self.code.sub(whole, count);
            }
            return self.code.funnel_right(high, low, count);
        }
        let count = self.code.by_constant(Op::Urem, count, bits.into());
        let (count, last) = (self.code.resized(count, Type::I32, false), self.code.word(bits - 1));
        let rest = self.code.sub(last, count);
        let (high, low) = match is_left {
            true => (high, self.code.by_constant(Op::Lshr, low, 1)),
            false => (self.code.by_constant(Op::Shl, high, 1), low),
        };
        let (left, right) = if is_left { (count, rest) } else { (rest, count) };
        let (high, low) = (self.code.shl(high, left), self.code.lshr(low, right));
        self.code.or(high, low)
    }
}
