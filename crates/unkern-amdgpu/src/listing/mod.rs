//! Reads assembly listings. Each is assembled and linked in memory, and from then on it is a code
//! object like any other.

mod clrx;
mod clrx_kernel;
mod descriptor;
mod directives;
mod lines;
mod link;
mod llvm;
mod program;

use std::ops::Range;

use unkern_container::{
    CodeObject, Feature, Metadata, Parts, Processor, Relocation, Section, SectionKind, Symbol,
};

use crate::assemble::{Dialect, Pending};
use crate::{Instruction, Target};
use program::{Fixup, FixupKind, Place, Program};

/// An assembled listing.
pub struct Listing {
    version: u16,
    processor: Processor,
    sections: Vec<program::Section>,
    symbols: Vec<Symbol<'static>>,
    relocations: Vec<Relocation<'static>>,
    metadata: Metadata,
    doubts: Vec<(Range<u64>, String)>,
    /// What had to be assumed, other than what makes a gap.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct Error {
    pub line: Option<usize>,
    pub cause: String,
}

impl Error {
    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    fn whole(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }
}

/// The directives that only LLVM's own assembler expands, or the starts of their names.
const EXPANDED: [&str; 6] = [".macro", ".altmacro", ".if", ".rep", ".irp", ".include"];

fn with_line_feeds(text: &str) -> String {
    text.replace(['\0', '\x1a'], "").replace("\r\n", "\n").replace('\r', "\n")
}

/// A listing in LLVM's dialect that has macros, conditions, repetitions or included files.
pub struct Unexpanded {
    pub text: String,
    /// The processor and its features, if the text names them.
    pub target_id: Option<String>,
    /// The files that its `.include` lines name.
    pub includes: Vec<String>,
}

impl Unexpanded {
    pub fn find(text: &str) -> Option<Self> {
        EXPANDED.iter().any(|it| text.contains(it)).then_some(())?;
        let (text, mut includes, mut expands) = (with_line_feeds(text), Vec::new(), false);
        for statement in lines::statements(&text, Dialect::Llvm) {
            let (word, rest) = split_word(&statement.text);
            match word {
                ".amdcl2" | ".rocm" | ".useargs" | ".amd" | ".gallium" | ".rawcode" => return None,
                ".include" => includes.push(lines::unquoted(rest).to_owned()),
                _ => {}
            }
            let is_directive = !word.ends_with(':') && !rest.starts_with('=');
            expands |= is_directive && EXPANDED.iter().any(|it| word.starts_with(it));
        }
        let target_id = llvm::target_id(&text).map(str::to_owned);
        expands.then_some(Self { text, target_id, includes })
    }
}

impl Listing {
    /// `None` if the text is no listing of AMD GPU code.
    pub fn read(text: &str) -> Option<Result<Self, Error>> {
        let text = with_line_feeds(text);
        let words = text.lines().map(|line| split_word(line.rsplit("*/").next().unwrap_or(line)).0);
        words.into_iter().find_map(|word| match word {
            ".amdcl2" | ".rocm" => Some(clrx::read(&text)),
            // A kernel that was cut from a longer listing.
            ".useargs" => Some(clrx::read(&text)),
            ".amdgcn_target" | ".amdhsa_kernel" | ".amdgpu_metadata" | ".amdgpu_pal_metadata" => {
                Some(llvm::read(&text))
            }
            ".amd" | ".gallium" | ".rawcode" | ".hsa_code_object_version" => Some(Err(
                Error::whole(format!("listings in the `{word}` dialect are not supported")),
            )),
            _ => None,
        })
    }

    fn new(
        mut program: Program,
        version: u16,
        processor: Processor,
        metadata: Metadata,
        warnings: Vec<String>,
    ) -> Result<Self, Error> {
        let (relocations, symbols) = (program.link()?, program.symbol_table());
        let range = |place, size| program.address(place)..program.address(place) + size;
        let doubts =
            program.doubts.iter().map(|(place, size, why)| (range(*place, *size), why.clone()));
        let mut doubts: Vec<_> = doubts.collect();
        doubts.sort_by_key(|doubt| (doubt.0.start, doubt.0.end));
        let sections = program.sections;
        Ok(Self { version, processor, sections, symbols, relocations, metadata, doubts, warnings })
    }

    pub fn code_object(&self) -> Result<CodeObject<'_>, unkern_container::Error> {
        let sections = self.sections.iter().map(|section| Section {
            name: section.name.as_str().into(),
            kind: section.kind,
            address: section.address,
            file_address: section.address,
            size: section.size,
            data: &section.bytes,
        });
        let parts = Parts {
            version: self.version,
            processor: self.processor,
            sections: sections.collect(),
            symbols: self.symbols.clone(),
            relocations: self.relocations.clone(),
            metadata: self.metadata.clone(),
        };
        let mut object = CodeObject::from_parts(parts, None)?;
        object.doubts.clone_from(&self.doubts);
        Ok(object)
    }
}

impl Program {
    fn add_instruction(
        &mut self,
        instruction: &Instruction,
        pending: Option<Pending>,
        line: usize,
    ) -> Result<(), String> {
        let place =
            self.here().filter(|place| self.sections[place.section].kind == SectionKind::Code);
        let place = place.ok_or("the instruction stands outside the code; `.text` is missing")?;
        let size = instruction.literal_size();
        let literal =
            Place { offset: place.offset + u64::from(instruction.size() - size), ..place };
        self.fixups.extend(pending.map(|pending| match pending {
            Pending::Branch(expression) => {
                Fixup { line, place, kind: FixupKind::Branch, expression }
            }
            Pending::Literal(expression) => {
                Fixup { line, place: literal, kind: FixupKind::Data(size as _), expression }
            }
        }));
        self.append(&instruction.bytes())
    }
}

/// The first word of a statement, and the rest.
fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (word, rest) =
        text.split_at(text.find(|it: char| it.is_whitespace() || it == '=').unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// Reads a target id such as `gfx90a:xnack-`, or the older `gfx900+xnack`.
fn processor(id: &str) -> Result<(Target, Processor), String> {
    let name = id.split([':', '+']).next().unwrap_or(id);
    let target = Target::from_name(name)
        .ok_or_else(|| format!("the code is for {name}, which is not a supported GPU"))?;
    let feature = |name: &str| match () {
        () if id.contains(&format!("{name}-")) => Feature::Off,
        () if id.contains(name) => Feature::On,
        () => Feature::Any,
    };
    let has_ecc = name == "gfx906" || target.has(crate::Feature::MatrixInstructions);
    let xnack = feature("xnack");
    let sramecc = if has_ecc { feature("sramecc") } else { Feature::Unsupported };
    Ok((target, Processor { mach: target.elf_mach(), xnack, sramecc, generic_version: 0 }))
}
