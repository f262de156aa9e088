//! One file: what the page cache shows, what the device holds, and the changes on their way between them.

use super::content::{Content, Page, pieces};
use std::{mem, ops::Range};

/// The unit that reaches the device whole or not at all.
const SECTOR_BYTES: usize = 512;

/// Asked once for each unsynced sector, change of length and directory entry: whether it reached the device.
pub(super) type Survives<'a> = &'a mut dyn FnMut() -> bool;

#[derive(Clone, Default)]
pub(super) struct File {
    cached: Content,
    durable: Content,
    /// Oldest first. A sector that was written twice is here twice, since either version may be the one that lands.
    unsynced: Vec<Change>,
}

#[derive(Clone)]
enum Change {
    Sectors { page_index: usize, sectors: Range<usize>, page: Page },
    Grow(usize),
    Cut(usize),
}

impl File {
    pub fn len(&self) -> usize {
        self.cached.len()
    }

    pub fn read(&self, buffer: &mut [u8], position: usize) {
        self.cached.read(buffer, position);
    }

    pub fn write(&mut self, bytes: &[u8], position: usize) {
        if !bytes.is_empty() && position + bytes.len() > self.len() {
            self.set_len(position + bytes.len());
        }
        self.cached.write(bytes, position);
        for (page_index, in_page, _) in pieces(position, bytes.len()) {
            let sectors = in_page.start / SECTOR_BYTES..in_page.end.div_ceil(SECTOR_BYTES);
            self.unsynced.push(Change::Sectors { page_index, sectors, page: self.cached.page(page_index) });
        }
    }

    pub fn set_len(&mut self, len: usize) {
        if len > self.len() {
            self.cached.grow(len);
            self.unsynced.push(Change::Grow(len));
        } else if len < self.len() {
            self.cached.cut(len);
            self.unsynced.push(Change::Cut(len));
        }
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Sectors { page_index, sectors, page } => {
                    self.durable.copy_from(page_index, &page, sectors.start * SECTOR_BYTES..sectors.end * SECTOR_BYTES);
                }
                Change::Grow(len) => self.durable.grow(len),
                Change::Cut(len) => self.durable.cut(len),
            }
        }
    }

    /// As on Linux, the sectors that did not land count as clean: the cache shows them, and no later sync writes them.
    pub fn fail_sync(&mut self, survives: Survives) {
        self.unsynced = self.land(survives);
    }

    pub fn lose_power(&mut self, survives: Survives) {
        self.land(survives);
        self.durable.cut(self.durable.len());
        self.cached = self.durable.clone();
    }

    /// Sectors land in any order, and changes of length in theirs. Gives the changes of length that did not.
    fn land(&mut self, survives: Survives) -> Vec<Change> {
        let mut lost_lengths = Vec::new();
        for change in mem::take(&mut self.unsynced) {
            match change {
                Change::Sectors { page_index, sectors, page } => {
                    for start in sectors.filter(|_| survives()).map(|sector| sector * SECTOR_BYTES) {
                        self.durable.copy_from(page_index, &page, start..start + SECTOR_BYTES);
                    }
                }
                length if !lost_lengths.is_empty() || !survives() => lost_lengths.push(length),
                Change::Grow(len) => self.durable.grow(len),
                Change::Cut(len) => self.durable.cut(len),
            }
        }
        lost_lengths
    }

    /// Changes the file behind the back of whoever has it open, on the device too.
    pub fn replace(&mut self, bytes: &[u8]) {
        let mut content = Content::default();
        content.grow(bytes.len());
        content.write(bytes, 0);
        *self = Self { cached: content.clone(), durable: content, unsynced: Vec::new() };
    }
}
