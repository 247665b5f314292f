//! Variants of a SPIR-V module that compute the same, for finding the faults of drivers and compilers.
//!
//! Each variant has a [`Log`] of its transformations. Any part of a log gives a valid variant too, so a
//! log that shows a fault can be shrunk to the few records that matter.
//!
//! ```
//! use unkern::Error;
//! use unkern::mutate::{Options, Original};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/collatz.spv");
//! let bytes = std::fs::read(path)?;
//! let original = Original::read(&bytes)?;
//! let variant = original.mutate(&Options::default().seed(1).steps(20))?;
//! assert_eq!(original.replay(&variant.log, usize::MAX)?.bytes, variant.bytes);
//! let has_grown = |candidate: &[u8]| Ok::<_, Error>(candidate.len() > bytes.len());
//! let small = original.shrink(&variant.log, has_grown, |_| Ok(()))?.unwrap();
//! assert_eq!(small.log.kinds().len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod command;
mod shrink;

use glob::Pattern;
use unkern_mutate::{self as mutate, Context, Kind, ModuleError, Rules, Uniform};

use crate::error::{Error, ErrorKind, Result};
use crate::{guard, spirv, text};
pub use command::TestCommand;

/// A SPIR-V module to make variants of. Threads can share it.
///
/// An error that is the fault of a log or of facts has 1 for its [`input`](Error::input).
#[derive(Clone, Copy, Debug)]
pub struct Original<'a>(&'a [u8]);

/// How to mutate.
#[derive(Clone, Debug)]
pub struct Options<'a> {
    seed: u64,
    steps: usize,
    donors: Vec<Original<'a>>,
    uniforms: Vec<Uniform>,
    kinds: Vec<Pattern>,
}

/// The transformations that make a variant. It displays as the JSON that [`parse`](Self::parse) reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log(mutate::Log);

/// A module that computes what its original does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variant {
    /// A SPIR-V binary.
    pub bytes: Vec<u8>,
    /// What [`Original::replay`] makes it from.
    pub log: Log,
}

/// The result of [`Original::replay`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replay {
    /// A SPIR-V binary.
    pub bytes: Vec<u8>,
    /// The records that do not apply.
    pub skipped: Vec<Rejected>,
}

/// A record of a log, and what is wrong with it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejected {
    /// Its place in the log, from 0.
    pub index: usize,
    /// Its kind of transformation.
    pub kind: &'static str,
    /// In words.
    pub reason: String,
}

/// The names of all kinds of transformation.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    mutate::kinds().map(|kind| kind.name)
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, cause)
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { seed: 0, steps: 300, donors: Vec::new(), uniforms: Vec::new(), kinds: Vec::new() }
    }
}

impl<'a> Options<'a> {
    /// The same seed gives the same variant.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Applies so many transformations, in place of 300. A log is shorter if no more apply.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Adds a module to copy functions from.
    pub fn donor(mut self, module: Original<'a>) -> Self {
        self.donors.push(module);
        self
    }

    /// Reads a JSON file with the values of uniforms, which variants may then rely on.
    pub fn facts(self, bytes: &[u8]) -> Result<Self> {
        Ok(Self {
            uniforms: mutate::read_uniforms(&text::decode(bytes)?).map_err(invalid)?,
            ..self
        })
    }

    /// Adds the [`kinds`] that match a glob. Only those are then used, and those that they need.
    pub fn kinds(mut self, glob: &str) -> Result<Self> {
        let pattern = Pattern::new(glob).ok().filter(|it| kinds().any(|name| it.matches(name)));
        self.kinds.push(pattern.ok_or_else(|| {
            let names: Vec<&str> = kinds().collect();
            Error::new(ErrorKind::Usage, format_args!("the kinds are {}", names.join(", ")))
        })?);
        Ok(self)
    }
}

impl Log {
    /// Reads a log that has been stored.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        guard::caught(|| mutate::Log::parse(&text::decode(bytes)?).map(Self).map_err(invalid))
    }

    /// The kind of each record, in order.
    pub fn kinds(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.0.records.iter().map(|record| record.kind.name)
    }
}

impl std::fmt::Display for Log {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0.to_json())
    }
}

impl<'a> Original<'a> {
    /// Reads a SPIR-V binary.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        guard::caught(|| spirv::read(bytes).map(|_| Self(bytes)))
    }

    /// The parts of the module that no transformation can change, each with the reason.
    pub fn obstacles(&self, options: &Options) -> Result<Vec<String>> {
        guard::caught(|| Ok(self.context(Rules::default(), &options.uniforms)?.obstacles()))
    }

    /// Makes a variant at random.
    pub fn mutate(&self, options: &Options) -> Result<Variant> {
        let Options { seed, steps, donors, uniforms, kinds } = options;
        let is_chosen =
            |kind: &&Kind| kinds.is_empty() || kinds.iter().any(|it| it.matches(kind.name));
        let (kinds, rules) = (&Vec::from_iter(mutate::kinds().filter(is_chosen)), Rules::default());
        guard::caught(|| {
            let mut context = self.context(rules, uniforms)?;
            // Each variant reads its own modules, whose analyses cannot be shared among threads.
            let donors = [self].into_iter().chain(donors).map(|it| spirv::read(it.0));
            let donors = &donors.collect::<Result<Vec<_>>>()?;
            let options = mutate::Options { seed: *seed, steps: *steps, kinds, donors };
            let records = mutate::mutate(&mut context, options);
            let log = Log(mutate::Log { rules, uniforms: uniforms.clone(), records });
            Ok(Variant { bytes: context.to_bytes(), log })
        })
    }

    /// Applies up to `count` records from the start of a log again. Those that do not apply are skipped.
    pub fn replay(&self, log: &Log, count: usize) -> Result<Replay> {
        guard::caught(|| {
            let mut context = self.context(log.0.rules, &log.0.uniforms)?;
            context.make_room(&log.0.records);
            let skipped =
                log.0.records.iter().take(count).enumerate().filter_map(|(index, record)| {
                    let reason = context.apply(record).err()?.to_owned();
                    Some(Rejected { index, kind: record.kind.name, reason })
                });
            Ok(Replay { skipped: skipped.collect(), bytes: context.to_bytes() })
        })
    }

    /// Runs `spirv-val` after each record of a log, and gives the first whose result it rejects.
    /// `environment` is such as `vulkan1.2`. It is an error if it rejects the original.
    pub fn validate(&self, log: &Log, environment: Option<&str>) -> Result<Option<Rejected>> {
        guard::caught(|| {
            let mut context = self.context(log.0.rules, &log.0.uniforms)?;
            if let Some(complaint) = command::spirv_val(&context.to_bytes(), environment)? {
                return Err(invalid(format_args!("spirv-val rejects the input: {complaint}")));
            }
            for (index, record) in log.0.records.iter().enumerate() {
                let reason = match context.apply(record) {
                    Ok(()) => command::spirv_val(&context.to_bytes(), environment)?,
                    Err(refusal) => Some(refusal.to_owned()),
                };
                if let Some(reason) = reason {
                    return Ok(Some(Rejected { index, kind: record.kind.name, reason }));
                }
            }
            Ok(None)
        })
    }

    /// The module, ready for transformations.
    fn context(&self, rules: Rules, uniforms: &[Uniform]) -> Result<Context> {
        Context::under(rules, spirv::read(self.0)?, uniforms).map_err(|error| {
            invalid(&error).in_input(matches!(error, ModuleError::Uniform { .. }).into())
        })
    }
}
