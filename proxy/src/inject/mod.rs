//! Puts the secret where the placeholder stood.

mod aws;
mod form_field;
mod jwt;
pub(crate) mod login;
mod mint;
mod token_endpoint;

use bytes::Bytes;
use garita_gate::Permit;
use garita_policy::{Code, Refusal};
use http::header::AUTHORIZATION;
use http::uri::PathAndQuery;
use http::{Request, Uri};
use zeroize::Zeroizing;

use crate::body::OutgoingBody;
use crate::classify::{Login, Place, RequestInfo};
use crate::message::headers::sensitive_value;

pub(crate) async fn secret(
    request: &mut Request<OutgoingBody>,
    info: &RequestInfo,
    permit: &Permit,
) -> Result<(), Refusal> {
    let Some(credential) = permit.credential() else { return Ok(()) };
    let secret = permit.secret_or_token(mint::token).await?;
    if let Some(span) = &info.place_in_form {
        Box::pin(form_field::fill(request, span, &secret)).await?;
    }
    let Some(place) = &info.place else { return Ok(()) };
    let unusable = |problem: &str| {
        Code::Policy.because(format!("The secret of `{}` {problem}. The request was not sent.", credential.name))
    };
    let header =
        |parts: &[&[u8]]| sensitive_value(parts).ok_or_else(|| unusable("holds a character that a header cannot"));
    match place {
        Place::Header(name, span) => {
            let old = request.headers()[name].as_bytes();
            let new = header(&[&old[..span.start], secret.raw().expose(), &old[span.end..]])?;
            request.headers_mut().insert(name, new);
        }
        Place::Basic(login) => {
            let value = match login {
                Login::User(user) => secret.as_basic_password(user),
                Login::Password(password) => secret.as_basic_user(password),
            };
            request.headers_mut().insert(AUTHORIZATION, header(&[&value])?);
        }
        Place::Url(span) => {
            let mut parts = std::mem::take(request.uri_mut()).into_parts();
            let old = parts.path_and_query.as_ref().map_or("", PathAndQuery::as_str).as_bytes();
            let new = Zeroizing::new([&old[..span.start], &secret.for_url(), &old[span.end..]].concat());
            parts.path_and_query = PathAndQuery::from_maybe_shared(Bytes::from_owner(new)).ok();
            *request.uri_mut() = Uri::from_parts(parts).map_err(|_| unusable("makes the URL too long"))?;
        }
        Place::Aws(scope) => aws::sign(request, scope, secret.raw()).map_err(|error| unusable(&error.to_string()))?,
    }
    Ok(())
}
