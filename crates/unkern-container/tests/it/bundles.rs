use std::collections::BTreeMap;
use std::io::Write;

use unkern_container::{CodeObject, Directory};

use crate::{REDUCTION, SAXPY};

const MEMBERS: [(&str, &[u8]); 3] = [
    ("host-x86_64-unknown-linux-gnu-", &[]),
    ("hipv4-amdgcn-amd-amdhsa--gfx900:xnack-", SAXPY),
    ("hipv4-amdgcn-amd-amdhsa--gfx1100", REDUCTION),
];

fn bundle() -> Vec<u8> {
    let mut bytes = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &3_u64.to_le_bytes()].concat();
    let mut offset = bytes.len() + MEMBERS.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, content) in MEMBERS {
        bytes
            .extend([offset, content.len(), id.len()].map(|it| (it as u64).to_le_bytes()).concat());
        bytes.extend(id.bytes());
        offset += content.len();
    }
    bytes.extend(MEMBERS.map(|(_, content)| content).concat());
    bytes
}

fn compressed(version: u8, is_zstd: bool) -> Vec<u8> {
    let plain = bundle();
    let stream = if is_zstd {
        ruzstd::encoding::compress_to_vec(&plain[..], ruzstd::encoding::CompressionLevel::Fastest)
    } else {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&plain).unwrap();
        encoder.finish().unwrap()
    };
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        2 => [stream.len() + 24, plain.len()].map(|it| (it as u32).to_le_bytes()).concat(),
        _ => [stream.len() + 32, plain.len()].map(|it| (it as u64).to_le_bytes()).concat(),
    };
    [&b"CCOB"[..], &[version, 0, is_zstd.into(), 0], &sizes, &[0; 8], &stream].concat()
}

#[test]
fn bundles_of_every_form_follow_one_another() {
    let forms = (1..=3).flat_map(|version| [compressed(version, false), compressed(version, true)]);
    let file = forms.chain([bundle()]).collect::<Vec<_>>().join(&[0; 5][..]);
    let directory = Directory::read(&file).unwrap();
    assert_eq!(directory.count(), 14);
    for (index, (id, content)) in (0..14).zip(MEMBERS[1..].iter().cycle()) {
        assert_eq!(directory.target_id(index), id.split("--").nth(1));
        assert!(directory.bytes(&file, index).unwrap() == *content, "{index}");
    }
}

fn kpack() -> Vec<u8> {
    #[derive(serde::Serialize)]
    struct Contents<T> {
        compression_scheme: &'static str,
        zstd_offset: u64,
        toc: T,
    }
    let (mut frames, mut builds) = (2_u32.to_le_bytes().to_vec(), BTreeMap::new());
    for (ordinal, (arch, code)) in
        [("gfx900", SAXPY), ("gfx1100", REDUCTION)].into_iter().enumerate()
    {
        let frame =
            ruzstd::encoding::compress_to_vec(code, ruzstd::encoding::CompressionLevel::Fastest);
        frames.extend([&(frame.len() as u32).to_le_bytes()[..], &frame].concat());
        builds.insert(arch, BTreeMap::from([("ordinal", ordinal), ("original_size", code.len())]));
    }
    let toc = BTreeMap::from([("lib/a.so#0", builds)]);
    let contents = Contents { compression_scheme: "zstd-per-kernel", zstd_offset: 16, toc };
    let (end, contents) = (16 + frames.len() as u64, rmp_serde::to_vec_named(&contents).unwrap());
    [&b"KPAK\x01\0\0\0"[..], &end.to_le_bytes(), &frames, &contents].concat()
}

#[test]
fn each_frame_of_a_kpack_archive_is_a_code_object() {
    let file = kpack();
    let directory = Directory::read(&file).unwrap();
    let read =
        |index| (directory.target_id(index).unwrap(), directory.bytes(&file, index).unwrap());
    assert!(
        Vec::from_iter((0..directory.count()).map(read))
            == [("gfx900", SAXPY), ("gfx1100", REDUCTION)]
    );
    for length in (4..file.len()).step_by(13) {
        assert!(kernel_count(&file[..length]).unwrap_err().to_string().contains("kpack archive"));
    }
}

fn kernel_count(file: &[u8]) -> Result<usize, unkern_container::Error> {
    let directory = Directory::read(file)?;
    let count = |index| Ok(CodeObject::parse(directory.bytes(file, index)?)?.kernels.len());
    (0..directory.count()).map(count).sum()
}

#[test]
fn a_truncated_bundle_is_refused() {
    for file in [bundle(), compressed(2, true), compressed(3, false)] {
        assert_eq!(kernel_count(&file), Ok(2));
        for length in (24..file.len()).step_by(37) {
            let error = kernel_count(&file[..length]).unwrap_err().to_string();
            assert!(error.starts_with("bundle at 0x0: ") && error.contains("truncated"), "{error}");
        }
    }
}

#[test]
fn bundles_share_one_limit_on_what_they_unpack_to() {
    let mut large = compressed(2, true);
    large[12..16].copy_from_slice(&(600_u32 << 20).to_le_bytes());
    assert_eq!(kernel_count(&large), Ok(2));
    let error = Directory::read(&large.repeat(2)).unwrap_err().to_string();
    assert!(error.contains("more than the limit, 1 GiB and 1000 times its size"), "{error}");
}

#[test]
fn a_damaged_header_is_refused_or_harmless() {
    let drivers: [&[u8]; 2] = [
        include_bytes!("../../../../corpus/formats/pick.amdcl2.bin"),
        include_bytes!("../../../../corpus/formats/halvings.rocm.bin"),
    ];
    for original in [&bundle(), &compressed(1, true), &compressed(3, true), &kpack()]
        .map(Vec::as_slice)
        .into_iter()
        .chain(drivers)
    {
        let places = (0..200).chain((200..original.len()).step_by(11));
        let is_refused = |&at: &usize| {
            let mut file = original.to_vec();
            file[at] ^= 0x81;
            kernel_count(&file).is_err()
        };
        assert!(places.filter(is_refused).count() > 10);
    }
}
