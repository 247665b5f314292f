//! Floats that have no type of their own, and live in the low bits of an integer.

use super::float::{code_value, nearest_code};
use crate::{Bits, NarrowFloat};

impl NarrowFloat {
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bf16 | Self::E5m10 => 16,
            Self::E4m3 | Self::E5m2 | Self::E4m3Fnuz | Self::E5m2Fnuz | Self::Ue5m3 => 8,
            Self::E2m3 | Self::E3m2 => 6,
            Self::E2m1 => 4,
        }
    }

    /// The bits of mantissa, the bias, and the code of the largest finite number.
    #[inline(always)]
    const fn layout(self) -> (u32, i32, u64) {
        match self {
            Self::Bf16 => (7, 127, 0x7f7f),
            Self::E4m3 => (3, 7, 0x7e),
            Self::E5m2 => (2, 15, 0x7b),
            Self::E4m3Fnuz => (3, 8, 0x7f),
            Self::E5m2Fnuz => (2, 16, 0x7f),
            Self::E2m3 => (3, 1, 0x1f),
            Self::E3m2 => (2, 3, 0x1f),
            Self::E2m1 => (1, 1, 7),
            Self::Ue5m3 => (3, 15, 0xfe),
            Self::E5m10 => (10, 15, 0x7bff),
        }
    }

    pub fn largest(self) -> f64 {
        self.value(self.layout().2.into())
    }

    #[inline(always)]
    pub fn value(self, code: Bits) -> f64 {
        let ((mantissa_bits, bias, largest), sign) = (self.layout(), 1 << (self.bits() - 1));
        let (rest, is_negative) = (code as u64 % sign, code as u64 & sign != 0);
        let size = match self {
            Self::Ue5m3 if code as u8 == 0xff => return f64::NAN,
            Self::Ue5m3 => return code_value(code as u64 & 0xff, (mantissa_bits, bias)),
            Self::E4m3Fnuz | Self::E5m2Fnuz if is_negative && rest == 0 => return f64::NAN,
            Self::Bf16 | Self::E5m10 | Self::E5m2 if rest == largest + 1 => f64::INFINITY,
            _ if rest > largest => return f64::NAN,
            _ => code_value(rest, (mantissa_bits, bias)),
        };
        if is_negative { -size } else { size }
    }

    /// Ties go to the even code.
    #[inline(always)]
    pub fn nearest(self, number: f64) -> Bits {
        let ((mantissa_bits, bias, largest), sign) = (self.layout(), 1 << (self.bits() - 1));
        let rest = nearest_code(number, (mantissa_bits, bias));
        let rest = match self {
            Self::E4m3Fnuz | Self::E5m2Fnuz if rest > largest => return sign.into(),
            Self::E4m3Fnuz | Self::E5m2Fnuz if rest == 0 => return 0,
            Self::E2m3 | Self::E3m2 | Self::E2m1 => rest.min(largest),
            Self::Ue5m3 => return rest.min(largest + 1).into(),
            Self::Bf16 if number.is_nan() => 0x7fc0,
            Self::E5m10 if number.is_nan() => 0x7e00,
            _ if number.is_nan() => 0x7f,
            _ => rest.min(largest + 1),
        };
        Bits::from(if number.is_sign_negative() { sign | rest } else { rest })
    }

    /// Adds a fraction of the last place, which is the top bits of `seed`, and rounds toward zero. The
    /// sum has as many bits as a single has beyond this format.
    pub fn stochastic(self, number: f64, seed: u32) -> Bits {
        if !number.is_finite() {
            return self.nearest(number);
        }
        let (mantissa_bits, bias, _) = self.layout();
        let exponent = ((number.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - bias);
        let (step, kept) = (2_f64.powi(exponent - mantissa_bits as i32), 23 - mantissa_bits);
        let fraction = f64::from(seed >> (32 - kept)) / f64::from(1 << kept);
        let units = (number.abs() / step + fraction).floor();
        self.nearest((units * step).copysign(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Keyword;

    #[test]
    fn the_largest_numbers_are_those_of_the_specifications() {
        let largest = Vec::from_iter(NarrowFloat::ALL.iter().map(|it| it.largest()));
        assert_eq!(
            largest[1..],
            [448.0, 57344.0, 240.0, 57344.0, 7.5, 28.0, 6.0, 114688.0, 65504.0]
        );
    }

    #[test]
    fn numbers_go_to_their_nearest_code_and_ties_to_the_even_one() {
        for format in NarrowFloat::ALL {
            for code in 0..format.layout().2.into() {
                let middle = format.value(code).midpoint(format.value(code + 1));
                let numbers = [format.value(code), middle.next_down(), middle, middle.next_up()];
                let codes = [code, code, code + code % 2, code + 1];
                assert_eq!(numbers.map(|it| format.nearest(it)), codes, "{format:?}");
            }
        }
    }
}
