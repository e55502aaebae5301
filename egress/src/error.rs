//! Turns a failed or slow step of connecting into a refusal.

use std::error::Error;
use std::io;
use std::time::Duration;

use garita_policy::{Code, Refusal};

const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// `failure` begins the refusal's message, as in "Cannot reach example.com:443".
pub(crate) async fn in_time<T>(step: impl Future<Output = io::Result<T>>, failure: &str) -> Result<T, Refusal> {
    let problem = match tokio::time::timeout(STEP_TIMEOUT, step).await {
        Ok(Ok(done)) => return Ok(done),
        Ok(Err(error)) => error.to_string(),
        Err(_elapsed) => format!("no answer in {} s", STEP_TIMEOUT.as_secs()),
    };
    Err(Code::Upstream.because(format!("{failure}: {problem}. The request was not sent.")))
}

/// The text of the innermost error, which is the one that says what happened.
pub fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
