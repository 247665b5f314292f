//! Branches, calls, addresses, and the scalar instructions that steer the machine.

use unkern_ir::{Build, Edge, Emit, Exit, Function, Op, Space, Symbol, Type, Value};

use super::arithmetic::pointer;
use super::facts::{Half, Note};
use super::lifter::Lifter;
use super::mode::Mode;
use super::program::Referent;
use super::routine::{Flow, Step};
use super::variable::{self, M0, SCC};
use crate::{Feature, Field, Generation, Instruction};

/// Numbers of hardware registers.
pub const MODE: u32 = 1;
const MEMORY_BASES: u32 = 15;
const FLAT_SCRATCH: [u32; 2] = [20, 21];
/// From gfx12 on. It says who keeps track of hazards.
const SCHEDULING_MODE: u32 = 26;
/// Fields on gfx125x: how accesses are repeated after a page fault, and the number of the group's
/// cluster, which is zero in a launch without clusters.
const REPLAY_MODE: (u32, u32, u32) = (MODE, 25, 1);
const CLUSTER_ID: (u32, u32, u32) = (28, 6, 4);
const DEALLOCATE_MESSAGE: i64 = 3;

/// The register, offset and width that `s_getreg_b32` or `s_setreg_b32` names.
pub fn hardware_field(instruction: &Instruction) -> Option<(u32, u32, u32)> {
    let bits = instruction.immediate(Field::Simm16)? as u32;
    Some((bits & 63, bits >> 6 & 31, (bits >> 11 & 31) + 1))
}

/// The half of `flat_scratch` that an instruction sets as a hardware register.
pub fn flat_scratch_half(instruction: &Instruction) -> Option<u32> {
    let may_set = instruction.target().generation() >= Generation::Gfx10
        && instruction.operation().starts_with("s_setreg");
    let (register, ..) = may_set.then(|| hardware_field(instruction))??;
    FLAT_SCRATCH.contains(&register).then(|| register - FLAT_SCRATCH[0])
}

/// That wakes a host which sleeps. The one that unkern models does not, so the op is never reached.
pub fn interrupts_host(function: &Function) -> bool {
    let is_interrupt = |op| match op {
        Op::Opaque { text } => function.symbol(text) == "s_sendmsg sendmsg(MSG_INTERRUPT)",
        _ => false,
    };
    function.may_have(Op::Opaque { text: Symbol::ANY })
        && function.insts.values().any(|it| is_interrupt(it.op))
}

impl Lifter<'_> {
    pub fn lift_exit(&mut self, step: &Step, next: u64) -> Exit {
        match step.flow {
            Flow::Jump(target) => return Exit::Jump(self.edge(target)),
            Flow::Branch(target) => return self.branch(&step.instruction, target, next),
            Flow::Return => return self.leave(),
            Flow::TailCall(target) if let Some(callee) = self.address_value(target) => {
                self.call_with_registers(callee);
                return self.leave();
            }
            Flow::Dispatch if let Some(exit) = self.dispatch(&step.instruction, next) => {
                return exit;
            }
            Flow::Trap => self.trap(),
            Flow::Lost if let Some(exit) = self.jump_by_table() => return exit,
            _ => drop(self.lift_opaque(&step.instruction, &[])),
        }
        Exit::Unreachable
    }

    fn branch(&mut self, instruction: &Instruction, target: u64, next: u64) -> Exit {
        let (condition, is_taken) = match instruction.operation() {
            name @ ("s_cbranch_scc0" | "s_cbranch_scc1") => (self.get(SCC), name.ends_with('1')),
            name @ ("s_cbranch_vccz" | "s_cbranch_vccnz") => {
                (self.is_vcc_zero(), !name.ends_with("nz"))
            }
            name @ ("s_cbranch_execz" | "s_cbranch_execnz") => {
                let active = self.exec();
                (self.any_lane(active), name.ends_with("nz"))
            }
            _ => (self.lift_opaque(instruction, &[Type::BOOL])[0], true),
        };
        let ways = if is_taken { [target, next] } else { [next, target] };
        Exit::Branch(condition, ways.map(|address| self.edge(address)))
    }

    fn jump_by_table(&mut self) -> Option<Exit> {
        let table = self.routine.tables.get(&self.address)?;
        let cases = Vec::from_iter((0..).zip(table.targets.iter().copied()));
        self.switch(*self.indices.get(&table.bound)?, &cases)
    }

    /// A jump or a call to a label, whose address is its place in the image.
    fn dispatch(&mut self, instruction: &Instruction, next: u64) -> Option<Exit> {
        let targets = &self.routine.jumps[&self.address];
        let cases = Vec::from_iter(targets.iter().map(|&target| (target as i64, target)));
        let low = match instruction.register(Field::Src0) {
            Some(register) => self.read_dword(register, 0, false)?,
            None => self.word(0),
        };
        if let Some(link) = instruction.register(Field::Sdst) {
            let address = self.constant(Type::I64, next.into());
            self.write(link, address)?;
            self.commit();
        }
        self.switch(low, &cases)
    }

    /// Tests a number against each of the values that it can have, which come with their targets.
    fn switch(&mut self, number: Value, cases: &[(i64, u64)]) -> Option<Exit> {
        let (&(_, last), others) = cases.split_last()?;
        for &(value, target) in others.iter().filter(|case| case.1 != last) {
            let (is_meant, rest) = (self.equals(number, value), self.function.add_block());
            self.end_block(Exit::Branch(is_meant, [self.edge(target), Edge::to(rest)]));
            self.block = rest;
        }
        Some(Exit::Jump(self.edge(last)))
    }

    /// Functions are lifted for the mode that the kernel starts with.
    fn check_mode(&mut self) {
        let launch = Mode::at_launch(&self.program.kernel.descriptor);
        if !self.mode.rounds_as(launch) {
            self.function.add_gap("a change of rounding lasts across a call or a return");
        }
        if self.mode.saturates() != launch.saturates() || self.mode.may_skip() {
            self.function.add_gap("a change of the mode lasts across a call or a return");
        }
        if !self.mode.flushes_as(launch) {
            self.function.add_gap("a change of the denormal mode lasts across a call or a return");
        }
    }

    fn leave(&mut self) -> Exit {
        Exit::Return(if self.routine.is_kernel { Vec::new() } else { self.passed_registers() })
    }

    fn passed_registers(&mut self) -> Vec<Value> {
        self.check_mode();
        self.settle_all();
        self.program.convention.iter().map(|&variable| self.get(variable)).collect()
    }

    pub fn lift_call(&mut self, step: &Step, target: Option<u64>) {
        let lifted = self.call_instruction(step, target);
        self.conclude(&step.instruction, lifted);
    }

    fn call_instruction(&mut self, step: &Step, target: Option<u64>) -> Option<()> {
        let callee = match target {
            Some(target) => self.address_value(target)?,
            // Without a function in the module, there is nothing that the call could mean.
            None if step.note != Note::Plain || self.program.routines.len() == 1 => return None,
            None => self.read(step.instruction.register(Field::Src0)?)?,
        };
        let link = step.instruction.register(Field::Sdst).and_then(|it| variable::of(it, 0));
        let conduct = target.and_then(|target| self.program.conduct.get(&target));
        if let Some(breach) = conduct.and_then(|conduct| conduct.breach(step, link)) {
            self.function.add_gap(breach);
        }
        let unknown = self.undefined(Type::I32);
        self.write_dwords(step.instruction.register(Field::Sdst)?, &[unknown; 2])?;
        self.commit();
        self.call_with_registers(callee);
        Some(())
    }

    fn call_with_registers(&mut self, callee: Value) {
        let arguments = self.passed_registers();
        let results = self.call(&self.function.types(&arguments), callee, &arguments);
        for (&variable, value) in self.program.convention.iter().zip(results) {
            self.assign(variable, value);
        }
        let unknown = self.undefined(variable::type_of(SCC));
        self.assign(SCC, unknown);
    }

    fn address_value(&mut self, address: u64) -> Option<Value> {
        Some(match self.program.referent(address)? {
            Referent::Function(name) => {
                let name = self.function.intern_symbol(name);
                self.function_address(name)
            }
            Referent::Data(data, distance) => {
                let name = self.function.intern_symbol(&data.name);
                let start = self.global_address(pointer(self.program.space(data)), name);
                let start = self.ptr_to_int(start);
                self.plus(start, distance)
            }
        })
    }

    /// An instruction that is known to compute an address in the image.
    pub fn lift_address(
        &mut self,
        instruction: &Instruction,
        address: u64,
        half: Option<Half>,
    ) -> Option<()> {
        let destination = instruction.register(Field::Sdst)?;
        if instruction.writes().flat_map(variable::all_of).any(|variable| variable == SCC) {
            let unknown = self.undefined(Type::BOOL);
            self.stage(SCC, unknown);
        }
        let is_number =
            !self.routine.jumps.is_empty() && self.routine.is_label(self.program.object, address);
        if !is_number && self.program.is_transient(self.routine, address) {
            let unknown = [self.undefined(Type::I32); 2];
            return self.write_dwords(destination, unknown.get(..destination.dwords.into())?);
        }
        let whole = match is_number {
            true => self.constant(Type::I64, address.into()),
            false => self.address_value(address)?,
        };
        let value = half.map_or(whole, |half| self.piece(whole, Type::I32, half as u32));
        self.write(destination, value)
    }

    pub fn is_gfx1250(&self) -> bool {
        self.target.has(Feature::Gfx1250Instructions)
    }

    /// Hints, barriers and hardware registers.
    pub fn special(&mut self, instruction: &Instruction) -> Option<()> {
        let number = |field| {
            let constant = || Some(instruction.operand(field)?.constant()? as i64);
            instruction.immediate(field).or_else(constant)
        };
        let is_group_barrier = |field| number(field).is_some_and(|id| id as i16 == -1);
        match instruction.operation() {
            "s_nop"
            | "s_delay_alu"
            | "s_clause"
            | "s_setprio"
            | "s_setprio_inc_wg"
            | "s_set_vgpr_msb"
            | "s_monitor_sleep"
            | "s_sleep"
            | "s_sleep_var"
            | "s_wakeup"
            | "s_inst_prefetch"
            | "s_set_inst_prefetch_distance"
            | "s_icache_inv"
            | "s_incperflevel"
            | "s_decperflevel"
            | "s_ttracedata"
            | "s_ttracedata_imm"
            | "s_version"
            | "s_denorm_mode"
            | "s_round_mode"
            | "s_singleuse_vdst"
            | "s_set_gpr_idx_off" => {}
            name if name.starts_with("s_wait") => {}
            "s_sendmsg"
                if self.target.generation() >= Generation::Gfx11
                    && number(Field::Simm16) == Some(DEALLOCATE_MESSAGE) => {}
            "s_barrier" => self.barrier(),
            "s_barrier_signal" | "s_barrier_signal_imm" if is_group_barrier(Field::Src0) => {}
            "s_barrier_wait" if is_group_barrier(Field::Simm16) => self.barrier(),
            "s_setreg_b32" | "s_setreg_imm32_b32" => {
                let (register, offset, width) = hardware_field(instruction)?;
                let sets_floats =
                    Mode::float_bits((register, offset, width), self.target.generation()).is_some();
                let sets_scratch = flat_scratch_half(instruction).is_some();
                let is_hint = register == SCHEDULING_MODE
                    && self.target.generation() >= Generation::Gfx12
                    || (register, offset, width) == REPLAY_MODE && self.is_gfx1250();
                (sets_floats || sets_scratch || is_hint).then_some(())?;
            }
            "s_setvskip" => self.set_skipping(instruction)?,
            "s_getreg_b32" => {
                let value = self.hardware_register(instruction)?;
                self.write(instruction.register(Field::Sdst)?, value)?;
            }
            name @ ("s_set_gpr_idx_on" | "s_set_gpr_idx_idx") => {
                let (index, old) = (self.source(instruction, 0, Type::I32)?, self.get(M0));
                let index = self.and_with(index, 0xff);
                let mut rest = self.and_with(old, !0xff);
                if name == "s_set_gpr_idx_on" {
                    let mode = self.word((number(Field::Src1)? as u32 & 15) << 12);
                    let kept = self.and_with(old, !0xf0ff);
                    rest = self.or(kept, mode);
                }
                let m0 = self.or(rest, index);
                self.stage(M0, m0);
            }
            _ => return None,
        }
        Some(())
    }

    fn hardware_register(&mut self, instruction: &Instruction) -> Option<Value> {
        let has_bases = (Generation::Gfx9..=Generation::Gfx11).contains(&self.target.generation());
        match hardware_field(instruction)? {
            (MEMORY_BASES, offset @ (0 | 16), 16) if has_bases => {
                let aperture =
                    self.aperture(if offset == 0 { Space::Private } else { Space::Local });
                Some(self.shr_by(false, aperture, 16))
            }
            CLUSTER_ID if self.is_gfx1250() => Some(self.word(0)),
            field => self.mode.field(field, self.target.generation()).map(|bits| self.word(bits)),
        }
    }
}
