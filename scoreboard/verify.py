#!/usr/bin/env python3
"""Measures `unkern verify` on the corpus: against the original source, against broken copies of it, and unaided."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
# Kernels run in forked children, so no library may start threads on import.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# The scoreboard's own PoCL settings must not reach the tool.
TOOL_ENVIRONMENT = dict(os.environ)

from kernelboard import build, compare, device
from kernelboard.header import Kernel, strip_comments

CORPUS = Path(__file__).resolve().parent.parent / "corpus" / "kernels"
MEASURES = ["source", "return", "operator", "unaided", "passes"]
SWAPS = {
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<": ">", ">": "<", "<=": "<", ">=": ">", "==": "!=",
    "!=": "==", "&": "|", "|": "&", "^": "|", "<<": ">>", ">>": "<<", "+=": "-=", "-=": "+=", "=": "+=",
}  # fmt: skip


def body_start(kernel: Kernel, code: str) -> int:
    match = re.search(rf"\b{kernel.entry}\s*\(.*?\)\s*\{{", code, re.DOTALL)
    assert match is not None
    return match.end()


def operator_changes(kernel: Kernel) -> Iterator[str]:
    """The source with one operator of the kernel's body changed, starting from the last."""
    code = strip_comments(kernel.source)
    operators = re.compile(r"(?<= )[-+*/%<>=!&|^]{1,2}(?= )").finditer(code, body_start(kernel, code))
    for match in reversed([match for match in operators if match[0] in SWAPS]):
        yield code[: match.start()] + SWAPS[match[0]] + code[match.end() :]


def broken_operator(kernel: Kernel) -> str:
    """The first change that runs on PoCL and gives another result there."""
    want = device.run(kernel, kernel.source)
    assert not isinstance(want, device.Failure), want
    for source in operator_changes(kernel):
        got = device.run(kernel, source)
        if not isinstance(got, device.Failure) and compare.difference(kernel, want, got):
            return source
    raise SystemExit(f"{kernel.label}: no change of an operator shows")


def options(measure: str, kernel: Kernel, path: Path, scratch: Path) -> list[str]:
    if measure in ("unaided", "passes"):
        return ["--passes"] if measure == "passes" else []
    code = strip_comments(kernel.source)
    if measure == "return":
        start = body_start(kernel, code)
        code = f"{code[:start]} return;{code[start:]}"
    elif measure == "operator":
        code = broken_operator(kernel)
    source = scratch / "source.cl"
    source.write_text(code)
    return ["--source", str(path if measure == "source" else source), "--launch", str(path)]


def verify(tool: str, binary: Path, arguments: list[str]) -> tuple[int, dict[str, Any]]:
    command = [tool, "verify", str(binary), "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=TOOL_ENVIRONMENT, check=False)
    failure = {"verdict": "error", "route": None, "coverage": 0, "detail": done.stderr.strip()}
    return done.returncode, json.loads(done.stdout) if done.stdout else failure


def measure_all(measure: str, args: argparse.Namespace) -> bool:
    """Prints each miss and a summary, and says whether the measure is met."""
    wanted = 4 if measure in ("return", "operator") else 0
    records, hits = [], 0
    for path in sorted(args.corpus.glob(f"{args.only}.cl")):
        kernel = Kernel(path.stem, path.read_text())
        with tempfile.TemporaryDirectory(prefix="unkern-verify-") as scratch:
            arguments = options(measure, kernel, path, Path(scratch))
            for target in args.targets.split(","):
                status, record = verify(args.tool, build.build(kernel.source, target, args.opt), arguments)
                records.append(record)
                hits += status == wanted
                if status != wanted:
                    print(f"  {kernel.label} {target}: {record['verdict']}: {record['detail']}", flush=True)
    if not records:
        raise SystemExit("no kernel matches")
    verdicts = Counter(f"{record['verdict']} by {record['route']}" for record in records)
    coverage = statistics.median(record["coverage"] for record in records)
    mean = statistics.mean(record["coverage"] for record in records)
    print(f"{measure}: exit {wanted} for {hits}/{len(records)}; coverage median {coverage:.1%}, mean {mean:.1%}")
    print(f"  {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}", flush=True)
    if measure != "unaided":
        return hits == len(records)
    return hits >= 0.85 * len(records) and coverage >= 0.8 and all(it["verdict"] != "differs" for it in records)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tool", default="target/release/unkern")
    add("--corpus", type=Path, default=CORPUS, metavar="DIR")
    add("--measure", nargs="+", choices=MEASURES, default=MEASURES)
    add("--targets", default=",".join(build.GPUS), help="default: %(default)s")
    add("--opt", default="O2", choices=["O0", "O1", "O2", "O3", "Os"], help="default: O2")
    add("--only", default="*", metavar="GLOB", help="kernel names, such as 'flow_*'")
    args = parser.parse_args()
    missed = [measure for measure in args.measure if not measure_all(measure, args)]
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
