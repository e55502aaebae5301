//! Reads the one field of a form that a preset declares as a place for the secret.

use std::ops::Range;

use garita_policy::{Claim, HttpAction, KeyFingerprint, Policy, Refusal};
use http::request::Parts;

use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::message::{Coding, FORM_TYPE, has_only_type};

/// No client repeats the field. This bounds what a form of nothing else costs.
const MAX_VALUES: usize = 16;

#[derive(Default)]
pub(super) struct FormField {
    /// The bytes of the body that are the placeholder.
    pub place: Option<Range<usize>>,
    /// The field's other values.
    pub keys: Vec<KeyFingerprint>,
}

struct Value {
    span: Range<usize>,
    decoded: Vec<u8>,
}

/// Where the head has no placeholder and the field has one, this also sets the action's claim.
pub(super) async fn read(
    connection: &ClientConnection,
    policy: &Policy,
    name: &'static str,
    action: &mut HttpAction,
    head: &Parts,
    body: &mut IncomingBody,
) -> Result<FormField, Refusal> {
    let mut field = FormField::default();
    if body.is_empty() || !has_only_type(&head.headers, FORM_TYPE) {
        return Ok(field);
    }
    let held = connection.hold(body).await?;
    let read = held.inspect(&head.headers, move |form| (values_of(name, form), is_only_a_form(form))).await?;
    let Some((values, is_only_a_form)) = read else { return Ok(field) };
    let takes_secret = is_only_a_form && Coding::of(&head.headers) == Ok(None);

    for Value { span, decoded } in values {
        let mut credentials = policy.http_credentials_of(&action.target.host);
        let Some(credential) = credentials.find(|credential| credential.placeholder.is(&decoded)) else {
            field.keys.push(KeyFingerprint::of(decoded));
            continue;
        };
        let declares_field = credential.http().is_some_and(|http| http.preset.body_field.is_some());
        let claim = Claim::Placed(credential.name.clone());
        if takes_secret && declares_field && (action.claim == Claim::None || action.claim == claim) {
            action.claim = claim;
            field.place = Some(span);
        }
    }
    Ok(field)
}

fn values_of(name: &str, form: &[u8]) -> Vec<Value> {
    let mut values = Vec::new();
    let mut start = 0;
    for pair in form.split(|byte| *byte == b'&') {
        let end = start + pair.len();
        if let Some((own_name, value)) = form_urlencoded::parse(pair).next()
            && let Some(equals) = memchr::memchr(b'=', pair)
            && own_name == name
            && !value.is_empty()
        {
            if values.len() == MAX_VALUES {
                // The whole form stands for the rest, so that none of them goes unseen.
                values.push(Value { span: 0..0, decoded: form.into() });
                break;
            }
            values.push(Value { span: start + equals + 1..end, decoded: value.as_bytes().into() });
        }
        start = end + 1;
    }
    values
}

/// A server that took the body for JSON or multipart would find the secret inside some other value.
fn is_only_a_form(body: &[u8]) -> bool {
    !body.trim_ascii_start().starts_with(b"{") && !body.trim_ascii_start().starts_with(b"[") && !body.contains(&b'\n')
}
