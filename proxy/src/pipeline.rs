//! The way of one request, the same for HTTP/1, HTTP/2 and upgrades.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use garita_gate::{Cancellation, Outcome, Permit};
use garita_logins::TokenCall;
use garita_policy::{Action, Effect, HttpAction, Refusal};
use http::header::{CONTENT_TYPE, HeaderValue};
use http::request::Parts;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use crate::body::{IncomingBody, OutgoingBody};
use crate::classify::{self, Classified, RequestInfo};
use crate::context::{ClientConnection, Destination};
use crate::error::RequestError;
use crate::message::is_grpc_call;
use crate::reply::{self, RefusalFormat, ReplyBody, ReplyOptions};
use crate::send::{self, HostBody, SendOptions};
use crate::{card, inject};

/// `format` is changed if the request's body shows that its client needs another.
pub(crate) async fn handle(
    connection: &ClientConnection,
    request: Request<Incoming>,
    format: &mut RefusalFormat,
) -> Result<Response<ReplyBody>, RequestError> {
    let (mut head, body) = request.into_parts();
    let client_is_sending = IncomingBody::is_on_its_way(&head, &body);
    let mut body = IncomingBody::Unread(body);

    let (mut permit, info) = match admit(connection, &mut head, &mut body, format).await {
        Ok(admitted) => admitted,
        Err(refusal) => {
            if client_is_sending {
                Box::pin(body.discard()).await;
            }
            return Err(refusal.into());
        }
    };

    if let Some(call) = info.token_call {
        return Box::pin(answer_token_call(permit, *call, &head)).await;
    }

    let client_upgrade = head.extensions.remove::<OnUpgrade>();
    let reply_options = ReplyOptions::negotiate(&mut head, &info, &permit);
    let body = OutgoingBody::new(body, &mut permit, is_grpc_call(&head));
    let request = Request::from_parts(head, body);
    let sent = {
        let sending = pin!(inject_and_send(connection, &permit, &info, request, client_is_sending));
        until_cancelled(permit.cancellation(), sending).await
    };
    let response = sent.map_err(|error| error.map_refusal(|refusal| permit.fail(refusal)))?;

    permit.set_result(Outcome::Number(response.status().as_u16().into()));
    if response.status() == StatusCode::UNAUTHORIZED {
        permit.discard_token();
    }
    let has_switched = info.is_upgrade && response.status() == StatusCode::SWITCHING_PROTOCOLS;
    match client_upgrade {
        Some(client) if has_switched => Ok(reply::switch_protocols(client, response, permit)?),
        _ => Ok(reply::scrubbed(response, reply_options, permit)?),
    }
}

/// Classifies the request and puts it to the gate, which has the card prepared only if it must ask a person.
async fn admit(
    connection: &ClientConnection,
    head: &mut Parts,
    body: &mut IncomingBody,
    format: &mut RefusalFormat,
) -> Result<(Permit, RequestInfo), Refusal> {
    if let Destination::Refused(refusal) = &connection.destination {
        return Err(refusal.clone());
    }
    // The rare paths are boxed, here and elsewhere, so that the common path's future stays small.
    let Classified { action, info, parsed_body, push_report } = match classify::request(connection, head, body).await {
        Ok(classified) => classified,
        Err(refusal) => return Err(Box::pin(connection.refuse(&classify::outline(connection, head), refusal)).await),
    };
    if let Some(report) = push_report {
        *format = RefusalFormat::GitPush(Some(Box::new(report)));
    }
    let judged = card::Judged::of(&action);
    let card = async { Box::pin(card::prepare(connection, head, &info, body, parsed_body, judged)).await };
    let permit = connection.proxy.gate.admit(&connection.client, Action::Http(action), card).await?;
    Ok((permit, info))
}

/// The session gets Garita's own answer, and never the login host's.
async fn answer_token_call(
    mut permit: Permit,
    call: TokenCall,
    head: &Parts,
) -> Result<Response<ReplyBody>, RequestError> {
    let Action::Http(HttpAction { effect: Effect::Login(step), .. }) = permit.action() else {
        unreachable!("only a step of a login has a token call");
    };
    let answer = inject::login::answer(&permit, *step, call, &head.headers).await;
    let mut response = Response::new(ReplyBody::local(answer.map_err(|refusal| permit.fail(refusal))?));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    permit.set_result(Outcome::Number(response.status().as_u16().into()));
    Ok(response)
}

async fn inject_and_send(
    connection: &ClientConnection,
    permit: &Permit,
    info: &RequestInfo,
    mut request: Request<OutgoingBody>,
    client_is_sending: bool,
) -> Result<Response<HostBody>, RequestError> {
    let may_repeat =
        matches!(permit.action(), Action::Http(action) if action.effect == Effect::Read) && !permit.is_single_use();
    let options = SendOptions::new(request.version(), &connection.client, may_repeat);
    let result = match inject::secret(&mut request, info, permit).await {
        Ok(()) => send::request(permit.route()?, &info.origin, &mut request, options).await,
        Err(refusal) => Err(refusal.into()),
    };
    // The body is still here only if nothing was sent.
    if client_is_sending && let Some(unread) = request.into_body().into_unread() {
        Box::pin(unread.discard()).await;
    }
    result
}

/// A revocation that comes before the request leaves, or before the response arrives, drops the request.
async fn until_cancelled<T>(
    mut cancellation: Cancellation,
    mut work: Pin<&mut impl Future<Output = Result<T, RequestError>>>,
) -> Result<T, RequestError> {
    poll_fn(|context| match Pin::new(&mut cancellation).poll(context) {
        Poll::Ready(refusal) => Poll::Ready(Err(refusal.into())),
        Poll::Pending => work.as_mut().poll(context),
    })
    .await
}
