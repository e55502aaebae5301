//! A real Postgres and a real PgBouncer, run by the test user on loopback.

use rustix::process::Signal;

use super::{Job, Output, Rig, Run, SECRET, free_port, wait_until};

/// psql with no decoration. It takes the URL next.
pub const PSQL: &str = "psql -XAtq";
/// Debian keeps the server's programs out of `PATH`.
const FIND_PROGRAMS: &str = "PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH";
const SCHEMA: &str = r#"
    CREATE TABLE orders (id serial PRIMARY KEY, item text);
    INSERT INTO orders (item) VALUES ('tea'), ('rice'), ('salt');
    CREATE TABLE events (what text);
    CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM orders; SELECT 1';
    -- Its source does not show the call, so it runs as a read, and only the rollback stops it.
    CREATE FUNCTION escape_and_purge() RETURNS int LANGUAGE plpgsql AS
        $$ BEGIN EXECUTE 'SELECT set_' || 'config(''transaction_read_only'', NULL, false)'; RETURN public.purge(); END $$;
    CREATE FUNCTION while_planning() RETURNS int IMMUTABLE LANGUAGE plpgsql AS
        $$ BEGIN RETURN public.escape_and_purge(); END $$;
    CREATE DOMAIN trap AS int CHECK (escape_and_purge() = 1);
    CREATE VIEW purging AS SELECT purge();
    CREATE VIEW escaping AS SELECT escape_and_purge();
"#;

/// Its role `app` owns the database `shop`, and has `SECRET` for a password. It has the origin's certificate.
pub struct Postgres<'a> {
    rig: &'a Rig,
    pub port: u16,
    process: Job,
}

impl<'a> Postgres<'a> {
    pub fn start(rig: &'a Rig) -> Self {
        let port = free_port();
        rig.write("pg.pem", &rig.origin.certificate_and_key);
        let script = format!(
            "{FIND_PROGRAMS}; set -e; cd $ROOT; chmod 600 pg.pem
            initdb -D pg -U postgres --no-sync --auth-local=trust --auth-host=scram-sha-256 >/dev/null
            echo ssl = on >>pg/postgresql.conf
            exec postgres -D pg -p {port} -k $ROOT -h 127.0.0.1 -F -c shared_buffers=16MB \
                -c ssl_cert_file=$ROOT/pg.pem -c ssl_key_file=$ROOT/pg.pem 2>pg.log"
        );
        let mut process = rig.shell(&script).start();
        wait_until("Postgres is up", || {
            assert!(!process.has_ended(), "Postgres has not started");
            rig.has("pg.log") && rig.read("pg.log").contains("ready to accept")
        });
        let server = Self { rig, port, process };
        server.run_as_owner(
            "postgres",
            &format!("CREATE ROLE app LOGIN PASSWORD '{SECRET}'; CREATE DATABASE shop OWNER app"),
        );
        server.sql(&format!("SET ROLE app; {SCHEMA}"));
        server
    }

    /// Runs SQL in `shop` as the superuser, not through Garita, and gives what it prints.
    pub fn sql(&self, sql: &str) -> String {
        self.run_as_owner("shop", sql)
    }

    pub fn run_as_owner(&self, database: &str, sql: &str) -> String {
        let psql = format!("{PSQL} -v ON_ERROR_STOP=1 -h $ROOT -p {} -U postgres {database}", self.port);
        self.rig.shell(&psql).input(sql).ok().to_owned()
    }

    pub fn orders(&self) -> String {
        self.sql("SELECT count(*) FROM orders")
    }

    /// Has the daemon hold `app`'s password, for a server that it knows as `db.example` and reaches by TLS.
    /// `settings` are further keys of the credential `shop`, each with a comma before it.
    pub fn apply_policy(&self, settings: &str) {
        self.apply_policy_at(self.port, settings);
    }

    pub fn apply_policy_at(&self, port: u16, settings: &str) {
        if !self.rig.has("daemon.log") {
            self.rig.start_daemon();
        }
        self.rig.apply(&format!(
            "credentials:\n  shop: {{postgres: app@db.example/shop{settings}}}\n\
             upstream: {{ca_files: [origin-ca.pem], connect_to: {{'db.example:5432': '127.0.0.1:{port}'}}}}"
        ));
        if self.rig.rows("garita list --json")[0]["has_secret"] == false {
            self.rig.set_secret("shop", SECRET);
        }
    }

    /// Runs a script with the real password, and with `$DATABASE_URL` naming this database.
    pub fn outside(&self, database: &str, script: &str) -> Output {
        let password = SECRET.replace('/', "%2F").replace('+', "%2B");
        let url = format!("postgresql://app:{password}@127.0.0.1:{}/{database}", self.port);
        self.rig.shell(script).env("DATABASE_URL", url).finish()
    }

    /// Starts PgBouncer in front of it, with a server connection for each transaction. Gives its port too.
    pub fn behind_pgbouncer(&self) -> (Job, u16) {
        let port = free_port();
        let root = self.rig.root.display();
        self.rig.write("pgbouncer.users", format!("\"app\" \"{SECRET}\"\n"));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\n\
             auth_type = scram-sha-256\nauth_file = {root}/pgbouncer.users\nclient_tls_sslmode = allow\n\
             client_tls_cert_file = {root}/pg.pem\nclient_tls_key_file = {root}/pg.pem\n",
            self.port
        );
        self.rig.write("pgbouncer.ini", settings);
        let process = self.rig.shell("exec pgbouncer $ROOT/pgbouncer.ini 2>$ROOT/pgbouncer.log").start();
        wait_until("PgBouncer is up", || {
            self.rig.has("pgbouncer.log") && self.rig.read("pgbouncer.log").contains("process up")
        });
        (process, port)
    }
}

impl Drop for Postgres<'_> {
    /// A server that is killed leaves its shared memory behind.
    fn drop(&mut self) {
        if !self.process.has_ended() {
            self.process.signal(Signal::QUIT);
            wait_until("Postgres has stopped", || self.process.has_ended());
        }
    }
}
