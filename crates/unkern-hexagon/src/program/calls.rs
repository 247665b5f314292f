//! Lifts a function's entry, its calls and its returns, as the ABI has them.

use unkern_ir::{Build, Emit, Exit, Inst, Op, Type, Value};

use super::Whole;
use super::abi::{Shape, index_of};
use super::callee::Callee;
use super::effects::{ARGUMENT_COUNT, Arguments, RESULTS, after_call, count};
use super::flow::Way;
use super::lift::State;
use crate::library::{self, Prototype};
use crate::register::SP;
use crate::semantics::code::{POINTER, Term};
use crate::semantics::{Cell, Host};

/// The import that stands for `trap0(#1)`. It takes `r6`, and then `r0` to `r5`.
pub const SYSTEM_CALL: &str = "hexagon_system_call";

/// The arguments that a call has on the stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stacked {
    /// So many bytes, as words.
    Exactly(u32),
    /// Whatever was put there, each word in its place.
    Words,
    /// Whatever was put there, for a function of C's library.
    Values,
    /// Whatever was put there, which may as well be nothing but locals.
    Unsure,
}

/// A call whose last operand is the stack pointer, until its arguments there are known.
pub(super) struct Site {
    pub call: Inst,
    pub stacked: Stacked,
    pub callee: Callee,
    /// Whether the registers for arguments are set for it, but perhaps for the last, which a pair skips.
    pub fills_registers: bool,
    /// The registers that are written for nothing else.
    pub fresh: Arguments,
}

pub(super) fn result_type(results: Arguments) -> Option<Type> {
    (results != 0).then_some(if results & 2 != 0 { Type::I64 } else { Type::I32 })
}

impl<'c> State<'c> {
    fn shape(&self, whole: &Whole, index: usize) -> Shape {
        if self.is_surveying { whole.abi.shapes[index] } else { whole.shape(index) }
    }

    pub fn enter(&mut self) {
        let Some((whole, index)) = self.whole else {
            for number in 0..ARGUMENT_COUNT {
                self.set(Cell::general(number), self.code.parameter(Type::I32));
            }
            return;
        };
        let shape = self.shape(whole, index);
        for number in 0..shape.registers() {
            self.set(Cell::general(number), self.code.parameter(Type::I32));
        }
        self.code.builder().function.returns.extend(result_type(shape.gives));
    }

    pub fn give_results(&mut self) {
        let gives = self.whole.map_or(0, |(whole, index)| whole.abi.shapes[index].gives);
        let result = result_type(gives).map(|ty| self.argument(0, ty).value);
        self.code.exit(Exit::Return(result.into_iter().collect()));
    }

    /// The value of a type that starts in a register.
    fn argument(&mut self, number: u8, ty: Type) -> Term<'c> {
        let mut word = |number: u8| match self.defined >> number & 1 {
            0 => self.code.make(|it| it.undefined(Type::I32)),
            _ => self.held(Cell::general(number)),
        };
        let bits = if ty.bits() == 64 { word(number).join(word(number + 1)) } else { word(number) };
        match () {
            () if ty.is_float() => bits.float(),
            () if ty == POINTER => bits.pointer(),
            () => bits,
        }
    }

    /// So many registers, of which only some matter.
    fn words(&mut self, count: u8, passed: Arguments) -> Vec<Value> {
        let defined = self.defined;
        self.defined &= u128::from(passed);
        let words = (0..count).map(|it| self.argument(it, Type::I32).value).collect();
        self.defined = defined;
        words
    }

    fn typed(&mut self, prototype: &Prototype) -> Vec<Value> {
        prototype.places().map(|(number, ty)| self.argument(number, ty).value).collect()
    }

    fn take_result(&mut self, result: Option<Term<'c>>) {
        let bits = result.map(|it| match it.ty() {
            POINTER => it.convert(Op::PtrToInt, Type::I32),
            ty if ty.is_float() => it.raw(),
            _ => it,
        });
        let halves = [bits.map(|it| it.zx(32)), bits.filter(|it| it.bits() == 64).map(Term::high)];
        self.defined = after_call(self.defined);
        for (number, half) in (0..).zip(halves) {
            let value = half.unwrap_or_else(|| self.code.make(|it| it.undefined(Type::I32)));
            self.set(Cell::general(number), value);
        }
    }

    pub fn call(&mut self, node: usize, way: &Way, callee: Callee, target: Option<Term<'c>>) {
        let (code, image) = (self.code, self.scene.image);
        let Some((whole, index)) = self.whole else {
            let result = self.note_value(code.word(0)).1;
            return self.take_result(Some(result.join(result)));
        };
        let name = whole.name_of(callee);
        if let Some((op, ty)) = name.and_then(library::operator) {
            let operands = self.typed(&library::operator_prototype(op, ty));
            return self.take_result(Some(code.make(|it| it.emit(op, &operands, &[ty])[0])));
        }
        if let (Callee::Import(_), Some(name)) = (callee, name)
            && let Some(hazard) = library::hazard(name)
        {
            self.gap(format!("`{name}` {hazard}"));
        }
        let abi = &whole.abi;
        let passed = abi.passed(image, callee, abi.traffic[index][node].offered);
        let wanted = result_type(abi.live_after(index, self.body, way) & RESULTS);
        let prototype = image.prototype(callee);
        let is_surveying = self.is_surveying;
        let stacked = |shape: Shape| match shape.is_variadic || is_surveying {
            true => Stacked::Words,
            false => Stacked::Exactly(shape.stack_bytes),
        };
        let (mut arguments, result, stacked) = match (callee, &prototype) {
            (Callee::Routine(address), _) => {
                let shape = self.shape(whole, index_of(&whole.routines, address));
                (self.words(shape.registers(), passed), result_type(shape.gives), stacked(shape))
            }
            (_, Some(known)) if known.is_variadic => {
                let mut arguments = self.typed(known);
                arguments.extend(&self.words(count(passed), passed)[count(known.takes()).into()..]);
                (arguments, known.result, Stacked::Values)
            }
            (_, Some(known)) => (self.typed(known), known.result, Stacked::Exactly(0)),
            (Callee::Pointer, _) if abi.is_closed => {
                let pointed = if is_surveying { abi.pointed } else { whole.pointed_shape() };
                let shape = Shape { is_pointed_to: true, ..pointed };
                (self.words(shape.registers(), passed), wanted, stacked(shape))
            }
            (Callee::Pointer, _) => (self.words(count(passed), passed), wanted, Stacked::Unsure),
            (Callee::Import(address), _) => {
                let result = result_type(whole.import_results.get(&address).copied().unwrap_or(0));
                (self.words(count(passed), passed), result, Stacked::Unsure)
            }
        };
        let address = match (name, target) {
            (Some(name), _) => self.function_address(name),
            (None, target) => target.expect("a call through a pointer has one").zx(64),
        };
        let op = match stacked {
            Stacked::Values => Op::CallVariadic {
                fixed: prototype.into_iter().flat_map(Prototype::places).count() as u32,
            },
            Stacked::Words if callee != Callee::Pointer => {
                Op::CallVariadic { fixed: arguments.len() as u32 }
            }
            _ => Op::Call,
        };
        // These give back their first argument, which then needs no variable.
        let first = name
            .filter(|it| prototype.is_some() && library::gives_first(it))
            .map(|_| self.argument(0, Type::I32));
        arguments.insert(0, address.value);
        if stacked != Stacked::Exactly(0) {
            arguments.push(self.held(Cell::general(SP)).value);
        }
        let results = code.builder().emit(op, &arguments, result.as_slice());
        if stacked != Stacked::Exactly(0) {
            let call = code.builder().function.insts.last().expect("it was just made").0;
            let fills_registers = count(self.body.nodes[node].effects.fresh) >= ARGUMENT_COUNT - 1;
            let fresh = abi.traffic[index][node].fresh;
            self.lifted.sites.push(Site { call, stacked, callee, fills_registers, fresh });
        }
        self.take_result(first.or(results.first().map(|&it| code.term(it))));
    }

    pub fn trap(&mut self, node: usize, number: Term<'c>) {
        let code = self.code;
        let offered = self.whole.map_or(0, |(whole, index)| whole.abi.traffic[index][node].offered);
        let mut arguments = self.words(ARGUMENT_COUNT, offered);
        let result = if number.known() == Some(1) {
            arguments.insert(0, self.read(Cell::general(6)).expect("it has every cell").value);
            let address = self.function_address(SYSTEM_CALL).value;
            code.make(|it| it.call(&[Type::I32], address, &arguments)[0])
        } else {
            let text = format!("trap0(#{})", number.known().unwrap_or(0));
            code.make(|it| {
                let (text, always) = (it.function.intern_symbol(&text), it.boolean(true));
                it.opaque(&[Type::I32], text, always, &arguments)[0]
            })
        };
        self.set(Cell::general(0), result);
    }
}
