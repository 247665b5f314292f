//! Prints the instructions that one work-item runs, and the values that they compute.

use std::io::{BufWriter, Write};

use unkern_interp::{Executed, Observer};
use unkern_ir::{Bits, Op, Origin, Type};

use crate::frontend::{MachineCode, Sink};
use crate::text::Escaped;

pub struct Tracer<'a> {
    /// With the index of the kernel, unless the input is IR.
    code: Option<(&'a dyn MachineCode, usize)>,
    out: Sink<'a>,
}

impl<'a> Tracer<'a> {
    pub fn new(code: Option<(&'a dyn MachineCode, usize)>, out: &'a mut dyn Write) -> Self {
        Self { code, out: BufWriter::new(out) }
    }

    fn instruction(&self, address: u64) -> Option<String> {
        self.code.and_then(|(code, kernel)| code.instruction_at(kernel, address))
    }
}

fn show(ty: Type, bits: Bits) -> String {
    match ty.element() {
        Type::BOOL => (bits != 0).to_string(),
        Type::F64 => format!("{:?}", ty.real(bits)),
        ty if ty.is_float() => format!("{:?}", ty.real(bits) as f32),
        ty if ty.is_int() && ty.signed(bits).unsigned_abs() < 1 << 16 => {
            ty.signed(bits).to_string()
        }
        _ => format!("{bits:#x}"),
    }
}

/// Values of these types, given all their elements.
pub fn show_all(types: &[Type], elements: &[Bits]) -> String {
    let types = types.iter().flat_map(|&ty| std::iter::repeat_n(ty, ty.lanes()));
    types.zip(elements).map(|(ty, &bits)| show(ty, bits)).collect::<Vec<_>>().join(", ")
}

impl Observer for Tracer<'_> {
    fn executed(&mut self, executed: &Executed) {
        let Executed { function, inst, .. } = *executed;
        let data = &function.insts[inst];
        let line = match (data.op, data.origin) {
            (Op::Mark, Origin::Address(address)) => {
                format!("{address:06x}: {}", self.instruction(address).unwrap_or_default())
            }
            _ => {
                let text = function.show_inst(inst);
                let text = text
                    .rsplit_once(" @0x")
                    .filter(|_| self.code.is_some())
                    .map_or(&*text, |(text, _)| text);
                let values = match &data.results[..] {
                    [] => show_all(&function.types(&data.args), executed.operands),
                    results => show_all(&function.types(results), executed.results),
                };
                if values.is_empty() {
                    format!("    {text}")
                } else {
                    format!("    {text:<56} ; {values}")
                }
            }
        };
        // A trace that cannot be written must not stop the run.
        let _ = writeln!(self.out, "{}", Escaped(&line));
    }
}
