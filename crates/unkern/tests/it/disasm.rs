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
    let object = unkern::container::CodeObject::parse(&bytes).unwrap();
    let descriptor = object.image.bytes(object.kernels[0].descriptor_address, 64).unwrap();
    let at = bytes.windows(64).position(|window| window == descriptor).unwrap();
    bytes[at + 57] &= !4;
    assert!(unkern_with_stdin(&["disasm", "-"], &bytes).success().contains("_e32 vcc,"));
    assert!(
        unkern_with_stdin(&["disasm", "-", "--json"], &bytes).success().contains("_e32 vcc_lo,")
    );
}
