//! Says which step an I/O error came from, and keeps the system's error code.

use std::fmt::{self, Display};
use std::io;

pub(crate) trait Context<T> {
    fn context(self, step: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, step: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let cause: io::Error = error.into();
            io::Error::new(cause.kind(), StepError { step: step.to_string(), cause })
        })
    }
}

/// The `errno` behind an error, however many steps have been named around it.
#[cfg(target_os = "linux")]
pub(crate) fn os_code(error: &io::Error) -> Option<i32> {
    match error.get_ref().and_then(|inner| inner.downcast_ref::<StepError>()) {
        Some(step) => os_code(&step.cause),
        None => error.raw_os_error(),
    }
}

#[derive(Debug)]
struct StepError {
    step: String,
    cause: io::Error,
}

impl Display for StepError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.step, self.cause)
    }
}

impl std::error::Error for StepError {}
