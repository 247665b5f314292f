//! Describes a kernel's parameters and launch tables, from its descriptor and metadata.

use unkern_container::{
    AddressSpace, Argument, CodeObject, Demangled, HiddenArgument, Record, ValueKind,
};
use unkern_ir::{
    Declared, Field, FieldContent, Function, Global, Kernel, LaunchTable, Layout, Parameter, Query,
    Space, Type, host_call, printf,
};

use super::arithmetic::pointer;

/// The indices of the launch tables.
#[derive(Clone, Copy)]
pub enum Table {
    Arguments,
    Dispatch,
    Queue,
    /// Values that arrive in registers and that only the runtime knows.
    Runtime,
}

/// The fields of [`Table::Runtime`].
#[derive(Clone, Copy)]
pub enum Runtime {
    DispatchId,
    GroupInfo,
    WaveOffset,
    ScratchDescriptor,
    ScratchAddress,
    TrapRegisters,
    ReplayMask,
}

/// The dwords of each, and what it is.
const RUNTIME_FIELDS: [(u32, &str); 7] = [
    (2, "the dispatch id"),
    (1, "the work-group's information word"),
    (1, "the wave's offset in scratch memory"),
    (4, "the scratch descriptor"),
    (2, "the address of scratch memory"),
    (16, "a trap handler's register"),
    (2, "the mask of the lanes that replay an access"),
];

impl Runtime {
    pub fn offset(self, dword: u32) -> u32 {
        4 * (RUNTIME_FIELDS[..self as usize].iter().map(|it| it.0).sum::<u32>() + dword)
    }
}

const HOST_CALL_BUFFER: &str = "the host call buffer";
const DEFAULT_GROUP_SIZE: u32 = 1024;
pub const DYNAMIC_STACK_BYTES: u32 = 16 << 10;
/// A scalar load may read this far past the last byte that is wanted.
const WIDEST_LOAD: u32 = 64;

/// Makes a function the kernel, and gives it its parameters.
pub fn describe(object: &CodeObject, kernel: &unkern_container::Kernel, function: &mut Function) {
    let (descriptor, metadata) = (&kernel.descriptor, kernel.metadata.as_ref());
    let (parameters, arguments) = arguments(object, kernel, function);
    let mut private_bytes = descriptor.private_segment_size;
    if descriptor.uses_dynamic_stack {
        private_bytes = private_bytes.saturating_add(DYNAMIC_STACK_BYTES);
        function.add_gap(Kernel::UNKNOWN_STACK);
    }
    if metadata.and_then(|it| it.cluster_dims).is_some_and(|dims| dims.iter().any(|&it| it > 1)) {
        function.add_gap("the kernel's groups run in clusters");
    }
    let max_group_size = metadata.and_then(|metadata| metadata.max_flat_workgroup_size);
    let required_size = metadata.and_then(|metadata| metadata.reqd_workgroup_size);
    let mut tables = vec![arguments, dispatch_table(), queue_table(), runtime_table()];
    tables.iter_mut().flat_map(|table| &mut table.fields).for_each(|field| {
        field.content =
            for_group_sizes(&field.content, metadata.is_some_and(|it| it.allows_partial_groups()));
    });
    function.kernel = Some(Kernel {
        parameters,
        required_size: required_size.filter(|size| !size.contains(&0)),
        max_group_size: max_group_size.filter(|&size| size > 0).unwrap_or(DEFAULT_GROUP_SIZE),
        local_bytes: descriptor.group_segment_size,
        dynamic_local: None,
        private_bytes,
        tables,
        requires: Default::default(),
        declared: declared(&kernel.name),
    });
}

/// The tables of a kernel in IR, where the first has only the hidden arguments. Those are known
/// for a `version` of ROCm's code objects.
pub fn implicit_tables(may_be_partial: bool, version: Option<u32>) -> Vec<LaunchTable> {
    use HiddenArgument::*;
    let older: [(u32, u32, &[HiddenArgument]); 2] =
        [(0, 8, &[GlobalOffsetX, GlobalOffsetY, GlobalOffsetZ]), (24, 232, &[Unknown])];
    let rows: [(u32, u32, &[HiddenArgument]); 7] = [
        (0, 4, &[BlockCountX, BlockCountY, BlockCountZ]),
        (12, 2, &[GroupSizeX, GroupSizeY, GroupSizeZ, RemainderX, RemainderY, RemainderZ]),
        (24, 16, &[Unknown]),
        (40, 8, &[GlobalOffsetX, GlobalOffsetY, GlobalOffsetZ]),
        (64, 2, &[GridDims]),
        (72, 8, &[PrintfBuffer, HostcallBuffer, MultigridSyncArg, HeapV1]),
        (104, 152, &[Unknown]),
    ];
    let rows: &[(u32, u32, &[HiddenArgument])] = match version {
        Some(5..) => &rows,
        Some(_) => &older,
        _ => &[(0, 256, &[Unknown])],
    };
    let fields = rows.iter().flat_map(|&(first, size, row)| {
        let placed = (first..).step_by(size as usize).zip(row);
        placed.filter_map(move |(at, &it)| Some(field(at, size, hidden_content(it, false)?)))
    });
    let mut tables = vec![table("arguments", 256, fields.collect()), dispatch_table()];
    for field in tables.iter_mut().flat_map(|table| &mut table.fields) {
        field.content = for_group_sizes(&field.content, may_be_partial);
    }
    tables
}

/// Gives a kernel that interrupts the host the buffer for its calls. Says whether it has that argument.
pub fn connect_host(kernel: &mut Kernel) -> bool {
    let mut fields = kernel.tables.iter_mut().flat_map(|table| &mut table.fields);
    let buffer = fields.find(|field| field.content == unknown(HOST_CALL_BUFFER));
    buffer.map(|it| it.content = FieldContent::Constant(host_call::BUFFER.into())).is_some()
}

pub fn declared(symbol: &str) -> Option<Declared> {
    Demangled::new(symbol)
        .map(|name| Declared { identifier: name.identifier(), signature: name.signature })
}

/// A table gives the size that the launch asks for, which is each group's own only if none is partial.
fn for_group_sizes(content: &FieldContent, may_be_partial: bool) -> FieldContent {
    match (content, may_be_partial) {
        (&FieldContent::Query(Query::LocalSize, axis), true) => {
            FieldContent::Query(Query::EnqueuedLocalSize, axis)
        }
        (&FieldContent::Query(Query::NumGroups, axis), true) => {
            FieldContent::Query(Query::FullGroups, axis)
        }
        (FieldContent::Query(Query::LeftOver, _), false) => FieldContent::Constant(0),
        _ => content.clone(),
    }
}

fn arguments(
    object: &CodeObject,
    kernel: &unkern_container::Kernel,
    function: &mut Function,
) -> (Vec<Parameter>, LaunchTable) {
    let Some(metadata) = &kernel.metadata else {
        // Whoever launches it gives all the bytes.
        let size = kernel.descriptor.kernarg_size;
        if size == 0 {
            return (Vec::new(), argument_table(0, Vec::new()));
        }
        function.add_param(function.entry(), pointer(Space::Private));
        let fields = vec![field(0, size, FieldContent::Parameter(0))];
        return (vec![Parameter { size, ..Parameter::default() }], argument_table(size, fields));
    };
    let (mut parameters, mut fields) = (Vec::new(), Vec::new());
    for argument in &object.arguments(kernel).unwrap_or_default() {
        let content = argument.hidden().map_or_else(
            || {
                parameters.push(parameter(argument, function));
                Some(FieldContent::Parameter(parameters.len() as u32 - 1))
            },
            |hidden| hidden_content(hidden, !object.printf_formats.is_empty()),
        );
        fields.extend(content.map(|content| field(argument.offset, argument.size, content)));
    }
    let size = metadata.kernarg_segment_size;
    match metadata.arguments.iter().any(|it| it.hidden().is_some()) {
        true => (parameters, table("arguments", size, fields)),
        false => (parameters, argument_table(size, fields)),
    }
}

/// A load may overhang the last argument, but what it finds there is not known.
fn argument_table(size: u32, fields: Vec<Field>) -> LaunchTable {
    let end = fields.iter().map(|it| it.offset.saturating_add(it.size)).max().unwrap_or(0);
    let mut table = table("arguments", size.max(end), fields);
    let start = end.checked_next_multiple_of(4).unwrap_or(end);
    let rest = unknown("bytes past the arguments that the file describes");
    table.fields.push(field(start, table.size - start, rest));
    table
}

fn parameter(argument: &Argument, function: &mut Function) -> Parameter {
    let handle = super::images::handle(argument);
    let type_name = handle.map(|it| it.to_string()).or_else(|| argument.type_name.clone());
    let parameter = Parameter {
        name: argument.name.clone().unwrap_or_default(),
        type_name: type_name.unwrap_or_default(),
        size: argument.size,
        is_const: argument.is_const,
        is_restrict: argument.is_restrict,
        is_volatile: argument.is_volatile,
        layout: argument.record.as_deref().map(layout),
        typedef_of: String::new(),
        is_guessed: false,
    };
    let ty = match (argument.kind, argument.address_space) {
        (ValueKind::ByValue, _) => value_type(&parameter),
        (ValueKind::DynamicSharedPointer, _) => pointer(Space::Local),
        (ValueKind::GlobalBuffer, Some(AddressSpace::Constant)) => pointer(Space::Constant),
        (ValueKind::GlobalBuffer, _) => pointer(Space::Global),
        _ if handle.is_some() => pointer(Space::Constant),
        (kind, _) => {
            function.add_gap(format!("a parameter of kind `{}` is not supported", kind.name()));
            value_type(&Parameter { size: argument.size, ..Parameter::default() })
        }
    };
    function.add_param(function.entry(), ty);
    parameter
}

fn layout(record: &Record) -> Layout {
    let members = record.members.iter().map(|member| {
        let (name, type_name) = (member.name.clone(), member.type_name.to_owned());
        (member.offset, Parameter { name, type_name, ..Parameter::default() })
    });
    Layout { size: record.size, members: members.collect() }
}

fn value_type(parameter: &Parameter) -> Type {
    let (name, size) = (&parameter.type_name, parameter.size);
    let padded_bytes = |ty: Type| ty.element().bytes() * ty.lanes().next_power_of_two() as u32;
    match parameter.builtin_type() {
        Some((ty, _)) if padded_bytes(ty) == size && !name.ends_with('*') => ty,
        _ if name.is_empty() && matches!(size, 1 | 2 | 4 | 8) => Type::integer(size * 8),
        _ => pointer(Space::Private),
    }
}

/// The table of formats, if the kernel can print.
pub fn printf_formats(
    object: &CodeObject,
    kernel: &unkern_container::Kernel,
    calls_host: bool,
) -> Option<Global> {
    let mut arguments = kernel.metadata.as_ref()?.arguments.iter();
    (calls_host || arguments.any(|it| it.hidden() == Some(HiddenArgument::PrintfBuffer)))
        .then_some(())?;
    let entries = object.printf_formats.iter().flat_map(|entry| entry.bytes().chain([0]));
    let bytes =
        Some(entries.collect::<Vec<u8>>()).filter(|bytes| calls_host || !bytes.is_empty())?;
    let (name, size) = (printf::FORMATS.to_owned(), bytes.len() as u64);
    Some(Global {
        name,
        space: Space::Constant,
        align: 1,
        size,
        bytes,
        links: Vec::new(),
        variable: Default::default(),
    })
}

/// `None` for padding.
fn hidden_content(hidden: HiddenArgument, has_formats: bool) -> Option<FieldContent> {
    use HiddenArgument as H;
    let query = |what, first: H| FieldContent::Query(what, hidden as u32 - first as u32);
    Some(match hidden {
        H::GlobalOffsetX | H::GlobalOffsetY | H::GlobalOffsetZ => {
            query(Query::GlobalOffset, H::GlobalOffsetX)
        }
        H::BlockCountX | H::BlockCountY | H::BlockCountZ => query(Query::NumGroups, H::BlockCountX),
        H::GroupSizeX | H::GroupSizeY | H::GroupSizeZ => query(Query::LocalSize, H::GroupSizeX),
        H::RemainderX | H::RemainderY | H::RemainderZ => query(Query::LeftOver, H::RemainderX),
        H::GridDims => FieldContent::Query(Query::WorkDim, 0),
        H::PrivateBase => FieldContent::Aperture(Space::Private),
        H::SharedBase => FieldContent::Aperture(Space::Local),
        H::PrintfBuffer if has_formats => FieldContent::Constant(printf::BUFFER.into()),
        H::PrintfBuffer => unknown("the printf buffer"),
        H::HostcallBuffer => unknown(HOST_CALL_BUFFER),
        H::DefaultQueue => unknown("the default queue"),
        H::CompletionAction => unknown("the completion action"),
        H::MultigridSyncArg => unknown("the multi-grid barrier"),
        H::HeapV1 => unknown("the heap"),
        H::DynamicLdsSize => unknown("the size of dynamic local memory"),
        H::QueuePtr => unknown("the queue"),
        H::Unknown => unknown("a hidden argument"),
        H::None => return None,
    })
}

fn dispatch_table() -> LaunchTable {
    let sizes = |what, first, size| {
        (0..3).map(move |axis| field(first + size * axis, size, FieldContent::Query(what, axis)))
    };
    let mut fields = vec![
        field(0, 2, unknown("the packet's header")),
        field(2, 2, FieldContent::Query(Query::WorkDim, 0)),
    ];
    fields.extend(sizes(Query::LocalSize, 4, 2));
    fields.push(field(10, 2, FieldContent::Constant(0)));
    fields.extend(sizes(Query::GlobalSize, 12, 4));
    fields.extend([
        field(24, 4, unknown("the size of private memory")),
        field(28, 4, unknown("the size of local memory")),
        field(32, 8, unknown("the kernel object")),
        field(40, 8, unknown("the address of the arguments")),
        field(48, 8, FieldContent::Constant(0)),
        field(56, 8, unknown("the completion signal")),
    ]);
    table("dispatch", 64, fields)
}

fn queue_table() -> LaunchTable {
    let fields = vec![
        field(0, 64, unknown("the queue")),
        field(64, 4, FieldContent::Aperture(Space::Local)),
        field(68, 4, FieldContent::Aperture(Space::Private)),
        field(72, 184, unknown("the queue")),
    ];
    table("queue", 256, fields)
}

fn runtime_table() -> LaunchTable {
    let mut size = 0;
    let fields = RUNTIME_FIELDS.map(|(dwords, what)| {
        size += 4 * dwords;
        field(size - 4 * dwords, 4 * dwords, unknown(what))
    });
    table("runtime", size, fields.into())
}

fn table(name: &str, size: u32, fields: Vec<Field>) -> LaunchTable {
    let padded = size.checked_next_multiple_of(WIDEST_LOAD).unwrap_or(size);
    LaunchTable { name: name.to_owned(), size: padded.saturating_add(WIDEST_LOAD), fields }
}

fn field(offset: u32, size: u32, content: FieldContent) -> Field {
    Field { offset, size, content }
}

fn unknown(what: &str) -> FieldContent {
    FieldContent::Unknown(what.to_owned())
}
