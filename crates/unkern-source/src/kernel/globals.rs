//! A kernel's own arrays, and the module's data that it uses.
//!
//! Data that several kernels may share, or that holds addresses, is *linked*: each kernel declares it
//! alike, so that a file with several has it once.

use std::sync::Arc;

use unkern_ir::eval::float::TWO_OVER_PI;
use unkern_ir::{Global, Op, Space, Type, Value};

use super::callees::accessed_type;
use super::{KernelBackend, KernelIntrinsic};
use crate::backend::Token;
use crate::lower::objects::{
    able_to_say, contents, element_of, has_small_negatives, new_object, nonzero_prefix, wanted_name,
};
use crate::lower::{Accesses, Lowering, Typed, is_segment, stored_type};
use crate::source::ItemKind;
use crate::tree::{
    BinaryOp, Expr, Helper, Object, Pointee, Pointer, Scalar, UCHAR, UINT, ULONG, literal,
};

impl<'a, B: KernelBackend> Lowering<'a, B> {
    /// Gives structs the size by which they are stepped, and arrays the type that they are most
    /// often accessed as.
    pub(super) fn infer_roots(&mut self) {
        let (function, accesses) = (self.function, Accesses::of(self.function, self.cfg));
        // An array that is only passed on has the type that a callee gives it.
        let in_callee = |root: Value| {
            accesses.passed.iter().filter(|it| it.0 == root).find_map(|&(_, call, argument)| {
                let (callee, arguments) = self.defined_callee(call)?;
                accessed_type(callee.function, arguments.iter().position(|&it| it == argument)?)
            })
        };
        let types = Vec::from_iter(
            accesses.roots.iter().map(|it| accesses.commonest(it.0).or_else(|| in_callee(it.0))),
        );
        for &(base, stride) in accesses.steps.iter().filter(|step| step.1 > 1) {
            if let Some(Pointer { pointee: Pointee::Record(id), .. }) = self.pointers[base] {
                self.symbols.records[id].size.get_or_insert(stride);
            }
        }
        for (&(root, op, space), accessed) in accesses.roots.iter().zip(types) {
            let element = accessed.map_or(UCHAR, stored_type);
            let pointee = match op {
                Op::GlobalAddress { name }
                    if let Some(object) = self.context.declared.get(function.symbol(name)) =>
                {
                    object.pointer.pointee
                }
                Op::GlobalAddress { name }
                    if let Some(global) = self.context.global(function.symbol(name)) =>
                {
                    let signed = accessed
                        .filter(|&ty| has_small_negatives(global, ty))
                        .map(|ty| Scalar::of(ty, true));
                    Pointee::Scalar(match self.is_named_data(space) {
                        true => element_of(global, accessed),
                        false => self
                            .linked_element(global)
                            .unwrap_or_else(|| able_to_say(global, signed.unwrap_or(element))),
                    })
                }
                _ if self.is_tile(root) => {
                    let own = Vec::from_iter(accesses.vectors.iter().filter(|it| it.0 == root));
                    let widest = own.iter().map(|it| it.1.bytes()).max();
                    self.context.alignments.extend(widest.map(|it| (op, it)));
                    let count = |ty: Type| own.iter().filter(|it| it.1 == ty).count();
                    let commonest =
                        own.iter().map(|it| it.1).max_by_key(|&it| (count(it), it.bytes()));
                    let lanes =
                        commonest.filter(|_| own.iter().any(|it| it.2)).map_or(1, Type::lanes);
                    Pointee::with_lanes(element, lanes as u32)
                }
                _ if is_segment(op) || self.is_fixed_local(root) || element == UCHAR => {
                    Pointee::Scalar(element)
                }
                _ => Pointee::Loose(element),
            };
            self.pointers[root] = Some(Pointer::plain(space, pointee));
        }
    }

    /// Whether a global in this space keeps the name and type that its source gave it.
    fn is_named_data(&self, space: Space) -> bool {
        self.module.is_typed && space != Space::Global
    }

    /// The address of a segment or a global, which is declared on first use.
    pub(super) fn array_address(&mut self, op: Op, result: Value) -> Option<Typed> {
        let pointer = self.pointer_type(result)?;
        if !self.context.arrays.contains_key(&(op, pointer.space)) {
            let object = match op {
                Op::GlobalAddress { name } => {
                    let Pointee::Scalar(element) = pointer.pointee else { return None };
                    self.global(self.context.global(self.function.symbol(name))?, pointer, element)?
                }
                _ => self.segment(op, pointer, self.function.name_of(result))?,
            };
            self.context.arrays.insert((op, pointer.space), object);
        }
        Some((self.context.arrays[&(op, pointer.space)].address().0, pointer.into()))
    }

    fn segment(&mut self, op: Op, pointer: Pointer, name: Option<&str>) -> Option<Arc<Object>> {
        let kernel = self.function.kernel.as_ref();
        let (whole, wanted) = match pointer.space {
            Space::Local => (Some(kernel?.local_bytes), "shared"),
            _ => (kernel.map(|it| it.private_bytes), "stack"),
        };
        let bytes = if let Op::SegmentPart { bytes, .. } = op { bytes } else { whole? };
        let (name, size) =
            (self.names.claim(name.unwrap_or(wanted)), self.size_of(pointer.pointee)?);
        self.declare_type(pointer.into());
        let align = self.context.alignments.get(&op).copied().filter(|&it| it > size);
        let array = Object { align, ..Object::array(name, pointer, bytes.div_ceil(size).into()) };
        let start = if let Op::SegmentPart { start, .. } = op { start } else { 0 };
        Some(match pointer.space {
            Space::Local => B::segment_array(self, array, start..start.saturating_add(bytes)),
            _ => self.add_local(array),
        })
    }

    fn global(
        &mut self,
        global: &'a Global,
        pointer: Pointer,
        element: Scalar,
    ) -> Option<Arc<Object>> {
        if let Some(known) = self.context.declared.get(&*global.name) {
            return Some(known.clone());
        }
        let object = if self.is_named_data(pointer.space) {
            let name = self.names.claim(wanted_name(&global.name, "table"));
            let object =
                new_object(self.module, name, pointer, element.bytes(), global.size, global.align);
            if global.space == Space::Local {
                return Some(match global.variable.section == Global::DYNAMIC_SECTION {
                    true => B::dynamic_array(self, object),
                    false => self.add_local(object),
                });
            } else if !global.links.is_empty() {
                self.gap("its data holds addresses, which the source leaves out");
            }
            object
        } else if self.linked_element(global).is_some() {
            return self.linked_global(global);
        } else {
            Object::array(
                self.names.claim("table"),
                pointer,
                global.size.div_ceil(element.bytes().into()),
            )
        };
        self.declare(ItemKind::Shared, object.name.clone(), |out| {
            out.declarator(&object);
            out.initializer(&object, &contents(&object, global, element), 0);
            out.push(";\n");
        });
        Some(self.context.declared.entry(&global.name).or_insert(Arc::new(object)).clone())
    }

    /// The 53 bits of 2/π that a `trig_preop` asks for.
    pub(super) fn two_over_pi_segment(&mut self, args: &[Value]) -> Expr {
        self.declared(KernelIntrinsic::TwoOverPi.into(), |out, id| {
            out.token(Token::Storage(Space::Constant));
            out.token(Token::Space(Space::Constant));
            out.type_before_name(ULONG.into());
            out.intrinsic(id);
            out.push("[]");
            out.rows(TWO_OVER_PI, 0, |out, word| write!(out, "{word:#018x}ul"));
            out.push(";\n");
        });
        let operands = [self.expr(args[0]).0, self.convertible(args[1], UINT)];
        self.helper(Helper::TwoOverPiSegment, operands)
    }

    /// The type of a global's elements, if it is linked.
    fn linked_element(&self, global: &Global) -> Option<Scalar> {
        let is_shared = global.space != Space::Constant || self.context.globals[&*global.name].1;
        if global.links.is_empty() { is_shared.then_some(UINT) } else { Some(ULONG) }
    }

    /// A kernel has no pointers to functions. All its calls are direct, so a number serves.
    pub(super) fn function_number(&self, name: &str) -> Option<i128> {
        unkern_ir::work::spend(self.module.functions.len());
        self.module.functions.iter().position(|it| it.name == name).map(|it| it as i128 + 1)
    }

    /// Declares a linked global after all those that it points to, depth first.
    fn linked_global(&mut self, root: &'a Global) -> Option<Arc<Object>> {
        let mut worklist = vec![(root, false)];
        while let Some((global, has_targets)) = worklist.pop() {
            if has_targets {
                self.define_linked(global)?;
            } else if !self.context.declared.contains_key(&*global.name) {
                let (name, element) = (
                    self.names.claim(&format!("module_{}", global.name)),
                    self.linked_element(global)?,
                );
                let space =
                    if global.space == Space::Constant { global.space } else { Space::Global };
                let pointer = Pointer::plain(space, Pointee::Scalar(element));
                let array =
                    Object::array(name, pointer, global.size.div_ceil(element.bytes().into()));
                self.context
                    .declared
                    .insert(&global.name, Arc::new(Object { align: Some(16), ..array }));
                let targets =
                    global.links.iter().rev().filter_map(|it| self.context.global(&it.target));
                worklist.extend([(global, true)].into_iter().chain(targets.map(|it| (it, false))));
            }
        }
        Some(self.context.declared[&*root.name].clone())
    }

    fn define_linked(&mut self, global: &Global) -> Option<()> {
        let (object, element) =
            (self.context.declared[&*global.name].clone(), self.linked_element(global)?);
        let numbers = literal::numbers(nonzero_prefix(global, element), element.bytes());
        let mut items: Vec<Expr> = numbers.map(|it| literal::code(it as u64, 1 << 16)).collect();
        for link in &global.links {
            // In a cycle, one global would have to name another before that is declared.
            let is_known =
                |it: &&Arc<Object>| it.name == object.name || self.declarations.contains(&it.name);
            let address = match self.context.declared.get(&*link.target).filter(is_known) {
                Some(target) => Some(Expr::binary(
                    BinaryOp::Plus,
                    target.address().0.cast(ULONG),
                    literal::decimal(link.addend),
                )),
                None => self.function_number(&link.target).map(literal::decimal),
            };
            let index = link.offset as usize / 8;
            match address.filter(|_| link.offset % 8 == 0) {
                Some(address) => {
                    items.resize(items.len().max(index + 1), literal::decimal(0));
                    items[index] = address;
                }
                None => self.gap("its data holds an address that the source leaves out"),
            }
        }
        items.resize(items.len().max(1), literal::decimal(0));
        self.declare(ItemKind::Shared, object.name.clone(), |out| {
            out.declarator(&object);
            out.rows(items, 0, |out, item| out.expr(&item, 0));
            out.push(";\n");
        });
        Some(())
    }
}
