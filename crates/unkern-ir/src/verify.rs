//! The verifier. It checks that:
//!
//! - every type is within the limits, and every pointer has the module's width;
//! - every op obeys the spec, and stands in one place only;
//! - every value is defined on all paths before it is used;
//! - edges and returns pass the right types, conditions are `bool`, and nothing jumps to the entry;
//! - a kernel's description agrees with its parameters;
//! - names are unique, and what an op, a link or an alias names exists.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::cfg::Cfg;
use crate::{
    Block, DIMENSIONS, Def, Exit, FieldContent, Function, Inst, Kernel, Lanes, Linkage, Module, Op,
    PointerWidths, Space, Value, check_types,
};

#[derive(Debug, thiserror::Error)]
#[error("in `{name}`: {cause}")]
pub struct VerifyError {
    /// The function or global at fault.
    pub name: String,
    /// The block at fault and the index of its instruction; one past the last is the exit.
    pub place: Option<(Block, usize)>,
    pub cause: String,
}

fn error(name: &str, cause: String) -> VerifyError {
    VerifyError { name: name.to_owned(), place: None, cause }
}

fn ensure(holds: bool, cause: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause()) }
}

fn no_table(index: u32) -> String {
    format!("there is no launch table {index}")
}

fn verify_aliases(module: &Module) -> Result<(), VerifyError> {
    let functions = module.functions.iter().map(|it| (true, &it.name, it.linkage, &it.binding));
    let globals = module
        .globals
        .iter()
        .map(|it| (false, &it.name, it.variable.linkage, &it.variable.binding));
    let all = functions.chain(globals);
    let defined: FxHashSet<_> =
        all.clone().filter(|it| it.2 != Linkage::Imported).map(|it| (it.0, it.1)).collect();
    for (is_function, name, linkage, binding) in all {
        let holds =
            |target| linkage == Linkage::Imported && defined.contains(&(is_function, target));
        if !binding.alias_of.as_ref().is_none_or(holds) {
            return Err(error(name, "an alias is an import that names a definition".to_owned()));
        }
    }
    Ok(())
}

pub fn verify(module: &Module) -> Result<(), VerifyError> {
    let mut names = FxHashSet::default();
    let globals = module.globals.iter().map(|global| &global.name);
    for name in globals.chain(module.functions.iter().map(|function| &function.name)) {
        if !names.insert(name.as_str()) {
            return Err(error(name, "the name is defined twice".to_owned()));
        }
    }
    for global in &module.globals {
        let width = module.pointers.pointer(Space::Global).bytes().into();
        let fits = |offset: u64| offset.checked_add(width).is_some_and(|end| end <= global.size);
        let links_hold =
            global.links.iter().all(|link| fits(link.offset) && names.contains(&*link.target));
        if global.bytes.len() as u64 > global.size || !global.align.is_power_of_two() || !links_hold
        {
            return Err(error(&global.name, "its size, alignment and links disagree".to_owned()));
        }
    }
    let globals: FxHashSet<&str> = module.globals.iter().map(|global| &*global.name).collect();
    verify_aliases(module)?;
    // Any kernel may call a function that is none.
    let kernels = module.functions.iter().filter_map(|it| it.kernel.as_ref());
    let tables = kernels.map(|it| it.tables.len()).min().unwrap_or(0);
    for function in &module.functions {
        verify_function(function, module.pointers)?;
        if function.hook.is_some() && function.linkage == Linkage::Imported {
            return Err(error(&function.name, "a hook must be defined".to_owned()));
        }
        for (_, inst) in function.placed() {
            let (name, exists) = match function.insts[inst].op {
                Op::LaunchTable { index }
                    if function.kernel.is_none() && index as usize >= tables =>
                {
                    return Err(error(&function.name, no_table(index)));
                }
                Op::GlobalAddress { name } => (name, globals.contains(function.symbol(name))),
                Op::FunctionAddress { name } => {
                    let text = function.symbol(name);
                    (name, names.contains(text) && !globals.contains(text))
                }
                _ => continue,
            };
            if !exists {
                return Err(error(
                    &function.name,
                    format!("{:?} is not defined", function.symbol(name)),
                ));
            }
        }
    }
    Ok(())
}

pub fn verify_function(function: &Function, pointers: PointerWidths) -> Result<(), VerifyError> {
    let cfg = Cfg::new(function);
    let mut verifier = Verifier { function, pointers, cfg: &cfg, places: SecondaryMap::new() };
    verifier.header().map_err(|cause| error(&function.name, cause))?;
    let at = |block, index| {
        move |cause| VerifyError { place: Some((block, index)), ..error(&function.name, cause) }
    };
    for &block in &cfg.order {
        for (index, &inst) in function.blocks[block].insts.iter().enumerate() {
            let is_new = verifier.places[inst].replace((block, index)).is_none();
            ensure(is_new, || format!("{inst} stands in two places")).map_err(at(block, index))?;
        }
    }
    for &block in &cfg.order {
        let data = &function.blocks[block];
        verifier.types(&data.params).map_err(at(block, 0))?;
        for (index, &inst) in data.insts.iter().enumerate() {
            verifier.inst(inst, block, index).map_err(at(block, index))?;
        }
        verifier.exit(block).map_err(at(block, data.insts.len()))?;
    }
    Ok(())
}

struct Verifier<'a> {
    function: &'a Function,
    pointers: PointerWidths,
    cfg: &'a Cfg,
    places: SecondaryMap<Inst, Option<(Block, usize)>>,
}

impl Verifier<'_> {
    fn header(&self) -> Result<(), String> {
        let function = self.function;
        let wave_is_known = matches!(function.wave_size, None | Some(32 | 64));
        ensure(wave_is_known, || "a wave has 32 or 64 lanes".to_owned())?;
        function.kernel.as_ref().map_or(Ok(()), |kernel| self.kernel(kernel))
    }

    fn kernel(&self, kernel: &Kernel) -> Result<(), String> {
        let params = self.function.params();
        let (described, taken) = (kernel.parameters.len(), params.len());
        ensure(described == taken, || format!("{described} parameters are described, of {taken}"))?;
        ensure(kernel.largest_group() > 0, || "a group cannot be empty".to_owned())?;
        let returns = self.function.is_launched() && !self.function.returns.is_empty();
        ensure(!returns, || "a kernel returns nothing".to_owned())?;
        for table in &kernel.tables {
            for field in &table.fields {
                let is_known = match field.content {
                    FieldContent::Parameter(index) => (index as usize) < taken,
                    FieldContent::Query(_, dimension) => dimension < DIMENSIONS,
                    FieldContent::Aperture(space) => matches!(space, Space::Local | Space::Private),
                    FieldContent::Constant(_) | FieldContent::Unknown(_) => true,
                };
                let fits =
                    field.offset.checked_add(field.size).is_some_and(|end| end <= table.size);
                ensure(is_known && fits, || {
                    format!("{:?} has a bad field at {}", table.name, field.offset)
                })?;
            }
        }
        Ok(())
    }

    fn types(&self, values: &[Value]) -> Result<(), String> {
        values.iter().map(|&value| self.function.ty(value)).try_for_each(|ty| {
            let has_width = ty.space().is_none_or(|space| ty == self.pointers.pointer(space));
            ensure(ty.is_valid() && has_width, || format!("{ty} is not a type of this module"))
        })
    }

    fn defined(&self, value: Value, block: Block, index: usize) -> Result<(), String> {
        let is_defined = match self.function.def(value) {
            Def::Parameter(owner) => {
                self.cfg.dominates(owner, block)
                    && self.function.blocks[owner].params.contains(&value)
            }
            Def::Result(inst, _) => self.places[inst].is_some_and(|(owner, place)| {
                if owner == block { place < index } else { self.cfg.dominates(owner, block) }
            }),
            Def::Constant(_) | Def::Undefined => return self.types(&[value]),
        };
        ensure(is_defined, || format!("{value} is not defined on every path to its use in {block}"))
    }

    fn inst(&self, inst: Inst, block: Block, index: usize) -> Result<(), String> {
        let (function, data) = (self.function, &self.function.insts[inst]);
        self.types(&data.results)?;
        data.args.iter().try_for_each(|&arg| self.defined(arg, block, index))?;
        check_types(data.op, &function.types(&data.args), &function.types(&data.results))?;
        let needs_wave = data.op.info().lanes != Lanes::Independent && data.op != Op::Barrier;
        // A helper runs in the waves of its kernel.
        ensure(!needs_wave || function.wave_size.is_some() || function.is_kept(), || {
            format!("`{}` needs a wave size", data.op.name())
        })?;
        let (Op::LaunchTable { index }, Some(kernel)) = (data.op, &function.kernel) else {
            return Ok(());
        };
        ensure((index as usize) < kernel.tables.len(), || no_table(index))
    }

    fn exit(&self, block: Block) -> Result<(), String> {
        let (function, exit) = (self.function, &self.function.blocks[block].exit);
        exit.uses().try_for_each(|value| self.defined(value, block, usize::MAX))?;
        let agree = |what: String, wanted: &[crate::Type], given: &[Value]| {
            let given = function.types(given);
            ensure(*wanted == *given, || format!("{what} takes {wanted:?}, not {given:?}"))
        };
        for edge in exit.edges() {
            ensure(edge.target != function.entry(), || "nothing may jump to the entry".to_owned())?;
            agree(
                edge.target.to_string(),
                &function.types(&function.blocks[edge.target].params),
                &edge.args,
            )?;
        }
        match exit {
            Exit::Branch(condition, _) => {
                agree("`branch`".to_owned(), &[crate::Type::BOOL], &[*condition])
            }
            Exit::Return(values) => agree("`return`".to_owned(), &function.returns, values),
            Exit::Jump(_) | Exit::Unreachable => Ok(()),
        }
    }
}
