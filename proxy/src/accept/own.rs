//! What Garita's own clients may ask of the proxy: what the session may use, a new credential, a signature, or
//! something of the desktop.

use std::time::SystemTime;

use bytes::Bytes;
use garita_certs::Authority;
use garita_gate::{CredentialInfo, Snapshot};
use garita_policy::{Code, Name, Refusal};
use garita_signing::MAX_OBJECT_BYTES;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};

use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::error::bad_request;
use crate::reply::ReplyBody;

/// No web page can make a browser send a request with this scheme.
pub(super) const SCHEME: &str = "garita";
pub const OFFER: &str = "garita://session/offer";
pub const CREDENTIAL_REQUEST: &str = "garita://session/credential-request";
/// The credential's name follows. The body is the object to sign.
pub const SIGN: &str = "garita://session/sign/";
/// The body is the link.
pub const OPEN_LINK: &str = "garita://session/open";
/// A type of image follows, or nothing for the list of types.
pub const CLIPBOARD: &str = "garita://session/clipboard/";
pub const CHANNEL_HEADER: &str = "garita-channel";
const MAX_SHORT_BODY_BYTES: usize = 32 << 10;

/// What a session may use.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub credentials: Vec<CredentialInfo>,
    /// In PEM form, to trust beside the system's.
    pub roots: String,
}

/// A credential that an agent would like. It is only shown to the person.
#[derive(Serialize, Deserialize)]
pub struct CredentialRequest {
    pub name: String,
    pub hosts: Vec<String>,
    pub why: String,
}

pub(super) async fn answer(
    connection: &ClientConnection,
    request: Request<Incoming>,
) -> Result<Response<ReplyBody>, Refusal> {
    let description = format!("{} {}", request.method(), request.uri());
    match carry_out(connection, request).await {
        Ok(answer) => Ok(Response::new(ReplyBody::local(answer))),
        Err(refusal) if refusal.is_logged() => Err(refusal),
        Err(refusal) => Err(connection.refuse(&description, refusal).await),
    }
}

async fn carry_out(connection: &ClientConnection, request: Request<Incoming>) -> Result<Bytes, Refusal> {
    let snapshot = connection.proxy.gate.check_session(&connection.client)?;
    let (head, body) = request.into_parts();
    let url = head.uri.to_string();
    let answer = if url == CREDENTIAL_REQUEST {
        show_credential_request(connection, body).await?;
        Bytes::new()
    } else if url == OPEN_LINK {
        let link = read_short_body(body).await?;
        let link = str::from_utf8(&link).map_err(|_| bad_request("The link is not text."))?;
        garita_desktop::open_link(&connection.proxy.gate, &connection.client, link).await?;
        Bytes::new()
    } else if let Some(media_type) = url.strip_prefix(CLIPBOARD) {
        read_clipboard(connection, media_type).await?
    } else if let Some(name) = url.strip_prefix(SIGN) {
        sign(connection, name.parse().map_err(bad_request)?, body).await?.into()
    } else {
        serde_json::to_vec(&offer(connection, &snapshot)?).expect("an offer is plain data").into()
    };
    Ok(answer)
}

async fn read_clipboard(connection: &ClientConnection, media_type: &str) -> Result<Bytes, Refusal> {
    let gate = &connection.proxy.gate;
    if !media_type.is_empty() {
        return Ok(Bytes::from_owner(garita_desktop::clipboard_image(gate, &connection.client, media_type).await?));
    }
    let types = garita_desktop::clipboard_image_types(gate, &connection.client).await?;
    Ok(types.iter().flat_map(|media_type| [media_type, "\n"]).collect::<String>().into())
}

async fn read_short_body(body: Incoming) -> Result<Bytes, Refusal> {
    let collected = Limited::new(body, MAX_SHORT_BODY_BYTES).collect().await;
    Ok(collected.map_err(|error| bad_request(error.to_string()))?.to_bytes())
}

async fn sign(connection: &ClientConnection, credential: Name, body: Incoming) -> Result<String, Refusal> {
    let mut body = IncomingBody::Unread(body);
    let held = connection.hold(&mut body).await?;
    if held.length > MAX_OBJECT_BYTES as u64 {
        return Err(Code::TooLarge.because("Garita signs no commit or tag of more than 1 MiB."));
    }
    let object = held.inspect(&HeaderMap::new(), <[u8]>::to_vec).await?.unwrap_or_default();
    garita_signing::sign(&connection.proxy.gate, &connection.client, credential, &object).await
}

async fn show_credential_request(connection: &ClientConnection, body: Incoming) -> Result<(), Refusal> {
    let body = read_short_body(body).await?;
    let CredentialRequest { name, hosts, why } =
        serde_json::from_slice(&body).map_err(|error| bad_request(error.to_string()))?;
    let lines = [format!("For: {}", hosts.join(", ")), format!("Name: {name}"), format!("It says: {why}")];
    connection.proxy.gate.pass_on_credential_request(&connection.client, &lines).await;
    Ok(())
}

fn offer(connection: &ClientConnection, snapshot: &Snapshot) -> Result<Offer, Refusal> {
    let mut credentials = CredentialInfo::all(snapshot);
    credentials.retain(|credential| connection.client.may_use(&credential.name));
    let own_root = Authority::new(&snapshot.ca_key)
        .and_then(|authority| authority.certificate(SystemTime::now()))
        .map_err(|error| bad_request(error.to_string()))?;
    let mut roots = garita_certs::bundle([&own_root]);
    for extra in snapshot.roots.values() {
        roots.push_str(extra);
    }
    Ok(Offer { credentials, roots })
}
