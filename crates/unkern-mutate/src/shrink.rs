//! Cuts a log down to records of which none can be dropped.

use unkern_spirv::{Instruction, Module, op};

use crate::kinds::decode_function;
use crate::{Context, Record};

/// The caller's side of a shrink.
pub trait Judge {
    type Error;

    fn is_interesting(&mut self, candidate: &Module) -> Result<bool, Self::Error>;

    /// Hears of each interesting result that is smaller than the last.
    fn keep(&mut self, records: &[Record], module: &Module) -> Result<(), Self::Error>;
}

struct Shrinker<'a, E> {
    original: &'a Context,
    judge: &'a mut dyn Judge<Error = E>,
    records: Vec<Record>,
}

/// `None` if the whole log is not interesting.
pub fn shrink<E>(
    original: &Context,
    records: Vec<Record>,
    judge: &mut dyn Judge<Error = E>,
) -> Result<Option<Vec<Record>>, E> {
    let mut shrinker = Shrinker { original, judge, records: Vec::new() };
    if !shrinker.offer(records)? {
        return Ok(None);
    }
    // Dropping a record can free an earlier one, and a smaller function needs fewer types.
    while shrinker.drop_records()? || shrinker.shrink_functions()? {}
    Ok(Some(shrinker.records))
}

impl<E> Shrinker<'_, E> {
    /// Keeps those of the records that apply, if their result is interesting.
    fn offer(&mut self, mut records: Vec<Record>) -> Result<bool, E> {
        let context = loop {
            let (mut context, before) = (self.original.clone(), records.len());
            context.make_room(&records);
            let room = context.next_id;
            records.retain(|record| context.apply(record).is_ok());
            // Overflow ids count from the log's highest, which may have been in a skipped record.
            if context.next_id == room || records.len() == before {
                break context;
            }
        };
        let is_interesting = self.judge.is_interesting(&context)?;
        if is_interesting {
            self.judge.keep(&records, &context)?;
            self.records = records;
        }
        Ok(is_interesting)
    }

    fn drop_records(&mut self) -> Result<bool, E> {
        let before = self.records.len();
        let mut chunk = before;
        while chunk > 0 {
            // From the end, since records depend only on earlier ones.
            let mut end = self.records.len();
            while end > 0 {
                let start = end.saturating_sub(chunk);
                self.offer([&self.records[..start], &self.records[end..]].concat())?;
                end = start.min(self.records.len());
            }
            chunk = if chunk == 1 { 0 } else { chunk.div_ceil(2).min(self.records.len()) };
        }
        Ok(self.records.len() < before)
    }

    fn shrink_functions(&mut self) -> Result<bool, E> {
        let mut has_shrunk = false;
        let mut index = 0;
        while index < self.records.len() {
            if self.records[index].kind.name == "add_function" {
                has_shrunk |= self.shrink_function(index)?;
            }
            index += 1;
        }
        Ok(has_shrunk)
    }

    fn shrink_function(&mut self, index: usize) -> Result<bool, E> {
        let mut before = self.original.clone();
        before.make_room(&self.records);
        before.replay(&self.records[..index]);
        let mut body = decode_function(&self.records[index].fields.list).unwrap_or_default();
        let mut has_shrunk = false;
        for position in (0..body.len()).rev() {
            for smaller in reductions(&body, position) {
                let mut records = self.records.clone();
                records[index].fields.list.clear();
                smaller.iter().for_each(|it| it.encode(&mut records[index].fields.list));
                if before.clone().apply(&records[index]).is_ok() && self.offer(records)? {
                    (body, has_shrunk) = (smaller, true);
                    break;
                }
            }
        }
        Ok(has_shrunk)
    }
}

/// Shorter bodies that differ from this position on. Those that are not valid will not apply.
fn reductions(body: &[Instruction], position: usize) -> Vec<Vec<Instruction>> {
    let Some(it) = body.get(position) else { return Vec::new() };
    let splice =
        |end: usize, with: &[Instruction]| [&body[..position], with, &body[end..]].concat();
    if it.is_merge() {
        // The whole construct goes.
        let end = body.iter().position(|label| label.id == it.arg(0)).filter(|&end| end > position);
        let jump = [Instruction::effect(op::Branch, &[it.arg(0)])];
        return end.map(|end| splice(end, &jump)).into_iter().collect();
    }
    let mut bodies = vec![splice(position + 1, &[])];
    if it.ty != 0 && it.op != op::Function && it.args.len() > 1 {
        let copy = |&operand| Instruction::new(op::CopyObject, it.ty, it.id, &[operand]);
        bodies.extend(it.args[..2].iter().map(|operand| splice(position + 1, &[copy(operand)])));
    }
    bodies
}
