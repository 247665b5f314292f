//! Inputs that nest without end. They print on a small stack, within the work that their size allows,
//! and as source that a compiler takes and that computes the right thing.

use unkern_ir::work;
use unkern_source::Source;

use crate::{compile_opencl, kernel, program, run_c};

/// Beyond every bound, and small enough to compile quickly.
const RUN: usize = 400;
/// Too large for any recursion, or for work that grows with the square.
const HUGE: usize = 20_000;

fn on_small_stack(print: impl FnOnce() -> Source + Send) -> Source {
    let limited = || work::limited(print).expect("the work is near linear");
    let thread = std::thread::Builder::new().stack_size(1 << 20);
    let source =
        std::thread::scope(|scope| thread.spawn_scoped(scope, limited).unwrap().join().unwrap());
    assert_eq!(source.gaps, [""; 0]);
    source
}

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

/// `body` gives the blocks of `int f(int n, int *p)` at some size. For each `n`, and with `p[i]` at `i`,
/// `f` must return what `model` does at the size [`RUN`]. Gives the text at the size [`HUGE`].
fn check(body: impl Fn(usize) -> String, model: impl Fn(i32) -> i32) -> String {
    let [small, huge] = [RUN, HUGE].map(|size| {
        let ir = format!(
            "func \"f\" -> (i32) aligned {{\nentry(%n: i32, %p: ptr<generic>):\n{}}}",
            body(size)
        );
        on_small_stack(|| program(&ir)).text()
    });
    let inputs = [0, 1, 2, 39, 41, 159, 161, 239, 241, 399, 400, 500];
    let calls = each(inputs.len(), |index| {
        format!(
            "for (int i = 0; i < 999; i++) p[i] = i; printf(\"%d\\n\", f({}, (void *)p));",
            inputs[index]
        )
    });
    let main = format!("int printf(const char *, ...);\nint main(void) {{ int p[999];\n{calls}}}");
    assert_eq!(run_c(&(small + &main)), each(inputs.len(), |it| model(inputs[it]).to_string()));
    huge
}

/// Leaves for `exit` if `n` is at most `p[index]`.
fn leave_if_reached(index: usize, exit: &str) -> String {
    format!(
        "%at{index}: ptr<generic> = ptr_index[4] %p, {index}_i64
        %item{index}: i32 = load %at{index}
        %stop{index}: bool = sle %n, %item{index}
        branch %stop{index}, {exit}, next{index}"
    )
}

#[test]
fn early_returns_stay_flat() {
    let step = |i| {
        format!("{}\nout{i}:\nreturn {i}_i32\nnext{i}:", leave_if_reached(i, &format!("out{i}")))
    };
    let text = check(|size| each(size, step) + "return -1_i32\n", |n| if n < 400 { n } else { -1 });
    assert!(!text.contains("goto") && !text.contains("else"));
}

#[test]
fn else_ifs_stay_one_chain() {
    let step = |i| format!("{}\nnext{i}:", leave_if_reached(i, &format!("end({i}_i32)")));
    let body = |size| each(size, step) + "jump end(-1_i32)\nend(%found: i32):\nreturn %found\n";
    let text = check(body, |n| if n < 400 { n } else { -1 });
    assert_eq!(text.matches("\n    } else if (").count(), HUGE - 1);
}

#[test]
fn switches_on_changing_subjects_nest_only_so_far() {
    let step = |i| {
        let subject = ["%n", "%m"][i / 3 % 2];
        format!(
            "%is{i}: bool = eq {subject}, {i}_i32\nbranch %is{i}, end({i}_i32), next{i}\nnext{i}:"
        )
    };
    let start = "%m: i32 = abs %n\n".to_owned();
    let body = |size| {
        start.clone() + &each(size, step) + "jump end(-1_i32)\nend(%found: i32):\nreturn %found\n"
    };
    assert!(check(body, |n| if n < 400 { n } else { -1 }).contains("switch (arg0)"));
}

#[test]
fn a_long_condition_is_cut() {
    let test = |i| {
        format!("%is{i}: bool = eq %n, {}_i32\nbranch %is{i}, end, next{i}\nnext{i}:", 2 * i + 1)
    };
    let body = |size| {
        each(size, test) + "store %p, 7_i32\njump end\nend:\n%got: i32 = load %p\nreturn %got\n"
    };
    check(body, |n| if n % 2 == 1 { 0 } else { 7 });
}

#[test]
fn deep_ifs_become_jumps() {
    let open = |i| {
        format!("{}\nnext{i}:\nstore %p, {}_i32", leave_if_reached(i, &format!("else{i}")), i + 1)
    };
    let close = |i| {
        let outer = if i == 0 { "end".to_owned() } else { format!("join{}", i - 1) };
        format!(
            "else{i}:\nstore %p, {}_i32\njump join{i}\njoin{i}:
            %old{i}: i32 = load %p\n%new{i}: i32 = add %old{i}, 1_i32\nstore %p, %new{i}\njump {outer}",
            1000 * i
        )
    };
    let body = |size| {
        format!(
            "{}jump join{}\n{}end:\n%got: i32 = load %p\nreturn %got\n",
            each(size, open),
            size - 1,
            each(size, close)
        )
    };
    check(body, |n| if n < 400 { 1001 * n + 1 } else { 800 });
}

#[test]
fn deep_loops_become_jumps() {
    // Each loop counts on from where the one inside it has stopped.
    let level = |i| {
        let outer = if i == 0 { "end".to_owned() } else { format!("latch{}", i - 1) };
        format!(
            "head{i}(%in{i}: i32):\njump head{}(%in{i})\nlatch{i}(%out{i}: i32):
            %more{i}: i32 = add %out{i}, 1_i32\n%again{i}: bool = slt %more{i}, %n
            branch %again{i}, head{i}(%more{i}), {outer}(%more{i})",
            i + 1
        )
    };
    let body = |size: usize| {
        let innermost = format!("head{size}(%last: i32):\njump latch{}(%last)", size - 1);
        format!(
            "jump head0(0_i32)\n{}{innermost}\nend(%total: i32):\nreturn %total\n",
            each(size, level)
        )
    };
    check(|size| body(size.min(2000)), |n| n.max(1) + 399);
}

#[test]
fn long_chains_of_steps_and_calls_get_variables() {
    let body = |size| {
        let step = |i| format!("%q{}: ptr<generic> = ptr_index[4] %q{i}, 1_i64", i + 1);
        let start = "%q0: ptr<generic> = ptr_index[4] %p, 1_i64";
        format!("{start}\n{}%got: i32 = load %q{size}\nreturn %got\n", each(size, step))
    };
    check(body, |_| 401);
    let body = |size| {
        let call = |i| format!("%v{}: i32 = call %more, %v{i}", i + 1);
        let more = "func \"more\" -> (i32) {\nentry(%x: i32):\n%y: i32 = add %x, 1_i32\nreturn %y";
        let start = "%more: i64 = function_address[\"more\"]\n%v0: i32 = call %more, %n";
        format!("{start}\n{}return %v{size}\n}}\n{more}\n", each(size, call))
    };
    check(body, |n| n + 401);
}

#[test]
fn many_values_stay_live_across_many_blocks() {
    // Each of them is updated under a test of its own, and all move on one place for the second pass.
    let body = |size: usize| {
        let list =
            |item: &dyn Fn(usize) -> String| (0..size).map(item).collect::<Vec<_>>().join(", ");
        let update = |i| {
            format!(
                "%low{i}: bool = slt %x{i}, %n\nbranch %low{i}, raise{i}, join{i}(%x{i})
                raise{i}:\n%y{i}: i32 = add %x{i}, 1_i32\njump join{i}(%y{i})\njoin{i}(%z{i}: i32):"
            )
        };
        format!(
            "jump head(true, {})\nhead(%first: bool, {}):\n{}branch %first, head(false, {}), end\nend:\nreturn %z1\n",
            list(&|i| format!("{i}_i32")),
            list(&|i| format!("%x{i}: i32")),
            each(size, update),
            list(&|i| format!("%z{}", if i < 3 { (i + 1) % 3 } else { i })),
        )
    };
    check(body, |n| n.clamp(2, 4));
}

#[test]
fn a_long_list_of_globals_is_declared_from_its_end() {
    let node =
        |i| format!("global \"n{i}\" constant size 8 align 8 {{\nlink 0 \"n{}\" 0\n}}", i + 1);
    let [small, _] = [RUN, HUGE / 4].map(|size| {
        let ir = format!(
            "{}global \"n{size}\" constant size 8 align 8 {{\n}}
            func \"k\" {{\nkernel group 256 local 0 private 0\nparam \"out\" \"ulong*\" size 8
            entry(%out: ptr<global>):\n%first: ptr<constant> = global_address[\"n0\"]
            %next: i64 = load %first\nstore %out, %next\nreturn\n}}",
            each(size, node)
        );
        on_small_stack(|| kernel(&ir))
    });
    compile_opencl(&small.text());
}
