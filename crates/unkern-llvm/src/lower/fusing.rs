//! `llvm.fmuladd`, which is rounded once where LLVM's back end fuses it, and twice elsewhere.

use unkern_ir::{Build, Emit, Op, Type, Value};

use super::Lowerer;
use super::target::Target;
use crate::syntax::{File, Head};

/// Whether halves, singles and doubles are fused. `None` where that is not known.
#[derive(Clone, Copy, Default)]
pub struct Fusing([Option<bool>; 3]);

impl Fusing {
    pub fn of(target: &Target, file: &File, function: &Head) -> Self {
        let features = file.attribute(function, "target-features").unwrap_or("");
        let has = |feature: &str| features.split(',').any(|it| it == feature);
        let has_any = |names: &[&str]| names.iter().any(|it| has(it));
        let processor = file.attribute(function, "target-cpu").unwrap_or("");
        let is = |stems: &[&str]| stems.iter().any(|it| target.processor.starts_with(it));
        let known = |fused: [bool; 3]| fused.map(Some);
        Self(match () {
            () if target.is_device() => known([true; 3]),
            () if has("+soft-float") => known([false; 3]),
            () if is(&["x86", "amd64", "i386", "i486", "i586", "i686"]) => {
                let fuses = has_any(&["+fma", "+fma4", "+avx512f"]);
                // Without a list of features, the processor's name implies them.
                let is_plain = matches!(processor, "" | "generic" | "x86-64");
                match features.is_empty() && !is_plain {
                    true => [None; 3],
                    false => known([has("+avx512fp16"), fuses, fuses]),
                }
            }
            () if is(&["aarch64", "arm64"]) => {
                known([has("+fullfp16"), !has("-fp-armv8"), !has("-fp-armv8")])
            }
            // Some cores have the instruction, and LLVM avoids it as slow.
            () if is(&["arm", "thumb"]) => match processor {
                _ if !has_any(&["+vfp4d16sp", "+vfp4"]) => known([false; 3]),
                "cortex-m4" | "cortex-m33" => known([false; 3]),
                "cortex-m7" => known([false, true, has("+fp64")]),
                _ => [None; 3],
            },
            () if is(&["riscv", "loongarch"]) => known([
                has_any(&["+zfh", "+zhinx"]),
                has_any(&["+f", "+d", "+zfinx"]),
                has_any(&["+d", "+zdinx"]),
            ]),
            () if is(&["powerpc", "ppc"]) => known([false, true, true]),
            () if is(&["hexagon"]) => known([false, true, false]),
            () if is(&["msp430", "avr", "wasm", "bpf"]) || target.processor.is_empty() => {
                known([false; 3])
            }
            () => [None; 3],
        })
    }
}

impl Lowerer<'_, '_> {
    fn fuses(&mut self, value: Value) -> Option<bool> {
        let ty = self.code.type_of(value);
        self.fusing.0[[Type::F16, Type::F32, Type::F64].iter().position(|&it| it == ty)?]
    }

    /// For the terms of a sum with the flag `contract`. Which products are fused depends on the
    /// back end's choice of instructions. A kernel's language leaves that open in any case.
    pub fn check_contraction(&mut self, terms: &[Value]) {
        if self.target.is_device() || self.fuses(terms[0]) == Some(false) {
            return;
        }
        let function = self.code.function();
        let is_product = |&term: &Value| {
            let negated = function.producer(term).filter(|it| it.0 == Op::Fneg);
            matches!(function.producer(negated.map_or(term, |it| it.1[0])), Some((Op::Fmul, _)))
        };
        if terms.iter().any(is_product) {
            function
                .add_gap("its back end may fuse a product with a sum that has the flag `contract`");
        }
    }

    pub fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        match self.fuses(a) {
            Some(true) => return self.code.fma(a, b, c),
            Some(false) => {}
            None => self
                .code
                .function()
                .add_gap("it is not known whether its processor fuses `llvm.fmuladd`"),
        }
        let product = self.code.fmul(a, b);
        self.code.fadd(product, c)
    }
}
