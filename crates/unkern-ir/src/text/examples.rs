//! Runs every example of the spec through the parser, the type check and the evaluator.

use super::immediates::{read_op, show_op};
use super::lexer::{Parsed, Token, Tokens};
use super::literal;
use crate::eval::{self, Datum, Event, Frame, Machine, Trap};
use crate::{Bits, Def, Function, OPS, PointerWidths, Query, Space, Symbol, Type, check_types};

/// The world that the spec's examples assume. It records what is done to it.
#[derive(Default)]
struct Recorder(String);

impl Machine for Recorder {
    fn load(&mut self, _: Space, address: u64, bytes: u32) -> Result<Bits, Trap> {
        Ok((0..bytes).rev().fold(0, |bits, byte| bits << 8 | Bits::from(address + u64::from(byte))))
    }

    fn store(&mut self, _: Space, address: u64, _: u32, value: Bits) -> Result<(), Trap> {
        self.0 += &format!("store {value} at {address}");
        Ok(())
    }

    fn query(&mut self, what: Query, dimension: u32) -> Bits {
        what as Bits * 10 + Bits::from(dimension)
    }

    fn is_live(&mut self) -> bool {
        true
    }

    fn aperture(&mut self, space: Space) -> Bits {
        space as Bits
    }

    fn launch_table(&mut self, index: u32) -> Result<Bits, Trap> {
        Ok(0x200 + 16 * Bits::from(index))
    }

    fn symbol_address(&mut self, _: Symbol) -> Result<Bits, Trap> {
        Ok(0x100)
    }

    fn call(&mut self, address: Bits, arguments: &[&[Bits]]) -> Result<Datum, Trap> {
        self.0 += &format!("call {address}");
        Ok(arguments.concat().into())
    }

    fn opaque(&mut self, _: Symbol, _: bool, inputs: &[&[Bits]]) -> Result<Datum, Trap> {
        self.0 += "opaque";
        Ok(inputs.concat().into())
    }

    fn event(&mut self, event: Event) -> Result<(), Trap> {
        self.0 += &format!("{event:?}");
        Ok(())
    }

    fn frame(&mut self, request: Frame) -> Result<Datum, Trap> {
        self.0 += &format!("{request:?}");
        Ok(matches!(request, Frame::Allocate(_) | Frame::Top)
            .then_some(0x300)
            .into_iter()
            .collect())
    }
}

/// A scalar or the elements of a vector, each either once or for each lane.
fn datum(tokens: &mut Tokens) -> Parsed<(Type, Vec<Bits>)> {
    let scalar = |tokens: &mut Tokens| {
        tokens.take(Token::Word, "a constant", |text| {
            match literal::constant(text, PointerWidths::GPU)? {
                (ty, Def::Constant(bits)) => Some((ty, bits)),
                _ => None,
            }
        })
    };
    let element = |tokens: &mut Tokens| match tokens.eat("{") {
        true => tokens.list("}", scalar),
        false => Ok(vec![scalar(tokens)?]),
    };
    let items = if tokens.eat("<") { tokens.list(">", element)? } else { vec![element(tokens)?] };
    let ty = items[0][0].0.with_lanes(items.len() as u16);
    Ok((ty, items.concat().iter().map(|item| item.1).collect()))
}

fn data(tokens: &mut Tokens) -> Parsed<(Vec<Type>, Vec<Vec<Bits>>)> {
    tokens.expect("(")?;
    Ok(tokens.list(")", datum)?.into_iter().unzip())
}

fn run(example: &str) -> Parsed<()> {
    let (tokens, function) = (&mut Tokens::new(example), &mut Function::new("example"));
    let op = read_op(tokens, function)?;
    assert_eq!(read_op(&mut Tokens::new(&show_op(op, function)), function)?, op);
    let (types, args) = data(tokens)?;
    tokens.expect("=>")?;
    let (results, expected) = data(tokens)?;
    let effects = if tokens.eat("does") { tokens.string()? } else { String::new() };
    assert_eq!((tokens.kind, check_types(op, &types, &results)), (Token::End, Ok(())), "{example}");

    let slices: Vec<&[Bits]> = args.iter().map(Vec::as_slice).collect();
    let mut machine = Recorder::default();
    if let Some(found) = eval::on_machine(op, &types, &results, &slices, &mut machine) {
        assert_eq!(found.map(Datum::into_vec), Ok(expected.concat()), "{example}");
    } else if let Some(found) = eval::pure(op, &types, &results, &slices) {
        assert_eq!(found.map(Datum::into_vec).concat(), expected.concat(), "{example}");
    } else {
        let all = args.iter().zip(&types).chain(expected.iter().zip(&results));
        let width = all.map(|(datum, ty)| datum.len() / ty.lanes()).max().unwrap_or(1);
        let spread = |(arg, ty): (&Vec<Bits>, &Type)| arg.repeat(width * ty.lanes() / arg.len());
        let lanes: Vec<Vec<Bits>> = args.iter().zip(&types).map(spread).collect();
        let size = width * results[0].lanes();
        let lanes: Vec<&[Bits]> = lanes.iter().map(Vec::as_slice).collect();
        for (lane, &bits) in expected[0].iter().cycle().take(size).enumerate() {
            assert_eq!(eval::in_lane(op, &types, &results, &lanes, lane), Some(bits), "{example}");
        }
    }
    assert_eq!(machine.0, effects, "{example}");
    Ok(())
}

#[test]
fn every_example_holds() {
    for info in &OPS {
        for example in info.examples {
            let example = format!("{} {example}", info.name);
            assert_eq!(run(&example), Ok(()), "{example}");
        }
    }
}
