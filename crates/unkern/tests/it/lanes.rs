//! Kernels that cross lanes give what plain arithmetic on their inputs says, and verify.

use crate::unkern;
use crate::workshop::Workshop;

const SOURCE: &str = include_str!("../samples/lanes.cl");

/// A lane's result, given the inputs of its wave.
type Model = fn(&[i32], usize) -> i32;

fn count(wave: &[i32], holds: impl Fn(i32) -> bool) -> i32 {
    wave.iter().filter(|&&x| holds(x)).count() as i32
}

const MODELS: [(&str, Model); 14] = [
    ("row_scan", |wave, lane| wave[lane & !15..=lane].iter().sum()),
    ("wave_scan", |wave, lane| wave[..=lane].iter().sum()),
    ("wave_sum", |wave, _| wave.iter().sum()),
    ("row_max", |wave, lane| *wave[lane & !15..][..16].iter().max().unwrap()),
    ("row_rotate", |wave, lane| wave[lane & !15 | ((lane + 13) % 16)]),
    ("idle_neighbour", |wave, lane| match wave[lane..(lane | 15) + 1] {
        [own, ..] if own % 2 == 0 => -1,
        [_, next, ..] if next % 2 == 1 => next,
        _ => 7,
    }),
    ("butterfly", |wave, lane| wave[lane & !31..][..32].iter().fold(0, |all, x| all ^ x)),
    ("gather", |wave, lane| wave[lane & 32 | (wave[lane] as usize % 32)]),
    ("scatter", |wave, lane| wave[lane & 32 | ((lane + 27) % 32)]),
    ("swizzle", |wave, lane| wave[lane ^ 6]),
    ("count_votes", |wave, _| count(wave, |x| x > 500)),
    ("rank", |wave, lane| count(&wave[..lane], |x| x & 2 != 0)),
    ("first_active", |wave, lane| {
        wave.iter().copied().find(|x| x % 3 == 0 && wave[lane] % 3 == 0).unwrap_or(0)
    }),
    ("survivors", |wave, lane| {
        (0..wave[lane] & 7).map(|round| count(wave, |x| x & 7 > round)).sum()
    }),
];

fn check(arch: &str, wave_size: u32) {
    let workshop = Workshop::new();
    let binary = workshop.compile_for(SOURCE, arch, wave_size, &["-O2", "-cl-kernel-arg-info"]);
    let inputs: Vec<i32> =
        (1..=256).map(|index: i32| (index * index * 37 + index * 101) % 997).collect();
    let file =
        workshop.write("in", inputs.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>());
    let launch = [
        "--global",
        "256",
        "--local",
        "128",
        "--arg",
        &format!("[] from {file}"),
        "--arg",
        "[256] fill -99",
    ];
    for (kernel, model) in MODELS {
        let printed =
            unkern(&[&["run", &binary, "--kernel", kernel, "--json"], &launch[..]].concat())
                .json_lines();
        let waves = inputs.chunks(wave_size as usize);
        let expected: Vec<i32> =
            waves.flat_map(|wave| (0..wave.len()).map(move |lane| model(wave, lane))).collect();
        assert_eq!(printed[0]["values"], serde_json::json!(expected), "{kernel}");
    }
    for how in [&["--json"][..], &["--json", "--passes"]] {
        let outcome = unkern(&[&["verify", &binary], how, &launch].concat());
        assert_eq!(outcome.status, 0, "{}", outcome.stdout);
        assert_eq!(outcome.json_lines().len(), MODELS.len());
    }
}

#[test]
fn wave64() {
    check("gfx900", 64);
}

#[test]
fn wave32() {
    check("gfx1100", 32);
}
