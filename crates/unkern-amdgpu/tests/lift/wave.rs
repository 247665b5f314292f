//! Runs one wave of a lifted kernel on `unkern_ir::eval`.

use std::collections::BTreeMap;

use unkern_ir::eval::{self, Datum, Event, Machine, Trap};
use unkern_ir::{Bits, Def, Exit, FieldContent, Function, Module, Op, Query, Space, Symbol, Value};

/// What an undefined value or unwritten memory reads as, so that using it shows.
const JUNK: Bits = 0xa5a5_a5a5_a5a5_a5a5;
const TABLES: u64 = 0x7_0000_0000;
const SYMBOLS: u64 = 0x8_0000_0000;
const SPACING: u64 = 0x10_0000;
pub const GROUP_ID: [Bits; 3] = [2, 3, 5];
pub const LOCAL_APERTURE: Bits = 0x1_0000;
const PRIVATE_APERTURE: Bits = 0x2_0000;
const MAX_BLOCKS: u32 = 5_000;

/// A value in each lane.
type Lanes = Vec<Bits>;

pub struct Wave<'a> {
    module: &'a Module,
    function: &'a Function,
    /// The work-items, which are one row of one group.
    items: usize,
    lane: usize,
    blocks_run: u32,
    /// By space, by lane for private memory, and by address.
    pub memory: BTreeMap<(Space, usize, u64), u8>,
}

impl<'a> Wave<'a> {
    /// `arguments` has the bytes of each parameter.
    pub fn new(module: &'a Module, items: usize, arguments: &[Vec<u8>]) -> Self {
        let function = &module.functions[0];
        let mut wave =
            Self { module, function, items, lane: 0, blocks_run: 0, memory: BTreeMap::new() };
        for (index, table) in (0..).zip(&function.kernel.as_ref().unwrap().tables) {
            for field in &table.fields {
                let low_bytes = |bits: Bits| bits.to_le_bytes()[..field.size as usize].to_vec();
                let bytes = match field.content {
                    FieldContent::Parameter(index) => arguments[index as usize].clone(),
                    FieldContent::Query(what, axis) => low_bytes(wave.query(what, axis)),
                    FieldContent::Aperture(space) => low_bytes(wave.aperture(space)),
                    FieldContent::Constant(bits) => low_bytes(bits),
                    FieldContent::Unknown(_) => continue,
                };
                wave.fill(TABLES + index * SPACING + u64::from(field.offset), &bytes);
            }
        }
        for global in &module.globals {
            let start = wave.address_of(&global.name);
            wave.fill(start, &vec![0; global.size as usize]);
            wave.fill(start, &global.bytes);
            for link in &global.links {
                let target = wave.address_of(&link.target).wrapping_add_signed(link.addend);
                wave.fill(start + link.offset, &target.to_le_bytes());
            }
        }
        wave
    }

    /// Sets global memory.
    pub fn fill(&mut self, start: u64, bytes: &[u8]) {
        self.memory.extend((start..).zip(bytes).map(|(at, &byte)| ((Space::Global, 0, at), byte)));
    }

    fn address_of(&self, name: &str) -> u64 {
        let functions = self.module.functions.iter().map(|function| &function.name);
        let mut names = functions.chain(self.module.globals.iter().map(|global| &global.name));
        SYMBOLS + names.position(|known| known == name).unwrap() as u64 * SPACING
    }

    fn key(&self, space: Space, address: u64) -> (Space, usize, u64) {
        let low = address & 0xffff_ffff;
        match (space, Bits::from(address >> 32)) {
            (Space::Private, _) | (Space::Generic, PRIVATE_APERTURE) => {
                (Space::Private, self.lane, low)
            }
            (Space::Local, _) | (Space::Generic, LOCAL_APERTURE) => (Space::Local, 0, low),
            _ => (Space::Global, 0, address),
        }
    }

    pub fn run(&mut self) -> Result<(), Trap> {
        self.run_function(&self.module.functions[0], Vec::new()).map(drop)
    }

    fn run_function(
        &mut self,
        function: &'a Function,
        mut arguments: Vec<Lanes>,
    ) -> Result<Vec<Lanes>, Trap> {
        let size = function.wave_size.unwrap() as usize;
        let mut values = vec![Lanes::new(); function.value_count()];
        let get = |values: &[Lanes], list: &[Value]| -> Vec<Lanes> {
            let lanes = |&value: &Value| match function.def(value) {
                Def::Constant(bits) => vec![bits; size * function.ty(value).lanes()],
                Def::Undefined => vec![function.ty(value).wrap(JUNK); size],
                _ => values[value.as_u32() as usize].clone(),
            };
            list.iter().map(lanes).collect()
        };
        let mut block = &function.blocks[function.entry()];
        while self.blocks_run < MAX_BLOCKS {
            self.blocks_run += 1;
            block
                .params
                .iter()
                .zip(arguments)
                .for_each(|(to, new)| values[to.as_u32() as usize] = new);
            for inst in block.insts.iter().map(|&inst| &function.insts[inst]) {
                self.function = function;
                let results = self.run_op(inst, get(&values, &inst.args), size)?;
                inst.results
                    .iter()
                    .zip(results)
                    .for_each(|(to, new)| values[to.as_u32() as usize] = new);
            }
            let operands = get(&values, block.exit.operands());
            let edge = match &block.exit {
                Exit::Jump(edge) => edge,
                Exit::Branch(_, edges) => {
                    assert!(operands[0].iter().all(|&bit| bit == operands[0][0]), "lanes disagree");
                    &edges[usize::from(operands[0][0] == 0)]
                }
                Exit::Return(_) => return Ok(operands),
                Exit::Unreachable => return Err(Trap("unreachable".into())),
            };
            (block, arguments) = (&function.blocks[edge.target], get(&values, &edge.args));
        }
        Err(Trap("the kernel does not end".into()))
    }

    fn run_op(
        &mut self,
        inst: &unkern_ir::InstData,
        mut args: Vec<Lanes>,
        size: usize,
    ) -> Result<Vec<Lanes>, Trap> {
        if inst.op == Op::Call {
            let index = (args.remove(0)[0] as u64 - SYMBOLS) / SPACING;
            return self.run_function(&self.module.functions[index as usize], args);
        }
        let (types, result_types) =
            (self.function.types(&inst.args), self.function.types(&inst.results));
        let across: Vec<&[Bits]> = args.iter().map(Vec::as_slice).collect();
        // A vector has its first element in every lane, then its second, and so on.
        match inst.op {
            Op::Vector => return Ok(vec![args.concat()]),
            Op::Extract { index } => {
                return Ok(vec![args[0][index as usize * size..][..size].into()]);
            }
            op if result_types.first().is_some_and(|ty| ty.is_vector()) => {
                let element = |at| eval::in_lane(op, &types, &result_types, &across, at).unwrap();
                return Ok(vec![(0..result_types[0].lanes() * size).map(element).collect()]);
            }
            _ => {}
        }
        let mut results = vec![Lanes::new(); result_types.len()];
        for lane in 0..size {
            self.lane = lane;
            let own: Vec<Bits> = args.iter().map(|lanes| lanes[lane]).collect();
            let computed = if let Some(bits) =
                self.function.floats.scalar(inst.op, &types, &result_types, &own)
            {
                Datum::from_slice(&bits)
            } else if let Some(bits) = eval::in_lane(inst.op, &types, &result_types, &across, lane)
            {
                Datum::from_slice(&[bits])
            } else {
                let own: Vec<_> = own.chunks(1).collect();
                match eval::whole(inst.op, &types, &result_types, &own) {
                    Some(datum) => datum,
                    None => {
                        eval::on_machine(inst.op, &types, &result_types, &own, self).unwrap()?
                    }
                }
            };
            results.iter_mut().zip(computed).for_each(|(lanes, bits)| lanes.push(bits));
        }
        Ok(results)
    }
}

impl Machine for Wave<'_> {
    fn load(&mut self, space: Space, address: u64, bytes: u32) -> Result<Bits, Trap> {
        let byte = |offset| self.memory.get(&self.key(space, address.wrapping_add(offset)));
        let bytes = (0..bytes.into()).rev().map(|offset| *byte(offset).unwrap_or(&(JUNK as u8)));
        Ok(bytes.fold(0, |bits, byte| bits << 8 | Bits::from(byte)))
    }

    fn store(&mut self, space: Space, address: u64, bytes: u32, value: Bits) -> Result<(), Trap> {
        for (offset, byte) in (0..bytes.into()).zip(value.to_le_bytes()) {
            self.memory.insert(self.key(space, address.wrapping_add(offset)), byte);
        }
        Ok(())
    }

    fn query(&mut self, what: Query, axis: u32) -> Bits {
        let (size, id) = if axis == 0 { (self.items as Bits, self.lane as Bits) } else { (1, 0) };
        let group = GROUP_ID[axis as usize];
        match what {
            Query::LocalId => id,
            Query::GroupId => group,
            Query::LocalSize | Query::EnqueuedLocalSize => size,
            Query::NumGroups | Query::FullGroups => group + 1,
            Query::GlobalSize => (group + 1) * size,
            Query::GlobalOffset | Query::LeftOver => 0,
            Query::GlobalId => group * size + id,
            Query::WorkDim => 3,
        }
    }

    fn is_live(&mut self) -> bool {
        self.lane < self.items
    }

    fn aperture(&mut self, space: Space) -> Bits {
        if space == Space::Local { LOCAL_APERTURE } else { PRIVATE_APERTURE }
    }

    fn launch_table(&mut self, index: u32) -> Result<Bits, Trap> {
        Ok((TABLES + u64::from(index) * SPACING).into())
    }

    fn symbol_address(&mut self, name: Symbol) -> Result<Bits, Trap> {
        Ok(self.address_of(self.function.symbol(name)).into())
    }

    fn call(&mut self, _: Bits, _: &[&[Bits]]) -> Result<Datum, Trap> {
        unreachable!("a call is made by the whole wave")
    }

    fn opaque(&mut self, text: Symbol, when: bool, _: &[&[Bits]]) -> Result<Datum, Trap> {
        let trap = Trap(format!("opaque: {}", self.function.symbol(text)));
        if when { Err(trap) } else { Ok(Datum::new()) }
    }

    fn event(&mut self, event: Event) -> Result<(), Trap> {
        if event == Event::Trap { Err(Trap("trap".into())) } else { Ok(()) }
    }
}
