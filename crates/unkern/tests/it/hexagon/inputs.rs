//! The kinds of file, and their listings.

use serde_json::json;

use crate::workshop::Workshop;
use crate::{unkern, unkern_with_stdin};

const TRIPLE: &str =
    "int factor = 3; int triple(int x) { return factor * x; } int main(void) { return triple(4); }";

#[test]
fn a_listing_names_symbols_and_picks_up_after_data() {
    let source = ".text\nfirst: { r0 = ##table+8; call other }\n.word 0x9fffffff\nsecond: { r0 = #1; jump first }\n.byte 7\n";
    let listing = unkern(&["disasm", &Workshop::new().object(source, "")]).success();
    for part in [
        "\nfirst:\n",
        " <table+0x8>",
        " <other>",
        ".word 0x9fffffff",
        "jump 0x0 }",
        " <first>",
        ".byte 0x07",
    ] {
        assert!(listing.contains(part), "{part} in {listing}");
    }
}

#[test]
fn json_has_what_analysis_tools_need() {
    let workshop = Workshop::new();
    let source = ".text\n{ p0 = cmp.eq(r1,##100000); r2 = #5; if (!p0.new) memw(r3+#8) = r2.new }\nloop: { loop0(loop,#3) }";
    let packets = unkern(&["disasm", "--json", &workshop.object(source, "")]).json_lines();
    let named = |name: &str| {
        let mut all = packets.iter().flat_map(|it| it["instructions"].as_array().unwrap());
        all.find(|it| it["opcode"] == name).unwrap().clone()
    };
    let (store, compare, setup) =
        (named("S4_pstorerinewfnew_io"), named("C2_cmpeqi"), named("J2_loop0i"));
    let producer = |index: &serde_json::Value| {
        &packets[0]["instructions"][index.as_u64().unwrap() as usize]["opcode"]
    };
    assert_eq!(store["text"], "if (!p0.new) memw(r3+#0x8) = r2.new");
    assert_eq!(producer(&store["predicate"]["producer"]), "C2_cmpeqi");
    assert_eq!(producer(&store["operands"][3]["producer"]), "A2_tfrsi");
    let offset = json!({"kind": "unsigned", "value": 8, "access": "read", "spans": [[22, 25]], "mask": 0x20f8,
        "scale": 2, "extended": false, "new": false, "producer": null});
    assert_eq!(store["operands"][2], offset);
    assert_eq!(
        [&compare["operands"][2]["value"], &compare["operands"][2]["extended"]],
        [&json!(100_000), &json!(true)]
    );
    assert_eq!([&setup["flow"], &setup["target"]], [&json!("loop_setup"), &json!(16)]);
    assert!(setup["implicit_writes"].as_array().unwrap().contains(&json!("lc0")));
}

#[test]
fn firmware_reads_the_same_whole_and_split() {
    let workshop = Workshop::new();
    workshop.executable(TRIPLE, "-O0");
    let ([whole, split], triple) = (workshop.firmware(), workshop.address_of("triple"));
    let listing = unkern(&["disasm", &whole]).success();
    assert!(listing.contains("mpyi") && !listing.contains("c0c0c0c0"), "{listing}");
    assert_eq!(unkern(&["disasm", &split]).success(), listing);
    assert!(
        unkern(&["run", &split, "--function", &triple, "-5"]).success().starts_with("r0 = -15 ")
    );
    unkern(&["disasm", &split, "-o", &workshop.path("image.b03")])
        .fails(2, "would overwrite the input");
    std::fs::rename(workshop.path("image.b03"), workshop.path("image.B03")).unwrap();
    assert_eq!(unkern(&["run", &split]).status, 12);
    workshop.write("image.B03", [0; 3]);
    unkern(&["disasm", &split]).fails(1, "but its file has 3");
    std::fs::remove_file(workshop.path("image.B03")).unwrap();
    unkern(&["disasm", &split]).fails(1, "image.b03");
}

#[test]
fn bare_code_lies_at_its_base() {
    let code = [0xf301_4200_u32, 0x529f_c000, 0x59ff_fffc].map(u32::to_le_bytes).concat();
    let listing = unkern_with_stdin(&["disasm", "-", "--base", "0x8000"], &code).success();
    assert!(listing.contains("{ jump 0x8000 }"), "{listing}");
    let sum = unkern_with_stdin(
        &["run", "-", "--base", "0x8000", "--function", "0x8008", "0", "2", "3"],
        &code,
    );
    assert!(sum.success().starts_with("r0 = 5 "));
    unkern_with_stdin(&["disasm", "-", "--base", "2"], &code).fails(2, "multiple of 4");
    unkern_with_stdin(&["disasm", "-", "--base", "0xfffffff8"], &code).fails(1, "does not fit");
    unkern_with_stdin(&["disasm", "-", "--arch", "hexagon"], &code).fails(1, "--base");
    unkern_with_stdin(&["run", "-", "--base", "0", "--function", "64"], &code)
        .fails(1, "no code at `64`");
}

#[test]
fn damaged_files_are_refused_or_read() {
    let workshop = Workshop::new();
    workshop.executable(TRIPLE, "-O1");
    let (mut state, mut refusals) = (1_u32, 0);
    for name in ["code.o", "code.elf"].repeat(20) {
        let mut bytes = workshop.read(name);
        for _ in 0..12 {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let place = 20 + (state >> 8) as usize % (bytes.len() - 20);
            bytes[place] = (state >> 24) as u8;
        }
        for command in [&["disasm", "-"][..], &["run", "-", "--max-steps", "1000"]] {
            let outcome = unkern_with_stdin(command, &bytes);
            assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
            refusals += usize::from(outcome.stderr.starts_with("error: standard input: "));
        }
    }
    assert!(refusals > 0);
}
