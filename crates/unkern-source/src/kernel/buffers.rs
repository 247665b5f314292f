//! Accesses that the size of their buffer guards, as calls of a function for each type.

use unkern_ir::{Space, Type, Value};

use super::KernelBackend;
use crate::lower::{Lowering, Number};
use crate::tree::{CType, Callee, Expr, Pointee, Pointer, Scalar, ULONG};

impl<B: KernelBackend> Lowering<'_, B> {
    /// `ty` is that of the value that moves.
    pub fn buffer_access(&mut self, args: &[Value], ty: Type, is_store: bool) -> Number {
        let (element, (base, from)) = (Scalar::of(ty, false), self.pointer(args[0]));
        let to = Pointer { is_const: !is_store, ..Pointer::plain(Space::Global, Pointee::Void) };
        let mut operands = vec![if from.qualifies_as(to) { base } else { base.cast(to) }];
        operands.extend(args[args.len() - 2..].iter().map(|&it| self.convertible(it, ULONG)));
        operands.extend(is_store.then(|| match ty.is_vector() {
            true => self.vector_of(args[1], element),
            false => self.passed(args[1], element.into()),
        }));
        let function = B::buffer_function(self, CType::with_lanes(element, ty.lanes()), is_store);
        (Expr::call(Callee::Intrinsic(function), operands), element)
    }
}
