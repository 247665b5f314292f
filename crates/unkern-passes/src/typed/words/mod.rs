//! Gives types to a program from machine code, in which pointers and floats are plain words.
//!
//! Memory is flat, so any choice is right. A good one saves casts.

mod addresses;
pub(crate) mod cases;
pub(crate) mod counts;
pub(crate) mod pointers;
mod signatures;

pub(crate) use signatures::type_signatures;
