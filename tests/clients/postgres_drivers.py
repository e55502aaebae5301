"""Uses the database at $DATABASE_URL with psycopg, asyncpg, SQLAlchemy and Alembic, and prints what they get."""

import asyncio
import hashlib
import os
import pathlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import alembic.command
import alembic.config
import asyncpg
import psycopg
import sqlalchemy
from sqlalchemy import orm

URL = os.environ["DATABASE_URL"]

MIGRATION_ENVIRONMENT = """
from alembic import context
context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
"""
MIGRATION = """
import sqlalchemy as sa
from alembic import op
revision = "one"
down_revision = None

def upgrade():
    for number in range(14):
        name = f"part_{number}"
        op.create_table(name, sa.Column("id", sa.Integer, primary_key=True))
        op.add_column(name, sa.Column("label", sa.Text))
        op.create_index(f"{name}_label", name, ["label"])
"""


def transactions():
    with psycopg.connect(URL) as connection:
        print(connection.execute("SELECT item FROM orders WHERE item = %s", ["tea"]).fetchall())
        connection.execute("SELECT set_config(%s, %s, true)", ["shop.tenant", "blue"])
        print(connection.execute("SELECT current_setting('shop.tenant')").fetchone())
        connection.cursor().executemany("INSERT INTO events VALUES (%s)", [[f"row {n}"] for n in range(50)])
        with connection.cursor("named") as cursor:
            cursor.execute("SELECT what FROM events WHERE what LIKE %s ORDER BY 1", ["row%"])
            print(cursor.fetchmany(2))
            connection.execute("DELETE FROM events WHERE what = %s", ["row 7"])
            print(len(cursor.fetchall()))
        with connection.cursor().copy("COPY events FROM STDIN") as copy:
            for number in range(20_000):
                copy.write_row([f"copied {number}"])
        with connection.cursor().copy("COPY (SELECT * FROM events ORDER BY 1) TO STDOUT") as copy:
            print(hashlib.sha256(b"".join(copy)).hexdigest())


def pipelines():
    with psycopg.connect(URL, autocommit=True, prepare_threshold=None) as connection:
        with connection.pipeline():
            cursors = [connection.execute("SELECT %s::int", [number]) for number in range(300)]
            connection.execute("INSERT INTO orders (item) VALUES (%s)", ["piped"])
            cursors.append(connection.execute("SELECT count(*) FROM orders"))
            cursors.append(connection.execute("SELECT purge()"))
            cursors.append(connection.execute("SELECT count(*) + %s FROM orders", [10]))
        print([cursor.fetchone() for cursor in cursors[-4:]])
        try:
            with connection.pipeline():
                connection.execute("INSERT INTO orders (item) VALUES ('lost')")
                connection.execute("SELECT 1 / 0")
                connection.execute("INSERT INTO orders (item) VALUES ('skipped')")
        except psycopg.Error as error:
            print(error.sqlstate)
        print(connection.execute("SELECT count(*) FROM orders").fetchone())
        print(len(connection.execute("SELECT repeat('x', %s)", [5_000_000], binary=True).fetchone()[0]))


def sessions():
    with psycopg.connect(URL, autocommit=True) as connection, psycopg.connect(URL, autocommit=True) as other:
        for number in range(3):
            print(connection.execute("SELECT %s + 1", [number], prepare=True).fetchone())
            connection.execute("INSERT INTO events VALUES (%s)", ["prepared"], prepare=True)
        connection.execute("LISTEN news")
        other.execute("SELECT pg_notify('news', 'extra')")
        notification = next(connection.notifies(stop_after=1))
        print(notification.payload, notification.pid == other.info.backend_pid)

        def cancel_once_it_runs():
            is_asleep = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event = 'PgSleep'"
            while not other.execute(is_asleep, [connection.info.backend_pid]).fetchone():
                pass
            connection.cancel_safe()

        with ThreadPoolExecutor() as threads:
            cancelling = threads.submit(cancel_once_it_runs)
            try:
                connection.execute("SELECT pg_sleep(600)")
            except psycopg.Error as error:
                print(error.sqlstate)
            cancelling.result()
        print(connection.execute("SELECT 'still usable'").fetchone())


async def portals():
    connection = await asyncpg.connect(URL)
    print(await connection.fetchval("SELECT $1::numeric * 2", 21))
    async with connection.transaction():
        async for row in connection.cursor("SELECT n FROM generate_series(1, $1) n", 5, prefetch=2):
            print(await connection.fetchval("INSERT INTO events VALUES ($1) RETURNING what", f"seen {row[0]}"))
    await connection.close()


def asynchronous():
    asyncio.run(portals())


def migration():
    engine = sqlalchemy.create_engine(URL.replace("postgresql:", "postgresql+psycopg:"))
    with tempfile.TemporaryDirectory() as folder, engine.begin() as connection:
        pathlib.Path(folder, "versions").mkdir()
        pathlib.Path(folder, "env.py").write_text(MIGRATION_ENVIRONMENT)
        pathlib.Path(folder, "versions/one.py").write_text(MIGRATION)
        settings = alembic.config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", folder)
        alembic.command.upgrade(settings, "head")
    table = sqlalchemy.Table("part_3", sqlalchemy.MetaData(), autoload_with=engine)

    class Part:
        pass

    orm.registry().map_imperatively(Part, table)
    with orm.Session(engine) as session:
        part = Part()
        part.label = "new"
        session.add(part)
        session.commit()
        print(part.id, part.label, sorted(index.name for index in table.indexes))


for name in sys.argv[1:]:
    globals()[name]()
