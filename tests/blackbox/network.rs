//! A confined session's network, as clients find it that ignore the proxy variables.
//!
//! Addresses other than loopback are dialled only inside a session, and the policy leads each one to the origin.

use std::net::TcpListener;

use serde_json::Value;

use crate::rig::*;

/// Defines `bare`, which is `call` with a curl that gets no variables.
const BARE: &str = r#"bare() { (curl() { env -i /usr/bin/curl "$@"; }; call "$@"); }"#;
/// A policy with a host on an unusual port, and with a host that is an address from the range for documentation.
const UNUSUAL_HOSTS: &str = "credentials:
  deploy: {hosts: [api.example, 'api.example:8443'], env: TOKEN}
hosts: {allow: ['other.example', '192.0.2.1:8080'], other: deny}
upstream:
  ca_files: [origin-ca.pem]
  connect_to:
    api.example: 127.0.0.1:$PORT
    api.example:8443: 127.0.0.1:$PORT
    other.example:80: 127.0.0.1:$PLAIN
    192.0.2.1:8080: 127.0.0.1:$PLAIN
";
const REACH_UNUSUAL_HOSTS: &str = "bare https://api.example/; bare https://api.example:8443/
    TOKEN= bare http://other.example/; TOKEN= bare http://192.0.2.1:8080/";

fn start_shell(rig: &Rig) -> Job {
    rig.start_agent(&format!("{BARE}\n{SHELL}"))
}

/// Waits for the log's row of this action.
fn logged(rig: &Rig, action: &str) -> Value {
    wait_for(action, || rig.activity().into_iter().find(|row| row["action"] == action))
}

#[test]
fn a_client_with_no_variables_gets_the_same_rules_identity_and_log() {
    let rig = Rig::new(DEPLOY);
    let script = format!(
        "{BARE}
         call https://api.example/same; bare https://api.example/same
         bare https://other.example/stray
         bare -X POST https://api.example/write"
    );
    let job = rig.start_agent(&script);
    assert_has(text(&rig.deny()["caller"]), &["via curl"]);
    assert_eq!(job.finish().words(), ["200", "200", "wrong_host", "denied"]);

    let seen = rig.origin.seen();
    assert_eq!(seen.len(), 2);
    assert_eq!(seen[1].header("authorization"), format!("Bearer {SECRET}"));
    let rows: Vec<Value> = rig.activity().into_iter().filter(|row| row["result"] == 200).collect();
    for field in ["action", "session", "credential"] {
        assert!(rows[0][field].is_string(), "{field}");
        assert_eq!(rows[0][field], rows[1][field]);
    }
}

#[test]
fn a_client_that_reads_only_the_folder_of_roots_trusts_garita() {
    let rig = Rig::new(DEPLOY);
    let verify = |folder: &str| {
        let options = format!("-no-CAfile -no-CAstore -CApath {folder} -verify_return_error");
        rig.agent(&format!("env -i /usr/bin/openssl s_client {options} -connect api.example:443 </dev/null"))
    };
    assert_has(verify("/etc/ssl/certs").ok(), &["Verification: OK"]);
    assert_has(verify("/tmp").failed(), &["unable to get local issuer"]);
}

#[test]
fn many_clients_at_once_all_arrive() {
    let rig = Rig::new(DEPLOY);
    // Given a whole bundle, curl would parse it for each connection.
    let script = r#"env -i /usr/bin/curl -sS --cacert /run/garita/public/certs/* --http1.1 \
        --parallel --parallel-immediate --parallel-max 200 \
        -H "Authorization: Bearer $TOKEN" -o /dev/null -w '%{http_code}\n' 'https://api.example/[1-200]'"#;
    assert_eq!(rig.agent(script).words(), ["200"; 200]);
}

#[test]
fn silent_connections_past_the_sessions_limit_leave_the_daemon_its_descriptors() {
    let rig = Rig::bare(echo);
    rig.start_daemon_under("ulimit -n 300;");
    rig.apply("");
    // The session may have 100. Without a limit on the rest, all would stay open until the daemon had no descriptor.
    let script = r#"python -c "
import select, socket
held = [socket.create_connection(('other.example', 443)) for _ in range(200)]
while len(select.select(held, [], [], 0.05)[0]) < 60: pass
print(len(select.select(held, [], [], 0)[0]) < 200)""#;
    assert_eq!(rig.agent(script).ok(), "True");
}

#[test]
fn names_resolve_inside_even_with_no_daemon_and_keep_their_addresses() {
    let rig = Rig::new(DEPLOY);
    let mut shell = start_shell(&rig);
    let mut look_up = |name: &str| shell.ask(&format!("echo $(getent ahostsv4 {name} | head -1 | cut -d' ' -f1)"));
    assert_eq!(look_up("api.example"), "198.18.0.1");
    assert_eq!(look_up("other.example"), "198.18.0.2");
    assert_eq!(look_up("app.localhost"), "127.0.0.1");
    assert_eq!(look_up("nothing.invalid"), "");

    rig.sh("garita stop").ok();
    assert_eq!(look_up("API.example."), "198.18.0.1");
    assert_eq!(look_up("new.example"), "198.18.0.3");
    assert_eq!(shell.ask("bare https://api.example/"), "000");

    rig.start_daemon();
    wait_until("the session is known again", || !rig.rows("garita sessions --json").is_empty());
    shell.send("bare --resolve api.example:443:198.18.0.1 https://api.example/\n");
    rig.approve();
    assert_eq!(shell.line(), "200");
}

#[test]
fn every_port_and_address_arrives_and_the_agent_keeps_its_own_ports() {
    let rig = Rig::new(UNUSUAL_HOSTS);
    let script = format!(
        "{BARE}
         {REACH_UNUSUAL_HOSTS}
         TOKEN= bare https://git.example:9443/
         python -m http.server -b 0.0.0.0 8443 >/dev/null 2>&1 &
         until curl -so /dev/null localhost:8443; do sleep 0.05; done
         bare https://api.example:8443/"
    );
    assert_eq!(rig.agent(&script).words(), ["200", "200", "200", "200", "policy", "200"]);
}

#[test]
fn without_netfilter_the_usual_ports_and_the_policys_work() {
    let rig = Rig::new(UNUSUAL_HOSTS);
    rig.add_client("no_netfilter.c");
    let script = format!("{CALL}\n{BARE}\n{REACH_UNUSUAL_HOSTS}; TOKEN= bare https://git.example:9443/; read; true");
    let mut job = rig
        .shell(r#"gcc -o $ROOT/hide no_netfilter.c && exec $ROOT/hide garita run $KEY -- bash -c "$1""#)
        .args(["bash", &script])
        .start();
    assert_has(text(&logged(&rig, "CONNECT git.example:9443")["message"]), &["cannot redirect every port"]);
    job.send("\n");
    assert_eq!(job.finish().words(), ["200", "200", "200", "200", "000"]);
}

#[test]
fn an_ssh_client_with_no_settings_arrives_at_the_gate() {
    let rig = Rig::new("");
    let server = sshd::Sshd::start(&rig, "box", "");
    let account = format!("{}@git.example", server.user);
    rig.apply(&format!("upstream: {{connect_to: {{'git.example:22': '127.0.0.1:{}'}}}}", server.port));
    rig.sh(&format!("garita $KEY add box --ssh {account} --approve session --generate >$ROOT/authorized_keys")).ok();
    rig.write("known", format!("git.example {}", rig.read("box-ecdsa.pub")));
    rig.sh("garita $KEY ssh-trust $ROOT/known").ok();
    let options = "-F /dev/null -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=/tmp/known";
    assert_eq!(rig.agent(&format!("env -i /usr/bin/ssh {options} {account} echo there")).ok(), "there");
    assert_eq!(rig.ssh_logins(), 1);
}

#[test]
fn testing_a_key_needs_no_card_only_at_a_host_that_gives_no_shell() {
    let rig = Rig::new("");
    let server = sshd::Sshd::start(&rig, "box", "ForceCommand echo hello");
    let address = format!("'127.0.0.1:{}'", server.port);
    rig.apply(&format!("upstream: {{connect_to: {{'github.com:22': {address}, 'git.example:22': {address}}}}}"));
    let user = &server.user;
    for (name, host) in [("hub", "github.com"), ("box", "git.example")] {
        rig.sh(&format!("garita $KEY add {name} --ssh {user}@{host} --generate >>$ROOT/authorized_keys")).ok();
        rig.write("known", format!("{host} {}", rig.read("box-ecdsa.pub")));
        rig.sh("garita $KEY ssh-trust $ROOT/known").ok();
    }
    let cards_for = |arguments: String| {
        let before = rig.cards_raised().len();
        let (run, _) = rig.approve_all(rig.start_agent(&format!("ssh {arguments} </dev/null")));
        assert_has(run.ok(), &["hello"]);
        rig.cards_raised().len() - before
    };
    assert_eq!(cards_for(format!("-T {user}@github.com")), 0);
    assert_eq!(cards_for(format!("-T {user}@git.example")), 1);
    assert_eq!(cards_for(format!("-T {user}@github.com '[a shell]'")), 1);
    assert_eq!(cards_for(format!("-T -o SetEnv=MODE=other {user}@github.com")), 1);
}

#[test]
fn udp_and_unknown_protocols_fail_and_the_log_says_why() {
    let rig = Rig::new(DEPLOY);
    let mut shell = start_shell(&rig);
    let send = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('other.example', 123))";
    assert_has(shell.ask(&format!("python -c \"{send}\" 2>&1 | tail -1")), &["Operation not permitted"]);
    assert_has(text(&logged(&rig, "UDP to other.example:123")["message"]), &["UDP cannot leave"]);

    // The client of Redis speaks first, and that of MySQL waits for the server.
    for (port, greeting) in [(6379, r"*1\r\n"), (3306, "")] {
        let talk = format!("(exec 3<>/dev/tcp/other.example/{port}; printf '{greeting}' >&3; cat <&3); echo closed");
        assert_eq!(shell.ask(&talk), "closed");
        let row = logged(&rig, &format!("CONNECT other.example:{port}"));
        assert_has(text(&row["message"]), &["only TLS, HTTP, SSH and Postgres"]);
    }
    assert_eq!(shell.ask("echo metric:1 >/dev/tcp/other.example/2003; echo left"), "left");
    assert!(logged(&rig, "CONNECT other.example:2003")["session"].is_string());
    assert_eq!(rig.origin.connections(), 0);
    assert!(rig.cards_raised().is_empty());
}

const CALL_HOST_PORT: &str = "bare http://localhost:$PLAIN/";

fn wait_for_host_port(shell: &mut Job, expected: &str) {
    wait_until("the port has changed", || shell.ask(CALL_HOST_PORT) == expected);
}

#[test]
fn a_card_opens_a_host_port_for_one_session_until_a_lock_or_a_revocation() {
    let rig = Rig::new(DEPLOY);
    for ending in ["garita revoke --all", "garita lock", "garita stop"] {
        let mut shell = start_shell(&rig);
        assert_eq!(shell.ask(CALL_HOST_PORT), "000");
        let card = rig.approve();
        assert_eq!(card["kind"], "port");
        assert_eq!(text(&card["destination"]), format!("localhost:{}", rig.origin.plain_port));
        wait_for_host_port(&mut shell, "200");
        assert_eq!(rig.agent(&format!("{BARE}; {CALL_HOST_PORT}")).ok(), "000", "another session");

        let request = r"GET / HTTP/1.1\r\nhost: x\r\n\r\n";
        let keep_open = format!("exec 3<>/dev/tcp/127.0.0.1/$PLAIN; printf '{request}' >&3; head -1 <&3");
        assert_has(shell.ask(&keep_open), &["200"]);
        rig.sh(ending).ok();
        assert_eq!(shell.ask("cat <&3 >/dev/null; echo cut"), "cut");
        wait_for_host_port(&mut shell, "000");
        shell.finish();
        if ending == "garita lock" {
            rig.sh("garita $KEY unlock").ok();
        }
    }
}

#[test]
fn no_card_comes_for_garitas_port_an_empty_one_or_one_that_was_denied() {
    let rig = Rig::new(DEPLOY);
    let admin = text(&rig.status()["admin"]).replace("127.0.0.1", "localhost");
    let mut shell = start_shell(&rig);
    assert_eq!(shell.ask(CALL_HOST_PORT), "000");
    rig.deny();
    assert_eq!(shell.ask(CALL_HOST_PORT), "000");
    assert_eq!(shell.ask(&format!("bare http://localhost:{}/", free_port())), "000");
    assert_eq!(shell.ask(&format!("bare http://{admin}/")), "000");
    assert_has(text(&logged(&rig, &format!("CONNECT {admin}"))["message"]), &["Garita's own ports"]);

    // Nor does the policy open it. The other port shows that the change has arrived.
    let admin_port = admin.trim_start_matches("localhost:");
    rig.apply(&format!("{DEPLOY}sandbox: {{host_ports: [{admin_port}, $PLAIN]}}"));
    wait_for_host_port(&mut shell, "200");
    assert_eq!(shell.ask(&format!("bare http://{admin}/")), "000");
    assert_eq!(rig.cards_raised().len(), 1);
}

#[test]
fn a_ports_card_goes_when_the_session_starts_its_own_server_there() {
    let rig = Rig::new(DEPLOY);
    let port = free_port();
    let service = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let mut shell = start_shell(&rig);
    assert_eq!(shell.ask(&format!("bare http://localhost:{port}/")), "000");
    rig.card();
    drop(service);
    shell.send(&format!("until python -m http.server -b 127.0.0.1 {port}; do :; done >/dev/null 2>&1 &\n"));
    wait_until("the card has gone", || rig.cards().is_empty());
    assert_eq!(shell.ask(&format!("bare http://localhost:{port}/")), "200");
}

/// Listens at each kind of address and stops again, and prints what came of that.
fn try_to_listen(port: u16) -> String {
    let script = format!(
        "const listen = host => new Promise(done => {{
            const server = net.createServer().on('error', error => done(error.code));
            server.listen({port}, host, () => server.close(() => done('free')));
        }});
        (async () => console.log(await listen('127.0.0.1'), await listen('0.0.0.0'), await listen()))()"
    );
    format!("node -e \"{}\"", script.replace('\n', " "))
}

#[test]
fn a_server_finds_a_port_busy_just_when_it_would_outside() {
    const BUSY: &str = "EADDRINUSE EADDRINUSE EADDRINUSE";
    const FREE: &str = "free free free";
    let rig = Rig::new(DEPLOY);
    let port = free_port();
    let attempt = try_to_listen(port);
    let service = TcpListener::bind(("127.0.0.1", port)).unwrap();
    assert_eq!(rig.sh(&attempt).ok(), BUSY);
    assert_eq!(rig.agent(&attempt).ok(), BUSY);

    let mut first = start_shell(&rig);
    let mut second = start_shell(&rig);
    drop(service);
    wait_until("the port is free", || first.ask(&attempt) == FREE);
    let serve = format!("until python -m http.server -b 127.0.0.1 {port}; do :; done >/dev/null 2>&1 &\n");
    first.send(&serve);
    wait_until("the host sees it", || rig.sh(&format!("curl -sI localhost:{port}")).stdout.contains("200"));
    wait_until("another session's port is busy", || second.ask(&attempt) == BUSY);
    first.finish();
    wait_until("the port is free", || second.ask(&attempt) == FREE);

    // A server that restarts is not in its own way.
    for pause in ["0", "0.05", "0.1", "0.2"] {
        let restart = format!("timeout 0.7 python -m http.server {port} >/dev/null 2>&1; sleep {pause}; {attempt}");
        assert_eq!(second.ask(&restart), FREE);
    }
    assert!(rig.cards_raised().is_empty());
}

#[test]
fn a_change_to_host_ports_applies_to_a_running_session() {
    let rig = Rig::new(DEPLOY);
    let mut shell = start_shell(&rig);
    assert_eq!(shell.ask(CALL_HOST_PORT), "000");
    rig.apply(&format!("{DEPLOY}sandbox: {{host_ports: [$PLAIN]}}"));
    wait_for_host_port(&mut shell, "200");
    wait_until("its card has gone", || rig.cards().is_empty());
    rig.apply(DEPLOY);
    wait_for_host_port(&mut shell, "000");
}

#[test]
fn the_resolver_settings_stay_when_the_host_replaces_its_own() {
    let rig = Rig::new(DEPLOY);
    // As with systemd-resolved, the file is a link into /run, which a session does not see.
    let script = r#"mkdir $ROOT/upper $ROOT/work
        mount -t overlay none -o userxattr,lowerdir=/etc,upperdir=$ROOT/upper,workdir=$ROOT/work /etc
        ln -sf /run/resolver/resolv.conf $ROOT/link; mv $ROOT/link /etc/resolv.conf
        export GARITA_HOME=$ROOT/own-state
        garita $KEY run -- bash -c 'cat /etc/resolv.conf; touch started
            until [ -e replaced ] && grep -q 127.0.0.1 /etc/resolv.conf; do sleep 0.05; done; cat /etc/resolv.conf' &
        until [ -e started ]; do sleep 0.05; done
        echo 'search example' >/etc/new; mv /etc/new /etc/resolv.conf; touch replaced
        wait $!"#;
    assert_eq!(rig.sh_with_own_mounts(script).ok(), "nameserver 127.0.0.1\nnameserver 127.0.0.1");
}
