//! Float arithmetic, for the vector, packed and scalar units alike.

use unkern_ir::{
    Approximation, Build, Emit, FloatCondition, Op, Requirement, Rounding, Type, Value,
};

use super::arithmetic::Format;
use super::lifter::Lifter;
use crate::{Generation, Instruction};

impl Lifter<'_> {
    pub fn float(
        &mut self,
        instruction: &Instruction,
        stem: &str,
        format: Format,
    ) -> Option<Value> {
        let ty = format.ty;
        Some(match stem {
            "add" | "sub" | "subrev" | "mul" | "mul_legacy" => {
                let [a, b] = self.sources(instruction, ty)?;
                match stem {
                    "add" => self.fadd(a, b),
                    "sub" => self.fsub(a, b),
                    "subrev" => self.fsub(b, a),
                    "mul" => self.fmul(a, b),
                    _ => self.legacy_product(a, b),
                }
            }
            "fma" | "fmac" | "mad" | "mac" => {
                let [a, b, c] = self.sources(instruction, ty)?;
                self.multiply_add(stem, a, b, c)
            }
            "fmaak" | "madak" | "fmamk" | "madmk" => {
                let [a, b] = self.sources(instruction, ty)?;
                let constant = self.extra_constant(instruction, ty)?;
                let (b, c) = if stem.ends_with("ak") { (b, constant) } else { (constant, b) };
                self.multiply_add(stem, a, b, c)
            }
            "mad_legacy" | "mac_legacy" if ty == Type::F32 => {
                let [a, b, c] = self.sources(instruction, ty)?;
                self.unfused([a, b, c], Self::legacy_product)
            }
            "fma_legacy" | "fmac_legacy" if ty == Type::F32 => {
                let [a, b, c] = self.sources(instruction, ty)?;
                let (is_zero, sum) = (self.has_zero(a, b), self.fma(a, b, c));
                self.select(is_zero, c, sum)
            }
            "min_legacy" | "max_legacy" => {
                let [a, b] = self.sources(instruction, ty)?;
                let is_first = match stem {
                    "min_legacy" => self.fcmp(FloatCondition::Olt, a, b),
                    _ => self.fcmp(FloatCondition::Ole, b, a),
                };
                self.select(is_first, a, b)
            }
            "ldexp" => {
                let value = self.source(instruction, 0, ty)?;
                let exponent_type = if ty == Type::F16 { Type::I16 } else { Type::I32 };
                let exponent = self.source(instruction, 1, exponent_type)?;
                let exponent = self.extend(true, Type::I32, exponent);
                self.ldexp(value, exponent)
            }
            "div_scale" => {
                let [value, denominator, numerator] = self.sources(instruction, ty)?;
                let (scaled, rescale) = self.div_scale(value, denominator, numerator);
                self.write_mask(instruction, rescale)?;
                scaled
            }
            "div_fmas" => {
                let [a, b, c] = self.sources(instruction, ty)?;
                let mask = self.read(self.vcc())?;
                let rescale = self.lane_bit(mask);
                self.div_fmas(a, b, c, rescale)
            }
            "div_fixup" => {
                let [estimate, denominator, numerator] = self.sources(instruction, ty)?;
                self.div_fixup(estimate, denominator, numerator)
            }
            "trig_preop" => {
                let angle = self.source(instruction, 0, ty)?;
                let segment = self.source(instruction, 1, Type::I32)?;
                self.trig_preop(angle, segment)
            }
            "pack_b32" => {
                let [low, high] = self.sources(instruction, ty)?.map(|half| self.bits_of(half));
                self.join(low, high)
            }
            _ if stem.starts_with('m') => self.extremum(instruction, stem, format)?,
            _ => self.float_unary(instruction, stem, ty)?,
        })
    }

    fn float_unary(&mut self, instruction: &Instruction, stem: &str, ty: Type) -> Option<Value> {
        let a = self.source(instruction, 0, ty)?;
        Some(match stem {
            "trunc" => self.round(Rounding::Zero, a),
            "ceil" => self.round(Rounding::Up, a),
            "floor" => self.round(Rounding::Down, a),
            "rndne" => self.round(Rounding::Nearest, a),
            "fract" => self.fract(a),
            "frexp_mant" => self.frexp_mantissa(a),
            "frexp_exp_i32" => self.frexp_exponent(a),
            "frexp_exp_i16" => {
                let exponent = self.frexp_exponent(a);
                self.low(exponent)
            }
            "rcp" | "rcp_iflag" => self.approximate(Approximation::Reciprocal, a),
            "rcp_clamp" | "rsq_clamp" | "log_clamp" | "rcp_legacy" | "rsq_legacy" => {
                let (plain, manner) = stem.split_once('_')?;
                let estimate = self.float_unary(instruction, plain, ty)?;
                let infinities = self.word(if plain == "log" { 0x004 } else { 0x204 });
                let largest = ty.rounded(f64::INFINITY) - 1;
                let size = self.constant(ty, if manner == "clamp" { largest } else { 0 });
                let (is_infinite, limited) =
                    (self.fclass(estimate, infinities), self.copysign(size, estimate));
                self.select(is_infinite, limited, estimate)
            }
            "tanh" => self.approximate(Approximation::Tanh, a),
            "rsq" => self.approximate(Approximation::Rsqrt, a),
            "sqrt" => self.approximate(Approximation::Sqrt, a),
            "exp" | "exp_legacy" => self.approximate(Approximation::Exp2, a),
            "log" | "log_legacy" => self.approximate(Approximation::Log2, a),
            "sin" | "cos" => {
                let function =
                    if stem == "sin" { Approximation::SinTurns } else { Approximation::CosTurns };
                let angle = if ty == Type::F32 { self.angle(a) } else { a };
                self.approximate(function, angle)
            }
            _ => return None,
        })
    }

    /// Fused if the operation's name starts with `f`.
    pub fn multiply_add(&mut self, stem: &str, a: Value, b: Value, c: Value) -> Value {
        if stem.starts_with('f') {
            return self.fma(a, b, c);
        }
        self.unfused([a, b, c], Self::fmul)
    }

    /// The `mad` instructions flush denormals in every mode.
    fn unfused(
        &mut self,
        sources: [Value; 3],
        multiply: fn(&mut Self, Value, Value) -> Value,
    ) -> Value {
        let [a, b, c] = sources.map(|source| self.flushed(source));
        let product = multiply(self, a, b);
        let product = self.flushed(product);
        let sum = self.fadd(product, c);
        self.flushed(sum)
    }

    /// Up to gfx8, an angle of more than 256 turns counts as none.
    fn angle(&mut self, turns: Value) -> Value {
        // Compilers reduce the angle first, though perhaps in another block.
        let bits = self.function.operands_of(Op::Bitcast, turns).map_or(turns, |args| args[0]);
        let is_reduced = match self.function.producer(bits) {
            Some((Op::Fract | Op::Masked, _)) => true,
            made => made.is_none() && self.known(bits).is_none(),
        };
        if is_reduced && !self.options.is_strict || self.target.generation() > Generation::Gfx8 {
            return turns;
        }
        let (size, most) = (self.fabs(turns), self.real(Type::F32, 256.0));
        // An infinity still gives NaN.
        let (is_outside, none) =
            (self.fcmp(FloatCondition::Olt, most, size), self.fsub(size, size));
        self.select(is_outside, none, turns)
    }

    /// Whether a minimum or a maximum gives way to a signalling NaN, and `omod` is off.
    pub fn is_ieee(&self) -> bool {
        self.program.kernel.descriptor.ieee_mode && self.target.generation() < Generation::Gfx12
    }

    fn has_zero(&mut self, a: Value, b: Value) -> Value {
        let zero = self.like(a, 0);
        let [a, b] = [a, b].map(|factor| self.fcmp(FloatCondition::Oeq, factor, zero));
        self.or(a, b)
    }

    /// Zero times anything is zero.
    fn legacy_product(&mut self, a: Value, b: Value) -> Value {
        let (is_zero, zero, product) = (self.has_zero(a, b), self.like(a, 0), self.fmul(a, b));
        self.select(is_zero, zero, product)
    }

    pub fn clamp(&mut self, value: Value, least: f64, most: f64) -> Value {
        let ty = self.type_of(value);
        let (least, most) = (self.real(ty, least), self.real(ty, most));
        let raised = self.fmax(value, least);
        self.fmin(raised, most)
    }

    /// Minima, maxima and medians, of integers too.
    pub fn extremum(
        &mut self,
        instruction: &Instruction,
        stem: &str,
        format: Format,
    ) -> Option<Value> {
        let (first, second) = match stem.strip_suffix("_num").unwrap_or(stem) {
            "med3" => return self.median(instruction, format),
            name @ ("min" | "max" | "minimum" | "maximum") => (name, None),
            name @ ("min3" | "max3" | "minimum3" | "maximum3") => {
                let name = name.trim_end_matches('3');
                (name, Some(name))
            }
            name @ ("minmax" | "maxmin" | "minimummaximum" | "maximumminimum") => {
                let (first, second) = name.split_at(name.len() / 2);
                (first, Some(second))
            }
            _ => return None,
        };
        let [a, b] = self.sources(instruction, format.ty)?;
        let chosen = self.choose(first, format, a, b);
        let Some(second) = second else { return Some(chosen) };
        let c = self.source(instruction, 2, format.ty)?;
        Some(self.choose(second, format, chosen, c))
    }

    fn heeds_signals(&self, floats: &[Value]) -> bool {
        self.is_ieee() && floats.iter().any(|&float| self.function.may_signal(float))
    }

    fn choose(&mut self, name: &str, format: Format, a: Value, b: Value) -> Value {
        let is_least = name.starts_with("min");
        let passes_nans = name.ends_with("imum");
        if format.ty.is_float() && !passes_nans && self.heeds_signals(&[a, b]) {
            return if is_least { self.fmin_signalling(a, b) } else { self.fmax_signalling(a, b) };
        }
        let chosen = if is_least { self.least(format, a, b) } else { self.most(format, a, b) };
        if !passes_nans {
            return chosen;
        }
        let (has_nan, nan) = (self.fcmp(FloatCondition::Uno, a, b), self.real(format.ty, f64::NAN));
        if !self.options.is_strict {
            return self.select(has_nan, nan, chosen);
        }
        // It is the first signalling NaN, or else the first NaN.
        let signalled = self.fmax_signalling(a, b);
        let nan = [a, signalled].into_iter().fold(b, |other, one| {
            let is_nan = self.fcmp(FloatCondition::Uno, one, one);
            self.select(is_nan, one, other)
        });
        self.select(has_nan, nan, chosen)
    }

    /// One source clamped between the others. With a NaN among them, it is their minimum.
    fn median(&mut self, instruction: &Instruction, format: Format) -> Option<Value> {
        let given = self.sources::<3>(instruction, format.ty)?;
        let mut sources = given;
        sources.sort_by_key(|&source| self.known(source).is_some());
        let [a, b, c] = sources;
        let (lower, upper) = (self.least(format, b, c), self.most(format, b, c));
        let raised = self.most(format, a, lower);
        let median = self.least(format, raised, upper);
        if !format.ty.is_float() {
            return Some(median);
        }
        // This instruction is the library's `clamp`, which is not meant for signalling NaNs.
        let checked =
            given.into_iter().filter(|&it| self.options.is_strict || self.known(it).is_some());
        if self.heeds_signals(&checked.collect::<Vec<_>>()) {
            let least = self.fmin_signalling(given[0], given[1]);
            let least = self.fmin_signalling(least, given[2]);
            let [one, other] = [b, c].map(|it| self.fcmp(FloatCondition::Uno, a, it));
            let has_nan = self.or(one, other);
            return Some(self.select(has_nan, least, median));
        }
        if self.heeds_signals(&given) {
            self.requires.insert(Requirement::QuietNans);
        }
        let (has_nan, least) = (self.fcmp(FloatCondition::Uno, b, c), self.fmin(a, lower));
        Some(self.select(has_nan, least, median))
    }
}
