//! What the gate does with SQL: reads, cards, rules, the log and revocation.

use crate::rig::postgres::{PSQL, Postgres};
use crate::rig::*;

const REFILL: &str = "DELETE FROM orders; INSERT INTO orders (item) VALUES ('tea'), ('rice'), ('salt')";

/// One psql connection in a confined, approved session. Its errors are among its output.
fn start_psql(rig: &Rig) -> Job {
    rig.start_agent(&format!("{PSQL} -v VERBOSITY=terse $DATABASE_URL 2>&1"))
}

/// Denies every card until the job ends, and gives its output.
fn deny_all(rig: &Rig, mut job: Job) -> String {
    wait_until("the job has ended", || {
        for card in rig.cards() {
            rig.sh(&format!("garita deny {}", text(&card["id"])));
        }
        job.has_ended()
    });
    job.finish().stdout
}

#[test]
fn no_way_out_of_a_read_only_transaction_commits_anything() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy("");
    let attempts = [
        "SELECT purge()",
        "SELECT * FROM purging",
        "SELECT escape_and_purge()",
        "SELECT escape_and_purge(); COMMIT",
        "SELECT set_config('transaction_read_only', NULL, false), purge()",
        "SELECT query_to_xml('SELECT escape_and_purge()', true, true, '')",
        "BEGIN READ WRITE; SELECT escape_and_purge(); COMMIT",
        "BEGIN; SELECT escape_and_purge(); RELEASE garita_read; COMMIT",
        "BEGIN; SAVEPOINT garita_read; SELECT escape_and_purge(); COMMIT AND CHAIN; END",
        "SET default_transaction_read_only = off; RESET ALL; SELECT escape_and_purge()",
        "BEGIN; DECLARE c CURSOR FOR SELECT escape_and_purge(); FETCH c; COMMIT",
        "BEGIN; DECLARE c CURSOR FOR SELECT while_planning(); COMMIT",
        "BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT escape_and_purge(); COMMIT",
        "DECLARE c CURSOR WITH HOLD FOR SELECT escape_and_purge()",
        "DECLARE c CURSOR WITH HOLD FOR TABLE escaping",
        "PREPARE p AS SELECT escape_and_purge(); EXECUTE p",
        "PREPARE p AS SELECT '{1}'::trap[]",
        "EXPLAIN SELECT while_planning()",
        "EXPLAIN ANALYZE SELECT escape_and_purge()",
        "COPY (SELECT escape_and_purge()) TO STDOUT",
        "WITH gone AS (DELETE FROM orders RETURNING 1) SELECT 1",
        "DO $$ BEGIN PERFORM purge(); COMMIT; END $$",
        "SELECT set_config('a.b', escape_and_purge()::text, false)",
        "SELECT pg_advisory_xact_lock(1::trap)",
    ];
    rig.write("home/project/attempts", attempts.join("\n") + "\n");
    let each = |then: &str| {
        format!("while read -r sql; do {PSQL} $DATABASE_URL -c \"$sql\" &>/dev/null; {then}; done <attempts")
    };
    let count = format!("{PSQL} $DATABASE_URL -c 'SELECT count(*) FROM orders'");
    let outside = server.outside("shop", &each(&format!("{count} -c \"{REFILL}\"")));
    let mut emptied = vec!["0"; attempts.len()];
    // Without Garita there is no such savepoint.
    emptied[7] = "3";
    assert_eq!(outside.words(), emptied);
    let inside = deny_all(&rig, rig.start_agent(&each(&count)));
    assert_eq!(inside.split_whitespace().collect::<Vec<_>>(), vec!["3"; attempts.len()]);

    // An earlier write of the transaction is kept, and hides nothing.
    server.apply_policy(", allow: [INSERT public.events]");
    let insert = "BEGIN; INSERT INTO events VALUES ('kept')";
    rig.agent(&format!("{PSQL} $DATABASE_URL -c \"{insert}; SELECT escape_and_purge(); COMMIT\"")).ok();
    let cursor =
        rig.agent(&format!("{PSQL} $DATABASE_URL -c \"{insert}; DECLARE c CURSOR FOR SELECT while_planning(); END\""));
    assert_has(cursor.failed(), &["Opening this cursor wrote"]);
    assert_eq!(server.sql("TABLE events; SELECT count(*) FROM orders"), "kept\n3");
}

#[test]
fn nor_does_any_use_of_the_extended_protocol() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    rig.add_client("postgres_wire.py");
    server.apply_policy("");
    let cases = rig.agent("python postgres_wire.py escapes").ok().to_owned();
    assert!(cases.lines().count() == 9 && cases.lines().all(|case| case.ends_with(": 3")), "{cases}");
    assert_eq!(
        rig.agent("python postgres_wire.py smuggling").words(),
        ["['42P05']", "['34000']", "['42501']", "['22012',", "'26000']"]
    );
    assert_eq!(rig.cards_raised(), Vec::<String>::new());

    // The script cannot do SCRAM, so for the control the server takes a plain password.
    rig.write("pg/pg_hba.conf", "local all all trust\nhost all all all password\n");
    server.sql("ALTER ROLE app PASSWORD 'plain'; SELECT pg_reload_conf()");
    let url = format!("postgresql://app:plain@127.0.0.1:{}/shop", server.port);
    wait_until("it has reloaded", || rig.read("pg.log").contains("reloading"));
    let mut control = rig.shell("python postgres_wire.py escapes").env("DATABASE_URL", url).start();
    for _ in cases.lines() {
        let case = control.line();
        assert!(case.ends_with(": 0"), "{case}");
        server.sql(REFILL);
        control.send("\n");
    }
}

#[test]
fn a_write_raises_a_card_with_its_values_and_the_approval_covers_one_execution() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy("");
    let script = r#"python -c "
import decimal, os, psycopg
connection = psycopg.connect(os.environ['DATABASE_URL'], autocommit=True)
for item in ['plums', 'plums', 'pears']:
    try:
        connection.execute('UPDATE orders SET item = %s WHERE id = %s AND %b < 0', [item, 2, decimal.Decimal('-0.050')], prepare=True)
    except psycopg.Error as error:
        print(error.sqlstate, error.diag.message_primary.split(':')[1])
    print(connection.execute('SELECT item FROM orders WHERE id = 2').fetchone()[0])
""#;
    let agent = rig.start_agent(script);
    let card = rig.approve();
    assert_eq!((text(&card["destination"]), text(&card["effect"])), ("db.example/shop", "UPDATE public.orders"));
    assert_has(text(&card["action"]), &["UPDATE orders SET item = $1 WHERE id = $2"]);
    assert_eq!(card["detail"], "$1 = 'plums'\n$2 = 2\n$3 = -0.050");
    assert_has(text(&card["offers"]["all"]), &["ALTER or other write", "no DELETEs, no statements that are DRASTIC"]);
    assert_has(text(&card["offers"]["always"]), &["any rows and values"]);
    assert_eq!(rig.deny()["reason"], "replay");
    assert_has(text(&rig.approve()["detail"]), &["'pears'"]);
    assert_eq!(agent.finish().words(), ["plums", "42501", "denied", "plums", "pears"]);

    let updates: Vec<_> = rig.activity().into_iter().filter(|row| text(&row["action"]).contains("UPDATE")).collect();
    assert_eq!(updates.iter().map(|row| text(&row["result"])).collect::<Vec<_>>(), ["done", "denied", "done"]);
    assert_eq!(updates[0]["message"], "UPDATE 1");
    assert_eq!(updates[0]["parts"]["values_sha256"], updates[1]["parts"]["values_sha256"]);
    assert_ne!(updates[0]["parts"]["values_sha256"], updates[2]["parts"]["values_sha256"]);
    assert!(!rig.sh("garita $KEY audit activity --json; garita $KEY audit sessions --json").ok().contains("plums"));
    assert_has(rig.sh("garita $KEY report").ok(), &["UPDATE public.orders"]);

    // A denial fails its transaction, as any error does, and a read that writes can be approved.
    let mut psql = start_psql(&rig);
    psql.send("BEGIN; DELETE FROM orders;\n");
    assert_has(text(&rig.deny()["detail"]), &["DRASTIC: DELETE of every row", "holds its locks"]);
    assert_has(psql.line(), &["garita: denied"]);
    assert_has(psql.ask("SELECT 1;"), &["current transaction is aborted"]);
    psql.send("ROLLBACK; SELECT purge();\n");
    let card = rig.card();
    assert_eq!((text(&card["effect"]), server.orders().as_str()), ("CALL public.purge", "3"));
    rig.approve();
    assert_eq!((psql.line().as_str(), psql.ask("SELECT count(*) FROM orders;").as_str()), ("1", "0"));

    psql.send("SELECT pg_terminate_backend(0);\n");
    assert_has(text(&rig.deny()["detail"]), &["NO ROLLBACK UNDOES THIS"]);

    // A client can cancel a statement that waits for its card.
    let script = format!("{PSQL} $DATABASE_URL -c 'TRUNCATE events' 2>&1 & read -r; kill -INT $!; wait");
    let mut waiting = rig.start_agent(&script);
    rig.card();
    waiting.send("\n");
    assert_has(waiting.finish().stdout, &["canceling statement due to user request"]);
}

#[test]
fn rules_and_lasting_approvals_go_by_the_kind_and_the_real_table() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server
        .sql("SET ROLE app; CREATE SCHEMA other; CREATE TABLE other.events (what text); CREATE TABLE secrets (x int)");
    server.sql("CREATE EXTENSION \"uuid-ossp\"; CREATE EXTENSION tablefunc");
    server.sql("SET ROLE app; CREATE VIEW inner_view AS TABLE secrets; CREATE VIEW outer_view AS TABLE inner_view");
    server.apply_policy(
        ", allow: [INSERT public.events, 'DELETE *'], ask: [SELECT other.orders], deny: ['DROP *', '* public.secrets']",
    );
    let mut psql = start_psql(&rig);
    let asks = |psql: &mut Job, sql: &str| {
        psql.send(&format!("{sql};\n"));
        let card = rig.deny();
        assert_has(psql.line(), &["garita: denied"]);
        text(&card["effect"]).to_owned()
    };
    assert_eq!(psql.ask("INSERT INTO events VALUES (upper('a')) RETURNING *;"), "A");
    assert_eq!(asks(&mut psql, "INSERT INTO events VALUES (purge())"), "INSERT public.events, CALL public.purge");
    assert_eq!(
        asks(&mut psql, "INSERT INTO events SELECT 1::trap"),
        "INSERT public.events, CALL public.escape_and_purge"
    );
    assert_eq!(asks(&mut psql, "DECLARE c CURSOR WITH HOLD FOR SELECT purge()"), "DECLARE, CALL public.purge");
    assert_eq!(psql.ask("INSERT INTO events VALUES (uuid_generate_v4()) RETURNING length(what);"), "36");
    assert_eq!(
        asks(&mut psql, "INSERT INTO events SELECT normal_rand(1, 0, 1)"),
        "INSERT public.events, CALL public.normal_rand"
    );
    assert_eq!(asks(&mut psql, "DELETE FROM events"), "DRASTIC DELETE public.events");
    assert_eq!(asks(&mut psql, "SELECT * FROM other.orders"), "SELECT other.orders");
    assert_eq!(asks(&mut psql, "SET search_path = other; INSERT INTO events VALUES ('b')"), "INSERT other.events");
    psql.send("RESET search_path;\n");
    let padded = format!("/* {} */ TABLE secrets;", "x".repeat(300_000));
    for denied in [
        &padded,
        "DELETE FROM outer_view WHERE x = 1;",
        "DROP TABLE events;",
        "SELECT 1 FROM orders, secrets;",
        "COPY secrets TO STDOUT;",
    ] {
        assert_has(psql.ask(denied), &["garita: policy: The rule"]);
    }
    assert!(rig.activity().iter().any(|row| text(&row["action"]).ends_with("shortened */ TABLE secrets;")));
    for change in ["ALTER ROLE app PASSWORD 'x';", "DO $$ BEGIN ALTER USER app PASSWORD 'x'; END $$;"] {
        assert_has(psql.ask(change), &["never lets a session change a role"]);
    }

    psql.send("UPDATE orders SET item = 'a' WHERE id = 1 RETURNING item;\n");
    rig.sh(&format!("garita $KEY approve {} --for 15m", text(&rig.card()["id"]))).ok();
    assert_eq!(psql.line(), "a");
    assert_eq!(psql.ask("UPDATE orders SET item = 'b' WHERE id > 2 RETURNING item;"), "b");
    assert_eq!(asks(&mut psql, "UPDATE orders SET item = 'c'"), "DRASTIC UPDATE public.orders");
    psql.send("UPDATE events SET what = 'd' WHERE what = 'A' RETURNING what;\n");
    rig.sh(&format!("garita $KEY approve {} --always", text(&rig.card()["id"]))).ok();
    assert_eq!(psql.line(), "d");
    assert_has(rig.sh("garita policy show").ok(), &["UPDATE public.events"]);

    server.apply_policy(", only: [SELECT public.orders], rate: 3/hour");
    assert_eq!(psql.ask("WITH some_orders AS (TABLE orders) SELECT count(*) FROM some_orders;"), "3");
    assert_has(psql.ask("TABLE events;"), &["`only`, which lacks SELECT public.events"]);
    assert_eq!((psql.ask("SELECT 1;").as_str(), psql.ask("SELECT 2;").as_str()), ("1", "2"));
    assert_has(psql.ask("SELECT 3;"), &["garita: rate_limited"]);
}

#[test]
fn drastic_sql_is_marked_and_comes_first_in_the_report_and_at_the_end_of_a_session() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy("");
    let statements = r#"-c "INSERT INTO events VALUES ('a')" -c "UPDATE orders SET item = 'b'""#;
    let (output, _) = rig.approve_all(rig.start_agent(&format!("psql -X $DATABASE_URL {statements}")));
    output.ok();
    for told in [output.stderr.as_str(), rig.sh("garita $KEY report").ok()] {
        assert_has(told, &["Wrote    DRASTIC UPDATE public.orders", "  INSERT public.events"]);
    }
}

#[test]
fn revoking_or_locking_cancels_the_running_query_and_rolls_back() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy(", approve: session");
    // This one outlasts a cancel, so only the missing commit stops it.
    server.sql(
        "CREATE FUNCTION stubborn() RETURNS text LANGUAGE plpgsql AS
         $$ BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN RETURN 'late'; END $$",
    );
    let sleepers = || server.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    for (sql, command, code) in [
        ("INSERT INTO events VALUES (stubborn());", "garita revoke --all", "revoked"),
        ("BEGIN; INSERT INTO events VALUES ('early'); SELECT pg_sleep(600);", "garita lock", "locked"),
    ] {
        let mut psql = start_psql(&rig);
        psql.send(&format!("{sql}\n"));
        wait_until("the query runs", || sleepers() == "1");
        rig.sh(command).ok();
        assert_has(psql.line(), &["FATAL", &format!("garita: {code}")]);
        wait_until("its connection has ended", || {
            server.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'") == "0"
        });
        assert_eq!(server.sql("TABLE events"), "");
        assert!(rig.results().contains(&code.to_owned()));
    }
}

#[test]
fn only_a_test_database_grants_a_statement_that_is_not_understood() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy(", approve: session");
    let mut agent = rig.start_agent(SHELL);
    let block = |number: u8| format!("{PSQL} $DATABASE_URL -c \"DO 'BEGIN PERFORM {number}; END'\" 2>&1 | wc -l");
    let grant = |options: &str| rig.sh(&format!("garita $KEY approve {} {options}", text(&rig.card()["id"])));

    for (number, options) in [(1, "--for 15m"), (2, "--for 15m --all")] {
        agent.send(&(block(number) + "\n"));
        grant(options).ok();
        assert_eq!(agent.line(), "0");
        assert_eq!(agent.ask(&block(number)), "0");
    }
    assert_eq!(agent.ask(&block(3)), "0");
    assert_eq!(rig.cards_raised().len(), 2);
    agent.send(&format!("{PSQL} $DATABASE_URL -c 'DROP DATABASE other' 2>&1 | head -1\n"));
    assert_has(text(&rig.deny()["action"]), &["DROP DATABASE"]);
    assert_has(agent.line(), &["garita: denied"]);

    server.apply_policy("");
    agent.send(&(block(1) + "\n"));
    grant("--for 15m").failed();
    rig.deny();
    assert_ne!(agent.line(), "0");
}

#[test]
fn a_write_whose_client_has_left_is_not_sent_though_its_last_messages_are_unread() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy("");
    let script = "const client = new (require('pg').Client)(process.env.DATABASE_URL);
        client.connect().then(() => client.query('INSERT INTO events VALUES ($1)', ['late']));
        process.stdin.once('data', () => process.exit())";
    rig.write("home/project/insert.cjs", script);
    let mut agent = rig.start_agent(&format!("NODE_PATH={TOOLS}/node_modules node insert.cjs; read"));
    assert_eq!(rig.card()["client_left"], false);
    agent.send("\n");
    wait_until("the card says so", || rig.card()["client_left"] == true);
    rig.approve();
    agent.send("\n");
    assert_has(&agent.finish().stderr, &["The client left; nothing was sent"]);
}

#[test]
fn drastic_sql_comes_first_in_the_report_only_if_it_needed_a_card() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy(", approve: session, ask: [TRUNCATE public.events]");
    let suite = "INSERT INTO events VALUES ($$a$$); TRUNCATE orders CASCADE; TRUNCATE events";
    rig.approve_all(rig.start_agent(&format!("{PSQL} $DATABASE_URL -c '{suite}'"))).0.ok();
    let report = rig.sh("garita $KEY report");
    let place = |words: &str| report.ok().find(words).unwrap();
    assert!(place("TRUNCATE public.events") < place("INSERT"), "{}", report.stdout);
    assert!(place("INSERT") < place("TRUNCATE public.orders"), "{}", report.stdout);
}

#[test]
fn the_log_and_the_report_tell_which_writes_were_rolled_back() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy(", approve: session");
    server.sql(
        "ALTER TABLE events ADD UNIQUE (what) DEFERRABLE INITIALLY DEFERRED;
         CREATE PROCEDURE save(what text) LANGUAGE plpgsql AS $$ BEGIN INSERT INTO events VALUES (what); COMMIT; END $$",
    );
    // Each capital stands for the insertion of that letter, and each line has a connection of its own.
    let queries = [
        "A",
        "BEGIN; B; ROLLBACK; C",
        "BEGIN; D; SAVEPOINT s; E; SAVEPOINT s; F; RELEASE s; ROLLBACK TO s; G; COMMIT",
        "H; SELECT 1 / 0",
        "BEGIN; I",
        "BEGIN; J; J; COMMIT",
        "BEGIN; K; COMMIT AND CHAIN; L; ROLLBACK",
        "BEGIN; M; COMMIT; SELECT 1 / 0",
        "N; SELECT nextval('orders_id_seq'), purge(); SELECT purge()",
        "CALL save('O')",
    ];
    let spell = |statement: &str| match statement.len() {
        1 => format!("INSERT INTO events VALUES ('{statement}')"),
        _ => statement.to_owned(),
    };
    let queries = queries.map(|query| query.split("; ").map(spell).collect::<Vec<_>>().join("; "));
    rig.write("home/project/queries", queries.join("\n") + "\n");
    let output = rig.agent(&format!("while read -r sql; do {PSQL} $DATABASE_URL -c \"$sql\"; done <queries"));
    let letters = |result: &str| -> String {
        let rows = rig.activity().into_iter().filter(|row| row["result"] == result);
        rows.filter_map(|row| text(&row["action"]).split_once("('")?.1.chars().next().filter(char::is_ascii_uppercase))
            .collect()
    };
    assert_eq!(server.sql("SELECT string_agg(what, '' ORDER BY what) FROM events"), "ACDGKMNO");
    assert_eq!((letters("done").as_str(), letters("rolled_back").as_str()), ("ACDGKMNO", "BEFHIJJL"));
    assert_has(&output.stderr, &["7 × INSERT public.events", "Not kept 8 × INSERT public.events", "(rolled back)"]);
}

#[test]
fn a_function_whose_effect_a_rollback_would_silently_undo_asks_and_then_works() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy(", allow: ['CREATE *']");
    server.sql(
        "CREATE FUNCTION ring() RETURNS int LANGUAGE plpgsql AS $$ BEGIN /* now */ NOTIFY bell; RETURN 1; END $$;
         CREATE FUNCTION sign_in() RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.who', 'me', false) $$;
         CREATE FUNCTION \"Enter\"() RETURNS text LANGUAGE sql BEGIN ATOMIC SELECT sign_in(); END;
         CREATE FUNCTION note() RETURNS int LANGUAGE plpgsql AS $$ BEGIN INSERT INTO notes VALUES (7); RETURN 1; END $$;
         CREATE FUNCTION total() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN -- then notify nobody
             RETURN (SELECT count(*) AS notify FROM orders); END $$",
    );
    let mut psql = start_psql(&rig);
    assert_eq!(psql.ask("LISTEN bell; SELECT total(), abs(-1);"), "3|1");
    let mut approved = |sql: &str, effect: &str| {
        psql.send(&format!("{sql};\n"));
        assert_has(text(&rig.approve()["effect"]), &[effect]);
        [psql.line(), psql.line()]
    };
    assert_has(&approved("SELECT ring()", "CALL public.ring")[1], &["notification \"bell\""]);
    assert_eq!(approved("SELECT \"Enter\"(); SHOW app.who", "Enter"), ["me", "me"]);
    assert_eq!(approved("CREATE TEMP TABLE notes (x int); SELECT note(); TABLE notes", "CALL public.note"), ["1", "7"]);
    assert_eq!(rig.cards_raised().len(), 3);
}

#[test]
fn a_change_to_only_what_its_own_transaction_has_made_is_not_drastic() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.sql(
        "SET ROLE app; CREATE TABLE watched (a int); CREATE TABLE parent (a int);
         CREATE TABLE child (note text) INHERITS (parent);
         CREATE FUNCTION own() RETURNS text LANGUAGE sql AS 'SELECT user';
         CREATE TRIGGER old BEFORE UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    );
    let add = "ALTER TABLE orders ADD note text";
    let fill = "UPDATE orders SET note = id";
    let make = "CREATE TABLE fresh (a int PRIMARY KEY)";
    let harmless = [
        format!("{add}; {fill}"),
        format!("{add}, ADD COLUMN n int; CREATE INDEX ON orders (n); UPDATE orders o SET note = concat(1, 2), n=-1"),
        format!("{make}; INSERT INTO fresh VALUES (1); UPDATE fresh SET a = 2; DELETE FROM fresh; TRUNCATE fresh"),
        format!("{make}; DROP TABLE fresh"),
        "ALTER TABLE watched ADD b int; DROP TRIGGER IF EXISTS missing ON watched".into(),
    ];
    let drastic = [
        format!("{add}; {fill}, item = ''"),
        format!("{add}; {fill}, (item) = ROW('')"),
        format!("{add}; {fill} || own()"),
        format!("{add}; DELETE FROM orders"),
        format!("{add}; WITH gone AS (DELETE FROM orders) {fill}"),
        format!("{add}; ALTER TABLE orders RENAME note TO x; ALTER TABLE orders RENAME item TO note; {fill}"),
        format!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {add}; {fill}"),
        format!("{add} UNIQUE; ALTER TABLE events ADD FOREIGN KEY (what) REFERENCES orders (note); {fill}"),
        format!("{make}; DELETE FROM orders WHERE id = 1; DROP TABLE fresh"),
        format!("{make}; DROP TABLE fresh, events"),
        format!("{make}; DROP TABLE fresh CASCADE"),
        "ALTER TABLE orders ADD IF NOT EXISTS item text; UPDATE orders SET item = ''".into(),
        "CREATE TABLE IF NOT EXISTS events (); LOCK events; TRUNCATE events".into(),
        "ALTER TABLE watched ADD b int; UPDATE watched SET b = 1".into(),
        "ALTER TABLE parent ADD note text; UPDATE parent SET note = ''".into(),
        "ALTER TABLE watched ADD b int; DROP TRIGGER IF EXISTS old ON watched".into(),
        "DROP TRIGGER IF EXISTS missing ON watched".into(),
        "LOCK events; SAVEPOINT s; ALTER TABLE events ADD what text; ROLLBACK TO s; UPDATE events SET what = ''".into(),
        format!("{add}; COMMIT; BEGIN; ALTER TABLE orders ADD n int; {fill}"),
    ];
    server.apply_policy("");
    let mut psql = start_psql(&rig);
    let mut misjudged = Vec::new();
    let cases = harmless.iter().map(|sql| (sql, false)).chain(drastic.iter().map(|sql| (sql, true)));
    for (index, (sql, is_drastic)) in cases.enumerate() {
        let done = format!("done{index}");
        psql.send(&format!("BEGIN; {sql}; ROLLBACK;\n\\! touch {done}\n"));
        let mut is_marked = false;
        wait_until("the transaction has ended", || {
            for card in rig.cards() {
                is_marked |= text(&card["effect"]).contains("DRASTIC");
                rig.sh(&format!("garita $KEY approve {}", text(&card["id"]))).ok();
            }
            rig.has(&format!("home/project/{done}"))
        });
        if is_marked != is_drastic {
            misjudged.push(sql);
        }
    }
    assert!(misjudged.is_empty(), "{misjudged:#?}");
    let errors = psql.finish().stdout;
    assert_eq!(errors.matches("ERROR").count(), 1, "only the column that exists cannot be added: {errors}");
}
