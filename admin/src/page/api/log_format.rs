//! Writes the log's rows for the page, or as an export.

use garita_policy::text;
use serde_json::{Value, json};

use super::log_query::{Format, Row};

impl Format {
    pub fn heading<R: Row>(self) -> String {
        match self {
            // The byte order mark makes spreadsheets read the file as UTF-8.
            Self::Csv => format!("{}{}\r\n", text::BOM, R::COLUMNS.join(",")),
            Self::Page | Self::Jsonl => String::new(),
        }
    }

    pub fn line<R: Row>(self, row: &R) -> String {
        let mut fields = serde_json::to_value(row).expect("a row is plain data");
        match self {
            Self::Page => {
                for value in fields.as_object_mut().expect("a row is a struct").values_mut() {
                    if let Value::String(content) = value {
                        *content = text::visible(content).into_owned();
                    }
                }
                fields["label"] = row.label().into();
                fields["verdict"] = row.verdict().as_str().into();
                format!("{fields}\n")
            }
            Self::Jsonl => format!("{fields}\n"),
            Self::Csv => {
                let cells: Vec<String> = R::COLUMNS.iter().map(|column| csv_cell(&fields[column])).collect();
                format!("{}\r\n", cells.join(","))
            }
        }
    }

    /// A last line that stays with the file wherever it goes.
    pub fn warning<R: Row>(self, text: &str) -> String {
        match self {
            Self::Csv => format!("{}{}\r\n", csv_cell(&text.into()), ",".repeat(R::COLUMNS.len() - 1)),
            Self::Page | Self::Jsonl => format!("{}\n", json!({"warning": text})),
        }
    }
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(content) => {
            let content = text::visible(content);
            // A spreadsheet runs a cell that begins like a formula, quoted or not.
            let guard = if content.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
            format!("\"{guard}{}\"", content.replace('"', "\"\""))
        }
        other => other.to_string(),
    }
}
