//! Reads and writes registers.
//!
//! A vector write is only `masked` once something can tell idle lanes from active ones: until then
//! the register is *unsettled*, and reads within a lane see the plain new value.

use unkern_ir::{Build, Emit, Op, Requirement, Space, Type, Value, Values, values_of};

use super::header::Table;
use super::lifter::Lifter;
use super::review::Question;
use super::variable::{self, EXEC, SCC, SGPR_COUNT, VCC, VGPR, Variable};
use crate::{Register, RegisterFile};

/// The longest array that compilers keep in registers.
const MAX_INDEXED: u32 = 32;

#[derive(Default)]
pub struct Registers {
    /// The current instruction's writes, and whether each reaches idle lanes too.
    staged: Vec<(Variable, Value, bool)>,
    /// Each unsettled register, with its value in active lanes and the address that wrote it.
    unsettled: Vec<(Variable, Value, u64)>,
    /// For each register that has not been read yet, the place of its first value.
    deferred: Vec<Option<(Table, u32)>>,
}

impl Lifter<'_> {
    /// The type of a lane mask.
    pub fn mask_type(&self) -> Type {
        Type::integer(self.target.wave_size())
    }

    pub fn vcc(&self) -> Register {
        Register::new(RegisterFile::Vcc, 0, (self.target.wave_size() / 32) as u8)
    }

    /// Sets a variable at once, in all lanes.
    pub fn assign(&mut self, variable: Variable, value: Value) {
        self.variables.write(self.block, variable, value);
    }

    /// Makes a register start with a dword of a table. Most are never read, so the load waits for that.
    pub fn defer(&mut self, variable: Variable, table: Table, offset: u32) {
        self.registers.deferred.resize(VGPR as usize, None);
        self.registers.deferred[variable as usize] = Some((table, offset));
    }

    #[cold]
    fn load_at_entry(&mut self, variable: Variable, table: Table, offset: u32) {
        let here = (self.block, self.address);
        (self.block, self.address) = (self.function.entry(), self.routine.code.start);
        let value = self.table_dword(table, offset);
        self.assign(variable, value);
        (self.block, self.address) = here;
    }

    fn stored(&mut self, variable: Variable) -> Value {
        let deferred = self.registers.deferred.get_mut(variable as usize);
        if let Some((table, offset)) = deferred.and_then(Option::take) {
            self.load_at_entry(variable, table, offset);
        }
        self.variables.read(&mut self.function, self.block, variable, variable::type_of(variable))
    }

    pub fn exec(&mut self) -> Value {
        self.stored(EXEC)
    }

    fn unsettled_index(&self, variable: Variable) -> Option<usize> {
        (variable >= VGPR).then_some(())?;
        self.registers.unsettled.iter().position(|entry| entry.0 == variable)
    }

    /// A variable's value, which is only right in active lanes.
    pub fn get(&mut self, variable: Variable) -> Value {
        match self.unsettled_index(variable) {
            Some(index) => self.registers.unsettled[index].1,
            None => self.stored(variable),
        }
    }

    /// A variable's value in all lanes.
    pub fn get_raw(&mut self, variable: Variable) -> Value {
        if let Some(index) = self.unsettled_index(variable) {
            let entry = self.registers.unsettled.remove(index);
            self.settle(entry);
        }
        self.stored(variable)
    }

    fn settle(&mut self, (variable, new, address): (Variable, Value, u64)) {
        let (active, old) = (self.exec(), self.stored(variable));
        let current = std::mem::replace(&mut self.address, address);
        let kept = self.masked(active, new, old);
        self.address = current;
        self.assign(variable, kept);
    }

    pub fn settle_all(&mut self) {
        let mut unsettled = std::mem::take(&mut self.registers.unsettled);
        unsettled.drain(..).for_each(|entry| self.settle(entry));
        self.registers.unsettled = unsettled;
    }

    /// Writes a variable when the instruction ends; a vector register only in active lanes.
    pub fn stage(&mut self, variable: Variable, value: Value) {
        self.registers.staged.push((variable, value, variable < VGPR));
    }

    pub fn stage_in_all_lanes(&mut self, variable: Variable, value: Value) {
        self.registers.staged.push((variable, value, true));
    }

    pub fn discard(&mut self) {
        self.registers.staged.clear();
    }

    pub fn commit(&mut self) {
        let mut exec = None;
        for index in 0..self.registers.staged.len() {
            let (variable, value, in_all_lanes) = self.registers.staged[index];
            let entry = (variable, value, self.address);
            match (self.unsettled_index(variable), in_all_lanes) {
                _ if variable == EXEC => exec = Some(value),
                (Some(index), false) => self.registers.unsettled[index] = entry,
                (None, false) => self.registers.unsettled.push(entry),
                (index, true) => {
                    index.map(|index| self.registers.unsettled.remove(index));
                    self.assign(variable, value);
                }
            }
        }
        self.discard();
        if let Some(exec) = exec {
            self.settle_all();
            self.assign(EXEC, exec);
        }
    }

    fn exec_mask(&mut self) -> Value {
        let active = self.exec();
        self.ballot(self.mask_type(), active)
    }

    pub fn is_vcc_zero(&mut self) -> Value {
        let mut mask = self.get(VCC);
        if self.target.wave_size() == 64 {
            let high = self.get(VCC + 1);
            mask = self.join(mask, high);
        }
        self.equals(mask, 0)
    }

    /// One dword of a register; with `raw`, as idle lanes have it too.
    pub fn read_dword(&mut self, register: Register, dword: u32, raw: bool) -> Option<Value> {
        use RegisterFile::*;
        let number = u32::from(register.first) + dword;
        let truth = match register.file {
            Null => return Some(self.word(0)),
            Exec if number * 32 < self.target.wave_size() => {
                let mask = self.exec_mask();
                return Some(self.piece(mask, Type::I32, number));
            }
            SharedBase | PrivateBase if register.dwords == 2 => {
                let space = if register.file == SharedBase { Space::Local } else { Space::Private };
                return Some(if dword == 0 { self.word(0) } else { self.aperture(space) });
            }
            FlatScratchBase if number == 0 => return Some(self.word(0)),
            FlatScratchBase if number == 1 => return Some(self.aperture(Space::Private)),
            Scc | Vccz | Execz if dword > 0 => return Some(self.word(0)),
            Scc => self.get(SCC),
            Vccz => self.is_vcc_zero(),
            Execz => {
                let active = self.exec();
                let any = self.any_lane(active);
                self.not(any)
            }
            _ => {
                let variable = variable::of(register, dword)?;
                return Some(if raw { self.get_raw(variable) } else { self.get(variable) });
            }
        };
        Some(self.zext(Type::I32, truth))
    }

    fn is_whole_exec(&self, register: Register) -> bool {
        register == Register { file: RegisterFile::Exec, ..self.vcc() }
    }

    /// A register of one or two dwords, as one integer.
    pub fn read(&mut self, register: Register) -> Option<Value> {
        if self.is_whole_exec(register) {
            return Some(self.exec_mask());
        }
        let low = self.read_dword(register, 0, false)?;
        match register.dwords {
            1 => Some(low),
            2 => self.read_dword(register, 1, false).map(|high| self.join(low, high)),
            _ => None,
        }
    }

    /// Writes an integer of the register's width.
    pub fn write(&mut self, register: Register, value: Value) -> Option<()> {
        (self.type_of(value).bits() == 32 * u32::from(register.dwords)).then_some(())?;
        if self.is_whole_exec(register) {
            let active = self.lane_bit(value);
            self.stage(EXEC, active);
            return Some(());
        }
        let dwords = self.dwords(value);
        self.write_dwords(register, &dwords)
    }

    /// Code may write the halves of `exec` one after the other. Then the second write needs no ballot.
    fn exec_half(&mut self, number: u16) -> Option<Value> {
        let active = self.exec();
        let mask = self.function.operands_of(Op::LaneBit, active).map(|args| args[0]);
        match mask.and_then(|mask| self.function.operands_of(Op::Join, mask)) {
            Some(halves) => Some(halves[usize::from(number)]),
            None => self.read_dword(Register::new(RegisterFile::Exec, number, 1), 0, false),
        }
    }

    pub fn write_dwords(&mut self, register: Register, values: &[Value]) -> Option<()> {
        (values.len() == usize::from(register.dwords)).then_some(())?;
        if register.file == RegisterFile::Exec && self.target.wave_size() == 64 {
            let mut half = |number: u16| match values.get(usize::from(number ^ register.first)) {
                Some(&value) => Some(value),
                None => self.exec_half(number),
            };
            let (low, high) = (half(0)?, half(1)?);
            let mask = self.join(low, high);
            return self.write(Register::new(RegisterFile::Exec, 0, 2), mask);
        }
        for (dword, &value) in (0..).zip(values).filter(|_| register.file != RegisterFile::Null) {
            let variable = variable::of(register, dword)?;
            let value = match variable {
                EXEC => self.lane_bit(value),
                SCC => self.differs(value, 0),
                _ => value,
            };
            self.stage(variable, value);
        }
        Some(())
    }

    /// The variables that an index can reach from one dword of a register, for a value of so
    /// many `dwords`.
    fn reachable(
        &mut self,
        register: Register,
        (dword, dwords): (u32, u32),
        index: Value,
    ) -> Option<std::ops::Range<Variable>> {
        let first = variable::of(register, dword)?;
        let end = match register.file {
            RegisterFile::Sgpr => SGPR_COUNT,
            RegisterFile::Vgpr => VGPR + self.program.vgpr_count(),
            _ => return None,
        };
        let room = end.checked_sub(first + dwords)?;
        let known = self.known(index).or(self.findings.largest_index.get(&self.address).copied());
        if let Some(largest) = known.filter(|&largest| largest <= room) {
            return Some(first..first + largest + dwords);
        }
        self.known(index).is_none().then_some(())?;
        let last = self.word(room);
        if !self.options.is_strict {
            let test = self.ult(index, last);
            self.questions.push((self.address, Question::Index(test)));
            if end > first + MAX_INDEXED {
                self.requires.insert(Requirement::IndicesInRange);
            }
            return Some(first..end.min(first + MAX_INDEXED));
        }
        let is_outside = self.ult(last, index);
        let active = if first < VGPR { self.boolean(true) } else { self.exec() };
        let (text, when) = ("an index beyond the wave's registers", self.and(active, is_outside));
        let text = self.function.intern_symbol(text);
        self.opaque(&[], text, when, &[]);
        Some(first..end)
    }

    pub fn read_indexed(&mut self, register: Register, dword: u32, index: Value) -> Option<Value> {
        let variables = self.reachable(register, (dword, 1), index)?;
        let mut chosen = self.get(variables.start);
        for (offset, variable) in (0..).zip(variables).skip(1) {
            let (is_meant, value) = (self.equals(index, offset), self.get(variable));
            chosen = self.select(is_meant, value, chosen);
        }
        Some(chosen)
    }

    pub fn write_indexed(
        &mut self,
        register: Register,
        values: &[Value],
        index: Value,
    ) -> Option<()> {
        let variables = self.reachable(register, (0, values.len() as u32), index)?;
        for (offset, variable) in (0..).zip(variables) {
            let mut kept = self.get(variable);
            for (dword, &value) in (0..=offset).zip(values) {
                let is_meant = self.equals(index, offset - dword);
                kept = self.select(is_meant, value, kept);
            }
            self.stage(variable, kept);
        }
        Some(())
    }

    /// Writes one lane, whether it is active or not.
    pub fn write_indexed_lane(
        &mut self,
        register: Register,
        index: Value,
        value: Value,
        lane: Value,
    ) -> Option<()> {
        for (offset, variable) in (0..).zip(self.reachable(register, (0, 1), index)?) {
            let (old, is_meant) = (self.get_raw(variable), self.equals(index, offset));
            let written = self.write_lane(old, value, lane);
            let kept = self.select(is_meant, written, old);
            self.stage_in_all_lanes(variable, kept);
        }
        Some(())
    }

    /// The dwords of a 32-bit or 64-bit integer.
    pub fn dwords(&mut self, value: Value) -> Values {
        let count = self.type_of(value).bits() / 32;
        match count {
            1 => values_of(&[self.piece(value, Type::I32, 0)]),
            _ => (0..count).map(|dword| self.piece(value, Type::I32, dword)).collect(),
        }
    }
}
