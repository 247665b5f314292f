use std::fs;

use crate::{command, example, unkern};

#[test]
fn a_file_is_replaced_only_by_a_whole_result() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("out");
    let name = path.to_str().unwrap();
    fs::write(&path, "old").unwrap();
    unkern(&["list", "examples/saxpy.cl", "-o", name]).fails(1, "plain text");
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(unkern(&["list", "examples/saxpy.hsaco", "-o", name]).success(), "");
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        unkern(&["list", "examples/saxpy.hsaco"]).success()
    );
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn the_input_is_never_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let [input, alias] =
        ["in", "./in"].map(|name| directory.path().join(name).to_str().unwrap().to_owned());
    fs::write(&input, example("saxpy.hsaco")).unwrap();
    unkern(&["disasm", &input, "-o", &alias]).fails(2, "would overwrite the input");
    assert_eq!(fs::read(&input).unwrap(), example("saxpy.hsaco"));
}

#[test]
#[cfg(target_os = "linux")]
fn devices_are_written_in_place() {
    let list = |output| unkern(&["list", "examples/saxpy.hsaco", "-o", output]);
    assert_eq!(list("/dev/null").success(), "");
    assert!(list("/dev/stdout").success().contains("saxpy"));
    list("/dev/full").fails(1, "error: /dev/full: cannot write: ");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&["disasm", "examples/saxpy.hsaco"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn no_other_input_is_overwritten_either() {
    let workshop = crate::workshop::Workshop::new();
    let file = workshop.write("in", example("saxpy.cl"));
    for [command, option] in [["run", "--launch"], ["verify", "--source"]] {
        let arguments = [command, "examples/saxpy.hsaco", option, &file, "-o", &file];
        unkern(&arguments).fails(2, "would overwrite the input");
    }
    assert_eq!(workshop.read("in"), example("saxpy.cl"));
}

#[test]
#[cfg(target_os = "linux")]
fn colour_follows_the_terminal_and_no_color() {
    let on_terminal = |line: &str| {
        let line = line.replace("unkern", env!("CARGO_BIN_EXE_unkern"));
        let mut script = std::process::Command::new("script");
        script.args(["-qc", &line, "/dev/null"]).current_dir(crate::ROOT).env("TERM", "xterm");
        let output = script.env_remove("NO_COLOR").env_remove("CLICOLOR").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(on_terminal("unkern list missing").starts_with("\x1b[1m\x1b[31merror\x1b[0m: missing"));
    assert!(on_terminal("NO_COLOR=1 unkern list missing").starts_with("error: missing"));
    assert!(on_terminal("unkern list missing 2>&1 | cat").starts_with("error: missing"));
    assert!(on_terminal("unkern report examples/saxpy.hsaco").contains("name a file with -o"));
}
