//! Sends the log to an OpenTelemetry collector, as OTLP logs in protobuf over HTTP.
//!
//! The log itself is the queue. The export reads it from the disk, behind the writer, and the vault keeps how far the
//! collector has confirmed it. So no request waits for the collector, and nothing is lost while that is down.

// Each module imports only those above it in this list.
mod error;
mod protobuf;

mod otlp;

mod collector;
mod records;

mod batch;

mod exporter;

pub use exporter::run;
