//! Reads the textual IR of LLVM 6 to 23 into unkern's IR.
//!
//! `syntax` parses each file, `link` gives every symbol one definition, and `lower` says each
//! instruction in ops. A vector or a struct becomes a list of scalars, and a `mark` op stands at
//! the start of every instruction, so that a run can count them.

mod link;
mod lower;
mod syntax;

use std::collections::BTreeMap;

use unkern_ir::Module;

/// A program or a set of kernels.
#[derive(Clone, Debug)]
pub struct Program {
    pub module: Module,
    /// The same with the checks of an AMD GPU that only a run needs, if there are any.
    pub strict: Option<Module>,
    /// For each source file that debug info names, the directory in which it was compiled.
    pub directories: BTreeMap<String, String>,
    /// The functions whose calls the compiler may have inlined or dropped, and whether debug info shows that it did.
    pub inlined: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct ReadError {
    /// The index of the text at fault.
    pub file: usize,
    /// The bytes at fault in that text.
    pub span: std::ops::Range<usize>,
    pub cause: String,
}

/// Whether a text begins as LLVM IR does.
pub fn is_llvm(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.find(|line| !line.starts_with(';') || line.starts_with("; ModuleID"));
    first.is_some_and(|line| {
        let (word, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        match word {
            ";" | "source_filename" | "define" | "declare" => true,
            "target" => ["triple", "datalayout"].iter().any(|it| rest.trim_start().starts_with(it)),
            _ => line.starts_with(['@', '%', '$']) && line.contains('='),
        }
    })
}

/// Reads some texts and links them. The module has passed the verifier.
pub fn read(texts: &[&str]) -> Result<Program, ReadError> {
    read_for(texts, None)
}

/// The same, with the processor to take if the texts are for an AMD GPU and do not say which.
pub fn read_for(texts: &[&str], gpu: Option<unkern_amdgpu::Target>) -> Result<Program, ReadError> {
    let parse = |(index, &text)| syntax::parse(index, text);
    let files = texts.iter().enumerate().map(parse).collect::<Result<Vec<_>, _>>()?;
    if files.is_empty() {
        return Err(ReadError { file: 0, span: 0..0, cause: "there is no text".to_owned() });
    }
    let linked = link::link(&files)?;
    let (module, has_strict_form) = lower::module(&linked, gpu, false)?;
    let strict =
        has_strict_form.then(|| lower::module(&linked, gpu, true)).transpose()?.map(|it| it.0);
    let directories = files.iter().flat_map(|it| it.directories()).collect();
    let mut inlined = BTreeMap::new();
    for (name, is_shown) in files.iter().flat_map(|it| it.inlined()) {
        *inlined.entry(name).or_default() |= is_shown;
    }
    Ok(Program { module, strict, directories, inlined })
}
