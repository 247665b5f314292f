//! Matches a launch's arguments with a kernel's parameters, and makes their bytes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use unkern_interp::Grid;
use unkern_ir::image::Handle;
use unkern_ir::{Function, Kernel, Space, Type};

use super::contents::{self, Wanted};
use super::fill::Fill;
use super::random::Random;
use super::spec::Content;
use super::{
    ArgumentSpec, Buffer, Data, Element, Input, Inputs, LaunchError, Layout, Scalar, Spec, Usage,
    header,
};

/// For all buffers together.
const MAX_BYTES: u64 = 1 << 30;
const MAX_BUFFERS: usize = 1 << 16;
const MAX_STRUCT_BYTES: usize = 1 << 20;
const POINTER_BYTES: usize = 8;

/// What is known about a parameter.
struct Slot {
    name: String,
    ty: Type,
    size: usize,
    element: Option<Element>,
    handle: Option<Handle>,
}

struct Record {
    /// Without the padding at the end.
    data: Data,
    align: usize,
    numbers: Vec<(usize, Scalar)>,
}

struct Maker {
    random: Random,
    buffers: Vec<Buffer>,
    sources: Vec<PathBuf>,
    room: u64,
}

fn slots(function: &Function, kernel: &Kernel, source: &str) -> Vec<Slot> {
    let mut declared = header::parameters(source, &function.name);
    if declared.len() != kernel.parameters.len() {
        declared = vec![("", ""); kernel.parameters.len()];
    }
    let parameters = kernel.parameters.iter().zip(function.params()).zip(declared);
    let slot =
        |((parameter, &value), (name, declaration)): ((&unkern_ir::Parameter, _), (&str, _))| {
            let [own, declared] = [&*parameter.type_name, declaration].map(Element::declared);
            // SPIR-V has no signs, so the source knows them better.
            let is_alike = |it: &Element| {
                own.is_none_or(|own| (own.scalar.ty, own.lanes) == (it.scalar.ty, it.lanes))
            };
            Slot {
                name: if name.is_empty() { parameter.name.clone() } else { name.to_owned() },
                ty: function.ty(value),
                size: parameter.size as usize,
                element: declared.filter(is_alike).or(own),
                handle: function.handle(value),
            }
        };
    parameters.map(slot).collect()
}

impl Spec {
    /// The inputs for one kernel. Reads the files that the launch names. `usage` tells of each
    /// parameter, and is only called if there is one whose type nothing else gives.
    pub fn realise(
        &self,
        function: &Function,
        usage: impl FnOnce() -> Vec<Usage>,
    ) -> Result<Inputs, LaunchError> {
        let not_kernel = || LaunchError(format!("{} is not a kernel", function.name));
        let kernel = function.kernel.as_ref().ok_or_else(not_kernel)?;
        let grid = self.grid(kernel).map_err(LaunchError)?;
        let slots = slots(function, kernel, &self.source);
        let random = Random::new(&function.name, self.turn, self.seed);
        let mut maker = Maker { random, buffers: Vec::new(), sources: Vec::new(), room: MAX_BYTES };
        let (mut arguments, usage) = (Vec::new(), std::cell::LazyCell::new(usage));
        let (mut guesses, mut has_floats) = (Vec::new(), false);
        for (index, (slot, spec)) in
            slots.iter().zip(self.assign(&function.name, &slots)?).enumerate()
        {
            let name = match (slot.name.as_str(), &spec.name) {
                ("", None) => format!("arg{index}"),
                ("", Some(name)) => name.clone(),
                (name, _) => name.to_owned(),
            };
            let wanted = match (spec.element, slot.element, &spec.content) {
                (Some(stated), ..) => Wanted::Stated(stated),
                (_, Some(declared), _) => Wanted::Declared(declared),
                (.., Content::Fields(_) | Content::Bytes(_)) => Wanted::Any,
                _ if slot.handle.is_some() => Wanted::Any,
                _ => usage.get(index).map_or(Wanted::Any, Wanted::Used),
            };
            if let (
                Wanted::Used(usage),
                Content::Numbers(words) | Content::Array { fill: words, .. },
            ) = (wanted, &spec.content)
            {
                guesses.push((usage, words, spec, name.clone()));
            }
            let is_float =
                |element: Option<Element>| element.is_some_and(|it| it.scalar.ty.is_float());
            has_floats |= is_float(wanted.element(&spec.content))
                || matches!(&spec.content, Content::Fields(all) if all.iter().any(|it| is_float(it.element)));
            arguments.push(maker.argument(slot, spec, wanted, &name)?);
        }
        has_floats |=
            maker.buffers.iter().flat_map(|it| &it.layout.fields).any(|it| it.1.ty.is_float());
        if let Some((.., spec, name)) =
            guesses.iter().find(|it| it.0.is_ambiguous(it.1, has_floats))
        {
            return Err(failure(spec, name)(AMBIGUOUS.to_owned()));
        }
        Ok(Inputs { grid, arguments, buffers: maker.buffers, sources: maker.sources })
    }

    fn grid(&self, kernel: &Kernel) -> Result<Grid, String> {
        let dimensions = self.global.len();
        if dimensions == 0 {
            return Err("the launch has no global size".to_owned());
        } else if dimensions > 3 {
            return Err("a launch has at most three dimensions".to_owned());
        }
        for (name, sizes) in [("local size", &self.local), ("offset", &self.offset)] {
            if !sizes.is_empty() && sizes.len() != dimensions {
                return Err(format!(
                    "the global size has {dimensions} numbers, and the {name} has {}",
                    sizes.len()
                ));
            }
        }
        let size = |sizes: &[u64], axis: usize| {
            let size = sizes.get(axis).copied().unwrap_or(1);
            u32::try_from(size).map_err(|_| format!("the size {size} does not fit in 32 bits"))
        };
        let sizes = |sizes| Ok::<_, String>([size(sizes, 0)?, size(sizes, 1)?, size(sizes, 2)?]);
        let (global, mut local) = (sizes(&self.global)?, sizes(&self.local)?);
        if self.local.is_empty() {
            let divisor =
                (1..=kernel.max_group_size.min(64)).rfind(|&size| global[0].is_multiple_of(size));
            local = kernel.required_size.unwrap_or([divisor.unwrap_or(1), 1, 1]);
        }
        let offset = [0, 1, 2].map(|axis| self.offset.get(axis).copied().unwrap_or(0));
        let grid = Grid { dimensions: dimensions as u32, global, local, offset };
        grid.check().map(|()| grid)
    }

    /// The argument for each parameter. Of two with one name, the later one counts.
    fn assign(&self, kernel: &str, slots: &[Slot]) -> Result<Vec<&ArgumentSpec>, LaunchError> {
        let mut assigned: Vec<Option<&ArgumentSpec>> = vec![None; slots.len()];
        let has_names = slots.iter().any(|slot| !slot.name.is_empty());
        let (named, positional): (Vec<_>, Vec<_>) =
            self.arguments.iter().partition(|it| has_names && it.name.is_some());
        for spec in named.into_iter().chain(positional) {
            let index = match spec.name.as_ref().filter(|_| has_names) {
                Some(name) => slots.iter().position(|slot| slot.name == *name).ok_or_else(|| {
                    let names: Vec<&str> = slots.iter().map(|slot| slot.name.as_str()).collect();
                    format!("{kernel} has no parameter `{name}`; it has {}", names.join(", "))
                }),
                None => assigned
                    .iter()
                    .position(Option::is_none)
                    .ok_or_else(|| format!("{kernel} takes only {} arguments", slots.len())),
            };
            assigned[index.map_err(|cause| LaunchError::at(&spec.place, cause))?] = Some(spec);
        }
        let missing = |index: usize| match slots[index].name.as_str() {
            "" => LaunchError(format!("{kernel} takes {} arguments, not {index}", slots.len())),
            name => LaunchError(format!("there is no argument for `{name}` of {kernel}")),
        };
        assigned
            .into_iter()
            .enumerate()
            .map(|(index, spec)| spec.ok_or_else(|| missing(index)))
            .collect()
    }
}

const NO_TYPE: &str =
    "its type is not known; give one, as in `[8] as float`, `int:3` or `type = \"float\"`";

const NO_HANDLE: &str = "it takes no image or sampler";

const AMBIGUOUS: &str = "the code does not show whether it takes integers or floats; give its type, \
    as in `[8] as float`, `int:3`, `float:1 float:2` for a struct, or `ushort:0x4000` for the bits \
    of a bfloat";

fn failure(spec: &ArgumentSpec, name: &str) -> impl Fn(String) -> LaunchError + Copy {
    move |cause| LaunchError::at(&spec.place, format_args!("{name}: {cause}"))
}

fn value(element: Element, words: &[String]) -> Result<Vec<u8>, String> {
    if words.len() != element.lanes {
        return Err(format!("it takes {} numbers, not {}", element.lanes, words.len()));
    }
    let mut bytes = vec![0; element.bytes()];
    for (word, place) in words.iter().zip(bytes.chunks_mut(element.scalar.bytes())) {
        element.scalar.write(element.scalar.parse(word)?, place);
    }
    Ok(bytes)
}

impl Maker {
    fn argument(
        &mut self,
        slot: &Slot,
        spec: &ArgumentSpec,
        wanted: Wanted,
        name: &str,
    ) -> Result<Input, LaunchError> {
        let (fail, element) = (failure(spec, name), wanted.element(&spec.content));
        let is_buffer =
            matches!(slot.ty.space(), Some(Space::Global | Space::Constant | Space::Generic));
        if spec.offset.is_some() || spec.to.is_some() && !is_buffer {
            return Err(fail("`offset` is only for fields, and `to` only for buffers".to_owned()));
        }
        if let Some(handle) = slot.handle {
            return self.handle(handle, spec, name);
        }
        let data = match &spec.content {
            Content::Image(..) | Content::Sampler(_) => return Err(fail(NO_HANDLE.to_owned())),
            Content::Array { count: Some(count), .. } if slot.ty.space() == Some(Space::Local) => {
                let bytes =
                    count.saturating_mul(
                        element.ok_or_else(|| fail(NO_TYPE.to_owned()))?.bytes() as u64
                    );
                return u32::try_from(bytes)
                    .map(Input::Local)
                    .map_err(|_| fail(format!("{bytes} bytes are too many")));
            }
            _ if slot.ty.space() == Some(Space::Local) => {
                return Err(fail(
                    "it takes local memory; give its size, as in `[64]` or `local_bytes = 256`"
                        .to_owned(),
                ));
            }
            Content::Numbers(words) if is_buffer && words[..] == ["null"] => {
                vec![0; slot.size].into()
            }
            _ if is_buffer => return self.buffer(spec, wanted, name).map(Input::Buffer),
            Content::Bytes(bytes) => bytes.clone().into(),
            Content::Numbers(words) => {
                value(element.ok_or_else(|| fail(NO_TYPE.to_owned()))?, words).map_err(fail)?.into()
            }
            Content::Fields(fields) => {
                let Record { mut data, align, .. } = self.record(fields, name)?;
                // The struct may be packed, and then has no padding at its end.
                if data.bytes.len() != slot.size {
                    data.bytes.resize(data.bytes.len().next_multiple_of(align), 0);
                }
                data
            }
            // A pointer may be passed as a plain number.
            _ if slot.size == POINTER_BYTES && spec.element.is_some() => Data {
                bytes: vec![0; POINTER_BYTES],
                pointers: vec![(0, self.buffer(spec, wanted, name)?)],
            },
            _ => return Err(fail("it is passed by value, and takes no buffer".to_owned())),
        };
        if data.bytes.len() != slot.size {
            return Err(fail(format!(
                "it takes {} bytes, and these are {}",
                slot.size,
                data.bytes.len()
            )));
        }
        Ok(Input::Value(data))
    }

    fn handle(
        &mut self,
        handle: Handle,
        spec: &ArgumentSpec,
        name: &str,
    ) -> Result<Input, LaunchError> {
        let fail = failure(spec, name);
        let (image, mut content) = match (handle, &spec.content) {
            (Handle::Sampler, &Content::Sampler(sampler)) if spec.to.is_none() => {
                return Ok(Input::Sampler(sampler));
            }
            (Handle::Image(_, kind), Content::Image(image, content)) => {
                (image.of_kind(kind).map_err(fail)?, (**content).clone())
            }
            (Handle::Sampler, _) => {
                return Err(fail("it takes a sampler, such as `sampler nearest clamp`".to_owned()));
            }
            _ => {
                return Err(fail("it takes an image, such as `image 64x48 rgba float`".to_owned()));
            }
        };
        let (Content::Array { count, .. } | Content::File { count, .. }) = &mut content else {
            return Err(fail("an image's texels come from a fill or a file".to_owned()));
        };
        *count = Some(image.texels() * u64::from(image.numbers_per_texel()));
        let scalar = Scalar::of_image(&image);
        if spec.element.is_some_and(|it| it.scalar != scalar) {
            return Err(fail(format!("an image of that format holds {scalar} values")));
        }
        let texels = ArgumentSpec { content, ..spec.clone() };
        Ok(Input::Image(image, self.buffer(&texels, Wanted::Stated(scalar.into()), name)?))
    }

    fn record(&mut self, fields: &[ArgumentSpec], name: &str) -> Result<Record, LaunchError> {
        let (mut data, mut align, mut numbers) = (Data::default(), 1, Vec::new());
        for (index, field) in fields.iter().enumerate() {
            let name =
                format!("{name}.{}", field.name.clone().unwrap_or_else(|| index.to_string()));
            let fail = failure(field, &name);
            let number = match &field.content {
                Content::Numbers(words) => {
                    Some((field.element.ok_or_else(|| fail(NO_TYPE.to_owned()))?, words))
                }
                _ => None,
            };
            let size = number.map_or(POINTER_BYTES, |(element, _)| element.bytes());
            let offset =
                field.offset.map_or(data.bytes.len().next_multiple_of(size), |it| it as usize);
            if !(data.bytes.len()..MAX_STRUCT_BYTES).contains(&offset) {
                return Err(fail(format!(
                    "its offset must be from {} to {MAX_STRUCT_BYTES}",
                    data.bytes.len()
                )));
            }
            align = align.max(size);
            data.bytes.resize(offset + size, 0);
            match number {
                Some(_) if field.to.is_some() => {
                    return Err(fail("`to` is only for buffers".to_owned()));
                }
                Some((element, words)) => {
                    data.bytes[offset..].copy_from_slice(&value(element, words).map_err(fail)?);
                    numbers.extend(
                        (0..element.lanes)
                            .map(|lane| (offset + lane * element.scalar.bytes(), element.scalar)),
                    );
                }
                None => data.pointers.push((
                    offset,
                    self.buffer(field, field.element.map_or(Wanted::Any, Wanted::Stated), &name)?,
                )),
            }
        }
        Ok(Record { data, align, numbers })
    }

    fn buffer(
        &mut self,
        spec: &ArgumentSpec,
        wanted: Wanted,
        name: &str,
    ) -> Result<usize, LaunchError> {
        let (fail, element) = (failure(spec, name), wanted.element(&spec.content));
        let plain = |(scalar, bytes): (Scalar, Vec<u8>)| (Layout::array(scalar), bytes.into());
        let (layout, data) = match &spec.content {
            Content::Numbers(_) => {
                return Err(fail("it takes a buffer, such as `[64]`, or `null`".to_owned()));
            }
            Content::Image(..) | Content::Sampler(_) => return Err(fail(NO_HANDLE.to_owned())),
            Content::Fields(fields) => {
                let Record { mut data, align, numbers: fields } = self.record(fields, name)?;
                data.bytes.resize(data.bytes.len().next_multiple_of(align), 0);
                (Layout { stride: data.bytes.len().max(1), fields }, data)
            }
            Content::Array { count, fill } => {
                plain(self.filled(element, *count, fill).map_err(fail)?)
            }
            Content::Bytes(bytes) => {
                self.reserve(bytes.len() as u64).map_err(fail)?;
                let fits = |it: &Element| bytes.len().is_multiple_of(it.bytes());
                plain((element.filter(fits).map_or(Scalar::UCHAR, |it| it.scalar), bytes.clone()))
            }
            Content::File { count, path } => {
                let read = self.read(path, wanted, *count);
                plain(read.map_err(|cause| fail(format!("{}: {cause}", path.display())))?)
            }
        };
        if self.buffers.len() == MAX_BUFFERS {
            return Err(fail(format!("a launch may have {MAX_BUFFERS} buffers")));
        }
        self.buffers.push(Buffer { name: name.to_owned(), layout, data, to: spec.to.clone() });
        Ok(self.buffers.len() - 1)
    }

    fn reserve(&mut self, bytes: u64) -> Result<usize, String> {
        self.room = self
            .room
            .checked_sub(bytes)
            .ok_or("the launch's buffers would take more than 1 GiB")?;
        Ok(bytes as usize)
    }

    fn filled(
        &mut self,
        element: Option<Element>,
        count: Option<u64>,
        words: &[String],
    ) -> Result<(Scalar, Vec<u8>), String> {
        let element = element.ok_or(NO_TYPE)?;
        let (scalar, fill) = (element.scalar, Fill::parse(element.scalar, words)?);
        let listed = words
            .split_first()
            .filter(|(kind, _)| *kind == "values")
            .map(|(_, rest)| rest.len() as u64);
        let scalars = count.map(|count| count.saturating_mul(element.stride() as u64));
        let scalars = scalars.or(listed).ok_or("it needs a length, as in `[64]`")?;
        if let Some(listed) = listed.filter(|&listed| listed != scalars) {
            return Err(format!("it has room for {scalars} numbers, and {listed} are listed"));
        }
        if contents::is_packed(element, scalars, count)?
            || !scalars.is_multiple_of(element.stride() as u64)
        {
            return Err(format!(
                "each element has room for {} numbers, and {scalars} are listed",
                element.stride()
            ));
        }
        let mut bytes = vec![0; self.reserve(scalars.saturating_mul(scalar.bytes() as u64))?];
        fill.write(scalar, bytes.chunks_mut(scalar.bytes()), &mut self.random);
        Ok((scalar, bytes))
    }

    fn read(
        &mut self,
        path: &Path,
        wanted: Wanted,
        count: Option<u64>,
    ) -> Result<(Scalar, Vec<u8>), String> {
        self.sources.push(path.to_owned());
        let mut file = Vec::new();
        let read = File::open(path).and_then(|opened| {
            // Growing would hold the contents twice.
            file.reserve_exact(opened.metadata()?.len().min(self.room) as usize);
            opened.take(self.room + 1).read_to_end(&mut file)
        });
        self.reserve(read.map_err(|error| format!("cannot read: {error}"))? as u64)?;
        let length = file.len();
        let (element, bytes) = contents::decode(path, file, wanted, count)?;
        self.reserve(bytes.len().saturating_sub(length) as u64)?;
        let wanted = count.map(|count| count.saturating_mul(element.bytes() as u64));
        if !bytes.len().is_multiple_of(element.bytes())
            || wanted.is_some_and(|it| it != bytes.len() as u64)
        {
            let count = count.map_or("a whole number of".to_owned(), |count| count.to_string());
            return Err(format!(
                "its {} bytes are not {count} elements of {} bytes",
                bytes.len(),
                element.bytes()
            ));
        }
        Ok((element.scalar, bytes))
    }
}
