//! Keeps a function's code in a tenth of the room, while it waits among thousands of others.
//!
//! A packed function still tells its name, parameters and results. Its entry names an instruction that
//! is not there, so a walk that forgets to unpack it panics, and cannot take it for an empty one.

use std::borrow::Cow;
use std::mem::take;

use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;

use crate::{BlockData, Edge, Exit, Function, Inst, InstData, Op, Origin};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Packed {
    inst_count: usize,
    /// Each distinct one.
    ops: Vec<Op>,
    /// All else, in LEB128.
    numbers: Vec<u8>,
}

struct Writer {
    numbers: Vec<u8>,
    /// That of the last origin. The next is written as a step from it.
    address: u64,
}

impl Writer {
    fn number(&mut self, number: usize) {
        leb128::write::unsigned(&mut self.numbers, number as u64).expect("a list takes all bytes");
    }

    fn list(&mut self, list: &[impl EntityRef]) {
        self.number(list.len());
        list.iter().for_each(|it| self.number(it.index()));
    }

    fn origin(&mut self, origin: Origin) {
        match origin {
            Origin::Unknown => self.number(0),
            Origin::Address(address) => {
                self.number(1);
                let step = address.wrapping_sub(std::mem::replace(&mut self.address, address));
                leb128::write::signed(&mut self.numbers, step as i64)
                    .expect("a list takes all bytes");
            }
            Origin::Line { file, line } => {
                [2, file.index(), line as usize].into_iter().for_each(|it| self.number(it))
            }
        }
    }

    fn block(&mut self, block: &BlockData) {
        self.list(&block.params);
        self.list(&block.insts);
        self.number(match block.exit {
            Exit::Jump(_) => 0,
            Exit::Branch(..) => 1,
            Exit::Return(_) => 2,
            Exit::Unreachable => 3,
        });
        self.list(block.exit.operands());
        for edge in block.exit.edges() {
            self.number(edge.target.index());
            self.list(&edge.args);
        }
        self.origin(block.exit_origin);
    }
}

struct Reader<'a> {
    numbers: &'a [u8],
    address: u64,
}

impl Reader<'_> {
    #[inline]
    fn number(&mut self) -> usize {
        leb128::read::unsigned(&mut self.numbers).expect("it was written") as usize
    }

    #[inline]
    fn list<T: EntityRef, List: FromIterator<T>>(&mut self) -> List {
        (0..self.number()).map(|_| T::new(self.number())).collect()
    }

    fn origin(&mut self) -> Origin {
        match self.number() {
            0 => Origin::Unknown,
            1 => {
                let step = leb128::read::signed(&mut self.numbers).expect("it was written");
                self.address = self.address.wrapping_add_signed(step);
                Origin::Address(self.address)
            }
            _ => Origin::Line { file: EntityRef::new(self.number()), line: self.number() as u32 },
        }
    }

    fn edge(&mut self) -> Edge {
        Edge { target: EntityRef::new(self.number()), args: self.list() }
    }

    fn block(&mut self) -> BlockData {
        let (params, insts, kind) = (self.list(), self.list(), self.number());
        let operands: Vec<_> = self.list();
        let exit = match kind {
            0 => Exit::Jump(self.edge()),
            1 => Exit::Branch(operands[0], [self.edge(), self.edge()]),
            2 => Exit::Return(operands),
            _ => Exit::Unreachable,
        };
        BlockData { params, insts, exit, exit_origin: self.origin() }
    }
}

impl Function {
    /// Only [`unpacked`](Self::unpacked) and [`with_unpacked`](Self::with_unpacked) show its code after this.
    pub fn pack(&mut self) {
        if self.packed.is_some() {
            return;
        }
        let (blocks, insts) = (take(&mut self.blocks), take(&mut self.insts));
        let (mut ops, mut indices) = (Vec::new(), FxHashMap::default());
        let mut out = Writer { numbers: Vec::with_capacity(16 * insts.len()), address: 0 };
        for inst in insts.values() {
            out.number(*indices.entry(inst.op).or_insert_with(|| (ops.len(), ops.push(inst.op)).0));
            out.list(&inst.args);
            out.list(&inst.results);
            out.origin(inst.origin);
        }
        out.number(blocks.len());
        blocks.values().for_each(|block| out.block(block));
        let params = blocks[self.entry()].params.clone();
        self.blocks = PrimaryMap::with_capacity(1);
        self.blocks.push(BlockData { params, insts: vec![Inst::new(0)], ..BlockData::default() });
        let packed =
            Packed { inst_count: insts.len(), ops: ops.to_vec(), numbers: out.numbers.to_vec() };
        self.packed = Some(Box::new(packed));
    }

    /// Says whether it was packed.
    fn unpack(&mut self) -> bool {
        let Some(packed) = self.packed.take() else { return false };
        let mut from = Reader { numbers: &packed.numbers, address: 0 };
        let inst = |_| InstData {
            op: packed.ops[from.number()],
            args: from.list(),
            results: from.list(),
            origin: from.origin(),
        };
        self.insts = (0..packed.inst_count).map(inst).collect();
        self.blocks = (0..from.number()).map(|_| from.block()).collect();
        true
    }

    /// The function with its code, whether it is packed or not.
    pub fn unpacked(&self) -> Cow<'_, Self> {
        let mut whole = Cow::Borrowed(self);
        if self.packed.is_some() {
            whole.to_mut().unpack();
        }
        whole
    }

    /// Changes its code, and packs it again if it was packed.
    pub fn with_unpacked<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let was_packed = self.unpack();
        let result = change(self);
        if was_packed {
            self.pack();
        }
        result
    }

    /// The number of its instructions, whether it is packed or not.
    pub fn inst_count(&self) -> usize {
        self.packed.as_ref().map_or(self.insts.len(), |it| it.inst_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_comes_back_whole() {
        let text = r#"unkern-ir 1
            func "f" -> (i32) {
            b0(%a: i32, %flag: bool):
                %sum: i32 = add %a, 300_i32
                %twice: i32 = add %sum, %sum
                branch %flag, b1(%twice), b2
            b2:
                jump b1(%a)
            b1(%result: i32):
                return %result
            }"#;
        let mut function = crate::text::parse(text).unwrap().functions.remove(0);
        let file = function.intern_symbol("f.c");
        function.insts[Inst::new(0)].origin = Origin::Address(u64::MAX - 3);
        function.insts[Inst::new(1)].origin = Origin::Address(8);
        function
            .blocks
            .values_mut()
            .for_each(|it| it.exit_origin = Origin::Line { file, line: 700 });
        let (before, params) = (function.to_string(), function.params().to_vec());
        function.pack();
        function.with_unpacked(|it| assert_eq!(it.to_string(), before));
        assert_eq!(
            (function.insts.len(), function.inst_count(), function.params()),
            (0, 2, &*params)
        );
        assert_eq!(function.unpacked().to_string(), before);
    }
}
