//! A unit's IR after any stage of the passes, as text that is itself an input.

use std::fmt;
use std::str::FromStr;

use unkern_ir::{self as ir, Keyword, Op};
use unkern_passes as passes;

use crate::error::{Error, ErrorKind, Result};
use crate::unit::advance;
use crate::{DecompileOptions, RuleCounts, Unit, guard};

/// A stage of the passes, such as `exec`. It is parsed from its name, and displays as that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage(passes::Stage);

impl Stage {
    /// All of them in their order, from `lift` on.
    pub fn all() -> impl Iterator<Item = Self> {
        passes::Stage::ALL.iter().copied().map(Self)
    }
}

impl FromStr for Stage {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        passes::Stage::from_name(name).map(Self).ok_or_else(|| {
            let names: Vec<&str> = Self::all().map(|stage| stage.0.name()).collect();
            Error::new(ErrorKind::Usage, format_args!("the stages are {}", names.join(", ")))
        })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.0.name())
    }
}

/// The IR of a unit. It displays as IR text, which [`File::open`](crate::File::open) reads.
#[derive(Clone, Debug)]
pub struct Ir {
    module: ir::Module,
    rule_counts: RuleCounts,
}

impl Unit<'_> {
    /// Its IR after the passes up to and including a stage.
    ///
    /// ```
    /// use unkern::{DecompileOptions, File, Selection};
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/saxpy.hsaco");
    /// let bytes = std::fs::read(path)?;
    /// let file = File::open(&bytes)?;
    /// let saxpy = &file.list(&Selection::default())?[0];
    /// let ir = saxpy.lift("exec".parse()?, &DecompileOptions::default())?;
    /// assert_eq!((ir.stage(), ir.gaps().len()), ("exec", 0));
    /// assert!(File::open(ir.to_string().as_bytes()).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn lift(&self, last: Stage, options: &DecompileOptions) -> Result<Ir> {
        guard::caught(|| {
            let mut module = self.lifted(options.for_lifter())?;
            let rule_counts = advance(&mut module, last.0, &options.passes)?;
            Ok(Ir { module, rule_counts })
        })
    }
}

impl Ir {
    /// The symbols of the functions that it defines or declares, in the order of the text.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.module.functions.iter().map(|function| &*function.name)
    }

    /// The processor that the text names.
    pub fn arch(&self) -> &str {
        &self.module.target
    }

    /// The last stage that it has been through. An input in IR text may be past the one that was asked for.
    pub fn stage(&self) -> &str {
        &self.module.stage
    }

    /// The control-flow graph of each function, in Graphviz's DOT language.
    pub fn graphs(&self) -> String {
        self.module.functions.iter().map(ir::text::dot).collect()
    }

    /// Why it may not do all that its input does. It is complete only if this is empty.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        for function in &self.module.functions {
            gaps.extend(function.gaps.iter().cloned());
            gaps.extend(function.placed().filter_map(|(_, inst)| match function.insts[inst].op {
                Op::Opaque { text } => {
                    Some(format!("`{}` has no semantics", function.symbol(text)))
                }
                Op::Unknown { what } => Some(format!("it uses {}", function.symbol(what))),
                _ => None,
            }));
        }
        gaps
    }

    /// The rewrite rules that applied.
    pub fn rule_counts(&self) -> &RuleCounts {
        &self.rule_counts
    }
}

impl fmt::Display for Ir {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.module.fmt(f)
    }
}
