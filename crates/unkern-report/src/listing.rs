//! The code that a function came from, as rows, and the blocks that they make up.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::reverse_postorder;
use unkern_ir::{self as ir, Function, Module, Op, Origin};

#[derive(Debug, Default)]
pub struct Listing {
    /// `Assembly` or `IR`.
    pub(crate) notation: &'static str,
    pub(crate) rows: Vec<Row>,
    pub(crate) blocks: Vec<Block>,
}

#[derive(Debug)]
pub struct Row {
    /// What stands in the margin.
    pub(crate) place: String,
    pub(crate) text: String,
    /// What the source's lines know it by.
    pub(crate) origin: Option<u64>,
    pub(crate) block: Option<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Block {
    pub label: String,
    pub rows: usize,
    pub successors: Vec<usize>,
}

impl Row {
    /// An instruction that the file puts at `stated`, and the IR at `address`.
    pub fn instruction(stated: u64, address: u64, text: String) -> Self {
        Self { place: format!("{stated:06x}"), text, origin: Some(address), block: None }
    }

    pub fn label(name: &str) -> Self {
        Self { place: String::new(), text: format!("{name}:"), origin: None, block: None }
    }
}

impl Listing {
    /// Instructions, in the blocks that the `mark` ops of their functions show.
    pub fn of_machine_code(mut rows: Vec<Row>, functions: &[Function]) -> Self {
        let indices: FxHashMap<u64, usize> =
            rows.iter().enumerate().filter_map(|(index, row)| Some((row.origin?, index))).collect();
        let mut blocks: Vec<Block> = Vec::new();
        for function in functions {
            let first = blocks.len();
            for (members, successors) in marked_blocks(function) {
                let members: Vec<usize> =
                    members.iter().filter_map(|address| indices.get(address).copied()).collect();
                members.iter().for_each(|&row| rows[row].block = Some(blocks.len()));
                blocks.push(Block {
                    label: members.first().map(|&it| rows[it].place.clone()).unwrap_or_default(),
                    rows: members.len(),
                    successors: successors.iter().map(|successor| first + successor).collect(),
                });
            }
        }
        Self { notation: "Assembly", rows, blocks }
    }

    /// Instructions in order of address, in blocks that are given by their addresses and successors.
    pub fn of_ranges<'a>(
        mut rows: Vec<Row>,
        ranges: impl Iterator<Item = (RangeInclusive<u64>, &'a [usize])>,
    ) -> Self {
        let block = |(index, (range, successors)): (usize, (RangeInclusive<u64>, &[usize]))| {
            let first = rows.partition_point(|row| row.origin < Some(*range.start()));
            let end = rows.partition_point(|row| row.origin <= Some(*range.end()));
            let members = &mut rows[first..end];
            members.iter_mut().for_each(|row| row.block = Some(index));
            let label = members.first().map(|row| row.place.clone()).unwrap_or_default();
            Block { label, rows: members.len(), successors: successors.to_vec() }
        };
        let blocks = ranges.enumerate().map(block).collect();
        Self { notation: "Assembly", rows, blocks }
    }

    /// The ops of some functions, each with the origin that it has in `numbered`, which is a copy of
    /// them that has been through [`number_ops`].
    pub fn of_ir(functions: &[Function], numbered: &[Function]) -> Self {
        let mut listing = Self { notation: "IR", ..Self::default() };
        for (function, numbered) in functions.iter().zip(numbered) {
            listing.rows.push(Row::label(&function.name.escape_debug().to_string()));
            let order = reverse_postorder(function);
            let indices: FxHashMap<ir::Block, usize> =
                order.iter().copied().zip(listing.blocks.len()..).collect();
            for block in order {
                let (data, first) = (&function.blocks[block], listing.rows.len());
                let mut add = |text: String, origin| {
                    let (place, origin) = (String::new(), number(origin));
                    listing.rows.push(Row { place, text, origin, block: Some(indices[&block]) });
                };
                add(function.show_head(block), Origin::Unknown);
                for &inst in data.insts.iter().filter(|&&it| function.insts[it].op != Op::Mark) {
                    add(format!("    {}", function.show_inst(inst)), numbered.insts[inst].origin);
                }
                add(
                    format!("    {}", function.show_exit(block)),
                    numbered.blocks[block].exit_origin,
                );
                let successors = data.exit.edges().iter().map(|it| indices[&it.target]).collect();
                let rows = listing.rows.len() - first - 1;
                listing.blocks.push(Block { label: block.to_string(), rows, successors });
            }
        }
        listing
    }
}

/// Gives each op without an address a line number of its own, by which a statement can be traced
/// back to it. The passes make nothing of a line, as they do of an address.
pub fn number_ops(module: &mut Module) {
    let mut line = 0;
    for function in &mut module.functions {
        let file = function.intern_symbol("");
        for origin in origins(function).filter(|origin| !matches!(origin, Origin::Address(_))) {
            line += 1;
            *origin = Origin::Line { file, line };
        }
    }
}

/// Turns those numbers into what the printer of source keeps for each line.
pub fn numbers_as_addresses(module: &mut Module) {
    for origin in module.functions.iter_mut().flat_map(origins) {
        *origin = number(*origin).map_or(Origin::Unknown, Origin::Address);
    }
}

fn origins(function: &mut Function) -> impl Iterator<Item = &mut Origin> {
    let exits = function.blocks.values_mut().map(|block| &mut block.exit_origin);
    function.insts.values_mut().map(|inst| &mut inst.origin).chain(exits)
}

fn number(origin: Origin) -> Option<u64> {
    match origin {
        Origin::Address(address) => Some(address),
        // Apart from all addresses.
        Origin::Line { line, .. } => Some(1 << 63 | u64::from(line)),
        Origin::Unknown => None,
    }
}

/// The machine's own blocks: the addresses in each, and the indices of its successors. A lifter adds
/// blocks that hold no instruction, and may split one in the middle of another.
fn marked_blocks(function: &Function) -> Vec<(Vec<u64>, Vec<usize>)> {
    let marks = |block: ir::Block| {
        let ops = function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]);
        ops.filter(|data| data.op == Op::Mark).filter_map(|data| number(data.origin))
    };
    let mut marked = reverse_postorder(function);
    marked.retain(|&block| marks(block).next().is_some());
    let indices: FxHashMap<ir::Block, usize> = marked.iter().copied().zip(0..).collect();
    let successors = |&block: &ir::Block| {
        let (mut pending, mut seen, mut found) = (vec![block], FxHashSet::default(), Vec::new());
        while let Some(from) = pending.pop() {
            for edge in
                function.blocks[from].exit.edges().iter().filter(|it| seen.insert(it.target))
            {
                match indices.get(&edge.target) {
                    Some(&index) => found.push(index),
                    None => pending.push(edge.target),
                }
            }
        }
        found
    };
    let successors: Vec<Vec<usize>> = marked.iter().map(successors).collect();
    let mut entries = vec![0; marked.len()];
    successors.iter().flatten().for_each(|&index| entries[index] += 1);
    // A block whose only way in is another's only way out belongs to that one, which comes earlier.
    let mut homes: Vec<Option<usize>> = vec![None; marked.len()];
    let mut blocks: Vec<(Vec<u64>, Vec<usize>)> = Vec::new();
    for (index, &block) in marked.iter().enumerate() {
        let home = *homes[index].get_or_insert(blocks.len());
        blocks.resize_with(blocks.len().max(home + 1), Default::default);
        blocks[home].0.extend(marks(block));
        match successors[index][..] {
            [next] if next > index && entries[next] == 1 => homes[next] = Some(home),
            _ => blocks[home].1.clone_from(&successors[index]),
        }
    }
    let targets = blocks.iter_mut().flat_map(|block| &mut block.1);
    targets.for_each(|target| *target = homes[*target].expect("each block has a home"));
    blocks
}
