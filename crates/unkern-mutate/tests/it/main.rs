//! Mutates real shaders, and has spirv-val judge the results.

mod extensions;
mod graphs;
mod refusals;
mod shrinking;
mod variants;

use std::path::Path;
use std::process::Command;

use unkern_mutate::{Context, Kind, Options, Record, Uniform};
use unkern_spirv::Module;

/// A module, and the environment that it is valid in.
struct Sample {
    module: Module,
    environment: &'static str,
    uniforms: Vec<Uniform>,
}

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().expect("scripts/test installs the tool");
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&said));
}

impl Sample {
    /// A shader of the corpus, or assembly beside this file.
    fn new(name: &str, environment: &'static str, optimised: bool) -> Self {
        let (file, home) =
            (tempfile::NamedTempFile::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
        let mut command =
            Command::new(if name.ends_with(".spvasm") { "spirv-as" } else { "glslangValidator" });
        match name.ends_with(".spvasm") {
            true => command.arg("--preserve-numeric-ids").arg(home.join("tests/it").join(name)),
            false => command.arg(home.join("../../corpus/shaders").join(name)),
        };
        run(command.args(["--target-env", environment, "-o"]).arg(file.path()));
        if optimised {
            let target = format!("--target-env={environment}");
            run(Command::new("spirv-opt")
                .args(["-O", &target])
                .arg(file.path())
                .arg("-o")
                .arg(file.path()));
        }
        let bias = Uniform { set: 0, binding: 2, indices: vec![1], words: vec![0] };
        let uniforms = if name == "uniforms_spec.comp" { vec![bias] } else { Vec::new() };
        Self {
            module: Module::read(&std::fs::read(file.path()).unwrap()).unwrap(),
            environment,
            uniforms,
        }
    }

    fn all() -> Vec<Self> {
        vec![
            Self::new("minimal.comp", "vulkan1.0", false),
            Self::new("calls.comp", "vulkan1.3", false),
            Self::new("loops.comp", "vulkan1.1", true),
            Self::new("switch_machine.comp", "vulkan1.2", true),
            Self::new("bits_vectors.comp", "vulkan1.2", true),
            Self::new("matrices.comp", "vulkan1.0", false),
            Self::new("shared_scan.comp", "vulkan1.1", true),
            Self::new("uniforms_spec.comp", "vulkan1.2", false),
            Self::new("textured.frag", "vulkan1.3", false),
            Self::new("skinning.vert", "vulkan1.0", false),
            Self::new("kernel.spvasm", "opencl1.2", false),
        ]
    }

    fn context(&self) -> Context {
        Context::new(self.module.clone(), &self.uniforms).unwrap()
    }

    fn mutate(&self, seed: u64, steps: usize, kinds: &[&'static Kind]) -> (Context, Vec<Record>) {
        let (mut context, donors) = (self.context(), [self.module.clone()]);
        let records =
            unkern_mutate::mutate(&mut context, Options { seed, steps, kinds, donors: &donors });
        (context, records)
    }

    #[track_caller]
    fn validate(&self, module: &Module) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), module.to_bytes()).unwrap();
        run(Command::new("spirv-val").args(["--target-env", self.environment]).arg(file.path()));
    }
}

fn all_kinds() -> Vec<&'static Kind> {
    unkern_mutate::kinds().collect()
}
