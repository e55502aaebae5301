//! Real Postgres clients, each run with Garita and without it on two copies of one database.

use crate::rig::postgres::{PSQL, Postgres};
use crate::rig::*;

const TOUR: &str = "psql -X -f postgres_tour.sql $DATABASE_URL 2>&1";
const PYTHON: &str = "python postgres_drivers.py";
const NODE: &str = "NODE_PATH=/opt/garita-test-tools/node_modules node postgres_driver.cjs";
/// Each dump has a random key of its own.
const DUMP: &str = "set -o pipefail; pg_dump $DATABASE_URL | grep -v 'restrict '";

fn with_twin(rig: &Rig) -> Postgres<'_> {
    let server = Postgres::start(rig);
    server.run_as_owner("postgres", "CREATE DATABASE twin TEMPLATE shop OWNER app");
    for client in ["postgres_tour.sql", "postgres_drivers.py", "postgres_driver.cjs"] {
        rig.add_client(client);
    }
    server
}

#[track_caller]
fn assert_same(rig: &Rig, server: &Postgres, script: &str) {
    let (inside, _) = rig.approve_all(rig.start_agent(script));
    let outside = server.outside("twin", script);
    assert!(inside.ok() == outside.ok(), "{script}\ninside:\n{}\noutside:\n{}", inside.stdout, outside.stdout);
}

#[test]
fn psql_the_drivers_and_pg_dump_get_what_they_get_without_garita() {
    let rig = Rig::idle();
    let server = with_twin(&rig);
    server.apply_policy(", approve: session");
    assert_same(&rig, &server, TOUR);
    assert_same(&rig, &server, &format!("{PYTHON} transactions pipelines sessions asynchronous migration"));
    assert_same(&rig, &server, NODE);
    assert_eq!(rig.cards_raised().len(), 1, "only the DO block asks");

    server.apply_policy("");
    assert_same(&rig, &server, DUMP);
    rig.agent("pg_dump -Fd -j2 -f dump $DATABASE_URL").ok();
    assert_eq!(rig.cards_raised().len(), 1, "a dump only reads");
}

#[test]
fn the_same_holds_behind_pgbouncer() {
    let rig = Rig::idle();
    let server = with_twin(&rig);
    let (_pgbouncer, port) = server.behind_pgbouncer();
    server.apply_policy_at(port, ", approve: session");
    assert_same(&rig, &server, TOUR);
    assert_same(&rig, &server, &format!("{PYTHON} transactions pipelines asynchronous migration"));
    assert_same(&rig, &server, NODE);
    assert_same(&rig, &server, DUMP);
}

#[test]
fn a_migration_of_forty_statements_takes_one_card() {
    let rig = Rig::idle();
    let server = with_twin(&rig);
    server.apply_policy("");
    let mut agent = rig.start_agent(SHELL);
    agent.send(&format!("{PYTHON} migration\n"));
    let card = rig.card();
    assert_has(text(&card["effect"]), &["CREATE TABLE public.alembic_version"]);
    rig.sh(&format!("garita $KEY approve {} --for 15m --all", text(&card["id"]))).ok();
    assert_eq!(agent.line(), "1 new ['part_3_label']");
    assert_eq!(rig.cards_raised().len(), 1);

    let temporary = "CREATE TEMP TABLE orders (a int, b int)";
    let harmless = "UPDATE orders SET a = 1; ALTER TABLE orders DROP b; TRUNCATE orders; DROP TABLE orders; SELECT 1";
    assert_eq!(agent.ask(&format!("{PSQL} $DATABASE_URL -c '{temporary}; {harmless}'")), "1");

    for (drastic, title) in [
        ("DROP TABLE part_1", "DROP TABLE public.part_1"),
        ("UPDATE orders SET item = 1", "UPDATE public.orders"),
        ("ALTER TABLE part_1 DROP COLUMN IF EXISTS label", "DROP COLUMN label of public.part_1"),
        (&format!("{temporary}; DROP TABLE orders, events"), "DROP TABLE public.events"),
        (
            &format!("{temporary} ON COMMIT DROP;UPDATE orders SET a = 1' -c 'UPDATE orders SET a = 1"),
            "UPDATE public.orders",
        ),
        (&format!("{temporary}; DROP TABLE orders CASCADE"), "DROP TABLE pg_temp.orders"),
        (&format!("{temporary}; SET search_path = public, pg_temp; TRUNCATE orders"), "TRUNCATE public.orders"),
    ] {
        agent.send(&format!("{PSQL} $DATABASE_URL -c '{drastic}' 2>&1 | head -1\n"));
        assert_has(text(&rig.deny()["effect"]), &["DRASTIC", title]);
        assert_has(agent.line(), &["ERROR:  garita: denied"]);
    }
}

#[test]
fn large_results_stream_and_a_bad_message_harms_no_other_connection() {
    let rig = Rig::idle();
    let server = Postgres::start(&rig);
    server.apply_policy("");
    rig.add_client("postgres_wire.py");
    let codes = [
        "['08P01', 'closed']",
        "['08P01', 'closed']",
        "['54000', 'closed']",
        "['08P01', 'closed']",
        "['08P01']",
        "['42601']",
        "['42501', 'closed']",
        "['42501', 'closed']",
        "['42501', 'closed']",
        "['unharmed']",
    ];
    assert_eq!(rig.agent("python postgres_wire.py malformed").ok(), codes.join("\n"));
    assert_eq!(rig.agent("python postgres_wire.py batches").ok(), "['6', '22012', '3', '2', '7', '8']");

    let before = peak_megabytes(&rig);
    let rows = "COPY (SELECT repeat('x', 40000000) UNION ALL SELECT repeat('y', 999) FROM generate_series(1, 40000))";
    let copied = rig.agent(&format!("PGSSLMODE=disable {PSQL} $DATABASE_URL -c \"{rows} TO STDOUT\" | wc -c"));
    assert_eq!(copied.ok(), "80000001");
    assert!(peak_megabytes(&rig) < before + 16);
}
