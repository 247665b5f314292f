//! The functions that a kernel calls: those of its source, and the formulas that the passes have made.
//!
//! Callers are lowered first, and the first call gives a pointer parameter its type. If another call
//! passes another type, the kernel is printed again with that parameter as one that may alias.

use std::cell::OnceCell;

use unkern_ir::cfg::Cfg;
use unkern_ir::{Function, Inst, Keyword, Type, Value};

use super::{KernelBackend, KernelIntrinsic};
use crate::backend::Token;
use crate::lower::{Accesses, Analyses, Lowering, element, part_name, sign_votes, stored_type};
use crate::names::Names;
use crate::print::Printer;
use crate::source::{Item, ItemKind};
use crate::tree::{
    BYTES, CType, Callee, Expr, IntrinsicId, Member, Name, Object, Parameter, Pointee, Pointer,
    Scalar, Statement, UCHAR, VOID,
};

pub struct CalleeDefinition<'a> {
    pub function: &'a Function,
    pub analyses: Analyses,
    pub name: Name,
    /// Its first call sets this.
    pub prototype: OnceCell<Prototype>,
}

pub struct Prototype {
    parameters: Vec<CType>,
    returns: Vec<CType>,
}

impl<'a> CalleeDefinition<'a> {
    /// Claims its name in the file's scope.
    pub fn new<B: KernelBackend>(function: &'a Function, names: &mut Names) -> Self {
        let mangled = || Some(unkern_ir::opencl::mangled::demangle(&function.name)?.0);
        let wanted = function
            .signature
            .as_ref()
            .map(|it| &*it.identifier)
            .or_else(mangled)
            .unwrap_or(&function.name);
        let prefix = if B::is_builtin(wanted) { "the_" } else { "" };
        let name = names.claim_function(&[prefix, wanted].concat());
        Self { function, analyses: Analyses::of(function), name, prototype: OnceCell::new() }
    }
}

/// The vector that can hold these results, if they are alike.
fn vector_of(returns: &[CType]) -> Option<(Scalar, u32)> {
    let &CType::Scalar(first) = returns.first()? else { return None };
    let fits = first.bits() >= 32 && matches!(returns.len(), 2..=4 | 8 | 16);
    (fits && returns.iter().all(|&it| it == first.into())).then_some((first, returns.len() as u32))
}

/// The type of most accesses through a parameter.
pub(super) fn accessed_type(callee: &Function, index: usize) -> Option<Type> {
    Accesses::of(callee, &Cfg::new(callee)).commonest(*callee.params().get(index)?)
}

/// Whether C lets the memory of one type be accessed as the other.
fn may_alias(passed: Pointee, declared: Pointee) -> bool {
    match (passed, declared) {
        (_, Pointee::Loose(_) | BYTES) => true,
        (Pointee::Scalar(a) | Pointee::Vector(a, _), Pointee::Scalar(b)) => {
            (a.bytes(), a.is_float()) == (b.bytes(), b.is_float())
        }
        _ => passed == declared,
    }
}

impl<'a, B: KernelBackend> Lowering<'a, B> {
    /// The callee of an instruction, if the source defines it and the call fits it.
    pub(super) fn defined_callee(
        &self,
        inst: Inst,
    ) -> Option<(&'a CalleeDefinition<'a>, &'a [Value])> {
        let (function, data) = (self.function, &self.function.insts[inst]);
        let (name, arguments) = function.direct_call(data)?;
        let definition @ &CalleeDefinition { function: callee, .. } =
            *self.context.callees.get(name)?;
        let (passed, returned) = (function.types(arguments), function.types(&data.results));
        let has_types = passed
            .iter()
            .chain(&returned)
            .all(|&ty| B::has_type(function, ty) && (!ty.is_vector() || callee.is_formula()));
        (has_types && passed == callee.types(callee.params()) && *returned == *callee.returns)
            .then_some((definition, arguments))
    }

    pub fn call_statements(&mut self, inst: Inst, out: &mut Vec<Statement>) -> Option<()> {
        let ((callee, arguments), results) =
            (self.defined_callee(inst)?, &self.function.insts[inst].results);
        let prototype = callee.prototype.get_or_init(|| self.prototype(callee.function, arguments));
        let mut operands = Vec::new();
        for (index, (&argument, &ty)) in arguments.iter().zip(&prototype.parameters).enumerate() {
            if let CType::Pointer(declared) = ty
                && let (_, CType::Pointer(passed)) = self.expr(argument)
                && !may_alias(passed.pointee, declared.pointee)
            {
                self.context.mixed.insert((callee.function.name.clone(), index));
            }
            operands.push(self.passed(argument, ty));
        }
        let call = Expr::call(Callee::Function(callee.name.clone()), operands);
        let used =
            Vec::from_iter(results.iter().zip(0..).filter(|it| self.is_used.contains(*it.0)));
        match (&used[..], self.results_type(&prototype.returns)) {
            ([], _) => out.push(Statement::evaluate(call)),
            (&[(&result, _), ..], None) => self.assign_call(
                result,
                (call, prototype.returns[0]),
                callee.function.is_formula(),
                out,
            ),
            (_, Some(record)) => {
                let object =
                    Object::single(self.names.claim("returned"), Pointee::Intrinsic(record));
                let whole = Expr::Object(self.add_local(object));
                out.push(Statement::assign(whole.clone(), call));
                for (&result, index) in used {
                    let member = match vector_of(&prototype.returns) {
                        Some((_, lanes)) => element(index as u32, lanes),
                        None => Member::Field(part_name(index)),
                    };
                    let part = whole.clone().member(member);
                    out.push(self.assignment(result, (part, prototype.returns[index])));
                }
            }
        }
        Some(())
    }

    fn prototype(&mut self, callee: &'a Function, arguments: &[Value]) -> Prototype {
        let votes = sign_votes(callee, |value| value, |_| false);
        let mut parameter = |(index, (&param, &argument)): (usize, (&Value, &Value))| match self
            .expr(argument)
            .1
        {
            CType::Pointer(passed) => {
                let is_plain = matches!(passed.pointee, Pointee::Scalar(_) | Pointee::Vector(..));
                let pointee = match accessed_type(callee, index).map_or(UCHAR, stored_type) {
                    _ if is_plain
                        && passed.pointee != BYTES
                        && !self.context.mixed.contains(&(callee.name.clone(), index)) =>
                    {
                        passed.pointee
                    }
                    element if element.bytes() == 1 => BYTES,
                    element => Pointee::Loose(element),
                };
                CType::Pointer(Pointer { pointee, is_volatile: false, ..passed })
            }
            CType::Vector(_, lanes) => CType::Vector(Scalar::of(callee.ty(param), false), lanes),
            own => {
                let leans_signed = matches!(own, CType::Scalar(it) if it.is_signed())
                    && self.function.as_constant(argument).is_none();
                Scalar::of(callee.ty(param), votes[param] + i32::from(leans_signed) > 0).into()
            }
        };
        let parameters =
            Vec::from_iter(callee.params().iter().zip(arguments).enumerate().map(&mut parameter));
        let result = |&ty: &Type| match ty.space() {
            Some(space) => Pointer::plain(space, BYTES).into(),
            None if ty.is_vector() => CType::with_lanes(Scalar::of(ty, false), ty.lanes()),
            None => Scalar::of(ty, parameters.contains(&Scalar::of(ty, true).into())).into(),
        };
        let returns = Vec::from_iter(callee.returns.iter().map(result));
        parameters.iter().for_each(|&ty| self.declare_type(ty));
        Prototype { parameters, returns }
    }

    /// The vector or struct in which a function returns several values. A struct's name says its members,
    /// so kernels can share it.
    fn results_type(&mut self, returns: &[CType]) -> Option<IntrinsicId> {
        if let Some((element, lanes)) = vector_of(returns) {
            let name = self.symbols.print(|out| out.ty(CType::Vector(element, lanes))).string;
            return Some(self.intern(KernelIntrinsic::Results(name.into())));
        }
        let word = |run: &[CType]| {
            let count = if run.len() > 1 { format!("_x{}", run.len()) } else { String::new() };
            match run[0] {
                CType::Pointer(pointer) => format!("_{}_pointer{count}", pointer.space.name()),
                CType::Scalar(scalar) => format!("_{}{count}", scalar.computed()),
                _ => unreachable!("a callee returns scalars and pointers"),
            }
        };
        let words = String::from_iter(
            (returns.len() > 1).then_some(returns)?.chunk_by(PartialEq::eq).map(word),
        );
        Some(self.declare_results(
            KernelIntrinsic::Results(format!("tuple_of{words}").into()).into(),
            returns,
        ))
    }

    /// The function's prototype, and its definition.
    pub(super) fn define_callee(&mut self, name: &Name, prototype: &'a Prototype) -> (Item, Item) {
        let (function, mut parameters) = (self.function, Vec::new());
        B::begin(self);
        for (index, (&param, &ty)) in
            function.params().iter().zip(&prototype.parameters).enumerate()
        {
            let name = self.parameter_name(function.name_of(param), index);
            self.bind_parameter(param, (Expr::Parameter(name.clone()), ty));
            parameters.push(Parameter::new(name, ty));
        }
        self.returns = (&prototype.returns, self.results_type(&prototype.returns));
        self.stub_owner = Some(name.clone());
        self.infer_roots();
        let body = self.body();
        let head = |out: &mut Printer<B>, tail| {
            out.token(Token::Static);
            out.push(" ");
            out.type_before_name(match self.returns {
                (_, Some(record)) => CType::Stored(Pointee::Intrinsic(record)),
                (types, None) => types.first().copied().unwrap_or(VOID),
            });
            out.reference(name);
            out.parameters(&parameters, false, tail, None);
        };
        let definition = self.symbols.print(|out| {
            function
                .signature
                .iter()
                .for_each(|declared| out.note("Declared as ", &declared.signature));
            head(out, "");
            out.body(&self.locals, &body);
        });
        let announcement = self.symbols.print(|out| head(out, ";\n"));
        B::end(self);
        let item = |kind, text| Item { kind, name: name.clone(), text };
        (item(ItemKind::Prototype, announcement), item(ItemKind::Shared, definition))
    }
}
