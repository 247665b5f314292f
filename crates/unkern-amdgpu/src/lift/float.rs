//! Float arithmetic, for the vector, packed and scalar units alike.

use unkern_ir::{Approximation, Build, Emit, FloatCondition, Rounding, Type, Value};

use super::arithmetic::Format;
use super::lifter::Lifter;
use crate::Instruction;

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
                let product = self.legacy_product(a, b);
                self.fadd(product, c)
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
            "rsq" => self.approximate(Approximation::Rsqrt, a),
            "sqrt" => self.approximate(Approximation::Sqrt, a),
            "exp" | "exp_legacy" => self.approximate(Approximation::Exp2, a),
            "log" | "log_legacy" => self.approximate(Approximation::Log2, a),
            "sin" => self.approximate(Approximation::SinTurns, a),
            "cos" => self.approximate(Approximation::CosTurns, a),
            _ => return None,
        })
    }

    /// Fused if the operation's name starts with `f`.
    pub fn multiply_add(&mut self, stem: &str, a: Value, b: Value, c: Value) -> Value {
        if stem.starts_with('f') {
            return self.fma(a, b, c);
        }
        let product = self.fmul(a, b);
        self.fadd(product, c)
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

    fn choose(&mut self, name: &str, format: Format, a: Value, b: Value) -> Value {
        let is_least = name.starts_with("min");
        let chosen = if is_least { self.least(format, a, b) } else { self.most(format, a, b) };
        if !name.ends_with("imum") {
            return chosen;
        }
        let (has_nan, nan) = (self.fcmp(FloatCondition::Uno, a, b), self.real(format.ty, f64::NAN));
        self.select(has_nan, nan, chosen)
    }

    /// One source clamped between the others. With a NaN among them, it is their minimum.
    fn median(&mut self, instruction: &Instruction, format: Format) -> Option<Value> {
        let mut sources = self.sources::<3>(instruction, format.ty)?;
        sources.sort_by_key(|&source| self.known(source).is_some());
        let [a, b, c] = sources;
        let (lower, upper) = (self.least(format, b, c), self.most(format, b, c));
        let raised = self.most(format, a, lower);
        let median = self.least(format, raised, upper);
        if !format.ty.is_float() {
            return Some(median);
        }
        let (has_nan, least) = (self.fcmp(FloatCondition::Uno, b, c), self.fmin(a, lower));
        Some(self.select(has_nan, least, median))
    }
}
