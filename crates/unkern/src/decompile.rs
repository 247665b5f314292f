//! Takes a unit through the passes to source.

use std::cell::Cell;

use unkern_ir::{self as ir, BlockData, Function, Linkage, Op};
use unkern_passes::{self as passes, Stage};
use unkern_source::{print_kernel, print_program, whole_file};

use crate::error::{Error, ErrorKind, Result};
use crate::guard;
use crate::unit::{Code, Hits, Unit, advance};

/// How to decompile.
#[derive(Clone, Debug, Default)]
pub struct DecompileOptions {
    pub(crate) passes: passes::Options,
    annotate: bool,
}

impl DecompileOptions {
    /// Leaves out every fold that may change the last bit of a float.
    pub fn exact(mut self, is_exact: bool) -> Self {
        self.passes.exact = is_exact;
        self
    }

    /// Puts the addresses of its instructions in a comment beside each statement.
    pub fn annotate(self, annotate: bool) -> Self {
        Self { annotate, ..self }
    }
}

/// OpenCL C for a kernel, or C11 for a program.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) printed: unkern_source::Source,
    pub(crate) hits: Hits,
}

impl Source {
    /// Text that compiles alone.
    pub fn text(&self) -> String {
        self.printed.text()
    }

    /// What the text calls the kernel. It differs from the symbol where that is no identifier.
    pub fn identifier(&self) -> &str {
        self.printed.name()
    }

    /// Why the text may not do all that the input does. It is complete only if this is empty.
    pub fn gaps(&self) -> &[String] {
        &self.printed.gaps
    }

    /// What the text needs of its compiler and its launch, such as a wave size or flushed denormals.
    pub fn requires(&self) -> &[String] {
        &self.printed.explanations
    }

    /// The options by which clang meets those needs.
    pub fn compiler_flags(&self) -> Vec<&'static str> {
        self.printed.flags()
    }

    /// The lines of [`text`](Self::text) that come from machine code, counted from 1, each with the
    /// addresses of its instructions.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u64])> {
        self.printed.lines()
    }

    /// One text for several kernels. What they share stands once, and a name that two of them use
    /// for different things gets a number.
    pub fn join<'a>(sources: impl IntoIterator<Item = &'a Self>) -> String {
        whole_file(sources.into_iter().map(|source| &source.printed))
    }
}

impl Unit<'_> {
    /// Source that computes what the unit does, but for its [`gaps`](Source::gaps).
    pub fn decompile(&self, options: &DecompileOptions) -> Result<Source> {
        let mut source = guard::deep(|| {
            let (is_first, early) = (Cell::new(true), Cell::new(Hits::new()));
            let lifted = || match &self.code {
                // After a panic, all stages must run where the faulty function can be left out.
                Code::Hexagon(machine) if is_first.replace(false) => {
                    let (module, hits) = machine.lift_and_advance(&options.passes)?;
                    early.set(hits);
                    Ok(module)
                }
                _ => {
                    early.take();
                    self.lift_for(&options.passes)
                }
            };
            let mut source = self.print(lifted, options, |_| {})?;
            source.hits.extend(early.take());
            Ok(source)
        })?;
        if options.annotate {
            source.printed.annotate();
        }
        Ok(source)
    }

    /// Prints the module that `lifted` makes, which is called again only after a panic. `finish`
    /// gets it after the passes.
    pub(crate) fn print(
        &self,
        lifted: impl Fn() -> Result<ir::Module>,
        options: &DecompileOptions,
        finish: fn(&mut ir::Module),
    ) -> Result<Source> {
        if matches!(&self.code, Code::IrProgram(module) if !module.is_program()) {
            return Err(Error::new(ErrorKind::NotFound, "the file has no kernels"));
        }
        let print = |mut module: ir::Module| {
            let hits = advance(&mut module, Stage::LAST, &options.passes)?;
            finish(&mut module);
            module.globals.iter().for_each(ir::Global::pay_for_padding);
            let first = module.functions.first();
            let printed = match first.and_then(|it| Some((it, it.kernel.as_ref()?))) {
                Some((function, kernel)) => print_kernel(&module, function, kernel),
                None => print_program(&module),
            };
            Ok(Source { printed, hits })
        };
        match guard::caught(|| print(lifted()?)) {
            Err(error) if error.kind() == ErrorKind::Internal && !self.is_kernel() => {
                let mut module = lifted()?;
                let all = 0..module.functions.len();
                let gaps = leave_out_faulty(&mut module, all, &print);
                let mut source = print(module)?;
                source.printed.gaps.extend(gaps);
                Ok(source)
            }
            result => result,
        }
    }
}

/// Finds by bisection the functions of a program that cannot be printed, and leaves only their
/// declarations. Gives a gap for each.
fn leave_out_faulty(
    module: &mut ir::Module,
    suspects: std::ops::Range<usize>,
    print: &impl Fn(ir::Module) -> Result<Source>,
) -> Vec<String> {
    let mut trial = module.clone();
    let others = trial.functions.iter_mut().enumerate().filter(|it| !suspects.contains(&it.0));
    others.for_each(|(_, function)| drop_body(function));
    let Err(error) = guard::caught(|| print(trial)) else { return Vec::new() };
    if suspects.len() > 1 {
        let middle = suspects.start.midpoint(suspects.end);
        let halves = [suspects.start..middle, middle..suspects.end];
        return halves.into_iter().flat_map(|half| leave_out_faulty(module, half, print)).collect();
    }
    let help = error.help().map(|help| format!("; {help}")).unwrap_or_default();
    let leave_out = |function: &mut Function| {
        drop_body(function);
        function.add_gap("its body is left out");
        format!("{}: {error}{help}", function.name)
    };
    module.functions[suspects].iter_mut().map(leave_out).collect()
}

fn drop_body(function: &mut Function) {
    let entry = function.entry();
    function.blocks[entry] = BlockData { params: function.params().to_vec(), ..Default::default() };
    function.linkage = Linkage::Imported;
    function.compact();
}

/// Why IR may not do all that its input does. Empty if it is complete.
pub(crate) fn gaps(module: &ir::Module) -> Vec<String> {
    let mut gaps = Vec::new();
    for function in &module.functions {
        gaps.extend(function.gaps.iter().cloned());
        for (_, inst) in function.placed() {
            match function.insts[inst].op {
                Op::Opaque { text } => {
                    gaps.push(format!("`{}` has no semantics", function.symbol(text)))
                }
                Op::Unknown { what } => gaps.push(format!("it uses {}", function.symbol(what))),
                _ => {}
            }
        }
    }
    gaps
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Selection;
    use crate::unit::SharedIr;

    /// The results for a text whose function `bad` uses a value that does not exist, as no reader would let it.
    fn decompile_broken(text: &str) -> Vec<Result<Source>> {
        let mut module = unkern_llvm::read(&[text]).unwrap().module;
        let bad = module.functions.iter_mut().find(|function| function.name == "bad").unwrap();
        let missing = ir::Value::from_u32(1 << 30);
        bad.insts.values_mut().filter(|it| it.op == Op::Mul).for_each(|it| it.args[1] = missing);
        let units = Unit::in_ir(&[Arc::new(SharedIr::new(module))], &Selection::default());
        units.iter().map(|unit| unit.decompile(&DecompileOptions::default())).collect()
    }

    #[test]
    fn a_panic_spoils_only_its_kernel() {
        let kernel = |name| {
            format!(
                "define spir_kernel void @{name}(ptr addrspace(1) %p, i32 %a) {{
                   %b = mul i32 %a, %a\n store i32 %b, ptr addrspace(1) %p\n ret void\n }}\n"
            )
        };
        let text = format!("target triple = \"spir64\"\n{}{}", kernel("bad"), kernel("good"));
        let [Err(error), Ok(good)] = &decompile_broken(&text)[..] else { panic!() };
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert!(error.help().unwrap().contains("please report it"));
        assert!(good.gaps().is_empty() && good.text().contains("void good("));
    }

    #[test]
    fn a_panic_spoils_only_its_function_of_a_program() {
        let function = |name| {
            format!("define i32 @{name}(i32 %a) {{\n %b = mul i32 %a, %a\n ret i32 %b\n}}\n")
        };
        let text = ["first", "bad", "last"].map(function).concat();
        let [Ok(source)] = &decompile_broken(&text)[..] else { panic!() };
        assert_eq!(source.text().matches("return ").count(), 2, "{}", source.text());
        assert!(source.text().contains("// PARTIAL: its body is left out."));
        let is_reported = |gap: &String| gap.starts_with("bad: internal error");
        assert!(source.gaps().iter().any(is_reported), "{:?}", source.gaps());
    }
}
