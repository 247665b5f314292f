use unkern_container::{CodeObject, Error, Format, identify};

use crate::{DATA_SOURCE, PALETTE, SAXPY, compile};

#[test]
fn every_truncation_is_called_one() {
    assert_eq!(CodeObject::parse(&[]).unwrap_err(), Error::Empty);
    for length in 1..SAXPY.len() {
        assert!(
            matches!(CodeObject::parse(&SAXPY[..length]), Err(Error::Truncated { .. })),
            "{length}"
        );
    }
}

#[test]
fn a_mutated_file_is_refused_or_consistent() {
    let mut generator = unkern_ir::random::SplitMix64(1);
    let mut random = |limit| generator.below(limit);
    for original in [PALETTE, &compile(DATA_SOURCE, &[]), &compile(DATA_SOURCE, &["-c"])] {
        let mut refused = 0;
        for _ in 0..3000 {
            let mut bytes = original.to_vec();
            for _ in 0..=random(3) {
                let (at, length) = (random(bytes.len() - 8), [1, 1, 4, 8][random(4)]);
                bytes[at - at % length..][..length].fill([0, 0xff, random(256) as u8][random(3)]);
            }
            let Ok(object) = CodeObject::parse(&bytes) else {
                refused += 1;
                continue;
            };
            for kernel in &object.kernels {
                assert!(object.image.bytes(kernel.address, kernel.size).is_some());
            }
        }
        assert!((100..2900).contains(&refused), "{refused} refused");
    }
}

#[test]
fn foreign_formats_are_named() {
    let patched = |at: usize, new: &[u8]| {
        let mut bytes = SAXPY.to_vec();
        bytes[at..at + new.len()].copy_from_slice(new);
        bytes
    };
    for (bytes, format) in [
        (&patched(8, &[5])[..], Format::CodeObject { version: 7 }),
        (&patched(7, &[65]), Format::OtherAmdgpuElf { os_abi: 65 }),
        (&patched(18, &[62, 0]), Format::Elf { machine: 62 }),
        (&patched(18, &[190, 0]), Format::Cubin),
        (&compile(DATA_SOURCE, &["-c", "-emit-llvm"]), Format::LlvmBitcode),
        (&compile(DATA_SOURCE, &["-S", "-emit-llvm"]), Format::LlvmText),
        (b"\x03\x02\x23\x07\0\0", Format::SpirV),
        (b".version 8.0\r\n.target sm_80\r\n", Format::Ptx),
        (DATA_SOURCE.as_bytes(), Format::Text),
        (&[0; 100], Format::Unknown),
    ] {
        assert_eq!(identify(bytes), format);
        assert_eq!(CodeObject::parse(bytes).unwrap_err(), Error::Unsupported(format));
    }
}
