#!/usr/bin/env python3
"""Times the `garita` on PATH. Names of benchmarks choose some of them. It needs nginx, oha and the tests' tools."""

import getpass
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from page import page
from rig import AUTH, CURL, PASSPHRASE, SECRET, Rig, free_port, load, median_ms, rate

Figures = Iterator[tuple[str, str]]
HERE = Path(__file__).parent.absolute()


def versus(through: float, without: float, unit: str = "ms") -> str:
    return f"{through:.1f} {unit} against {without:.1f} {unit}: {through / without:.2f}"


def both(rig: Rig, command: str, times: int) -> str:
    """In alternating turns, since a machine's speed drifts."""
    turns = [[median_ms(run, command, times) for run in [rig.inside, rig.direct]] for _ in range(3)]
    through, without = map(statistics.median, zip(*turns, strict=True))
    return versus(through, without)


def commands(rig: Rig) -> Figures:
    for command in ["status", "list", "pending", "sessions", "env", "audit head", "policy check $ROOT/policy.yaml",
                    "policy show", "presets", "$KEY unlock", "$KEY run --unconfined -- true"]:
        yield command, f"{median_ms(rig.sh, f'garita {command}'):.1f} ms"


def launch(rig: Rig) -> Figures:
    for files in [0, 100_000]:
        rig.sh(f"mkdir -p ~/.cache/many; cd ~/.cache/many; seq {files} | xargs -r touch")
        confined, plain = (median_ms(rig.sh, f"garita run {mode} -- true") for mode in ["", "--unconfined"])
        yield f"confined against unconfined, {files} files in home", versus(confined, plain)
    rig.sh("for i in $(seq 100); do printf '#include <stdio.h>\\nint f() { return puts(\"\"); }' >$i.c; done")
    yield "compiling 100 C files, inside against outside", both(rig, "gcc -O2 -c *.c", 1)


def callers(rig: Rig) -> Figures:
    call = "curl -fsS -o /dev/null $URL/small"
    def under_env(script: str) -> str:
        return rig.sh(f'eval "$(garita env)"; {script}', "setsid -w")
    rig.sh("cp $(command -v curl) large; head -c 200M /dev/urandom >>large")
    alone = median_ms(under_env, call)
    yield "first request of a 200 MB program, against curl's", versus(
        median_ms(under_env, "setsid -w " + call.replace("curl", "./large"), 1), alone)
    rig.sh("mkdir -p ~/.local/bin; mv large ~/.local/bin; sleep 2")
    launch_large = "garita $KEY run -- ~/.local/bin/large -fsS -o /dev/null -w '%{time_total}\\n' $URL/small"
    first, *later = (1000 * float(rig.sh(launch_large)) for _ in range(6))
    yield "the same in a later session, against the first", versus(statistics.median(later), first)
    for _ in range(1000):
        rig.start("sleep 600")
    yield "a call under env, 1,000 other processes against none", versus(median_ms(under_env, call), alone)


def sessions(rig: Rig) -> Figures:
    each_load = load("-z 3s -c 2 $URL/small")
    rig.inside(f"for i in $(seq 20); do {each_load} >$i.json & done; wait")
    alone = sum(rate(report.read_text()) for report in rig.project.glob("*.json"))
    crowd = [rig.start(f"garita $KEY run -- bash -c 'echo; read; {each_load}'") for _ in range(20)]
    for session in crowd:
        assert session.stdout and session.stdout.readline()
    for session in crowd:
        print(file=session.stdin, flush=True)
    yield "20 sessions against 20 clients in one", versus(
        sum(rate(each.communicate()[0]) for each in crowd), alone, "/s")
    # With one origin for both, the small requests would wait for nginx, which is busy with the download.
    second = free_port()
    settings = (rig.root / "nginx.conf").read_text()
    (rig.root / "second.conf").write_text(settings.replace(f":{rig.port} ", f":{second} ").replace("nginx.pid", "2.pid"))
    rig.start("nginx -e stderr -c $ROOT/second.conf")
    rig.apply(more_hosts=f"'localhost:{second}'")
    small = load(f"-z 2s -c 1 https://localhost:{second}/small")
    direct = small.replace("-x $HTTPS_PROXY", "")
    for speed, option in [("at 100 MB/s", "--limit-rate 100M"), ("at full speed", "")]:
        beside = f"{CURL} {option} -s $URL/large?[1-99] &"
        yield f"one connection beside a download {speed}", versus(
            rate(rig.inside(f"{beside} {small}")), rate(rig.direct(f"{beside} {direct}; kill $!")), "/s")
    yield "one connection alone", versus(rate(rig.inside(small)), rate(rig.direct(direct)), "/s")
    before = rig.resident_mb()
    (rig.project / "idle.py").write_text(f"""import http.client, os, ssl
context, kept = ssl.create_default_context(), []
for _ in range(5000):
    kept.append(http.client.HTTPSConnection(os.environ["HTTPS_PROXY"].split("//")[1], context=context))
    kept[-1].set_tunnel("localhost", {rig.port}); kept[-1].connect()
print(flush=True); input()""")
    idle = rig.start("garita $KEY run -- python3 idle.py")
    assert idle.stdout and idle.stdout.readline()
    yield "memory for each of 5,000 idle connections", f"{(rig.resident_mb() - before) / 5:.0f} kB"


def stalled(rig: Rig) -> Figures:
    rig.sh(f"cp {HERE}/stalled.cjs .")
    before = rig.resident_mb()
    client = rig.start("garita $KEY run -- node stalled.cjs $URL/large")
    assert client.stdout and client.stdout.readline()
    time.sleep(3)
    yield "memory for 200 stalled HTTP/2 streams", f"{rig.resident_mb() - before:.0f} MB"


def rules(rig: Rig) -> Figures:
    rates: dict[int, list[float]] = {1000: [], 1: []}
    for count in [*rates] * 3:
        denies = ", ".join(f"'* /v{number}/admin/**'" for number in range(count))
        others = "".join(f"  c{number}: {{hosts: [h{number}.example], env: T{number}}}\n" for number in range(count))
        rig.apply(f"approve: session, deny: [{denies}]", others)
        rates[count].append(rate(rig.inside(load("-z 2s -c 32 $URL/small"))))
    yield "1,000 credentials and rules against one", versus(
        statistics.median(rates[1000]), statistics.median(rates[1]), "/s")


def streams(rig: Rig) -> Figures:
    rig.sh(f"cp {HERE}/streams.py .")
    for protocol in ["websocket", "grpc"]:
        port = free_port()
        rig.start(f"python3 streams.py {protocol} serve {port}")
        rig.apply(others=f"  echo: {{hosts: ['localhost:{port}'], env: ECHO, approve: session}}")
        rig.sh(f"echo {SECRET} | garita $KEY secret set echo; sleep 2")
        for name, sizes in [("2,000 round trips of 100 bytes", "2000 100"), ("200 round trips of 1 MB", "200 1000000")]:
            call = f"TOKEN=${{ECHO:-$TOKEN}} python3 streams.py {protocol} call {port} {sizes}"
            through, without = (statistics.median(float(run(call)) for _ in range(3)) for run in [rig.inside, rig.direct])
            yield f"{protocol}, {name}", versus(through, without)


def bodies(rig: Rig) -> Figures:
    rig.sh("cp $ROOT/www/large .")
    yield "512 MiB upload", both(rig, f"{CURL} -T large $URL/python", 1)
    yield "the same over HTTP/1.1", both(rig, f"{CURL} --http1.1 -T large $URL/python", 1)
    yield "512 MiB download", both(rig, f"{CURL} $URL/large", 1)
    yield "512 MiB through a tunnel", both(rig, f"curl -fsS --noproxy '' https://127.0.0.1:{rig.port}/large", 1)
    yield "169 MB of text in gzip", both(rig, f"{CURL} --compressed $URL/text", 1)
    events = f"curl -fsSN {AUTH} $URL/python | while read sent; do echo $sent $EPOCHREALTIME; done"
    pairs = [[line.split() for line in run(events).splitlines()] for run in [rig.inside, rig.direct]]
    through, without = (statistics.median(1e6 * (float(b) - float(a)) for a, b in each) for each in pairs)
    yield "one streamed event", versus(through, without, "µs")


def cards(rig: Rig) -> Figures:
    rig.apply("approve: writes")
    yield "curl's own start and end, with no request", f"{median_ms(rig.direct, 'curl --version'):.0f} ms"
    rig.sh("cat $ROOT/www/large $ROOT/www/large >large")
    # `script` gives `watch` the terminal that it needs.
    watch = rig.start("script -qfc 'garita $KEY watch' /dev/null")
    assert watch.stdout and watch.stdout.readline()
    for name, options, turns in [("a small body", "-d x $URL/accept", 9), ("1 GiB", "-T large $URL/python", 1)]:
        to_card, to_reply = [], []
        for _ in range(turns):
            agent = rig.start(f"garita $KEY run -- bash -c 'echo $EPOCHREALTIME; {CURL} {options}; echo'")
            assert agent.stdout
            began = float(agent.stdout.readline())
            next(line for line in watch.stdout if "Credential" in line)
            to_card.append(time.time() - began)
            rig.sh(f"garita $KEY approve {json.loads(rig.sh('garita pending --json'))['id']}")
            began = time.time()
            agent.stdout.readline()
            to_reply.append(time.time() - began)
            agent.wait()
        yield f"{name}: from curl's start to its card", f"{1000 * statistics.median(to_card):.0f} ms"
        yield f"{name}: from approval to reply", f"{1000 * statistics.median(to_reply):.0f} ms"
    yield "resident afterwards", f"{rig.resident_mb():.0f} MB"


def clients(rig: Rig) -> Figures:
    rig.sh(f"""cp {HERE}/../tests/clients/Get.java .; javac Get.java; go build -o go-get {HERE}/get.go; cd $ROOT/www
        mkdir package p-1.dist-info; echo '{{"name": "p", "version": "1.0.0"}}' >package/package.json
        printf 'Metadata-Version: 2.1\\nName: p\\nVersion: 1\\n' >p-1.dist-info/METADATA; touch p-1.dist-info/RECORD
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >p-1.dist-info/WHEEL
        for size in small medium; do cp $size package/data; tar -c package | gzip -1 >$size.tgz; mkdir $size.d
            python3 -m zipfile -c $size.d/p-1-py3-none-any.whl package p-1.dist-info
            mkdir -p $size.c/1 p-1.0.0/src; cp $size p-1.0.0/data; touch p-1.0.0/src/lib.rs
            printf '[package]\\nname = "p"\\nversion = "1.0.0"' >p-1.0.0/Cargo.toml; tar -c p-1.0.0 | gzip -1 >$size.crate
            printf '{{"name":"p","vers":"1.0.0","deps":[],"features":{{}},"cksum":"%.64s"}}' \\
                "$(sha256sum $size.crate)" >$size.c/1/p
            git init -q $size.r; cp $size $size.r; git -C $size.r add .
            git -C $size.r -c user.name=Bench -c user.email=bench@example.com commit -qm data
            git -C $size.r repack -qd; git -C $size.r update-server-info; done""")
    fetches = {
        "curl": f"{CURL} $u",
        "wget": 'wget -qO /dev/null --ca-certificate $SSL_CERT_FILE --header "Authorization: Bearer $TOKEN" $u',
        "requests": "python3 -c 'import sys, requests; requests.get(sys.argv[1]).raise_for_status()' $u",
        "httpx": "python3 -c 'import sys, httpx; httpx.get(sys.argv[1]).raise_for_status()' $u",
        "node": "node -e 'fetch(process.argv[1]).then(reply => reply.arrayBuffer())' $u",
        "java": "java Get $u",
        "go": "./go-get $u",
        "cargo": "cargo init -q --vcs none --name a $out; echo 'p = {version = \"1\", registry = \"r\"}' >>$out/Cargo.toml;"
                 "CARGO_HOME=$out/home CARGO_REGISTRIES_R_INDEX=sparse+$u.c/ cargo fetch --manifest-path $out/Cargo.toml",
        "git": "git clone -q $u.r/.git $out",
        "gh": "GH_TOKEN=none GH_NO_UPDATE_NOTIFIER=1 gh api $u",
        "kubectl": "kubectl --server $FAR --token $TOKEN get --raw /$size",
        "aws": "aws s3api get-object --no-sign-request --endpoint-url $FAR --bucket $size.r --key $size out.bin",
        "npm": "npm cache add --no-update-notifier --cache $out $u.tgz",
        "pip": "pip download --disable-pip-version-check --no-cache-dir -d $out $u.d/p-1-py3-none-any.whl",
        "uv": "uv pip install --no-cache --target $out $u.d/p-1-py3-none-any.whl",
    }
    for name, fetch in fetches.items():
        for size in ["small", "medium"]:
            command = f"size={size} out=$(mktemp -dp .); u=$FAR/$size; {fetch}"
            yield f"{name}, {size}, 40 ms away", both(rig, command, 3 if size == "small" else 1)


def ssh(rig: Rig) -> Figures:
    near, far, user = free_port(), free_port(), getpass.getuser()
    rig.sh(f"""cd $ROOT; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        for port in {near} {far}; do echo "[127.0.0.1]:$port $(cat host.pub)"; done >known; garita $KEY ssh-trust known
        garita $KEY add box --ssh {user}@127.0.0.1:{near} --ssh {user}@127.0.0.1:{far} --approve session <user""")
    rig.sh("[ $UID != 0 ] || mkdir -p /run/sshd")
    rig.start(f"/usr/sbin/sshd -D -f /dev/null -h $ROOT/host -o ListenAddress=127.0.0.1:{near} -o PidFile=none "
              "-o AuthorizedKeysFile=$ROOT/user.pub -o StrictModes=no -o SetEnv=HOME=$HOME")
    rig.helper(f"delay {far} {near}")
    time.sleep(1)
    plain = "ssh -F /dev/null -i $ROOT/user -o UserKnownHostsFile=$ROOT/known"
    for name, command, times in [
        ("a repeated command, 40 ms away", f"SSH -p {far} {user}@127.0.0.1 true", 7),
        ("1 GiB up", f"head -c 1G /dev/zero | SSH -p {near} {user}@127.0.0.1 'cat >/dev/null'", 1),
        ("1 GiB down", f"SSH -p {near} {user}@127.0.0.1 head -c 1G /dev/zero", 1),
    ]:
        through = median_ms(rig.inside, command.replace("SSH", "ssh"), times)
        yield name, versus(through, median_ms(rig.sh, command.replace("SSH", plain), times))


def search(rig: Rig) -> Figures:
    """An old session, then a log that grows tenfold in each step, then a session of today."""
    records = int(os.environ.get("RECORDS", "1000000"))
    rig.apply(others=f"  old: {{hosts: ['localhost:{rig.port}'], env: OLD, approve: session}}")
    rig.sh(f"echo {SECRET} | garita $KEY secret set old")
    rig.inside(f"TOKEN=$OLD; {CURL} -d x $URL/accept")
    old_session = json.loads(rig.sh("garita $KEY report --json"))["session"]
    logged = 0
    for size in [records // 10, records]:
        rig.inside(load(f"-n {(size - logged) // 2} -c 64 $URL/small"))
        logged = size
        time.sleep(2)
        began = time.monotonic()
        rig.inside(f"for i in $(seq 20); do {CURL} $URL/small; done; {CURL} -d x $URL/accept")
        for name, command in [
            ("report on all of it", "report"),
            ("report on the last session's time", "report --since ${SECONDS_AGO}s"),
            ("report on the oldest session", f"report {old_session}"),
            ("--since the last session", "audit activity --since ${SECONDS_AGO}s"),
            ("--credential that only the oldest used", "audit activity --credential old"),
            ("--host that is absent", "audit activity --host absent.example"),
            ("--writes", "audit activity --writes"),
            ("the launch and end of a session", "run -- true"),
        ]:
            script = f"SECONDS_AGO={time.monotonic() - began + 1:.0f}; garita $KEY {command}"
            yield f"{size:,} records, {name}", f"{median_ms(rig.sh, script, 5):.0f} ms"
    rig.sh("rm -r ~/.local/share/garita/audit-index")
    yield "making the index anew, as for a log of 0.2.0", f"{median_ms(rig.sh, 'garita $KEY report', 1):.0f} ms"


def log(rig: Rig) -> Figures:
    requests = int(os.environ.get("RECORDS", "1000000")) // 2
    rig.inside(load(f"-n {requests} -c 64 $URL/small"))
    size = sum(file.stat().st_size for file in (rig.root / "home/.local/share/garita/audit").iterdir())
    yield "bytes for each request, which is two records", f"{size / requests:.0f}"
    for command in ["verify", "activity --json", "sessions --json"]:
        began = time.monotonic()
        reader = rig.start(f"garita $KEY audit {command} >/dev/null")
        _, status, usage = os.wait4(reader.pid, 0)
        assert status == 0
        yield f"audit {command}", f"{time.monotonic() - began:.2f} s, {usage.ru_maxrss / 1000:.0f} MB"
    url = rig.sh("garita admin").strip()
    post = f"curl -fsS -H 'Origin: {url}' {url}/api"
    token = json.loads(rig.sh(f"{post}/sign_in -d '{json.dumps({'passphrase': PASSPHRASE})}'"))["token"]
    query = json.dumps({"limit": 100})
    newest = f"{post}/log -H 'Authorization: Bearer {token}' -d '{query}'"
    yield "the admin page's newest rows", f"{median_ms(rig.sh, newest):.0f} ms"
    yield "the daemon's peak, with 67 for the passphrase", f"{rig.resident_mb('VmHWM'):.0f} MB"
    yield "resident afterwards", f"{rig.resident_mb():.0f} MB"


BENCHMARKS: list[Callable[[Rig], Figures]] = [
    commands, launch, callers, sessions, stalled, rules, bodies, streams, cards, page, clients, ssh, search, log,
]

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
for benchmark in (each for each in BENCHMARKS if each.__name__ in (sys.argv[1:] or [each.__name__])):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for what, figure in benchmark(Rig(Path(folder), stack)):
            print(f"{benchmark.__name__:9} {what:58} {figure}", flush=True)
