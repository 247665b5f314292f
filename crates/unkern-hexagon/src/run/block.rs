//! Lifts the packets up to the next jump, as a function from registers to registers.

use unkern_ir::{Build, Exit, Function, Space, Type};

use crate::register::{LR, control};
use crate::semantics::code::{Code, Term};
use crate::semantics::{self, Body, Buffer, Cell, Event, Host, Settings, Terms};
use crate::{Flow, Instruction, Packet};

/// The registers beyond the cells: where to go on, and 1 more than the number of a trap.
pub(super) const NEXT: usize = Cell::COUNT;
pub(super) const TRAP: usize = Cell::COUNT + 1;
/// Vector registers lie in memory that no 32-bit address reaches, even with a vector's length added.
pub(super) const VECTORS: u64 = (1 << 32) + 4096;
pub(super) const VECTOR_STRIDE: u64 = 128;

pub(super) struct Block {
    pub function: Function,
    pub reads: Vec<u8>,
    pub writes: Vec<u8>,
    pub has_floats: bool,
    pub reads_status: bool,
}

struct State<'c> {
    code: &'c Code,
    settings: Settings,
    cells: [Option<Term<'c>>; Cell::COUNT],
    reads: Vec<u8>,
    writes: Vec<u8>,
    events: Vec<Event>,
}

impl<'c> Host<'c> for State<'c> {
    fn read(&mut self, cell: Cell) -> Option<Term<'c>> {
        let index = usize::from(cell.0);
        if self.cells[index].is_none() {
            if let Some(whole) = cell.whole_predicate() {
                return Some(self.read(whole)?.has(1));
            }
            self.reads.push(cell.0);
            self.cells[index] = Some(self.code.parameter(cell.ty()));
        }
        self.cells[index]
    }

    fn write(&mut self, cell: Cell, value: Term<'c>) {
        self.cells[usize::from(cell.0)] = Some(value);
        if cell.whole_predicate().is_none() && !self.writes.contains(&cell.0) {
            self.writes.push(cell.0);
        }
    }

    fn immediate(&mut self, _: &Instruction, value: u32, _: bool) -> Term<'c> {
        self.code.word(value)
    }

    fn buffer(&mut self, buffer: Buffer) -> Term<'c> {
        let address = VECTORS + VECTOR_STRIDE * buffer.index() as u64;
        self.code.constant(Type::pointer(Space::Private, 64), address as i64)
    }

    fn helper(
        &mut self,
        _: &dyn Fn() -> String,
        arguments: &[Term<'c>],
        body: Body,
    ) -> Option<(Terms<'c>, Option<Term<'c>>)> {
        body(self.code, arguments)
    }

    fn note(&mut self, event: Event) {
        self.events.push(event);
    }

    fn settings(&self) -> Settings {
        self.settings
    }
}

impl<'c> State<'c> {
    fn held(&mut self, cell: Cell) -> Term<'c> {
        self.read(cell).expect("a machine has every cell")
    }

    /// Lifts a packet. Gives where to go on and the trap, unless that is plainly the next packet.
    fn packet(&mut self, packet: &Packet) -> Option<[Term<'c>; 2]> {
        let code = self.code;
        code.builder().origin = unkern_ir::Origin::Address(packet.address.into());
        code.builder().mark();
        let transfers = semantics::lift_packet(code, self, packet);
        let (mut next, mut trap, mut is_open) =
            (code.word(packet.end()), code.word(0), code.truth(true));
        for transfer in &transfers {
            let is_taken = transfer.when.map_or(is_open, |when| when & is_open);
            match transfer.flow {
                Flow::Trap => trap = transfer.target + 1,
                _ => next = is_taken.select(transfer.target, next),
            }
            if matches!(transfer.flow, Flow::Call | Flow::IndirectCall) {
                let link = is_taken.select(code.word(packet.end()), self.held(Cell::general(LR)));
                self.write(Cell::general(LR), link);
            }
            is_open = is_open & !is_taken;
        }
        if packet.ends_loop[0] {
            semantics::count_down_prologue(self, packet);
        }
        for first in [0, 2].into_iter().zip(packet.ends_loop).filter_map(|it| it.1.then_some(it.0))
        {
            let counter = Cell::control(control::LC0 + first);
            let (start, count) =
                (self.held(Cell::control(control::SA0 + first)), self.held(counter));
            let repeats = count.above(1) & is_open;
            self.write(counter, count - repeats.zx(32));
            (next, is_open) = (repeats.select(start, next), is_open & !repeats);
        }
        // The rounding mode is looked at between blocks.
        let is_last = !transfers.is_empty()
            || packet.ends_loop != [false; 2]
            || self.events.contains(&Event::WritesStatus);
        is_last.then_some([next, trap])
    }
}

/// Takes packets from `fetch` until one may jump or there is none. `None` if there is no first.
pub(super) fn lift(
    mut address: u32,
    settings: Settings,
    mut fetch: impl FnMut(u32) -> Option<Packet>,
) -> Option<Block> {
    const MAX_PACKETS: usize = 48;
    let code = Code::new("block");
    let (reads, writes, events) = Default::default();
    let mut state =
        State { code: &code, settings, cells: [None; Cell::COUNT], reads, writes, events };
    let mut end = None;
    for index in 0..MAX_PACKETS {
        let Some(packet) = fetch(address) else {
            (index > 0).then_some(())?;
            break;
        };
        (end, address) = (state.packet(&packet), packet.end());
        if end.is_some() {
            break;
        }
    }
    let State { cells, reads, mut writes, events, .. } = state;
    let results = writes.iter().filter_map(|&cell| cells[usize::from(cell)]);
    let results = results.chain(end.unwrap_or([code.word(address), code.word(0)]));
    code.exit(Exit::Return(results.map(|it| it.value).collect()));
    writes.extend([NEXT as u8, TRAP as u8]);
    let (has_floats, reads_status) =
        (events.contains(&Event::Floats), events.contains(&Event::ReadsStatus));
    Some(Block { function: code.finish(), reads, writes, has_floats, reads_status })
}
