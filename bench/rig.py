"""A throwaway Garita, with a local nginx as its origin. Everything listens on loopback."""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

SECRET = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyz"
PASSPHRASE = "a passphrase for benchmarks"
AUTH = '-H "Authorization: Bearer $TOKEN"'
CURL = f"curl -fsS -o /dev/null {AUTH}"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.002)


class Rig:
    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.root, self.stack, self.project = root, stack, root / "home/project"
        self.project.mkdir(parents=True)
        root.chmod(0o755)
        (root / "passphrase").write_text(PASSPHRASE)
        self.port, self.plain, self.far = free_port(), free_port(), free_port()
        self.url = f"https://localhost:{self.port}"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "ROOT": str(root), "URL": self.url}
        self.env["KEY"] = f"--passphrase-file={root}/passphrase"
        self.env["FAR"] = "https://far.example"
        self.start_origin()
        self.sh("garita $KEY init")
        self.daemon = self.start("garita $KEY serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0")
        wait_until(lambda: self.status()["state"] == "unlocked")
        self.apply()
        self.sh(f"echo {SECRET} | garita $KEY secret set bench")

    def start_origin(self) -> None:
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        self.sh(f"""cd $ROOT; {new} -keyout ca.key -out ca.pem -subj /CN=CA -addext keyUsage=keyCertSign
            {new} -keyout leaf.key -out leaf.pem -subj /CN=origin -CA ca.pem -CAkey ca.key \\
                -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,DNS:far.example,IP:127.0.0.1
            cat ca.pem /etc/ssl/certs/ca-certificates.crt >bundle.pem
            mkdir www; head -c 1k /dev/urandom >www/small; head -c 64M /dev/urandom >www/medium
            for i in $(seq 8); do cat www/medium; done >www/large; seq 20000000 | gzip -1 >www/text.gz""")
        (self.root / "nginx.conf").write_text(f"""daemon off; master_process off; pid {self.root}/nginx.pid;
            events {{ worker_connections 8192; }}
            http {{ access_log off; keepalive_requests 100000000; client_max_body_size 0;
              server {{ listen 127.0.0.1:{self.port} ssl http2; root {self.root}/www; gzip_static on;
                ssl_protocols TLSv1.3; ssl_certificate {self.root}/leaf.pem; ssl_certificate_key {self.root}/leaf.key;
                location /accept {{ return 200; }}
                location ~ ^/(.*).c/config.json {{ return 200 '{{"dl": "https://$http_host/$1.crate?{{crate}}"}}'; }}
                location /python {{ proxy_pass http://127.0.0.1:{self.plain}; proxy_http_version 1.1;
                  proxy_buffering off; proxy_request_buffering off; }} }} }}""")
        self.start("nginx -e stderr -c $ROOT/nginx.conf")
        self.helper(f"origin {self.plain}")
        self.helper(f"delay {self.far} {self.port}")

    def helper(self, arguments: str) -> None:
        self.start(f"{sys.executable} {Path(__file__).with_name('servers.py')} {arguments}")

    def apply(self, settings: str = "", others: str = "", more_hosts: str = "") -> None:
        """`localhost` gets the credential, and `127.0.0.1` is the same origin through a tunnel."""
        (self.root / "policy.yaml").write_text(
            f"upstream: {{ca_files: [ca.pem], connect_to: {{far.example: '127.0.0.1:{self.far}'}}}}\n"
            f"hosts: {{allow: ['127.0.0.1:{self.port}'], other: allow}}\n"
            f"credentials:\n  bench: {{hosts: ['localhost:{self.port}', far.example, {more_hosts}], env: TOKEN, "
            f"{settings or 'approve: session'}}}\n{others}"
        )
        self.sh("garita $KEY policy apply --yes $ROOT/policy.yaml")

    def start(self, command: str) -> "subprocess.Popen[str]":
        argv, pipe = ["bash", "-c", f"exec {command}"], subprocess.PIPE
        child = subprocess.Popen(argv, cwd=self.project, env=self.env, text=True, stdin=pipe, stdout=pipe,
                                 stderr=subprocess.DEVNULL)
        self.stack.callback(child.wait)
        self.stack.callback(child.terminate)
        return child

    def sh(self, script: str, prefix: str = "") -> str:
        argv = ["bash", "-c", f'exec {prefix} bash -euc "$0"', script]
        done = subprocess.run(argv, cwd=self.project, env=self.env, text=True, input="", capture_output=True,
                              check=False)
        if done.returncode:
            raise RuntimeError(f"{script}: {done.stderr[-500:]}")
        return done.stdout

    def inside(self, script: str) -> str:
        return self.sh(script, "garita $KEY run --")

    def direct(self, script: str) -> str:
        """With no proxy, and a bundle of the size that a session's has."""
        names = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
                 "CARGO_HTTP_CAINFO"]
        java = "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=$(echo $HOME/.local/share/garita/public/*.jks)"
        return self.sh(script, f"env TOKEN={SECRET} FAR=https://localhost:{self.far} NODE_EXTRA_CA_CERTS=$ROOT/ca.pem "
                       + " ".join([java, *(f"{name}=$ROOT/bundle.pem" for name in names)]))

    def status(self) -> Any:
        return json.loads(self.sh("garita status --json"))

    def resident_mb(self, field: str = "VmRSS") -> float:
        return int(Path(f"/proc/{self.daemon.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1000


def median_ms(run: Callable[[str], str], command: str, times: int = 9) -> float:
    """Times a command from within one shell, so that starting a session does not count."""
    step = f"began=$EPOCHREALTIME; {{ {command}; }} >/dev/null; echo $began $EPOCHREALTIME"
    pairs = [line.split() for line in run(f"for i in $(seq {times}); do {step}; done").splitlines()]
    return statistics.median(1000 * (float(end) - float(began)) for began, end in pairs)


def load(options: str) -> str:
    """The command for a run of oha inside a session."""
    return f'oha --no-tui --output-format json -x $HTTPS_PROXY --cacert $SSL_CERT_FILE {AUTH} {options}'


def rate(report: str) -> float:
    parsed = json.loads(report)
    assert list(parsed["statusCodeDistribution"]) == ["200"], parsed["statusCodeDistribution"]
    return float(parsed["summary"]["requestsPerSec"])
