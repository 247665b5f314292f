//! The loop over the instructions that stay within a frame.

use unkern_ir::Type;
use unkern_ir::eval::meaning;

use super::Site;
use super::code::{Instruction, Kind};
use crate::{Observer, Place};

/// Memory as the loop needs it. `None` stops the loop at that access.
pub(super) trait Quick {
    fn load<const N: usize>(&mut self, address: u64) -> Option<u64>;
    fn store<const N: usize>(&mut self, address: u64, value: u64) -> Option<()>;
}

/// The size of a load or a store, and whether it is a store.
pub(super) fn access(kind: Kind) -> Option<(u64, bool)> {
    use Kind::*;
    let index = [Load1, Load2, Load4, Load8, Store1, Store2, Store4, Store8]
        .iter()
        .position(|&it| it == kind)?;
    Some((1 << (index % 4), index >= 4))
}

/// Tells where a quick instruction is about to take its result from.
fn report_flow(it: &Instruction, base: usize, cells: &[u64], observer: &mut impl Observer) {
    let [to, a, b, c] = [it.to, it.a, it.b, it.c].map(|cell| Place::Cell(base + cell as usize));
    let operands: &[Place] = match it.kind {
        _ if let Some((size, is_store)) = access(it.kind) => {
            let bytes = Place::Bytes(cells[it.a as usize], size);
            return if is_store {
                observer.flowed(&[bytes], &[b])
            } else {
                observer.flowed(&[to], &[bytes])
            };
        }
        Kind::Move | Kind::Truncate | Kind::SignExtend | Kind::High => {
            return observer.flowed(&[to], &[a]);
        }
        Kind::Join => return observer.flowed(&[to], &[a, b]),
        Kind::Not => &[a],
        Kind::Branch => return observer.used(&[a]),
        Kind::Pass
        | Kind::Jump
        | Kind::Local
        | Kind::Call
        | Kind::Return
        | Kind::Other
        | Kind::Unreachable
        | Kind::Gap => return,
        Kind::Select => &[a, b, c],
        _ => &[a, b],
    };
    observer.used(operands);
    observer.flowed(&[to], operands);
}

/// Gives the instruction that it cannot do, whose step has begun, or `None` when `until` steps have
/// been taken. The frame's `cells` start at `base` among those of all frames.
#[inline(always)]
pub(super) fn run<M: Quick, O: Observer>(
    code: &[Instruction],
    (cells, base): (&mut [u64], usize),
    memory: &mut M,
    (next, steps): (&mut u32, &mut u64),
    until: u64,
    observer: &mut O,
    make_local: impl Fn(&mut M, usize, &mut O) -> u64,
) -> Option<Instruction> {
    let (mut position, mut left) = (*next as usize, until - *steps);
    let stopped = loop {
        let it = &code[position];
        let Some(fewer) = left.checked_sub(it.starts_step.into()) else { break None };
        left = fewer;
        if it.starts_step {
            observer.step(until - left, Site(position as u32));
        }
        if observer.follows_values() {
            report_flow(it, base, cells, observer);
        }
        macro_rules! cell {
            ($field:ident) => {
                cells[it.$field as usize]
            };
        }
        macro_rules! or_stop {
            ($option:expr) => {
                if let Some(value) = $option { value } else { break Some(*it) }
            };
        }
        macro_rules! load {
            ($size:literal) => {{
                let value = or_stop!(memory.load::<$size>(cell!(a)));
                observer.read(cell!(a), $size);
                value
            }};
        }
        macro_rules! store {
            ($size:literal) => {{
                or_stop!(memory.store::<$size>(cell!(a), cell!(b)));
                observer.wrote(cell!(a), $size);
                position += 1;
                continue;
            }};
        }
        macro_rules! float {
            ($meaning:ident, $ty:ident) => {
                meaning::$meaning(Type::$ty, cell!(a).into(), cell!(b).into()) as u64
            };
        }
        let wrap = |bits: u64| bits & u64::MAX >> it.unused;
        // At the top of a cell, a number has its sign and overflows as it does at its own width.
        let raised = |bits: u64| (bits << it.unused) as i64;
        let signed = |bits: u64| raised(bits) >> it.unused;
        let count = |bits: u64| bits & u64::from(63 - it.unused);
        cell!(to) = match it.kind {
            Kind::Move => cell!(a),
            Kind::Truncate => wrap(cell!(a)),
            Kind::SignExtend => wrap(((cell!(a) << it.b) as i64 >> it.b) as u64),
            Kind::Not => wrap(!cell!(a)),
            Kind::High => cell!(a) >> (64 - it.unused),
            Kind::Join => cell!(a) | cell!(b) << ((64 - it.unused) / 2),
            Kind::Add => wrap(cell!(a).wrapping_add(cell!(b))),
            Kind::Sub => wrap(cell!(a).wrapping_sub(cell!(b))),
            Kind::Mul => wrap(cell!(a).wrapping_mul(cell!(b))),
            Kind::And => cell!(a) & cell!(b),
            Kind::Or => cell!(a) | cell!(b),
            Kind::Xor => cell!(a) ^ cell!(b),
            Kind::Shl => wrap(cell!(a) << count(cell!(b))),
            Kind::Lshr => cell!(a) >> count(cell!(b)),
            Kind::Ashr => wrap((signed(cell!(a)) >> count(cell!(b))) as u64),
            Kind::Udiv => or_stop!(cell!(a).checked_div(cell!(b))),
            Kind::Urem => or_stop!(cell!(a).checked_rem(cell!(b))),
            Kind::Sdiv | Kind::Srem => {
                let (a, b) = (signed(cell!(a)), signed(cell!(b)));
                or_stop!((b != 0 && (raised(cell!(a)), b) != (i64::MIN, -1)).then_some(()));
                wrap(if matches!(it.kind, Kind::Sdiv) { a / b } else { a % b } as u64)
            }
            Kind::Eq => (cell!(a) == cell!(b)).into(),
            Kind::Ne => (cell!(a) != cell!(b)).into(),
            Kind::Ult => (cell!(a) < cell!(b)).into(),
            Kind::Ule => (cell!(a) <= cell!(b)).into(),
            Kind::Slt => (raised(cell!(a)) < raised(cell!(b))).into(),
            Kind::Sle => (raised(cell!(a)) <= raised(cell!(b))).into(),
            Kind::Select => {
                if cell!(a) != 0 {
                    cell!(b)
                } else {
                    cell!(c)
                }
            }
            Kind::Fadd32 => float!(fadd, F32),
            Kind::Fsub32 => float!(fsub, F32),
            Kind::Fmul32 => float!(fmul, F32),
            Kind::Fdiv32 => float!(fdiv, F32),
            Kind::Fadd64 => float!(fadd, F64),
            Kind::Fsub64 => float!(fsub, F64),
            Kind::Fmul64 => float!(fmul, F64),
            Kind::Fdiv64 => float!(fdiv, F64),
            Kind::Fcmp32(condition) => {
                meaning::fcmp(Type::F32, condition, cell!(a).into(), cell!(b).into()) as u64
            }
            Kind::Fcmp64(condition) => {
                meaning::fcmp(Type::F64, condition, cell!(a).into(), cell!(b).into()) as u64
            }
            Kind::Load1 => load!(1),
            Kind::Load2 => load!(2),
            Kind::Load4 => load!(4),
            Kind::Load8 => load!(8),
            Kind::Store1 => store!(1),
            Kind::Store2 => store!(2),
            Kind::Store4 => store!(4),
            Kind::Store8 => store!(8),
            Kind::Local => make_local(memory, it.a as usize, observer),
            Kind::Pass => {
                position += 1;
                continue;
            }
            Kind::Jump => {
                position = it.to as usize;
                continue;
            }
            Kind::Branch if cell!(a) != 0 => {
                // A real branch lets the processor run ahead, as a conditional move would not.
                position = std::hint::black_box(it.to) as usize;
                continue;
            }
            Kind::Branch => {
                position = it.b as usize;
                continue;
            }
            Kind::Call | Kind::Return | Kind::Other | Kind::Unreachable | Kind::Gap => {
                break Some(*it);
            }
        };
        position += 1;
    };
    (*next, *steps) = (position as u32, until - left);
    stopped
}
