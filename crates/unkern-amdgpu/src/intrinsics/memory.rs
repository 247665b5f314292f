//! Buffer resources and their accesses, copies to local memory, and transposing loads.

use smallvec::smallvec;
use unkern_ir::{AtomicOp, Build, Checked, Emit, Op, Space, Type, Value, Values};

use super::words::{bits_in, packed, unpacked};
use super::{Call, Intrinsics};
use crate::lift::widens_in_local;
use crate::{Feature, Generation, Target};

/// In the last operand of an access.
const VOLATILE: u32 = 1 << 31;
/// How many choices deep a local address is searched for one that is out of range.
const MAX_CHOICES: u32 = 4;

/// Where an access through a descriptor goes.
struct Place {
    target: Target,
    /// The descriptor, the vector address and the scalar offset.
    operands: [Values; 3],
    /// What follows them in the instruction.
    flags: &'static str,
    is_volatile: bool,
}

impl Intrinsics {
    pub(super) fn on_memory(&self, name: &str, call: &mut Call) -> Option<Values> {
        let words: Vec<&str> = name.split('.').collect();
        let mnemonic = match words[..] {
            ["make", "buffer", "rsrc"] => return self.descriptor(call),
            ["ds", "read", tile, bits] => {
                format!("ds_read_{bits}_tr_b{}", tile.strip_prefix("tr")?)
            }
            ["ds", "load", tile, _] if tile.starts_with("tr") => words.join("_"),
            ["global", "load", kind, _] if kind.starts_with("tr") || kind == "monitor" => {
                return self.expand(&(words.join("_") + " {=v}, {v0}, off"), call);
            }
            ["flat", "load", "monitor", _] => words.join("_"),
            ["global", "load", .., "lds"] | ["load", .., "to", "lds"] => {
                return self.load_to_local(call);
            }
            ["global", way @ ("load" | "store"), "async", _, "lds", bits] => {
                let bytes = bits.strip_prefix('b')?.parse::<u32>().ok()? / 8;
                return self.copy_each(way == "load", bytes, call);
            }
            ["tensor", _, _, "lds", ..] => return self.tensor_copy(&words[..4].join("_"), call),
            ["ds", "atomic", "barrier", "arrive", ..] => {
                return self.expand(&(words.join("_") + " {=v}, {v0}, {v1}"), call);
            }
            ["ds", "atomic", "async", "barrier", ..] => {
                return self.expand(&(words.join("_") + " {v0}"), call);
            }
            ["s", "buffer", "load"] => {
                let text = format!("s_buffer_load_{} {{=s}}, {{s0}}, {{s1}}", width(call.results)?);
                return self.expand(&text, call);
            }
            ["global" | "flat", "atomic", operation, ..] => return atomic(operation, call),
            ["ds", operation @ ("fadd" | "fmin" | "fmax")] | ["atomic", operation] => {
                return atomic(operation, call);
            }
            ["buffer", "wbinvl1", ..] | ["s", "dcache", ..] if call.results.is_empty() => {
                call.code.fence();
                return Some(Values::new());
            }
            _ => return None,
        };
        self.expand(&(mnemonic + " {=v}, {v0}"), call)
    }

    /// A descriptor has two groups or four. LLVM 23 passes a fifth, which no processor here has.
    fn tensor_copy(&self, mnemonic: &str, call: &mut Call) -> Option<Values> {
        let ([.., policy], target) = (call.operands, self.target_for(call)?) else {
            return None;
        };
        let policy = call.code.appender.function.as_constant(policy[0])? as u32;
        let groups = ["{s0}", "{s1}", "{s2}", "{s3}"][..4.min(call.operands.len() - 1)].join(", ");
        let is_volatile = policy & crate::lift::coherent_bits(target) != 0;
        self.expand_for(target, &format!("{mnemonic} {groups}"), is_volatile, call)
    }

    fn descriptor(&self, call: &mut Call) -> Option<Values> {
        let is_wide = self.target_for(call)?.has(Feature::Gfx1250Instructions);
        let [pointer, stride, size, flags] = [0, 1, 2, 3].map(|it| call.scalar(it));
        let space = call.type_at(0)?.space()?;
        (call.results == [Type::I32; 4] && !matches!(space, Space::Local | Space::Private))
            .then_some(())?;
        let code = &mut *call.code;
        let &[low, high] = &packed(code, &[pointer?])?[..] else { return None };
        // Some bits of a number, moved left or right. A constant stays one.
        let field = |code: &mut Checked, value: Value, shift: i32| {
            let wide = code.resized(value, Type::I64, false);
            let moved = match code.function().as_constant(wide) {
                Some(bits) => code.constant(Type::I64, bits << 32 >> (32 - shift)),
                None if shift < 0 => code.by_constant(Op::Lshr, wide, -shift as u128),
                None => code.by_constant(Op::Shl, wide, shift as u128),
            };
            code.resized(moved, Type::I32, false)
        };
        let or = |code: &mut Checked, a, b| match [a, b].map(|it| code.function().as_constant(it)) {
            [Some(a), Some(b)] => code.constant(Type::I32, a | b),
            [_, Some(0)] => a,
            _ => code.or(a, b),
        };
        let high = code.by_constant(Op::And, high, if is_wide { 0x1ff_ffff } else { 0xffff });
        Some(if is_wide {
            let [units, middle, top] =
                [25, -7, -39].map(|shift| field(code, size.unwrap_or(low), shift));
            let (stride, flags) = (field(code, stride?, 12), field(code, flags?, 28));
            let rest = or(code, stride, flags);
            smallvec![low, or(code, high, units), middle, or(code, top, rest)]
        } else {
            let stride = field(code, stride?, 16);
            smallvec![low, or(code, high, stride), field(code, size?, 0), flags?]
        })
    }

    /// `name` starts with `raw` or `struct`.
    pub(super) fn buffer(&self, name: &str, call: &mut Call) -> Option<Values> {
        let (target, (head, kind)) = (self.target_for(call)?, name.split_once(".buffer.")?);
        let is_indexed = head.starts_with("struct");
        // The operands of the address follow the descriptor, unless those of a copy come between.
        let (descriptor, between) = match kind {
            "load.lds" | "load.async.lds" => (0, 2),
            "atomic.cmpswap" => (2, 0),
            _ => (usize::from(!kind.starts_with("load")), 0),
        };
        let (vector, operands) = (descriptor + 1 + between, call.operands);
        let scalar = vector + 1 + usize::from(is_indexed);
        let policy = call.immediate(operands.len().checked_sub(1)?)?;
        let coherent = crate::lift::coherent_bits(target);
        let mut place = Place {
            target,
            operands: [
                operands.get(descriptor)?.clone(),
                operands.get(vector..scalar)?.concat().into(),
                operands.get(scalar)?.clone(),
            ],
            flags: if is_indexed { "idxen offen" } else { "offen" },
            is_volatile: head.ends_with("atomic") || policy & (VOLATILE | coherent) != 0,
        };
        match kind {
            "load" => {
                let dwords = self.load_bytes(&place, 0, bits_in(call.results) / 8, call)?;
                unpacked(call.code, &dwords, call.results)
            }
            "store" => {
                let bytes = bits_in(&call.code.function().types(&operands[0])) / 8;
                let dwords = packed(call.code, &operands[0])?;
                for (offset, size) in pieces(bytes)? {
                    let data = &dwords[offset as usize / 4..][..size.div_ceil(4) as usize];
                    let operation = format!("store_{} {{v3}}", width(&[Type::integer(8 * size)])?);
                    self.access(&place, &[operation], offset, data, &[], call)?;
                }
                Some(Values::new())
            }
            "load.format" | "store.format" => {
                let data = if kind == "load.format" { &[] } else { &operands[0][..] };
                let types = [call.results, &call.code.function().types(data)].concat();
                let parts =
                    "xyzw".get(..types.len()).filter(|_| types.iter().all(|it| it.bits() == 32))?;
                let register = if data.is_empty() { "{=v}" } else { "{v3}" };
                let operation = format!("{}_{parts} {register}", kind.replace('.', "_"));
                self.access(&place, &[operation], 0, data, call.results, call)
            }
            "load.lds" | "load.async.lds" => {
                let (bytes, offset) = (call.immediate(2)?, call.immediate(scalar + 1)?);
                let (to, when) = self.lane_place(call.scalar(1)?, bytes, call)?;
                let dwords = self.load_bytes(&place, offset, bytes, call)?;
                store_all(call.code, to, offset, &dwords, when);
                Some(Values::new())
            }
            _ => {
                place.flags = match (is_indexed, target.generation()) {
                    (false, Generation::Gfx12) => "offen th:TH_ATOMIC_RETURN",
                    (true, Generation::Gfx12) => "idxen offen th:TH_ATOMIC_RETURN",
                    (false, _) if target.has(Feature::Gfx940Instructions) => "offen sc0",
                    (true, _) if target.has(Feature::Gfx940Instructions) => "idxen offen sc0",
                    (false, _) => "offen glc",
                    (true, _) => "idxen offen glc",
                };
                let names = atomic_names(kind.strip_prefix("atomic.")?, call.results)?;
                let operations =
                    Vec::from_iter(names.iter().map(|it| format!("atomic_{it} {{=v3}}")));
                let data = operands[..descriptor].concat();
                self.access(&place, &operations, 0, &data, call.results, call)
            }
        }
    }

    /// Each of the `operations` ends in its operand for the data, which is number 3.
    fn access(
        &self,
        place: &Place,
        operations: &[String],
        offset: u32,
        data: &[Value],
        results: &[Type],
        call: &mut Call,
    ) -> Option<Values> {
        let text = |operation| {
            format!("buffer_{operation}, {{v1}}, {{s0}}, {{s2}} offset:{offset} {}", place.flags)
        };
        let templates = Vec::from_iter(operations.iter().map(text)).join("|");
        let operands = [&place.operands[..], &[data.into()]].concat();
        let call = &mut call.with(&operands, results);
        self.expand_for(place.target, &templates, place.is_volatile, call)
    }

    fn load_bytes(&self, place: &Place, start: u32, bytes: u32, call: &mut Call) -> Option<Values> {
        let mut dwords = Values::new();
        for (offset, size) in pieces(bytes)? {
            let shape = width(&[Type::integer(8 * size)])?;
            let operation = format!("load_{}{shape} {{=v}}", if size < 4 { "u" } else { "" });
            let types = &[Type::I32; 4][..size.div_ceil(4) as usize];
            dwords.extend(self.access(
                place,
                &[operation],
                start.checked_add(offset)?,
                &[],
                types,
                call,
            )?);
        }
        Some(dwords)
    }

    /// Where a lane's bytes go in a load straight to local memory, and whether they go there. The
    /// first active lane's address counts for all.
    fn lane_place(&self, pointer: Value, bytes: u32, call: &mut Call) -> Option<(Value, Value)> {
        let widens = matches!(bytes, 1 | 2) && self.target.is_some_and(widens_in_local);
        (widens || matches!(bytes, 4 | 12 | 16)).then_some(())?;
        (call.code.type_of(pointer).bits() == 32).then_some(())?;
        let (pointer, is_inside) = self.in_local_memory((pointer, 0), call.code, MAX_CHOICES);
        let code = &mut *call.code;
        let (mut start, mut offset, always) = (pointer, code.word(0), code.boolean(true));
        while let Some(&[base, bytes]) = code.function().operands_of(Op::PtrAdd, start) {
            (start, offset) = (base, code.add(bytes, offset));
        }
        if !matches!(code.function().producer(start), Some((Op::GlobalAddress { .. }, _))) {
            let own = code.ptr_to_int(start);
            let first = code.read_first_lane(own, always);
            let distance = code.sub(first, own);
            start = code.ptr_add(start, distance);
        }
        let (offset, all) = (code.read_first_lane(offset, always), code.word(u32::MAX));
        let (low, high) = (code.count_below(0, all), code.count_below(32, all));
        let lane = code.add(low, high);
        let own = code.by_constant(Op::Mul, lane, bytes.next_power_of_two().max(4).into());
        let (offset, flag) = (code.add(offset, own), code.resized(is_inside, Type::I32, false));
        let is_inside = if is_inside == always {
            always
        } else {
            let flag = code.read_first_lane(flag, always);
            code.with_type(flag, Type::BOOL)
        };
        Some((code.ptr_add(start, offset), is_inside))
    }

    /// The address of a store without the choices that mask it, and whether it takes place.
    pub fn unmasked(&self, pointer: Value, code: &mut Checked) -> (Value, Value) {
        let function = &*code.appender.function;
        let stepped = function.operands_of(Op::PtrAdd, pointer);
        let stepped = stepped.and_then(|it| Some((it[0], function.as_constant(it[1])?, it[1])));
        let (base, step) = stepped.map_or((pointer, 0), |it| (it.0, it.1));
        let is_chosen = function.operands_of(Op::Select, base).is_some();
        if !is_chosen || code.type_of(pointer).space() != Some(Space::Local) {
            return (pointer, code.boolean(true));
        }
        let (base, when) = self.in_local_memory((base, step), code, MAX_CHOICES);
        (stepped.map_or(base, |it| code.ptr_add(base, it.2)), when)
    }

    /// Code masks an access by choosing a constant address beyond local memory. Gives the address
    /// without that choice, and whether it is not made. The access goes `step` bytes further.
    fn in_local_memory(
        &self,
        (pointer, step): (Value, u128),
        code: &mut Checked,
        depth: u32,
    ) -> (Value, Value) {
        let function = &*code.appender.function;
        let is_outside = |pointer| {
            let address = function.operands_of(Op::IntToPtr, pointer).map_or(pointer, |it| it[0]);
            // Asking for the size ties a module to its processor, which a null pointer should not.
            function
                .as_constant(address)
                .is_some_and(|it| it > 0 && it >= self.local_bytes().into() && it + step < 1 << 32)
        };
        let (condition, holds, rest) = match function.operands_of(Op::Select, pointer) {
            Some(&[condition, yes, no]) if depth > 0 && is_outside(no) => (condition, true, yes),
            Some(&[condition, yes, no]) if depth > 0 && is_outside(yes) => (condition, false, no),
            _ => {
                let is_inside = !is_outside(pointer);
                return (pointer, code.boolean(is_inside));
            }
        };
        let condition = if holds { condition } else { code.not(condition) };
        let (rest, is_inside) = self.in_local_memory((rest, step), code, depth - 1);
        (rest, code.and(condition, is_inside))
    }

    fn load_to_local(&self, call: &mut Call) -> Option<Values> {
        let (from, bytes, offset) = (call.scalar(0)?, call.immediate(2)?, call.immediate(3)?);
        self.target_for(call)?;
        matches!(call.type_at(0)?.space()?, Space::Global | Space::Constant).then_some(())?;
        let (to, when) = self.lane_place(call.scalar(1)?, bytes, call)?;
        let always = call.code.boolean(true);
        let values = load_all(call.code, from, offset, bytes, always);
        let values = packed(call.code, &values)?;
        store_all(call.code, to, offset, &values, when);
        Some(Values::new())
    }

    /// The asynchronous copies of gfx125x, in which each lane has both its addresses.
    fn copy_each(&self, is_load: bool, bytes: u32, call: &mut Call) -> Option<Values> {
        let (global, local, offset) = (call.scalar(0)?, call.scalar(1)?, call.immediate(2)?);
        matches!(bytes, 1 | 4 | 8 | 16).then_some(())?;
        let (local, when) = match is_load {
            true => self.in_local_memory((local, 0), call.code, MAX_CHOICES),
            false => (local, call.code.boolean(true)),
        };
        let (from, to) = if is_load { (global, local) } else { (local, global) };
        let values = load_all(call.code, from, offset, bytes, when);
        store_all(call.code, to, offset, &values, when);
        Some(Values::new())
    }
}

/// A pointer moved by a signed offset and some dwords.
fn dword_at(code: &mut Checked, pointer: Value, offset: u32, dword: usize) -> Value {
    code.function().is_aligned = false;
    code.moved(pointer, (i64::from(offset as i32) + 4 * dword as i64) as u64)
}

fn load_all(code: &mut Checked, from: Value, offset: u32, bytes: u32, when: Value) -> Values {
    let load = |dword| {
        let place = dword_at(code, from, offset, dword);
        code.load_with(Type::integer(8 * bytes.min(4)), false, place, when)
    };
    (0..bytes.div_ceil(4) as usize).map(load).collect()
}

fn store_all(code: &mut Checked, to: Value, offset: u32, values: &[Value], when: Value) {
    for (dword, &value) in values.iter().enumerate() {
        let place = dword_at(code, to, offset, dword);
        code.store_with(false, place, value, when);
    }
}

/// The offset and size of each instruction that moves a part of so many bytes.
fn pieces(bytes: u32) -> Option<Vec<(u32, u32)>> {
    let (whole, rest) = (bytes & !3, bytes & 3);
    let wide = (0..whole).step_by(16).map(|offset| (offset, (whole - offset).min(16)));
    (bytes > 0 && rest != 3).then(|| wide.chain((rest > 0).then_some((whole, rest))).collect())
}

fn width(types: &[Type]) -> Option<String> {
    Some(match bits_in(types) {
        8 => "byte".to_owned(),
        16 => "short".to_owned(),
        32 => "dword".to_owned(),
        bits if bits % 32 == 0 => format!("dwordx{}", bits / 32),
        _ => return None,
    })
}

/// The names that a buffer's atomic has in one generation or another.
fn atomic_names(operation: &str, types: &[Type]) -> Option<Vec<String>> {
    let bits = bits_in(types);
    let pair = if bits == 64 { "_x2" } else { "" };
    Some(match (operation, types) {
        ("fadd", [Type::F16, Type::F16]) => vec!["pk_add_f16".to_owned()],
        ("fadd", [Type::I16, Type::I16]) => vec!["pk_add_bf16".to_owned()],
        (_, [_]) if !matches!(bits, 32 | 64) => return None,
        ("fadd", [_]) => vec![format!("add_f{bits}")],
        ("fmin" | "fmax", [_]) => {
            let stem = &operation[1..];
            vec![
                format!("{operation}{pair}"),
                format!("{stem}_f{bits}"),
                format!("{stem}_num_f{bits}"),
            ]
        }
        (_, [_]) => vec![operation.replace('.', "_") + pair],
        _ => return None,
    })
}

/// The atomics that were intrinsics before `atomicrmw` had them.
fn atomic(operation: &str, call: &mut Call) -> Option<Values> {
    let operation = match (operation, call.results) {
        ("fadd", [Type::F16, Type::F16]) => AtomicOp::FaddHalves,
        ("fadd", [Type::I16, Type::I16]) => AtomicOp::FaddBfloats,
        ("fadd", [_]) => AtomicOp::Fadd,
        ("fmin", [_]) => AtomicOp::Fmin,
        ("fmax", [_]) => AtomicOp::Fmax,
        ("inc", [_]) => AtomicOp::Increment,
        ("dec", [_]) => AtomicOp::Decrement,
        ("csub", [_]) => AtomicOp::SubClamp,
        _ => return None,
    };
    let (pointer, data) = (call.scalar(0)?, call.operands.get(1)?);
    if let &[value] = &data[..] {
        return Some(smallvec![call.code.atomic(operation, pointer, value)]);
    }
    let pair = packed(call.code, data)?[0];
    let old = call.code.atomic(operation, pointer, pair);
    unpacked(call.code, &[old], call.results)
}
