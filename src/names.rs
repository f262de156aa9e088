//! The rules for the names that users choose. None of them is ever part of a path.

use crate::{Error, Result};

pub(crate) const MAX_BYTES: usize = 249;

/// Whether a topic is one of the log's own. No user's name can start as theirs do.
pub(crate) fn is_hidden(topic: &str) -> bool {
    topic.starts_with('#')
}

/// Kafka's rules, so that any topic can be taken to a broker.
pub(crate) fn check_topic(name: &str) -> Result<()> {
    const KIND: &str = "topic name";
    check_length(KIND, name.as_bytes())?;
    if !name.bytes().all(may_be_in_topic) {
        Err(invalid(KIND, name.as_bytes(), "it may hold only ASCII letters, digits, '.', '_' and '-'"))
    } else if name == "." || name == ".." {
        Err(invalid(KIND, name.as_bytes(), "it may not be \".\" or \"..\""))
    } else {
        Ok(())
    }
}

pub(crate) fn may_be_in_topic(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

/// Any text that is safe to print.
pub(crate) fn check_text(kind: &'static str, name: &str) -> Result<()> {
    check_length(kind, name.as_bytes())?;
    if name.contains(char::is_control) {
        return Err(invalid(kind, name.as_bytes(), "it may not hold control characters"));
    }
    Ok(())
}

pub(crate) fn check_length(kind: &'static str, name: &[u8]) -> Result<()> {
    match name.len() {
        0 => Err(invalid(kind, name, "it is empty")),
        1..=MAX_BYTES => Ok(()),
        _ => Err(invalid(kind, &name[..MAX_BYTES], "it is longer than 249 bytes")),
    }
}

fn invalid(kind: &'static str, name: &[u8], reason: &'static str) -> Error {
    Error::InvalidName { kind, name: String::from_utf8_lossy(name).into_owned(), reason }
}
