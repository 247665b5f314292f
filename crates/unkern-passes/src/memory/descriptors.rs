//! Separates the address in a buffer descriptor from the flags that share a dword with it.
//!
//! Code moves a descriptor as if it were a pointer: by sums with a carry, through choices and round
//! loops. Each such step is done again on the address alone, and the flags pass it by. That is the
//! same unless a sum leaves the 48 bits of an address, which becomes a requirement.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::work::{recurse, spend};
use unkern_ir::{Bits, Build, Def, Emit, Function, Op, Requirement, Space, Type, Value};

use crate::Context;
use crate::edit::Editor;
use crate::rules::Node;

const FLAG_BITS: u32 = 16;

pub(crate) fn split_descriptors(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut splitters =
        [false, true].map(|is_indexed| Splitter { is_indexed, ..Default::default() });
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::DescriptorParts { .. })) {
        let (op, args) = editor.visit(inst);
        let is_indexed = op == Op::DescriptorParts { is_indexed: true };
        let parts = splitters[usize::from(is_indexed)].split(&mut editor, args[0]);
        let results = editor.function.insts[inst].results.clone();
        editor.replace(results[0], parts.address);
        editor.replace(results[1], parts.flags);
    }
    editor.finish();
}

/// Hand-written code also cuts a plain pointer to 48 bits, before a scalar load.
pub(crate) fn drop_address_masks(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts_of(|op| op == Op::And) {
        let result = editor.result(inst);
        let Some(upper) = masked_dword(&editor, result) else { continue };
        let Some(pointers) = pointers_behind(&editor, upper) else { continue };
        if pointers.into_iter().any(|it| editor.possible(it) > address_mask(Type::I64)) {
            editor.function.require(Requirement::NarrowAddresses);
        }
        editor.replace(result, upper);
    }
    editor.finish();
}

fn masked_dword(editor: &Editor, value: Value) -> Option<Value> {
    let (dword, mask) = editor.by_constant(Op::And, value)?;
    (editor.ty(value) == Type::I32 && mask == address_mask(Type::I32)).then_some(dword)
}

/// The pointers of which a value is the upper dword, if it is nothing else on any path.
fn pointers_behind(editor: &Editor, upper: Value) -> Option<Vec<Value>> {
    let (mut found, mut seen, mut work) = (Vec::new(), FxHashSet::default(), vec![upper]);
    while let Some(value) = work.pop() {
        spend(1);
        if let Some(block) = editor.merge_block(value) {
            work.extend(editor.on_edges(block, value).into_iter().filter(|&it| seen.insert(it)));
        } else if let Some(dword) = masked_dword(editor, value) {
            work.push(dword);
        } else {
            found.push(editor.unary(Op::High, value).filter(|&it| is_pointer(editor, it))?);
        }
    }
    Some(found)
}

/// A 64-bit value, or its upper dword, is `address` with `flags` in its top 16 bits.
#[derive(Clone, Copy)]
struct Parts {
    address: Value,
    flags: Value,
}

#[derive(Default)]
struct Splitter {
    is_indexed: bool,
    found: FxHashMap<Value, Parts>,
}

fn address_mask(ty: Type) -> Bits {
    ty.mask() >> FLAG_BITS
}

fn flags_of(editor: &mut Editor, value: Value) -> Value {
    let flags = editor.make_by(Op::Lshr, value, (editor.ty(value).bits() - FLAG_BITS).into());
    editor.resize(Type::I32, flags)
}

fn is_pointer(editor: &Editor, value: Value) -> bool {
    let space = editor.unary(Op::PtrToInt, value).and_then(|it| editor.ty(it).space());
    matches!(space, Some(Space::Global | Space::Constant))
}

/// How surely a value is an address that others are added to, rather than a distance.
fn rank(editor: &Editor, value: Value) -> u32 {
    let (mut best, mut seen, mut work) = (0, FxHashSet::default(), vec![value]);
    while let Some(value) = work.pop() {
        spend(1);
        match (editor.merge_block(value), editor.node(value)) {
            _ if !seen.insert(value) || editor.bits(value).is_some() => {}
            _ if is_pointer(editor, value) => return 2,
            (Some(block), _) => work.extend(editor.on_edges(block, value)),
            (_, Some(node)) => match node.op {
                Op::Add | Op::AddCarry | Op::Or => work.extend([node.a, node.b]),
                Op::And | Op::Sub | Op::SubBorrow | Op::High | Op::ReadFirstLane => {
                    work.push(node.a)
                }
                Op::Join => work.push(node.b),
                Op::Select => work.extend([node.b, node.c]),
                Op::Load { .. } => best = 1,
                _ => {}
            },
            _ => best = best.max(u32::from(!editor.function.is_undefined(value))),
        }
    }
    best
}

impl Splitter {
    fn split(&mut self, editor: &mut Editor, value: Value) -> Parts {
        if let Some(&known) = self.found.get(&value) {
            return known;
        }
        let parts = recurse(|| self.by_structure(editor, value)).unwrap_or_else(|| {
            let address = editor.make_by(Op::And, value, address_mask(editor.ty(value)));
            Parts { address, flags: flags_of(editor, value) }
        });
        self.found.insert(value, parts);
        parts
    }

    fn by_structure(&mut self, editor: &mut Editor, value: Value) -> Option<Parts> {
        let ty = editor.ty(value);
        if editor.function.is_undefined(value) {
            return Some(Parts { address: value, flags: editor.undefined(Type::I32) });
        } else if let Some(block) = editor.merge_block(value) {
            let [address, flags] = [ty, Type::I32].map(|ty| editor.add_param(block, ty));
            self.found.insert(value, Parts { address, flags });
            for (edge, arg) in editor.on_edges(block, value).into_iter().enumerate() {
                let passed = self.split(editor, arg);
                editor.pass(address, edge, passed.address);
                editor.pass(flags, edge, passed.flags);
            }
            return Some(Parts { address, flags });
        }
        let is_given = match editor.function.def(value) {
            Def::Parameter(_) => editor.function.is_launched(),
            _ => editor.node(value).is_some_and(|it| matches!(it.op, Op::Load { .. })),
        };
        if is_pointer(editor, value) || is_given && !self.is_indexed {
            editor.function.require(Requirement::NarrowAddresses);
            return Some(Parts { address: value, flags: editor.word(0) });
        }
        let node = editor.node(value)?;
        match node.op {
            Op::High if ty == Type::I32 => {
                let whole = self.split(editor, node.a);
                Some(Parts { address: editor.high(whole.address), ..whole })
            }
            Op::Join if ty == Type::I64 => {
                let upper = self.split(editor, node.b);
                Some(Parts { address: editor.join(node.a, upper.address), ..upper })
            }
            Op::Select => {
                let [yes, no] = [node.b, node.c].map(|side| self.split(editor, side));
                let address = editor.select(node.a, yes.address, no.address);
                Some(Parts { address, flags: editor.select(node.a, yes.flags, no.flags) })
            }
            Op::ReadFirstLane => self.of_first_lane(editor, value, node),
            Op::And | Op::Or => self.of_logic(editor, node),
            Op::Add | Op::Sub | Op::AddCarry | Op::SubBorrow => self.of_sum(editor, node),
            _ => None,
        }
    }

    /// Flags that all lanes share need no reading. Any others are left to the exact split.
    fn of_first_lane(&mut self, editor: &mut Editor, value: Value, node: Node) -> Option<Parts> {
        let own = self.split(editor, node.a);
        editor.bits(own.flags)?;
        let reading = editor.function.inst_of(value)?;
        let address = editor.read_first_lane(own.address, node.b);
        let (block, _) = editor.function.placed().find(|it| it.1 == reading)?;
        let insts = &mut editor.function.blocks[block].insts;
        let position = insts.iter().position(|&it| it == reading)?;
        insts.splice(position..position, editor.unplaced.drain(..));
        Some(Parts { address, ..own })
    }

    /// Logic that leaves the address as it is.
    fn of_logic(&mut self, editor: &mut Editor, node: Node) -> Option<Parts> {
        let mask = address_mask(node.ty);
        let (own, other) = node.both_ways().into_iter().find(|&(_, other)| match node.op {
            Op::And => editor.bits(other).is_some_and(|bits| bits & mask == mask),
            _ => editor.possible(other) & mask == 0,
        })?;
        // What a mask takes from a word of unknown origin need not be zero.
        let is_traced = node.op == Op::Or || rank(editor, own) == 2;
        let own = is_traced.then(|| self.split(editor, own))?;
        let other = flags_of(editor, other);
        Some(Parts { flags: editor.make(node.op, Type::I32, &[own.flags, other]), ..own })
    }

    fn of_sum(&mut self, editor: &mut Editor, node: Node) -> Option<Parts> {
        let (base, distance) = match rank(editor, node.a).cmp(&rank(editor, node.b)) {
            std::cmp::Ordering::Greater => (node.a, node.b),
            std::cmp::Ordering::Less if matches!(node.op, Op::Add | Op::AddCarry) => {
                (node.b, node.a)
            }
            _ => return None,
        };
        let mask = address_mask(node.ty);
        if editor.possible(distance) & mask == 0 && !editor.is(distance, 0) {
            let is_sum = node.op == Op::Add || node.op == Op::AddCarry && editor.is(node.c, 0);
            let base = is_sum.then(|| self.split(editor, base))?;
            let more = flags_of(editor, distance);
            let sum = editor.add(base.flags, more);
            return Some(Parts {
                flags: editor.make_by(Op::And, sum, (1 << FLAG_BITS) - 1),
                ..base
            });
        }
        // No address can go further than this, in either direction.
        let is_near = |bits| bits <= mask || bits | mask == node.ty.mask();
        editor.bits(distance).is_none_or(is_near).then_some(())?;
        editor.function.require(Requirement::NarrowAddresses);
        let base = self.split(editor, base);
        let address = match node.op {
            Op::AddCarry => editor.add_carry_with(base.address, distance, node.c).0,
            Op::SubBorrow => editor.sub_borrow_with(base.address, distance, node.c).0,
            _ => node.with(editor, base.address, distance),
        };
        Some(Parts { address, ..base })
    }
}
