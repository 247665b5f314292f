//! Draws the sizes and values of one launch, to suit how the kernel uses its arguments.

use unkern_interp::{Grid, Stray};
use unkern_ir::cfg::Cfg;
use unkern_ir::image::Handle;
use unkern_ir::{Bits, Function, Kernel, Op, Query, Requirement, Space, Type, Value};

use super::extremes::Spread;
use super::images::{Oddity, draw_sampler};
use super::regions::{self, Region, RegionField, RegionKind};
use super::roles::{self, Roles};
use unkern_launch::fill::Fill;
use unkern_launch::random::Random;
use unkern_launch::{Buffer, Data, Input, Inputs, Layout, Scalar};

const FIRST_RECORDS: usize = 1024;
const MAX_FIRST_BYTES: usize = 1 << 18;
const MAX_BUFFER_BYTES: usize = 16 << 20;
const MAX_TOTAL_BYTES: usize = 64 << 20;
const FIRST_LOCAL_BYTES: usize = 4 << 10;
const MAX_LOCAL_BYTES: usize = 64 << 10;
const MAX_VALUE_BYTES: usize = 1 << 20;
const LONG: u64 = 300;
/// More work-items than 16 bits can number.
const CROWD: u32 = (1 << 16) + 1;
const MAX_LENGTHS: usize = 6;

#[derive(Clone)]
pub struct Plan {
    grid: Grid,
    /// For each field.
    fills: Vec<Fill>,
    /// The bytes of each region.
    sizes: Vec<usize>,
    seed: u32,
    /// With the region of its image.
    oddity: Option<(usize, Oddity)>,
}

pub struct Planner {
    kernel: Kernel,
    dimensions: u32,
    /// Whether a launch may have a global offset, and whether the kernel would notice.
    allows_offset: bool,
    uses_offset: bool,
    /// For each axis, whether the kernel asks anything about it.
    asks: [bool; 3],
    /// Whether it asks for a work-item's place in the second dimension of its group.
    has_rows: bool,
    /// The size of a group is a multiple of this.
    group_unit: u32,
    pub(super) regions: Vec<Region>,
    pub(super) fields: Vec<RegionField>,
    /// For each field, with the constants that it is compared with.
    pub(super) roles: Vec<(Roles, Vec<(Type, Bits)>)>,
    /// The regions that are buffers.
    pub(super) buffers: Vec<usize>,
}

impl Planner {
    /// `decompiled` is the `binary` after the passes. Groups also suit the `source`, if there is one,
    /// and images its text.
    pub fn new(
        binary: &Function,
        decompiled: &Function,
        source: Option<&Kernel>,
        hints: super::Hints,
    ) -> Option<Self> {
        let (mut kernel, cfg) = (binary.kernel.clone()?, Cfg::new(decompiled));
        if let Some(source) = source {
            kernel.required_size = kernel.required_size.or(source.required_size);
            kernel.max_group_size = kernel.max_group_size.min(source.max_group_size);
        }
        let (regions, fields) = regions::find(decompiled, &kernel.parameters, &cfg, hints.text);
        let constant =
            |&value: &Value| Some((decompiled.ty(value), decompiled.as_constant(value)?));
        let with_constants =
            |roles: Roles| (roles.clone(), roles.constants.iter().filter_map(constant).collect());
        let roles =
            roles::find(decompiled, &cfg, &fields).into_iter().map(with_constants).collect();
        let (mut dimensions, mut uses_offset, mut asks) = (1, false, [false; 3]);
        let mut has_rows = false;
        for (_, inst) in decompiled.placed() {
            if let Op::Query { what, dimension } = decompiled.insts[inst].op {
                dimensions = dimensions.max(dimension + 1);
                asks[dimension as usize] = true;
                has_rows |= dimension == 1 && matches!(what, Query::LocalId | Query::GlobalId);
                uses_offset |= matches!(what, Query::GlobalId | Query::GlobalOffset);
            }
        }
        let required =
            kernel.required_size.and_then(|size| size.iter().rposition(|&size| size > 1));
        let dimensions = dimensions.max(required.map_or(1, |axis| axis as u32 + 1));
        let requires =
            |what| decompiled.kernel.as_ref().is_some_and(|it| it.requires.contains(&what));
        let fills_waves = requires(Requirement::FullWaves);
        let allows_offset = !hints.lacks_offsets && !requires(Requirement::NoOffset);
        let buffers =
            (0..regions.len()).filter(|&index| regions[index].kind == RegionKind::Buffer).collect();
        Some(Self {
            kernel,
            dimensions,
            allows_offset,
            uses_offset: uses_offset && allows_offset,
            asks,
            has_rows,
            group_unit: binary.wave_size.filter(|_| fills_waves).unwrap_or(1),
            regions,
            fields,
            roles,
            buffers,
        })
    }

    pub fn draw(&self, random: &mut Random) -> Plan {
        let grid = self.draw_grid(random);
        let size = |region: &Region| match region.kind {
            RegionKind::Value => region.stride.min(MAX_VALUE_BYTES),
            RegionKind::Buffer => {
                FIRST_RECORDS.min(MAX_FIRST_BYTES / region.stride) * region.stride
            }
            RegionKind::Local => FIRST_LOCAL_BYTES,
        };
        let fills =
            (0..self.fields.len()).map(|field| self.draw_fill(field, &grid, random)).collect();
        let sizes = self.regions.iter().map(size).collect();
        Plan { grid, fills, sizes, seed: random.word(), oddity: None }
    }

    /// A plan like one that worked, with new data and a few other choices.
    pub fn vary(&self, plan: &Plan, random: &mut Random) -> Plan {
        let mut plan = Plan { seed: random.word(), ..plan.clone() };
        for _ in 0..1 + random.below(2 + self.fields.len() / 4) {
            match random.below(self.fields.len() + 1) {
                field if field < self.fields.len() => {
                    plan.fills[field] = self.draw_fill(field, &plan.grid, random)
                }
                _ => plan.grid = self.draw_grid(random),
            }
        }
        plan
    }

    /// A plan like one that raced, changed in ways that tend to keep work-items apart: fewer groups,
    /// wider pitches and shorter loops.
    pub fn separate(&self, plan: &Plan, random: &mut Random) -> Plan {
        let mut plan = plan.clone();
        let Grid { global, local, .. } = &mut plan.grid;
        (0..3).filter(|_| random.below(3) != 0).for_each(|axis| global[axis] = local[axis]);
        let items =
            global.iter().map(|&size| u64::from(size)).fold(1, u64::saturating_mul).min(1 << 20);
        for ((field, (roles, _)), fill) in self.fields.iter().zip(&self.roles).zip(&mut plan.fills)
        {
            if self.regions[field.region].kind != RegionKind::Value || !field.scalar.ty.is_int() {
                continue;
            }
            let is_pitch = roles.scatters && !roles.is_subtracted;
            let number = match random.below(6) {
                0..=2 if is_pitch && !roles.is_compared => {
                    random.pick(&[items, 4 * items + 3, 67, 1031])
                }
                0 if is_pitch => items,
                1 if roles.bounds || roles.is_compared => 1 + random.below(4) as u64,
                _ => continue,
            };
            *fill = Fill::Repeat(vec![number]);
        }
        plan
    }

    /// The same plan with other numbers in its regions of one kind.
    /// `None` if it has no number of a type that the spread is for.
    pub fn spread(
        &self,
        plan: &Plan,
        spread: Spread,
        kind: RegionKind,
        random: &mut Random,
    ) -> Option<Plan> {
        let (mut plan, mut has_changed) = (plan.clone(), false);
        for ((field, (roles, _)), fill) in self.fields.iter().zip(&self.roles).zip(&mut plan.fills)
        {
            let is_free = field.scalar.ty.is_float() || !roles.is_size() && !roles.divides;
            if is_free
                && self.regions[field.region].kind == kind
                && let Some(numbers) = spread.draw(field.scalar, random)
            {
                *fill = Fill::Repeat(numbers);
                has_changed = true;
            }
        }
        has_changed.then_some(plan)
    }

    /// The same plan with more than a byte holds in each argument that may be a length, in turn.
    pub fn lengthened(&self, plan: &Plan) -> Vec<Plan> {
        let lengthen = |index: usize| {
            let mut plan = plan.clone();
            plan.fills[index] = Fill::Repeat(vec![LONG]);
            plan
        };
        self.lengths().take(MAX_LENGTHS).map(lengthen).collect()
    }

    /// The same plan with each image of another size or format, in turn.
    pub fn with_odd_images(&self, plan: &Plan) -> Vec<Plan> {
        let images = self.regions.iter().enumerate().filter_map(|it| Some((it.0, it.1.image?)));
        let oddities =
            images.flat_map(|(at, it)| it.oddities().into_iter().map(move |it| (at, it)));
        oddities.map(|it| Plan { oddity: Some(it), ..plan.clone() }).collect()
    }

    /// The same plan with ids beyond 16 bits. In the first, what may bound those is as large.
    pub fn crowded(&self, plan: &Plan) -> [Plan; 2] {
        let mut plan = plan.clone();
        let Grid { global, local, .. } = &mut plan.grid;
        *global = [CROWD.next_multiple_of(local[0].max(1)), local[1], local[2]];
        let (mut bounded, items) = (plan.clone(), plan.grid.global[0]);
        for index in self.lengths().filter(|&it| self.fields[it].scalar.bytes() > 2) {
            bounded.fills[index] = Fill::Repeat(vec![items.into()]);
        }
        [bounded, plan]
    }

    /// The same plan with what only a source may ask for: an offset, and more dimensions. Each list
    /// begins with its boldest plan.
    pub fn reshaped(&self, plan: &Plan) -> [Vec<Plan>; 2] {
        let mut flat = Grid { dimensions: 3, ..plan.grid };
        // Only OpenCL has offsets, and only its metadata has types.
        if self.allows_offset && self.kernel.parameters.iter().any(|it| !it.type_name.is_empty()) {
            flat.offset[0] = flat.offset[0].max(2);
        }
        let (mut stacked, mut folded) = (flat, flat);
        for axis in (1..3).filter(|&axis| flat.global[axis] == 1) {
            stacked.global[axis] = 2;
            if self.kernel.required_size.is_none() && folded.local[0].is_multiple_of(2) {
                folded.local[0] /= 2;
                (folded.local[axis], folded.global[axis]) = (2, 2);
            }
        }
        let plans =
            |grids: &[Grid]| grids.iter().map(|&grid| Plan { grid, ..plan.clone() }).collect();
        [plans(&[stacked, flat]), plans(Some(folded).filter(|it| *it != flat).as_slice())]
    }

    /// The fields that are arguments and may be lengths.
    fn lengths(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|&index| {
            let (field, roles) = (&self.fields[index], &self.roles[index].0);
            self.regions[field.region].kind == RegionKind::Value
                && field.pointee.is_none()
                && field.scalar.ty.is_int()
                && field.scalar.bytes() > 1
                && (roles.is_size() || roles.is_compared)
        })
    }

    fn draw_grid(&self, random: &mut Random) -> Grid {
        let mut local = match self.dimensions {
            1 => [random.pick(&[64, 64, 64, 128, 128, 256, 32, 16, 8]), 1, 1],
            2 => random.pick(&[[8, 8, 1], [16, 8, 1], [16, 16, 1], [4, 16, 1], [32, 4, 1]]),
            _ => random.pick(&[[4, 4, 4], [8, 4, 2], [2, 4, 8], [64, 1, 1], [16, 8, 1]]),
        };
        let most = self.kernel.max_group_size.max(1);
        if random.below(3) == 0 && most <= 1024 {
            // A kernel with a limit of its own is often written for exactly that size.
            let side = if self.has_rows { 1 << (most.ilog2() / 2) } else { 1 };
            local = [most / side, side, 1];
        }
        while local.iter().product::<u32>() > most {
            local.iter_mut().max().into_iter().for_each(|largest| *largest /= 2);
        }
        if !local.iter().product::<u32>().is_multiple_of(self.group_unit) {
            local = [self.group_unit.min(most), 1, 1];
        }
        let mut grid = Grid { dimensions: self.dimensions, ..Grid::line(1, 1) };
        grid.local = self.kernel.required_size.unwrap_or(local);
        let is_shifted = self.uses_offset && random.below(3) == 0;
        // Ids of different dimensions may index one array, where they must not meet.
        let spacing = if is_shifted && self.dimensions > 1 { random.pick(&[0, 256]) } else { 0 };
        for axis in 0..self.dimensions as usize {
            let groups = random.pick(if self.dimensions == 1 {
                &[2, 3, 4, 2, 1][..]
            } else {
                &[1, 2, 2, 3]
            });
            // Further groups would only repeat the first one's accesses, and race with them.
            let groups = if self.dimensions > 1 && !self.asks[axis] { 1 } else { groups };
            grid.global[axis] = grid.local[axis].saturating_mul(groups);
            grid.offset[axis] = if is_shifted { random.pick(&[1, 3, 8]) } else { 0 };
            grid.offset[axis] += spacing * axis as u64;
        }
        grid
    }

    fn draw_fill(&self, index: usize, grid: &Grid, random: &mut Random) -> Fill {
        let (RegionField { scalar, region, .. }, (roles, constants)) =
            (&self.fields[index], &self.roles[index]);
        let dealer = Dealer { scalar: *scalar, roles, constants, grid };
        match (scalar.ty.is_float(), self.regions[*region].kind) {
            (true, kind) => dealer.reals(kind, random),
            (false, RegionKind::Value) => dealer.integer(random),
            (false, _) => dealer.integers(random),
        }
    }

    /// Makes room for a stray access, if a larger buffer is all that it needs.
    pub fn grow(&self, plan: &mut Plan, stray: &Stray) -> bool {
        let Some(nearest) = &stray.nearest else { return false };
        let is_named = |region: &Region| {
            region.kind == RegionKind::Local
                && region.name == nearest.name.replace("argument ", "arg")
        };
        let (region, most) = match stray.space {
            Space::Global => (self.buffers.get(nearest.index).copied(), MAX_BUFFER_BYTES),
            Space::Local => (self.regions.iter().position(is_named), MAX_LOCAL_BYTES),
            _ => return false,
        };
        let (Some(region), Ok(offset)) = (region, usize::try_from(nearest.offset)) else {
            return false;
        };
        let needed = offset.saturating_add(stray.bytes as usize);
        if needed > most || needed <= plan.sizes[region] {
            return false;
        }
        plan.sizes[region] = (2 * needed.next_power_of_two())
            .min(most)
            .next_multiple_of(self.regions[region].stride);
        plan.sizes.iter().sum::<usize>() <= MAX_TOTAL_BYTES
    }

    pub fn inputs(&self, plan: &Plan) -> Inputs {
        let stream = |index: usize| Random::new("image", index as u32, plan.seed);
        let image = |region: usize| {
            let (common, own) = (&mut stream(0), &mut stream(region + 1));
            let image = self.regions[region].image?.draw(&plan.grid, common, own);
            Some(plan.oddity.filter(|it| it.0 == region).map_or(image, |it| it.1.apply(image)))
        };
        let size = |region: usize| match image(region) {
            Some(image) => image.texels() as usize * image.texel_bytes() as usize,
            None => plan.sizes[region],
        };
        let buffer_of = |region: usize| self.buffers.partition_point(|&other| other < region);
        let fields_of = |region| {
            self.fields.iter().enumerate().filter(move |(_, field)| field.region == region)
        };
        let data = |region: usize| {
            let (stride, mut data) =
                (self.regions[region].stride.max(1), Data::from(vec![0; size(region)]));
            for (index, field) in
                fields_of(region).filter(|(_, it)| it.offset + it.scalar.bytes() <= size(region))
            {
                if let Some(pointee) = field.pointee {
                    data.pointers.extend(
                        (field.offset..data.bytes.len())
                            .step_by(stride)
                            .map(|at| (at, buffer_of(pointee))),
                    );
                    continue;
                }
                // Each field has its own stream, so that growing one buffer leaves the others alone.
                let mut random = Random::new("", index as u32, plan.seed);
                plan.fills[index].write(
                    field.scalar,
                    data.bytes[field.offset..].chunks_mut(stride),
                    &mut random,
                );
            }
            data.pointers.sort_unstable();
            data
        };
        let buffer = |&index: &usize| {
            let region = &self.regions[index];
            let fields = fields_of(index).map(|(_, field)| (field.offset, field.scalar)).collect();
            Buffer {
                name: region.name.clone(),
                layout: Layout { stride: region.stride, fields },
                data: data(index),
                to: None,
            }
        };
        let argument = |index: usize| match self.regions[index].kind {
            _ if let Some(image) = image(index) => Input::Image(image, buffer_of(index)),
            _ if self.kernel.parameters[index].handle() == Some(Handle::Sampler) => {
                Input::Sampler(draw_sampler(&mut stream(index + 1)))
            }
            RegionKind::Value => Input::Value(data(index)),
            RegionKind::Buffer => Input::Buffer(buffer_of(index)),
            RegionKind::Local => Input::Local(plan.sizes[index] as u32),
        };
        let arguments = (0..self.kernel.parameters.len()).map(argument).collect();
        Inputs {
            grid: plan.grid,
            arguments,
            buffers: self.buffers.iter().map(buffer).collect(),
            sources: Vec::new(),
        }
    }
}

/// Draws the fill of one field.
struct Dealer<'a> {
    scalar: Scalar,
    roles: &'a Roles,
    constants: &'a [(Type, Bits)],
    grid: &'a Grid,
}

impl Dealer<'_> {
    fn is_index(&self) -> bool {
        self.roles.gathers || self.roles.scatters
    }

    fn items(&self) -> i128 {
        self.grid.global.iter().map(|&size| i128::from(size)).product()
    }

    /// One of the constants that the field is compared with, or a neighbour of it.
    fn near_constant(&self, random: &mut Random) -> Option<i128> {
        let (ty, bits) = *self
            .constants
            .get(random.below(self.constants.len().max(1)))
            .filter(|it| it.0.is_int())?;
        Some(ty.signed(bits).saturating_add(random.pick(&[0, 0, 1, -1])))
    }

    fn between(&self, low: i128, high: i128, is_sorted: bool) -> Fill {
        let (least, most) = self.scalar.range();
        let low = if self.roles.divides { low.max(1) } else { low }.clamp(least, most);
        Fill::Integers { low, high: high.clamp(low, most), is_sorted }
    }

    fn exactly(&self, number: i128) -> u64 {
        if self.roles.divides && matches!(number, 0 | -1) { 1 } else { number as u64 }
    }

    /// A number that is passed by value.
    fn integer(&self, random: &mut Random) -> Fill {
        if self.is_index()
            && self.roles.is_subtracted
            && !self.roles.divides
            && random.below(3) == 0
        {
            return Fill::Repeat(vec![0]);
        }
        let is_size = self.roles.is_size();
        let width = i128::from(self.grid.global[random.below(self.grid.dimensions as usize)]);
        let small = 1 + random.below(8) as i128;
        let number = match random.below(if is_size {
            16
        } else if self.roles.is_compared {
            22
        } else {
            40
        }) {
            0..=2 => width,
            3 | 4 => width - random.pick(&[1, 3, 5]).min(width - 1),
            5 => self.items(),
            6..=8 => small,
            9 => 1,
            10 => 1 << random.below(7),
            11 => 1 + random.below(3 * self.items().min(1 << 20) as usize) as i128,
            12 => 0,
            13..=15 => self.near_constant(random).unwrap_or(8 + random.below(32) as i128),
            16 | 17 if self.scalar.is_signed => -small,
            _ if self.roles.divides => {
                return self.between(
                    1,
                    i128::MAX >> random.below(127).max(128 - self.scalar.ty.bits() as usize),
                    false,
                );
            }
            _ => return Fill::Varied,
        };
        Fill::Repeat(vec![self.exactly(number)])
    }

    /// The numbers of a buffer.
    fn integers(&self, random: &mut Random) -> Fill {
        let (roles, items) = (self.roles, self.items());
        let is_size = roles.is_size();
        match random.below(8) {
            0..=4 if roles.scatters && !roles.bounds => Fill::Permutation,
            0..=3 if roles.bounds && self.is_index() => {
                self.between(0, FIRST_RECORDS as i128 * random.pick(&[1, 3, 8]), true)
            }
            0..=2 if is_size => self.between(0, items - 1, roles.bounds && random.below(3) == 0),
            ..=5 if is_size => self.between(0, random.pick(&[1, 3, 7, 20, 60]), false),
            5 | 6 if !self.constants.is_empty() => {
                let draw = |_| {
                    self.exactly(
                        self.near_constant(random)
                            .filter(|_| random.below(4) != 0)
                            .unwrap_or_else(|| random.below(8) as i128),
                    )
                };
                Fill::Repeat((0..251).map(draw).collect())
            }
            4 | 6 if roles.is_compared => {
                let size = random.pick(&[2, 10, 100, 1000]);
                self.between(if self.is_index() { 0 } else { -size }, size, false)
            }
            _ if roles.divides => {
                self.between(1, 1 << (1 + random.below(self.scalar.ty.bits() as usize)), false)
            }
            _ => Fill::Varied,
        }
    }

    fn reals(&self, kind: RegionKind, random: &mut Random) -> Fill {
        let constant = self.constants.get(random.below(self.constants.len().max(1)));
        let constant = constant
            .filter(|it| it.0.is_float())
            .map(|&(ty, bits)| ty.real(bits))
            .filter(|it| it.abs() < 1e4);
        let (low, high) = match random.below(8) {
            0 | 1 => (-1.0, 1.0),
            2 => (0.0, 1.0),
            3 => (0.25, 4.0),
            4 => (-30.0, 30.0),
            5 if let Some(constant) = constant => {
                (constant - 1.0 - constant.abs() / 2.0, constant + 1.0 + constant.abs() / 2.0)
            }
            6 if self.roles.is_compared && !self.roles.divides => {
                let (low, steps) = if kind == RegionKind::Value { (0.0, 1) } else { (-2.0, 4) };
                return Fill::Grid { low, step: 1.0, steps };
            }
            _ => (-4.0, 4.0),
        };
        Fill::Reals { low, high, is_sorted: false }
    }
}
