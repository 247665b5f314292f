//! From the wave form, which says what the hardware does, to the view of one work-item.

pub(crate) mod atomics;
pub(crate) mod breaks;
pub(crate) mod dispatch;
pub(crate) mod host_calls;
mod idle_lane;
pub(crate) mod inline;
pub(crate) mod lanes;
pub(crate) mod leftovers;
pub(crate) mod masks;
mod multiples;
mod nesting;
pub(crate) mod prefix_sums;
pub(crate) mod spills;
pub(crate) mod thread;
pub(crate) mod unchosen;
pub(crate) mod uniform;
mod voters;
mod votes;
pub(crate) mod waterfall;
