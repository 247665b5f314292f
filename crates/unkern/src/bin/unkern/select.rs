//! The options `--arch`, `--object` and `--kernel`.

use crate::failure::Failure;
use crate::input::Input;
use unkern::{File, Selection, Unit};

#[derive(clap::Args)]
pub struct Select {
    /// Only the kernels or functions whose symbol or demangled name matches, or that hold the address 0x...; may be repeated
    #[arg(long = "kernel", value_name = "GLOB", value_parser = glob)]
    pub patterns: Vec<String>,
    #[command(flatten)]
    pub objects: SelectObjects,
}

#[derive(clap::Args)]
pub struct SelectObjects {
    /// Only code for this processor, such as gfx90a or gfx90a:xnack+
    #[arg(long, value_name = "ARCH", value_parser = arch)]
    pub arch: Option<String>,
    /// Only the code object with this number, as `list` shows it
    #[arg(long, value_name = "N")]
    object: Option<usize>,
}

fn glob(text: &str) -> Result<String, unkern::Error> {
    Selection::default().kernel(text).map(|_| text.to_owned())
}

fn arch(text: &str) -> Result<String, unkern::Error> {
    Selection::default().arch(text).map(|_| text.to_owned())
}

impl SelectObjects {
    pub fn selection(&self) -> Selection {
        let all = self.object.into_iter().fold(Selection::default(), Selection::object);
        self.arch.iter().try_fold(all, |it, name| it.arch(name)).expect("clap has checked it")
    }
}

impl Select {
    pub fn selection(&self) -> Selection {
        let mut patterns = self.patterns.iter();
        let selection = patterns.try_fold(self.objects.selection(), |it, glob| it.kernel(glob));
        selection.expect("clap has checked them")
    }

    /// The selection for one processor. If no option names it, a note says which is taken.
    pub fn for_one_processor(&self, input: &Input, file: &File) -> Result<Selection, Failure> {
        let (selection, note) =
            file.for_one_processor(&self.selection()).map_err(|it| input.error(it))?;
        note.iter().for_each(|note| input.remark("note", note));
        Ok(selection)
    }

    /// The selected units, which are for one processor.
    pub fn units<'a>(&self, input: &Input, file: &'a File) -> Result<Vec<Unit<'a>>, Failure> {
        file.list(&self.for_one_processor(input, file)?).map_err(|error| input.error(error))
    }
}
