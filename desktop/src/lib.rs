//! The desktop channel: the two things that a confined session may ask of the person's desktop. It can have a link
//! opened in their browser, and it can read an image from their clipboard.

mod clipboard;
mod image;
mod link;
mod program;

pub use clipboard::{Image, clipboard_image, clipboard_image_types};
pub use link::open_link;
