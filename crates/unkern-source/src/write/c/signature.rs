//! The types of a function's parameters and results.

use unkern_ir::{Exit, Function, Linkage, Op, Space, Type, Value};

use crate::tree::Expr;
use crate::tree::print::fill;
use crate::write::ctype::{CType, Pointee, Pointer, Scalar};
use crate::write::infer::{Accesses, element_in_c, sign_votes};
use crate::write::{Dialect, Writer};

pub struct Signature {
    pub name: String,
    pub parameters: Vec<CType>,
    pub returns: Vec<CType>,
    pub is_variadic: bool,
}

/// The type for a value of which nothing more is known.
pub fn plain_type(ty: Type) -> CType {
    match ty.space() {
        Some(space) => CType::Pointer(Pointer::plain(space, Pointee::Void)),
        None => CType::Scalar(Scalar::of(ty, ty.bits() == 32)),
    }
}

impl Signature {
    pub fn of(function: &Function, name: String) -> Self {
        let (accesses, votes) = (Accesses::of(function), sign_votes(function, |value| value));
        let parameter = |&param: &Value| match (function.ty(param), accesses.commonest(param)) {
            (ty, _) if ty.is_int() && votes[param] != 0 && function.name != "main" => {
                CType::Scalar(Scalar::of(ty, votes[param] > 0))
            }
            (ty, Some(accessed))
                if let Some(space) = ty.space().filter(|_| function.name != "main") =>
            {
                CType::Pointer(Pointer::plain(space, element_in_c(accessed, function.is_aligned)))
            }
            (ty, _) => plain_type(ty),
        };
        let parameters = function.params().iter().map(parameter).collect();
        let mut returns: Vec<CType> = function.returns.iter().map(|&ty| plain_type(ty)).collect();
        let given = function.blocks.values().filter_map(|it| match &it.exit {
            Exit::Return(values) => function.producer(*values.first()?),
            _ => None,
        });
        let mut ops = given.map(|it| it.0).peekable();
        if function.returns == [Type::I32]
            && function.name != "main"
            && ops.peek().is_some()
            && ops.all(|op| matches!(op, Op::Lshr | Op::Udiv | Op::Urem))
        {
            returns[0] = CType::Scalar(Scalar::of(Type::I32, false));
        }
        Self { name, parameters, returns, is_variadic: function.is_variadic }
    }
}

impl Writer<'_> {
    /// Names the parameters, and gives the text up to the body.
    pub(super) fn function_head(&mut self, signature: &Signature, storage: &str) -> String {
        let (function, mut parameters) = (self.function, Vec::new());
        for (index, (&value, &ty)) in
            function.params().iter().zip(&signature.parameters).enumerate()
        {
            let name = match function.name_of(value) {
                _ if function.linkage == Linkage::Imported => String::new(),
                Some(name) => self.names.claim(name),
                None => self.names.claim(&format!("arg{index}")),
            };
            let mut expr = Expr::text(&name);
            if function.name == "main" && function.ty(value).space() == Some(Space::Generic) {
                // Compilers insist on this type.
                parameters.push(format!("char **{name}"));
                expr = expr.cast("void *");
            } else {
                parameters.push(self.declarator(ty, &name));
            }
            if let CType::Pointer(pointer) = ty {
                self.pointers[value] = Some(pointer);
            }
            self.named[value] = Some((expr, ty));
        }
        let tail = match (parameters.is_empty(), signature.is_variadic) {
            (true, false) => "void)",
            (false, true) => ", ...)",
            _ => ")",
        };
        let returned = self.returned_type(&signature.returns);
        let gap = if returned.ends_with('*') { "" } else { " " };
        let head = format!("{storage}{}{gap}{}(", Dialect::C.spell(&returned), signature.name);
        fill(&head, &parameters, tail, if head.len() > 44 { 8 } else { head.len() })
    }

    /// Several results are the members of a struct.
    pub(super) fn returned_type(&mut self, returns: &[CType]) -> String {
        match returns {
            [] => "void".to_owned(),
            &[only] => self.type_name(only),
            _ => {
                let word = |ty: &CType| {
                    if let CType::Scalar(scalar) = ty {
                        scalar.to_string()
                    } else {
                        "pointer".to_owned()
                    }
                };
                let run = |run: &[CType]| {
                    word(&run[0])
                        + &if run.len() > 1 { format!("x{}", run.len()) } else { String::new() }
                };
                let name = format!(
                    "Results_{}",
                    returns.chunk_by(|a, b| a == b).map(run).collect::<Vec<_>>().join("_")
                );
                let member = |(index, &ty): (usize, &CType)| {
                    format!("    {};\n", self.declarator(ty, &format!("part{index}")))
                };
                let members: String = returns.iter().enumerate().map(member).collect();
                self.declare(&name, || format!("typedef struct {{\n{members}}} {name};\n"));
                name
            }
        }
    }

    /// What a `return` gives. A place that is never reached gives zeros.
    pub(in crate::write) fn returned(&mut self, exit: &Exit) -> Option<Expr> {
        if let (None, &[result]) = (self.program, exit.operands()) {
            return Some(self.passed(result, self.formula_type(result)));
        }
        let returns = &self.program?.functions[&*self.function.name].returns;
        let mut parts: Vec<Expr> = exit
            .operands()
            .iter()
            .zip(returns)
            .map(|(&value, &ty)| self.passed(value, ty))
            .collect();
        parts.resize(parts.len().max(1), Expr::text(0));
        match returns.len() {
            0 => None,
            1 => parts.pop(),
            _ => Some(Expr::Compound(self.returned_type(returns), parts)),
        }
    }
}
