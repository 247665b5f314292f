//! One instruction, and how its words divide into operands.

use std::ops::Range;

use smallvec::SmallVec;

use crate::grammar::{self, CORE, Count, Operand, Table};
use crate::{Module, op};

pub type Id = u32;
pub type Words = SmallVec<[u32; 4]>;

pub mod storage {
    pub const UNIFORM_CONSTANT: u32 = 0;
    pub const INPUT: u32 = 1;
    pub const UNIFORM: u32 = 2;
    pub const OUTPUT: u32 = 3;
    pub const WORKGROUP: u32 = 4;
    pub const CROSS_WORKGROUP: u32 = 5;
    pub const PRIVATE: u32 = 6;
    pub const FUNCTION: u32 = 7;
    pub const GENERIC: u32 = 8;
    pub const PUSH_CONSTANT: u32 = 9;
    pub const STORAGE_BUFFER: u32 = 12;
}

pub mod decoration {
    pub const SPEC_ID: u32 = 1;
    pub const RELAXED_PRECISION: u32 = 0;
    pub const BLOCK: u32 = 2;
    pub const BUFFER_BLOCK: u32 = 3;
    pub const PACKED: u32 = 10;
    pub const BUILT_IN: u32 = 11;
    pub const RESTRICT: u32 = 19;
    pub const VOLATILE: u32 = 21;
    pub const CONSTANT: u32 = 22;
    pub const NON_WRITABLE: u32 = 24;
    pub const SATURATED: u32 = 28;
    pub const BINDING: u32 = 33;
    pub const DESCRIPTOR_SET: u32 = 34;
    pub const PARAMETER_ATTRIBUTE: u32 = 38;
    pub const ROUNDING_MODE: u32 = 39;
    pub const LINKAGE: u32 = 41;
    pub const NO_CONTRACTION: u32 = 42;
    pub const ALIGNMENT: u32 = 44;
}

/// What a kernel's module can say of a function's parameter.
pub mod attribute {
    pub const ZERO_EXTENDED: u32 = 0;
    pub const SIGN_EXTENDED: u32 = 1;
    pub const BY_VALUE: u32 = 2;
    pub const NO_ALIAS: u32 = 4;
    pub const NO_WRITE: u32 = 6;
}

/// `ty` and `id` are 0 where the opcode has none. An unknown opcode keeps all its words in `args`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub op: u16,
    pub ty: Id,
    pub id: Id,
    pub args: Words,
}

impl Instruction {
    pub fn new(op: u16, ty: Id, id: Id, args: &[u32]) -> Self {
        Self { op, ty, id, args: Words::from_slice(args) }
    }

    /// An instruction without a result.
    pub fn effect(op: u16, args: &[u32]) -> Self {
        Self::new(op, 0, 0, args)
    }

    /// An operand word, or 0 if there is none.
    pub fn arg(&self, index: usize) -> u32 {
        self.args.get(index).copied().unwrap_or(0)
    }

    pub fn args_from(&self, index: usize) -> &[u32] {
        self.args.get(index..).unwrap_or(&[])
    }

    pub fn string(&self, index: usize) -> String {
        String::from_utf8_lossy(&string_bytes(self.args_from(index))).into_owned()
    }

    pub fn encode(&self, words: &mut Vec<u32>) {
        let start = words.len();
        words.push(self.op.into());
        words.extend([self.ty, self.id].into_iter().filter(|&id| id != 0));
        words.extend_from_slice(&self.args);
        words[start] |= ((words.len() - start) as u32) << 16;
    }

    /// Splits off the type and the result. `None` if one that the opcode needs is missing or 0.
    pub fn decode(opcode: u16, mut words: &[u32]) -> Option<Self> {
        let entry = grammar::instruction(opcode);
        let mut take = |wanted: bool| match wanted {
            true => words.split_off_first().copied().filter(|&id| id != 0),
            false => Some(0),
        };
        let ty = take(entry.is_some_and(|entry| entry.has_type))?;
        let id = take(entry.is_some_and(|entry| entry.has_result))?;
        Some(Self::new(opcode, ty, id, words))
    }

    pub fn is_type(&self) -> bool {
        self.id != 0
            && grammar::instruction(self.op).is_some_and(|it| it.name.starts_with("OpType"))
    }

    /// A constant whose value is known; a specialisation constant is not one.
    pub fn is_constant(&self) -> bool {
        matches!(self.op, op::ConstantTrue..=op::ConstantComposite | op::ConstantNull)
    }

    pub fn is_spec_constant(&self) -> bool {
        matches!(self.op, op::SpecConstantTrue..=op::SpecConstantOp)
    }

    pub fn is_merge(&self) -> bool {
        matches!(self.op, op::LoopMerge | op::SelectionMerge)
    }

    pub fn is_line(&self) -> bool {
        matches!(self.op, op::Line | op::NoLine)
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.op, op::Variable | op::UntypedVariableKHR)
    }

    pub fn is_access_chain(&self) -> bool {
        matches!(self.op, op::AccessChain | op::InBoundsAccessChain)
    }

    pub fn is_terminator(&self) -> bool {
        matches!(
            self.op,
            op::Branch
                ..=op::Unreachable
                    | op::TerminateInvocation
                    | op::IgnoreIntersectionKHR
                    | op::TerminateRayKHR
                    | op::EmitMeshTasksEXT
                    | op::AbortKHR
        )
    }
}

pub(crate) fn string_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect()
}

/// What some words of an instruction are.
#[derive(Clone, Copy)]
pub(crate) enum Piece {
    Id,
    Word,
    String,
    /// A literal of this type.
    Number(Id),
    Name(&'static str),
    Mask(&'static Table),
}

struct Walk<'a> {
    module: &'a Module,
    instruction: &'a Instruction,
    at: usize,
    set: &'static str,
    visit: &'a mut dyn FnMut(Piece, Range<usize>),
}

impl Module {
    /// Visits the operands in order. False if the words do not fit the grammar.
    pub(crate) fn walk(
        &self,
        instruction: &Instruction,
        visit: &mut dyn FnMut(Piece, Range<usize>),
    ) -> bool {
        let Some(entry) = grammar::instruction(instruction.op) else { return false };
        let mut walk = Walk { module: self, instruction, at: 0, set: CORE, visit };
        walk.list(&entry.operands).is_some() && walk.at == instruction.args.len()
    }

    /// Where among its `args` an instruction has ids, if the grammar knows it.
    pub fn id_positions_of(&self, instruction: &Instruction) -> Option<SmallVec<[u16; 8]>> {
        let mut positions = SmallVec::new();
        let fits = self.walk(instruction, &mut |piece, words| {
            if matches!(piece, Piece::Id) {
                positions.push(words.start as u16);
            }
        });
        fits.then_some(positions)
    }
}

impl Walk<'_> {
    fn list(&mut self, operands: &[(Operand, Count)]) -> Option<()> {
        for &(operand, count) in operands {
            let mut required = count == Count::One;
            while required || self.at < self.instruction.args.len() {
                self.operand(operand)?;
                required = false;
                if count != Count::Any {
                    break;
                }
            }
        }
        Some(())
    }

    fn take(&mut self, piece: Piece, words: usize) -> Option<()> {
        let range = self.at..self.at + words;
        self.instruction.args.get(range.clone())?;
        self.at = range.end;
        (self.visit)(piece, range);
        Some(())
    }

    fn number(&mut self, ty: Id) -> Option<()> {
        let width = self.module.scalar(ty).filter(|it| (1..=64).contains(&it.width))?.width;
        self.take(Piece::Number(ty), width.div_ceil(32) as usize)
    }

    fn operand(&mut self, operand: Operand) -> Option<()> {
        let word = *self.instruction.args.get(self.at)?;
        match operand {
            Operand::Id => self.take(Piece::Id, 1),
            Operand::Word => self.take(Piece::Word, 1),
            Operand::String => {
                let length = string_bytes(self.instruction.args_from(self.at)).len();
                self.take(Piece::String, length / 4 + 1)
            }
            Operand::Number => self.number(self.instruction.ty),
            Operand::Case => {
                self.number(self.module.type_of(self.instruction.arg(0)))?;
                self.take(Piece::Id, 1)
            }
            Operand::IdAndWord => self.take(Piece::Id, 1).and(self.take(Piece::Word, 1)),
            Operand::IdAndId => self.take(Piece::Id, 1).and(self.take(Piece::Id, 1)),
            Operand::Opcode => {
                let entry = grammar::instruction(word.try_into().ok()?)?;
                self.take(Piece::Name(&entry.name[2..]), 1)?;
                entry.operands.iter().all(|it| it.0 != Operand::Opcode).then_some(())?;
                self.list(&entry.operands)
            }
            Operand::Extended => {
                let name = self.module.def(self.instruction.arg(0)).string(0);
                let Some((set, table)) = grammar::extended_set(&name) else {
                    // The operands of a non-semantic instruction are all ids.
                    name.starts_with("NonSemantic.").then_some(())?;
                    return self.take(Piece::Word, 1);
                };
                let entry = table.get(word)?;
                self.set = set;
                self.take(Piece::Name(entry.name), 1)?;
                self.list(&entry.operands)
            }
            Operand::Enum(kind) => {
                let table = grammar::enumeration(self.set, kind)?;
                if !table.is_mask {
                    let entry = table.get(word)?;
                    self.take(Piece::Name(entry.name), 1)?;
                    return self.list(&entry.operands);
                }
                self.take(Piece::Mask(table), 1)?;
                set_bits(word).try_for_each(|bit| self.list(&table.get(bit)?.operands))
            }
        }
    }
}

pub(crate) fn set_bits(mask: u32) -> impl Iterator<Item = u32> {
    (0..32).map(|shift| 1 << shift).filter(move |bit| mask & bit != 0)
}
