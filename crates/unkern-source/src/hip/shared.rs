//! Shared memory, of which a build has as much as the input. The rest comes with the launch.

use std::ops::Range;
use std::sync::Arc;

use unkern_ir::{Op, Space};

use super::Hip;
use crate::lower::Lowering;
use crate::tree::{
    BYTES, BinaryOp, Expr, Helper, Local, Object, Parameter, Pointee, Pointer, UCHAR, literal,
};

/// That of the widest access.
pub const MOST_ALIGNMENT: u32 = 16;
/// The fixed memory as a whole, where the kernel indexes beyond it.
pub const FIXED: &str = "fixed_shared";

impl Lowering<'_, Hip> {
    pub(super) fn segment_array(&mut self, array: Object, bytes: Range<u32>) -> Arc<Object> {
        let (function, pointer) = (self.function, array.pointer);
        let kernel = function.kernel.as_ref();
        let (dynamic, all) =
            kernel.map_or((None, bytes.end), |it| (it.dynamic_local, it.local_bytes));
        let (fixed, size) = (dynamic.unwrap_or(all), self.size_of(pointer.pointee).unwrap_or(1));
        let parts = Vec::from_iter(function.placed().filter_map(|(_, inst)| {
            let data = &function.insts[inst];
            let part = match data.op {
                Op::Segment => 0..all,
                Op::SegmentPart { start, bytes } => start..start.saturating_add(bytes),
                _ => return None,
            };
            (function.ty(data.results[0]).space() == Some(Space::Local)).then_some(part)
        }));
        let is_joined =
            dynamic.is_some() && parts.iter().any(|it| it.start < fixed && fixed < it.end);
        let (base, start) = if is_joined {
            let whole = self.named_local(FIXED).unwrap_or_else(|| {
                let whole = Object::array(FIXED, pointer.to(BYTES), fixed.into());
                self.add_local(Object { align: Some(MOST_ALIGNMENT), ..whole })
            });
            (self.helper(Helper::WithDynamicShared, [Expr::Object(whole)]), bytes.start)
        } else if dynamic.is_some() && bytes.start >= fixed {
            let align = 1 << (fixed | MOST_ALIGNMENT).trailing_zeros();
            let start = bytes.start - fixed;
            if start == 0 {
                return self.dynamic_array(pointer, align);
            }
            (Expr::Object(self.dynamic_array(pointer.to(BYTES), align)), start)
        } else {
            // Each array takes in the unused bytes after it, and the first also those before it.
            let starts = || parts.iter().map(|it| it.start);
            let end = starts().filter(|&it| it > bytes.start).fold(fixed, u32::min).max(bytes.end);
            let start = if starts().any(|it| it < bytes.start) { bytes.start } else { 0 };
            return self.add_local(Object::array(
                array.name,
                pointer,
                (end - start).div_ceil(size).into(),
            ));
        };
        let moved = match start {
            0 => base,
            _ => Expr::binary(BinaryOp::Plus, base, literal::decimal(start)),
        };
        let first = self.pointer_as((moved, pointer.to(BYTES)), pointer);
        self.locals.push(Local::Alias(Parameter::new(array.name.clone(), pointer.into()), first));
        Arc::new(array)
    }

    /// All such arrays start at one place. C++ gives one name one type in a whole file, so the name says it.
    pub(super) fn dynamic_array(&mut self, pointer: Pointer, align: u32) -> Arc<Object> {
        let element = if let Pointee::Scalar(it) = pointer.pointee { it } else { UCHAR };
        let suffix = if align < MOST_ALIGNMENT { format!("_{align}") } else { String::new() };
        let name = format!("shared_{element}s{suffix}");
        self.named_local(&name).unwrap_or_else(|| {
            let array = Object::array(name, pointer, 1);
            let array = Arc::new(Object { length: Some(0), align: Some(align), ..array });
            self.locals.push(Local::External(array.clone()));
            array
        })
    }

    fn named_local(&self, name: &str) -> Option<Arc<Object>> {
        self.locals.iter().find_map(|local| match local {
            Local::Object(it) | Local::External(it) if *it.name == *name => Some(it.clone()),
            _ => None,
        })
    }
}
