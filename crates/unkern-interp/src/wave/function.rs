//! Calls a function that is no kernel. A kernel is made that does just that, in a wave of one lane.

use unkern_ir::{
    Appender, Bits, Build, Emit, Exit, Function, Kernel, Module, Origin, Parameter, Space, Type,
};

use super::{Form, Program, Settings};
use crate::memory::little_endian;
use crate::{Access, Argument, Executed, Fault, Grid, Launch, Memory, Observer, WorkItem};

const STACK_BYTES: u32 = 1 << 20;
/// The room of each result in their buffer.
const SLOT_BYTES: usize = 1 << 10;

/// A boolean is passed and stored as a byte.
fn element_bytes(ty: Type) -> usize {
    ty.element().bytes().max(1) as usize
}

/// A kernel that passes `arguments` to a function, and stores its results where its first parameter
/// points. Also gives the bytes of its other parameters. It has the function's name, for faults to show.
fn caller(module: &Module, callee: &Function, mut arguments: &[Bits]) -> (Function, Vec<Vec<u8>>) {
    let mut function = Function::new(&callee.name);
    let (block, pointer) = (function.entry(), module.pointers.pointer(Space::Global));
    let (buffer, name) = (function.add_param(block, pointer), function.intern_symbol(&callee.name));
    let (mut code, mut passed) =
        (Appender { function: &mut function, block, origin: Origin::Unknown }, Vec::new());
    let mut operands = Vec::new();
    for ty in callee.types(callee.params()) {
        let elements = arguments.split_off(..ty.lanes()).expect("they have been counted");
        // A vector cannot be a constant.
        operands.push(match elements {
            &[bits] => code.constant(ty, ty.wrap(bits)),
            _ => {
                let bytes = elements
                    .iter()
                    .flat_map(|it| it.to_le_bytes().into_iter().take(element_bytes(ty)));
                passed.push(Vec::from_iter(bytes));
                code.function.add_param(block, ty)
            }
        });
    }
    let address = code.function_address(name);
    for (index, result) in code.call(&callee.returns, address, &operands).into_iter().enumerate() {
        let result =
            if callee.returns[index] == Type::BOOL { code.zext(Type::I8, result) } else { result };
        let offset = code.constant(Type::integer(pointer.bits()), (index * SLOT_BYTES) as Bits);
        let place = code.ptr_add(buffer, offset);
        code.store(place, result);
    }
    function.blocks[block].exit = Exit::Return(Default::default());
    let sizes = [pointer.bytes()].into_iter().chain(passed.iter().map(|it| it.len() as u32));
    let parameters = sizes.map(|size| Parameter { size, ..Parameter::default() }).collect();
    let kernel =
        Kernel { parameters, max_group_size: 1, private_bytes: STACK_BYTES, ..Kernel::default() };
    (function.kernel, function.wave_size) = (Some(kernel), Some(1));
    (function, passed)
}

/// Hides what that kernel does itself.
struct Inner<'a> {
    observer: &'a mut dyn Observer,
    results: std::ops::Range<u64>,
}

impl Observer for Inner<'_> {
    fn executed(&mut self, executed: &Executed) {
        if executed.function.kernel.is_none() {
            self.observer.executed(executed);
        }
    }

    fn accessed(&mut self, access: &Access) {
        if access.space != Space::Global || !self.results.contains(&access.address) {
            self.observer.accessed(access);
        }
    }
}

/// Calls the function with the index `entry` in a module without kernels. `arguments` has the elements
/// of all its parameters. Gives those of its results, and the number of steps.
pub fn call_function(
    module: &Module,
    entry: usize,
    arguments: &[Bits],
    step_limit: u64,
    observer: Option<&mut dyn Observer>,
) -> Result<(Vec<Bits>, u64), Fault> {
    let callee = &module.functions[entry];
    let wanted: usize = callee.params().iter().map(|&it| callee.ty(it).lanes()).sum();
    if arguments.len() != wanted {
        let why = format!("it takes {wanted} numbers, not {}", arguments.len());
        return Err(Fault::before_start(callee, why));
    }
    let (kernel, passed) = caller(module, callee, arguments);
    // Of two functions with one name, calls go to the later.
    let mut whole = module.clone();
    whole.functions.insert(0, kernel);
    let (pointer, size) =
        (module.pointers.pointer(Space::Global), SLOT_BYTES * callee.returns.len());
    let mut memory = Memory::new(pointer.bits());
    let no_room = || Fault::before_start(callee, "there is no room for its results".to_owned());
    let address = memory.add("its results", vec![0; size], 16, true).ok_or_else(no_room)?;
    let buffer = address.to_le_bytes()[..pointer.bytes() as usize].to_vec();
    let arguments = [buffer].into_iter().chain(passed).map(Argument::Bytes).collect();
    let (launch, settings) = (
        Launch { grid: Grid::line(1, 1), arguments },
        Settings { step_limit, ..Settings::default() },
    );
    let ran = match observer {
        None => Program::new(&whole, 0, Form::Thread).run(&launch, &mut memory, &settings),
        Some(observer) => {
            let inner = &mut Inner { observer, results: address..address + size as u64 };
            let program = Program::tracing(&whole, 0, Form::Thread, WorkItem::default());
            program.run_observed(&launch, &mut memory, &settings, inner)
        }
    };
    let steps = ran.map_err(|fault| Fault { item: Vec::new(), ..fault })?.steps;
    let slots = callee.returns.iter().zip(memory.objects()[0].bytes().chunks(SLOT_BYTES));
    let elements = slots.flat_map(|(&ty, slot)| slot.chunks(element_bytes(ty)).take(ty.lanes()));
    Ok((elements.map(little_endian).collect(), steps))
}
