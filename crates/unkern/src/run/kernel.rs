//! Runs a kernel on the wave driver, as a GPU would.

use std::io::Write;
use std::num::NonZeroUsize;

use twox_hash::XxHash3_128;
use unkern_interp::wave::{Program, Settings, Statistics};
use unkern_interp::{Cause, Object};
use unkern_ir::{Function, MatrixElement, Module, Op, Requirement};
use unkern_launch::{Input, Inputs};
use unkern_source::requirements::explain;
use unkern_verify::{form_of, unfaithful};

use super::trace::Tracer;
use crate::error::{Error, ErrorKind, Result};
use crate::frontend::LiftOptions;
use crate::{Buffer, Launch, Outcome, Unit};

pub struct LoadedKernel {
    module: Module,
    pub inputs: Inputs,
}

impl LoadedKernel {
    pub fn new(unit: &Unit, launch: &Launch) -> Result<Self> {
        launch.refuse_system()?;
        let marks = launch.trace.is_some();
        let module =
            unit.runnable(LiftOptions { marks, is_strict: true, ..LiftOptions::default() })?;
        Ok(Self { inputs: launch.inputs(&module)?, module })
    }

    pub fn run(self, unit: &Unit, launch: &Launch, trace: &mut dyn Write) -> Result<Outcome> {
        let Self { ref module, mut inputs } = self;
        let (loaded, mut memory) = inputs.take_for(module);
        // A hash stands for what a buffer held, as a copy would double the memory of a run.
        let hash = |object: &Object| XxHash3_128::oneshot(object.bytes());
        let hashes = Vec::from_iter(memory.objects().iter().map(hash));
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = launch.threads.unwrap_or_else(cores);
        let settings = Settings { step_limit: launch.step_limit(), threads, ..Settings::default() };
        let statistics = match &launch.trace {
            None => Program::new(module, 0, form_of(module)).run(&loaded, &mut memory, &settings),
            Some(id) => {
                let item = loaded.grid.item_at([0, 1, 2].map(|axis| *id.get(axis).unwrap_or(&0)));
                let cause = "the launch has no work-item with the id that --trace names";
                let item = item.ok_or_else(|| Error::new(ErrorKind::Usage, cause))?;
                let tracer =
                    &mut Tracer::new(unit.frontend.machine_code().ok().zip(unit.kernel()), trace);
                let program = Program::tracing(module, 0, form_of(module), item);
                program.run_observed(&loaded, &mut memory, &settings, tracer)
            }
        };
        let printed = unkern_interp::printf::printed(module, &memory);
        // A failed `assert` prints why, and then traps.
        let statistics =
            statistics.map_err(|fault| match (&fault.cause, printed.calls.last()) {
                (Cause::Trap(_), Some(last)) => Error::from(fault)
                    .with_help(format_args!("it last printed {:?}", last.trim_end())),
                _ => Error::from(fault),
            })?;
        let objects = memory.into_objects().into_iter().zip(hashes);
        let buffers = inputs.buffers.iter().zip(objects).map(|(buffer, (object, before))| Buffer {
            name: buffer.name.clone(),
            is_changed: hash(&object) != before,
            bytes: object.into_bytes(),
            destination: buffer.to.clone(),
            scalar: buffer.layout.scalar(),
        });
        Ok(Outcome {
            buffers: buffers.collect(),
            stdout: printed.calls.concat().into_bytes(),
            steps: statistics.steps,
            gaps: [unfaithful(module), Vec::from_iter(printed.gap)].concat(),
            requires: requirements(module, &inputs, &statistics),
            coverage: statistics.coverage.block_share(),
            ..Outcome::default()
        })
    }
}

fn requirements(module: &Module, inputs: &Inputs, statistics: &Statistics) -> Vec<String> {
    let has_estimate = |function: &Function| {
        function.placed().any(|(_, inst)| match function.insts[inst].op {
            Op::MatrixProduct { total, .. } | Op::SparseMatrixProduct { total, .. } => {
                total != MatrixElement::I32
            }
            op => matches!(op, Op::Approximate { .. } | Op::ScaledMatrixProduct { .. }),
        })
    };
    let filters =
        inputs.arguments.iter().any(|it| matches!(it, Input::Sampler(it) if it.is_linear))
            || module.functions.iter().any(Function::has_linear_constant);
    let is_stochastic = |function: &Function| {
        function.placed().any(|it| matches!(function.insts[it.1].op, Op::StochasticCodes { .. }))
    };
    let needs = [
        module.functions.iter().any(is_stochastic).then_some(Requirement::AnyNeighbour),
        filters.then_some(Requirement::CoarseFilters),
        module.functions.iter().any(has_estimate).then_some(Requirement::RoundedEstimates),
        statistics.has_computed_nan.then_some(Requirement::ComputedNans),
    ];
    needs.into_iter().flatten().map(|it| explain(it, module, None)).collect()
}
