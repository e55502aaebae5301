//! Puts the secret where the placeholder stood.

mod aws;
mod json_fields;
mod jwt;
mod mint;
mod token_endpoint;

use std::sync::Arc;

use garita_gate::Permit;
use garita_policy::{Code, Refusal};
use http::header::AUTHORIZATION;
use http::{Request, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::body::OutgoingBody;
use crate::classify::{Login, Place, RequestInfo};
use crate::message::headers::{basic_auth, sensitive_value};
use crate::send::Upstream;

/// Telegram's tokens hold a colon, which it wants as it is.
const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b':');

pub(crate) async fn secret(
    request: &mut Request<OutgoingBody>,
    info: &RequestInfo,
    permit: &Permit,
    upstream: &Arc<Upstream>,
) -> Result<(), Refusal> {
    let Some(place) = &info.place else { return Ok(()) };
    let Some(credential) = permit.credential() else { return Ok(()) };
    let mint = {
        let credential = credential.clone();
        let upstream = upstream.clone();
        move |stored| mint::token(credential, stored, upstream)
    };
    let secret = permit.secret(mint).await?;
    let unusable = |problem: &str| {
        Code::Policy.because(format!("The secret of `{}` {problem}. The request was not sent.", credential.name))
    };
    match place {
        Place::Header(name, span) => {
            let old = request.headers()[name].as_bytes();
            let new = sensitive_value(&[&old[..span.start], secret.expose(), &old[span.end..]]);
            request.headers_mut().insert(name, new.ok_or_else(|| unusable("holds a character that a header cannot"))?);
        }
        Place::Basic(login) => {
            let value = match login {
                Login::User(user) => basic_auth(&[user, b":", secret.expose()]),
                Login::Password(password) => basic_auth(&[secret.expose(), b":", password]),
            };
            request.headers_mut().insert(AUTHORIZATION, value);
        }
        Place::Url(span) => {
            let mut parts = std::mem::take(request.uri_mut()).into_parts();
            let old = parts.path_and_query.as_ref().map_or("", |resource| resource.as_str());
            let encoded = percent_encode(secret.expose(), ESCAPED_IN_URL);
            parts.path_and_query = format!("{}{encoded}{}", &old[..span.start], &old[span.end..]).parse().ok();
            *request.uri_mut() = Uri::from_parts(parts).map_err(|_| unusable("makes the URL too long"))?;
        }
        Place::Aws(scope) => aws::sign(request, scope, &secret).map_err(|error| unusable(&error.to_string()))?,
    }
    Ok(())
}
