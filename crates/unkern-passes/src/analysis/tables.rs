//! Side tables that start at their full size, so that filling them never has to grow them.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Block, Function, Inst, Value};

pub(crate) fn per_value<T: Clone + Default>(function: &Function) -> SecondaryMap<Value, T> {
    sized(function.value_count())
}

pub(crate) fn per_inst<T: Clone + Default>(function: &Function) -> SecondaryMap<Inst, T> {
    sized(function.insts.len())
}

pub(crate) fn per_block<T: Clone + Default>(function: &Function) -> SecondaryMap<Block, T> {
    sized(function.blocks.len())
}

fn sized<K: cranelift_entity::EntityRef, T: Clone + Default>(size: usize) -> SecondaryMap<K, T> {
    let mut table = SecondaryMap::new();
    table.resize(size);
    table
}
