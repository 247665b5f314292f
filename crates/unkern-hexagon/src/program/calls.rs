//! Lifts a function's entry, its calls and its returns, as the ABI has them.

use unkern_ir::{Build, Emit, Exit, Op, Type, Value};
use unkern_passes::recover::{CallSite, Callee, Convention, Registers, Stacked, span};

use super::Whole;
use super::abi::{self, ABI, after_call};
use super::flow::Way;
use super::lift::State;
use crate::library::{self, Prototype};
use crate::register::SP;
use crate::semantics::code::{POINTER, Term};
use crate::semantics::{Cell, Host};

/// The import that stands for `trap0(#1)`. It takes `r6`, and then `r0` to `r5`.
pub const SYSTEM_CALL: &str = "hexagon_system_call";

impl<'c> State<'c> {
    fn convention(&self, whole: &Whole, index: usize) -> Convention {
        if self.is_surveying { whole.conventions.routines[index] } else { whole.convention(index) }
    }

    pub fn enter(&mut self) {
        let Some((whole, index)) = self.whole else {
            for number in 0..ABI.argument_registers {
                self.set(Cell::general(number), self.code.parameter(Type::I32));
            }
            return;
        };
        let convention = self.convention(whole, index);
        for number in 0..convention.registers(&ABI) {
            self.set(Cell::general(number), self.code.parameter(Type::I32));
        }
        self.code.builder().function.returns.extend(ABI.result_type(convention.gives));
    }

    pub fn give_results(&mut self) {
        let gives = self.whole.map_or(0, |(whole, index)| whole.conventions.routines[index].gives);
        let result = ABI.result_type(gives).map(|ty| self.argument(0, ty).value);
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
    fn words(&mut self, count: u8, passed: Registers) -> Vec<Value> {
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
        let conventions = &whole.conventions;
        let passed = conventions.passed(
            abi::call(image, &whole.addresses, callee),
            conventions.traffic[index][node].offered,
        );
        let wanted = ABI.result_type(conventions.wanted(index, self.body.successor(way.to)));
        let prototype = image.prototype(callee);
        let is_surveying = self.is_surveying;
        let stacked = |convention: Convention| match convention.is_variadic || is_surveying {
            true => Stacked::Words,
            false => Stacked::Exactly(convention.stack_bytes),
        };
        let (mut arguments, result, stacked) = match (callee, &prototype) {
            (Callee::Routine(address), _) => {
                let convention =
                    self.convention(whole, whole.addresses.partition_point(|&it| it < address));
                (
                    self.words(convention.registers(&ABI), passed),
                    ABI.result_type(convention.gives),
                    stacked(convention),
                )
            }
            (_, Some(known)) if known.is_variadic => {
                let mut arguments = self.typed(known);
                arguments.extend(&self.words(span(passed), passed)[span(known.takes()).into()..]);
                (arguments, known.result, Stacked::Values)
            }
            (_, Some(known)) => (self.typed(known), known.result, Stacked::Exactly(0)),
            (Callee::Pointer, _) if conventions.is_closed => {
                let pointed =
                    if is_surveying { conventions.pointed } else { whole.pointed_convention() };
                let convention = Convention { is_pointed_to: true, ..pointed };
                (self.words(convention.registers(&ABI), passed), wanted, stacked(convention))
            }
            (Callee::Pointer, _) => (self.words(span(passed), passed), wanted, Stacked::Unsure),
            (Callee::Import(address), _) => {
                let result =
                    ABI.result_type(whole.import_results.get(&address).copied().unwrap_or(0));
                (self.words(span(passed), passed), result, Stacked::Unsure)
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
            let fills_registers =
                span(self.body.nodes[node].effects.fresh) >= ABI.argument_registers - 1;
            let fresh = conventions.traffic[index][node].fresh;
            let has_format = name.is_some_and(library::takes_format);
            self.lifted.sites.push(CallSite {
                call,
                stacked,
                callee,
                has_format,
                fills_registers,
                fresh,
            });
        }
        self.take_result(first.or(results.first().map(|&it| code.term(it))));
    }

    pub fn trap(&mut self, node: usize, number: Term<'c>) {
        let code = self.code;
        let offered =
            self.whole.map_or(0, |(whole, index)| whole.conventions.traffic[index][node].offered);
        let mut arguments = self.words(ABI.argument_registers, offered);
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
