//! Building SSA form from assignments to variables, and removing needless block parameters.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::cfg::Cfg;
use crate::{Block, Def, Function, Type, Value};

/// Turns numbered variables into SSA values. Blocks may be filled in any order.
///
/// Within a block, call [`write`](Self::write) and [`read`](Self::read) in program order. Give
/// edges arguments only for parameters that were there before the first read. When all exits are
/// set, call [`finish`](Self::finish).
#[derive(Default)]
pub struct Variables {
    latest: FxHashMap<(Block, u32), Value>,
    /// The parameters that reads have added, which still lack their arguments.
    pending: Vec<(Block, u32, Type)>,
}

impl Variables {
    pub fn write(&mut self, block: Block, variable: u32, value: Value) {
        self.latest.insert((block, variable), value);
    }

    /// The variable's value so far in the block. It is undefined if no write reaches here.
    pub fn read(
        &mut self,
        function: &mut Function,
        block: Block,
        variable: u32,
        ty: Type,
    ) -> Value {
        *self.latest.entry((block, variable)).or_insert_with(|| {
            if block == function.entry() {
                return function.intern_undefined(ty);
            }
            self.pending.push((block, variable, ty));
            function.add_param(block, ty)
        })
    }

    /// Passes the variables along the edges, and removes the parameters that prove needless.
    pub fn finish(self, function: &mut Function) {
        let cfg = Cfg::new(function);
        self.connect(function, &cfg);
        clear_unreachable(function, &cfg);
        remove_copied_params(function, &cfg);
    }

    /// Passes the variables along the edges.
    pub fn connect(mut self, function: &mut Function, cfg: &Cfg) {
        let mut next = 0;
        while let Some(&(block, variable, ty)) = self.pending.get(next) {
            next += 1;
            for edge in cfg.incoming(block) {
                let mut source = edge.from;
                while let [only] = cfg.incoming(source)
                    && !self.latest.contains_key(&(source, variable))
                {
                    source = only.from;
                }
                let value = self.read(function, source, variable, ty);
                edge.edge_mut(function).args.push(value);
            }
        }
    }
}

/// Empties the blocks that the entry does not reach.
pub fn clear_unreachable(function: &mut Function, cfg: &Cfg) {
    for (block, data) in function.blocks.iter_mut() {
        if !cfg.is_reachable(block) {
            *data = Default::default();
        }
    }
}

/// Removes each parameter that only ever receives one other value, or that value and undefined
/// where the value is at hand anyway. Says whether it removed any.
pub fn remove_copied_params(function: &mut Function, cfg: &Cfg) -> bool {
    let mut home = SecondaryMap::with_default(function.entry());
    function.placed().for_each(|(block, inst)| home[inst] = block);
    let mut same: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    let mut is_kept: SecondaryMap<Value, bool> = SecondaryMap::new();
    // Optimistic: a parameter that has not been visited yet counts as equal to anything. Each one
    // can only move toward being kept, which bounds the rounds.
    let mut changed = true;
    let mut is_first_round = true;
    while std::mem::take(&mut changed) {
        for &block in &cfg.order[1..] {
            for index in 0..function.blocks[block].params.len() {
                let param = function.blocks[block].params[index];
                if is_kept[param] {
                    continue;
                }
                let (mut only, mut is_mixed, mut saw_undefined) = (None, false, false);
                for edge in cfg.incoming(block) {
                    let arg = edge.args(function)[index];
                    let is_unvisited = matches!(function.def(arg), Def::Parameter(owner)
                        if is_first_round && cfg.rank(owner) >= cfg.rank(block));
                    let value = same[arg].unwrap_or(arg);
                    if is_unvisited || arg == param {
                        continue;
                    } else if function.is_undefined(value) {
                        saw_undefined = true;
                    } else {
                        is_mixed |= *only.get_or_insert(value) != value;
                    }
                }
                let is_at_hand = |value| match function.def(value) {
                    Def::Parameter(owner) => owner != block && cfg.dominates(owner, block),
                    Def::Result(inst, _) => home[inst] != block && cfg.dominates(home[inst], block),
                    Def::Constant(_) | Def::Undefined => true,
                };
                let copied = match only {
                    _ if is_mixed => None,
                    Some(value) => Some(value).filter(|&value| is_at_hand(value)),
                    None if saw_undefined => Some(function.intern_undefined(function.ty(param))),
                    None => None,
                };
                is_kept[param] = copied.is_none();
                changed |= same[param] != copied || is_first_round;
                same[param] = copied;
            }
        }
        is_first_round = false;
    }
    let removed = retain_params(function, cfg, |param| same[param].is_none());
    if removed {
        function.map_uses(|value| same[value].unwrap_or(value));
    }
    removed
}

/// Removes the parameters that `keep` rejects, and their arguments. The entry keeps all of its own.
pub fn retain_params(function: &mut Function, cfg: &Cfg, keep: impl Fn(Value) -> bool) -> bool {
    let mut removed = false;
    for &block in &cfg.order[1..] {
        if function.blocks[block].params.iter().all(|&param| keep(param)) {
            continue;
        }
        removed = true;
        let params = std::mem::take(&mut function.blocks[block].params);
        for edge in cfg.incoming(block) {
            let mut owners = params.iter();
            edge.edge_mut(function)
                .args
                .retain(|_| owners.next().is_some_and(|&param| keep(param)));
        }
        function.blocks[block].params = params.into_iter().filter(|&param| keep(param)).collect();
    }
    removed
}
