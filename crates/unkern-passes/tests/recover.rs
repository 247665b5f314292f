//! The recoveries that a front end calls, on a 16-bit target, which no front end's tests reach.

use unkern_ir::{Function, Op, Space, Type};
use unkern_passes::recover::{
    Abi, Call, CallSite, Callee, Convention, Conventions, Draft, Environment, Graph, Places,
    RegisterEffects, Stacked, Style, Successor,
};

const ABI: Abi = Abi {
    pointer: Type::pointer(Space::Generic, 16),
    argument_registers: 4,
    aligns_pairs: false,
    variadic_uses_registers: false,
    stack_align: 2,
    record_bytes: 2,
    fills_nans: false,
};

struct Board;

impl Environment for Board {
    fn abi(&self) -> Abi {
        ABI
    }

    fn constant_bytes(&self, _: u32) -> Option<&[u8]> {
        None
    }
}

/// The body has `%x`, the stack pointer `%entry`, and a frame of six bytes from `%sp` on.
fn draft(body: &str) -> Draft<'static> {
    let text = format!(
        r#"unkern-ir 1
        typed words pointers generic 16 global 16 constant 16 local 16 private 16
        func "f" -> (i16) {{
        b0(%x: i16, %callee: i64):
            %entry: i16 = unknown["the stack pointer"]
            %sp: i16 = add %entry, -8_i16
            {body}
        }}"#
    );
    let function = unkern_ir::text::parse(&text).unwrap().functions.remove(0);
    let insts = || function.placed().map(|it| (it.1, &function.insts[it.1]));
    let stack = insts().next().unwrap().1.results[0];
    let site = |(call, _)| CallSite {
        call,
        stacked: Stacked::Words,
        callee: Callee::Pointer,
        has_format: false,
        fills_registers: false,
        fresh: 0,
    };
    let sites = insts().filter(|it| it.1.op == Op::Call).map(site).collect();
    let places = Places::of(&function, stack, std::iter::empty(), &Board);
    Draft::new(function, places, sites, Style::default(), &Board)
}

fn finished(body: &str) -> Function {
    let (survey, mut draft) = (draft(body).survey(), draft(body));
    draft.finish(Convention { stack_bytes: survey.stack_bytes, ..Convention::default() }, 0, false);
    draft.function.compact();
    assert_eq!(draft.function.gaps, [""; 0]);
    assert!(!draft.function.has_op(Op::Unknown { what: unkern_ir::Symbol::ANY }));
    draft.function
}

fn variable_sizes(function: &Function) -> Vec<u128> {
    let variables = function.insts.values().filter(|it| matches!(it.op, Op::Allocate { .. }));
    variables.map(|it| function.as_constant(it.args[0]).unwrap()).collect()
}

#[test]
fn slots_are_variables_until_an_address_escapes() {
    let returning = |value| {
        variable_sizes(&finished(&format!(
            "%low: ptr<generic> = int_to_ptr %sp
            %next: i16 = add %sp, 2_i16
            %high: ptr<generic> = int_to_ptr %next
            store %low, %x
            store %high, %x
            %back: i16 = load %high
            return {value}"
        )))
    };
    assert_eq!(returning("%back"), [2, 2]);
    assert_eq!(returning("%sp"), [6]);
}

#[test]
fn words_above_the_frame_are_parameters() {
    let reading = |offset| {
        finished(&format!(
            "%address: i16 = add %entry, {offset}_i16
            %place: ptr<generic> = int_to_ptr %address
            %word: i16 = load %place
            return %word"
        ))
    };
    assert_eq!([2, -4].map(|it| reading(it).params().len() - 2), [2, 0]);
}

#[test]
fn a_store_that_only_a_callee_can_read_is_an_argument() {
    let passed = |last| {
        let body = format!(
            "%place: ptr<generic> = int_to_ptr %sp
            store %place, %x
            %result: i16 = call %callee, %sp
            %back: i16 = load %place
            return {last}"
        );
        draft(&body).survey().calls[0].1
    };
    assert_eq!(["%result", "%back"].map(passed), [2, 0]);
}

#[test]
fn a_caller_takes_what_it_passes_on_untouched() {
    let graph = |effects, call| Graph {
        blocks: vec![(effects, 1)],
        ways: vec![(call, Successor::Return)],
        ..Graph::default()
    };
    let none = RegisterEffects::default();
    let callee = RegisterEffects { needs: 0b101, touches: 0b101, ..none };
    let takes = |kills| {
        let caller = RegisterEffects { kills, writes: kills, touches: kills, ..none };
        let graphs = [graph(caller, Call::Routine(1)), graph(callee, Call::None)];
        Conventions::of(ABI, &graphs, true).routines[0].takes
    };
    assert_eq!([0, 0b100].map(takes), [0b101, 0b001]);
}
