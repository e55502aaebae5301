//! Fits a reply or a command's output into a model's context.

use std::io::Write;

use anyhow::Result;
use garita_policy::text;

/// About 10,000 tokens. Claude Code cuts a tool's result at 25,000.
const MAX_SHOWN_BYTES: usize = 32 * 1024;
pub const MAX_SAVED_BYTES: usize = 64 * 1024 * 1024;

/// Returns short text as it is. Other content is saved to a file, and the result names that after the text's start.
pub fn fit(content: &[u8]) -> Result<String> {
    let valid_start = content.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let is_text = valid_start.len() >= content.len().min(MAX_SHOWN_BYTES) && !valid_start.contains('\0');
    if is_text && content.len() <= MAX_SHOWN_BYTES {
        return Ok(valid_start.to_owned());
    }

    let (mut file, path) = tempfile::Builder::new().prefix("garita-reply-").tempfile()?.keep()?;
    file.write_all(&content[..content.len().min(MAX_SAVED_BYTES)])?;
    let location = if content.len() > MAX_SAVED_BYTES {
        format!("Only its first 64 MiB are in {}", path.display())
    } else {
        format!("All {} are in {}", text::size(content.len() as u64), path.display())
    };
    if is_text {
        let shown = &valid_start[..valid_start.floor_char_boundary(MAX_SHOWN_BYTES)];
        Ok(format!("{shown}\n[Cut here. {location}]"))
    } else {
        Ok(format!("\n[Binary, and not shown. {location}]"))
    }
}
