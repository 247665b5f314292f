//! Lists the kernels of a file, and prints their source.

use unkern::{DecompileOptions, File, Selection};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bytes = std::fs::read(std::env::args_os().nth(1).ok_or("usage: decompile FILE")?)?;
    let file = File::open(&bytes)?;
    for unit in file.list(&Selection::default())? {
        let size = unit.resources().code_bytes.unwrap_or(0);
        println!("// {:?} for {:?}, {size} bytes of code", unit.name(), unit.arch());
        // One that fails says nothing about the next.
        match unit.decompile(&DecompileOptions::default()) {
            Ok(source) if source.gaps().is_empty() => println!("{}", source.text()),
            Ok(source) => eprintln!("partial: {:?}", source.gaps()),
            Err(error) => eprintln!("{:?}: {:?}", error.kind(), error.to_string()),
        }
    }
    Ok(())
}
