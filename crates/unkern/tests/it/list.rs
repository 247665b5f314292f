use serde_json::json;

use crate::{example, unkern, unkern_with_stdin};

#[test]
fn table_shows_the_signature() {
    let table = unkern(&["list", "examples/saxpy.hsaco"]).success();
    assert!(table.starts_with("gfx900, code object v4, 1 kernel\n"), "{table}");
    assert!(
        table.ends_with("saxpy(int n, float alpha, global const float* x, global float* y)\n"),
        "{table}"
    );
    assert_eq!(unkern_with_stdin(&["list", "-"], &example("saxpy.hsaco")).success(), table);
}

#[test]
fn json_has_one_object_for_each_kernel() {
    let lines = unkern(&[
        "list",
        "examples/reduction.hsaco",
        "--json",
        "--kernel",
        "red*",
        "--arch",
        "gfx1100",
    ])
    .json_lines();
    let [kernel] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!(
        [&kernel["name"], &kernel["arch"], &kernel["wave_size"]],
        [&json!("reduce_sum"), &json!("gfx1100"), &json!(32)]
    );
    assert_eq!(kernel["arguments"].as_array().unwrap().len(), 4);
    assert_eq!(
        kernel["arguments"][2],
        json!({"name": "scratch", "type": "float*", "kind": "dynamic_shared_pointer", "address_space": "local",
               "qualifiers": [], "offset": 16, "size": 4})
    );
}

#[test]
fn a_failed_selection_says_what_there_is() {
    let list = |option, value| unkern(&["list", "examples/saxpy.hsaco", option, value]);
    list("--kernel", "gemm*").fails(1, "no kernel matches `gemm*`\n help: the kernels are saxpy\n");
    list("--arch", "gfx1030").fails(1, "there is no code for gfx1030; the file holds gfx900\n");
    list("--arch", "sm_80").fails(2, "gfx900");
}
