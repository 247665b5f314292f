//! What the reader makes of damaged, unusual and hostile text.

const SAMPLE: &str = include_str!("../../unkern/tests/samples/llvm/version6.ll");

fn read(text: &str) -> Result<String, String> {
    let program = unkern_llvm::read(&[text])
        .map_err(|error| format!("`{}`: {}", &text[error.span.clone()], error.cause))?;
    Ok(program.module.to_string())
}

#[test]
fn an_error_names_the_token_and_the_cause() {
    let in_main = |body: &str| format!("define i32 @main(i32 %n) {{\n{body}\n}}");
    let cases = [
        (
            in_main("%a = frobnicate i32 %n\nret i32 %a"),
            "`frobnicate`: `frobnicate` with these operands is not an instruction",
        ),
        (in_main("%a = fadd i32 %n, %n\nret i32 %a"), "`fadd`: the types do not agree"),
        (in_main("ret i64 %n"), "`%n`: this value does not have the type"),
        (in_main("ret void"), "`ret`: these operands do not suit `ret`"),
        (in_main("br label %nowhere"), "`br`: there is no block `%nowhere`"),
        (
            in_main("br label %b\nb:\n%a = phi i32 [1, %c]\nret i32 %a"),
            "`phi`: this `phi` has no value for `%0`",
        ),
        (in_main("%a = call i32 @absent()\nret i32 %a"), "`@absent`: `@absent` is not declared"),
        (
            in_main("%a = zext i32 %n to i256\nret i32 0"),
            "`zext`: `i256` is wider than the 128 bits",
        ),
        (
            in_main("invoke void @main() to label %a unwind label %b"),
            "`invoke`: exceptions are not supported",
        ),
        (
            in_main(&format!("%a = add i152 0, {}\nret i32 0", "9".repeat(44))),
            "`add`: `i152` is wider",
        ),
        (in_main("%a = add i32 1, 2"), "`}`: expected an instruction"),
        ("define void @f() {\nret void\n".to_owned(), "`{`: this bracket is never closed"),
        (
            "%a = type { %a }\n@g = global %a zeroinitializer".to_owned(),
            "`%a`: the type `%a` contains itself",
        ),
        (
            "@a = alias i8, ptr @a\n@g = global ptr @a".to_owned(),
            "`@a`: this alias leads to itself",
        ),
        (
            (0..9).fold("@g9 = global i8 0".to_owned(), |text, it| {
                format!("{text}\n@g{it} = alias i8, ptr @g{}", it + 1)
            }),
            "`@g8`: a chain of aliases goes on here, beyond the limit of 8",
        ),
        (
            "@g = global [2 x i8] c\"abc\"".to_owned(),
            "`c`: this string has 3 bytes, and its type 2",
        ),
        (
            "@g = global [9999999999 x i8] zeroinitializer".to_owned(),
            "`@g`: this takes 9999999999 bytes",
        ),
        (
            format!("@g = global {}i8{} undef", "{".repeat(5000), "}".repeat(5000)),
            "`{`: this nests more than",
        ),
        (
            "target datalayout = \"E-p:32:32\"".to_owned(),
            "`\"E-p:32:32\"`: the target is big-endian",
        ),
    ];
    for (text, start) in cases {
        let error = read(&text).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn line_ends_and_comments_change_nothing() {
    let clean = read(SAMPLE).unwrap();
    for text in [
        SAMPLE.replace('\n', "\r\n"),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace('\n', " \t; note\n\n"),
        format!("\u{feff}{SAMPLE}\x1a"),
    ] {
        assert_eq!(read(&text).unwrap(), clean);
    }
    assert_eq!(unkern_ir::text::parse_all(&clean).unwrap()[0].functions.len(), 4);
}

#[test]
fn damaged_text_is_refused_or_read_and_never_panics() {
    let words: Vec<&str> = SAMPLE.split_inclusive([' ', '\n', '(', ')', ',']).collect();
    let (mut random, mut refused) = (unkern_ir::random::SplitMix64(1), 0);
    let mut below = |limit| random.below(limit);
    for _ in 0..1500 {
        let (mut damaged, place) = (words.clone(), below(words.len()));
        match below(3) {
            0 => damaged.truncate(place),
            1 => _ = damaged.remove(place),
            _ => damaged[place] = words[below(words.len())],
        }
        refused += usize::from(read(&damaged.concat()).is_err());
    }
    assert!((500..1400).contains(&refused), "{refused}");
}
