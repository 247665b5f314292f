//! An entry point: its parameters as OpenCL C would declare them, and its execution modes.

use smallvec::smallvec;
use unkern_ir::lowering::{Access, MAX_GROUP_SIZE};
use unkern_ir::opencl::type_name;
use unkern_ir::{Emit, Kernel, Layout, Parameter, Requirement, Space, Type, Values};

use super::signs::is_read_as_signed;
use super::types::LayoutKind;
use super::{Lowered, Lowerer, ModuleLowering};
use crate::{EntryPoint, Id, Node, attribute, decoration, grammar, op};

const LOCAL_SIZE: u32 = 17;
const LOCAL_SIZE_ID: u32 = 38;
const INITIALIZER: u32 = 33;
const FINALIZER: u32 = 34;
const DENORMALS_FLUSH: u32 = 4460;
const ROUND_TO_ZERO: u32 = 4463;

impl Lowerer<'_, '_> {
    pub fn kernel(&mut self, entry: &EntryPoint) -> Lowered<()> {
        let module = self.module;
        let function = module.node(entry.function);
        if module[function].op != op::Function {
            return Err(format!("%{} is not a function", entry.function));
        }
        let mut kernel = Kernel { max_group_size: MAX_GROUP_SIZE, ..Kernel::default() };
        let can_vary = |node| module.decoration(module[node].id, decoration::SPEC_ID).is_some();
        let kinds = [op::SpecConstant, op::SpecConstantTrue, op::SpecConstantFalse];
        if kinds.into_iter().flat_map(|it| module.with_opcode(it)).any(can_vary) {
            kernel.requires.insert(Requirement::DefaultConstants);
        }
        let modes =
            module.with_opcode(op::ExecutionMode).chain(module.with_opcode(op::ExecutionModeId));
        for mode in modes.map(|node| &module[node]).filter(|it| it.arg(0) == entry.function) {
            let number =
                |id| self.program.number(id).and_then(|it| it.try_into().ok()).unwrap_or(0);
            match (mode.arg(1), mode.args_from(2)) {
                (LOCAL_SIZE, &[x, y, z]) => kernel.required_size = Some([x, y, z]),
                (LOCAL_SIZE_ID, &[x, y, z]) => kernel.required_size = Some([x, y, z].map(number)),
                (mode @ (INITIALIZER | FINALIZER | DENORMALS_FLUSH | ROUND_TO_ZERO), _) => {
                    let name = grammar::enumerant("ExecutionMode", mode);
                    self.code.function().add_gap(format!("OpenCL C cannot ask for {name}"));
                }
                _ => {}
            }
        }
        let body = self.wrapped(function).unwrap_or(function);
        self.find_names(body);
        let prefix = format!("kernel_arg_type.{}.", entry.name);
        let mut strings = module.with_opcode(op::String).map(|node| module[node].string(0));
        let declared =
            strings.find_map(|it| Some(it.strip_prefix(&prefix)?.to_owned())).unwrap_or_default();
        let mut declared = declared.split(',');
        for (outer, inner) in module.parameters(function).into_iter().zip(module.parameters(body)) {
            let (id, inner) = (module[outer].id, module[inner].id);
            self.at = outer;
            let (mut parameter, scalars) = self.parameter(id, declared.next().unwrap_or(""))?;
            let name = module.name(id).or_else(|| module.name(inner));
            parameter.name = name.or_else(|| self.names.get(&inner).cloned()).unwrap_or_default();
            kernel.parameters.push(parameter);
            self.define(inner, scalars)?;
        }
        if kernel.parameters.iter().any(|it| it.handle().is_some())
            && self.program.has_signless_texels()
        {
            kernel.requires.insert(Requirement::SuitableImages);
        }
        self.code.function().kernel = Some(kernel);
        self.blocks(body)
    }

    /// An entry point cannot be called, so a compiler makes one that only calls the real kernel.
    fn wrapped(&self, function: Node) -> Option<Node> {
        let module = self.module;
        let mut code =
            module.children(module.blocks(function).next()?).iter().map(|&node| &module[node]);
        let [call, end] = [(); 2].map(|()| code.find(|it| !self.is_remark(it)));
        let call = call
            .filter(|it| it.op == op::FunctionCall && end.is_some_and(|it| it.op == op::Return))?;
        let callee = module.node(call.arg(0));
        let [outer, inner] =
            [function, callee].map(|it| module.parameters(it).into_iter().map(|it| &module[it]));
        let passes_all = outer.clone().map(|it| it.id).eq(call.args_from(1).iter().copied())
            && outer.map(|it| it.ty).eq(inner.map(|it| it.ty));
        (passes_all && module.blocks(callee).next().is_some()).then_some(callee)
    }

    /// Adds a parameter. `declared` is its type in the source, where the compiler has kept that.
    fn parameter(&mut self, id: Id, declared: &str) -> Lowered<(Parameter, Values)> {
        let (module, program, ty) = (self.module, self.program, self.module.type_of(id));
        let has = |attribute| module.has_attribute(id, attribute);
        let declared =
            Parameter { type_name: declared.to_owned(), ..Parameter::default() }.builtin_type();
        let is_signed = match declared {
            Some((_, is_signed)) => is_signed,
            None if has(attribute::SIGN_EXTENDED) || has(attribute::ZERO_EXTENDED) => {
                has(attribute::SIGN_EXTENDED)
            }
            None => is_read_as_signed(module, id),
        };
        let (entry, own) = (self.code.function().entry(), program.ty(ty)?);
        let add = |this: &mut Self, ty| this.code.function().add_param(entry, ty);
        if let Some(number) = program.number_type(ty) {
            let value = add(self, number);
            return Ok((program.describe(ty, is_signed)?, self.code.elements(value)));
        }
        let pointer = match own.kind {
            LayoutKind::Scalar(pointer)
                if pointer.space().is_some() && has(attribute::BY_VALUE) =>
            {
                program.pointers.pointer(Space::Private)
            }
            LayoutKind::Scalar(pointer) if pointer.space().is_some() => pointer,
            LayoutKind::Handle(pointer) if let Some(handle) = program.handle(ty) => {
                let (type_name, size) = (handle.to_string(), pointer.bytes());
                let parameter = Parameter { type_name, size, ..Parameter::default() };
                return Ok((parameter, smallvec![add(self, pointer)]));
            }
            LayoutKind::Handle(handle) => {
                let what = super::opcode_name(module.def(ty).op);
                self.code.function().add_gap(format!("a parameter is an {what}"));
                return Ok((
                    Parameter { size: handle.bytes(), ..Parameter::default() },
                    smallvec![add(self, handle)],
                ));
            }
            LayoutKind::Struct(_) => {
                let pointer = add(self, program.pointers.pointer(Space::Private));
                let access = Access { pointer, align: own.align, is_volatile: false };
                return Ok((
                    program.describe(ty, is_signed)?,
                    self.code.load_members(access, &program.members(ty)?),
                ));
            }
            _ => return Err("a kernel takes numbers, vectors, pointers and structs".to_owned()),
        };
        let mut pointee = program.pointee(id)?;
        let parameter = if pointer.space() == Some(Space::Private) {
            Parameter { size: program.ty(pointee)?.size as u32, ..program.describe_struct(pointee) }
        } else {
            while module.def(pointee).op == op::TypeArray && program.ty(pointee).is_ok() {
                pointee = module.def(pointee).arg(0);
            }
            let target = program.describe(pointee, is_signed).ok().filter(|it| it.size > 0);
            let is_decorated = |decoration| module.decoration(id, decoration).is_some();
            Parameter {
                type_name: format!("{}*", target.as_ref().map_or("void", |it| &it.type_name)),
                size: pointer.bytes(),
                is_const: has(attribute::NO_WRITE),
                is_restrict: has(attribute::NO_ALIAS) || is_decorated(decoration::RESTRICT),
                is_volatile: is_decorated(decoration::VOLATILE),
                layout: target.and_then(|it| it.layout),
                ..Parameter::default()
            }
        };
        Ok((parameter, smallvec![add(self, pointer)]))
    }
}

impl ModuleLowering<'_> {
    /// A scalar or vector type that OpenCL C has a name for.
    fn number_type(&self, id: Id) -> Option<Type> {
        let is_named =
            |it: &crate::Scalar| matches!((it.width, it.lanes), (8 | 16 | 32 | 64, 1..=4 | 8 | 16));
        let lanes = self.module.lanes(id).filter(is_named)?.lanes;
        Some(self.scalar_types(id).ok()?.first()?.with_lanes(lanes as u16))
    }

    /// The name and size of a number, a vector or a struct.
    fn describe(&self, id: Id, is_signed: bool) -> Lowered<Parameter> {
        let size = u32::try_from(self.ty(id)?.size).map_err(|_| "the type is too large")?;
        let described = match self.number_type(id) {
            Some(ty) => Parameter { type_name: type_name(ty, is_signed), ..Parameter::default() },
            None if self.module.def(id).op == op::TypeStruct => self.describe_struct(id),
            None => return Err(format!("OpenCL C has no name for the type %{id}")),
        };
        Ok(Parameter { size, ..described })
    }

    fn describe_struct(&self, id: Id) -> Parameter {
        let module = self.module;
        let name = module.name(id).unwrap_or_default();
        // LLVM calls it `struct.Name`, and perhaps adds a number.
        let name = name.split('.').nth(1).unwrap_or(&name);
        let names: Vec<_> =
            module.users(id).into_iter().filter(|&it| module[it].op == op::MemberName).collect();
        let member = |(index, &(offset, ty)): (u32, &(u64, Id))| {
            let own = names
                .iter()
                .find(|&&it| module[it].arg(1) == index)
                .map(|&it| module[it].string(2));
            let name = own.unwrap_or_else(|| format!("field{offset}"));
            let type_name = type_name(self.number_type(ty).filter(|it| !it.is_vector())?, false);
            Some((offset as u32, Parameter { name, type_name, ..Parameter::default() }))
        };
        let layout = self.types.get(&id).and_then(|ty| match &ty.kind {
            LayoutKind::Struct(all) => Some(Layout {
                size: ty.size.try_into().ok()?,
                members: (0..).zip(all).filter_map(member).collect(),
            }),
            _ => None,
        });
        let name = if name.is_empty() { format!("Record{id}") } else { name.to_owned() };
        Parameter { type_name: format!("struct {name}"), layout, ..Parameter::default() }
    }
}
