//! Notices a HIP kernel's `extern __shared__` memory. No metadata mentions it: it just lies beyond
//! the kernel's own, and the launch says how far it reaches.

use std::ops::Range;

use rustc_hash::FxHashMap;
use unkern_container::{Argument, CodeObject, Kernel, ValueKind};
use unkern_ir::{Def, Function, Op, Space, Value};

use super::review::Flow;

/// Through this, called functions find where that memory starts.
const OFFSET_TABLE: &str = "llvm.amdgcn.dynlds.offset.table";
const MAX_DEPTH: u32 = 64;

fn arguments(kernel: &Kernel) -> impl Iterator<Item = &Argument> {
    kernel.metadata.iter().flat_map(|metadata| &metadata.arguments)
}

/// OpenCL names the types of its arguments, and has no such memory but what they pass.
pub fn is_opencl(kernel: &Kernel) -> bool {
    arguments(kernel).any(|it| it.type_name.is_some())
}

pub fn is_passed(kernel: &Kernel) -> bool {
    arguments(kernel).any(|it| it.kind == ValueKind::DynamicSharedPointer)
}

pub fn is_used(object: &CodeObject, kernel: &Kernel, functions: &[Function], most: u32) -> bool {
    if is_passed(kernel) || is_opencl(kernel) {
        return false;
    }
    let own = i64::from(kernel.descriptor.group_segment_size);
    functions.len() > 1 && object.symbols.iter().any(|symbol| symbol.name == OFFSET_TABLE)
        || functions.iter().any(|function| reaches(function, own..most.into()))
}

/// Whether the constants in some local address add up to a place in this range.
fn reaches(function: &Function, beyond: Range<i64>) -> bool {
    let mut addresses =
        function.placed().map(|(_, inst)| &function.insts[inst]).filter_map(|data| {
            match (data.op, &data.args[..]) {
                (Op::IntToPtr, &[address]) => {
                    (function.ty(data.results[0]).space() == Some(Space::Local)).then_some(address)
                }
                // A generic pointer is made of an aperture and such an address.
                (Op::Join, &[low, high]) => {
                    let aperture = Op::Aperture { space: Space::Local };
                    function.producer(high).filter(|found| found.0 == aperture).map(|_| low)
                }
                _ => None,
            }
        });
    let Some(first) = addresses.next() else { return false };
    let mut sums = Sums { flow: Flow::new(function), known: FxHashMap::default() };
    [first].into_iter().chain(addresses).any(|it| beyond.contains(&sums.of(it, 0)))
}

struct Sums<'a> {
    flow: Flow<'a>,
    known: FxHashMap<Value, i64>,
}

impl Sums<'_> {
    fn of(&mut self, value: Value, depth: u32) -> i64 {
        if let Some(&sum) = self.known.get(&value).or((depth > MAX_DEPTH).then_some(&0)) {
            return sum;
        }
        self.known.insert(value, 0);
        let (function, depth) = (self.flow.function, depth + 1);
        let sum = match (function.def(value), function.producer(value)) {
            (Def::Constant(bits), _) => i64::from(bits as i32),
            (Def::Parameter(block), _) => {
                let args = self.flow.passed(block, value);
                args.into_iter().map(|arg| self.of(arg, depth)).max().unwrap_or(0)
            }
            (_, Some((Op::Add | Op::AddCarry | Op::Or, &[a, b, ..]))) => {
                self.of(a, depth).saturating_add(self.of(b, depth))
            }
            (_, Some((Op::Sub | Op::SubBorrow, &[a, ..]) | (Op::Masked, &[_, a, _]))) => {
                self.of(a, depth)
            }
            (_, Some((Op::Select, &[_, a, b]))) => self.of(a, depth).max(self.of(b, depth)),
            _ => 0,
        };
        self.known.insert(value, sum);
        sum
    }
}
