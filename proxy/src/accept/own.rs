//! What Garita's own clients may ask of the proxy: what the session may use, a new credential, or a signature.

use std::time::SystemTime;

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
pub const CREDENTIAL_REQUEST: &str = "garita://session/wish";
/// The credential's name follows. The body is the object to sign.
pub const SIGN: &str = "garita://session/sign/";
pub const CHANNEL_HEADER: &str = "garita-channel";
const MAX_CREDENTIAL_REQUEST_BYTES: usize = 16 << 10;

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
    let snapshot = match connection.proxy.gate.check_session(&connection.client) {
        Ok(snapshot) => snapshot,
        Err(refusal) => return Err(connection.refuse("a question about the session", refusal).await),
    };
    if request.uri() == CREDENTIAL_REQUEST {
        show_credential_request(connection, request.into_body()).await?;
        return Ok(Response::new(ReplyBody::empty()));
    }
    if let Some(name) = request.uri().to_string().strip_prefix(SIGN) {
        let signature = sign(connection, name.parse().map_err(bad_request)?, request.into_body()).await?;
        return Ok(Response::new(ReplyBody::local(signature.into_bytes())));
    }
    let offer = serde_json::to_vec(&offer(connection, &snapshot)?).expect("an offer is plain data");
    Ok(Response::new(ReplyBody::local(offer)))
}

async fn sign(connection: &ClientConnection, credential: Name, body: Incoming) -> Result<String, Refusal> {
    let mut body = IncomingBody::Unread(body);
    let held = connection.hold(&mut body).await?;
    if held.length > MAX_OBJECT_BYTES as u64 {
        let refusal = Code::TooLarge.because("Garita signs no commit or tag of more than 1 MiB.");
        return Err(connection.refuse(&format!("sign with {credential}"), refusal).await);
    }
    let object = held.inspect(&HeaderMap::new(), <[u8]>::to_vec).await?.unwrap_or_default();
    garita_signing::sign(&connection.proxy.gate, &connection.client, credential, &object).await
}

async fn show_credential_request(connection: &ClientConnection, body: Incoming) -> Result<(), Refusal> {
    let body = Limited::new(body, MAX_CREDENTIAL_REQUEST_BYTES).collect().await;
    let body = body.map_err(|error| bad_request(error.to_string()))?.to_bytes();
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
