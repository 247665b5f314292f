//! Decompiles a kernel and reports on it, mutates a shader and shrinks the result, and tests a program
//! for power failures. It writes `report.html` and `small.spv` into a folder.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use unkern::mutate::{self, Original};
use unkern::power::{System, effect};
use unkern::{DecompileOptions, File, Report, ReportOptions, Selection};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [kernels, shader, program, folder] = &paths[..] else {
        return Err("usage: tour KERNELS SHADER.spv PROGRAM.ll FOLDER".into());
    };
    decompile_and_report(&fs::read(kernels)?, folder)?;
    mutate_and_shrink(&fs::read(shader)?, folder)?;
    test_power(&fs::read(program)?)
}

fn decompile_and_report(bytes: &[u8], folder: &Path) -> Result<(), Box<dyn Error>> {
    let file = File::open(bytes)?;
    let units = file.list(&Selection::default())?;
    let sources = unkern::in_parallel(&units, |unit| unit.decompile(&DecompileOptions::default()))?;
    for (unit, source) in units.iter().zip(sources) {
        println!("{:?} has {} gaps", unit.name(), source?.gaps().len());
    }
    let report = Report::new(&units, &ReportOptions::default())?;
    Ok(report.write("A tour", &mut fs::File::create(folder.join("report.html"))?)?)
}

fn mutate_and_shrink(bytes: &[u8], folder: &Path) -> Result<(), Box<dyn Error>> {
    let original = Original::read(bytes)?;
    let variant = original.mutate(&mutate::Options::default().seed(1).steps(40))?;
    // A real test would give the candidate to a driver.
    let has_grown = |candidate: &[u8]| Ok::<_, Box<dyn Error>>(candidate.len() > bytes.len());
    let save = |best: &mutate::Variant| Ok(fs::write(folder.join("small.spv"), &best.bytes)?);
    let small = original.shrink(&variant.log, has_grown, save)?.ok_or("nothing to shrink")?;
    println!("{} records shrink to {}", variant.log.kinds().len(), small.log.kinds().len());
    Ok(())
}

fn test_power(bytes: &[u8]) -> Result<(), Box<dyn Error>> {
    let mut system = System::default();
    system.nvm = Some("globals".to_owned());
    system.input = vec!["read_pulses=3,4,5".to_owned()];
    for finding in File::open(bytes)?.power(&system)?.report.findings {
        println!("{} of {:?}: {}", finding.kind.name(), finding.object, effect(&finding));
    }
    Ok(())
}
