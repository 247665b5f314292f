//! Runs a kernel with other rounding errors, which shows how much each result depends on them.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_interp::wave::{Program, Settings, Tap, Tapped, each_bit};
use unkern_interp::{Memory, Observer};
use unkern_ir::image::{Sampler, amd};
use unkern_ir::random::SplitMix64;
use unkern_ir::{Approximation, Function, Inst, MatrixElement, Module, Op, Type, Value};
use unkern_launch::Inputs;

use super::conditions::mantissa_bits;
use crate::form_of;

/// The most that a result moves, in units of its last place. Libraries are this far from exact.
const FINE_ULPS: f64 = 4.0;
const COARSE_ULPS: f64 = 256.0;
const HALF_ULPS: f64 = 1.0;
const MAX_DIVISION_OPS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    /// Results that had to be rounded move about as another compiler or library may move them.
    Fine,
    /// All results of arithmetic move further, which shows what is computed at all.
    Coarse,
}

/// How the result of an op comes to be rounded.
#[derive(Clone, Copy)]
enum Rounded {
    Sum,
    Difference,
    Product,
    Quotient,
    /// Another compiler may round the product too.
    Fused,
    Narrowed,
    Inexact,
    /// An addend of an atomic sum, whose order is open, or a tile of a matrix product.
    Accumulated(Type),
    /// Texels that a sampler may blend. It does if this operand has this bit.
    Filtered(usize, u64),
}

pub struct Perturbed<'m> {
    program: Program<'m>,
    sites: Vec<Rounded>,
}

impl<'m> Perturbed<'m> {
    pub fn new(module: &'m Module, entry: usize) -> Self {
        let all: Vec<_> = module.functions.iter().map(rounded_ops).collect();
        let mut sites = Vec::new();
        let mut choose = |function: usize, inst: Inst| {
            sites.push(*all[function].get(&inst)?);
            Some(Tap { id: sites.len() as u32 - 1, guard: None })
        };
        Self { program: Program::tapped(module, entry, form_of(module), &mut choose), sites }
    }

    /// The memory after a launch, unless nothing is rounded or the launch then faults.
    pub fn run(
        &self,
        inputs: &Inputs,
        settings: &Settings,
        strength: Strength,
        seed: u64,
    ) -> Option<Memory> {
        (!self.sites.is_empty()).then_some(())?;
        let (launch, mut memory) = inputs.load_for(self.program.module());
        let mut nudger = Nudger { sites: &self.sites, strength, random: SplitMix64(seed << 48) };
        self.program.run_observed(&launch, &mut memory, settings, &mut nudger).ok()?;
        Some(memory)
    }
}

fn rounded_ops(function: &Function) -> FxHashMap<Inst, Rounded> {
    let (mut found, mut divisions) = (FxHashMap::default(), FxHashSet::default());
    for (_, inst) in function.placed() {
        let data = &function.insts[inst];
        let ty = |value: Value| function.ty(value).element();
        let rounded = match data.op {
            Op::Ftos | Op::Ftou => {
                divisions.extend(integer_division(function, data.args[0]).into_iter().flatten());
                continue;
            }
            Op::Atomic { operation: unkern_ir::AtomicOp::Fadd } => {
                let bits = function
                    .operands_of(Op::Bitcast, data.args[1])
                    .map_or(data.args[1], |it| it[0]);
                let is_alike = ty(bits).bits() == ty(data.args[1]).bits();
                let maker = function
                    .inst_of(bits)
                    .filter(|&it| is_alike && function.insts[it].results.len() == 1);
                found.extend(maker.map(|it| (it, Rounded::Accumulated(ty(data.args[1])))));
                continue;
            }
            Op::MatrixProduct { total, .. } | Op::SparseMatrixProduct { total, .. } => {
                match total {
                    MatrixElement::F32 if ty(data.results[0]).bits() == 32 => {
                        Rounded::Accumulated(Type::F32)
                    }
                    MatrixElement::F64 if ty(data.results[0]).bits() == 64 => {
                        Rounded::Accumulated(Type::F64)
                    }
                    _ => continue,
                }
            }
            Op::SampleImage { texel, .. } if texel.is_float() => {
                Rounded::Filtered(1, (Sampler::LINEAR_FLAG * Sampler::BYTES).into())
            }
            // The guard and the image's descriptor come first.
            Op::ReadResource { form } if amd::Form(form).is_sampled() => {
                Rounded::Filtered(9 + amd::LINEAR.0, amd::LINEAR.1.into())
            }
            Op::Fadd => Rounded::Sum,
            Op::Fsub => Rounded::Difference,
            Op::Fmul => Rounded::Product,
            Op::Fdiv => Rounded::Quotient,
            Op::Fma => Rounded::Fused,
            Op::Fconvert { .. } if ty(data.results[0]).bits() < ty(data.args[0]).bits() => {
                Rounded::Narrowed
            }
            Op::Sqrt | Op::Approximate { .. } => Rounded::Inexact,
            Op::Builtin { .. } if ty(data.results[0]).is_float() => Rounded::Inexact,
            _ => continue,
        };
        found.insert(inst, rounded);
    }
    found.retain(|inst, _| !divisions.contains(inst));
    found
}

/// The ops behind a float that comes from the reciprocal of integers alone. That is how integers are
/// divided, exactly, and other rounding would only break it.
fn integer_division(function: &Function, estimate: Value) -> Option<FxHashSet<Inst>> {
    let (mut work, mut ops, mut has_reciprocal) = (vec![estimate], FxHashSet::default(), false);
    while let Some(value) = work.pop() {
        if function.as_constant(value).is_some() {
            continue;
        }
        let inst = function.inst_of(value).filter(|_| ops.len() < MAX_DIVISION_OPS)?;
        let data = &function.insts[inst];
        match data.op {
            _ if !ops.insert(inst) => {}
            Op::Uitof | Op::Sitof => {}
            Op::Masked => work.push(data.args[1]),
            Op::Load { .. } => return None,
            op => {
                has_reciprocal |= op == Op::Approximate { function: Approximation::Reciprocal };
                work.extend(&data.args);
            }
        }
    }
    has_reciprocal.then_some(ops)
}

struct Nudger<'a> {
    sites: &'a [Rounded],
    strength: Strength,
    random: SplitMix64,
}

impl Nudger<'_> {
    /// From a half to one in size, with either sign.
    fn draw(&mut self) -> f64 {
        let mixed = self.random.bits();
        let size = 0.5 + f64::from((mixed >> 31) as u32) / 2_f64.powi(33);
        if mixed >> 63 == 0 { size } else { -size }
    }
}

/// The size of what was rounded on the way to `result`, or zero if it is exact.
fn rounded_size(how: Rounded, ty: Type, [a, b, c]: [f64; 3], result: f64) -> f64 {
    let is_sum = |a: f64, b: f64| result - a == b && result - b == a;
    let is_product = |a: f64, b: f64, product: f64| a.mul_add(b, -product) == 0.0;
    let is_exact = match how {
        Rounded::Sum => is_sum(a, b),
        Rounded::Difference => is_sum(a, -b),
        Rounded::Product => is_product(a, b, result),
        Rounded::Quotient => is_product(result, b, a),
        Rounded::Fused if is_product(a, b, ty.real(ty.rounded(a * b))) => is_sum(a * b, c),
        Rounded::Fused => return result.abs().max((a * b).abs()),
        Rounded::Narrowed => true,
        Rounded::Inexact | Rounded::Accumulated(_) | Rounded::Filtered(..) => false,
    };
    if is_exact { 0.0 } else { result.abs() }
}

impl Observer for Nudger<'_> {
    fn watches_accesses(&self) -> bool {
        false
    }

    fn tapped(&mut self, op: &mut Tapped) {
        let (how, elements) = (self.sites[op.id as usize], op.result_type().lanes());
        let (ty, operands) = match how {
            Rounded::Accumulated(ty) => (ty, 0),
            Rounded::Filtered(at, bit)
                if op.operand(at, 0).get(op.lanes.trailing_zeros() as usize) & bit == 0 =>
            {
                return;
            }
            Rounded::Filtered(..) => (Type::F32, 0),
            Rounded::Narrowed | Rounded::Inexact => (op.result_type().element(), 0),
            Rounded::Fused => (op.result_type().element(), 3),
            _ => (op.result_type().element(), 2),
        };
        let ulps = match self.strength {
            _ if ty == Type::F16 => HALF_ULPS,
            Strength::Fine => FINE_ULPS,
            Strength::Coarse => COARSE_ULPS,
        };
        let (epsilon, least) = (0.5_f64.powi(mantissa_bits(ty) as i32), ty.real(1));
        let lanes = if op.is_uniform() { 1 } else { op.lanes };
        let result = |op: &Tapped, element, lane| ty.real(op.result(0, element).get(lane).into());
        for lane in each_bit(lanes) {
            // The terms of a sum in a tile are about as large as its neighbours.
            let sizes = (0..elements).map(|element| result(op, element, lane).abs());
            let largest = sizes.filter(|it| it.is_finite()).fold(0.0, f64::max);
            for element in 0..elements {
                let old = result(op, element, lane);
                let operand = |at| {
                    if at < operands {
                        ty.real(op.operand(at, element).get(lane).into())
                    } else {
                        0.0
                    }
                };
                let size = match (how, self.strength) {
                    (Rounded::Accumulated(_) | Rounded::Filtered(..), _) => largest,
                    (_, Strength::Coarse) => old.abs(),
                    (_, Strength::Fine) => rounded_size(how, ty, [0, 1, 2].map(operand), old),
                };
                if size > 0.0 && size.is_finite() {
                    let new = old + self.draw() * ulps * least.max(size * epsilon);
                    op.set_result(element, lane, ty.rounded(new) as u64);
                }
            }
        }
    }
}
