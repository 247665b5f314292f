//! Copying code between functions, and renumbering a function.

use std::mem::{replace, take};

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};

use crate::cfg::reverse_postorder;
use crate::cse::Memo;
use crate::function::{OpSet, PackedDef};
use crate::{Bits, Block, Def, Function, InstData, Op, Origin, Type, Value, Values, values_of};

impl Function {
    /// Copies the reachable blocks of `source`. Its entry block's contents go to the empty block
    /// `start`. Gives the new blocks, in reverse postorder.
    pub fn copy_from(&mut self, source: &Function, start: Block) -> Vec<Block> {
        let order = reverse_postorder(source);
        self.reserve(order.iter().map(|&block| source.blocks[block].insts.len()).sum::<usize>());
        self.blocks.reserve(order.len());
        let mut blocks = SecondaryMap::with_default(start);
        blocks.resize(source.blocks.len());
        let mut values: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
        values.resize(source.value_count());
        for &old in &order[1..] {
            blocks[old] = self.add_block();
        }
        for &old in &order {
            for &param in &source.blocks[old].params {
                values[param] = Some(self.add_param(blocks[old], source.ty(param)));
            }
        }
        for &old in &order {
            let data = &source.blocks[old];
            let mut insts = Vec::with_capacity(data.insts.len());
            for &inst in &data.insts {
                let inst = &source.insts[inst];
                let mut args = values_of(&inst.args);
                args.iter_mut().for_each(|arg| *arg = self.import(source, *arg, &mut values[*arg]));
                let mut op = inst.op;
                if let Some(symbol) = op.symbol_mut() {
                    *symbol = self.intern_symbol(source.symbol(*symbol));
                }
                let origin = self.import_origin(source, inst.origin);
                let copy = self.make_inst(op, &args, &source.types(&inst.results), origin);
                insts.push(copy);
                for (&from, &to) in inst.results.iter().zip(&self.insts[copy].results) {
                    values[from] = Some(to);
                }
            }
            self.blocks[blocks[old]].insts = insts;
            let mut exit = data.exit.clone();
            exit.map_uses(|value| self.import(source, value, &mut values[value]));
            exit.edges_mut().iter_mut().for_each(|edge| edge.target = blocks[edge.target]);
            self.blocks[blocks[old]].exit = exit;
            self.blocks[blocks[old]].exit_origin = self.import_origin(source, data.exit_origin);
        }
        for (old, new) in values.iter().filter(|_| !source.names.is_empty()) {
            if let (Some(name), Some(new)) = (source.name_of(old), *new) {
                let name = self.intern_symbol(name);
                self.suggest_name(new, name);
            }
        }
        order.iter().map(|&old| blocks[old]).collect()
    }

    #[inline]
    fn import(&mut self, source: &Function, value: Value, copied: &mut Option<Value>) -> Value {
        *copied.get_or_insert_with(|| match source.def(value) {
            Def::Constant(bits) => self.intern_constant(source.ty(value), bits),
            Def::Undefined => self.intern_undefined(source.ty(value)),
            _ => panic!("{value} of `{}` is used before its definition", source.name),
        })
    }

    fn import_origin(&mut self, source: &Function, origin: Origin) -> Origin {
        let Origin::Line { file, line } = origin else { return origin };
        Origin::Line { file: self.intern_symbol(source.symbol(file)), line }
    }

    /// Drops what is not reachable, and numbers everything by its place. Two functions that print
    /// alike but for numbering are the same after this, so passes treat them alike.
    pub fn compact(&mut self) {
        let order = reverse_postorder(self);
        let (mut blocks, mut insts) = (take(&mut self.blocks), take(&mut self.insts));
        let (values, constants) = (take(&mut self.values), take(&mut self.constants));
        self.interned.clear();
        (self.memo, self.made) = (Memo::default(), OpSet::EMPTY);
        self.reserve(order.iter().map(|&block| blocks[block].insts.len()).sum::<usize>() * 3 / 2);
        self.blocks.reserve(order.len());
        let mut renumbered = take(&mut self.insts);
        let mut old = Renumbering { values, constants, new: Vec::new() };
        old.new.resize(old.values.len(), None.into());
        let mut rpos = vec![Block::new(0); blocks.len()];
        for (rpo, &block) in order.iter().enumerate() {
            rpos[block.index()] = Block::new(rpo);
            for param in &mut blocks[block].params {
                *param = old.define(self, *param, PackedDef::Parameter(Block::new(rpo)));
            }
        }
        for &block in &order {
            let mut data = take(&mut blocks[block]);
            for inst in &mut data.insts {
                let (op, args, results, origin) =
                    (Op::Mark, Values::new(), Values::new(), Origin::Unknown);
                // Changed where it lands, as a copy of what was just written would stall.
                *inst = renumbered
                    .push(replace(&mut insts[*inst], InstData { op, args, results, origin }));
                let moved = &mut renumbered[*inst];
                moved.args.iter_mut().for_each(|arg| *arg = old.value(self, *arg));
                for (result, index) in moved.results.iter_mut().zip(0..) {
                    let def = PackedDef::Result(*inst, index, moved.op.index() as u8);
                    *result = old.define(self, *result, def);
                }
                self.made.insert(moved.op);
            }
            data.exit.map_uses(|value| old.value(self, value));
            data.exit
                .edges_mut()
                .iter_mut()
                .for_each(|edge| edge.target = rpos[edge.target.index()]);
            self.blocks.push(data);
        }
        self.insts = renumbered;
        let kept = |(value, name): (Value, _)| Some((old.new[value.index()].expand()?, name));
        self.names = take(&mut self.names).into_iter().filter_map(kept).collect();
    }
}

/// A function's former values, and the new number of each.
struct Renumbering {
    values: PrimaryMap<Value, (Type, PackedDef)>,
    constants: Vec<Bits>,
    new: Vec<PackedOption<Value>>,
}

impl Renumbering {
    #[inline]
    fn define(&mut self, function: &mut Function, old: Value, def: PackedDef) -> Value {
        let new = function.values.push((self.values[old].0, def));
        self.new[old.index()] = new.into();
        new
    }

    #[inline]
    fn value(&mut self, function: &mut Function, old: Value) -> Value {
        self.new[old.index()].expand().unwrap_or_else(|| self.constant(function, old))
    }

    #[inline(never)]
    fn constant(&mut self, function: &mut Function, old: Value) -> Value {
        let new = match self.values[old] {
            (ty, PackedDef::Constant(index)) => {
                function.intern_constant(ty, self.constants[index as usize])
            }
            (ty, PackedDef::Undefined) => function.intern_undefined(ty),
            _ => panic!("{old} of `{}` is used before its definition", function.name),
        };
        self.new[old.index()] = new.into();
        new
    }
}
