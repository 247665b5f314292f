//! What the passes share while they work on one function: the options, and the cached analyses.
//!
//! An analysis describes the function as the last pass left it, and is dropped with any change. A
//! debug build checks that what it hands out is current.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use unkern_ir::{Function, Module, PointerWidths};

use crate::analysis::divergence::{Among, Divergence};
use crate::analysis::facts::Facts;
use crate::analysis::uses::Uses;
use crate::flow::Steering;
use crate::{Options, rule_names, rules};

pub(crate) struct Context {
    /// All of the module but the function itself.
    pub module: Arc<Module>,
    pub pointers: PointerWidths,
    pub is_exact: bool,
    pub ids_from_zero: bool,
    /// Whether only the printer is still to come, so that reading well is all that counts.
    pub is_last: bool,
    /// Whether vectors are now kept whole.
    pub has_tiles: bool,
    /// Whether barriers now say all the order among work-items that lock-step gave.
    pub has_barriers: bool,
    /// How often the function has changed.
    pub revision: u64,
    /// The passes that have found nothing to do in this revision.
    pub idle: Vec<&'static str>,
    /// What there was when `exec` was last removed.
    pub steering: Option<Steering>,
    /// For each rule, whether it is left out, and how often it has applied.
    pub is_off: Vec<bool>,
    pub hits: Vec<u32>,
    /// The revision and the number of ops at the last renumbering.
    compacted: Option<(u64, usize)>,
    analyses: Analyses,
}

#[derive(Default)]
struct Analyses {
    uses: Option<Rc<Uses>>,
    divergence: [Option<Rc<Divergence>>; 2],
    facts: Option<Option<Rc<RefCell<Facts>>>>,
}

impl Context {
    pub fn new(module: Arc<Module>, options: &Options) -> Self {
        let is_off = rule_names().map(|name| options.disabled_rules.iter().any(|off| off == name));
        // What looks like a compiler's expansion in a typed module is what its source said.
        let is_exact = options.exact || module.is_typed;
        let blank = Self::blank(module, is_exact, is_off.collect());
        Self { ids_from_zero: options.ids_from_zero, ..blank }
    }

    fn blank(module: Arc<Module>, is_exact: bool, is_off: Vec<bool>) -> Self {
        Self {
            pointers: module.pointers,
            module,
            is_exact,
            ids_from_zero: false,
            is_last: false,
            has_tiles: false,
            has_barriers: false,
            revision: 0,
            idle: Vec::new(),
            steering: None,
            hits: vec![0; is_off.len()],
            is_off,
            compacted: None,
            analyses: Analyses::default(),
        }
    }

    /// A context for trying something on a copy of the function.
    pub fn scratch(&self) -> Self {
        Self::blank(self.module.clone(), self.is_exact, self.is_off.clone())
    }

    /// Goes on from a copy of the function, on which `scratch` was used.
    pub fn absorb(&mut self, scratch: Self) {
        self.hits.iter_mut().zip(scratch.hits).for_each(|(all, own)| *all += own);
        self.invalidate();
    }

    pub fn is_on(&self, rewrite: rules::Named) -> bool {
        !self.is_off[rewrite.number()]
    }

    pub fn count(&mut self, rewrite: rules::Named) {
        self.hits[rewrite.number()] += 1;
    }

    /// Records that the function has changed.
    pub fn invalidate(&mut self) {
        self.revision += 1;
        self.idle.clear();
        self.analyses = Analyses::default();
    }

    pub fn compact(&mut self, function: &mut Function) {
        if self.compacted != Some((self.revision, function.insts.len())) {
            function.compact();
            self.analyses = Analyses::default();
            self.compacted = Some((self.revision, function.insts.len()));
        }
    }

    /// A stage starts as it would from the text form, so that text and binary give one result.
    pub fn start_stage(&mut self, function: &mut Function) {
        self.compact(function);
        self.idle.clear();
    }

    pub fn uses(&mut self, function: &Function) -> Rc<Uses> {
        let uses = self.analyses.uses.get_or_insert_with(|| Rc::new(Uses::new(function)));
        debug_assert!(uses.describes(function), "a pass changed `{}` unnoticed", function.name);
        uses.clone()
    }

    pub fn divergence(&mut self, function: &Function, among: Among) -> Rc<Divergence> {
        let (uses, cfg) = (self.uses(function), function.current_cfg());
        let analyse = || Rc::new(Divergence::new(function, &cfg, &uses, among));
        self.analyses.divergence[among as usize].get_or_insert_with(analyse).clone()
    }

    /// `None` if the formulas grow too large. Asking a question adds to them.
    pub fn facts(&mut self, function: &Function) -> Option<Rc<RefCell<Facts>>> {
        let analyse = || Some(Rc::new(Facts::new(function, &function.current_cfg())?.into()));
        self.analyses.facts.get_or_insert_with(analyse).clone()
    }
}
