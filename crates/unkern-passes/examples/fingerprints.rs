//! Prints the fingerprints of library bodies, for `cargo xtask catalogue`.
//!
//! Standard input has a line for each kernel: a call such as `exp(-x)`, a constant exponent or `-`,
//! and the kernel's IR as a JSON string. Each line of the output has the call and the fingerprint,
//! or `#` and why there is none.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    for line in std::io::stdin().lines() {
        let line = line?;
        let [call, exponent, text] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err("a line needs three fields".into());
        };
        let mut module = unkern_ir::text::parse(&serde_json::from_str::<String>(text)?)?;
        match unkern_passes::fingerprint(&mut module, call, exponent.parse().ok()) {
            Ok(fingerprint) => println!("{call} {fingerprint:032x}"),
            Err(why) => println!("# {why}"),
        }
    }
    Ok(())
}
