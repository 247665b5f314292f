//! Recovers the values that the source computed: wide integers, work-item ids and vectors.

pub(crate) mod carries;
pub(crate) mod demanded_bits;
pub(crate) mod ids;
pub(crate) mod lanewise;
pub(crate) mod widen;
