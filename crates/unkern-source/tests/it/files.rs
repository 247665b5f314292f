//! Several kernels in one file, and the addresses beside the lines.

use expect_test::expect;
use unkern_source::{Source, whole_file};

use crate::{compile_opencl, kernel};

/// A kernel that stores an item of a table into a field of a struct.
fn reader(name: &str, parameter: &str, bytes: &str) -> Source {
    kernel(&format!(
        r#"global "data" constant size 4 align 4 {{
            bytes "{bytes}"
        }}
        func "{name}" {{
            kernel group 256 local 0 private 0
            param "{parameter}" "Pair*" size 8
            struct size 4
            member 0 "copy" "uint"
        entry(%out: ptr<global>):
            %table: ptr<constant> = global_address["data"] @0x10
            %item: i32 = load %table @0x18
            store %out, %item @0x20
            return
        }}"#
    ))
}

#[test]
fn equal_items_stand_once_and_others_are_renamed_only_where_they_are_meant() {
    let sources =
        [reader("copy", "out", "01"), reader("copy", "table_2", "02"), reader("last", "out", "02")];
    let text = whole_file(&sources);
    expect![[r#"
        typedef struct {
            uint copy;
        } Pair;

        __constant uint table[1] = {1};

        __kernel void copy(__global Pair *out)
        {
            out[0].copy = table[0];
        }

        __constant uint table_3[1] = {2};

        __kernel void copy_2(__global Pair *table_2)
        {
            table_2[0].copy = table_3[0];
        }

        __kernel void last(__global Pair *out)
        {
            out[0].copy = table_3[0];
        }
    "#]]
    .assert_eq(&text);
    compile_opencl(&text);
}

#[test]
fn lines_know_their_instructions() {
    let mut source = reader("k", "out", "01");
    let (line, addresses) = source.lines().map(|it| (it.0, it.1.to_vec())).next().unwrap();
    assert_eq!(addresses, [0x10, 0x18, 0x20]);
    source.annotate();
    assert_eq!(source.lines().collect::<Vec<_>>(), [(line, &addresses[..])]);
    let wanted = format!("{:71} // 0x10 0x18 0x20", "    out[0].copy = table[0];");
    assert_eq!(source.text().lines().nth(line - 1).unwrap(), wanted);
}
