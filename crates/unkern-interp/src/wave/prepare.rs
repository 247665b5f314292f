//! Turns a function into steps on cells.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::eval::matrix::Tiles;
use unkern_ir::{self as ir, Def, Function, Inst, InstData, Op, Origin, Query, Type, Value};

use super::code::{Block, Code, Edge, Exit, Operation, Place, Plan, Step, Transfer, part_count};
use super::shuffle::Shuffle;
use super::survey::Survey;
use super::{Coverage, Tap, kernels};

#[derive(Clone, Copy)]
pub struct Options {
    pub width: usize,
    /// Whether the launch calls the function, with the same arguments in every lane.
    pub is_entry: bool,
    pub is_traced: bool,
}

struct Builder<'a> {
    function: &'a Function,
    options: Options,
    survey: &'a Survey,
    coverage: &'a mut Coverage,
    code: Code,
    places: SecondaryMap<Value, Option<Place>>,
    /// Copies of uniform values in every lane.
    spread: FxHashMap<Value, Place>,
    /// The values among them whose copy lasts only to the end of the current block.
    spread_here: Vec<Value>,
    /// Cells that hold nothing now, by their number. Using them again keeps a frame in the cache.
    free: FxHashMap<u32, Vec<u32>>,
    /// The index of the plan for each op across the wave and the types of its operands.
    plans: FxHashMap<(Op, SmallVec<[Type; 4]>), Option<u32>>,
    origin: Origin,
}

/// Also makes room in `coverage` for the function's blocks and accesses.
pub fn prepare(
    function: &Function,
    options: Options,
    coverage: &mut Coverage,
    choose: &mut dyn FnMut(Inst) -> Option<Tap>,
) -> Code {
    let survey = Survey::new(function, options);
    let code = Code { first_block: coverage.blocks.len(), ..Code::default() };
    coverage.blocks.extend(survey.order.iter().map(|_| false));
    let mut builder = Builder {
        function,
        options,
        survey: &survey,
        coverage,
        code,
        places: SecondaryMap::new(),
        spread: FxHashMap::default(),
        spread_here: Vec::new(),
        free: FxHashMap::default(),
        plans: FxHashMap::default(),
        origin: Origin::Unknown,
    };
    builder.code.parameters = function.params().iter().map(|&it| builder.place(it)).collect();
    survey.order.iter().for_each(|&block| builder.block(block, choose));
    builder.code
}

impl Builder<'_> {
    fn width(&self) -> u32 {
        self.options.width as u32
    }

    fn push(&mut self, step: Step) {
        self.code.steps.push(step);
        self.code.origins.push(self.origin);
    }

    fn next_step(&self) -> u32 {
        self.code.steps.len() as u32
    }

    fn lasting(&mut self, ty: Type, span: u32) -> Place {
        let cell = self.code.cells as u32;
        self.code.cells += (part_count(ty) * span) as usize;
        Place { cell, span, ty }
    }

    fn temporary(&mut self, ty: Type, span: u32) -> Place {
        match self.free.get_mut(&(part_count(ty) * span)).and_then(Vec::pop) {
            Some(cell) => Place { cell, span, ty },
            None => self.lasting(ty, span),
        }
    }

    fn release(&mut self, place: Place) {
        self.free.entry(part_count(place.ty) * place.span).or_default().push(place.cell);
    }

    fn span(&self, value: Value) -> u32 {
        if self.survey.is_varying(value) { self.width() } else { 1 }
    }

    fn is_temporary(&self, root: Value) -> bool {
        self.function.inst_of(root).is_some() && !self.survey.escaping.contains(root)
    }

    fn note_constant(&mut self, root: Value, place: Place) -> bool {
        let is_constant = matches!(self.function.def(root), Def::Constant(_) | Def::Undefined);
        if is_constant {
            self.code.constants.push((place, self.function.as_constant(root)));
        }
        is_constant
    }

    fn place(&mut self, value: Value) -> Place {
        let root = self.survey.root(value);
        let place = self.places[root].unwrap_or_else(|| {
            let (ty, span) = (self.function.ty(root), self.span(root));
            let place = if self.is_temporary(root) {
                self.temporary(ty, span)
            } else {
                self.lasting(ty, span)
            };
            self.note_constant(root, place);
            *self.places[root].insert(place)
        });
        Place { ty: self.function.ty(value), ..place }
    }

    /// The first cell of a value, where each of its parts has `span` cells.
    fn cell(&mut self, value: Value, span: u32) -> u32 {
        let (root, place) = (self.survey.root(value), self.place(value));
        if place.span == span {
            return place.cell;
        }
        if let Some(spread) = self.spread.get(&root) {
            return spread.cell;
        }
        let ty = self.function.ty(root);
        let spread = if matches!(self.function.def(root), Def::Constant(_) | Def::Undefined) {
            let spread = self.lasting(ty, span);
            self.note_constant(root, spread);
            spread
        } else {
            let spread = self.temporary(ty, span);
            self.transfer(Place { ty, ..place }, spread, false);
            self.spread_here.push(root);
            spread
        };
        self.spread.insert(root, spread);
        spread.cell
    }

    /// Frees what held a value that the rest of the block does not use.
    fn retire(&mut self, root: Value) {
        if matches!(self.function.def(root), Def::Constant(_) | Def::Undefined) {
            return;
        }
        if let Some(spread) = self.spread.remove(&root) {
            self.release(spread);
        }
        if self.is_temporary(root)
            && let Some(place) = self.places[root].take()
        {
            self.release(place);
        }
    }

    fn block(&mut self, block: ir::Block, choose: &mut dyn FnMut(Inst) -> Option<Tap>) {
        let (function, survey) = (self.function, self.survey);
        let data = &function.blocks[block];
        let is_traced = self.options.is_traced;
        let runs = |inst: &Inst| {
            let data = &function.insts[*inst];
            let does_nothing =
                matches!(data.op, Op::Mark | Op::Fence { .. } | Op::WaveBarrier { .. });
            is_traced || survey.is_needed(data) && !survey.is_alias(data) && !does_nothing
        };
        let insts: Vec<Inst> = data.insts.iter().copied().filter(runs).collect();
        let taps: FxHashMap<Inst, Tap> =
            insts.iter().filter_map(|&inst| Some((inst, choose(inst)?))).collect();
        let guard = |inst| taps.get(&inst)?.guard.filter(|&guard| survey.needed.contains(guard));
        let mentions = |inst: Inst| {
            let data = &function.insts[inst];
            data.args
                .iter()
                .chain(&data.results)
                .copied()
                .chain(guard(inst))
                .map(|it| survey.root(it))
        };
        let mut last_use = FxHashMap::default();
        for &inst in &insts {
            last_use.extend(mentions(inst).map(|root| (root, Some(inst))));
        }
        last_use.extend(data.exit.uses().map(|value| (survey.root(value), None)));

        let first = self.next_step();
        for &inst in &insts {
            self.inst(inst, survey.diverges && block != function.entry());
            if let Some(tap) = taps.get(&inst) {
                let results = &function.insts[inst].results;
                let homes: SmallVec<[Place; 1]> =
                    results.iter().map(|&it| self.place(it)).collect();
                let (operation, guard) =
                    (self.operation(inst, &homes, false), guard(inst).map(|it| self.place(it)));
                self.push(Step::Tap(operation, (tap.id, guard)));
            }
            mentions(inst)
                .filter(|root| last_use[root] == Some(inst))
                .for_each(|it| self.retire(it));
        }
        let steps = first..self.next_step();
        self.origin = data.exit_origin;
        let exit = match &data.exit {
            ir::Exit::Jump(edge) => Exit::Jump(self.edge(block, edge)),
            ir::Exit::Branch(condition, edges) => Exit::Branch(
                self.place(*condition),
                [0, 1].map(|way| self.edge(block, &edges[way])),
            ),
            ir::Exit::Return(values) => {
                Exit::Return(values.iter().map(|&it| self.place(it)).collect())
            }
            ir::Exit::Unreachable => Exit::Unreachable,
        };
        let spread = std::mem::take(&mut self.spread_here);
        spread
            .into_iter()
            .chain(data.exit.uses())
            .for_each(|value| self.retire(survey.root(value)));
        self.code.blocks.push(Block { steps, exit, exit_origin: data.exit_origin });
    }

    fn edge(&mut self, from: ir::Block, edge: &ir::Edge) -> Edge {
        let (function, survey) = (self.function, self.survey);
        let first = self.next_step();
        let (mut moves, mut saved) = (Vec::new(), Vec::new());
        for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
            let root = survey.root(arg);
            if root == param || !survey.needed.contains(param) {
                continue;
            }
            let mut source = self.place(arg);
            // Another of the moves may overwrite it.
            if function.def(root) == Def::Parameter(edge.target) {
                let copy = self.temporary(source.ty, source.span);
                self.transfer(source, copy, false);
                saved.push(copy);
                source = copy;
            }
            moves.push((source, self.place(param)));
        }
        moves.into_iter().for_each(|(from, to)| self.transfer(from, to, survey.diverges));
        saved.into_iter().for_each(|copy| self.release(copy));
        let target = survey.position[edge.target];
        let is_backward = target <= survey.position[from];
        let next_round = survey.next_round[edge.target].filter(|_| is_backward);
        let rank = next_round.unwrap_or(u64::from(target) << 32);
        Edge { target, moves: first..self.next_step(), rank, is_backward }
    }

    /// Copies a value, in all lanes or only in those that are running.
    fn transfer(&mut self, source: Place, destination: Place, is_masked: bool) {
        for (from, to) in source.parts().zip(destination.parts()) {
            match (source.span == destination.span, is_masked) {
                (true, false) => self.push(Step::Copy { from, to, span: source.span }),
                (true, true) => self.push(Step::Keep { from, to }),
                (false, false) => self.push(Step::Splat { from, to }),
                (false, true) => {
                    let spread = self.temporary(Type::I64, destination.span);
                    self.push(Step::Splat { from, to: spread.cell });
                    self.push(Step::Keep { from: spread.cell, to });
                    self.release(spread);
                }
            }
        }
    }

    /// `is_split` says that other lanes may still need what an earlier run of the block left them.
    fn inst(&mut self, inst: Inst, is_split: bool) {
        let data = &self.function.insts[inst];
        self.origin = data.origin;
        let homes: SmallVec<[Place; 1]> = data.results.iter().map(|&it| self.place(it)).collect();
        if !self.survey.is_alias(data) {
            let is_kept =
                is_split && data.results.iter().any(|&it| self.survey.escaping.contains(it));
            let aside =
                |home: &Place| if is_kept { self.temporary(home.ty, home.span) } else { *home };
            let results: SmallVec<[Place; 1]> = homes.iter().map(aside).collect();
            if self.fast(inst, data, &results).is_none() {
                let operation = self.operation(inst, &results, true);
                self.push(if matches!(data.op, Op::Call | Op::CallIf) {
                    Step::Call(operation)
                } else {
                    Step::General(operation)
                });
            }
            for (&result, &home) in results.iter().zip(&homes).filter(|_| is_kept) {
                self.transfer(result, home, true);
                self.release(result);
            }
        }
        if self.options.is_traced {
            let operation = self.operation(inst, &homes, false);
            self.push(Step::Trace(operation));
        }
    }

    fn operation(&mut self, inst: Inst, results: &[Place], is_counted: bool) -> u32 {
        let data = &self.function.insts[inst];
        let is_access = matches!(
            data.op,
            Op::Load { .. }
                | Op::Store { .. }
                | Op::BufferLoad
                | Op::BufferStore
                | Op::Atomic { .. }
                | Op::CompareSwap
        ) || data.op.info().class == ir::OpClass::Image && !data.op.is_pure();
        let access = (is_access && is_counted).then(|| {
            self.coverage.accesses.push(false);
            self.coverage.accesses.len() as u32 - 1
        });
        let operation = Operation {
            op: data.op,
            inst,
            operands: data.args.iter().map(|&arg| self.place(arg)).collect(),
            results: results.into(),
            operand_types: self.function.types(&data.args),
            result_types: self.function.types(&data.results),
            access,
            is_blind: matches!(data.op, Op::Atomic { .. })
                && part_count(results[0].ty) == 1
                && !self.survey.needed.contains(data.results[0]),
        };
        self.code.operations.push(operation);
        self.code.operations.len() as u32 - 1
    }

    /// Runs an op's only kernel between steps that flush its denormals.
    fn flushing(
        &mut self,
        data: &InstData,
        kernel: kernels::Kernel,
        mut inputs: [u32; 3],
        result: Place,
    ) {
        let (function, span) = (self.function, result.span);
        let flush = |applies: bool, ty: Type| {
            let ty = ty.element();
            kernels::find(Op::Flush, ty, ty, 0).filter(|_| applies && function.floats.flushes(ty))
        };
        let mut held: SmallVec<[Place; 4]> = SmallVec::new();
        for (at, (&arg, input)) in data.args.iter().zip(&mut inputs).enumerate() {
            let applies = data.op.reads_by_mode(at) && function.ty(arg).is_float();
            if let Some(kernel) = flush(applies && function.may_be_denormal(arg), function.ty(arg))
            {
                let flushed = self.temporary(Type::I64, span);
                self.push(Step::Compute { kernel, out: flushed.cell, inputs: [*input; 3], span });
                *input = flushed.cell;
                held.push(flushed);
            }
        }
        let mut last = kernel;
        if let Some(flush) = flush(data.op.writes_by_mode(), result.ty) {
            let unflushed = self.temporary(Type::I64, span);
            self.push(Step::Compute { kernel, out: unflushed.cell, inputs, span });
            (last, inputs) = (flush, [unflushed.cell; 3]);
            held.push(unflushed);
        }
        self.push(Step::Compute { kernel: last, out: result.cell, inputs, span });
        held.into_iter().for_each(|place| self.release(place));
    }

    fn elementwise(&mut self, data: &InstData, results: &[Place]) -> Option<()> {
        let (args, types, first) = (&data.args, self.function.types(&data.args), *results.first()?);
        let find = |(index, result): (usize, &Place)| {
            kernels::find(data.op, types.first()?.element(), result.ty.element(), index)
        };
        let found: SmallVec<[_; 2]> =
            results.iter().enumerate().map(find).collect::<Option<_>>()?;
        let span = first.span;
        for element in 0..first.ty.lanes() {
            // A scalar operand, such as a shift count, serves every element.
            let inputs = [0, 1, 2].map(|index| index.min(args.len() - 1)).map(|index| {
                self.cell(args[index], span) + (element % types[index].lanes()) as u32 * span
            });
            if self.function.floats.affects(data.op, &types, &[first.ty]) {
                self.flushing(data, found[0], inputs, first.element(element));
                continue;
            }
            for (&kernel, result) in found.iter().zip(results) {
                self.push(Step::Compute {
                    kernel,
                    out: result.element(element).cell,
                    inputs,
                    span,
                });
            }
        }
        Some(())
    }

    fn move_elements(&mut self, data: &InstData, result: Place) {
        for element in 0..result.ty.lanes() {
            let source = match data.op {
                Op::Extract { index } => self.place(data.args[0]).element(index as usize),
                Op::Insert { index } if index as usize == element => self.place(data.args[1]),
                Op::Insert { .. } => self.place(data.args[0]).element(element),
                _ => self.place(data.args[element]),
            };
            self.transfer(source, result.element(element), false);
        }
    }

    fn planned(&mut self, inst: Inst, data: &InstData, results: &[Place]) -> Option<()> {
        let (types, span) = (self.function.types(&data.args), self.width());
        let plan = self.plans.entry((data.op, types.clone())).or_insert_with(|| {
            let shuffle = || Shuffle::new(data.op, &types, span as usize).map(Plan::Shuffle);
            let product = Tiles::new(data.op, &types, span as usize).map(Plan::Product);
            self.code.plans.push(product.or_else(shuffle)?);
            Some(self.code.plans.len() as u32 - 1)
        });
        let (plan, operation) = ((*plan)?, self.operation(inst, results, true));
        for (index, (&arg, ty)) in data.args.iter().zip(types).enumerate() {
            let place = Place { cell: self.cell(arg, span), span, ty };
            self.code.operations[operation as usize].operands[index] = place;
        }
        self.push(Step::Planned(operation, plan));
        Some(())
    }

    /// Emits steps that need no evaluator's dispatch, if the op has any.
    fn fast(&mut self, inst: Inst, data: &InstData, results: &[Place]) -> Option<()> {
        let (args, types) = (&data.args, self.function.types(&data.args));
        let all_types = types.iter().copied().chain(results.iter().map(|result| result.ty));
        if data.op.is_convergent() && self.planned(inst, data, results).is_some() {
            return Some(());
        } else if matches!(data.op, Op::Vector | Op::Extract { .. } | Op::Insert { .. }) {
            self.move_elements(data, results[0]);
            return Some(());
        } else if all_types.clone().any(|ty| ty.element_bits() > 64) {
            return None;
        } else if all_types.clone().any(Type::is_vector) {
            return self.elementwise(data, results);
        }
        let width = self.width();
        let step = match data.op {
            Op::Barrier => Step::Barrier,
            Op::Live => Step::Live { out: results[0].cell },
            Op::Query { what: Query::LocalId, dimension } => {
                Step::LocalId { axis: dimension, out: results[0].cell }
            }
            Op::Ballot | Op::AnyLane => {
                let inputs = [args[0], args[args.len() - 1]].map(|arg| self.cell(arg, width));
                Step::Ballot { inputs, out: results[0] }
            }
            Op::LaneBit if !self.survey.is_varying(args[0]) => {
                Step::LaneBits { mask: self.cell(args[0], 1), out: results[0].cell }
            }
            Op::Load { .. } | Op::Store { .. } => {
                let is_store = results.is_empty();
                let (ty, span) = results.first().map_or((types[1], width), |it| (it.ty, it.span));
                matches!(ty.bits(), 8 | 16 | 32 | 64).then_some(())?;
                let when = args[args.len() - 1];
                let transfer = Transfer {
                    space: types[0].space()?,
                    bytes: ty.bytes() as u8,
                    is_store,
                    span: span as u8,
                    pointer: self.cell(args[0], span),
                    value: if is_store { self.cell(args[1], span) } else { results[0].cell },
                    when: (self.function.as_constant(when) != Some(1))
                        .then(|| self.cell(when, span)),
                };
                Step::Transfer(transfer, self.operation(inst, results, true))
            }
            _ => return self.elementwise(data, results),
        };
        self.push(step);
        Some(())
    }
}
