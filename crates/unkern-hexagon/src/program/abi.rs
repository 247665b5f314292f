//! Describes Hexagon's calls, its file and its functions' graphs to the shared recoveries.

use std::sync::Arc;

use unkern_ir::work;
use unkern_passes::recover::{
    Abi, Call, Callee, CalleeKind, Environment, Graph, Registers, Successor,
};

use super::Whole;
use super::find::Routine;
use super::flow::{Action, Body, Next};
use crate::register::SP;
use crate::semantics::code::POINTER;
use crate::{Image, library};

/// That of bare metal. Under Linux, variadic functions use the registers too.
pub(super) const ABI: Abi = Abi {
    pointer: POINTER,
    argument_registers: 6,
    aligns_pairs: true,
    variadic_uses_registers: false,
    stack_align: 8,
    record_bytes: 8,
    fills_nans: true,
};

/// A bit for each [`Cell`](crate::semantics::Cell).
pub(super) type Cells = u128;

/// `r0` to `r5`.
pub(super) const ARGUMENTS: Registers = 0x3f;
/// `r1:0`.
pub(super) const RESULTS: Registers = 3;
/// What a callee keeps: `r16` to `r27`, the stack pointer and the frame pointer.
const KEPT: Cells = 0x6fff_0000;
pub(super) const AT_ENTRY: Cells = ARGUMENTS as Cells | 1 << SP;

/// The cells that hold something after a call.
pub(super) fn after_call(before: Cells) -> Cells {
    before & KEPT | Cells::from(RESULTS)
}

impl Environment for Image<'_> {
    fn abi(&self) -> Abi {
        ABI
    }

    fn constant_bytes(&self, address: u32) -> Option<&[u8]> {
        let is_fixed = !self.region(address)?.is_writable || self.is_in_offset_table(address);
        is_fixed.then(|| self.stored(address))
    }
}

impl Environment for Whole<'_> {
    fn abi(&self) -> Abi {
        self.conventions.abi
    }

    fn constant_bytes(&self, address: u32) -> Option<&[u8]> {
        self.scene.image.constant_bytes(address)
    }

    fn callee_kind(&self, name: &str) -> CalleeKind {
        match library::is_helper(name) {
            true => CalleeKind::Helper {
                is_pure: !self.has_status,
                takes_floats: library::is_float_helper(name),
            },
            false if library::prototype(name).is_some() => CalleeKind::Library,
            false => CalleeKind::Other,
        }
    }

    fn is_inert(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|&index| self.surveyed(index).is_inert)
    }

    fn points_to_typed_import(&self) -> bool {
        self.points_to_typed_import
    }
}

/// `addresses` are those of all routines.
pub(super) fn call(image: &Image, addresses: &[u32], callee: Callee) -> Call {
    match (callee, image.prototype(callee)) {
        (Callee::Routine(address), _) => {
            Call::Routine(addresses.partition_point(|&it| it < address) as u32)
        }
        (Callee::Pointer, _) => Call::Pointer,
        (_, Some(it)) => {
            Call::Library { takes: it.takes(), gives: it.gives(), is_variadic: it.is_variadic }
        }
        (_, None) => Call::Import,
    }
}

impl Body {
    pub fn successor(&self, next: Next) -> Successor {
        match next {
            Next::Inside(to) => Successor::Block(self.index_of(to) as u32),
            Next::Return => Successor::Return,
            Next::Nowhere | Next::Lost(_) => Successor::Nowhere,
        }
    }
}

/// `pointed` has the addresses that code or data mention, in order.
pub(super) fn graphs(
    image: &Image,
    routines: &[Arc<Routine>],
    addresses: &[u32],
    pointed: &[u32],
) -> Vec<Graph> {
    work::map_in_parallel(routines.iter(), |routine| {
        let (body, exported) = (&routine.body, routine.symbol.filter(|it| it.is_global));
        let mut graph = Graph {
            blocks: Vec::with_capacity(body.nodes.len()),
            ways: Vec::with_capacity(body.ways().count()),
            gives: exported.and_then(|it| library::own_prototype(&it.name)).map(|it| it.gives()),
            is_exported: exported.is_some(),
            is_pointed_to: pointed.binary_search(&routine.address).is_ok(),
            may_be_replaced: routine.may_be_replaced(image),
        };
        for node in &body.nodes {
            for way in &node.ways {
                graph.ways.extend(
                    body.cases(node, way).map(|it| (Call::None, Successor::Block(it as u32))),
                );
                let call = match (body.callee(node, way), way.action) {
                    (Some(callee), _) => call(image, addresses, callee),
                    // A table has a case for every index.
                    (None, Action::Dispatch) => continue,
                    (None, Action::Trap) => Call::Trap,
                    (None, _) => Call::None,
                };
                graph.ways.push((call, body.successor(way.to)));
            }
            graph.blocks.push((node.effects, graph.ways.len() as u32));
        }
        graph
    })
}
