//! The values that are to stand for others.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use unkern_ir::Value;

#[derive(Default)]
pub(super) struct Replacements {
    by_value: Vec<PackedOption<Value>>,
    pub replaced: Vec<Value>,
}

impl Replacements {
    pub fn insert(&mut self, old: Value, new: Value) {
        if old.index() >= self.by_value.len() {
            self.by_value.resize(2 * old.index() + 1024, None.into());
        }
        self.by_value[old.index()] = new.into();
        self.replaced.push(old);
    }

    #[inline]
    pub fn get(&self, value: Value) -> Option<Value> {
        self.by_value.get(value.index())?.expand()
    }
}
