//! Functions that a kernel calls stay functions, unless the code forces them inline.

use crate::workshop::Workshop;
use crate::{ROOT, unkern};

fn sample() -> String {
    std::fs::read_to_string(format!("{ROOT}/crates/unkern/tests/samples/callees.cl")).unwrap()
}

fn definitions(text: &str, name: &str) -> usize {
    let is_head = |line: &&str| line.starts_with("static ") && !line.ends_with(';');
    text.lines().filter(is_head).filter(|line| line.contains(&format!(" {name}("))).count()
}

#[track_caller]
fn assert_same(arguments: &[&str]) {
    let verdicts = unkern(&[&["verify"], arguments].concat()).success();
    let mut lines = verdicts.lines().filter(|line| !line.starts_with(' '));
    assert!(!verdicts.is_empty() && lines.all(|line| line.starts_with("same ")), "{verdicts}");
}

#[test]
fn callees_from_machine_code_get_signatures_or_are_inlined() {
    let workshop = Workshop::new();
    for (arch, wave_size) in [("gfx900", 64), ("gfx1100", 32)] {
        let binary =
            workshop.compile_for(&sample(), arch, wave_size, &["-O2", "-cl-kernel-arg-info"]);
        let text = unkern(&["decompile", &binary]).success();
        let kept = "scramble poly spread sum put cross4 make eat viaptr fill pick divmod where outer \
            look lookin wavey fib odd even total small count choose bump chain apply";
        for name in kept.split_whitespace() {
            assert_eq!(definitions(&text, name), 1, "{name} on {arch}: {text}");
        }
        for name in ["ownarray", "ownbytes", "many", "swap", "stash", "fetch", "first"] {
            assert_eq!(definitions(&text, name), 0, "{name} on {arch}: {text}");
        }
        for part in [
            "static float poly(float arg0, float arg1, ",
            "static float sum(__global const float *arg0, ",
            " lookin(__constant int *arg0, ",
            "static float4 cross4(",
            "static double spread(double arg0, ",
            "sin(arg0)",
            "get_group_id(0)",
        ] {
            assert!(text.contains(part), "{part} on {arch}: {text}");
        }
        assert_same(&[&binary]);
    }
}

#[test]
fn unoptimised_callees_keep_their_frames_to_themselves() {
    let workshop = Workshop::new();
    let binary = workshop.compile_for(&sample(), "gfx1030", 32, &["-O0", "-cl-kernel-arg-info"]);
    let kernels = ["divergent", "ids", "locals", "stackargs", "library", "mutual"];
    let chosen = [&[&*binary][..], &kernels.map(|it| ["--kernel", it]).concat()].concat();
    let text = unkern(&[&["decompile"], &chosen[..]].concat()).success();
    for (name, count) in [("scramble", 1), ("where", 1), ("neighbour", 1), ("even", 1), ("many", 0)]
    {
        assert_eq!(definitions(&text, name), count, "{name}: {text}");
    }
    assert!(text.contains("sin(arg0)") && !text.contains("stack["), "{text}");
    assert_same(&chosen);
}

#[test]
fn typed_callees_keep_their_signatures() {
    let workshop = Workshop::new();
    workshop.write("in.cl", sample());
    workshop.tool(
        "clang-19 -target spir64 -cl-std=CL1.2 -cl-kernel-arg-info -O0 -w -S -emit-llvm in.cl",
    );
    let text = unkern(&["decompile", &workshop.path("in.ll")]).success();
    for name in ["ownarray", "many", "swap", "fetch", "where", "fib", "odd"] {
        assert_eq!(definitions(&text, name), 1, "{name}: {text}");
    }
    assert_same(&[&workshop.path("in.ll")]);
}

#[test]
fn recursion_is_a_requirement_and_survives_each_stage_as_text() {
    let workshop = Workshop::new();
    let binary = workshop.compile(&sample());
    let record = |kernel| {
        unkern(&["decompile", &binary, "--kernel", kernel, "--json"]).json_lines().remove(0)
    };
    let asks = |kernel| record(kernel)["flags"].to_string().contains("norecurse");
    assert_eq!(["recursive", "mutual", "divergent"].map(asks), [true, true, false]);
    for kernel in ["mutual", "ids", "privates"] {
        assert_same(&[&binary, "--kernel", kernel, "--passes"]);
        let expected = unkern(&["decompile", &binary, "--kernel", kernel]).success();
        for stage in ["lift", "spills", "values", "elements"] {
            let text = unkern(&["lift", &binary, "--kernel", kernel, "--after", stage]).stdout;
            assert_eq!(
                unkern(&["decompile", &workshop.write("k.ir", text)]).success(),
                expected,
                "{stage}"
            );
        }
    }
}

#[test]
fn hip_callees_are_demangled_and_get_the_spaces_of_their_pointers() {
    let workshop = Workshop::new();
    let source = "#define FAR __attribute__((device, noinline))
        namespace geo { struct V { float x, y; FAR float norm() const { return x * x + y * y; } }; }
        FAR void add(float *to, float x) { *to += x; }
        FAR void either(float *to, float x) { *to -= x; }
        extern \"C\" __attribute__((global)) void one_space(float *out) {
            geo::V v{out[64], 2}; add(&v.x, 1); add(&v.y, v.x); add(&v.y, 3); out[__builtin_amdgcn_workitem_id_x()] = v.norm();
        }
        extern \"C\" __attribute__((global)) void two_spaces(float *out) {
            float own = 1; either(&own, 3); either(out + __builtin_amdgcn_workitem_id_x(), own);
        }
        FAR void halve(float *at) { *at *= 0.5f; }
        extern \"C\" __attribute__((global)) void passed_on(float *out) { halve(out + __builtin_amdgcn_workitem_id_x()); }";
    workshop.write("in.hip", source);
    workshop.tool("clang-19 -nogpuinc -nogpulib --cuda-device-only --no-gpu-bundle-output --offload-arch=gfx90a -O2 -mllvm -disable-promote-alloca-to-lds in.hip -o in.co");
    let text = unkern(&["decompile", &workshop.path("in.co")]).success();
    assert_eq!(["norm", "add", "either"].map(|it| definitions(&text, it)), [1, 1, 0], "{text}");
    assert!(
        text.contains("// Declared as geo::V::norm().")
            && text.contains("passed_on(__global float *"),
        "{text}"
    );
    assert_same(&[&workshop.path("in.co")]);
}

#[test]
fn a_long_chain_of_calls_stays_a_chain() {
    let link = |at| {
        format!(
            "__attribute__((noinline)) uint f{at}(uint x) {{ return f{}(x * 3) ^ f{0}(x); }}\n",
            at - 1
        )
    };
    let chain = String::from_iter((1..=40).map(link));
    let source = format!(
        "uint f0(uint x) {{ return x + 1; }}\n{chain} kernel void k(global uint *o) {{ *o = f40(*o); }}"
    );
    let text = unkern(&["decompile", &Workshop::new().compile(&source)]).success();
    assert!((1..=40).all(|at| definitions(&text, &format!("f{at}")) == 1), "{text}");
}

#[test]
fn a_callee_that_breaks_the_convention_is_inlined() {
    let cases = [
        ("", 1),
        // It leaves lanes idle, or writes to those that were.
        ("v_cmpx_gt_u32 vcc, 9, v0", 0),
        ("s_or_saveexec_b64 s[6:7], -1\n v_mov_b32 v0, 5\n s_mov_b64 exec, s[6:7]", 0),
    ];
    for (code, count) in cases {
        let source = format!(
            "__attribute__((noinline)) uint odd(uint x) {{ __asm__ volatile({code:?} : \"+{{v0}}\"(x) :: \"vcc\", \"s6\", \"s7\"); return x + 1; }}
            kernel void k(global uint *o) {{ size_t i = get_global_id(0); uint x = o[i]; if (x & 1) x = odd(x); o[i] = x; }}"
        );
        let workshop = Workshop::new();
        let binary = workshop.compile(&source);
        assert_eq!(definitions(&unkern(&["decompile", &binary]).success(), "odd"), count, "{code}");
        assert_same(&[&binary]);
    }
}

#[test]
fn a_private_pointer_keeps_its_space_and_is_not_null() {
    let source = "typedef struct { private int *place; int step; } Job;
        __attribute__((noinline)) void add(private Job *job) { *job->place += job->step; }
        __attribute__((noinline)) int get(private int *place) { return place ? *place : 50; }
        kernel void k(global int *out, int n) {
            int own = out[0]; Job job = {&own, n};
            add(&job); out[0] = get(&own) + get(n > 9 ? &own : 0);
        }";
    let workshop = Workshop::new();
    workshop.write("in.cl", source);
    workshop.tool("clang-19 -target spir64 -cl-std=CL1.2 -O2 -S -emit-llvm in.cl -o k.ll");
    let text = unkern(&["decompile", &workshop.path("k.ll")]).success();
    workshop.write("out.cl", &text);
    workshop.tool("clang-19 -target amdgcn-amd-amdhsa -mcpu=gfx900 -cl-std=CL2.0 -O2 -w -nogpulib out.cl -o k.hsaco");
    for file in ["k.ll", "k.hsaco"].map(|it| workshop.path(it)) {
        let run = unkern(&["run", &file, "--global", "1", "--arg", "[] values 1", "--arg", "2"]);
        assert!(run.success().ends_with(": 53\n"), "{file}: {text}");
    }
}

#[test]
fn a_generic_pointer_may_lead_into_any_space() {
    let head = "kernel void k(global int *out, int n) {
        local int tile[64]; int own[4] = {5, 6, 7, n}, l = get_local_id(0); tile[l] = 10 * l;";
    let workshop = Workshop::new();
    for (body, expected) in [
        (
            "volatile int *p = l & 1 ? (int *)(tile + l) : (int *)(own + l); out[l] = *p;",
            "5 10 7 30",
        ),
        (
            "volatile int *p = l == 0 ? (int *)own : l == 1 ? (int *)tile : (int *)out;
            p[l] += n; out[l] = p[l] + own[0] + tile[l];",
            "16 31 29 39",
        ),
        (
            "volatile int *p = own + 1; int sum = 0;
            for (int i = 0; i < n; i++) { sum += *p; p = i < l ? (int *)(tile + l) : (int *)own; }
            out[l] = sum;",
            "16 21 46 66",
        ),
        (
            "volatile int *p = (l & 1 ? (int *)tile : (int *)out + 3) - 1; int sum = 0, i = 0;
            do { p += l & 1 ? out[0] : i == 0; sum += *p; } while (++i < n);
            barrier(CLK_GLOBAL_MEM_FENCE); out[l] = sum;",
            "3 30 3 30",
        ),
    ] {
        for (gpu, lanes) in [("gfx900", 64), ("gfx1100", 32)] {
            let flags = ["-O2", "-Xclang", "-cl-std=CL2.0"];
            let binary = workshop.compile_for(&format!("{head} {body} }}"), gpu, lanes, &flags);
            let launch = [&*binary, "--global", "4", "--arg", "[4] as int fill 1", "--arg", "3"];
            let printed = unkern(&[&["run"], &launch[..]].concat()).success();
            assert!(printed.ends_with(&format!(": {expected}\n")), "{body}: {printed}");
            assert!(unkern(&[&["verify"], &launch[..]].concat()).success().starts_with("same"));
        }
    }
}

#[test]
fn a_flag_stays_volatile_in_a_loop_that_writes_or_counts() {
    for wait in [
        "while (!*flag) flag[1 + get_local_id(0)] = 1;",
        "while (!*flag) atomic_inc(flag + 1);",
        "for (int seen = 0; seen < 3;) seen += *flag != 0;",
    ] {
        let source = format!(
            "#define atomic_inc(p) __atomic_fetch_add(p, 1, 0)
            kernel void k(global int *out, volatile local int *flag) {{
                if (get_local_id(0) == 64) *flag = 7; else {{ {wait} }}
                out[get_local_id(0)] = 1;
            }}"
        );
        let workshop = Workshop::new();
        let binary = workshop.compile_for(&source, "gfx900", 64, &["-O2"]);
        workshop.write("out.cl", unkern(&["decompile", &binary]).success());
        let ir = workshop
            .output_of("clang-19 -target spir64 -cl-std=CL2.0 -O2 -w -S -emit-llvm out.cl -o -");
        assert!(ir.contains("load volatile"), "{wait}\n{ir}");
    }
}

#[test]
fn a_flag_that_is_polled_stays_volatile_also_in_a_callee() {
    for attribute in ["noinline", "always_inline"] {
        let source = format!(
            "__attribute__(({attribute})) int look(volatile local int *flag) {{ return *flag; }}
            kernel void k(global int *out, volatile local int *flag) {{
                if (get_local_id(0) == 64) *flag = 7; else while (!look(flag));
                out[get_local_id(0)] = 1;
            }}"
        );
        let workshop = Workshop::new();
        let binary = workshop.compile_for(&source, "gfx900", 64, &["-O2"]);
        let text = unkern(&["decompile", &binary]).success();
        assert!(text.contains("volatile"), "{text}");
    }
}

#[test]
fn a_difference_of_global_pointers_may_index_a_private_array() {
    let source = "
        __attribute__((noinline)) void put(char *p, char *from, char *to) { p[to - from] = 9; }
        kernel void k(global char *s, int n) {
            char own[8] = {1, 1, 1, 1, 1, 1, 1, 1};
            global char *end = s;
            while (*end) end++;
            put(n > 1 ? (char *)own : (char *)s, end, s + 5);
            s[0] = own[2];
        }";
    let workshop = Workshop::new();
    let binary = workshop.compile_for(source, "gfx900", 64, &["-O2", "-cl-std=CL2.0"]);
    let arguments = ["--global", "1", "--arg", "[] as char values 10 20 30 0", "--arg", "int:3"];
    let verdict = unkern(&[&["verify", &binary], &arguments[..]].concat()).success();
    assert!(verdict.starts_with("same "), "{verdict}");
}
