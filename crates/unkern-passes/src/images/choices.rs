//! Follows some values together through the choices and merges that make them.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::work::{recurse, spend};
use unkern_ir::{Block, Build, Emit, Type, Value, Values};

use crate::edit::Editor;

/// The most groups of values that one search follows.
const MAX_GROUPS: usize = 4096;

enum Origin {
    Undefined,
    Chosen(Value, [Values; 2]),
    Merged(Block, Vec<Values>),
    /// None of them is a choice or a merge.
    Plain,
}

/// Each of the values dominates their use, so the last merge comes after all others.
fn origin(editor: &Editor, values: &[Value]) -> Origin {
    spend(values.len());
    let merges = values.iter().filter_map(|&it| editor.merge_block(it));
    if values.iter().all(|&it| editor.function.is_undefined(it)) {
        Origin::Undefined
    } else if let Some(first) = values.iter().find_map(|&it| editor.choice(it)) {
        let side = |holds| {
            let own = |&value: &Value| match editor.choice(value) {
                Some(node) if node.a == first.a => [node.c, node.b][usize::from(holds)],
                _ => value,
            };
            values.iter().map(own).collect()
        };
        Origin::Chosen(first.a, [side(true), side(false)])
    } else if let Some(block) = merges.max_by_key(|&it| editor.cfg.rpo(it)) {
        let passed: Vec<_> = values.iter().map(|&it| editor.on_edges(block, it)).collect();
        let edge = |edge: usize| passed.iter().map(|it| it[edge]).collect();
        Origin::Merged(block, (0..passed[0].len()).map(edge).collect())
    } else {
        Origin::Plain
    }
}

/// All that the values may be together, in a fixed order. `None` if that is too much.
pub(super) fn alternatives(editor: &Editor, values: &[Value]) -> Option<Vec<Values>> {
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    let mut work = vec![Values::from_slice(values)];
    while let Some(group) = work.pop() {
        if !seen.insert(group.clone()) {
            continue;
        }
        (seen.len() <= MAX_GROUPS).then_some(())?;
        match origin(editor, &group) {
            Origin::Undefined => {}
            Origin::Chosen(_, sides) => work.extend(sides.into_iter().rev()),
            Origin::Merged(_, edges) => work.extend(edges.into_iter().rev()),
            Origin::Plain => found.push(group),
        }
    }
    Some(found)
}

/// Makes the same choices as some values do, among what stands for each of their [`alternatives`].
pub(super) struct Parallel {
    ty: Type,
    made: FxHashMap<Values, Value>,
}

impl Parallel {
    pub fn new(ty: Type) -> Self {
        Self { ty, made: FxHashMap::default() }
    }

    pub fn define(&mut self, alternative: Values, value: Value) {
        self.made.insert(alternative, value);
    }

    /// All alternatives must be defined.
    pub fn build(&mut self, editor: &mut Editor, values: &[Value]) -> Value {
        if let Some(&known) = self.made.get(values) {
            return known;
        }
        let made = recurse(|| match origin(editor, values) {
            Origin::Undefined | Origin::Plain => editor.undefined(self.ty),
            Origin::Chosen(condition, sides) => {
                let [yes, no] = sides.map(|side| self.build(editor, &side));
                editor.select(condition, yes, no)
            }
            Origin::Merged(block, edges) => {
                let param = editor.add_param(block, self.ty);
                self.define(values.into(), param);
                for (edge, group) in edges.iter().enumerate() {
                    let passed = self.build(editor, group);
                    editor.pass(param, edge, passed);
                }
                param
            }
        });
        self.define(values.into(), made);
        made
    }
}

/// The parameters and constant samplers that a pointer may be, unless it may be anything else.
pub(super) fn candidates(editor: &Editor, handle: Value) -> Option<Vec<Value>> {
    let all: Vec<Value> = alternatives(editor, &[handle])?.iter().map(|it| it[0]).collect();
    let function = &*editor.function;
    let is_named =
        |&it: &Value| function.handle(it).is_some() || function.constant_sampler(it).is_some();
    (!all.is_empty() && all.iter().all(is_named)).then_some(all)
}

/// The one type that all the candidates for an image have, apart from their access.
pub(super) fn kind_of(editor: &Editor, image: Value) -> Option<unkern_ir::ImageKind> {
    let all = candidates(editor, image)?;
    let kind = |&it: &Value| editor.function.handle(it)?.kind();
    kind(&all[0]).filter(|&first| all.iter().all(|it| kind(it) == Some(first)))
}
