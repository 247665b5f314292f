//! What stays fixed during a run: the grid, the arguments, and the addresses of symbols and tables.

use rustc_hash::FxHashMap;
use unkern_ir::image::{Image, Sampler};
use unkern_ir::{Bits, FieldContent, Function, Kernel, LaunchTable, Module, Space, printf};

use crate::memory::little_endian;
use crate::{Grid, Memory, WorkItem};

const MAX_GROUP_SIZE: u32 = 4096;
const MAX_LOCAL_BYTES: u64 = 16 << 20;
/// For all the work-items of a group together.
const MAX_PRIVATE_BYTES: u64 = 1 << 30;
/// For all globals together, and for each table.
const MAX_DATA_BYTES: u64 = 1 << 30;
const LOCAL_GAP: u64 = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The bytes that the launch passes. For a buffer they are its address.
    Bytes(Vec<u8>),
    /// This many bytes of local memory.
    Local(u32),
    /// With the address of its texels.
    Image(Image, u64),
    Sampler(Sampler),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub grid: Grid,
    pub arguments: Vec<Argument>,
}

pub(crate) struct Environment {
    pub grid: Grid,
    symbols: FxHashMap<String, u64>,
    /// The address of each of the module's functions, in ascending order.
    functions: Vec<u64>,
    pub tables: Vec<u64>,
    /// The elements of each of the entry's parameters.
    pub parameters: Vec<Vec<Bits>>,
    /// Local memory as a group finds it.
    pub local: Memory,
    /// Private memory as a work-item finds it: the frame, then copies of struct arguments.
    pub private: Vec<u8>,
}

/// Fresh local memory. Unless it is zero it varies, as equal values would cancel in a difference.
/// A `fill` below 0x80 stays the top byte of each dword, and so sets the size of floats.
fn leftovers(fill: u8, size: usize) -> Vec<u8> {
    let byte = |at: usize| {
        let mixed = (at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15 ^ u64::from(fill) << 20);
        let varied = ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as u8;
        if at % 4 == 3 && fill < 0x80 { fill } else { varied }
    };
    if fill == 0 { vec![0; size] } else { (0..size).map(byte).collect() }
}

fn allocate(
    memory: &mut Memory,
    name: &str,
    bytes: Vec<u8>,
    align: u32,
    is_writable: bool,
) -> Result<u64, String> {
    let address = memory.add(name, bytes, align.into(), is_writable);
    address.ok_or_else(|| format!("the address space has no room for {name}"))
}

/// Adds what an image or a sampler points to, and gives that pointer.
fn place_handle(memory: &mut Memory, name: &str, argument: &Argument) -> Result<u64, String> {
    let (offset, words) = match *argument {
        Argument::Image(image, address) => (0, image.record(address).to_vec()),
        Argument::Sampler(sampler) => (sampler.handle() as usize, sampler.descriptor().to_vec()),
        _ => (0, Vec::new()),
    };
    let mut bytes = vec![0; offset];
    bytes.extend(words.into_iter().flat_map(u32::to_le_bytes));
    // A scalar load may overhang the last word that is wanted.
    bytes.resize(bytes.len().next_multiple_of(64), 0);
    let name = format!("the descriptor of {name}");
    Ok(allocate(memory, &name, bytes, Sampler::TABLE_BYTES, false)? + offset as u64)
}

impl Environment {
    /// Puts the module's data into `memory`.
    fn with_data(module: &Module, memory: &mut Memory) -> Result<Self, String> {
        let total = module.globals.iter().fold(0, |total: u64, it| total.saturating_add(it.size));
        if total > MAX_DATA_BYTES {
            return Err(format!("the globals take {total} bytes; the limit is {MAX_DATA_BYTES}"));
        }
        let (mut symbols, mut functions) = (FxHashMap::default(), Vec::new());
        let first = memory.objects().len();
        let width = module.pointers.pointer(Space::Global).bytes() as usize;
        for global in &module.globals {
            let mut bytes = global.bytes.clone();
            bytes.resize(global.size as usize, 0);
            let is_writable = global.space != Space::Constant;
            let address = allocate(memory, &global.name, bytes, global.align, is_writable)?;
            symbols.insert(global.name.clone(), address);
        }
        for function in &module.functions {
            functions.push(allocate(memory, &function.name, Vec::new(), 1, false)?);
            symbols.insert(function.name.clone(), functions[functions.len() - 1]);
        }
        for (global, object) in module.globals.iter().zip(&mut memory.objects_mut()[first..]) {
            for link in &global.links {
                let rest = object.bytes_mut().get_mut(link.offset as usize..);
                let place = rest.and_then(|rest| rest.get_mut(..width));
                let (Some(target), Some(place)) = (symbols.get(&link.target), place) else {
                    return Err(format!("{} has a broken link to {}", global.name, link.target));
                };
                place.copy_from_slice(
                    &target.wrapping_add_signed(link.addend).to_le_bytes()[..width],
                );
            }
        }
        Ok(Self {
            grid: Grid::line(1, 1),
            symbols,
            functions,
            tables: Vec::new(),
            parameters: Vec::new(),
            local: Memory::new(32),
            private: Vec::new(),
        })
    }

    /// Puts the module's data and the launch's tables into `memory`. Bytes that nothing has
    /// written are `fill`.
    pub fn for_kernel(
        module: &Module,
        function: &Function,
        launch: &Launch,
        memory: &mut Memory,
        fill: u8,
    ) -> Result<Self, String> {
        let kernel = function.kernel.as_ref().ok_or("it is not a kernel")?;
        check(kernel, launch)?;
        let mut environment = Self { grid: launch.grid, ..Self::with_data(module, memory)? };
        environment.private = vec![fill; kernel.private_bytes as usize];
        let mut free = u64::from(kernel.local_bytes);
        if free > 0 {
            environment.local.place(
                "the kernel's local memory",
                0,
                leftovers(fill, free as usize),
                true,
            );
        }
        let mut passed = Vec::new();
        for (index, argument) in launch.arguments.iter().enumerate() {
            let (parameter, ty) =
                (&kernel.parameters[index], function.ty(function.params()[index]));
            let name = match parameter.name.as_str() {
                "" => format!("argument {index}"),
                name => name.to_owned(),
            };
            let bytes = match (argument, ty.space() == Some(Space::Local)) {
                (&Argument::Local(size), true) => {
                    let address = (free + LOCAL_GAP).next_multiple_of(LOCAL_GAP);
                    environment.local.place(&name, address, leftovers(fill, size as usize), true);
                    free = address + u64::from(size);
                    address.to_le_bytes().to_vec()
                }
                (Argument::Image(..) | Argument::Sampler(_), false) => {
                    let mut bytes = place_handle(memory, &name, argument)?.to_le_bytes().to_vec();
                    bytes.resize(parameter.size as usize, 0);
                    bytes
                }
                (Argument::Bytes(bytes), false) if bytes.len() == parameter.size as usize => {
                    bytes.clone()
                }
                (Argument::Bytes(bytes), false) => {
                    return Err(format!(
                        "{name} takes {} bytes, not {}",
                        parameter.size,
                        bytes.len()
                    ));
                }
                (_, true) => return Err(format!("{name} takes local memory")),
                (_, false) => return Err(format!("{name} does not take local memory")),
            };
            let elements = if ty.space() == Some(Space::Private) {
                let address = environment.private.len().next_multiple_of(16);
                environment.private.resize(address, fill);
                environment.private.extend(&bytes);
                environment.private.resize((address + bytes.len()).next_multiple_of(16), 0);
                vec![address as Bits]
            } else {
                let elements = bytes.chunks(ty.element().bytes() as usize).map(little_endian);
                elements
                    .chain(std::iter::repeat(0))
                    .take(ty.lanes())
                    .map(|it| ty.wrap(it))
                    .collect()
            };
            environment.parameters.push(elements);
            passed.push(bytes);
        }
        for table in &kernel.tables {
            let bytes = table_bytes(table, &launch.grid, &passed)?;
            let name = format!("the {} table", table.name);
            environment.tables.push(allocate(memory, &name, bytes, 64, false)?);
        }
        if unkern_ir::host_call::is_used_by(kernel) {
            crate::host::place(memory);
        }
        let is_printf = |it: &Function| it.name == printf::FUNCTION && it.is_variadic;
        if module.global(printf::FORMATS).is_some() || module.functions.iter().any(is_printf) {
            let mut bytes = vec![0; printf::BUFFER_BYTES as usize];
            bytes[4..8].copy_from_slice(&printf::BUFFER_BYTES.to_le_bytes());
            memory.place("the printf buffer", printf::BUFFER, bytes, true);
        }
        Ok(environment)
    }

    pub fn symbol_address(&self, name: &str) -> Option<u64> {
        self.symbols.get(name).copied()
    }

    /// The index of the function at an address.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        self.functions.binary_search(&address).ok()
    }
}

fn check(kernel: &Kernel, launch: &Launch) -> Result<(), String> {
    let grid = &launch.grid;
    grid.check()?;
    let (size, most) = (grid.group_size(), kernel.largest_group().min(MAX_GROUP_SIZE));
    if let Some([x, y, z]) = kernel.required_size.filter(|&required| required != grid.local) {
        return Err(format!("it was compiled for the local size {x},{y},{z} only"));
    }
    if size > most {
        return Err(format!(
            "a group has {size} work-items, and it was compiled for at most {most}"
        ));
    }
    let (wanted, given) = (kernel.parameters.len(), launch.arguments.len());
    if wanted != given {
        return Err(format!("it takes {wanted} arguments, not {given}"));
    }
    let (mut local, mut private) = (u64::from(kernel.local_bytes), u64::from(kernel.private_bytes));
    for argument in &launch.arguments {
        match argument {
            Argument::Local(size) => local += u64::from(*size),
            Argument::Bytes(bytes) => private += bytes.len() as u64,
            Argument::Image(..) | Argument::Sampler(_) => {}
        }
    }
    if local > MAX_LOCAL_BYTES {
        return Err(format!(
            "a group needs {local} bytes of local memory; the limit is {MAX_LOCAL_BYTES}"
        ));
    }
    let private = private * u64::from(size.next_multiple_of(64));
    if private > MAX_PRIVATE_BYTES {
        return Err(format!(
            "a group needs {private} bytes of private memory; the limit is {MAX_PRIVATE_BYTES}"
        ));
    }
    Ok(())
}

fn table_bytes(table: &LaunchTable, grid: &Grid, arguments: &[Vec<u8>]) -> Result<Vec<u8>, String> {
    if u64::from(table.size) > MAX_DATA_BYTES {
        return Err(format!("its {} table takes {} bytes", table.name, table.size));
    }
    let mut bytes = vec![0; table.size as usize];
    for field in &table.fields {
        let number = |number: Bits| number.to_le_bytes().to_vec();
        let content = match field.content {
            FieldContent::Parameter(index) => {
                arguments.get(index as usize).cloned().unwrap_or_default()
            }
            FieldContent::Query(what, axis) => {
                number(grid.query(WorkItem::default(), what, axis.min(2) as usize).into())
            }
            FieldContent::Aperture(space) => number(space.aperture().into()),
            FieldContent::Constant(bits) => number(bits),
            FieldContent::Unknown(_) => continue,
        };
        let place = bytes.iter_mut().skip(field.offset as usize).take(field.size as usize);
        place.zip(content).for_each(|(place, byte)| *place = byte);
    }
    Ok(bytes)
}
