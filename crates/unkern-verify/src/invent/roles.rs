//! Finds what a kernel does with the numbers that it is given.

use rustc_hash::FxHashSet;
use unkern_ir::cfg::{Cfg, Loops};
use unkern_ir::{Approximation, Def, Effects, Exit, Function, InstData, Op, Value};

use super::regions::RegionField;

const MAX_CONSTANTS: usize = 32;
/// A number that is masked to less than this may be anything, and still be a safe index.
const SMALL: u128 = 1024;

/// A set of fields. Those beyond the 128th share the bits of earlier ones.
type Fields = u128;

#[derive(Clone, Default)]
pub struct Roles {
    /// It is part of an address that is read.
    pub gathers: bool,
    /// It is part of an address that is written.
    pub scatters: bool,
    /// It decides when a loop ends.
    pub bounds: bool,
    pub is_compared: bool,
    pub divides: bool,
    /// It is taken from another number, as the base of an index is.
    pub is_subtracted: bool,
    /// The constants that it is compared with.
    pub constants: Vec<Value>,
}

impl Roles {
    /// Whether it says where or how often, so that not just any number will do.
    pub fn is_size(&self) -> bool {
        self.gathers || self.scatters || self.bounds
    }
}

fn bit(field: usize) -> Fields {
    1 << (field % Fields::BITS as usize)
}

fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Eq | Op::Ne | Op::Ult | Op::Ule | Op::Slt | Op::Sle | Op::Fcmp { .. })
}

/// Whether large operands can make the result large.
fn passes_size(function: &Function, data: &InstData) -> bool {
    let constant = data.args.last().and_then(|&last| function.as_constant(last));
    match data.op {
        Op::And | Op::Urem | Op::Umin => constant.is_none_or(|limit| limit >= SMALL),
        Op::Lshr => {
            constant.is_none_or(|count| function.ty(data.args[0]).mask() >> (count % 128) >= SMALL)
        }
        Op::Popcount | Op::Clz | Op::Ctz => false,
        op => !is_comparison(op) && op.info().effects == Effects::None,
    }
}

/// For each value, the fields whose size shows in it.
fn flows(function: &Function, cfg: &Cfg, fields: &[RegionField]) -> Vec<Fields> {
    let mut flows = vec![0; function.value_count()];
    for (index, field) in fields.iter().enumerate().filter(|(_, field)| field.pointee.is_none()) {
        field.values.iter().for_each(|value| flows[value.as_u32() as usize] |= bit(index));
    }
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        let mut pass = |from: Value, to: Value| {
            let (from, to) = (flows[from.as_u32() as usize], &mut flows[to.as_u32() as usize]);
            has_changed |= from & !*to != 0;
            *to |= from;
        };
        for block in cfg.order.iter().map(|&block| &function.blocks[block]) {
            for data in block
                .insts
                .iter()
                .map(|&inst| &function.insts[inst])
                .filter(|data| passes_size(function, data))
            {
                data.args
                    .iter()
                    .for_each(|&arg| data.results.iter().for_each(|&result| pass(arg, result)));
            }
            for edge in block.exit.edges() {
                edge.args
                    .iter()
                    .zip(&function.blocks[edge.target].params)
                    .for_each(|(&arg, &param)| pass(arg, param));
            }
        }
    }
    flows
}

/// The booleans that decide whether a loop goes on.
fn loop_conditions(function: &Function, cfg: &Cfg) -> FxHashSet<Value> {
    let loops = Loops::new(cfg);
    let leaves_loop = |&block| {
        let (header, Exit::Branch(condition, edges)) =
            (loops.innermost(block)?, &function.blocks[block].exit)
        else {
            return None;
        };
        edges.iter().any(|edge| !loops.contains(header, edge.target)).then_some(*condition)
    };
    let (mut work, mut found): (Vec<Value>, _) =
        (cfg.order.iter().filter_map(leaves_loop).collect(), FxHashSet::default());
    while let Some(value) = work.pop() {
        match function.def(value) {
            _ if !function.ty(value).is_bool() || !found.insert(value) => {}
            Def::Result(inst, _) => work.extend(&function.insts[inst].args),
            Def::Parameter(block) => {
                work.extend(cfg.incoming(block).iter().flat_map(|edge| edge.args(function)))
            }
            Def::Constant(_) | Def::Undefined => {}
        }
    }
    found
}

/// The roles of each field.
pub fn find(function: &Function, cfg: &Cfg, fields: &[RegionField]) -> Vec<Roles> {
    let (flows, conditions) = (flows(function, cfg, fields), loop_conditions(function, cfg));
    let mut roles = vec![Roles::default(); fields.len()];
    let mut mark = |value: Value, give: &dyn Fn(&mut Roles)| {
        let flows_here =
            |&(index, _): &(usize, _)| flows[value.as_u32() as usize] & bit(index) != 0;
        roles.iter_mut().enumerate().filter(flows_here).for_each(|(_, roles)| give(roles));
    };
    for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
        let args = &data.args;
        match data.op {
            Op::Load { .. } | Op::Atomic { .. } | Op::CompareSwap => {
                mark(args[0], &|roles| roles.gathers = true)
            }
            Op::ReadImage { .. } => mark(args[1], &|roles| roles.gathers = true),
            Op::SampleImage { .. } => mark(args[2], &|roles| roles.gathers = true),
            Op::WriteImage { .. } => mark(args[1], &|roles| roles.scatters = true),
            Op::Sub => mark(args[1], &|roles| roles.is_subtracted = true),
            Op::Store { .. } => mark(args[0], &|roles| roles.scatters = true),
            Op::Udiv | Op::Sdiv | Op::Urem | Op::Srem => {
                mark(args[1], &|roles| roles.divides = true)
            }
            Op::Approximate { function: Approximation::Reciprocal } => {
                mark(args[0], &|roles| roles.divides = true)
            }
            op if is_comparison(op) => {
                for (value, other) in [(args[0], args[1]), (args[1], args[0])] {
                    mark(value, &|roles| {
                        roles.is_compared = true;
                        roles.bounds |= conditions.contains(&data.results[0]);
                        let is_wanted = roles.constants.len() < MAX_CONSTANTS
                            && !roles.constants.contains(&other);
                        roles.constants.extend(
                            function.as_constant(other).filter(|_| is_wanted).map(|_| other),
                        );
                    });
                }
            }
            _ => {}
        }
    }
    roles
}
