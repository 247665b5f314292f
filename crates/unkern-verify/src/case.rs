//! What the binary does with one launch.

use std::cell::OnceCell;

use unkern_interp::wave::{Order, Program, Settings, Statistics, Tapped};
use unkern_interp::{Access, Fault, Memory, Observer, Unobserved, printf};
use unkern_ir::Module;
use unkern_ir::eval::Event;
use unkern_launch::{Element, Input, Inputs, Layout, Scalar};

use crate::form_of;
use crate::judge::{Floats, Share};
use crate::variables::{self, Variable};
use crate::watch::Watched;
use crate::watch::coverage::{self, Coverage};
use crate::watch::races::{Detector, Race};
use crate::watch::rounding::Perturbed;
use crate::watch::stores::{self, Stored};

/// Other code for the same kernel may take this many times the binary's steps, and some more.
const STEP_FACTOR: u64 = 200;
const SPARE_STEPS: u64 = 1 << 22;
/// Other contents for what nothing wrote. One is not enough where such bits are computed with.
const FILLS: [u8; 5] = [0xa5, 0xff, 0xc3, 0x7f, 0x3f];

/// The kernel that source is measured against.
pub struct Binary<'m> {
    pub(crate) entry: usize,
    pub(crate) plain: Program<'m>,
    pub(crate) watched: Watched<'m>,
    perturbed: OnceCell<Perturbed<'m>>,
    /// Its symbols, and then its globals as wholes.
    pub(crate) variables: Vec<Variable>,
}

impl<'m> Binary<'m> {
    /// `symbols` names the variables inside the module's globals, if it came from a code object.
    pub fn new(module: &'m Module, entry: usize, symbols: &[Variable]) -> Self {
        Self {
            entry,
            plain: Program::new(module, entry, form_of(module)),
            watched: Watched::new(module, entry),
            perturbed: OnceCell::new(),
            variables: [symbols, &variables::in_module(module)].concat(),
        }
    }

    pub(crate) fn module(&self) -> &'m Module {
        self.plain.module()
    }

    pub(crate) fn perturbed(&self) -> &Perturbed<'m> {
        self.perturbed.get_or_init(|| Perturbed::new(self.module(), self.entry))
    }
}

/// All that a launch leaves.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Effects {
    /// The bytes of each buffer, and then of each writable global.
    pub areas: Vec<Vec<u8>>,
    pub printed: String,
}

impl Effects {
    pub fn of(module: &Module, inputs: &Inputs, memory: &Memory) -> Self {
        let buffers = memory.objects()[..inputs.buffers.len()].iter().map(|it| it.bytes().to_vec());
        let areas =
            buffers.chain(variables::contents(module, memory, inputs.buffers.len())).collect();
        Self { areas, printed: printf::printed(module, memory).calls.concat() }
    }
}

/// The memory that a launch starts with.
pub fn initial_memory(program: &Program, inputs: &Inputs) -> Result<Memory, Fault> {
    let (launch, mut memory) = inputs.load_for(program.module());
    program.run_groups(&launch, 0..0, &mut memory, &Settings::default(), &mut Unobserved)?;
    Ok(memory)
}

pub fn execute(
    program: &Program,
    inputs: &Inputs,
    settings: &Settings,
) -> Result<(Effects, Statistics), Fault> {
    let (launch, mut memory) = inputs.load_for(program.module());
    let statistics = program.run(&launch, &mut memory, settings)?;
    Ok((Effects::of(program.module(), inputs, &memory), statistics))
}

/// A buffer, or a global of the module.
pub struct Area {
    pub name: String,
    pub layout: Layout,
    /// Whether the metadata says that it holds integers. A pointer to bytes may lead to anything.
    pub is_declared_integer: bool,
    /// The variables in it that have names of their own.
    pub parts: Vec<Variable>,
    pub before: Vec<u8>,
    pub expected: Vec<u8>,
    /// For each byte, whether it comes from what nothing wrote, or is the address of a global.
    /// Empty if none is.
    pub undefined: Vec<bool>,
    pub stored: Stored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Given,
    /// Invented, with the numbers that a kernel is likely to be meant for.
    Ordinary,
    /// Invented, with numbers for which C may leave the result open.
    Extreme,
}

/// One launch, with the binary's results.
pub struct Case {
    pub inputs: Inputs,
    pub provenance: Provenance,
    pub addresses: Vec<u64>,
    pub areas: Vec<Area>,
    pub printed: printf::Printed,
    pub statistics: Statistics,
    pub coverage: Coverage,
    /// Whether the binary gave other results when its waves ran in the opposite order.
    pub is_unstable: bool,
    pub race: Option<Race>,
    pub texels: Texels,
}

/// The least well defined of what the accesses to images have met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Texels {
    Inside,
    /// Machine code also has a border where its source asked for no addressing.
    Border,
    /// OpenCL leaves the result open, and a driver may touch any memory.
    Open,
    /// Nor does AMD's code show what another device does.
    Uncertain,
}

struct Observers<'a>(
    Detector<'a>,
    coverage::CoverageRecorder<'a>,
    stores::StoreRecorder<'a>,
    Texels,
);

impl Observer for Observers<'_> {
    fn accessed(&mut self, access: &Access) {
        self.0.accessed(access);
        self.2.accessed(access);
    }

    fn met_texel(&mut self, event: Event) {
        self.3 = self.3.max(match event {
            Event::Border => Texels::Border,
            Event::UncertainTexel => Texels::Uncertain,
            _ => Texels::Open,
        });
    }

    fn passed_barrier(&mut self, group: u64) {
        self.0.passed_barrier(group);
    }

    fn tapped(&mut self, op: &mut Tapped) {
        self.0.tapped(op);
        self.1.tapped(op);
        self.2.tapped(op);
    }
}

impl Area {
    fn mark_undefined(&mut self, is_undefined: impl Fn(&Self, usize) -> bool) {
        let marks: Vec<bool> = (0..self.expected.len())
            .map(|at| self.undefined.get(at) == Some(&true) || is_undefined(self, at))
            .collect();
        self.undefined = marks;
    }

    /// Other code has its globals at other addresses.
    fn mark_addresses(&mut self, globals: &[unkern_interp::Object]) {
        let is_address = |area: &Self, at: usize| {
            let word =
                area.expected[at & !7..].first_chunk().map_or(0, |&it| u64::from_le_bytes(it));
            let holds = |it: &unkern_interp::Object| {
                word.wrapping_sub(it.address) < it.bytes().len() as u64
            };
            area.stored.bytes[at] && word >> 32 != 0 && globals.iter().any(holds)
        };
        if !globals.is_empty() && !self.stored.bytes.is_empty() {
            self.mark_undefined(is_address);
        }
    }

    /// The bytes that are stored, and how many of them are undefined.
    pub fn stored_bytes(&self) -> Share {
        let stored = || self.stored.bytes.iter();
        let left_out =
            stored().zip(&self.undefined).filter(|(stored, undefined)| **stored && **undefined);
        Share { stored: stored().filter(|it| **it).count(), left_out: left_out.count() }
    }
}

impl Case {
    /// Whether only AMD's own code can show what some source does here.
    pub fn is_open_for(&self, source: &str) -> bool {
        self.texels >= Texels::Open
            || self.texels == Texels::Border && source.contains("CLK_ADDRESS_NONE")
    }

    /// Runs the binary watched, with other undefined bits, and backward.
    pub fn study(
        binary: &Binary,
        inputs: Inputs,
        provenance: Provenance,
        step_limit: u64,
    ) -> Result<Self, Fault> {
        let (module, watched, count) = (binary.module(), &binary.watched, inputs.buffers.len());
        let first = initial_memory(&binary.plain, &inputs)?;
        let (launch, mut memory) = inputs.load_for(module);
        let mut observers = Observers(
            Detector::new(watched),
            coverage::CoverageRecorder::new(watched),
            stores::StoreRecorder::new(&watched.sites, &first),
            Texels::Inside,
        );
        let settings = Settings { step_limit, ..Settings::default() };
        let statistics =
            watched.program.run_observed(&launch, &mut memory, &settings, &mut observers)?;
        let Observers(detector, outcomes, mut stores, texels) = observers;
        let (race, reads_unwritten) = detector.finish();
        let buffers = inputs
            .buffers
            .iter()
            .enumerate()
            .map(|(index, it)| (index, it.layout.clone(), Vec::new()));
        let globals = variables::writable(module).enumerate().map(|(nth, (index, global))| {
            let element =
                global.variable.element.and_then(|ty| Scalar::all().find(|it| it.ty == ty));
            let parts = binary.variables.iter().filter(|it| it.global == nth).cloned().collect();
            (count + index, Layout::array(element.unwrap_or(Scalar::INT)), parts)
        });
        let is_declared_integer = |index: usize| {
            let parameters = binary.plain.kernel().kernel.iter().flat_map(|it| &it.parameters);
            parameters
                .zip(&inputs.arguments)
                .filter(|(_, argument)| matches!(argument, Input::Buffer(it) if *it == index))
                .filter_map(|(parameter, _)| Element::declared(&parameter.type_name))
                .any(|it| it.scalar.ty.is_int() && it.scalar.bytes() > 1)
        };
        let area = |(index, layout, parts): (usize, _, _)| {
            let mut area = Area {
                name: first.objects()[index].name.to_string(),
                layout,
                is_declared_integer: is_declared_integer(index),
                parts,
                before: first.objects()[index].bytes().to_vec(),
                expected: memory.objects()[index].bytes().to_vec(),
                undefined: Vec::new(),
                stored: std::mem::take(&mut stores.stored[index]),
            };
            area.mark_addresses(&first.objects()[count..][..module.globals.len()]);
            area
        };
        let mut case = Self {
            provenance,
            addresses: first.objects()[..count].iter().map(|object| object.address).collect(),
            areas: buffers.chain(globals).map(area).collect(),
            printed: printf::printed(module, &memory),
            coverage: outcomes.coverage(statistics.coverage.clone()),
            statistics,
            is_unstable: false,
            race,
            texels,
            inputs,
        };
        let settings = case.settings();
        for &fill in &FILLS[..if reads_unwritten { FILLS.len() } else { 1 }] {
            let refilled = execute(&binary.plain, &case.inputs, &Settings { fill, ..settings });
            for (area, theirs) in
                case.areas.iter_mut().zip(refilled.iter().flat_map(|it| &it.0.areas))
            {
                if area.expected != *theirs {
                    area.mark_undefined(|area, at| area.expected[at] != theirs[at]);
                }
            }
        }
        // An invented launch that races is of little use, so it is not worth the runs of a tolerance.
        let is_spare = provenance != Provenance::Given && case.race > Some(Race::InStep);
        let floats = if is_spare { Floats::Exact } else { Floats::Close };
        let backward =
            execute(&binary.plain, &case.inputs, &Settings { order: Order::Backward, ..settings });
        case.is_unstable =
            backward.map_or(true, |(actual, _)| case.compare(binary, &actual, floats).is_err());
        Ok(case)
    }

    /// For any other run on the same inputs.
    pub fn settings(&self) -> Settings {
        let step_limit =
            self.statistics.steps.saturating_mul(STEP_FACTOR).saturating_add(SPARE_STEPS);
        Settings { step_limit, ..Settings::default() }
    }

    pub fn stores(&self) -> bool {
        !self.printed.calls.is_empty()
            || self.areas.iter().any(|area| !area.stored.bytes.is_empty())
    }

    /// Whether the binary prints, or leaves a defined byte other than it found it.
    pub fn has_effect(&self) -> bool {
        let changes = |Area { before, expected, undefined, .. }: &Area| {
            before != expected
                && (0..before.len())
                    .any(|at| before[at] != expected[at] && undefined.get(at) != Some(&true))
        };
        !self.printed.calls.is_empty() || self.areas.iter().any(changes)
    }

    pub fn is_mostly_undefined(&self) -> bool {
        self.texels == Texels::Uncertain
            || self.areas.iter().any(|area| area.stored_bytes().is_mostly_left_out())
    }
}
