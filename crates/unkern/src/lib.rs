//! Turns compiled accelerator code back into source.
