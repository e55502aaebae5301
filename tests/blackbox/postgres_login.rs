//! How a database becomes a credential, how sessions reach it, and how Garita logs in.

use crate::rig::far::Far;
use crate::rig::page::Browser;
use crate::rig::postgres::{PSQL, Postgres};
use crate::rig::terminal::Terminal;
use crate::rig::*;

/// Prints the number of orders, and whether the server's connection has TLS.
const PROBE: &str = "-c 'SELECT count(*) FROM orders' -c 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'";

#[test]
fn a_session_has_the_real_host_and_a_placeholder_and_the_password_is_masked() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.sql(&format!("INSERT INTO events VALUES ('{SECRET}')"));
    server.apply_policy("");
    let placeholder = text(&rig.rows("garita list --json")[0]["placeholder"]).to_owned();
    assert_eq!(rig.agent("echo $DATABASE_URL").ok(), format!("postgresql://app:{placeholder}@db.example:5432/shop"));
    for mode in ["disable", "verify-full"] {
        assert_eq!(rig.agent(&format!("PGSSLMODE={mode} {PSQL} $DATABASE_URL {PROBE}")).words(), ["3", "t"]);
    }
    let unconfined = rig.session("$KEY --unconfined", &format!("{PSQL} $DATABASE_URL {PROBE}")).finish();
    assert_eq!(unconfined.words(), ["3", "t"]);

    let echoes = "-c 'TABLE events' -c 'SELECT what::int FROM events' -c 'COPY events TO STDOUT' \
                  -c \"SELECT repeat('x', 65530) || what || repeat('x', 99999) FROM events\"";
    let echoed = rig.agent(&format!("{PSQL} $DATABASE_URL {echoes} 2>&1"));
    assert_eq!((echoed.stdout.matches(&mask()).count(), echoed.stdout.contains(SECRET)), (4, false));

    for (url, code) in [
        (format!("postgresql://app:{placeholder}@other.example/shop"), "wrong_host"),
        (format!("postgresql://postgres:{placeholder}@db.example/shop"), "policy"),
        (format!("postgresql://app:{placeholder}@db.example/postgres"), "policy"),
        ("postgresql://app:a-guess@db.example/shop".into(), "policy"),
    ] {
        assert_has(rig.agent(&format!("{PSQL} {url} -c ''")).failed(), &[&format!("FATAL:  garita: {code}")]);
    }

    let far = Far::new(&rig);
    let _attach = far.attach("--with shop");
    for mode in ["", "--unconfined"] {
        let (output, _) = rig.approve_all(far.session(mode, &format!("{PSQL} $DATABASE_URL {PROBE}")).start());
        assert_eq!(output.words(), ["3", "t"]);
    }
    let mut shells = ["", "--unconfined"].map(|mode| far.session(mode, SHELL).start());
    wait_until("both are reported", || rig.rows("garita sessions --json").len() == 2);
    far.cut_link();
    for shell in &mut shells {
        assert_has(shell.ask(&format!("{PSQL} $DATABASE_URL -c '' 2>&1")), &["FATAL:  garita: locked", "is down"]);
    }
}

#[test]
fn the_password_goes_only_by_scram_and_only_over_verified_tls() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy("");
    let connect = || rig.agent(&format!("{PSQL} $DATABASE_URL -c 'SELECT 1'"));
    let fails_with = |problem: &str| wait_until(problem, || connect().stderr.contains(problem));
    assert_eq!(connect().ok(), "1");

    // Even one who has a trusted certificate for the name cannot stand between Garita and the server.
    let port = free_port();
    rig.add_client("postgres_interceptor.py");
    rig.sh("cd $ROOT; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -sha384 -nodes -subj /CN=db \
            -addext subjectAltName=DNS:db.example -addext basicConstraints=CA:false -keyout other.key -out other.pem")
        .ok();
    let mut interceptor = rig.shell(&format!("exec python postgres_interceptor.py {port} {}", server.port)).start();
    interceptor.line();
    server.apply_policy_at(port, "");
    fails_with("TLS with db.example failed");
    rig.sh("cat $ROOT/other.pem >>$ROOT/origin-ca.pem").ok();
    server.apply_policy_at(port, "");
    fails_with("channel binding check failed");

    server.apply_policy("");
    rig.write("pg/pg_hba.conf", "local all all trust\nhost all all all password\n");
    server.sql("SELECT pg_reload_conf()");
    fails_with("Garita logs in only by SCRAM");
    server.sql("ALTER SYSTEM SET ssl = off; SELECT pg_reload_conf()");
    fails_with("the server does not offer TLS");
}

#[test]
fn import_and_add_take_a_database_on_loopback_which_is_then_reached_only_through_the_gate() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    let port = server.port;
    let rig_policy = format!("sandbox: {{host_ports: [{port}]}}");
    rig.start_daemon();
    rig.apply(&rig_policy);
    let password = SECRET.replace('/', "%2F").replace('+', "%2B");
    let with_real_password = format!("{PSQL} postgres://app:{password}@127.0.0.1:{port}/shop -c 'SELECT 1'");
    assert_eq!(rig.agent(&with_real_password).ok(), "1");

    let line = |password: &str, binding: &str| {
        format!(
            "DATABASE_URL=\"postgres://app:{password}@localhost:{port}/shop?sslmode=require&channel_binding={binding}\"\n"
        )
    };
    rig.write("home/project/.env", line(&password, "require"));
    let imported = rig.sh("garita $KEY import --yes .env");
    assert_has(imported.ok(), &["DATABASE_URL is now the credential shop"]);
    assert!(!imported.stderr.contains("role"), "{}", imported.stderr);
    let placeholder = text(&rig.rows("garita list --json")[0]["placeholder"]).to_owned();
    assert_eq!(rig.read("home/project/.env"), line(&placeholder, "prefer"));
    let both_urls = format!("{PSQL} $DATABASE_URL {PROBE}; . ./.env; {PSQL} \"$DATABASE_URL\" {PROBE}");
    assert_eq!(rig.agent(&both_urls).words(), ["3", "f", "3", "f"]);
    assert_has(rig.agent(&with_real_password).failed(), &["The password is no placeholder"]);

    // The server normalizes this password, so Garita must too.
    server.sql("ALTER ROLE postgres PASSWORD 'contraseña\u{a0}ﬁna'");
    let add = format!("garita $KEY add root --postgres postgres://postgres@127.0.0.1:{port}/shop");
    assert_has(rig.shell(&add).input("postgres").failed(), &["turns up in ordinary results"]);
    let with_password = rig.sh("garita $KEY add root --postgres postgres://u:hunter22@db.example/shop");
    assert!(with_password.failed().contains("leave the password out") && !with_password.stderr.contains("hunter22"));
    let added = rig.shell(&add).input("contraseña\u{a0}ﬁna");
    assert_has(added.ok(), &["$ROOT_DATABASE_URL"]);
    assert_has(&added.stderr, &["The role postgres is a superuser."]);
    assert_has(&rig.shell("garita $KEY secret set root").input("a wrong one").stderr, &["authentication failed"]);
}

#[test]
fn a_test_database_with_the_same_role_is_a_credential_of_its_own_and_is_emptied_with_no_card() {
    let rig = Rig::new("");
    let server = Postgres::start(&rig);
    server.sql("ALTER DATABASE shop OWNER TO app; CREATE DATABASE shop_test OWNER app");
    let url = format!("postgres://app:{}@localhost:{}", SECRET.replace('/', "%2F").replace('+', "%2B"), server.port);
    rig.write("home/project/.env", format!("DATABASE_URL={url}/shop\nTEST_DATABASE_URL={url}/shop_test\n"));
    let terminal = Terminal::open(&rig);
    // The second time finds both stored, though they have one password.
    for (line, questions) in [
        (
            "garita $KEY setup",
            &[
                ("Store DATABASE_URL", "y"),
                ("Store TEST_", "y"),
                ("Is shop_test only for tests", "y"),
                ("Change .env", "n"),
            ][..],
        ),
        ("clear; garita $KEY setup", &[("Change .env", "y")]),
    ] {
        terminal.type_line(line);
        for (question, answer) in questions {
            terminal.shows(question);
            terminal.type_line(answer);
        }
        terminal.shows("To start an agent");
        terminal.type_line("clear; echo cleared-$((1))");
        terminal.shows("cleared-1");
    }
    assert_eq!(rig.rows("garita list --json").iter().filter(|row| text(&row["name"]).contains("shop")).count(), 2);

    let suite = format!("{PSQL} $TEST_DATABASE_URL -c 'CREATE TABLE t ()' -c 'TRUNCATE t' -c 'DROP TABLE t'");
    rig.agent(&format!("set -e; {suite}; . ./.env; {suite}")).ok();
    assert!(rig.cards_raised().is_empty());
    for (variable, sql) in [("DATABASE_URL", "TRUNCATE orders"), ("TEST_DATABASE_URL", "DROP DATABASE shop")] {
        let job = rig.start_agent(&format!("{PSQL} ${variable} -c '{sql}'"));
        assert_has(text(&rig.deny()["action"]), &[sql]);
        job.finish().failed();
    }
    assert_eq!(server.sql("SELECT count(*) FROM orders"), "3");
}

#[test]
fn pg_isready_needs_no_card_and_says_what_it_says_outside() {
    let rig = Rig::new("");
    let server = Postgres::start(&rig);
    let port = server.port;
    rig.shell(&format!("garita $KEY add shop --postgres postgres://app@127.0.0.1:{port}/shop")).input(SECRET).ok();
    let by_port = format!("pg_isready -q -t 60 -h localhost -p {port}; echo $?");
    let by_url = "pg_isready -q -t 60 -d $DATABASE_URL; echo $?";
    let assert_all_say = |status: &str| {
        assert_eq!(rig.sh(&by_port).ok(), status);
        assert_eq!(rig.agent(&format!("{by_port}; {by_url}")).words(), [status; 2]);
        assert_eq!(rig.session("$KEY --unconfined", by_url).finish().ok(), status);
    };
    assert_all_say("0");
    drop(server);
    assert_all_say("2");
    assert_eq!(rig.cards_raised().len(), 0);
}

#[test]
fn one_card_opens_a_local_servers_other_databases_and_never_the_stored_one() {
    let rig = Rig::new("");
    let server = Postgres::start(&rig);
    let port = server.port;
    server.sql("CREATE ROLE tester LOGIN PASSWORD 'test'; CREATE DATABASE shop_test OWNER tester");
    rig.shell(&format!("garita $KEY add shop --postgres postgres://app@127.0.0.1:{port}/shop")).input(SECRET).ok();
    let query = |login: &str, database: &str| {
        format!("{PSQL} postgres://{login}@localhost:{port}/{database} -c 'SELECT user' 2>&1 | head -1")
    };
    let denied = rig.start_agent(&query("tester:test", "shop_test"));
    rig.deny();
    assert_has(denied.finish().ok(), &["garita: denied"]);

    let mut agent = rig.start_agent(SHELL);
    agent.send(&(query("tester:test", "shop_test") + "\n"));
    assert_has(text(&rig.approve()["detail"]), &["tester", "shop_test"]);
    assert_eq!(agent.line(), "tester");
    assert_eq!(agent.ask(&query("tester:test", "postgres")), "tester");
    assert_has(agent.ask(&query("tester:wrong", "shop_test")), &["password authentication failed"]);
    assert_has(agent.ask(&query("tester:test", "shop")), &["garita: policy"]);
    assert_has(agent.ask(&query("app:guess", "shop_test")), &["garita: policy"]);
    assert_eq!(rig.cards_raised().len(), 2);

    let url = format!("postgres://tester:test@localhost:{port}/shop_test");
    agent.send(&format!("{PSQL} {url} -c 'SELECT 1' -c 'SELECT pg_sleep(600)' 2>/dev/null; echo cut\n"));
    assert_eq!(agent.line(), "1");
    rig.sh(&format!("garita revoke {}", text(&rig.rows("garita grants --json")[0]["id"]))).ok();
    assert_eq!(agent.line(), "cut");

    rig.apply(&format!(
        "credentials: {{shop: {{postgres: 'app@127.0.0.1:{port}/shop'}}}}\nhosts: {{allow: ['127.0.0.1:{port}']}}"
    ));
    assert_eq!(rig.agent(&query("tester:test", "shop_test")).ok(), "tester");
    assert_has(rig.agent(&query("tester:test", "shop")).ok(), &["garita: policy"]);
}

#[test]
fn setup_and_the_page_add_a_database_and_name_what_its_role_can_do() {
    let rig = Rig::new("");
    let server = Postgres::start(&rig);
    let port = server.port;
    server.sql(
        "CREATE ROLE admin LOGIN PASSWORD 'Zq81hT5vLw0Kd93m' IN ROLE pg_signal_backend; ALTER ROLE app CREATEROLE",
    );
    rig.write("home/project/.env", format!("DATABASE_URL=postgres://admin:Zq81hT5vLw0Kd93m@localhost:{port}/shop\n"));
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY setup");
    terminal.shows(&format!("Store DATABASE_URL, for admin@localhost:{port}/shop?"));
    terminal.type_line("y");
    assert_has(terminal.shows("Change .env?"), &["The role admin is a member of pg_signal_backend."]);
    terminal.type_line("y");
    wait_until("the file has the placeholder", || !rig.read("home/project/.env").contains("Zq81"));
    assert_eq!(rig.agent(&format!(". ./.env; {PSQL} $DATABASE_URL -c 'SELECT user'")).ok(), "admin");

    let mut browser = Browser::signed_in(&rig);
    browser.run(&format!(
        "await press('4'); await click('Add a credential');
         await page.getByLabel('Service').selectOption('A Postgres database'); await fill('Name', 'second');
         await fill('Database', 'postgres://app@127.0.0.1:{port}/shop'); await fill('Secret', '{SECRET}')"
    ));
    browser.prove("Add");
    browser.run("await sees('The role app can create roles.')");
    assert_eq!(rig.agent(&format!("{PSQL} $SECOND_DATABASE_URL -c 'SELECT user'")).ok(), "app");
}
