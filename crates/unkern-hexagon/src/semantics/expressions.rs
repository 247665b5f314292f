//! Assignments to scalar registers, and the expressions in them.

use smallvec::smallvec;

use super::code::{Code, Term};
use super::dsp::Site;
use super::syntax::{self, Assign, Call, Expr, Statement};
use super::{Cell, Event, Lifter, Terms, float, plain, registers};
use crate::register::{SP, control};
use crate::{Access, Class, Register};

const SHIFTS: [&str; 4] = ["asl", "asr", "lsl", "lsr"];

impl<'c> Lifter<'_, 'c> {
    fn target(&self, target: &Expr) -> Option<Register> {
        match *target {
            Expr::Operand(index, _) => self.instruction.register(index),
            Expr::Name(name) => Some(Register {
                class: Class::Predicate,
                number: name.strip_prefix('p')?.parse().ok()?,
            }),
            _ => None,
        }
    }

    pub(super) fn assignment(&mut self, statement: &Statement) -> Option<()> {
        let (first, instruction) = (statement.targets.first()?, self.instruction);
        let target = self.target(first)?;
        if let Expr::Operand(_, half @ ("h" | "l")) = *first {
            let (shift, old) = (if half == "h" { 16 } else { 0 }, self.register(target, false)?);
            let halved = old & !(0xffff << shift) | self.code.word(instruction.number(1)) << shift;
            // Compilers set both halves of an address, in either order, before they use it.
            let value = self.host.half_of_address(instruction).unwrap_or(halved);
            return self.set_register(target, value);
        }
        if target.class == Class::Predicate
            && let Some((byte, bit)) = self.logic(&statement.value)
        {
            self.set_predicate(target.number, byte, bit);
            return Some(());
        }
        let Expr::Call(call) = &statement.value else {
            let value = self.evaluate(&statement.value, registers::bits(target))?;
            return self.set_register(target, value);
        };
        let is_tied = instruction.operands().next().is_some_and(|it| it.access == Access::Both);
        let old = if is_tied { self.register(target, false) } else { None };
        let results = self.call(call, registers::bits(target), old, statement.assign)?;
        let is_predicate = |it: &Register| it.class == Class::Predicate;
        let second = instruction.writes().skip(1).find(is_predicate);
        self.set_register(target, results[0])?;
        second
            .zip(results.get(1))
            .map_or(Some(()), |(register, &value)| self.set_register(register, value))
    }

    /// Logic on predicates, as all eight bits and as the lowest alone.
    fn logic(&mut self, expr: &Expr) -> Option<(Term<'c>, Term<'c>)> {
        match expr {
            Expr::Operand(index, _) => {
                let number = self
                    .instruction
                    .register(*index)
                    .filter(|it| it.class == Class::Predicate)?
                    .number;
                self.cell(Cell::predicate(number), false)
                    .zip(self.cell(Cell::predicate_bit(number), false))
            }
            Expr::Not(inner) => self.logic(inner).map(|(byte, bit)| (byte ^ 255, !bit)),
            Expr::Call(Call { name: "not", arguments, .. }) => {
                self.logic(&arguments[0]).map(|(byte, bit)| (byte ^ 255, !bit))
            }
            Expr::Call(Call { name, arguments, .. }) => {
                let kinds = [("and", Assign::And), ("or", Assign::Or), ("xor", Assign::Xor)];
                let how = kinds.iter().find(|it| it.0 == *name)?.1;
                // Compilers make a constant from any predicate and its opposite.
                if let [Expr::Operand(own, _), Expr::Not(other)] = &arguments[..]
                    && let Expr::Operand(other, _) = **other
                    && self.instruction.register(*own) == self.instruction.register(other)
                {
                    let holds = how != Assign::And;
                    return Some((self.code.word(255 * u32::from(holds)), self.code.truth(holds)));
                }
                let (a, b) = (self.logic(&arguments[0])?, self.logic(&arguments[1])?);
                Some((how.apply(a.0, b.0), how.apply(a.1, b.1)))
            }
            _ => None,
        }
    }

    /// `bits` is the width of the register that takes the result.
    pub(super) fn evaluate(&mut self, expr: &Expr, bits: u32) -> Option<Term<'c>> {
        Some(match *expr {
            Expr::Operand(index, "h") => self.operand(index)?.lshr(16).zx(16),
            Expr::Operand(index, "l") => self.operand(index)?.zx(16),
            Expr::Operand(index, _) => self.operand(index)?,
            Expr::Number(number) => self.code.word(number),
            Expr::Name("r29") => self.cell(Cell::general(SP), false)?,
            Expr::Not(ref inner) => !self.evaluate(inner, bits)?,
            Expr::Negative(ref inner) => -self.evaluate(inner, bits)?,
            Expr::Call(ref call) => self.call(call, bits, None, Assign::Set)?[0],
            Expr::Name(_) | Expr::Memory(_) => return None,
        })
    }

    fn kind(&self, argument: &Expr) -> char {
        let Expr::Operand(index, suffix) = *argument else { return 'I' };
        match self.instruction.register(index).map(|it| it.class) {
            _ if matches!(suffix, "h" | "l") => 'h',
            Some(Class::Pair) => 'P',
            Some(Class::Predicate) => 'p',
            Some(_) => 'R',
            None => 'I',
        }
    }

    fn call(
        &mut self,
        call: &Call,
        bits: u32,
        old: Option<Term<'c>>,
        assign: Assign,
    ) -> Option<Terms<'c>> {
        let Call { name, modifiers, ref arguments } = *call;
        match (name, &arguments[..]) {
            ("add", [Expr::Name("pc"), Expr::Operand(offset, _)]) => {
                let address = self.packet.address.wrapping_add(self.instruction.number(*offset));
                return Some(smallvec![self.host.immediate(self.instruction, address, true)]);
            }
            ("mux", [choice, yes, no]) => {
                let bit = self.logic(choice)?.1;
                return Some(smallvec![
                    bit.select(self.evaluate(yes, bits)?, self.evaluate(no, bits)?)
                ]);
            }
            _ => {}
        }
        let status = Register { class: Class::Control, number: control::USR };
        if self.instruction.opcode().implicit_reads.contains(&status) {
            self.host.note(Event::Floats);
        }
        let mut site = Site {
            code: self.code,
            name,
            modifiers,
            arguments: arguments.iter().map(|it| self.evaluate(it, bits)).collect::<Option<_>>()?,
            kinds: arguments.iter().map(|it| self.kind(it)).collect(),
            old,
            assign,
            is_conjugate: matches!(arguments.last(), Some(Expr::Operand(_, "*"))),
            bits,
            overflow: None.into(),
            predicate: None.into(),
        };
        let accumulated = |value| old.map_or(value, |old| assign.apply(old, value));
        if let Some(value) = float::plain(&site) {
            return Some(smallvec![match value.ty().is_float() {
                true if self.host.settings().exact => float::canonical(value),
                true => value.raw(),
                false => value,
            }]);
        } else if let Some(value) = plain::compute(&site) {
            return Some(smallvec![accumulated(value)]);
        } else if !SHIFTS.contains(&name) {
            return self.named_operation(&site);
        }
        (site.old, site.assign) = (None, Assign::Set);
        Some(smallvec![accumulated(self.named_operation(&site)?[0])])
    }

    fn named_operation(&mut self, site: &Site<'c>) -> Option<Terms<'c>> {
        let Site { name, modifiers, assign, is_conjugate, bits, .. } = *site;
        let results = self
            .instruction
            .writes()
            .filter(|it| matches!(it.class, Class::General | Class::Pair | Class::Predicate));
        let letters: String = results.map(|it| ["R", "P", "p"][it.class as usize]).collect();
        let (kinds, has_old, has_two) = (&site.kinds, site.old.is_some(), letters.len() > 1);
        let label = || {
            let conjugate = if is_conjugate { "_conj" } else { "" };
            let (stem, tail) = (name.replace('.', "_"), syntax::identifier(modifiers));
            format!("Q6_{letters}_{stem}{}_{kinds}{conjugate}{tail}", assign.suffix())
        };
        let passed: Terms = site.old.into_iter().chain(site.arguments.iter().copied()).collect();
        let (results, overflow) = self.host.helper(&label, &passed, &|code: &Code, passed| {
            let (old, arguments) =
                (has_old.then(|| passed[0]), passed[usize::from(has_old)..].into());
            let (kinds, overflow, predicate) = (kinds.clone(), None.into(), None.into());
            let own = Site {
                code,
                name,
                modifiers,
                arguments,
                kinds,
                old,
                assign,
                is_conjugate,
                bits,
                overflow,
                predicate,
            };
            let first = own.compute()?;
            Some((
                [first].into_iter().chain(own.predicate.get().filter(|_| has_two)).collect(),
                own.overflow.get(),
            ))
        })?;
        self.overflow = overflow.into_iter().chain(self.overflow).reduce(|a, b| a | b);
        Some(results)
    }
}
