//! The library's inlined functions come back by name.

use crate::unkern;
use crate::workshop::Workshop;

#[test]
fn a_function_is_named_whatever_uses_its_result() {
    let names = ["tanh", "sinh", "asin", "atan", "cbrt", "log1p", "erf"];
    let kernels = names.map(|name| {
        format!(
            "__kernel void k_{name}(__global float *x, float a) {{
                x[get_global_id(0)] = {name}(x[get_global_id(0)] + a) * a;
            }}\n"
        )
    });
    let workshop = Workshop::new();
    let file =
        workshop.compile_for(&kernels.concat(), "gfx900", 64, &["-O2", "-cl-kernel-arg-info"]);
    let source = unkern(&["decompile", &file]).success();
    assert!(names.iter().all(|name| source.contains(&format!("a * {name}("))), "{source}");
    assert!(!source.contains("fma("), "{source}");
    assert!(unkern(&["verify", &file, "--kernel", "k_erf"]).success().starts_with("same "));
}
