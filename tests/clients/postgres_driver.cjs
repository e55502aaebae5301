// Uses the database at $DATABASE_URL with node-postgres, and prints what it gets.
const { Client } = require("pg");
const Cursor = require("pg-cursor");

async function readWithCursor(client) {
  const cursor = client.query(new Cursor("SELECT n FROM generate_series(1, $1::int) n", [5]));
  console.log(await cursor.read(2), await cursor.read(2));
  await cursor.close();
}

async function main() {
  const client = new Client({ connectionString: process.env.DATABASE_URL });
  await client.connect();
  const insert = { name: "insert", text: "INSERT INTO events VALUES ($1) RETURNING what" };
  await readWithCursor(client);
  await client.query("BEGIN");
  for (const what of ["one", "two"]) {
    console.log((await client.query({ ...insert, values: [what] })).rows);
  }
  await readWithCursor(client);
  await client.query("COMMIT");
  await client.query("SELECT 1 / $1::int", [0]).catch((error) => console.log(error.code));
  console.log((await client.query("SELECT 1 AS a; SELECT count(*) FROM events")).map((result) => result.rows));
  await client.end();
}

main();
