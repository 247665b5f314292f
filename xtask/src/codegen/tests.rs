use super::read;

const GOOD: &str = "/// Sums.
class integer;
/// Adds.
op add<T: Int>(a: T, b: T, wrap: bool = true) -> (sum: T) {
    eval: `a + b`,
    example: `(1_i8, 1_i8) => (2_i8)`,
}
";

#[test]
fn a_good_spec_is_accepted() {
    assert_eq!(read(GOOD).map(|spec| spec.ops[0].operands.len()), Ok(3));
}

#[test]
fn each_mistake_is_reported_at_its_place() {
    let mistakes = [
        ("eval:", "evaluate:", "5:5: unknown key `evaluate`"),
        ("b: T", "b: i33", "4:25: unknown type `i33`"),
        ("T: Int", "T: Integer", "4:11: unknown type class `Integer`"),
        ("sum: T", "sum: third(T)", "4:56: unknown type function `third`"),
        ("b: T", "a: T", "4:22: duplicate `a`"),
        ("example:", "eval: `a`, example:", "6:5: duplicate `eval`"),
        (
            "class integer;",
            "class integer;\n/// Again.\nclass integer;",
            "4:7: duplicate `integer`",
        ),
        ("= true", "= true, c: T", "4:47: required `c` follows one with a default"),
        ("= true", "= 3", "4:41: unknown value `3`"),
        ("/// Adds.\n", "", "3:4: `add` has no description"),
        ("    example: `(1_i8, 1_i8) => (2_i8)`,\n", "", "4:4: `add` has no example"),
        ("eval:", "effects: some, eval:", "5:14: unknown value `some`"),
        ("-> (sum", "-> sum", "4:50: expected `(`, found `sum`"),
    ];
    for (from, to, expected) in mistakes {
        let error = read(&GOOD.replacen(from, to, 1)).err().expect(expected);
        assert!(error.starts_with(expected), "{error}, not {expected}");
    }
}
