//! The process that loads an OpenCL driver. It reads a job from a directory, and leaves a file
//! there after each step, so that a crash loses nothing that came before it.

use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::Path;
use std::{fs, ptr};

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device};
use opencl3::error_codes::ClError;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use unkern_launch::{Data, Input};

use super::images;
use super::process::{first_error, open_left};
use crate::case::{Case, Effects};
use crate::{Failure, Reference, Text};

pub const JOB: &str = "job";
pub const BUILT: &str = "built";
/// The process's standard output, which is where a kernel's `printf` goes.
pub const PRINTED: &str = "printed";

/// Spare bytes on both sides of each buffer, watched for stray stores.
const GUARD: usize = 4096;
const GUARD_BYTE: u8 = 0xa5;

#[derive(Serialize, Deserialize)]
pub struct Job {
    code: String,
    kernel: String,
    flags: String,
    /// `None` for those that the driver is spared.
    launches: Vec<Option<Launch>>,
}

#[derive(Serialize, Deserialize)]
struct Launch {
    global: Vec<usize>,
    local: Vec<usize>,
    offset: Vec<usize>,
    arguments: Vec<Input>,
    /// Each with its name, and its address in the interpreter.
    buffers: Vec<(String, u64, Data)>,
}

impl Job {
    pub(crate) fn new(text: &Text, reference: &Reference) -> Self {
        let launch = |case: &Case| {
            let grid = case.inputs.grid;
            let used = |sizes: [u64; 3]| {
                sizes[..grid.dimensions as usize].iter().map(|&it| it as usize).collect()
            };
            let buffers = case.inputs.buffers.iter().zip(&case.addresses);
            Launch {
                global: used(grid.global.map(u64::from)),
                local: used(grid.local.map(u64::from)),
                offset: used(grid.offset),
                arguments: case.inputs.arguments.clone(),
                buffers: buffers
                    .map(|(buffer, &address)| (buffer.name.clone(), address, buffer.data.clone()))
                    .collect(),
            }
        };
        Self {
            code: text.code.to_owned(),
            kernel: text.kernel.to_owned(),
            flags: text.flags().filter(|it| it.starts_with("-cl-")).collect::<Vec<_>>().join(" "),
            launches: reference
                .cases
                .iter()
                .map(|case| (!case.is_open_for(text.code)).then(|| launch(case)))
                .collect(),
        }
    }
}

/// The file appears only once it is whole.
pub fn put(directory: &Path, name: &str, value: &impl Serialize) -> io::Result<()> {
    let partial = directory.join("partial");
    let mut file = BufWriter::new(fs::File::create(&partial)?);
    let mut serializer = rmp_serde::Serializer::new(&mut file)
        .with_bytes(rmp_serde::config::BytesMode::ForceIterables);
    value.serialize(&mut serializer).map_err(io::Error::other)?;
    file.into_inner()?;
    fs::rename(partial, directory.join(name))
}

pub fn take<T: DeserializeOwned>(directory: &Path, name: &str) -> Option<T> {
    rmp_serde::from_read(BufReader::new(open_left(&directory.join(name)).ok()?)).ok()
}

/// Does the job that `verify` left in a directory.
pub fn serve(directory: &Path) -> io::Result<()> {
    let job: Job = take(directory, JOB).ok_or_else(|| io::Error::other("it holds no job"))?;
    let session = Session::open(&job);
    put(directory, BUILT, &session.as_ref().map(drop))?;
    let Ok(session) = session else { return Ok(()) };
    let mut output = fs::File::open(directory.join(PRINTED))?;
    for (index, launch) in job.launches.iter().enumerate() {
        output.read_to_end(&mut Vec::new())?;
        let spared =
            || Failure::Inconclusive("OpenCL leaves an access to an image open".to_owned());
        let result = launch.as_ref().ok_or_else(spared).and_then(|it| session.launch(it));
        let mut printed = Vec::new();
        // SAFETY: a null stream stands for all that are open.
        unsafe { libc::fflush(ptr::null_mut()) };
        output.read_to_end(&mut printed)?;
        let printed = String::from_utf8_lossy(&printed).into_owned();
        let result = result.map(|areas| Effects { areas, printed });
        put(directory, &index.to_string(), &result)?;
        if matches!(result, Err(Failure::Incapable(_))) {
            break;
        }
    }
    Ok(())
}

struct Session {
    context: Context,
    queue: CommandQueue,
    kernel: Kernel,
    shares_addresses: bool,
}

fn incapable(error: ClError) -> Failure {
    Failure::Incapable(format!("the OpenCL driver fails with {error}"))
}

/// A processor if there is one: it rounds as the interpreter does, and a stray access hangs no GPU.
fn choose_device() -> Option<Device> {
    let platforms = opencl3::platform::get_platforms().ok()?;
    let first = |kind| {
        platforms.iter().find_map(|platform| platform.get_devices(kind).ok()?.first().copied())
    };
    first(CL_DEVICE_TYPE_CPU).or_else(|| first(CL_DEVICE_TYPE_ALL)).map(Device::new)
}

/// An extension that the source enables or needs, and that the device lacks.
fn missing_extension<'a>(code: &'a str, device: &Device) -> Option<&'a str> {
    let offered = device.extensions().unwrap_or_default();
    let enabled = code
        .lines()
        .filter_map(|line| Some(line.split_once("OPENCL EXTENSION")?.1.split_once(':')?.0.trim()));
    let needed = code.contains("_depth_t").then_some("cl_khr_depth_images");
    enabled
        .chain(needed)
        .find(|&wanted| !offered.split_whitespace().any(|offered| offered == wanted))
}

impl Session {
    fn open(job: &Job) -> Result<Self, Failure> {
        let device = choose_device()
            .ok_or_else(|| Failure::Incapable("no OpenCL driver is installed".to_owned()))?;
        let context = Context::from_device(&device).map_err(incapable)?;
        #[allow(deprecated, reason = "its replacement is missing from drivers for OpenCL 1.2")]
        let queue = CommandQueue::create_default(&context, 0).map_err(incapable)?;
        let build = |standard| {
            Program::create_and_build_from_source(
                &context,
                &job.code,
                &format!("-cl-std={standard} -w -I . {}", job.flags),
            )
        };
        let program =
            build("CL1.2").or_else(|log| build("CL2.0").map_err(|_| log)).map_err(|log| {
                match missing_extension(&job.code, &device) {
                    Some(extension) => {
                        Failure::Incapable(format!("the OpenCL driver lacks {extension}"))
                    }
                    None if log.contains("may not contain pointers") => Failure::Incapable(
                        "the OpenCL driver takes no struct argument that holds pointers".to_owned(),
                    ),
                    None => Failure::Inconclusive(format!(
                        "the source does not compile: {}",
                        first_error(log.split_once("log:").map_or(&log, |it| it.1))
                    )),
                }
            })?;
        let absent = |_| Failure::Inconclusive(format!("the source has no kernel {}", job.kernel));
        let kernel = Kernel::create(&program, &job.kernel).map_err(absent)?;
        let taken = kernel.num_args().map_err(incapable)? as usize;
        if let Some(given) = job
            .launches
            .iter()
            .flatten()
            .next()
            .map(|launch| launch.arguments.len())
            .filter(|&given| given != taken)
        {
            return Err(Failure::Inconclusive(format!(
                "the source takes {taken} arguments, and the binary {given}"
            )));
        }
        let shares_addresses = device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0);
        Ok(Self { context, queue, kernel, shares_addresses })
    }

    fn launch(&self, launch: &Launch) -> Result<Vec<Vec<u8>>, Failure> {
        let values = launch
            .arguments
            .iter()
            .filter_map(|it| if let Input::Value(data) = it { Some(data) } else { None });
        if !self.shares_addresses
            && values
                .chain(launch.buffers.iter().map(|it| &it.2))
                .any(|data| !data.pointers.is_empty())
        {
            return Err(Failure::Incapable(
                "the OpenCL device cannot follow pointers inside structs".to_owned(),
            ));
        }
        let mut hosts: Vec<Host> =
            launch.buffers.iter().map(|(_, _, data)| Host::new(data.bytes.len())).collect();
        let addresses: Vec<u64> =
            hosts.iter_mut().map(|host| host.inside().as_ptr() as u64).collect();
        let mut buffers = Vec::new();
        for (host, (_, _, data)) in hosts.iter_mut().zip(&launch.buffers) {
            host.inside().copy_from_slice(&data.linked(&addresses));
            let (flags, bytes) = (CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, host.lent());
            // SAFETY: `hosts` outlives `buffers`, and nothing else uses the bytes until the queue is done.
            buffers.push(
                unsafe {
                    Buffer::<u8>::create(
                        &self.context,
                        flags,
                        bytes.len(),
                        bytes.as_mut_ptr().cast(),
                    )
                }
                .map_err(incapable)?,
            );
        }
        let (mut images, mut samplers) = (BTreeMap::new(), Vec::new());
        for (index, argument) in (0..).zip(&launch.arguments) {
            // SAFETY: each size is that of the value beside it, which the driver copies.
            let set = unsafe {
                match argument {
                    Input::Buffer(buffer) => self.kernel.set_arg(index, &buffers[*buffer].get()),
                    Input::Local(bytes) => self.kernel.set_arg_local_buffer(index, *bytes as usize),
                    &Input::Image(image, at) => {
                        let made = images::create(
                            &self.context,
                            &image,
                            hosts[at].inside(),
                            buffers[at].get(),
                        );
                        let (_, made) =
                            images.entry(at).or_insert((image, made.map_err(incapable)?));
                        self.kernel.set_arg(index, &made.get())
                    }
                    &Input::Sampler(sampler) => {
                        samplers.push(images::sampler(&self.context, sampler).map_err(incapable)?);
                        self.kernel.set_arg(index, &samplers[samplers.len() - 1].get())
                    }
                    Input::Value(data) => {
                        let bytes = data.linked(&addresses);
                        set_kernel_arg(self.kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
                            .map_err(ClError)
                    }
                }
            };
            set.map_err(|error| {
                Failure::Inconclusive(format!(
                    "the source's parameter {index} does not take the binary's argument: {error}"
                ))
            })?;
        }
        let Launch { global, local, offset, .. } = launch;
        let offset = if offset.iter().all(|&it| it == 0) { ptr::null() } else { offset.as_ptr() };
        // SAFETY: the three lists have one length. The source may do anything, but only to this process.
        let run = unsafe {
            self.queue.enqueue_nd_range_kernel(
                self.kernel.get(),
                global.len() as u32,
                offset,
                global.as_ptr(),
                local.as_ptr(),
                &[],
            )
        };
        run.and_then(|_| self.queue.finish()).map_err(incapable)?;
        let mut contents = Vec::new();
        let places = addresses.iter().zip(&launch.buffers);
        let places: Places =
            places.map(|(&host, it)| (host, (it.1, it.2.bytes.len() as u64))).collect();
        for ((host, buffer), (name, _, data)) in hosts.iter_mut().zip(&buffers).zip(&launch.buffers)
        {
            let mut bytes = vec![0; data.bytes.len() + GUARD];
            // SAFETY: the read blocks, and is as long as the buffer.
            unsafe { self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, &mut bytes, &[]) }
                .map_err(incapable)?;
            let behind = bytes.split_off(data.bytes.len());
            if behind.iter().chain(&host.bytes[..host.start]).any(|&byte| byte != GUARD_BYTE) {
                return Err(Failure::Misbehaved(format!("the source stores outside {name}")));
            }
            match images.get(&contents.len()) {
                Some(image) => images::read(&self.queue, image, &mut bytes).map_err(incapable)?,
                None => rebase(&mut bytes, &places),
            }
            contents.push(bytes);
        }
        Ok(contents)
    }
}

/// A buffer in this process, with guards around it.
struct Host {
    bytes: Vec<u8>,
    start: usize,
    size: usize,
}

impl Host {
    fn new(size: usize) -> Self {
        let bytes = vec![GUARD_BYTE; size + 3 * GUARD];
        Self { start: GUARD + bytes.as_ptr().align_offset(GUARD), bytes, size }
    }

    fn inside(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..][..self.size]
    }

    /// With the guard behind it, which a device with its own memory must also have.
    fn lent(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..][..self.size + GUARD]
    }
}

/// By a buffer's address here, its address in the interpreter and its size.
type Places = BTreeMap<u64, (u64, u64)>;

/// Turns pointers into buffers into the addresses that the interpreter has for them.
fn rebase(bytes: &mut [u8], places: &Places) {
    // Below 4 GiB, an address cannot be told from an ordinary number.
    for word in bytes.as_chunks_mut::<8>().0.iter_mut().filter(|word| word[4..] != [0; 4]) {
        let address = u64::from_le_bytes(*word);
        if let Some((host, &(theirs, size))) = places.range(..=address).next_back()
            && address - host <= size
        {
            *word = (theirs + address - host).to_le_bytes();
        }
    }
}
