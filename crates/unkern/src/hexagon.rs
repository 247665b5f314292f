//! Hexagon code: how to read a file of it, and its decoder.
//!
//! [`File::open`](crate::File::open) reads an ELF file for Hexagon. [`Options`] are for bare code, split firmware and
//! functions that are not found. The decoder says all that `unkern disasm --json` does.
//!
//! ```
//! use unkern::hexagon::{Decoder, Options};
//! use unkern::{DecompileOptions, Selection};
//!
//! let code = [0xf301_4200_u32, 0x529f_c000].map(u32::to_le_bytes).concat();
//! let packet = Decoder::default().decode(&code, 0x1000)?;
//! assert_eq!(packet.to_string(), "{ r0 = add(r1,r2); jumpr r31 }");
//! let masks: Vec<u32> = packet.instructions[0].operands().map(|it| it.mask).collect();
//! assert_eq!(masks, [0x1f, 0x1f_0000, 0x1f00]);
//!
//! let file = Options::default().base(0x1000).open(&code)?;
//! let source = file.list(&Selection::default())?[0].decompile(&DecompileOptions::default())?;
//! assert!(source.text().contains("return arg1 + arg2;"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use unkern_hexagon::{
    Access, Class, Decoder, Flow, Instruction, Invalid, Opcode, Operand, Packet, Predicate,
    Register, Value,
};

pub use crate::OpenOptions as Options;
