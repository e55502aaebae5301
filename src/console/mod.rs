//! A command's input and output: messages, tables, questions, and secrets that are typed or read from files.

mod input;
mod output;
mod prompt;
mod raw_mode;

pub use input::{read_passphrase_file, read_secret, read_text};
pub(crate) use output::say;
pub use output::{BAD, BOLD, DIM, GOOD, json, json_line, json_lines, shell_quoted, table, tell, try_tell, working};
pub use prompt::{ask, ask_hidden, ask_new_passphrase, confirm, terminal};
pub use raw_mode::{CTRL_C, CTRL_D, RawMode};
