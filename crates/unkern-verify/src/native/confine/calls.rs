//! The system calls that a confined process may make. Any other fails as if the kernel lacked it.
//!
//! Each is one that Landlock bounds, or that acts only on the process and on what it has open.
//! Sockets are missing, and so is all that changes a file's mode, owner or times, leaves the process
//! group, or makes memory that no limit counts.

use std::collections::BTreeMap;

use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::Role;

type Rules = BTreeMap<i64, Vec<SeccompRule>>;
type Result<T> = std::result::Result<T, BackendError>;

/// What any program needs to be loaded and to compute.
#[rustfmt::skip]
const BASIC: &[i64] = &[
    SYS_execve, SYS_exit, SYS_exit_group, SYS_read, SYS_pread64, SYS_write, SYS_writev, SYS_close,
    SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_brk, SYS_munmap, SYS_mremap,
    SYS_mprotect, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_futex, SYS_getrandom,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_getpid, SYS_gettid, SYS_uname,
    SYS_clock_gettime,
];
#[rustfmt::skip]
const FOR_TOOLS: &[i64] = &[
    SYS_clone, SYS_wait4, SYS_waitid, SYS_pipe2, SYS_dup, SYS_dup3, SYS_readv, SYS_pwrite64, SYS_fsync,
    SYS_fdatasync, SYS_ftruncate, SYS_flock, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir,
    SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_readlinkat,
    SYS_faccessat2, SYS_statfs, SYS_fstatfs, SYS_umask, SYS_madvise, SYS_mbind, SYS_get_mempolicy,
    SYS_sigaltstack, SYS_sched_yield, SYS_sched_getaffinity, SYS_getcpu, SYS_nanosleep,
    SYS_clock_nanosleep, SYS_clock_getres, SYS_gettimeofday, SYS_times, SYS_getrusage, SYS_sysinfo,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getppid, SYS_ppoll, SYS_eventfd2,
    SYS_restart_syscall,
];
/// Older forms of those, which later processors do without.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLD_FOR_TOOLS: &[i64] = &[
    SYS_access, SYS_stat, SYS_lstat, SYS_readlink, SYS_fork, SYS_vfork, SYS_pipe,
    SYS_dup2, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_renameat, SYS_link, SYS_symlink,
    SYS_poll, SYS_time, SYS_getpgrp,
];
#[cfg(target_arch = "aarch64")]
const OLD_FOR_TOOLS: &[i64] = &[SYS_renameat];

/// Holds if an argument has these bits under a mask.
fn masked(argument: u8, mask: c_int, bits: c_int) -> Result<SeccompRule> {
    let test = SeccompCmpOp::MaskedEq((mask as u32).into());
    SeccompRule::new(vec![SeccompCondition::new(
        argument,
        SeccompCmpArgLen::Dword,
        test,
        (bits as u32).into(),
    )?])
}

fn one_of(argument: u8, values: &[c_int]) -> Result<Vec<SeccompRule>> {
    values.iter().map(|&value| masked(argument, -1, value)).collect()
}

/// Before Linux 6.2, Landlock lets a file be truncated by opening it to read.
fn opening(flags: u8) -> Result<Vec<SeccompRule>> {
    Ok(vec![
        masked(flags, O_TRUNC, 0)?,
        masked(flags, O_ACCMODE, O_WRONLY)?,
        masked(flags, O_ACCMODE, O_RDWR)?,
    ])
}

fn always(calls: &[i64]) -> impl Iterator<Item = (i64, Vec<SeccompRule>)> {
    calls.iter().map(|&call| (call, Vec::new()))
}

fn native(role: Role, may_signal: bool) -> Result<Rules> {
    let mut rules: Rules = always(BASIC).collect();
    rules.insert(SYS_openat, opening(2)?);
    rules.insert(SYS_mmap, vec![masked(3, MAP_SHARED, 0)?, masked(3, MAP_ANONYMOUS, 0)?]);
    // The loader points a register at the thread's own variables with this.
    #[cfg(target_arch = "x86_64")]
    rules.extend(always(&[SYS_arch_prctl]));
    rules.insert(SYS_prlimit64, one_of(0, &[0])?);
    rules.extend(always(if may_signal { &[SYS_tgkill] } else { &[] }));
    if role != Role::Program {
        rules.extend(always(FOR_TOOLS).chain(always(OLD_FOR_TOOLS)));
        let commands = [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL];
        rules.insert(SYS_fcntl, one_of(1, &commands)?);
        rules.insert(SYS_sched_setaffinity, one_of(0, &[0])?);
        #[cfg(target_arch = "x86_64")]
        rules.insert(SYS_open, opening(1)?);
    }
    if role == Role::Driver {
        // The requests of DRM, of AMD's compute driver, and of NVIDIA's two.
        let of_kind = |kind: u8| masked(1, 0xff00, c_int::from(kind) << 8);
        rules.insert(
            SYS_ioctl,
            [b'd', b'K', b'F', 0].into_iter().map(of_kind).collect::<Result<_>>()?,
        );
    }
    Ok(rules)
}

fn compile(rules: Rules) -> Result<BpfProgram> {
    let (refuse, arch) = (SeccompAction::Errno(ENOSYS as u32), std::env::consts::ARCH.try_into()?);
    SeccompFilter::new(rules, refuse, SeccompAction::Allow, arch)?.try_into()
}

/// A filter for a process in a role. `may_signal` if Landlock bounds where its signals go.
pub fn filter(role: Role, may_signal: bool) -> Result<BpfProgram> {
    let native = compile(native(role, may_signal)?)?;
    #[cfg(target_arch = "x86_64")]
    if role == Role::Program {
        return i386::beside(native, may_signal);
    }
    Ok(native)
}

/// A 32-bit program has other numbers for its calls, and `seccompiler` knows only 64-bit ones.
#[cfg(target_arch = "x86_64")]
mod i386 {
    use super::*;

    const ARCH: u32 = 0x4000_0003;
    /// `exit`, `read`, `write`, `close`, `getpid`, `access`, `brk`, `munmap`, `uname`, `mprotect`,
    /// `_llseek`, `writev`, `mremap`, three on signal handlers, `pread64`, `ugetrlimit`, `mmap2`,
    /// `fstat64`, `gettid`, `futex`, `set_thread_area`, `exit_group`, `set_tid_address`, `fstatat64`,
    /// `set_robust_list`, `getrandom`, `statx`, `rseq` and `clock_gettime64`.
    const BASIC: &[i64] = &[
        1, 3, 4, 6, 20, 33, 45, 91, 122, 125, 140, 146, 163, 173, 174, 175, 180, 191, 192, 197,
        224, 240, 243, 252, 258, 300, 311, 355, 383, 386, 403,
    ];
    const OPENAT: i64 = 295;
    const TGKILL: i64 = 270;

    /// A filter starts by loading the caller's architecture, testing it, and killing any other. That
    /// third step here becomes a jump to the `native` filter.
    pub fn beside(native: BpfProgram, may_signal: bool) -> Result<BpfProgram> {
        let mut rules: Rules = always(BASIC).collect();
        rules.insert(OPENAT, opening(2)?);
        rules.extend(always(if may_signal { &[TGKILL] } else { &[] }));
        let mut filter = compile(rules)?;
        assert_eq!((filter[1].k, filter[2].k), (0xc000_003e, SECCOMP_RET_KILL_PROCESS));
        filter[1].k = ARCH;
        (filter[2].code, filter[2].k) = ((BPF_JMP | BPF_JA) as u16, filter.len() as u32 - 3);
        filter.extend(native);
        Ok(filter)
    }
}
