//! The world of one work-item, as the evaluator's ops with effects see it.

use unkern_ir::eval::{self, Datum, Event, Machine, Trap};
use unkern_ir::{Bits, Function, Linkage, Op, Query, Space, Symbol, Type, host_call, printf};

use crate::environment::Environment;
use crate::memory::little_endian;
use crate::{Access, Cause, Memory, Nearest, Observer, Stray, WorkItem};

/// The memory that work-items share, and what watches it.
pub(crate) struct Shared<'a, O: ?Sized> {
    pub environment: &'a Environment,
    pub global: &'a mut Memory,
    pub local: &'a mut Memory,
    pub observer: Option<&'a mut O>,
    /// Set when global or local memory may have changed.
    pub has_changed: bool,
}

impl<O: Observer + ?Sized> Shared<'_, O> {
    pub fn is_watched(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.watches_accesses())
    }
}

pub(crate) struct Item<'a, 'b, O: ?Sized> {
    shared: &'a mut Shared<'b, O>,
    private: &'a mut [u8],
    function: &'a Function,
    id: WorkItem,
    is_coherent: bool,
    /// The cause behind the last trap, where it is more than a message.
    cause: Option<Cause>,
}

/// Whether the op reads what other work-items may be writing at the same time.
pub(crate) fn is_coherent(op: Op) -> bool {
    matches!(
        op,
        Op::Atomic { .. }
            | Op::CompareSwap
            | Op::Load { volatile: true }
            | Op::Store { volatile: true }
    )
}

impl<'a, 'b, O: Observer + ?Sized> Item<'a, 'b, O> {
    pub fn new(
        shared: &'a mut Shared<'b, O>,
        private: &'a mut [u8],
        function: &'a Function,
        id: WorkItem,
    ) -> Self {
        Self { shared, private, function, id, is_coherent: false, cause: None }
    }

    /// Runs an op that needs a machine. Calls and barriers are left to the driver.
    pub fn run(
        &mut self,
        op: Op,
        types: &[Type],
        results: &[Type],
        operands: &[&[Bits]],
    ) -> Result<Datum, Cause> {
        self.is_coherent = is_coherent(op);
        if matches!(op, Op::CallVariadic { .. })
            && self.shared.environment.symbol_address(printf::FUNCTION).map(Bits::from)
                == Some(operands[0][0])
        {
            return self
                .printf(&types[1..], &operands[1..])
                .map(|()| results.iter().map(|_| 0).collect());
        }
        if matches!(op, Op::Atomic { .. })
            && let [&[address], _, &[1]] = *operands
            && address == host_call::DOORBELL.into()
        {
            return self.call_host().map(|()| results.iter().map(|_| 0).collect());
        }
        match eval::on_machine(op, types, results, operands, self) {
            Some(Ok(elements)) => Ok(elements),
            Some(Err(trap)) => Err(self.cause.take().unwrap_or(Cause::Trap(trap.0))),
            None => Err(Cause::Unsupported(format!("`{}` needs a whole wave", op.name()))),
        }
    }

    #[cold]
    fn printf(&mut self, types: &[Type], arguments: &[&[Bits]]) -> Result<(), Cause> {
        let words = crate::printf::call(self, types, arguments)
            .map_err(|trap| self.cause.take().unwrap_or(Cause::Trap(trap.0)))?;
        self.add_text(&words)
    }

    #[cold]
    fn call_host(&mut self) -> Result<(), Cause> {
        self.shared.has_changed = true;
        let texts = crate::host::serve(self.shared.global)?;
        texts.iter().try_for_each(|text| self.add_text(&crate::printf::text_record(text)))
    }

    fn add_text(&mut self, words: &[Bits]) -> Result<(), Cause> {
        let (types, words) = (vec![Type::I32; words.len()], words.chunks(1).collect::<Vec<_>>());
        self.run(Op::Printf { id: printf::TEXT }, &types, &[], &words).map(drop)
    }

    fn stop(&mut self, cause: Cause) -> Trap {
        self.cause = Some(cause);
        Trap(String::new())
    }

    fn stray(&mut self, space: Space, address: u64, bytes: u32, is_write: bool) -> Trap {
        let nearest = match space {
            Space::Private => Some(Nearest {
                index: 0,
                name: "the work-item's private memory".to_owned(),
                size: self.private.len() as u64,
                offset: (address as i32).into(),
            }),
            Space::Local => self.shared.local.nearest(address),
            _ => self.shared.global.nearest(address),
        };
        self.stop(Cause::Stray(Box::new(Stray { space, address, bytes, is_write, nearest })))
    }

    fn private_bytes(&mut self, address: u64, bytes: u32) -> Option<&mut [u8]> {
        self.private.get_mut(address as usize..)?.get_mut(..bytes as usize)
    }

    #[inline]
    fn report(&mut self, space: Space, address: u64, bytes: u32, value: Bits, is_write: bool) {
        let (item, is_coherent) = (self.id, self.is_coherent);
        if let Some(observer) = &mut self.shared.observer {
            observer.accessed(&Access {
                item,
                space,
                address,
                bytes,
                value,
                is_write,
                is_coherent,
            });
        }
    }
}

/// The memory that an address lies in, and the address there.
#[inline]
pub(crate) fn resolve(space: Space, address: u64) -> (Space, u64) {
    let is_in = |space: Space| address >> 32 == space.aperture().into();
    match space {
        Space::Local | Space::Private => (space, address),
        Space::Generic if is_in(Space::Local) => (Space::Local, address & 0xffff_ffff),
        Space::Generic if is_in(Space::Private) => (Space::Private, address & 0xffff_ffff),
        _ => (Space::Global, address),
    }
}

impl<O: Observer + ?Sized> Machine for Item<'_, '_, O> {
    fn load(&mut self, space: Space, address: u64, bytes: u32) -> Result<Bits, Trap> {
        let (space, address) = resolve(space, address);
        let value = match space {
            Space::Private => self.private_bytes(address, bytes).map(|bytes| little_endian(bytes)),
            Space::Local => self.shared.local.read(address, bytes),
            _ => self.shared.global.read(address, bytes),
        };
        let value = value.ok_or_else(|| self.stray(space, address, bytes, false))?;
        self.report(space, address, bytes, value, false);
        Ok(value)
    }

    fn store(&mut self, space: Space, address: u64, bytes: u32, value: Bits) -> Result<(), Trap> {
        let (space, address) = resolve(space, address);
        let has_changed = match space {
            Space::Private => self.private_bytes(address, bytes).map(|place| {
                place.copy_from_slice(&value.to_le_bytes()[..bytes as usize]);
                false
            }),
            Space::Local => self.shared.local.write(address, bytes, value),
            _ => self.shared.global.write(address, bytes, value),
        };
        self.shared.has_changed |=
            has_changed.ok_or_else(|| self.stray(space, address, bytes, true))?;
        self.report(space, address, bytes, value, true);
        Ok(())
    }

    fn query(&mut self, what: Query, dimension: u32) -> Bits {
        self.shared.environment.grid.query(self.id, what, dimension as usize).into()
    }

    fn is_live(&mut self) -> bool {
        self.id.index < self.shared.environment.grid.group_size()
    }

    fn aperture(&mut self, space: Space) -> Bits {
        space.aperture().into()
    }

    fn launch_table(&mut self, index: u32) -> Result<Bits, Trap> {
        let address = self.shared.environment.tables.get(index as usize);
        address
            .map(|&it| it.into())
            .ok_or_else(|| Trap(format!("there is no launch table {index}")))
    }

    fn symbol_address(&mut self, name: Symbol) -> Result<Bits, Trap> {
        let name = self.function.symbol(name);
        let address = self.shared.environment.symbol_address(name).map(Bits::from);
        address.ok_or_else(|| {
            self.stop(Cause::Unsupported(format!("the module does not define {name}")))
        })
    }

    fn call(&mut self, _: Bits, _: &[&[Bits]]) -> Result<Datum, Trap> {
        Err(Trap("only a driver can make a call".to_owned()))
    }

    fn opaque(&mut self, text: Symbol, when: bool, _: &[&[Bits]]) -> Result<Datum, Trap> {
        if !when {
            return Ok(Datum::new());
        }
        let text = self.function.symbol(text);
        Err(self.stop(Cause::Unsupported(format!("`{text}` has no semantics"))))
    }

    fn event(&mut self, event: Event) -> Result<(), Trap> {
        match (event, &mut self.shared.observer) {
            (Event::Trap, _) => return Err(Trap("the code traps".to_owned())),
            (Event::ForeignDescriptor, _) => {
                let cause = "an image access has a descriptor that the launch did not give for it";
                return Err(self.stop(Cause::Unsupported(cause.to_owned())));
            }
            (Event::Border | Event::OpenTexel | Event::UncertainTexel, Some(observer)) => {
                observer.met_texel(event)
            }
            _ => {}
        }
        Ok(())
    }
}

/// Checks that a call can go to the function at an address, and gives its index.
pub(crate) fn callee(
    environment: &Environment,
    functions: &[Function],
    address: u64,
    (arguments, results): (&[Type], &[Type]),
) -> Result<usize, Cause> {
    let index = environment.function_at(address);
    let index = index
        .ok_or_else(|| Cause::Trap(format!("a call to {address:#x}, where no function starts")))?;
    let function = &functions[index];
    let takes = function.params().iter().map(|&param| function.ty(param));
    if !takes.eq(arguments.iter().copied()) || function.returns != results {
        return Err(Cause::Trap(format!("a call to {} with the wrong types", function.name)));
    }
    Ok(index)
}

/// An import has no other exit.
pub(crate) fn unreachable(function: &Function) -> Cause {
    match function.linkage {
        Linkage::Imported => Cause::Unsupported(format!("`{}` is not defined", function.name)),
        _ => Cause::Trap("the code gets to a place that it must never reach".to_owned()),
    }
}

pub(crate) fn stack_overflow() -> Cause {
    Cause::Trap("calls nest too deeply".to_owned())
}
