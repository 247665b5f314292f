//! Barriers, votes, and moves between lanes.

use smallvec::smallvec;
use unkern_ir::eval::wave::is_dpp_control;
use unkern_ir::{Build, Edge, Emit, Exit, Op, Type, Value, Values};

use super::words::{packed, unpacked};
use super::{Call, Intrinsics};
use crate::target::Generation;

/// LLVM's predicates, by their numbers: those on floats from 0, and those on integers from 32.
const FLOAT_PREDICATES: &str = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une";
const INTEGER_PREDICATES: &str = "eq ne ugt uge ult ule sgt sge slt sle";

impl Intrinsics {
    pub(super) fn on_lanes(&self, name: &str, call: &mut Call) -> Option<Values> {
        let is_group = call.immediate(0).is_some_and(|it| it as i16 == -1);
        match (name, call.results) {
            ("s.barrier", []) => call.code.barrier(),
            ("s.barrier.signal", []) if is_group => {}
            ("s.barrier.wait", []) if is_group => call.code.barrier(),
            ("wave.barrier", []) => self.target_for(call).map(|_| call.code.wave_barrier())?,
            _ => return self.vote(name, call).or_else(|| self.movement(name, call)),
        }
        Some(Values::new())
    }

    fn vote(&self, name: &str, call: &mut Call) -> Option<Values> {
        let (&[ty], first) = (call.results, call.scalar(0)?) else { return None };
        let condition = match name {
            "ballot" => first,
            "icmp" => {
                let number = call.immediate(2)?.checked_sub(32)?;
                let (predicate, other) =
                    (INTEGER_PREDICATES.split(' ').nth(number as usize)?, call.scalar(1)?);
                call.code.compare(predicate, first, other)?
            }
            "fcmp" => {
                let (predicate, other) = (
                    FLOAT_PREDICATES.split(' ').nth(call.immediate(2)? as usize)?,
                    call.scalar(1)?,
                );
                call.code.compare_floats(predicate, first, other)?
            }
            "inverse.ballot" => {
                return self.target_for(call).map(|_| smallvec![call.code.lane_bit(first)]);
            }
            _ => return self.reduction(name.strip_prefix("wave.reduce.")?, first, call),
        };
        let mask = Type::integer(self.target_for(call)?.wave_size());
        let mask = call.code.ballot(mask, condition);
        Some(smallvec![call.code.resized(mask, ty, false)])
    }

    /// A loop over the active lanes, lowest first.
    fn reduction(&self, name: &str, value: Value, call: &mut Call) -> Option<Values> {
        let ty = call.code.type_of(value);
        let (op, start) = match name {
            "add" => (Op::Add, 0),
            "sub" => (Op::Sub, 0),
            "or" => (Op::Or, 0),
            "xor" => (Op::Xor, 0),
            "and" => (Op::And, ty.mask()),
            "umin" => (Op::Umin, ty.mask()),
            "umax" => (Op::Umax, 0),
            "min" => (Op::Smin, ty.mask() >> 1),
            "max" => (Op::Smax, ty.sign_bit()),
            "fmin" if ty.is_float() => (Op::Fmin, ty.rounded(f64::NAN)),
            "fmax" if ty.is_float() => (Op::Fmax, ty.rounded(f64::NAN)),
            _ => return None,
        };
        let mask = Type::integer(self.target_for(call)?.wave_size());
        let code = &mut *call.code;
        let dwords = packed(code, &[value]).filter(|_| ty.bits() >= 32)?;
        let (always, round) = (code.boolean(true), code.function().add_block());
        let args = vec![code.ballot(mask, always), code.constant(ty, start)];
        code.end_block(Exit::Jump(Edge { target: round, args }));
        code.appender.block = round;
        let [left, so_far] = [mask, ty].map(|it| code.function().add_param(round, it));
        let lane = code.ctz(left);
        let lane = code.resize(Type::I32, lane);
        let read = Values::from_iter(dwords.iter().map(|&it| code.read_lane(it, lane)));
        let read = unpacked(code, &read, &[ty])?[0];
        let (total, below) = (code.binary(op, so_far, read), code.by_constant(Op::Sub, left, 1));
        let (left, none) = (code.and(left, below), code.constant(mask, 0));
        let has_more = code.ne(left, none);
        code.branch_away(has_more, Edge { target: round, args: vec![left, total] });
        Some(smallvec![total])
    }

    fn movement(&self, name: &str, call: &mut Call) -> Option<Values> {
        // With the operands that have the type of the result.
        let (text, moved): (_, &[usize]) = match name {
            "readfirstlane" => ("v_readfirstlane_b32 {=s}, {v0}", &[0]),
            "readlane" => ("v_readlane_b32 {=s}, {v0}, {s1}", &[0]),
            "writelane" => ("v_writelane_b32 {=v2}, {s0}, {s1}", &[0, 2]),
            "permlane16" => {
                ("v_permlane16_b32 {=v0}, {v1}, {s2}, {s3} op_sel:[{i4},{i5}]", &[0, 1])
            }
            "permlanex16" => {
                ("v_permlanex16_b32 {=v0}, {v1}, {s2}, {s3} op_sel:[{i4},{i5}]", &[0, 1])
            }
            "permlane64" => ("v_permlane64_b32 {=v0}, {=v0}", &[0]),
            "update.dpp" => ("", &[0, 1]),
            "mov.dpp" | "mov.dpp8" | "wave.shuffle" => ("", &[0]),
            _ => return self.expand(whole_movement(name)?, call),
        };
        let target = self.target_for(call)?;
        // There `ds_bpermute`, which the source would have, stays within a half of the wave.
        let is_split = matches!(target.generation(), Generation::Gfx10 | Generation::Gfx11);
        (name != "wave.shuffle" || !is_split || target.wave_size() == 32).then_some(())?;
        let wholes = moved.iter().map(|&at| packed(call.code, call.operands.get(at)?));
        let (wholes, mut dwords) = (wholes.collect::<Option<Vec<_>>>()?, Values::new());
        for index in 0..wholes[0].len() {
            let mut operands = call.operands.to_vec();
            for (&at, whole) in moved.iter().zip(&wholes) {
                operands[at] = smallvec![*whole.get(index)?];
            }
            let call = &mut call.with(&operands, &[Type::I32]);
            dwords.push(if text.is_empty() {
                shuffle(name, call)?
            } else {
                self.expand(text, call)?[0]
            });
        }
        unpacked(call.code, &dwords, call.results)
    }
}

fn whole_movement(name: &str) -> Option<&'static str> {
    Some(match name {
        "mbcnt.lo" => "v_mbcnt_lo_u32_b32 {=v}, {v0}, {v1}",
        "mbcnt.hi" => "v_mbcnt_hi_u32_b32 {=v}, {v0}, {v1}",
        "ds.bpermute" => "ds_bpermute_b32 {=v}, {v0}, {v1}",
        "ds.permute" => "ds_permute_b32 {=v}, {v0}, {v1}",
        "ds.swizzle" => "ds_swizzle_b32 {=v}, {v0} offset:{i1}",
        "permlane16.var" => "v_permlane16_var_b32 {=v0}, {v1}, {v2} op_sel:[{i3},{i4}]",
        "permlanex16.var" => "v_permlanex16_var_b32 {=v0}, {v1}, {v2} op_sel:[{i3},{i4}]",
        "permlane16.swap" => "v_permlane16_swap_b32 {=v0}, {=v1}",
        "permlane32.swap" => "v_permlane32_swap_b32 {=v0}, {=v1}",
        "permlane.bcast" => "v_permlane_bcast_b32 {=v}, {v0}, {s1}, {s2}",
        "permlane.up" => "v_permlane_up_b32 {=v}, {v0}, {s1}, {s2}",
        "permlane.down" => "v_permlane_down_b32 {=v}, {v0}, {s1}, {s2}",
        "permlane.xor" => "v_permlane_xor_b32 {=v}, {v0}, {s1}, {s2}",
        "permlane.idx.gen" => "v_permlane_idx_gen_b32 {=v}, {v0}, {s1}",
        _ => return None,
    })
}

/// The moves of one dword whose operands are those of an op.
fn shuffle(name: &str, call: &mut Call) -> Option<Value> {
    let (active, first) = (call.code.boolean(true), call.scalar(0)?);
    let at = match name {
        "mov.dpp8" => return call.immediate(1).map(|it| call.code.dpp8(it, first, active)),
        "wave.shuffle" => {
            let lane = call.scalar(1)?;
            let address = call.code.by_constant(Op::Shl, lane, 2);
            return Some(call.code.gather_lanes(address, first, active));
        }
        _ => usize::from(name == "update.dpp"),
    };
    let [control, rows, banks, zero_fill] = [1, 2, 3, 4].map(|index| call.immediate(at + index));
    let (control, value) = (control.filter(|&it| is_dpp_control(it))?, call.scalar(at)?);
    Some(call.code.dpp_with(
        control,
        rows? & 15,
        banks? & 15,
        zero_fill? != 0,
        value,
        first,
        active,
    ))
}
