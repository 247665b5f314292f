//! Hexagon code through the commands. Inputs are built by clang and lld.

mod assumptions;
mod decompile;
mod helpers;
mod inputs;
mod running;

use std::process::Command;

use crate::workshop::Workshop;

/// Gives a program an entry, and Linux's calls as `linux(number, a, b, c)`.
const START: &str = r#"
static int linux(int number, int a, int b, int c) {
    register int r6 __asm__("r6") = number, r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c;
    __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
    return r0;
}
int main(void);
void _start(void) { for (;;) linux(94, main(), 0, 0); }
"#;

impl Workshop {
    /// Runs a command here, and gives what it prints.
    #[track_caller]
    pub fn output_of(&self, command: &str) -> String {
        let words: Vec<&str> = command.split_whitespace().collect();
        let output = Command::new(words[0]).args(&words[1..]).current_dir(self.path("")).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", words[0]));
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Compiles C, or assembles text that starts with a dot, to `code.o`.
    #[track_caller]
    pub fn object(&self, source: &str, options: &str) -> String {
        let name = if source.trim_start().starts_with('.') { "code.s" } else { "code.c" };
        self.write(name, source);
        self.tool(&format!("clang-19 --target=hexagon-unknown-elf -mv67 -G0 -w -ffreestanding -nostdlibinc {options} -c {name} -o code.o"));
        self.path("code.o")
    }

    #[track_caller]
    fn executable(&self, source: &str, options: &str) -> String {
        self.object(&format!("{START}{source}"), options);
        self.tool("ld.lld-19 -static code.o -o code.elf");
        self.path("code.elf")
    }

    /// The executable as a signed image: only program headers, the first two for the headers
    /// themselves and for their hash. Writes it whole as `image.mbn`, and split as `image.mdt`.
    fn firmware(&self) -> [String; 2] {
        let elf = self.read("code.elf");
        let word = |at: usize| u32::from_le_bytes(*elf[at..].first_chunk().unwrap());
        let headers = (0..usize::from(elf[44]))
            .map(|index| std::array::from_fn(|it| word(52 + 32 * index + 4 * it)));
        let loaded: Vec<[u32; 8]> = headers.filter(|it: &[u32; 8]| it[0] == 1).collect();
        let (size, hash) = (52 + 32 * (loaded.len() as u32 + 2), [0xc0; 64]);
        let mut segments = vec![
            [0, 0, 0, 0, size, 0, 7 << 24, 0],
            [1, 0x800, 0x9000, 0x9000, 64, 64, 2 << 24 | 5, 4],
        ];
        segments.extend(
            loaded.iter().map(|it| [1, it[1] + 0x1000, it[2], it[3], it[4], it[5], it[6], it[7]]),
        );
        let mut image = elf[..52].to_vec();
        image[32..36].fill(0);
        image[44] = segments.len() as u8;
        image[48..52].fill(0);
        image.extend(segments.iter().flatten().flat_map(|it| it.to_le_bytes()));
        let split = self.write("image.mdt", [&image[..], &hash].concat());
        image.resize(0x800, 0);
        image.extend(hash);
        image.resize(0x1000, 0);
        image.extend(&elf);
        for (index, segment) in segments.iter().enumerate().filter(|it| it.1[4] > 0) {
            self.write(
                &format!("image.b{index:02}"),
                &image[segment[1] as usize..][..segment[4] as usize],
            );
        }
        [self.write("image.mbn", image), split]
    }

    /// The address of a symbol of the executable.
    fn address_of(&self, symbol: &str) -> String {
        let symbols = self.output_of("llvm-nm-19 code.elf");
        format!("0x{}", &symbols.lines().find(|line| line[11..] == *symbol).unwrap()[..8])
    }
}
