//! Ways in for the fuzzers, with what must hold for any input. The binary is built without them.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::FutureExt;
use garita_gate::{LiveMasks, Masks, Scrubber};
use garita_policy::{Claim, Policy, Scheme, Secret, Target};
use http::request::Parts;
use http::{HeaderMap, Request, Response};

use crate::body::HeldBody;
use crate::card;
use crate::classify::{self, ParsedBody, RequestInfo, aws, claim, disguise, graphql};
use crate::message::json::JsonScanner;
use crate::message::{Coding, Origin};
use crate::reply::encodings;
use crate::reply::fields::FieldMasker;
use crate::reply::grpc::GrpcMessages;
use crate::reply::websocket::FrameScrubber;

const SECRET: &[u8] = b"sk-0123456789abcdefghij";
const POLICY: &str = "credentials:
  a: {hosts: [a.example], inject: [bearer, path, 'query:key', 'header:key']}
  b: {hosts: [a.example], inject: aws}";

/// A method, a path, lines of headers, an empty line and a body. `<a>` and `<b>` in the head stand for placeholders.
pub fn request(input: &[u8]) -> Option<()> {
    static PARSED: LazyLock<Policy> = LazyLock::new(|| Policy::parse(POLICY, &[0; 32]).expect("it is valid"));
    let (head, body) = input.split_at(memchr::memmem::find(input, b"\n\n")?);
    let text = PARSED.credentials().fold(String::from_utf8_lossy(head).into_owned(), |text, credential| {
        text.replace(&format!("<{}>", credential.name), credential.placeholder.as_str())
    });
    let (method, rest) = text.split_once(' ')?;
    let (uri, fields) = rest.split_once('\n').unwrap_or((rest, ""));
    let mut head: Parts = Request::builder().method(method).uri(uri).body(()).ok()?.into_parts().0;
    head.headers = headers(fields);

    let origin = Arc::new(Origin::new(Scheme::Https, Target::parse("a.example", 443).ok()?));
    classify::head::check(&head, &origin).ok()?;
    let is_upgrade = classify::head::normalise(&mut head, &origin).ok()?;
    assert_eq!(head.uri.authority(), Some(&origin.authority), "it goes where it was judged to go");
    let (claim, place) = claim::find(&head, &PARSED, &origin.target).ok()?;
    assert_eq!(matches!(claim, Claim::Placed(_)), place.is_some());

    let body = &body[2..];
    disguise::count_in_form(body);
    disguise::count_in_multipart(body);
    disguise::is_in_json(&mut JsonScanner::default(), body);
    aws::actions_in_form(body);
    graphql::Calls::in_documents(str::from_utf8(body), &["secret"]);
    // Only a coded or a large body leaves this thread, and the decoders have their own way in below.
    head.headers.remove(http::header::CONTENT_ENCODING);
    let held = HeldBody::in_memory(Bytes::copy_from_slice(body));
    let info = RequestInfo {
        origin,
        place,
        place_in_form: None,
        grant: None,
        is_for_model_api: false,
        is_upgrade,
        token_call: None,
    };
    let summary = card::body::summarise(&head, &info, &held, ParsedBody::None).now_or_never()?.ok()?;
    assert!(body.is_empty() || !summary.lines.is_empty(), "a card says something of every body");
    Some(())
}

/// The size of the pieces, lines of headers, an empty line and a body. `<s>` in the body stands for the secret.
pub fn reply(input: &[u8]) -> Option<()> {
    static MASKS: LazyLock<Arc<Masks>> = LazyLock::new(|| Masks::of_every_form([&Secret::new(SECRET)]).into());
    let (size, input) = input.split_first()?;
    let size = usize::from(*size) + 1;
    let (head, body) = input.split_at(memchr::memmem::find(input, b"\n\n")?);
    let mut body = body[2..].to_vec();
    while let Some(at) = memchr::memmem::find(&body, b"<s>") {
        body.splice(at..at + 3, SECRET.iter().copied());
    }
    let mut reply = Response::new(()).into_parts().0;
    reply.headers = headers(&String::from_utf8_lossy(head));
    if let Ok(Some(coding)) = encodings::of_reply(&reply) {
        Coding::decode_all(coding, body.clone().into(), 1 << 20);
    }

    let mut scrubber = Scrubber::new(LiveMasks::fixed(MASKS.clone()));
    let mut scrubbed = Vec::from_iter(body.chunks(size).flat_map(|piece| scrubber.push_copying(piece, false)));
    scrubbed.extend(scrubber.push_copying(&[], true));
    assert_eq!(scrubbed, MASKS.mask(&body).unwrap_or(body.clone()));
    assert!(memchr::memmem::find(&scrubbed, SECRET).is_none());

    assert_eq!(as_websocket(&body, size, &MASKS), as_websocket(&body, usize::MAX, &MASKS));
    assert_eq!(as_grpc(&body, size, &reply.headers), as_grpc(&body, usize::MAX, &reply.headers));
    assert_eq!(as_json(&body, size), as_json(&body, usize::MAX));
    Some(())
}

fn as_websocket(body: &[u8], size: usize, masks: &Arc<Masks>) -> Option<Vec<u8>> {
    let mut frames = FrameScrubber::new(Scrubber::new(LiveMasks::fixed(masks.clone())), true);
    let mut scrubbed = Vec::new();
    for piece in body.chunks(size) {
        scrubbed.extend(frames.push(piece).ok()?);
    }
    Some(scrubbed)
}

fn as_grpc(body: &[u8], size: usize, headers: &HeaderMap) -> Option<Vec<u8>> {
    let mut messages = GrpcMessages::of(headers)?;
    let mut plain = Vec::new();
    for mut piece in body.chunks(size).map(Bytes::copy_from_slice) {
        while !piece.is_empty() {
            plain.extend(messages.next(&mut piece).ok()?.bytes);
        }
    }
    Some(plain)
}

fn as_json(body: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut masker = FieldMasker::new(vec!["token"]);
    let mut masked = Vec::new();
    for piece in body.chunks(size) {
        masked.extend(masker.push(piece, false).ok()?);
    }
    masked.extend(masker.push(&[], true).ok()?);
    assert_eq!(masked.len(), body.len());
    Some(masked)
}

fn headers(lines: &str) -> HeaderMap {
    let fields = lines.lines().filter_map(|line| line.split_once(':'));
    fields
        .filter_map(|(name, value)| Some((name.parse::<http::HeaderName>().ok()?, value.trim().parse().ok()?)))
        .collect()
}
