//! The declared SSA IR of unkern.
