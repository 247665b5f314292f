//! Finds the memory that a kernel is given, and the numbers and pointers in it.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Cfg;
use unkern_ir::image::Handle;
use unkern_ir::{Def, Function, Layout, Op, Parameter, Space, Type, Value};

use unkern_launch::{Element, Scalar};

use super::images::ImageUse;

const MAX_DEPTH: usize = 64;
const MAX_REGIONS: usize = 1024;
const MAX_RECORD_BYTES: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegionKind {
    /// The bytes of an argument that is passed by value.
    Value,
    Buffer,
    Local,
}

/// The first regions are the kernel's parameters, in order. The others are what pointers in them lead to.
pub struct Region {
    pub name: String,
    pub kind: RegionKind,
    /// The size of a value, or of each record of a buffer.
    pub stride: usize,
    pub declared: Option<Element>,
    /// What it is, if it holds texels.
    pub image: Option<ImageUse>,
    /// The size and the members of its struct, where the input describes one.
    record: Option<(usize, Vec<(usize, Scalar)>)>,
    sightings: Vec<Sighting>,
    /// The values that are stored in it.
    pub stored: Vec<Value>,
    /// The greatest common divisor of the distances by which addresses in it vary.
    step: u64,
}

/// An access to a region, or a use of its parameter.
#[derive(Clone, Copy)]
struct Sighting {
    offset: i64,
    ty: Type,
    /// The value that was read.
    value: Option<Value>,
    pointee: Option<usize>,
}

/// A number or pointer in each record of a region.
pub struct RegionField {
    pub region: usize,
    pub offset: usize,
    pub scalar: Scalar,
    pub pointee: Option<usize>,
    /// The values that are read from it.
    pub values: Vec<Value>,
}

/// `offset` plus a multiple of `step`.
#[derive(Clone, Copy, Default)]
struct Distance {
    offset: i64,
    step: u64,
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Distance {
    fn plus(self, other: Self) -> Self {
        Self { offset: self.offset.wrapping_add(other.offset), step: gcd(self.step, other.step) }
    }

    fn times(self, factor: i64) -> Self {
        Self {
            offset: self.offset.wrapping_mul(factor),
            step: self.step.checked_mul(factor.unsigned_abs()).unwrap_or(1),
        }
    }
}

struct Finder<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    regions: Vec<Region>,
    pointees: FxHashMap<(usize, i64), usize>,
}

/// The floats, and the integers that are only copies of their bits.
fn float_bits(function: &Function) -> FxHashSet<Value> {
    let mut copies: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let mut link = |a: Value, b: Value| {
        if ![a, b].iter().any(|&it| matches!(function.def(it), Def::Constant(_) | Def::Undefined)) {
            copies.entry(a).or_default().push(b);
            copies.entry(b).or_default().push(a);
        }
    };
    for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
        let copied = match data.op {
            Op::Bitcast | Op::Extract { .. } | Op::Vector => &data.args[..],
            Op::Select | Op::Masked => &data.args[1..],
            _ => continue,
        };
        copied.iter().for_each(|&arg| link(arg, data.results[0]));
    }
    for edge in function.blocks.values().flat_map(|block| block.exit.edges()) {
        edge.args
            .iter()
            .zip(&function.blocks[edge.target].params)
            .for_each(|(&arg, &param)| link(arg, param));
    }
    let mut work: Vec<Value> =
        copies.keys().copied().filter(|&it| function.ty(it).is_float()).collect();
    let mut floats = FxHashSet::default();
    while let Some(value) = work.pop() {
        if floats.insert(value) {
            work.extend(&copies[&value]);
        }
    }
    floats
}

/// `None` for a union, whose members say less than its uses.
fn record(layout: &Layout) -> Option<(usize, Vec<(usize, Scalar)>)> {
    let member = |(offset, member): &(u32, Parameter)| {
        Some((*offset as usize, Element::declared(&member.type_name)?.scalar))
    };
    let members: Vec<_> = layout.members.iter().filter_map(member).collect();
    let end = members.iter().try_fold(0, |end, (at, it)| (end <= *at).then(|| at + it.bytes()))?;
    let size = layout.size as usize;
    (end > 0 && end <= size && size as u64 <= MAX_RECORD_BYTES).then_some((size, members))
}

/// The regions, and their fields in order of region and offset.
pub fn find(
    function: &Function,
    parameters: &[Parameter],
    cfg: &Cfg,
    source: Option<&str>,
) -> (Vec<Region>, Vec<RegionField>) {
    let floats = float_bits(function);
    let meant = |value: Value| match function.ty(value) {
        ty if floats.contains(&value) => {
            Type::float(ty.element_bits()).with_lanes(ty.lanes() as u16)
        }
        ty if ty.space().is_some() => ty.int(),
        ty => ty,
    };
    let region = |(index, (parameter, &value)): (usize, (&Parameter, &Value))| {
        let space = function.ty(value).space();
        let kind = match space {
            _ if parameter.handle() == Some(Handle::Sampler) => RegionKind::Value,
            None | Some(Space::Private) => RegionKind::Value,
            Some(Space::Local) => RegionKind::Local,
            Some(_) => RegionKind::Buffer,
        };
        let name =
            if parameter.name.is_empty() { format!("arg{index}") } else { parameter.name.clone() };
        let own = space.is_none().then(|| Sighting {
            offset: 0,
            ty: meant(value),
            value: Some(value),
            pointee: None,
        });
        let declared = Element::declared(&parameter.type_name)
            .filter(|it| kind != RegionKind::Value || it.bytes() == parameter.size as usize);
        let image = ImageUse::of(function, value, source);
        let channel = image.map(|it| it.channel_type.number());
        Region {
            name,
            kind,
            stride: parameter.size as usize,
            declared: channel.map(|(ty, is_signed)| Scalar { ty, is_signed }.into()).or(declared),
            image,
            record: parameter.layout.as_ref().and_then(record),
            sightings: own.into_iter().collect(),
            stored: Vec::new(),
            step: 0,
        }
    };
    let regions = parameters.iter().zip(function.params()).enumerate().map(region).collect();
    let mut finder = Finder { function, cfg, regions, pointees: FxHashMap::default() };
    for data in cfg
        .order
        .iter()
        .flat_map(|&block| &function.blocks[block].insts)
        .map(|&inst| &function.insts[inst])
    {
        let moved = match data.op {
            Op::Load { .. } | Op::Atomic { .. } | Op::CompareSwap => data.results[0],
            Op::ReadImage { .. } | Op::SampleImage { .. } => data.results[0],
            Op::Store { .. } => data.args[1],
            _ => continue,
        };
        if let Some((region, Distance { offset, step })) = finder.address(data.args[0], 0) {
            let region = &mut finder.regions[region];
            region.sightings.push(Sighting {
                offset,
                ty: meant(moved),
                value: data.results.first().copied(),
                pointee: None,
            });
            region.stored.extend(data.results.is_empty().then_some(moved));
            region.step = gcd(region.step, step);
        }
    }
    let mut regions = finder.regions;
    // Source may read a struct that the kernel is not seen to, and zeros would hide that.
    for region in
        regions.iter_mut().filter(|it| it.kind == RegionKind::Value && it.sightings.is_empty())
    {
        let word = |offset| Sighting { offset, ty: Type::I32, value: None, pointee: None };
        region.sightings.extend(
            (0..region.stride.min(MAX_RECORD_BYTES as usize) / 4).map(|it| word(4 * it as i64)),
        );
    }
    let fields =
        regions.iter_mut().enumerate().flat_map(|(index, region)| region.lay_out(index)).collect();
    (regions, fields)
}

impl Finder<'_> {
    /// The region that a pointer leads into, and how far.
    fn address(&mut self, pointer: Value, depth: usize) -> Option<(usize, Distance)> {
        // A loaded number may be an offset, so it counts as the base only if nothing else does.
        [false, true]
            .into_iter()
            .find_map(|may_load| self.trace(pointer, may_load, depth, &mut FxHashSet::default()))
    }

    fn trace(
        &mut self,
        value: Value,
        may_load: bool,
        depth: usize,
        seen: &mut FxHashSet<Value>,
    ) -> Option<(usize, Distance)> {
        (depth < MAX_DEPTH && seen.insert(value)).then_some(())?;
        let (function, depth) = (self.function, depth + 1);
        let is_wide = function.ty(value).element_bits() == 64;
        let inst = match function.def(value) {
            Def::Result(inst, 0) => &function.insts[inst],
            Def::Parameter(block) => {
                let index = function.blocks[block].params.iter().position(|&it| it == value)?;
                if block == function.entry() {
                    return match function.ty(value).space() {
                        Some(_) => Some((index, Distance::default())),
                        None if may_load && is_wide => self.pointee(index, 0),
                        None => None,
                    };
                }
                let sources: Vec<Value> = self
                    .cfg
                    .incoming(block)
                    .iter()
                    .map(|edge| edge.args(function)[index])
                    .collect();
                let (region, distance) =
                    sources.iter().find_map(|&it| self.trace(it, may_load, depth, seen))?;
                let step = sources.iter().filter_map(|&it| self.increment(it, value)).fold(0, gcd);
                return Some((region, distance.plus(Distance { offset: 0, step })));
            }
            _ => return None,
        };
        let args = &inst.args;
        match inst.op {
            Op::PtrAdd | Op::Add => [0, 1].into_iter().find_map(|base| {
                let (region, distance) = self.trace(args[base], may_load, depth, seen)?;
                Some((region, distance.plus(self.distance(args[1 - base], 0))))
            }),
            Op::IntToPtr | Op::PtrToInt | Op::Bitcast | Op::Sub => {
                self.trace(args[0], may_load, depth, seen)
            }
            Op::Select | Op::Masked => {
                args[1..].iter().find_map(|&it| self.trace(it, may_load, depth, seen))
            }
            Op::Load { .. } | Op::Extract { .. } if may_load && is_wide => {
                self.loaded_pointer(value, depth)
            }
            Op::Join if may_load && is_wide => self.low_half(args[0], depth),
            _ => None,
        }
    }

    /// Follows the low half of an address that is computed in halves.
    fn low_half(&mut self, half: Value, depth: usize) -> Option<(usize, Distance)> {
        let (op, args) = self.function.producer(half).filter(|_| depth < MAX_DEPTH)?;
        match op {
            Op::Trunc => self.address(args[0], depth + 8),
            Op::AddCarry => [0, 1].into_iter().find_map(|base| {
                let (region, distance) = self.low_half(args[base], depth + 8)?;
                Some((region, distance.plus(self.distance(args[1 - base], 0))))
            }),
            _ => self.loaded_pointer(half, depth),
        }
    }

    fn loaded_pointer(&mut self, value: Value, depth: usize) -> Option<(usize, Distance)> {
        let (load, offset) = match self.function.producer(value)? {
            (Op::Extract { index }, args) => (args[0], index * self.function.ty(value).bytes()),
            _ => (value, 0),
        };
        let (Op::Load { .. }, args) = self.function.producer(load)? else { return None };
        let (region, distance) = self.address(args[0], depth + 8)?;
        self.pointee(region, distance.offset.wrapping_add(offset.into()))
    }

    /// The region that the pointer at an offset of another leads to.
    fn pointee(&mut self, holder: usize, offset: i64) -> Option<(usize, Distance)> {
        if !self.pointees.contains_key(&(holder, offset)) {
            let pointee = Some(self.regions.len()).filter(|&index| index < MAX_REGIONS);
            self.pointees.insert((holder, offset), pointee?);
            let holder = &mut self.regions[holder];
            holder.sightings.push(Sighting { offset, ty: Type::I64, value: None, pointee });
            let name = format!("{}.{offset}", holder.name);
            self.regions.push(Region {
                name,
                kind: RegionKind::Buffer,
                stride: 0,
                declared: None,
                image: None,
                record: None,
                sightings: Vec::new(),
                stored: Vec::new(),
                step: 0,
            });
        }
        Some((self.pointees[&(holder, offset)], Distance::default()))
    }

    /// By how much a loop moves `pointer` to get `next`.
    fn increment(&self, next: Value, pointer: Value) -> Option<u64> {
        let (Op::PtrAdd | Op::Add, &[base, bytes]) = self.function.producer(next)? else {
            return None;
        };
        let distance = self.distance(bytes, 0);
        (base == pointer).then(|| gcd(distance.step, distance.offset.unsigned_abs()))
    }

    fn distance(&self, value: Value, depth: usize) -> Distance {
        let function = self.function;
        let constant =
            |value| function.as_constant(value).map(|bits| function.ty(value).signed(bits) as i64);
        let inner = |value| self.distance(value, depth + 1);
        if let Some(offset) = constant(value) {
            return Distance { offset, step: 0 };
        }
        match function.producer(value).filter(|_| depth < 8) {
            Some((Op::Add, &[a, b])) => inner(a).plus(inner(b)),
            Some((Op::Sub, &[a, b])) => inner(a).plus(inner(b).times(-1)),
            Some((Op::Zext | Op::Sext, &[a])) => inner(a),
            Some((Op::Mul, &[a, b])) if let Some(factor) = constant(b) => inner(a).times(factor),
            Some((Op::Shl, &[a, b])) if let Some(count @ 0..32) = constant(b) => {
                inner(a).times(1 << count)
            }
            _ => Distance { offset: 0, step: 1 },
        }
    }
}

impl Region {
    /// Settles the stride, and gives the fields.
    fn lay_out(&mut self, region: usize) -> Vec<RegionField> {
        let number = |ty: Type| Scalar::all().find(|scalar| scalar.ty == ty.element());
        let mut sightings: Vec<(Sighting, Scalar)> = Vec::new();
        for sighting in &self.sightings {
            let Some(scalar) = number(sighting.ty) else { continue };
            let lane = |lane: usize| {
                (
                    Sighting {
                        offset: sighting.offset.wrapping_add((lane * scalar.bytes()) as i64),
                        ..*sighting
                    },
                    scalar,
                )
            };
            sightings.extend((0..sighting.ty.lanes()).map(lane));
        }
        // Where accesses overlap, the most telling one decides.
        sightings.sort_by_key(|(sighting, scalar)| {
            (sighting.pointee.is_none(), !scalar.ty.is_float(), scalar.bytes())
        });
        let field = |offset, scalar| RegionField {
            region,
            offset,
            scalar,
            pointee: None,
            values: Vec::new(),
        };
        let has_pointers = sightings.iter().any(|(sighting, _)| sighting.pointee.is_some());
        let mut fields = Vec::new();
        match (self.kind, self.declared.filter(|_| !has_pointers)) {
            (RegionKind::Value, Some(element)) => fields.extend(
                (0..element.lanes).map(|lane| field(lane * element.scalar.bytes(), element.scalar)),
            ),
            (RegionKind::Value, None) => {}
            (_, None)
                if let Some((size, members)) = self.record.take().filter(|_| !has_pointers) =>
            {
                self.stride = size;
                fields.extend(members.into_iter().map(|(offset, scalar)| field(offset, scalar)));
            }
            (_, declared) => {
                let likeliest = sightings.first().map_or(Scalar::UCHAR, |it| it.1);
                let widest = sightings.iter().map(|it| it.1.bytes() as u64).max().unwrap_or(1);
                let extent = sightings
                    .iter()
                    .map(|it| it.0.offset.unsigned_abs().saturating_add(widest))
                    .max()
                    .unwrap_or(1);
                let record = if self.step == 0 {
                    extent.min(MAX_RECORD_BYTES).next_multiple_of(widest)
                } else {
                    self.step
                };
                let is_mixed = has_pointers || sightings.iter().any(|it| it.1 != likeliest);
                if declared.is_none() && is_mixed && (widest..=MAX_RECORD_BYTES).contains(&record) {
                    self.stride = record as usize;
                } else {
                    let scalar = declared.map_or(likeliest, |element| element.scalar);
                    self.stride = scalar.bytes();
                    fields.push(RegionField {
                        pointee: sightings.first().and_then(|it| it.0.pointee),
                        ..field(0, scalar)
                    });
                }
            }
        }
        for (sighting, scalar) in sightings {
            let start = sighting.offset.rem_euclid(self.stride.max(1) as i64) as usize;
            let end = start + scalar.bytes();
            let overlaps = |field: &RegionField| {
                field.offset < end && start < field.offset + field.scalar.bytes()
            };
            if end <= self.stride && !fields.iter().any(overlaps) {
                fields.push(RegionField { pointee: sighting.pointee, ..field(start, scalar) });
            }
            fields
                .iter_mut()
                .filter(|field| overlaps(field))
                .for_each(|field| field.values.extend(sighting.value));
        }
        fields.sort_by_key(|field| field.offset);
        fields
    }
}
