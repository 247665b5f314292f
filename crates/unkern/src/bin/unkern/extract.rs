//! `unkern extract`: writes out the code objects that a file holds.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use unkern::{CodeObject, OpenOptions};

use crate::failure::{Either, Failure, Status};
use crate::input::Input;
use crate::output::{Folder, Output, file_name};
use crate::select::SelectObjects;
use crate::terminal::{Progress, write_json_line};
use unkern::text::Escaped;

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
struct ObjectRecord {
    code_object: usize,
    target: String,
    path: String,
    bytes: usize,
}

impl Extract {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read_whole(&self.file, &[], &OpenOptions::default())?;
        let file = input.open(OpenOptions::default())?;
        let objects =
            file.extract(&self.objects.selection()).map_err(|error| input.error(error))?;
        let folder = Folder::create(&self.output)?;
        let digits = (file.code_object_count() - 1).to_string().len();
        let (progress, mut records) =
            (Progress::new(objects.numbers().len(), "code objects"), Vec::new());
        let written =
            objects.for_each(|CodeObject { number, target, extension, bytes, .. }| {
                let name = format!("{number:0digits$}-{}.{extension}", file_name(target));
                let (path, target) =
                    (folder.write(&name, bytes)?.display().to_string(), target.to_owned());
                records.push(ObjectRecord {
                    code_object: number,
                    target,
                    path,
                    bytes: bytes.len(),
                });
                progress.step();
                Ok(())
            });
        drop(progress);
        written.map_err(|it: Either| it.blame(&input))?;
        Output::default().write(|out| {
            records.iter().try_for_each(|record| match self.json {
                true => write_json_line(out, record),
                false => writeln!(out, "{}", Escaped(&record.path)),
            })
        })?;
        Ok(Status::Done)
    }
}
