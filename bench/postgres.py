#!/usr/bin/env python3
"""Times Postgres through the `garita` on PATH. It needs Debian's postgresql and pgbouncer, and must not run as root."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from rig import PASSPHRASE, SECRET, free_port, wait_until

SECONDS = int(os.environ.get("SECONDS_A_RUN", "5"))
TURNS = 3
ROUND_TRIP_MS = 40
FAR_READS = 20
READ = "SELECT abalance FROM pgbench_accounts WHERE aid = 1;\n"


class Servers:
    """Postgres with pgbench's tables. It is reached directly, through PgBouncer, and through a 40 ms delay."""

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.root = root
        self.stack = stack
        self.direct = free_port()
        self.pooled = free_port()
        self.far = free_port()
        (root / "home/project").mkdir(parents=True)
        (root / "passphrase").write_text(PASSPHRASE)
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.env = {
            "PATH": f"{os.environ['PATH']}:{programs}:/usr/sbin",
            "HOME": str(root / "home"),
            "ROOT": str(root),
            "KEY": f"--passphrase-file={root}/passphrase",
            "PGSSLMODE": "disable",
        }
        self.start_postgres()
        self.start_pgbouncer()
        self.start(f"{sys.executable} {Path(__file__).absolute().with_name('servers.py')} delay {self.far} {self.direct}")
        self.start_garita()

    def start_postgres(self) -> None:
        self.sh("initdb -D $ROOT/pg -U postgres --auth-local=trust --auth-host=scram-sha-256")
        self.start(f"postgres -D $ROOT/pg -p {self.direct} -k $ROOT -h 127.0.0.1")
        self.sh(f"""until pg_isready -h $ROOT -p {self.direct}; do sleep 0.05; done
            psql -h $ROOT -p {self.direct} -U postgres -c "CREATE ROLE app LOGIN PASSWORD '{SECRET}'" \\
                -c 'CREATE DATABASE shop OWNER app'
            pgbench -iq {url(self.direct)}""")

    def start_pgbouncer(self) -> None:
        (self.root / "users").write_text(f'"app" "{SECRET}"\n')
        (self.root / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.direct}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.pooled}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {self.root}/users\n"
        )
        self.start("pgbouncer $ROOT/pgbouncer.ini")

    def start_garita(self) -> None:
        self.sh("garita $KEY init")
        self.start("garita $KEY serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0")
        wait_until(lambda: '"unlocked"' in self.sh("garita status --json"))
        for name, port in [("near", self.direct), ("far", self.far)]:
            self.sh(f"echo {SECRET} | garita $KEY add {name} --postgres app@127.0.0.1:{port}/shop --env {name.upper()}")

    def start(self, command: str) -> None:
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(["bash", "-c", f"exec {command}"], env=self.env, stdout=quiet, stderr=quiet)
        self.stack.callback(child.wait)
        self.stack.callback(child.terminate)

    def sh(self, script: str, prefix: str = "") -> str:
        argv = ["bash", "-c", f'exec {prefix} bash -euc "$0"', script]
        project = self.root / "home/project"
        done = subprocess.run(argv, cwd=project, env=self.env, text=True, input="", capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{script}: {done.stderr[-500:]}")
        return done.stdout

    def pgbench(self, options: str, target: str) -> float:
        """Transactions a second. A target that is a variable is reached from a confined session."""
        report = self.sh(f"pgbench -n {options} {target}", "garita $KEY run --" if target.startswith("$") else "")
        return float(re.findall(r"tps = ([\d.]+)", report)[0])


def url(port: int) -> str:
    return f"postgresql://app:{SECRET}@127.0.0.1:{port}/shop"


def select_only(servers: Servers) -> None:
    """In alternating turns, since a machine's speed drifts."""
    targets = ["$NEAR", url(servers.pooled), url(servers.direct)]
    for options in ["-c1 -M simple", "-c8 -M simple", "-c8 -M prepared"]:
        turns = [[servers.pgbench(f"-S -T{SECONDS} {options}", target) for target in targets] for _ in range(TURNS)]
        garita, pooled, direct = map(statistics.median, zip(*turns, strict=True))
        print(f"pgbench -S {options}: {garita:.0f}/s against PgBouncer's {pooled:.0f}/s: {garita / pooled:.2f}", end="")
        print(f" (direct: {direct:.0f}/s)", flush=True)


def round_trips(servers: Servers) -> None:
    scripts = {
        "a read, simple": ("simple", READ),
        "a read, extended": ("extended", READ),
        "BEGIN, a read, COMMIT": ("extended", f"BEGIN;\n{READ}COMMIT;\n"),
        "a pipeline of 10 reads": ("extended", f"\\startpipeline\n{READ * 10}\\endpipeline\n"),
    }
    for name, (protocol, script) in scripts.items():
        (servers.root / "home/project/script.sql").write_text(script)
        options = f"-M {protocol} -t{FAR_READS} -f script.sql"
        garita, direct = (1000 / servers.pgbench(options, target) for target in ["$FAR", url(servers.far)])
        print(f"{ROUND_TRIP_MS} ms away, {name}: {garita:.1f} ms against {direct:.1f} ms: {garita / direct:.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="garita-bench-") as folder, ExitStack() as stack:
        servers = Servers(Path(folder), stack)
        select_only(servers)
        round_trips(servers)


if __name__ == "__main__":
    main()
