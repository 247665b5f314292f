//! Sets the bounds in a child process, between `fork` and `exec`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};

use super::{Confinement, Role, calls};

/// The newest that the rules have been written for. Older kernels enforce what they know, and the
/// filter on system calls closes what they leave open.
const RULES: ABI = ABI::V6;
const LIBRARIES: &str =
    "/lib /lib32 /lib64 /usr/lib /usr/lib32 /usr/lib64 /etc/ld.so.cache /nix/store";
const TOOLS: &str = "/bin /usr /opt/rocm /opt/intel /dev/urandom /proc/cpuinfo /proc/meminfo \
    /sys/devices /sys/bus /sys/class /sys/module /sys/kernel/mm";
const GPUS: &str = "/dev/kfd /dev/dri /dev/nvidiactl /dev/nvidia-uvm /dev/nvidia0";
const TOOL_MEMORY_BYTES: u64 = 8 << 30;
const PROGRAM_MEMORY_BYTES: u64 = 2 << 30;
const FILE_BYTES: u64 = 2 << 30;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

/// `None` if the kernel has no Landlock.
fn ruleset(bounds: &Confinement) -> Result<Option<OwnedFd>, RulesetError> {
    let paths = |list: &'static str, is_wanted| {
        list.split(' ').filter(move |_| is_wanted).map(PathBuf::from)
    };
    let readable = paths(LIBRARIES, true).chain(paths(TOOLS, bounds.role != Role::Program));
    let devices = paths("/dev/null", true).chain(paths(GPUS, bounds.role == Role::Driver));
    let device_access =
        AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::WriteFile | AccessFs::IoctlDev;
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(RULES))?
        .scope(Scope::from_all(RULES))?
        .create()?
        .add_rules(path_beneath_rules(
            readable.chain(bounds.readable.clone()),
            AccessFs::from_read(RULES),
        ))?
        .add_rules(path_beneath_rules(devices, device_access))?
        .add_rules(path_beneath_rules([bounds.scratch], AccessFs::from_all(RULES)))?;
    Ok(ruleset.into())
}

/// Whether Landlock can keep signals among the confined processes.
fn scopes_signals() -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::Signal).is_ok()
}

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Fails with the reason if this system cannot confine a process. Otherwise the command starts
/// within all of the bounds, or not at all.
pub fn confine(command: &mut Command, bounds: &Confinement) -> Result<(), String> {
    let ruleset = ruleset(bounds).map_err(|error| format!("Landlock fails: {error}"))?;
    let ruleset = ruleset.ok_or("this kernel has no Landlock")?;
    let filter = calls::filter(bounds.role, scopes_signals()).map_err(|error| error.to_string())?;
    // Drivers reserve far more addresses than they use.
    let memory = match bounds.role {
        Role::Program => (libc::RLIMIT_AS, PROGRAM_MEMORY_BYTES),
        _ => (libc::RLIMIT_DATA, TOOL_MEMORY_BYTES),
    };
    let limits = [
        memory,
        (libc::RLIMIT_CPU, bounds.processor_seconds),
        (libc::RLIMIT_FSIZE, FILE_BYTES),
        (libc::RLIMIT_CORE, 0),
    ];
    let enter = move || {
        // SAFETY: each pointer is to a local of the layout that its call expects.
        unsafe {
            for (resource, most) in limits {
                let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
                checked(libc::getrlimit(resource, &raw mut limit))?;
                let most = most.min(limit.rlim_cur);
                checked(libc::setrlimit(
                    resource,
                    &libc::rlimit { rlim_cur: most, rlim_max: most },
                ))?;
            }
            // What unkern's own parent has left open is not for this process. Kernels with Landlock have this call.
            checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
            let (mut header, no_capabilities) = ([CAPABILITY_VERSION_3, 0], [0_u32; 6]);
            checked(libc::syscall(
                libc::SYS_capset,
                header.as_mut_ptr(),
                no_capabilities.as_ptr(),
            ))?;
            checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong))?;
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64))?;
            checked(libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0))?;
        }
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
    };
    // SAFETY: `enter` only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}
