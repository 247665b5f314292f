//! `--kernel` chooses the functions of any program.

use crate::unkern;
use crate::workshop::Workshop;

const GCC: &str = "gcc -m32 -O2 -fwrapv -fno-strict-aliasing";
/// `middle` passes arguments on the stack, indexes a table, and uses a variable and a literal.
const OTHERS: &str = "int table[4] = {1, 2, 3, 4}, count;
    __attribute__((noinline)) int eight(int a, int b, int c, int d, int e, int f, int g, int h) { return a + f - g * h; }
    int middle(int); int main(void) { int sum = middle(4); return sum + count; }";
const MIDDLE: &str = r#"extern int table[4], count; int eight(int, int, int, int, int, int, int, int), puts(const char *);
    __attribute__((noinline)) int middle(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) sum += table[i];
        count++; puts("here");
        return eight(sum, 0, 0, 0, 0, 50, n, 2);
    }"#;

/// Each kind of program, from one source.
fn programs(workshop: &Workshop) -> [String; 3] {
    let source = format!("{OTHERS}\n{MIDDLE}");
    let object = workshop.object(&source, "-O1 -fPIC");
    workshop.tool("ld.lld-19 -shared code.o -o code.so");
    [object, workshop.path("code.so"), workshop.emit(&source, "clang-19 -m32 -O1")]
}

#[test]
fn a_function_alone_can_take_its_place_in_its_program() {
    let workshop = Workshop::new();
    workshop.write("others.c", OTHERS);
    for file in programs(&workshop) {
        let text = unkern(&["decompile", &file, "--kernel", "mid*"]).success();
        assert!(!text.contains("main"), "{text}");
        workshop.write("middle.c", &text);
        assert_eq!(workshop.native(GCC, "middle.c others.c"), (53, "here\n".to_owned()), "{text}");
    }
}

#[test]
fn a_constant_whose_address_matters_is_not_copied() {
    for constant in ["static const char none[]", "static const char *const none"] {
        let source = format!(
            r#"{constant} = "none"; int puts(const char *);
            const char *lookup(int n) {{ puts("shared"); return n ? "some" : none; }}
            int is_none(const char *it) {{ puts("shared"); return it == none; }}"#
        );
        let workshop = Workshop::new();
        let object = workshop.object(&source, "-O1 -fPIC");
        workshop.tool("ld.lld-19 -shared -s code.o -o code.so");
        let ir = workshop.emit(&source, "clang-19 -m32 -O1");
        let lifted = workshop.write("code.ir", unkern(&["lift", &ir]).success());
        for file in [object, workshop.path("code.so"), ir, lifted] {
            for name in ["lookup", "is_none"] {
                let text = unkern(&["decompile", &file, "--kernel", name]).success();
                assert!(!text.contains("\"none\"") && text.contains("extern "), "{file}: {text}");
                assert!(text.contains("\"shared\""), "{file}: {text}");
                assert_eq!(text.contains("\"some\""), name == "lookup", "{file}: {text}");
            }
        }
    }
}

#[test]
fn an_imported_array_of_unknown_length_is_given_none() {
    let workshop = Workshop::new();
    workshop.write("others.c", OTHERS);
    let source = MIDDLE.replace("table[4]", "table[]");
    for file in
        [workshop.object(&source, "-O1 -fno-pic"), workshop.emit(&source, "clang-19 -m32 -O1")]
    {
        let text = unkern(&["decompile", &file]).stdout;
        workshop.write("middle.c", &text);
        assert_eq!(workshop.native(GCC, "middle.c others.c").0, 53, "{text}");
    }
}

#[test]
fn json_has_a_record_for_each_function_and_text_is_one_file() {
    let workshop = Workshop::new();
    for file in programs(&workshop) {
        let records = unkern(&["decompile", &file, "--kernel", "*", "--json"]).json_lines();
        let mut names: Vec<&str> = records.iter().map(|it| it["name"].as_str().unwrap()).collect();
        for (record, name) in records.iter().zip(&names) {
            assert!(record["identifier"] == *name && record["complete"] == true, "{record}");
            workshop.write(&format!("{name}.c"), record["source"].as_str().unwrap());
        }
        names.sort_unstable();
        assert_eq!(names, ["eight", "main", "middle"]);
        workshop.write("data.c", OTHERS.lines().next().unwrap());
        assert_eq!(workshop.native(GCC, "eight.c main.c middle.c data.c").0, 53);
        workshop.write("all.c", unkern(&["decompile", &file, "--kernel", "*"]).success());
        assert_eq!(workshop.native(GCC, "all.c data.c").0, 53);

        let records = unkern(&["lift", &file, "--kernel", "m*", "--json"]).json_lines();
        assert_eq!(records.len(), 2);
        let middle = records.iter().find(|it| it["name"] == "middle").unwrap();
        let text = workshop.write("middle.ir", middle["text"].as_str().unwrap());
        assert_eq!(unkern(&["list", &text, "--json"]).json_lines().len(), 1);
        assert_eq!(unkern(&["list", &file, "--kernel", "eight", "--json"]).json_lines().len(), 1);
        unkern(&["decompile", &file, "--kernel", "nine"])
            .fails(1, "the functions are eight, main, middle");
        assert_eq!(unkern(&["run", &file, "--kernel", "main"]).status, 2);
    }
}

#[test]
fn an_address_chooses_the_function_that_holds_it() {
    let workshop = Workshop::new();
    for file in &programs(&workshop)[..2] {
        let middle = &unkern(&["list", file, "--kernel", "middle", "--json"]).json_lines()[0];
        let [start, size] = ["address", "code_bytes"].map(|key| middle[key].as_u64().unwrap());
        let inside = format!("{:#x}", start + size - 1);
        let packets = unkern(&["disasm", file, "--kernel", &inside, "--json"]).json_lines();
        assert_eq!(packets[0]["address"], start);
        assert_eq!(packets.iter().map(|it| it["size"].as_u64().unwrap()).sum::<u64>(), size);
        assert_eq!(
            unkern(&["decompile", file, "--kernel", &inside, "--json"]).json_lines()[0]["name"],
            "middle"
        );
    }
    let first =
        &unkern(&["disasm", "examples/saxpy.hsaco", "--kernel", "saxpy", "--json"]).json_lines()[0];
    let [inside, before] =
        [4, -4].map(|it| format!("{:#x}", first["address"].as_i64().unwrap() + it));
    assert!(
        unkern(&["decompile", "examples/saxpy.hsaco", "--kernel", &inside])
            .success()
            .contains("void saxpy(")
    );
    unkern(&["decompile", "examples/saxpy.hsaco", "--kernel", &before])
        .fails(1, "no kernel matches");
}

#[test]
fn a_function_has_the_gaps_of_its_file_that_concern_it() {
    let workshop = Workshop::new();
    let source = "void g(int), h(int *); int leaf(int a) { return 3 * a; }
        void guarded(void) { __attribute__((cleanup(h))) int a = 0; g(1); }";
    let object = workshop.object(source, "-O2 -fexceptions -fno-pic");
    unkern(&["decompile", &object, "--kernel", "leaf"]).success();
    let outcome = unkern(&["decompile", &object, "--kernel", "guarded"]);
    assert!(
        outcome.status == 3 && outcome.stderr.contains("exception handlers"),
        "{}",
        outcome.stderr
    );
    workshop.object(
        "int x; int *place(void) { return &x; } int _start(void) { return *place(); }",
        "-O2 -fno-pic",
    );
    workshop.tool("ld.lld-19 code.o -o code.elf");
    let outcome = unkern(&["decompile", &workshop.path("code.elf"), "--kernel", "place"]);
    assert!(outcome.status == 3 && outcome.stderr.contains("no relocations"), "{}", outcome.stderr);
}

#[test]
fn the_number_of_threads_does_not_change_a_program() {
    let workshop = Workshop::new();
    let function =
        |it| format!("int f{it}(int); int f{}(int a) {{ return f{it}(a) * a + {it}; }}\n", it + 1);
    let object =
        workshop.object(&(0..80).map(function).collect::<String>(), "-O1 -fno-inline -fno-pic");
    let [one, two] = ["1", "2"].map(|count| {
        crate::command(&["decompile", &object])
            .env("RAYON_NUM_THREADS", count)
            .output()
            .unwrap()
            .stdout
    });
    assert!(one == two && String::from_utf8(one).unwrap().contains("f80("));
}

#[test]
fn a_float_from_a_function_that_is_left_out_is_a_gap() {
    let source = "float x, y; float square(void) { return x * x; } float get(void) { return x; }
        void store(void) { y = square(); } void twice(void) { y = get() * 3; }";
    let workshop = Workshop::new();
    let object = workshop.object(source, "-O1 -fno-inline -fno-pic");
    for [caller, callee] in [["store", "square"], ["twice", "get"]] {
        let outcome = unkern(&["decompile", &object, "--kernel", caller]);
        assert!(
            outcome.status == 3 && outcome.stderr.contains("returns a float"),
            "{}",
            outcome.stderr
        );
        unkern(&["decompile", &object, "--kernel", caller, "--kernel", callee]).success();
    }
}

#[test]
fn each_address_in_long_code_is_found_once() {
    let workshop = Workshop::new();
    // One that is missed is no literal, and one that is counted twice is only declared.
    let function = |it| format!("const char *f{it}(void) {{ return \"<{it}>\"; }}\n");
    workshop.object(&(0..600).map(function).collect::<String>(), "-Os -fPIC");
    workshop.tool("ld.lld-19 -shared -s code.o -o code.so");
    let text = unkern(&["decompile", &workshop.path("code.so"), "--kernel", "f*"]).success();
    assert!((0..600).all(|it| text.contains(&format!("\"<{it}>\""))), "{text}");
}
