use garita_policy::SqlConcern;

use super::{Handling, first_statement, has_statement};

/// How the statement is run, its operations, and its concern.
fn described(sql: &str) -> String {
    let (statement, _) = first_statement(sql);
    let handling = match statement.handling {
        Handling::Read => "read",
        Handling::Write => "write",
        Handling::Cursor | Handling::HeldCursor(_) => "cursor",
        Handling::Refused(_) => return "refused".into(),
        _ => "session",
    };
    let concern = match statement.effect.concern {
        None => "",
        Some(SqlConcern::Drastic(_)) => " (drastic)",
        Some(SqlConcern::Irreversible(_)) => return "irreversible".into(),
        Some(SqlConcern::NotUnderstood(_)) => return "not understood".into(),
        Some(SqlConcern::ChangesRole) => return "role".into(),
    };
    let operations: Vec<String> = statement.effect.operations.iter().map(ToString::to_string).collect();
    format!("{handling}: {}{concern}", operations.join(", "))
}

fn check(cases: &[(&str, &str)]) {
    let wrong: Vec<String> = cases
        .iter()
        .filter(|(sql, expected)| described(sql) != *expected)
        .map(|(sql, _)| format!("{sql} => {}", described(sql)))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_table_that_a_query_reads_is_found() {
    check(&[
        ("select extract(year from now()), a is distinct from b", "read: SELECT"),
        (
            "SELECT * FROM a, S.\"B\" x JOIN (c JOIN d USING (i)) ON x = ANY(ARRAY[1, e])",
            "read: SELECT a, SELECT s.B, SELECT c, SELECT d",
        ),
        ("select (table a), 1 from f(1), lateral (select from only b) q order by x, y", "read: SELECT a, SELECT b"),
        ("select 1 distinct from a", "read: SELECT a"),
        ("select 1 as is, 2 as as from a", "read: SELECT a"),
        ("select 1 table from a where t.update = 1", "read: SELECT a"),
        ("select * from a values (x), b", "read: SELECT a, SELECT b"),
        ("select * from f() with ordinality as materialized (x) join b on y", "read: SELECT b"),
        ("(select 1) union (with x as (table a) table x) order by 1", "read: SELECT a, SELECT x"),
        ("select delete from a", "read: SELECT a"),
        ("copy a (x) to stdout", "read: SELECT a"),
        ("explain (costs off) delete from a", "read: SELECT, SELECT a"),
        ("declare c cursor for select * from a", "cursor: SELECT a"),
    ]);
}

#[test]
fn every_change_is_found_and_the_drastic_ones_are_marked() {
    check(&[
        (
            "insert into a select * from b on conflict (i) do update set x = 1, y = 2",
            "write: INSERT a, SELECT b, UPDATE a",
        ),
        ("with d as (delete from a returning *) select 1 where x", "write: DELETE a (drastic)"),
        ("with update as (select 1) update a set x = (select 1 from b where y)", "write: UPDATE a, SELECT b (drastic)"),
        ("delete from a using b, c where a.i = b.i", "write: DELETE a, SELECT b, SELECT c"),
        ("delete from a where 1 = 1 returning x", "write: DELETE a (drastic)"),
        ("merge into a using b on x when matched then delete", "write: SELECT a, SELECT b, DELETE a"),
        ("merge into a using b on true when matched then delete", "write: SELECT a, SELECT b, DELETE a (drastic)"),
        (
            "merge into a using b on x when not matched by source then delete",
            "write: SELECT a, SELECT b, DELETE a (drastic)",
        ),
        ("delete from a where true::bool and abs(1) = cast('1' as int)", "write: DELETE a (drastic)"),
        ("delete from a where lower(x) = 'y'", "write: DELETE a"),
        (
            "with recursive t (update) as (table b) cycle update set x using y delete from a where z",
            "write: SELECT b, DELETE a",
        ),
        ("alter table a alter x type int using null", "write: ALTER TABLE a (drastic)"),
        ("alter table a alter column x type int using x::int, alter y set not null", "write: ALTER TABLE a"),
        ("alter table a attach partition b default", "write: ALTER TABLE a, ALTER TABLE b"),
        ("alter table a add x int, inherit b", "write: ALTER TABLE a, ALTER TABLE b"),
        ("alter table s.a set schema t", "write: ALTER TABLE s.a, CREATE TABLE t.a"),
        ("alter table s.a rename to b", "write: ALTER TABLE s.a, ALTER TABLE s.b"),
        ("create table a () inherits (b, c)", "write: CREATE TABLE a, ALTER TABLE b, ALTER TABLE c"),
        ("create table a partition of b default", "write: CREATE TABLE a, ALTER TABLE b"),
        ("create sequence a owned by s.b.id", "write: CREATE SEQUENCE a, ALTER TABLE s.b"),
        ("create table a (id int default nextval('s'))", "write: CREATE TABLE a"),
        ("insert into a select nextval('s')", "write: INSERT a, CALL nextval"),
        ("select * into a from b", "write: CREATE TABLE a, SELECT b"),
        ("select * from a for no key update", "write: SELECT a, LOCK a"),
        ("explain (\"analyze\") update a set x = 1 where y", "write: UPDATE a"),
        ("copy (delete from a returning *) to stdout", "write: DELETE a (drastic)"),
        ("create unique index on only a (x)", "write: CREATE INDEX on a"),
        (
            "create table a as with d as (delete from b returning 1) select 1",
            "write: CREATE TABLE a, DELETE b (drastic)",
        ),
        ("alter table a alter x drop default, drop constraint c", "write: ALTER TABLE a"),
        ("alter table a add y int, drop identity", "write: ALTER TABLE a, DROP COLUMN identity of a (drastic)"),
        ("drop trigger if exists t on s.a", "write: DROP TRIGGER t of s.a (drastic)"),
        ("drop table if exists a, b cascade", "write: DROP TABLE a, DROP TABLE b (drastic)"),
        ("truncate a", "write: TRUNCATE a (drastic)"),
        ("select nextval('s')", "write: SELECT, CALL nextval"),
        ("/* garita: write */ select f()", "write: SELECT"),
    ]);
}

#[test]
fn no_name_in_a_with_list_hides_the_verb() {
    let words = "values update delete insert merge recursive materialized search cycle set first matched rows source";
    for name in words.split(' ') {
        for head in [name.to_owned(), format!("{name} ({name})"), format!("recursive x as (select), {name} (x)")] {
            let sql = format!("with {head} as (insert into a values (1) returning 1) delete from b");
            assert_eq!(described(&sql), "write: INSERT a, DELETE b (drastic)", "{sql}");
        }
    }
    assert_eq!(described("with x as (select 1) unknown delete from b"), "not understood");
}

#[test]
fn what_a_rollback_does_not_undo_is_found_however_it_is_spelled() {
    check(&[
        ("select PG_CATALOG.\"pg_terminate_backend\" /* x */ (1)", "irreversible"),
        ("select p.pg_terminate_backend from unnest(array[1]) p", "irreversible"),
        ("select '\\', pg_read_file('x') --'", "irreversible"),
        ("select e'a'\n'\\'', pg_read_file('x') --'", "irreversible"),
        ("select 1 --\r, pg_read_file('x')", "irreversible"),
        ("select a$$, pg_read_file('x'), b$$", "irreversible"),
        ("select $a$ pg_read_file('x') $$ $a$ /* /* */ pg_read_file('x') */", "read: SELECT"),
        ("copy a to program 'x'", "irreversible"),
        ("select U&\"pg\\005fread_file\"('x')", "not understood"),
        ("select set_config('transaction_read_only', null, false), f()", "not understood"),
        ("select query_to_xml('x', true, true, '')", "not understood"),
        ("create table a as execute p", "not understood"),
        ("commit prepared 'x'", "not understood"),
        (&"(".repeat(100_000), "not understood"),
    ]);
}

#[test]
fn roles_and_settings_are_told_apart() {
    check(&[
        ("alter user mapping password 'x'", "role"),
        ("grant admin to app", "role"),
        ("do $$ begin ALTER  ROLE app PASSWORD 'x'; end $$", "role"),
        ("do $$ begin execute 'create\nuser x'; end $$", "role"),
        ("do $$ begin -- create user profile\nraise 'cannot drop user'; end $$", "not understood"),
        ("update pg_catalog.pg_authid set rolsuper = true where true", "role"),
        ("grant select on a to app", "write: GRANT a"),
        ("set local \"ROLE\" = admin", "write: SET ROLE"),
        ("set standard_conforming_strings = on", "session: SET"),
        ("set standard_conforming_strings to off", "refused"),
        ("set names 'Shift-JIS'", "refused"),
        ("select set_config('client_encoding', $1, false)", "refused"),
        ("select set_config('app.id', $1::text, true) as x", "session: SET"),
    ]);
    let (statement, _) = first_statement("select pg_advisory_xact_lock(hashtext('a'))");
    assert_eq!(&*statement.text, "select pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('a'))");
}

#[test]
fn a_statement_ends_at_the_semicolon_where_the_server_ends_it() {
    for first in [
        ";; select ';', \";\" /* ; */;",
        "create rule r as on insert to a do (notify x; notify y);",
        "create function f() returns int begin atomic select case when x then 1 end; select 2; end;",
    ] {
        assert_eq!(first_statement(&format!("{first} commit")).1, first.len(), "{first}");
    }
    assert!(!has_statement(" ; -- select"));
}
