use crate::{example, unkern, unkern_with_stdin};

#[test]
fn errors_name_the_file_and_the_cause() {
    let saxpy = example("saxpy.hsaco");
    let mut unknown_processor = saxpy.clone();
    unknown_processor[48] = 0xfe;
    for command in ["list", "disasm"] {
        let piped = |bytes| unkern_with_stdin(&[command, "-"], bytes);
        piped(&[]).fails(1, "error: standard input: the file is empty\n");
        piped(&saxpy[..1000])
            .fails(1, "error: standard input: section table: the file is truncated");
        piped(&unknown_processor).fails(1, "ELF header: processor number 0xfe");
        piped(b"\x1f\x8b\x08").fails(1, " help: unpack it first\n");
        unkern(&[command, "examples/saxpy.cl"])
            .fails(1, "error: examples/saxpy.cl: this is plain text");
        unkern(&[command, "missing"]).fails(1, "error: missing: cannot read: ");
        unkern(&[command, "examples"]).fails(1, "error: examples: cannot read: ");
    }
}

#[test]
fn names_put_no_control_codes_on_the_terminal() {
    let mut bytes = example("saxpy.hsaco");
    while let Some(at) = bytes.windows(5).position(|window| window == b"saxpy") {
        bytes[at..at + 5].copy_from_slice("\x1b[\u{9b}Z".as_bytes());
    }
    for arguments in [
        &["list", "-"][..],
        &["list", "-", "--json"],
        &["disasm", "-"],
        &["list", "-", "--kernel", "x"],
    ] {
        let outcome = unkern_with_stdin(arguments, &bytes);
        let text = outcome.stdout + &outcome.stderr;
        assert!(text.contains('Z') && !text.contains(['\x1b', '\u{9b}']), "{text:?}");
    }
}
