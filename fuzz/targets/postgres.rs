//! What the Postgres channel reads from a client: its messages, its SQL and its bound values.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| garita_postgres::fuzz::client_bytes(bytes));
