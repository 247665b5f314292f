//! The signature of a function from machine code, and the two adapters between it and the registers.
//!
//! A register is its index among the parameters, and results, of the wave form.

use unkern_ir::{
    Appender, Bits, Build, Def, Edge, Emit, Exit, Function, Op, Origin, Space, Type, Value,
};

use crate::recover::signatures::cast;

/// What the convention uses a register for. The lifter says so in the parameter's name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RegisterRole {
    Exec,
    StackPointer,
    /// It has a value for each lane.
    Vector,
    /// It brings the work-item's ids.
    Ids,
    Scalar,
}

impl RegisterRole {
    /// `None` for a function that keeps no convention that is known.
    pub fn of_all(function: &Function) -> Option<Vec<Self>> {
        let role = |&param: &Value| {
            Some(match (function.name_of(param)?, function.ty(param)) {
                ("exec", Type::BOOL) => Self::Exec,
                (super::STACK_POINTER_NAME, Type::I32) => Self::StackPointer,
                ("ids", Type::I32) => Self::Ids,
                (name, Type::I32) if name.starts_with('v') => Self::Vector,
                (_, Type::I32) => Self::Scalar,
                _ => return None,
            })
        };
        let roles: Vec<Self> = function.params().iter().map(role).collect::<Option<_>>()?;
        let gives_all_back = *function.types(function.params()) == *function.returns;
        (roles.first() == Some(&Self::Exec) && gives_all_back).then_some(roles)
    }

    pub fn is_per_lane(self) -> bool {
        matches!(self, Self::Vector | Self::Ids)
    }
}

/// A callee's stack pointer starts here, so that its own frame can be told from all other memory.
pub(super) const STACK_POINTER: u32 = 0x5a00_0000;
const MAX_FRAME_BYTES: u32 = 1 << 20;

/// How far an address is into the frame, if it is near. Some stack pointers count a whole wave's bytes.
pub(super) fn frame_offset(address: u32) -> Option<i32> {
    let mut offsets =
        [0, 5, 6].map(|shift| address.wrapping_sub(STACK_POINTER >> shift) as i32).into_iter();
    offsets.find(|offset| offset.unsigned_abs() < MAX_FRAME_BYTES)
}

/// A value that depends only on the launch, and so can be computed in any function.
#[derive(Clone, PartialEq)]
pub(super) enum LaunchTerm {
    Fixed(Type, Option<Bits>),
    /// An op, its operands, the types of its results, and which of those is meant.
    Op(Op, Vec<LaunchTerm>, Vec<Type>, usize),
}

impl LaunchTerm {
    /// `param` gives the term for one of the function's parameters.
    pub fn of(
        function: &Function,
        value: Value,
        param: &impl Fn(Value) -> Option<Self>,
        depth: u32,
    ) -> Option<Self> {
        let ty = function.ty(value);
        match function.def(value) {
            Def::Constant(bits) => Some(Self::Fixed(ty, Some(bits))),
            Def::Undefined => Some(Self::Fixed(ty, None)),
            Def::Parameter(_) => param(value),
            Def::Result(inst, index) => {
                let (data, depth) = (&function.insts[inst], depth.checked_sub(1)?);
                let is_portable = data.op.is_pure() && { data.op }.symbol_mut().is_none();
                let args = is_portable.then_some(&data.args)?.iter();
                let args = args.map(|&arg| Self::of(function, arg, param, depth));
                Some(Self::Op(
                    data.op,
                    args.collect::<Option<_>>()?,
                    function.types(&data.results).to_vec(),
                    index as usize,
                ))
            }
        }
    }

    fn build(&self, code: &mut Appender) -> Value {
        match *self {
            Self::Fixed(ty, Some(bits)) => code.constant(ty, bits),
            Self::Fixed(ty, None) => code.undefined(ty),
            Self::Op(op, ref args, ref types, index) => {
                let args = Vec::from_iter(args.iter().map(|arg| arg.build(code)));
                code.emit(op, &args, types)[index]
            }
        }
    }
}

/// A parameter or a result, and its register. One of 64 bits takes the next register too.
pub(super) type RegisterValue = (usize, Type);

#[derive(Clone, Default, PartialEq)]
pub(super) struct RegisterSignature {
    pub params: Vec<RegisterValue>,
    pub results: Vec<RegisterValue>,
    /// The registers that the callee works out for itself.
    pub implicit: Vec<(usize, LaunchTerm)>,
    /// For each register, whether it comes back unchanged in the active lanes, and in the idle ones.
    pub keeps: Vec<[bool; 2]>,
    /// Whether it follows a private pointer that has no type yet.
    pub reaches_frame: bool,
}

fn pack(code: &mut Appender, registers: &[Value], &(at, ty): &RegisterValue) -> Value {
    let bits =
        if ty.bits() == 64 { code.join(registers[at], registers[at + 1]) } else { registers[at] };
    cast(code, bits, ty)
}

fn unpack(code: &mut Appender, registers: &mut [Value], &(at, ty): &RegisterValue, value: Value) {
    let bits = cast(code, value, ty.int());
    if ty.bits() == 64 {
        (registers[at], registers[at + 1]) = (code.trunc(Type::I32, bits), code.high(bits));
    } else {
        registers[at] = bits;
    }
}

fn blank(like: &Function) -> Function {
    let mut function = Function::new(&like.name);
    (function.wave_size, function.floats, function.is_aligned) =
        (like.wave_size, like.floats, like.is_aligned);
    function
}

impl RegisterSignature {
    /// A function that takes all registers, as `callee` does, and calls it by this signature. A caller
    /// inlines it. In a trial, a spoiled register is `unknown`, under the callee's name.
    pub fn thunk(&self, callee: &Function, roles: &[RegisterRole], is_trial: bool) -> Function {
        let mut thunk = blank(callee);
        let (block, name) = (thunk.entry(), thunk.intern_symbol(&callee.name));
        thunk.returns = callee.returns.clone();
        let old = Vec::from_iter(callee.returns.iter().map(|&ty| thunk.add_param(block, ty)));
        let code = &mut Appender { function: &mut thunk, block, origin: Origin::Unknown };
        let mut arguments = Vec::from_iter(self.params.iter().map(|it| pack(code, &old, it)));
        if self.reaches_frame {
            arguments.push(code.segment(Type::pointer(Space::Private, 32)));
        }
        let (address, types) =
            (code.function_address(name), Vec::from_iter(self.results.iter().map(|it| it.1)));
        let results = code.call_if(&types, old[0], address, &arguments);
        let spoiled =
            if is_trial { code.unknown(Type::I32, name) } else { code.undefined(Type::I32) };
        let mut new = vec![spoiled; old.len()];
        self.results
            .iter()
            .zip(results)
            .for_each(|(piece, value)| unpack(code, &mut new, piece, value));
        for (at, &keeps) in self.keeps.iter().enumerate() {
            new[at] = match keeps {
                [true, true] => old[at],
                _ if !roles[at].is_per_lane() => spoiled,
                [true, false] => code.masked(old[0], old[at], spoiled),
                [false, idle] => code.masked(old[0], new[at], if idle { old[at] } else { spoiled }),
            };
        }
        thunk.blocks[block].exit = Exit::Return(new);
        thunk
    }

    /// The callee's body behind these parameters, for a wave whose active lanes are the live ones.
    /// It still returns all registers.
    pub fn enter(&self, callee: &Function, roles: &[RegisterRole]) -> Function {
        let mut function = blank(callee);
        (function.returns, function.gaps) = (callee.returns.clone(), callee.gaps.clone());
        function.signature.clone_from(&callee.signature);
        let (block, start) = (function.entry(), function.add_block());
        let code = &mut Appender { function: &mut function, block, origin: Origin::Unknown };
        let initial = |&role: &RegisterRole| match role {
            RegisterRole::Exec => code.live(),
            RegisterRole::StackPointer => code.word(STACK_POINTER),
            _ => code.undefined(Type::I32),
        };
        let mut args = Vec::from_iter(roles.iter().map(initial));
        for piece in &self.params {
            let param = code.function.add_param(block, piece.1);
            unpack(code, &mut args, piece, param);
        }
        self.implicit.iter().for_each(|(at, term)| args[*at] = term.build(code));
        function.blocks[block].exit = Exit::Jump(Edge { target: start, args });
        function.copy_from(callee, start);
        function
    }

    /// Makes a function that [`enter`](Self::enter) gave return only these results.
    pub fn leave(&self, function: &mut Function) {
        function.returns = self.results.iter().map(|piece| piece.1).collect();
        for block in function.blocks.keys() {
            if let Exit::Return(registers) = function.blocks[block].exit.clone() {
                let code =
                    &mut Appender { origin: function.blocks[block].exit_origin, function, block };
                let values = self.results.iter().map(|it| pack(code, &registers, it)).collect();
                function.blocks[block].exit = Exit::Return(values);
            }
        }
    }
}
