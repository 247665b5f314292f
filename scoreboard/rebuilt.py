#!/usr/bin/env python3
"""Builds decompiled HIP against HIP's installed headers, and compares each build with the original kernel.

    rebuilt.py corpus/kernels/*.cl --target gfx90a --verify
    rebuilt.py extracted/*.hsaco --sample 300

An input is a code object, or OpenCL C that is first compiled for --target. A build fits if it has the
original's symbol, the offsets and sizes of its arguments, and its fixed local memory. LLVM's tools
read both sides. With --verify, `unkern verify` also judges each kernel in HIP and in OpenCL C.

Exit status: 0 if all fit, the figures are within their limits, and HIP verifies no worse, else 1.
"""

import argparse
import glob
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True

from kernelboard import build

ACCESS = re.compile(r"(global|flat|buffer)_(load|store)|ds_(read|write|load|store)")


@dataclass
class Facts:
    arguments: list[tuple[int, int]]
    local_bytes: int
    scratch_bytes: int
    instructions: int
    accesses: int


def call(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def number(text: str, key: str) -> int:
    found = re.search(rf"\.{key}: +(\d+)", text)
    return int(found[1]) if found else 0


def facts(path: Path, symbol: str) -> Facts | None:
    entries = re.split(r"\n  - (?=\.)", call("llvm-readelf-22", "--notes", path).stdout)
    entry = next((it for it in entries if re.search(rf"\.symbol: +'?{re.escape(symbol)}\.kd'?\n", it)), None)
    if entry is None:
        return None
    arguments = [it for it in re.split(r"\n +- (?=\.)", entry)[1:] if not re.search(r"value_kind: +hidden_", it)]
    # Hand-written code has labels that are symbols too, and often no size.
    rows = [line.split() for line in call("llvm-nm-22", "--format=posix", path).stdout.splitlines()]
    start, size = next((int(row[2], 16), int(row[3], 16)) for row in rows if row[0] == symbol)
    bounds = [f"--start-address={start}"] + [f"--stop-address={start + size}"] * (size > 0)
    listing = call("llvm-objdump-22", "-d", *bounds, path).stdout
    mnemonics = re.findall(r"^\t(\w+)", listing, re.MULTILINE)
    # Padding follows the last instruction.
    while mnemonics and mnemonics[-1] in ("s_nop", "s_code_end"):
        mnemonics.pop()
    return Facts(
        [(number(it, "offset"), number(it, "size")) for it in arguments],
        number(entry, "group_segment_fixed_size"),
        number(entry, "private_segment_fixed_size"),
        len(mnemonics),
        sum(bool(ACCESS.match(it)) for it in mnemonics),
    )


def rebuild(source: Path, arch: str, flags: list[str], built: Path) -> str:
    """The compiler's first error, or nothing."""
    gpu = build.GPUS[arch]
    command = [gpu.clang, f"--offload-arch={arch}", "--offload-device-only", "--no-gpu-bundle-output", "-O3", "-w"]
    command += ["-nogpulib", "-mcode-object-version=5", *flags]
    # Debian's headers need a macro that clang 22 has dropped.
    command.append(f"-D__AMDGCN_WAVEFRONT_SIZE={64 if gpu.wave64 else 32}")
    libraries = build.libraries(arch, flushes="-fgpu-flush-denormals-to-zero" in flags, abi=5)
    for library in [f"{build.DEVICE_LIBS}/hip.bc", *libraries]:
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
    done = call(*command, source, "-o", built)
    errors = [line for line in done.stderr.splitlines() if "error" in line]
    return (errors or ["the compiler fails"])[0] if done.returncode else ""


def misfit(old: Facts, new: Facts | None) -> str:
    if new is None:
        return "another symbol"
    if new.arguments != old.arguments:
        return "other arguments"
    return "" if new.local_bytes == old.local_bytes else f"local memory of {new.local_bytes}, not {old.local_bytes}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tool", type=Path, default=Path("target/release/unkern"))
    parser.add_argument("--target", default="gfx90a", choices=build.GPUS)
    parser.add_argument("--sample", type=int, default=10**6, help="at most this many kernels")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verify", action="store_true")
    parser.add_argument("--max-ratio", type=float, default=1.2, help="limit on the median ratio of instructions")
    parser.add_argument("--min-no-scratch", type=float, default=90, metavar="PERCENT")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    options = parser.parse_args()

    kernels = []
    for file in options.files:
        path = build.build(file.read_text(), options.target, "O2") if file.suffix == ".cl" else file
        listed = call(options.tool, "list", "--json", path).stdout.splitlines()
        kernels += [(path, json.loads(line)["name"]) for line in listed]
    kernels = random.Random(options.seed).sample(kernels, min(options.sample, len(kernels)))

    counts, ratios, accesses = Counter[str](), [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for index, (path, symbol) in enumerate(kernels):
            chosen = [str(path), "--kernel", glob.escape(symbol), "--json"]
            notes = []
            if options.verify:
                for language in ("opencl", "hip"):
                    printed = call(options.tool, "verify", *chosen, "--language", language).stdout
                    result = json.loads(printed) if printed else {"verdict": "error", "detail": None}
                    counts[f"{language} {result['verdict']}"] += 1
                    notes += [f"{language} {result['verdict']}: {result['detail']}"] * (result["verdict"] != "same")
            unit = json.loads(call(options.tool, "decompile", *chosen, "--language", "hip").stdout)
            source, built = folder / f"{index}.hip", folder / f"{index}.hsaco"
            source.write_text(unit["source"])
            arch = unit["arch"].partition(":")[0]
            fault = rebuild(source, arch, unit["flags"], built) if unit["complete"] else "partial"
            old, new = facts(path, symbol), None if fault else facts(built, symbol)
            assert old is not None, f"LLVM finds no {symbol} in {path}"
            fault = fault or misfit(old, new)
            counts["fit"] += not fault
            notes += [fault] * bool(fault)
            if new is not None:
                ratios.append(new.instructions / old.instructions)
                accesses.append(max(new.accesses, 1) / max(old.accesses, 1))
                counts["no new scratch"] += new.scratch_bytes <= old.scratch_bytes
                notes += [f"{new.scratch_bytes} bytes of scratch"] * (new.scratch_bytes > old.scratch_bytes)
                notes += [f"{ratios[-1]:.1f}x the instructions"] * (ratios[-1] > 1.5)
                notes += [f"{new.accesses} accesses for {old.accesses}"] * (accesses[-1] > 1.5)
            if notes:
                print(f"{index:4} {symbol[:50]}: {'; '.join(notes)[:250]}", flush=True)

    total, ratio = len(kernels), statistics.median(ratios or [float("inf")])
    print(f"fit {counts['fit']}/{total}, no new scratch {counts['no new scratch']}/{total}")
    print(f"median ratio of instructions {ratio:.2f}, of accesses {statistics.median(accesses or [0]):.2f}")
    if options.verify:
        print(", ".join(f"{key} {count}" for key, count in sorted(counts.items()) if key.startswith(("hip", "opencl"))))
    is_verified = counts["hip same"] >= counts["opencl same"] and not counts["hip differs"]
    is_lean = ratio <= options.max_ratio and 100 * counts["no new scratch"] >= options.min_no_scratch * total
    return 0 if counts["fit"] == total and is_lean and is_verified else 1


if __name__ == "__main__":
    sys.exit(main())
