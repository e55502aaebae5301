"""Fetches the packages that carry API descriptions, and reads files out of them. Nothing in them is run."""

import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path


def from_pypi(cache: Path, requirement: str, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    folder = cache / requirement
    if not any(folder.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(folder), requirement]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if wanted(name)}


def from_npm(cache: Path, specification: str, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    folder = cache / specification.replace("/", "-")
    if not any(folder.glob("*.tgz")):
        folder.mkdir(parents=True, exist_ok=True)
        pack = ["npm", "pack", "--silent", "--ignore-scripts", specification]
        subprocess.run(pack, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    files = {}
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        for member in archive:
            name = member.name.removeprefix("package/")
            if wanted(name) and (file := archive.extractfile(member)):
                files[name] = file.read()
    return files
