#!/usr/bin/env python3
"""Gives damaged inputs of every format to `list`, `disasm` and `decompile`.

Each command must exit 0, 1 or 3 within 10 s of processor time and 4 GB of address space, with no panic, caught or
not, and with no control code in what it prints.
"""

import argparse
import collections
import fnmatch
import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from seeds import Seed, seeds, tool_path

LIMITS = ["prlimit", "--cpu=10", "--as=4000000000", "--core=0"]
# Only a hang that takes no processor time gets this far.
WALL_SECONDS = 120
EDGES = [0, 1, 0x7F, 0x80, 0xFF, 0x7FFF, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 1 << 40, (1 << 64) - 1]
EXECUTABLE = 4
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


def code_range(data: bytes) -> range:
    """The first code of an ELF file, or else all of the file."""
    if data[:4] == b"\x7fELF" and len(data) >= 64:

        def number(at: int, size: int) -> int:
            return int.from_bytes(data[at : at + size], "little")

        word = 8 if data[4] == 2 else 4
        table, count = number(24 + 2 * word, word), number(36 + 3 * word, 2)
        for at in range(table, table + count * (16 + 6 * word), 16 + 6 * word):
            flags, start, size = (number(at + 8 + index * word, word) for index in (0, 2, 3))
            if flags & EXECUTABLE and size > 0 and start + size <= len(data):
                return range(start, start + size)
    return range(len(data))


def damage_bytes(data: bytes, draw: random.Random) -> bytes:
    out, kind = bytearray(data), draw.randrange(8)
    places = code_range(data) if draw.random() < 0.4 else range(len(data))
    for _ in range(draw.choice([1, 1, 2, 4, 16])):
        at, other = draw.choice(places), draw.choice(places)
        word, size = at & ~3, draw.choice([1, 2, 4, 8])
        match kind:
            case 0 | 1:
                out[at] ^= 1 << draw.randrange(8)
            case 2:
                out[at] = draw.randrange(256)
            case 3:
                out[word : word + size] = draw.choice(EDGES).to_bytes(8, "little")[:size]
            case 4:
                out[word : word + 4] = draw.randbytes(4)
            case 5:
                out[word : word + 4] = data[other & ~3 :][:4].ljust(4, b"\0")
            case 6:
                return data[:at] + data[other : other + 64] + data[at + draw.randrange(64) :]
            case _:
                return data[:at]
    return bytes(out)


def nudge_bytes(data: bytes, draw: random.Random) -> bytes:
    """Changes a few words a little, so that the file often stays valid and reaches the passes."""
    out, places = bytearray(data), code_range(data)
    for _ in range(draw.choice([1, 1, 2, 6])):
        at = draw.choice(places) & ~3 | draw.choice([0, 0, 0, 1, 2]) * data.startswith(b"\x7fELF")
        out[min(at, len(out) - 1)] ^= draw.choice([1, 1, 2, 3, 4, 8])
    return bytes(out)


def nudge_text(data: bytes, draw: random.Random) -> bytes:
    """The same for text: a word becomes a number, or a near word that follows the same two characters."""
    words = list(re.finditer(rb"(?<=\W)\w+(?=[^:\w])(?! =)", data))
    index = draw.randrange(len(words))
    start, end = words[index].span()
    near = words[max(0, index - 80) : index + 20]
    like = [it[0] for it in near if data[it.start() - 2 : it.start()] == data[start - 2 : start]]
    numbers = [b"%d" % it for it in EDGES] if words[index][0].isdigit() and data[start - 1] not in b"%!#" else []
    return data[:start] + draw.choice(like + numbers) + data[end:]


def damage_text(data: bytes, draw: random.Random) -> bytes:
    pieces = re.split(rb"(\w+)", data) if draw.random() < 0.7 else data.splitlines(keepends=True)
    numbers = [index for index, piece in enumerate(pieces) if piece[:1].isdigit()]
    for _ in range(draw.choice([1, 1, 2, 4])):
        at, other = draw.randrange(len(pieces)), draw.randrange(len(pieces))
        match draw.randrange(5):
            case 0 if numbers:
                pieces[draw.choice(numbers)] = str(draw.choice(EDGES)).encode()
            case 1 if numbers:
                pieces[draw.choice(numbers)] = pieces[draw.choice(numbers)]
            case 2:
                pieces[at] = draw.choice([b"", b"\x1b[31m", b'"', b"*/", b"\\", pieces[at] * 300])
            case _:
                # Words stand at odd places, and what parts them at even ones.
                pieces[at] = pieces[min(other & ~1 | at & 1, len(pieces) - 1)]
    return b"".join(pieces)


@dataclass(frozen=True)
class Trial:
    target: str
    name: str
    data: bytes
    statuses: list[int]
    faults: list[str]


def trial(tool: Path, commands: list[str], seed: Seed, number: int) -> Trial:
    target, name, data = seed
    draw = random.Random(number)
    is_text = target in ("listing", "llvm", "ir") and draw.random() < 0.8
    data = draw.choice([damage_text, nudge_text] if is_text else [damage_bytes, nudge_bytes])(data, draw)
    statuses, faults = [], []
    with tempfile.NamedTemporaryFile(prefix="unkern-damaged-") as file:
        file.write(data)
        file.flush()
        for command in commands:
            try:
                done = subprocess.run(
                    [*LIMITS, tool, command, file.name], capture_output=True, timeout=WALL_SECONDS, check=False
                )
            except subprocess.TimeoutExpired:
                faults.append(f"{command} hangs")
                continue
            printed = (done.stdout + done.stderr).decode(errors="replace")
            statuses.append(done.returncode)
            if panic := re.search("panicked at.*", printed):
                faults.append(f"{command}: {panic[0][:200]!r}")
            elif done.returncode not in (0, 1, 3):
                faults.append(f"{command} exits {done.returncode}: {done.stderr[-200:]!r}")
            elif CONTROL.search(printed):
                faults.append(f"{command} prints a control code")
    return Trial(target, f"{number}-{name}", data if faults else b"", statuses, faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=tool_path, default="target/release/unkern")
    parser.add_argument("--commands", default="list,disasm,decompile")
    parser.add_argument("--only", default="*", metavar="GLOB", help="formats, by the names of their fuzz targets")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="start from only each Nth file of the corpus")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="write the inputs that fail into this folder")
    options = parser.parse_args()
    commands = options.commands.split(",")
    formats: dict[str, list[Seed]] = collections.defaultdict(list)
    for seed in seeds(options.tool, options.every):
        # The other seeds are no input of these commands.
        if seed[0] not in ("amdgpu", "hexagon", "settings"):
            formats[seed[0]].append(seed)
    groups = [group for name, group in formats.items() if fnmatch.fnmatch(name, options.only)]

    def run(number: int) -> Trial:
        seed = random.Random(-number).choice(groups[number % len(groups)])
        return trial(options.tool, commands, seed, number)

    statuses: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    failed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for done in pool.map(run, range(options.first_seed, options.first_seed + options.count)):
            statuses[done.target].update(done.statuses[-1:])
            if done.faults:
                failed += 1
                print(f"FAIL {done.name}: {'; '.join(done.faults)}", flush=True)
            if done.faults and options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / done.name).write_bytes(done.data)
    for target, counts in statuses.items():
        print(f"{target:<12} {commands[-1]} exits " + ", ".join(f"{it}: {count}" for it, count in sorted(counts.items())))
    print(f"{options.count - failed} of {options.count} damaged inputs end well")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
