//! A scripted model behind each agent's API: it calls one tool, and then says what came of that.

use http::Response;
use serde_json::{Value, json};

use super::{Body, SECRET, Seen, reply};

pub const ANSWER: &str = "All done.";

/// `command` is for the agent's shell tool. Any other host answers `reached`. All want the real secret.
pub fn answer(seen: &Seen, command: &str) -> Response<Body> {
    let keys = [
        seen.header("x-api-key"),
        seen.header("x-goog-api-key"),
        seen.header("authorization").trim_start_matches("Bearer "),
    ];
    let body = seen.text();
    let events = match (seen.method.as_str(), seen.path.as_str()) {
        _ if !keys.contains(&SECRET) => return reply(401, &[], ""),
        ("POST", "/v1/messages") => {
            anthropic((body.contains("\"Bash\"") && !body.contains("\"tool_result\"")).then_some(command))
        }
        ("POST", "/api/event_logging/v2/batch") => return reply(200, &[], "{}"),
        // Codex tries a WebSocket first.
        ("GET", "/v1/responses") => return reply(426, &[], ""),
        ("POST", "/v1/responses") => {
            openai((body.contains("exec_command") && !body.contains("\"function_call_output\"")).then_some(command))
        }
        ("POST", path) if path.ends_with(":streamGenerateContent") => {
            gemini((!body.contains("\"functionResponse\"")).then_some(command))
        }
        _ if seen.host == "api.example" => return reply(200, &[], "reached"),
        _ => return reply(404, &[], ""),
    };
    let mut stream = String::new();
    for event in events {
        if let Some(kind) = event["type"].as_str() {
            stream += &format!("event: {kind}\n");
        }
        stream += &format!("data: {event}\n\n");
    }
    reply(200, &[("content-type", "text/event-stream")], stream)
}

fn anthropic(command: Option<&str>) -> Vec<Value> {
    let (block, delta, reason) = match command {
        Some(command) => (
            json!({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}),
            json!({"type": "input_json_delta", "partial_json": json!({"command": command}).to_string()}),
            "tool_use",
        ),
        None => (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": ANSWER}), "end_turn"),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let id = format!("msg_{}", fastrand::u64(..));
    vec![
        json!({"type": "message_start", "message": {"id": id, "type": "message", "role": "assistant", "model": "any", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn openai(command: Option<&str>) -> Vec<Value> {
    let item = match command {
        Some(command) => {
            json!({"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": json!({"cmd": command, "login": false}).to_string()})
        }
        None => json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}),
    };
    vec![
        json!({"type": "response.created", "response": {"id": "resp_1"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "resp_1"}}),
    ]
}

fn gemini(command: Option<&str>) -> Vec<Value> {
    let part = match command {
        Some(command) => json!({"functionCall": {"name": "run_shell_command", "args": {"command": command}}}),
        None => json!({"text": ANSWER}),
    };
    vec![json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})]
}
