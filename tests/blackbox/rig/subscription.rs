//! A stand-in for the hosts at which an agent's subscription logs in, is refreshed and is used.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Response;
use serde_json::{Value, json};

use super::{Body, SECRET, Seen, model, reply};

/// Ends every real token, so that one search finds any of them.
pub const REAL: &str = "RealTokenOfThePerson";
const FAR_FUTURE: u64 = 4_102_444_800;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

#[derive(Default)]
pub struct State {
    /// The number of the newest tokens. The person's first ones are 0.
    pub generation: u32,
    /// Access tokens with a lower number are turned down.
    pub oldest_valid: u32,
    pub requests_for_tokens: u32,
    pub is_revoked: bool,
    holds_answers: bool,
    holds_refusals: bool,
}

pub struct Subscription {
    pub agent: Agent,
    state: Mutex<State>,
    released: Condvar,
}

impl Agent {
    /// Under the rig's root.
    pub fn login_file(self) -> &'static str {
        match self {
            Self::Claude => "home/.claude/.credentials.json",
            Self::Codex => "home/.codex/auth.json",
            Self::Gemini => "home/.gemini/oauth_creds.json",
        }
    }

    /// The login file with the first tokens, as the agent itself writes it.
    pub fn first_login(self, is_expired: bool) -> Value {
        let expiry = if is_expired { 1 } else { FAR_FUTURE };
        let access = self.access_token(0, expiry);
        let refresh = self.refresh_token(0);
        match self {
            Self::Claude => json!({"claudeAiOauth": {
                "accessToken": access, "refreshToken": refresh, "expiresAt": expiry * 1000,
                "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
            }}),
            Self::Codex => json!({
                "auth_mode": "chatgpt", "OPENAI_API_KEY": null, "last_refresh": "2026-01-01T00:00:00Z",
                "tokens": {"id_token": id_token(), "access_token": access, "refresh_token": refresh, "account_id": "account"},
            }),
            Self::Gemini => json!({
                "access_token": access, "refresh_token": refresh, "id_token": id_token(), "token_type": "Bearer",
                "expiry_date": expiry * 1000,
            }),
        }
    }

    /// Google does not rotate them.
    pub fn refresh_token(self, generation: u32) -> String {
        format!("refresh-{}-{REAL}", if self == Self::Gemini { 0 } else { generation })
    }

    fn access_token(self, generation: u32, expiry: u64) -> String {
        match self {
            Self::Claude => format!("sk-ant-oat01-access-{generation}-{REAL}"),
            Self::Codex => jwt(expiry, &format!("access-{generation}-{REAL}")),
            Self::Gemini => format!("ya29.access-{generation}-{REAL}"),
        }
    }
}

impl Subscription {
    pub fn new(agent: Agent) -> Arc<Self> {
        Arc::new(Self { agent, state: Mutex::default(), released: Condvar::new() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// While this is on, a refresh spends its token but gets no answer yet.
    pub fn hold_answers(&self, holds: bool) {
        self.state().holds_answers = holds;
        self.released.notify_all();
    }

    /// The same for the answer to a refresh whose token has been spent.
    pub fn hold_refusals(&self, holds: bool) {
        self.state().holds_refusals = holds;
        self.released.notify_all();
    }

    pub fn answer(&self, seen: &Seen) -> Response<Body> {
        match seen.path.as_str() {
            "/v1/oauth/token" | "/oauth/token" | "/token" => self.issue_tokens(seen),
            "/v1/oauth/token/revoke" | "/oauth/revoke" => {
                self.state().is_revoked |= seen.text().contains(REAL);
                json_reply(200, &json!({}))
            }
            "/api/accounts/deviceauth/usercode" => {
                json_reply(200, &json!({"device_auth_id": "device", "user_code": "CODE", "interval": "1"}))
            }
            "/api/accounts/deviceauth/token" => {
                json_reply(200, &json!({"authorization_code": "granted", "code_challenge": "c", "code_verifier": "v"}))
            }
            _ if self.accepts(seen.header("authorization")) => use_subscription(seen),
            _ => json_reply(
                401,
                &json!({"type": "error", "error": {"type": "authentication_error", "message": "expired"}}),
            ),
        }
    }

    fn accepts(&self, authorization: &str) -> bool {
        let state = self.state();
        let is_token =
            |generation| authorization == format!("Bearer {}", self.agent.access_token(generation, FAR_FUTURE));
        !state.is_revoked && (state.oldest_valid..=state.generation).any(is_token)
    }

    fn issue_tokens(&self, seen: &Seen) -> Response<Body> {
        let body = seen.text();
        let mut state = self.state();
        state.requests_for_tokens += 1;
        let is_new_login = body.contains("authorization_code") && body.contains("granted");
        let has_client = body.contains("client_id") && (self.agent != Agent::Gemini || body.contains("client_secret"));
        if !has_client {
            return json_reply(401, &json!({"error": "invalid_client"}));
        }
        if !is_new_login && (state.is_revoked || !body.contains(&self.agent.refresh_token(state.generation))) {
            let _state = self.released.wait_while(state, |state| state.holds_refusals).unwrap();
            return json_reply(400, &json!({"error": "invalid_grant"}));
        }
        state.generation += 1;
        let generation = state.generation;
        let _state = self.released.wait_while(state, |state| state.holds_answers).unwrap();

        let mut answer = json!({
            "access_token": self.agent.access_token(generation, FAR_FUTURE), "token_type": "Bearer",
            "expires_in": FAR_FUTURE - UNIX_EPOCH.elapsed().unwrap().as_secs(),
        });
        if is_new_login || self.agent != Agent::Gemini {
            answer["refresh_token"] = self.agent.refresh_token(generation).into();
        }
        if self.agent == Agent::Claude {
            answer["scope"] = "user:inference user:profile".into();
            answer["account"] = json!({"uuid": "account", "email_address": "test@example.com"});
            answer["organization"] = json!({"uuid": "organization"});
        } else {
            answer["id_token"] = id_token().into();
        }
        json_reply(200, &answer)
    }
}

fn use_subscription(seen: &Seen) -> Response<Body> {
    let as_api_call = |path: &str| {
        let mut call = Seen { path: path.into(), ..seen.clone() };
        call.headers.insert("x-api-key", SECRET.parse().unwrap());
        model::answer(&call, "true")
    };
    let answer = match seen.path.as_str() {
        "/v1/messages" => return as_api_call("/v1/messages"),
        "/backend-api/codex/responses" => return as_api_call("/v1/responses"),
        "/v1internal:streamGenerateContent" => {
            let content = json!({"role": "model", "parts": [{"text": model::ANSWER}]});
            let event = json!({"response": {"candidates": [{"content": content, "finishReason": "STOP"}]}});
            return reply(200, &[("content-type", "text/event-stream")], format!("data: {event}\n\n"));
        }
        "/backend-api/wham/accounts/check" => json!({"accounts": [{
            "id": "account", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT",
        }]}),
        "/tokeninfo" => json!({"expires_in": 3600, "scope": "email"}),
        "/oauth2/v2/userinfo" => json!({"email": "test@example.com"}),
        "/v1internal:loadCodeAssist" => {
            json!({"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project"})
        }
        "/api/oauth/usage" => json!({"echo": seen.header("authorization")}),
        _ => return reply(404, &[], ""),
    };
    json_reply(200, &answer)
}

fn json_reply(status: u16, body: &Value) -> Response<Body> {
    reply(status, &[("content-type", "application/json")], body.to_string())
}

fn id_token() -> String {
    jwt(FAR_FUTURE, &format!("identity-{REAL}"))
}

fn jwt(expiry: u64, signature: &str) -> String {
    let account = json!({"chatgpt_plan_type": "plus", "chatgpt_account_id": "account", "chatgpt_user_id": "user"});
    let claims = json!({"exp": expiry, "email": "test@example.com", "https://api.openai.com/auth": account});
    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    format!("{}.{}.{signature}", encode(json!({"alg": "RS256"})), encode(claims))
}

/// Starts a proxy that takes every CONNECT to this port of loopback, for an agent that runs with no Garita.
pub fn start_plain_proxy(origin_port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            std::thread::spawn(move || tunnel(client, origin_port));
        }
    });
    port
}

fn tunnel(mut client: TcpStream, origin_port: u16) -> io::Result<()> {
    for line in io::BufRead::lines(io::BufReader::new(&client)) {
        if line?.is_empty() {
            break;
        }
    }
    let origin = TcpStream::connect(("127.0.0.1", origin_port))?;
    io::Write::write_all(&mut client, b"HTTP/1.1 200 OK\r\n\r\n")?;
    let carry = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| carry(&client, &origin));
        carry(&origin, &client);
    });
    Ok(())
}
