//! Reads from a statement's text how to run it, and what to tell the rules, the card and the log.
//!
//! This is no full parser. It knows the server's lexical rules exactly, and enough of the grammar to find what a
//! statement names. Whatever else it meets is not understood, and asks. Nothing here recurses, so no nesting can
//! overflow the stack. A statement that is wrongly taken for a read is still rolled back.

mod lexer;

mod reader;
mod text;

mod findings;
pub mod settings;
mod with;

mod functions;
mod query;

mod definitions;
mod new_data;

mod statement;

mod control;

mod classify;
#[cfg(test)]
mod tests;

pub use classify::{first_statement, has_statement};
pub use lexer::MAX_NAME_BYTES;
pub use new_data::{TableChange, table_change};
pub use statement::{Handling, Statement};
pub use text::{condensed, last_name_in, names_in};
