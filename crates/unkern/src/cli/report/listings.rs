//! The machine code of a function, as rows in their blocks.

use unkern_amdgpu::Decoder;
use unkern_container::Kernel;
use unkern_hexagon::listing::{self as packets, Item, Run};
use unkern_hexagon::program;
use unkern_ir::{self as ir, Op, Origin};
use unkern_report::{Listing, Row};

use crate::assembly::runs::function_runs;
use crate::assembly::writer::print_item;
use crate::hexagon::Machine;
use crate::hexagon::listing::{push_item, push_mentions};
use crate::objects::Module;
use crate::text::Escaped;

/// The kernel, and then each function that it calls.
pub fn gpu(module: &Module, kernel: &Kernel, lifted: &ir::Module) -> Listing {
    let (target, mut rows) = (module.kernel_target(kernel), Vec::new());
    let first_mark = |function: &ir::Function| {
        function.insts.values().find_map(|data| match (data.op, data.origin) {
            (Op::Mark, Origin::Address(address)) => Some(address),
            _ => None,
        })
    };
    let callees = lifted.functions[1..].iter().filter_map(|function| {
        let start = first_mark(function)?;
        Some((&function.name, start, module.object.function_size(start)?))
    });
    for (name, start, size) in
        [(&kernel.name, kernel.address, kernel.size)].into_iter().chain(callees)
    {
        rows.push(Row::label(&Escaped(name).to_string()));
        let (runs, decoder) =
            (function_runs(module, start..start + size, target), Decoder::new(target));
        let mut address = start;
        for item in runs.iter().flat_map(|run| run.items(&decoder)) {
            let mut text = String::new();
            print_item(&item, &mut text);
            let branch = item.instruction.as_ref().and_then(|it| it.branch_target(item.address));
            text.extend(branch.map(|target| format!(" → {target:06x}")));
            rows.push(Row::instruction(item.address, address, text));
            address += item.bytes.len() as u64;
        }
    }
    Listing::of_machine_code(rows, &lifted.functions)
}

/// The routine that a function was lifted from. A helper that the lifter has added has none.
pub fn routine_of<'a>(
    routines: &'a [program::Function],
    lifted: &ir::Function,
) -> Option<&'a program::Function> {
    let exits = lifted.blocks.values().map(|block| block.exit_origin);
    let mut origins = lifted.insts.values().map(|inst| inst.origin).chain(exits);
    let address =
        origins.find_map(|it| if let Origin::Address(at) = it { Some(at) } else { None })?;
    let before = &routines[..routines.partition_point(|it| u64::from(it.address) <= address)];
    // Names that clash have been given a prefix or a number.
    before.last().filter(|routine| lifted.name.contains(&routine.name))
}

/// One listing for each routine.
pub fn hexagon(machine: &Machine, routines: &[&program::Function]) -> Vec<Listing> {
    let starts: Vec<u32> = routines.iter().map(|routine| routine.address).collect();
    let all = packets::Listing::new(&machine.binary, &starts);
    // An object lists each of its sections from address 0.
    let shift = |run: &Run| run.region.address - machine.binary.listed(run.region.address);
    let mut runs: Vec<(u32, Run)> =
        all.runs().map(|run| (run.address + shift(&run), run)).collect();
    runs.sort_by_key(|run| run.0);
    let listing = |routine: &&program::Function| {
        let mut rows = vec![Row::label(&Escaped(&routine.name).to_string())];
        let own = runs[runs.partition_point(|run| run.0 < routine.address)..].iter();
        let _ended = own.map(|(_, run)| run).try_for_each(|run| {
            run.visit(|item: Item| {
                let (address, mut text) = (item.address + shift(run), String::new());
                if address - routine.address >= routine.size {
                    return Err(());
                }
                push_item(&mut text, &item);
                push_mentions(&mut text, &all, run, &item);
                rows.push(Row::instruction(item.address.into(), address.into(), text));
                Ok(())
            })
        });
        let blocks = routine.blocks.iter().map(|block| {
            ((*block.packets.start()).into()..=(*block.packets.end()).into(), &block.successors[..])
        });
        Listing::of_ranges(rows, blocks)
    };
    routines.iter().map(listing).collect()
}
