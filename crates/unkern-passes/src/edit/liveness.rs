//! Finds the live values, and orders the pure ops that compute them.

use cranelift_entity::EntityRef;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Function, Inst, Value};

pub(super) const DEAD: u32 = u32::MAX;

/// A live pure op. Ops are named by their places in [`Liveness::floating`].
#[derive(Clone, Copy)]
pub(super) struct Floating {
    pub inst: Inst,
    /// The RPO number of the first block in which it can be computed.
    pub earliest: u32,
    /// The ops that make its first operands. A fixed number keeps loops over them predictable.
    pub operands: [u32; 3],
    pub has_more_operands: bool,
}

#[derive(Clone, Copy)]
struct Found {
    /// The RPO number of the first block in which the value can be computed.
    earliest: u32,
    /// The pure op that makes it. Until a parameter is reached, its place in its block.
    op: u32,
}

pub(super) struct Liveness<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    /// The RPO number of each op that is not pure.
    homes: &'a [u32],
    found: Vec<Found>,
    /// Each after its operands. The first stands for the maker of any other value.
    pub floating: Vec<Floating>,
    /// The live parameters, whose arguments are still to be visited.
    pending: Vec<(Block, u32)>,
    /// The values that wait for an operand.
    stack: Vec<Value>,
}

/// What [`Liveness`] has found, apart from the function.
pub(super) struct LiveValues(Vec<Found>);

impl LiveValues {
    #[inline]
    pub fn contains(&self, value: Value) -> bool {
        self.0[value.index()].earliest != DEAD
    }

    /// The pure op that makes a live value, or else 0.
    #[inline]
    pub fn op_of(&self, value: Value) -> u32 {
        self.0[value.index()].op
    }
}

impl Liveness<'_> {
    /// The blocks must hold only the ops that are not pure.
    pub fn explore(function: &Function, cfg: &Cfg, homes: &[u32]) -> (LiveValues, Vec<Floating>) {
        let mut life = Liveness {
            function,
            cfg,
            homes,
            found: vec![Found { earliest: DEAD, op: DEAD }; function.value_count()],
            floating: Vec::with_capacity(function.insts.len() + 1),
            pending: Vec::with_capacity(64),
            stack: Vec::with_capacity(64),
        };
        let (inst, operands) = (Inst::new(0), [0; 3]);
        life.floating.push(Floating { inst, earliest: 0, operands, has_more_operands: false });
        for constant in function.fixed_values() {
            life.found[constant.index()] = Found { earliest: 0, op: 0 };
        }
        for &block in &cfg.order {
            let data = &function.blocks[block];
            (0..).zip(&data.params).for_each(|(index, param)| life.found[param.index()].op = index);
        }
        for &block in &cfg.order {
            let data = &function.blocks[block];
            for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                if inst.op.has_side_effects() {
                    inst.args.iter().for_each(|&arg| life.reach(arg));
                }
            }
            data.exit.operands().iter().for_each(|&value| life.reach(value));
        }
        let mut next = 0;
        while let Some(&(block, index)) = life.pending.get(next) {
            for edge in cfg.incoming(block) {
                life.reach(edge.args(function)[index as usize]);
            }
            next += 1;
        }
        (LiveValues(life.found), life.floating)
    }

    #[inline(always)]
    fn reach(&mut self, value: Value) {
        if self.found[value.index()].earliest == DEAD {
            self.walk(value);
        }
    }

    /// Visits a value's operands in postorder.
    fn walk(&mut self, mut value: Value) {
        loop {
            value = match self.enter(value) {
                Err(operand) => {
                    self.stack.push(value);
                    operand
                }
                Ok(()) if let Some(user) = self.stack.pop() => {
                    assert!(self.found[value.index()].earliest != DEAD, "an operand is not placed");
                    user
                }
                Ok(()) => return,
            };
        }
    }

    /// Makes a value live, or gives an operand that must come first.
    #[inline(always)]
    fn enter(&mut self, value: Value) -> Result<(), Value> {
        let function = self.function;
        let Some(inst) = function.inst_of(value) else {
            let block = function.block_of(value).expect("constants are known from the start");
            self.pending.push((block, self.found[value.index()].op));
            self.found[value.index()] = Found { earliest: self.cfg.rpo(block) as u32, op: 0 };
            return Ok(());
        };
        let (data, mut earliest, mut operands) = (&function.insts[inst], 0, [0; 4]);
        for (index, &arg) in data.args.iter().enumerate() {
            let found = self.found[arg.index()];
            if found.earliest == DEAD {
                return Err(arg);
            }
            (earliest, operands[index.min(3)]) = (earliest.max(found.earliest), found.op);
        }
        let mut found = Found { earliest, op: self.floating.len() as u32 };
        if data.op.is_pure() {
            let ([a, b, c, _], has_more_operands) = (operands, data.args.len() > 3);
            self.floating.push(Floating { inst, earliest, operands: [a, b, c], has_more_operands });
            if data.results.len() > 1 {
                data.results.iter().for_each(|result| self.found[result.index()] = found);
            }
        } else {
            found = Found { earliest: self.homes[inst.index()], op: 0 };
        }
        self.found[value.index()] = found;
        Ok(())
    }
}
