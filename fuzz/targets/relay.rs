//! What the daemon reads from a relay: the greeting, the link's frames, and the message that opens each stream.
#![no_main]

use garita_policy::{ReportedProcess, Target, text};
use garita_relay::{Arrival, Opening, Stream};
use tokio::io::{AsyncBufRead, AsyncWriteExt};

/// HTTP/2's preface and empty settings, which a fuzzer would hardly find by itself.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = garita_relay::read_greeting(bytes);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("it needs nothing");
    runtime.block_on(async {
        read_opening(&mut &*bytes).await;
        read_as_frames(bytes).await;
    });
});

/// The frames come in pieces, so that the streams are served in between. The link must end when its input does.
async fn read_as_frames(bytes: &[u8]) {
    let (input, mut relay) = tokio::io::duplex(16);
    let write = async move {
        relay.write_all(PREFACE).await?;
        relay.write_all(bytes).await
    };
    let _ = tokio::join!(write, garita_relay::serve(tokio::io::join(input, tokio::io::sink()), echo));
}

async fn echo(mut stream: Stream) {
    read_opening(&mut stream).await;
    let (mut input, mut output) = tokio::io::split(stream);
    let _ = tokio::io::copy(&mut input, &mut output).await;
}

async fn read_opening(input: &mut (impl AsyncBufRead + Unpin)) {
    match Opening::receive(input).await {
        Ok(Opening::Session(session)) => assert_is_safe_to_show(&session.root),
        Ok(Opening::Connection { opener, arrival, .. }) => {
            if let Some(process) = &opener.process {
                assert_is_safe_to_show(process);
            }
            if let Arrival::Connect(target) | Arrival::Direct(target) = arrival {
                let _ = Target::parse(&target, 443);
            }
        }
        Ok(Opening::Follow | Opening::Prepare { .. } | Opening::Unserved { .. }) | Err(_) => {}
    }
}

fn assert_is_safe_to_show(process: &ReportedProcess) {
    let shown = process.to_string();
    assert!(shown.chars().count() < 256 && !shown.chars().any(text::is_hidden), "{shown:?}");
}
