//! Follows each pointer's address forward through sums, choices and merges.
//!
//! An integer has a pointer's provenance only if it is that address plus numbers.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Op, Space, Value};

use crate::edit::Editor;
use crate::memory::spaces::in_aperture;

/// What an integer has to do with pointers. Each case is less precise than those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Provenance {
    #[default]
    Number,
    /// A pointer's address plus a number, on some path at least.
    Pointer(Space),
    /// Made from pointers in another way.
    Murky,
}

use Provenance::{Murky, Number, Pointer};

impl Provenance {
    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Number, known) | (known, Number) => known,
            _ if self == other => self,
            _ => Murky,
        }
    }
}

pub(super) fn prove(editor: &Editor) -> SecondaryMap<Value, Provenance> {
    let function = &*editor.function;
    let mut known: SecondaryMap<Value, Provenance> = function.per_value();
    // Sums are worked out afresh on each round, and only parameters accumulate.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &editor.cfg.order {
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                let args =
                    editor.cfg.incoming(block).iter().map(|edge| known[edge.args(function)[index]]);
                let merged = args.fold(known[param], Provenance::merge);
                changed |= std::mem::replace(&mut known[param], merged) != merged;
            }
            for data in function.blocks[block]
                .insts
                .iter()
                .map(|&inst| &function.insts[inst])
                .filter(|data| data.op.is_pure())
            {
                let (result, of) = (data.results[0], |index: usize| known[data.args[index]]);
                let found = match data.op {
                    _ if !function.ty(result).is_int() => Number,
                    Op::PtrToInt
                        if function
                            .producer(data.args[0])
                            .is_some_and(|(op, _)| matches!(op, Op::LaunchTable { .. })) =>
                    {
                        Murky
                    }
                    Op::PtrToInt => function.ty(data.args[0]).space().map_or(Murky, Pointer),
                    Op::Join if let Some((space, _)) = in_aperture(editor, result) => {
                        Pointer(space)
                    }
                    Op::Select => of(1).merge(of(2)),
                    Op::Add | Op::Sub => match (of(0), of(1)) {
                        (Pointer(_), Pointer(_)) => Murky,
                        (Pointer(space), _) => Pointer(space),
                        (_, Pointer(space)) if data.op == Op::Add => Pointer(space),
                        (Number, Number) => Number,
                        _ => Murky,
                    },
                    _ if data.args.iter().all(|&arg| known[arg] == Number) => Number,
                    _ => Murky,
                };
                changed |= std::mem::replace(&mut known[result], found) != found;
            }
        }
    }
    known
}
