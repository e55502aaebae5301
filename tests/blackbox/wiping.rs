//! Minting and signing wipe their copies of a secret. A preloaded library looks into each block that the daemon frees.

use serde_json::json;

use crate::rig::*;

/// A path that the tests request. Nothing wipes it, which shows that the library sees what is freed.
const CONTROL: &str = "/this-is-not-wiped";

/// Starts the daemon, watching for `CONTROL` and then for each of `watched`.
fn start_watched_daemon(rig: &Rig, watched: &[&[u8]]) {
    rig.add_client("watch_free.c");
    rig.sh("gcc -shared -fPIC -fno-builtin -o $ROOT/watch_free.so watch_free.c").ok();
    let mut list = hex::encode(CONTROL);
    for bytes in watched {
        list += &format!(" {}", hex::encode(bytes));
    }
    rig.start_daemon_under(&format!("LD_PRELOAD=$ROOT/watch_free.so FREED=$ROOT/freed WATCHED='{list}'"));
}

/// Runs a script that requests `CONTROL`, and asserts that nothing else that is watched is freed meanwhile.
#[track_caller]
fn assert_frees_no_secret(rig: &Rig, script: &str) {
    rig.write("freed", "");
    assert_eq!(rig.agent(script).ok(), "200");
    let report = rig.read("freed");
    let mut indexes: Vec<&str> = report.lines().collect();
    indexes.sort();
    indexes.dedup();
    assert_eq!(indexes, ["0"]);
}

#[test]
fn signing_for_aws_frees_no_copy_of_its_keys() {
    const SESSION_TOKEN: &str = "session/token+0123456789";
    let rig = Rig::idle();
    start_watched_daemon(&rig, &[SECRET.as_bytes(), SESSION_TOKEN.as_bytes()]);
    rig.apply("credentials:\n  aws: {service: aws}");
    let script = format!(
        "curl -sS --http1.1 -w '%{{http_code}}' -u $AWS_ACCESS_KEY_ID:x --aws-sigv4 aws:amz:eu-west-1:s3 \
         https://bucket.s3.eu-west-1.amazonaws.com{CONTROL}"
    );
    let in_json = json!({"AccessKeyId": "AKIAREAL", "SecretAccessKey": SECRET, "SessionToken": SESSION_TOKEN});
    for secret in [format!("AKIAREAL:{SECRET}:{SESSION_TOKEN}"), in_json.to_string().replace('/', "\\/")] {
        rig.set_secret("aws", &secret);
        // The first request also builds the masks for its host, which is not what is tested here.
        assert_eq!(rig.agent(&script).ok(), "200");
        assert_frees_no_secret(&rig, &script);
    }
    assert_eq!(rig.origin.seen()[3].header("x-amz-security-token"), SESSION_TOKEN);
}

/// The masks are rebuilt with each new token, so this watches for the forms of a secret that only minting makes.
#[test]
fn minting_frees_no_decoded_key_and_no_form() {
    let rig = Rig::bare(|_| reply(200, &[], r#"{"access_token": "minted-token"}"#));
    let pem = rig.sh("openssl genrsa 2048 | tee key.pem").stdout;
    let prime = rig.sh("openssl rsa -in key.pem -noout -text | grep -A2 prime1 | tail -1 | tr -d ' :'");
    let prime = hex::decode(prime.ok()).unwrap();
    start_watched_daemon(&rig, &[&prime, b"&assertion=ey", b"&refresh_token=stored-token", b"app:stored-secret"]);

    let mints = [
        ("kind: google_service_account, scopes: [drive]", json!({"client_email": "a@example.com", "private_key": pem})),
        (
            "kind: oauth_refresh, token_url: 'https://auth.example/token', client_id: app",
            json!({"refresh_token": "stored-token", "client_secret": "stored-secret"}),
        ),
    ];
    for (index, (mint, secret)) in mints.iter().enumerate() {
        rig.apply(&format!("credentials:\n  c{index}: {{hosts: [api.example], env: TOKEN, mint: {{{mint}}}}}"));
        rig.set_secret(&format!("c{index}"), &secret.to_string());
        assert_frees_no_secret(&rig, &format!("call https://api.example{CONTROL}"));
    }
    let seen = rig.origin.seen();
    assert_has(seen[0].text(), &["&assertion=ey"]);
    assert_has(seen[2].text(), &["&refresh_token=stored-token"]);
    assert_eq!(seen[2].basic_login().unwrap(), "app:stored-secret");
}
