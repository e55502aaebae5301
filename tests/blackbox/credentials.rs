//! Where a credential's secret comes from (`mint`, `from`), and limits on its use (`rate`, `run --with`).

use std::sync::{Mutex, OnceLock, mpsc};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Response;
use hyper::body::Frame;
use serde_json::{Value, json};

use crate::rig::*;

const OAUTH_CLIENT: &str = "mint: {kind: oauth_client, token_url: 'https://auth.example/token', client_id: app}";
const OAUTH_REFRESH: &str = "mint: {kind: oauth_refresh, token_url: 'https://auth.example/token', client_id: app}";

/// A policy whose one credential has these further settings.
fn policy(settings: &str) -> String {
    format!("credentials:\n  deploy: {{hosts: [api.example], env: TOKEN, {settings}}}")
}

/// The `Authorization` header of each request that has reached the API.
fn tokens_sent(rig: &Rig) -> Vec<String> {
    let requests = rig.origin.seen();
    requests.iter().filter(|seen| seen.host == "api.example").map(|seen| seen.header("authorization").into()).collect()
}

fn count_token_requests(rig: &Rig) -> usize {
    rig.origin.requests().iter().filter(|request| *request == "POST /token").count()
}

/// A token endpoint that accepts each refresh token once, and an API that echoes both of the current tokens.
fn rotate_tokens(seen: &Seen, generation: &mut u32) -> Response<Body> {
    if seen.host == "api.example" {
        return reply(200, &[], format!("{} refresh-token-{generation}", seen.header("authorization")));
    }
    if !seen.text().contains(&format!("refresh_token=refresh-token-{generation}")) {
        let error = json!({"error": "invalid_grant", "error_description": seen.text()});
        return reply(400, &[], error.to_string());
    }
    *generation += 1;
    let tokens = json!({
        "access_token": format!("access-token-{generation}"),
        "refresh_token": format!("refresh-token-{generation}"),
        "expires_in": 3600,
    });
    reply(200, &[], tokens.to_string())
}

#[test]
fn a_refresh_happens_once_at_a_time_and_its_rotated_token_outlasts_a_crash() {
    let generation = Mutex::new(0);
    let rig = Rig::serving(&policy(OAUTH_REFRESH), move |seen| rotate_tokens(seen, &mut generation.lock().unwrap()));
    rig.set_secret("deploy", "refresh-token-0");
    let output = rig.agent("for i in $(seq 8); do OUT=/tmp/$i call https://api.example/ & done; wait; cat /tmp/?");
    assert_has(output.ok(), &["Bearer ****"]);
    assert!(!output.ok().contains("token-"), "{}", output.stdout);
    assert_eq!(tokens_sent(&rig), ["Bearer access-token-1"; 8]);

    rig.sh(&format!("kill -KILL {}; garita stop", rig.status()["pid"])).ok();
    rig.start_daemon();
    assert_eq!(rig.agent("call https://api.example/").ok(), "200");
    assert_eq!(tokens_sent(&rig)[8], "Bearer access-token-2");

    rig.set_secret("deploy", "refresh-token-stale");
    let refusal = rig.agent("OUT=/tmp/o call https://api.example/; cat /tmp/o");
    assert_has(refusal.ok(), &["upstream", "400 invalid_grant"]);
    assert!(!refusal.ok().contains("stale"));
}

#[test]
fn client_credentials_are_sent_either_way_and_a_token_that_is_turned_down_is_replaced() {
    let mint = "mint: {kind: oauth_client, token_url: 'https://auth.example/token', client_id: app, scopes: [a, b]}";
    for wants_basic in [true, false] {
        let rig = Rig::serving(&policy(mint), move |seen| {
            let has_login = if wants_basic {
                seen.basic_login().as_deref() == Some("app:client%2Fsecret")
            } else {
                seen.text().contains("client_id=app&client_secret=client%2Fsecret")
            };
            let has_grant = seen.text().starts_with("grant_type=client_credentials&scope=a+b");
            match seen.path.as_str() {
                "/token" if has_login && has_grant => reply(200, &[], r#"{"access_token": "minted-token"}"#),
                "/" => reply(200, &[], ""),
                _ => reply(401, &[], r#"{"error": "invalid_client"}"#),
            }
        });
        rig.set_secret("deploy", "client/secret");
        let output = rig.agent("for path in '' '' expired ''; do call https://api.example/$path; done");
        assert_eq!(output.words(), ["200", "200", "401", "200"]);
        // Two tokens are minted. Basic is tried first, so the other way takes two requests for each.
        assert_eq!(count_token_requests(&rig), if wants_basic { 2 } else { 4 });
    }
}

/// The claims of a JWT, once openssl has verified it with the rig's key.
fn verified_claims(rig: &Rig, jwt: &str) -> Value {
    let (signed, signature) = jwt.rsplit_once('.').unwrap();
    rig.write("signature", BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap());
    rig.shell("openssl dgst -sha256 -prverify $ROOT/key.pem -signature $ROOT/signature").input(signed).ok();
    let (_header, claims) = signed.split_once('.').unwrap();
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap()
}

#[test]
fn a_github_app_and_a_google_service_account_sign_for_their_tokens() {
    let answer = |_: &Seen| reply(201, &[], r#"{"token": "minted-token", "access_token": "minted-token"}"#);
    let rig = Rig::serving("", answer);
    rig.apply(&policy("mint: {kind: github_app, app_id: 7, installation_id: 42}"));
    rig.sh("openssl genrsa -traditional -out $ROOT/key.pem 2048; garita $KEY secret set deploy <$ROOT/key.pem").ok();
    assert_eq!(rig.agent("call https://api.example/").ok(), "201");
    let request = rig.origin.seen().remove(0);
    assert_eq!(request.host, "api.github.com");
    assert_eq!(request.path, "/app/installations/42/access_tokens");
    let jwt = request.header("authorization").trim_start_matches("Bearer ");
    assert_eq!(verified_claims(&rig, jwt)["iss"], "7");

    rig.apply(&policy("mint: {kind: google_service_account, scopes: [drive.readonly]}"));
    let key = rig.sh("openssl pkey -in $ROOT/key.pem").stdout;
    rig.set_secret("deploy", &json!({"client_email": "robot@example.com", "private_key": key}).to_string());
    assert_eq!(rig.agent("call https://api.example/").ok(), "201");
    let form = rig.origin.seen()[2].text();
    let (_, jwt) = form.split_once("assertion=").unwrap();
    let claims = verified_claims(&rig, jwt);
    assert_eq!(claims["scope"], "https://www.googleapis.com/auth/drive.readonly");
    assert_eq!(claims["aud"], "https://oauth2.googleapis.com/token");
    assert_eq!(tokens_sent(&rig), ["Bearer minted-token"; 2]);
}

#[test]
fn from_runs_its_command_once_for_many_requests_and_passes_on_none_of_a_failure() {
    let rig = Rig::new(&policy("from: [sh, -c, 'echo run >>$ROOT/runs; cat $ROOT/value']"));
    rig.write("value", format!("{SECRET}\n"));
    let echoes = rig.agent("for i in 1 2 3; do OUT=/tmp/o call https://api.example/; cat /tmp/o; done");
    assert_has(echoes.ok(), &[&mask()]);
    assert!(!echoes.ok().contains(SECRET));
    assert_eq!(rig.read("runs"), "run\n");
    assert_eq!(tokens_sent(&rig), vec![format!("Bearer {SECRET}"); 3]);

    rig.apply(&policy("from: [sh, -c, 'cat $ROOT/value; cat $ROOT/value >&2; exit 3']"));
    let refusal = rig.agent("OUT=/tmp/o call https://api.example/; cat /tmp/o");
    assert_has(refusal.ok(), &["exit status: 3", "not sent"]);
    assert!(!refusal.ok().contains(SECRET));
    assert!(!rig.read("daemon.log").contains(SECRET));
}

#[test]
fn a_rate_is_kept_across_sessions_and_says_when_to_try_again() {
    let rig = Rig::new(&policy("rate: 3/Hour"));
    assert_eq!(rig.agent("call https://api.example/; call https://api.example/").words(), ["200", "200"]);
    let output = rig.agent("call https://api.example/; call https://api.example/ -D /tmp/head; cat /tmp/head");
    assert_has(output.ok(), &["200\nrate_limited", " 429", "retry-after: 3"]);
    assert_eq!(rig.origin.seen().len(), 3);
}

#[test]
fn a_lock_during_a_refresh_keeps_the_rotated_token() {
    static LOCK_HAS_BEGUN: OnceLock<()> = OnceLock::new();
    let rig = Rig::serving(&policy(OAUTH_REFRESH), |_| {
        chunked(&[], |frames| {
            wait_for("the lock", || LOCK_HAS_BEGUN.get());
            let tokens = json!({"access_token": "access-token", "refresh_token": "rotated-token"});
            frames.blocking_send(Ok(Frame::data(tokens.to_string().into()))).unwrap();
        })
    });
    let first = rig.start_agent("call https://api.example/");
    wait_until("the refresh is under way", || !rig.origin.seen().is_empty());
    let locking = rig.shell("garita lock; garita $KEY unlock").start();
    assert_eq!(first.finish().ok(), "locked");
    LOCK_HAS_BEGUN.set(()).unwrap();
    locking.finish().ok();
    rig.agent("call https://api.example/").ok();
    assert_has(rig.origin.seen()[1].text(), &["refresh_token=rotated-token"]);
}

#[test]
fn an_agent_cannot_push_a_live_token_out_of_the_masks_and_each_minting_is_logged() {
    let rig = Rig::serving(&policy(OAUTH_CLIENT), |seen| match seen.path.as_str() {
        "/token" => reply(200, &[], json!({"access_token": format!("minted-{:016x}", fastrand::u64(..))}).to_string()),
        "/store" => reply(200, &[], seen.query.clone()),
        _ => reply(401, &[], ""),
    });
    rig.agent("for i in $(seq 20); do call https://api.example/; done").ok();
    let first = tokens_sent(&rig).remove(0).replace("Bearer ", "");
    assert_eq!(rig.agent(&format!("curl -sS https://api.example/store?{first}")).ok(), "*".repeat(first.len()));
    assert_eq!(count_token_requests(&rig), 5);
    assert_eq!(rig.sh("garita $KEY audit sessions | grep -c 'token_requested *for deploy'").ok(), "5");
}

#[test]
fn a_revoked_session_mints_nothing_when_its_turn_comes() {
    // The token endpoint answers only once the sender is dropped.
    let (hold, release) = mpsc::channel::<()>();
    let release = Mutex::new(release);
    let rig = Rig::serving(&policy(OAUTH_CLIENT), move |_| {
        let _ = release.lock().unwrap().recv();
        reply(500, &[], "")
    });
    let job = rig.start_agent("call https://api.example/1 & call https://api.example/2; wait");
    wait_until("both wait", || rig.activity().len() == 2 && rig.origin.seen().len() == 1);
    rig.sh("garita revoke --all").ok();
    assert_eq!(job.finish().words(), ["revoked"; 2]);
    drop(hold);
    // This request queues behind those two, so by its end they would have asked for their tokens.
    assert_eq!(rig.agent("call https://api.example/3").ok(), "upstream");
    assert_eq!(rig.origin.requests(), ["POST /token"; 2]);
}

#[test]
fn with_limits_a_session_to_the_credentials_named() {
    let rig = Rig::new(&format!("{DEPLOY}  other: {{hosts: [other.example], env: OTHER}}"));
    let placeholder = rig.agent("echo $TOKEN").ok().to_owned();
    let script = format!(
        "echo ${{TOKEN:-unset}}
         TOKEN={placeholder} call https://api.example/
         TOKEN=$OTHER call https://other.example/"
    );
    assert_eq!(rig.session("$KEY --with other", &script).finish().words(), ["unset", "policy", "200"]);
}
