//! What is known about a module but is not in it. A replay finds it all again.

use rustc_hash::FxHashMap;
use unkern_spirv::Id;

/// The user's word that a scalar in a uniform block holds a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Uniform {
    pub set: u32,
    pub binding: u32,
    pub indices: Vec<u32>,
    pub words: Vec<u32>,
}

/// A fact about one id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// The block never runs.
    Dead,
    /// No use of the value affects any output.
    Irrelevant,
    /// The memory behind the pointer affects no output.
    IrrelevantPointee,
    /// The function ends soon and has no visible effect.
    Livesafe,
    /// The function came from a donor, and is valid in any stage.
    Donated,
    /// The access chain's indices are clamped.
    Clamped,
    /// The value may be undefined, so live code must not rely on it and it equals nothing.
    Unsteady,
}

impl Mark {
    pub const ALL: [Self; 7] = [
        Self::Dead,
        Self::Irrelevant,
        Self::IrrelevantPointee,
        Self::Livesafe,
        Self::Donated,
        Self::Clamped,
        Self::Unsteady,
    ];
}

/// A value, or one part of a composite.
pub type Datum = (Id, Option<u32>);

#[derive(Clone)]
pub enum Fact {
    Marked(Id, Mark),
    Synonyms(Datum, Datum),
    /// The result, the opcode and the operands.
    Equation(Id, u16, [Id; 2]),
}

#[derive(Clone, Default)]
pub struct Facts {
    marks: FxHashMap<Id, u8>,
    marked: [Vec<Id>; Mark::ALL.len()],
    class_of: FxHashMap<Datum, usize>,
    classes: Vec<Vec<Datum>>,
    /// Everything that has a synonym, in the order of discovery.
    pub related: Vec<Datum>,
    equations: FxHashMap<Id, (u16, [Id; 2])>,
    pub solved: Vec<Id>,
}

impl Facts {
    pub fn has(&self, id: Id, mark: Mark) -> bool {
        self.marks.get(&id).is_some_and(|marks| marks >> mark as u8 & 1 == 1)
    }

    pub fn marked(&self, mark: Mark) -> &[Id] {
        &self.marked[mark as usize]
    }

    /// Whether the value can equal another.
    pub fn is_dependable(&self, id: Id) -> bool {
        !self.has(id, Mark::Irrelevant) && !self.has(id, Mark::Unsteady)
    }

    pub fn synonyms(&self, datum: Datum) -> &[Datum] {
        self.class_of.get(&datum).map_or(&[], |&class| &self.classes[class])
    }

    pub fn are_synonyms(&self, a: Datum, b: Datum) -> bool {
        let same_class =
            || self.class_of.get(&a).is_some_and(|it| self.class_of.get(&b) == Some(it));
        self.is_dependable(a.0) && self.is_dependable(b.0) && (a == b || same_class())
    }

    pub fn equation(&self, id: Id) -> Option<(u16, [Id; 2])> {
        self.equations.get(&id).copied().filter(|_| self.is_dependable(id))
    }

    pub fn add(&mut self, fact: Fact) {
        match fact {
            Fact::Marked(id, mark) if !self.has(id, mark) => {
                *self.marks.entry(id).or_default() |= 1 << mark as u8;
                self.marked[mark as usize].push(id);
            }
            Fact::Synonyms(a, b) if self.is_dependable(a.0) && self.is_dependable(b.0) => {
                let mut pair = [self.class(a), self.class(b)];
                pair.sort_by_key(|&class| self.classes[class].len());
                let [small, large] = pair;
                if small != large {
                    let moved = std::mem::take(&mut self.classes[small]);
                    self.class_of.extend(moved.iter().map(|&datum| (datum, large)));
                    self.classes[large].extend(moved);
                }
            }
            Fact::Equation(id, opcode, operands) => {
                self.equations.insert(id, (opcode, operands));
                self.solved.push(id);
            }
            _ => {}
        }
    }

    fn class(&mut self, datum: Datum) -> usize {
        *self.class_of.entry(datum).or_insert_with(|| {
            self.related.push(datum);
            self.classes.push(vec![datum]);
            self.classes.len() - 1
        })
    }
}
