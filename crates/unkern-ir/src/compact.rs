//! Copying code between functions, and renumbering a function.

use cranelift_entity::SecondaryMap;

use crate::cfg::reverse_postorder;
use crate::{Block, Def, Function, Origin, Value, values_of};

impl Function {
    /// Copies the reachable blocks of `source`. Its entry block's contents go to the empty block
    /// `start`. Gives the new blocks, in reverse postorder.
    pub fn copy_from(&mut self, source: &Function, start: Block) -> Vec<Block> {
        let order = reverse_postorder(source);
        self.reserve(
            2 * order.iter().map(|&block| source.blocks[block].insts.len()).sum::<usize>(),
        );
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
        let mut fresh = Function::new(&self.name);
        fresh.copy_from(self, fresh.entry());
        fresh.returns = std::mem::take(&mut self.returns);
        fresh.kernel = self.kernel.take();
        fresh.gaps = std::mem::take(&mut self.gaps);
        (fresh.wave_size, fresh.floats) = (self.wave_size, self.floats);
        (fresh.linkage, fresh.is_variadic, fresh.is_aligned) =
            (self.linkage, self.is_variadic, self.is_aligned);
        *self = fresh;
    }
}
