//! HVX. Its registers are arrays of bytes in memory, and each operation is a loop over their lanes.
//!
//! A vector predicate has a byte for each of its bits, which is 0 or 255.

mod arithmetic;
mod lanes;
mod permute;

use smallvec::{SmallVec, smallvec};
use unkern_ir::{Build, Emit};

use super::code::{Code, Term};
use super::syntax::{self, Assign, Expr, Memory, Statement};
use super::{Lifter, Terms, dsp::lane_type};
use crate::{Access, Class, Register};
use lanes::{Form, Operation, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Buffer {
    Vector(u8),
    Predicate(u8),
    /// Holds a result until the packet ends.
    Spare(u8),
}

impl Buffer {
    /// More than a packet can need.
    pub const SPARES: u8 = 16;
    pub const COUNT: usize = 36 + Self::SPARES as usize;

    pub fn index(self) -> usize {
        match self {
            Self::Vector(number) => number,
            Self::Predicate(number) => 32 + number,
            Self::Spare(number) => 36 + number,
        }
        .into()
    }

    fn of(register: Register) -> Self {
        match register.class {
            Class::VectorPredicate => Self::Predicate(register.number),
            Class::Gathered => Self::Spare(Self::SPARES - 1),
            _ => Self::Vector(register.number),
        }
    }
}

/// A result that is not yet in its register.
struct Staged<'c> {
    register: Buffer,
    spare: Buffer,
    when: Option<Term<'c>>,
    /// Whether the rest of the packet reads the new value.
    is_forwarded: bool,
    is_kept: bool,
}

#[derive(Default)]
pub(super) struct Pending<'c>(Vec<Staged<'c>>);

pub(super) fn is_vector(class: Class) -> bool {
    use Class::*;
    matches!(class, Vector | VectorPair | VectorQuad | VectorPredicate | Gathered)
}

fn copy(to: Term, from: Term, bytes: u32) {
    let mut builder = to.code.builder();
    let bytes = builder.constant(unkern_ir::Type::I64, bytes.into());
    builder.copy_memory(1, to.value, from.value, bytes);
}

impl<'c> Lifter<'_, 'c> {
    fn bytes(&self) -> u32 {
        self.host.settings().vector_bytes
    }

    fn source(&mut self, register: Buffer, is_new: bool) -> Term<'c> {
        let staged = self
            .vectors
            .0
            .iter()
            .rfind(|it| it.register == register && (it.is_forwarded || is_new));
        self.host.buffer(staged.map_or(register, |it| it.spare))
    }

    pub(super) fn pointers(&mut self, register: Register) -> Terms<'c> {
        register.parts().map(|part| self.source(Buffer::of(part), false)).collect()
    }

    /// Where the instruction puts a result. That is the register itself if nothing needs its old value.
    fn destination(&mut self, register: Buffer, works_in_place: bool) -> Term<'c> {
        let own = self.instruction;
        let is_it = |it: Register| {
            is_vector(it.class) && it.parts().any(|part| Buffer::of(part) == register)
        };
        let is_needed =
            self.packet.instructions.iter().any(|other| match std::ptr::eq(other, own) {
                true => !works_in_place && own.reads().any(is_it),
                false => other.reads().chain(other.writes()).any(is_it),
            });
        let is_forwarded = own.entry.is_temporary || own.opcode().syntax.contains(".cur");
        if !is_needed && !own.entry.is_temporary {
            return self.host.buffer(register);
        }
        let spare = Buffer::Spare(self.vectors.0.len() as u8);
        let pointer = self.host.buffer(spare);
        if self.when.is_some() {
            copy(pointer, self.source(register, true), self.bytes());
        }
        self.vectors.0.push(Staged {
            register,
            spare,
            when: self.when,
            is_forwarded,
            is_kept: !own.entry.is_temporary,
        });
        pointer
    }

    pub(super) fn commit_vectors(&mut self) {
        for staged in std::mem::take(&mut self.vectors.0).iter().filter(|it| it.is_kept) {
            let (to, from, bytes) =
                (self.host.buffer(staged.register), self.host.buffer(staged.spare), self.bytes());
            self.code.when(staged.when, || copy(to, from, bytes));
        }
    }

    fn vector_address(&mut self, place: &Memory) -> Option<Term<'c>> {
        let address = self.address(place, self.bytes())?;
        Some(
            if place.name == "vmem" { address & -i64::from(self.bytes()) } else { address }
                .pointer(),
        )
    }

    /// The vector predicate in an `if`, and whether it is negated.
    fn lane_mask(&mut self) -> Option<(Term<'c>, bool)> {
        let predicate = self
            .instruction
            .predicate()
            .filter(|it| it.register.class == Class::VectorPredicate)?;
        Some((self.pointers(predicate.register)[0], predicate.is_negated))
    }

    pub(super) fn vector_statement(&mut self, statement: &Statement) -> Option<()> {
        let (code, bytes, instruction) = (self.code, self.bytes(), self.instruction);
        let buffer = |index| {
            instruction.register(index).filter(|it| it.class == Class::Vector).map(Buffer::of)
        };
        let (to, from) = match (&statement.targets[..], &statement.value) {
            ([], Expr::Memory(place)) => return self.vector_address(place).map(drop),
            ([Expr::Operand(target, _)], Expr::Memory(place)) => {
                let from = self.vector_address(place)?;
                (self.destination(buffer(*target)?, true), from)
            }
            ([Expr::Memory(place)], Expr::Operand(source, suffix)) => {
                let from = self.source(buffer(*source)?, *suffix == "new");
                (self.vector_address(place)?, from)
            }
            ([Expr::Operand(target, "" | "tmp")], Expr::Operand(source, "")) => {
                let from = self.source(buffer(*source)?, false);
                (self.destination(buffer(*target)?, true), from)
            }
            _ => return self.vector_operation(statement),
        };
        let Some((mask, is_negated)) = self.lane_mask() else {
            code.when(self.when, || copy(to, from, bytes));
            return Some(());
        };
        let name = || format!("Q6_vmem_Q{}RIV", if is_negated { "n" } else { "" });
        let done = self.host.helper(&name, &[mask, to, from], &|code: &Code, it| {
            code.each(bytes, |index| {
                let bit = it[0].moved(index).load(8, None);
                let is_stored = if is_negated { bit.eq(0) } else { bit.ne(0) };
                it[1].moved(index).store(it[2].moved(index).load(8, None), Some(is_stored));
            });
            Some((smallvec![], None))
        });
        done.map(drop)
    }

    /// How an operand looks to an operation. `None` for a kind of lane that has no semantics.
    fn form(&self, expr: &Expr) -> Option<(Form, Option<usize>)> {
        let (index, suffix) = match *expr {
            Expr::Not(ref inner) => {
                return self
                    .form(inner)
                    .map(|(form, index)| (Form { is_negated: true, ..form }, index));
            }
            Expr::Call(ref call) if call.name == "vclb" => return self.form(&call.arguments[0]),
            Expr::Operand(index, suffix) => (index, if suffix == "tmp" { "" } else { suffix }),
            _ => return None,
        };
        let (bits, is_signed) = if suffix.is_empty() { (8, false) } else { lane_type(suffix)? };
        let letter = match self.instruction.register(index).map(|it| it.class) {
            Some(Class::Vector) => 'V',
            Some(Class::VectorPair) => 'W',
            Some(Class::VectorPredicate) => 'Q',
            Some(Class::General) => 'R',
            Some(Class::Pair) => 'P',
            Some(_) => return None,
            None => 'I',
        };
        Some((Form { letter, suffix, bits, is_signed, is_negated: false }, Some(index)))
    }

    fn vector_operation(&mut self, statement: &Statement) -> Option<()> {
        let (instruction, bytes, code) = (self.instruction, self.bytes(), self.code);
        let (name, modifiers, arguments) = match &statement.value {
            Expr::Call(call) if matches!(call.arguments[0], Expr::Call(_)) => {
                ("vaddclb", "", &call.arguments[..])
            }
            Expr::Call(call) => (call.name, call.modifiers, &call.arguments[..]),
            lone => ("condacc", "", std::slice::from_ref(lone)),
        };
        let arguments = arguments.iter().filter(|it| !matches!(it, Expr::Number(_)));
        let inputs: SmallVec<[_; 4]> = arguments.map(|it| self.form(it)).collect::<Option<_>>()?;
        let mut outputs: SmallVec<[_; 2]> =
            statement.targets.iter().map(|it| self.form(it)).collect::<Option<_>>()?;
        let is_tied = |index: Option<usize>| {
            index
                .and_then(|it| instruction.operands().nth(it))
                .is_some_and(|it| it.access == Access::Both)
        };
        let has_old = outputs
            .first()
            .is_some_and(|it| is_tied(it.1) && !inputs.iter().any(|input| input.1 == it.1));
        outputs.extend(
            inputs
                .iter()
                .filter(|it| {
                    is_tied(it.1)
                        && !statement.targets.iter().any(
                            |own| matches!(own, Expr::Operand(index, _) if Some(*index) == it.1),
                        )
                })
                .copied(),
        );
        let mask = self.lane_mask();
        let operation = Operation {
            name,
            modifiers,
            assign: statement.assign,
            outputs: outputs.iter().map(|it| it.0).collect(),
            inputs: inputs.iter().map(|it| it.0).collect(),
            has_old,
            mask: mask.map(|it| it.1),
            bytes,
        };
        operation.is_known().then_some(())?;
        let mut read = Terms::new();
        for index in outputs[..usize::from(has_old)].iter().chain(&inputs).filter_map(|it| it.1) {
            match instruction.register(index).filter(|it| is_vector(it.class)) {
                Some(register) => read.extend(self.pointers(register)),
                None => read.push(self.operand(index)?),
            }
        }
        read.extend(mask.map(|it| it.0));
        let written = outputs
            .iter()
            .filter_map(|it| instruction.register(it.1?))
            .filter(|it| is_vector(it.class));
        let mut passed: Terms = written
            .flat_map(Register::parts)
            .map(|it| self.destination(Buffer::of(it), operation.works_in_place()))
            .collect();
        passed.extend(read);
        let (host, mut results) = (&mut *self.host, None);
        code.when(self.when, || {
            results = host.helper(&|| operation.label(), &passed, &|code: &Code, passed| {
                Some((operation.build(code, passed)?.into_iter().collect(), None))
            });
        });
        results?.0.first().map_or(Some(()), |&scalar| self.set_operand(0, scalar))
    }
}

impl Operation {
    /// As Qualcomm names its intrinsics, such as `Q6_Vh_vadd_VhVh_sat`.
    fn label(&self) -> String {
        let spell = |forms: &[Form]| -> String {
            forms
                .iter()
                .map(|it| {
                    format!("{}{}{}", it.letter, if it.is_negated { "n" } else { "" }, it.suffix)
                })
                .collect()
        };
        let mask = self.mask.map_or("", |is_negated| if is_negated { "Qn" } else { "Q" });
        let (name, tail) = (self.name.replace('.', "_"), syntax::identifier(self.modifiers));
        let name = if self.assign == Assign::Sub {
            "condnac".to_owned()
        } else if self.mask.is_some() {
            name
        } else {
            name + self.assign.suffix()
        };
        format!("Q6_{}_{name}_{mask}{}{tail}", spell(&self.outputs), spell(&self.inputs))
    }

    /// Whether each lane of the result needs only the same bytes of the operands.
    fn works_in_place(&self) -> bool {
        let is_alike =
            |it: &Form| !it.is_array() || (it.letter != 'W' && it.bits == self.outputs[0].bits);
        self.outputs.len() == 1
            && self.outputs.iter().chain(&self.inputs).all(is_alike)
            && arithmetic::is_lanewise(self.name)
    }

    fn is_known(&self) -> bool {
        let unknown = ["v6mpy", "vfmv", "zextract", "vscatter", "vhist", "vwhist128", "vwhist256"];
        let has_wide_weights = self.name == "vrmpy" && self.inputs[1].letter == 'P';
        !self.outputs.is_empty()
            && !unknown.contains(&self.name)
            && !has_wide_weights
            && (self.name != "condacc" || self.mask.is_some())
    }

    /// Gives the scalar result, if there is one.
    fn build<'h>(&self, code: &'h Code, passed: &[Term<'h>]) -> Option<Option<Term<'h>>> {
        let mut passed = passed.iter().copied();
        let mut take = |form: &Form| Source {
            form: *form,
            parts: passed.by_ref().take(form.parts()).collect(),
        };
        let outputs: Vec<Source> =
            self.outputs.iter().filter(|it| it.is_array()).map(&mut take).collect();
        let old = self.outputs.first().filter(|_| self.has_old).map(&mut take);
        let inputs: Vec<Source> = self.inputs.iter().map(&mut take).collect();
        let lanes = lanes::Lanes::new(self, code, outputs, old, inputs, passed.next());
        if self.name == "vextract" {
            return Some(Some(lanes.extract()));
        }
        permute::build(&lanes).or_else(|| arithmetic::build(&lanes)).map(|()| None)
    }
}
