//! Finds code, data and kernel metadata in accelerator binaries.
