-- What a person does in psql, errors included. It must print the same through Garita as without.
SELECT * FROM orders ORDER BY id;
\d orders
;
SELEC 1;
SELECT 1 \; SELECT nothing FROM orders;
SELECT 1 / (id - 2) FROM orders ORDER BY id;
SET search_path = public, pg_catalog \; SHOW search_path \; SELECT count(*) FROM orders;
SHOW transaction_read_only;
SELECT set_config('shop.tenant', 'blue', false);
SELECT current_setting('shop.tenant');

-- A write follows a read, and a read sees the write.
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT count(*) FROM orders;
INSERT INTO orders (item) VALUES ('oil') RETURNING id;
SELECT count(*) FROM orders;
SAVEPOINT before_error;
SELECT 1 / 0;
SELECT 2;
ROLLBACK TO before_error;
DECLARE by_id SCROLL CURSOR FOR SELECT item FROM orders ORDER BY id;
FETCH 2 FROM by_id;
UPDATE orders SET item = 'rye' WHERE id = 3;
FETCH ALL FROM by_id;
SELECT pg_advisory_xact_lock(hashtext('tour'));
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;
DECLARE held CURSOR WITH HOLD FOR SELECT initcap(item) FROM orders ORDER BY id DESC;
FETCH 2 FROM held;
CLOSE held;
DECLARE lost CURSOR FOR SELECT 1;

-- One query is one transaction.
INSERT INTO events VALUES ('lost') \; SELECT count(*) FROM events \; SELECT 1 / 0;
INSERT INTO events VALUES ('kept') \; SELECT count(*) FROM events \; BEGIN \; SELECT 1 \; COMMIT;
BEGIN READ ONLY;
SELECT purge();
ROLLBACK;

PREPARE item_of (int) AS SELECT item FROM orders WHERE id = $1;
PREPARE note (text) AS INSERT INTO events VALUES ($1);
EXECUTE item_of (1);
EXECUTE note ('prepared');
DEALLOCATE note;
EXECUTE note ('gone');

COPY events FROM STDIN;
copied
\.
COPY orders FROM STDIN;
not a number	x
\.
COPY (SELECT * FROM events ORDER BY 1) TO STDOUT;
CREATE TEMP TABLE scratch AS SELECT 1 AS one;
TABLE scratch;
VACUUM orders;
CREATE INDEX CONCURRENTLY ON events (what);
EXPLAIN (COSTS OFF) DELETE FROM events;
DO $$ BEGIN RAISE NOTICE 'hello'; END $$;
SELECT lo_from_bytea(4242, 'a large object');
\set FETCH_COUNT 2
SELECT item FROM orders ORDER BY id;
\unset FETCH_COUNT

-- The server refuses the middle one as a write, and the last must still run.
SELECT 'before' \; SELECT purge() \; SELECT count(*) FROM orders;
BEGIN;
INSERT INTO orders (item) VALUES ('again');
SELECT purge();
SELECT count(*) FROM orders;
ROLLBACK;
INSERT INTO orders (item) VALUES ('tea'), ('rice'), ('salt');
