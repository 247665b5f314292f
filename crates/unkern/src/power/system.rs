//! Describes a system that loses power: its settings, their presets and the config file.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use unkern_launch::Scalar;
use unkern_power::{
    Failure, Freshness, Input, Mode, Number, Options, Output, Regions, Schedule, Section,
};

use crate::error::{Error, ErrorKind, Result};
use crate::text;

/// A system that loses power. Each field is the flag of `unkern power` or `unkern run` and the key of a
/// config file that have its name, and is written as they are. The values are checked when they are used.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct System {
    /// The regions in non-volatile memory, from `globals,stack,heap`.
    #[serde(deserialize_with = "joined")]
    pub nvm: Option<String>,
    /// The regions that a checkpoint saves even though they are non-volatile.
    #[serde(deserialize_with = "joined")]
    pub restore: Option<String>,
    /// Where the variables of a section lie, as `NAME=nvm` or `NAME=sram`.
    #[serde(deserialize_with = "listed")]
    pub section: Vec<String>,
    /// The function whose calls are checkpoints, in place of `checkpoint`.
    pub checkpoint: Option<String>,
    /// Whether a checkpoint may precede any step.
    pub dynamic: bool,
    /// With that, the most steps that power lasts after a checkpoint.
    pub depth: Option<u64>,
    /// A preset: `mementos`, `dino`, `ratchet`, `hibernus` or `quickrecall`.
    pub system: Option<String>,
    /// The numbers that calls of a function return in turn, as `NAME=V,...`.
    #[serde(deserialize_with = "listed")]
    pub input: Vec<String>,
    /// The inputs whose samples must be fresh when they are used.
    #[serde(deserialize_with = "listed")]
    pub most_recent: Vec<String>,
    /// The inputs whose samples must be saved before they are used.
    #[serde(deserialize_with = "listed")]
    pub long_term: Vec<String>,
    /// The steps that one charge lasts.
    pub budget: Option<u64>,
    /// A function `void NAME(void)` to call after each resume.
    pub on_restore: Option<String>,
    /// The functions that act on the world, as `NAME=once` or `NAME=idempotent`.
    #[serde(deserialize_with = "listed")]
    pub output: Vec<String>,
    /// The limit on a run, in place of 100,000,000 steps.
    pub max_steps: Option<u64>,
    /// Whether the report is wanted as JSON. That is up to the caller.
    pub json: bool,
    /// Whether it is wanted as SARIF.
    pub sarif: bool,
    /// The schedules to replay for each finding, in place of 64.
    pub replays: Option<usize>,
    /// For a run, the steps after which power fails, as `S,...` or `C:S,...`.
    #[serde(deserialize_with = "joined")]
    pub fail_at: Option<String>,
    /// For a run, where its [`Log`](super::Log) is wanted. Only with this is there one; writing it is up to the caller.
    pub power_log: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of strings")]
enum Words {
    Text(String),
    Number(u64),
    List(Vec<Words>),
}

impl Words {
    fn flattened(self) -> Vec<String> {
        match self {
            Self::Text(text) => vec![text],
            Self::Number(number) => vec![number.to_string()],
            Self::List(items) => items.into_iter().flat_map(Self::flattened).collect(),
        }
    }
}

fn listed<'d, D: serde::Deserializer<'d>>(source: D) -> Result<Vec<String>, D::Error> {
    Words::deserialize(source).map(Words::flattened)
}

fn joined<'d, D: serde::Deserializer<'d>>(source: D) -> Result<Option<String>, D::Error> {
    listed(source).map(|words| Some(words.join(",")))
}

const REGIONS: [&str; 3] = ["globals", "stack", "heap"];

fn regions(option: &str, list: Option<&str>) -> Result<Regions, String> {
    let words: Vec<&str> = list
        .unwrap_or("")
        .split(',')
        .map(str::trim)
        .filter(|word| !["", "none"].contains(word))
        .collect();
    if let Some(other) = words.iter().find(|word| !REGIONS.contains(word)) {
        return Err(format!(
            "--{option}: `{other}` is not a region; they are {}",
            REGIONS.join(", ")
        ));
    }
    let [globals, stack, heap] = REGIONS.map(|region| words.contains(&region));
    Ok(Regions { globals, stack, heap })
}

fn usage(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, cause)
}

fn name_of(entry: &str) -> &str {
    entry.split('=').next().unwrap_or(entry).trim()
}

fn input_of(entry: &str) -> Result<Input, String> {
    let (name, values) =
        entry.split_once('=').ok_or_else(|| format!("--input {entry}: write it as NAME=V,..."))?;
    let number = |word: &str| {
        let number = Scalar::integer(word.trim())
            .map(Number::Integer)
            .or_else(|_| Scalar::real(word.trim()).map(Number::Real));
        number.map_err(|_| format!("--input {entry}: `{word}` is not a number"))
    };
    Ok(Input {
        name: name.trim().to_owned(),
        values: values.split(',').map(number).collect::<Result<_, _>>()?,
        freshness: None,
    })
}

fn output_of(entry: &str) -> Result<Output, String> {
    match entry.split_once('=').map(|it| it.1.trim()) {
        Some(kind @ ("once" | "idempotent")) => {
            Ok(Output { name: name_of(entry).to_owned(), is_idempotent: kind == "idempotent" })
        }
        _ => Err(format!("--output {entry}: write it as NAME=once or NAME=idempotent")),
    }
}

fn section_of(entry: &str) -> Result<Section, String> {
    match entry.split_once('=').map(|it| it.1.trim()) {
        Some(kind @ ("nvm" | "sram")) => {
            Ok(Section { name: name_of(entry).to_owned(), is_nvm: kind == "nvm" })
        }
        _ => Err(format!("--section {entry}: write it as NAME=nvm or NAME=sram")),
    }
}

impl System {
    /// Reads a TOML config file that lies in `directory`.
    pub fn parse(bytes: &[u8], directory: &Path) -> Result<Self> {
        // An export may leave a zero.
        let text = text::decode(bytes)?.replace(['\0', '\x1a', '\u{feff}'], "");
        let mut system: Self = toml::from_str(&text)
            .map_err(|error| usage(error.message()).at_span(&text, error.span().unwrap_or(0..0)))?;
        system.power_log = system.power_log.map(|log| directory.join(log));
        Ok(system)
    }

    /// These settings, and for the rest those of `under`, as flags stand over a config file.
    pub fn over(self, mut under: Self) -> Result<Self> {
        under.system = under.system.filter(|_| self.system.is_none());
        Ok(self.with_preset()?.merged(under.with_preset()?))
    }

    fn with_preset(mut self) -> Result<Self> {
        let (all, none) = (Some(REGIONS.join(",")), Self::default());
        let preset = match self.system.take().as_deref() {
            None | Some("mementos") => none,
            Some("dino") => Self { restore: Some("globals".to_owned()), ..none },
            Some("ratchet") => Self { nvm: all, ..none },
            Some("hibernus") => Self { dynamic: true, depth: Some(0), ..none },
            Some("quickrecall") => Self { nvm: all, dynamic: true, depth: Some(0), ..none },
            Some(other) => {
                return Err(usage(format_args!("--system: `{other}` is not a preset"))
                    .with_help("they are mementos, dino, ratchet, hibernus and quickrecall"));
            }
        };
        Ok(self.merged(preset))
    }

    /// What these say of one input, output or section replaces what `under` says of it.
    fn merged(self, under: Self) -> Self {
        let merged = |own: &[String], under: Vec<String>, rivals: &[String]| {
            let kept = under
                .into_iter()
                .filter(|entry| !rivals.iter().any(|it| name_of(it) == name_of(entry)));
            kept.chain(own.iter().cloned()).collect()
        };
        let with_freshness = [&self.most_recent[..], &self.long_term].concat();
        Self {
            input: merged(&self.input, under.input, &self.input),
            output: merged(&self.output, under.output, &self.output),
            section: merged(&self.section, under.section, &self.section),
            most_recent: merged(&self.most_recent, under.most_recent, &with_freshness),
            long_term: merged(&self.long_term, under.long_term, &with_freshness),
            nvm: self.nvm.or(under.nvm),
            restore: self.restore.or(under.restore),
            checkpoint: self.checkpoint.or(under.checkpoint),
            dynamic: self.dynamic || under.dynamic,
            depth: self.depth.or(under.depth),
            system: None,
            budget: self.budget.or(under.budget),
            on_restore: self.on_restore.or(under.on_restore),
            max_steps: self.max_steps.or(under.max_steps),
            json: self.json || (under.json && !self.sarif),
            sarif: self.sarif || (under.sarif && !self.json),
            replays: self.replays.or(under.replays),
            fail_at: self.fail_at.or(under.fail_at),
            power_log: self.power_log.or(under.power_log),
        }
    }

    pub(crate) fn options(&self) -> Result<Options> {
        self.clone().with_preset()?.checked().map_err(usage)
    }

    pub(crate) fn schedule(&self, options: &Options) -> Result<Schedule> {
        let Some(list) = &self.fail_at else { return Ok(Schedule::Natural) };
        let failures = Failure::parse_list(list, options.mode != Mode::Static);
        failures.map(Schedule::Given).map_err(|cause| usage(format_args!("--fail-at: {cause}")))
    }

    fn checked(&self) -> Result<Options, String> {
        let mode = match (self.dynamic, self.depth) {
            (false, None) => Mode::Static,
            (false, Some(_)) => return Err("--depth needs --dynamic".to_owned()),
            (true, Some(depth)) => Mode::Dynamic { depth },
            // A given schedule says how long power lasts.
            (true, None) if self.fail_at.is_some() => Mode::Dynamic { depth: u64::MAX },
            (true, None) => return Err("--dynamic needs --depth N".to_owned()),
        };
        if self.dynamic
            && (self.budget.is_some() || !self.most_recent.is_empty() || !self.long_term.is_empty())
        {
            return Err(
                "--most-recent, --long-term and --budget need static checkpoints".to_owned()
            );
        }
        if self.budget == Some(0) {
            return Err("--budget must be at least 1".to_owned());
        }
        let mut inputs =
            self.input.iter().map(|entry| input_of(entry)).collect::<Result<Vec<_>, _>>()?;
        for (names, freshness) in
            [(&self.most_recent, Freshness::MostRecent), (&self.long_term, Freshness::LongTerm)]
        {
            for name in names {
                let input = inputs.iter_mut().find(|input| input.name == *name);
                let input = input.ok_or_else(|| {
                    format!("`{name}` is not an input; give its values with --input {name}=V,...")
                })?;
                if input.freshness.replace(freshness).is_some_and(|other| other != freshness) {
                    return Err(format!("`{name}` cannot be both --most-recent and --long-term"));
                }
            }
        }
        let defaults = Options::default();
        let checkpoint = self.checkpoint.clone().unwrap_or(defaults.checkpoint);
        let mut names: Vec<&str> = self
            .input
            .iter()
            .chain(&self.output)
            .map(|entry| name_of(entry))
            .chain([&*checkpoint])
            .collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!(
                "`{}` is given more than one part, as an input, an output or the checkpoint",
                pair[0]
            ));
        }
        Ok(Options {
            nvm: regions("nvm", self.nvm.as_deref())?,
            restore: regions("restore", self.restore.as_deref())?,
            sections: self.section.iter().map(|it| section_of(it)).collect::<Result<_, _>>()?,
            checkpoint,
            mode,
            inputs,
            outputs: self.output.iter().map(|entry| output_of(entry)).collect::<Result<_, _>>()?,
            budget: self.budget,
            max_steps: self.max_steps.unwrap_or(defaults.max_steps),
            on_restore: self.on_restore.clone(),
        })
    }

    /// The flags that give `unkern run` the same system, for replaying a finding.
    pub fn flags(&self) -> Vec<String> {
        let (depth, limit) =
            (self.depth.map(|it| it.to_string()), self.max_steps.map(|it| it.to_string()));
        let given = [
            ("--system", self.system.as_slice()),
            ("--depth", depth.as_slice()),
            ("--nvm", self.nvm.as_slice()),
            ("--restore", self.restore.as_slice()),
            ("--section", &self.section),
            ("--checkpoint", self.checkpoint.as_slice()),
            ("--input", &self.input),
            ("--output", &self.output),
            ("--on-restore", self.on_restore.as_slice()),
            ("--max-steps", limit.as_slice()),
        ];
        let pairs = given.into_iter().flat_map(|(flag, values)| {
            values.iter().flat_map(move |value| [flag.to_owned(), value.clone()])
        });
        self.dynamic.then(|| "--dynamic".to_owned()).into_iter().chain(pairs).collect()
    }
}
