//! The registers that a kernel starts with.

use unkern_container::{Kernel, KernelDescriptor};
use unkern_ir::{Build, Emit, Query, Space, Type, Value};

use super::arithmetic::pointer;
use super::control::flat_scratch_half;
use super::facts::{Fact, Facts, Note};
use super::header::{self, Runtime, Table};
use super::lifter::Lifter;
use super::mode::Mode;
use super::routine::Step;
use super::variable::{self, EXEC, FLAT_SCRATCH, SGPR_COUNT, TTMP, VGPR, Variable, XNACK_MASK};
use crate::{Feature, Register, RegisterFile, Target};

/// Where `ttmp8` has the five bits of the wave's number.
const WAVE_ID_SHIFT: u32 = 25;

/// What the hardware puts in one scalar register.
#[derive(Clone, Copy)]
enum Initial {
    Scratch(u32),
    /// One dword of a table's address.
    Pointer(Table, u32),
    /// The dword at an offset in a table.
    Content(Table, u32),
    PrivateSize,
    GroupId(u32),
    WaveOffset,
}

fn initial_sgprs(descriptor: &KernelDescriptor, target: Target) -> Vec<(Variable, Initial)> {
    use Initial::*;
    let (user, system) = (descriptor.user_sgprs, descriptor.system_sgprs);
    let address = |table| [Pointer(table, 0), Pointer(table, 1)];
    let unknown = |what: Runtime, dword| Content(Table::Runtime, what.offset(dword));
    let user: [(bool, &[Initial]); 7] = [
        (user.private_segment_buffer, &[0, 1, 2, 3].map(Scratch)),
        (user.dispatch_ptr, &address(Table::Dispatch)),
        (user.queue_ptr, &address(Table::Queue)),
        (user.kernarg_segment_ptr, &address(Table::Arguments)),
        (user.dispatch_id, &[0, 1].map(|dword| unknown(Runtime::DispatchId, dword))),
        (user.flat_scratch_init, &[0, 1].map(|dword| unknown(Runtime::ScratchAddress, dword))),
        (user.private_segment_size, &[PrivateSize]),
    ];
    let user =
        user.iter().filter(|(is_on, _)| *is_on).flat_map(|(_, values)| values.iter().copied());
    let first = u32::from(descriptor.kernarg_preload_offset);
    let preloaded = (first..first + u32::from(descriptor.kernarg_preload_length))
        .filter(|_| target.has(Feature::KernargPreload))
        .map(|dword| Content(Table::Arguments, 4 * dword));
    let system = [
        (system.workgroup_id[0], GroupId(0)),
        (system.workgroup_id[1], GroupId(1)),
        (system.workgroup_id[2], GroupId(2)),
        (system.workgroup_info, unknown(Runtime::GroupInfo, 0)),
        (system.private_segment && !target.has(Feature::ArchitectedFlatScratch), WaveOffset),
    ];
    let system = system.into_iter().filter_map(|(is_on, value)| is_on.then_some(value));
    let count = match target.has(Feature::Gfx1250Instructions) {
        true => descriptor.rsrc[1] >> 1 & 63,
        false => Variable::from(descriptor.user_sgpr_count),
    };
    (0..count).zip(user.chain(preloaded)).chain((count..SGPR_COUNT).zip(system)).collect()
}

pub fn facts(kernel: &Kernel, target: Target) -> Facts {
    let fact = |(variable, initial)| match initial {
        Initial::Scratch(dword) => Some((variable, Fact::Scratch(dword))),
        Initial::WaveOffset => Some((variable, Fact::WaveOffset)),
        _ => None,
    };
    let known = initial_sgprs(&kernel.descriptor, target).into_iter().filter_map(fact);
    Facts::new(known, Mode::at_launch(&kernel.descriptor))
}

impl Lifter<'_> {
    pub fn enter_kernel(&mut self) {
        let kernel = self.program.kernel;
        header::describe(self.program.object, kernel, &mut self.function);
        let live = self.live();
        self.assign(EXEC, live);
        let mut address = None;
        for (variable, initial) in initial_sgprs(&kernel.descriptor, self.target) {
            let value = match initial {
                Initial::Pointer(table, 0) => {
                    let whole = *address.insert(self.table_address(table));
                    self.low(whole)
                }
                Initial::Pointer(table, _) => {
                    let whole = address.unwrap_or_else(|| self.table_address(table));
                    self.high(whole)
                }
                Initial::WaveOffset if self.starts_stack_at_wave_offset() => self.word(0),
                Initial::WaveOffset => {
                    self.defer(variable, Table::Runtime, Runtime::WaveOffset.offset(0));
                    continue;
                }
                Initial::Scratch(dword) => {
                    self.defer(variable, Table::Runtime, Runtime::ScratchDescriptor.offset(dword));
                    continue;
                }
                Initial::Content(table, offset) => {
                    self.defer(variable, table, offset);
                    continue;
                }
                Initial::PrivateSize => self.word(kernel.descriptor.private_segment_size),
                Initial::GroupId(axis) => self.id(Query::GroupId, axis),
            };
            self.assign(variable, value);
        }
        if self.target.has(Feature::ArchitectedFlatScratch) {
            self.defer_unknown(FLAT_SCRATCH, 0..2, Runtime::ScratchAddress);
        }
        if kernel.descriptor.user_sgprs.flat_scratch_init && self.moves_flat_scratch() {
            self.function.add_gap("it moves the base of its scratch memory");
        }
        self.defer_unknown(XNACK_MASK, 0..2, Runtime::ReplayMask);
        if self.target.has(Feature::ArchitectedSgprs) {
            self.architected_ids(&kernel.descriptor);
            self.defer_unknown(TTMP, (0..7).chain(10..16), Runtime::TrapRegisters);
        } else {
            self.defer_unknown(TTMP, 0..16, Runtime::TrapRegisters);
        }
        self.local_ids(kernel.descriptor.workitem_id_dimensions.into());
    }

    fn defer_unknown(&mut self, first: Variable, dwords: impl Iterator<Item = u32>, what: Runtime) {
        dwords.for_each(|dword| self.defer(first + dword, Table::Runtime, what.offset(dword)));
    }

    /// Before LLVM 11, the wave's offset was not added to the descriptor. It was the first stack
    /// pointer, and so the address at which private memory begins.
    fn starts_stack_at_wave_offset(&self) -> bool {
        let has = |note| {
            let mut steps = self.program.routines.iter().flat_map(|it| it.steps.iter());
            steps.any(|(_, step)| step.note == note)
        };
        has(Note::Scratch) && !has(Note::AddsWaveOffset) && !has(Note::ReadsWaveOffset)
    }

    /// The lifter takes a write of `flat_scratch` for its set-up, which holds for only one of each half.
    fn moves_flat_scratch(&self) -> bool {
        let is_base = |register: &Register| register.file == RegisterFile::FlatScratch;
        let mut written = Vec::new();
        let mut steps = self.program.routines.iter().flat_map(|it| it.steps.iter());
        steps.any(|(_, Step { instruction, .. })| {
            let before = written.len();
            written.extend(instruction.writes().filter(is_base).flat_map(variable::all_of));
            written.extend(flat_scratch_half(instruction).map(|half| FLAT_SCRATCH + half));
            written.len() > before
                && (instruction.reads().any(|it| is_base(&it))
                    || written.len() > 2
                    || written.len() == 2 && written[0] == written[1])
        })
    }

    fn architected_ids(&mut self, descriptor: &KernelDescriptor) {
        let x = self.id(Query::GroupId, 0);
        self.assign(TTMP + 9, x);
        let mut rest = self.id(Query::GroupId, 1);
        if descriptor.system_sgprs.workgroup_id[2] {
            let z = self.id(Query::GroupId, 2);
            let z = self.shl_by(z, 16);
            let y = self.and_with(rest, 0xffff);
            rest = self.or(y, z);
        }
        self.assign(TTMP + 7, rest);
        if self.program.names_scalar(TTMP + 8) {
            let packet = self.table_dword(Table::Runtime, Runtime::TrapRegisters.offset(8));
            let (packet, wave) = (self.and_with(packet, !(31 << WAVE_ID_SHIFT)), self.wave_id());
            let wave = self.shl_by(wave, WAVE_ID_SHIFT);
            let both = self.or(packet, wave);
            self.assign(TTMP + 8, both);
        }
    }

    /// The wave's number in its group.
    fn wave_id(&mut self) -> Value {
        let mut place = self.id(Query::LocalId, 2);
        for axis in [1, 0] {
            let (size, id) = (self.id(Query::LocalSize, axis), self.id(Query::LocalId, axis));
            let below = self.mul(place, size);
            place = self.add(below, id);
        }
        let (wave, live) =
            (self.shr_by(false, place, self.target.wave_size().ilog2()), self.exec());
        self.read_first_lane(wave, live)
    }

    fn local_ids(&mut self, dimensions: u32) {
        let mut first = self.id(Query::LocalId, 0);
        for axis in 1..dimensions {
            let id = self.id(Query::LocalId, axis);
            if self.target.has(Feature::PackedWorkItemIds) {
                let shifted = self.shl_by(id, 10 * axis);
                first = self.or(first, shifted);
            } else {
                self.assign(VGPR + axis, id);
            }
        }
        self.assign(VGPR, first);
    }

    fn id(&mut self, what: Query, axis: u32) -> Value {
        let id = self.query(what, axis);
        self.low(id)
    }

    fn table_address(&mut self, table: Table) -> Value {
        let table = self.launch_table(pointer(Space::Constant), table as u32);
        self.ptr_to_int(table)
    }

    pub fn table_dword(&mut self, table: Table, offset: u32) -> Value {
        let address = self.table_address(table);
        let place = self.pointer_at(Space::Constant, address, offset.into());
        self.load(Type::I32, place)
    }
}
