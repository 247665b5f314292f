#!/usr/bin/env python3
"""Score how well functions are found in Hexagon executables without symbols.

    functions.py
    functions.py --random 20 --only 'csmith*' --verify

Each program is built and linked as for `programs.py --mode run-hexagon`, and stripped. The starts that
`TOOL list --json` gives for the stripped file are compared with the function symbols that it had.
A false start is one that no symbol had. With --verify, `TOOL verify` must also find the decompiled
source of the stripped file to behave the same.

Exit status: 0, 1 below --min-found or above --max-false, 2 if scoring failed.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

import programs


def symbols(executable: Path) -> dict[int, str]:
    rows = programs.step(["llvm-readelf-19", "--syms", "--wide", str(executable)], executable.parent).splitlines()
    return {int(row[1], 16): row[7] for row in map(str.split, rows) if len(row) == 8 and row[3] == "FUNC"}


def score(args: argparse.Namespace) -> int:
    wanted = found = false = files = same = 0
    tool = str(args.tool.absolute())
    for name, program, build in programs.cases(args):
        try:
            executable = programs.reference(program, build) / "input.elf"
        except programs.Unusable as reason:
            print(f"skipped  {name}: {reason}", flush=True)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            programs.step(["llvm-strip-19", str(executable), "-o", "stripped"], folder)
            listed = programs.step([tool, "list", "--json", "stripped"], folder)
            verified = programs.run([tool, "verify", "stripped"], folder, 300) if args.verify else None
        truth, starts = symbols(executable), {json.loads(line)["address"] for line in listed.splitlines()}
        for address in sorted(truth.keys() ^ starts):
            print(f"missed   {name}: {truth[address]}" if address in truth else f"false    {name}: {address:#x}")
        if verified and verified.status != 0:
            print(f"not same {name}: {' '.join((verified.stdout + verified.stderr).split())}", flush=True)
        wanted, found, false = wanted + len(truth), found + len(starts & truth.keys()), false + len(starts - truth.keys())
        files, same = files + 1, same + (verified is None or verified.status == 0)
    if wanted == 0:
        programs.fail("nothing to score")
    found_share, false_share = 100 * found / wanted, 100 * false / max(found + false, 1)
    summary = f"functions: {found}/{wanted} found ({found_share:.1f}%), {false} false starts ({false_share:.1f}%)"
    print(summary + (f"; {same}/{files} files verify as the same" if args.verify else f"; {files} files"))
    return 0 if found_share >= args.min_found and false_share <= args.max_false and same == files else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--corpus", type=Path, default=programs.CORPUS, metavar="DIR", help="another folder of programs")
    add("--random", type=int, default=0, metavar="N", help="add N csmith programs")
    add("--seed", type=int, default=1, metavar="S")
    add("--tool", type=Path, default=Path("target/release/unkern"), metavar="PATH")
    add("--only", default="*", metavar="GLOB", help="cases or programs to score, such as '*/O2'")
    add("--verify", action="store_true", help="also compare each stripped file with its source")
    add("--min-found", type=float, default=95.0, metavar="PERCENT", help="default: 95")
    add("--max-false", type=float, default=2.0, metavar="PERCENT", help="default: 2")
    parser.set_defaults(mode="run-hexagon", link="object")
    try:
        return score(parser.parse_args())
    except (OSError, programs.Unusable) as error:
        programs.fail(str(error))


if __name__ == "__main__":
    sys.exit(main())
