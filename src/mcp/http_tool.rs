//! The `http_request` tool. It puts the placeholder where the credential goes, as any client would.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use garita_gate::CredentialInfo;
use garita_policy::Inject;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{credential, output};
use crate::proxy_client::{self, ProxyClient};

/// What the model writes in a URL for a credential that goes in the path.
const PATH_MARKER: &str = "{credential}";

#[derive(Deserialize, JsonSchema)]
pub struct HttpRequest {
    /// The name of a credential, as list_credentials gives it
    credential: String,
    /// GET unless given
    #[serde(default)]
    method: String,
    /// A whole https URL. For a credential that goes in the path, write {credential} there
    url: String,
    /// Further headers. Leave authentication out
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Text to send as it is, or an object or array to send as JSON
    #[serde(default)]
    #[schemars(extend("anyOf" = [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {}}]))]
    body: Value,
}

impl HttpRequest {
    pub async fn send(self) -> Result<String> {
        let proxy = ProxyClient::find()?;
        let offer = proxy.offer().await?;
        let request = self.build(credential::find(&offer, &self.credential)?)?;
        let (response, _connection) = proxy.send_https(&offer, request).await?;
        let (head, body) = response.into_parts();
        let content = read_limited(body).await?;
        if proxy_client::refusal_code(&head.headers).is_some() {
            bail!("{}", String::from_utf8_lossy(&content).trim());
        }
        let mut result = format!("HTTP {}\n", head.status);
        for (name, value) in &head.headers {
            result += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
        }
        Ok(format!("{result}\n{}", output::fit(&content)?))
    }

    fn build(&self, credential: &CredentialInfo) -> Result<Request<Full<Bytes>>> {
        let place: Inject = credential
            .inject
            .first()
            .and_then(|place| place.parse().ok())
            .context("This credential is a key, and no token. Use ssh_exec to log in, or git to sign.")?;
        let method = if self.method.is_empty() { "GET".to_owned() } else { self.method.to_ascii_uppercase() };
        let url = place_in_url(&self.url, &place, &credential.placeholder)?;
        let body = match &self.body {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            json => json.to_string(),
        };
        let is_json = body.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(&body).is_ok();

        let mut builder = Request::builder().method(method.as_str()).uri(url);
        for (name, value) in &self.headers {
            builder = builder.header(name, value);
        }
        let mut request = builder.body(body.into()).context("The method, the URL or a header is malformed")?;
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static("garita-mcp"));
        if is_json {
            request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        place_in_headers(&mut request, &place, &credential.placeholder)?;
        Ok(request)
    }
}

/// Reads the body, but stops soon after there is more than can be saved.
async fn read_limited(mut body: Incoming) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    while content.len() <= output::MAX_SAVED_BYTES
        && let Some(frame) = body.frame().await
    {
        let frame = frame.context("upstream: the reply was cut short")?;
        if let Some(data) = frame.data_ref() {
            content.extend_from_slice(data);
        }
    }
    Ok(content)
}

/// The URL without its fragment, and with the placeholder if that goes in the query or in the path.
fn place_in_url(url: &str, place: &Inject, placeholder: &str) -> Result<String> {
    let url = url.split('#').next().unwrap_or_default();
    match place {
        Inject::Query(name) => {
            let separator = if url.contains('?') { '&' } else { '?' };
            Ok(format!("{url}{separator}{name}={placeholder}"))
        }
        Inject::Path => {
            ensure!(url.contains(PATH_MARKER), "This credential goes in the path: write {PATH_MARKER} there.");
            Ok(url.replace(PATH_MARKER, placeholder))
        }
        _ => Ok(url.to_owned()),
    }
}

fn place_in_headers(request: &mut Request<Full<Bytes>>, place: &Inject, placeholder: &str) -> Result<()> {
    let (name, value) = match place {
        Inject::Query(_) | Inject::Path => return Ok(()),
        Inject::Bearer | Inject::Basic(_) => (AUTHORIZATION, format!("Bearer {placeholder}")),
        Inject::Header(name) => (name.parse()?, placeholder.to_owned()),
        Inject::Aws => {
            let host = request.uri().host().unwrap_or_default();
            let AwsScope { service, region } =
                AwsScope::of_host(host).context("The host does not say which AWS service and region it is.")?;
            if service == "s3" {
                request.headers_mut().insert("x-amz-content-sha256", HeaderValue::from_static("UNSIGNED-PAYLOAD"));
            }
            // The proxy signs the request, and takes only the placeholder, the region and the service from this.
            let scope = format!("{placeholder}/0/{region}/{service}/aws4_request");
            (AUTHORIZATION, format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host"))
        }
    };
    // A service may want another scheme, which the model can then write around the placeholder itself.
    let given = request.headers().get(&name);
    let is_placed = given.is_some_and(|given| String::from_utf8_lossy(given.as_bytes()).contains(placeholder));
    if !is_placed {
        request.headers_mut().insert(name, value.parse()?);
    }
    Ok(())
}

struct AwsScope {
    service: String,
    region: String,
}

impl AwsScope {
    /// Reads `SERVICE.REGION.amazonaws.com`, or `SERVICE.amazonaws.com` for a global service.
    fn of_host(host: &str) -> Option<Self> {
        let mut labels = host.strip_suffix(".amazonaws.com")?.rsplit('.');
        let last = labels.next()?;
        let is_region = last.contains('-') && last.ends_with(|character: char| character.is_ascii_digit());
        if is_region {
            Some(Self { service: labels.next()?.to_owned(), region: last.to_owned() })
        } else {
            Some(Self { service: last.to_owned(), region: "us-east-1".to_owned() })
        }
    }
}
