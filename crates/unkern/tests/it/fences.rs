//! How far fences and atomics reach. No run on one processor can show it, so these read the text.

use crate::unkern;
use crate::workshop::Workshop;

const SOURCE: &str = r#"
#define KERNEL(name, scope, atomics) kernel void name(global int *p) { \
    p[p[0]] = 1; \
    __builtin_amdgcn_s_barrier(); \
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope); \
    __opencl_atomic_fetch_add((global atomic_int *)p + 1, p[2], __ATOMIC_RELAXED, atomics); }
KERNEL(group, "workgroup", __OPENCL_MEMORY_SCOPE_WORK_GROUP)
KERNEL(device, "agent", __OPENCL_MEMORY_SCOPE_DEVICE)
KERNEL(host, "", __OPENCL_MEMORY_SCOPE_ALL_SVM_DEVICES)
"#;

fn source(file: &str, kernel: &str, language: &str) -> String {
    unkern(&["decompile", file, "--kernel", kernel, "--language", language]).success()
}

#[test]
fn machine_code_keeps_its_scopes() {
    let workshop = Workshop::new();
    // The code of the others is the same for the device and the system.
    let targets = [
        ("gfx900", 64, false, false),
        ("gfx1100", 32, false, false),
        ("gfx90a", 64, true, false),
        ("gfx942", 64, true, true),
        ("gfx1200", 32, true, true),
    ];
    for (arch, lanes, has_system_fence, has_system_atomics) in targets {
        let file = workshop.compile_for(SOURCE, arch, lanes, &["-O2", "-cl-std=CL2.0"]);
        for kernel in ["group", "device", "host"] {
            let [opencl, hip] = ["opencl", "hip"].map(|it| source(&file, kernel, it));
            let (count, is_host) = (usize::from(kernel != "group"), kernel == "host");
            let fence = if is_host && has_system_fence { "fence_system()" } else { "fence()" };
            assert_eq!(opencl.matches("__atomic_thread_fence").count(), count, "{arch}: {opencl}");
            assert_eq!(hip.matches(fence).count(), count, "{arch}: {hip}");
            let reaches_host = is_host && has_system_atomics;
            assert_eq!(hip.contains("atomicAdd_system"), reaches_host, "{arch}: {hip}");
            assert_eq!(opencl.contains("neither the host"), reaches_host, "{arch}: {opencl}");
        }
    }
}

#[test]
fn a_wait_for_stores_is_a_fence_and_one_for_loads_is_none() {
    const SOURCE: &str = "
        kernel void publish(global int *data, global atomic_int *flag) {
            data[get_global_id(0)] = 5;
            __opencl_atomic_store(flag, 1, __ATOMIC_RELEASE, __OPENCL_MEMORY_SCOPE_DEVICE);
        }
        kernel void unlock(global int *data, global atomic_int *flag, global int *out) {
            int seen = data[get_global_id(0)];
            __opencl_atomic_store(flag, 1, __ATOMIC_RELEASE, __OPENCL_MEMORY_SCOPE_DEVICE);
            out[get_global_id(0)] = seen;
        }
        kernel void copy(global int *p) {
            int i = get_global_id(0);
            p[i] = 5;
            p[i + 64] = p[2 * i];
        }";
    let workshop = Workshop::new();
    for (arch, lanes) in
        [("gfx700", 64), ("gfx900", 64), ("gfx942", 64), ("gfx1100", 32), ("gfx1200", 32)]
    {
        let file = workshop.compile_for(SOURCE, arch, lanes, &["-O2", "-cl-std=CL2.0"]);
        let publish = source(&file, "publish", "opencl");
        let (before, after) = publish.split_once("__atomic_thread_fence").expect(arch);
        assert!(before.contains("= 5") && after.contains("= 1"), "{arch}: {publish}");
        let unlock = source(&file, "unlock", "opencl");
        let (read, rest) = unlock.split_once("__atomic_thread_fence").expect(arch);
        assert!(read.contains("= arg0[") && rest.contains("= 1"), "{arch}: {unlock}");
        assert!(!after.contains("fence") && !source(&file, "copy", "opencl").contains("fence"));
    }
}

#[test]
fn an_ordered_atomic_of_llvm_ir_stands_between_fences() {
    let workshop = Workshop::new();
    let text = r#"target triple = "amdgcn-amd-amdhsa"
        define amdgpu_kernel void @lock(ptr addrspace(1) %p) {
          %old = atomicrmw xchg ptr addrspace(1) %p, i32 1 syncscope("agent") acq_rel
          %next = add i32 %old, 1
          store i32 %next, ptr addrspace(1) %p
          fence syncscope("workgroup-one-as") release
          ret void
        }"#;
    let file = workshop.write("lock.ll", text);
    let hip = source(&file, "lock", "hip");
    let calls =
        hip.split([' ', '(']).filter(|it| it.starts_with("__thread") || it.starts_with("atomic"));
    let expected = ["__threadfence", "atomicExch", "__threadfence", "__threadfence_block"];
    assert_eq!(Vec::from_iter(calls), expected, "{hip}");
    for language in ["opencl", "hip"] {
        let launch = ["--global", "1", "--arg", "[1] as int fill 7", "--language", language];
        let verdict = unkern(&[&["verify", &file], &launch[..]].concat()).success();
        assert!(verdict.starts_with("same "), "{verdict}");
    }
}
