//! What follows a 101: bytes both ways, with the host's scrubbed.

use std::io;

use garita_gate::{Permit, Scrubber};
use garita_policy::{Code, Refusal};
use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::{HeaderMap, HeaderValue, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::body::ReplyBody;
use super::head;
use super::websocket::FrameScrubber;
use crate::send::HostBody;

const BUFFER_BYTES: usize = 64 << 10;

pub(crate) fn switch_protocols(
    client: OnUpgrade,
    mut response: Response<HostBody>,
    mut permit: Permit,
) -> Result<Response<ReplyBody>, Refusal> {
    let host = hyper::upgrade::on(&mut response);
    let (mut head, _body) = response.into_parts();
    let mut scrubber = Scrubber::new(permit.masks());
    let Some(protocol) = usable_protocol(&head.headers, &mut scrubber) else {
        let refusal = Code::Upstream.because("The request arrived, but the host switched to something unasked.");
        return Err(permit.fail(refusal));
    };
    let is_websocket = protocol.as_bytes().eq_ignore_ascii_case(b"websocket");
    head::scrub(&mut head, &mut scrubber);
    head.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    head.headers.insert(UPGRADE, protocol);
    tokio::spawn(async move {
        tokio::select! {
            biased;
            refusal = permit.cancellation() => {
                permit.fail(refusal);
            }
            _ = carry(client, host, FrameScrubber::new(scrubber, is_websocket)) => {}
        }
    });
    Ok(Response::from_parts(head, ReplyBody::empty()))
}

/// `None` where the host names no protocol, names a secret, or has turned on an extension that was not offered.
fn usable_protocol(headers: &HeaderMap, scrubber: &mut Scrubber) -> Option<HeaderValue> {
    let protocol = headers.get(UPGRADE)?;
    if scrubber.masks().mask(protocol.as_bytes()).is_some() || headers.contains_key(SEC_WEBSOCKET_EXTENSIONS) {
        return None;
    }
    Some(protocol.clone())
}

async fn carry(client: OnUpgrade, host: OnUpgrade, frames: FrameScrubber) -> io::Result<()> {
    let (client, host) = tokio::try_join!(client, host).map_err(io::Error::other)?;
    let (mut from_client, to_client) = tokio::io::split(TokioIo::new(client));
    let (from_host, mut to_host) = tokio::io::split(TokioIo::new(host));
    let upward = async {
        tokio::io::copy(&mut from_client, &mut to_host).await?;
        to_host.shutdown().await
    };
    tokio::try_join!(upward, copy_scrubbed(from_host, to_client, frames))?;
    Ok(())
}

async fn copy_scrubbed(
    mut from_host: impl AsyncRead + Unpin,
    mut to_client: impl AsyncWrite + Unpin,
    mut frames: FrameScrubber,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_BYTES);
    loop {
        let read = from_host.read_buf(&mut buffer);
        let read = match frames.patience() {
            Some(patience) => tokio::time::timeout(patience, read).await,
            None => Ok(read.await),
        };
        let scrubbed = match read {
            Ok(Ok(0)) => break,
            Ok(Ok(_)) => frames.push(&buffer)?,
            Ok(Err(error)) => return Err(error),
            Err(_elapsed) => frames.pause(),
        };
        to_client.write_all(&scrubbed).await?;
        to_client.flush().await?;
        buffer.clear();
    }
    to_client.write_all(&frames.flush()).await?;
    to_client.shutdown().await
}
