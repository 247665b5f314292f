//! Loads and stores for a whole wave at once, where its lanes stay within one object.

use std::sync::Arc;

use unkern_ir::{Op, Space};

use super::Order;
use super::code::{Operation, Transfer};
use super::execute::{Frame, Lanes, Stop, Turn, each_bit, lend, low_bits, mask_of};
use crate::memory::GRAIN;

/// The memory that the lanes are expected to access.
struct Window<'a, Bytes> {
    bytes: Bytes,
    address: u64,
    size: usize,
    /// From one lane's bytes to the next one's; zero if they share them.
    stride: usize,
    touched: &'a mut [bool],
}

impl<Bytes> Window<'_, Bytes> {
    /// Calls `access` with each lane and the start of its bytes. Gives the lanes that lie outside.
    #[inline(always)]
    fn visit<const N: usize>(
        &mut self,
        addresses: &[u64],
        chosen: u64,
        mut access: impl FnMut(&mut Bytes, usize, usize),
    ) -> u64 {
        let Some(last) = self.size.checked_sub(N) else { return chosen };
        let mut outside = 0;
        if chosen == low_bits(addresses.len()) {
            for (lane, address) in addresses.iter().enumerate() {
                match address.wrapping_sub(self.address) {
                    offset if offset > last as u64 => outside |= 1 << lane,
                    offset => access(&mut self.bytes, lane, lane * self.stride + offset as usize),
                }
            }
        } else {
            for lane in each_bit(chosen) {
                match addresses[lane].wrapping_sub(self.address) {
                    offset if offset > last as u64 => outside |= 1 << lane,
                    offset => access(&mut self.bytes, lane, lane * self.stride + offset as usize),
                }
            }
        }
        if !self.touched.is_empty() {
            for lane in each_bit(chosen & !outside) {
                let offset = (addresses[lane] - self.address) as usize;
                for byte in [0, N / 2, N - 1] {
                    self.touched[(offset + byte) / GRAIN] = true;
                }
            }
        }
        outside
    }
}

fn load<const N: usize>(
    mut window: Window<&[u8]>,
    addresses: &[u64],
    values: &mut [u64],
    chosen: u64,
) -> u64 {
    window.visit::<N>(addresses, chosen, |bytes, lane, start| {
        let mut value = [0; 8];
        value[..N].copy_from_slice(&bytes[start..start + N]);
        values[lane] = u64::from_le_bytes(value);
    })
}

fn store<const N: usize>(
    mut window: Window<&mut [u8]>,
    addresses: &[u64],
    values: &[u64],
    chosen: u64,
) -> u64 {
    window.visit::<N>(addresses, chosen, |bytes, lane, start| {
        bytes[start..start + N].copy_from_slice(&values[lane].to_le_bytes()[..N]);
    })
}

impl Frame {
    #[inline(always)]
    pub fn transfer(
        &mut self,
        transfer: &Transfer,
        operation: &Operation,
        lanes: &mut Lanes,
        turn: &mut Turn,
    ) -> Result<(), Stop> {
        let span = usize::from(transfer.span);
        let running = if span == 1 { 1 } else { self.lanes };
        let chosen = match transfer.when {
            Some(when) => running & mask_of(&self.cells[when as usize..][..span]),
            None => running,
        };
        if !transfer.is_store && chosen != low_bits(span) {
            self.cells[transfer.value as usize..][..span].fill(0);
        }
        if chosen == 0 {
            return Ok(());
        }
        let is_plain = !turn.shared.is_watched() && turn.settings.order == Order::Forward;
        let left = if is_plain {
            self.transfer_within_object(transfer, chosen, lanes, turn)
        } else {
            None
        };
        match left.unwrap_or(chosen) {
            0 => {
                turn.polls += u32::from(matches!(operation.op, Op::Load { volatile: true }));
                if let Some(access) = operation.access {
                    turn.statistics.coverage.accesses[access as usize] = true;
                }
                Ok(())
            }
            left => {
                self.evaluate(operation, if span == 1 { self.lanes } else { left }, lanes, turn)
            }
        }
    }

    /// Serves the lanes that access the same object as the first one, and gives the others.
    fn transfer_within_object(
        &mut self,
        transfer: &Transfer,
        chosen: u64,
        lanes: &mut Lanes,
        turn: &mut Turn,
    ) -> Option<u64> {
        let span = usize::from(transfer.span);
        let first = self.cells[transfer.pointer as usize + chosen.trailing_zeros() as usize];
        let frame_bytes = turn.shared.environment.private.len();
        let object = match transfer.space {
            Space::Private => None,
            Space::Local => Some(turn.shared.local.find(first)?),
            _ => Some(turn.shared.global.find(first)?),
        };
        let (address, size, stride) = object
            .as_ref()
            .map_or((0, frame_bytes, frame_bytes), |it| (it.address, it.bytes.len(), 0));
        if transfer.is_store {
            let (bytes, touched) = match object {
                None => (&mut lanes.private[..], &mut [][..]),
                Some(object) if object.is_writable => {
                    turn.shared.has_changed = true;
                    (&mut Arc::make_mut(&mut object.bytes)[..], &mut object.touched[..])
                }
                Some(_) => return None,
            };
            let [addresses, values] =
                [transfer.pointer, transfer.value].map(|cell| &self.cells[cell as usize..][..span]);
            let store =
                [store::<1>, store::<2>, store::<4>, store::<8>][transfer.bytes.ilog2() as usize];
            return Some(store(
                Window { bytes, address, size, stride, touched },
                addresses,
                values,
                chosen,
            ));
        }
        let (bytes, touched) = match object {
            None => (&lanes.private[..], &mut [][..]),
            Some(object) => (&object.bytes[..], &mut object.touched[..]),
        };
        let (values, [addresses]) = lend(&mut self.cells, transfer.value, [transfer.pointer], span);
        let load = [load::<1>, load::<2>, load::<4>, load::<8>][transfer.bytes.ilog2() as usize];
        Some(load(Window { bytes, address, size, stride, touched }, addresses, values, chosen))
    }
}
