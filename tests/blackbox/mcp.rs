//! `garita mcp`, through the official SDK's client.

use serde_json::{Value, json};

use crate::rig::*;

fn start(rig: &Rig, mode: &str) -> Job {
    rig.add_client("mcp_client.py");
    let mut job = rig.session(mode, "exec python mcp_client.py").start();
    assert_eq!(job.line(), r#"["http_request", "list_credentials", "request_credential", "ssh_exec"]"#);
    job
}

/// Calls a tool, and returns the client's report on the result.
fn call(job: &mut Job, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&job.ask(&json!([tool, arguments]).to_string())).unwrap()
}

/// Calls a tool, and cancels the call once it has had time to report progress.
fn call_and_cancel(job: &mut Job, tool: &str, arguments: &Value) -> Value {
    let seconds = 4.5;
    serde_json::from_str(&job.ask(&json!([tool, arguments, seconds]).to_string())).unwrap()
}

#[test]
fn the_tools_work_within_the_agents_session_and_show_no_secret() {
    let policy = format!("{DEPLOY}  search: {{hosts: [other.example], inject: 'query:key'}}");
    let (rig, _server) = Rig::new(&policy).with_sshd("session");
    for mode in ["$KEY", "$KEY --unconfined"] {
        let mut job = start(&rig, mode);
        let list = call(&mut job, "list_credentials", json!({}));
        assert_has(text(&list["text"]), &["deploy", "api.example", "box"]);

        let read =
            call(&mut job, "http_request", json!({"credential": "search", "url": "https://other.example/a?q=1"}));
        assert_has(text(&read["text"]), &["HTTP 200", "GET /a?q=1&key=****"]);

        let command = json!({"credential": "box", "host": "127.0.0.1", "command": "echo out; echo err >&2; exit 3"});
        let output = call(&mut job, "ssh_exec", command);
        assert_has(text(&output["text"]), &["exit status 3", "stdout:\nout", "stderr:\nerr"]);
        assert_eq!(rig.activity().pop().unwrap()["session"], rig.rows("garita sessions --json")[0]["id"]);

        let refusal = call(&mut job, "http_request", json!({"credential": "deploy", "url": "https://other.example/"}));
        assert_eq!(refusal["error"], true);
        assert_has(text(&refusal["text"]), &["wrong_host"]);

        let request = json!({"name": "pay", "hosts": ["pay.example"], "why": "refunds"});
        assert_eq!(call(&mut job, "request_credential", request)["error"], false);
        job.finish().ok();
    }
    assert_has(rig.sh("garita $KEY audit sessions").ok(), &["credential_requested", "refunds"]);
    assert!(!rig.sh("garita list").ok().contains("pay"));
}

#[test]
fn a_waiting_call_reports_progress_and_a_cancelled_one_is_never_sent() {
    let (rig, _server) = Rig::new(DEPLOY).with_sshd("call");
    let mut job = start(&rig, "$KEY");
    let write = json!({"credential": "deploy", "method": "post", "url": "https://api.example/", "body": {"amount": 5}});
    let append = format!("echo once >>{}/runs", rig.root.display());
    let command = json!({"credential": "box", "host": "127.0.0.1", "command": append});
    for (tool, arguments) in [("http_request", write), ("ssh_exec", command)] {
        let cancelled = call_and_cancel(&mut job, tool, &arguments);
        assert!(cancelled["progress"].as_u64().unwrap() > 0);
        wait_until("the departure is logged", || rig.results().last().is_some_and(|result| result == "abandoned"));
        rig.approve();
        // An approval is spent once, so this call passes only if the cancelled one did not use it.
        assert_eq!(call(&mut job, tool, arguments)["error"], false);
    }
    assert_eq!(rig.results(), ["abandoned", "200", "abandoned", "0"]);
    assert_eq!(rig.read("runs"), "once\n");
    let [seen] = &rig.origin.seen()[..] else { panic!("{:?}", rig.origin.requests()) };
    assert_eq!(seen.header("content-type"), "application/json");
    assert_eq!(seen.text(), r#"{"amount":5}"#);
}

#[test]
fn a_large_or_binary_reply_is_cut_and_saved() {
    let rig = Rig::serving(DEPLOY, |seen| match seen.path.as_str() {
        "/text" => reply(200, &[], "é".repeat(100_000)),
        _ => reply(200, &[], vec![0, 255]),
    });
    // Unconfined, so that the test can read the saved file.
    let mut job = start(&rig, "$KEY --unconfined");
    for (path, note, size) in [("text", "Cut here", 200_000), ("binary", "Binary", 2)] {
        let request = json!({"credential": "deploy", "url": format!("https://api.example/{path}")});
        let result = call(&mut job, "http_request", request);
        let shown = text(&result["text"]);
        assert!(shown.len() < 40_000);
        assert_has(shown, &[note]);
        let saved_file = shown.trim_end_matches(']').rsplit(' ').next().unwrap();
        assert_eq!(std::fs::read(saved_file).unwrap().len(), size);
        std::fs::remove_file(saved_file).unwrap();
    }
}
