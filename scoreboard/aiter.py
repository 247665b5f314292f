#!/usr/bin/env python3
"""Runs kernels from AMD's aiter as its host code launches them, and compares the results with NumPy's.

`verify` lifts a binary as `decompile` does, so only this shows that the semantics are right. Each case
also has `verify` run the decompiled source on the same launch.

Get the wheel with `pip download --no-deps amd-aiter==0.1.7.post2.dev18`, and unzip it into ROOT.
Exit status: 0 if every case passes, else 1.
"""

import argparse
import fnmatch
import json
import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.Generator
Arguments = list[Array | int | float | None]
# The host code gives each argument so many bytes.
SLOT = 16


@dataclass
class Launch:
    groups: tuple[int, int, int]
    arguments: Arguments
    # By slot. A buffer of uint16 holds bfloats.
    expected: dict[int, Array]
    # A share of the largest result.
    tolerance: float
    group_size: int = 256
    # Whether the binary's own waves race, so that `verify` can give no verdict.
    races: bool = False


def to_bfloat(values: Array) -> Array:
    return ((values.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def widened(values: Array) -> Array:
    return ((values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values).astype(float)


def bfloats(random: Random, *shape: int) -> Array:
    return to_bfloat(random.standard_normal(shape))


def scales(random: Random, *shape: int) -> Array:
    return random.uniform(0.005, 0.02, shape).astype(np.float32)


def softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def shuffled(weights: Array, rows: int = 16) -> Array:
    """Weights in the order in which lanes load them: 16 bytes from each of some rows in turn."""
    count = 16 // weights.itemsize
    return weights.reshape(-1, rows, weights.shape[-1] // count, count).swapaxes(1, 2).copy()


def gemm(splits: int, random: Random) -> Launch:
    # The last tile has rows outside the matrix, which only the range check keeps away.
    m, n, k = 40, 128, 512
    a, b = bfloats(random, m, k), bfloats(random, n, k)
    strides = [4 * n] * 4 + [2 * k] * 4
    arguments: Arguments = [np.zeros((m, n), np.float32), None, a, b, 1.0, 0.0, *strides, m, n, k, splits]
    return Launch((n // 64, 2, splits), arguments, {0: widened(a) @ widened(b).T}, 1e-5)


def integer_gemm(random: Random) -> Launch:
    m, n, k = 100, 128, 512
    a, b = (random.integers(-128, 128, (rows, k), dtype=np.int8) for rows in (m, n))
    a_scale, b_scale, bias = scales(random, m, 1), scales(random, n), random.standard_normal(n).astype(np.float32)
    arguments: Arguments = [
        np.zeros((m, n), np.uint16),
        a,
        shuffled(b, 32),
        a_scale,
        b_scale,
        bias,
        m,
        n,
        k,
        k,
        k,
        2 * n,
        1,
    ]
    return Launch((1, 1, 1), arguments, {0: widened(a) @ widened(b).T * a_scale * b_scale + bias}, 1e-2)


def layer_norm(random: Random) -> Launch:
    m, n, epsilon = 4, 8192, 1e-5
    x, residual, weight, bias = bfloats(random, m, n), bfloats(random, m, n), bfloats(random, n), bfloats(random, n)
    total = widened(x) + widened(residual)
    # The kernel cuts bits off for a bfloat, once for the sum and once for the result.
    normal = (total - total.mean(1, keepdims=True)) / np.sqrt(total.var(1, keepdims=True) + epsilon)
    arguments: Arguments = [np.zeros_like(x), x, weight, bias, epsilon, m, n, np.zeros_like(x), residual]
    expected = {0: normal * widened(weight) + widened(bias), 7: total}
    # No barrier keeps a wave from storing the sums of its second row while another loads those of the first.
    return Launch((m // 2, 1, 1), arguments, expected, 2**-6, races=True)


def top_experts(random: Random) -> Launch:
    tokens, experts, top = 8, 256, 8
    scores = random.standard_normal((tokens, experts)).astype(np.float32)
    chosen = np.argsort(-scores)[:, :top]
    results = [np.zeros((tokens, top), kind) for kind in (np.int32, np.float32)]
    arguments: Arguments = [*results, scores, tokens, experts, top, 0, 4 * top]
    return Launch((tokens // 4, 1, 1), arguments, {0: chosen, 1: np.take_along_axis(softmax(scores), chosen, 1)}, 1e-5)


def attention(is_causal: bool, random: Random) -> Launch:
    length, width = 200, 128
    q, k, v = (bfloats(random, length, width) for _ in range(3))
    scores = widened(q) @ widened(k).T / math.sqrt(width)
    scores = np.where(np.tri(length, dtype=bool) | (not is_causal), scores, -np.inf)
    row, whole = 2 * width, 2 * width * length
    strides = [row, whole, whole]
    arguments: Arguments = [np.zeros_like(q), q, k, v, np.zeros(length, np.float32)]
    arguments += [1 / math.sqrt(width), length, row, 256 * row, whole, whole, 1, *strides, 3 if is_causal else 5, 1]
    arguments += [length, width, width, 1, *strides, *strides, None, None, 4 * length]
    expected = {0: softmax(scores) @ widened(v), 4: np.log(np.exp(scores).sum(1))}
    return Launch((1, 1, 1), arguments, expected, 1e-2, group_size=512)


def paged_attention(random: Random) -> Launch:
    heads, width, page, pages, lengths = 8, 128, 16, 24, [300, 37]
    q, k, v = bfloats(random, 2, heads, width), bfloats(random, pages, page, width), bfloats(random, pages, page, width)
    table = np.stack([random.permutation(pages) for _ in lengths]).astype(np.int32)
    results = []
    for query, own, length in zip(q, table, lengths, strict=True):
        keys, values = (widened(cache[own]).reshape(-1, width)[:length] for cache in (k, v))
        results.append(softmax(widened(query) @ keys.T / math.sqrt(width)) @ values)
    caches = [shuffled(k), v.reshape(pages, page // 8, 8, width).swapaxes(2, 3).copy()]
    scale, stride = math.log2(math.e) / math.sqrt(width), 2 * page * width
    arguments: Arguments = [np.zeros_like(q), q, *caches, table, np.array(lengths, np.int32), None, None]
    arguments += [scale, pages, 1, 2 * heads * width, stride, stride, heads]
    return Launch((1, len(lengths), 1), arguments, {0: np.stack(results)}, 1e-2)


def mixture_of_experts(random: Random) -> Launch:
    tokens, experts, width, inner, block = 20, 2, 512, 128, 32
    x = random.integers(-128, 128, (tokens, width), dtype=np.int8)
    up = random.integers(-128, 128, (experts, 2 * inner, width), dtype=np.int8)
    down = random.integers(-128, 128, (experts, width, inner), dtype=np.int8)
    x_scale, up_scale = scales(random, tokens, 1), scales(random, experts, 2 * inner) / 10
    down_scale, shares = scales(random, experts, width), random.uniform(0, 1, (experts, block)).astype(np.float32)
    # Every token goes to both experts. A number past the last token fills a block up.
    routes = np.minimum(np.arange(block), tokens) | np.arange(experts)[:, None] << 24
    result = np.zeros((tokens, width))
    for expert in range(experts):
        gate, value = np.split(widened(x) @ widened(up[expert]).T * x_scale * up_scale[expert], 2, axis=1)
        hidden = gate / (1 + np.exp(-gate)) * value
        step = np.abs(hidden).max(1, keepdims=True) / 127
        result += (
            np.trunc(hidden / step + 1e-9 * np.sign(hidden))
            * step
            @ widened(down[expert]).T
            * down_scale[expert]
            * shares[expert, :tokens, None]
        )
    arguments: Arguments = [np.zeros((tokens, width), np.uint16), x, shuffled(up)]
    arguments += [np.array([experts * block, tokens], np.int32), shuffled(down), x_scale, up_scale, down_scale, None]
    arguments += [routes.astype(np.int32), shares, np.arange(experts, dtype=np.int32), width, inner, tokens, experts]
    arguments += [width, width, inner, 2 * width, 2 * inner * width, inner * width, 8 * inner, 4 * width, 4 * inner, 2]
    return Launch((1, experts, 1), arguments, {0: result}, 1e-2)


def cases() -> Iterator[tuple[str, str, Callable[[Random], Launch]]]:
    for arch, forward in [
        ("gfx942", "fmha_v3_fwd/MI300/fwd_hd128_bf16{}_rtne.co"),
        ("gfx950", "fmha_v3_fwd/fwd_hd128_bf16{}.co"),
    ]:
        yield f"{arch}/gemm", f"{arch}/bf16gemm/bf16gemm_outf32_tn_32x64_pf3.co", partial(gemm, 1)
        yield f"{arch}/split_gemm", f"{arch}/bf16gemm/bf16gemm_outf32_tn_32x64_pf3.co", partial(gemm, 2)
        yield f"{arch}/attention", f"{arch}/{forward.format('')}", partial(attention, False)
        yield f"{arch}/causal_attention", f"{arch}/{forward.format('_causal')}", partial(attention, True)
        yield f"{arch}/paged_attention", f"{arch}/pa/pa_bf16_noquant_gqa8_1tg_4w.co", paged_attention
        yield (
            f"{arch}/experts",
            f"{arch}/fmoe/silu/fmoe_bf16_pertokenInt8_g1u1_vs_silu_1tg_32x128.co",
            mixture_of_experts,
        )
    yield "gfx942/integer_gemm", "gfx942/i8gemm/I8gemm_bf16_perTokenI8_BpreShuffle_128x128.co", integer_gemm
    yield "gfx942/layer_norm", "gfx942/layer_norm.co", layer_norm
    yield "gfx942/top_experts", "gfx942/topksoftmax/topksoftmax_4x256x8.co", top_experts


def call(*command: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)


def parameters(binary: Path) -> list[dict[str, str]]:
    notes = call("llvm-readelf-22", "--notes", binary).stdout
    entries = re.split(r"\n      - ", notes.partition(".args:")[2].partition(".group_segment")[0])[1:]
    return [dict(re.findall(r"\.(\w+): +(\S+)", entry)) for entry in entries]


def options_of(launch: Launch, binary: Path, folder: Path) -> tuple[list[str], dict[int, str]]:
    """The options that give the launch, and the name of the buffer in each slot."""
    x, y, z = launch.groups
    options, names = ["--global", f"{x * launch.group_size},{y},{z}", "--local", f"{launch.group_size},1,1"], {}
    for parameter in parameters(binary):
        slot, within = divmod(int(parameter["offset"]), SLOT)
        value = launch.arguments[slot] if within == 0 and slot < len(launch.arguments) else None
        if isinstance(value, np.ndarray):
            names[slot] = parameter["name"]
            (folder / f"{slot}.bin").write_bytes(value.tobytes())
            text = f"[] as uchar from {folder}/{slot}.bin"
        elif parameter["value_kind"] == "global_buffer":
            text = "null"
        else:
            kind = "float" if isinstance(value, float) else "ulong" if parameter["size"] == "8" else "uint"
            text = f"{kind}:{value or 0}" if int(parameter["size"]) <= 8 else "uint:0 uint:0 uint:0"
        options += ["--arg", text]
    return options, names


def judge(tool: Path, binary: Path, launch: Launch, folder: Path, verifies: bool) -> tuple[bool, str]:
    options, names = options_of(launch, binary, folder)
    (folder / "options").write_text("\n".join(options) + "\n")
    saves = [f"--save={names[slot]}={folder}/{slot}.out" for slot in launch.expected]
    done = call(tool, "run", "--quiet", binary, *options, *saves)
    if done.returncode:
        return False, done.stderr.strip()
    errors = []
    for slot, expected in launch.expected.items():
        found = widened(np.fromfile(folder / f"{slot}.out", np.asarray(launch.arguments[slot]).dtype))
        errors.append(np.abs(found - expected.ravel()).max() / np.abs(expected).max())
    is_close, text = bool(np.max(errors) <= launch.tolerance), f"error {np.max(errors):.1e}"
    if launch.races or not verifies:
        return is_close, text
    done = call(tool, "verify", "--json", binary, *options)
    verdict = json.loads(done.stdout or "{}")
    return is_close and done.returncode == 0, f"{text}, {verdict.get('verdict')} {verdict.get('detail') or done.stderr}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="ROOT")
    parser.add_argument("--tool", type=Path, default=Path("target/release/unkern"))
    parser.add_argument("--only", default="*", metavar="GLOB")
    parser.add_argument("--no-verify", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="saves the buffers and options of each case")
    options = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, file, make in cases():
            if fnmatch.fnmatch(name, options.only):
                folder = (options.keep or Path(scratch)) / name
                folder.mkdir(parents=True, exist_ok=True)
                binary, launch = options.root / "aiter_meta/hsa" / file, make(np.random.default_rng(1))
                passes, text = judge(options.tool, binary, launch, folder, not options.no_verify)
                print(f"{'ok' if passes else 'FAILS':6}{name:26}{text.strip()}", flush=True)
                results.append(passes)
    print(f"match {sum(results)}/{len(results)}")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
