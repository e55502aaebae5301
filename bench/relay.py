"""Times a session on an attached machine, through ssh with a 40 ms round trip, against ssh by itself.

It uses the `garita` on PATH, and needs nginx and sshd. Each line that it prints names its goal.
"""

import json
import shlex
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from rig import CURL, Rig, free_port, wait_until

ROUND_TRIP_MS = 40
SLOW_BYTES_A_SECOND = 2_500_000
SHORT_REQUESTS = f'for i in $(seq 15); do {CURL} -w "%{{time_total}}\\n" $URL/small; done'


class Far:
    """A second home, behind sshd and a delay."""

    def __init__(self, rig: Rig, name: str, sshd_port: int, bytes_a_second: int = 0) -> None:
        self.rig = rig
        self.home = rig.root / name
        (self.home / "project").mkdir(parents=True)
        port = free_port()
        rig.helper(f"delay {port} {sshd_port} {bytes_a_second}")
        options = "-o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectionAttempts=10"
        self.ssh = f"ssh -F /dev/null -i $ROOT/key {options} -p {port} 127.0.0.1"
        rig.start(f"garita $KEY attach --with bench -- {self.ssh} env HOME={self.home} PATH=$PATH")
        wait_until(lambda: rig.sh(f"HOME={self.home} garita status").startswith("attached"))

    def session(self, script: str) -> list[float]:
        """Approves the session's card, and gives the numbers that the script prints."""
        script = f"{CURL} $URL/small; {script}"
        run = f"env -C {self.home}/project HOME={self.home} garita run -- bash -ec {shlex.quote(script)}"
        session = self.rig.start(run)
        wait_until(lambda: self.rig.sh("garita pending --json"))
        card = json.loads(self.rig.sh("garita pending --json"))
        self.rig.sh(f"garita $KEY approve {card['id']}")
        output, _ = session.communicate()
        assert session.returncode == 0
        return [float(word) for word in output.split()]

    def download_share(self, file: str) -> float:
        """The relay's speed as a share of that of `ssh cat`, whose login is not counted."""
        timed_cat = (
            f"{self.ssh} cat $ROOT/www/{file} | "
            "{ head -c 1 >/dev/null; began=$EPOCHREALTIME; cat >/dev/null; echo $began $EPOCHREALTIME; }"
        )
        by_ssh = []
        for _ in range(3):
            began, ended = self.rig.sh(timed_cat).split()
            by_ssh.append(float(ended) - float(began))
        by_relay = self.session(f'for i in 1 2 3; do {CURL} -w "%{{time_total}}\\n" $URL/{file}; done')
        return statistics.median(by_ssh) / statistics.median(by_relay)

    def round_trips(self, beside: str = "") -> float:
        """For a new curl's short request, with its TLS handshake."""
        return 1000 * statistics.median(self.session(beside + SHORT_REQUESTS)) / ROUND_TRIP_MS


def start_sshd(rig: Rig) -> int:
    port = free_port()
    rig.sh("cd $ROOT; for name in key host-key; do ssh-keygen -q -t ed25519 -N '' -f $name; done")
    settings = [f"ListenAddress=127.0.0.1:{port}", "AuthorizedKeysFile=$ROOT/key.pub", "PidFile=none", "StrictModes=no"]
    rig.start("/usr/sbin/sshd -D -f /dev/null -h $ROOT/host-key " + " ".join(f"-o {each}" for each in settings))
    return port


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rig = Rig(Path(folder), stack)
        rig.sh("cd $ROOT/www; head -c 16M medium >short; head -c 256M large >long")
        sshd_port = start_sshd(rig)
        download = f"{CURL} $URL/large & trap 'kill $!' EXIT; sleep 1; "
        for name, bytes_a_second, file in [("unlimited", 0, "long"), ("20Mbit", SLOW_BYTES_A_SECOND, "short")]:
            far = Far(rig, name, sshd_port, bytes_a_second)
            print(f"{name}: a short request takes {far.round_trips():.1f} round trips (goal: at most 3)")
            print(f"{name}: a download has {far.download_share(file):.0%} of the speed of `ssh cat` (goal: 80%)")
            print(f"{name}: beside a download, a short request takes {far.round_trips(download):.1f} round trips")


main()
