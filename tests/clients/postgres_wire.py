"""Speaks Postgres's protocol by hand to the session's $DATABASE_URL, as no driver would. Prints a line for each case."""

import os
import socket
import struct
import sys
import urllib.parse

URL = urllib.parse.urlsplit(os.environ["DATABASE_URL"])


def message(kind, body=b""):
    return kind + struct.pack("!I", len(body) + 4) + body


def query(sql):
    return message(b"Q", sql.encode() + b"\0")


def parse(sql, name="", types=()):
    return message(b"P", f"{name}\0{sql}\0".encode() + struct.pack(f"!H{len(types)}I", len(types), *types))


def bind(statement="", portal="", values=()):
    listed = b"".join(struct.pack("!I", len(value)) + value for value in values)
    return message(b"B", f"{portal}\0{statement}\0".encode() + struct.pack("!HH", 0, len(values)) + listed + b"\0\0")


def execute(portal="", rows=0):
    return message(b"E", portal.encode() + b"\0" + struct.pack("!I", rows))


def close(name):
    return message(b"C", b"S" + name.encode() + b"\0")


def run(sql):
    return parse(sql) + bind() + execute()


SYNC = message(b"S")


class Connection:
    def __init__(self, **settings):
        self.socket = socket.create_connection((URL.hostname, URL.port))
        self.input = self.socket.makefile("rb")
        fields = {"user": URL.username, "database": URL.path[1:], **settings}
        body = struct.pack("!I", 3 << 16) + "".join(f"{k}\0{v}\0" for k, v in fields.items()).encode() + b"\0"
        self.greeting = self.send(message(b"", body) + message(b"p", URL.password.encode() + b"\0"))

    def send(self, messages, batches=1):
        """Gives the first column of each row and the code of each error, up to the end of that many batches."""
        self.socket.sendall(messages)
        results = []
        while batches:
            header = self.input.read(5)
            if not header:
                return [*results, "closed"]
            body = self.input.read(struct.unpack("!I", header[1:])[0] - 4)
            if header[:1] == b"D":
                results.append(body[6:].decode())
            elif header[:1] == b"E":
                results.extend(field[1:].decode() for field in body.split(b"\0") if field.startswith(b"C"))
            elif header[:1] == b"Z":
                batches -= 1
        return results


def escapes():
    """Each of these empties the table when it is sent straight to the server."""
    trap = int(Connection().send(query("SELECT 'trap'::regtype::oid"))[0])
    purge = int(Connection().send(query("SELECT 'purge'::regproc::oid"))[0])
    cases = {
        "parsing": [parse("SELECT '{1}'::trap[]") + SYNC],
        "binding": [parse("SELECT $1", types=[trap]) + bind(values=[b"1"]) + SYNC],
        "binding to a commit": [query("BEGIN"), parse("COMMIT", types=[trap]) + bind(values=[b"1"]) + execute() + SYNC],
        "before a commit": [run("SELECT escape_and_purge()") + run("COMMIT") + SYNC],
        "before a setting": [parse("SELECT while_planning()") + bind(portal="p") + run("SET a.b = 1") + SYNC],
        "by number": [message(b"F", struct.pack("!IHHH", purge, 0, 0, 0))],
        "under a setting's name": [
            parse("SET a.b = 1", "s") + SYNC,
            query("DEALLOCATE s; PREPARE s AS SELECT escape_and_purge()"),
            bind("s") + execute() + SYNC,
        ],
        "in a portal": [
            query("BEGIN"),
            parse("SELECT escape_and_purge() FROM generate_series(1, 9)") + bind(portal="p") + execute("p", 2) + SYNC,
            execute("p", 2) + run("COMMIT") + SYNC,
        ],
        "in a portal's plan": [
            query("BEGIN"),
            parse("SELECT while_planning()") + bind(portal="p") + execute("p", 2) + run("COMMIT") + SYNC,
        ],
    }
    for name, batches in cases.items():
        connection = Connection()
        for batch in batches:
            connection.send(batch)
        left = Connection().send(query("SELECT count(*) FROM orders"))
        print(f"{name}: {left[0]}", flush=True)
        sys.stdin.readline()


def smuggling():
    """A statement that needs a card must not run in the place of one that does not."""
    irreversible = "SELECT pg_cancel_backend(0)::text"
    connection = Connection()
    print(connection.send(parse(irreversible, "s") + SYNC + parse("SELECT 1", "s") + SYNC, 2))
    print(connection.send(query("BEGIN") + bind("s", "p") + SYNC + query("FETCH p") + query("ROLLBACK"), 4))
    print(connection.send(parse("SELECT set_config($1, 'app', false)") + bind(values=[b"Role"]) + execute() + SYNC))
    skipped = run("SELECT 1 / 0") + close("s") + parse("SELECT 1", "s") + SYNC
    print(connection.send(skipped + bind("s") + execute() + SYNC, 2))


def batches():
    """Reads in batches of their own, all sent at once."""
    sent = [run(f"SELECT 6 / {number}") + SYNC for number in (1, 0, 2, 3)]
    print(Connection().send(b"".join(sent) + query("BEGIN; SELECT 7") + query("SELECT 8; COMMIT"), 6))


def malformed():
    bystander = Connection()
    for bad in [b"?\0\0\0\4", b"Q\0\0\0\1", b"Q\x7f\xff\xff\xff", message(b"B", b"\0\0\0\0\0\1\0\0\0\x09x")]:
        print(Connection().send(bad))
    print(bystander.send(message(b"Q", b"SELECT '\xff'\0")))
    print(bystander.send(query("SELECT " + "(" * 200_000)))
    for settings in [{"replication": "database"}, {"options": "-c role=postgres"}, {"client_encoding": "SJIS"}]:
        print(Connection(**settings).greeting)
    print(bystander.send(query("SELECT 'unharmed'")))


globals()[sys.argv[1]]()
