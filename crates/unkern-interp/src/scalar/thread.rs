//! One work-item or program: its call frames, and the loop that steps it.

use smallvec::SmallVec;
use unkern_ir::{Bits, Op};

use super::Program;
use super::code::{Exit, Kind, Operation};
use crate::machine::{self, Item, Shared};
use crate::{Cause, Executed, Fault, Observer, WorkItem};

/// The most cells that all frames may have together.
const MAX_CELLS: usize = 1 << 24;
const MAX_DEPTH: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Its steps are used up.
    Turn,
    Barrier,
    End,
}

#[derive(Clone, Copy)]
struct Frame {
    function: usize,
    block: usize,
    /// The operation that runs next. In a caller, that is still the call.
    next: usize,
    /// Where its cells start.
    base: usize,
}

pub struct Thread {
    pub id: WorkItem,
    pub steps: u64,
    /// The elements that the entry returned.
    pub returned: Vec<Bits>,
    entry: usize,
    frames: Vec<Frame>,
    cells: Vec<Bits>,
    private: Vec<u8>,
}

fn gather(cells: &[Bits], places: &[u32], into: &mut Vec<Bits>) {
    into.clear();
    into.extend(places.iter().map(|&cell| cells[cell as usize]));
}

fn scatter(cells: &mut [Bits], places: &[u32], elements: &[Bits]) {
    places.iter().zip(elements).for_each(|(&cell, &bits)| cells[cell as usize] = bits);
}

/// The elements of each operand.
fn split<'a>(operation: &Operation, mut elements: &'a [Bits]) -> SmallVec<[&'a [Bits]; 4]> {
    operation.operand_types.iter().filter_map(|ty| elements.split_off(..ty.lanes())).collect()
}

impl Thread {
    pub fn new(
        program: &Program,
        entry: usize,
        arguments: &[Bits],
        private: Vec<u8>,
        id: WorkItem,
    ) -> Self {
        let (frames, cells) = (Vec::new(), Vec::new());
        let mut thread = Self { id, steps: 0, returned: Vec::new(), entry, frames, cells, private };
        let function = &program.module.functions[entry];
        let types = function.params().iter().map(|&param| function.ty(param));
        let types = types.flat_map(|ty| std::iter::repeat_n(ty, ty.lanes()));
        let arguments: Vec<Bits> = types.zip(arguments).map(|(ty, &bits)| ty.wrap(bits)).collect();
        thread.enter(program, entry, &arguments);
        thread
    }

    /// The function and the operation that it stands at, unless it has ended.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.frames.last().map(|frame| (frame.function, frame.next))
    }

    pub fn fault(&self, program: &Program, cause: Cause) -> Fault {
        let (functions, frame) = (&program.module.functions, &self.frames[self.frames.len() - 1]);
        let (function, code) = (&functions[frame.function], &program.codes[frame.function]);
        let block = &code.blocks[frame.block];
        // A thread at a barrier already stands behind it.
        let at = frame.next - usize::from(matches!(cause, Cause::Barrier(_)));
        let origin = if block.operations.contains(&at) {
            function.insts[code.operations[at].inst].origin
        } else {
            block.exit_origin
        };
        Fault::at(cause, &functions[self.entry], function, origin)
    }

    fn enter(&mut self, program: &Program, function: usize, arguments: &[Bits]) {
        let (code, base) = (&program.codes[function], self.cells.len());
        self.cells.extend(&code.fresh);
        scatter(&mut self.cells[base..], &code.parameters, arguments);
        self.frames.push(Frame { function, block: 0, next: 0, base });
    }

    pub fn run<O: Observer>(
        &mut self,
        program: &Program,
        shared: &mut Shared<O>,
        steps: u64,
    ) -> Result<Pause, Cause> {
        let (mut operands, mut results) = (Vec::new(), Vec::new());
        for _ in 0..steps {
            let Some(frame) = self.frames.last_mut() else { break };
            self.steps += 1;
            let (function, code) =
                (&program.module.functions[frame.function], &program.codes[frame.function]);
            let (block, cells) = (&code.blocks[frame.block], &mut self.cells[frame.base..]);
            if frame.next == block.operations.end {
                let edge = match &block.exit {
                    Exit::Jump(edge) => edge,
                    Exit::Branch(condition, edges) => {
                        &edges[usize::from(cells[*condition as usize] == 0)]
                    }
                    Exit::Return(values) => {
                        gather(cells, values, &mut results);
                        self.leave(program, shared, &results);
                        continue;
                    }
                    Exit::Unreachable => return Err(machine::unreachable()),
                };
                gather(cells, &edge.arguments, &mut operands);
                scatter(cells, &edge.parameters, &operands);
                (frame.block, frame.next) =
                    (edge.target, code.blocks[edge.target].operations.start);
                continue;
            }
            let operation = &code.operations[frame.next];
            let Operation { op, inst, ref operand_types, ref result_types, .. } = *operation;
            gather(cells, &operation.operands, &mut operands);
            results.clear();
            match operation.kind {
                Kind::Scalar => results.extend(
                    function
                        .floats
                        .scalar(op, operand_types, result_types, &operands)
                        .unwrap_or_default(),
                ),
                Kind::Vector => {
                    let computed = function.floats.pure(
                        op,
                        operand_types,
                        result_types,
                        &split(operation, &operands),
                    );
                    results.extend(computed.into_iter().flatten().flatten());
                }
                Kind::Effect if op == Op::Call => {
                    let types = (&operand_types[1..], &result_types[..]);
                    let callee = machine::callee(
                        shared.environment,
                        &program.module.functions,
                        operands[0] as u64,
                        types,
                    )?;
                    if self.cells.len() > MAX_CELLS || self.frames.len() > MAX_DEPTH {
                        return Err(machine::stack_overflow());
                    }
                    self.enter(program, callee, &operands[1..]);
                    continue;
                }
                Kind::Effect => {
                    let mut item = Item::new(shared, &mut self.private, function, self.id);
                    results.extend(item.run(
                        op,
                        operand_types,
                        result_types,
                        &split(operation, &operands),
                    )?);
                }
            }
            results.resize(operation.results.len(), 0);
            scatter(cells, &operation.results, &results);
            frame.next += 1;
            if let Some(observer) = &mut shared.observer {
                observer.executed(&Executed {
                    item: self.id,
                    function,
                    inst,
                    operands: &operands,
                    results: &results,
                });
            }
            if matches!(op, Op::Barrier) {
                return Ok(Pause::Barrier);
            }
        }
        Ok(if self.frames.is_empty() { Pause::End } else { Pause::Turn })
    }

    fn leave<O: Observer>(&mut self, program: &Program, shared: &mut Shared<O>, results: &[Bits]) {
        self.cells.truncate(self.frames.pop().map_or(0, |frame| frame.base));
        let Some(caller) = self.frames.last_mut() else {
            return results.clone_into(&mut self.returned);
        };
        let (call, cells) = (
            &program.codes[caller.function].operations[caller.next],
            &mut self.cells[caller.base..],
        );
        scatter(cells, &call.results, results);
        caller.next += 1;
        if let Some(observer) = &mut shared.observer {
            let operands: SmallVec<[Bits; 8]> =
                call.operands.iter().map(|&cell| cells[cell as usize]).collect();
            let function = &program.module.functions[caller.function];
            observer.executed(&Executed {
                item: self.id,
                function,
                inst: call.inst,
                operands: &operands,
                results,
            });
        }
    }
}
