//! Lays arrays over each other where no two of their elements are live at once.
//!
//! This is a register allocator's coalescing, on *cells* of a dword or less. A copy between arrays
//! that then lie at one place is dropped, and a loop may update its array in place.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use unkern_ir::{Block, Type, Value, work};

use super::model::{Loop, Node, Slot, Target, Tiles};
use super::schedule::{Item, Schedule};
use crate::edit::Editor;

pub(super) struct Layout {
    /// For each array, the first of those with which it shares memory, and where it starts in that.
    places: Vec<(usize, i64)>,
}

/// A block or an edge.
#[derive(Default)]
struct Stretch {
    /// The cells that are touched, in turn, and whether each time they are written.
    events: Vec<(Range<usize>, bool)>,
    successors: Vec<usize>,
}

struct Cells<'a> {
    editor: &'a Editor<'a>,
    tiles: &'a Tiles,
    /// The number of each array's first cell, and then that of all cells.
    starts: Vec<usize>,
}

fn cell_bytes(element: Type) -> u32 {
    element.element().bytes().min(4)
}

impl Cells<'_> {
    fn at(&self, Slot { array, offset }: Slot, ty: Type) -> Range<usize> {
        let size = cell_bytes(self.tiles.arrays[array].element);
        let first = self.starts[array] + (offset / size) as usize;
        first..first + (ty.bytes() / size) as usize
    }

    fn read(&self, values: impl Iterator<Item = Value>, stretch: &mut Stretch) {
        let cells =
            |it| Some((self.at(self.tiles.source(self.editor, it)?, self.editor.ty(it)), false));
        stretch.events.extend(values.filter_map(cells));
    }

    fn run(&self, repeat: &Loop, reads_shared: bool, stretch: &mut Stretch) {
        for iteration in 0..repeat.count {
            self.read(
                repeat.shared().filter(|_| reads_shared && iteration + 1 == repeat.count),
                stretch,
            );
            for node in &repeat.nodes {
                if let &Node::Element { array, ty, ref offsets } = node {
                    let own = offsets
                        .chunks(offsets.len() / repeat.count)
                        .nth(iteration)
                        .into_iter()
                        .flatten();
                    stretch
                        .events
                        .extend(own.map(|&offset| (self.at(Slot { array, offset }, ty), false)));
                }
            }
            if let &Target::Slots(array, ref offsets) = &repeat.target {
                let slot = Slot { array, offset: offsets[iteration] };
                stretch.events.push((self.at(slot, self.tiles.arrays[array].element), true));
            }
        }
    }

    /// They are as `emit` makes them. Each block is followed by its edges.
    fn stretches(&self, schedule: &Schedule) -> Vec<Stretch> {
        let (function, mut numbers, mut count) =
            (&*self.editor.function, SecondaryMap::<Block, usize>::new(), 0);
        for &block in &self.editor.cfg.order {
            numbers[block] = count;
            count += 1 + function.blocks[block].exit.edges().len();
        }
        let mut all = Vec::new();
        for &block in &self.editor.cfg.order {
            let (exit, mut stretch) = (&function.blocks[block].exit, Stretch::default());
            for &item in &schedule.items[block] {
                match item {
                    Item::Op(inst) => {
                        self.read(function.insts[inst].args.iter().copied(), &mut stretch)
                    }
                    Item::Loop(index) => {
                        let repeat = &self.tiles.loops[index];
                        repeat
                            .fills
                            .iter()
                            .chain([repeat])
                            .for_each(|it| self.run(it, true, &mut stretch));
                    }
                }
            }
            self.read(exit.operands().iter().copied(), &mut stretch);
            stretch.successors.extend((1..=exit.edges().len()).map(|it| numbers[block] + it));
            all.push(stretch);
            for (slot, edge) in exit.edges().iter().enumerate() {
                let mut stretch =
                    Stretch { events: Vec::new(), successors: vec![numbers[edge.target]] };
                let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
                let (loops, kept) = (
                    self.tiles.on_edge(block, slot),
                    passed.filter(|it| schedule.needed.contains(*it.1)),
                );
                self.read(
                    kept.map(|it| *it.0).chain(loops.iter().flat_map(|it| it.shared())),
                    &mut stretch,
                );
                loops.iter().for_each(|it| self.run(it, false, &mut stretch));
                all.push(stretch);
            }
        }
        all
    }
}

/// For each cell, the times at which it is live, from the last back.
fn lives(stretches: &[Stretch], cells: usize) -> Vec<Vec<Range<usize>>> {
    let mut live_in = vec![vec![0_u64; cells.div_ceil(64)]; stretches.len()];
    let live_out = |live_in: &[Vec<u64>], stretch: &Stretch| {
        let word = |at: usize| stretch.successors.iter().fold(0, |all, &it| all | live_in[it][at]);
        Vec::from_iter((0..cells.div_ceil(64)).map(word))
    };
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (index, stretch) in stretches.iter().enumerate().rev() {
            let mut live = live_out(&live_in, stretch);
            work::spend(live.len() + stretch.events.len());
            for (range, is_write) in stretch.events.iter().rev() {
                for cell in range.clone() {
                    live[cell / 64] =
                        live[cell / 64] & !(1 << (cell % 64)) | u64::from(!is_write) << (cell % 64);
                }
            }
            has_changed |= live != live_in[index];
            live_in[index] = live;
        }
    }
    let (mut lives, mut time) = (vec![Vec::new(); cells], usize::MAX);
    // The end of the life that each cell is in.
    let (mut ends, mut before) = (vec![None; cells], vec![0; cells.div_ceil(64)]);
    for (index, stretch) in stretches.iter().enumerate().rev() {
        for (at, (word, old)) in live_out(&live_in, stretch).into_iter().zip(&before).enumerate() {
            for cell in (0..64)
                .filter(|bit| word != *old && (word ^ old) >> bit & 1 != 0)
                .map(|bit| 64 * at + bit)
            {
                match ends[cell].take() {
                    Some(end) => lives[cell].push(time..end),
                    None => ends[cell] = Some(time),
                }
            }
        }
        for (range, is_write) in stretch.events.iter().rev() {
            for cell in range.clone() {
                let end = ends[cell].take().unwrap_or(time);
                if *is_write { lives[cell].push(time - 1..end) } else { ends[cell] = Some(end) }
            }
            time -= 1;
        }
        (time, before) = (time - 1, live_in[index].clone());
    }
    lives.iter_mut().zip(ends).for_each(|(life, end)| life.extend(end.map(|end| time..end)));
    lives
}

fn meet(mut a: &[Range<usize>], mut b: &[Range<usize>]) -> bool {
    while let ([first, ..], [second, ..]) = (a, b) {
        match (first.start >= second.end, second.start >= first.end) {
            (true, _) => a = &a[1..],
            (_, true) => b = &b[1..],
            _ => return true,
        }
    }
    false
}

impl Layout {
    pub fn of(editor: &Editor, tiles: &Tiles, schedule: &Schedule) -> Self {
        let mut starts = vec![0];
        for (index, array) in tiles.arrays.iter().enumerate() {
            starts.push(
                starts[index]
                    + array.values.len()
                        * (array.element.bytes() / cell_bytes(array.element)) as usize,
            );
        }
        let cells = Cells { editor, tiles, starts };
        let lives = lives(&cells.stretches(schedule), cells.starts[tiles.arrays.len()]);
        let mut layout = Self { places: (0..tiles.arrays.len()).map(|it| (it, 0)).collect() };
        let all = || {
            tiles
                .edge_copies
                .iter()
                .map(|it| &it.1)
                .chain(&tiles.loops)
                .flat_map(|it| it.fills.iter().chain([it]))
        };
        // Each array's widest access, which its place must suit.
        let mut widths = Vec::from_iter(tiles.arrays.iter().map(|it| it.element.bytes()));
        for node in all().flat_map(|it| &it.nodes) {
            if let &Node::Element { array, ty, .. } = node {
                widths[array] = widths[array].max(ty.bytes());
            }
        }
        for (_, inst) in editor.insts_of(|op| op == unkern_ir::Op::Vector) {
            if let Some(slot) = tiles.source(editor, editor.result(inst)) {
                widths[slot.array] = widths[slot.array].max(editor.ty(editor.result(inst)).bytes());
            }
        }
        for is_copy in [true, false] {
            for repeat in all().filter(|it| is_copy == (it.nodes.len() == 1)) {
                let Target::Slots(to, written) = &repeat.target else { continue };
                for node in &repeat.nodes {
                    let Node::Element { array: from, ty, offsets } = node else { continue };
                    let shift = i64::from(offsets[0]) - i64::from(written[0]);
                    let is_parallel = offsets
                        .iter()
                        .map(|&it| i64::from(it) - shift)
                        .eq(written.iter().map(|&it| it.into()));
                    let is_whole =
                        written.len() == tiles.arrays[*to].values.len() && written.len() > 1;
                    if is_parallel && *ty == tiles.arrays[*to].element && (is_copy || is_whole) {
                        layout.try_to_share(&cells, &lives, &widths, [*from, *to], shift);
                    }
                }
            }
        }
        layout
    }

    /// Lets `to` start so many bytes into `from`, with all that already shares memory with either.
    fn try_to_share(
        &mut self,
        cells: &Cells,
        lives: &[Vec<Range<usize>>],
        widths: &[u32],
        [from, to]: [usize; 2],
        shift: i64,
    ) {
        let (kept, moved) = (self.places[from], self.places[to]);
        let members = |group: usize, shift: i64| {
            let places = self.places.iter().enumerate().filter(|it| it.1.0 == group);
            Vec::from_iter(places.map(|(array, place)| (array, place.1 + shift)))
        };
        let (first, second) = (members(kept.0, 0), members(moved.0, kept.1 + shift - moved.1));
        let lowest = first.iter().chain(&second).map(|it| it.1).min().unwrap_or(0);
        let is_aligned =
            first.iter().chain(&second).all(|it| (it.1 - lowest) % i64::from(widths[it.0]) == 0);
        let size = i64::from(cell_bytes(cells.tiles.arrays[from].element));
        let clash = |a: &(usize, i64), b: &(usize, i64)| {
            let own = |array: usize| &lives[cells.starts[array]..cells.starts[array + 1]];
            let skipped = |by: i64| (by / size).max(0) as usize;
            work::spend(own(a.0).len().min(own(b.0).len()));
            let mut pairs = own(a.0)
                .iter()
                .skip(skipped(b.1 - a.1))
                .zip(own(b.0).iter().skip(skipped(a.1 - b.1)));
            pairs.any(|(a, b)| meet(a, b))
        };
        if kept.0 != moved.0
            && is_aligned
            && !first.iter().any(|a| second.iter().any(|b| clash(a, b)))
        {
            first
                .into_iter()
                .chain(second)
                .for_each(|it| self.places[it.0] = (kept.0.min(moved.0), it.1 - lowest));
        }
    }

    /// The slot in the first array that shares this one's memory.
    pub fn place(&self, Slot { array, offset }: Slot) -> Slot {
        Slot { array: self.places[array].0, offset: self.places[array].1 as u32 + offset }
    }
}
