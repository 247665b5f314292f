//! Hexagon code: how to read a file of it, and its decoder.
//!
//! [`File::open`] reads an ELF file for Hexagon. [`Options`] are for bare code, split firmware and
//! functions that are not found. The decoder says all that `unkern disasm --json` does.
//!
//! ```
//! use unkern::hexagon::{Decoder, Options};
//! use unkern::{DecompileOptions, Selection};
//!
//! let code = [0xf301_4200_u32, 0x529f_c000].map(u32::to_le_bytes).concat();
//! let packet = Decoder::default().decode(&code, 0x1000)?;
//! assert_eq!(packet.to_string(), "{ r0 = add(r1,r2); jumpr r31 }");
//! let masks: Vec<u32> = packet.instructions[0].operands().map(|it| it.mask).collect();
//! assert_eq!(masks, [0x1f, 0x1f_0000, 0x1f00]);
//!
//! let file = Options::default().base(0x1000).open(&code)?;
//! let source = file.list(&Selection::default())?[0].decompile(&DecompileOptions::default())?;
//! assert!(source.text().contains("return arg1 + arg2;"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod listing;
pub(crate) mod run;
pub(crate) mod verify;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use unkern_container::hexagon::Binary;
use unkern_hexagon::program::{self, Function};
pub use unkern_hexagon::{
    Access, Class, Decoder, Flow, Instruction, Invalid, Opcode, Operand, Packet, Predicate,
    Register, Value,
};
use unkern_hexagon::{Image, Settings};
use unkern_ir::Module;
use unkern_launch::Scalar;
use unkern_passes::Stage;

use crate::error::{Error, ErrorKind, Result};
use crate::file::Content;
use crate::unit::{Hits, advance};
use crate::{File, Selection, guard};

/// How to read Hexagon code.
#[derive(Clone, Debug, Default)]
pub struct Options<'a> {
    base: Option<u32>,
    parts: BTreeMap<usize, Result<&'a [u8], String>>,
    functions: Vec<String>,
    vector_bytes: Option<u32>,
}

impl<'a> Options<'a> {
    /// Reads bare code and data, whose first byte has this address and is the entry.
    pub fn base(self, address: u32) -> Self {
        Self { base: Some(address), ..self }
    }

    /// Gives a segment of split firmware: 2 for the file that ends in `.b02`.
    pub fn part(mut self, number: usize, bytes: &'a [u8]) -> Self {
        self.parts.insert(number, Ok(bytes));
        self
    }

    /// Says why a segment cannot be given.
    pub(crate) fn missing_part(mut self, number: usize, cause: String) -> Self {
        self.parts.insert(number, Err(cause));
        self
    }

    /// Adds a function to those that are found, by its symbol or by an address such as `0x1a40`.
    pub fn function(mut self, name: &str) -> Self {
        self.functions.push(name.to_owned());
        self
    }

    /// Sets the length of an HVX vector to 64 or 128 bytes. The default is 128.
    pub fn vector_bytes(self, bytes: u32) -> Self {
        Self { vector_bytes: Some(bytes), ..self }
    }

    /// Reads an ELF file for Hexagon, or bare code.
    pub fn open(&self, bytes: &'a [u8]) -> Result<File<'a>> {
        Ok(File { bytes, content: Content::Hexagon(guard::caught(|| self.read(bytes))?) })
    }

    pub(crate) fn read(&self, bytes: &'a [u8]) -> Result<Arc<Machine<'a>>> {
        let vector_bytes = self.vector_bytes.unwrap_or(Settings::default().vector_bytes);
        if !matches!(vector_bytes, 64 | 128) || self.base.is_some_and(|it| it % 4 != 0) {
            let cause = "a vector has 64 or 128 bytes, and code starts at a multiple of 4";
            return Err(Error::new(ErrorKind::Usage, cause));
        } else if self.base.is_none() && !unkern_container::hexagon::is_hexagon(bytes) {
            return Err(Error::new(ErrorKind::Unsupported, "this is no ELF file for Hexagon"));
        }
        let part = |number| {
            let missing = || Err(format!("its part {number} is not given"));
            self.parts.get(&number).cloned().unwrap_or_else(missing)
        };
        let binary =
            self.base.map_or_else(|| Binary::parse(bytes, part), |base| Binary::raw(bytes, base));
        let binary = binary.map_err(|cause| Error::new(ErrorKind::Invalid, cause))?;
        let mut machine = Machine {
            image: Image::link(binary.clone())
                .map_err(|cause| Error::new(ErrorKind::Invalid, cause)),
            binary,
            settings: Settings { vector_bytes, exact: false },
            starts: Vec::new(),
            functions: OnceLock::new(),
        };
        machine.starts =
            self.functions.iter().map(|it| machine.function(it)).collect::<Result<_>>()?;
        Ok(Arc::new(machine))
    }
}

/// A file of Hexagon code.
pub(crate) struct Machine<'a> {
    /// As the file has it. It can be listed even if it cannot be linked.
    pub binary: Binary<'a>,
    image: Result<Image<'a>>,
    pub settings: Settings,
    /// The functions that the user has named.
    pub starts: Vec<u32>,
    functions: OnceLock<Vec<Function>>,
}

impl<'a> Machine<'a> {
    pub fn image(&self) -> Result<&Image<'a>> {
        self.image.as_ref().map_err(Error::clone)
    }

    /// It is an error if the selection asks for anything but all of it.
    pub fn check(&self, selection: &Selection) -> Result<()> {
        let names_gpu = selection.arch.as_ref().is_some_and(|it| it.target.is_some());
        if selection.names_kernels() || selection.object.is_some() || names_gpu {
            let cause = "Hexagon code has no kernels, code objects or GPUs to choose from";
            return Err(Error::new(ErrorKind::Usage, cause));
        }
        Ok(())
    }

    /// The address of a function, from its symbol or from the address that `disasm` shows.
    fn function(&self, name: &str) -> Result<u32> {
        let image = self.image()?;
        let listed = || u32::try_from(Scalar::integer(name).ok()?).ok();
        let found = image.symbol(name).or_else(|| image.unlisted(listed()?));
        let missing =
            || Error::new(ErrorKind::NotFound, format_args!("there is no code at `{name}`"));
        found.filter(|&it| image.is_code(it)).ok_or_else(missing)
    }

    pub fn functions(&self) -> Result<&[Function]> {
        let image = self.image()?;
        if let Some(known) = self.functions.get() {
            return Ok(known);
        }
        let found = guard::caught(|| Ok(program::functions(image, &self.starts)))?;
        Ok(self.functions.get_or_init(|| found))
    }

    pub fn lift(&self, exact: bool) -> Result<Module> {
        self.lift_with(exact, &mut |part| part.functions.iter_mut().for_each(|it| it.shrink()))
    }

    /// The module after the stages that need no other function. Those leave far less IR.
    pub fn lift_and_advance(&self, options: &unkern_passes::Options) -> Result<(Module, Hits)> {
        let mut hits = BTreeMap::new();
        let module = self.lift_with(options.exact, &mut |part| {
            let own = advance(part, Stage::Memory, options).expect("the lifter names a stage");
            own.into_iter().for_each(|(name, count)| *hits.entry(name).or_insert(0) += count);
        })?;
        Ok((module, hits.into_iter().collect()))
    }

    fn lift_with(&self, exact: bool, prepare: &mut dyn FnMut(&mut Module)) -> Result<Module> {
        let module = program::lift(
            self.image()?,
            &self.starts,
            Settings { exact, ..self.settings },
            prepare,
        );
        match module.functions.is_empty() {
            true => Err(Error::new(ErrorKind::NotFound, "no function is found in the file")
                .with_help("--function ADDRESS says where one starts")),
            false => Ok(module),
        }
    }
}
