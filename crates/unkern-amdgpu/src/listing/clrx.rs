//! The `.amdcl2` and `.rocm` dialects of CLRX's disassembler.

use unkern_container::{
    KernelDescriptor, KernelMetadata, Metadata, Processor, SectionKind, SymbolKind,
};

use super::clrx_kernel::Kernel;
use super::lines::{Encoding, Statement, arguments, statements, unquoted};
use super::program::{Place, Program};
use super::{Error, Listing, processor, split_word};
use crate::assemble::{Assembler, Dialect};
use crate::{Field, Generation, Instruction, Operand, Target};

/// Leaves room for the constants, which lie below the code.
const TEXT_ADDRESS: u64 = 1 << 32;
/// The signs of gfx10's global and scalar offsets, in the first and the second word.
const GLOBAL_SIGN: u32 = 1 << 11;
const SCALAR_SIGN: u32 = 1 << 20;

/// CLRX's names for the processors that have no number in theirs.
const CODE_NAMES: [(&str, [u32; 3]); 11] = [
    ("tahiti gcn1.0", [6, 0, 0]),
    ("pitcairn capeverde oland hainan", [6, 0, 1]),
    ("spectre spooky kaveri", [7, 0, 0]),
    ("hawaii", [7, 0, 1]),
    ("gcn1.1 bonaire kalindi mullins", [7, 0, 4]),
    ("carrizo", [8, 0, 1]),
    ("iceland tonga", [8, 0, 2]),
    ("fiji baffin ellesmere goose horse dummy gfx804 gcn1.2", [8, 0, 3]),
    ("stoney", [8, 1, 0]),
    ("gcn1.4", [9, 0, 0]),
    ("gcn1.5", [10, 1, 0]),
];

/// What an `.amdcl2` listing that names no processor is taken to be for.
const USUAL_GPU: &str = "gfx803";
/// The driver's binaries may also be for these.
const RIVAL_GPUS: [&str; 2] = ["gfx700", "gfx900"];
const LOST_SIGN: &str =
    "CLRX drops the sign of an offset on gfx10; use the binary, or disassemble with -h";

/// These say nothing about what the code does.
const IGNORED: &str = ".64bit .driver_version .acl_version .compile_options .newbinfmt .llvm10binfmt \
    .md_version .metadatav3 .eflags .config .hsaconfig .inner .main .kcode .kcodeend";

#[derive(Default)]
struct Reader {
    is_rocm: bool,
    gpu: Option<String>,
    target_id: Option<String>,
    minor: Option<u32>,
    stepping: Option<u32>,
    /// Set by `.llvm10binfmt`: arguments have offsets, and no setup block stands before the code.
    has_offsets: bool,
    /// Made at the first instruction, when the head has been read.
    assembler: Option<(Assembler, Target)>,
    program: Program,
    kernels: Vec<Kernel>,
    printf_formats: Vec<String>,
    /// The offset after the last `s_getpc_b64`, and the lowest that code has computed from one.
    counter: Option<u64>,
    lowest_reference: Option<i64>,
    /// The instructions that compute an address below the code.
    constant_references: Vec<Place>,
    /// Without a `.gpu` line: the other processors that have every instruction so far, each with
    /// those that would mean something else there.
    rivals: Vec<(Assembler, Generation, Vec<Place>)>,
}

pub fn read(text: &str) -> Result<Listing, Error> {
    let mut reader = Reader::default();
    reader.program.enter(".text", Some(SectionKind::Code));
    for statement in statements(text, Dialect::Clrx) {
        reader.statement(&statement).map_err(|cause| Error::at(statement.line, cause))?;
    }
    reader.finish()
}

/// An instruction in LLVM's spelling, where the assembler does not take CLRX's.
fn respelled(text: &str, target: Target) -> String {
    let (mnemonic, operands) = split_word(text);
    let mut mnemonic = mnemonic.to_ascii_lowercase().replace("decptr", "depctr");
    if mnemonic.starts_with("v_cmp")
        && !mnemonic.rsplit('_').next().is_some_and(|it| it.starts_with('f'))
    {
        mnemonic = mnemonic.replace("_lg_", "_ne_").replace("_tru_", "_t_");
    }
    if target.generation() >= Generation::Gfx8 {
        mnemonic = mnemonic.replace("v_mul_lo_i32", "v_mul_lo_u32");
    }
    let mut words = Vec::new();
    for word in operands.split(' ') {
        match word {
            "vop3" => mnemonic += "_e64",
            "sdwa" | "dpp" => mnemonic = format!("{mnemonic}_{word}"),
            _ => words.push(
                word.strip_prefix("inst_").filter(|it| it.starts_with("offset:")).unwrap_or(word),
            ),
        }
    }
    format!("{mnemonic} {}", words.join(" "))
}

/// Whether an instruction of gfx8 means something else in another generation.
fn differs_on(generation: Generation, instruction: &Instruction) -> bool {
    let name = instruction.operation();
    match generation {
        // Its scalar offsets count dwords.
        Generation::Gfx7 => {
            instruction.encoding() == crate::Encoding::Smem
                && instruction.immediate(Field::Offset).is_some_and(|offset| offset != 0)
        }
        // Its multiply-adds keep the other half.
        _ => {
            name.ends_with("16")
                && ["v_mad", "v_mac", "v_fma", "v_div"].iter().any(|it| name.starts_with(it))
        }
    }
}

impl Reader {
    fn statement(&mut self, statement: &Statement) -> Result<(), String> {
        let Statement { line, ref text, ref encoding, .. } = *statement;
        if let Some(label) = text.strip_suffix(':') {
            return self.program.define(unquoted(label));
        }
        let (word, rest) = split_word(text);
        let arguments = arguments(rest);
        match word {
            _ if let Some(value) = rest.strip_prefix('=') => self.program.assign(word, value),
            _ if !word.starts_with('.') => self.instruction(text, encoding.as_ref(), line)?,
            ".amdcl2" | ".rocm" => self.is_rocm = word == ".rocm",
            ".gpu" => self.gpu = Some(rest.to_ascii_lowercase()),
            ".arch" => _ = self.gpu.get_or_insert(rest.to_ascii_lowercase()),
            ".target" => self.target_id = rest.find("gfx").map(|at| rest[at..].replace('"', "")),
            ".arch_minor" => self.minor = Some(self.program.number(rest)? as u32),
            ".arch_stepping" => self.stepping = Some(self.program.number(rest)? as u32),
            ".32bit" => return Err("code with 32-bit addresses is not supported".to_owned()),
            ".globaldata" => self.program.enter(".rodata", Some(SectionKind::Constant)),
            ".rwdata" => self.program.enter(".data", Some(SectionKind::Writable)),
            ".bssdata" => self.program.enter(".bss", Some(SectionKind::Zeroed)),
            ".control_directive" => self.program.current = None,
            ".printf" => {
                let [id, sizes @ .., format] = &arguments[..] else {
                    return Err("`.printf` needs an id and a format".to_owned());
                };
                // CLRX escapes the metadata's text once more.
                let text = unquoted(format).replace("\\\"", "\"").replace("\\\\", "\\");
                let count = sizes.len().to_string();
                self.printf_formats
                    .push([&[id, count.as_str()], sizes, &[&text]].concat().join(":"));
            }
            ".metadata" | ".setup" | ".isametadata" | ".stub" => {
                return Err("the kernel's settings are bytes here; disassemble with -C".to_owned());
            }
            ".kernel" => {
                self.kernels.push(Kernel::new(unquoted(rest), line, self.is_rocm));
                self.program.current = None;
            }
            ".text" => self.start_code()?,
            _ if IGNORED.split(' ').any(|it| it == word) => {
                self.has_offsets |= word == ".llvm10binfmt"
            }
            _ if let Some(kernel) = self.kernels.last_mut()
                && kernel.setting(word, &arguments, self.has_offsets, &self.program)? => {}
            // Among a kernel's settings, only the bytes of a control directive are passed over.
            _ if (self.program.current.is_some() || [".fill", ".byte", ".int"].contains(&word))
                && self.program.directive(word, &arguments, line)? => {}
            _ => return Err(format!("the directive `{text}` is not supported")),
        }
        Ok(())
    }

    /// In `.amdcl2` each kernel has a `.text` of its own, which leaves the setup block out.
    fn start_code(&mut self) -> Result<(), String> {
        self.program.enter(".text", Some(SectionKind::Code));
        let Some(kernel) = self.kernels.last().filter(|_| !self.is_rocm) else { return Ok(()) };
        self.program.define(&kernel.name)?;
        self.program.append(&[0; KernelDescriptor::SETUP_SIZE])
    }

    fn processor(&self) -> Result<(Target, Processor), String> {
        if let Some(id) = &self.target_id {
            return processor(id);
        }
        let gpu = self
            .gpu
            .as_deref()
            .or((!self.is_rocm).then_some(USUAL_GPU))
            .ok_or("the listing names no processor; `.gpu` is missing")?;
        let named = CODE_NAMES.iter().find(|(names, _)| names.split(' ').any(|name| name == gpu));
        let numbered = || {
            let number: u32 = gpu.strip_prefix("gfx")?.parse().ok()?;
            Some([number / 100, number / 10 % 10, number % 10])
        };
        let unknown = || format!("`{gpu}` is not a supported GPU");
        let [major, minor, stepping] =
            named.map(|it| it.1).or_else(numbered).ok_or_else(unknown)?;
        // The name is the disassembler's guess, and the numbers come from the binary.
        let stated = [major, self.minor.unwrap_or(minor), self.stepping.unwrap_or(stepping)];
        let processor = [stated, [major, minor, stepping], [major, 1, 0]].into_iter();
        let processor =
            processor.filter_map(Processor::from_isa_version).next().ok_or_else(unknown)?;
        Ok((Target::from_elf_mach(processor.mach).ok_or_else(unknown)?, processor))
    }

    fn instruction(
        &mut self,
        text: &str,
        encoding: Option<&Encoding>,
        line: usize,
    ) -> Result<(), String> {
        let (assembler, target) = match &self.assembler {
            Some(ready) => ready,
            None => {
                let (target, _) = self.processor()?;
                let is_named = self.gpu.is_some() || self.target_id.is_some();
                let rivals =
                    RIVAL_GPUS.into_iter().filter(|_| !is_named).filter_map(Target::from_name);
                let rival = |it: Target| {
                    (Assembler::with_dialect(it, Dialect::Clrx), it.generation(), Vec::new())
                };
                self.rivals = rivals.map(rival).collect();
                self.assembler.insert((Assembler::with_dialect(target, Dialect::Clrx), target))
            }
        };
        let assemble = |text: &str| assembler.assemble_with(text, &|name| self.program.known(name));
        let text = respelled(text, *target);
        let (mut instruction, pending) = assemble(&text).or_else(|error| {
            // CLRX prints the destination that `v_cmpx` no longer has on gfx10.
            let (mnemonic, operands) = split_word(&text);
            let rest = operands.split_once(',').filter(|_| mnemonic.starts_with("v_cmpx"));
            rest.and_then(|(_, rest)| assemble(&format!("{mnemonic} {rest}")).ok()).ok_or(error)
        })?;
        let here = self.program.here();
        self.rivals.retain_mut(|(rival, generation, differing)| {
            differing.extend(here.filter(|_| differs_on(*generation, &instruction)));
            rival.assemble_with(&text, &|name| self.program.known(name)).is_ok()
        });
        if instruction.target().generation() == Generation::Gfx10 {
            self.restore_sign(&mut instruction, encoding, line);
        }
        let literal = [Field::Src0, Field::Src1].into_iter().find_map(|field| {
            instruction.operand(field).filter(|it| matches!(it, Operand::Literal(_)))?.constant()
        });
        let end =
            self.program.here().map_or(0, |place| place.offset) + u64::from(instruction.size());
        match (instruction.operation(), literal) {
            ("s_getpc_b64", _) => self.counter = Some(end),
            ("s_add_u32", Some(distance)) if let Some(counter) = self.counter.take() => {
                let target = counter as i64 + i64::from(distance as i32);
                self.lowest_reference = Some(self.lowest_reference.unwrap_or(target).min(target));
                self.constant_references.extend(here.filter(|_| target < 0));
            }
            // LLVM reaches far with such a sum and an offset of -2048, which prints as none.
            ("v_add_co_u32", Some(addend))
                if addend % 0x800 == 0
                    && encoding.is_none()
                    && instruction.target().generation() == Generation::Gfx10 =>
            {
                self.program.doubt(here, format!("line {line}: {LOST_SIGN}"));
            }
            _ => {}
        }
        self.program.add_instruction(&instruction, pending, line)
    }

    /// CLRX prints gfx10's offsets without their sign bit.
    fn restore_sign(
        &mut self,
        instruction: &mut Instruction,
        encoding: Option<&Encoding>,
        line: usize,
    ) {
        let offset = instruction.immediate(Field::Offset).unwrap_or(0);
        let (word, sign, is_doubtful) = match instruction.encoding() {
            crate::Encoding::Global | crate::Encoding::Scratch => (0, GLOBAL_SIGN, offset > 0),
            crate::Encoding::Smem => (1, SCALAR_SIGN, offset >= i64::from(SCALAR_SIGN / 2)),
            _ => return,
        };
        let stored = encoding.and_then(|it| it.bytes.as_chunks().0.get(word).copied());
        // The comment only counts while the text has not been edited.
        match stored.map(u32::from_le_bytes) {
            Some(stored) if (stored ^ instruction.words[word]) & (sign - 1) == 0 => {
                instruction.words[word] |= stored & sign;
            }
            _ if is_doubtful => {
                instruction.words[1] |= sign & SCALAR_SIGN;
                self.program.doubt(self.program.here(), format!("line {line}: {LOST_SIGN}"));
            }
            _ => {}
        }
    }

    /// `.rocm` does not say where the constants were. Code refers to each table by its start.
    fn guess_origins(&mut self) {
        let Some(lowest) =
            self.lowest_reference.filter(|&lowest| self.is_rocm && !self.has_offsets && lowest < 0)
        else {
            return;
        };
        for section in &mut self.program.sections {
            if section.kind == SectionKind::Code {
                section.origin = Some(TEXT_ADDRESS);
            } else if section.kind == SectionKind::Constant {
                section.origin = TEXT_ADDRESS.checked_add_signed(lowest);
            }
        }
        for &place in &self.constant_references {
            self.program
                .doubt(Some(place), "CLRX drops the address of the constants; use the binary");
        }
    }

    fn finish(mut self) -> Result<Listing, Error> {
        let (target, processor) = self.processor().map_err(Error::whole)?;
        let is_named = self.gpu.is_some() || self.target_id.is_some();
        let assumed = format!("there is no `.gpu` line; taking the code to be for {target}");
        let warnings = Vec::from_iter((!is_named).then_some(assumed));
        for &place in self.rivals.iter().flat_map(|rival| &rival.2) {
            self.program.doubt(
                Some(place),
                "there is no `.gpu` line, and the code's meaning depends on it",
            );
        }
        self.guess_origins();
        if self.has_offsets {
            self.program.enter(".rodata.descriptors", Some(SectionKind::Constant));
            for kernel in &self.kernels {
                let defined = self.program.define(&format!("{}.kd", kernel.name));
                let added =
                    defined.and_then(|()| self.program.append(&[0; KernelDescriptor::SIZE]));
                added.map_err(|cause| Error::at(kernel.line, cause))?;
            }
        }
        self.program.place();
        let mut metadata = Metadata { printf_formats: self.printf_formats, ..Metadata::default() };
        for kernel in self.kernels {
            let line = kernel.line;
            let symbol = store_settings(&mut self.program, &kernel, target, self.has_offsets);
            let symbol = symbol.map_err(|cause| Error::at(line, cause))?;
            let own = kernel.metadata().map_err(|error| Error::at(line, error.to_string()))?;
            metadata.kernels.push(KernelMetadata { symbol, ..own });
        }
        let version = if self.has_offsets { 3 } else { 1 + u16::from(self.is_rocm) };
        Listing::new(self.program, version, processor, metadata, warnings)
    }
}

/// Writes a kernel's setup block or its descriptor, and gives the name of that.
fn store_settings(
    program: &mut Program,
    kernel: &Kernel,
    target: Target,
    has_descriptor: bool,
) -> Result<String, String> {
    let (name, setup) = (&kernel.name, kernel.setup(target)?);
    let symbol = program.symbol(name);
    symbol.kind = Some(if has_descriptor { SymbolKind::Function } else { SymbolKind::Setup });
    let code = symbol.place.ok_or_else(|| format!("{name} has no code"))?;
    let descriptor = format!("{name}.kd");
    if let Some(place) = program.symbol(&descriptor).place.filter(|_| has_descriptor) {
        let mut bytes = KernelDescriptor::from_setup(&setup);
        let distance = program.address(code).wrapping_sub(program.address(place));
        bytes[16..24].copy_from_slice(&distance.to_le_bytes());
        return program.store(place, &bytes).map(|()| descriptor);
    }
    if program.bytes_mut(code, setup.len()).is_none_or(|bytes| bytes.iter().any(|&it| it != 0)) {
        return Err(format!("`.skip 256` must follow the label of {name}"));
    }
    program.store(code, &setup).map(|()| name.clone())
}
