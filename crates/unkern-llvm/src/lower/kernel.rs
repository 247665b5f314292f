//! A kernel's parameters, as OpenCL's metadata and debug info describe them.

use unkern_ir::image::Handle;
use unkern_ir::lowering::MAX_GROUP_SIZE;
use unkern_ir::opencl::{short_type_name, type_name};
use unkern_ir::{Emit, Kernel, Layout, Parameter, Space, Type};

use super::Lowerer;
use crate::syntax::types::{Ty, TypeKind};
use crate::syntax::{Function, Name, Operand, Parsed, Position};

/// No real type has more typedefs and qualifiers around it.
const MAX_WRAPPERS: usize = 32;

impl<'a> Lowerer<'a, '_> {
    pub fn kernel_parameters(&mut self, source: &'a Function<'a>) -> Parsed<()> {
        let file = self.file();
        let list = |name| file.texts(source.head.attachment(name));
        let [names, types, base_types, qualifiers, access, required] = [
            "kernel_arg_name",
            "kernel_arg_type",
            "kernel_arg_base_type",
            "kernel_arg_type_qual",
            "kernel_arg_access_qual",
            "reqd_work_group_size",
        ]
        .map(list);
        let signature = source.head.attachment("dbg").and_then(|it| file.field(it, "type"));
        let described = file.items(signature.and_then(|it| file.field(it, "types")));
        let required: Vec<u32> = required.iter().filter_map(|size| size.parse().ok()).collect();
        let sizes = file.attribute(&source.head, "amdgpu-flat-work-group-size");
        let mut kernel = Kernel {
            required_size: required.try_into().ok(),
            max_group_size: sizes
                .and_then(|it| it.split_once(',')?.1.trim().parse().ok())
                .filter(|it| (1..MAX_GROUP_SIZE).contains(it))
                .unwrap_or(MAX_GROUP_SIZE),
            ..Kernel::default()
        };
        for (index, typed) in source.parameters.iter().enumerate() {
            let Operand::Local(local) = typed.operand else { continue };
            let (entry, mut ty) = (self.code.appender.block, self.parameter_type(&typed.ty)?);
            let passed = typed.by_value.as_ref().or(typed.by_reference.as_ref());
            if passed.is_some() {
                ty = self.target.pointers.pointer(Space::Private);
            }
            let value = self.code.function().add_param(entry, ty);
            let scalars = self.code.elements(value);
            self.define(local, scalars)?;
            let own_name = self.code.function().name_of(value).map(str::to_owned);
            let own_name = own_name.or(matches!(local, Name::Text(_)).then(|| local.to_string()));
            let has =
                |word| qualifiers.get(index).is_some_and(|all| all.split(' ').any(|it| it == word));
            let mut parameter = Parameter {
                name: names.get(index).cloned().or(own_name).unwrap_or_default(),
                type_name: base_types.get(index).map(|it| short_type_name(it)).unwrap_or_default(),
                size: passed.unwrap_or(&typed.ty).size as u32,
                is_const: has("const"),
                is_restrict: has("restrict"),
                is_volatile: has("volatile"),
                layout: described.get(index + 1).and_then(|&ty| self.layout(ty)),
                typedef_of: String::new(),
                is_guessed: false,
            };
            let qualified = access.get(index).map(|it| format!("{it} {}", parameter.type_name));
            let handle = parameter.handle().or_else(|| Handle::named(&qualified?));
            if let Some(handle) = handle.filter(|_| ty.space().is_some()) {
                parameter.type_name = handle.to_string();
                // The layout of a descriptor depends on the processor.
                self.target.intrinsics.iter().for_each(|it| _ = it.target());
            } else if parameter.builtin_type().is_none() {
                let declared = types.get(index).cloned().unwrap_or_default();
                parameter.type_name =
                    if ty.space().is_some() { declared } else { type_name(ty, true) };
            }
            kernel.parameters.push(parameter);
        }
        self.code.function().kernel = Some(kernel);
        Ok(())
    }

    fn parameter_type(&mut self, ty: &Ty) -> Parsed<Type> {
        let element = if let TypeKind::Vector(_, element) = &ty.kind { element } else { ty };
        let element = self.scalar_type(element).map_err(|_| {
            self.error("a kernel takes numbers, vectors, pointers, and structs by `byval`")
        })?;
        Ok(element.with_lanes(ty.scalars as u16))
    }

    /// The type under any typedefs and qualifiers, and under a pointer if `through_pointer` is set.
    fn underlying(&self, ty: Position, through_pointer: bool) -> Option<Position> {
        let file = self.file();
        let is_wrapper = |&node: &Position| match file.text_field(node, "tag").as_deref() {
            Some("DW_TAG_pointer_type") => through_pointer,
            tag => tag.is_some_and(|tag| {
                !["array", "structure", "union"].iter().any(|it| tag.contains(it))
            }),
        };
        std::iter::successors(Some(ty), |&node| file.field(node, "baseType"))
            .take(MAX_WRAPPERS)
            .find(|node| !is_wrapper(node))
    }

    /// The scalar members of the struct that a type is or points to.
    fn layout(&self, ty: Position) -> Option<Layout> {
        let (file, record) = (self.file(), self.underlying(ty, true)?);
        let member = |node: Position| {
            let scalar = self.underlying(file.field(node, "baseType")?, false)?;
            let (encoding, bits) =
                (file.text_field(scalar, "encoding")?, file.number_field(scalar, "size")?);
            let is_plain =
                matches!(bits, 8 | 16 | 32 | 64) && file.number_field(node, "size") == Some(bits);
            let ty =
                if encoding.ends_with("float") { Type::float(bits) } else { Type::integer(bits) };
            let name = is_plain.then(|| type_name(ty, encoding.contains("_signed")))?;
            let offset = file.number_field(node, "offset").unwrap_or(0) / 8;
            Some((
                offset,
                Parameter {
                    name: file.text_field(node, "name")?,
                    type_name: name,
                    ..Parameter::default()
                },
            ))
        };
        let members: Vec<_> =
            file.items(file.field(record, "elements")).into_iter().filter_map(member).collect();
        Some(Layout {
            size: file.number_field(record, "size").filter(|_| !members.is_empty())? / 8,
            members,
        })
    }
}
