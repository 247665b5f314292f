//! The bodies that compilers and device libraries are known to make of a function, by fingerprint.
//!
//! `cargo xtask catalogue` builds each call in `catalogue.txt` in many ways, and lists what
//! [`fingerprint_kernel`] says of the results.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use unkern_ir::random::SplitMix64;
use unkern_ir::{
    Bits, Build, Builtin, Emit, Flavour, Function, Keyword, Op, Rounding, Type, Value, eval,
};

use super::probe::{Fingerprint, Probe, fingerprint_of};
use crate::analysis::uses::Uses;
use crate::edit::Editor;

/// A function, and the signs that the optimiser has merged into its body. It is written as
/// `exp(x)`, `-sin(|x|)` or `pow(-x,y)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Call {
    pub op: Op,
    /// What is done to the first input.
    before: Option<Op>,
    is_negated: bool,
}

impl Call {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, operands) = text.trim_start_matches('-').split_once('(')?;
        let op = match name {
            "sqrt" => Op::Sqrt,
            "recip" => Op::Fdiv,
            "uitof" => Op::Uitof,
            "sitof" => Op::Sitof,
            _ => Op::Builtin { function: Builtin::from_name(name)?, flavour: Flavour::Plain },
        };
        let before =
            [('-', Op::Fneg), ('|', Op::Fabs)].into_iter().find(|it| operands.starts_with(it.0));
        Some(Self { op, before: before.map(|it| it.1), is_negated: text.starts_with('-') })
    }

    /// Whether it gives just the bits that its body does.
    pub fn is_exact(self) -> bool {
        matches!(self.op, Op::Uitof | Op::Sitof)
    }

    pub fn build(self, editor: &mut Editor, inputs: &[Value]) -> Value {
        let mut operands = inputs.to_vec();
        let ty = if self.is_exact() { Type::F32 } else { editor.ty(inputs[0]) };
        if let Some(op) = self.before {
            operands[0] = editor.make(op, ty, &inputs[..1]);
        }
        if self.op == Op::Fdiv {
            operands.insert(0, editor.real(ty, 1.0));
        }
        let result = editor.make(self.op, ty, &operands);
        if self.is_negated { editor.fneg(result) } else { result }
    }

    /// The rounded true value.
    pub fn evaluate(self, ty: Type, inputs: &[Bits]) -> Bits {
        let mut operands = inputs.to_vec();
        match self.before {
            Some(Op::Fneg) => operands[0] ^= ty.sign_bit(),
            Some(_) => operands[0] &= !ty.sign_bit(),
            None => {}
        }
        if self.op == Op::Fdiv {
            operands.insert(0, ty.rounded(1.0));
        }
        let result = if self.is_exact() { Type::F32 } else { ty };
        let args: Vec<&[Bits]> = operands.chunks(1).collect();
        let bits =
            eval::pure(self.op, &vec![ty; args.len()], &[result], &args).map_or(0, |it| it[0][0]);
        bits ^ if self.is_negated { result.sign_bit() } else { 0 }
    }
}

static CATALOGUE: LazyLock<FxHashMap<Fingerprint, Call>> = LazyLock::new(|| {
    let entry = |line: &str| {
        let (call, fingerprint) = line.split_once(' ')?;
        Some((Fingerprint::from_str_radix(fingerprint, 16).ok()?, Call::parse(call)?))
    };
    let lines = include_str!("catalogue.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| entry(line).expect("the catalogue is well formed")).collect()
});

/// What the optimiser may have known of an input, and so what a body may be right for.
fn fingerprint_input(editor: &Editor, index: usize, input: Value) -> Fingerprint {
    let ty = editor.ty(input);
    let mode = if ty.is_float() && editor.function.floats.flushes(ty) { "flush" } else { "keep" };
    // `pow` asks of a constant exponent only for its sign, and whether it is whole or odd.
    let class =
        editor.bits(input).map(|bits| ty.real(bits)).map_or("any", |number| match number % 2.0 {
            _ if !number.is_normal() => "special",
            0.0 if number > 0.0 => "even",
            0.0 => "minus even",
            1.0 => "odd",
            -1.0 => "minus odd",
            rest if rest > 0.0 => "fraction",
            _ => "minus fraction",
        });
    fingerprint_of(&[mode, class], &[index as u128, ty.bits().into()])
}

/// The ops on some inputs. A body also takes a float apart as the integer that it came from.
pub(super) fn probe(editor: &Editor, uses: &Uses, inputs: &[Value]) -> Option<Probe> {
    let bits_of = |&input: &Value| {
        editor.unary(Op::Bitcast, input).filter(|_| editor.ty(input).is_float()).unwrap_or(input)
    };
    let roots: Vec<Value> = inputs.iter().map(bits_of).collect();
    (roots.get(1) != roots.first()).then(|| Probe::new(editor.function, uses, &roots))
}

fn fingerprints(editor: &Editor, probe: &Probe, inputs: &[Value]) -> Vec<Fingerprint> {
    let given = inputs.iter().enumerate().map(|(index, &it)| fingerprint_input(editor, index, it));
    probe.fingerprints(editor.function, &given.collect::<Vec<_>>())
}

/// The values whose whole body on these inputs is a known one.
pub(super) fn known_bodies(editor: &Editor, uses: &Uses, inputs: &[Value]) -> Vec<(Value, Call)> {
    let Some(probe) = probe(editor, uses, inputs) else { return Vec::new() };
    let all = probe.values.iter().zip(fingerprints(editor, &probe, inputs));
    let known =
        all.filter_map(|(&value, fingerprint)| Some((value, *CATALOGUE.get(&fingerprint)?)));
    // A body of one input is met again when a second is tried, and has been dealt with.
    let takes_two =
        |call: Call| matches!(call.op, Op::Builtin { function: Builtin::Pow | Builtin::Powr, .. });
    known.filter(|&(_, call)| 1 + usize::from(takes_two(call)) == inputs.len()).collect()
}

/// The error that OpenCL allows a function, in units in the last place.
fn tolerance(op: Op) -> Bits {
    match op {
        Op::Uitof | Op::Sitof => 0,
        Op::Builtin {
            function: Builtin::Pow | Builtin::Powr | Builtin::Erf | Builtin::Erfc,
            ..
        } => 16,
        Op::Builtin { function: Builtin::Tanpi, .. } => 6,
        _ => 5,
    }
}

/// Whether some bits are a function's value, as nearly as OpenCL asks.
pub(super) fn is_close(call: Call, ty: Type, found: Bits, exact: Bits) -> bool {
    match [found, exact].map(|bits| ty.real(bits).is_nan()) {
        [false, false] => found.abs_diff(exact) <= tolerance(call.op),
        [a, b] => a && b,
    }
}

/// The fingerprint of what a kernel stores, which its source computed by `call` from the first
/// values that it loads or is passed, and from `exponent`. A last `floor` is no part of it.
///
/// It is an error if the body is not one graph of those, or fails a test: a compiler may be at fault.
pub(crate) fn fingerprint_kernel(
    function: &mut Function,
    context: &mut crate::Context,
    call: &str,
    exponent: Option<f64>,
) -> Result<Fingerprint, String> {
    let call = Call::parse(call).ok_or("no such call")?;
    crate::pipeline::table::FOLD_INTEGER_IDIOMS.run(function, context);
    if !call.is_exact() {
        crate::pipeline::table::MAKE_BODIES_WHOLE.run(function, context);
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let [(_, store)] = editor.insts_of(|op| matches!(op, Op::Store { .. }))[..] else {
        return Err("it has no single store".to_owned());
    };
    let stored = editor.function.insts[store].args[1];
    let number = editor.unary(Op::Bitcast, stored).unwrap_or(stored);
    let stored = editor.unary(Op::Round { rounding: Rounding::Down }, number).unwrap_or(stored);
    let loads = editor
        .insts_of(|op| matches!(op, Op::Load { .. }))
        .into_iter()
        .map(|it| editor.result(it.1));
    let passed =
        editor.function.params().iter().copied().filter(|&it| editor.ty(it).space().is_none());
    let mut inputs: Vec<Value> =
        loads.chain(passed).filter(|&it| !uses.of(it).is_empty()).collect();
    for input in inputs.iter_mut().filter(|_| !call.is_exact()) {
        *input = editor.bitcast(Type::float(editor.ty(*input).bits()), *input);
    }
    let ty = editor.ty(*inputs.first().ok_or("it has no input")?);
    inputs.extend(exponent.map(|number| editor.real(ty, number)));
    let reversed = inputs.iter().rev().copied().collect();
    for inputs in [inputs, reversed] {
        let mut probe = probe(&editor, &uses, &inputs).ok_or("its inputs are the same")?;
        let slot = probe.slot(stored).ok_or("its result is no graph of its inputs")?;
        probe.focus([slot]);
        if probe.computed().filter(|&it| editor.unary(Op::Bitcast, it).is_none()).count() < 2 {
            return Err("it is one instruction".to_owned());
        } else if passes_tests(&editor, &mut probe, slot, call, &inputs) {
            return Ok(fingerprints(&editor, &probe, &inputs)[slot]);
        }
    }
    Err("it is out of OpenCL's bound".to_owned())
}

fn passes_tests(
    editor: &Editor,
    probe: &mut Probe,
    slot: usize,
    call: Call,
    inputs: &[Value],
) -> bool {
    let (ty, mut random) = (editor.ty(inputs[0]), SplitMix64(1));
    let result = if call.is_exact() { Type::F32 } else { ty };
    let mut samples: Vec<Bits> =
        (0..64).map(|shift| ty.wrap(Bits::from(random.bits())) >> (shift % ty.bits())).collect();
    if ty.is_float() {
        let sizes = (0..64).map(|step| (f64::from(step) / 4.0 - 8.0).exp2() * 1.03);
        samples.extend(
            sizes
                .chain([0.0, 0.5, 1.0, 2.0, 3.0, f64::INFINITY, f64::NAN])
                .map(|it| ty.rounded(it)),
        );
    }
    samples.extend(samples.clone().into_iter().map(|bits| bits ^ ty.sign_bit()));
    let is_flushed = |bits: Bits| {
        editor.function.floats.flushes(result)
            && ty.is_float()
            && eval::float::flush(ty, bits) != bits
    };
    samples.iter().enumerate().all(|(index, &first)| {
        let drawn = [first, samples[(index * 37 + 11) % samples.len()]];
        let operands: Vec<Bits> =
            inputs.iter().zip(drawn).map(|(&it, bits)| editor.bits(it).unwrap_or(bits)).collect();
        probe.run(&operands);
        let exact = call.evaluate(ty, &operands);
        is_close(call, result, probe.bits[slot], exact)
            || operands.into_iter().chain([exact]).any(is_flushed)
    })
}
