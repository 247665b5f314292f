//! Turns the tree of comparisons that a compiler makes of a `switch` back into one test per case.

use rustc_hash::FxHashMap;
use unkern_ir::cfg::Incoming;
use unkern_ir::{Bits, Block, Build, Def, Edge, Emit, Exit, Function, Op, Type, Value, eval};

use super::jump_threading::{copy_path, is_passable};
use crate::Context;
use crate::analysis::convergence::Convergence;
use crate::analysis::uses::{Use, Uses};
use crate::edit::{Editor, repair};
use crate::rules::CHAIN_CASES;

const MAX_CASES: usize = 64;

pub(crate) fn chain_cases(function: &mut Function, context: &mut Context) {
    if function.blocks.len() < 4 || !context.is_on(CHAIN_CASES) {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let (mut chains, mut is_taken) = (Vec::new(), cranelift_entity::EntitySet::new());
    let convergence = Convergence::new(editor.function, &editor.cfg);
    let keeps_loops = |chain: &Chain| {
        let mut routes = chain.cases.iter().map(|case| &case.1).chain([&chain.otherwise]);
        routes.all(|it| convergence.allows_only(&editor.cfg, chain.root, it.outcome.0))
    };
    for &root in &editor.cfg.order {
        let chain = Chain::find(&editor, &uses, root).filter(keeps_loops);
        if let Some(chain) = chain.filter(|_| !is_taken.contains(root)) {
            chain
                .cases
                .iter()
                .flat_map(|case| &case.1.path)
                .chain(&chain.otherwise.path)
                .for_each(|step| _ = is_taken.insert(step.0));
            chains.push(chain);
        }
    }
    let mut definitions = Vec::new();
    let is_changed = !chains.is_empty();
    for chain in chains {
        editor.context.count(CHAIN_CASES);
        editor.origin = editor.function.blocks[chain.root].exit_origin;
        let mut block = chain.root;
        for (numbers, route) in chain.cases {
            let tests: Vec<Value> = numbers
                .into_iter()
                .map(|bits| {
                    let constant = editor.constant(editor.ty(chain.subject), bits);
                    editor.eq(chain.subject, constant)
                })
                .collect();
            let is_case =
                tests.into_iter().reduce(|a, b| editor.or(a, b)).expect("a case has a number");
            let next = editor.function.add_block();
            editor.function.blocks[block].exit =
                Exit::Branch(is_case, [route.first, Edge::to(next)]);
            copy_path(
                editor.function,
                Incoming { from: block, slot: 0 },
                route.path,
                &mut definitions,
            );
            block = next;
        }
        editor.function.blocks[block].exit = Exit::Jump(chain.otherwise.first);
        copy_path(
            editor.function,
            Incoming { from: block, slot: 0 },
            chain.otherwise.path,
            &mut definitions,
        );
    }
    if is_changed {
        repair(function, context, &definitions);
    }
}

/// Where control goes from a block for one number.
#[derive(Clone)]
struct Route {
    first: Edge,
    path: Vec<(Block, Edge)>,
    /// The block at which it ends, and the values that it brings there.
    outcome: (Block, Vec<Value>),
}

struct Chain {
    root: Block,
    subject: Value,
    cases: Vec<(Vec<Bits>, Route)>,
    otherwise: Route,
}

impl Chain {
    fn find(editor: &Editor, uses: &Uses, root: Block) -> Option<Self> {
        let Exit::Branch(first, _) = editor.function.blocks[root].exit else { return None };
        let subject = editor
            .node(first)
            .filter(|test| matches!(test.op, Op::Slt | Op::Ult) && editor.bits(test.b).is_some())?
            .a;
        let ty = editor.ty(subject);
        // No comparison changes its answer between two neighbours in this list.
        let mut starts = vec![0, ty.sign_bit()];
        for &place in uses.of(subject) {
            let Use::Operand(inst, 0) = place else { continue };
            let data = &editor.function.insts[inst];
            let bound = matches!(data.op, Op::Eq | Op::Slt | Op::Ult)
                .then(|| editor.bits(data.args[1]))
                .flatten();
            starts.extend(bound.into_iter().flat_map(|bits| [bits, ty.wrap(bits + 1)]));
        }
        starts.sort_unstable();
        starts.dedup();
        let most = editor.possible(subject);
        starts.retain(|&start| start <= most);
        if starts.len() > 2 * MAX_CASES || ty.bits() > 64 {
            return None;
        }
        let ends = starts[1..].iter().copied().chain([most + 1]);
        let routes: Vec<_> = starts
            .iter()
            .zip(ends)
            .map(|(&start, end)| Some((start..end, route(editor, uses, root, subject, start)?)))
            .collect::<Option<_>>()?;
        let otherwise = routes.iter().max_by_key(|(range, _)| range.end - range.start)?.1.clone();
        let mut cases: Vec<(Vec<Bits>, Route)> = Vec::new();
        for (range, route) in
            routes.into_iter().filter(|(_, route)| route.outcome != otherwise.outcome)
        {
            if range.end - range.start > 4 {
                return None;
            }
            match cases.iter_mut().find(|case| case.1.outcome == route.outcome) {
                Some(case) => case.0.extend(range),
                None => cases.push((range.collect(), route)),
            }
        }
        (cases.len() >= 2).then_some(Self { root, subject, cases, otherwise })
    }
}

fn route(editor: &Editor, uses: &Uses, root: Block, subject: Value, number: Bits) -> Option<Route> {
    let function = &*editor.function;
    let mut walk = Walk { function, subject, number, passed: FxHashMap::default() };
    let first = walk.edge(root)?.clone();
    let mut path: Vec<(Block, Edge)> = Vec::new();
    let mut decided = 0;
    loop {
        let edge = path.last().map_or(&first, |step| &step.1);
        let (block, data) = (edge.target, &function.blocks[edge.target]);
        let args: Vec<Value> = edge.args.iter().map(|&arg| walk.resolved(arg)).collect();
        walk.passed.extend(data.params.iter().copied().zip(args));
        let onward = match &data.exit {
            _ if !is_passable(function, &editor.cfg, block) => break,
            Exit::Jump(onward) => onward,
            _ if let Some(onward) = walk.edge(block) => {
                decided = path.len() + 1;
                onward
            }
            _ => break,
        };
        path.push((block, onward.clone()));
    }
    path.truncate(decided);
    let last = path.last().map_or(&first, |step| &step.1);
    // Two routes are one only if they also agree on the parameters that can still be seen.
    let is_seen = |block: Block| {
        editor.cfg.dominates(block, last.target)
            || last.args.iter().any(|&arg| {
                function.inst_of(arg).is_some()
                    && editor.cfg.dominates(block, uses.home(function, arg))
            })
    };
    let seen =
        path.iter().filter(|step| is_seen(step.0)).flat_map(|step| &function.blocks[step.0].params);
    let outcome =
        (last.target, last.args.iter().chain(seen).map(|&value| walk.resolved(value)).collect());
    Some(Route { first, path, outcome })
}

struct Walk<'a> {
    function: &'a Function,
    subject: Value,
    number: Bits,
    passed: FxHashMap<Value, Value>,
}

impl<'a> Walk<'a> {
    fn edge(&self, block: Block) -> Option<&'a Edge> {
        let Exit::Branch(condition, edges) = &self.function.blocks[block].exit else { return None };
        Some(&edges[usize::from(!self.truth(*condition, 4)?)])
    }

    fn resolved(&self, value: Value) -> Value {
        self.passed.get(&value).copied().unwrap_or(value)
    }

    fn truth(&self, value: Value, depth: u32) -> Option<bool> {
        let value = self.resolved(value);
        if let Def::Constant(bits) = self.function.def(value) {
            return Some(bits != 0);
        }
        let (op, args) = self.function.producer(value).filter(|_| depth > 0)?;
        let operand = |index: usize| self.truth(args[index], depth - 1);
        match op {
            Op::Eq | Op::Slt | Op::Ult if args[0] == self.subject => {
                let operands = [self.number, self.function.as_constant(args[1])?];
                Some(
                    eval::scalar(op, &self.function.types(args), &[Type::BOOL], &operands)?[0] != 0,
                )
            }
            Op::Not => Some(!operand(0)?),
            Op::And => Some(operand(0)? && operand(1)?),
            Op::Or => Some(operand(0)? || operand(1)?),
            _ => None,
        }
    }
}
