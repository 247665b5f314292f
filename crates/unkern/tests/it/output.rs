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
