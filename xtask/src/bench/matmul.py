"""Times `unkern run` on a Triton matmul of 512 cubed, beside NumPy's product in float32.

Arguments: the command, and a folder to work in. Each side has one thread, and its best time counts.
"""

import os
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

SIZE, TILE, WARPS = 512, 64, 4


@triton.jit
def matmul(c: tl.tensor, a: tl.tensor, b: tl.tensor, size: tl.tensor, TILE: tl.constexpr) -> None:
    m = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    n = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, 32):
        k = start + tl.arange(0, 32)
        x = tl.load(a + m * size + k[None, :], mask=(m < size) & (k[None, :] < size), other=0.0)
        y = tl.load(b + k[:, None] * size + n, mask=(k[:, None] < size) & (n < size), other=0.0)
        total = tl.dot(x, y, total)
    tl.store(c + m * size + n, total.to(tl.float16), mask=(m < size) & (n < size))


def main(tool: str, folder: Path) -> None:
    a, b = np.random.default_rng(1).normal(size=(2, SIZE, SIZE)).astype("f2")
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", b)
    product = partial(np.matmul, a.astype("f4"), b.astype("f4"))
    theirs = min(timeit.repeat(product, number=1, repeat=100))
    signature = {"c": "*fp16", "a": "*fp16", "b": "*fp16", "size": "i32", "TILE": "constexpr"}
    hints = {(index,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * (index < 3) for index in range(4)}
    source = triton.compiler.ASTSource(matmul, signature, {"TILE": TILE}, hints)
    arguments = [f"[{SIZE * SIZE}] as half fill 0", "[] as half from a.npy", "[] as half from b.npy", f"int:{SIZE}"]
    print("| Target | NumPy | unkern | Ratio |\n| --- | ---: | ---: | ---: |")
    for target in ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"):
        lanes = 64 if target.startswith("gfx9") else 32
        built = triton.compile(source, GPUTarget("hip", target, lanes), {"num_warps": WARPS})
        (folder / "matmul.hsaco").write_bytes(built.asm["hsaco"])
        command = [tool, "run", "matmul.hsaco", "--quiet", "--threads=1", "--save=arg0=c.npy"]
        command += [f"--global={SIZE // TILE * WARPS * lanes},{SIZE // TILE}", f"--local={WARPS * lanes},1"]
        command += [f"--arg={argument}" for argument in [*arguments, "null", "null"]]
        run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        ours = min(timeit.repeat(run, number=1, repeat=7))
        np.testing.assert_allclose(np.load(folder / "c.npy"), product().ravel(), rtol=2e-3, atol=1e-3)
        print(f"| {target} | {theirs * 1e3:.1f} ms | {ours * 1e3:.0f} ms | {ours / theirs:.0f}x |")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
