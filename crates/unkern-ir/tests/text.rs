//! The text form, the verifier and the graph analyses, each driven by IR text.

use cranelift_entity::EntityRef;
use unkern_ir::cfg::{Cfg, Loops, post_dominators};
use unkern_ir::ssa::remove_copied_params;
use unkern_ir::text::{dot, parse};
use unkern_ir::{Block, Function};

/// Format 1, with every kind of line. This text must stay readable for good.
const SAMPLE: &str = include_str!("format-1.ir");

fn function(blocks: &str) -> Function {
    parse(&format!("unkern-ir 1\nfunc \"f\" {{\n{blocks}\n}}")).unwrap().functions.remove(0)
}

#[test]
fn printing_gives_back_the_text() {
    assert_eq!(parse(SAMPLE).unwrap().to_string(), SAMPLE);
}

#[test]
fn line_ends_marks_and_comments_change_nothing() {
    for end in ["\r\n", "\r", " ; a note\n", "\t\n\n"] {
        let saved = format!("\u{feff}{}", SAMPLE.replace('\n', end));
        assert_eq!(parse(&saved).unwrap().to_string(), SAMPLE);
    }
}

#[test]
fn a_cut_or_damaged_text_never_panics() {
    for (at, _) in SAMPLE.char_indices() {
        for patch in ["", "9", "%", "x"] {
            if let Ok(module) = parse(&format!("{}{patch}{}", &SAMPLE[..at], &SAMPLE[at + 1..])) {
                let text = module.to_string();
                assert_eq!(parse(&text).unwrap().to_string(), text);
            }
        }
        let _ = parse(&SAMPLE[..at]);
    }
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let cases = [
        ("a:\n%x: i32 = frob\nreturn", "4:11: unknown op `frob`"),
        ("a:\n%x: i32 = add %y, 1_i32\nreturn", "4:15: `%y` is not defined"),
        ("a:\n%x: i32 = add 1_i32, 1_i8\nreturn", "4:1: operand `b` of `add` must be i32, not i8"),
        ("a:\n%x: i8 = zext 1_i32\nreturn", "4:1: `zext` from [i32] to [i8] breaks"),
        ("a:\n%x: i129 = zext 1_i32\nreturn", "4:5: expected a type"),
        ("a:\n%x: i8 = not 256_i8\nreturn", "4:14: expected a value"),
        ("a:\n%x: i8 = not %x\nreturn", "4:1: %x is not defined on every path to its use in a"),
        (
            "a:\n%x: bool = fcmp 1.0_f32, 1.0_f32\nreturn",
            "4:12: the immediate `condition` is missing",
        ),
        ("a:\n%x: bool = any_lane true\nreturn", "4:1: `any_lane` needs a wave size"),
        ("a:\njump b(true)\nb:\nreturn", "4:1: b takes [], not [bool]"),
        ("a:\njump c", "4:6: there is no block `c`"),
        ("a:\njump a", "4:1: nothing may jump to the entry"),
        ("a:\nreturn true", "4:1: `return` takes [], not [bool]"),
    ];
    for (blocks, expected) in cases {
        let error = parse(&format!("unkern-ir 1\nfunc \"f\" {{\n{blocks}\n}}")).unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}, not {expected}");
    }
    assert!(parse("unkern-ir 2").unwrap_err().cause.contains("format 2"));
}

const NESTED: &str = "b0(%c: bool):\njump b1\nb1:\nbranch %c, b2, b3\nb2:\nbranch %c, b2, b3
    b3:\nbranch %c, b1, b4\nb4:\nreturn";

#[test]
fn dominators_and_loops() {
    let function = function(NESTED);
    let cfg = Cfg::new(&function);
    let (loops, after) = (Loops::new(&cfg), post_dominators(&function, &cfg));
    let blocks = [0, 1, 2, 3, 4].map(Block::new);
    let index = |block: Option<Block>| block.map_or(9, Block::index);
    assert_eq!(blocks.map(|block| index(cfg.immediate_dominator(block))), [9, 0, 1, 1, 3]);
    assert_eq!(blocks.map(|block| index(after[block])), [1, 3, 3, 4, 9]);
    assert_eq!(blocks.map(|block| index(loops.innermost(block))), [9, 1, 2, 1, 9]);
    assert_eq!(blocks.map(|block| loops.depth(block)), [0, 1, 2, 1, 0]);
    assert!(
        cfg.is_reducible()
            && cfg.dominates(blocks[1], blocks[4])
            && !cfg.dominates(blocks[2], blocks[3])
    );
    assert!(dot(&function).contains("b3 -> b4 [label=false];"));
}

#[test]
fn a_cycle_with_two_entries_is_not_reducible() {
    let function = function("a(%c: bool):\nbranch %c, b, c\nb:\njump c\nc:\njump b");
    assert!(!Cfg::new(&function).is_reducible());
}

#[test]
fn only_parameters_that_copy_one_value_are_removed() {
    let mut function = function(
        "a(%c: bool, %x: i8):\njump b(%x, %x, undefined_i8)
        b(%same: i8, %count: i8, %last: i8):\n%next: i8 = add %count, %same\njump c(%same)
        c(%copy: i8):\nbranch %c, c(%copy), b(%copy, %next, %next)",
    );
    let cfg = Cfg::new(&function);
    assert!(remove_copied_params(&mut function, &cfg));
    let counts: Vec<usize> = function.blocks.values().map(|block| block.params.len()).collect();
    assert_eq!(counts, [2, 2, 0]);
}
