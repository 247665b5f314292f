//! Runs machine code that its host lifts one block at a time.
//!
//! A block is a function from some registers to others. It has scalars of up to 64 bits, and no
//! calls, locals or globals.

use smallvec::SmallVec;
use unkern_ir::{Bits, Function, Module, Op, Origin, PointerWidths, eval};

use super::code::{Code, Instruction, Kind, Operation};
use super::layout::Layout;
use super::pages::{Pages, Refusal};
use super::{Kept, compile, quick};
use crate::Unobserved;

/// Why a block has not come to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The steps are used up.
    Limit,
    Fault {
        address: u64,
        bytes: u64,
        is_write: bool,
        cause: Refusal,
    },
    /// It has met something that has no meaning in the IR.
    Unsupported(String),
}

struct Prepared {
    cells: Vec<u64>,
    /// The register for each parameter, and for each result.
    reads: Vec<u8>,
    writes: Vec<u8>,
    /// Kept for the texts of its opaque ops.
    function: Option<Box<Function>>,
}

pub struct Processor {
    pub memory: Pages,
    pub registers: [u64; 256],
    /// The number of `mark` ops that it has passed.
    pub steps: u64,
    code: Code,
    layout: Layout,
    blocks: Vec<Prepared>,
    position: u32,
}

impl Processor {
    pub fn new(memory: Pages) -> Self {
        let layout = Layout::new(&Module::new("", PointerWidths([32; 5])), Kept::default());
        let (layout, (code, blocks)) = (layout.expect("there are no globals"), Default::default());
        Self { memory, registers: [0; 256], steps: 0, code, layout, blocks, position: 0 }
    }

    /// Prepares a block, and gives its number.
    pub fn add(&mut self, function: Function, reads: Vec<u8>, writes: Vec<u8>) -> usize {
        compile::add(&mut self.code, &function, &self.layout);
        let routine = self.code.routines.last_mut().expect("it has been added");
        let mut cells = std::mem::take(&mut routine.constants);
        cells.resize(routine.cell_count, 0);
        let is_opaque = function.insts.values().any(|it| matches!(it.op, Op::Opaque { .. }));
        self.blocks.push(Prepared {
            cells,
            reads,
            writes,
            function: is_opaque.then(|| function.into()),
        });
        self.blocks.len() - 1
    }

    /// The number of instructions in all blocks.
    pub fn code_size(&self) -> usize {
        self.code.instructions.len()
    }

    pub fn forget_blocks(&mut self) {
        (self.code, self.blocks) = Default::default();
    }

    /// The origin of the op at which it has halted.
    pub fn origin(&self) -> Origin {
        self.code.origins.get(self.position as usize).map_or(Origin::Unknown, |it| it.1)
    }

    /// Runs a block, unless that takes more than `until` steps in all. A halted one cannot go on.
    #[inline]
    pub fn run(&mut self, number: usize, until: u64) -> Result<(), Halt> {
        let (block, routine) = (&mut self.blocks[number], &self.code.routines[number]);
        for (slot, &register) in routine.parameters.iter().zip(&block.reads) {
            block.cells[slot.cell as usize] = self.registers[usize::from(register)];
        }
        self.position = routine.start;
        loop {
            let (code, progress) = (&self.code.instructions, (&mut self.position, &mut self.steps));
            let (cells, memory) = ((&mut block.cells[..], 0), &mut self.memory);
            let it = quick::run(code, cells, memory, progress, until, &mut Unobserved, |_, _, _| 0)
                .ok_or(Halt::Limit)?;
            match it.kind {
                Kind::Return => {
                    for (slot, &register) in
                        self.code.operations[it.a as usize].operands.iter().zip(&block.writes)
                    {
                        self.registers[usize::from(register)] = block.cells[slot.cell as usize];
                    }
                    return Ok(());
                }
                Kind::Other => block.evaluate(&self.code.operations[it.a as usize], memory)?,
                _ => block.access_slowly(it, memory)?,
            }
            self.position += 1;
        }
    }
}

fn read(memory: &mut Pages, address: u64, into: &mut [u8]) -> Result<(), Halt> {
    let bytes = into.len() as u64;
    memory.read(address, into).map_err(|cause| Halt::Fault {
        address,
        bytes,
        is_write: false,
        cause,
    })
}

fn write(memory: &mut Pages, address: u64, from: &[u8]) -> Result<(), Halt> {
    let bytes = from.len() as u64;
    memory.write(address, from).map_err(|cause| Halt::Fault {
        address,
        bytes,
        is_write: true,
        cause,
    })
}

fn load(memory: &mut Pages, address: u64, bytes: usize) -> Result<u64, Halt> {
    let mut value = [0; 8];
    read(memory, address, &mut value[..bytes]).map(|()| u64::from_le_bytes(value))
}

impl Prepared {
    #[cold]
    fn access_slowly(&mut self, it: Instruction, memory: &mut Pages) -> Result<(), Halt> {
        let unknown = || Halt::Unsupported(format!("a block cannot have {:?}", it.kind));
        let ((bytes, is_store), address) =
            (quick::access(it.kind).ok_or_else(unknown)?, self.cells[it.a as usize]);
        if is_store {
            return write(
                memory,
                address,
                &self.cells[it.b as usize].to_le_bytes()[..bytes as usize],
            );
        }
        load(memory, address, bytes as usize).map(|value| self.cells[it.to as usize] = value)
    }

    fn evaluate(&mut self, operation: &Operation, memory: &mut Pages) -> Result<(), Halt> {
        let Operation { op, operands, results, operand_types, result_types, .. } = operation;
        let x: SmallVec<[Bits; 4]> = operands.iter().map(|slot| slot.get(&self.cells)).collect();
        let (number, bytes) = (
            |index: usize| x[index] as u64,
            || results.first().unwrap_or(&operands[1]).ty.bytes() as usize,
        );
        let computed = match *op {
            _ if op.guard_index().is_some_and(|index| x[index] == 0) => return Ok(()),
            Op::Load { .. } => [load(memory, number(0), bytes())?.into(), 0],
            Op::Store { .. } => return write(memory, number(0), &x[1].to_le_bytes()[..bytes()]),
            Op::CompareSwap => {
                let old = load(memory, number(0), bytes())?.into();
                if old == x[1] {
                    write(memory, number(0), &x[2].to_le_bytes()[..bytes()])?;
                }
                [old, 0]
            }
            Op::CopyMemory { .. } => {
                let mut moved: SmallVec<[u8; 128]> = SmallVec::from_elem(0, number(2) as usize);
                read(memory, number(1), &mut moved)?;
                return write(memory, number(0), &moved);
            }
            Op::Opaque { text } if let Some(function) = &self.function => {
                return Err(Halt::Unsupported(format!(
                    "`{}` has no semantics",
                    function.symbol(text)
                )));
            }
            _ => eval::scalar(*op, operand_types, result_types, &x)
                .ok_or_else(|| Halt::Unsupported(format!("a block cannot have `{}`", op.name())))?,
        };
        results.iter().zip(computed).for_each(|(slot, bits)| slot.set(&mut self.cells, bits));
        Ok(())
    }
}
