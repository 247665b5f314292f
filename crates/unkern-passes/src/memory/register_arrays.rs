//! Gives back a private array that the compiler kept in registers.
//!
//! Such an array is a tuple of values. A read is a chain of choices on the index, and a write is one
//! choice for each element, which makes a new *version* of the tuple. If only one version is needed at
//! a time, one array in memory can hold each in turn. A walk through the blocks shows that, and says
//! where its loads and stores go.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Bits, Block, Build, Emit, Exit, Function, Inst, Op, Space, Type, Value, work};

use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

const LEAST_ELEMENTS: usize = 4;
const MAX_ARRAYS: usize = 16;
const MAX_VERSIONS: usize = 256;

type Tuple = Rc<[Value]>;

/// A chain of choices that gives one element, and the `default` one for an index out of range.
struct Read {
    chain: Vec<Inst>,
    tuple: Tuple,
    index: Value,
    default: usize,
}

enum Version {
    /// Any values, which are stored one by one.
    Given,
    Written {
        old: Tuple,
        index: Value,
        new: Value,
    },
    Merged(Block, Vec<Tuple>),
}

pub(crate) fn restore_register_arrays(function: &mut Function, context: &mut Context) {
    for _ in 0..MAX_ARRAYS {
        let mut editor = Editor::new(function, context);
        let (uses, mut tried) = (editor.context.uses(editor.function), FxHashSet::default());
        let reads = reads(&editor, &uses);
        let mut arrays =
            reads.iter().filter_map(|it| Array::around(&editor, &reads, it, &mut tried));
        let Some(plan) = arrays.find_map(|it| it.plan(&editor, &uses)) else { return };
        plan.apply(&mut editor);
        editor.finish();
    }
}

/// The index and the number that a choice compares, and then its two sides.
fn by_index(editor: &Editor, value: Value) -> Option<(Value, Bits, Value, Value)> {
    let choice = editor.node(value).filter(|it| it.op == Op::Select)?;
    let (index, number) = editor.by_constant(Op::Eq, choice.a)?;
    (editor.ty(index) == Type::I32).then_some((index, number, choice.b, choice.c))
}

fn reads(editor: &Editor, uses: &Uses) -> Vec<Read> {
    let mut inner = FxHashSet::default();
    let read = |(_, last): (Block, Inst)| {
        let (mut rest, mut chain, mut found) = (editor.result(last), Vec::new(), Vec::new());
        let (index, ty) = (by_index(editor, rest)?.0, editor.ty(rest));
        let is_number = !ty.is_bool() && !ty.is_vector() && ty.space().is_none();
        (is_number && !inner.contains(&last)).then_some(())?;
        while let Some((_, number, own, other)) = by_index(editor, rest).filter(|it| {
            let is_new = found.iter().all(|&(number, _)| number != it.1);
            it.0 == index && is_new && (chain.is_empty() || uses.of(rest).len() == 1)
        }) {
            work::spend(found.len());
            chain.extend(editor.function.inst_of(rest));
            found.push((number, own));
            rest = other;
        }
        inner.extend(chain.iter().copied());
        let mut elements = vec![None; found.len() + 1];
        for (number, element) in found {
            *elements.get_mut(usize::try_from(number).ok()?)? = Some(element);
        }
        let default = elements.iter().position(Option::is_none)?;
        let tuple = Tuple::from_iter(elements.iter().map(|it| it.unwrap_or(rest)));
        (tuple.len() >= LEAST_ELEMENTS).then_some(Read { chain, tuple, index, default })
    };
    editor.insts_of(|op| op == Op::Select).into_iter().rev().filter_map(read).collect()
}

fn version_of(editor: &Editor, tuple: &Tuple) -> Version {
    let written = || {
        let (index, _, new, _) = by_index(editor, tuple[0])?;
        let old = tuple.iter().zip(0..).map(|(&element, number)| {
            by_index(editor, element).filter(|it| (it.0, it.1, it.2) == (index, number, new))
        });
        Some(Version::Written {
            old: old.map(|it| Some(it?.3)).collect::<Option<_>>()?,
            index,
            new,
        })
    };
    let merged = || {
        let block = editor.merge_block(tuple[0])?;
        tuple.iter().all(|&it| editor.merge_block(it) == Some(block)).then_some(())?;
        let passed = Vec::from_iter(tuple.iter().map(|&it| editor.on_edges(block, it)));
        let on_edge = |edge| passed.iter().map(|it| it[edge]).collect();
        Some(Version::Merged(block, (0..passed[0].len()).map(on_edge).collect()))
    };
    written().or_else(merged).unwrap_or(Version::Given)
}

/// The versions of one array, and their reads.
struct Array<'a> {
    versions: FxHashMap<Tuple, Version>,
    reads: Vec<&'a Read>,
}

/// An access, which goes before an op or else at the end of its block.
struct Access {
    block: Block,
    before: Option<Inst>,
    index: Index,
    kind: Kind,
}

enum Index {
    Fixed(usize),
    Computed(Value),
}

enum Kind {
    Store(Value),
    /// The load stands for a chain, with its default.
    Read(Value, usize),
    /// It stands for an element, wherever this op or exit uses that.
    Element(Value),
}

struct Plan {
    ty: Type,
    length: usize,
    accesses: Vec<Access>,
}

impl<'a> Array<'a> {
    /// `None` for one that is never written by an index.
    fn around(
        editor: &Editor,
        all: &'a [Read],
        first: &Read,
        tried: &mut FxHashSet<Tuple>,
    ) -> Option<Self> {
        (!tried.contains(&first.tuple)).then_some(())?;
        let earlier = |start: &Tuple| {
            let (mut versions, mut work) = (FxHashMap::default(), vec![start.clone()]);
            while let Some(tuple) = work.pop() {
                work::spend(tuple.len());
                if versions.contains_key(&tuple) {
                    continue;
                }
                let version = version_of(editor, &tuple);
                match &version {
                    Version::Written { old, .. } => work.push(old.clone()),
                    Version::Merged(_, passed) => work.extend(passed.iter().cloned()),
                    Version::Given => {}
                }
                versions.insert(tuple, version);
                (versions.len() <= MAX_VERSIONS).then_some(())?;
            }
            Some(versions)
        };
        let mut array = Self { versions: earlier(&first.tuple)?, reads: Vec::new() };
        for read in all.iter().filter(|it| it.tuple.len() == first.tuple.len()) {
            if !array.holds(&read.tuple) {
                let more = earlier(&read.tuple).filter(|it| it.keys().any(|it| array.holds(it)));
                array.versions.extend(more.into_iter().flatten());
            }
            array.reads.extend(array.holds(&read.tuple).then_some(read));
        }
        tried.extend(array.versions.keys().cloned());
        array.versions.values().any(|it| matches!(it, Version::Written { .. })).then_some(array)
    }

    /// Whether a tuple is a version whose elements come from the array.
    fn holds(&self, tuple: &Tuple) -> bool {
        self.versions.get(tuple).is_some_and(|it| !matches!(it, Version::Given))
    }

    fn plan(&self, editor: &Editor, uses: &Uses) -> Option<Plan> {
        let mut walk = Walk::new(self, editor);
        let merges = self.versions.values().filter(|it| matches!(it, Version::Merged(..)));
        (editor.cfg.is_reducible() && merges.count() == walk.merges.len()).then_some(())?;
        for tuple in self.versions.keys().filter(|it| self.holds(it)) {
            for (at, &element) in tuple.iter().enumerate() {
                walk.elements.insert(element, (tuple, at)).is_none().then_some(())?;
            }
        }
        let is_exit = |&it: &Value| uses.of(it).iter().any(|it| matches!(it, Use::Exit(_)));
        (!walk.elements.keys().any(is_exit)).then_some(())?;
        let mut starts: SecondaryMap<Block, Option<&Tuple>> = SecondaryMap::new();
        let mut ends = starts.clone();
        for &block in &editor.cfg.order {
            let entries = editor.cfg.incoming(block).iter();
            let mut entries = entries.filter(|it| !editor.cfg.is_retreating(it.from, block));
            let first = entries.next().and_then(|it| ends[it.from]);
            starts[block] = first.filter(|_| entries.all(|it| ends[it.from] == first));
            // A loop that writes the array and carries no version has none at its start.
            if editor.cfg.loops().is_header(block) && walk.is_changed_in(block) {
                starts[block] = None;
            }
            ends[block] = walk.block(block, starts[block])?;
        }
        let (&first, _) = walk.elements.iter().next()?;
        let length = self.reads.first()?.tuple.len();
        Some(Plan { ty: editor.ty(first), length, accesses: walk.accesses })
    }
}

/// Follows which version the array holds.
struct Walk<'a> {
    array: &'a Array<'a>,
    editor: &'a Editor<'a>,
    /// The version and the place of each value that is to come from the array.
    elements: FxHashMap<Value, (&'a Tuple, usize)>,
    /// Each choice of a read, and whether it is the last.
    chains: FxHashMap<Inst, (&'a Read, bool)>,
    merges: FxHashMap<Block, &'a Tuple>,
    written: FxHashSet<&'a Tuple>,
    accesses: Vec<Access>,
}

impl<'a> Walk<'a> {
    fn new(array: &'a Array<'a>, editor: &'a Editor<'a>) -> Self {
        let chains = array.reads.iter().flat_map(|&read| {
            read.chain.iter().enumerate().map(move |(at, &inst)| (inst, (read, at == 0)))
        });
        let merges = array.versions.iter().filter_map(|(tuple, version)| match version {
            Version::Merged(block, _) => Some((*block, tuple)),
            _ => None,
        });
        let (elements, written, accesses) = Default::default();
        Self {
            array,
            editor,
            elements,
            chains: chains.collect(),
            merges: merges.collect(),
            written,
            accesses,
        }
    }

    fn is_changed_in(&self, header: Block) -> bool {
        let function = &*self.editor.function;
        self.editor.cfg.loop_blocks(header).any(|block| {
            work::spend(function.blocks[block].insts.len());
            function.values_in(block).any(|it| self.elements.contains_key(&it))
                || function.successors(block).any(|it| self.merges.contains_key(&it))
        })
    }

    /// Gives the version at the block's end. `None` if one is needed that the array does not hold.
    fn block(&mut self, block: Block, start: Option<&'a Tuple>) -> Option<Option<&'a Tuple>> {
        let (function, cfg) = (&*self.editor.function, &self.editor.cfg);
        let mut held = self.merges.get(&block).copied().or(start);
        let (count, is_empty) = (self.accesses.len(), held.is_none());
        for &inst in &function.blocks[block].insts {
            let (data, place) = (&function.insts[inst], (block, Some(inst)));
            let made = data.results.first().and_then(|it| self.elements.get(it)).map(|it| it.0);
            if let Some(&(read, is_last)) = self.chains.get(&inst) {
                (!is_last || held == Some(&read.tuple)).then_some(())?;
                (!self.elements.contains_key(&read.index)).then_some(())?;
                let kind = Kind::Read(data.results[0], read.default);
                is_last.then(|| self.add(place, Index::Computed(read.index), kind));
            } else if let Some(tuple) = made {
                let Version::Written { old, index, new } = &self.array.versions[tuple] else {
                    return None;
                };
                if self.written.insert(tuple) {
                    (!self.elements.contains_key(index)).then_some(())?;
                    self.use_all(place, held, &[*new])?;
                    self.hold(place, held, old, false)?;
                    self.add(place, Index::Computed(*index), Kind::Store(*new));
                    held = Some(tuple);
                }
            } else {
                self.use_all(place, held, &data.args)?;
            }
        }
        let mut needed = None;
        for (slot, edge) in function.blocks[block].exit.edges().iter().enumerate() {
            let merged = self.merges.get(&edge.target).map(|&it| (it, &self.array.versions[it]));
            let pairs = edge.args.iter().zip(&function.blocks[edge.target].params);
            let others = pairs.filter(|it| merged.is_none_or(|own| !own.0.contains(it.1)));
            self.use_all((block, None), held, &Vec::from_iter(others.map(|it| *it.0)))?;
            if let Some((_, Version::Merged(_, passed))) = merged {
                let mut entries = cfg.incoming(edge.target).iter();
                let tuple = &passed[entries.position(|it| (it.from, it.slot) == (block, slot))?];
                (*needed.get_or_insert(tuple) == tuple).then_some(())?;
            }
        }
        let Some(needed) = needed else { return Some(held) };
        self.hold((block, None), held, needed, is_empty && self.accesses.len() == count)?;
        Some(Some(needed))
    }

    fn add(&mut self, (block, before): (Block, Option<Inst>), index: Index, kind: Kind) {
        self.accesses.push(Access { block, before, index, kind });
    }

    /// Loads those of some operands that are elements.
    fn use_all(
        &mut self,
        place: (Block, Option<Inst>),
        held: Option<&Tuple>,
        values: &[Value],
    ) -> Option<()> {
        for &value in values {
            if let Some(&(_, at)) = self.elements.get(&value) {
                (held?[at] == value).then_some(())?;
                self.add(place, Index::Fixed(at), Kind::Element(value));
            }
        }
        Some(())
    }

    /// Stores the elements that differ. Where the array `is_free`, each store follows its value.
    fn hold(
        &mut self,
        place: (Block, Option<Inst>),
        held: Option<&Tuple>,
        wanted: &Tuple,
        is_free: bool,
    ) -> Option<()> {
        let function = &*self.editor.function;
        let differs = |it: &(usize, Value)| held.is_none_or(|held| held[it.0] != it.1);
        let missing = Vec::from_iter(wanted.iter().copied().enumerate().filter(differs));
        self.use_all(place, held, &Vec::from_iter(missing.iter().map(|it| it.1)))?;
        let (insts, mut next) = (&function.blocks[place.0].insts, 0);
        for (at, value) in missing.into_iter().filter(|it| !function.is_undefined(it.1)) {
            let made = insts.iter().position(|&it| Some(it) == function.inst_of(value));
            next = made.map_or(next, |it| next.max(it + 1));
            let before = if is_free { insts.get(next).copied() } else { place.1 };
            self.add((place.0, before), Index::Fixed(at), Kind::Store(value));
        }
        Some(())
    }
}

/// An index that is surely below `length` in this block, without any mask that it has no need of.
fn in_range(editor: &Editor, block: Block, index: Value, length: Bits) -> Option<Value> {
    let counted = || {
        let is_idle = |it: &(Value, Bits)| (it.1 + 1).is_power_of_two() && it.1 + 1 >= length;
        let counter = editor.by_constant(Op::And, index).filter(is_idle).map_or(index, |it| it.0);
        let header = editor.merge_block(counter)?;
        let Exit::Branch(test, edges) = &editor.function.blocks[header].exit else { return None };
        let bound = editor.by_constant(Op::Slt, *test).or(editor.by_constant(Op::Ult, *test))?;
        let is_small = |bits: Bits| bits <= length;
        let rises = |&it: &Value| {
            let step = editor.by_constant(Op::Add, it).filter(|it| it.0 == counter).map(|it| it.1);
            editor.bits(it).or(step).is_some_and(is_small)
        };
        let body = edges[0].target;
        let is_tested = editor.cfg.incoming(body).len() == 1 && editor.cfg.dominates(body, block);
        // Each way round passes the test, so the counter cannot wrap.
        let repeats_after_test = editor.cfg.incoming(header).iter().all(|it| {
            !editor.cfg.is_retreating(it.from, header) || editor.cfg.dominates(body, it.from)
        });
        let is_bounded = bound.0 == counter && is_small(bound.1) && is_tested && repeats_after_test;
        (is_bounded && editor.on_edges(header, counter).iter().all(rises)).then_some(counter)
    };
    counted().or((editor.possible(index) < length).then_some(index))
}

impl Plan {
    fn apply(self, editor: &mut Editor) {
        let (size, length) = (self.ty.bytes(), self.length as u32);
        let kernel = editor.function.kernel.as_mut().expect("the pass is for kernels");
        let start = kernel.private_bytes.next_multiple_of(16);
        kernel.private_bytes = start + size * length;
        let pointer = editor.context.pointers.pointer(Space::Private);
        let first = editor.segment_part(pointer, start, size * length);
        let (entry, made) = (editor.function.entry(), std::mem::take(&mut editor.unplaced));
        editor.function.blocks[entry].insts.splice(0..0, made);
        let (mut loaded, mut last) = (FxHashMap::default(), None);
        for Access { block, before, index, kind } in self.accesses {
            if last.replace((block, before)) != Some((block, before)) {
                loaded.clear();
            }
            editor.origin = match before {
                Some(inst) => editor.function.insts[inst].origin,
                None => editor.function.blocks[block].exit_origin,
            };
            let (mut index, is_inside) = match index {
                Index::Fixed(at) => (editor.word(at as u32), editor.boolean(true)),
                Index::Computed(index) => match in_range(editor, block, index, length.into()) {
                    Some(index) => (index, editor.boolean(true)),
                    None => {
                        let length = editor.word(length);
                        (index, editor.ult(index, length))
                    }
                },
            };
            if let Kind::Read(_, default) = kind {
                let default = editor.word(default as u32);
                index = editor.select(is_inside, index, default);
            }
            let offset = editor.make_by(Op::Mul, index, size.into());
            let place = editor.ptr_add(first, offset);
            match kind {
                Kind::Store(value) => {
                    editor.store_with(
                        false,
                        place,
                        loaded.get(&value).copied().unwrap_or(value),
                        is_inside,
                    );
                }
                Kind::Read(chain, _) => {
                    let element = editor.load(self.ty, place);
                    editor.replace(chain, element);
                }
                Kind::Element(value) => {
                    let element =
                        *loaded.entry(value).or_insert_with(|| editor.load(self.ty, place));
                    let swap = |old| if old == value { element } else { old };
                    match before {
                        Some(inst) => {
                            for (at, old) in editor.visit(inst).1.into_iter().enumerate() {
                                editor.set_arg(inst, at, swap(old));
                            }
                        }
                        None => editor.map_exit(block, swap),
                    }
                }
            }
            let (made, insts) =
                (editor.unplaced.drain(..), &mut editor.function.blocks[block].insts);
            let at = insts.iter().position(|&it| Some(it) == before).unwrap_or(insts.len());
            work::spend(at);
            insts.splice(at..at, made);
        }
    }
}
