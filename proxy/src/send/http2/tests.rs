use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http_body_util::BodyExt;
use tokio::io::{AsyncWriteExt, DuplexStream};

use super::*;
use crate::batched_io::HttpVersion;
use garita_egress::{Poolable, Pooled};

type Host = h2::server::Connection<DuplexStream, Bytes>;

async fn connect() -> (Sender, Host) {
    let (near, far) = tokio::io::duplex(1 << 16);
    let sender = Sender::start(BatchedIo::new(Box::new(near), HttpVersion::Http2)).await.unwrap();
    (sender, h2::server::handshake(far).await.unwrap())
}

struct Unpooled;

impl Poolable for Unpooled {
    const IDLE_TIMEOUT: std::time::Duration = std::time::Duration::MAX;

    fn is_closed(&mut self) -> bool {
        false
    }
}

fn post(sender: &Sender, length: usize) -> impl Future<Output = Result<Response<Download>, SendFailure>> + use<> {
    let request = Request::post("https://api.example/").body(OutgoingBody::of_bytes(vec![0; length].into())).unwrap();
    sender.send(request, Pooled::new(Unpooled).lease(), sender.reserve_window().unwrap())
}

/// Takes the next request, and from then on serves the connection.
async fn accept(mut host: Host, then: fn(&mut Host)) -> (RecvStream, SendResponse<Bytes>) {
    let (request, reply) = host.accept().await.unwrap().unwrap();
    then(&mut host);
    tokio::spawn(async move { while let Some(Ok(_)) = host.accept().await {} });
    (request.into_body(), reply)
}

async fn read(mut stream: RecvStream) -> Result<usize, h2::Error> {
    let mut length = 0;
    while let Some(data) = stream.data().await.transpose()? {
        length += data.len();
        stream.flow_control().release_capacity(data.len())?;
    }
    Ok(length)
}

/// The clock of these tests moves only while nothing else can.
async fn settle() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_the_host_has_begun_is_sent_whole_and_answered_though_a_goaway_comes_first() {
    let (mut sender, host) = connect().await;
    let sending = post(&sender, 1 << 20);
    let (body, mut reply) = accept(host, Host::graceful_shutdown).await;
    settle().await;
    assert!(sender.is_closed());
    assert!(post(&sender, 0).await.err().unwrap().is_unprocessed);
    let sending = tokio::spawn(sending);
    assert_eq!(read(body).await.unwrap(), 1 << 20);
    reply.send_response(Response::new(()), true).unwrap();
    assert!(sending.await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn of_all_resets_only_a_refusal_says_that_the_host_did_not_act() {
    for reason in (0..14).map(Reason::from) {
        let (sender, host) = connect().await;
        let sending = post(&sender, 0);
        accept(host, |_| {}).await.1.send_reset(reason);
        assert_eq!(sending.await.err().unwrap().is_unprocessed, reason == Reason::REFUSED_STREAM, "{reason}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_dropped_sends_no_more_of_its_body() {
    let (sender, host) = connect().await;
    let sending = tokio::spawn(post(&sender, 1 << 20));
    let (body, _reply) = accept(host, |_| {}).await;
    settle().await;
    sending.abort();
    settle().await;
    assert_eq!(read(body).await.unwrap_err().reason(), Some(Reason::CANCEL));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_reset_with_no_error_is_still_cut() {
    let (sender, host) = connect().await;
    let sending = post(&sender, 0);
    let mut download = accept(host, |_| {}).await.1.send_response(Response::new(()), false).unwrap();
    let reply = sending.await.ok().unwrap();
    download.send_reset(Reason::NO_ERROR);
    assert!(reply.collect().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_quiet_host_is_waited_for_as_long_as_it_answers_pings() {
    let hour = Duration::from_secs(3600);
    let (sender, host) = connect().await;
    let sending = post(&sender, 0);
    let _exchange = accept(host, |_| {}).await;
    assert!(tokio::time::timeout(hour, sending).await.is_err());

    let (sender, _dead_host) = connect().await;
    let error = tokio::time::timeout(hour, post(&sender, 0)).await.unwrap().err().unwrap();
    assert!(!error.is_unprocessed);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_heard_is_alive_though_its_answer_to_a_ping_is_late() {
    const EMPTY_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    let (near, mut host) = tokio::io::duplex(1 << 16);
    let mut sender = Sender::start(BatchedIo::new(Box::new(near), HttpVersion::Http2)).await.unwrap();
    for _ in 0..100 {
        host.write_all(&EMPTY_SETTINGS).await.unwrap();
        tokio::time::sleep(PING_TIMEOUT / 2).await;
    }
    assert!(!sender.is_closed());
}
