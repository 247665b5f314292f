//! Turns the locals whose addresses go nowhere into values, one for each piece that is accessed.
//!
//! All accesses of such a local are in sight, so each load can be given the value that was last stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::reverse_postorder;
use unkern_ir::ssa::Variables;
use unkern_ir::{Appender, Block, Build, Emit, Function, InstData, Kind, Op, Symbol, Type, Value};

use crate::typed::rebuild::{by, moved};

/// A local that is copied or filled reads better as an array if it has more pieces than this.
const MAX_COPIED_PIECES: usize = 12;
/// Each round frees the locals whose addresses were stored in those of the round before.
const MAX_ROUNDS: usize = 12;

#[derive(Default)]
struct Local {
    name: Option<Symbol>,
    size: u64,
    escapes: bool,
    has_volatile_access: bool,
    has_plain_access: bool,
    /// The type of the first load or store of each range of bytes.
    accesses: BTreeMap<(u64, u64), Type>,
    /// The ranges that are copied or filled, with their alignment.
    blocks: Vec<(Range<u64>, u32)>,
    /// By offset.
    pieces: BTreeMap<u64, Piece>,
}

#[derive(Clone, Copy)]
struct Piece {
    ty: Type,
    variable: u32,
    name: Option<Symbol>,
}

struct Locals {
    all: Vec<Local>,
    /// The local and the offset that each pointer has.
    places: SecondaryMap<Value, Option<(usize, u64)>>,
}

/// Says whether anything changed. Odd widths may appear.
pub(crate) fn promote_variables(function: &mut Function) -> bool {
    promote(function, 1, MAX_ROUNDS)
}

/// For locals that are registers of so many bytes, and hold no addresses of others. Each stays whole.
pub(super) fn promote_registers(function: &mut Function, bytes: u32) {
    promote(function, bytes.into(), 1);
}

/// Pieces start and end at multiples of `grain`.
fn promote(function: &mut Function, grain: u64, rounds: usize) -> bool {
    let order = reverse_postorder(function);
    let round = |_: &usize| {
        let mut locals = Locals::survey(function, &order);
        locals.cut(function, grain);
        let has_work = locals.all.iter().any(|local| !local.escapes);
        if has_work {
            locals.rewrite(function, &order);
        }
        has_work
    };
    (0..rounds).take_while(round).count() > 0
}

impl Locals {
    fn survey(function: &Function, order: &[Block]) -> Self {
        let mut locals = Self { all: Vec::new(), places: SecondaryMap::new() };
        for &block in order {
            for data in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
                let is_fixed = block == function.entry() || function.kernel.is_some();
                if let Op::Allocate { name, .. } = data.op
                    && let Some(size) = function.as_constant(data.args[0]).filter(|_| is_fixed)
                {
                    locals.places[data.results[0]] = Some((locals.all.len(), 0));
                    locals.all.push(Local {
                        name: Some(name),
                        size: size as u64,
                        ..Local::default()
                    });
                }
                for (index, &arg) in data.args.iter().enumerate() {
                    if let Some((local, offset)) = locals.places[arg] {
                        locals.all[local].escapes |=
                            locals.note(function, data, index, local, offset).is_none();
                    }
                }
            }
            for (local, _) in
                function.blocks[block].exit.uses().filter_map(|value| locals.places[value])
            {
                locals.all[local].escapes = true;
            }
        }
        // Nothing outside a kernel sees its locals. One that is always volatile was declared so.
        for local in locals.all.iter_mut().filter(|local| local.has_volatile_access) {
            local.escapes |= function.kernel.is_none() || !local.has_plain_access;
        }
        locals
    }

    /// `None` if an op's operand lets the address of a local escape.
    fn note(
        &mut self,
        function: &Function,
        data: &InstData,
        operand: usize,
        index: usize,
        offset: u64,
    ) -> Option<()> {
        let local = &mut self.all[index];
        let size = local.size;
        let end = |bytes: u64| offset.checked_add(bytes).filter(|&end| end <= size);
        match (data.op, operand) {
            (Op::PtrAdd, 0) => {
                let step = function.ty(data.args[1]).signed(function.as_constant(data.args[1])?);
                self.places[data.results[0]] = Some((index, offset.wrapping_add(step as u64)));
            }
            (Op::Load { volatile } | Op::Store { volatile }, 0) => {
                local.has_volatile_access |= volatile;
                local.has_plain_access |= !volatile;
                let ty = function.ty(data.results.first().copied().unwrap_or(data.args[1]));
                // Only lanes have a `masked` op for the old value that a guarded store leaves.
                let is_guarded = function.as_constant(*data.args.last()?) != Some(1);
                let is_plain = !ty.is_vector() && (!is_guarded || function.wave_size.is_some());
                local
                    .accesses
                    .entry((offset, end(ty.bytes().into()).filter(|_| is_plain)?))
                    .or_insert(ty);
            }
            (Op::CopyMemory { align } | Op::FillMemory { align }, _) => {
                local
                    .blocks
                    .push((offset..end(function.as_constant(data.args[2])? as u64)?, align));
            }
            _ => return None,
        }
        Some(())
    }

    /// Divides each local at the ends of its accesses, and what is only copied into aligned words.
    fn cut(&mut self, function: &mut Function, grain: u64) {
        let mut count = 0;
        for local in self.all.iter_mut().filter(|local| !local.escapes) {
            let ranges = local
                .accesses
                .keys()
                .copied()
                .chain(local.blocks.iter().map(|(it, _)| (it.start, it.end)));
            let ends =
                |(start, end): (u64, u64)| [start - start % grain, end.next_multiple_of(grain)];
            let cuts: BTreeSet<u64> = ranges.flat_map(ends).collect();
            let word = local.blocks.iter().map(|it| it.1).fold(8, u32::min);
            let name =
                local.name.and_then(|name| source_name(function.symbol(name))).map(str::to_owned);
            for (mut start, &end) in cuts.iter().copied().zip(cuts.iter().skip(1)) {
                let is_accessed = local
                    .accesses
                    .range((start.saturating_sub(16), 0)..(end, 0))
                    .any(|(range, _)| range.1 > start);
                let is_used =
                    is_accessed || local.blocks.iter().any(|(range, _)| range.contains(&start));
                while is_used && start < end && !local.escapes {
                    let bytes = match is_accessed {
                        true => end - start,
                        false => {
                            1 << (start | u64::from(word))
                                .trailing_zeros()
                                .min((end - start).ilog2())
                        }
                    };
                    let own = local
                        .accesses
                        .get(&(start, end))
                        .filter(|ty| u64::from(ty.bits()) == 8 * bytes);
                    let ty = own.copied().unwrap_or(Type::integer(8 * bytes as u32));
                    let name = name.as_ref().map(|name| {
                        if bytes == local.size { name.clone() } else { format!("{name}_at{start}") }
                    });
                    local.pieces.insert(
                        start,
                        Piece {
                            ty,
                            variable: count,
                            name: name.map(|it| function.intern_symbol(&it)),
                        },
                    );
                    local.escapes =
                        !local.blocks.is_empty() && local.pieces.len() > MAX_COPIED_PIECES;
                    (start, count) = (start + bytes, count + 1);
                }
            }
        }
    }

    fn place(&self, pointer: Value) -> Option<(&Local, u64)> {
        self.places[pointer]
            .map(|(local, offset)| (&self.all[local], offset))
            .filter(|it| !it.0.escapes)
    }

    fn rewrite(&self, function: &mut Function, order: &[Block]) {
        let mut state = State { locals: self, variables: Variables::default() };
        let mut loaded: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
        for &block in order {
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                let InstData { op, args, results, origin } = function.insts[inst].clone();
                let current = |index: usize| loaded[args[index]].unwrap_or(args[index]);
                let code = &mut Appender { function, block, origin };
                let local = results
                    .iter()
                    .filter(|_| matches!(op, Op::Allocate { .. }))
                    .chain(&args)
                    .find_map(|&it| self.place(it));
                match (op, local) {
                    (_, None) => code.function.blocks[block].insts.push(inst),
                    (Op::Load { .. }, _) => {
                        let ty = code.type_of(results[0]);
                        loaded[results[0]] = Some(state.load(code, ty, args[0], 0));
                    }
                    (Op::Store { .. }, _) => state.store(code, current(1), args[0], 0, current(2)),
                    (Op::CopyMemory { align } | Op::FillMemory { align }, Some((local, start))) => {
                        let bytes = code.function.as_constant(args[2]).unwrap_or(0) as u64;
                        let pieces = local
                            .pieces
                            .range(start..start + bytes)
                            .map(|(offset, piece)| (offset - start, piece.ty));
                        let is_aligned = |(offset, ty): (u64, Type)| {
                            (offset | u64::from(align))
                                .is_multiple_of(ty.bytes().next_power_of_two().into())
                        };
                        let stays_inside = !matches!(op, Op::CopyMemory { .. })
                            || args[..2].iter().all(|&it| self.place(it).is_some());
                        code.function.is_aligned &= stays_inside || pieces.clone().all(is_aligned);
                        let source = |(offset, ty)| match op {
                            Op::CopyMemory { .. } => {
                                (offset, state.load(code, ty, current(1), offset))
                            }
                            _ => (offset, repeated(code, current(1), ty)),
                        };
                        for (offset, value) in pieces.map(source).collect::<Vec<_>>() {
                            let always = code.boolean(true);
                            state.store(code, value, current(0), offset, always);
                        }
                    }
                    _ => {}
                }
            }
        }
        function.map_uses(|value| loaded[value].unwrap_or(value));
        state.variables.finish(function);
    }
}

/// The variable's own name in `function.variable`, if it has one.
fn source_name(symbol: &str) -> Option<&str> {
    let name = symbol.trim_end_matches(".addr").split_once('.')?.1;
    name.starts_with(|it: char| !it.is_ascii_digit()).then_some(name)
}

struct State<'a> {
    locals: &'a Locals,
    variables: Variables,
}

impl State<'_> {
    /// A copy may take part of a piece, so an access need not start or end where pieces do.
    fn overlapped(&self, pointer: Value, offset: u64, ty: Type) -> Option<Vec<(i64, Piece)>> {
        let (local, start) =
            self.locals.place(pointer).map(|(local, own)| (local, own + offset))?;
        let before = local.pieces.range(..start + u64::from(ty.bytes())).rev();
        let inside = before.take_while(|(at, piece)| **at + u64::from(piece.ty.bytes()) > start);
        Some(inside.map(|(&at, &piece)| (8 * (at as i64 - start as i64), piece)).collect())
    }

    fn read(&mut self, code: &mut Appender, piece: Piece) -> Value {
        let value = self.variables.read(code.function, code.block, piece.variable, piece.ty);
        piece.name.inspect(|&name| code.function.suggest_name(value, name));
        value
    }

    fn load(&mut self, code: &mut Appender, ty: Type, pointer: Value, offset: u64) -> Value {
        let Some(pieces) = self.overlapped(pointer, offset, ty) else {
            let place = moved(code, pointer, offset);
            return code.load(ty, place);
        };
        let mut whole = None;
        for (shift, piece) in pieces {
            let value = self.read(code, piece);
            if piece.ty == ty && shift == 0 {
                return value;
            }
            let part = placed(code, value, ty, shift);
            whole = Some(whole.map_or(part, |whole| code.or(whole, part)));
        }
        let bits = whole.unwrap_or_else(|| code.undefined(ty.int()));
        from_bits(code, bits, ty)
    }

    fn store(
        &mut self,
        code: &mut Appender,
        value: Value,
        pointer: Value,
        offset: u64,
        when: Value,
    ) {
        let ty = code.type_of(value);
        let Some(pieces) = self.overlapped(pointer, offset, ty) else {
            let place = moved(code, pointer, offset);
            return code.store(place, value);
        };
        for (shift, piece) in pieces {
            let mut new = value;
            if piece.ty != ty || shift != 0 {
                let mut bits = placed(code, value, piece.ty, -shift);
                let covered = Type::integer(8 * ty.bytes()).mask();
                let kept =
                    piece.ty.wrap(!if shift > 0 { covered >> shift } else { covered << -shift });
                if kept != 0 {
                    let old = self.read(code, piece);
                    let old = placed(code, old, piece.ty, 0);
                    let rest = by(code, Op::And, old, kept);
                    bits = code.or(rest, bits);
                }
                new = from_bits(code, bits, piece.ty);
            }
            if code.function.as_constant(when) != Some(1) {
                let old = self.read(code, piece);
                new = code.masked(when, new, old);
            }
            piece.name.inspect(|&name| code.function.suggest_name(new, name));
            self.variables.write(code.block, piece.variable, new);
        }
    }
}

/// A value's bits, moved up by `shift` or down, in an integer as wide as `ty`.
fn placed(code: &mut Appender, value: Value, ty: Type, shift: i64) -> Value {
    let own = code.type_of(value);
    let mut bits = match own.kind() {
        Kind::Float => code.bitcast(own.int(), value),
        Kind::Pointer(_) => code.ptr_to_int(value),
        _ => value,
    };
    if shift < 0 {
        bits = by(code, Op::Lshr, bits, shift.unsigned_abs().into());
    }
    bits = code.resize(ty.int(), bits);
    if shift > 0 { by(code, Op::Shl, bits, shift as u128) } else { bits }
}

fn from_bits(code: &mut Appender, bits: Value, ty: Type) -> Value {
    match ty.kind() {
        Kind::Float => code.bitcast(ty, bits),
        Kind::Pointer(_) => code.int_to_ptr(ty, bits),
        _ => bits,
    }
}

/// The value of which every byte is this one.
fn repeated(code: &mut Appender, byte: Value, ty: Type) -> Value {
    let ones = u128::MAX / 0xff;
    if let Some(byte) = code.function.as_constant(byte) {
        return code.constant(ty, byte * ones);
    }
    let wide = code.resize(ty.int(), byte);
    let bits = by(code, Op::Mul, wide, ones);
    from_bits(code, bits, ty)
}
