//! Times mutation and replay without the command line: `speed MODULE.spv...`.

use std::error::Error;
use std::time::Instant;

use unkern_mutate::{Context, Log, Options, kinds, mutate};
use unkern_spirv::Module;

const SEEDS: u64 = 3;

/// Seconds on the processor where Linux tells them, so that other programs do not count.
fn clock(epoch: Instant) -> f64 {
    // This brings the kernel's count up to date.
    std::thread::yield_now();
    let text = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanoseconds = text.split(' ').next().and_then(|it| it.parse::<f64>().ok());
    nanoseconds.map_or(epoch.elapsed().as_secs_f64(), |it| it / 1e9)
}

fn main() -> Result<(), Box<dyn Error>> {
    let epoch = Instant::now();
    let kinds: Vec<_> = kinds().collect();
    println!(
        "| Steps | Mutations a second | Slowest run | Replays a second |\n| ---: | ---: | ---: | ---: |"
    );
    for steps in [200, 2000, 20_000] {
        let (mut records, mut mutating, mut replaying, mut slowest) = (0.0, 0.0, 0.0, f64::MAX);
        for path in std::env::args().skip(1) {
            let donors = [Module::read(&std::fs::read(path)?)?];
            for seed in 0..SEEDS {
                let start = clock(epoch);
                let mut context = Context::new(donors[0].clone(), &[])?;
                let options = Options { seed, steps, kinds: &kinds, donors: &donors };
                let log = Log { records: mutate(&mut context, options), ..Log::default() };
                std::hint::black_box((context.to_bytes(), log.to_json()));
                let seconds = clock(epoch) - start;
                Context::new(donors[0].clone(), &[])?.replay(&log.records);
                replaying += clock(epoch) - start - seconds;
                mutating += seconds;
                records += log.records.len() as f64;
                slowest = slowest.min(log.records.len() as f64 / seconds);
            }
        }
        println!(
            "| {steps} | {:.0} | {slowest:.0} | {:.0} |",
            records / mutating,
            records / replaying
        );
    }
    Ok(())
}
