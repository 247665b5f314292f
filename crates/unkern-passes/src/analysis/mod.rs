//! What can be known about a function without changing it.

pub(crate) mod algebra;
pub(crate) mod bdd;
pub(crate) mod cases;
pub(crate) mod convergence;
pub(crate) mod copies;
pub(crate) mod divergence;
pub(crate) mod facts;
pub(crate) mod known_bits;
pub(crate) mod linear;
pub(crate) mod symbolic;
pub(crate) mod uses;
