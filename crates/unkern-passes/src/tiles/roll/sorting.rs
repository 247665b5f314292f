//! Puts like ops in the order in which their indices are simplest. Any order would be right.

use unkern_ir::{Inst, Op, Value};

use super::grouped;
use super::model::part_of;
use super::plan::Plan;
use crate::analysis::linear::Linear;
use crate::tiles::root_and_offset;

impl Plan<'_> {
    /// Sorts like ops by the first place in memory or in an array that each reaches.
    pub fn by_address(&self, insts: &[Inst]) -> Vec<Inst> {
        let anchored = insts.iter().map(|&it| (self.anchor(it, 4), it));
        let mut groups = grouped(anchored, |it| it.0.as_ref().map(|it| it.0.clone()));
        groups.iter_mut().for_each(|group| group.sort_by_key(|it| it.0.as_ref().map(|it| it.1)));
        groups.into_iter().flatten().map(|it| it.1).collect()
    }

    /// The first places in arrays and vectors, and the first constants, that a value is made from.
    pub fn indices_behind(&self, value: Value) -> Vec<i128> {
        let (editor, mut found, mut work) = (self.editor, Vec::new(), vec![value]);
        for next in 0..48 {
            let Some(&value) = work.get(next) else { break };
            match self.locate(value).map(|it| it.offset).or(part_of(editor, value).map(|it| it.1)) {
                Some(offset) => found.push(offset.into()),
                None if editor.ty(value).is_int()
                    && let Some(bits) = editor.bits(value) =>
                {
                    found.push(editor.ty(value).signed(bits))
                }
                None => {
                    match editor.function.inst_of(value).map(|it| (it, &editor.function.insts[it]))
                    {
                        Some((inst, data)) if crate::memory::is_access(data.op) => {
                            found.extend(self.anchor(inst, 0).map(|it| it.1))
                        }
                        Some((_, data)) => work.extend(&data.args),
                        None => {}
                    }
                }
            }
        }
        found
    }

    fn anchor(&self, inst: Inst, depth: u32) -> Option<(Vec<Value>, i128)> {
        let (editor, data) = (self.editor, &self.editor.function.insts[inst]);
        if crate::memory::is_access(data.op) {
            let (root, mut offset) = root_and_offset(editor, data.args[0]);
            if let (Op::BufferLoad | Op::BufferStore, &[.., within, _]) = (data.op, &data.args[..])
            {
                offset.add_sum(&Linear::of(editor, within), 1);
            }
            let terms = offset.terms.iter().map(|it| it.0).chain([root]);
            return Some((terms.collect(), offset.ty.signed(offset.constant)));
        }
        data.args.iter().find_map(|&arg| match (self.locate(arg), part_of(editor, arg)) {
            (Some(slot), _) => {
                Some((vec![self.tiles.arrays[slot.array].values[0]], slot.offset.into()))
            }
            (_, Some((whole, offset))) => Some((vec![whole], offset.into())),
            _ => self.anchor(editor.function.inst_of(arg).filter(|_| depth > 0)?, depth - 1),
        })
    }
}
