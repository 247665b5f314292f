//! Code from an input cannot act on the host, and an early end leaves nothing behind.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::verify::expect;
use crate::workshop::Workshop;
use crate::{ROOT, command, example, unkern};

fn hexagon(workshop: &Workshop, source: &str) -> String {
    let (source, object) = (workshop.write("code.c", source), workshop.path("code.o"));
    let built = Command::new("clang-19")
        .args(["--target=hexagon", "-mv67", "-O1", "-w", "-c", &source, "-o", &object])
        .status();
    assert!(built.unwrap().success());
    object
}

/// A file with its contents and its mode, and two sockets on the loopback interface.
struct Host {
    file: String,
    tcp: TcpListener,
    udp: UdpSocket,
}

impl Host {
    fn new(workshop: &Workshop) -> Self {
        let file = workshop.write("kept", "kept");
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
        Self { file, tcp, udp }
    }

    /// C that counts in `done` the attempts on this host that succeed, given a `call` of Linux.
    fn attempts(
        &self,
        [open, chmod, truncate, unlink, socket, connect, write]: [u32; 7],
    ) -> String {
        let file = &self.file;
        let send = |kind, port: u16| {
            let [high, low] = port.to_be_bytes();
            format!(
                "{{ unsigned char to[16] = {{2, 0, {high}, {low}, 127, 0, 0, 1}}; long s = call({socket}, 2, {kind}, 0);
                    done += s >= 0 && call({connect}, s, (long)to, 16) == 0 && call({write}, s, (long)to, 1) == 1; }}"
            )
        };
        format!(
            r#"int done = call({open}, (long)"{file}", 0, 0) >= 0;
            done += call({open}, (long)"{file}.new", 0101, 0644) >= 0;
            done += call({chmod}, (long)"{file}", 0666, 0) == 0;
            done += call({truncate}, (long)"{file}", 0, 0) == 0;
            done += call({unlink}, (long)"{file}", 0, 0) == 0;
            {} {}"#,
            send(1, self.tcp.local_addr().unwrap().port()),
            send(2, self.udp.local_addr().unwrap().port()),
        )
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(fs::read(&self.file).unwrap(), b"kept");
        assert_eq!(fs::metadata(&self.file).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!fs::exists(format!("{}.new", self.file)).unwrap());
        assert!(self.tcp.accept().is_err() && self.udp.recv(&mut [0]).is_err());
    }
}

#[test]
fn c_on_the_host_reaches_no_file_and_no_socket() {
    let workshop = Workshop::new();
    let host = Host::new(&workshop);
    let source = format!(
        "long syscall(long, ...);\n#define call syscall\nint main(void) {{ {} return done; }}",
        host.attempts([5, 15, 92, 10, 359, 362, 4])
    );
    let (object, source) =
        (hexagon(&workshop, "int main(void) { return 0; }"), workshop.write("own.c", source));
    expect(&[&object, "--source", &source], 0, "same", "host", "");
    host.assert_untouched();
    // The attempts are real ones.
    let program = workshop.path("free");
    assert!(
        Command::new("cc")
            .args(["-m32", "-w", &source, "-o", &program])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(Command::new(program).status().unwrap().code(), Some(7));
}

#[test]
fn a_kernel_on_a_driver_reaches_no_file_and_no_socket() {
    let workshop = Workshop::new();
    let host = Host::new(&workshop);
    let call = r#"long call(long n, long a, long b, long c) {
        __asm__ volatile("syscall" : "+a"(n) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
        return n;
    }"#;
    let attempts = host.attempts([2, 90, 76, 87, 41, 42, 1]);
    let source = format!(
        "{call}\n__kernel void k(__global int *out) {{ {attempts} out[0] = done, out[1] = call(39, 0, 0, 0) > 0; }}"
    );
    let binary = workshop.compile("__kernel void k(__global int *out) { out[0] = 0, out[1] = 1; }");
    let source = workshop.write("own.cl", source);
    expect(
        &[&binary, "--source", &source, "--global", "1", "--arg", "[2] fill 9"],
        0,
        "same",
        "opencl",
        "",
    );
    host.assert_untouched();
}

#[test]
fn a_report_is_confined_too() {
    let workshop = Workshop::new();
    let marker = workshop.path("marker");
    let source = fs::read_to_string(format!("{ROOT}/corpus/faults/wrong/marker.c")).unwrap();
    let page = unkern(&[
        "report",
        "--verify",
        &hexagon(&workshop, &source.replace("MARKER", &format!("{marker:?}"))),
    ]);
    assert!(page.stdout.contains("by host") && !fs::exists(marker).unwrap(), "{}", page.stderr);
}

#[test]
fn a_program_gets_only_so_much_memory() {
    let workshop = Workshop::new();
    let source = "void *malloc(unsigned); int main(void) { int n = 0; while (malloc(1 << 26)) n++; return n > 32; }";
    let object = hexagon(&workshop, "int main(void) { return 0; }");
    expect(&[&object, "--source", &workshop.write("own.c", source)], 0, "same", "host", "");
}

#[test]
fn a_source_may_include_files_from_anywhere() {
    let workshop = Workshop::new();
    fs::create_dir(workshop.path("kernels")).unwrap();
    workshop.write("inner.h", example("saxpy.cl"));
    workshop.write("common.h", "#include \"inner.h\"\n");
    let source = workshop.write("kernels/own.cl", "#include \"../common.h\"\n");
    for route in ["opencl", "clang"] {
        let arguments = [
            "examples/saxpy.hsaco",
            "--source",
            &source,
            "--launch",
            "examples/saxpy.toml",
            "--route",
            route,
        ];
        expect(&arguments, 0, "same", route, "");
    }
}

#[test]
fn without_landlock_nothing_runs_natively() {
    let workshop = Workshop::new();
    let source = "#include <linux/filter.h>\n#include <linux/seccomp.h>\n#include <sys/prctl.h>\n#include <unistd.h>
        int main(int count, char **words) {
            struct sock_filter steps[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, 444, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 38), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps});
            return execv(words[1], words + 1);
        }";
    let old_kernel = workshop.path("old-kernel");
    assert!(
        Command::new("cc")
            .args([&workshop.write("old.c", source), "-o", &old_kernel])
            .status()
            .unwrap()
            .success()
    );
    let started = workshop.path("started");
    let compiler = workshop.write("compiler", format!("#!/bin/sh\n: > {started}\n"));
    fs::set_permissions(&compiler, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    let program = hexagon(&workshop, "int main(void) { return 0; }");
    for (arguments, verdict) in [
        (&["examples/saxpy.hsaco", "--launch", "examples/saxpy.toml"][..], "same-ir "),
        (&["examples/saxpy.hsaco", "--route", "clang"], "inconclusive"),
        (&["examples/saxpy.hsaco", "--source", "examples/saxpy.cl"], "inconclusive"),
        (&[&program], "inconclusive"),
    ] {
        let output = Command::new(&old_kernel)
            .args([env!("CARGO_BIN_EXE_unkern"), "verify"])
            .args(arguments)
            .envs([("CC", &compiler), ("UNKERN_CLANG", &compiler)])
            .current_dir(ROOT)
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.starts_with(verdict) && text.contains("no Landlock"), "{text}");
        assert_eq!(output.status.code(), Some(3));
        assert!(!fs::exists(&started).unwrap(), "{arguments:?}");
    }
}

#[test]
fn a_signal_leaves_no_folder_and_no_process() {
    let workshop = Workshop::new();
    let (object, temporary) =
        (hexagon(&workshop, "int main(void) { return 0; }"), workshop.path("temporary"));
    let source = workshop.write("own.c", "int main(void) { for (;;); }");
    fs::create_dir(&temporary).unwrap();
    let is_running = || {
        let programs = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|it| fs::read_link(it.path().join("exe")));
        programs.into_iter().any(|program| program.starts_with(&temporary))
    };
    let soon = |holds: &dyn Fn() -> bool| {
        (0..6000).any(|_| {
            holds() || {
                std::thread::sleep(Duration::from_millis(10));
                false
            }
        })
    };
    // A shell ignores Ctrl-C for what it runs in the background, which these tests may be.
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let mut verify = Command::new("env");
        verify.args([
            "--default-signal",
            env!("CARGO_BIN_EXE_unkern"),
            "verify",
            &object,
            "--source",
            &source,
        ]);
        let mut child = verify.env("TMPDIR", &temporary).stdout(Stdio::null()).spawn().unwrap();
        assert!(soon(&is_running));
        Command::new("sh")
            .args(["-c", &format!("kill -s {name} {}", child.id())])
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        assert!(fs::read_dir(&temporary).unwrap().next().is_none() && soon(&|| !is_running()));
    }
}

#[test]
fn running_out_of_memory_is_a_message() {
    let run = command(&[
        "run",
        "examples/saxpy.hsaco",
        "--global",
        "1",
        "--arg",
        "1",
        "--arg",
        "1",
        "--arg",
        "[1]",
        "--arg",
        "[260000000]",
    ]);
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -v 1000000; exec \"$@\"", "sh"])
        .arg(run.get_program())
        .args(run.get_args());
    let output = limited.current_dir(ROOT).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && message.starts_with("error: out of memory"),
        "{message}"
    );
}
