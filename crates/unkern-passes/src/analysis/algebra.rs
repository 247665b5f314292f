//! Exact arithmetic on unknown integers, in which equal forms prove equal values.
//!
//! A [`Form`] is a sum of atoms with whole coefficients. An atom is an unknown in a range, a product,
//! a truth, or a form divided by a power of two and rounded down. That last says all that machine
//! words add to the integers: a low half is `x - 2^32 * floor(x / 2^32)`, and a carry is a floor.
//!
//! Every step is an identity, so the algebra is sound. It is not complete: forms that differ prove
//! nothing. Most ways of spreading a sum or a product over words do end in one form, because whole
//! multiples move out of a floor, and the same floor always gets the same answer.

use std::cell::RefCell;
use std::ops::{Add, Neg, Sub};

use dashu_int::IBig;
use dashu_int::ops::BitTest;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::{Op, Type, work};

const WORD: u32 = 32;
/// A longer factor is not multiplied out.
const MAX_FACTOR_TERMS: usize = 12;

/// Later atoms are made of earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Atom(u32);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Form {
    /// In the order of their atoms. No coefficient is zero.
    terms: Vec<(Atom, IBig)>,
    constant: IBig,
}

/// The least and the greatest value.
pub(crate) type Range = (IBig, IBig);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Unknown(u32),
    /// The form divided by two to a power of at most [`WORD`].
    Floor(Form, u32),
    /// A form that is zero or one, by a name under which logic can treat it.
    Bit(Form),
    /// A form that is not multiplied out.
    Factor(Form),
    /// In order. None is itself a product, and no bit stands twice.
    Product(SmallVec<[Atom; 4]>),
    /// A function of which nothing is known but its range.
    Applied(Op, Type, Vec<Form>),
}

pub(crate) fn power(bits: u32) -> IBig {
    IBig::ONE << bits as usize
}

impl Form {
    pub fn number(constant: impl Into<IBig>) -> Self {
        Self { terms: Vec::new(), constant: constant.into() }
    }

    fn of(atom: Atom) -> Self {
        Self { terms: vec![(atom, IBig::ONE)], constant: IBig::ZERO }
    }

    pub fn as_number(&self) -> Option<&IBig> {
        self.terms.is_empty().then_some(&self.constant)
    }

    pub fn times(&self, factor: &IBig) -> Self {
        Self::default().plus(self, factor)
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Self, factor: &IBig) -> Self {
        let scaled = |number: &IBig| if factor.is_one() { number.clone() } else { number * factor };
        self.terms.reserve(other.terms.len());
        for (atom, coefficient) in &other.terms {
            self.add_term(*atom, scaled(coefficient));
        }
        self.constant += scaled(&other.constant);
        self
    }

    fn add_term(&mut self, atom: Atom, coefficient: IBig) {
        match self.terms.binary_search_by_key(&atom, |term| term.0) {
            Ok(index) => {
                self.terms[index].1 += coefficient;
                if self.terms[index].1.is_zero() {
                    self.terms.remove(index);
                }
            }
            Err(index) if !coefficient.is_zero() => self.terms.insert(index, (atom, coefficient)),
            Err(_) => {}
        }
    }

    /// `(whole, rest)` such that the form is `whole * 2^bits + rest`, with the smallest coefficients in `rest`.
    fn split(&self, bits: u32) -> (Self, Self) {
        let (half, bits) = (power(bits) >> 1, bits as usize);
        let (mut whole, mut rest) = (Self::number(&self.constant >> bits), Self::default());
        rest.constant = &self.constant - (&whole.constant << bits);
        for (atom, coefficient) in &self.terms {
            let times = (coefficient + &half - 1) >> bits;
            rest.add_term(*atom, coefficient - (&times << bits));
            whole.add_term(*atom, times);
        }
        (whole, rest)
    }

    /// The one form that stands for all that agree with this in their low bits.
    pub fn modulo(&self, bits: u32) -> Self {
        self.split(bits).1
    }

    /// The numerator over `2^bits` whose floor is this form. `atom` is `floor(inner / 2^bits)`, and
    /// has the coefficient `sign`, which is one or minus one.
    fn over_denominator(&self, atom: Atom, sign: &IBig, inner: &Self, bits: u32) -> Self {
        let others = self.clone().plus(&Self::of(atom), &-sign);
        let mut joined = others.times(&power(bits)).plus(inner, sign);
        joined.constant += if sign.is_one() { IBig::ZERO } else { power(bits) - 1 };
        joined
    }

    fn leads_with_minus(&self) -> bool {
        self.terms.last().is_some_and(|term| term.1 < IBig::ZERO)
    }
}

impl Add<&Form> for Form {
    type Output = Form;
    fn add(self, other: &Form) -> Form {
        self.plus(other, &IBig::ONE)
    }
}

impl Sub<&Form> for Form {
    type Output = Form;
    fn sub(self, other: &Form) -> Form {
        self.plus(other, &IBig::NEG_ONE)
    }
}

impl Add<i32> for Form {
    type Output = Form;
    fn add(mut self, number: i32) -> Form {
        self.constant += number;
        self
    }
}

impl Neg for &Form {
    type Output = Form;
    fn neg(self) -> Form {
        self.times(&IBig::NEG_ONE)
    }
}

#[derive(Default)]
pub(crate) struct Algebra {
    atoms: Vec<(Kind, Range)>,
    /// What each question was first answered with.
    answers: FxHashMap<Kind, Form>,
    /// What is known of the forms that were asked about or [noted](Self::note).
    ranges: RefCell<FxHashMap<Form, Range>>,
    /// The results of all divisions by powers of two.
    pub floors: Vec<Form>,
    /// If the first two atoms are ordered, how far the second is at least above the first.
    gap: Option<IBig>,
}

impl Algebra {
    /// An algebra with two unknowns from 0 to `most`, the second at least `gap` above the first.
    pub fn with_ordered_pair(gap: u32, most: &IBig) -> (Self, [Form; 2]) {
        let mut this = Self::default();
        let pair =
            [this.unknown((IBig::ZERO, most - gap)), this.unknown((gap.into(), most.clone()))];
        this.gap = pair.iter().all(|it| it.as_number().is_none()).then(|| gap.into());
        (this, pair)
    }

    pub fn unknown(&mut self, range: Range) -> Form {
        self.intern(Kind::Unknown(self.atoms.len() as u32), |_| range)
    }

    /// The result of an op that the algebra does not look into.
    pub fn applied(&mut self, op: Op, ty: Type, operands: Vec<Form>, range: Range) -> Form {
        let operands = operands.iter().map(|operand| self.spelled_out(operand)).collect();
        self.intern(Kind::Applied(op, ty, operands), |_| range)
    }

    /// Records what such an op has been shown to give.
    pub fn define(&mut self, op: Op, ty: Type, operands: Vec<Form>, result: Form) {
        self.answers.insert(Kind::Applied(op, ty, operands), result);
    }

    fn intern(&mut self, kind: Kind, range: impl FnOnce(&Self) -> Range) -> Form {
        if let Some(known) = self.answers.get(&kind) {
            return known.clone();
        }
        work::spend(8);
        let range = range(self);
        let form = match range.0 == range.1 {
            true => Form::number(range.0),
            false => {
                self.atoms.push((kind.clone(), range));
                Form::of(Atom(self.atoms.len() as u32 - 1))
            }
        };
        self.answers.insert(kind, form.clone());
        form
    }

    fn kind(&self, atom: Atom) -> &Kind {
        &self.atoms[atom.0 as usize].0
    }

    /// Bounds on a form, from the ranges of its atoms and from what its floors are made of.
    pub fn range(&self, form: &Form) -> Range {
        let has = |kind: fn(&Kind) -> bool| form.terms.iter().any(|term| kind(self.kind(term.0)));
        if form.terms.len() <= 1 {
            return self.bounds(form, false);
        } else if let Some(known) = self.ranges.borrow().get(form) {
            return known.clone();
        }
        let mut range = self.bounds(form, false);
        if has(|kind| matches!(kind, Kind::Bit(_) | Kind::Factor(_))) {
            range = overlap(range, self.range(&self.spelled_out(form)));
        } else if has(|kind| matches!(kind, Kind::Floor(..))) {
            range = overlap(range, self.bounds(form, true));
        }
        self.ranges.borrow_mut().insert(form.clone(), range.clone());
        range
    }

    /// Records bounds that follow from how a form was made, and gives it back.
    pub fn note(&mut self, form: Form, known: Range) -> Form {
        if let [(atom, sign)] = &form.terms[..]
            && (sign * sign).is_one()
        {
            let own = times(
                &(known.0 - &form.constant, known.1 - &form.constant),
                &(sign.clone(), sign.clone()),
            );
            let range = &mut self.atoms[atom.0 as usize].1;
            *range = overlap(std::mem::take(range), own);
        } else if form.terms.len() > 1 {
            let range = overlap(self.range(&form), known);
            self.ranges.get_mut().insert(form.clone(), range.clone());
            let spelled = self.spelled_out(&form);
            if spelled != form {
                self.note(spelled, range);
            }
        }
        form
    }

    /// `a + b * factor`.
    pub fn sum(&mut self, a: Form, b: &Form, factor: &IBig) -> Form {
        let (first, second) =
            (self.range(&a), times(&self.range(b), &(factor.clone(), factor.clone())));
        self.note(a.plus(b, factor), (first.0 + second.0, first.1 + second.1))
    }

    /// With `opens`, `floor(p / 2^k)` is taken as `(p - r) / 2^k` for some `r` below `2^k`, so that
    /// `p` can cancel. All numbers here count in units of `2^-scale`.
    fn bounds(&self, form: &Form, opens: bool) -> Range {
        let mut rest = Form { terms: form.terms.clone(), constant: IBig::ZERO };
        let (mut least, mut most, mut scale) = (form.constant.clone(), form.constant.clone(), 0);
        while let Some((atom, mut coefficient)) = rest.terms.pop() {
            let (kind, (low, high)) = &self.atoms[atom.0 as usize];
            let (one, other) = match (kind, &self.gap) {
                (Kind::Floor(inner, bits), _) if opens => {
                    let lacking =
                        (*bits as usize).saturating_sub(coefficient.trailing_zeros().unwrap_or(0));
                    if lacking > 0 {
                        let others = rest.terms.iter_mut().map(|term| &mut term.1);
                        let all = others.chain([&mut least, &mut most, &mut coefficient]);
                        all.for_each(|number| *number <<= lacking);
                        scale += lacking;
                    }
                    let fraction = &coefficient >> *bits as usize;
                    for (atom, factor) in &inner.terms {
                        rest.add_term(*atom, factor * &fraction);
                    }
                    let top = &inner.constant * &fraction;
                    (&top - coefficient + fraction, top)
                }
                // The two lie in a triangle.
                (_, Some(gap)) if atom == Atom(1) => {
                    let first = rest.terms.pop().map_or(IBig::ZERO, |term| term.1);
                    let last = high * &coefficient;
                    let mut corners = [gap * &coefficient, (high - gap) * first + &last, last];
                    corners.sort();
                    let [least, _, most] = corners;
                    (least, most)
                }
                _ => (low * &coefficient, high * &coefficient),
            };
            let (lower, upper) = if one <= other { (one, other) } else { (other, one) };
            least += lower;
            most += upper;
        }
        (-(-least >> scale), most >> scale)
    }

    /// The form with each lone bit or factor written as what it names.
    pub fn spelled_out(&self, form: &Form) -> Form {
        let mut whole = Form::number(form.constant.clone());
        whole.terms.reserve(form.terms.len());
        for (atom, coefficient) in &form.terms {
            match self.kind(*atom) {
                Kind::Bit(inner) | Kind::Factor(inner) => whole = whole.plus(inner, coefficient),
                _ => whole.add_term(*atom, coefficient.clone()),
            }
        }
        whole
    }

    /// `floor(form / 2^bits)`.
    pub fn floor(&mut self, form: &Form, bits: u32) -> Form {
        let mut result = self.spelled_out(form);
        // A word at a time, as code does.
        for step in (0..bits).step_by(WORD as usize).map(|done| (bits - done).min(WORD)) {
            result = self.floor_once(&result, step);
        }
        self.floors.push(result.clone());
        result
    }

    fn floor_once(&mut self, form: &Form, bits: u32) -> Form {
        let (least, most) = self.range(form);
        let range = (least >> bits as usize, most >> bits as usize);
        let (mut whole, mut rest) = form.split(bits);
        let mut sign = IBig::ONE;
        if rest.leads_with_minus() {
            // floor(-p / m) = -floor((p - 1) / m) - 1
            let (more, flipped) = (-&rest + -1).split(bits);
            (whole, rest, sign) = (whole - &more + -1, flipped, IBig::NEG_ONE);
        }
        if range.0 == range.1 {
            // The parts know less than their sum does, and may be asked about again.
            let result = Form::number(range.0);
            if !rest.terms.is_empty() {
                self.answers
                    .insert(Kind::Floor(rest, bits), (result.clone() - &whole).times(&sign));
            }
            return result;
        }
        // floor((a + floor(p / m)) / n) = floor((a * m + p) / (m * n)), so a whole word is shifted out first.
        let short = rest.terms.iter().rev().find_map(|(atom, sign)| match self.kind(*atom) {
            Kind::Floor(inner, shift)
                if *shift < WORD && bits == WORD && (sign * sign).is_one() =>
            {
                Some((rest.over_denominator(*atom, sign, inner, *shift), *shift))
            }
            _ => None,
        });
        let part = match short {
            Some((joined, shift)) => self.floor(&joined, bits + shift),
            None => self.intern(Kind::Floor(rest.clone(), bits), |this| {
                let (least, most) = this.range(&rest);
                (least >> bits as usize, most >> bits as usize)
            }),
        };
        self.note(whole.plus(&part, &sign), range)
    }

    /// The low bits, as an unsigned number.
    pub fn unsigned(&mut self, form: &Form, bits: u32) -> Form {
        let above = self.floor(form, bits);
        let low = self.sum(form.clone(), &above, &-power(bits));
        self.note(low, (IBig::ZERO, power(bits) - 1))
    }

    /// The low bits, as a signed number.
    pub fn signed(&mut self, form: &Form, bits: u32) -> Form {
        let half = Form::number(power(bits - 1));
        let raised = self.sum(form.clone(), &half, &IBig::ONE);
        let low = self.unsigned(&raised, bits);
        self.sum(low, &half, &IBig::NEG_ONE)
    }

    /// A name for a form that is known to be zero or one.
    pub fn bit(&mut self, form: Form) -> Form {
        match self.range(&form) {
            (least, _) if least > IBig::ZERO => Form::number(1),
            (_, most) if most < IBig::ONE => Form::number(0),
            _ if form.leads_with_minus() => -&self.bit(-&form + 1) + 1,
            _ => {
                let form = self.note(self.spelled_out(&form), (IBig::ZERO, IBig::ONE));
                self.intern(Kind::Bit(form), |_| (IBig::ZERO, IBig::ONE))
            }
        }
    }

    /// Whether `a < b`, for numbers that are less than `2^bits` apart.
    pub fn less(&mut self, a: Form, b: &Form, bits: u32) -> Form {
        let difference = self.sum(a, b, &IBig::NEG_ONE);
        let borrow = self.floor(&difference, bits);
        self.bit(-&borrow)
    }

    /// Whether the low bits of a form are all zero.
    pub fn is_zero(&mut self, form: &Form, bits: u32) -> Form {
        let mut form = form.modulo(bits);
        if let Some(number) = form.as_number() {
            return Form::number(number.is_zero());
        } else if form.terms.len() <= MAX_FACTOR_TERMS && self.is_logic(&form) {
            let bit = self.factors(form.terms[0].0)[0];
            let [no, yes] = [false, true].map(|truth| {
                let given = self.given(&form, bit, truth);
                self.is_zero(&given, bits)
            });
            return self.product(&Form::of(bit), &(yes - &no)) + &no;
        } else if self.spelled_out(&form).modulo(bits).leads_with_minus() {
            form = -&form;
        }
        let number = self.unsigned(&form, bits);
        self.less(number, &Form::number(1), bits)
    }

    fn factors(&self, atom: Atom) -> SmallVec<[Atom; 4]> {
        if let Kind::Product(all) = self.kind(atom) {
            all.clone()
        } else {
            [atom].into_iter().collect()
        }
    }

    /// Whether only bits decide a form.
    fn is_logic(&self, form: &Form) -> bool {
        let mut atoms = form.terms.iter().flat_map(|term| self.factors(term.0));
        atoms.all(|atom| matches!(self.kind(atom), Kind::Bit(_)))
    }

    fn given(&mut self, form: &Form, bit: Atom, truth: bool) -> Form {
        let mut result = Form::number(form.constant.clone());
        for (atom, coefficient) in &form.terms {
            let mut factors = self.factors(*atom);
            if truth || !factors.contains(&bit) {
                factors.retain(|factor| *factor != bit);
                result = result.plus(&self.monomial(factors), coefficient);
            }
        }
        result
    }

    fn monomial(&mut self, mut factors: SmallVec<[Atom; 4]>) -> Form {
        factors.sort_unstable();
        factors.dedup_by(|a, b| a == b && matches!(self.kind(*a), Kind::Bit(_)));
        match factors[..] {
            [] => Form::number(1),
            [only] => Form::of(only),
            _ => self.intern(Kind::Product(factors.clone()), |this| {
                let ranges = factors.iter().map(|atom| &this.atoms[atom.0 as usize].1);
                ranges.fold((IBig::ONE, IBig::ONE), |all, range| times(&all, range))
            }),
        }
    }

    /// The same number as one atom, whose parts a product leaves alone. It lies within `known`.
    pub fn factor(&mut self, form: Form, known: Option<Range>) -> Form {
        let form = self.spelled_out(&form);
        match &form.terms[..] {
            [] => form,
            [(_, coefficient)] if coefficient.is_one() && form.constant.is_zero() => form,
            _ => self.intern(Kind::Factor(form.clone()), |this| {
                known.into_iter().fold(this.range(&form), overlap)
            }),
        }
    }

    pub fn product(&mut self, a: &Form, b: &Form) -> Form {
        if let Some((number, other)) =
            [(a, b), (b, a)].into_iter().find_map(|(x, y)| Some((x.as_number()?, y)))
        {
            return self.sum(Form::default(), other, number);
        }
        let range = times(&self.range(a), &self.range(b));
        let [a, b] = [a, b].map(|it| match it.terms.len() > MAX_FACTOR_TERMS {
            true => self.factor(it.clone(), None),
            false => it.clone(),
        });
        let mut sum = a.times(&b.constant);
        for (second, by) in &b.terms {
            sum.add_term(*second, by * &a.constant);
            for (first, times) in &a.terms {
                let factors = self.factors(*first).into_iter().chain(self.factors(*second));
                sum = sum.plus(&self.monomial(factors.collect()), &(by * times));
            }
        }
        self.note(sum, range)
    }

    /// Whether two forms agree in their low bits.
    pub fn are_congruent(&self, a: &Form, b: &Form, bits: u32) -> bool {
        self.spelled_out(&(a.clone() - b)).modulo(bits) == Form::default()
    }

    /// `(m, c, k)`, if a form is `floor((m * of + c) / 2^k)`. `of` must be an atom or its negative,
    /// plus a constant.
    pub fn as_fraction(&self, form: &Form, of: &Form) -> Option<(IBig, IBig, u32)> {
        let [(x, direction)] = &of.terms[..] else { return None };
        let (x, mut form, mut bits) = (*x, form.clone(), 0);
        while let Some((atom, sign)) = form.terms.last().filter(|term| term.0 != x).cloned() {
            let Kind::Floor(inner, shift) = self.kind(atom) else { return None };
            (sign.is_one() || sign == IBig::NEG_ONE).then_some(())?;
            form = form.over_denominator(atom, &sign, inner, *shift);
            bits += shift;
        }
        let [(_, slope)] = &form.terms[..] else { return None };
        let slope = Some(slope * direction).filter(|_| (direction * direction).is_one())?;
        Some((slope.clone(), &form.constant - slope * &of.constant, bits))
    }
}

fn overlap(a: Range, b: Range) -> Range {
    (a.0.max(b.0), a.1.min(b.1))
}

fn times(a: &Range, b: &Range) -> Range {
    if b.0 == b.1 {
        let (first, second) = (&a.0 * &b.0, &a.1 * &b.0);
        return if first <= second { (first, second) } else { (second, first) };
    }
    let mut ends = [&a.0 * &b.0, &a.0 * &b.1, &a.1 * &b.0, &a.1 * &b.1];
    ends.sort();
    let [least, _, _, most] = ends;
    (least, most)
}

/// The number of bits that tell apart the numbers of a range that has no negative one.
pub(crate) fn differing_bits((least, most): &Range) -> u32 {
    (least ^ most).bit_len() as u32
}
