//! Decodes, prints, lifts and runs code for Qualcomm's Hexagon.
//!
//! ```
//! use unkern_hexagon::{Decoder, Flow};
//!
//! let code = [0xf301_4200_u32, 0x529f_c000].map(u32::to_le_bytes).concat();
//! let packet = Decoder::default().decode(&code, 0x1000).unwrap();
//! assert_eq!(packet.to_string(), "{ r0 = add(r1,r2); jumpr r31 }");
//! assert_eq!(packet.instructions[1].flow(), Some(Flow::Return));
//! let masks: Vec<u32> = packet.instructions[0].operands().map(|it| it.mask).collect();
//! assert_eq!(masks, [0x1f, 0x1f_0000, 0x1f00]);
//! ```

mod decoder;
mod image;
mod instruction;
mod library;
pub mod listing;
mod loader;
mod print;
pub mod program;
mod register;
pub mod run;
mod semantics;
mod tables;
mod validity;

pub use decoder::{Decoder, Invalid, MAX_PACKET_BYTES, Packet, invalid_size, scatter};
pub use image::{Image, LinkError};
pub use instruction::{Access, Flow, Instruction, Operand, Predicate, Value};
pub use print::push_hex;
pub use register::{Class, Register};
pub use semantics::Settings;
pub use tables::Opcode;
