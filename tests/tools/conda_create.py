"""Makes a conda environment from conda-forge's packages, on a machine that has no conda."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def create(prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the folder to install into")
    parser.add_argument("specs", nargs="+", help="packages, such as python=3.13")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.prefix, arguments.specs))
    # Skips Python's shutdown, during which rattler's threads can crash it (pyo3-async-runtimes, issue 40).
    os._exit(0)
