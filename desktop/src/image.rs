//! The kinds of image that a session may read. SVG is not among them, since it is text.

pub(crate) const IMAGE_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"];

/// Some owners of the clipboard, `xclip` among them, hand out their text whatever type is asked for.
pub(crate) fn is_of_type(bytes: &[u8], media_type: &str) -> bool {
    match media_type {
        "image/png" => bytes.starts_with(b"\x89PNG\r\n\x1a\n"),
        "image/jpeg" => bytes.starts_with(b"\xff\xd8\xff"),
        "image/gif" => (bytes.starts_with(b"GIF87a") || bytes.starts_with(b"GIF89a")) && bytes.contains(&0),
        "image/webp" => bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") && bytes.contains(&0),
        "image/bmp" => bytes.starts_with(b"BM") && bytes.get(6..10) == Some(&[0; 4]),
        _ => false,
    }
}
