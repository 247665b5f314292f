//! No pass changes what a kernel does: random kernels are interpreted after every stage.

use unkern_ir::Op;
use unkern_passes::{self as passes, Options, Stage};
use unkern_verify::{Binary, Hints, Verdict, first_change, invent};

use crate::workshop::Workshop;
use crate::{example, unkern, unkern_with_stdin};

const KERNELS_PER_BUILD: u64 = 8;

/// Writes kernels without undefined behaviour or races, in which lanes part in many ways.
struct Author {
    state: u64,
}

impl Author {
    fn below(&mut self, count: u64) -> u64 {
        self.state = self
            .state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) % count
    }

    fn pick(&mut self, choices: &'static str) -> &'static str {
        let choices: Vec<&str> = choices.split(' ').collect();
        choices[self.below(choices.len() as u64) as usize]
    }

    fn number(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self
                .pick("a b c a b c id n 3u 255u 0x80000001u (uint)get_group_id(0)")
                .to_owned();
        }
        let (x, y) = (self.number(depth - 1), self.number(depth - 1));
        match self.below(14) {
            0 => format!("({x} {} ({y} & 31))", self.pick("<< >>")),
            1 => format!("({x} {} ({y} | 1))", self.pick("/ %")),
            2 => format!("({} ? {x} : {y})", self.condition()),
            3 => format!("{}({x}, {y})", self.pick("min max mul_hi rotate")),
            4 => format!("(uint)({}){x}", self.pick("char uchar short ushort")),
            5 => format!("(uint)((wide + (ulong){x} * {y}) >> 29)"),
            6 => {
                format!("as_uint((float)({x} & 1023) {} (float)({y} % 77 + 1))", self.pick("* / -"))
            }
            7 => format!("{}[{x} & 7]", self.pick("in own")),
            _ => format!("({x} {} {y})", self.pick("+ - * & | ^")),
        }
    }

    fn condition(&mut self) -> String {
        let (x, y) = (self.number(0), self.number(0));
        match self.below(6) {
            0 => format!("({} {} {})", self.condition(), self.pick("&& ||"), self.condition()),
            1 => format!("((int){x} < (int){y})"),
            2 => format!("({x} & {})", self.pick("1 2 6")),
            _ => format!("(({x} & 7) {} ({y} & 7))", self.pick("< <= == !=")),
        }
    }

    fn statements(&mut self, depth: u32, is_in_loop: bool) -> String {
        (0..1 + self.below(3)).map(|_| self.statement(depth, is_in_loop)).collect()
    }

    fn statement(&mut self, depth: u32, is_in_loop: bool) -> String {
        let (condition, value) = (self.condition(), self.number(2));
        let inner = |author: &mut Self, is_in_loop| author.statements(depth - 1, is_in_loop);
        match self.below(if depth == 0 { 7 } else { 13 }) {
            0 if is_in_loop => format!("if {condition} {};\n", self.pick("break continue")),
            1 => format!("own[{} & 7] = {value};\n", self.number(0)),
            2 => format!("wide = wide * 3 + {value};\n"),
            3 => format!("{}\n", self.pick("out[2*id+1]+=a; atomic_add(total,b);")),
            7 | 8 => format!(
                "if {condition} {{\n{}}} else {{\n{}}}\n",
                inner(self, is_in_loop),
                inner(self, is_in_loop)
            ),
            9 => format!("if {condition} {{\n{}}}\n", inner(self, is_in_loop)),
            10 | 11 => format!(
                "for (uint i = {value} & 3; i > 0; i--) {{\nc += i;\n{}}}\n",
                inner(self, true)
            ),
            12 => format!(
                "switch ({value} & 3) {{\ncase 0: a++;\ncase 1: {} break;\ncase 3: b--;\n}}\n",
                inner(self, is_in_loop)
            ),
            _ => format!("{} {} {value};\n", self.pick("a b c"), self.pick("= += ^=")),
        }
    }

    fn kernel(&mut self, name: u64) -> String {
        let (before, after, leaves) =
            (self.statements(3, false), self.statements(2, false), self.condition());
        format!(
            "__kernel void k{name}(__global const uint *in, __global uint *out, __global uint *total, uint n) {{
            __local uint shared[256];
            uint id = get_global_id(0), a = in[id], b = in[id + 1], c = n, own[8] = {{1, 2, 3, 4, 5, 6, 7, 8}};
            ulong wide = a;
            {before}
            shared[get_local_id(0)] = a;
            barrier(CLK_LOCAL_MEM_FENCE);
            b += shared[get_local_size(0) - 1 - get_local_id(0)];
            if ({leaves} && (a & 3) == 1) return;
            {after}
            out[2 * id] = a + 3 * b + 5 * c + own[a & 7] + (uint)(wide >> 7);
            }}\n"
        )
    }
}

fn check(seed: u64, arch: &str, wave_size: u32, level: &str) {
    let mut author = Author { state: seed };
    let source: String = (0..KERNELS_PER_BUILD).map(|name| author.kernel(name)).collect();
    let workshop = Workshop::new();
    let binary = workshop.compile_for(&source, arch, wave_size, &[level, "-cl-kernel-arg-info"]);
    for n in ["5", "0x9e3779b9"] {
        let launch = [
            "--global", "160", "--local", "80", "--arg", "[161]", "--arg", "[320]", "--arg", "[1]",
            "--arg", n,
        ];
        let outcome = unkern(&[&["verify", &binary, "--passes"], &launch[..]].concat());
        assert_eq!(outcome.status, 0, "seed {seed}:\n{}{}", outcome.stdout, outcome.stderr);
        assert_eq!(outcome.stdout.lines().count() as u64, KERNELS_PER_BUILD);
    }
}

#[test]
fn no_pass_changes_a_random_kernel() {
    // A longer search sets the number of rounds.
    let rounds: u64 =
        std::env::var("UNKERN_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let builds = [("gfx900", 64, "-O2"), ("gfx1100", 32, "-O2"), ("gfx1030", 32, "-O1")];
    for (seed, &(arch, wave_size, level)) in
        (0..rounds * builds.len() as u64).zip(builds.iter().cycle())
    {
        check(seed, arch, wave_size, level);
    }
}

#[test]
fn the_first_pass_that_breaks_a_kernel_is_named() {
    let found = {
        let bytes = example("saxpy.hsaco");
        let text = unkern_with_stdin(&["lift", "-"], &bytes).success();
        let binary = unkern_ir::text::parse(&text).unwrap();
        let (mut finished, options) =
            (binary.clone(), Options { exact: true, ..Options::default() });
        passes::run(&mut finished, Stage::Values, &options).unwrap();
        let studied = Binary::new(&binary, 0, &[]);
        let reference = invent(&studied, &finished.functions[0], Hints::default(), 0).unwrap();
        [None, Some(Stage::Thread), Some(Stage::Memory)].map(|faulty| {
            let change = first_change(binary.clone(), "saxpy", &reference, |module, stage| {
                passes::run(module, stage, &options).unwrap();
                let sums = module.functions[0].insts.values_mut().filter(|data| data.op == Op::Fma);
                sums.filter(|_| Some(stage) == faulty).for_each(|data| data.args.swap(1, 2));
            });
            change.map(|change| (change.stage, change.report.verdict))
        })
    };
    assert_eq!(
        found,
        [None, Some((Stage::Thread, Verdict::Differs)), Some((Stage::Memory, Verdict::Differs))]
    );
}
