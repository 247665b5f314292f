//! Arithmetic and conversions.

use smallvec::smallvec;
use unkern_ir::{Build, Emit, Op, Type, Value, Values};

use super::words::{packed, unpacked};
use super::{Call, Intrinsics};

/// The instructions that take all operands in order, by their intrinsics' names. `T` stands for the
/// type of the first operand.
const IN_ORDER: &str = "rcp=rcp_T rsq=rsq_T sqrt=sqrt_T sin=sin_T cos=cos_T log=log_T exp2=exp_T \
    tanh=tanh_T fract=fract_T frexp.mant=frexp_mant_T ldexp=ldexp_T fmed3=med3_T div.fixup=div_fixup_T \
    trig.preop=trig_preop_T fmad.ftz=mad_T fmul.legacy=mul_legacy_f32 fma.legacy=fma_legacy_f32 \
    rcp.legacy=rcp_legacy_f32 rsq.legacy=rsq_legacy_f32 rsq.clamp=rsq_clamp_T log.clamp=log_clamp_T \
    alignbyte=alignbyte_b32 alignbit=alignbit_b32 lerp=lerp_u8 sad.u8 sad.hi.u8 sad.u16 msad.u8 \
    qsad.pk.u16.u8 mqsad.pk.u16.u8 mqsad.u32.u8 mul.u24=mul_u32_u24 mul.i24=mul_i32_i24 \
    mulhi.u24=mul_hi_u32_u24 mulhi.i24=mul_hi_i32_i24 ubfe=bfe_u32 sbfe=bfe_i32 sffbh=ffbh_i32 \
    cvt.pkrtz=cvt_pkrtz_f16_f32 cvt.pknorm.i16=cvt_pknorm_i16_f32 cvt.pknorm.u16=cvt_pknorm_u16_f32 \
    cvt.pk.i16=cvt_pk_i16_i32 cvt.pk.u16=cvt_pk_u16_u32 cvt.pk.u8.f32 cvt.off.f32.i4 ashr.pk.i8.i32 \
    ashr.pk.u8.i32 sat.pk4.i4.i8 sat.pk4.u4.u8 prng.b32 perm.pk16.b4.u4 perm.pk16.b6.u4 perm.pk16.b8.u4 \
    cubeid=cubeid_f32 cubema=cubema_f32 cubesc=cubesc_f32 cubetc=cubetc_f32";

/// The same for those whose results depend on the processor.
const DEPENDENT: &str = "fdot2.f16.f16=dot2_f16_f16 fdot2.bf16.bf16=dot2_bf16_bf16 dot4.f32.fp8.fp8 \
    dot4.f32.fp8.bf8 dot4.f32.bf8.fp8 dot4.f32.bf8.bf8 cvt.pk.f16.fp8 cvt.pk.f16.bf8 cvt.pk.fp8.f16 \
    cvt.pk.bf8.f16 cvt.sr.pk.f16.f32 cvt.sr.pk.bf16.f32";

/// The same for those with three operands and a flag that says whether to clamp.
const CLAMPED: &str = "fdot2=dot2_f32_f16 fdot2.f32.bf16=dot2_f32_bf16 fdot2c.f32.bf16=dot2_f32_bf16 \
    sdot2=dot2_i32_i16 udot2=dot2_u32_u16 sdot4=dot4_i32_i8 udot4=dot4_u32_u8 sdot8=dot8_i32_i4 \
    udot8=dot8_u32_u4 add.max.i32 add.max.u32 add.min.i32 add.min.u32 pk.add.max.i16 pk.add.max.u16 \
    pk.add.min.i16 pk.add.min.u16";

fn look_up(table: &str, name: &str) -> Option<String> {
    let mut entries = table.split(' ').map(|it| it.split_once('=').unwrap_or((it, it)));
    entries.find(|it| it.0 == name).map(|it| it.1.replace('.', "_"))
}

/// An instruction that takes the first so many operands.
fn in_order(operation: &str, count: usize) -> String {
    (0..count).fold(format!("v_{operation} {{=v}}"), |text, index| format!("{text}, {{v{index}}}"))
}

pub fn flag(text: &'static str, is_set: u32) -> &'static str {
    if is_set == 0 { "" } else { text }
}

impl Intrinsics {
    pub(super) fn instruction(&self, name: &str, call: &mut Call) -> Option<Values> {
        let (count, first) = (call.operands.len(), call.type_at(0)?);
        let format =
            if first.is_float() { format!("f{}", first.bits()) } else { "bf16".to_owned() };
        if let Some(operation) = look_up(IN_ORDER, name) {
            return self.expand_anywhere(&in_order(&operation.replace('T', &format), count), call);
        } else if let Some(operation) = look_up(DEPENDENT, name) {
            return self.expand(&in_order(&operation, count), call);
        } else if let Some(operation) = look_up(CLAMPED, name) {
            let text = in_order(&operation, 3) + flag(" clamp", call.immediate(3)?);
            return if first == Type::I32 {
                // From gfx11 on, the signed products of bytes are a case of the mixed ones.
                let has_own =
                    self.target.is_none_or(|it| it.generation() < crate::Generation::Gfx11);
                let mixed = text.replace("_i8", "_iu8").replace("_i4", "_iu4") + " neg_lo:[1,1,0]";
                let is_mixed = name.starts_with("sdot") && !has_own;
                self.expand_anywhere(if is_mixed { &mixed } else { &text }, call)
            } else {
                self.expand(&text, call)
            };
        }
        let operands = Option::<Vec<Value>>::from_iter((0..count).map(|it| call.scalar(it)));
        let code = &mut *call.code;
        Some(match (name, operands.as_deref(), call.results) {
            ("class", Some(&[a, classes]), _) => smallvec![code.fclass(a, classes)],
            ("frexp.exp", Some(&[a]), &[ty]) => {
                let exponent = code.frexp_exponent(a);
                smallvec![code.resized(exponent, ty, true)]
            }
            ("div.scale", Some(&[numerator, denominator, scales_numerator]), _) => {
                let a = code.select(scales_numerator, numerator, denominator);
                <[Value; 2]>::from(code.div_scale(a, denominator, numerator))[..].into()
            }
            ("div.fmas", Some(&[a, b, c, rescale]), _) => {
                smallvec![code.div_fmas(a, b, c, rescale)]
            }
            ("perm", ..) => self.expand_anywhere("v_perm_b32 {=v}, {v0}, {v1}, {s2}", call)?,
            ("s.bitreplicate", ..) => {
                self.expand_anywhere("s_bitreplicate_b64_b32 {=s}, {s0}", call)?
            }
            ("s.quadmask" | "s.wqm", ..) => {
                let text = format!("s_{}_b{} {{=s}}, {{s0}}", &name[2..], first.bits());
                self.expand_anywhere(&text, call)?
            }
            ("bitop3", ..) => {
                self.expand("v_bitop3_b32 {=v}, {v0}, {v1}, {v2} bitop3:{i3}", call)?
            }
            ("sudot4" | "sudot8", ..) => {
                let (lanes, bits) = if name == "sudot4" { (4, 8) } else { (8, 4) };
                let text = format!(
                    "v_dot{lanes}_i32_iu{bits} {{=v}}, {{v1}}, {{v3}}, {{v4}} neg_lo:[{{i0}},{{i2}},0]{}",
                    flag(" clamp", call.immediate(5)?)
                );
                self.expand(&text, call)?
            }
            _ => self.conversion(name.strip_prefix("cvt.")?, call)?,
        })
    }

    /// Those to and from narrow floats. Where one reads or writes a chosen piece of a dword, its
    /// instruction works on the lowest, and shifts do the rest.
    fn conversion(&self, name: &str, call: &mut Call) -> Option<Values> {
        let (name, unsigned) = name.strip_suffix(".e5m3").map_or((name, ""), |it| (it, " clamp"));
        let (operation, count) = (format!("cvt_{}", name.replace('.', "_")), call.operands.len());
        let is_narrow = |it: &str| matches!(it, "fp8" | "bf8" | "fp4");
        let pair = |it: &str| if it == "fp4" { 8 } else { 16 };
        // The operands of the instruction; the piece that it reads; the dword and piece that it writes.
        let (taken, read, written) = match name.split('.').collect::<Vec<_>>()[..] {
            ["scale", _, _, _] => {
                return self.expand(&(in_order(&operation, 2) + " scale_sel:{i2}"), call);
            }
            ["scalef32", "pk8" | "pk16" | "pk32" | "2xpk16", _, _]
            | ["scalef32", "sr", "pk8" | "pk16" | "pk32", _, _] => (0..count, None, None),
            ["sr", "fp8" | "bf8", _] => (0..2, None, Some((2, 8))),
            ["sr", "f16" | "bf16", "f32"] => (1..3, None, Some((0, 16))),
            ["scalef32", "sr", "fp8" | "bf8", _] | ["scalef32", "sr", "pk", "fp4", _] => {
                (1..4, None, Some((0, 8)))
            }
            ["f32" | "f16", "fp8" | "bf8"] => (0..1, Some((8, 1)), None),
            ["pk", "f32", "fp8" | "bf8"] => (0..1, Some((16, 1)), None),
            ["pk", "fp8" | "bf8", "f32"] => (0..2, None, Some((2, 16))),
            ["scalef32", "f32", "fp8" | "bf8"] => (0..2, Some((8, 2)), None),
            ["scalef32", "f16", "fp8" | "bf8"] => (1..3, Some((8, 3)), Some((0, 16))),
            ["scalef32", "pk", _, from] if is_narrow(from) => (0..2, Some((pair(from), 2)), None),
            ["scalef32", "pk", to, _] if is_narrow(to) => {
                (1..count.checked_sub(1)?, None, Some((0, pair(to))))
            }
            _ => return None,
        };
        let mut operands = call.operands.get(taken)?.to_vec();
        let start = |call: &Call, bits: u32, index| {
            call.immediate(index).filter(|&it| it < 32 / bits).map(|it| u128::from(it * bits))
        };
        if let Some((bits, index)) = read {
            let (shift, source) = (start(call, bits, index)?, &mut operands[0][0]);
            *source = call.code.by_constant(Op::Lshr, *source, shift);
        }
        let text = in_order(&operation, operands.len()) + unsigned;
        let Some((old, bits)) = written else {
            return self.expand(&text, &mut call.with(&operands, call.results));
        };
        let (shift, mask) = (start(call, bits, count - 1)?, (1 << bits) - 1);
        let new = self.expand(&text, &mut call.with(&operands, &[Type::I32]))?[0];
        let (old, code) = (packed(call.code, call.operands.get(old)?)?[0], &mut *call.code);
        let new = code.by_constant(Op::And, new, mask);
        let mut whole = code.by_constant(Op::Shl, new, shift);
        if !code.function().is_undefined(old) {
            let kept = code.by_constant(Op::And, old, !(mask << shift));
            whole = code.or(kept, whole);
        }
        unpacked(code, &[whole], call.results)
    }
}
