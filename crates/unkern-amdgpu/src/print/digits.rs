//! Prints numbers. Going through `fmt` for them would take most of a disassembly's time.

pub fn decimal(number: i64, out: &mut String) {
    if number < 0 {
        out.push('-');
    }
    unsigned(number.unsigned_abs(), out);
}

#[inline]
pub fn unsigned(number: u64, out: &mut String) {
    if number >= 100 {
        leading(number / 100, out);
    }
    if number >= 10 {
        out.push(digit(number / 10 % 10));
    }
    out.push(digit(number % 10));
}

#[inline(never)]
fn leading(number: u64, out: &mut String) {
    unsigned(number, out);
}

pub fn hexadecimal(number: u64, out: &mut String) {
    out.push_str("0x");
    for place in (0..=number.max(1).ilog2() / 4).rev() {
        out.push(digit(number >> (4 * place)));
    }
}

/// Of the lowest four bits.
fn digit(number: u64) -> char {
    char::from(b"0123456789abcdef"[number as usize & 15] & 0x7f)
}
