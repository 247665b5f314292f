mod bad_input;
mod bundles;
mod kernels;
mod relocations;

use std::process::Command;

const SAXPY: &[u8] = include_bytes!("../../../../examples/saxpy.hsaco");
const PALETTE: &[u8] = include_bytes!("../../../../examples/palette.hsaco");
const REDUCTION: &[u8] = include_bytes!("../../../../examples/reduction.hsaco");

/// Data of each kind, reached directly, through the GOT and through a stored pointer.
const DATA_SOURCE: &str = r#"
__attribute__((visibility("default"))) __global int shared = 7;
__global int zeroed[4];
static __constant int table[4] = {11, 22, 33, 44};
__constant int *__global second = &table[1];
__kernel void zebra(__global int *out, int i) { *out = shared + zeroed[i] + table[i] + *second; }
__attribute__((reqd_work_group_size(8, 4, 2))) __kernel void aardvark(__global int *out) { *out = 1; }
"#;

fn compile(source: &str, options: &[&str]) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("in.cl"), source).unwrap();
    let status = Command::new("clang-19")
        .args(
            "in.cl -o out -O2 -cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib"
                .split(' '),
        )
        .args(options)
        .current_dir(&directory)
        .status()
        .expect("the tests need clang-19; scripts/test installs it");
    assert!(status.success());
    std::fs::read(directory.path().join("out")).unwrap()
}
