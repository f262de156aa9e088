//! Cutting input into whole lines, in bounded memory.

use crate::units;
use anyhow::{Context, Result, ensure};
use std::io::{ErrorKind, Read};

const READ_BYTES: usize = 256 << 10;
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Gives the whole lines of each read at once: many from a file, and from a slow pipe each as it comes.
pub struct Blocks<R> {
    input: R,
    max_line_bytes: usize,
    buffer: Vec<u8>,
    /// The buffer has been handed out up to here, and filled up to `filled`.
    given: usize,
    filled: usize,
    is_first: bool,
    /// A terminal can be read again after its end, and would then wait.
    has_ended: bool,
}

impl<R: Read> Blocks<R> {
    pub fn new(input: R, max_line_bytes: usize) -> Self {
        Self { input, max_line_bytes, buffer: Vec::new(), given: 0, filled: 0, is_first: true, has_ended: false }
    }

    /// Only the last line of the last block can lack its line ending.
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        self.buffer.copy_within(self.given..self.filled, 0);
        self.filled -= self.given;
        self.given = self.fill()?;
        let mut block = &self.buffer[..self.given];
        if std::mem::take(&mut self.is_first) {
            block = block.strip_prefix(BYTE_ORDER_MARK).unwrap_or(block);
        }
        Ok(Some(block).filter(|block| !block.is_empty()))
    }

    /// Reads until a line is whole, and gives the length of all whole lines.
    fn fill(&mut self) -> Result<usize> {
        while !self.has_ended {
            ensure!(
                self.filled <= self.max_line_bytes + BYTE_ORDER_MARK.len() + "\r".len(),
                "it is longer than {}, which is too large for a record",
                units::size(self.max_line_bytes as u64)
            );
            let start = self.filled;
            self.buffer.resize(self.buffer.len().max(start + READ_BYTES), 0);
            self.filled += match self.input.read(&mut self.buffer[start..start + READ_BYTES]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.context("cannot read standard input")?,
            };
            self.has_ended = self.filled == start;
            if let Some(last) = memchr::memrchr(b'\n', &self.buffer[start..self.filled]) {
                return Ok(start + last + 1);
            }
        }
        Ok(self.filled)
    }
}

/// A block's lines, without their LF or CRLF.
#[inline]
pub fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut start, mut ends) = (0, memchr::memchr_iter(b'\n', block));
    std::iter::from_fn(move || {
        let rest = block.get(start..).filter(|rest| !rest.is_empty())?;
        let Some(end) = ends.next() else {
            start = block.len();
            return Some(rest);
        };
        let line = &rest[..end - start];
        start = end + 1;
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    })
}
