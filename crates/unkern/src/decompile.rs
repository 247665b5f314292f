//! Takes a unit through the passes to source.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Mutex;

use unkern_ir::{self as ir, BlockData, Function, Linkage};
use unkern_passes::{self as passes, Stage};
use unkern_source::{
    c_identifier, print_program, print_program_without_addresses, whole_file, write_file,
};

use crate::error::{Error, ErrorKind, Result};
use crate::frontend::{LiftOptions, Scope};
use crate::guard;
use crate::language::Language;
use crate::unit::{RuleCounts, Unit, advance};

/// How to decompile.
#[derive(Clone, Debug, Default)]
pub struct DecompileOptions {
    pub(crate) passes: passes::Options,
    language: Language,
    annotate: bool,
    forgets_lines: bool,
}

impl DecompileOptions {
    /// Writes kernels in this language. A program is an error in HIP.
    pub fn language(mut self, language: Language) -> Self {
        self.passes.ids_from_zero = language.counts_ids_from_zero();
        Self { language, ..self }
    }

    /// Leaves out every fold that may change the last bit of a float.
    pub fn exact(mut self, is_exact: bool) -> Self {
        self.passes.exact = is_exact;
        self
    }

    /// Puts the addresses of its instructions in a comment beside each statement.
    pub fn annotate(self, annotate: bool) -> Self {
        Self { annotate, ..self }
    }

    /// Whether [`Source::lines`] is wanted, as it is by default. Without it a large library takes less memory.
    pub fn lines(self, is_wanted: bool) -> Self {
        Self { forgets_lines: !is_wanted, ..self }
    }

    /// Switches off a rewrite rule, to see whether it is at fault. The error lists the rules.
    pub fn without(mut self, rule: &str) -> Result<Self> {
        let names: Vec<&str> = passes::rule_names().collect();
        if !names.contains(&rule) {
            return Err(Error::new(
                ErrorKind::Usage,
                format_args!("the rules are {}", names.join(", ")),
            ));
        }
        self.passes.disabled_rules.push(rule.to_owned());
        Ok(self)
    }

    pub(crate) fn for_lifter(&self) -> LiftOptions<'static> {
        LiftOptions { is_exact: self.passes.exact, ..LiftOptions::default() }
    }
}

/// OpenCL C or HIP for a kernel, or C11 for a program.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) printed: unkern_source::Source,
    pub(crate) rule_counts: RuleCounts,
    /// That of the function, if it is a single one of a program.
    identifier: Option<String>,
}

impl Source {
    /// Text that compiles alone.
    pub fn text(&self) -> String {
        self.printed.text()
    }

    /// What the text calls the kernel or the single function. It differs from the symbol where that is no identifier,
    /// or is mangled. A build of HIP has the symbol all the same.
    pub fn identifier(&self) -> &str {
        self.identifier.as_deref().unwrap_or(self.printed.name())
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
        self.printed.flags.clone()
    }

    /// The lines of [`text`](Self::text) that come from machine code, counted from 1, each with the
    /// addresses of its instructions.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u64])> {
        self.printed.lines()
    }

    /// The rewrite rules that applied.
    pub fn rule_counts(&self) -> &RuleCounts {
        &self.rule_counts
    }

    /// One text for several kernels. What they share stands once, and a name that two of them use
    /// for different things gets a number.
    pub fn join<'a>(sources: impl IntoIterator<Item = &'a Self>) -> String {
        whole_file(sources.into_iter().map(|source| &source.printed))
    }

    /// Writes the text of [`join`](Self::join) piece by piece, as a library's can be hundreds of megabytes.
    pub fn write_all<'a>(
        sources: impl IntoIterator<Item = &'a Self>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        write_file(sources.into_iter().map(|source| &source.printed), out)
    }
}

impl Unit<'_> {
    /// Source that computes what the unit does, but for its [`gaps`](Source::gaps).
    pub fn decompile(&self, options: &DecompileOptions) -> Result<Source> {
        self.decompile_after(options, &|_| Ok(Vec::new()))
    }

    /// `head_start` may take the lifted module through any stages.
    pub(crate) fn decompile_after(
        &self,
        options: &DecompileOptions,
        head_start: &dyn Fn(&mut ir::Module) -> Result<RuleCounts>,
    ) -> Result<Source> {
        let mut source = guard::caught(|| {
            let early = Mutex::new(BTreeMap::new());
            let note = |counts: RuleCounts| {
                let mut early = early.lock().expect("nothing panics with this lock");
                for (rule, count) in counts {
                    *early.entry(rule).or_insert(0) += count;
                }
            };
            // These stages need no other function, and leave far less IR.
            let prepare = |part: &mut ir::Module| {
                note(
                    advance(part, Stage::Memory, &options.passes).expect("a lifter names a stage"),
                );
                if matches!(self.scope, Scope::Program) {
                    part.functions.iter_mut().for_each(Function::pack);
                }
            };
            let lifted = |is_retry: bool| {
                early.lock().expect("nothing panics with this lock").clear();
                // After a panic, all stages must run where the faulty function can be left out.
                let prepare = (!is_retry).then_some(&prepare as _);
                let mut module = self.lifted(LiftOptions { prepare, ..options.for_lifter() })?;
                note(head_start(&mut module)?);
                Ok(module)
            };
            let mut source = self.print(lifted, options, |_| {})?;
            source.rule_counts.extend(early.into_inner().unwrap_or_default());
            Ok(source)
        })?;
        if options.annotate {
            source.printed.annotate();
        }
        if options.forgets_lines {
            source.printed.forget_addresses();
        }
        Ok(source)
    }

    /// Prints the module that `lifted` makes, which is called again, with `true`, only after a panic. `finish`
    /// gets it after the passes.
    pub(crate) fn print(
        &self,
        lifted: impl Fn(bool) -> Result<ir::Module>,
        options: &DecompileOptions,
        finish: fn(&mut ir::Module),
    ) -> Result<Source> {
        self.check_has_source()?;
        options.language.check_fits(self)?;
        let print = |mut module: ir::Module| {
            let is_single = matches!(&self.scope, Scope::Functions(chosen) if chosen.len() == 1);
            let single = module.functions.last().filter(|_| is_single).map(|it| it.name.clone());
            let rule_counts = advance(&mut module, Stage::LAST, &options.passes)?;
            finish(&mut module);
            module.globals.iter().for_each(ir::Global::pay_for_padding);
            let identifier = single.map(|name| c_identifier(&module, &name));
            let first = module.functions.first();
            let printed = match first.and_then(|it| Some((it, it.kernel.as_ref()?))) {
                Some((function, kernel)) => {
                    options.language.back_end().print_kernel(&module, function, kernel)
                }
                None if options.forgets_lines && !options.annotate => {
                    print_program_without_addresses(&module)
                }
                None => print_program(&module),
            };
            Ok(Source { printed, rule_counts, identifier })
        };
        match guard::caught(|| print(lifted(false)?)) {
            Err(error) if error.kind() == ErrorKind::Internal && !self.is_kernel() => {
                let mut module = lifted(true)?;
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::frontend::Frontend;
    use crate::frontend::ir::IrModule;

    /// The results for a text whose function `bad` uses a value that does not exist, as no reader would let it.
    fn decompile_broken(text: &str) -> Vec<Result<Source>> {
        let mut module = unkern_llvm::read(&[text]).unwrap().module;
        let bad = module.functions.iter_mut().find(|function| function.name == "bad").unwrap();
        let missing = ir::Value::from_u32(1 << 30);
        bad.insts
            .values_mut()
            .filter(|it| it.op == ir::Op::Mul)
            .for_each(|it| it.args[1] = missing);
        let frontend: Arc<dyn Frontend> = Arc::new(IrModule::new(module));
        let units = Unit::all_in(&frontend, None).unwrap();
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
