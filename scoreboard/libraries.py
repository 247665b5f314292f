#!/usr/bin/env python3
"""Measures unkern on Debian's rocRAND and rocSPARSE, and on listings and old processors.

Get the libraries with `apt-get download librocrand1 librocsparse0`, and unpack both into ROOT with
`dpkg -x`. Exit status: 0 if every figure is met, else 1.
"""

import argparse
import glob
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

sys.dont_write_bytecode = True

from kernelboard import build

HERE = Path(__file__).resolve().parent
CORPUS = HERE.parent / "corpus"
ALL_TARGETS = ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a:xnack-", "gfx90a:xnack+", "gfx1030"]
USUAL_TARGETS = ["gfx803", "gfx900", "gfx90a", "gfx1030"]
SECONDS = 900

T = TypeVar("T")
U = TypeVar("U")
Record = dict[str, Any]


@dataclass(frozen=True)
class Kernel:
    library: Path
    target: str
    code_object: int
    name: str

    def selection(self) -> list[str]:
        return [str(self.library), "--object", str(self.code_object), "--kernel", glob.escape(self.name)]

    def __str__(self) -> str:
        return f"{self.target} --object {self.code_object} --kernel {self.name}"


def run(command: list[str], stdin: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 124, "", "error: timed out")


def first_error(done: subprocess.CompletedProcess[str]) -> str:
    lines = done.stderr.splitlines()
    return next((line for line in lines if "error" in line), f"exit {done.returncode}")


def compiler(target: str) -> list[str]:
    return [
        *["clang-19", "-x", "cl", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-w"],
        *["-mcode-object-version=4", f"--rocm-device-lib-path={build.DEVICE_LIBS}"],
    ]


def figure(what: str, hits: int, total: int, share: float) -> bool:
    is_met = total > 0 and hits >= share * total
    print(f"{what}: {hits} of {total}{'' if is_met else f'  SHORT of {share:.0%}'}", flush=True)
    return is_met


class Board:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.tool = str(args.tool)

    def each(self, task: Callable[[T], U], items: Iterable[T]) -> list[U]:
        with ThreadPoolExecutor(self.args.jobs) as pool:
            return list(pool.map(task, items))

    def library(self, name: str) -> Path:
        found = sorted(self.args.root.glob(f"**/lib{name}.so.*.*"))
        if not found:
            raise SystemExit(f"{self.args.root} has no lib{name}.so")
        return Path(found[0])

    def targets(self, usual: list[str]) -> list[str]:
        wanted = self.args.targets
        return [target for target in usual if not wanted or target.partition(":")[0] in wanted.split(",")]

    def sample(self, items: list[T]) -> list[T]:
        return random.Random(self.args.seed).sample(items, min(self.args.sample, len(items)))

    def kernels(self, name: str, target: str) -> list[Kernel]:
        library = self.library(name)
        listed = map(json.loads, run([self.tool, "list", str(library), "--arch", target, "--json"]).stdout.splitlines())
        return [Kernel(library, target, record["code_object"], record["name"]) for record in listed]

    def decompiled(self, kernel: Kernel) -> Record:
        done = run([self.tool, "decompile", *kernel.selection(), "--json"])
        return json.loads(done.stdout) if done.stdout else {"complete": False, "gaps": [first_error(done)]}

    def links(self, kernel: Kernel) -> tuple[bool, bool]:
        """Whether the source is complete, and whether it compiles and links."""
        record = self.decompiled(kernel)
        if not record["complete"]:
            print(f"  {kernel}: partial: {record['gaps'][0]}", flush=True)
        if "source" not in record:
            return False, False
        with tempfile.TemporaryDirectory(prefix="unkern-link-") as scratch:
            command = [*compiler(kernel.target.partition(":")[0]), "-cl-std=CL2.0", "-O1", "-", "-o", f"{scratch}/out"]
            done = run(command, record["source"])
        if done.returncode != 0:
            print(f"  {kernel}: {first_error(done)}", flush=True)
        return record["complete"], done.returncode == 0

    def link_sample(self, name: str, targets: list[str], complete_share: float) -> list[bool]:
        met = []
        for target in self.targets(targets):
            results = self.each(self.links, self.sample(self.kernels(name, target)))
            complete, linked = (sum(result[column] for result in results) for column in (0, 1))
            met.append(figure(f"{name} {target}, complete", complete, len(results), complete_share))
            met.append(figure(f"{name} {target}, compile and link", linked, len(results), 1))
        return met

    def rand(self) -> list[bool]:
        return self.link_sample("rocrand", ALL_TARGETS, 1)

    def sparse(self) -> list[bool]:
        return self.link_sample("rocsparse", USUAL_TARGETS, 0.99)

    def whole(self) -> list[bool]:
        met = []
        for target in self.targets(USUAL_TARGETS):
            command = [self.tool, "decompile", str(self.library("rocsparse")), "--arch", target, "--json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
                gaps = [json.loads(line)["gaps"] for line in process.stdout or []]
            for gap, count in Counter(found[0] for found in gaps if found).most_common(10):
                print(f"  {count} {gap}")
            total = len(self.kernels("rocsparse", target))
            met.append(figure(f"rocsparse {target}, all kernels, complete", gaps.count([]), total, 0.99))
        return met

    def verdict(self, kernel: Kernel) -> tuple[str, bool]:
        """The verdict, and whether the source crosses lanes."""
        done = run([self.tool, "verify", *kernel.selection(), "--json"])
        record = json.loads(done.stdout) if done.stdout else {"verdict": "error", "detail": first_error(done)}
        if record["verdict"] != "same":
            print(f"  {kernel}: {record['verdict']}: {record['detail']}", flush=True)
            return record["verdict"], False
        return "same", record["route"] == "clang" and "its work-items share data" in self.decompiled(kernel)["source"]

    def verify(self) -> list[bool]:
        met = []
        for name, share, crossing_share in [("rocrand", 60 / 80, 0), ("rocsparse", 270 / 300, 50 / 300)]:
            results = self.each(self.verdict, self.sample(self.kernels(name, "gfx900")))
            verdicts, total = Counter(verdict for verdict, _ in results), len(results)
            crossing = sum(crosses for _, crosses in results)
            met.append(figure(f"{name} gfx900, verify says same", verdicts["same"], total, share))
            met.append(figure(f"{name} gfx900, same and cross-lane", crossing, total, crossing_share))
            met.append(figure(f"{name} gfx900, not differs", total - verdicts["differs"], total, 1))
        return met

    def script(self, what: str, name: str, arguments: Iterable[object]) -> bool:
        """Runs another scoreboard, which prints its own figure."""
        print(f"{what}:", flush=True)
        command = [sys.executable, str(HERE / name), "--tool", self.tool, *map(str, arguments)]
        return subprocess.run(command, check=False).returncode == 0

    def judge(self, what: str, files: list[Path], percent: int) -> bool:
        return self.script(what, "kernels.py", ["--min-pass", percent, "--inputs", *files])

    def samples(self) -> list[bool]:
        files = sorted(path for path in (CORPUS / "formats").iterdir() if path.suffix in (".bin", ".asm"))
        return [self.judge("corpus/formats", files, 100)]

    def corpus_as(self, what: str, targets: list[str], options: list[str]) -> list[bool]:
        sources = self.sample(sorted((CORPUS / "kernels").glob("*.cl")))
        with tempfile.TemporaryDirectory(prefix="unkern-inputs-") as scratch:

            def made(job: tuple[Path, str]) -> Path | None:
                source, target = job
                shutil.copy(source, scratch)
                path = Path(scratch, f"{source.stem}.{target}")
                flags = ["-cl-std=CL1.2", "-cl-kernel-arg-info", "-O2", *options]
                done = run([*compiler(target), *flags, str(source), "-o", str(path)])
                if done.returncode != 0:
                    print(f"  {path.name} is left out: {first_error(done)}", flush=True)
                return path if done.returncode == 0 else None

            files = self.each(made, [(source, target) for source in sources for target in self.targets(targets)])
            return [self.judge(what, [path for path in files if path], 99)]

    def listings(self) -> list[bool]:
        return self.corpus_as("the corpus as clang -S listings", USUAL_TARGETS, ["-S"])

    def old(self) -> list[bool]:
        return self.corpus_as("the corpus for gfx600 and gfx700", ["gfx600", "gfx700"], [])

    def disasm(self) -> list[bool]:
        with tempfile.TemporaryDirectory(prefix="unkern-objects-") as scratch:
            kernels = [kernel for target in self.targets(ALL_TARGETS) for kernel in self.kernels("rocsparse", target)]
            for number in self.sample(sorted({kernel.code_object for kernel in kernels})):
                run([self.tool, "extract", str(self.library("rocsparse")), "--object", str(number), "-o", scratch])
            files = sorted(Path(scratch).iterdir())
            return [self.script(f"disasm of {len(files)} of rocSPARSE's code objects", "disasm.py", files)]


MEASURES = {
    measure.__name__: measure
    for measure in [
        *[Board.rand, Board.sparse, Board.whole, Board.verify],
        *[Board.samples, Board.listings, Board.old, Board.disasm],
    ]
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("root", type=Path, metavar="ROOT", help="where the libraries are unpacked")
    add("--tool", type=Path, default=Path("target/release/unkern"))
    add("--measure", nargs="+", choices=MEASURES, default=list(MEASURES), help="`whole` takes no sample")
    add("--sample", type=int, default=300, metavar="N", help="kernels or code objects in each row (default: 300)")
    add("--targets", metavar="LIST", help="only these, such as gfx900,gfx1030")
    add("--seed", type=int, default=1, metavar="S")
    add("--jobs", type=int, default=2)
    args = parser.parse_args()
    met = [is_met for measure in args.measure for is_met in MEASURES[measure](Board(args))]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
