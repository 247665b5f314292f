//! Text in the syntax of LLVM 19 still reads.

use std::io::Write;
use std::process::{Command, Stdio};

use unkern_amdgpu::listing::Listing;
use unkern_amdgpu::{Assembler, Decoder, Field, Instruction, Target};

use crate::assemble::samples;
use crate::random::next;

/// Each instruction that LLVM 19 finds in the bytes, with its text.
fn older_texts(target: Target, code: &[Vec<u8>]) -> Vec<(String, Instruction)> {
    let mut source = tempfile::NamedTempFile::new().unwrap();
    for bytes in code {
        writeln!(source, "{bytes:?}").unwrap();
    }
    let output = Command::new("llvm-mc-19")
        .args(["-triple=amdgcn", "-disassemble", "-show-encoding", &format!("-mcpu={target}")])
        .arg(source.path())
        .stderr(Stdio::null())
        .output()
        .expect("the tests need llvm-mc-19; scripts/test installs it");
    let parse = |line: &str| {
        let (text, list) = line.split_once("; encoding: [").filter(|_| !line.contains("/*"))?;
        let byte = |byte: &str| u8::from_str_radix(&byte[2..4], 16).unwrap();
        let bytes: Vec<_> = list.split(',').map(byte).collect();
        let decoded = Decoder::new(target).decode(&bytes).unwrap_or_else(|| panic!("{line}"));
        Some((text.trim().to_owned(), decoded))
    };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect()
}

#[test]
fn what_llvm_19_prints_assembles_to_the_same() {
    let (mut faults, mut state) = (Vec::new(), 1);
    for name in ["gfx803", "gfx900", "gfx940", "gfx1030", "gfx1150", "gfx1200"] {
        let target = Target::from_name(name).unwrap();
        // One bit of each is flipped, so that options show. LLVM crashes on some reserved values.
        let varied = |sample: Instruction| {
            let (mut bytes, bit) = (sample.bytes(), next(&mut state) % (8 * sample.size()));
            bytes[bit as usize / 8] ^= 1 << (bit % 8);
            let is_same =
                |it: Instruction| (it.mnemonic(), it.size()) == (sample.mnemonic(), sample.size());
            if Decoder::new(target).decode(&bytes).is_some_and(is_same) {
                bytes
            } else {
                sample.bytes()
            }
        };
        let texts = older_texts(target, &samples(target).map(varied).collect::<Vec<_>>());
        assert!(texts.len() > 1500, "{name}: {}", texts.len());
        let assembler = Assembler::new(target);
        for (text, meant) in texts {
            let plain =
                |it: Instruction| it.to_string().replace(" offset:0x0", "").replace("null", "0x0");
            let read = assembler.assemble(&text).map(plain);
            faults.extend(
                (read != Ok(plain(meant))).then(|| format!("{name} {text}: {read:?}, not {meant}")),
            );
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn an_encoding_comment_supplies_what_older_text_left_out() {
    let text = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"\n\
        s_addc_u32 s1, s1, 0 // 000000001000: 8201FF01 00000000\n\
        v_add_f16_e64 v1, v2, v3 // 000000001008: D5320801 00020702\n";
    let listing = Listing::read(text).unwrap().unwrap();
    let object = listing.code_object().unwrap();
    let decoder = Decoder::new(Target::from_name("gfx1100").unwrap());
    let at = |address| decoder.decode(object.image.bytes(address, 8).unwrap()).unwrap();
    assert_eq!(at(0x1000).to_string(), "s_addc_u32 s1, s1, lit(0x0)");
    assert!(at(0x1008).modifiers(Field::Src0).op_sel);
}
