//! Structs, arrays and vectors as the scalars that they hold.

use std::ops::Range;

use crate::Type;

/// The most scalars in one value.
const MAX_SCALARS: u64 = 1 << 12;
const MAX_GLOBAL_BYTES: u64 = 1 << 30;
/// The most types that are looked at for a hint.
const MAX_INSPECTED: u32 = 1000;

/// A front end's type, laid out in memory. An error is a cause, which still lacks its place.
pub trait Composite: Copy {
    /// The distance between two of them in an array.
    fn size(self) -> u64;

    /// The number of scalars in it.
    fn scalars(self) -> u64;

    /// Whether it is an array or a vector.
    fn is_row(self) -> bool;

    /// The offset and type of a field or an element. A scalar has none.
    fn part(self, index: u64) -> Option<(u64, Self)>;

    fn parts(self) -> impl Iterator<Item = (u64, Self)> {
        (0..).map_while(move |index| self.part(index))
    }

    /// The offset and type of each scalar of a value.
    fn leaves(self) -> Result<Vec<(u64, Self)>, String> {
        let count = self.scalars();
        if count > MAX_SCALARS {
            return Err(format!("a value may have {MAX_SCALARS} scalars, and this has {count}"));
        }
        let mut leaves = Vec::with_capacity(count as usize);
        gather(self, 0, &mut leaves);
        Ok(leaves)
    }

    /// Which of its scalars some indices lead to.
    fn scalars_at(mut self, path: &[u32]) -> Result<Range<usize>, String> {
        let mut start = 0;
        for &index in path {
            let (_, inner) =
                self.part(index.into()).ok_or_else(|| format!("there is no part {index}"))?;
            start += match self.is_row() {
                true => u64::from(index) * inner.scalars(),
                false => self.parts().take(index as usize).map(|it| it.1.scalars()).sum(),
            };
            self = inner;
        }
        Ok(start as usize..(start + self.scalars()) as usize)
    }

    /// The size of a global of this type.
    fn global_size(self) -> Result<u64, String> {
        match self.size() {
            size @ ..=MAX_GLOBAL_BYTES => Ok(size),
            size => Err(format!("this takes {size} bytes; the limit is {MAX_GLOBAL_BYTES}")),
        }
    }

    /// The type that all its scalars have, if they have one and fill their bytes.
    fn common_scalar(self, mut type_of: impl FnMut(Self) -> Option<Type>) -> Option<Type> {
        let (mut common, mut pending) = (None, vec![self]);
        for _ in 0..MAX_INSPECTED {
            let Some(ty) = pending.pop() else { return common };
            if ty.part(0).is_some() {
                let distinct = if ty.is_row() { 1 } else { MAX_INSPECTED as usize };
                pending.extend(ty.parts().take(distinct).map(|part| part.1));
            } else {
                let own = type_of(ty).filter(|it| u64::from(it.bits()) == 8 * ty.size())?;
                if *common.get_or_insert(own) != own {
                    return None;
                }
            }
        }
        None
    }
}

fn gather<T: Composite>(ty: T, start: u64, leaves: &mut Vec<(u64, T)>) {
    match ty.part(0) {
        _ if ty.scalars() == 0 => {}
        None => leaves.push((start, ty)),
        Some(_) => ty.parts().for_each(|(offset, part)| gather(part, start + offset, leaves)),
    }
}
