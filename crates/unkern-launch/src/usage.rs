//! What a kernel's code shows of a parameter whose type the metadata does not give.

use unkern_ir::Type;

use super::{Element, Scalar};

#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// The type that the decompiled source gives it, or what it points to. Its sign is a guess.
    pub element: Option<Element>,
    /// Those as which its bits are computed with. Empty if they are only copied.
    pub types: Vec<Type>,
    /// The bytes of the widest number that is accessed in it.
    pub width: Option<usize>,
    /// Whether it may hold floats whatever its `element`: some of its bits become a float, or a
    /// sign bit is changed alone.
    pub may_hold_floats: bool,
    pub is_unused: bool,
}

impl Usage {
    /// The type for a value or a fill that is written as these words.
    pub(super) fn element_for(&self, words: &[String]) -> Option<Element> {
        let mut element = self.element?;
        let (ty, is_whole) = (element.scalar.ty, |word: &&String| Scalar::integer(word).is_ok());
        let float = Scalar::all().find(|it| it.ty == Type::float(ty.bits()));
        let has_fraction =
            words.iter().filter(|it| !is_whole(it)).any(|word| Scalar::real(word).is_ok());
        let is_float =
            |float: &Scalar| self.types == [float.ty] || self.types.is_empty() && has_fraction;
        if let Some(float) = float.filter(is_float) {
            element.scalar = float;
        } else if ty.is_int() {
            let numbers = || words.iter().filter_map(|word| Scalar::integer(word).ok());
            element.scalar.is_signed |= numbers().any(|number| number < 0);
            element.scalar.is_signed &= numbers().all(|number| number < ty.sign_bit() as i128);
        }
        Some(element)
    }

    /// Whether these words spell whole numbers that may be meant as floats, and would not become them.
    /// Bits that are only copied are in doubt if the launch has floats that they may end up among.
    pub(super) fn is_ambiguous(&self, words: &[String], among_floats: bool) -> bool {
        let is_copied = self.types.is_empty() && !self.is_unused;
        let counts = |word: &String| word == "perm" || Scalar::real(word).is_ok_and(|it| it != 0.0);
        (self.may_hold_floats || is_copied && among_floats)
            && self.element_for(words).is_some_and(|it| it.scalar.ty.is_int())
            && words.iter().any(counts)
    }

    /// Whether the kernel reads an array of this type as what it is.
    pub(super) fn admits(&self, held: Scalar) -> bool {
        match self.types.is_empty() {
            true => self.width.is_none_or(|width| held.bytes() <= width),
            false => self.types.contains(&held.ty),
        }
    }

    /// The likeliest type, for a message.
    pub(super) fn likeliest(&self) -> Option<Scalar> {
        let is_used = |it: &Scalar| self.types.is_empty() || self.types.contains(&it.ty);
        let by_use = || {
            Scalar::all()
                .filter(is_used)
                .filter(|it| !self.types.is_empty() || Some(it.bytes()) == self.width)
                .last()
        };
        self.element.map(|it| it.scalar).filter(is_used).or_else(by_use)
    }
}
