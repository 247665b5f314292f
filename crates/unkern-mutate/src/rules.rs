//! What extensions and Vulkan forbid beyond the core rules of SPIR-V.

use rustc_hash::FxHashSet;
use unkern_spirv::{Id, Module, Node, Role, Section, decoration, need, op, storage};

use crate::Context;
use crate::context::Outcome;

const MAXIMALLY_RECONVERGES: u32 = 6023;
const FAST_MATH_DEFAULT: u32 = 6028;
const FAST_MATH_MODE: u32 = 40;
const MESH: u32 = 5365;
const DEBUG_FUNCTION_DEFINITION: u32 = 101;

/// Which rules a log was made under. A replay keeps to them, and so gives the same bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rules {
    /// Without those of this file.
    Core = 1,
    #[default]
    Extended = 2,
}

/// What the original module says, as far as these rules care.
#[derive(Clone, Default)]
pub(crate) struct Constraints {
    reconverges: bool,
    has_fast_math_default: bool,
    has_mesh_stage: bool,
    has_workgroup_blocks: bool,
    /// The variables that code may not begin to name. A pipeline need not supply what an entry
    /// point does not use, and to name a built-in or a push constant can change the pipeline.
    pub closed: FxHashSet<Id>,
    /// The words of unknown instructions, any of which may name a function that is called back.
    pub unknown_words: FxHashSet<u32>,
    /// The functions that the checker does not accept as they are, with the cause.
    pub irregular: Vec<(Node, &'static str)>,
}

/// The functions and globals that a function names, however indirectly.
fn statically_used(module: &Module, function: Id) -> FxHashSet<Id> {
    let (mut used, mut pending) = (FxHashSet::from_iter([function]), vec![function]);
    while let Some(function) = pending.pop() {
        let nodes = module.descendants(module.node(function));
        for node in nodes.into_iter().filter(|&it| !module.is_non_semantic(it)) {
            let ids = module.id_positions(node).map(|at| module[node].args[at]);
            pending.extend(ids.filter(|&id| used.insert(id) && module.def(id).op == op::Function));
        }
    }
    used
}

/// What a pointer leads to, within any arrays.
fn element(module: &Module, pointer: Id) -> Id {
    let pointee = module.pointer(module.type_of(pointer)).map_or(0, |it| it.1);
    let inner = |&ty: &Id| {
        let ty = module.def(ty);
        matches!(ty.op, op::TypeArray | op::TypeRuntimeArray).then(|| ty.arg(0))
    };
    std::iter::successors(Some(pointee), inner).take(32).last().unwrap_or(0)
}

impl Constraints {
    pub fn of(module: &Module) -> Self {
        let has_mode = |mode| {
            let modes = [op::ExecutionMode, op::ExecutionModeId].map(|it| module.with_opcode(it));
            modes.into_iter().flatten().any(|it| module[it].arg(1) == mode)
        };
        let entries = module.entry_points();
        let used: Vec<_> = entries.iter().map(|it| statically_used(module, it.function)).collect();
        let variables = || module.with_opcode(op::Variable).filter(|&it| module.is_global(it));
        let is_closed = |&node: &Node| {
            let (id, class) = (module[node].id, module[node].arg(0));
            let is_unused = module.is_shader() && used.iter().any(|it| !it.contains(&id));
            class == storage::PUSH_CONSTANT
                || module.has_member_decoration(element(module, id), decoration::BUILT_IN)
                || (class != storage::PRIVATE && is_unused)
        };
        let is_block = |node: Node| {
            module[node].arg(0) == storage::WORKGROUP
                && module.decoration(element(module, module[node].id), decoration::BLOCK).is_some()
        };
        let is_untyped = |node: Node| module[node].arg(0) == storage::WORKGROUP;
        let defined = module.with_opcode(op::Function).filter(|&it| module.blocks(it).count() > 0);
        let unknown = module.in_order().into_iter().filter(|&it| !module.is_understood(it));
        Self {
            unknown_words: unknown.flat_map(|it| module[it].args.clone()).collect(),
            reconverges: has_mode(MAXIMALLY_RECONVERGES),
            has_fast_math_default: has_mode(FAST_MATH_DEFAULT),
            has_mesh_stage: entries.iter().any(|it| it.model == MESH),
            has_workgroup_blocks: variables().any(is_block)
                || module.with_opcode(op::UntypedVariableKHR).any(is_untyped),
            closed: variables().filter(is_closed).map(|it| module[it].id).collect(),
            irregular: defined
                .filter_map(|it| Some((it, module.check_function(it).err()?)))
                .collect(),
        }
    }
}

impl Context {
    /// Checks the edits since the last commit.
    pub(crate) fn check_rules(&self) -> Outcome {
        let Some(constraints) = &self.constraints else { return Ok(()) };
        for node in self.edited().filter(|&it| self.is_attached(it)) {
            self.check_instruction(constraints, node)?;
            let function = self.function_of(node);
            if constraints.irregular.iter().any(|it| it.0 == function) {
                self.check_head(self.parent(node))?;
            }
        }
        let mut reshaped = self.reshaped_functions().filter(|_| constraints.reconverges);
        reshaped.try_for_each(|function| self.check_reconvergence(function))
    }

    fn check_instruction(&self, constraints: &Constraints, node: Node) -> Outcome {
        let it = &self[node];
        match it.op {
            op::ExtInst if it.arg(1) == DEBUG_FUNCTION_DEFINITION => {
                let is_debug =
                    self.def(it.arg(0)).string(0).starts_with("NonSemantic.Shader.DebugInfo.");
                let is_at_home = self.parent(node) == self.entry_block(self.node(it.arg(3)));
                need(
                    !is_debug || is_at_home,
                    "a function's debug definition would leave its first block",
                )
            }
            op::Decorate if it.arg(1) == decoration::NO_CONTRACTION => need(
                !constraints.has_fast_math_default
                    && self.decoration(it.arg(0), FAST_MATH_MODE).is_none(),
                "a fast-math mode rules out NoContraction",
            ),
            op::Load | op::CopyMemory if constraints.has_mesh_stage => {
                let source = self.type_of(it.arg(usize::from(it.op == op::CopyMemory)));
                let is_output = self.pointer(source).is_some_and(|it| it.0 == storage::OUTPUT);
                need(!is_output, "a mesh shader may not read its outputs")
            }
            op::Variable => need(
                it.arg(0) != storage::WORKGROUP || !constraints.has_workgroup_blocks,
                "all Workgroup variables are blocks, or none",
            ),
            op::InBoundsAccessChain => need(
                matches!(
                    self.def(element(self, it.id)).op,
                    op::TypeBool..=op::TypeMatrix | op::TypeStruct | op::TypePointer
                ) || !self.is_shader,
                "an opaque object needs a plain access chain",
            ),
            // Reflection data may stand between functions, and names earlier ones.
            op::Function => {
                let is_early = |&user: &Node| {
                    self.parent(user) == Section::Functions.node()
                        && self.position(user) < self.position(node)
                };
                need(
                    !self.users(it.id).iter().any(is_early),
                    "a function would be named before it is defined",
                )
            }
            _ => Ok(()),
        }
    }

    /// Debug info may stand among a block's phis or variables, but no code.
    fn check_head(&self, block: Node) -> Outcome {
        let code = self
            .children(block)
            .iter()
            .filter(|&&it| !self[it].is_line() && !self.is_non_semantic(it));
        let is_in_order =
            code.map(|&it| !self[it].is_variable() && self[it].op != op::Phi).is_sorted();
        need(is_in_order, "an instruction stands where its opcode may not")
    }

    /// Invocations may meet only where a construct says that they do.
    fn check_reconvergence(&self, function: Node) -> Outcome {
        for block in self.blocks(function) {
            let last = &self[self.terminator(block)];
            let is_idle = last.op == op::BranchConditional && last.arg(1) == last.arg(2);
            let from = self.predecessors(block);
            let may_join = from.len() < 2
                || self.is_loop_header(block)
                || self.role(block)? != Role::Plain
                || from.iter().any(|&it| self[self.terminator(it)].op == op::Switch);
            need(!is_idle && may_join, "maximal reconvergence rules out this branch")?;
        }
        Ok(())
    }
}
