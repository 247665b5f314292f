//! `unkern extract`: writes out the code objects that a file holds.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use unkern_container::{Format, identify};

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::{Folder, Output, file_name};
use super::select::SelectObjects;
use super::terminal::{Progress, write_json_line};
use crate::text::Escaped;

/// Write each code object of a library, program or bundle to a file of its own
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unkern extract examples/libscale.so --arch gfx90a -o objects")]
pub struct Extract {
    /// A library, program, archive or bundle, or - for standard input
    file: PathBuf,
    /// The folder to write to; it is made if need be
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    objects: SelectObjects,
    /// Print JSON Lines with code_object, target, path and bytes, instead of the paths
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Record<'a> {
    code_object: usize,
    target: &'a str,
    path: String,
    bytes: usize,
}

impl Extract {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read(&self.file)?;
        let file = input.open()?;
        let contents = file.objects().map_err(|error| input.error(error))?;
        if contents.listing.is_some() {
            return Err(input.failure("this is a listing, which holds no binary to write out"));
        }
        let indices = self.objects.selection().all_object_indices(contents);
        let indices = indices.map_err(|error| input.error(error))?;
        let folder = Folder::create(&self.output)?;
        let digits = (contents.target_ids.len() - 1).to_string().len();
        let progress = Progress::new(indices.len(), "code objects");
        let mut records = Vec::new();
        let write = |code_object: usize, bytes: &[u8]| {
            let target = &contents.target_ids[code_object];
            let extension = match identify(bytes) {
                Format::CodeObject { .. } => "hsaco",
                Format::LlvmBitcode => "bc",
                _ => "bin",
            };
            let name = format!("{code_object:0digits$}-{}.{extension}", file_name(target));
            let path = folder.write(&name, bytes)?.display().to_string();
            records.push(Record { code_object, target, path, bytes: bytes.len() });
            progress.step();
            Ok(())
        };
        let written = contents.directory.for_each(&input.bytes, &indices, write);
        drop(progress);
        written.map_err(|error| input.failure(error))??;
        Output::default().write(|out| {
            records.iter().try_for_each(|record| match self.json {
                true => write_json_line(out, record),
                false => writeln!(out, "{}", Escaped(&record.path)),
            })
        })?;
        Ok(Status::Done)
    }
}
