"""Installs packages from conda-forge into a folder. Usage: conda_install.py FOLDER SPEC..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
    # rattler's threads cannot be stopped, and may crash if Python shuts down under them:
    # https://github.com/PyO3/pyo3-async-runtimes/issues/40. A failed install raises above.
    os._exit(0)
