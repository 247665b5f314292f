//! The locals that need more than a declaration: those that are members of one struct, as they must
//! keep their distances, and those whose size varies.

use std::collections::BTreeMap;
use std::sync::Arc;

use unkern_ir::{Op, Type, Value, work};

use super::C;
use super::intrinsics::Word;
use super::signature::pointee_for;
use crate::lower::{Accesses, Lowering};
use crate::tree::{BYTES, Expr, Helper, Local, Object, Pointee, ULONG, VOID_POINTER};

/// The values that point to a member, by its offset and its size.
type Members = BTreeMap<(u32, u32), Vec<Value>>;

impl Lowering<'_, C> {
    pub(super) fn declare_frames(&mut self, accesses: &Accesses) {
        let function = self.function;
        let mut frames: BTreeMap<Value, Members> = BTreeMap::new();
        for &(value, op, _) in &accesses.roots {
            if let (Op::Member { offset, bytes }, Some((_, &[whole]))) =
                (op, function.producer(value))
            {
                frames.entry(whole).or_default().entry((offset, bytes)).or_default().push(value);
            }
        }
        for (whole, members) in frames {
            // The end of the last member, if none overlaps the next.
            let end = members.keys().try_fold(0, |end, &(offset, bytes)| {
                offset.checked_add(bytes).filter(|_| end <= offset)
            });
            if let Some((Op::Allocate { align, .. }, &[size])) = self.inlined(whole)
                && let Some(size) = function.as_constant(size).and_then(|it| u32::try_from(it).ok())
                && end.is_some_and(|end| end <= size)
            {
                self.declare_frame(whole, &members, [size, align], accesses);
            }
        }
    }

    fn declare_frame(
        &mut self,
        whole: Value,
        members: &Members,
        [size, align]: [u32; 2],
        accesses: &Accesses,
    ) {
        let (name, mut fields, mut end, mut widest) = (self.names.claim("frame"), Vec::new(), 0, 1);
        for (&(offset, bytes), values) in members {
            let fits = |ty: &Type| (offset | bytes | align).is_multiple_of(ty.bytes());
            let accessed = values.iter().find_map(|&it| accesses.commonest(it)).filter(fits);
            let pointer = VOID_POINTER.to(accessed.map_or(BYTES, |it| pointee_for(it, true)));
            let element = accessed.map_or(1, |it| it.bytes());
            let own = format!("{}{offset}", if bytes == element { "slot" } else { "array" });
            let member = Arc::new(
                Object::sized(own.into(), pointer, element, bytes.into()).member_of(&name),
            );
            fields.extend(
                Object::padding("unused", end, offset).into_iter().chain([(*member).clone()]),
            );
            (end, widest) = (offset + bytes, widest.max(element.min(4)));
            for &value in values {
                self.pointers[value] = Some(pointer);
                self.objects.insert(value, member.clone());
            }
        }
        fields.extend(Object::padding("unused", end, size));
        let frame = Arc::new(Object {
            align: (align > widest).then_some(align),
            ..Object::single(name, Pointee::Void)
        });
        self.locals.push(Local::Struct(frame.clone(), fields));
        self.objects.insert(whole, frame);
    }

    /// Memory that lasts until the function returns. A variable-length array ends before it is made
    /// again, so it keeps its room, and a loop around it cannot exhaust the stack.
    pub(super) fn varying_local(&mut self, result: Value, align: u32) -> Option<Expr> {
        let (function, inst) = (self.function, self.function.inst_of(result)?);
        if align > 16 {
            self.gap("an array of varying size needs more alignment than `alloca` gives");
        }
        let (size, block) =
            (self.convertible(function.insts[inst].args[0], ULONG), self.block_of[inst]);
        let is_array = || {
            work::spend(function.blocks[block].insts.len() / 8);
            let before = function.blocks[block].insts.iter().rev().skip_while(|&&it| it != inst);
            before
                .map(|&it| function.insts[it].op)
                .find(|op| matches!(op, Op::StackTop | Op::Release))
                == Some(Op::StackTop)
        };
        if self.cfg.loops().depth(block) == 0 || !is_array() {
            return Some(self.intrinsic(Word::Alloca, [size]));
        }
        let room =
            Arc::new(Object::array(self.names.claim("room"), VOID_POINTER.to(Pointee::Address), 2));
        self.locals.push(Local::Nulls(room.clone()));
        Some(self.helper(Helper::RoomFor, [Expr::Object(room), size]))
    }
}
