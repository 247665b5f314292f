//! Evaluates pure ops on the forms of the [`Algebra`], so that one run covers all operands.
//!
//! A value's form need only be right in the value's own bits. Floats and pointers are their bits.

use dashu_int::IBig;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::work::recurse;
use unkern_ir::{Bits, Def, Inst, Op, Type, Value};

use super::algebra::{Algebra, Form, Range, differing_bits, power};
use crate::edit::Editor;

const WORD: u32 = 32;

type Operands = SmallVec<[(Type, Form); 2]>;

pub(crate) struct Symbolic<'a> {
    editor: &'a Editor<'a>,
    pub algebra: Algebra,
    pub known: FxHashMap<Value, Form>,
    /// What stands for the values that are not looked into. It outlasts `known`.
    leaves: FxHashMap<Value, Form>,
    /// The result of an op of this type, on operands of these types and forms.
    computed: FxHashMap<(Op, Type, Operands), Form>,
    /// Whether products and choices are taken word by word, and not multiplied out. That keeps the
    /// forms of a long computation short, and gives up the distributive law.
    pub is_wordwise: bool,
    /// How many ops deep a value is followed before it counts as unknown.
    pub reach: u32,
}

/// All that some bits can hold.
pub(crate) fn any(bits: u32) -> Range {
    (IBig::ZERO, power(bits) - 1)
}

impl<'a> Symbolic<'a> {
    pub fn new(editor: &'a Editor<'a>, algebra: Algebra) -> Self {
        Self {
            editor,
            algebra,
            known: FxHashMap::default(),
            leaves: FxHashMap::default(),
            computed: FxHashMap::default(),
            is_wordwise: false,
            reach: u32::MAX,
        }
    }

    pub fn of(&mut self, value: Value) -> Form {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let function = &*self.editor.function;
        match function.def(value) {
            Def::Constant(bits) => return Form::number(bits),
            Def::Result(inst, _) if function.insts[inst].op.is_pure() && self.reach > 0 => {
                self.reach -= 1;
                recurse(|| self.compute(inst));
                self.reach += 1;
            }
            _ => {
                let unknown =
                    self.leaves.get(&value).cloned().unwrap_or_else(|| self.unknown(value));
                self.leaves.insert(value, unknown.clone());
                self.known.insert(value, unknown);
            }
        }
        self.known[&value].clone()
    }

    /// Any bits that a value can have.
    pub fn unknown(&mut self, value: Value) -> Form {
        let (least, most) = self.range_of(value);
        let zeros = most.trailing_zeros().unwrap_or(0);
        self.named(value, |algebra| algebra.unknown((least, most >> zeros)))
            .times(&power(zeros as u32))
    }

    fn range_of(&self, value: Value) -> Range {
        match self.editor.ty(value) {
            ty if ty.is_int() && !ty.is_vector() => {
                (IBig::ZERO, self.editor.possible(value).into())
            }
            ty => any(ty.bits()),
        }
    }

    fn named(&mut self, value: Value, make: impl FnOnce(&mut Algebra) -> Form) -> Form {
        let form = make(&mut self.algebra);
        if self.editor.ty(value) == Type::BOOL { self.algebra.bit(form) } else { form }
    }

    pub fn unsigned(&mut self, value: Value) -> Form {
        let (form, ty) = (self.of(value), self.editor.ty(value));
        if ty == Type::BOOL { form } else { self.algebra.unsigned(&form, ty.bits()) }
    }

    pub fn signed(&mut self, value: Value) -> Form {
        let (form, ty) = (self.of(value), self.editor.ty(value));
        if ty == Type::BOOL { -&form } else { self.algebra.signed(&form, ty.bits()) }
    }

    /// The form by which an op that is not looked into knows its operand.
    pub fn key(&mut self, value: Value) -> Form {
        let form = self.of(value);
        self.algebra.spelled_out(&form).modulo(self.editor.ty(value).bits())
    }

    /// Gives the results of a pure instruction their forms, from what its operands have now.
    pub fn compute(&mut self, inst: Inst) {
        let function = &*self.editor.function;
        let data = &function.insts[inst];
        let is_scalar =
            data.args.iter().chain(&data.results).all(|&it| !function.ty(it).is_vector());
        if let ([result], true) = (&data.results[..], is_scalar)
            && let Some(form) = self.meaning(data.op, function.ty(*result), &data.args)
        {
            self.known.insert(*result, form);
            return;
        }
        let mut operands: Vec<Form> = data.args.iter().map(|&arg| self.key(arg)).collect();
        let numbers: Option<Vec<Bits>> =
            operands.iter().map(|it| it.as_number()?.try_into().ok()).collect();
        let types = function.types(&data.results);
        let folded = numbers.filter(|_| is_scalar).and_then(|it| {
            function.floats.scalar(data.op, &function.types(&data.args), &types, &it)
        });
        if data.op.info().commutative {
            operands[..2].sort();
        }
        operands.extend(data.args.iter().map(|&arg| Form::number(function.ty(arg).bits())));
        for (index, &result) in data.results.iter().enumerate() {
            let (op, ty) = (data.op, types[index]);
            let operands = operands.iter().cloned().chain([Form::number(index)]).collect();
            // What is known of this value's bits may rest on its operands' being the IR's own.
            let range = if data.args.is_empty() { self.range_of(result) } else { any(ty.bits()) };
            let form = match folded {
                Some(bits) => Form::number(bits[index]),
                None => self.named(result, |algebra| algebra.applied(op, ty, operands, range)),
            };
            self.known.insert(result, form);
        }
    }

    /// As [`Self::compute`], for code that is run many times on much the same operands.
    pub fn compute_again(&mut self, inst: Inst) {
        let function = &*self.editor.function;
        let data = &function.insts[inst];
        let (&[result], [_, ..]) = (&data.results[..], &data.args[..]) else {
            return self.compute(inst);
        };
        let operands = data.args.iter().map(|&arg| (function.ty(arg), self.of(arg))).collect();
        let question = (data.op, function.ty(result), operands);
        if let Some(answer) = self.computed.get(&question) {
            self.known.insert(result, answer.clone());
        } else {
            self.compute(inst);
            self.computed.insert(question, self.known[&result].clone());
        }
    }

    fn meaning(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Form> {
        let (&a, b) = (args.first()?, args.get(1).copied().unwrap_or(args[0]));
        let (bits, from) = (ty.bits(), self.editor.ty(a).bits());
        let count = |this: &mut Self, value| {
            u32::try_from(this.key(value).as_number()?).ok().map(|count| count % bits)
        };
        Some(match op {
            Op::Bitcast | Op::Trunc | Op::IntToPtr | Op::PtrToInt => self.of(a),
            Op::Zext if from > 1 => self.unsigned(a),
            Op::Zext => self.of(a),
            Op::Sext => self.signed(a),
            Op::Add | Op::PtrAdd | Op::Sub => {
                let [a, b] = [a, b].map(|it| self.of(it));
                self.algebra.sum(a, &b, &IBig::from(if op == Op::Sub { -1 } else { 1 }))
            }
            Op::Not if ty == Type::BOOL => -&self.of(a) + 1,
            Op::Not => -&self.of(a) + -1,
            Op::Join => {
                let (low, high) = (self.unsigned(a), self.of(b));
                self.algebra.sum(low, &high, &power(from))
            }
            Op::High => {
                let whole = self.of(a);
                self.algebra.floor(&whole, bits)
            }
            Op::Shl => self.of(a).times(&power(count(self, b)?)),
            Op::Lshr | Op::Ashr => {
                let count = count(self, b)?;
                let whole = if op == Op::Lshr { self.unsigned(a) } else { self.signed(a) };
                self.algebra.floor(&whole, count)
            }
            Op::FunnelRight => {
                let count = count(self, args[2])?;
                let pair = self.unsigned(b).plus(&self.unsigned(a), &power(bits));
                self.algebra.floor(&pair, count)
            }
            Op::Mul => {
                let [a, b] = [a, b].map(|it| self.of(it));
                self.product(&a, &b, bits)
            }
            Op::UmulHigh | Op::SmulHigh => self.high_product(op == Op::SmulHigh, a, b)?,
            Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem => self.division(op, a, b)?,
            Op::And | Op::Or | Op::Xor if ty == Type::BOOL => self.logic(op, a, b),
            Op::And | Op::Or | Op::Xor => self.bitwise(op, a, b)?,
            Op::Eq | Op::Ne => {
                let difference = self.of(a) - &self.of(b);
                let is_equal = self.algebra.is_zero(&difference, from);
                if op == Op::Eq { is_equal } else { -&is_equal + 1 }
            }
            Op::Ult | Op::Slt => self.less(op == Op::Slt, a, b),
            Op::Ule | Op::Sle => -&self.less(op == Op::Sle, b, a) + 1,
            Op::Select => {
                let [condition, yes, no] = [a, b, args[2]].map(|it| self.of(it));
                self.choose(&condition, yes, no, ty)
            }
            Op::Umin | Op::Umax | Op::Smin | Op::Smax => {
                // One order of the operands, so that both give one form.
                let (a, b) = if self.key(a) <= self.key(b) { (a, b) } else { (b, a) };
                let is_less = self.less(matches!(op, Op::Smin | Op::Smax), a, b);
                let sides = if matches!(op, Op::Umin | Op::Smin) { [a, b] } else { [b, a] };
                let [yes, no] = sides.map(|it| self.of(it));
                self.choose(&is_less, yes, no, ty)
            }
            Op::Abs => self.sign_and_magnitude(a)?.1,
            // Only the number counts, not its type.
            Op::Uitof | Op::Sitof => {
                let number = if op == Op::Uitof { self.unsigned(a) } else { self.signed(a) };
                number.as_number().is_none().then_some(())?;
                self.algebra.applied(Op::Sitof, ty, vec![number], any(bits))
            }
            Op::Fabs if self.is_converted_magnitude(a) => self.of(a),
            _ => return None,
        })
    }

    fn is_converted_magnitude(&mut self, float: Value) -> bool {
        self.editor.unary(Op::Uitof, float).is_some()
            || self.editor.unary(Op::Sitof, float).is_some_and(|number| {
                self.sign_and_magnitude(number).is_some_and(|(is_negative, _)| !is_negative)
            })
    }

    /// `None` if the sign is not known.
    pub fn sign_and_magnitude(&mut self, value: Value) -> Option<(bool, Form)> {
        let number = self.signed(value);
        match self.algebra.range(&number) {
            (least, _) if least >= IBig::ZERO => Some((false, number)),
            (_, most) => (most < IBig::ZERO).then(|| (true, -&number)),
        }
    }

    fn less(&mut self, is_signed: bool, a: Value, b: Value) -> Form {
        let bits = self.editor.ty(a).bits();
        let [a, b] = [a, b].map(|it| if is_signed { self.signed(it) } else { self.unsigned(it) });
        self.algebra.less(a, &b, bits)
    }

    /// The words of a number, from the lowest.
    fn words(&mut self, form: &Form, bits: u32) -> Vec<Form> {
        let word = |done| {
            let above = if done == 0 { form.clone() } else { self.algebra.floor(form, done) };
            self.algebra.unsigned(&above, (bits - done).min(WORD))
        };
        (0..bits).step_by(WORD as usize).map(word).collect()
    }

    /// The product of the low bits of two forms. It is whole if `is_wordwise`.
    fn product(&mut self, a: &Form, b: &Form, bits: u32) -> Form {
        if !self.is_wordwise {
            return self.algebra.product(a, b);
        }
        let [a, b] = [a, b].map(|it| self.words(it, bits));
        let mut sum = Form::default();
        for (i, j) in (0..a.len()).flat_map(|i| (0..b.len()).map(move |j| (i, j))) {
            let is_scaled = a[i].as_number().or(b[j].as_number()).is_some();
            let [x, y] = [&a[i], &b[j]].map(|word| match is_scaled {
                true => word.clone(),
                false => self.as_factor(word),
            });
            let part = self.algebra.product(&x, &y);
            sum = self.algebra.sum(sum, &part, &power(WORD * (i + j) as u32));
        }
        sum
    }

    /// A word that has its top bit is named by its signed value, whose products are the smaller.
    fn as_factor(&mut self, word: &Form) -> Form {
        if self.algebra.range(word).0 < power(WORD - 1) {
            return self.algebra.factor(word.clone(), Some(any(WORD)));
        }
        let (whole, negative) = (Form::number(power(WORD)), (-power(WORD - 1), IBig::NEG_ONE));
        self.algebra.factor(word.clone() - &whole, Some(negative)) + &whole
    }

    fn high_product(&mut self, is_signed: bool, a: Value, b: Value) -> Option<Form> {
        let bits = self.editor.ty(a).bits();
        let [x, y] = [a, b].map(|it| self.unsigned(it));
        let whole = self.product(&x, &y, bits);
        let mut high = self.algebra.floor(&whole, bits);
        // A negative factor is 2^bits less than its bits say.
        for (factor, other) in [(a, &y), (b, &x)].into_iter().filter(|_| is_signed) {
            if self.sign_and_magnitude(factor)?.0 {
                high = high - other;
            }
        }
        Some(high)
    }

    fn division(&mut self, op: Op, a: Value, b: Value) -> Option<Form> {
        let mut parts = |value| match op {
            Op::Sdiv | Op::Srem => self.sign_and_magnitude(value),
            _ => Some((false, self.unsigned(value))),
        };
        let ((a_is_negative, a), (b_is_negative, b)) = (parts(a)?, parts(b)?);
        let most = self.algebra.range(&a).1 / self.algebra.range(&b).0.max(IBig::ONE);
        let quotient = self.algebra.applied(
            Op::Udiv,
            Type::I64,
            vec![a.clone(), b.clone()],
            (IBig::ZERO, most),
        );
        let (size, is_negative) = match op {
            Op::Udiv | Op::Sdiv => (quotient, a_is_negative != b_is_negative),
            _ => (a - &self.algebra.product(&quotient, &b), a_is_negative),
        };
        Some(if is_negative { -&size } else { size })
    }

    fn logic(&mut self, op: Op, a: Value, b: Value) -> Form {
        let [a, b] = [a, b].map(|it| self.of(it));
        let sum = self.algebra.sum(a.clone(), &b, &IBig::ONE);
        // The two carries of one sum never come together.
        let are_apart = self.algebra.range(&sum).1 <= IBig::ONE;
        let both = if are_apart { Form::default() } else { self.algebra.product(&a, &b) };
        Self::from_and(op, sum, &both)
    }

    /// `a op b`, from `a + b` and `a & b`.
    fn from_and(op: Op, sum: Form, both: &Form) -> Form {
        match op {
            Op::And => both.clone(),
            Op::Or => sum - both,
            _ => sum - both - both,
        }
    }

    fn bitwise(&mut self, op: Op, a: Value, b: Value) -> Option<Form> {
        let ty = self.editor.ty(a);
        let mut sides = [a, b].map(|it| self.unsigned(it));
        sides.sort();
        let [a, b] = sides;
        if let Some(mask) = a.as_number() {
            let both = self.masked(&b, mask.try_into().ok()?);
            return Some(Self::from_and(op, a + &b, &both));
        }
        // The bits above those that vary are known.
        let ranges = [&a, &b].map(|it| self.algebra.range(it));
        let lies_above = |form: &Form, other: &Range| {
            let bits = differing_bits(&(IBig::ZERO, other.1.clone()));
            form.modulo(bits) == Form::default()
        };
        if lies_above(&a, &ranges[1]) || lies_above(&b, &ranges[0]) {
            return Some(Self::from_and(op, a + &b, &Form::default()));
        }
        let is_plain = ranges.iter().all(|range| range.0 >= IBig::ZERO);
        let open = ranges.iter().map(differing_bits).max().filter(|&it| is_plain && it < ty.bits());
        let Some(open) = open else {
            return Some(self.algebra.applied(op, ty, vec![a, b], any(ty.bits())));
        };
        let [x, y] = ranges.map(|range| (range.0 >> open as usize) << open as usize);
        let top = Self::from_and(op, Form::number(&x + &y), &Form::number(&x & &y));
        let low = vec![a - &Form::number(x), b - &Form::number(y)];
        Some(self.algebra.applied(op, ty, low, any(open)) + &top)
    }

    /// `form & mask`, as the sum of its fields.
    fn masked(&mut self, form: &Form, mut mask: Bits) -> Form {
        let mut sum = Form::default();
        while mask != 0 {
            let start = mask.trailing_zeros();
            let end = start + (mask >> start).trailing_ones();
            let [from, past] = [start, end].map(|bit| self.algebra.floor(form, bit));
            sum = sum.plus(&from, &power(start)).plus(&past, &-power(end));
            mask &= Bits::MAX.checked_shl(end).unwrap_or(0);
        }
        sum
    }

    /// `condition ? yes : no`.
    pub fn choose(&mut self, condition: &Form, yes: Form, no: Form, ty: Type) -> Form {
        let pick = |this: &mut Self, yes: Form, no: Form, bits| {
            // A truth must stay exactly zero or one.
            let change = if ty == Type::BOOL { yes - &no } else { (yes - &no).modulo(bits) };
            this.algebra.product(condition, &change) + &no
        };
        if !self.is_wordwise || ty.bits() <= WORD || condition.as_number().is_some() {
            return pick(self, yes, no, ty.bits());
        }
        let [yes, no] = [yes, no].map(|it| self.words(&it, ty.bits()));
        yes.into_iter().zip(no).rev().fold(Form::default(), |above, (yes, no)| {
            let word = pick(self, yes, no, WORD);
            self.algebra.unsigned(&word, WORD).plus(&above, &power(WORD))
        })
    }
}
