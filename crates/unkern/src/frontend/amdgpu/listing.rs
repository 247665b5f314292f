//! AMD GPU code as text: for `disasm`, for the panes of a report, and for a trace.

use std::io::{self, Write};
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use unkern_amdgpu::{Decoder, Target as Gpu};
use unkern_ir::{self as ir, Op, Origin};
use unkern_report::{Listing, Row};

use super::GpuObject;
use super::runs::{Run, function_runs, kernel_runs, module_runs};
use super::writer::{Writer, print_item};
use crate::Instruction;
use crate::frontend::{MachineCode, Scope, Sink, Visitor};
use crate::text::Escaped;

/// Bare code, from address 0.
#[derive(Clone, Copy)]
pub struct RawCode<'a>(pub &'a [u8], pub Gpu);

fn write_runs(gpu: Gpu, runs: &[Run], out: &mut Sink) -> io::Result<()> {
    writeln!(out, "// {}", gpu.name())?;
    let mut writer = Writer::new(runs);
    runs.iter().try_for_each(|run| writer.write(out, run))
}

fn visit_runs(gpu: Gpu, runs: &[Run], visit: &mut Visitor) -> ControlFlow<()> {
    let (decoder, mut text) = (Decoder::new(gpu), String::new());
    runs.iter().flat_map(|run| run.items(&decoder)).try_for_each(|item| {
        text.clear();
        item.instruction.iter().for_each(|it| it.print(item.address, &mut text));
        let text = item.instruction.is_some().then_some(text.as_str());
        visit(Instruction { address: item.address, bytes: item.bytes, text, packet: None })
    })
}

impl RawCode<'_> {
    fn runs(&self) -> [Run<'_>; 1] {
        [Run { labels: &[], address: 0, bytes: self.0, target: self.1 }]
    }
}

impl MachineCode for RawCode<'_> {
    fn write(&self, _: Option<&[usize]>, out: &mut Sink) -> io::Result<()> {
        write_runs(self.1, &self.runs(), out)
    }

    fn visit(&self, _: Option<&[usize]>, visit: &mut Visitor) -> ControlFlow<()> {
        visit_runs(self.1, &self.runs(), visit)
    }

    /// It has no functions.
    fn listings<'m>(&self, _: &Scope, _: &'m ir::Module) -> FxHashMap<&'m str, Listing> {
        FxHashMap::default()
    }
}

impl GpuObject<'_> {
    fn runs(&self, chosen: Option<&[usize]>) -> Vec<Run<'_>> {
        let Some(chosen) = chosen else { return module_runs(self) };
        chosen.iter().flat_map(|&it| kernel_runs(self, &self.object.kernels[it])).collect()
    }
}

fn first_mark(function: &ir::Function) -> Option<u64> {
    function.insts.values().find_map(|data| match (data.op, data.origin) {
        (Op::Mark, Origin::Address(address)) => Some(address),
        _ => None,
    })
}

impl MachineCode for GpuObject<'_> {
    fn write(&self, chosen: Option<&[usize]>, out: &mut Sink) -> io::Result<()> {
        write_runs(self.gpu, &self.runs(chosen), out)
    }

    fn visit(&self, chosen: Option<&[usize]>, visit: &mut Visitor) -> ControlFlow<()> {
        visit_runs(self.gpu, &self.runs(chosen), visit)
    }

    fn listings<'m>(&self, scope: &Scope, lifted: &'m ir::Module) -> FxHashMap<&'m str, Listing> {
        let &Scope::Kernel(index) = scope else { unreachable!("its functions are kernels") };
        let kernel = &self.object.kernels[index];
        let (gpu, mut rows) = (self.gpu_of(kernel), Vec::new());
        let callees = lifted.functions[1..].iter().filter_map(|function| {
            let start = first_mark(function)?;
            Some((&function.name, start, self.object.function_size(start)?))
        });
        for (name, start, size) in
            [(&kernel.name, kernel.address, kernel.size)].into_iter().chain(callees)
        {
            rows.push(Row::label(&Escaped(name).to_string()));
            let (runs, decoder) =
                (function_runs(self, start..start + size, gpu), Decoder::new(gpu));
            let mut address = start;
            for item in runs.iter().flat_map(|run| run.items(&decoder)) {
                let mut text = String::new();
                print_item(&item, &mut text);
                let branch =
                    item.instruction.as_ref().and_then(|it| it.branch_target(item.address));
                text.extend(branch.map(|target| format!(" → {target:06x}")));
                rows.push(Row::instruction(item.address, address, text));
                address += item.bytes.len() as u64;
            }
        }
        let listing = Listing::of_machine_code(rows, &lifted.functions);
        FxHashMap::from_iter([(&*lifted.functions[0].name, listing)])
    }

    fn instruction_at(&self, kernel: usize, address: u64) -> Option<String> {
        let section = self.object.section_at(address)?;
        let bytes = section.data.get((address - section.address) as usize..)?;
        let (decoder, mut text) =
            (Decoder::new(self.gpu_of(&self.object.kernels[kernel])), String::new());
        decoder.decode(bytes)?.print(address, &mut text);
        Some(text)
    }
}
