//! OTLP's messages for logs. The numbers of the fields are those of `logs.proto`, `common.proto` and
//! `logs_service.proto` in opentelemetry-proto.

use crate::protobuf::{self, Message};

pub(crate) const MEDIA_TYPE: &str = "application/x-protobuf";

pub(crate) struct LogRecord {
    /// Milliseconds since 1970.
    pub time: u64,
    pub severity: Severity,
    pub event_name: String,
    pub body: String,
    pub attributes: Attributes,
}

#[derive(Clone, Copy)]
pub(crate) enum Severity {
    Info = 9,
    Warn = 13,
    Error = 17,
}

#[derive(Default)]
pub(crate) struct Attributes(pub Vec<(&'static str, Value)>);

pub(crate) enum Value {
    Text(String),
    Flag(bool),
    Number(u64),
    Texts(Vec<String>),
}

/// Log records that go into one request.
#[derive(Default)]
pub(crate) struct ScopeLogs(Message);

impl Attributes {
    pub fn text(&mut self, key: &'static str, text: impl Into<String>) {
        self.0.push((key, Value::Text(text.into())));
    }

    pub fn optional_text(&mut self, key: &'static str, text: Option<impl Into<String>>) {
        if let Some(text) = text {
            self.text(key, text);
        }
    }

    pub fn texts(&mut self, key: &'static str, texts: Vec<String>) {
        if !texts.is_empty() {
            self.0.push((key, Value::Texts(texts)));
        }
    }

    pub fn number(&mut self, key: &'static str, number: impl Into<u64>) {
        self.0.push((key, Value::Number(number.into())));
    }

    pub fn flag(&mut self, key: &'static str, flag: bool) {
        self.0.push((key, Value::Flag(flag)));
    }

    /// Adds a `KeyValue` for each, as this field of the message.
    fn add_to(&self, message: &mut Message, field: u64) {
        for (key, value) in &self.0 {
            message.message(field, Message::default().string(1, key).message(2, &value.any_value()));
        }
    }
}

impl LogRecord {
    /// The body, and each text among the attributes.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let in_attributes = self.attributes.0.iter_mut().flat_map(|(_, value)| match value {
            Value::Text(text) => std::slice::from_mut(text),
            Value::Texts(texts) => texts.as_mut_slice(),
            Value::Flag(_) | Value::Number(_) => &mut [],
        });
        in_attributes.chain([&mut self.body])
    }
}

impl ScopeLogs {
    pub fn push(&mut self, record: &LogRecord) {
        let nanoseconds = record.time.saturating_mul(1_000_000);
        let severity_text = match record.severity {
            Severity::Info => "INFO",
            Severity::Warn => "WARN",
            Severity::Error => "ERROR",
        };
        let mut message = Message::default();
        message.fixed_64(1, nanoseconds).varint(2, record.severity as u64).string(3, severity_text);
        message.message(5, &string_value(&record.body));
        record.attributes.add_to(&mut message, 6);
        message.fixed_64(11, nanoseconds).string(12, &record.event_name);
        self.0.message(2, &message);
    }

    pub fn bytes(&self) -> usize {
        self.0.0.len()
    }

    /// An `ExportLogsServiceRequest` with these records.
    pub fn into_request(mut self, resource_attributes: &Attributes) -> Vec<u8> {
        self.0.message(1, Message::default().string(1, "garita.audit").string(2, env!("CARGO_PKG_VERSION")));
        let mut resource = Message::default();
        resource_attributes.add_to(&mut resource, 1);
        let mut request = Message::default();
        request.message(1, Message::default().message(1, &resource).message(2, &self.0));
        request.0
    }
}

/// How many records an `ExportLogsServiceResponse` says were rejected, unless it is no such message.
pub(crate) fn rejected_records(response: &[u8]) -> Option<u64> {
    let mut rejected = 0;
    for field in protobuf::fields(response)? {
        let (1, protobuf::Value::Bytes(partial_success)) = field else { continue };
        for field in protobuf::fields(partial_success)? {
            if let (1, protobuf::Value::Varint(count)) = field {
                rejected = count;
            }
        }
    }
    Some(rejected)
}

impl Value {
    fn any_value(&self) -> Message {
        let mut value = Message::default();
        match self {
            Self::Text(text) => return string_value(text),
            Self::Flag(flag) => value.varint(2, u64::from(*flag)),
            Self::Number(number) => value.varint(3, *number),
            Self::Texts(texts) => {
                let mut array = Message::default();
                for text in texts {
                    array.message(1, &string_value(text));
                }
                value.message(5, &array)
            }
        };
        value
    }
}

fn string_value(text: &str) -> Message {
    let mut value = Message::default();
    value.string(1, text);
    value
}
