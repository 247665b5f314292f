//! Finds the values of a lifted function that are addresses of data, or places on the stack.
//!
//! This is optimistic constant propagation, in which the stack pointer at the entry is a symbol.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Function, InstData, Op, Value};

use crate::recover::{Abi, Environment};

const MAX_ALIGN: u32 = 4096;
/// A frame and its arguments lie within this distance of the stack pointer at the entry.
const MAX_OFFSET: u32 = 1 << 26;
const MAX_SPILLED_ADDRESSES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Place {
    #[default]
    Unseen,
    Address(u32),
    /// An address that came back from a slot, if no pointer has changed that meanwhile.
    Reloaded(u32),
    /// So far from the stack pointer at the entry. `root` is the place whose address was taken.
    Stack {
        offset: i32,
        root: Option<i32>,
    },
    Varies,
}

use Place::{Address, Reloaded, Stack, Unseen, Varies};

impl Place {
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Unseen, known) | (known, Unseen) => known,
            _ if self == other => self,
            (Address(a) | Reloaded(a), Address(b) | Reloaded(b)) if a == b => Reloaded(a),
            (Stack { offset, root }, Stack { offset: b, root: other }) if offset == b => {
                Stack { offset, root: root.into_iter().chain(other).min() }
            }
            _ => Varies,
        }
    }

    pub fn offset(self) -> Option<i32> {
        if let Stack { offset, .. } = self { Some(offset) } else { None }
    }
}

/// The addresses that slots of the stack hold, by their offsets.
type Spilled = Vec<(i32, u32)>;

pub struct Places {
    pub abi: Abi,
    pub values: SecondaryMap<Value, Place>,
    /// The stack pointer at the entry is taken to be a multiple of this. The code cannot tell, as
    /// it aligns what it needs aligned.
    pub align: u32,
}

impl std::ops::Index<Value> for Places {
    type Output = Place;

    fn index(&self, value: Value) -> &Place {
        &self.values[value]
    }
}

impl Places {
    /// `stack` is the stack pointer at the entry, and `addresses` are the values that the code mentions.
    pub fn of(
        function: &Function,
        stack: Value,
        addresses: impl Iterator<Item = (Value, u32)>,
        environment: &dyn Environment,
    ) -> Self {
        let (abi, cfg, mut given) = (environment.abi(), Cfg::new(function), EntitySet::new());
        let mut places = Self { abi, values: function.per_value(), align: abi.stack_align };
        let addresses = addresses.map(|(value, address)| (value, Address(address)));
        for (value, place) in addresses.chain([(stack, Stack { offset: 0, root: None })]) {
            given.insert(value);
            places.values[value] = place;
        }
        for value in function.fixed_values().filter(|&it| !function.is_undefined(it)) {
            places.values[value] = Varies;
        }
        function.params().iter().for_each(|&it| places.values[it] = Varies);
        let mut slots: SecondaryMap<Block, Option<Spilled>> = function.per_block();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order {
                let incoming = cfg.incoming(block);
                for (index, &param) in function.blocks[block].params.iter().enumerate() {
                    let args = incoming.iter().map(|edge| places[edge.args(function)[index]]);
                    let known = args.fold(Unseen, Place::meet);
                    changed |= places.learn(param, known);
                }
                let mut earlier = incoming.iter().filter_map(|edge| slots[edge.from].as_ref());
                let mut own = earlier.next().cloned().unwrap_or_default();
                earlier.for_each(|other| own.retain(|it| other.contains(it)));
                for data in function.blocks[block].insts.iter().map(|&it| &function.insts[it]) {
                    if matches!(data.results[..], [only] if given.contains(only)) {
                        continue;
                    }
                    let known = places.result(function, environment, data, &mut own);
                    data.results.iter().for_each(|&it| changed |= places.learn(it, known));
                }
                if let Some(before) = &slots[block] {
                    own.retain(|it| before.contains(it));
                }
                changed |= slots[block].as_ref().is_none_or(|it| it.len() != own.len());
                slots[block] = Some(own);
            }
        }
        places
    }

    fn learn(&mut self, value: Value, known: Place) -> bool {
        let met = self[value].meet(known);
        std::mem::replace(&mut self.values[value], met) != met
    }

    fn result(
        &mut self,
        function: &Function,
        environment: &dyn Environment,
        data: &InstData,
        slots: &mut Spilled,
    ) -> Place {
        let (mut base, mut number) = match data.args[..] {
            [] => return Varies,
            [only] => (only, None),
            [a, b, ..] => (a, function.as_constant(b)),
        };
        if let (Op::Add | Op::And | Op::Or, Some(bits)) = (data.op, function.as_constant(base)) {
            (base, number) = (data.args[1], Some(bits));
        }
        let stack = |offset: i32, root| match offset.unsigned_abs() < MAX_OFFSET {
            true => Stack { offset, root },
            false => Varies,
        };
        let number = number.map(|it| self.abi.word().signed(it) as u32);
        match (data.op, self[base], number) {
            // The end of a loop is visited before its body has said what it passes there.
            (Op::IntToPtr | Op::PtrToInt, Unseen, _) | (Op::Add | Op::Sub, Unseen, Some(_)) => {
                Unseen
            }
            (Op::IntToPtr, known @ (Address(_) | Reloaded(_) | Stack { .. }), _) => known,
            (Op::PtrToInt, Stack { offset, root }, _) => stack(offset, root.or(Some(offset))),
            (Op::Add, Address(address), Some(step)) => Address(address.wrapping_add(step)),
            (Op::Add, Reloaded(address), Some(step)) => Reloaded(address.wrapping_add(step)),
            (Op::Add, Stack { offset, root }, Some(step)) => {
                stack(offset.wrapping_add_unsigned(step), root)
            }
            (Op::Sub, Stack { offset, root }, Some(step)) => {
                stack(offset.wrapping_sub_unsigned(step), root)
            }
            (Op::And | Op::Or, Stack { offset, root }, Some(mask)) => {
                let changed = if data.op == Op::And { !mask } else { mask };
                if changed >= if offset < 0 { MAX_ALIGN } else { self.abi.stack_align } {
                    return Varies;
                }
                self.align = self.align.max((changed + 1).next_power_of_two());
                stack(
                    if data.op == Op::And { offset & mask as i32 } else { offset | mask as i32 },
                    root,
                )
            }
            (Op::Load { .. }, Stack { offset, .. }, _) => {
                let is_word = function.ty(data.results[0]) == self.abi.word();
                let held = slots.iter().find(|it| it.0 == offset && is_word);
                held.map_or(Varies, |it| Reloaded(it.1))
            }
            (Op::Store { .. }, Stack { offset, .. }, _) => {
                let bytes = function.ty(data.args[1]).bytes() as i32;
                slots.retain(|it| {
                    it.0 + self.abi.word_bytes() as i32 <= offset || it.0 >= offset + bytes
                });
                if let Address(address) | Reloaded(address) = self[data.args[1]]
                    && function.as_constant(data.args[2]) == Some(1)
                    && environment.constant_bytes(address).is_some()
                    && slots.len() < MAX_SPILLED_ADDRESSES
                {
                    slots.push((offset, address));
                }
                Varies
            }
            _ => Varies,
        }
    }
}
