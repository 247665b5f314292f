//! Decodes, prints and lifts AMD GPU machine code.
