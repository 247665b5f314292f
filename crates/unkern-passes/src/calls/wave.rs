//! Makes functions of one work-item out of a kernel's callees in wave form.
//!
//! An attempt takes each callee, and the kernel, through the early stages with all registers, which
//! shows those that matter. It then starts again with these signatures, and checks what comes out.
//! A callee that fails is inlined in the next attempt. So nothing rests on the convention.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use unkern_ir::{
    CallGraph, Exit, Function, Kernel, Keyword, Module, Op, OpClass, Requirement, Space, Symbol,
    Type, work,
};

use super::in_launch;
use super::signature::{RegisterRole, RegisterSignature, STACK_POINTER, frame_offset};
use super::summary::{check_exec_at_returns, forget_spill_registers, kept_in_idle_lanes, returned};
use super::usage::{RegisterUsage, Trial};
use crate::edit::simplify;
use crate::pipeline::table::{RECOVER_TYPES, REMOVE_EXEC, UNCOVER_PAIRS};
use crate::pipeline::{Stage, advance};
use crate::recover::frames::segment::{fixed_address, promote_frame};
use crate::recover::insts;
use crate::wave::inline::inline_work_item_calls;
use crate::{Context, Options};

/// After so many attempts, all callees are inlined.
const MAX_ATTEMPTS: usize = 8;

/// Why a callee must be inlined.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    /// It ends in a caller, as stack arguments do.
    Call,
    /// It would be the caller's next, as a barrier would.
    Body,
}

type Failures = Vec<(usize, Obstacle)>;

struct Attempt<'a> {
    original: &'a Module,
    graph: &'a CallGraph,
    root: usize,
    roles: &'a [RegisterRole],
    options: &'a Options,
    /// The module with a thunk for each callee that is to stay.
    shared: Arc<Module>,
    kernel: Kernel,
}

/// Takes the callees that can stay through all stages, as their callers need the outcome. Each
/// leaves a thunk in the module, for the kernel to inline.
pub(crate) fn keep_callees(
    module: &mut Module,
    root: usize,
    options: &Options,
) -> Vec<(usize, Function)> {
    let (graph, all_roles) = (
        CallGraph::new(module, root),
        Vec::from_iter(module.functions.iter().map(RegisterRole::of_all)),
    );
    for callee in module.functions.iter_mut().filter(|it| it.kernel.is_none()) {
        let kept = [super::STACK_POINTER_NAME, super::FRAME_POINTER_NAME]
            .map(|it| callee.intern_symbol(it));
        callee.names.retain(|_, name| kept.contains(name));
    }
    let Some(roles) = all_roles.iter().flatten().next() else { return Vec::new() };
    let (kernel, wave_size) = (
        module.functions[root].kernel.clone().expect("the root is a kernel"),
        module.functions[root].wave_size,
    );
    let mut inlined = Vec::from_iter(all_roles.iter().map(|it| it.as_ref() != Some(roles)));
    // What a library function calls is a part of the body that the catalogue knows.
    for &at in graph.components.iter().rev().flatten().filter(|&&at| at != root) {
        inlined[at] |= module.functions[at].wave_size != wave_size;
        if inlined[at] {
            graph.callees[at].iter().for_each(|&callee| inlined[callee] = true);
        }
    }
    inlined[root] = true;
    for _ in 0..MAX_ATTEMPTS {
        if graph.components.iter().flatten().all(|&at| inlined[at]) {
            break;
        }
        work::grant(module.functions.iter().map(|it| it.insts.len()).sum(), work::PER_OP);
        let (shared, kernel) = (Arc::new(module.clone()), kernel.clone());
        let mut attempt =
            Attempt { original: module, graph: &graph, root, roles, options, shared, kernel };
        match attempt.run(&inlined) {
            Ok(kept) => {
                let Attempt { shared, kernel, .. } = attempt;
                *module = Arc::unwrap_or_clone(shared);
                module.functions[root].kernel = Some(kernel);
                return kept;
            }
            Err(failures) => {
                failures.iter().for_each(|&(at, _)| inlined[at] = true);
                let bodies = failures.iter().filter(|it| it.1 == Obstacle::Body).map(|it| it.0);
                with_callers(&graph, bodies).into_iter().for_each(|at| inlined[at] = true);
            }
        }
    }
    Vec::new()
}

fn with_callers(graph: &CallGraph, functions: impl Iterator<Item = usize>) -> BTreeSet<usize> {
    let mut all = BTreeSet::from_iter(functions);
    for component in &graph.components {
        if component.iter().flat_map(|&at| &graph.callees[at]).any(|it| all.contains(it)) {
            all.extend(component);
        }
    }
    all
}

fn has_access(function: &Function, is_wanted: impl Fn(Space) -> bool) -> bool {
    let pointers = insts(function).filter(|it| !it.op.is_pure()).flat_map(|it| &it.args);
    pointers.filter_map(|&it| function.ty(it).space()).any(is_wanted)
}

/// Whether a function has an address that would mean something else in another function's source.
fn has_stray_address(function: &Function) -> bool {
    insts(function).any(|data| match data.op {
        Op::PtrToInt => {
            matches!(function.ty(data.args[0]).space(), Some(Space::Local | Space::Private))
        }
        op => matches!(op, Op::Aperture { .. } | Op::LaunchTable { .. }),
    })
}

/// The number of barriers in a function, of those within a wave, and of volatile loads.
fn barriers(function: &Function) -> usize {
    insts(function)
        .filter(|it| {
            matches!(it.op, Op::Barrier | Op::WaveBarrier { .. } | Op::Load { volatile: true })
        })
        .count()
}

impl Attempt<'_> {
    fn context(&self) -> Context {
        Context::new(self.shared.clone(), self.options)
    }

    fn install(&mut self, at: usize, signature: &RegisterSignature, is_trial: bool) {
        let thunk = signature.thunk(&self.original.functions[at], self.roles, is_trial);
        Arc::make_mut(&mut self.shared).functions[at] = thunk;
    }

    fn run(&mut self, inlined: &[bool]) -> Result<Vec<(usize, Function)>, Failures> {
        let mut trials = self.try_callees(inlined)?;
        let (mut body, context) = (self.original.functions[self.root].clone(), &mut self.context());
        advance(&mut body, context, &[Stage::Spills, Stage::Thread, Stage::Exec]);
        UNCOVER_PAIRS.run(&mut body, context);
        let all = Vec::from_iter(trials.keys().map(|&at| (at, Obstacle::Call)));
        if body.has_op(Op::Call) {
            return Err(all);
        }
        trials.insert(
            self.root,
            Trial { body, registers: Vec::new(), signature: RegisterSignature::default() },
        );
        let usage = RegisterUsage::new(self.graph, &trials);
        if !usage.suspects.is_empty() {
            return Err(usage.suspects.iter().map(|&at| (at, Obstacle::Call)).collect());
        }
        let signatures = usage.signatures(self.roles, self.shared.pointers);
        signatures.iter().for_each(|(&at, signature)| self.install(at, signature, false));
        let (mut kept, mut failures) = (Vec::new(), Failures::new());
        for (&at, signature) in &signatures {
            match self.recover(at, signature) {
                Ok(callee) => kept.push((at, callee)),
                Err(obstacle) => failures.push((at, obstacle)),
            }
        }
        if !failures.is_empty() {
            return Err(failures);
        }
        self.check_kernel(&kept)
            .map_err(|failures| if failures.is_empty() { all } else { failures })?;
        for (_, callee) in &mut kept {
            // These stages add tables and formulas to the module.
            let empty = Arc::new(Module::new("", self.shared.pointers));
            let mut context =
                Context::new(std::mem::replace(&mut self.shared, empty), self.options);
            in_launch(callee, &mut self.kernel, |it| {
                advance(it, &mut context, &[Stage::Loops, Stage::Elements])
            });
            (self.shared, callee.wave_size) = (context.module, None);
            crate::typed::return_early(callee);
            callee.compact();
        }
        Ok(kept)
    }

    /// Callees come first. A recursion starts as if it used and changed nothing, and is tried until
    /// that is no longer too little, which proves its summary by induction on the depth.
    fn try_callees(&mut self, inlined: &[bool]) -> Result<BTreeMap<usize, Trial>, Failures> {
        let (mut trials, mut failures) = (BTreeMap::new(), Failures::new());
        let mut has_failed = vec![false; inlined.len()];
        for component in &self.graph.components {
            let members = Vec::from_iter(component.iter().copied().filter(|&at| !inlined[at]));
            let idle = RegisterSignature {
                keeps: vec![[true; 2]; self.roles.len()],
                ..RegisterSignature::default()
            };
            let mut assumed = vec![idle; members.len()];
            members
                .iter()
                .zip(&assumed)
                .for_each(|(&at, signature)| self.install(at, signature, true));
            let mut is_spoiled =
                component.iter().flat_map(|&at| &self.graph.callees[at]).any(|&it| has_failed[it]);
            let mut changed = true;
            while std::mem::take(&mut changed) && !is_spoiled {
                for (&at, assumed) in members.iter().zip(&mut assumed) {
                    match self.try_callee(at, assumed) {
                        Ok(trial) => {
                            changed |=
                                trial.signature != *assumed && self.graph.is_recursive(component);
                            assumed.clone_from(&trial.signature);
                            self.install(at, assumed, true);
                            trials.insert(at, trial);
                        }
                        Err(obstacle) => {
                            failures.push((at, obstacle));
                            is_spoiled = true;
                        }
                    }
                }
            }
            component.iter().for_each(|&at| has_failed[at] = is_spoiled);
        }
        if failures.is_empty() { Ok(trials) } else { Err(failures) }
    }

    /// Its signature has all that `assumed` has.
    fn try_callee(&self, at: usize, assumed: &RegisterSignature) -> Result<Trial, Obstacle> {
        let (roles, context) = (self.roles, &mut self.context());
        let is_passed =
            |&at: &usize| !matches!(roles[at], RegisterRole::Exec | RegisterRole::StackPointer);
        let registers = Vec::from_iter((0..roles.len()).filter(is_passed));
        let all = RegisterSignature {
            params: registers.iter().map(|&at| (at, Type::I32)).collect(),
            ..RegisterSignature::default()
        };
        let initial = |body: &mut Function, exec| {
            let mut params = body.params().to_vec().into_iter();
            let value = |&role: &RegisterRole| match role {
                RegisterRole::Exec => body.intern_constant(Type::BOOL, exec),
                RegisterRole::StackPointer => body.intern_constant(Type::I32, STACK_POINTER.into()),
                _ => params.next().expect("each other register is a parameter"),
            };
            Vec::from_iter(roles.iter().map(value))
        };
        let mut body = all.enter(&self.original.functions[at], roles);
        let idle = in_launch(&mut body, &mut self.kernel.clone(), |body| {
            advance(body, context, &[Stage::Spills]);
            if body.has_op(Op::Call) {
                return Err(Obstacle::Call);
            }
            let before = initial(body, 0);
            let idle =
                kept_in_idle_lanes(body, &before).filter(|it| it[0]).ok_or(Obstacle::Body)?;
            // No scalar is a result, and masks that are left in them would pass for votes.
            for data in body.blocks.values_mut() {
                if let Exit::Return(values) = &mut data.exit {
                    (1..roles.len())
                        .filter(|&at| !roles[at].is_per_lane())
                        .for_each(|at| values[at] = before[at]);
                }
            }
            check_exec_at_returns(body);
            simplify(body, context);
            take_own_view(body, context)?;
            UNCOVER_PAIRS.run(body, context);
            Ok(idle)
        })?;
        let before = initial(&mut body, 1);
        let is_kept = |at: usize| returned(&body, at).all(|it| it == before[at]);
        let keeps = Vec::from_iter(
            (0..roles.len())
                .map(|at| [is_kept(at) && assumed.keeps[at][0], idle[at] && assumed.keeps[at][1]]),
        );
        if body.has_op(Op::Opaque { text: Symbol::ANY }) {
            return Err(Obstacle::Body);
        }
        let results =
            Vec::from_iter((0..roles.len()).filter(|&at| !keeps[at][0]).map(|at| (at, Type::I32)));
        let mut used = BTreeSet::from_iter(insts(&body).flat_map(|it| it.args.iter().copied()));
        used.extend(results.iter().flat_map(|piece| returned(&body, piece.0)));
        let jumps = body.blocks.values().filter(|data| !data.exit.edges().is_empty());
        used.extend(jumps.flat_map(|data| data.exit.uses()));
        let is_used = |piece: &(usize, Type)| {
            used.contains(&before[piece.0]) || assumed.params.contains(piece)
        };
        let params = all.params.into_iter().filter(is_used).collect();
        let reaches_frame =
            assumed.reaches_frame || has_access(&body, |space| space == Space::Private);
        Ok(Trial {
            body,
            registers,
            signature: RegisterSignature {
                params,
                results,
                keeps,
                reaches_frame,
                implicit: Vec::new(),
            },
        })
    }

    /// A callee after the `values` stage, if it is then a function of one work-item alone.
    fn recover(&mut self, at: usize, signature: &RegisterSignature) -> Result<Function, Obstacle> {
        let (mut callee, context) =
            (signature.enter(&self.original.functions[at], self.roles), &mut self.context());
        signature.leave(&mut callee);
        in_launch(&mut callee, &mut self.kernel, |callee| {
            advance(callee, context, &[Stage::Spills]);
            take_own_view(callee, context)?;
            advance(callee, context, &[Stage::Memory, Stage::Values]);
            Ok(())
        })?;
        callee.compact();
        let has_frame = callee.fixed_values().any(|it| {
            callee.ty(it) == Type::I32
                && callee.as_constant(it).is_some_and(|it| frame_offset(it as u32).is_some())
        });
        let needs_kernel = |op: Op| {
            op.info().class == OpClass::Wave
                || op.is_convergent()
                || matches!(op, Op::Segment | Op::Opaque { .. } | Op::Printf { .. })
        };
        if callee.has_op(Op::Call) || insts(&callee).any(|it| matches!(it.op, Op::Unknown { .. })) {
            Err(Obstacle::Call)
        } else if has_frame
            || has_stray_address(&callee)
            || !callee.gaps.is_empty()
            || insts(&callee).any(|it| needs_kernel(it.op))
        {
            Err(Obstacle::Body)
        } else {
            Ok(callee)
        }
    }

    /// Checks that the kernel can say the pointers that it passes, and that no callee takes part in an
    /// exchange between lanes that needs a barrier. The failures are empty if any callee may be at fault.
    fn check_kernel(&mut self, kept: &[(usize, Function)]) -> Result<(), Failures> {
        let touching = |is_wanted: fn(Space) -> bool| {
            let direct = kept.iter().filter(|it| has_access(&it.1, is_wanted));
            Vec::from_iter(direct.map(|it| (it.0, Obstacle::Body)))
        };
        let mut kernel = self.original.functions[self.root].clone();
        advance(&mut kernel, &mut self.context(), &Stage::ALL[..Stage::Barriers as usize]);
        if has_stray_address(&kernel) || kernel.has_op(Op::Call) {
            return Err(touching(|space| space != Space::Constant));
        }
        let sharing = touching(|space| matches!(space, Space::Global | Space::Local));
        if sharing.is_empty() {
            return Ok(());
        }
        let is_sharing = with_callers(self.graph, sharing.iter().map(|it| it.0));
        let bodies =
            kept.iter().filter(|it| is_sharing.contains(&it.0)).map(|it| (&*it.1.name, &it.1));
        let is_whole = inline_work_item_calls(&mut kernel, &bodies.collect());
        let (context, before) = (&mut self.context(), barriers(&kernel));
        simplify(&mut kernel, context);
        RECOVER_TYPES.run(&mut kernel, context);
        advance(&mut kernel, context, &[Stage::Barriers]);
        // A recursion cannot be inlined, so there the source has to ask for what it cannot say.
        let adds_barriers = barriers(&kernel) > before;
        if adds_barriers && is_whole {
            return Err(sharing);
        }
        let whole = kernel.kernel.expect("it is a kernel");
        // Only callees may show what a buffer holds.
        let parameters = self.kernel.parameters.iter_mut().zip(whole.parameters);
        parameters.filter(|it| it.1.type_name.ends_with('*')).for_each(|(own, seen)| *own = seen);
        self.kernel.requires.extend(whole.requires);
        self.kernel.requires.extend((!is_whole).then_some(Requirement::NoRaces));
        Ok(())
    }
}

/// Takes a callee to the view of one work-item, with its frame as values. That is right if no address
/// of the frame is left afterwards.
fn take_own_view(callee: &mut Function, context: &mut Context) -> Result<(), Obstacle> {
    advance(callee, context, &[Stage::Thread]);
    forget_spill_registers(callee);
    simplify(callee, context);
    advance(callee, context, &[Stage::Exec]);
    let is_own = |address| frame_offset(address).is_some_and(|offset| offset >= 0);
    if !callee.placed().all(|(_, inst)| fixed_address(callee, inst).is_none_or(is_own)) {
        return Err(Obstacle::Call);
    }
    promote_frame(callee, context);
    REMOVE_EXEC.run(callee, context);
    Ok(())
}
