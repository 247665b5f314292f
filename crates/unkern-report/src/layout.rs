//! Draws a control-flow graph that fits a narrow pane.
//!
//! Blocks stand in ranks, each below all that lead to it. An edge to the next rank is a curve. Longer
//! ones run in lanes beside the ranks that they pass, forward on the right and back on the left, so
//! no edge crosses a block, and those with one target share a lane.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::listing::Block;

/// A browser takes too long over more.
const MAX_BLOCKS: usize = 5000;
const WIDTH: i32 = 84;
const HEIGHT: i32 = 38;
const COLUMN_GAP: i32 = 20;
const RANK_GAP: i32 = 36;
const LANE_GAP: i32 = 10;
const MARGIN: i32 = 24;

#[derive(Debug, Serialize)]
pub struct Picture<'a> {
    /// The left, the top, the width and the height.
    frame: [i32; 4],
    size: [i32; 2],
    nodes: Vec<Node<'a>>,
    edges: Vec<Edge>,
}

#[derive(Debug, Serialize)]
struct Node<'a> {
    /// Of the middle of its top.
    x: i32,
    y: i32,
    label: &'a str,
    rows: usize,
}

#[derive(Debug, Serialize)]
struct Edge {
    from: usize,
    to: usize,
    back: bool,
    /// In SVG's notation.
    path: String,
}

/// `None` if there are too many blocks.
pub fn draw(blocks: &[Block]) -> Option<Picture<'_>> {
    if blocks.len() > MAX_BLOCKS {
        return None;
    }
    let ranks = ranks(blocks);
    let (xs, half_widths) = columns(blocks, &ranks);
    let node = |(index, block): (usize, _)| {
        let &Block { ref label, rows, .. } = block;
        Node { x: xs[index], y: ranks[index] as i32 * (HEIGHT + RANK_GAP), label, rows }
    };
    let nodes: Vec<Node> = blocks.iter().enumerate().map(node).collect();
    let mut edges = Vec::new();
    // The sources of the long edges, by their direction and their target.
    let mut bundles: BTreeMap<(bool, usize), Vec<usize>> = BTreeMap::new();
    for (from, block) in blocks.iter().enumerate() {
        for &to in &block.successors {
            if ranks[to] == ranks[from] + 1 {
                edges.push(Edge { from, to, back: false, path: curve(&nodes[from], &nodes[to]) });
            } else {
                bundles.entry((ranks[to] <= ranks[from], to)).or_default().push(from);
            }
        }
    }
    let passed = |back: bool, to: usize, sources: &[usize]| {
        let others = sources.iter().map(|&from| ranks[from]);
        match back {
            true => ranks[to]..others.max().unwrap_or(0) + 1,
            false => others.min().unwrap_or(0) + 1..ranks[to],
        }
    };
    let mut bundles: Vec<_> = bundles.into_iter().collect();
    // Short ones first, so that they lie inside.
    bundles.sort_by_key(|&((back, to), ref sources)| passed(back, to, sources).len());
    let mut reaches = [half_widths.clone(), half_widths];
    for ((back, to), sources) in bundles {
        let reach = &mut reaches[usize::from(back)][passed(back, to, &sources)];
        let distance = reach.iter().max().unwrap_or(&0) + LANE_GAP;
        reach.fill(distance);
        let lane = if back { -distance } else { distance };
        let edge =
            |from: usize| Edge { from, to, back, path: detour(&nodes[from], &nodes[to], lane) };
        edges.extend(sources.into_iter().map(edge));
    }
    let [right, left] = reaches.map(|reach| reach.into_iter().max().unwrap_or(0) + MARGIN);
    let bottom = nodes.iter().map(|node| node.y + HEIGHT).max().unwrap_or(0);
    let frame = [-left, -MARGIN, left + right, bottom + 2 * MARGIN];
    Some(Picture { frame, size: [WIDTH, HEIGHT], nodes, edges })
}

/// The length of the longest path to each block, without the edges that close a loop. What the first
/// block does not reach, such as a called function, starts below the rest.
fn ranks(blocks: &[Block]) -> Vec<usize> {
    let (mut ranks, mut next_free) = (vec![0; blocks.len()], 0);
    let (mut is_seen, mut is_ranked) = (vec![false; blocks.len()], vec![false; blocks.len()]);
    for root in 0..blocks.len() {
        let (mut path, mut postorder) = (Vec::new(), Vec::new());
        if !std::mem::replace(&mut is_seen[root], true) {
            path.push((root, blocks[root].successors.iter()));
            ranks[root] = next_free;
        }
        while let Some((block, successors)) = path.last_mut() {
            match successors.find(|&&next| !std::mem::replace(&mut is_seen[next], true)) {
                Some(&next) => path.push((next, blocks[next].successors.iter())),
                None => {
                    postorder.push(*block);
                    path.pop();
                }
            }
        }
        for &block in postorder.iter().rev() {
            is_ranked[block] = true;
            next_free = next_free.max(ranks[block] + 1);
            for &next in blocks[block].successors.iter().filter(|&&next| !is_ranked[next]) {
                ranks[next] = ranks[next].max(ranks[block] + 1);
            }
        }
    }
    ranks
}

/// The middle of each block, and half the width of each rank. A rank is centred, and in the order
/// of the blocks that lead to it.
fn columns(blocks: &[Block], ranks: &[usize]) -> (Vec<i32>, Vec<i32>) {
    let mut rows = vec![Vec::new(); ranks.iter().max().map_or(0, |last| last + 1)];
    ranks.iter().enumerate().for_each(|(block, &rank)| rows[rank].push(block));
    let (mut xs, mut pulls) = (vec![0; blocks.len()], vec![(0_i64, 0_i64); blocks.len()]);
    let place = |row: &mut Vec<usize>| {
        row.sort_by_key(|&block| pulls[block].0 / pulls[block].1.max(1));
        let spread = (row.len() as i32 - 1) * (WIDTH + COLUMN_GAP) / 2;
        for (&block, column) in row.iter().zip(0..) {
            xs[block] = column * (WIDTH + COLUMN_GAP) - spread;
            for &next in &blocks[block].successors {
                pulls[next] = (pulls[next].0 + i64::from(xs[block]), pulls[next].1 + 1);
            }
        }
        spread + WIDTH / 2
    };
    let half_widths = rows.iter_mut().map(place).collect();
    (xs, half_widths)
}

fn curve(from: &Node, to: &Node) -> String {
    let lean = (to.x - from.x).signum() * WIDTH / 8;
    let (start, end, middle) = (from.x + lean, to.x - lean, to.y - RANK_GAP / 2);
    format!("M{start} {}C{start} {middle} {end} {} {end} {}", from.y + HEIGHT, middle - 6, to.y)
}

fn detour(from: &Node, to: &Node, lane: i32) -> String {
    let (side, bottom) = (lane.signum() * WIDTH / 3, from.y + HEIGHT);
    let (below, above) = (bottom + RANK_GAP / 4, to.y - RANK_GAP / 2);
    format!("M{} {bottom}V{below}H{lane}V{above}H{}V{}", from.x + side, to.x + side, to.y)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(successors: &[&[usize]]) -> Vec<Block> {
        successors.iter().map(|it| Block { successors: it.to_vec(), ..Block::default() }).collect()
    }

    #[test]
    fn a_block_is_below_all_that_lead_to_it_but_for_loops() {
        let blocks = graph(&[&[1, 4], &[2, 3], &[3], &[1, 4], &[], &[6], &[6]]);
        assert_eq!(ranks(&blocks), [0, 1, 2, 3, 4, 5, 6]);
        let edges = draw(&blocks).unwrap().edges;
        let back: Vec<_> = edges.iter().filter(|it| it.back).map(|it| (it.from, it.to)).collect();
        assert_eq!((edges.len(), back), (9, vec![(6, 6), (3, 1)]));
    }

    #[test]
    fn nothing_overlaps_a_block_in_random_graphs() {
        let mut random = unkern_ir::random::SplitMix64(1);
        let mut draw_below = |limit| random.below(limit);
        for count in 1..80 {
            let mut block = || (0..draw_below(4)).map(|_| draw_below(count)).collect();
            let blocks: Vec<_> =
                (0..count).map(|_| Block { successors: block(), ..Block::default() }).collect();
            let Picture { nodes, edges, frame, .. } = draw(&blocks).unwrap();
            for (index, a) in nodes.iter().enumerate() {
                assert!(nodes[..index].iter().all(|b| a.y != b.y || (a.x - b.x).abs() > WIDTH));
            }
            for Edge { from, to, path, .. } in &edges {
                let Some(lane) = path.split(['H', 'V']).nth(2) else { continue };
                let lane: i32 = lane.parse().unwrap();
                let ends = [nodes[*from].y + HEIGHT, nodes[*to].y - 1];
                let passed = ends[0].min(ends[1])..ends[0].max(ends[1]);
                let mut beside = nodes.iter().filter(|node| passed.contains(&node.y));
                assert!(beside.all(|node| (node.x - lane).abs() > WIDTH / 2), "{path}");
                assert!((frame[0]..frame[0] + frame[2]).contains(&lane));
            }
        }
    }
}
