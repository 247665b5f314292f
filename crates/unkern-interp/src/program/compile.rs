//! Prepares each function for running.

use unkern_ir::cfg::reverse_postorder;
use unkern_ir::{
    Bits, Block, Def, Edge, Exit, Function, InstData, Module, Op, Origin, Type, Value,
};

use cranelift_entity::{EntityRef, SecondaryMap};

use super::code::{Code, Instruction, Kind, Local, Operation, Routine, Slot};
use super::layout::Layout;

struct Compiler<'a> {
    code: &'a mut Code,
    layout: &'a Layout,
    function: &'a Function,
    index: u32,
    routine: Routine,
    cells: SecondaryMap<Value, u32>,
    /// The origin of a step that has no instruction yet.
    pending_step: Option<Origin>,
    origin: Origin,
    starts: SecondaryMap<Block, u32>,
    /// The instructions that go to blocks: each one's index, whether the target is its `b`, and the block.
    jumps: Vec<(usize, bool, Block)>,
}

pub fn compile(module: &Module, layout: &Layout) -> Code {
    let mut code = Code::default();
    module.functions.iter().for_each(|function| add(&mut code, function, layout));
    code
}

/// Gives a function the next routine.
pub fn add(code: &mut Code, function: &Function, layout: &Layout) {
    let index = code.routines.len() as u32;
    let routine = Routine {
        start: code.instructions.len() as u32,
        frame_align: layout.pointer_bytes * 2,
        ..Routine::default()
    };
    let (cells, starts, jumps, origin) = Default::default();
    let mut compiler = Compiler {
        code,
        layout,
        function,
        index,
        routine,
        cells,
        pending_step: None,
        origin,
        starts,
        jumps,
    };
    compiler.assign_cells();
    compiler.blocks();
    let routine = compiler.routine;
    code.routines.push(routine);
}

/// The instruction that does an op on scalars of up to 64 bits, if there is one.
fn quick_kind(op: Op, operand: Type, result: Type) -> Option<Kind> {
    let by_float = |single, double| {
        [(Type::F32, single), (Type::F64, double)].iter().find(|it| it.0 == operand).map(|it| it.1)
    };
    let by_size = |kinds: [Kind; 4]| {
        [8, 16, 32, 64].iter().position(|&bits| bits == result.bits()).map(|index| kinds[index])
    };
    Some(match op {
        Op::Zext | Op::Bitcast | Op::IntToPtr | Op::PtrToInt | Op::ByValue { .. } => Kind::Move,
        Op::Trunc => Kind::Truncate,
        Op::Sext => Kind::SignExtend,
        Op::Add | Op::PtrAdd => Kind::Add,
        Op::Not => Kind::Not,
        Op::High => Kind::High,
        Op::Join => Kind::Join,
        Op::Sub => Kind::Sub,
        Op::Mul => Kind::Mul,
        Op::And => Kind::And,
        Op::Or => Kind::Or,
        Op::Xor => Kind::Xor,
        Op::Shl | Op::Lshr | Op::Ashr if !result.bits().is_power_of_two() => return None,
        Op::Shl => Kind::Shl,
        Op::Lshr => Kind::Lshr,
        Op::Ashr => Kind::Ashr,
        Op::Udiv => Kind::Udiv,
        Op::Urem => Kind::Urem,
        Op::Sdiv => Kind::Sdiv,
        Op::Srem => Kind::Srem,
        Op::Eq => Kind::Eq,
        // This is how a number is cast to `bool`.
        Op::Ne if operand.bits() == 1 => return None,
        Op::Ne => Kind::Ne,
        Op::Ult => Kind::Ult,
        Op::Ule => Kind::Ule,
        Op::Slt => Kind::Slt,
        Op::Sle => Kind::Sle,
        Op::Select | Op::Masked => Kind::Select,
        Op::Fadd => by_float(Kind::Fadd32, Kind::Fadd64)?,
        Op::Fsub => by_float(Kind::Fsub32, Kind::Fsub64)?,
        Op::Fmul => by_float(Kind::Fmul32, Kind::Fmul64)?,
        Op::Fdiv => by_float(Kind::Fdiv32, Kind::Fdiv64)?,
        Op::Fcmp { condition } => by_float(Kind::Fcmp32(condition), Kind::Fcmp64(condition))?,
        Op::Load { .. } => by_size([Kind::Load1, Kind::Load2, Kind::Load4, Kind::Load8])?,
        Op::Store { .. } => by_size([Kind::Store1, Kind::Store2, Kind::Store4, Kind::Store8])?,
        _ => return None,
    })
}

impl Compiler<'_> {
    fn known(&self, value: Value) -> Option<Bits> {
        match (self.function.def(value), self.function.producer(value)) {
            (Def::Constant(bits), _) => Some(bits),
            (Def::Undefined, _) => Some(0),
            (_, Some((Op::GlobalAddress { name } | Op::FunctionAddress { name }, _))) => {
                Some(self.layout.symbols.get(self.function.symbol(name)).map_or(0, |&it| it.into()))
            }
            _ => None,
        }
    }

    fn assign_cells(&mut self) {
        let values = (0..self.function.value_count()).map(Value::new);
        let (constants, others): (Vec<Value>, Vec<Value>) =
            values.partition(|&value| self.known(value).is_some());
        for value in constants.into_iter().chain(others) {
            self.cells[value] = self.routine.cell_count as u32;
            self.routine.cell_count = self.slot(value).cells().end;
            if let Some(bits) = self.known(value) {
                self.routine.constants.resize(self.routine.cell_count, 0);
                self.slot(value)
                    .elements()
                    .for_each(|slot| slot.set(&mut self.routine.constants, bits));
            }
        }
        self.routine.parameters = self.elements(self.function.params());
    }

    fn slot(&self, value: Value) -> Slot {
        Slot { cell: self.cells[value], ty: self.function.ty(value) }
    }

    fn elements(&self, values: &[Value]) -> Vec<Slot> {
        values.iter().flat_map(|&value| self.slot(value).elements()).collect()
    }

    fn push(&mut self, kind: Kind, unused: u32, [to, a, b, c]: [u32; 4]) {
        let step = self.pending_step.take();
        self.code.instructions.push(Instruction {
            kind,
            starts_step: step.is_some(),
            unused: unused as u8,
            to,
            a,
            b,
            c,
        });
        self.code.origins.push((self.index, step.unwrap_or(self.origin)));
    }

    fn begin_step(&mut self) {
        if self.pending_step.is_some() {
            self.push(Kind::Pass, 0, [0; 4]);
        }
        self.pending_step = Some(self.origin);
    }

    fn blocks(&mut self) {
        let (function, order) = (self.function, reverse_postorder(self.function));
        if !function.gaps.is_empty() {
            self.push(Kind::Gap, 0, [0; 4]);
        }
        let has_marks = function.placed().any(|(_, inst)| function.insts[inst].op == Op::Mark);
        // A loop must take steps, or no limit would end it.
        let mut is_passed = SecondaryMap::new();
        for block in order {
            (self.starts[block], is_passed[block]) = (self.code.instructions.len() as u32, true);
            let (data, mut has_step) = (&function.blocks[block], false);
            for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                self.origin = inst.origin;
                if inst.op == Op::Mark || !has_marks {
                    self.begin_step();
                    has_step = true;
                }
                self.inst(inst, block == function.entry());
            }
            self.origin = data.exit_origin;
            let spins = !has_step
                && data
                    .exit
                    .edges()
                    .iter()
                    .any(|edge| is_passed[edge.target] && !self.counts_a_step(edge.target));
            if !has_marks || spins {
                self.begin_step();
            }
            self.exit(&data.exit);
        }
        for (index, is_second, block) in std::mem::take(&mut self.jumps) {
            let jump = &mut self.code.instructions[index];
            *(if is_second { &mut jump.b } else { &mut jump.to }) = self.starts[block];
        }
    }

    fn counts_a_step(&self, block: Block) -> bool {
        self.function.blocks[block]
            .insts
            .iter()
            .any(|&inst| self.function.insts[inst].op == Op::Mark)
    }

    fn inst(&mut self, data: &InstData, is_in_entry: bool) {
        let function = self.function;
        match data.op {
            Op::Mark | Op::Fence { .. } | Op::GlobalAddress { .. } | Op::FunctionAddress { .. } => {
            }
            Op::Allocate { name, align }
                if let Some(size) = function.as_constant(data.args[0]).filter(|_| is_in_entry) =>
            {
                let (size, routine) = ((size as u64).min(self.layout.end), &mut self.routine);
                let offset = routine
                    .frame_bytes
                    .max(
                        routine.locals.last().map_or(0, |it| it.offset + it.size)
                            + self.layout.gap(size),
                    )
                    .next_multiple_of(align.into());
                (routine.frame_bytes, routine.frame_align) =
                    (offset + size + self.layout.gap(size), routine.frame_align.max(align.into()));
                routine.locals.push(Local { name, offset, size });
                self.push(
                    Kind::Local,
                    0,
                    [self.cells[data.results[0]], self.routine.locals.len() as u32 - 1, 0, 0],
                );
            }
            Op::Call | Op::CallVariadic { .. } => {
                self.operation(Kind::Call, data.op, &data.args, &data.results)
            }
            _ if self.quick(data).is_some() => {}
            op => {
                if let Op::StartArguments { layout, align } = op {
                    self.routine.argument_list = Some((layout, align));
                }
                self.operation(Kind::Other, op, &data.args, &data.results)
            }
        }
    }

    fn quick(&mut self, data: &InstData) -> Option<()> {
        let function = self.function;
        let is_small =
            |&value: &Value| !function.ty(value).is_vector() && function.ty(value).bits() <= 64;
        let is_guarded = data
            .op
            .guard_index()
            .is_some_and(|index| function.as_constant(data.args[index]) != Some(1));
        (data.args.iter().chain(&data.results).all(is_small) && !is_guarded).then_some(())?;
        let (operand, result) = (
            function.ty(*data.args.first()?),
            function.ty(*data.results.first().or(data.args.get(1))?),
        );
        let kind = quick_kind(data.op, operand, result)?;
        let cell = |values: &[Value], index: usize| {
            values.get(index).map_or(0, |&value| self.cells[value])
        };
        let second =
            if kind == Kind::SignExtend { 64 - operand.bits() } else { cell(&data.args, 1) };
        let width = if matches!(kind, Kind::Slt | Kind::Sle) { operand } else { result };
        self.push(
            kind,
            64 - width.bits(),
            [cell(&data.results, 0), cell(&data.args, 0), second, cell(&data.args, 2)],
        );
        Some(())
    }

    fn operation(&mut self, kind: Kind, op: Op, args: &[Value], results: &[Value]) {
        let slots = |values: &[Value]| {
            if kind == Kind::Other {
                values.iter().map(|&it| self.slot(it)).collect()
            } else {
                self.elements(values)
            }
        };
        let by_value = |(index, &arg): (usize, &Value)| match self.function.producer(arg)? {
            (Op::ByValue { bytes, align }, _) => {
                Some((self.elements(&args[..index]).len(), bytes, align))
            }
            _ => None,
        };
        let (operand_types, result_types) =
            (self.function.types(args), self.function.types(results));
        let structs = args.iter().enumerate().filter_map(by_value).collect();
        let operation = Operation {
            op,
            operands: slots(args),
            results: slots(results),
            operand_types,
            result_types,
            structs,
        };
        self.push(kind, 0, [0, self.code.operations.len() as u32, 0, 0]);
        self.code.operations.push(operation);
    }

    fn exit(&mut self, exit: &Exit) {
        match exit {
            Exit::Jump(edge) => self.take(edge),
            Exit::Branch(condition, edges) => {
                let branch = self.code.instructions.len();
                self.push(Kind::Branch, 0, [0, self.cells[*condition], 0, 0]);
                for (edge, is_second) in edges.iter().zip([false, true]) {
                    if edge.args.is_empty() {
                        self.jumps.push((branch, is_second, edge.target));
                        continue;
                    }
                    let (here, jump) =
                        (self.code.instructions.len() as u32, &mut self.code.instructions[branch]);
                    *(if is_second { &mut jump.b } else { &mut jump.to }) = here;
                    self.take(edge);
                }
            }
            Exit::Return(values) => self.operation(Kind::Return, Op::Mark, values, &[]),
            Exit::Unreachable => self.push(Kind::Unreachable, 0, [0; 4]),
        }
    }

    /// Passes an edge's arguments, all at once, and jumps.
    fn take(&mut self, edge: &Edge) {
        let cells = |values: &[Value]| {
            values
                .iter()
                .flat_map(|&it| self.slot(it).cells())
                .map(|it| it as u32)
                .collect::<Vec<u32>>()
        };
        let (targets, mut sources) =
            (cells(&self.function.blocks[edge.target].params), cells(&edge.args));
        for (index, source) in sources.iter_mut().enumerate() {
            if targets[..index].contains(source) {
                let spare = self.routine.cell_count as u32;
                self.routine.cell_count += 1;
                self.push(Kind::Move, 0, [spare, std::mem::replace(source, spare), 0, 0]);
            }
        }
        for (target, source) in
            targets.into_iter().zip(sources).filter(|(target, source)| target != source)
        {
            self.push(Kind::Move, 0, [target, source, 0, 0]);
        }
        self.jumps.push((self.code.instructions.len(), false, edge.target));
        self.push(Kind::Jump, 0, [0; 4]);
    }
}
