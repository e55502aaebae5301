#!/usr/bin/env python3
"""Times a confined launch in a small project, and in one of 300,000 files with 1,600 repositories.

Usage: bench/projects.py GARITA EARLIER_GARITA

The two binaries take turns, and each figure is the median of the first against that of the second.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

REPOSITORIES = 1600
FILES = 300_000
FILES_IN_A_FOLDER = 20


class Timing(NamedTuple):
    started: float
    ended: float


class Garita:
    """A binary with a home and a daemon of its own."""

    def __init__(self, binary: str, home: Path, stack: ExitStack) -> None:
        home.mkdir()
        (home / "passphrase").write_text("a passphrase for benchmarks")
        self.binary = str(Path(binary).absolute())
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        self.call(f"--passphrase-file={home}/passphrase", "init")
        self.call(f"--passphrase-file={home}/passphrase", "unlock")
        stack.callback(self.call, "stop")

    def call(self, *arguments: str) -> None:
        subprocess.run([self.binary, *arguments], env=self.env, input=b"", capture_output=True, check=True)

    def launch(self, project: Path) -> Timing:
        """Milliseconds until the session's command has started, and until `run` has ended."""
        began = time.time()
        done = subprocess.run([self.binary, "run", "--", "date", "+%s.%N"], cwd=project, env=self.env, input=b"",
                              capture_output=True, check=True)
        return Timing(1000 * (float(done.stdout) - began), 1000 * (time.time() - began))


def make_repository(path: Path) -> None:
    (path / ".vscode").mkdir(parents=True)
    (path / ".vscode/settings.json").write_text('{"editor.tabSize": 2}')
    git = ["git", "-C", str(path), "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for arguments in [["init", "-q", "--template="], ["add", "."], ["commit", "-qm", "first"]]:
        subprocess.run(git + arguments, check=True)
    (path / ".git/hooks").mkdir()


def make_large(path: Path, model: Path) -> None:
    shutil.copytree(model, path)
    for number in range(REPOSITORIES):
        repository = path / f"group{number % 40}/repository{number}"
        shutil.copytree(model, repository)
        with (repository / ".git/config").open("a") as config:
            config.write(f'[remote "origin"]\n\turl = https://git.example/{number}\n')
        for file in range(FILES // REPOSITORIES + 1):
            folder = repository / f"src/part{file // FILES_IN_A_FOLDER}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"file{file}").touch()


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="garita-")))
        pair = [Garita(binary, root / f"home{number}", stack) for number, binary in enumerate(sys.argv[1:])]
        make_repository(root / "small")
        make_large(root / "large", root / "small")
        for project, times in [("small", 31), ("large", 5)]:
            turns = [[garita.launch(root / project) for garita in pair] for _ in range(times)]
            for index, moment in enumerate(["until the command starts", "until run has ended"]):
                first, second = (statistics.median(turn[side][index] for turn in turns) for side in range(2))
                print(f"{project} project, {moment}: {first:.0f} ms against {second:.0f} ms: {first / second:.2f}")


if __name__ == "__main__":
    main()
