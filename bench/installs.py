#!/usr/bin/env python3
"""Times cold installs of 300 packages from a read-only registry that is 40 ms away, with the `garita` on PATH and without.

Usage: bench/installs.py [npm] [uv] [uv_copying] [cargo]

It needs nginx and the tests' tools.
"""

import base64
import hashlib
import io
import json
import random
import statistics
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from rig import Rig, median_ms

NAMES = [f"package{number}" for number in range(300)]
PAYLOAD_BYTES = 30_000
TURNS = 9


class Install(NamedTuple):
    # It runs once, and is not timed.
    lock: str
    # `$COLD` is a new, empty folder each time.
    command: str


def payload(name: str) -> str:
    return random.Random(name).randbytes(PAYLOAD_BYTES).hex()


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def tarball(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def npm(registry: Path, url: str, project: Path) -> Install:
    manifest = {"name": "app", "dependencies": dict.fromkeys(NAMES, "1.0.0")}
    packages: dict[str, object] = {"": manifest}
    for name in NAMES:
        packed = tarball({
            "package/package.json": json.dumps({"name": name, "version": "1.0.0"}),
            "package/data": payload(name),
        })
        write(registry / f"{name}.tgz", packed)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()
        packages[f"node_modules/{name}"] = {"version": "1.0.0", "resolved": f"{url}/{name}.tgz", "integrity": integrity}
    write(project / "package.json", json.dumps(manifest))
    write(project / "package-lock.json", json.dumps({"name": "app", "lockfileVersion": 3, "packages": packages}))
    return Install("true", "npm ci --silent --no-audit --no-update-notifier --cache $COLD")


def uv(registry: Path, url: str, project: Path) -> Install:
    for name in NAMES:
        wheel = f"{name}-1.0-py3-none-any.whl"
        write(registry / name / "index.html", f'<a href="{wheel}">{wheel}</a>')
        with zipfile.ZipFile(registry / name / wheel, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"{name}/data", payload(name))
            archive.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            archive.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            archive.writestr(f"{name}-1.0.dist-info/RECORD", "")
    write(project / "pyproject.toml", f'[project]\nname = "app"\nversion = "1"\ndependencies = {json.dumps(NAMES)}\n'
                                      f'[[tool.uv.index]]\nurl = "{url}"\ndefault = true\n')
    return Install("uv lock -q", "UV_PROJECT_ENVIRONMENT=$COLD/env uv sync -q --frozen --cache-dir $COLD/cache")


def uv_copying(registry: Path, url: str, project: Path) -> Install:
    """In a session uv always copies packages from its cache, where outside it links them. Here both sides copy."""
    install = uv(registry, url, project)
    return Install(install.lock, f"UV_LINK_MODE=copy {install.command}")


def cargo(registry: Path, url: str, project: Path) -> Install:
    write(registry / "config.json", json.dumps({"dl": url + "/{crate}.crate"}))
    for name in NAMES:
        packed = tarball({
            f"{name}-1.0.0/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
            f"{name}-1.0.0/src/lib.rs": f"// {payload(name)}",
        })
        write(registry / f"{name}.crate", packed)
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(packed).hexdigest()}
        write(registry / name[:2] / name[2:4] / name, json.dumps(entry))
    dependencies = "".join(f'{name} = "1"\n' for name in NAMES)
    write(project / "Cargo.toml", f'[package]\nname = "app"\nedition = "2021"\n[dependencies]\n{dependencies}')
    write(project / "src/lib.rs", "")
    write(project / ".cargo/config.toml",
          f'[source]\ncrates-io.replace-with = "far"\nfar.registry = "sparse+{url}/"\n')
    return Install("CARGO_HOME=$(mktemp -d -p .) cargo generate-lockfile -q", "CARGO_HOME=$COLD cargo fetch -q --locked")


def compare(rig: Rig, prepare: Callable[[Path, str, Path], Install]) -> str:
    """A lock file names its registry, so each side has a project and a copy of the registry to itself."""
    sides = [("inside", rig.inside, "https://far.example"), ("direct", rig.direct, f"https://localhost:{rig.far}")]
    commands = []
    for side, run, host in sides:
        folder = f"{prepare.__name__}-{side}"
        install = prepare(rig.root / "www" / folder, f"{host}/{folder}", rig.project / folder)
        run(f"cd {folder}; {install.lock}")
        # npm keeps its own compiled code in the temporary folder, which is new in each session.
        cold = "COLD=$(mktemp -d -p $PWD); export TMPDIR=$(mktemp -d)"
        commands.append((run, f"(cd {folder}; {cold}; {install.command})"))

    inside, direct = commands
    turns = []
    for _ in range(TURNS):
        # Applying a policy closes Garita's connections. The next install through Garita finds those of the first.
        rig.sh("echo '#' >>$ROOT/policy.yaml; garita $KEY policy apply --yes $ROOT/policy.yaml")
        times = []
        for run, command in [inside, inside, direct]:
            # What an earlier turn installed would slow this one down, by being surveyed or written to the disk.
            rig.sh("rm -rf */tmp.* */node_modules; sync")
            times.append(median_ms(run, command, 1))
        turns.append(times)
    closed, kept, without = map(statistics.median, zip(*turns, strict=True))
    return f"{without:.0f} ms with no Garita; {closed / without:.2f} with no connection open, {kept / without:.2f} with"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rig = Rig(Path(folder), stack)
        upstream = f"upstream: {{ca_files: [ca.pem], connect_to: {{far.example: '127.0.0.1:{rig.far}'}}}}"
        write(rig.root / "policy.yaml", f"{upstream}\nhosts: {{read: [far.example]}}\n")
        rig.sh("garita $KEY policy apply --yes $ROOT/policy.yaml")
        for prepare in [npm, uv, uv_copying, cargo]:
            if len(sys.argv) == 1 or prepare.__name__ in sys.argv:
                print(f"{prepare.__name__:10} {compare(rig, prepare)}", flush=True)


if __name__ == "__main__":
    main()
