//! Restores SSA form after a change of the graph has given some values several definitions.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use unkern_ir::ssa::Variables;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Def, Emit, Function, Inst, Value, Values};

use super::Editor;
use super::cleanup::{find_copied_params, remove_replaced_params};
use crate::Context;

/// From the start of `block` on, uses of `original` mean `value`.
pub(crate) struct Definition {
    pub block: Block,
    pub original: Value,
    pub value: Value,
}

/// Pure ops that depend on a redefined value are built again wherever they are used.
pub(crate) fn repair(function: &mut Function, context: &mut Context, definitions: &[Definition]) {
    let mut repair = Repair::default();
    repair.kinds.resize(function.value_count());
    for &Definition { block, original, value } in definitions {
        repair.variables.write(block, original.as_u32(), value);
        repair.kinds[original] = Some(Kind::Redefined);
    }
    let mut editor = Editor::new(function, context);
    for block in editor.cfg.order.clone() {
        repair.rebuilt.clear();
        let insts = std::mem::take(&mut editor.function.blocks[block].insts);
        for &inst in &insts {
            let data = &editor.function.insts[inst];
            // A pure op that is itself redefined elsewhere may still use other redefined values.
            if data.op.is_pure() && repair.kinds[data.results[0]] == Some(Kind::Redefined) {
                let args = repair.operands_in(&mut editor, block, inst);
                let rebuilt = editor.rebuild(inst, &args)[0];
                repair.variables.write(block, editor.result(inst).as_u32(), rebuilt);
            }
        }
        for &inst in &insts {
            if !editor.function.insts[inst].op.is_pure() {
                editor.function.insts[inst].args = repair.operands_in(&mut editor, block, inst);
            }
        }
        let mut exit = std::mem::take(&mut editor.function.blocks[block].exit);
        exit.map_uses(|value| repair.value_in(&mut editor, block, value));
        let data = &mut editor.function.blocks[block];
        (data.insts, data.exit) = (insts, exit);
    }
    repair.variables.connect(editor.function, &editor.cfg);
    // Most parameters that the reads added only copy a value. That is best known before a sweep.
    find_copied_params(editor.function, None, &mut editor.replacements);
    remove_replaced_params(editor.function, &editor.replacements);
    editor.has_changed = true;
    editor.finish();
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Untouched,
    Redefined,
    Dependent,
}

#[derive(Default)]
struct Repair {
    variables: Variables,
    kinds: SecondaryMap<Value, Option<Kind>>,
    rebuilt: FxHashMap<Value, Value>,
}

impl Repair {
    fn kind(&mut self, function: &Function, value: Value) -> Kind {
        if let Some(kind) = self.kinds[value] {
            return kind;
        }
        let pure = function.pure_inst_of(value).map(|inst| &function.insts[inst]);
        let depends = pure.is_some_and(|inst| {
            inst.args.iter().any(|&arg| recurse(|| self.kind(function, arg)) != Kind::Untouched)
        });
        *self.kinds[value].insert(if depends { Kind::Dependent } else { Kind::Untouched })
    }

    fn operands_in(&mut self, editor: &mut Editor, block: Block, inst: Inst) -> Values {
        let mut args = editor.visit(inst).1;
        args.iter_mut().for_each(|arg| *arg = self.value_in(editor, block, *arg));
        args
    }

    fn value_in(&mut self, editor: &mut Editor, block: Block, value: Value) -> Value {
        if self.kinds[value] == Some(Kind::Untouched) {
            return value;
        }
        match (self.kind(editor.function, value), editor.function.def(value)) {
            (Kind::Redefined, _) => {
                let ty = editor.ty(value);
                self.variables.read(editor.function, block, value.as_u32(), ty)
            }
            (Kind::Dependent, Def::Result(inst, index)) => {
                if let Some(&known) = self.rebuilt.get(&value) {
                    return known;
                }
                let args = recurse(|| self.operands_in(editor, block, inst));
                let rebuilt = editor.rebuild(inst, &args)[index as usize];
                self.rebuilt.insert(value, rebuilt);
                rebuilt
            }
            _ => value,
        }
    }
}

impl Editor<'_> {
    /// Builds an instruction's op on other operands.
    pub fn rebuild(&mut self, inst: Inst, args: &[Value]) -> Values {
        let (op, _) = self.visit(inst);
        let types = self.function.types(&self.function.insts[inst].results);
        self.emit(op, args, &types)
    }
}
