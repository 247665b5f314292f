//! Turns byte offsets into the indices of array elements.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::work::recurse;
use unkern_ir::{Bits, Block, Build, Emit, Exit, Function, Op, Requirement, Value};

use super::arrays::counter_limit;
use crate::Context;
use crate::analysis::copies::Copies;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

pub(crate) fn index_elements(function: &mut Function, context: &mut Context) {
    context.is_last = true;
    let mut editor = Editor::new(function, context);
    let (zeros, swizzled) = (low_zeros(&editor), swizzled(&editor));
    let mut divider = Divider { zeros, swizzled, quotients: FxHashMap::default() };
    let strides = strides(&editor, &divider);
    for (block, inst) in editor.insts_of(|op| matches!(op, Op::PtrAdd)) {
        let (_, args) = editor.visit(inst);
        let mut offset = Linear::of(&editor, args[1]);
        let (first, constant) = editor.by_constant(Op::Add, args[1]).unwrap_or((args[1], 0));
        if divider.swizzled.contains(&first) {
            offset = Linear { constant, ..Linear::zero(offset.ty) };
            offset.add(first, 1);
        }
        if strides[args[0]] == 0 && offset.terms.is_empty() {
            continue;
        }
        let mut stride = strides[args[0]].max(1);
        let mut rest = Linear { terms: Default::default(), constant: 0, ..offset.clone() };
        if stride > 8 {
            (offset.terms, rest.terms) =
                offset.terms.iter().copied().partition(|&(term, factor)| {
                    divider.factor_of(&editor, term, factor).is_multiple_of(stride)
                });
        } else if !divider.divides(&editor, &offset, stride) {
            stride = 1;
        }
        let constant = offset.ty.signed(offset.constant);
        let within = constant.rem_euclid(stride.into());
        offset.constant = offset.ty.wrap((constant - within) as Bits);
        let mut index = divider.sum(&mut editor, &offset, stride);
        match (offset.ty.bits() <= 32).then(|| top_bits(&editor, index, block)) {
            Some(TopBits::Junk) if stride > 1 => {
                let unused = stride.trailing_zeros().into();
                let raised = editor.make_by(Op::Shl, index, unused);
                index = editor.make_by(Op::Ashr, raised, unused);
            }
            // A typed module's indices are its source's own.
            Some(TopBits::Unknown | TopBits::Junk) if editor.function.wave_size.is_some() => {
                editor.function.require(Requirement::IndicesInRange)
            }
            _ => {}
        }
        rest.constant = within as Bits;
        let (element, within) = (editor.ptr_index(stride, args[0], index), rest.build(&mut editor));
        let pointer = editor.ptr_add(element, within);
        editor.replace(editor.result(inst), pointer);
    }
    // Some rules have waited for this stage.
    editor.finish_afresh();
}

/// The offsets into local memory that are also used with three or more patterns of bits flipped. They stay
/// whole, so that all those accesses look alike.
fn swizzled(editor: &Editor) -> FxHashSet<Value> {
    let mut flips = FxHashMap::<Value, FxHashSet<Bits>>::default();
    for (_, inst) in editor.insts_of(|op| op == Op::PtrAdd) {
        let args = &editor.function.insts[inst].args;
        let first = editor.by_constant(Op::Add, args[1]).map_or(args[1], |it| it.0);
        if let Some((plain, bits)) = editor.by_constant(Op::Xor, first)
            && editor.ty(args[0]).space() == Some(unkern_ir::Space::Local)
        {
            flips.entry(plain).or_default().insert(bits);
        }
    }
    flips.into_iter().filter(|it| it.1.len() >= 3).map(|it| it.0).collect()
}

#[derive(PartialEq)]
enum TopBits {
    Clean,
    /// They come from the kernel's data.
    Unknown,
    Junk,
}

/// Scaling an index drops its top bits, so the compiler may have left junk in them. That would
/// show on a device whose pointers are wider. Its marks are a constant that lacks those bits, and
/// a short shift that fills them with zeros.
fn top_bits(editor: &Editor, index: Value, place: Block) -> TopBits {
    let top = editor.ty(index).bits().saturating_sub(8);
    // Such is the stride of a reduction, which starts small and is halved.
    let only_shrinks = |value| {
        let is_small = |arg| {
            editor.possible(arg) >> top == 0
                || editor.binary(Op::Lshr, arg).is_some_and(|(halved, _)| halved == value)
        };
        editor
            .merge_block(value)
            .is_some_and(|it| editor.on_edges(it, value).into_iter().all(is_small))
    };
    let (mut seen, mut work, mut found) = (FxHashSet::default(), vec![index], TopBits::Clean);
    while let Some(value) = work.pop() {
        let is_small = editor.possible(value) >> top == 0
            || only_shrinks(value)
            || counter_limit(editor, value, place).is_some();
        if is_small || !seen.insert(value) {
            continue;
        }
        if let Some(bits) = editor.bits(value) {
            if !bits & editor.ty(value).mask() >> top << top != 0 {
                return TopBits::Junk;
            }
        } else if let Some(block) = editor.merge_block(value) {
            found = TopBits::Unknown;
            work.extend(editor.on_edges(block, value));
        } else {
            match editor.node(value).map(|node| (node.op, node)) {
                Some((Op::Lshr, node)) if !only_shrinks(node.a) => return TopBits::Junk,
                Some((Op::Lshr, _)) => {}
                Some((Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor, node)) => {
                    let is_scaled = node.op == Op::Mul && editor.possible(node.b) >> 8 != 0;
                    found = if is_scaled { TopBits::Unknown } else { found };
                    work.extend([node.a, node.b])
                }
                Some((Op::Shl, node)) => {
                    found = if editor.bits(node.b).is_some_and(|it| it < 8) {
                        found
                    } else {
                        TopBits::Unknown
                    };
                    work.push(node.a)
                }
                Some((Op::Not, node)) => work.push(node.a),
                Some((Op::Select, node)) => work.extend([node.b, node.c]),
                _ => found = TopBits::Unknown,
            }
        }
    }
    found
}

pub(crate) fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// What is seen of the pointers that share a base.
#[derive(Clone, Default)]
struct Family {
    /// The declared sizes of an element and of its scalars.
    declared: Option<(u32, u32)>,
    is_record: bool,
    /// The size of that struct, if the input describes it.
    record_size: Option<u32>,
    /// Whether it is a struct that is passed by value.
    is_passed: bool,
    /// The largest factor of a variable offset.
    largest_factor: u32,
    /// The greatest number that divides all its variable offsets, and all its loop steps.
    common_factor: u32,
    /// The number of accesses of 1, 2, 4 and 8 bytes.
    accesses: [u32; 4],
}

/// For each pointer, the size of the elements to whose start it points.
fn strides(editor: &Editor, divider: &Divider) -> SecondaryMap<Value, u32> {
    let function = &*editor.function;
    let mut copies = Copies::of(function, |op| op == Op::PtrAdd);
    let mut families: SecondaryMap<Value, Family> = function.per_value();
    for (&param, declared) in
        function.params().iter().zip(function.kernel.iter().flat_map(|kernel| &kernel.parameters))
    {
        let family = &mut families[copies.leader(param)];
        let sizes = |(ty, _): (unkern_ir::Type, bool)| {
            (ty.element().bytes() * ty.lanes().next_power_of_two() as u32, ty.element().bytes())
        };
        family.declared = declared.builtin_type().map(sizes);
        family.record_size = declared.layout.as_ref().map(|it| it.size).filter(|&size| size > 0);
        family.is_passed =
            function.is_launched() && function.ty(param).space() == Some(unkern_ir::Space::Private);
        family.is_record = family.declared.is_none()
            && declared.type_name.ends_with('*')
            && declared.type_name != "void*";
    }
    let passed: FxHashSet<Value> =
        function.blocks.values().flat_map(|data| data.exit.uses()).collect();
    let mut steps = Vec::new();
    for (_, inst) in editor.insts() {
        let data = &function.insts[inst];
        if data.op == Op::PtrAdd {
            let offset = Linear::of(editor, data.args[1]);
            let family = &mut families[copies.leader(data.args[0])];
            let factors =
                offset.terms.iter().map(|&(term, factor)| divider.factor_of(editor, term, factor));
            let step = passed
                .contains(&data.results[0])
                .then(|| offset.ty.signed(offset.constant).unsigned_abs() as u32);
            family.largest_factor = factors.clone().fold(family.largest_factor, u32::max);
            family.common_factor = factors.chain(step).fold(family.common_factor, gcd);
            steps.push((data.args[0], data.results[0], offset));
        } else if super::is_access(data.op) {
            let bytes = function
                .ty(data.results.first().copied().unwrap_or(data.args[1]))
                .element()
                .bytes();
            families[copies.leader(data.args[0])].accesses[bytes.ilog2().min(3) as usize] += 1;
        }
    }
    let mut strides = function.per_value();
    for value in copies.values().filter(|&value| function.ty(value).space().is_some()) {
        let family = &families[copies.leader(value)];
        let commonest =
            (0..4).max_by_key(|&index| family.accesses[index]).map_or(1, |index| 1 << index);
        strides[value] = match family.declared {
            Some((whole, scalar)) => {
                if family.common_factor.is_multiple_of(whole) {
                    whole
                } else {
                    scalar
                }
            }
            None if family.is_passed && family.common_factor == 0 => 0,
            None if let Some(size) = family.record_size
                && family.is_record
                && family.common_factor.is_multiple_of(size) =>
            {
                size
            }
            // An array inside a struct has a small step of its own.
            None if family.is_record
                && family.common_factor <= 8
                && (9..=256).contains(&family.largest_factor) =>
            {
                family.largest_factor
            }
            None if family.is_record && family.common_factor <= 4096 => family.common_factor,
            None => commonest,
        };
    }
    // A pointer that may stand inside an element passes that on to all that it merges with.
    for (base, moved, offset) in steps {
        let stride = strides[base].max(1);
        let is_whole = divider.divides(editor, &offset, stride)
            && offset.ty.signed(offset.constant) % i128::from(stride) == 0;
        let is_merged = passed.contains(&moved) || copies.is_chosen(moved);
        if !is_whole && is_merged {
            let leader = copies.leader(base);
            for value in copies.values().filter(|&value| {
                editor.merge_block(value).is_some() || editor.choice(value).is_some()
            }) {
                if copies.leader(value) == leader {
                    strides[value] = 1;
                }
            }
        }
    }
    strides
}

/// For each integer, how many of its low bits are zero, around loops too.
fn low_zeros(editor: &Editor) -> SecondaryMap<Value, u32> {
    const MANY: u32 = 16;
    let function = &*editor.function;
    let mut zeros = SecondaryMap::with_default(MANY);
    zeros.resize(function.value_count());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &editor.cfg.order {
            for value in function.values_in(block).filter(|&it| function.ty(it).is_int()) {
                let of = |value: Value| {
                    editor.bits(value).map_or(zeros[value], |bits| bits.trailing_zeros())
                };
                let found = match (editor.merge_block(value), editor.node(value)) {
                    (Some(block), _) => {
                        editor.on_edges(block, value).into_iter().map(of).min().unwrap_or(0)
                    }
                    (_, Some(n)) if matches!(n.op, Op::Add | Op::Sub | Op::Or) => {
                        of(n.a).min(of(n.b))
                    }
                    (_, Some(n))
                        if matches!(n.op, Op::Zext | Op::Sext | Op::Trunc)
                            && editor.ty(n.a).is_int() =>
                    {
                        of(n.a)
                    }
                    (_, Some(n)) if n.op == Op::Mul => of(n.a) + of(n.b),
                    (_, Some(n)) if n.op == Op::Select => of(n.b).min(of(n.c)),
                    _ => 0,
                };
                let found = found.max(editor.possible(value).trailing_zeros()).min(MANY);
                zeros[value] = found;
            }
            // Only a loop's variable can have been judged by what was not yet known.
            for edge in function.blocks[block]
                .exit
                .edges()
                .iter()
                .filter(|it| editor.cfg.is_retreating(block, it.target))
            {
                let mut pairs = function.blocks[edge.target].params.iter().zip(&edge.args);
                changed |= pairs.any(|(&param, &arg)| {
                    let passed = editor.bits(arg).map_or(zeros[arg], Bits::trailing_zeros);
                    function.ty(param).is_int() && passed < zeros[param]
                });
            }
        }
    }
    zeros
}

struct Divider {
    zeros: SecondaryMap<Value, u32>,
    swizzled: FxHashSet<Value>,
    quotients: FxHashMap<(Value, u32), Value>,
}

impl Divider {
    /// A number that divides a scaled term.
    fn factor_of(&self, editor: &Editor, term: Value, factor: Bits) -> u32 {
        let magnitude = editor.ty(term).signed(factor).unsigned_abs();
        let zeros = if editor.function.is_undefined(term) { 0 } else { self.zeros[term] };
        u32::try_from(magnitude << zeros)
            .unwrap_or(1 << (magnitude.trailing_zeros() + zeros).min(16))
    }

    /// Whether the variable part of an offset is a whole number of elements.
    fn divides(&self, editor: &Editor, offset: &Linear, stride: u32) -> bool {
        offset
            .terms
            .iter()
            .all(|&(term, factor)| self.factor_of(editor, term, factor).is_multiple_of(stride))
    }

    fn sum(&mut self, editor: &mut Editor, offset: &Linear, stride: u32) -> Value {
        let ty = offset.ty;
        let constant = ty.wrap((ty.signed(offset.constant) / i128::from(stride)) as Bits);
        let mut index = Linear { terms: Default::default(), constant, ..offset.clone() };
        for &(term, factor) in &offset.terms {
            let factor = ty.signed(factor);
            let shift = stride.trailing_zeros().saturating_sub(factor.trailing_zeros());
            let quotient = self.shifted(editor, term, shift);
            index.add(quotient, ((factor << shift) / i128::from(stride)) as Bits);
        }
        index.build(editor)
    }

    /// A value whose low `shift` bits are zero, without them.
    fn shifted(&mut self, editor: &mut Editor, value: Value, shift: u32) -> Value {
        if shift == 0 || editor.function.is_undefined(value) {
            return value;
        }
        if let Some(&known) = self.quotients.get(&(value, shift)) {
            return known;
        }
        let (ty, sum) = (editor.ty(value), Linear::of(editor, value));
        let quotient = if let Some(block) = editor.merge_block(value) {
            let param = editor.add_param(block, ty);
            self.quotients.insert((value, shift), param);
            for (edge, arg) in editor.on_edges(block, value).into_iter().enumerate() {
                let passed = recurse(|| self.shifted(editor, arg, shift));
                editor.pass(param, edge, passed);
            }
            // A counter that stays below a bound is tested without its scale too.
            let latch = editor.cfg.incoming(block).last().map(|edge| edge.from);
            if let Some(most) = latch.and_then(|latch| counter_limit(editor, value, latch))
                && let Exit::Branch(test, _) = editor.function.blocks[block].exit
            {
                let bound = editor.constant(ty, (most >> shift) + 1);
                let stays = editor.ult(param, bound);
                editor.replace(test, stays);
            }
            let scaled = editor.make_by(Op::Shl, param, shift.into());
            editor.replace(value, scaled);
            param
        } else if sum.terms[..] != [(value, 1)]
            && !self.swizzled.contains(&value)
            && self.divides(editor, &sum, 1 << shift)
            && sum.constant.trailing_zeros() >= shift
        {
            recurse(|| self.sum(editor, &sum, 1 << shift))
        } else if let Some(narrow) = editor.unary(Op::Zext, value) {
            let sum = Linear::of(editor, narrow);
            let is_exact = sum.terms[..] != [(narrow, 1)]
                && sum.terms.iter().all(|it| it.1.trailing_zeros() >= shift)
                && sum.constant.trailing_zeros() >= shift
                && sum
                    .range(editor)
                    .is_some_and(|it| it.0 >= 0 && it.1 <= (sum.ty.mask() >> 1) as i128);
            let moved = match is_exact {
                true => self.sum(editor, &sum, 1 << shift),
                false => editor.make_by(Op::Lshr, narrow, shift.into()),
            };
            editor.zext(ty, moved)
        } else {
            editor.make_by(Op::Ashr, value, shift.into())
        };
        self.quotients.insert((value, shift), quotient);
        quotient
    }
}
