//! Loads and stores for a whole wave at once, where its lanes stay within one object.

use unkern_ir::{Op, Space};

use super::Order;
use super::code::{Operation, Transfer};
use super::execute::{Frame, Lanes, Stop, Turn, each_bit, lend, low_bits, mask_of};
use crate::draft::Update;
use crate::machine::{is_coherent, resolve};
use crate::memory::little_endian;
use crate::{Access, Object};

/// The memory that the lanes are expected to access.
struct Window<Bytes> {
    bytes: Bytes,
    address: u64,
    size: usize,
    /// From one lane's bytes to the next one's; zero if they share them.
    stride: usize,
}

impl<Bytes> Window<Bytes> {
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

/// Loads or stores through an object's draft. Gives the lanes that are not served.
fn through_draft<const N: usize>(
    object: &mut Object,
    is_store: bool,
    (addresses, values): (&[u64], &mut [u64]),
    chosen: u64,
) -> Option<u64> {
    let (draft, size) = (object.draft.as_mut()?, object.bytes.len() as u64);
    let (mut left, mut bytes) = (chosen, [0; 64 * 8]);
    while let Some(first) = each_bit(left).next() {
        // Neighbouring lanes mostly access neighbouring elements, and then count as one access.
        let follows = |&lane: &usize| {
            left >> lane & 1 != 0
                && addresses[lane] == addresses[first].wrapping_add((N * (lane - first)) as u64)
        };
        let count = (first..values.len()).take_while(follows).count();
        let (bytes, values) = (&mut bytes[..N * count], &mut values[first..][..count]);
        let offset = addresses[first].wrapping_sub(object.address);
        if size.checked_sub(bytes.len() as u64).is_none_or(|last| offset > last) {
            break;
        } else if is_store {
            for (bytes, value) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(values) {
                bytes.copy_from_slice(&value.to_le_bytes()[..N]);
            }
            draft.write(&object.bytes, offset as usize, bytes)?;
        } else {
            draft.read(&object.bytes, offset as usize, bytes)?;
            for (bytes, value) in bytes.as_chunks::<N>().0.iter().zip(values) {
                *value = little_endian(bytes) as u64;
            }
        }
        left &= !(low_bits(count) << first);
    }
    Some(left)
}

impl Frame {
    /// Makes an atomic update whose result is not wanted. Gives the lanes from the first that cannot
    /// be served.
    pub fn update_blindly(&self, operation: &Operation, chosen: u64, turn: &mut Turn) -> u64 {
        let (Op::Atomic { operation: kind }, &[pointer, value, when]) =
            (operation.op, &operation.operands[..])
        else {
            return chosen;
        };
        let (ty, space) = (value.ty, pointer.ty.space().unwrap_or(Space::Generic));
        let mut serve = |lane: usize| {
            let [address, value, when] =
                [pointer, value, when].map(|it| it.read(&self.cells, 0, lane) as u64);
            if when == 0 {
                return Some(());
            }
            let (memory, address) = match resolve(space, address) {
                (Space::Private, _) => return None,
                (Space::Local, address) => (&mut *turn.shared.local, address),
                (_, address) => (&mut *turn.shared.global, address),
            };
            let was_nan = memory.update(address, Update { operation: kind, ty, value })?;
            turn.statistics.has_computed_nan |=
                was_nan || ty.is_float() && !ty.real(value.into()).is_finite();
            turn.statistics.coverage.accesses[operation.access? as usize] = true;
            turn.shared.has_changed = true;
            Some(())
        };
        each_bit(chosen)
            .find(|&lane| serve(lane).is_none())
            .map_or(0, |lane| chosen >> lane << lane)
    }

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
        let is_watched = turn.shared.is_watched();
        let is_plain = turn.settings.order == Order::Forward || !transfer.is_store && !is_watched;
        // An observer must hear of the lanes in order, so those are served all at once or one by one.
        let left = match is_plain && !(is_watched && span == 1) {
            true => self.transfer_within_object(transfer, chosen, lanes, turn),
            false => None,
        };
        let left = left.filter(|&left| left == 0 || !is_watched);
        if is_watched && left.is_some() {
            self.report(transfer, operation, chosen, lanes, turn);
        }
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

    fn report(
        &self,
        transfer: &Transfer,
        operation: &Operation,
        chosen: u64,
        lanes: &Lanes,
        turn: &mut Turn,
    ) {
        let Some(observer) = &mut turn.shared.observer else { return };
        for lane in each_bit(chosen) {
            let (space, address) =
                resolve(transfer.space, self.cells[transfer.pointer as usize + lane]);
            observer.accessed(&Access {
                item: lanes.item(lane),
                space,
                address,
                bytes: transfer.bytes.into(),
                value: self.cells[transfer.value as usize + lane].into(),
                is_write: transfer.is_store,
                is_coherent: is_coherent(operation.op),
            });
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
        let mut object = match transfer.space {
            Space::Private => None,
            Space::Local => Some(turn.shared.local.find(first)?),
            _ => Some(turn.shared.global.find(first)?),
        };
        let (address, size, stride) = object
            .as_ref()
            .map_or((0, frame_bytes, frame_bytes), |it| (it.address, it.bytes.len(), 0));
        let shape = transfer.bytes.ilog2() as usize;
        if let Some(object) = object.as_mut().filter(|it| it.draft.is_some()) {
            let mut addresses = [0; 64];
            addresses[..span].copy_from_slice(&self.cells[transfer.pointer as usize..][..span]);
            let values = &mut self.cells[transfer.value as usize..][..span];
            let serve =
                [through_draft::<1>, through_draft::<2>, through_draft::<4>, through_draft::<8>];
            turn.shared.has_changed |= transfer.is_store;
            return serve[shape](object, transfer.is_store, (&addresses, values), chosen);
        }
        if transfer.is_store {
            let bytes = match object {
                None => &mut lanes.private[..],
                Some(object) if object.is_writable => {
                    turn.shared.has_changed = true;
                    object.bytes_mut()
                }
                Some(_) => return None,
            };
            let [addresses, values] =
                [transfer.pointer, transfer.value].map(|cell| &self.cells[cell as usize..][..span]);
            let store = [store::<1>, store::<2>, store::<4>, store::<8>][shape];
            return Some(store(Window { bytes, address, size, stride }, addresses, values, chosen));
        }
        let bytes = match object {
            None => &lanes.private[..],
            Some(object) => object.bytes(),
        };
        let (values, [addresses]) = lend(&mut self.cells, transfer.value, [transfer.pointer], span);
        let load = [load::<1>, load::<2>, load::<4>, load::<8>][shape];
        Some(load(Window { bytes, address, size, stride }, addresses, values, chosen))
    }
}
