//! The typing rules of the instructions that an edit may make from nothing.

use crate::{Id, Instruction, Module, Node, Scalar, op, storage};

impl Module {
    /// `None` if there is no rule for the opcode.
    pub fn is_well_typed(&self, node: Node) -> Option<bool> {
        let it = &self[node];
        let verdict = match it.op {
            op::ConvertFToU..=op::FConvert
            | op::Bitcast
            | op::SNegate..=op::FMod
            | op::IAddCarry..=op::SMulExtended
            | op::Any..=op::IsInf
            | op::LogicalEqual..=op::FUnordGreaterThanEqual
            | op::ShiftRightLogical..=op::Not => self.arithmetic(it),
            op::VectorTimesScalar..=op::Dot | op::Transpose => self.linear_algebra(it),
            op::VectorExtractDynamic..=op::CopyObject | op::ConstantComposite => self.composite(it),
            op::Variable
            | op::Load..=op::CopyMemory
            | op::AccessChain
            | op::InBoundsAccessChain => self.memory(it),
            op::Function..=op::FunctionCall | op::Phi..=op::Unreachable => self.control(node),
            _ => return None,
        };
        Some(verdict == Some(true))
    }

    fn lanes_of(&self, id: Id) -> Option<Scalar> {
        self.lanes(self.type_of(id))
    }

    fn arithmetic(&self, it: &Instruction) -> Option<bool> {
        let (int, float, boolean) = (op::TypeInt, op::TypeFloat, op::TypeBool);
        let all_are = |ty: Id, ids: &[Id]| ids.iter().all(|&id| self.type_of(id) == ty);
        let (first, last) = (self.lanes_of(it.arg(0)), self.lanes_of(*it.args.last()?));
        if it.op == op::Select {
            let condition = first.filter(|it| it.op == boolean)?;
            let fits = self.lanes(it.ty).is_some_and(|it| it.lanes == condition.lanes)
                || (condition.lanes == 1 && self.is_at_least(4))
                || (self.pointer(it.ty).is_some() && !self.is_shader());
            return Some(fits && all_are(it.ty, it.args_from(1)));
        }
        if it.op == op::Bitcast && (first.is_none() || self.lanes(it.ty).is_none()) {
            return Some(!self.is_shader());
        }
        let (a, b) = (first?, last?);
        if matches!(it.op, op::IAddCarry..=op::SMulExtended) {
            let ty = self.type_of(it.arg(0));
            let is_pair =
                self.def(it.ty).op == op::TypeStruct && self.def(it.ty).args[..] == [ty, ty];
            let sign_fits = !a.signed || it.op == op::SMulExtended;
            return Some(is_pair && a == b && a.op == int && sign_fits);
        }
        let result = self.lanes(it.ty)?;
        let lanewise = a.lanes == result.lanes && b.lanes == result.lanes;
        let is = |from: u16, to: u16| lanewise && a.op == from && b.op == from && result.op == to;
        let same_width = a.width == result.width && b.width == result.width;
        Some(match it.op {
            op::ConvertFToU => is(float, int) && !result.signed,
            op::ConvertFToS => is(float, int),
            op::ConvertSToF | op::ConvertUToF => is(int, float),
            op::UConvert => is(int, int) && !same_width && !result.signed,
            op::SConvert => is(int, int) && !same_width,
            op::FConvert => is(float, float) && !same_width,
            op::Bitcast => a.width != 0 && a.width * a.lanes == result.width * result.lanes,
            op::UDiv | op::UMod => is(int, int) && !result.signed && all_are(it.ty, &it.args),
            op::FNegate | op::FAdd | op::FSub | op::FMul | op::FDiv | op::FRem | op::FMod => {
                is(float, float) && same_width
            }
            op::Any | op::All => {
                a.op == boolean && a.lanes > 1 && result.id == it.ty && a.id == it.ty
            }
            op::IsNan | op::IsInf => is(float, boolean),
            op::LogicalEqual..=op::LogicalNot => is(boolean, boolean),
            op::IEqual..=op::SLessThanEqual => is(int, boolean) && a.width == b.width,
            op::FOrdEqual..=op::FUnordGreaterThanEqual => is(float, boolean) && a == b,
            op::ShiftRightLogical..=op::ShiftLeftLogical => is(int, int) && a.width == result.width,
            _ => is(int, int) && same_width,
        })
    }

    /// The scalar, rows and columns of a float vector or matrix; a vector is one column.
    pub fn shape(&self, ty: Id) -> Option<(Id, u32, u32)> {
        let (column, columns) = match self.def(ty) {
            matrix if matrix.op == op::TypeMatrix => (matrix.arg(0), matrix.arg(1)),
            _ => (ty, 1),
        };
        self.lanes(column).filter(|it| it.op == op::TypeFloat).map(|it| (it.id, it.lanes, columns))
    }

    fn linear_algebra(&self, it: &Instruction) -> Option<bool> {
        let (a, b) =
            (self.shape(self.type_of(it.arg(0)))?, self.shape(self.type_of(*it.args.last()?))?);
        let rank = |shape: (Id, u32, u32)| u32::from(shape.1 > 1) + u32::from(shape.2 > 1);
        let (ranks, fits, rows, columns) = match it.op {
            op::Transpose => ([2, 2], true, a.2, a.1),
            op::VectorTimesScalar => ([1, 0], true, a.1, 1),
            op::MatrixTimesScalar => ([2, 0], true, a.1, a.2),
            op::VectorTimesMatrix => ([1, 2], a.1 == b.1, b.2, 1),
            op::MatrixTimesVector => ([2, 1], a.2 == b.1, a.1, 1),
            op::MatrixTimesMatrix => ([2, 2], a.2 == b.1, a.1, b.2),
            op::OuterProduct => ([1, 1], true, a.1, b.1),
            _ => ([1, 1], a == b, 1, 1),
        };
        let result_fits = self.shape(it.ty)? == (a.0, rows, columns);
        Some(fits && a.0 == b.0 && ranks == [rank(a), rank(b)] && result_fits)
    }

    fn composite(&self, it: &Instruction) -> Option<bool> {
        let ty = |index: usize| self.type_of(it.arg(index));
        let follow = |from: Id, path: &[u32]| {
            path.first()?;
            path.iter().try_fold(from, |ty, &index| self.part(ty, index))
        };
        let vector = |ty: Id| self.lanes(ty).filter(|it| it.lanes > 1);
        let is_index = |at: usize| self.scalar(ty(at)).is_some_and(|it| it.op == op::TypeInt);
        Some(match it.op {
            op::CopyObject => ty(0) == it.ty && self.def(it.ty).op != op::TypeVoid,
            op::CompositeExtract => follow(ty(0), it.args_from(1))? == it.ty,
            op::CompositeInsert => ty(1) == it.ty && follow(it.ty, it.args_from(2))? == ty(0),
            op::VectorExtractDynamic => vector(ty(0))?.id == it.ty && is_index(1),
            op::VectorInsertDynamic => ty(0) == it.ty && vector(it.ty)?.id == ty(1) && is_index(2),
            op::VectorShuffle => {
                let (a, b, result) = (vector(ty(0))?, vector(ty(1))?, vector(it.ty)?);
                let picks = it.args_from(2);
                let in_range =
                    picks.iter().all(|&lane| lane < a.lanes + b.lanes || lane == u32::MAX);
                a.id == result.id
                    && b.id == result.id
                    && picks.len() == result.lanes as usize
                    && in_range
            }
            op::CompositeConstruct if vector(it.ty).is_some() => {
                let result = vector(it.ty)?;
                let part =
                    |&id: &Id| Some(self.lanes_of(id).filter(|it| it.id == result.id)?.lanes);
                it.args.len() > 1 && it.args.iter().map(part).sum::<Option<u32>>()? == result.lanes
            }
            _ => {
                self.part_count(it.ty)? as usize == it.args.len()
                    && (0..it.args.len()).all(|at| self.part(it.ty, at as u32) == Some(ty(at)))
            }
        })
    }

    fn memory(&self, it: &Instruction) -> Option<bool> {
        let pointer = |index: usize| self.pointer(self.type_of(it.arg(index)));
        Some(match it.op {
            op::Variable => {
                let (class, pointee) = self.pointer(it.ty)?;
                let is_local = !self.is_global(self.node(it.id));
                let starts_well = it.args.get(1).is_none_or(|&value| {
                    let value = self.def(value);
                    value.ty == pointee && (value.is_constant() || value.is_spec_constant())
                });
                class == it.arg(0) && is_local == (class == storage::FUNCTION) && starts_well
            }
            op::Load => pointer(0)?.1 == it.ty,
            op::Store => pointer(0)?.1 == self.type_of(it.arg(1)),
            op::CopyMemory => pointer(0)?.1 == pointer(1)?.1,
            _ => {
                let (class, pointee) = pointer(0)?;
                let end =
                    it.args_from(1).iter().try_fold(pointee, |ty, &at| self.indexed(ty, at))?;
                self.pointer(it.ty)? == (class, end)
            }
        })
    }

    fn control(&self, node: Node) -> Option<bool> {
        let it = &self[node];
        let returned = self[self.function_of(node)].ty;
        let condition = || self.scalar(self.type_of(it.arg(0))).map(|it| it.op);
        Some(match it.op {
            op::Function => {
                let signature = self.def(it.arg(1));
                let parameters = self.parameters(node).into_iter().map(|it| self[it].ty);
                let types = [it.ty].into_iter().chain(parameters);
                signature.op == op::TypeFunction && types.eq(signature.args.iter().copied())
            }
            op::FunctionCall => {
                let callee = Some(self.def(it.arg(0))).filter(|it| it.op == op::Function)?;
                let arguments = it.args_from(1).iter().map(|&id| self.type_of(id));
                let types = [it.ty].into_iter().chain(arguments);
                types.eq(self.def(callee.arg(1)).args.iter().copied())
            }
            op::Phi => {
                let is_value = self.def(it.ty).is_type() && self.def(it.ty).op != op::TypeVoid;
                is_value && it.args.iter().step_by(2).all(|&id| self.type_of(id) == it.ty)
            }
            op::BranchConditional => {
                let distinct = it.arg(1) != it.arg(2) || !self.is_at_least(6);
                condition()? == op::TypeBool && matches!(it.args.len(), 3 | 5) && distinct
            }
            op::Switch => condition()? == op::TypeInt,
            op::Return => self.def(returned).op == op::TypeVoid,
            op::ReturnValue => {
                self.type_of(it.arg(0)) == returned && self.def(returned).op != op::TypeVoid
            }
            _ => true,
        })
    }
}
