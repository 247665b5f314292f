//! Addressing modes, scalar loads and stores, and stack frames.

use smallvec::smallvec;
use unkern_ir::Build;

use super::code::{Code, Term};
use super::syntax::{Assign, Expr, Memory, Statement};
use super::{Cell, Lifter, registers};
use crate::register::{FP, LR, SP, control};
use crate::{Class, Register};

/// The bits that a name such as `memuh_fifo` accesses, and whether they are signed.
fn width(name: &str) -> Option<(u32, bool)> {
    let letters = name.strip_prefix("mem")?.split('_').next()?;
    Some((8 << "bhwd".find(&letters.trim_start_matches('u')[..1])?, !letters.starts_with('u')))
}

/// A pointer after a step within the circular buffer that `modifier` and `start` describe.
fn circular<'c>(
    pointer: Term<'c>,
    step: Term<'c>,
    modifier: Term<'c>,
    start: Term<'c>,
) -> Term<'c> {
    let (order, length) = (modifier.lshr(24) & 15, modifier & 0x1_ffff);
    // Before V4 there was no start register, and a buffer was aligned to its size.
    let (has_start, aligned) = (order.eq(0) & length.above(3), pointer & pointer.like(-4) << order);
    let (start, end) =
        (has_start.select(start, aligned), has_start.select(start + length, aligned | length));
    let next = pointer + step;
    next.below(end).select(next.below(start).select(next + length, next), next - length)
}

impl<'c> Lifter<'_, 'c> {
    /// The address of an access of so many bytes. It also updates the register that holds it.
    pub(super) fn address(&mut self, place: &Memory, bytes: u32) -> Option<Term<'c>> {
        let (code, indices, shape) = (self.code, &place.operands, &*place.shape);
        if shape == "gp+#_" {
            let (base, offset) = (
                self.cell(Cell::control(control::GP), false)?,
                self.instruction.number(indices[0]),
            );
            return Some(match base.known() {
                Some(base) => {
                    self.host.immediate(self.instruction, offset.wrapping_add(base as u32), true)
                }
                None => base + i64::from(offset),
            });
        }
        let mut parts = [code.word(0); 3];
        for (part, &index) in parts.iter_mut().zip(indices).skip(usize::from(shape == "_=#_")) {
            *part = self.operand(index)?;
        }
        let [a, b, c] = parts;
        // A vector's offset counts vectors.
        let offset = if place.name.starts_with('v') { b * i64::from(bytes) } else { b };
        let (address, next) = match shape {
            "_" | "_,_" | "#_" => return Some(a),
            "_+#_" => return Some(a + offset),
            "r29+#_" => return Some(self.cell(Cell::general(SP), false)? + a),
            "_+_<<#_" => return Some(a + (b << c)),
            "_<<#_+#_" => return Some(c + (a << b)),
            "_=#_" => (b, b),
            "_++#_" => (a, a + offset),
            "_++_" => (a, a + b),
            "_++_:brev" => (a & !0xffff | a.unary(unkern_ir::Op::ReverseBits).lshr(16), a + b),
            "_++#_:circ(_)" | "_++I:circ(_)" => {
                let number = self.instruction.register(*indices.last()?)?.number - control::M0;
                let start = self.cell(Cell::control(control::CS0 + number), false)?;
                let (step, modifier) = match indices.len() {
                    3 => (b, c),
                    _ => (
                        (b.lshr(21) & 0x780 | b.lshr(17) & 0x7f).signed_low(11) * i64::from(bytes),
                        b,
                    ),
                };
                let (name, passed) = (|| "Q6_circular_step".to_owned(), [a, step, modifier, start]);
                let (next, _) = self.host.helper(&name, &passed, &|_: &Code, it| {
                    Some((smallvec![circular(it[0], it[1], it[2], it[3])], None))
                })?;
                (a, next[0])
            }
            _ => return None,
        };
        self.set_operand(indices[0], next)?;
        Some(address)
    }

    pub(super) fn load(&mut self, target: usize, place: &Memory) -> Option<()> {
        let (name, register) = (place.name, self.instruction.register(target)?);
        let ((own, is_signed), whole) =
            (width(name).filter(|_| name != "memw_phys")?, registers::bits(register));
        let is_spread = name.ends_with("bh");
        let bits = if is_spread { whole / 2 } else { own };
        let address = self.address(place, bits / 8)?;
        let loaded = address.pointer().load(bits, self.when);
        if name.ends_with("_aq") {
            self.code.builder().fence();
        } else if name.ends_with("_locked") {
            self.set(Cell::LOCK, address)?;
            self.set(Cell::LOCKED_VALUE, loaded.zx(64))?;
        }
        let value = match () {
            () if is_spread => {
                self.code.pack(whole, 16, (0..bits / 8).map(|it| loaded.lane(it, 8, is_signed)))
            }
            () if name.ends_with("_fifo") => {
                self.register(register, false)?.lshr(i64::from(bits))
                    | loaded.zx(64) << i64::from(64 - bits)
            }
            () => loaded.resize(whole, is_signed),
        };
        self.set_register(register, value)
    }

    pub(super) fn store(&mut self, place: &Memory, statement: &Statement) -> Option<()> {
        let (bits, code) = (width(place.name)?.0, self.code);
        let address = self.address(place, bits / 8)?;
        let (assign, value) = match &statement.value {
            Expr::Call(call) => {
                let bit = code.word(1) << self.evaluate(&call.arguments[0], 32)?;
                if call.name == "setbit" { (Assign::Or, bit) } else { (Assign::And, !bit) }
            }
            other => (statement.assign, self.evaluate(other, 32)?),
        };
        let pointer = address.pointer();
        if place.name.ends_with("_locked") {
            let is_held = self.cell(Cell::LOCK, false)?.eq(address);
            let expected = self.cell(Cell::LOCKED_VALUE, false)?.zx(bits);
            let found = code.make(|it| {
                it.compare_swap_with(pointer.value, expected.value, value.value, is_held.value)
            });
            self.set(Cell::LOCK, code.word(u32::MAX))?;
            return self
                .set_operand(place.operands[1], is_held.select(found.eq(expected), is_held));
        }
        if place.name.ends_with("_rl") {
            code.builder().fence();
        }
        let new = match assign {
            Assign::Set => value,
            _ => assign.apply(pointer.load(bits, None).zx(32), value),
        };
        pointer.store(new.zx(bits), self.when);
        Some(())
    }

    /// If the statement makes or ends a frame: the return address that it loads, if any.
    pub(super) fn frame(&mut self, statement: &Statement) -> Option<Option<Term<'c>>> {
        let name = match &statement.value {
            Expr::Call(call) => call.name,
            Expr::Name(name) => name,
            _ => return None,
        };
        if name != "allocframe" && !name.starts_with("dealloc") {
            return None;
        }
        let [sp, fp, lr] = [SP, FP, LR].map(|number| Register { class: Class::General, number });
        let (instruction, pair) = (self.instruction, Register { class: Class::Pair, number: FP });
        let named =
            |class| {
                instruction.own_values().iter().enumerate().find_map(|(index, _)| {
                    instruction.register(index).filter(|it| it.class == class)
                })
            };
        let key = self.cell(Cell::control(control::FRAMEKEY), false)?;
        if name == "allocframe" {
            let stack = named(Class::General).unwrap_or(sp);
            let (top, size) = (
                self.register(stack, false)? + -8,
                instruction.number(instruction.wide_operand()?),
            );
            let record = self.register(fp, false)?.join(self.register(lr, false)? ^ key);
            top.pointer().store(record, None);
            self.set_register(fp, top)?;
            self.set_register(stack, top + -i64::from(size))?;
            return Some(None);
        }
        let frame = self.register(named(Class::General).unwrap_or(fp), false)?;
        let record = frame.pointer().load(64, self.when);
        let link = record.high() ^ key;
        self.set_register(named(Class::Pair).unwrap_or(pair), record.zx(32).join(link))?;
        self.set_register(sp, frame + 8)?;
        Some(Some(link))
    }
}
