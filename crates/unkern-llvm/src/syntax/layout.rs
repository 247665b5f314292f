//! The sizes and alignments that a `target datalayout` line sets.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataLayout {
    /// Alignments in bytes, by the letter of their kind and their width in bits.
    alignments: BTreeMap<(char, u32), u32>,
    /// The bits and the alignment of a pointer, by address space.
    pointers: BTreeMap<u32, (u32, u32)>,
    pub aggregate_align: u32,
}

/// What LLVM takes for granted.
const DEFAULTS: &str =
    "p:64:64-i1:8-i8:8-i16:16-i32:32-i64:32-f16:16-f32:32-f64:64-f128:128-v64:64-v128:128";

impl DataLayout {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut layout =
            Self { alignments: BTreeMap::new(), pointers: BTreeMap::new(), aggregate_align: 1 };
        for part in DEFAULTS.split('-').chain(text.split('-')) {
            match part.chars().next() {
                Some('E') => {
                    return Err(
                        "the target is big-endian, and unkern's memory is little-endian".to_owned()
                    );
                }
                Some(kind @ ('p' | 'i' | 'f' | 'v' | 'a')) => layout
                    .set(kind, &part[1..])
                    .ok_or_else(|| format!("`{part}` is not a usable part of a data layout"))?,
                _ => {}
            }
        }
        Ok(layout)
    }

    fn set(&mut self, kind: char, numbers: &str) -> Option<()> {
        let number = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<u32>().ok() };
        let numbers = numbers
            .trim_start_matches(['u', 'e'])
            .split(':')
            .map(number)
            .collect::<Option<Vec<u32>>>()?;
        let align =
            |bits: u32| Some((bits / 8).max(1)).filter(|it| it.is_power_of_two() && *it <= 1 << 16);
        match (kind, &numbers[..]) {
            ('p', &[space, bits, abi, ..]) => _ = self.pointers.insert(space, (bits, align(abi)?)),
            ('a', &[_, abi, ..]) => self.aggregate_align = align(abi)?,
            ('i' | 'f' | 'v', &[bits, abi, ..]) => {
                _ = self.alignments.insert((kind, bits), align(abi)?)
            }
            _ => return None,
        }
        Some(())
    }

    /// The bits and the alignment of a pointer.
    pub fn pointer(&self, space: u32) -> (u32, u32) {
        *self.pointers.get(&space).unwrap_or(&self.pointers[&0])
    }

    /// An integer takes the alignment of the next wider one that is listed, or else of the widest.
    pub fn integer_align(&self, bits: u32) -> u32 {
        let mut listed = self.alignments.range(('i', 0)..=('i', u32::MAX));
        listed.clone().find(|(key, _)| key.1 >= bits).or(listed.next_back()).map_or(1, |it| *it.1)
    }

    /// The alignment of a float, `f`, or a vector, `v`.
    pub fn align(&self, kind: char, bits: u32) -> u32 {
        self.alignments.get(&(kind, bits)).copied().unwrap_or(bits.div_ceil(8).next_power_of_two())
    }
}
