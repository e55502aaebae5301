//! A multipart form's fields, with its files by name, size and hash.

use futures_util::StreamExt;
use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use multer::{Field, Multipart};
use sha2::{Digest, Sha256};

use super::summary::{MAX_SHOWN_BYTES, Summary, not_shown};
use crate::body::HeldBody;

const MAX_SHOWN_FIELD_BYTES: usize = 64 << 10;
/// A short text file is as much a part of the effect as a field is.
const MAX_SHOWN_FILE_BYTES: usize = 2 << 10;
const DISPOSITION: &[u8] = b"\ncontent-disposition";

pub(super) async fn summary(head: &Parts, held: &HeldBody) -> Option<Summary> {
    let mut lines = part_lines(held, unambiguous_boundary(head, held).await?).await?;
    // Of a header that a part has twice, the parser keeps the last, and some servers the first.
    let count = |bytes: &[u8]| memchr::memmem::find_iter(&bytes.to_ascii_lowercase(), DISPOSITION).count();
    if held.count_in_blocks(DISPOSITION.len() - 1, count).await.ok()? != lines.len() {
        lines.insert(0, "CAUTION: a server could read other names here, since Content-Disposition is repeated.".into());
    }
    let field = |name: &str| lines.iter().filter_map(|line| line.strip_prefix(name)).collect::<Vec<_>>().join(", ");
    if field(":action: ") == "file_upload" {
        let headline = format!("Publish the Python package {} {}", field("name: "), field("version: "));
        return Some(Summary::of_publish(headline, lines));
    }
    Some(Summary::of_kind("Multipart form", held.length, lines))
}

/// With two boundaries, or text before the first, servers could find other parts than we do.
async fn unambiguous_boundary(head: &Parts, held: &HeldBody) -> Option<String> {
    let content_type = head.headers.get(CONTENT_TYPE)?.to_str().ok()?;
    if content_type.to_ascii_lowercase().matches("boundary=").count() != 1 {
        return None;
    }
    let boundary = multer::parse_boundary(content_type).ok()?;
    let start = held.first_block().await.ok()?;
    start.trim_ascii_start().starts_with(format!("--{boundary}").as_bytes()).then_some(boundary)
}

/// One line for each part, or `None` where the form is malformed or too long for a card.
async fn part_lines(held: &HeldBody, boundary: String) -> Option<Vec<String>> {
    // The parser reads as far ahead as it can, so there is a pause between blocks.
    let paced = held.stream().enumerate().then(|(index, block)| async move {
        if index > 0 {
            tokio::task::yield_now().await;
        }
        block
    });
    let mut parts = Multipart::new(paced, boundary);
    let mut lines = Vec::new();
    let mut room = MAX_SHOWN_BYTES;
    while let Some(part) = parts.next_field().await.ok()? {
        let label = label(&part)?;
        let line = format!("{label}: {}", value(part).await?);
        room = room.checked_sub(line.len())?;
        lines.push(line);
    }
    Some(lines)
}

/// The part's name and file, and whatever else its head says. The parser's reading counts only for the usual spellings.
fn label(part: &Field) -> Option<String> {
    let name = part.name()?;
    let written = String::from_utf8_lossy(part.headers().get(CONTENT_DISPOSITION)?.as_bytes());
    let mut label = match part.file_name() {
        None if written == format!("form-data; name=\"{name}\"") => name.to_owned(),
        Some(file) if written == format!("form-data; name=\"{name}\"; filename=\"{file}\"") => {
            format!("{name} (file {file})")
        }
        _ => format!("[{written}]"),
    };
    for (name, value) in part.headers() {
        if ![CONTENT_DISPOSITION, CONTENT_TYPE, CONTENT_LENGTH].contains(name) {
            label.push_str(&format!(" ({name} {})", String::from_utf8_lossy(value.as_bytes())));
        }
    }
    Some(label)
}

async fn value(mut part: Field<'_>) -> Option<String> {
    let limit = if part.file_name().is_some() { MAX_SHOWN_FILE_BYTES } else { MAX_SHOWN_FIELD_BYTES };
    let mut value = Vec::new();
    let mut length = 0;
    let mut hasher = Sha256::new();
    while let Some(chunk) = part.chunk().await.ok()? {
        length += chunk.len();
        hasher.update(&chunk);
        if length <= limit {
            value.extend_from_slice(&chunk);
        }
    }
    match String::from_utf8(value) {
        Ok(text) if length <= limit => Some(text),
        _ => Some(not_shown("content", length as u64, &hasher.finalize())),
    }
}
