//! The operands of a vector operation, lane by lane.

use smallvec::SmallVec;

use crate::semantics::code::{Code, Operand, Term};
use crate::semantics::syntax::{self, Assign};

/// How the syntax shows an operand.
#[derive(Clone, Copy)]
pub(super) struct Form {
    /// `V`, `W` for a pair, `Q`, `R`, `P` for a scalar pair, or `I`.
    pub letter: char,
    pub suffix: &'static str,
    pub bits: u32,
    pub is_signed: bool,
    pub is_negated: bool,
}

impl Form {
    pub fn is_array(self) -> bool {
        matches!(self.letter, 'V' | 'W' | 'Q')
    }

    pub fn parts(self) -> usize {
        1 + usize::from(self.letter == 'W')
    }
}

pub(super) struct Operation {
    pub name: &'static str,
    pub modifiers: &'static str,
    pub assign: Assign,
    pub outputs: SmallVec<[Form; 2]>,
    pub inputs: SmallVec<[Form; 4]>,
    /// Whether it reads its result's former value, which is none of its inputs.
    pub has_old: bool,
    /// If a vector predicate guards it, whether that is negated.
    pub mask: Option<bool>,
    pub bytes: u32,
}

/// A pointer to each of an operand's vectors, or its scalar.
#[derive(Clone)]
pub(super) struct Source<'c> {
    pub form: Form,
    pub parts: SmallVec<[Term<'c>; 2]>,
}

impl<'c> Source<'c> {
    pub fn is_pair(&self) -> bool {
        self.parts.len() == 2
    }

    pub fn scalar(&self) -> Term<'c> {
        self.parts[0]
    }

    /// The same bytes, as other lanes.
    pub fn viewed(&self, bits: u32, is_signed: bool) -> Self {
        Self { form: Form { bits, is_signed, ..self.form }, parts: self.parts.clone() }
    }

    fn place(&self, part: usize, index: impl Operand<'c>) -> Term<'c> {
        let start = self.parts[part];
        start.moved(index.term(start.code, unkern_ir::Type::I32) * i64::from(self.form.bits / 8))
    }

    /// A lane at its own width. A scalar's lanes repeat.
    pub fn narrow(&self, part: usize, index: impl Operand<'c>) -> Term<'c> {
        let (Form { bits, is_negated, .. }, own) = (self.form, self.parts[part]);
        let lane = match self.form.is_array() {
            true => self.place(part, index).load(bits, None),
            false => {
                own.lshr(index.term(own.code, unkern_ir::Type::I32) * i64::from(bits)).zx(bits)
            }
        };
        if is_negated { !lane } else { lane }
    }

    pub fn put(&self, part: usize, index: impl Operand<'c>, value: Term<'c>) {
        self.place(part, index).store(value.sx(self.form.bits), None);
    }
}

pub(super) struct Lanes<'a, 'c> {
    pub operation: &'a Operation,
    pub code: &'c Code,
    pub outputs: Vec<Source<'c>>,
    pub old: Option<Source<'c>>,
    pub inputs: Vec<Source<'c>>,
    pub mask: Option<Source<'c>>,
    /// A width in which every lane's result is exact.
    pub width: u32,
}

impl<'a, 'c> Lanes<'a, 'c> {
    pub fn new(
        operation: &'a Operation,
        code: &'c Code,
        outputs: Vec<Source<'c>>,
        old: Option<Source<'c>>,
        inputs: Vec<Source<'c>>,
        mask: Option<Term<'c>>,
    ) -> Self {
        let has_words = outputs.iter().chain(&inputs).any(|it| it.form.bits == 32);
        let may_wrap = ["vadd", "vsub", "vmpyi", "vsplat", "condacc"].contains(&operation.name)
            && operation.modifiers.is_empty();
        let is_fractional = operation.name.starts_with("vmp") && !operation.modifiers.is_empty();
        let mask = mask.zip(operation.mask).map(|(pointer, is_negated)| Source {
            form: Form { letter: 'Q', is_negated, ..outputs[0].form },
            parts: [pointer].into_iter().collect(),
        });
        let width = if (has_words && !may_wrap) || is_fractional { 64 } else { 32 };
        Self { operation, code, outputs, old, inputs, mask, width }
    }

    pub fn has(&self, modifier: &str) -> bool {
        syntax::has(self.operation.modifiers, modifier)
    }

    pub fn bytes(&self) -> i64 {
        self.operation.bytes.into()
    }

    /// The lanes in one of an operand's vectors.
    pub fn count(&self, source: &Source) -> i64 {
        self.bytes() * 8 / i64::from(source.form.bits)
    }

    pub fn get(&self, source: &Source<'c>, part: usize, index: impl Operand<'c>) -> Term<'c> {
        source.narrow(part, index).resize(self.width, source.form.is_signed)
    }

    pub fn each(&self, count: i64, body: impl FnOnce(Term<'c>)) {
        self.code.each(count as u32, body);
    }

    /// Gives each lane of each of the result's vectors a value, which is accumulated and saturated
    /// as the syntax says.
    pub fn fill_as(&self, output: &Source<'c>, lane: impl Fn(usize, Term<'c>) -> Term<'c>) {
        let Form { bits, is_signed, .. } = output.form;
        self.each(self.count(output), |index| {
            for part in 0..output.parts.len() {
                let mut value = lane(part, index);
                if let Some(old) =
                    self.old.as_ref().filter(|_| self.operation.assign != Assign::Set)
                {
                    let old = self.get(&old.viewed(bits, is_signed), part, index);
                    value = self.operation.assign.apply(old, value.sx(self.width));
                }
                output.put(
                    part,
                    index,
                    if self.has("sat") { value.clamp(bits, is_signed) } else { value },
                );
            }
        });
    }

    pub fn fill(&self, lane: impl Fn(usize, Term<'c>) -> Term<'c>) {
        self.fill_as(&self.outputs[0], lane);
    }

    /// The lane of an input that lines up with one of the result's. Where the result is a pair of
    /// wider lanes, its first vector takes the even ones.
    pub fn aligned(&self, input: usize, part: usize, index: Term<'c>) -> Term<'c> {
        let source = &self.inputs[input];
        match self.outputs[0].is_pair() && !source.is_pair() {
            true => self.get(source, 0, index * 2 + part as i64),
            false => self.get(source, part, index),
        }
    }

    pub fn extract(&self) -> Term<'c> {
        self.inputs[0]
            .viewed(32, false)
            .narrow(0, (self.inputs[1].scalar() & (self.bytes() - 1)).lshr(2))
    }
}
