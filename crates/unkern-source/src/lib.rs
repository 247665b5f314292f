//! Turns unkern's IR into source text.
