//! The refusals that `run` and the relay give in the daemon's place, where it cannot be reached.

use garita_policy::{Code, Refusal};

pub fn no_daemon() -> Refusal {
    Code::Locked.because("Garita is not running. Ask the user to run `garita unlock`.")
}

pub fn link_is_down() -> Refusal {
    Code::Locked.because(
        "Garita's link to the user's machine is down, and nothing was sent. It comes back by itself while \
         `garita attach` runs there.",
    )
}

/// A whole response. The message is in the status line too, which is all that a client shows of a refused CONNECT.
pub fn http_refusal(refusal: &Refusal) -> String {
    let Refusal { code, message, retry_after, .. } = refusal;
    let body =
        serde_json::json!({"error": code, "message": message, "retry": retry_after.is_some(), "operation": null});
    let body = body.to_string();
    format!(
        "HTTP/1.1 403 {message}\r\ngarita-error: {code}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}
