//! Rewrites the function as its plan says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unkern_ir::{Bits, Block, Edge, Emit, Exit, Global, Op, Origin, Space, Type, Value};

use super::model::{Loop, Node, Slot, Target, Tiles};
use super::schedule::{Item, Schedule};
use super::sequence::{Sequence, Term};
use super::share::Layout;
use crate::edit::Editor;
use crate::memory::is_access;
use crate::rules::ROLL_UP_TILES;
use crate::tiles::root_and_offset;

struct Emitter<'e, 'a> {
    editor: &'e mut Editor<'a>,
    tiles: &'e Tiles,
    layout: &'e Layout,
    /// Where each value comes from, as it was before any op changed.
    sources: FxHashMap<Value, Slot>,
    /// The start of each array that shares no earlier one's memory.
    starts: FxHashMap<usize, Value>,
    /// What stands for the results of chains, and on an edge for what its copies read.
    stand_ins: FxHashMap<Value, Value>,
    block: Block,
    /// The loops around the present op, each with its counter and number of iterations.
    nest: Vec<(Value, usize)>,
    carried: Option<Value>,
}

pub(super) fn emit(editor: &mut Editor, tiles: &Tiles, schedule: &Schedule, layout: &Layout) {
    let (order, block) = (editor.cfg.order.clone(), editor.function.entry());
    let values = order.iter().flat_map(|&it| editor.function.values_in(it));
    let sources = values.filter_map(|it| Some((it, tiles.source(editor, it)?))).collect();
    let (starts, stand_ins, nest) = Default::default();
    let mut emitter =
        Emitter { editor, tiles, layout, sources, starts, stand_ins, block, nest, carried: None };
    emitter.declare_arrays();
    order.into_iter().for_each(|block| emitter.rewrite(block, schedule));
}

impl Emitter<'_, '_> {
    /// What a value says about its array: that it holds totals, or where it was loaded from.
    fn role(&self, value: Value) -> Option<String> {
        let (op, args) = self.editor.function.producer(value)?;
        if op.is_matrix_product() {
            return Some("acc".to_owned());
        }
        let root = root_and_offset(self.editor, *args.first().filter(|_| is_access(op))?).0;
        let name = &self.editor.function.declared(root)?.name;
        (1..=12).contains(&name.len()).then(|| format!("{name}_tile"))
    }

    fn declare_arrays(&mut self) {
        // By the first array of each group: its size and its roles.
        let mut groups = BTreeMap::<usize, (u32, BTreeSet<String>)>::new();
        for (array, data) in self.tiles.arrays.iter().enumerate() {
            let offset = data.element.bytes() * data.values.len() as u32;
            let end = self.layout.place(Slot { array, offset });
            let (bytes, roles) = groups.entry(end.array).or_default();
            *bytes = end.offset.max(*bytes);
            roles.extend(data.values.iter().filter_map(|&it| self.role(it)));
        }
        for (array, (bytes, roles)) in groups {
            let name = roles.first().filter(|_| roles.len() == 1).map_or("tile", String::as_str);
            let kernel = self.editor.function.kernel.as_mut().expect("the pass is for kernels");
            let start = kernel.private_bytes.next_multiple_of(128);
            kernel.private_bytes = start + bytes;
            let pointer = self.editor.context.pointers.pointer(Space::Private);
            let first = self.make(Op::SegmentPart { start, bytes }, pointer, &[]);
            let name = self.editor.function.intern_symbol(name);
            self.editor.function.suggest_name(first, name);
            self.starts.insert(array, first);
        }
    }

    /// No rule sees these ops before the pass ends, as the graph is not whole until then.
    fn add(&mut self, op: Op, types: &[Type], args: &[Value]) -> Option<Value> {
        let function = &mut *self.editor.function;
        function.assert_well_typed(op, args, types);
        let inst = function.make_inst(op, args, types, self.editor.origin);
        function.blocks[self.block].insts.extend((!op.is_pure()).then_some(inst));
        function.insts[inst].results.first().copied()
    }

    fn make(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.add(op, &[ty], args).expect("it has a result")
    }

    fn by(&mut self, op: Op, value: Value, number: i128) -> Value {
        let ty = self.editor.ty(value);
        let number = self.editor.constant(ty, number as Bits);
        self.make(op, ty, &[value, number])
    }

    fn load(&mut self, ty: Type, place: Value) -> Value {
        let always = self.editor.boolean(true);
        self.make(Op::Load { volatile: false }, ty, &[place, always])
    }

    fn rewrite(&mut self, block: Block, schedule: &Schedule) {
        let data = &mut self.editor.function.blocks[block];
        let (mut exit, origin) = (std::mem::take(&mut data.exit), data.exit_origin);
        data.insts.clear();
        self.block = block;
        for &item in &schedule.items[block] {
            match item {
                Item::Op(inst) => {
                    let (op, args) = self.editor.visit(inst);
                    for (index, arg) in args.into_iter().enumerate() {
                        let arg = self.value(arg);
                        self.editor.set_arg(inst, index, arg);
                    }
                    self.editor.function.blocks[self.block]
                        .insts
                        .extend((!op.is_pure()).then_some(inst));
                }
                Item::Loop(index) => {
                    let repeat = &self.tiles.loops[index];
                    self.editor.visit(repeat.members[0]);
                    repeat.fills.iter().chain([repeat]).for_each(|it| self.repeat(it));
                }
            }
        }
        self.editor.origin = origin;
        match &mut exit {
            Exit::Branch(condition, _) => *condition = self.value(*condition),
            Exit::Return(values) => values.iter_mut().for_each(|it| *it = self.value(*it)),
            _ => {}
        }
        let last = self.block;
        for (slot, edge) in exit.edges_mut().iter_mut().enumerate() {
            let own = self.editor.function.add_block();
            self.block = own;
            self.edge(block, slot, std::mem::replace(edge, Edge::to(own)), schedule);
        }
        self.block = last;
        self.end(exit, origin);
    }

    /// All that an edge reads from arrays by itself is read before its first copy.
    fn edge(&mut self, from: Block, slot: usize, mut edge: Edge, schedule: &Schedule) {
        for (arg, param) in
            edge.args.iter_mut().zip(self.editor.function.blocks[edge.target].params.clone())
        {
            *arg = match schedule.needed.contains(param) {
                true => self.value(*arg),
                false => self.editor.undefined(self.editor.ty(param)),
            };
        }
        let loops = self.tiles.on_edge(from, slot);
        let shared =
            loops.iter().flat_map(|it| it.shared()).filter(|it| self.sources.contains_key(it));
        let early =
            Vec::from_iter(Vec::from_iter(shared).into_iter().map(|it| (it, self.value(it))));
        self.stand_ins.extend(early.iter().copied());
        loops.into_iter().for_each(|it| self.repeat(it));
        early.iter().for_each(|it| _ = self.stand_ins.remove(&it.0));
        self.end(Exit::Jump(edge), self.editor.origin);
    }

    fn end(&mut self, exit: Exit, origin: Origin) {
        self.editor.function.blocks[self.block].exit_origin = origin;
        self.editor.set_exit(self.block, exit);
    }

    fn value(&mut self, value: Value) -> Value {
        match (self.stand_ins.get(&value), self.sources.get(&value)) {
            (Some(&known), _) => known,
            (_, Some(&Slot { array, offset })) => {
                let (ty, nest) = (self.editor.ty(value), std::mem::take(&mut self.nest));
                let place = self.place(array, ty, &[offset]);
                self.nest = nest;
                self.load(ty, place)
            }
            _ => value,
        }
    }

    fn place(&mut self, array: usize, ty: Type, offsets: &[u32]) -> Value {
        let slot = |offset| self.layout.place(Slot { array, offset });
        let indices =
            Vec::from_iter(offsets.iter().map(|&it| i128::from(slot(it).offset / ty.bytes())));
        let (start, counts) =
            (self.starts[&slot(0).array], Vec::from_iter(self.nest.iter().map(|it| it.1)));
        let pointer = self.editor.ty(start);
        let index = self.numbers(pointer.int(), &Sequence::of(&indices, &counts));
        self.make(Op::PtrIndex { stride: ty.bytes() }, pointer, &[start, index])
    }

    /// Runs `body` so often, on a value that it passes on. Gives the last of those.
    fn counted(
        &mut self,
        count: usize,
        first: Option<Value>,
        body: impl FnOnce(&mut Self, Option<Value>) -> Option<Value>,
    ) -> Option<Value> {
        let (origin, zero) = (self.editor.origin, self.editor.word(0));
        if count == 1 {
            self.nest.push((zero, 1));
            return (body(self, first), self.nest.pop()).0;
        }
        self.editor.context.count(ROLL_UP_TILES);
        let function = &mut *self.editor.function;
        let [header, inside, after] = [(); 3].map(|()| function.add_block());
        let counter = function.add_param(header, Type::I32);
        let carried = first.map(|it| function.add_param(header, function.ty(it)));
        let jump = |counter, value: Option<Value>| {
            Exit::Jump(Edge { target: header, args: [counter].into_iter().chain(value).collect() })
        };
        self.end(jump(zero, first), origin);
        self.block = header;
        let bound = self.editor.word(count as u32);
        let stays = self.make(Op::Slt, Type::BOOL, &[counter, bound]);
        self.end(Exit::Branch(stays, [inside, after].map(Edge::to)), origin);
        self.block = inside;
        self.nest.push((counter, count));
        let next = body(self, carried);
        self.nest.pop();
        let step = self.by(Op::Add, counter, 1);
        self.end(jump(step, next), origin);
        self.block = after;
        carried
    }

    fn repeat(&mut self, repeat: &Loop) {
        if let ([Node::Element { array: from, offsets, .. }], Target::Slots(to, written)) =
            (&repeat.nodes[..], &repeat.target)
        {
            let place = |array: usize| move |&offset: &u32| Slot { array, offset };
            let read = offsets.iter().map(place(*from)).map(|it| self.layout.place(it));
            if read.eq(written.iter().map(place(*to)).map(|it| self.layout.place(it))) {
                return;
            }
        }
        self.counted(repeat.count, None, |this, _| {
            let value = this.node(repeat, 0, &mut vec![None; repeat.nodes.len()]);
            match (&repeat.target, value) {
                (Target::Slots(array, offsets), Some(value)) => {
                    let place = this.place(*array, this.editor.ty(value), offsets);
                    let always = this.editor.boolean(true);
                    this.add(Op::Store { volatile: false }, &[], &[place, value, always]);
                }
                (Target::Value(old), Some(value)) => _ = this.stand_ins.insert(*old, value),
                _ => {}
            }
            None
        });
    }

    fn node(&mut self, repeat: &Loop, index: usize, made: &mut [Option<Value>]) -> Option<Value> {
        if made[index].is_some() {
            return made[index];
        }
        made[index] = match repeat.nodes[index] {
            Node::Same(value) => Some(self.value(value)),
            Node::Numbers(ty, ref sequence) => Some(self.numbers(ty, sequence)),
            Node::Element { array, ty, ref offsets } => {
                let place = self.place(array, ty, offsets);
                Some(self.load(ty, place))
            }
            Node::Op { op, ty, origin, ref operands } => {
                // Reads come last, so that no inner loop stands between them and their use.
                let is_read =
                    |&it: &usize| matches!(repeat.nodes[it], Node::Same(_) | Node::Element { .. });
                for operand in operands.iter().filter(|it| !is_read(it)).chain(operands) {
                    unkern_ir::work::recurse(|| self.node(repeat, *operand, made));
                }
                let args = Vec::from_iter(operands.iter().filter_map(|&it| made[it]));
                self.editor.origin =
                    if origin == Origin::Unknown { self.editor.origin } else { origin };
                self.add(op, ty.as_slice(), &args)
            }
            Node::Fold { first, steps, step } => {
                let first = self.node(repeat, first, made);
                self.counted(steps, first, |this, carried| {
                    let outer = std::mem::replace(&mut this.carried, carried);
                    (this.node(repeat, step, made), this.carried = outer).0
                })
            }
            Node::Carried => self.carried,
        };
        made[index]
    }

    fn numbers(&mut self, ty: Type, sequence: &Sequence) -> Value {
        let mut sum = None;
        for term in &sequence.terms {
            let part = match *term {
                Term::Digit { level, divisor, radix, step } => {
                    let counter = self.nest[level].0;
                    let digit = if divisor > 1 {
                        self.by(Op::Udiv, counter, divisor as i128)
                    } else {
                        counter
                    };
                    let digit = radix.map_or(digit, |it| self.by(Op::Urem, digit, it as i128));
                    let digit = self.resized(ty, digit);
                    self.by(Op::Mul, digit, step)
                }
                Term::Table { level, ref entries } => self.look_up(ty, level, entries),
            };
            sum = Some(sum.map_or(part, |it| self.make(Op::Add, ty, &[it, part])));
        }
        match sum {
            Some(sum) if sequence.first == 0 => sum,
            Some(sum) => self.by(Op::Add, sum, sequence.first),
            None => self.editor.constant(ty, sequence.first as Bits),
        }
    }

    /// A signed word as another integer.
    fn resized(&mut self, ty: Type, word: Value) -> Value {
        match ty.bits() {
            32 => word,
            bits => self.make(if bits > 32 { Op::Sext } else { Op::Trunc }, ty, &[word]),
        }
    }

    fn look_up(&mut self, ty: Type, level: Option<usize>, entries: &[i128]) -> Value {
        let mut index = self.nest[level.unwrap_or(0)].0;
        for (counter, count) in self.nest.clone().into_iter().skip(1).filter(|_| level.is_none()) {
            let scaled = self.by(Op::Mul, index, count as i128);
            index = self.make(Op::Add, Type::I32, &[scaled, counter]);
        }
        let is_narrow = ty.is_int() && entries.iter().all(|&it| i32::try_from(it).is_ok());
        let element = if is_narrow { Type::I32 } else { ty };
        let bytes = entries
            .iter()
            .flat_map(|it| it.to_le_bytes().into_iter().take(element.bytes() as usize));
        let name = self.add_table(element, bytes.collect());
        let (name, pointer) = (
            self.editor.function.intern_symbol(&name),
            self.editor.context.pointers.pointer(Space::Constant),
        );
        let (table, index) = (
            self.make(Op::GlobalAddress { name }, pointer, &[]),
            self.resized(pointer.int(), index),
        );
        let place = self.make(Op::PtrIndex { stride: element.bytes() }, pointer, &[table, index]);
        let entry = self.load(element, place);
        if is_narrow { self.resized(ty, entry) } else { entry }
    }

    fn add_table(&mut self, element: Type, bytes: Vec<u8>) -> String {
        let kernel = self.editor.function.name.clone();
        let module = Arc::make_mut(&mut self.editor.context.module);
        let variable = unkern_ir::Variable {
            linkage: unkern_ir::Linkage::Internal,
            element: Some(element),
            ..Default::default()
        };
        let (size, align) = (bytes.len() as u64, element.bytes());
        let mut table = Global {
            name: String::new(),
            space: Space::Constant,
            align,
            size,
            bytes,
            links: Vec::new(),
            variable,
        };
        for number in 1.. {
            table.name = if number == 1 { "table".to_owned() } else { format!("table{number}") };
            match module.globals.iter().find(|it| it.name == table.name) {
                Some(known) if *known == table => break,
                None if table.name != kernel && module.function(&table.name).is_none() => {
                    module.globals.push(table.clone());
                    break;
                }
                _ => {}
            }
        }
        table.name
    }
}
