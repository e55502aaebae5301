//! A reply's codings, gRPC messages, WebSocket frames and JSON fields, and the scrubber.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    garita_proxy::fuzz::reply(input);
});
