//! Turns unkern's IR into simpler IR.
