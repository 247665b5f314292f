//! Global variables: their addresses, their first contents, and the built-in ones.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::lowering::{Access, Composite, evaluate};
use unkern_ir::{self as ir, Bits, Build, Emit, Linkage, Space, Type, Value, Values, opencl};

use super::types::{LayoutKind, TypeRef, space_of};
use super::{Lowered, Lowerer, ModuleLowering};
use crate::{Id, Instruction, ReadError, decoration, grammar, op};

/// A few constants that repeat each other can spell any number of scalars.
const MAX_WRITTEN_PARTS: u32 = 1 << 24;

/// The function of OpenCL C that gives a built-in variable's value.
fn query_name(built_in: &str) -> Option<&'static str> {
    Some(match built_in {
        "NumWorkgroups" => "get_num_groups",
        "WorkgroupSize" => "get_local_size",
        "WorkgroupId" => "get_group_id",
        "LocalInvocationId" => "get_local_id",
        "GlobalInvocationId" => "get_global_id",
        "LocalInvocationIndex" => "get_local_linear_id",
        "WorkDim" => "get_work_dim",
        "GlobalSize" => "get_global_size",
        "EnqueuedWorkgroupSize" => "get_enqueued_local_size",
        "GlobalOffset" => "get_global_offset",
        "GlobalLinearId" => "get_global_linear_id",
        _ => return None,
    })
}

impl ModuleLowering<'_> {
    /// The variables with these names, and those that their contents point to.
    pub fn globals(&self, used: &FxHashSet<String>) -> Result<Vec<ir::Global>, ReadError> {
        let module = self.module;
        let variables = module.with_opcode(op::Variable).filter(|&it| module.is_global(it));
        let (mut used, mut globals, mut budget) = (used.clone(), Vec::new(), MAX_WRITTEN_PARTS);
        // A variable's contents name only earlier ones.
        for node in variables.collect::<Vec<_>>().into_iter().rev() {
            if used.remove(&self.symbols[&module[node].id]) {
                self.build(&mut ir::Function::new(""), node, |lowerer| {
                    let global = lowerer.contents(&module[node], &mut budget)?;
                    used.extend(global.links.iter().map(|link| link.target.clone()));
                    globals.push(global);
                    Ok(())
                })?;
            }
        }
        globals.reverse();
        Ok(globals)
    }

    fn space_of_global(&self, variable: &Instruction) -> Lowered<Space> {
        let is_constant = self.module.decoration(variable.id, decoration::CONSTANT).is_some();
        match space_of(variable.arg(0)) {
            Some(space @ (Space::Global | Space::Constant | Space::Local)) => Ok(space),
            // LLVM's tables for switches have no address space.
            Some(Space::Private) if is_constant => Ok(Space::Constant),
            _ => Err("a kernel has no global variables of this storage class".to_owned()),
        }
    }
}

impl Lowerer<'_, '_> {
    /// The value of a variable, if it is a built-in one.
    pub fn built_in(&mut self, variable: Id) -> Lowered<Option<Values>> {
        let Some(&[number]) = self.module.decoration(variable, decoration::BUILT_IN) else {
            return Ok(None);
        };
        let name = grammar::enumerant("BuiltIn", number);
        let types = self.program.scalar_types(self.program.pointee(variable)?)?;
        let answer = |(dimension, &ty): (u32, &Type)| {
            let elements = vec![self.code.word(dimension)];
            let argument = opencl::Argument { elements, ..Default::default() };
            opencl::call(&mut self.code, query_name(&name)?, &[argument], Some(ty))?.pop()
        };
        let answers: Option<Values> = (0..).zip(&types).map(answer).collect();
        Ok(Some(answers.unwrap_or_else(|| self.code.unknown(&name, &[], &types))))
    }

    pub fn global_variable(&mut self, it: &Instruction) -> Lowered<Value> {
        let (program, text) = (self.program, &self.program.symbols[&it.id]);
        let name = self.code.function().intern_symbol(text);
        if let Some(value) = self.built_in(it.id)? {
            let (ty, private) = (program.pointee(it.id)?, program.pointers.pointer(Space::Private));
            let (size, align) = (program.ty(ty)?.size, program.ty(ty)?.align);
            let bytes = self.code.constant(Type::I64, size.into());
            let pointer = self.code.allocate(private, name, align, bytes);
            self.code.store_members(
                Access { pointer, align, is_volatile: false },
                &program.members(ty)?,
                &value,
            );
            return Ok(pointer);
        }
        let space = program.space_of_global(it)?;
        if program.linkage(it.id).is_some_and(|(_, is_imported)| is_imported)
            && space != Space::Local
        {
            self.code.function().add_gap(format!("another module defines `{text}`"));
        } else if space == Space::Local
            && it.args.get(1).is_some_and(|&id| self.module.def(id).op != op::Undef)
        {
            self.code.function().add_gap(format!("the local variable `{text}` has first contents"));
        }
        Ok(self.code.global_address(program.pointers.pointer(space), name))
    }

    /// Each scalar of a constant: its type, the variable that it counts from, and its bits.
    pub fn evaluated(&mut self, id: Id) -> Lowered<Vec<(Type, Option<String>, Bits)>> {
        let (scalars, known) = (self.scalars(id)?, &mut FxHashMap::default());
        let function = &*self.code.function();
        let each = scalars.iter().map(|&scalar| {
            let (symbol, bits) = evaluate(function, scalar, known)?;
            Some((function.ty(scalar), symbol.map(|it| function.symbol(it).to_owned()), bits))
        });
        each.collect::<Option<_>>()
            .ok_or_else(|| format!("%{id} is neither a number nor an address with an offset"))
    }

    fn contents(&mut self, it: &Instruction, budget: &mut u32) -> Lowered<ir::Global> {
        let (program, ty) = (self.program, self.program.pointee(it.id)?);
        let size =
            if program.is_dynamic_local(it) { 0 } else { program.laid(ty)?.global_size()? };
        let linkage =
            if program.linkage(it.id).is_some() { Linkage::Exported } else { Linkage::Internal };
        let element = program.laid(ty)?.common_scalar(TypeRef::scalar);
        let mut global = ir::Global {
            name: program.symbols[&it.id].clone(),
            space: program.space_of_global(it)?,
            align: program.variable_align(it.id)?,
            size,
            bytes: Vec::new(),
            links: Vec::new(),
            variable: ir::Variable { linkage, element, ..ir::Variable::default() },
        };
        if let Some(&value) = it.args.get(1) {
            self.write(&mut global, (0, ty), value, budget)?;
        }
        Ok(global)
    }

    fn write(
        &mut self,
        global: &mut ir::Global,
        (offset, ty): (u64, Id),
        value: Id,
        budget: &mut u32,
    ) -> Lowered<()> {
        let (program, it) = (self.program, self.module.def(value));
        *budget =
            budget.checked_sub(1).ok_or("the variables' first contents have too many parts")?;
        match it.op {
            _ if it.ty != ty => return Err(format!("%{value} is no constant of the type %{ty}")),
            op::ConstantNull | op::Undef => {}
            op::ConstantComposite | op::SpecConstantComposite
                if !matches!(program.ty(ty)?.kind, LayoutKind::Scalar(_)) =>
            {
                for (index, &part) in (0..).zip(&it.args) {
                    let (within, inner) = program.part(ty, index)?;
                    self.write(global, (offset + within, inner), part, budget)?;
                }
            }
            _ => {
                for ((within, _), (ty, target, bits)) in
                    program.members(ty)?.into_iter().zip(self.evaluated(value)?)
                {
                    if target.is_some()
                        && ty.bits() != program.pointers.pointer(Space::Global).bits()
                    {
                        return Err(format!("%{value} is a part of an address"));
                    }
                    global.write_scalar(offset + within, ty, target.as_deref(), bits);
                }
            }
        }
        Ok(())
    }
}
