//! Finds the bugs that power failures cause in a program in LLVM IR. The manual's `power-model.md` is the contract.
//!
//! ```
//! use unkern::File;
//! use unkern::power::{Kind, System};
//!
//! let program = b"@count = global i32 0
//!     declare void @checkpoint()
//!     define i32 @main() {
//!       call void @checkpoint()
//!       %old = load i32, ptr @count
//!       %new = add i32 %old, 1
//!       store i32 %new, ptr @count
//!       ret i32 %new
//!     }";
//! let mut system = System::default();
//! system.nvm = Some("globals".to_owned());
//! let report = File::open(program)?.power(&system)?.report;
//! assert_eq!((report.findings[0].kind, &*report.findings[0].object), (Kind::DataAccess, "count"));
//! # Ok::<(), unkern::Error>(())
//! ```

mod sarif;
mod system;

use std::collections::BTreeMap;

use serde::Serialize;
pub use system::System;
pub use unkern_power::{Access, Event, EventKind, Finding, Kind, Number, Outcome, Report};

use crate::error::Result;
use crate::file::Content;
use crate::frontend::no_power;
use crate::text::counted;
use crate::{File, guard};

/// The result of [`File::power`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Analysis {
    /// The findings and the gaps. It serialises as `unkern power --json` prints it. Having no findings
    /// says nothing unless it is complete and has no gaps.
    pub report: Report,
    /// For each source file that debug info names, the directory in which it was compiled.
    pub directories: BTreeMap<String, String>,
}

/// All that happened in a run with failures. It serialises as the file of `unkern run --power-log`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Log {
    /// How it ended, and what it gave to the world.
    pub result: Outcome,
    /// Each checkpoint, failure, input and output.
    pub events: Vec<Event>,
    /// How many more there were than a log holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events_left_out: Option<u64>,
}

impl File<'_> {
    /// Runs the program without failures to locate hazards, and then replays them.
    pub fn power(&self, system: &System) -> Result<Analysis> {
        let Content::Modules(modules) = &self.content else { return Err(no_power()) };
        let program = modules.first().and_then(|it| it.executable()).ok_or_else(no_power)?;
        let mut system = system.clone();
        system.fail_at = None;
        guard::caught(|| program.power(&system))
    }
}

/// What replaying a finding has shown, as a phrase.
pub fn effect(finding: &Finding) -> String {
    match (finding.changed, &finding.effect) {
        (_, Some(effect)) => effect.clone(),
        (Some(_), None) => {
            format!("the result stays the same in {}", counted(finding.replays, "replay"))
        }
        (None, None) => "not replayed".to_owned(),
    }
}
