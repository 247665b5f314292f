//! LLVM's dialect, as `clang -S` and amdgpu-dis write it.

use rustc_hash::FxHashMap;
use unkern_container::{KernelDescriptor, Metadata, Processor, SectionKind, SymbolKind};

use super::lines::{Encoding, Statement, arguments, statements, unquoted};
use super::program::{Place, Program};
use super::{Error, Listing, descriptor, processor, split_word};
use crate::assemble::{Assembler, Dialect, Pending, expression};
use crate::{Decoder, Instruction, Target};

/// Where a descriptor has the offset of its kernel's code.
const ENTRY_OFFSET: u64 = 16;
const MOVED: &str = "the code is no longer where its address comments say, so distances that it \
    holds as numbers may be wrong";

/// An `.amdhsa_kernel` block.
struct Block {
    name: String,
    line: usize,
    /// Each with its line and its expression.
    settings: Vec<(String, usize, String)>,
}

struct Reader {
    target: Target,
    assembler: Assembler,
    program: Program,
    metadata: Metadata,
    version: Option<u16>,
    blocks: Vec<Block>,
    is_in_block: bool,
    /// The labels since the last code or data.
    fresh_labels: Vec<String>,
    has_moved: bool,
    /// The instructions that hold a distance as a number.
    distances: Vec<Place>,
    has_lost_relocations: bool,
}

/// The processor and its features, from the first place that names them.
pub fn target_id(text: &str) -> Option<&str> {
    let after = |key| text.split_once(key).and_then(|(_, rest)| rest.lines().next());
    let line = [".amdgcn_target", "amdhsa.target:", "-mcpu="].into_iter().find_map(after)?;
    line[line.find("gfx")?..].split(|it: char| it.is_whitespace() || "\"'".contains(it)).next()
}

pub fn read(text: &str) -> Result<Listing, Error> {
    let id = target_id(text).ok_or_else(|| {
        Error::whole("the listing names no processor; add a line such as .amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"")
    })?;
    let (target, processor) = processor(id).map_err(Error::whole)?;
    let mut reader = Reader {
        target,
        assembler: Assembler::new(target),
        program: Program::default(),
        metadata: Metadata::default(),
        version: None,
        blocks: Vec::new(),
        is_in_block: false,
        fresh_labels: Vec::new(),
        has_moved: false,
        distances: Vec::new(),
        has_lost_relocations: false,
    };
    reader.program.enter(".text", Some(SectionKind::Code));
    for statement in statements(text, Dialect::Llvm) {
        reader.statement(&statement).map_err(|cause| Error::at(statement.line, cause))?;
    }
    reader.finish(processor)
}

impl Reader {
    fn statement(&mut self, statement: &Statement) -> Result<(), String> {
        let Statement { line, ref text, ref encoding, ref block } = *statement;
        if let Some(label) = text.strip_suffix(':') {
            self.fresh_labels.push(unquoted(label).to_owned());
            return self.program.define(unquoted(label));
        }
        if let Some(lines) = block {
            return self.metadata.add_yaml(&lines.join("\n")).map_err(|error| error.to_string());
        }
        encoding.iter().try_for_each(|encoding| self.follow_address(encoding.address))?;
        self.fresh_labels.clear();
        let (word, rest) = split_word(text);
        match word {
            _ if let Some(value) = rest.strip_prefix('=') => self.program.assign(word, value),
            ".end_amdhsa_kernel" => self.is_in_block = false,
            _ if let Some(block) = self.blocks.last_mut().filter(|_| self.is_in_block) => {
                let name =
                    word.strip_prefix(".amdhsa_").ok_or("`.end_amdhsa_kernel` is missing")?;
                if descriptor::is_stored(name)? {
                    block.settings.push((name.to_owned(), line, rest.to_owned()));
                }
            }
            ".amdhsa_kernel" => {
                let name = unquoted(rest).to_owned();
                self.program.define(&format!("{name}.kd"))?;
                let symbol = self.program.symbol(&format!("{name}.kd"));
                symbol.kind = Some(SymbolKind::Data);
                self.program.append(&[0; KernelDescriptor::SIZE])?;
                self.blocks.push(Block { name, line, settings: Vec::new() });
                self.is_in_block = true;
            }
            ".amdgcn_target" => {}
            ".amdhsa_code_object_version" => {
                self.version = Some(self.program.number(rest)?.clamp(3, 6) as u16);
            }
            _ if word.starts_with('.') => {
                self.has_lost_relocations |= rest.starts_with(".rela.dyn");
                if !self.program.directive(word, &arguments(rest), line)? {
                    return Err(format!("the directive `{text}` is not supported"));
                }
            }
            _ => self.instruction(text, encoding.as_ref(), line)?,
        }
        Ok(())
    }

    /// Puts back the padding that a disassembler left out before a symbol.
    fn follow_address(&mut self, address: u64) -> Result<(), String> {
        let Some(Place { section, offset }) = self.program.here() else { return Ok(()) };
        let own = &mut self.program.sections[section];
        let origin = *own.origin.get_or_insert(address.wrapping_sub(offset));
        let is_typed =
            |name: &String| self.program.symbols.get(name).is_some_and(|it| it.kind.is_some());
        match address.wrapping_sub(origin).checked_sub(offset) {
            Some(0) => {}
            Some(gap @ ..0x1_0000) if self.fresh_labels.iter().any(is_typed) => {
                self.program.fill(&[0], gap)?;
                let place = self.program.here();
                let own = self.fresh_labels.iter().filter(|name| !name.ends_with("_symend"));
                own.for_each(|name| self.program.symbol(name).place = place);
            }
            _ => self.has_moved = true,
        }
        Ok(())
    }

    fn instruction(
        &mut self,
        text: &str,
        encoding: Option<&Encoding>,
        line: usize,
    ) -> Result<(), String> {
        let assembled = self.assembler.assemble_with(text, &|name| self.program.known(name));
        let readings = encoding.into_iter().flat_map(|encoding| {
            let readings = Decoder::new(self.target).readings(&encoding.bytes);
            readings.filter(|it| it.size() as usize == encoding.bytes.len())
        });
        let readings: Vec<_> = readings.collect();
        // The text decides, as someone may have edited it. The comment only says which of the
        // encodings with that text it was, and stands in for what cannot be assembled.
        let own = assembled.as_ref().ok().filter(|it| it.1.is_none()).map(|it| it.0);
        let (instruction, pending) = match readings.iter().any(|it| self.has_text(it, text, own)) {
            true => (readings[0], None),
            false => assembled?,
        };
        let is_branch = instruction.branch_target(0).is_some();
        let holds_distance = matches!(instruction.operation(), "s_getpc_b64" | "s_add_pc_i64")
            || is_branch && !matches!(pending, Some(Pending::Branch(_)));
        self.distances.extend(self.program.here().filter(|_| holds_distance));
        self.program.add_instruction(&instruction, pending, line)
    }

    /// Whether a line, which assembles to `own`, may stand for an instruction. Up to LLVM 19, text
    /// did not tell a literal from an inline constant of the same value.
    fn has_text(&self, stored: &Instruction, line: &str, own: Option<Instruction>) -> bool {
        let text_of = |it: &Instruction| Instruction { target: self.target, ..*it }.to_string();
        let text = text_of(stored);
        let shortest = || self.assembler.assemble(&text.replace("lit(", "("));
        text.split(' ').eq(line.split_whitespace())
            || own.map(|own| text_of(&own)).is_some_and(|own| {
                own == text
                    || text.contains("lit(") && shortest().is_ok_and(|it| text_of(&it) == own)
            })
    }

    /// Each kernel's descriptor and code.
    fn kernels(&self) -> Vec<(Place, Place)> {
        let symbols = &self.program.symbols;
        let mut kernels: Vec<_> = symbols
            .iter()
            .filter_map(|(name, it)| {
                Some((it.place?, symbols.get(name.strip_suffix(".kd")?)?.place?))
            })
            .collect();
        kernels.sort_by_key(|(_, code)| (code.section, code.offset));
        kernels
    }

    /// Without address comments, a descriptor still tells how far the code was from the constants.
    fn recover_origins(&mut self) {
        let Some(&(descriptor, code)) = self.kernels().first() else { return };
        let field = Place { offset: descriptor.offset + ENTRY_OFFSET, ..descriptor };
        let bytes = self.program.bytes_mut(field, 8).and_then(|bytes| bytes.first_chunk().copied());
        let distance = bytes.map_or(0, u64::from_le_bytes);
        let sections = &mut self.program.sections;
        if distance != 0 && sections.iter().all(|section| section.origin.is_none()) {
            let start = 1 << 32;
            let entry = (start + descriptor.offset).wrapping_add(distance);
            sections[descriptor.section].origin = Some(start);
            sections[code.section].origin = Some(entry.wrapping_sub(code.offset));
        }
    }

    fn finish(mut self, processor: Processor) -> Result<Listing, Error> {
        if let Some(block) = self.blocks.last().filter(|_| self.is_in_block) {
            return Err(Error::at(block.line, "`.end_amdhsa_kernel` is missing"));
        }
        self.recover_origins();
        self.has_moved |= !self.program.place();
        for &place in self.distances.iter().filter(|_| self.has_moved) {
            self.program.doubt(Some(place), MOVED);
        }
        for (index, section) in self.program.sections.iter().enumerate() {
            // The loader only writes pointers where it may write.
            if self.has_lost_relocations
                && (section.kind == SectionKind::Writable || section.name == ".got")
            {
                let why = format!(
                    "the listing has no relocations, so pointers in {} are lost",
                    section.name
                );
                self.program.doubts.push((Place { section: index, offset: 0 }, section.size, why));
            }
        }
        for Block { name, line, settings } in &self.blocks {
            let mut values = FxHashMap::default();
            for (setting, line, text) in settings {
                let value = expression::constant(text, &|name| self.program.value(name));
                values.insert(&**setting, value.map_err(|cause| Error::at(*line, cause))? as u64);
            }
            let bad = |cause: String| Error::at(*line, cause);
            let bytes = descriptor::encode(values, self.target).map_err(bad)?;
            let place = |name: &str| self.program.symbols.get(name).and_then(|symbol| symbol.place);
            let (Some(descriptor), Some(_)) = (place(&format!("{name}.kd")), place(name)) else {
                return Err(bad(format!("the kernel has no label `{name}`")));
            };
            self.program.store(descriptor, &bytes).map_err(bad)?;
        }
        for (descriptor, code) in self.kernels() {
            let distance =
                self.program.address(code).wrapping_sub(self.program.address(descriptor));
            let field = Place { offset: descriptor.offset + ENTRY_OFFSET, ..descriptor };
            self.program.store(field, &distance.to_le_bytes()).map_err(Error::whole)?;
        }
        for (_, symbol) in self.program.symbols.iter_mut().filter(|(name, _)| name.ends_with(".kd"))
        {
            symbol.size.get_or_insert_with(|| KernelDescriptor::SIZE.to_string());
        }
        let stated = self.metadata.version.map(|[_, minor]| minor.min(3) as u16 + 3);
        let version = self.version.or(stated).unwrap_or(4);
        Listing::new(self.program, version, processor, self.metadata, Vec::new())
    }
}
