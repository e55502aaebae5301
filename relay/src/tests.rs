use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::link::MAX_SERVED_STREAMS;
use crate::pacer::{Estimate, Round};

async fn link_to<F: Future<Output = ()> + Send + 'static>(
    handle: impl Fn(Stream) -> F + Send + Sync + 'static,
) -> Opener {
    let (near, far) = tokio::io::duplex(64 << 10);
    tokio::spawn(serve(near, handle));
    let (opener, link) = connect(far).await.unwrap();
    tokio::spawn(link);
    opener
}

#[test]
fn the_greeting_is_found_after_a_shells_output_and_nothing_more_is_read() {
    let text = format!("Welcome, with no line end{}rest", greeting());
    let mut input = text.as_bytes();
    assert_eq!(read_greeting(&mut input), Ok(()));
    assert_eq!(input, b"rest");
    assert_eq!(read_greeting(&b"garita-relay 9.9.9\n"[..]), Err(GreetingError::OtherVersion("9.9.9".into())));
    assert_eq!(read_greeting(std::io::repeat(b'x')), Err(GreetingError::Missing));
}

#[tokio::test]
async fn no_request_of_the_control_socket_is_a_message_and_none_is_endless() {
    assert_eq!(Opening::receive(&mut &b"\"follow\"\n"[..]).await.unwrap(), Opening::Follow);
    let padded = format!("{}\"follow\"\n", " ".repeat(16 << 10));
    for line in ["{\"approve\":\"c1\"}\n", "{\"unlock\":[97]}\n", "\"lock\"\n", "\"audit_activity\"\n", &padded] {
        assert!(Opening::receive(&mut line.as_bytes()).await.is_err());
    }
}

#[tokio::test]
async fn a_stream_that_nobody_reads_holds_up_no_other_and_loses_nothing() {
    const LENGTH: u64 = 12 << 20;
    let opener = link_to(|mut stream| async move {
        Opening::receive(&mut stream).await.unwrap();
        tokio::io::copy(&mut tokio::io::repeat(7).take(LENGTH), &mut stream).await.unwrap();
    })
    .await;
    let stalled = opener.open(&Opening::Follow).await.unwrap();
    for mut stream in [opener.open(&Opening::Follow).await.unwrap(), stalled] {
        assert_eq!(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.unwrap(), LENGTH);
    }
}

#[tokio::test]
async fn a_stream_counts_for_as_long_as_it_is_served_even_after_the_relay_has_closed_it() {
    let served = Arc::new(AtomicUsize::new(0));
    let counter = served.clone();
    let opener = link_to(move |mut stream| {
        counter.fetch_add(1, Ordering::SeqCst);
        async move {
            stream.shutdown().await.unwrap();
            std::future::pending().await
        }
    })
    .await;
    for _ in 0..MAX_SERVED_STREAMS + 100 {
        let mut stream = opener.open(&Opening::Follow).await.unwrap();
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    }
    assert_eq!(served.load(Ordering::SeqCst), MAX_SERVED_STREAMS);
}

#[test]
fn the_budget_fills_a_fast_link_and_keeps_the_queue_of_a_slow_one_short() {
    let round_trip = Duration::from_millis(40);
    let mut estimate = Estimate::new();
    for bytes_a_second in [50e6, 2.5e6, 100e6] {
        let mut queued = 0;
        let mut duration = Duration::ZERO;
        for _ in 0..30 {
            duration = round_trip.max(Duration::from_secs_f64(queued as f64 / bytes_a_second));
            queued = estimate.budget;
            estimate.end_round(Round { sent: queued, used_its_budget: true }, duration);
        }
        assert!(duration > round_trip && duration < 2 * round_trip, "{bytes_a_second}: {duration:?}");
    }
}
