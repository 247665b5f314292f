//! The prepared form of a function: each element of each value has a cell.

use std::ops::Range;

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;
use unkern_ir::{self as ir, Bits, Effects, Function, Inst, Lanes, Op, Origin, Type, Value};

pub type Cells = SmallVec<[u32; 4]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Vector,
    /// It needs the machine or the driver.
    Effect,
}

pub struct Operation {
    pub op: Op,
    pub kind: Kind,
    pub inst: Inst,
    pub operands: Cells,
    pub results: Cells,
    pub operand_types: SmallVec<[Type; 4]>,
    pub result_types: SmallVec<[Type; 4]>,
}

pub struct Edge {
    pub target: usize,
    pub arguments: Cells,
    pub parameters: Cells,
}

pub enum Exit {
    Jump(Edge),
    Branch(u32, [Edge; 2]),
    Return(Cells),
    Unreachable,
}

pub struct Block {
    pub operations: Range<usize>,
    pub exit: Exit,
    pub exit_origin: Origin,
}

pub struct Code {
    /// In the function's order, so the entry comes first.
    pub blocks: Vec<Block>,
    pub operations: Vec<Operation>,
    pub parameters: Cells,
    /// The cells of a new frame, with the constants in place.
    pub fresh: Vec<Bits>,
}

impl Code {
    pub fn new(function: &Function) -> Self {
        let (mut first, mut fresh) = (SecondaryMap::new(), Vec::new());
        for value in (0..function.value_count()).map(Value::new) {
            first[value] = fresh.len() as u32;
            fresh.resize(
                fresh.len() + function.ty(value).lanes(),
                function.as_constant(value).unwrap_or(0),
            );
        }
        let cells = |values: &[Value]| -> Cells {
            values
                .iter()
                .flat_map(|&value| (first[value]..).take(function.ty(value).lanes()))
                .collect()
        };
        let edge = |edge: &ir::Edge| Edge {
            target: edge.target.index(),
            arguments: cells(&edge.args),
            parameters: cells(&function.blocks[edge.target].params),
        };
        let operation = |&inst: &Inst| {
            let ir::InstData { op, args, results, .. } = &function.insts[inst];
            let (operand_types, result_types) = (function.types(args), function.types(results));
            let kind =
                if op.info().effects != Effects::None || op.info().lanes != Lanes::Independent {
                    Kind::Effect
                } else if operand_types.iter().chain(&result_types).any(|ty| ty.is_vector()) {
                    Kind::Vector
                } else {
                    Kind::Scalar
                };
            Operation {
                op: *op,
                kind,
                inst,
                operands: cells(args),
                results: cells(results),
                operand_types,
                result_types,
            }
        };
        let (mut blocks, mut operations) = (Vec::new(), Vec::new());
        for block in function.blocks.values() {
            let start = operations.len();
            operations.extend(block.insts.iter().map(operation));
            let exit = match &block.exit {
                ir::Exit::Jump(only) => Exit::Jump(edge(only)),
                ir::Exit::Branch(condition, edges) => {
                    Exit::Branch(first[*condition], edges.each_ref().map(edge))
                }
                ir::Exit::Return(values) => Exit::Return(cells(values)),
                ir::Exit::Unreachable => Exit::Unreachable,
            };
            blocks.push(Block {
                operations: start..operations.len(),
                exit,
                exit_origin: block.exit_origin,
            });
        }
        Self { blocks, operations, parameters: cells(function.params()), fresh }
    }
}
