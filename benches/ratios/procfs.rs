//! Linux's figures about a process.

use crate::support::Result;
use std::{fs, path::Path};

/// The number on the line of a file that starts with `name:`.
pub fn field(file: impl AsRef<Path>, name: &str) -> Result<f64> {
    let file = file.as_ref();
    let text = fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next());
    Ok(value.ok_or_else(|| format!("{} has no {name}", file.display()))?.parse()?)
}
