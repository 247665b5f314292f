//! Cuts a log down to the records that the caller's test needs.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use unkern_mutate::{self as mutate, Judge, Record};
use unkern_spirv::Module;

use super::{Log, Original, Variant};
use crate::error::{Error, Result};
use crate::guard;

struct Session<'a, E> {
    test: &'a mut dyn FnMut(&[u8]) -> Result<bool, E>,
    keep: &'a mut dyn FnMut(&Variant) -> Result<(), E>,
    best: Variant,
    hasher: RandomState,
    /// Different logs often give the same module.
    verdicts: HashMap<u64, bool>,
}

impl Original<'_> {
    /// Drops records from a log until none can go without its variant failing `is_interesting`, which
    /// is asked once about each candidate. `keep` hears of each result that is smaller than the last.
    /// `None` if the whole log is not interesting.
    pub fn shrink<E: From<Error>>(
        &self,
        log: &Log,
        mut is_interesting: impl FnMut(&[u8]) -> Result<bool, E>,
        mut keep: impl FnMut(&Variant) -> Result<(), E>,
    ) -> Result<Option<Variant>, E> {
        let mut session = Session {
            test: &mut is_interesting,
            keep: &mut keep,
            best: Variant { bytes: Vec::new(), log: log.clone() },
            hasher: RandomState::new(),
            verdicts: HashMap::new(),
        };
        let kept = guard::caught(|| {
            let context = self.context(log.0.rules, &log.0.uniforms)?;
            Ok(mutate::shrink(&context, log.0.records.clone(), &mut session))
        })??;
        Ok(kept.map(|_| session.best))
    }
}

impl<E> Judge for Session<'_, E> {
    type Error = E;

    fn is_interesting(&mut self, candidate: &Module) -> Result<bool, E> {
        let bytes = candidate.to_bytes();
        let key = self.hasher.hash_one(&bytes);
        if let Some(&verdict) = self.verdicts.get(&key) {
            return Ok(verdict);
        }
        let verdict = (self.test)(&bytes)?;
        self.verdicts.insert(key, verdict);
        Ok(verdict)
    }

    fn keep(&mut self, records: &[Record], module: &Module) -> Result<(), E> {
        (self.best.log.0.records, self.best.bytes) = (records.to_vec(), module.to_bytes());
        (self.keep)(&self.best)
    }
}
