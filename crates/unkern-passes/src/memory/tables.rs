//! Replaces loads from the launch's tables by the arguments and queries that fill them.

use unkern_ir::{
    Block, Build, Emit, Field, FieldContent, Function, Inst, LaunchTable, Op, Requirement, Space,
    Type, Value,
};

use super::by_cases::{Cases, Contents};
use crate::analysis::cases::alternatives;
use crate::analysis::linear::Linear;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::recover::insts;

const ARGUMENTS: Op = Op::LaunchTable { index: 0 };
const MAX_DEPTH: u32 = 6;

/// A load that is known only in some cases waits until `is_last`, as others may yet be uncovered.
pub(crate) fn resolve_table_loads(editor: &mut Editor, is_last: bool) {
    let function = &*editor.function;
    if !function.has_op(ARGUMENTS) {
        return;
    }
    let Some(kernel) = &function.kernel else { return };
    let tables = kernel.tables.clone();
    editor.retain_among(
        |op| matches!(op, Op::Load { .. }),
        |editor, _, inst| {
            let (_, args) = editor.visit(inst);
            let ty = editor.ty(editor.result(inst));
            let address = address_of(editor, args[0], 8).filter(|_| ty.is_int() && !ty.is_vector());
            let load = TableLoad { tables: &tables, ty, when: args[1] };
            let Some(value) = address.and_then(|address| load.from(editor, address, is_last))
            else {
                editor.unplaced.clear();
                return true;
            };
            editor.replace(editor.result(inst), value);
            false
        },
    );
    for block in editor.cfg.clone().order[1..].iter().copied() {
        let params = editor.function.blocks[block].params.iter().copied();
        for param in Vec::from_iter(params.filter(|&it| editor.ty(it) == Type::I64)) {
            count_from_table(editor, block, param);
        }
    }
}

/// Has an address in a table that goes through a merge do so as an offset, which shows the table again.
fn count_from_table(editor: &mut Editor, block: Block, address: Value) -> Option<()> {
    let mut sums =
        Vec::from_iter(editor.on_edges(block, address).iter().map(|&it| Linear::of(editor, it)));
    let mut terms = sums.iter().flat_map(|sum| &sum.terms);
    let (table, _) = *terms.find(|it| table_of(editor, it.0).is_some())?;
    let base_of =
        |sum: &Linear| [table, address].into_iter().find(|&it| sum.terms.contains(&(it, 1)));
    let bases: Vec<Value> = sums.iter().map(base_of).collect::<Option<_>>()?;
    (editor.current(address) == address).then_some(())?;
    let offset = editor.add_param(block, Type::I64);
    for (edge, (sum, base)) in sums.iter_mut().zip(bases).enumerate() {
        sum.add(base, Type::I64.mask());
        if base == address {
            sum.add(offset, 1);
        }
        let passed = sum.build(editor);
        editor.pass(offset, edge, passed);
    }
    let whole = editor.add(table, offset);
    editor.replace(address, whole);
    Some(())
}

/// For a typed kernel, which has pointers into its tables, and for what is left in machine code.
pub(crate) fn resolve_tables(function: &mut Function, context: &mut crate::Context) {
    let mut editor = Editor::new(function, context);
    resolve_table_loads(&mut editor, true);
    editor.finish();
}

fn address_of(editor: &mut Editor, pointer: Value, depth: u32) -> Option<Value> {
    let node = editor.node(pointer).filter(|_| depth > 0)?;
    match node.op {
        Op::IntToPtr => Some(node.a),
        _ if !editor.context.module.is_typed => None,
        Op::LaunchTable { .. } => Some(editor.ptr_to_int(pointer)),
        Op::PtrAdd => address_of(editor, node.a, depth - 1).map(|it| editor.add(it, node.b)),
        Op::Select => {
            let [yes, no] = [node.b, node.c].map(|it| address_of(editor, it, depth - 1));
            Some(editor.select(node.a, yes?, no?))
        }
        _ => None,
    }
}

fn table_of(editor: &Editor, address: Value) -> Option<usize> {
    match editor.node(editor.unary(Op::PtrToInt, address)?)?.op {
        Op::LaunchTable { index } => Some(index as usize),
        _ => None,
    }
}

struct TableLoad<'a> {
    tables: &'a [LaunchTable],
    ty: Type,
    when: Value,
}

impl TableLoad<'_> {
    fn from(&self, editor: &mut Editor, address: Value, is_last: bool) -> Option<Value> {
        let sum = Linear::of(editor, address);
        let is_fixed = matches!(sum.terms[..], [(start, 1)] if table_of(editor, start).is_some());
        // A case's value may be passed on an edge, where this block's loads are not at hand.
        let pure = |editor: &mut Editor, address| {
            let value = self.at(editor, Linear::of(editor, address), 0);
            let is_pure = std::mem::take(&mut editor.unplaced).is_empty();
            value.filter(|_| is_pure)
        };
        let cases = if is_fixed {
            None
        } else {
            Cases::of(editor, address, &pure).or_else(|| self.by_dimension(editor, &sum, &pure))
        };
        editor.unplaced.clear();
        let Some(cases) = cases else { return self.at(editor, sum, 4) };
        (is_last || !cases.has(false)).then_some(())?;
        let [is_known, value] = cases.build(editor, self.ty);
        let is_other = editor.not(is_known);
        let rest = TableLoad { when: editor.and(self.when, is_other), ..*self };
        let other = rest.at(editor, sum, 4).unwrap_or_else(|| {
            editor.unplaced.clear();
            let what = editor
                .function
                .intern_symbol("a field of a launch table that is chosen at run time");
            editor.unknown(self.ty, what)
        });
        Some(editor.select(is_known, value, other))
    }

    /// The three fields of a query may be indexed as an array, under a test of the index.
    fn by_dimension(
        &self,
        editor: &mut Editor,
        sum: &Linear,
        contents: &Contents,
    ) -> Option<Cases> {
        let &[first, second] = &sum.terms[..] else { return None };
        let (table, start, (index, stride)) =
            [(first, second), (second, first)].into_iter().find_map(|(start, index)| {
                Some((table_of(editor, start.0).filter(|_| start.1 == 1)?, start.0, index))
            })?;
        let is_first = |field: &Field| {
            matches!(field.content, FieldContent::Query(_, 0))
                && stride == field.size.into()
                && sum.constant.wrapping_sub(field.offset.into()) < field.size.into()
        };
        self.tables[table].fields.iter().any(is_first).then_some(())?;
        let (index, mut cases) = (editor.unary(Op::Zext, index).unwrap_or(index), None);
        for dimension in (0..3).rev() {
            let offset = sum.ty.wrap(sum.constant.wrapping_add(stride.wrapping_mul(dimension)));
            let address = editor.make_by(Op::Add, start, offset);
            let (own, number) =
                (contents(editor, address), editor.constant(editor.ty(index), dimension));
            cases = Some(match cases {
                Some(rest) => Cases::Choice(editor.eq(index, number), vec![Cases::One(own), rest]),
                None => Cases::One(own),
            });
        }
        let count = editor.constant(editor.ty(index), 3);
        Some(Cases::Choice(editor.ult(index, count), vec![cases?, Cases::One(None)]))
    }

    fn at(&self, editor: &mut Editor, mut address: Linear, depth: u32) -> Option<Value> {
        if let Some(chosen) = self.at_either(editor, &address, depth) {
            return Some(chosen);
        }
        let (start, index) = address.terms.iter().find_map(|&(term, factor)| {
            Some((term, table_of(editor, term)?)).filter(|_| factor == 1)
        })?;
        address.add(start, address.ty.mask());
        let fields = &self.tables[index].fields;
        if !address.terms.is_empty() {
            return self.within_struct(editor, fields, address);
        }
        let offset = u32::try_from(address.constant)
            .ok()
            .filter(|&offset| offset < self.tables[index].size)?;
        let end = offset.checked_add(self.ty.bytes())?;
        let mut whole = editor.constant(self.ty, 0);
        for field in
            fields.iter().filter(|field| field.offset < end && offset < field.offset + field.size)
        {
            for piece in self.pieces(
                editor,
                start,
                field,
                offset.max(field.offset),
                end.min(field.offset + field.size),
            )? {
                let wide = editor.resize(self.ty, piece.1);
                let placed = editor.make_by(Op::Shl, wide, ((piece.0 - offset) * 8).into());
                whole = editor.or(whole, placed);
            }
        }
        Some(whole)
    }

    /// A load from one of two places is one of two loads.
    fn at_either(&self, editor: &mut Editor, address: &Linear, depth: u32) -> Option<Value> {
        let (term, factor, wrapper, choice) =
            address.terms.iter().filter(|_| depth > 0).find_map(|&(term, factor)| {
                let wrapper =
                    editor.node(term).filter(|node| matches!(node.op, Op::Zext | Op::Sext));
                Some((term, factor, wrapper, editor.choice(wrapper.map_or(term, |node| node.a))?))
            })?;
        let mut loads = [choice.b, choice.c];
        for side in &mut loads {
            let mut rest = address.clone();
            rest.add(term, factor.wrapping_neg());
            let widened = wrapper.map_or(*side, |node| node.with(editor, *side, *side));
            let (rest, scaled) = (rest.build(editor), editor.make_by(Op::Mul, widened, factor));
            let sum = editor.add(rest, scaled);
            *side = self.at(editor, Linear::of(editor, sum), depth - 1)?;
        }
        Some(editor.select(choice.a, loads[0], loads[1]))
    }

    /// A computed index can only be into a struct that is passed by value. Unless its range tells
    /// which one, the source has to.
    fn within_struct(
        &self,
        editor: &mut Editor,
        fields: &[Field],
        offset: Linear,
    ) -> Option<Value> {
        let (least, most) = offset.range(editor).unwrap_or((i128::MIN, i128::MAX));
        // The hidden arguments are indexed from their own start.
        let mut explicit =
            fields.iter().filter(|it| matches!(it.content, FieldContent::Parameter(_)));
        let [_, start] = starts(editor, &offset, MAX_DEPTH);
        explicit.any(|it| start < (it.offset + it.size).into()).then_some(())?;
        let may_hold = |field: &&Field| {
            field.size >= self.ty.bytes()
                && most >= field.offset.into()
                && least < (field.offset + field.size).into()
        };
        let offset_in = |editor: &mut Editor, field: &Field| {
            let constant = offset.ty.wrap(offset.constant.wrapping_sub(field.offset.into()));
            let inside = Linear { constant, ..offset.clone() }.build(editor);
            let inside = editor.resize(Type::I32, inside);
            let size = editor.word(field.size);
            (inside, editor.ult(inside, size))
        };
        let (mut place, mut when, mut small) = (None, self.when, Vec::new());
        for field in fields.iter().rev().filter(may_hold) {
            let FieldContent::Parameter(index) = field.content else { continue };
            let parameter = editor.function.params()[index as usize];
            let (ty, kernel) = (editor.ty(parameter), editor.function.kernel.as_ref()?);
            let is_number = kernel.parameters[index as usize].builtin_type().is_some();
            let is_certain =
                least >= field.offset.into() && most < (field.offset + field.size).into();
            if ty.space() == Some(Space::Private) {
                let (inside, is_inside) = offset_in(editor, field);
                let inside = editor.resize(ty.int(), inside);
                let own = editor.ptr_add(parameter, inside);
                place = Some(place.map_or(own, |other| editor.select(is_inside, own, other)));
            } else if ty.space().is_none() && (is_certain || !is_number) {
                // HIP's metadata does not tell a small struct from a number.
                (!ty.is_vector() && !ty.is_bool()).then_some(())?;
                let (inside, is_inside) = offset_in(editor, field);
                let bits = editor.bitcast(ty.int(), parameter);
                let distance = editor.make_by(Op::Shl, inside, 3);
                let (moved, is_outside) = (editor.lshr(bits, distance), editor.not(is_inside));
                small.push((is_inside, editor.resize(self.ty, moved)));
                when = editor.and(when, is_outside);
            }
        }
        let loaded = editor.load_with(self.ty, false, place?, when);
        Some(small.into_iter().fold(loaded, |other, it| editor.select(it.0, it.1, other)))
    }

    fn load_from(&self, editor: &mut Editor, pointer: Value, offset: Value, ty: Type) -> Value {
        let offset = editor.resize(editor.ty(pointer).int(), offset);
        let place = editor.ptr_add(pointer, offset);
        editor.load_with(ty, false, place, self.when)
    }

    /// The bytes of a field between two offsets of its table, as integers with their own offsets.
    fn pieces(
        &self,
        editor: &mut Editor,
        table: Value,
        field: &Field,
        start: u32,
        end: u32,
    ) -> Option<Vec<(u32, Value)>> {
        if let Some(pointer) = struct_of(editor.function, field) {
            let sizes = if (end - start).is_power_of_two() { end - start } else { 1 };
            let load = |at: u32| {
                let offset = editor.word(at - field.offset);
                (at, self.load_from(editor, pointer, offset, Type::integer(sizes * 8)))
            };
            return Some((start..end).step_by(sizes as usize).map(load).collect());
        }
        let value = match &field.content {
            FieldContent::Parameter(index) => editor.function.params()[*index as usize],
            FieldContent::Query(what, dimension) => editor.query(*what, *dimension),
            FieldContent::Aperture(space) => editor.aperture(*space),
            FieldContent::Constant(bits) => editor.constant(Type::I64, *bits),
            FieldContent::Unknown(_) if end - start == self.ty.bytes() => return None,
            // Only this part stays a load, which goes away if its bits are not used.
            FieldContent::Unknown(_) => {
                let address = editor.make_by(Op::Add, table, start.into());
                let pointer =
                    editor.int_to_ptr(editor.ty(editor.unary(Op::PtrToInt, table)?), address);
                return Some(vec![(
                    start,
                    editor.load_with(Type::integer((end - start) * 8), false, pointer, self.when),
                )]);
            }
        };
        let ty = editor.ty(value);
        let mut pieces = Vec::new();
        for index in 0..ty.lanes() as u32 {
            let first = field.offset.saturating_add(index * ty.element().bytes());
            let (from, to) =
                (start.max(first), end.min(first.saturating_add(ty.element().bytes())));
            if from < to {
                let element = if ty.is_vector() { editor.extract(index, value) } else { value };
                let bits = match ty.kind() {
                    unkern_ir::Kind::Pointer(_) => editor.ptr_to_int(element),
                    unkern_ir::Kind::Bool => editor.zext(Type::I8, element),
                    _ => editor.bitcast(ty.element().int(), element),
                };
                let moved = editor.make_by(Op::Lshr, bits, ((from - first) * 8).into());
                pieces.push((from, editor.resize(Type::integer((to - from) * 8), moved)));
            }
        }
        Some(pieces)
    }
}

/// The least and the greatest constant that an offset counts from, through choices and into loops.
fn starts(editor: &Editor, offset: &Linear, depth: u32) -> [i128; 2] {
    let mut all = [offset.ty.signed(offset.constant); 2];
    for &(term, factor) in offset.terms.iter().filter(|_| depth > 0) {
        unkern_ir::work::spend(1);
        let cases: Vec<Value> = match (editor.node(term), editor.merge_block(term)) {
            (Some(it), _) if editor.is_choice(term) => vec![it.b, it.c],
            (Some(it), _) if matches!(it.op, Op::Zext | Op::Sext | Op::Trunc | Op::Join) => {
                vec![it.a]
            }
            (_, Some(block)) => {
                let edges = editor.cfg.incoming(block).iter().zip(editor.on_edges(block, term));
                edges
                    .filter(|it| !editor.cfg.is_retreating(it.0.from, block))
                    .map(|it| it.1)
                    .collect()
            }
            _ => continue,
        };
        let each =
            cases.into_iter().flat_map(|it| starts(editor, &Linear::of(editor, it), depth - 1));
        let each = Vec::from_iter(each.map(|it| it.saturating_mul(offset.ty.signed(factor))));
        let ends = [each.iter().min(), each.iter().max()];
        all = [0, 1].map(|at| all[at].saturating_add(ends[at].copied().unwrap_or(0)));
    }
    all
}

fn struct_of(function: &Function, field: &Field) -> Option<Value> {
    let FieldContent::Parameter(index) = field.content else { return None };
    Some(function.params()[index as usize])
        .filter(|&param| function.ty(param).space() == Some(Space::Private))
}

/// Whether the address of the arguments is only used where a register may hold it or another.
/// Hand-written code leaves it in a descriptor that is switched off.
fn is_left_over(function: &Function, uses: &Uses) -> bool {
    let tables = insts(function).filter(|it| it.op == ARGUMENTS);
    let tables = Vec::from_iter(tables.map(|it| it.results[0]));
    let is_pure = |place| match place {
        Use::Operand(inst, _) => function.insts[inst].op.is_pure(),
        place => matches!(place, Use::Argument(..)),
    };
    let derived = uses.spread(function, tables.clone(), |it| Some(is_pure(it))).unwrap_or_default();
    let is_other = |value: &Value| !derived.contains(value) && !function.is_undefined(*value);
    let meetings = alternatives(function).filter(|it| is_other(&it.0) && derived.contains(&it.1));
    let meetings = meetings.map(|it| it.1);
    let mixed = uses.spread(function, meetings, |it| Some(is_pure(it))).unwrap_or_default();
    let follows = |place| match place {
        Use::Argument(_, param) => Some(!mixed.contains(&param)),
        // An offset could lead to the hidden arguments, which source does not keep.
        Use::Operand(inst, _) => match function.insts[inst].op {
            Op::Select => Some(!mixed.contains(&function.insts[inst].results[0])),
            op => matches!(op, Op::PtrToInt | Op::Trunc | Op::High).then_some(true),
        },
        Use::Exit(_) => None,
    };
    !mixed.is_empty() && keeps_places(function) && uses.spread(function, tables, follows).is_some()
}

/// Whether any compiler puts the parameters where they are now. A struct may lose its alignment.
fn keeps_places(function: &Function) -> bool {
    let Some(table) = function.kernel.as_ref().and_then(|it| it.tables.first()) else {
        return false;
    };
    let mut fields =
        table.fields.iter().filter(|it| matches!(it.content, FieldContent::Parameter(_)));
    let end = fields.try_fold(0_u32, |end, field| {
        let is_number = field.size.is_power_of_two() && struct_of(function, field).is_none();
        (is_number && field.offset == end.next_multiple_of(field.size))
            .then(|| field.offset + field.size)
    });
    end.is_some_and(|it| it > 0)
}

/// Source has no way to name what is in a launch table.
pub(crate) fn report_unresolved(function: &mut Function, context: &mut crate::Context) {
    let is_left_over =
        function.has_op(ARGUMENTS) && is_left_over(function, &context.uses(function));
    if is_left_over {
        function.require(Requirement::WithinArguments);
    }
    let Some(kernel) = &function.kernel else { return };
    let table_of = |inst| match function.insts[inst].op {
        ARGUMENTS if is_left_over => None,
        Op::LaunchTable { index } => Some(&kernel.tables[index as usize]),
        _ => None,
    };
    let mut gaps = Vec::new();
    for table in function.placed().filter_map(|(_, inst)| table_of(inst)) {
        let read: Vec<_> = function
            .placed()
            .filter_map(|(_, inst)| unknown_field(function, inst, table))
            .collect();
        gaps.extend(read.iter().map(|what| format!("it uses {what}, which source cannot name")));
        if read.is_empty() {
            gaps.push(format!(
                "it uses a part of the {} table that source cannot name",
                table.name
            ));
        }
    }
    gaps.into_iter().for_each(|gap| function.add_gap(gap));
}

/// What a load reads, if that is an unknown field of this table.
fn unknown_field<'a>(function: &Function, load: Inst, table: &'a LaunchTable) -> Option<&'a str> {
    let data = &function.insts[load];
    let (mut address, mut offset) = (*data.args.first()?, 0_u32);
    matches!(data.op, Op::Load { .. }).then_some(())?;
    let index = loop {
        address = match function.producer(address)? {
            (Op::LaunchTable { index }, _) => break index as usize,
            (Op::IntToPtr | Op::PtrToInt, &[inner]) => inner,
            (Op::Add | Op::PtrAdd, &[inner, step]) => {
                offset = offset.wrapping_add(function.as_constant(step)? as u32);
                inner
            }
            _ => return None,
        };
    };
    (function.kernel.as_ref()?.tables[index].name == table.name).then_some(())?;
    match &table.fields.iter().find(|it| offset.wrapping_sub(it.offset) < it.size)?.content {
        FieldContent::Unknown(what) => Some(what),
        _ => None,
    }
}
