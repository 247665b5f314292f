//! Arithmetic, comparisons and casts on scalars of any kind.

use crate::{
    Build, Builtin, Checked, Emit, Flavour, FloatCondition, Keyword, Kind, Op, Type, Value, Values,
};

/// The operands of each element of a result. A scalar serves every element. `None` if lengths differ.
pub fn by_lane(operands: &[Values]) -> Option<Vec<Values>> {
    let lanes = operands.iter().map(Values::len).max().unwrap_or(0);
    let at = |lane: usize| operands.iter().map(|it| it[lane % it.len()]).collect();
    operands
        .iter()
        .all(|it| it.len() == lanes || it.len() == 1)
        .then(|| (0..lanes).map(at).collect())
}

impl Checked<'_> {
    /// A vector's elements, or a scalar alone.
    pub fn elements(&mut self, whole: Value) -> Values {
        match self.type_of(whole).lanes() as u32 {
            1 => Values::from_slice(&[whole]),
            lanes => (0..lanes).map(|lane| self.extract(lane, whole)).collect(),
        }
    }

    /// The vector of some elements, or a lone one itself.
    pub fn whole(&mut self, elements: &[Value]) -> Option<Value> {
        let ty = self.type_of(*elements.first()?).with_lanes(elements.len().try_into().ok()?);
        Some(if ty.is_vector() { self.vector(ty, elements) } else { elements[0] })
    }

    pub fn library(&mut self, function: Builtin, operands: &[Value]) -> Value {
        let ty = self.type_of(operands[0]);
        self.builtin(ty, function, Flavour::Plain, operands[0], &operands[1..])
    }

    /// The op on a value and a constant of its type.
    pub fn by_constant(&mut self, op: Op, value: Value, bits: u128) -> Value {
        let ty = self.type_of(value);
        let is_shift = matches!(op, Op::Shl | Op::Lshr | Op::Ashr);
        let constant = self.constant(if is_shift { Type::I32 } else { ty }, bits);
        self.emit(op, &[value, constant], &[ty])[0]
    }

    pub fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        match op {
            Op::And | Op::Or | Op::Xor => self.emit(op, &[a, b], &[ty])[0],
            _ if ty.is_bool() => {
                let [a, b] = [a, b].map(|it| self.as_integer(it));
                let bit = self.binary(op, a, b);
                self.with_type(bit, Type::BOOL)
            }
            Op::Shl | Op::Lshr | Op::Ashr => {
                let count = self.resized(b, Type::I32, false);
                self.emit(op, &[a, count], &[ty])[0]
            }
            _ => self.emit(op, &[a, b], &[ty])[0],
        }
    }

    /// The integer with a scalar's bits.
    pub fn as_integer(&mut self, value: Value) -> Value {
        let ty = self.type_of(value);
        match ty.kind() {
            Kind::Int => value,
            Kind::Bool => self.zext(ty.int(), value),
            Kind::Float => self.bitcast(ty.int(), value),
            Kind::Pointer(_) => self.ptr_to_int(value),
        }
    }

    /// The scalar with an integer's bits.
    pub fn with_type(&mut self, number: Value, ty: Type) -> Value {
        match ty.kind() {
            Kind::Int => number,
            Kind::Bool => {
                let own = self.type_of(number);
                let zero = self.constant(own, 0);
                self.ne(number, zero)
            }
            Kind::Float => self.bitcast(ty, number),
            Kind::Pointer(_) => self.int_to_ptr(ty, number),
        }
    }

    /// A scalar as an integer of another width. A constant stays one.
    pub fn resized(&mut self, value: Value, to: Type, is_signed: bool) -> Value {
        let from = self.type_of(value);
        if let Some(bits) = self.function().as_constant(value) {
            return self.constant(to, if is_signed { from.signed(bits) as u128 } else { bits });
        }
        let number = self.as_integer(value);
        if is_signed && from.bits() < to.bits() {
            self.sext(to, number)
        } else {
            self.resize(to, number)
        }
    }

    /// Deals the bits of equal scalars out to others, lowest first. `None` if their numbers differ.
    pub fn regroup(&mut self, scalars: &[Value], types: &[Type]) -> Option<Values> {
        let from = scalars.first().map_or(0, |&it| self.type_of(it).bits() as usize);
        let to = types.first().map_or(0, |ty| ty.bits() as usize);
        if from * scalars.len() != to * types.len() || from * to == 0 {
            return None;
        }
        let numbers: Values = scalars.iter().map(|&it| self.as_integer(it)).collect();
        let gather = |(index, &ty): (usize, &Type)| {
            let (start, mut whole) = (index * to, None);
            for (source, &number) in
                numbers.iter().enumerate().take((start + to).div_ceil(from)).skip(start / from)
            {
                let mut piece = number;
                if source * from < start {
                    piece = self.by_constant(Op::Lshr, piece, (start - source * from) as u128);
                }
                piece = self.resized(piece, ty.int(), false);
                if source * from > start {
                    piece = self.by_constant(Op::Shl, piece, (source * from - start) as u128);
                }
                whole = Some(whole.map_or(piece, |whole| self.or(whole, piece)));
            }
            self.with_type(whole.expect("the sizes agree"), ty)
        };
        Some(types.iter().enumerate().map(gather).collect())
    }

    /// Compares integers, booleans or pointers by a predicate such as `ne` or `sge`.
    pub fn compare(&mut self, predicate: &str, mut a: Value, mut b: Value) -> Option<Value> {
        let ty = self.type_of(a);
        let is_equality = matches!(predicate, "eq" | "ne");
        if ty.is_bool() && is_equality {
            let differ = self.xor(a, b);
            return Some(if predicate == "eq" { self.not(differ) } else { differ });
        }
        if !(is_equality && ty == self.type_of(b)) {
            [a, b] = [a, b].map(|it| self.as_integer(it));
        }
        Some(match predicate {
            "eq" => self.eq(a, b),
            "ne" => self.ne(a, b),
            "ult" => self.ult(a, b),
            "ule" => self.ule(a, b),
            "ugt" => self.ult(b, a),
            "uge" => self.ule(b, a),
            "slt" => self.slt(a, b),
            "sle" => self.sle(a, b),
            "sgt" => self.slt(b, a),
            "sge" => self.sle(b, a),
            _ => return None,
        })
    }

    /// Compares by a [`FloatCondition`], or by its mirror image such as `ogt`.
    pub fn compare_floats(&mut self, predicate: &str, a: Value, b: Value) -> Option<Value> {
        Some(match FloatCondition::from_name(predicate) {
            Some(condition) => self.fcmp(condition, a, b),
            None => self.fcmp(FloatCondition::from_name(&predicate.replace('g', "l"))?, b, a),
        })
    }

    /// A vector with a new element at an index that need not be constant.
    pub fn with_element(&mut self, vector: &[Value], new: Value, index: Value) -> Values {
        let index = self.resized(index, Type::I64, false);
        let lane = |(lane, &old): (u128, &Value)| match self.function().as_constant(index) {
            Some(known) if known == lane => new,
            Some(_) => old,
            None => {
                let lane = self.constant(Type::I64, lane);
                let is_here = self.eq(index, lane);
                self.select(is_here, new, old)
            }
        };
        (0..).zip(vector).map(lane).collect()
    }
}
