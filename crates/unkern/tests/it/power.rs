//! `unkern power` and the failures of `unkern run`, at the edges of the model. The power scoreboard
//! has a case for each kind of finding.

use serde_json::{Value, json};

use crate::workshop::Workshop;
use crate::{Outcome, ROOT, unkern};

/// All in one line, so that a case's own lines count from one.
const DECLARATIONS: &str = "void checkpoint(void), act(int), free(void *), *malloc(unsigned long), *realloc(void *, unsigned long), \
    unkern_fail_if(int), unkern_log(const char *, int), unkern_set_input(const char *, int), *memmove(void *, const void *, unsigned long); \
    int sense(void), unkern_failures(void), printf(const char *, ...); ";

struct Case(Workshop);

impl Case {
    fn new(source: &str) -> Self {
        Self::built(source, "")
    }

    fn built(source: &str, flags: &str) -> Self {
        let workshop = Workshop::new();
        workshop.emit(&format!("{DECLARATIONS}{source}"), format!("clang-19 -g {flags}").trim());
        Self(workshop)
    }

    fn command(&self, name: &str, options: &str) -> Outcome {
        let ir = self.0.path("case.ll");
        unkern(&[name, &ir].into_iter().chain(options.split_whitespace()).collect::<Vec<_>>())
    }

    fn report(&self, options: &str) -> Value {
        let outcome = self.command("power", &format!("{options} --json"));
        serde_json::from_str(&outcome.stdout).expect(&outcome.stderr)
    }

    fn log(&self, options: &str) -> Value {
        let outcome =
            self.command("run", &format!("{options} --power-log {}", self.0.path("log.json")));
        let log = std::fs::read(self.0.path("log.json")).expect(&outcome.stderr);
        std::fs::remove_file(self.0.path("log.json")).unwrap();
        serde_json::from_slice(&log).unwrap()
    }

    /// Each finding in brief, once `run` has confirmed what it says of its schedule.
    fn findings(&self, options: &str) -> Vec<String> {
        let report = self.report(options);
        let brief = |finding: &Value| {
            if let (Some(changed), Some(schedule)) =
                (finding["changed"].as_bool(), finding["fail_at"].as_str())
            {
                assert_eq!(
                    self.log(&format!("{options} --fail-at {schedule}"))["result"]
                        != report["reference"],
                    changed
                );
            }
            let accesses = finding["accesses"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!(" {}@{}", it["op"], it["line"]));
            format!(
                "{} {} {}{}",
                finding["kind"],
                finding["object"],
                finding["changed"],
                accesses.collect::<String>()
            )
            .replace('"', "")
        };
        report["findings"].as_array().unwrap().iter().map(brief).collect()
    }
}

const NONE: [&str; 0] = [];

#[test]
fn a_step_is_one_instruction_and_a_window_ends_in_its_checkpoint() {
    // alloca, store | call || load, add, store, call || load, ret
    let case = Case::new("int n; int main(void) { checkpoint(); n++; checkpoint(); return n; }");
    let report = case.report("--nvm globals");
    assert_eq!(
        [&report["steps"], &report["longest_window"], &report["findings"][0]["fail_at"]],
        [&json!(9), &json!(4), &json!("6")]
    );
    assert_eq!(case.findings("--budget 4"), NONE);
    assert_eq!(case.findings("--budget 3"), ["no-progress main null checkpoint@1"]);
    let statuses = ["3", "5", "6", "7", "6,9", "9"]
        .map(|steps| case.command("run", &format!("--nvm globals --fail-at {steps}")).status);
    assert_eq!(statuses, [1, 1, 2, 1, 3, 1]);
    assert_eq!(case.report("--nvm globals --dynamic --depth 3")["findings"][0]["fail_at"], "4:6");
    assert_eq!(case.findings("--nvm globals --dynamic --depth 2"), NONE);
    assert_eq!(case.findings("--nvm globals --replays 0"), ["data-access n null read@1 write@1"]);
    assert_eq!(case.command("run", "--budget 5").status, 1);
    case.command("run", "--budget 3 --max-steps 500").fails(124, "still running after 500 steps");
}

#[test]
fn sections_and_presets_decide_what_is_kept() {
    let case = Case::new(
        "__attribute__((section(\".NVM\"))) int always; __attribute__((section(\".sram\"))) int never; int plain;
         int main(void) { static int own; int local = 0; checkpoint(); return ++always + ++never + ++plain + ++own + ++local; }",
    );
    let objects = |options| {
        case.findings(options)
            .iter()
            .map(|it| it.split(' ').nth(1).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(objects("--system mementos"), ["always"]);
    assert_eq!(objects("--system ratchet"), ["always", "main.local", "main.own", "plain"]);
    assert_eq!(objects("--system dino --nvm globals,stack"), ["main.local"]);
    assert_eq!(objects("--system quickrecall"), NONE);
    assert_eq!(objects("--system hibernus --depth 3"), ["always"]);
}

#[test]
fn every_exposed_read_and_every_write_after_one_is_an_access() {
    let case = Case::new(
        "char a[4] = {1, 2, 3};\nint main(void) {\nint x = a[0];\na[0] = 5;\nx += a[0];\na[0] = 6;\ncheckpoint();\nmemmove(a, a + 1, 2);\nreturn x + a[0]; }",
    );
    assert_eq!(
        case.findings("--nvm globals"),
        ["data-access a true read@3 write@4 write@6 read@8 write@8"]
    );
    assert_eq!(
        case.findings("--nvm globals --dynamic --depth 1"),
        ["data-access a true read@8 write@8"]
    );
}

#[test]
fn a_frame_survives_its_own_call_and_no_other() {
    let case = Case::new(
        "int same(int x) { if (x == 0) checkpoint();\nreturn 1; }\nint main(void) { int sum = 0; for (int i = 0; i < 2; i++)\nsum += same(i);\nreturn sum; }",
    );
    assert_eq!(case.findings("--nvm stack")[0], "activation-record same false return@2 call@4");
    let case = Case::new(
        "void first(void) {\n}\nvoid second(void) {}\nint main(void) { first();\nsecond(); }",
    );
    assert_eq!(case.findings("--nvm stack"), NONE);
    assert_eq!(
        case.findings("--nvm stack --dynamic --depth 2"),
        ["activation-record first true return@2 call@5"]
    );
    case.command("run", "--nvm stack --dynamic --fail-at 2:3")
        .fails(134, "a frame of first that another call has overwritten");
    assert_eq!(case.command("run", "--dynamic --fail-at 2:3").success(), "");
}

#[test]
fn a_checkpoint_saves_which_blocks_are_live_unless_the_heap_is_kept() {
    let case = Case::new(
        "int main(void) { int *p = malloc(4); checkpoint();\n*p = 3;\nint *q = realloc(p, 8);\nint n = *q; free(q); return n; }",
    );
    assert_eq!(case.findings("--nvm heap"), ["memory-map heap@1 true write@2 read@3 free@3"]);
    assert_eq!(case.findings("--nvm heap --restore heap"), NONE);
    let steps = case.report("")["steps"].as_u64().unwrap();
    (1..=steps)
        .for_each(|step| assert_eq!(case.command("run", &format!("--fail-at {step}")).status, 3));
}

#[test]
fn samples_follow_values_and_neither_addresses_nor_control() {
    let case = Case::new(
        "struct box { int value; } a, b; int table[4]; _Bool flag; int pass(int x) { return x; } int main(void) {
         a.value = sense();
         int *place = table + a.value, chosen = 0, gone = a.value; if (flag = a.value) chosen = 1;
         gone = 0; checkpoint(); b = a; long wide = pass(b.value); _Bool copy = flag;
         int clean = *place + chosen + gone;
         act(wide);
         return b.value; }",
    );
    let options = "--input sense=1 --output act=idempotent";
    assert_eq!(
        case.findings(&format!("{options} --most-recent sense")),
        ["stale-input sense null input@2 use@6 use@7"]
    );
    assert_eq!(
        case.findings(&format!("{options} --long-term sense")),
        ["unsaved-input sense false input@2 use@3"]
    );
}

#[test]
fn the_log_has_undone_events_and_the_result_has_no_undone_output() {
    let case = Case::new(
        "void wake(void) { unkern_log(\"woken\", unkern_failures()); unkern_set_input(\"sense\", -7); }
         int main(void) { printf(\"a\"); checkpoint();
         printf(\"b\"); act(1); act(sense());
         unkern_fail_if(1); return 256 + 5; }",
    );
    let log = case.log("--input sense=4,5 --output act=idempotent --on-restore wake");
    assert_eq!(
        log["result"],
        json!({"end": "exit", "exit": 5, "outputs": {"act": [[1], [4], [-7]]}, "stdout": "ab"})
    );
    let events: Vec<String> = log["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}@{}", it["event"].as_str().unwrap(), it["line"]))
        .collect();
    assert_eq!(
        events.join(" "),
        "checkpoint@2 output@3 input@3 output@3 failure@4 log@1 output@3 input@3 output@3"
    );
    assert_eq!(
        log["events"][5],
        json!({"step": 11, "line": 1, "event": "log", "name": "woken", "value": 1})
    );
    let log = case.log("--input sense=4,5 --output act=once --fail-at 8");
    assert_eq!(log["result"]["outputs"]["act"], json!([[1], [4], [1], [5]]));
    assert_eq!(log["events"][4], json!({"step": 8, "line": 3, "event": "failure"}));
    assert_eq!(case.findings("--input sense=4 --output act=once --system hibernus"), NONE);
    assert_eq!(
        case.findings("--input sense=4,5 --output act=idempotent"),
        ["repeated-output act true output@3"]
    );
}

#[test]
fn the_sections_of_real_linker_scripts_count_and_others_are_gaps() {
    let source = |section: &str| {
        format!("{section} int n; int main(void) {{ checkpoint(); n++; checkpoint(); return n; }}")
    };
    let case = |name: &str| Case::new(&source(&format!("__attribute__((section(\"{name}\")))")));
    for name in [".TI.persistent", ".upper.persistent", ".persistent.n", ".infoB", ".upper.rodata"]
    {
        assert_eq!(case(name).command("power", "").status, 4, "{name}");
    }
    assert_eq!(case(".data").command("power", "").status, 0);
    let case = case(".mine");
    let options =
        ["", "--section .mine=nvm", "--section .mine=sram", "--system dino", "--section .mine"];
    assert_eq!(options.map(|it| case.command("power", it).status), [3, 4, 0, 0, 2]);
    assert!(
        case.command("power", "--section .mine=nvm")
            .stdout
            .contains("--section .mine=nvm --fail-at")
    );
    let case = Case::new(&source("\n#pragma clang section bss=\".nv_vars\"\n"));
    assert_eq!(case.command("power", "").status, 4);
}

#[test]
fn what_a_run_from_main_cannot_show_is_a_gap() {
    let main = "\nint main(void) { checkpoint(); n = 1; checkpoint(); return n; }";
    for (source, flags, options, gap) in [
        ("", "", "", ""),
        ("void checkpoint(void) {}", "", "", ""),
        ("void checkpoint(void) {}", "-O2", "", "dropped calls of `checkpoint`"),
        ("__attribute__((noinline)) void checkpoint(void) {}", "-O2", "", "dropped calls"),
        (
            "static inline void save(void) { n = 2; }\n#define checkpoint save",
            "-O2",
            "--checkpoint save",
            "inlined",
        ),
        ("void checkpoint(void) {}", "", "--checkpoint other", "never calls `other`"),
        ("\n#define checkpoint()", "", "", "never calls `checkpoint`"),
        ("", "", "--output acts=once", "never calls `acts`"),
        ("void TIM2_IRQHandler(void) { n++; }", "", "", "nothing calls `TIM2_IRQHandler`"),
        (
            "static void tick(void) { act(1); } void (*vectors[])(void) = {tick};",
            "",
            "--output act=once",
            "nothing calls `tick`",
        ),
        (
            "static void bump(void) { n = 4; }\n__attribute__((interrupt(5))) void isr(void) { bump(); }\n#define checkpoint() bump(), checkpoint()",
            "--target=msp430 -O2",
            "",
            "nothing calls `isr`",
        ),
        (
            "void hook(void (*)(void)), (*save)(void) = checkpoint; static void tick(void) { n++; }\n#define checkpoint() hook(tick), save()",
            "",
            "--output hook=idempotent",
            "nothing calls `tick`",
        ),
        (
            "void tick(void) { n++; } void (*const vectors[])(void) = {tick};\n#define checkpoint() n == 77 ? tick() : checkpoint()",
            "",
            "",
            "nothing calls `tick` in this run",
        ),
        (
            "void tick(void) { n++; } void (*volatile hook)(void);\n#define checkpoint() hook = tick, n == 77 ? tick() : checkpoint()",
            "-O2",
            "",
            "nothing calls `tick`",
        ),
        (
            "void isr(void) { n = 3; }\n#define checkpoint() n == 77 ? isr() : checkpoint()",
            "",
            "",
            "nothing calls `isr` in this run, though it is exported",
        ),
        (
            "void isr(void) { n = 3; }\n#define checkpoint() n == 77 ? isr() : checkpoint()",
            "-O2",
            "",
            "nothing calls `isr` in this run, though it is exported",
        ),
        (
            "static void set(void) { n = 3; }\n#define checkpoint() n == 77 ? set() : checkpoint()",
            "",
            "",
            "",
        ),
        (
            "static void set(void) { n = 3; }\n#define checkpoint() n == 77 ? set() : checkpoint()",
            "--target=msp430",
            "",
            "",
        ),
        (
            "void set(void) { n = 3; } void (*hook)(void) = set;\n#define checkpoint() hook(), checkpoint()",
            "",
            "",
            "",
        ),
        ("int unused(int x) { return x + n; }", "", "", ""),
        ("void set(void) { n = 3; }\n#define checkpoint() set(), checkpoint()", "-O2", "", ""),
        (
            "__attribute__((constructor)) void boot(void) { n = 2; }",
            "",
            "",
            "`boot` runs at each boot",
        ),
        (
            "int one(void) { return 1; } __attribute__((constructor)) void boot(void) { one(); }\n#define checkpoint() one(), checkpoint()",
            "",
            "--nvm globals,stack",
            "",
        ),
        ("void wake(void) { n++; }", "", "--on-restore wake", "`wake` runs at each boot"),
        (
            "int sense(void) { return n++; }\n#define checkpoint() sense(), checkpoint()",
            "",
            "--input sense=1",
            "the body of `sense`",
        ),
        (
            "char big[999];\n#define checkpoint() *(volatile char *)0x2200, checkpoint()",
            "--target=msp430",
            "",
            "fixed address 0x2200",
        ),
    ] {
        let case = Case::built(&format!("volatile int n; {source}{main}"), flags);
        let nvm = if options.contains("--nvm") { "" } else { "--nvm globals" };
        let outcome = case.command("power", &format!("{nvm} {options}"));
        assert_eq!(
            outcome.status,
            if gap.is_empty() { 0 } else { 3 },
            "{source}: {}",
            outcome.stderr
        );
        assert!(outcome.stderr.contains(gap), "{source}: {}", outcome.stderr);
    }
    Case::built(
        "char big[9999]; int main(void) { return *(volatile char *)0x1a0a; }",
        "--target=msp430",
    )
    .command("power", "")
    .fails(1, "where device registers lie");
}

#[test]
fn replays_go_to_each_pair_of_lines_first_and_untried_outputs_are_a_gap() {
    let case = Case::new(
        "int n; int main(void) { for (int i = 0; i < 9; i++) { checkpoint(); n |= 1; }\ncheckpoint(); n += 2; checkpoint(); return n; }",
    );
    for mode in ["", "--dynamic --depth 3"] {
        assert_eq!(
            case.report(&format!("--nvm globals --replays 2 {mode}"))["findings"][0]["changed"],
            true
        );
    }
    let case = Case::new(
        "int main(void) { for (int i = 0; i < 99; i++) { checkpoint(); act(i < 98 ? 0 : sense()); } }",
    );
    let options = "--input sense=1,2 --output act=idempotent";
    assert_eq!(case.findings(options), ["repeated-output act true output@1"]);
    assert_eq!(case.command("power", &format!("{options} --replays 0")).status, 3);
    assert_eq!(
        case.command("power", "--input sense=1 --output act=idempotent --replays 0").status,
        0
    );
    let case = Case::new("int n; int main(void) { checkpoint(); act(n++); }");
    assert_eq!(
        case.findings("--nvm globals --output act=idempotent")[1],
        "repeated-output act true output@1"
    );
}

#[test]
fn a_repeated_input_is_a_finding_if_no_plain_run_reaches_its_state() {
    let found = ["repeated-input sense true input@2 write@3"];
    for (window, options, expected) in [
        ("if (sense() > 30)\na = 1; else\nb = 1;", "", &found[..]),
        ("if (sense() > 30)\na = 1; else\nb = 1;", "--dynamic --depth 9", &found),
        ("int t = sense();\nslots[t & 1] = 1;", "", &found),
        ("seen = sense(); if (seen > 30)\na = 1;", "", &found),
        ("local = sense() < 30; if (!local)\na = 1;", "", &found),
        ("other(); if (sense() > 30)\na = 1; else b = 1;", "--input other=1,2", &found),
        ("if (sense() > 30) a = 1;", "", &[]),
        ("int t = sense(); if (t > 30) a = 1;", "", &[]),
        ("a = sense() > 30; b = !a;", "", &[]),
        ("if (sense() > 30) a = 1; if (sense() > 30) b = 1;", "--input other=1", &[]),
        (
            "if (sense() > 30) a = 1; else b = 1;",
            "--long-term sense",
            &["unsaved-input sense true input@2 use@2"],
        ),
        ("a += sense();", "", &["data-access a true read@2 write@2"]),
        ("slots[a++] = sense();", "", &["data-access a true read@2 write@2"]),
    ] {
        let case = Case::new(&format!(
            "int a, b, seen, slots[4], other(void); int main(void) {{ int local = 0; checkpoint();\n{window}\ncheckpoint(); return a + 2 * b + slots[0] + 4 * slots[1] + seen + 8 * local; }}"
        ));
        assert_eq!(
            case.findings(&format!("--nvm globals --input sense=35,20 {options}")),
            expected,
            "{window}"
        );
    }
}

#[test]
fn equal_samples_in_a_row_hide_no_repeated_input() {
    for (window, status) in [("if (sense() > 30) a = 1; else b = 1;", 3), ("a = sense();", 0)] {
        let case = Case::new(&format!(
            "int a, b; int main(void) {{ checkpoint(); {window} return a + b; }}"
        ));
        assert_eq!(case.command("power", "--nvm globals --input sense=35,35,20").status, status);
    }
}

#[test]
fn each_way_to_end_has_its_status() {
    let case = Case::new("int n; int main(void) { for (;;) n += 1 / sense(); }");
    case.command("power", "").fails(1, "a call to `sense`");
    case.command("power", "--input sense=1,0").fails(1, "division by zero\n  in main at case.c:1");
    assert_eq!(case.log("--input sense=0")["result"]["end"], "trap");
    assert_eq!(case.command("power", "--input sense=1 --max-steps 99").status, 3);
    let report = case.report("--input sense=1 --max-steps 99 --nvm globals");
    assert_eq!(
        [&report["complete"], &report["reference"]["end"], &report["findings"][0]["changed"]],
        [&json!(false), &json!("limit"), &Value::Null]
    );
    let misuses = [
        "--nvm flash",
        "--system other",
        "--depth 3",
        "--dynamic",
        "--system hibernus --budget 5",
        "--input sense",
        "--input sense=x",
        "--output act=twice",
        "--long-term sense",
    ];
    misuses.iter().for_each(|options| case.command("power", options).fails(2, "error: "));
    for options in [
        "--fail-at 5,5",
        "--fail-at 0",
        "--fail-at 1:2",
        "--dynamic --fail-at 3",
        "--dynamic --fail-at 4:3",
    ] {
        case.command("run", options).fails(2, "--fail-at: ");
    }
}

#[test]
fn flags_win_over_the_config_file() {
    let case = Case::new("int n; int main(void) { n += sense(); act(n); return n; }");
    let config = "\u{feff}nvm = [\"globals\"]\r\ninput = [\"sense=2\"]\r\noutput = \"act=once\"\r\nreplays = 0\r\njson = true\r\n";
    let config = format!("--config {}", case.0.write("power.toml", config));
    assert_eq!(case.findings(&config), ["data-access n null read@1 write@1"]);
    assert!(case.command("power", &config).stdout.starts_with('{'));
    let report = case.report(&format!("{config} --nvm heap --input sense=9 --replays 1"));
    assert_eq!(
        [&report["reference"]["exit"], &report["findings"][0]["kind"]],
        [&json!(9), &json!("repeated-output")]
    );
    let wrong = case.0.write("wrong.toml", "nvm = \"heap\"\nbudgit = 3\n");
    case.command("power", &format!("--config {wrong}"))
        .fails(2, "wrong.toml:2:1: unknown field `budgit`");
}

#[test]
fn the_manual_shows_what_the_commands_print() {
    let (workshop, manual) =
        (Workshop::new(), std::fs::read_to_string(format!("{ROOT}/docs/power.md")).unwrap());
    workshop.write("meter.c", crate::example("meter.c"));
    let run = |line: &str| {
        workshop.tool("clang-19 -g -S -emit-llvm meter.c");
        let output = crate::command(&line.split(' ').collect::<Vec<_>>())
            .current_dir(workshop.path(""))
            .output()
            .unwrap();
        assert!(manual.contains(&format!("$ unkern {line}")), "{line}");
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let analysis = "power meter.ll --nvm globals --input read_pulses=3,4,5";
    let (status, report) = run(analysis);
    assert!(status == 4 && manual.contains(&report), "{report}");
    let replay = report.lines().find_map(|line| line.strip_prefix("  replay: unkern ")).unwrap();
    assert_eq!(run(replay).0, 15);
    let sarif: Value = serde_json::from_str(&run(&format!("{analysis} --sarif")).1).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "meter.c"}, "region": {"startLine": 11}})
    );
    assert_eq!(
        [
            &result["level"],
            &sarif["runs"][0]["tool"]["driver"]["rules"]
                [result["ruleIndex"].as_u64().unwrap() as usize]["id"]
        ],
        ["error", "data-access"]
    );
    let source = String::from_utf8(crate::example("meter.c")).unwrap();
    workshop.write(
        "meter.c",
        source
            .replace("read_pulses();", "litres + read_pulses();")
            .replace("litres += pulses", "litres = pulses"),
    );
    let (status, report) = run(analysis);
    assert!(status == 0 && manual.contains(&report), "{report}");
}

#[test]
fn an_input_that_returns_nothing_is_refused() {
    Case::new("void sample(int *); int main(void) { int it = 0; sample(&it); return it; }")
        .command("power", "--input sample=35,20")
        .fails(1, "the input `sample` returns no number");
}
