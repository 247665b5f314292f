//! Which edges hold a cross-lane op in its loop.
//!
//! A block is in a loop while it can reach the header. If it only leads out, lanes that come to it on
//! different iterations would run it together. So a way round must stay after such an op, even where
//! no lane takes it.

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Function, Op, OpClass};

/// For the end of each block, a bit for each depth of loop whose iteration may have passed a cross-lane
/// op that other iterations skip.
pub(crate) struct Convergence(SecondaryMap<Block, u64>);

/// A barrier is left to `flow/early_exits.rs`, which leads all work-items to it.
fn exchanges_data(op: Op) -> bool {
    op.is_convergent() && op.info().class == OpClass::Wave
}

fn bit(depth: u32) -> u64 {
    1 << depth.min(63)
}

impl Convergence {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let (loops, mut passed) = (cfg.loops(), SecondaryMap::<Block, u64>::new());
        for &block in cfg.order.iter().filter(|&&block| loops.depth(block) > 0) {
            let outer = loops.depth(block) - u32::from(loops.is_header(block));
            let before = cfg.incoming(block).iter().fold(0, |all, edge| all | passed[edge.from]);
            let mut own = before & (bit(outer) | (bit(outer) - 1));
            let insts = &function.blocks[block].insts;
            if insts.iter().any(|&inst| exchanges_data(function.insts[inst].op)) {
                let may_skip = |&header: &Block| {
                    let mut edges = cfg.incoming(header).iter();
                    edges
                        .any(|it| loops.contains(header, it.from) && !cfg.dominates(block, it.from))
                };
                loops.around(block).filter(may_skip).for_each(|it| own |= bit(loops.depth(it)));
            }
            passed[block] = own;
        }
        Self(passed)
    }

    /// Whether `from` may be made to lead only to `to`.
    pub fn allows_only(&self, cfg: &Cfg, from: Block, to: Block) -> bool {
        let loops = cfg.loops();
        let mut left = loops.around(from).take_while(|&header| !loops.contains(header, to));
        left.all(|header| self.0[from] & bit(loops.depth(header)) == 0)
    }
}
