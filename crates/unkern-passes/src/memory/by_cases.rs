//! Works out what is loaded from an address that choices and merges make, case by case.
//!
//! `get_global_id(d)` merges the offsets of three fields of a launch table, and then loads one.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::{Block, Build, Emit, Inst, Op, Type, Value, Values};

use crate::edit::Editor;

const MAX_OPS: usize = 24;
const MAX_STEPS: u32 = 48;

pub(super) enum Cases {
    /// `None` where the contents are not known.
    One(Option<Value>),
    Choice(Value, Vec<Cases>),
    /// One for each edge.
    Merge(Block, Vec<Cases>),
}

/// The pure ops that make an address, each after its operands, and the values that they start from.
#[derive(Default)]
struct Expression {
    ops: Vec<Inst>,
    leaves: Vec<Value>,
}

impl Expression {
    /// A choice is a leaf.
    fn of(editor: &Editor, address: Value) -> Option<Self> {
        let (mut this, mut work) = (Self::default(), vec![(address, false)]);
        while let Some((value, is_ready)) = work.pop() {
            let inst = editor.function.inst_of(value).filter(|_| !editor.is_choice(value));
            match inst.filter(|&it| editor.function.insts[it].op.is_pure()) {
                None => this.leaves.push(value),
                Some(inst) if this.ops.contains(&inst) => {}
                Some(inst) if is_ready => this.ops.push(inst),
                Some(inst) => {
                    work.push((value, true));
                    let args = editor.function.insts[inst].args.iter();
                    work.extend(args.map(|&it| (editor.current(it), false)));
                }
            }
            (this.ops.len() + work.len() <= MAX_OPS).then_some(())?;
        }
        Some(this)
    }

    fn with(&self, editor: &mut Editor, address: Value, mut new: FxHashMap<Value, Value>) -> Value {
        for &inst in &self.ops {
            let data = editor.function.insts[inst].clone();
            let args = data.args.iter().map(|&it| editor.current(it));
            let args: Values = args.map(|it| new.get(&it).copied().unwrap_or(it)).collect();
            let results = editor.emit(data.op, &args, &editor.function.types(&data.results));
            new.extend(data.results.iter().copied().zip(results));
        }
        new[&address]
    }
}

fn may_count_from_table(editor: &Editor, address: Value) -> bool {
    let mut near = SmallVec::<[Value; MAX_OPS]>::from_slice(&[address]);
    for at in 0..MAX_OPS {
        let Some(value) = near.get(at).map(|&it| editor.current(it)) else { break };
        match (editor.function.producer(value), editor.merge_block(value)) {
            (Some((Op::LaunchTable { .. }, _)), _) => return true,
            (Some((op, args)), _) if op.is_pure() => {
                let args = &args[usize::from(editor.is_choice(value))..];
                near.extend(args.iter().copied().filter(|&it| editor.bits(it).is_none()));
            }
            (_, Some(block)) => near.extend(editor.on_edges(block, value)),
            _ => {}
        }
    }
    false
}

pub(super) type Contents<'a> = dyn Fn(&mut Editor, Value) -> Option<Value> + 'a;

impl Cases {
    /// `None` unless the address counts from a launch table, and `contents` knows some case.
    pub fn of(editor: &mut Editor, address: Value, contents: &Contents) -> Option<Self> {
        may_count_from_table(editor, address).then_some(())?;
        Some(Self::split(editor, address, contents, &mut { MAX_STEPS })).filter(|it| it.has(true))
    }

    fn split(editor: &mut Editor, address: Value, contents: &Contents, steps: &mut u32) -> Self {
        *steps = steps.saturating_sub(1);
        let Some(expression) = Expression::of(editor, address).filter(|_| *steps > 0) else {
            return Self::One(None);
        };
        let leaves = || expression.leaves.iter().copied();
        let mut each = |editor: &mut Editor, cases: Vec<FxHashMap<Value, Value>>| {
            let case = |new| {
                let address = expression.with(editor, address, new);
                Self::split(editor, address, contents, steps)
            };
            cases.into_iter().map(case).collect()
        };
        let latest = leaves().filter_map(|it| editor.merge_block(it));
        if let Some(condition) = leaves().find_map(|it| editor.choice(it)).map(|it| it.a) {
            let chosen = leaves().filter_map(|it| Some((it, editor.choice(it)?)));
            let chosen = Vec::from_iter(chosen.filter(|it| it.1.a == condition));
            let side = |holds| {
                chosen.iter().map(move |(it, own)| (*it, if holds { own.b } else { own.c }))
            };
            let sides = [true, false]
                .map(|holds| side(holds).map(|it| (it.0, editor.current(it.1))).collect());
            Self::Choice(condition, each(editor, sides.into()))
        } else if let Some(block) = latest.max_by_key(|&it| editor.cfg.rpo(it))
            && !editor.cfg.loops().is_header(block)
        {
            let passed = |edge: usize| {
                leaves().map(|it| (it, editor.current(editor.on_edges(block, it)[edge]))).collect()
            };
            let edges = (0..editor.cfg.incoming(block).len()).map(passed).collect();
            Self::Merge(block, each(editor, edges))
        } else {
            Self::One(contents(editor, address))
        }
    }

    /// Whether some case is known, or whether some is not.
    pub fn has(&self, is_known: bool) -> bool {
        match self {
            Self::One(contents) => contents.is_some() == is_known,
            Self::Choice(_, cases) | Self::Merge(_, cases) => {
                cases.iter().any(|it| it.has(is_known))
            }
        }
    }

    /// Whether the contents are known, and what they are then.
    pub fn build(&self, editor: &mut Editor, ty: Type) -> [Value; 2] {
        match self {
            Self::One(contents) => {
                [editor.boolean(contents.is_some()), contents.unwrap_or(editor.undefined(ty))]
            }
            Self::Choice(condition, cases) => {
                let [yes, no] = [0, 1].map(|it| cases[it].build(editor, ty));
                [0, 1].map(|it| editor.select(*condition, yes[it], no[it]))
            }
            Self::Merge(block, cases) => {
                let params = [Type::BOOL, ty].map(|it| editor.add_param(*block, it));
                for (edge, case) in cases.iter().enumerate() {
                    let passed = case.build(editor, ty);
                    (0..2).for_each(|it| editor.pass(params[it], edge, passed[it]));
                }
                params
            }
        }
    }
}
