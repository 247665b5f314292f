//! The front end for Hexagon code: an object, a shared object, an executable, firmware or bare code.
//!
//! Its functions must first be found, so that is put off until a job needs them, and done once.

mod listing;
pub mod records;
mod run;
mod trial;

use std::sync::OnceLock;

use unkern_container::hexagon::{Binary, Kind};
use unkern_hexagon::program::{self, Program};
use unkern_hexagon::{Image, Settings};
use unkern_ir::Module;
use unkern_launch::Scalar;

use super::{Executable, Frontend, LiftOptions, MachineCode, Scope};
use crate::error::{Error, ErrorKind, Result};
use crate::{Function, Target, guard};

self_cell::self_cell!(
    /// An image, and what has been learnt of its code.
    struct Linked<'a> {
        owner: Image<'a>,
        #[not_covariant]
        dependent: Program,
    }
);

pub struct Hexagon<'a> {
    /// As the file has it. It can be listed even if it cannot be linked.
    binary: Binary<'a>,
    linked: Result<Linked<'a>>,
    settings: Settings,
    target: Target,
    /// The functions that the user has named.
    starts: Vec<u32>,
    functions: OnceLock<Vec<program::Function>>,
}

impl<'a> Hexagon<'a> {
    /// `starts` are the symbols or addresses of more functions than those that would be found.
    pub fn new(binary: Binary<'a>, vector_bytes: u32, starts: &[String]) -> Result<Self> {
        let kind = match binary.kind {
            Kind::Object => "object",
            Kind::Shared => "shared object",
            Kind::Executable => "executable",
            Kind::Firmware => "firmware",
            Kind::Raw => "bare code",
        };
        let description = format!("hexagon v{}, {kind}", binary.version);
        let image = Image::link(binary.clone()).map_err(|it| Error::new(ErrorKind::Invalid, it));
        let address = |name: &String| address_of(image.as_ref().map_err(Error::clone)?, name);
        let starts: Vec<u32> = starts.iter().map(address).collect::<Result<_>>()?;
        let settings = Settings { vector_bytes, exact: false };
        let link = |image| Linked::new(image, |it| Program::new(it, starts.clone(), settings));
        Ok(Self {
            binary,
            linked: image.map(link),
            settings,
            target: Target { description, is_flat: true, ..Target::new("hexagon", false) },
            starts,
            functions: OnceLock::new(),
        })
    }

    fn linked(&self) -> Result<&Linked<'a>> {
        self.linked.as_ref().map_err(Error::clone)
    }

    fn image(&self) -> Result<&Image<'a>> {
        self.linked().map(Linked::borrow_owner)
    }

    fn ask<T>(&self, question: impl FnOnce(&Program) -> T) -> Result<T> {
        Ok(self.linked()?.with_dependent(|_, program| question(program)))
    }

    fn functions(&self) -> Result<&[program::Function]> {
        if let Some(known) = self.functions.get() {
            return Ok(known);
        }
        let found = guard::caught(|| self.ask(|program| program.functions()))?;
        Ok(self.functions.get_or_init(|| found))
    }

    /// One of the functions that have been counted.
    fn found(&self, index: usize) -> &program::Function {
        &self.functions().expect("they have been found")[index]
    }
}

/// The address of a function, from its symbol or from the address that `disasm` shows.
fn address_of(image: &Image, name: &str) -> Result<u32> {
    let listed = || u32::try_from(Scalar::integer(name).ok()?).ok();
    let found = image.symbol(name).or_else(|| image.unlisted(listed()?));
    let missing = || Error::new(ErrorKind::NotFound, format_args!("there is no code at `{name}`"));
    found.filter(|&it| image.is_code(it)).ok_or_else(missing)
}

impl Frontend for Hexagon<'_> {
    fn target(&self) -> &Target {
        &self.target
    }

    fn function_count(&self) -> Result<usize> {
        self.functions().map(<[_]>::len)
    }

    fn function(&self, index: usize) -> Function<'_> {
        let (found, binary) = (self.found(index), &self.binary);
        Function {
            name: &found.name,
            address: Some(binary.listed(found.address).into()),
            section: binary.region_at(found.address).map(|index| &*binary.regions[index].name),
            code_bytes: Some(found.size.into()),
            has_symbol: found.has_symbol,
        }
    }

    fn lift(&self, scope: &Scope, options: LiftOptions) -> Result<Module> {
        let shrink = |part: &mut Module| part.functions.iter_mut().for_each(|it| it.shrink());
        let (is_exact, prepare) = (options.is_exact, options.prepare.unwrap_or(&shrink));
        let module = self.ask(|program| match scope {
            Scope::Functions(chosen) => program.lift_part(chosen, is_exact, prepare),
            _ => program.lift(is_exact, prepare),
        })?;
        match module.functions.is_empty() {
            true => Err(Error::new(ErrorKind::NotFound, "no function is found in the file")
                .with_help("--function ADDRESS says where one starts")),
            false => Ok(module),
        }
    }

    fn machine_code(&self) -> Result<&dyn MachineCode> {
        match self.binary.regions.iter().any(|it| it.is_executable && !it.bytes.is_empty()) {
            true => Ok(self),
            false => Err(Error::new(ErrorKind::NotFound, "the file has no code")),
        }
    }

    fn executable(&self) -> Option<&dyn Executable> {
        Some(self)
    }
}
