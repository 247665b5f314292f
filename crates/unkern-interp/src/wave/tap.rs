//! Lets an observer see chosen ops for a whole wave at once, and change their results.

use unkern_ir::{Inst, Type, Value};

use super::code::{Operation, Place};
use super::execute::{Frame, Lanes, Turn, mask_of};
use crate::WorkItem;

/// A request to hear of an op each time that it has run.
#[derive(Clone, Copy, Debug)]
pub struct Tap {
    /// Comes back in [`Tapped::id`].
    pub id: u32,
    /// The lanes in which this is false do not count. The op's block must use it, and it must be
    /// defined before the op.
    pub guard: Option<Value>,
}

/// Is asked about each op that can run, with the index of its function.
pub type Chooser<'a> = dyn FnMut(usize, Inst) -> Option<Tap> + 'a;

/// An op that a wave has just run.
pub struct Tapped<'a> {
    pub id: u32,
    /// The work-item in lane zero.
    pub first: WorkItem,
    /// Those that count. There is at least one.
    pub lanes: u64,
    operation: &'a Operation,
    cells: &'a mut [u64],
}

/// The low 64 bits of one element of a value, in each lane.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub ty: Type,
    /// Only one if all lanes agree.
    cells: &'a [u64],
}

impl Column<'_> {
    #[inline]
    pub fn get(self, lane: usize) -> u64 {
        self.cells[lane.min(self.cells.len() - 1)]
    }

    /// The lanes in which a `bool` is true.
    #[inline]
    pub fn mask(self) -> u64 {
        if let [bit] = self.cells { bit.wrapping_neg() } else { mask_of(self.cells) }
    }
}

fn column(cells: &[u64], place: Place, element: usize) -> Column<'_> {
    let parts = place.ty.element_bits().div_ceil(64) as usize;
    let start =
        place.cell as usize + element.min(place.ty.lanes() - 1) * parts * place.span as usize;
    Column { ty: place.ty.element(), cells: &cells[start..][..place.span as usize] }
}

impl Tapped<'_> {
    #[inline]
    pub fn operand(&self, index: usize, element: usize) -> Column<'_> {
        column(self.cells, self.operation.operands[index], element)
    }

    #[inline]
    pub fn result(&self, index: usize, element: usize) -> Column<'_> {
        column(self.cells, self.operation.results[index], element)
    }

    /// The first result's type.
    pub fn result_type(&self) -> Type {
        self.operation.results[0].ty
    }

    /// Whether all lanes share the first result, so that it can only be changed for all.
    pub fn is_uniform(&self) -> bool {
        self.operation.results[0].is_uniform()
    }

    pub fn set_result(&mut self, element: usize, lane: usize, bits: u64) {
        self.operation.results[0].write(self.cells, element, lane, bits.into());
    }
}

impl Frame {
    pub(super) fn tap(
        &mut self,
        (id, guard): (u32, Option<Place>),
        operation: &Operation,
        wave: &Lanes,
        turn: &mut Turn,
    ) {
        let Some(observer) = &mut turn.shared.observer else { return };
        let guard = guard.map_or(u64::MAX, |guard| column(&self.cells, guard, 0).mask());
        let (first, lanes) = (wave.first, self.lanes & wave.live & guard);
        if lanes != 0 {
            observer.tapped(&mut Tapped { id, first, lanes, operation, cells: &mut self.cells });
        }
    }
}
