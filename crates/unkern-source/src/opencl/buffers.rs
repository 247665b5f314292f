//! Functions for the accesses that the size of their buffer guards.

use super::OpenCl;
use super::intrinsics::Intrinsic;
use crate::lower::Lowering;
use crate::tree::{CType, IntrinsicId, Pointee};

impl Lowering<'_, OpenCl> {
    pub(super) fn buffer_function(&mut self, ty: CType, is_store: bool) -> IntrinsicId {
        let (element, lanes) = match ty {
            CType::Vector(element, lanes) => (element, lanes),
            CType::Scalar(element) => (element, 1),
            _ => unreachable!("a buffer holds numbers"),
        };
        self.declare_type(CType::Stored(Pointee::Loose(element)));
        let (size, last) = (element.bytes(), element.bytes() - 1);
        let name = self.symbols.print(|out| out.ty(ty)).string;
        let (head, step, own) = match lanes {
            1 => (String::new(), "", "value".to_owned()),
            _ => (
                format!("for (int i = 0; i < {lanes}; i++, offset += {size})\n        "),
                "    ",
                format!("(({element} *)&value)[i]"),
            ),
        };
        let test = format!("{head}if (offset + {last} < size)\n        {step}");
        self.declared(Intrinsic::Buffer { is_store, element, lanes }, |out, _| match is_store {
            true => writeln!(
                out,
                "// What does not lie within `size` bytes is dropped.
static void buffer_store_{name}(__global void *base, ulong offset, ulong size, {name} value)
{{
    {test}*(__global loose_{element} *)((__global uchar *)base + offset) = {own};
}}"
            ),
            false => writeln!(
                out,
                "// What does not lie within `size` bytes is zero.
static {name} buffer_load_{name}(const __global void *base, ulong offset, ulong size)
{{
    {name} value = 0;
    {test}{own} = *(const __global loose_{element} *)((const __global uchar *)base + offset);
    return value;
}}"
            ),
        })
    }
}
