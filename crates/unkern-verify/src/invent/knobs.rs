//! The single numbers of a launch that a search may change.

use unkern_launch::{Input, Inputs, Scalar};

use super::plan::Planner;
use super::regions::RegionKind;

const MAX_ARGUMENT_KNOBS: usize = 32;
const MAX_KNOBS_IN_LOAD: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Argument(usize),
    Buffer(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Knob {
    holder: Holder,
    offset: usize,
    pub scalar: Scalar,
    divides: bool,
    is_size: bool,
}

impl Knob {
    pub fn read(&self, inputs: &Inputs) -> u64 {
        let data = match self.holder {
            Holder::Buffer(index) => &inputs.buffers[index].data,
            Holder::Argument(index) if let Input::Value(data) = &inputs.arguments[index] => data,
            Holder::Argument(_) => unreachable!("a knob is in a value"),
        };
        self.scalar.read(&data.bytes[self.offset..])
    }

    pub fn write(&self, inputs: &mut Inputs, bits: u64) {
        let data = match self.holder {
            Holder::Buffer(index) => &mut inputs.buffers[index].data,
            Holder::Argument(index) if let Input::Value(data) = &mut inputs.arguments[index] => {
                data
            }
            Holder::Argument(_) => unreachable!("a knob is in a value"),
        };
        self.scalar.write(bits, &mut data.bytes[self.offset..]);
    }

    /// C leaves some quotients by 0 and -1 undefined.
    pub fn may_be(&self, bits: u64) -> bool {
        let ty = self.scalar.ty;
        !self.divides || ty.is_float() || !matches!(ty.signed(bits.into()), 0 | -1)
    }

    /// Whether changing it is unlikely to disturb other work-items.
    pub fn is_plain_data(&self) -> bool {
        matches!(self.holder, Holder::Buffer(_)) && !self.is_size
    }
}

impl Planner {
    /// The numbers in some loads, each given by its buffer, offset and size; then the arguments.
    pub fn knobs(&self, inputs: &Inputs, loads: &[(usize, usize, usize)]) -> Vec<Knob> {
        let knob = |index: usize, holder, offset| {
            let (field, roles) = (&self.fields[index], &self.roles[index].0);
            let (divides, is_size) = (roles.divides, roles.is_size());
            field.pointee.is_none().then_some(Knob {
                holder,
                offset,
                scalar: field.scalar,
                divides,
                is_size,
            })
        };
        let mut knobs = Vec::new();
        for &(buffer, start, bytes) in loads {
            let (region, size) = (self.buffers[buffer], inputs.buffers[buffer].data.bytes.len());
            let stride = self.regions[region].stride.max(1);
            let holding = |at: usize| {
                let (record, offset) = (at - at % stride, at % stride);
                let holds = |it: &super::regions::RegionField| {
                    it.region == region
                        && (it.offset..it.offset + it.scalar.bytes()).contains(&offset)
                };
                let index = self.fields.iter().position(holds)?;
                knob(index, Holder::Buffer(buffer), record + self.fields[index].offset)
            };
            let mut inside: Vec<Knob> = (start..start + bytes).filter_map(holding).collect();
            inside.dedup();
            // Bytes that are loaded as a word may be one number.
            let word = Scalar::all()
                .find(|it| it.bytes() == bytes && inputs.buffers[buffer].data.pointers.is_empty());
            let whole = inside
                .first()
                .zip(word)
                .filter(|_| inside.len() > 1 && !inside[0].scalar.ty.is_float());
            let whole = whole.map(|(&first, scalar)| Knob { scalar, offset: start, ..first });
            for knob in inside.into_iter().take(MAX_KNOBS_IN_LOAD).chain(whole) {
                knobs.extend(
                    (knob.offset + knob.scalar.bytes() <= size && !knobs.contains(&knob))
                        .then_some(knob),
                );
            }
        }
        let argument = |(index, field): (usize, &super::regions::RegionField)| {
            let Some(Input::Value(data)) = inputs.arguments.get(field.region) else { return None };
            let is_used = self.regions[field.region].kind == RegionKind::Value
                && field.offset + field.scalar.bytes() <= data.bytes.len();
            knob(index, Holder::Argument(field.region), field.offset).filter(|_| is_used)
        };
        knobs.extend(self.fields.iter().enumerate().filter_map(argument).take(MAX_ARGUMENT_KNOBS));
        knobs
    }
}
