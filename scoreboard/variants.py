#!/usr/bin/env python3
"""Mutate SPIR-V kernels, decompile the variants, and compare them with their source on PoCL.

The kernels take turns, and each variant has a seed of its own. Odd seeds get two other kernels
as donors. A variant that `mutate` cannot make, or that spirv-val rejects, is an error.

Exit status: 0 on a pass; 1 if any result is WRONG or an error, or the score is below --min-pass;
2 if the scoreboard could not start.
"""

import os
import sys

sys.dont_write_bytecode = True
# Kernels run in forked children, so no library may start threads on import.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import fnmatch
import functools
import json
import random
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kernelboard import build, readability, report
from kernelboard.cli import DEFAULT_CORPUS
from kernelboard.generate import random_kernel
from kernelboard.header import Kernel
from kernelboard.judge import TOOL_SECONDS, Outcome, Result, Settings, has_sound_reference, judge_input


@dataclass(frozen=True)
class Variant:
    kernel: Kernel
    seed: int
    donors: list[Kernel]


class MutationError(Exception):
    """There is no valid variant to judge."""


def run(*command: object) -> None:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, timeout=TOOL_SECONDS, check=False)
    except subprocess.TimeoutExpired as error:
        raise MutationError(f"{words[0]} timed out") from error
    if done.returncode != 0:
        message = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise MutationError(f"{Path(words[0]).name}: exit {done.returncode}: {message}")


def mutate(settings: Settings, steps: int, variant: Variant, folder: Path) -> Path:
    """Makes the variant beside its source, as `judge_input` wants it."""
    label = variant.kernel.label
    (folder / f"{label}.cl").write_text(variant.kernel.source)
    original = folder / "original.spv"
    shutil.copyfile(build.build(variant.kernel.source, "spv", settings.opt), original)
    module = folder / f"{label}.seed{variant.seed}"
    options: list[object] = ["--seed", variant.seed, "--steps", steps]
    for donor in variant.donors:
        options += ["--donor", build.build(donor.source, "spv", settings.opt)]
    run(settings.tool, "mutate", original, *options, "-o", module, "--log", folder / "log.json")
    run("spirv-val", module)
    return module


def judge(settings: Settings, steps: int, variant: Variant) -> Result:
    label = variant.kernel.label
    with tempfile.TemporaryDirectory(prefix="unkern-variant-") as scratch:
        try:
            module = mutate(settings, steps, variant, Path(scratch))
            outcome = judge_input(settings, module)[0].outcome
        except (build.BuildError, MutationError) as error:
            outcome = Outcome("error", str(error))
        if settings.keep is not None:
            kept = settings.keep / label / f"seed{variant.seed}"
            shutil.copytree(scratch, kept, dirs_exist_ok=True)
    return Result(f"{label} seed {variant.seed}", "variants", outcome)


def plan(kernels: list[Kernel], options: argparse.Namespace) -> list[Variant]:
    """A seed decides its kernel and donors, whatever else is selected."""
    variants = []
    for seed in range(options.first_seed, options.first_seed + options.count):
        kernel = kernels[seed % len(kernels)]
        others = [other for other in kernels if other is not kernel]
        donors = random.Random(seed).sample(others, min(2, len(others))) if seed % 2 else []
        if fnmatch.fnmatchcase(kernel.label, options.only):
            variants.append(Variant(kernel, seed, donors))
    return variants


def use_scratch(directory: str) -> None:
    tempfile.tempdir = directory


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--tool", default="target/release/unkern", metavar="PATH")
    add("--corpus", type=Path, default=DEFAULT_CORPUS, metavar="DIR", help="folder of .cl files")
    add("--random", type=int, default=0, metavar="N", help="N generated kernels, not the corpus")
    add("--count", type=int, default=200, metavar="N", help="seeds (default: 200)")
    add("--first-seed", type=int, default=1, metavar="S", help="default: 1")
    add("--steps", type=int, default=300, metavar="K", help="for each variant (default: 300)")
    add("--opt", default="O2", choices=["O0", "O1", "O2", "O3", "Os"], help="default: O2")
    add("--only", default="*", metavar="GLOB", help="the seeds of these kernels only")
    add("--min-pass", type=float, default=0, metavar="PERCENT", help="fail below this score")
    add("--json", type=Path, metavar="OUT", help="write every result here")
    add("--keep", type=Path, metavar="DIR", help="save each variant, its log and its source here")
    add("--jobs", type=int, default=min(2, os.cpu_count() or 1), help="variants judged at a time")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    programs = [options.tool, readability.CLANG]
    missing = build.missing_tools("spv") + [name for name in programs if not shutil.which(name)]
    if missing:
        parser.error(f"not found or not executable: {', '.join(missing)}")
    kernels = [Kernel(path.stem, path.read_text()) for path in sorted(options.corpus.glob("*.cl"))]
    kernels = [random_kernel(1, index) for index in range(options.random)] or kernels
    variants = plan(kernels, options) if kernels else []
    if not variants:
        parser.error("no kernels selected")
    tool = Path(shutil.which(options.tool) or options.tool).absolute()
    task = functools.partial(judge, Settings(tool, options.opt, options.keep), options.steps)
    with (
        tempfile.TemporaryDirectory(prefix="unkern-scoreboard-") as scratch,
        ProcessPoolExecutor(max(options.jobs, 1), None, use_scratch, (scratch,)) as pool,
    ):
        if options.random:
            used = {variant.kernel.label: variant.kernel for variant in variants}
            for label, is_sound in zip(used, pool.map(has_sound_reference, used.values()), strict=True):
                if not is_sound:
                    print(f"{label}: left out, PoCL's reference is unsound", file=sys.stderr)
                    variants = [variant for variant in variants if variant.kernel.label != label]
        results = list(pool.map(task, variants))
    if options.json is not None:
        options.json.write_text(json.dumps(report.as_json(results), indent=1) + "\n")
    print(report.render(results))
    totals = report.totals(results)
    return 1 if totals.wrong or totals.error or totals.percent < options.min_pass else 0


if __name__ == "__main__":
    sys.exit(main())
