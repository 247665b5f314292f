//! Names each variable for what it does.

use unkern_ir::{Def, Op, Query, Value};

use super::ctype::{CType, Scalar};
use super::{Local, Writer};

impl Writer<'_> {
    /// The op by which a loop updates a value from itself, and its operands.
    fn update(&self, value: Value) -> Option<(Op, &[Value])> {
        let Def::Parameter(block) = self.function.def(value) else { return None };
        let index = self.function.blocks[block].params.iter().position(|&param| param == value)?;
        let turn = self
            .cfg
            .incoming(block)
            .iter()
            .find(|edge| self.cfg.is_retreating(edge.from, block))?;
        self.function
            .producer(turn.args(self.function)[index])
            .filter(|(_, args)| args.contains(&value))
    }

    /// Whether a loop steps a value by an amount that it does not load.
    pub(super) fn is_counter(&self, value: Value) -> bool {
        let Def::Parameter(header) = self.function.def(value) else { return false };
        let is_outside = |step: Value| {
            self.function
                .inst_of(step)
                .is_none_or(|inst| !self.loops.contains(header, self.homes[inst]))
        };
        self.update(value).is_some_and(|(op, args)| {
            matches!(op, Op::Add | Op::Sub | Op::Shl | Op::Lshr | Op::Ashr)
                && args.iter().all(|&arg| {
                    arg == value
                        || (is_outside(arg) && self.function.def(arg) != Def::Parameter(header))
                })
        })
    }

    pub(super) fn name(&mut self, local: Local) -> String {
        let function = self.function;
        let mut value = local.value;
        while let Some((Op::Trunc | Op::Zext | Op::Sext | Op::Bitcast, args)) =
            function.producer(value)
        {
            value = args[0];
        }
        if local.is_spare {
            return self.names.claim("next");
        }
        let members = std::mem::take(&mut self.members[self.variables.leader(local.value)]);
        if let Some(name) =
            members.iter().chain([&local.value]).find_map(|&it| function.name_of(it))
        {
            return self.names.claim(name);
        }
        if members.iter().any(|&member| self.is_counter(member)) {
            return self.names.first_of(&["i", "j", "k", "m", "n"]);
        }
        let stem = match (
            members.iter().find_map(|&member| self.update(member)),
            function.producer(value),
            local.ty,
        ) {
            (.., CType::Pointer(_)) => "place".to_owned(),
            (.., CType::Scalar(Scalar::Bool)) => "flag".to_owned(),
            (Some((Op::Add, _)), ..) if members.iter().any(|&it| self.is_index.contains(it)) => {
                "index".to_owned()
            }
            (Some((Op::Add | Op::Fadd | Op::Fma, _)), ..) => "sum".to_owned(),
            (Some((Op::Mul | Op::Fmul, _)), ..) => "product".to_owned(),
            (Some((Op::Fmin | Op::Smin | Op::Umin, _)), ..) => "least".to_owned(),
            (Some((Op::Fmax | Op::Smax | Op::Umax, _)), ..) => "most".to_owned(),
            (_, Some((Op::Query { what, dimension }, _)), _) => {
                let stem = [
                    "lid",
                    "group",
                    "group_size",
                    "groups",
                    "total",
                    "offset",
                    "gid",
                    "dimensions",
                    "enqueued_size",
                    "full_groups",
                    "left_over",
                ][what as usize];
                let is_flat = !function.placed().any(|(_, inst)| {
                    matches!(function.insts[inst].op, Op::Query { dimension: 1.., .. })
                });
                if is_flat || what == Query::WorkDim {
                    stem.to_owned()
                } else {
                    format!("{stem}_{}", ["x", "y", "z"][dimension as usize])
                }
            }
            (_, Some((Op::Atomic { .. } | Op::CompareSwap, _)), _) => "old".to_owned(),
            (_, Some((Op::Ballot, _)), _) => "lanes".to_owned(),
            (_, Some((Op::Load { .. }, args)), _) if let Some(array) = self.array_name(args[0]) => {
                format!("{array}_item")
            }
            _ if self.is_index.contains(local.value) => "index".to_owned(),
            _ => return self.names.numbered("t", 1),
        };
        self.names.claim(&stem)
    }

    fn array_name(&self, mut address: Value) -> Option<&str> {
        while let Some((Op::PtrAdd | Op::PtrIndex { .. }, args)) = self.function.producer(address) {
            address = args[0];
        }
        match &self.named[address] {
            Some((crate::tree::Expr::Text(name), _)) if name.len() <= 12 => Some(name),
            _ => None,
        }
    }
}
