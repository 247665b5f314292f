//! Names each variable as the input did, or else for what it does.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Function, Inst, Keyword, Op, Query, Value};

use super::{Lowering, VariableInfo};
use crate::backend::Backend;
use crate::tree::{CType, Expr, Name, Part, Scalar, Statement, Variable};

/// The most conversions that a name is carried through.
const MAX_CONVERSIONS: usize = 16;

/// The block parameters that a loop updates from themselves, each with its header, and the op and
/// operands of the update.
fn updates<'f>(
    function: &'f Function,
    cfg: &Cfg,
) -> impl Iterator<Item = (Block, Value, Op, &'f [Value])> {
    let latches = cfg.order.iter().filter_map(|&header| {
        Some((header, cfg.incoming(header).iter().find(|it| cfg.is_retreating(it.from, header))?))
    });
    latches.flat_map(move |(header, latch)| {
        let pairs = function.blocks[header].params.iter().zip(latch.args(function));
        pairs.filter_map(move |(&param, &next)| {
            let (op, args) = function.producer(next).filter(|(_, args)| args.contains(&param))?;
            Some((header, param, op, args))
        })
    })
}

pub fn counters(
    function: &Function,
    cfg: &Cfg,
    block_of: &SecondaryMap<Inst, Block>,
) -> EntitySet<Value> {
    let mut found = EntitySet::new();
    for (header, param, op, args) in updates(function, cfg) {
        let is_invariant = |step: Value| match function.inst_of(step) {
            Some(inst) => !cfg.loops().contains(header, block_of[inst]),
            None => function.block_of(step) != Some(header),
        };
        if matches!(op, Op::Add | Op::Sub | Op::Shl | Op::Lshr | Op::Ashr)
            && args.iter().all(|&arg| arg == param || is_invariant(arg))
        {
            found.insert(param);
        }
    }
    found
}

/// What the values of a function are used for.
#[derive(Default)]
struct Roles {
    /// The block parameters that share each leader's variable.
    members: FxHashMap<Value, SmallVec<[Value; 4]>>,
    updates: FxHashMap<Value, Op>,
    is_index: EntitySet<Value>,
    /// The pointer from which each stepped one starts.
    bases: SecondaryMap<Value, Option<Value>>,
    /// Whether the launch is asked about more than its first dimension.
    has_dimensions: bool,
}

impl<B: Backend> Lowering<'_, B> {
    pub(super) fn name_variables(&mut self, order: &[Variable], body: &[Statement]) {
        let (roles, mut depths, mut by_depth) =
            (self.roles(), FxHashMap::default(), FxHashMap::default());
        find_loop_depths(body, 0, &mut depths);
        self.symbols.variables.resize(self.slots.len());
        self.names.reserve(order.len());
        for &variable in order {
            let slot = self.slots[variable];
            let name = match depths.get(&variable).filter(|_| self.is_plain_counter(slot, &roles)) {
                Some(depth) => {
                    Name::clone(by_depth.entry(depth).or_insert_with(|| self.name(slot, &roles)))
                }
                None => self.name(slot, &roles),
            };
            self.symbols.variables[variable] = Some((name, slot.ty));
            self.declare_type(slot.ty);
        }
    }

    /// Whether a variable counts, and the input has no name for it.
    fn is_plain_counter(&self, slot: VariableInfo, roles: &Roles) -> bool {
        let members =
            roles.members.get(&self.variables.leader(slot.value)).map_or(&[][..], |it| it);
        !slot.is_temporary
            && members.iter().any(|&it| self.counters.contains(it))
            && members.iter().chain([&slot.value]).all(|&it| self.function.name_of(it).is_none())
    }

    fn roles(&self) -> Roles {
        let function = self.function;
        let updates = updates(function, self.cfg).map(|(_, param, op, _)| (param, op)).collect();
        let mut roles = Roles { updates, ..Roles::default() };
        for &param in function.blocks.values().flat_map(|data| &data.params) {
            roles.members.entry(self.variables.leader(param)).or_default().push(param);
        }
        let insts = self.cfg.order.iter().flat_map(|&block| &function.blocks[block].insts);
        for data in insts.map(|&inst| &function.insts[inst]) {
            if let Op::PtrIndex { .. } = data.op {
                let widened = function
                    .producer(data.args[1])
                    .filter(|it| matches!(it.0, Op::Zext | Op::Sext));
                roles.is_index.insert(widened.map_or(data.args[1], |(_, args)| args[0]));
            }
            if let Op::PtrAdd | Op::PtrIndex { .. } = data.op {
                roles.bases[data.results[0]] = roles.bases[data.args[0]].or(Some(data.args[0]));
            }
            roles.has_dimensions |= matches!(data.op, Op::Query { dimension: 1.., .. });
        }
        roles
    }

    fn name(&mut self, slot: VariableInfo, roles: &Roles) -> Name {
        let function = self.function;
        let members =
            roles.members.get(&self.variables.leader(slot.value)).map_or(&[][..], |it| it);
        if slot.is_temporary {
            return self.names.claim("next");
        }
        if let Some(name) = members.iter().chain([&slot.value]).find_map(|&it| function.name_of(it))
        {
            return self.names.claim(name);
        }
        if members.iter().any(|&member| self.counters.contains(member)) {
            return self.names.first_of(&["i", "j", "k", "m", "n"]);
        }
        let makers = std::iter::successors(function.producer(slot.value), |(_, args)| {
            function.producer(*args.first()?)
        });
        let maker = makers
            .take(MAX_CONVERSIONS)
            .find(|it| !matches!(it.0, Op::Trunc | Op::Zext | Op::Sext | Op::Bitcast));
        let stem = match (members.iter().find_map(|it| roles.updates.get(it)), maker, slot.ty) {
            (.., CType::Pointer(_)) => "place",
            (.., CType::Scalar(Scalar::Bool)) => "flag",
            (Some(Op::Add), ..) if members.iter().any(|&it| roles.is_index.contains(it)) => "index",
            (Some(Op::Add | Op::Fadd | Op::Fma), ..) => "sum",
            (Some(Op::Mul | Op::Fmul), ..) => "product",
            (Some(Op::Fmin | Op::Smin | Op::Umin), ..) => "least",
            (Some(Op::Fmax | Op::Smax | Op::Umax), ..) => "most",
            (_, Some((Op::Query { what, dimension }, _)), _) => match roles.has_dimensions
                && what != Query::WorkDim
            {
                true => {
                    &format!("{}_{}", query_stem::<B>(what), ["x", "y", "z"][dimension as usize])
                }
                false => query_stem::<B>(what),
            },
            (_, Some((Op::Atomic { .. } | Op::CompareSwap, _)), _) => "old",
            (_, Some((Op::Ballot, _)), _) => "lanes",
            (_, Some((Op::QueryImage { what }, _)), _) => what.name(),
            (_, Some((op, _)), _) if let Some((kind, _)) = op.image_access() => {
                if kind.has_depths() { "depth" } else { "pixel" }
            }
            (_, Some((Op::Load { .. }, &[address, ..])), _)
                if let Some((Expr::Parameter(array), _)) =
                    &self.lowered[roles.bases[address].unwrap_or(address)]
                    && array.len() <= 12 =>
            {
                &[array, "_item"].concat()
            }
            _ if roles.is_index.contains(slot.value) => "index",
            _ => return self.names.numbered("t", 1),
        };
        self.names.claim(stem)
    }
}

/// Notes how many such loops stand around each `for` that declares a variable. Those at one depth cannot
/// see each other's, and so may share a name.
fn find_loop_depths(body: &[Statement], depth: usize, found: &mut FxHashMap<Variable, usize>) {
    for statement in body {
        let declared = match statement {
            Statement::Loop(repeat) if let Some(Statement::Declare(own, ..)) = repeat.start => {
                Some(own)
            }
            _ => None,
        };
        found.extend(declared.map(|it| (it, depth)));
        statement.visit_parts(|part| {
            if let Part::Body(inner) = part {
                find_loop_depths(inner, depth + usize::from(declared.is_some()), found);
            }
        });
    }
}

fn query_stem<B: Backend>(what: Query) -> &'static str {
    match what {
        _ if let Some(own) = B::query_stem(what) => own,
        Query::LocalId => "lid",
        Query::GroupId => "group",
        Query::LocalSize => "group_size",
        Query::NumGroups => "groups",
        Query::GlobalSize => "total",
        Query::GlobalOffset => "offset",
        Query::GlobalId => "gid",
        Query::WorkDim => "dimensions",
        Query::EnqueuedLocalSize => "enqueued_size",
        Query::FullGroups => "full_groups",
        Query::LeftOver => "left_over",
    }
}
