//! Decodes, prints, assembles and lifts AMD GPU machine code, from gfx6 to gfx12.
//!
//! A [`Decoder`] for a [`Target`] turns bytes into an [`Instruction`]. Its
//! [`operation`](Instruction::operation) says what it does, under one name for all generations and
//! encodings, and its operands are found by [`Field`].
//!
//! ```
//! use unkern_amdgpu::{Decoder, Field, Operand, Register, RegisterFile, Target};
//!
//! let decoder = Decoder::new(Target::from_name("gfx900").unwrap());
//! let instruction = decoder.decode(&[0xf2, 0x04, 0x02, 0x02]).unwrap();
//! let mut text = String::new();
//! instruction.print(0, &mut text);
//! assert_eq!(text, "v_add_f32_e32 v1, 1.0, v2");
//! assert_eq!(instruction.operation(), "v_add_f32");
//! assert_eq!(instruction.operand(Field::Src0), Some(Operand::Inline(0x3f80_0000)));
//! assert_eq!(instruction.register(Field::Src1), Some(Register::new(RegisterFile::Vgpr, 2, 1)));
//! ```

mod assemble;
mod banks;
mod channels;
mod decoder;
mod effects;
mod encoding;
mod field;
mod image;
mod instruction;
pub mod intrinsics;
pub mod lift;
pub mod listing;
mod modifiers;
mod operand;
mod operand_code;
mod print;
mod tables;
mod target;

pub use assemble::Assembler;
pub use decoder::Decoder;
pub use encoding::Encoding;
pub use field::Field;
pub use instruction::Instruction;
pub use modifiers::SourceModifiers;
pub use operand::{Operand, OperandType, Register, RegisterFile};
pub use target::{Feature, Generation, Target};
