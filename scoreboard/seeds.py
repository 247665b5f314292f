#!/usr/bin/env python3
"""Builds valid inputs of every format from the corpus, in one folder for each fuzz target."""

import argparse
import io
import json
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from kernelboard import build
from programs import HEXAGON_CC

ROOT = Path(__file__).resolve().parent.parent
CORPUS, EXAMPLES = ROOT / "corpus", ROOT / "examples"

Seed = tuple[str, str, bytes]  # the target, a name and the contents


def output(command: str, **words: object) -> bytes:
    """What a command prints or, if it names {out}, what it writes there."""
    with tempfile.TemporaryDirectory(prefix="unkern-seed-") as scratch:
        out = Path(scratch, "out")
        arguments = [word.format(out=out, **words) for word in command.split()]
        printed = subprocess.run(arguments, cwd=scratch, check=True, stdout=subprocess.PIPE).stdout
        return out.read_bytes() if "{out}" in command else printed


def bare_kernel(tool: Path, path: Path) -> bytes:
    """The input of the `amdgpu` target: the processor's number, the descriptor and the code."""
    elf = path.read_bytes()
    name = json.loads(output("{tool} list {path} --json", tool=tool, path=path).splitlines()[0])["name"]
    lines = output("llvm-nm-19 -S {path}", path=path).decode().splitlines()
    symbols = {words[3]: (int(words[0], 16), int(words[1], 16)) for words in map(str.split, lines) if len(words) == 4}
    table, count = struct.unpack_from("<Q", elf, 32)[0], struct.unpack_from("<H", elf, 56)[0]
    segments = [struct.unpack_from("<IIQQQQ", elf, table + 56 * index) for index in range(count)]

    def contents(address: int, size: int) -> bytes:
        start = next(at + address - base for _, _, at, base, _, length in segments if base <= address < base + length)
        return elf[start : start + size]

    return elf[48:49] + contents(*symbols[name + ".kd"]) + contents(*symbols[name])


def kernels(tool: Path, every: int) -> Iterator[Seed]:
    gpus = list(build.GPUS)
    for index, source in enumerate(sorted((CORPUS / "kernels").glob("*.cl"))[::every]):
        gpu, level = gpus[index % len(gpus)], "O0" if index % 9 == 8 else "O2"
        binary = build.build(source.read_text(), gpu, level)
        yield "amdgpu", f"{source.stem}.{gpu}", bare_kernel(tool, binary)
        yield "container", f"{source.stem}.{gpu}.hsaco", binary.read_bytes()
        if index % 2 == 0:
            stage = ["lift", "exec", "values", "elements"][index // 2 % 4]
            yield "ir", f"{source.stem}.ir", output("{tool} lift {it} --after " + stage, tool=tool, it=binary)
        else:
            for target, suffix in [("llvm", "ll"), ("spirv", "spv")]:
                yield target, f"{source.stem}.{suffix}", build.build(source.read_text(), suffix, level).read_bytes()


def containers() -> Iterator[Seed]:
    hip = "clang-19 -x hip {source} -O2 -nogpuinc -nogpulib -o {out} --offload-arch=gfx900"
    source, saxpy = EXAMPLES / "scale.hip", EXAMPLES / "saxpy.cl"
    yield "container", "host.o", output(hip + " -c -fPIC", source=source)
    yield "container", "debug.bundle", output(hip + " --cuda-device-only -g", source=source)
    yield "container", "zstd.bundle", output(hip + ",gfx1030 --cuda-device-only --offload-compress", source=source)
    yield "container", "two.a", output("llvm-ar-19 rc {out} {at}/saxpy.hsaco {at}/palette.hsaco", at=EXAMPLES)
    opencl = " {source} -O2 -nogpulib -target amdgcn-amd-amdhsa -o {out} -mcpu="
    yield "container", "v2.o", output("clang-14" + opencl + "gfx803 -c -mcode-object-version=2", source=saxpy)
    yield "container", "relocatable.o", output("clang-19" + opencl + "gfx90a -c", source=EXAMPLES / "palette.cl")
    yield "listing", "clang.s", output("clang-19" + opencl + "gfx1100 -S", source=EXAMPLES / "palette.cl")
    yield "listing", "hip.s", output(hip + " --cuda-device-only -S", source=source)


def programs(tool: Path, every: int) -> Iterator[Seed]:
    builds = ["clang-19 -O2", "clang-14 -O1", "clang-22 -O0 -g", "clang-19 -O1 -g --target=msp430"]
    for index, source in enumerate(sorted((CORPUS / "power").glob("*.c"))[:: 3 * every]):
        yield "llvm", f"{source.stem}.ll", output(builds[index % 3] + " -w -S -emit-llvm {it} -o {out}", it=source)
    for index, source in enumerate(sorted((CORPUS / "programs").glob("*.c"))[:: 2 * every]):
        text = output(builds[index % 2] + " -w -S -emit-llvm {it} -o {out}", it=source)
        yield "llvm", f"{source.stem}.ll", text
    meter = output(builds[3] + " -S -emit-llvm {it} -o {out}", it=EXAMPLES / "meter.c")
    yield "llvm", "meter.ll", meter
    yield "ir", "program.ir", subprocess.run([tool, "lift", "-"], input=meter, check=True, capture_output=True).stdout


def hexagon(every: int) -> Iterator[Seed]:
    """Objects, libraries and stripped executables, and their bare code."""
    links = ["", "-shared", "-static --strip-all --unresolved-symbols=ignore-all -e main"]
    for index, source in enumerate(sorted((CORPUS / "programs").glob("*.c"))[::every]):
        flags = re.findall("// hexagon-flags: (.*)", source.read_text()) + [["-O2", "-Os", "-O2", "-O0"][index % 4]]
        link = links[index % 3]
        command = " ".join([*HEXAGON_CC, *flags, "-fPIC" * (link == "-shared"), "-c {it} -o {out}"])
        contents = output(command, it=source)
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(contents)
            if link:
                contents = output("ld.lld-19 -z max-page-size=4096 {it} -o {out} " + link, it=file.name)
            code = output("llvm-objcopy-19 -O binary -j .text {it} {out}", it=file.name)
        yield "hexagon_elf", f"{source.stem}.elf", contents
        yield "hexagon", f"{source.stem}.code", code[:2048]


def settings(tool: Path) -> Iterator[Seed]:
    for seed in range(12):
        mutate = "{tool} mutate {it} --seed {seed} --steps 40 -o variant --log {out}"
        yield "settings", f"{seed}.json", output(mutate, tool=tool, it=EXAMPLES / "collatz.spv", seed=seed)
    yield "settings", "facts.json", b'{"uniforms": [{"set": 0, "binding": 0, "indices": [0], "words": [7]}]}'
    array = io.BytesIO()
    np.save(array, np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)))
    yield "settings", "array.npy", array.getvalue()


def stored() -> Iterator[Seed]:
    for target, patterns in {
        "container": ["examples/*.hsaco", "examples/*.so", "corpus/formats/*.bin"],
        "listing": ["corpus/formats/*.asm", "crates/unkern/tests/samples/*.asm"],
        "llvm": ["crates/unkern/tests/samples/llvm/*.ll"],
        "spirv": ["examples/*.spv"],
        "ir": ["crates/*/tests/**/*.ir"],
        "settings": ["examples/saxpy.toml", "examples/saxpy.cl", "crates/unkern/tests/**/launch-*.toml"],
    }.items():
        for path in sorted(path for pattern in patterns for path in ROOT.glob(pattern)):
            yield target, path.name, path.read_bytes()


def seeds(tool: Path, every: int) -> list[Seed]:
    """`every` thins out the corpus."""
    shaders = [
        ("spirv", f"{path.name}.spv", output("glslangValidator --quiet -V {it} -o {out}", it=path))
        for path in sorted((CORPUS / "shaders").glob("*.comp"))[:: 2 * every]
    ]
    compiled = [*kernels(tool, every), *containers(), *programs(tool, every), *hexagon(every), *shaders]
    return [*stored(), *compiled, *settings(tool)]


def tool_path(text: str) -> Path:
    return Path(shutil.which(text) or text).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "fuzz/corpus")
    parser.add_argument("--tool", type=tool_path, default="target/release/unkern")
    options = parser.parse_args()
    found = seeds(options.tool, 1)
    for target, name, contents in found:
        (options.folder / target).mkdir(parents=True, exist_ok=True)
        (options.folder / target / name).write_bytes(contents)
    print(f"{len(found)} seeds in {options.folder}")


if __name__ == "__main__":
    main()
