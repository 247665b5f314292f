//! Follows the addresses of a function's own labels through its scalar registers, to the jumps that use them.
//!
//! That resolves subroutines with any link register, and state machines that keep their next state as an
//! address. Each register has a small set of values, or any. An address is its place in the image, which
//! is only true up to where the image is loaded. So nothing but a jump may depend on one.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use unkern_container::CodeObject;

use super::facts::{Half, Note, RETURN_ADDRESS};
use super::routine::{Flow, Routine, Step};
use super::variable::{self, EXEC, SCC, VGPR, Variable};
use crate::{Encoding, Field, Instruction, Operand, RegisterFile};

const MAX_VALUES: usize = 256;
const MAX_SITES: usize = 64;
/// After so many changes at one block, a number that still grows there is taken for a counter.
const MAX_CHANGES: u32 = 40;

/// The targets of each jump, by its address.
pub type Jumps = BTreeMap<u64, BTreeSet<u64>>;

#[derive(Clone, Default, PartialEq)]
struct Content {
    /// `None` for any.
    values: Option<Rc<BTreeSet<u32>>>,
    /// Whether it may be made from the program counter.
    is_address: bool,
    /// Whether it is surely the high half of an address, which is far below 2³².
    is_high: bool,
}

impl Content {
    fn of(values: impl IntoIterator<Item = u32>, is_address: bool) -> Self {
        let values = Some(BTreeSet::from_iter(values)).filter(|it| it.len() <= MAX_VALUES);
        Self { values: values.map(Rc::new), ..Self::any(is_address) }
    }

    fn any(is_address: bool) -> Self {
        Self { values: None, is_address, is_high: false }
    }

    fn either(&self, other: &Self) -> Self {
        let is_address = self.is_address || other.is_address;
        let either = match (&self.values, &other.values) {
            (Some(a), Some(b)) if b.is_subset(a) => Self { is_address, ..self.clone() },
            (Some(a), Some(b)) => Self::of(a.union(b).copied(), is_address),
            _ => Self::any(is_address),
        };
        Self { is_high: self.is_high && other.is_high, ..either }
    }

    fn combined(&self, other: &Self, combine: impl Fn(u32, u32) -> u32) -> Option<Self> {
        let (a, b) = (self.values.as_ref()?, other.values.as_ref()?);
        (a.len() * b.len() <= 4 * MAX_VALUES).then_some(())?;
        let all = a.iter().flat_map(|&a| b.iter().map(move |&b| (a, b)));
        Some(Self::of(all.map(|(a, b)| combine(a, b)), false))
    }

    fn largest(&self) -> Option<u32> {
        self.values.as_ref()?.last().copied()
    }
}

/// A register that is missing holds any number.
#[derive(Clone, Default)]
struct Registers(FxHashMap<Variable, Content>);

impl Registers {
    fn get(&self, variable: Variable) -> Content {
        self.0.get(&variable).cloned().unwrap_or_default()
    }

    fn set(&mut self, variable: Variable, content: Content) {
        match content == Content::default() {
            true => self.0.remove(&variable),
            false => self.0.insert(variable, content),
        };
    }

    /// Says whether that has added anything.
    fn merge(&mut self, other: &Self, widens: bool) -> bool {
        let mut has_changed = false;
        for variable in BTreeSet::from_iter(self.0.keys().chain(other.0.keys()).copied()) {
            let old = self.get(variable);
            let new = old.either(&other.get(variable));
            if new != old {
                has_changed = true;
                self.set(
                    variable,
                    if widens && !new.is_address { Content::any(false) } else { new },
                );
            }
        }
        has_changed
    }

    fn read(&self, instruction: &Instruction, field: Field, dword: u32) -> Content {
        match instruction.operand(field) {
            Some(Operand::Register(register)) if register.file != RegisterFile::Null => {
                variable::of(register, dword).map(|it| self.get(it)).unwrap_or_default()
            }
            operand => match operand.and_then(Operand::constant).filter(|_| dword == 0) {
                Some(bits) => Content::of([bits as u32], false),
                None => Content::any(false),
            },
        }
    }

    /// One dword of an instruction's result. Only the low half of an address tells the target, as an
    /// image is far smaller than 4 GiB.
    fn result(&self, instruction: &Instruction, dword: u32) -> Option<Content> {
        let [a, b, old] =
            [Field::Src0, Field::Src1, Field::Sdst].map(|it| self.read(instruction, it, dword));
        let short =
            || Some(Content::of([instruction.immediate(Field::Simm16)? as i16 as u32], false));
        let up_to =
            |most: Option<u32>| most.filter(|&it| (it as usize) < MAX_VALUES).map(|it| 0..=it);
        match instruction.operation() {
            "s_mov_b32" | "s_mov_b64" => Some(a),
            "s_cselect_b32" | "s_cselect_b64" => Some(a.either(&b)),
            "s_cmov_b32" | "s_cmov_b64" => Some(a.either(&old)),
            _ if dword > 0 => None,
            "s_movk_i32" => short(),
            "s_cmovk_i32" => Some(old.either(&short()?)),
            "s_addk_i32" => old.combined(&short()?, u32::wrapping_add),
            "s_mulk_i32" if !old.is_address => old.combined(&short()?, u32::wrapping_mul),
            "s_add_u32" | "s_add_i32" | "s_add_u64" if !(a.is_address && b.is_address) => {
                a.combined(&b, u32::wrapping_add)
            }
            "s_sub_u32" | "s_sub_i32" | "s_sub_u64" if !b.is_address => {
                a.combined(&b, u32::wrapping_sub)
            }
            _ if a.is_address => None,
            name @ ("s_lshl1_add_u32" | "s_lshl2_add_u32" | "s_lshl3_add_u32"
            | "s_lshl4_add_u32") => {
                let count = name[6..7].parse::<u32>().ok()?;
                a.combined(&b, |a, b| (a << count).wrapping_add(b))
            }
            _ if b.is_address => None,
            "s_mul_i32" => a.combined(&b, u32::wrapping_mul),
            "s_lshl_b32" => a.combined(&b, u32::wrapping_shl),
            "s_lshr_b32" => a.combined(&b, u32::wrapping_shr),
            "s_or_b32" => a.combined(&b, |a, b| a | b),
            "s_xor_b32" => a.combined(&b, |a, b| a ^ b),
            "s_and_b32" => a.combined(&b, |a, b| a & b).or_else(|| {
                let mask =
                    [a, b].iter().find_map(|it| it.values.clone())?.iter().fold(0, |a, b| a | b);
                let step = mask.trailing_zeros() % 32;
                Some(Content::of(up_to(Some(mask >> step))?.map(|it| it << step & mask), false))
            }),
            "s_min_u32" => a
                .combined(&b, u32::min)
                .or_else(|| Some(Content::of(up_to(a.largest().or(b.largest()))?, false))),
            _ => None,
        }
    }

    fn write_address(&mut self, instruction: &Instruction, address: u64, half: Option<Half>) {
        let written = instruction.register(Field::Sdst).into_iter().flat_map(variable::all_of);
        for (variable, dword) in written.zip(half.map_or(0, |it| it as u32)..) {
            let half = Content::of([(address >> (32 * (dword % 2))) as u32], true);
            self.set(variable, Content { is_high: dword == 1, ..half });
        }
    }
}

fn is_computed_jump(step: &Step) -> bool {
    match step.instruction.operation() {
        "s_setpc_b64" => matches!(step.flow, Flow::Lost | Flow::Dispatch),
        name => name == "s_swappc_b64" || name == "s_call_b64",
    }
}

/// Code is followed once for each context, so that a subroutine's way back is made from one caller's
/// address and that caller's numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Context {
    /// The instruction that last took the program counter.
    site: Option<u64>,
    /// Whether a computed jump has come since.
    has_jumped: bool,
}

struct Search<'a> {
    object: &'a CodeObject<'a>,
    routine: &'a Routine,
    sites: BTreeSet<u64>,
    /// The targets of each computed jump; `None` if they are not known in some context.
    targets: BTreeMap<u64, Option<BTreeSet<u64>>>,
}

/// The jumps of the code explored so far whose targets are all labels. `None` if something else
/// depends on the address of a label.
pub fn find_jumps(object: &CodeObject, routine: &Routine) -> Option<Jumps> {
    let has_jump = (routine.steps.iter())
        .any(|it| it.1.instruction.operation() == "s_setpc_b64" && is_computed_jump(it.1));
    let is_site = |step: &Step| {
        matches!(step.instruction.operation(), "s_getpc_b64" | "s_swappc_b64" | "s_call_b64")
    };
    let sites = routine.steps.iter().filter(|it| has_jump && is_site(it.1));
    let sites = sites.map(|it| it.0).take(MAX_SITES).collect();
    let mut search = Search { object, routine, sites, targets: BTreeMap::new() };
    let first = (routine.code.start, Context::default());
    let mut entries = FxHashMap::from_iter([(first, (Registers::default(), 0))]);
    let mut pending = BTreeSet::from([first]);
    while let Some(entry @ (start, mut context)) = pending.pop_first() {
        let mut registers = entries[&entry].0.clone();
        for next in search.walk(start, &mut context, &mut registers)? {
            let next = (next, context);
            if let Some((known, changes)) = entries.get_mut(&next) {
                let has_changed = known.merge(&registers, *changes > MAX_CHANGES);
                *changes += u32::from(has_changed);
                pending.extend(has_changed.then_some(next));
            } else {
                entries.insert(next, (registers.clone(), 0));
                pending.insert(next);
            }
        }
    }
    Some(search.targets.into_iter().filter_map(|(jump, targets)| Some((jump, targets?))).collect())
}

impl Search<'_> {
    /// Goes through one block, and gives its successors.
    fn walk(
        &mut self,
        mut address: u64,
        context: &mut Context,
        registers: &mut Registers,
    ) -> Option<Vec<u64>> {
        let routine = self.routine;
        while let Some(step) = routine.steps.get(address) {
            unkern_ir::work::spend(1);
            let next = address + u64::from(step.instruction.size());
            if let Some(table) = routine.tables.get(&address) {
                return Some(table.targets.clone());
            }
            let targets = self.targets(step, address, registers);
            if is_computed_jump(step) {
                let known = self.targets.entry(address).or_insert(Some(BTreeSet::new()));
                *known = known.as_ref().zip(targets.as_ref()).map(|(old, new)| old | new);
            }
            if self.sites.contains(&address) {
                *context = Context { site: Some(address), has_jumped: false };
            } else if targets.is_some() {
                context.has_jumped = true;
            }
            if let Some(targets) = targets {
                registers.write_address(&step.instruction, next, None);
                return Some(targets.into_iter().collect());
            }
            self.step(step, registers)?;
            match step.flow {
                Flow::Next | Flow::Call(_) if routine.blocks.binary_search(&next).is_err() => {}
                Flow::Next | Flow::Call(_) => return Some(vec![next]),
                Flow::Jump(target) => return Some(vec![target]),
                Flow::Branch(target) => {
                    return Some(
                        match (step.instruction.operation(), registers.get(SCC).largest()) {
                            ("s_cbranch_scc0", Some(0)) => vec![target],
                            ("s_cbranch_scc1", Some(0)) => vec![next],
                            _ => vec![target, next],
                        },
                    );
                }
                _ => break,
            }
            address = next;
        }
        Some(Vec::new())
    }

    fn targets(&self, step: &Step, at: u64, registers: &Registers) -> Option<BTreeSet<u64>> {
        (is_computed_jump(step) && step.note != Note::Unknown).then_some(())?;
        let (instruction, direct) = (&step.instruction, step.instruction.branch_target(at));
        // A call that keeps to the convention stays one.
        let link = instruction.register(Field::Sdst).and_then(|it| variable::of(it, 0));
        let is_known = direct.is_some() || matches!(step.note, Note::Target(_));
        (link != Some(RETURN_ADDRESS) || self.routine.is_kernel && !is_known).then_some(())?;
        let [low, high] = [0, 1].map(|dword| registers.read(instruction, Field::Src0, dword));
        let place =
            |&low: &u32| at.wrapping_add_signed((low.wrapping_sub(at as u32) as i32).into());
        let targets: BTreeSet<u64> = match direct {
            Some(target) => [target].into(),
            None if low.is_address && high.is_address => low.values?.iter().map(place).collect(),
            None => return None,
        };
        targets.iter().all(|&it| self.routine.is_label(self.object, it)).then_some(targets)
    }

    /// `None` if an address escapes.
    fn step(&self, step: &Step, registers: &mut Registers) -> Option<()> {
        use Encoding::*;
        let instruction = &step.instruction;
        let written = || instruction.writes().flat_map(variable::all_of).filter(|&it| it < VGPR);
        if let Note::Address(address, half) = step.note {
            let is_label = self.routine.is_label(self.object, address);
            written().for_each(|it| registers.set(it, Content::any(is_label)));
            is_label.then(|| registers.write_address(instruction, address, half));
            return Some(());
        }
        let reads_any = instruction.operation().starts_with("s_movrel");
        let mut read = instruction.reads().flat_map(variable::all_of);
        let is_address = read.any(|it| registers.get(it).is_address);
        if reads_any || matches!(step.flow, Flow::Call(_)) {
            // A callee may read the first registers, and may keep or change any.
            let is_seen = |variable| reads_any || variable < RETURN_ADDRESS;
            registers.0.iter().all(|it| !it.1.is_address || !is_seen(*it.0)).then_some(())?;
            registers.0.values_mut().for_each(|it| *it = Content::any(it.is_address));
        }
        let is_arithmetic = matches!(instruction.encoding(), Sop1 | Sop2 | Sopk | Sopc)
            && matches!(step.flow, Flow::Next | Flow::Jump(_))
            && !instruction.operation().starts_with("s_set")
            && written().all(|it| it != EXEC);
        let is_jump = instruction.operation() == "s_setpc_b64";
        (!is_address || is_arithmetic || is_jump).then_some(())?;
        // Nor is a choice known that an address has made.
        let is_chosen = instruction.reads().any(|it| it.file == RegisterFile::Scc);
        let is_plain = step.note != Note::Unknown && !(is_chosen && registers.get(SCC).is_address);
        let results = [0, 1].map(|dword| registers.result(instruction, dword).filter(|_| is_plain));
        let cannot_carry = instruction.operation() == "s_addc_u32"
            && registers.read(instruction, Field::Src0, 0).is_high
            && instruction.operand(Field::Src1).and_then(Operand::constant) == Some(0);
        written().for_each(|it| registers.set(it, Content::any(is_address)));
        if cannot_carry && step.note != Note::Unknown {
            registers.set(SCC, Content::of([0], false));
        }
        let destination = instruction.register(Field::Sdst).into_iter().flat_map(variable::all_of);
        for (variable, result) in destination.zip(results).filter(|_| is_arithmetic) {
            result.into_iter().for_each(|it| registers.set(variable, Content { is_address, ..it }));
        }
        Some(())
    }
}
