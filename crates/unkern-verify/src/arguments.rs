//! Checks that a build of HIP can be launched as the binary is.
//!
//! A launch passes arguments by their number, so it would not notice one at another offset.

use unkern_ir::{FieldContent, Function, Kernel};

use crate::Failure;

/// The offset and size of each argument, if the kernel is machine code.
fn places(kernel: &Kernel) -> Vec<(u32, u32)> {
    let fields = kernel.tables.iter().flat_map(|table| &table.fields);
    let arguments = fields.filter(|it| matches!(it.content, FieldContent::Parameter(_)));
    arguments.map(|it| (it.offset, it.size)).collect()
}

/// Drops the parameters that only fill a hole between two of the binary's, and gives the build the local
/// memory that comes with a launch. `built` has just been lifted, so it reads its arguments from a table.
pub fn match_launch(built: &mut Function, binary: &Function) -> Result<(), Failure> {
    let (entry, Some(ours), Some(theirs)) = (built.entry(), &mut built.kernel, &binary.kernel)
    else {
        return Ok(());
    };
    if theirs.dynamic_local.is_some() {
        ours.local_bytes = ours.local_bytes.max(theirs.local_bytes);
    }
    let (found, wanted) = (places(ours), places(theirs));
    if wanted.is_empty() || found == wanted {
        return Ok(());
    }
    let is_kept = Vec::from_iter(found.iter().map(|place| wanted.contains(place)));
    if let Some(index) = wanted.iter().position(|place| !found.contains(place)) {
        let (offset, size) = wanted[index];
        return Err(Failure::Inconclusive(format!(
            "the binary's argument {index} has {size} bytes at offset {offset}, and the source has none there"
        )));
    }
    for table in &mut ours.tables {
        table.fields.retain_mut(|field| match &mut field.content {
            FieldContent::Parameter(index) => {
                let (before, own) = is_kept.split_at(*index as usize);
                *index = before.iter().filter(|&&it| it).count() as u32;
                own[0]
            }
            _ => true,
        });
    }
    let mut keeps = is_kept.iter().chain(&is_kept).copied();
    ours.parameters.retain(|_| keeps.next() == Some(true));
    built.blocks[entry].params.retain(|_| keeps.next() == Some(true));
    Ok(())
}
