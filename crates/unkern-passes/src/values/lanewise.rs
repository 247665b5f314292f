//! Computes on whole vectors what is computed alike for each element of a stored one.

use std::cell::OnceCell;

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::{Build, Function, Inst, Op, Origin, Type, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::COMPUTE_LANEWISE;

const MAX_DEPTH: u32 = 8;

/// How a vector is made.
enum Recipe {
    /// From elements that have nothing to do with each other, or are all the same.
    Elements(Vec<Value>),
    /// From the elements of one other vector.
    Swizzle(Vec<Value>),
    /// From the neighbouring elements of an array, which one instruction has loaded.
    Loaded(Vec<Value>),
    Computed(Op, Vec<Recipe>),
}

impl Recipe {
    fn has_vectors(&self) -> bool {
        !matches!(self, Self::Elements(_))
    }
}

pub(crate) fn compute_lanewise(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let stores: Vec<Inst> = editor
        .insts_of(|op| matches!(op, Op::Store { volatile: false }))
        .into_iter()
        .map(|(_, inst)| inst)
        .collect();
    let origin = |inst: Inst| {
        Some(editor.function.insts[inst].origin)
            .filter(|origin| matches!(origin, Origin::Address(_)))
    };
    let known_uses = OnceCell::new();
    let uses = || known_uses.get_or_init(|| Uses::new(editor.function));
    let mut groups: Vec<(&[Inst], Vec<Value>)> = Vec::new();
    for group in stores.chunk_by(|&a, &b| origin(a).is_some() && origin(a) == origin(b)) {
        let stored: Vec<Value> =
            group.iter().map(|&inst| editor.function.insts[inst].args[1]).collect();
        match editor.function.producer(stored[0]) {
            Some((Op::Vector, elements)) if group.len() == 1 => {
                groups.push((group, elements.to_vec()))
            }
            _ if are_neighbours(&editor, group) && are_adjacent(&editor, uses(), group) => {
                groups.push((group, stored))
            }
            _ => {}
        }
    }
    let writes = editor.insts_of(|op| matches!(op, Op::WriteImage { .. }));
    for (_, write) in &writes {
        let color = editor.function.operands_of(Op::Vector, editor.function.insts[*write].args[2]);
        groups.extend(color.map(|channels| (std::slice::from_ref(write), channels.to_vec())));
    }
    let is_image = |editor: &Editor, inst| editor.function.insts[inst].op.image_access().is_some();
    if groups.is_empty() || !editor.context.is_on(COMPUTE_LANEWISE) {
        return;
    }
    let mut recipes = Vec::new();
    for (group, elements) in groups {
        let ty = editor.ty(elements[0]);
        let recipe = recipe(&editor, uses(), ty, elements, MAX_DEPTH);
        let is_texel = |elements: &[Value]| {
            let whole = in_order(&editor, elements).and_then(|it| editor.function.inst_of(it));
            whole.is_some_and(|it| is_image(&editor, it))
        };
        if matches!(recipe, Recipe::Computed(..) | Recipe::Loaded(_))
            || matches!(&recipe, Recipe::Swizzle(all) if is_image(&editor, group[0]) || is_texel(all))
        {
            recipes.push((group, ty, recipe));
        }
    }
    let mut builder = Builder { loads: SecondaryMap::new() };
    let mut is_merged = EntitySet::new();
    for (group, ty, recipe) in recipes {
        editor.visit(group[0]);
        let whole = builder.build(&mut editor, ty, &recipe);
        editor.set_arg(group[0], 1 + usize::from(is_image(&editor, group[0])), whole);
        group[1..].iter().for_each(|&store| _ = is_merged.insert(store));
        editor.context.count(COMPUTE_LANEWISE);
    }
    editor.retain(|editor, _, inst| {
        editor.unplaced.extend(builder.loads[inst]);
        !is_merged.contains(inst)
    });
    editor.finish();
}

/// Whether accesses go, in order and with nothing to guard them, to the neighbouring elements of an
/// array that a parameter is declared to be.
fn are_neighbours(editor: &Editor, accesses: &[Inst]) -> bool {
    let place = |inst: Inst| {
        let data = &editor.function.insts[inst];
        let ty = editor.ty(*data.results.first().unwrap_or(&data.args[1]));
        let step = editor.binary(Op::PtrIndex { stride: ty.bytes() }, data.args[0]);
        let base = step.map_or(data.args[0], |step| step.0);
        let is_declared = editor.function.declared(base)?.builtin_type()?.0 == ty
            && ty.bits() >= 32
            && !ty.is_vector();
        let index = step
            .map(|step| Linear::of(editor, step.1))
            .unwrap_or_else(|| Linear::zero(editor.ty(base).int()));
        (is_declared && editor.is(*data.args.last()?, 1)).then_some((base, index, data.origin))
    };
    let Some(first) =
        matches!(accesses.len(), 2..=4 | 8 | 16).then(|| place(accesses[0])).flatten()
    else {
        return false;
    };
    (0..).zip(accesses).all(|(distance, &inst)| {
        place(inst).is_some_and(|(base, index, origin)| {
            (base, origin) == (first.0, first.2) && index.distance_from(&first.1) == Some(distance)
        })
    }) && matches!(first.2, Origin::Address(_))
}

/// Whether only pure ops stand between accesses.
fn are_adjacent(editor: &Editor, uses: &Uses, accesses: &[Inst]) -> bool {
    let block = &editor.function.blocks[uses.block_of(Use::Operand(accesses[0], 0))];
    let onward = block.insts.iter().skip_while(|&&inst| inst != accesses[0]);
    onward
        .filter(|&&inst| !editor.function.insts[inst].op.is_pure())
        .take(accesses.len())
        .eq(accesses)
}

/// How much two values look like elements of one vector.
fn likeness(editor: &Editor, a: Value, b: Value) -> u32 {
    let data = |value| editor.function.inst_of(value).map(|inst| &editor.function.insts[inst]);
    match (data(a), data(b)) {
        _ if a == b => 3,
        (Some(a), Some(b)) => match (a.op, b.op) {
            (Op::Extract { .. }, Op::Extract { .. }) => 1 + 2 * u32::from(a.args[0] == b.args[0]),
            (Op::Load { .. }, Op::Load { .. }) => 1 + 2 * u32::from(a.origin == b.origin),
            (first, second) => 2 * u32::from(first == second),
        },
        (a, b) => u32::from(a.is_none() && b.is_none()),
    }
}

/// A value whose low bits are those of this one, for as many as an element has.
fn without_resizing(editor: &Editor, ty: Type, value: Value) -> Value {
    let resized =
        [Op::Trunc, Op::Zext, Op::Sext].into_iter().find_map(|op| editor.unary(op, value));
    let masked = editor.by_constant(Op::And, value).filter(|&(_, mask)| ty.wrap(!mask) == 0);
    resized
        .or(masked.map(|(inner, _)| inner))
        .filter(|&inner| ty.bits() < 32 && editor.ty(inner).bits() >= ty.bits())
        .map_or(value, |inner| without_resizing(editor, ty, inner))
}

/// The elements have the type `ty`, or are wider integers whose low bits count.
fn recipe(editor: &Editor, uses: &Uses, ty: Type, mut elements: Vec<Value>, depth: u32) -> Recipe {
    elements.iter_mut().for_each(|element| *element = without_resizing(editor, ty, *element));
    let function = &*editor.function;
    let Some(made) =
        elements.iter().map(|&element| function.producer(element)).collect::<Option<Vec<_>>>()
    else {
        return Recipe::Elements(elements);
    };
    let (op, first) = made[0];
    if elements.iter().all(|&element| element == elements[0]) {
        return Recipe::Elements(elements);
    } else if editor.ty(elements[0]) == ty
        && made
            .iter()
            .all(|(op, args)| matches!(op, Op::Extract { .. }) && Some(&args[0]) == first.first())
    {
        return Recipe::Swizzle(elements);
    } else if !made.iter().all(|other| other.0 == op) {
        return Recipe::Elements(elements);
    }
    let insts: Vec<Inst> =
        elements.iter().filter_map(|&element| function.inst_of(element)).collect();
    if op == (Op::Load { volatile: false })
        && editor.ty(elements[0]) == ty
        && are_neighbours(editor, &insts)
        && are_adjacent(editor, uses, &insts)
    {
        return Recipe::Loaded(elements);
    }
    let has_vector_form = matches!(
        op,
        Op::Fadd
            | Op::Fsub
            | Op::Fmul
            | Op::Fdiv
            | Op::Fma
            | Op::Fneg
            | Op::Fabs
            | Op::Fmin
            | Op::Fmax
            | Op::Sqrt
            | Op::Add
            | Op::Sub
            | Op::Mul
            | Op::And
            | Op::Or
            | Op::Xor
    );
    if !has_vector_form
        || ty == Type::F16
        || depth == 0
        || elements.iter().any(|&element| uses.of(element).len() > 1)
    {
        return Recipe::Elements(elements);
    }
    let mut operands = vec![Vec::new(); first.len()];
    for (_, args) in &made {
        let fit = |a: usize, b: usize| {
            let bare = |value| without_resizing(editor, ty, value);
            likeness(editor, bare(first[0]), bare(args[a]))
                + likeness(editor, bare(first[1]), bare(args[b]))
        };
        let swaps = op.info().commutative && fit(1, 0) > fit(0, 1);
        for (index, operand) in operands.iter_mut().enumerate() {
            operand.push(args[if swaps && index < 2 { 1 - index } else { index }]);
        }
    }
    let operands: Vec<Recipe> =
        operands.into_iter().map(|operand| recipe(editor, uses, ty, operand, depth - 1)).collect();
    if operands.iter().any(Recipe::has_vectors) {
        Recipe::Computed(op, operands)
    } else {
        Recipe::Elements(elements)
    }
}

struct Builder {
    /// The load of a whole vector that is to stand before the load of its first element.
    loads: SecondaryMap<Inst, Option<Inst>>,
}

impl Builder {
    fn build(&mut self, editor: &mut Editor, element: Type, recipe: &Recipe) -> Value {
        match recipe {
            Recipe::Swizzle(elements) if let Some(whole) = in_order(editor, elements) => whole,
            Recipe::Elements(elements) | Recipe::Swizzle(elements) => {
                let cut = |&it: &Value| {
                    if editor.ty(it) == element { it } else { editor.trunc(element, it) }
                };
                let elements: Vec<Value> = elements.iter().map(cut).collect();
                editor.vector(element.with_lanes(elements.len() as u16), &elements)
            }
            Recipe::Loaded(elements) => {
                let first = editor.function.inst_of(elements[0]).expect("a load");
                let ty = element.with_lanes(elements.len() as u16);
                if let Some(known) = self.loads[first].map(|load| editor.result(load)) {
                    return if editor.ty(known) == ty {
                        known
                    } else {
                        editor.vector(ty, elements)
                    };
                }
                let data = editor.function.insts[first].clone();
                let load = editor.function.make_inst(data.op, &data.args, &[ty], data.origin);
                self.loads[first] = Some(load);
                for (index, &element) in (0..).zip(elements) {
                    let part = editor.extract(index, editor.result(load));
                    editor.replace(element, part);
                }
                editor.result(load)
            }
            Recipe::Computed(op, operands) => {
                let args: Vec<Value> =
                    operands.iter().map(|operand| self.build(editor, element, operand)).collect();
                editor.make(*op, editor.ty(args[0]), &args)
            }
        }
    }
}

/// The vector that these are all the elements of, in their order.
fn in_order(editor: &Editor, elements: &[Value]) -> Option<Value> {
    let whole = editor.unary(Op::Extract { index: 0 }, elements[0])?;
    let is_in_place = (0..)
        .zip(elements)
        .all(|(index, &element)| editor.unary(Op::Extract { index }, element).is_some());
    (is_in_place && editor.ty(whole).lanes() == elements.len()).then_some(whole)
}
