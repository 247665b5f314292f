//! Lifts the packets of one function, with its registers as values. Its stack is still one number.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rustc_hash::FxHashMap;
use unkern_ir::ssa::Variables;
use unkern_ir::{Block, Build, Edge, Exit, Function, Inst, Linkage, Op, Type, Value};

use unkern_passes::recover::{CallSite, Environment, Places};

use super::Whole;
use super::abi::Cells;
use super::data::Target;
use super::flow::Body;
use super::mention::Mention;
use crate::image::Reference;
use crate::register::{FP, SP, control};
use crate::semantics::code::{Code, POINTER, Term};
use crate::semantics::{self, Buffer, Cell, Event, Host, Settings, Terms};
use crate::{Class, Image, Instruction, Packet, Register, validity};

/// The global that holds `usr`, in a file that reads or writes that.
pub(super) const STATUS: &str = "hexagon_usr";

/// What the lifting of all functions shares.
pub(super) struct Scene<'a> {
    pub image: &'a Image<'a>,
    pub settings: Settings,
    /// The operations that have names of their own. `None` for one without semantics.
    pub helpers: Mutex<BTreeMap<String, Option<Function>>>,
}

impl<'a> Scene<'a> {
    pub fn new(image: &'a Image<'a>, settings: Settings) -> Self {
        Self { image, settings, helpers: Mutex::default() }
    }
}

pub(super) struct Lifted {
    pub function: Function,
    /// The stack pointer at the entry.
    pub stack: Value,
    pub sites: Vec<CallSite>,
    pub notes: Notes,
}

impl Lifted {
    pub fn places(&self, environment: &dyn Environment) -> Places {
        let addresses = self.notes.addresses.iter().map(|it| (*it.0, it.1.address));
        Places::of(&self.function, self.stack, addresses, environment)
    }
}

#[derive(Default)]
pub(super) struct Notes {
    pub addresses: FxHashMap<Value, Mention>,
    /// For each jump through a register, its packet and an op from its target to its case.
    pub jumps: Vec<(u32, Inst)>,
    /// For each end of a hardware loop, an op on the register with its start, and what that must hold.
    pub loops: Vec<(Inst, u32)>,
    pub events: Vec<Event>,
}

pub(super) struct State<'c> {
    pub code: &'c Code,
    pub scene: &'c Scene<'c>,
    pub body: &'c Body,
    /// The rest of the file and this function's index in it, once all functions are found.
    pub whole: Option<(&'c Whole<'c>, usize)>,
    /// Whether it is still open which functions take arguments from the stack.
    pub is_surveying: bool,
    pub lifted: Lifted,
    /// The cells that may hold something here.
    pub defined: Cells,
    variables: Variables,
    pub blocks: Vec<Block>,
    /// For each node that starts a hardware loop which is tested at its top, the block after that loop.
    pub loop_ends: FxHashMap<usize, Block>,
    /// The registers in which the packet puts an address on the stack.
    taking: Cells,
    /// The stack pointer as it was last read, and the arrays that were cut from it.
    stack: Option<Value>,
    arrays: FxHashMap<Value, Term<'c>>,
}

pub(super) fn buffer_name(buffer: Buffer) -> String {
    match buffer {
        Buffer::Vector(number) => format!("hvx_v{number}"),
        Buffer::Predicate(number) => format!("hvx_q{number}"),
        Buffer::Spare(number) => format!("hvx_next{number}"),
    }
}

fn cell_name(cell: Cell) -> String {
    let (class, number) = match cell.0 {
        ..32 => (Class::General, cell.0),
        32..40 => (Class::Predicate, cell.0 % 4),
        40..72 => (Class::Control, cell.0 - 40),
        _ => return "the lock".to_owned(),
    };
    Register { class, number }.to_string()
}

/// The text of the op that stands for a register in which the function has put nothing.
pub(super) const UNSET: &str = "the unset register ";

pub(super) fn lift<'a>(
    scene: &'a Scene<'a>,
    body: &'a Body,
    whole: Option<(&'a Whole<'a>, usize)>,
    is_surveying: bool,
) -> Lifted {
    let code = Code::new("");
    let stack = unknown(&code, Type::I32, "the stack pointer");
    let (sites, notes) = Default::default();
    let function = Function::new("");
    let mut state = State {
        code: &code,
        scene,
        body,
        whole,
        is_surveying,
        lifted: Lifted { function, stack: stack.value, sites, notes },
        defined: 0,
        variables: Variables::default(),
        blocks: body.nodes.iter().map(|_| code.add_block()).collect(),
        loop_ends: FxHashMap::default(),
        taking: 0,
        stack: None,
        arrays: FxHashMap::default(),
    };
    state.set(Cell::general(SP), stack);
    state.enter();
    code.builder().origin = unkern_ir::Origin::Address(body.nodes[0].start.into());
    code.exit(Exit::Jump(Edge::to(state.blocks[0])));
    state.nodes();
    if body.habits.sets_link {
        state.gap("it sets its own return address");
    }
    let State { mut lifted, variables, .. } = state;
    lifted.function = code.finish();
    variables.finish(&mut lifted.function);
    lifted
}

fn unknown<'c>(code: &'c Code, ty: Type, what: &str) -> Term<'c> {
    code.make(|it| {
        let what = it.function.intern_symbol(what);
        it.unknown(ty, what)
    })
}

impl<'c> Host<'c> for State<'c> {
    fn read(&mut self, cell: Cell) -> Option<Term<'c>> {
        let code = self.code;
        Some(match cell {
            Cell::PROLOGUE if !self.body.habits.has_pipelined_loop => code.word(0),
            Cell::PROLOGUE | Cell::LOCK | Cell::LOCKED_VALUE => self.held(cell),
            _ if cell == Cell::control(control::FRAMEKEY) => code.word(0),
            _ if cell == Cell::control(control::USR) => self.global(STATUS).load(32, None),
            _ if cell == Cell::control(control::GP)
                && let Some(base) = self.scene.image.small_data =>
            {
                code.word(base)
            }
            _ if self.defined >> cell.0 & 1 == 0 => {
                unknown(code, cell.ty(), &format!("{UNSET}{}", cell_name(cell)))
            }
            _ => {
                let value = self.held(cell);
                self.stack = if cell == Cell::general(SP) { Some(value.value) } else { self.stack };
                value
            }
        })
    }

    fn write(&mut self, cell: Cell, mut value: Term<'c>) {
        if cell == Cell::control(control::USR) {
            return self.global(STATUS).store(value, None);
        } else if self.body.habits.moves_stack {
            value = self.array(value).unwrap_or(value);
        }
        if self.taking >> cell.0 & 1 != 0 {
            value = value.pointer().convert(Op::PtrToInt, Type::I32);
        }
        self.set(cell, value);
    }

    fn immediate(&mut self, instruction: &Instruction, value: u32, is_relative: bool) -> Term<'c> {
        match self.scene.image.mention(instruction, value, is_relative) {
            Some(mention) => self.address(mention),
            None => self.code.word(value),
        }
    }

    fn half_of_address(&mut self, instruction: &Instruction) -> Option<Term<'c>> {
        let &Reference::Half(address, symbol) =
            self.scene.image.references.get(&instruction.address)?
        else {
            return None;
        };
        Some(self.address(Mention::of(address, symbol)))
    }

    fn buffer(&mut self, buffer: Buffer) -> Term<'c> {
        self.global(&buffer_name(buffer))
    }

    fn helper(
        &mut self,
        name: &dyn Fn() -> String,
        arguments: &[Term<'c>],
        body: semantics::Body,
    ) -> Option<(Terms<'c>, Option<Term<'c>>)> {
        let (name, code) = (name(), self.code);
        let returns = {
            let mut helpers = self.scene.helpers.lock().unwrap_or_else(|it| it.into_inner());
            let has_status = self.whole.is_some_and(|it| it.0.has_status);
            let build = |name: &String| build_helper(name, arguments, body, has_status);
            helpers.entry(name.clone()).or_insert_with_key(build).as_ref()?.returns.clone()
        };
        let values: Vec<Value> = arguments.iter().map(|it| it.value).collect();
        let address = self.function_address(&name).value;
        let results = code.builder().call(&returns, address, &values);
        Some((results.into_iter().map(|it| code.term(it)).collect(), None))
    }

    fn note(&mut self, event: Event) {
        if !self.lifted.notes.events.contains(&event) {
            self.lifted.notes.events.push(event);
        }
    }

    fn settings(&self) -> Settings {
        // NaNs get their bits later, where the code looks at them.
        Settings { exact: false, ..self.scene.settings }
    }
}

fn global<'c>(code: &'c Code, name: &str) -> Term<'c> {
    code.make(|it| {
        let name = it.function.intern_symbol(name);
        it.global_address(POINTER, name)
    })
}

fn build_helper(
    name: &str,
    arguments: &[Term],
    body: semantics::Body,
    has_status: bool,
) -> Option<Function> {
    let code = Code::new(name);
    let parameters: Terms = arguments.iter().map(|it| code.parameter(it.ty())).collect();
    let (results, overflow) = body(&code, &parameters)?;
    if let Some(overflow) = overflow.filter(|_| has_status) {
        let status = global(&code, STATUS);
        status.store(status.load(32, None) | overflow.zx(32), None);
    }
    let returns = results.iter().map(|it| it.ty()).collect();
    code.exit(Exit::Return(results.iter().map(|it| it.value).collect()));
    let mut function = code.finish();
    (function.returns, function.linkage, function.is_aligned) = (returns, Linkage::Internal, true);
    let params = function.params().to_vec();
    for (param, letter) in params.into_iter().zip('a'..) {
        let name = function.intern_symbol(&letter.to_string());
        function.suggest_name(param, name);
    }
    Some(function)
}

impl<'c> State<'c> {
    pub fn gap(&self, reason: impl Into<String>) {
        self.code.builder().function.add_gap(reason);
    }

    /// A cell's value. It is undefined where nothing has been put in it.
    pub fn held(&mut self, cell: Cell) -> Term<'c> {
        let code = self.code;
        code.make(|it| {
            let block = it.block();
            self.variables.read(&mut it.function, block, cell.0.into(), cell.ty())
        })
    }

    pub fn set(&mut self, cell: Cell, value: Term<'c>) {
        self.defined |= 1 << cell.0;
        self.variables.write(self.code.builder().block(), cell.0.into(), value.value);
    }

    fn global(&self, name: &str) -> Term<'c> {
        global(self.code, name)
    }

    pub fn function_address(&self, name: &str) -> Term<'c> {
        self.code.make(|it| {
            let name = it.function.intern_symbol(name);
            it.function_address(name)
        })
    }

    fn address(&mut self, mention: Mention) -> Term<'c> {
        let has_labels = self.body.switches.values().any(|it| it.table.is_none());
        let target = match self.whole.map(|it| it.0.data.target(mention)) {
            Some(Target::Label) if has_labels => return self.code.word(mention.address),
            Some(Target::Label | Target::Nothing) if mention.is_guess => {
                return self.code.word(mention.address);
            }
            Some(target) => target,
            None => Target::Label,
        };
        let value = self.code.make(|it| match self.whole {
            Some((whole, _)) => whole.data.emit(it, target, mention.address),
            None => {
                let what = it.function.intern_symbol("an address");
                it.unknown(Type::I32, what)
            }
        });
        self.lifted.notes.addresses.insert(value.value, mention);
        value
    }

    /// The room for an array of varying length, if a value is the stack pointer less its size.
    fn array(&mut self, value: Term<'c>) -> Option<Term<'c>> {
        let code = self.code;
        let size = match *code.builder().function.operands_of(Op::Sub, value.value)? {
            [stack, size] if Some(stack) == self.stack => code.term(size),
            _ => return None,
        };
        let habits = self.body.habits;
        let room_to_align = i64::from(habits.align.next_multiple_of(8));
        Some(*self.arrays.entry(value.value).or_insert_with(|| {
            // The array lies above the room for outgoing arguments, which is a part of the frame.
            let bytes = (size + (i64::from(habits.frame_bytes) + room_to_align)).zx(64).value;
            let room = code.make(|it| {
                if habits.restores_stack {
                    it.stack_top(POINTER);
                }
                let name = it.function.intern_symbol(".room");
                it.allocate(POINTER, name, 8, bytes)
            });
            room.convert(Op::PtrToInt, Type::I32) + room_to_align
        }))
    }

    /// An op that keeps a value up to date while the function is built.
    pub fn note_value(&self, value: Term<'c>) -> (Inst, Term<'c>) {
        self.note_value_if(value, self.code.truth(true))
    }

    /// The same for a value that matters only if a condition holds, which is the op's first operand.
    pub fn note_value_if(&self, value: Term<'c>, when: Term<'c>) -> (Inst, Term<'c>) {
        let result = self.code.make(|it| {
            let text = it.function.intern_symbol("note");
            it.opaque(&[Type::I32], text, when.value, &[value.value])[0]
        });
        (self.code.builder().function.inst_of(result.value).expect("it is a result"), result)
    }

    /// Leaves nothing in some general registers.
    fn forget(&mut self, registers: u32) {
        for cell in (0..32).filter(|it| registers >> it & 1 != 0).map(Cell::general) {
            self.set(cell, unknown(self.code, Type::I32, &format!("{UNSET}{}", cell_name(cell))));
        }
    }

    pub fn node(&mut self, index: usize) {
        let (image, node) = (self.scene.image, &self.body.nodes[index]);
        for packet in image.packets(node.start) {
            for word in (packet.address..packet.end()).step_by(4) {
                if let Some(Reference::Unsupported(kind)) = image.references.get(&word) {
                    self.gap(format!(
                        "its relocation of type {kind} at {} is not applied",
                        image.describe(word)
                    ));
                }
            }
            self.taking = taken_addresses(&packet);
            let transfers = semantics::lift_packet(self.code, self, &packet);
            self.taking = 0;
            self.forget(validity::contested(&packet).unwrap_or(0));
            self.count_from_one(&packet);
            if packet.address == node.last {
                return self.leave(index, &packet, &transfers);
            }
        }
    }
}

/// The registers that a packet sets to a distance from the stack pointer or the frame pointer.
fn taken_addresses(packet: &Packet) -> Cells {
    let is_base = |it: Register| it.class == Class::General && matches!(it.number, SP | FP);
    let takers = packet.instructions.iter().filter(|it| {
        matches!(it.opcode().name, "A2_addi" | "SA1_addsp" | "A2_tfr") && it.reads().any(is_base)
    });
    let written = takers.filter_map(|it| it.register(0)).filter(|&it| !is_base(it));
    written.fold(0, |all, it| all | 1 << it.number)
}
