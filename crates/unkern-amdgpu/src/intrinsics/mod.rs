//! LLVM's `llvm.amdgcn.*` intrinsics and inline assembly, for the front ends of typed modules.
//!
//! Most intrinsics stand for one instruction. `instructions`, `matrices` and `memory` write it as
//! text, and `snippet` assembles that and hands it to the lifter, so each meaning is written once.
//! `lanes` has those that are an op of the IR as they stand, `launch` those about the launch, and
//! `images` those on images.

mod assembly;
mod images;
mod instructions;
mod lanes;
mod launch;
mod library;
mod matrices;
mod memory;
mod snippet;
mod words;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use unkern_ir::{Checked, Emit, Module, Requirement, Type, Value, Values};

use crate::{Assembler, Instruction, Target};
pub use words::{packed, unpacked};

const MAX_GROUP_SIZE: u32 = 1024;
/// No name ends in more.
const MAX_TYPES: usize = 8;
/// For what means the same on every processor, where the input names none.
const STAND_IN: &str = "gfx942";

/// These only steer the compiler's scheduler or the hardware's, or wait for what is done at once here.
const HINTS: &str = "sched.barrier sched.group.barrier iglp.opt s.setprio s.setprio.inc.wg s.sleep \
    s.sleep.var s.monitor.sleep s.nop s.waitcnt asyncmark wait.asyncmark s.incperflevel s.decperflevel s.ttracedata \
    s.ttracedata.imm s.prefetch.data s.buffer.prefetch.data global.prefetch flat.prefetch";

/// The intrinsics of one module.
pub struct Intrinsics {
    target: Option<Target>,
    is_strict: bool,
    assemblers: RefCell<FxHashMap<Target, Assembler>>,
    assembled: RefCell<FxHashMap<(Target, String), Option<Instruction>>>,
    needs_target: Cell<bool>,
    has_strict_form: Cell<bool>,
    has_tables: Cell<bool>,
    /// What functions other than kernels require.
    requires: RefCell<BTreeSet<Requirement>>,
}

/// One call. Each operand and the result are lists of scalars, in which a bfloat is an `i16` and a
/// buffer resource four `i32`.
pub struct Call<'a, 'f> {
    pub code: &'a mut Checked<'f>,
    pub operands: &'a [Values],
    pub results: &'a [Type],
    /// Whether the mode's `FP16_OVFL` is set there, if that is known.
    pub saturates: Option<bool>,
}

impl<'f> Call<'_, 'f> {
    fn scalar(&self, index: usize) -> Option<Value> {
        self.operands.get(index).filter(|it| it.len() == 1).map(|it| it[0])
    }

    fn immediate(&self, index: usize) -> Option<u32> {
        self.code.appender.function.as_constant(self.scalar(index)?).map(|it| it as u32)
    }

    fn type_at(&self, index: usize) -> Option<Type> {
        Some(self.code.appender.function.ty(*self.operands.get(index)?.first()?))
    }

    /// The same place in the code, with other operands and results.
    fn with<'b>(&'b mut self, operands: &'b [Values], results: &'b [Type]) -> Call<'b, 'f> {
        Call { code: self.code, operands, results, saturates: self.saturates }
    }
}

/// Such as `f32`, `v4i32` or `p1`.
fn is_type(word: &str) -> bool {
    let rest = word.strip_prefix(['i', 'f', 'p', 'v']).or(word.strip_prefix("bf"));
    rest.is_some_and(|it| it.starts_with(|it: char| it.is_ascii_digit()))
}

fn may_end_name(ty: &str) -> bool {
    !ty.starts_with(['v', 'p'])
}

/// Whether the first operand of `llvm.amdgcn.s.setreg` names the mode's `FP16_OVFL` alone.
pub fn sets_saturation(field: u128) -> bool {
    field == 1 | 23 << 6
}

impl Intrinsics {
    /// With `is_strict`, the IR is that for a run, as in [`Options`](crate::lift::Options).
    pub fn new(target: Option<Target>, is_strict: bool) -> Self {
        let (assemblers, assembled, needs_target, has_strict_form, has_tables, requires) =
            Default::default();
        Self {
            target,
            is_strict,
            assemblers,
            assembled,
            needs_target,
            has_strict_form,
            has_tables,
            requires,
        }
    }

    /// For code that is compiled only once its GPU is known. Without one, it is read for gfx942.
    pub fn portable(target: Option<Target>, is_strict: bool) -> Self {
        Self::new(target.or(Target::from_name(STAND_IN)), is_strict)
    }

    /// Records what the module's kernels rely on.
    pub fn require(&self, requirement: Requirement) {
        self.requires.borrow_mut().insert(requirement);
    }

    /// Builds a call of `llvm.amdgcn.NAME`. `None` if it has no meaning here.
    pub fn call(&self, mut name: &str, mut call: Call) -> Option<Values> {
        // Types end a name where they are open, and some names also have them as a part of their own.
        for _ in 0..MAX_TYPES {
            let stem = name.rsplit_once('.').filter(|it| is_type(it.1)).map(|it| it.0);
            let is_whole = stem.is_none() || name.rsplit('.').next().is_some_and(may_end_name);
            if is_whole && let Some(made) = self.call_by_stem(name, &mut call) {
                return Some(made);
            }
            name = stem?;
        }
        None
    }

    fn call_by_stem(&self, name: &str, call: &mut Call) -> Option<Values> {
        if call.results.is_empty()
            && (name.starts_with("s.wait.") || HINTS.split(' ').any(|it| it == name))
        {
            return Some(Values::new());
        }
        call.operands.iter().all(|it| !it.is_empty()).then_some(())?;
        match name.split('.').next()? {
            "mfma" | "smfmac" | "wmma" | "swmmac" => self.matrix(name, call),
            "image" => self.image(name, call),
            "raw" | "struct" => self.buffer(name, call).or_else(|| self.image_buffer(name, call)),
            _ => self
                .on_launch(name, call)
                .or_else(|| self.on_lanes(name, call))
                .or_else(|| self.on_memory(name, call))
                .or_else(|| self.instruction(name, call)),
        }
    }

    /// Whether a module that is built for a run would differ from this one.
    pub fn has_strict_form(&self) -> bool {
        self.has_strict_form.get()
    }

    /// The most local memory that a group can have.
    fn local_bytes(&self) -> u32 {
        self.target().map_or(64 << 10, Target::local_bytes)
    }

    /// Gives a module the processor, wave size and launch tables that its calls have relied on.
    /// `allows_partial_groups` says whether a launch may end in a smaller group, and `version`
    /// which of ROCm's code objects the hidden arguments are those of, if any.
    pub fn finish(&self, module: &mut Module, allows_partial_groups: bool, version: Option<u32>) {
        let target = self.target.filter(|_| self.needs_target.get());
        if let Some(target) = target {
            target.name().clone_into(&mut module.target);
        }
        for function in &mut module.functions {
            function.wave_size = target.map(Target::wave_size);
            self.requires.borrow().iter().for_each(|&it| function.require(it));
            let Some(kernel) = &mut function.kernel else { continue };
            if target.is_some() {
                kernel.max_group_size = kernel.max_group_size.min(MAX_GROUP_SIZE);
            }
            if self.has_tables.get() {
                kernel.tables = crate::lift::implicit_tables(allows_partial_groups, version);
            }
        }
    }

    /// Ties the module to its processor.
    pub fn target(&self) -> Option<Target> {
        self.needs_target.set(true);
        self.target
    }

    /// The same, with a gap if the input names none.
    fn target_for(&self, call: &mut Call) -> Option<Target> {
        if self.target.is_none() {
            call.code.function().add_gap("it does not say which GPU it is for; --arch names one");
        }
        self.target()
    }
}
