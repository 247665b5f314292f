use serde_json::json;

use crate::{unkern, unkern_with_stdin};

const RAW: [&str; 5] = ["disasm", "--raw", "--arch", "gfx900", "-"];
/// A branch to itself, a word that is no instruction, `s_endpgm` and a stray byte.
const CODE: &[u8] = b"\xff\xff\x82\xbf\xff\xff\xff\xff\x00\x00\x81\xbf\x07";

#[test]
fn undecodable_bytes_are_data() {
    let listing = unkern_with_stdin(&RAW, CODE).success();
    for expected in
        ["// 000000: bf82ffff -> 000000\n", ".long 0xffffffff", "s_endpgm", ".byte 0x07"]
    {
        assert!(listing.contains(expected), "{listing}");
    }
    assert_eq!(
        unkern_with_stdin(&[&RAW[..], &["--json"]].concat(), CODE).json_lines()[1..],
        [
            json!({"address": 4, "size": 4, "text": null}),
            json!({"address": 8, "size": 4, "text": "s_endpgm"}),
            json!({"address": 12, "size": 1, "text": null}),
        ]
    );
}

#[test]
fn a_repeated_instruction_has_its_own_address_and_literal() {
    let words: [u32; 6] = [0xbe80_00ff, 0x100, 0xbe80_00ff, 0xabc, 0xbf82_0000, 0xbf81_0000];
    let code: Vec<u8> = words.repeat(40).iter().flat_map(|word| word.to_le_bytes()).collect();
    let listing = unkern_with_stdin(&RAW, &code).success();
    let lines =
        listing.lines().skip(2).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let expected = (0..40).map(|turn| 24 * turn).flat_map(|at| {
        [
            format!("s_mov_b32 s0, 0x100 // {at:06x}: be8000ff 00000100"),
            format!("s_mov_b32 s0, 0xabc // {:06x}: be8000ff 00000abc", at + 8),
            format!("s_branch 0 // {:06x}: bf820000 -> {:06x}", at + 16, at + 20),
            format!("s_endpgm // {:06x}: bf810000", at + 20),
        ]
    });
    assert_eq!(lines.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn raw_needs_a_processor() {
    unkern_with_stdin(&["disasm", "--raw", "-"], CODE).fails(2, "--arch");
}

#[test]
fn a_kernel_is_listed_alone() {
    let all = unkern(&["disasm", "examples/palette.hsaco"]).success();
    assert!(all.contains("\nblend:\n") && all.contains("\npalette:\n"), "{all}");
    let one = unkern(&["disasm", "examples/palette.hsaco", "--kernel", "palette"]).success();
    assert!(!one.contains("blend") && one.lines().last().unwrap().contains("s_endpgm"), "{one}");
}

#[test]
fn masks_follow_the_wave_size_of_the_kernel() {
    let mut bytes = crate::example("reduction.hsaco");
    assert!(unkern_with_stdin(&["disasm", "-"], &bytes).success().contains("_e32 vcc_lo,"));
    let object = unkern_container::CodeObject::parse(&bytes).unwrap();
    let descriptor = object.image.bytes(object.kernels[0].descriptor_address, 64).unwrap();
    let at = bytes.windows(64).position(|window| window == descriptor).unwrap();
    bytes[at + 57] &= !4;
    assert!(unkern_with_stdin(&["disasm", "-"], &bytes).success().contains("_e32 vcc,"));
    assert!(
        unkern_with_stdin(&["disasm", "-", "--json"], &bytes).success().contains("_e32 vcc_lo,")
    );
}
