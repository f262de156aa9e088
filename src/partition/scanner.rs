//! Reads a file's batches in order, a large stretch at a time.

use crate::{
    Result,
    format::batch::{self, Batch},
    sys::File,
};
use std::{path::Path, sync::Arc};

const SCAN_BYTES: usize = 1 << 20;

pub(crate) struct BatchScanner {
    file: Arc<File>,
    len: u64,
    buffer: Vec<u8>,
    buffer_position: u64,
}

impl BatchScanner {
    /// Reads up to `limit`, or to the end of the file if that comes first.
    pub fn new(file: Arc<File>, limit: u64) -> Result<Self> {
        Ok(Self { len: file.len()?.min(limit), file, buffer: Vec::new(), buffer_position: 0 })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Bytes from `position` on that hold the whole batch there, unless it claims more than the file has.
    pub fn at(&mut self, position: u64) -> Result<&[u8]> {
        let left = self.len.saturating_sub(position);
        let claimed = Batch::claimed_len(self.window(position, batch::HEADER_BYTES)?);
        self.window(position, claimed.ok().filter(|&len| len as u64 <= left).unwrap_or(0))
    }

    /// At least `len` bytes from `position` on, or as many as there are.
    pub fn window(&mut self, position: u64, len: usize) -> Result<&[u8]> {
        let buffered = self.buffer_position..self.buffer_position + self.buffer.len() as u64;
        if position < buffered.start || (position + len as u64).min(self.len) > buffered.end {
            self.buffer.resize((len.max(SCAN_BYTES) as u64).min(self.len.saturating_sub(position)) as usize, 0);
            self.buffer_position = position;
            if let Err(error) = self.file.read_at(&mut self.buffer, position) {
                self.buffer.clear();
                return Err(error);
            }
        }
        Ok(self.buffer.get((position - self.buffer_position) as usize..).unwrap_or_default())
    }
}
