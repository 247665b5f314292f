//! Runs `saxpy.hsaco` on numbers of this program's own, and checks its source on the same ones.

use unkern::{File, Launch, Selection, VerifyOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bytes = std::fs::read(std::env::args_os().nth(1).ok_or("usage: saxpy FILE")?)?;
    let file = File::open(&bytes)?;
    let units = file.list(&Selection::default().kernel("saxpy")?)?;
    let floats = |numbers: [f32; 4]| numbers.iter().flat_map(|it| it.to_le_bytes()).collect();
    let launch = Launch::default().global(&[4]).argument("4").argument("2");
    let launch = launch.bytes(floats([1.0, 2.0, 3.0, 4.0])).bytes(floats([0.5; 4]));

    for buffer in units[0].run(&launch)?.buffers.iter().filter(|buffer| buffer.is_changed) {
        let numbers = buffer.bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        println!("{} = {:?}", buffer.name, numbers.collect::<Vec<_>>());
    }
    println!("{}", units[0].verify(&VerifyOptions::default().launch(launch))?.verdict);
    Ok(())
}
