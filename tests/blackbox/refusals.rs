//! What a client is told when its request is refused.

use crate::rig::*;

#[test]
fn a_refusal_says_what_happened_and_whether_to_retry() {
    let rig = Rig::new("credentials:\n  deploy: {hosts: ['localhost:1'], env: TOKEN}");
    let output = rig.agent("OUT=/tmp/o call https://localhost:1/ >&2; cat /tmp/o");
    let body: serde_json::Value = serde_json::from_str(output.ok()).unwrap();
    assert_eq!(body["error"], "upstream");
    assert_eq!(body["retry"], false);
    assert_has(text(&body["message"]), &["localhost:1", "refused", "not sent"]);
    assert_eq!(body["operation"], rig.activity()[0]["operation"]);
}
