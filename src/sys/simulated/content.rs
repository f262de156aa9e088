//! The bytes of a file, in shared pages, so that a copy costs little.

use std::{ops::Range, sync::Arc};

pub(super) const PAGE_BYTES: usize = 4096;

/// `None` is a page of zeros.
pub(super) type Page = Option<Arc<[u8; PAGE_BYTES]>>;

#[derive(Clone, Default)]
pub(super) struct Content {
    len: usize,
    pages: Vec<Page>,
}

impl Content {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn page(&self, index: usize) -> Page {
        self.pages.get(index).cloned().flatten()
    }

    pub fn read(&self, buffer: &mut [u8], position: usize) {
        for (index, in_page, in_buffer) in pieces(position, buffer.len()) {
            match self.pages.get(index) {
                Some(Some(page)) => buffer[in_buffer].copy_from_slice(&page[in_page]),
                _ => buffer[in_buffer].fill(0),
            }
        }
    }

    /// Leaves the length as it is, because on a disk the length and the sectors land apart.
    pub fn write(&mut self, bytes: &[u8], position: usize) {
        for (index, in_page, in_bytes) in pieces(position, bytes.len()) {
            let (page, bytes) = (self.page_mut(index), &bytes[in_bytes]);
            if page.is_some() || bytes != &ZEROS[..bytes.len()] {
                Arc::make_mut(page.get_or_insert_with(|| Arc::new(ZEROS)))[in_page].copy_from_slice(bytes);
            }
        }
    }

    /// Takes `range` of a page from `source`.
    pub fn copy_from(&mut self, index: usize, source: &Page, range: Range<usize>) {
        if range.len() == PAGE_BYTES {
            *self.page_mut(index) = source.clone();
        } else {
            self.write(&source.as_deref().unwrap_or(&ZEROS)[range.clone()], index * PAGE_BYTES + range.start);
        }
    }

    pub fn grow(&mut self, len: usize) {
        self.len = self.len.max(len);
    }

    /// Forgets every byte from `len` on, so that they are zeros if the file grows again.
    pub fn cut(&mut self, len: usize) {
        self.len = len;
        self.pages.truncate(len.div_ceil(PAGE_BYTES));
        if self.pages.len() * PAGE_BYTES > len {
            self.write(&ZEROS[len % PAGE_BYTES..], len);
        }
    }

    fn page_mut(&mut self, index: usize) -> &mut Page {
        if index >= self.pages.len() {
            self.pages.resize(index + 1, None);
        }
        &mut self.pages[index]
    }
}

const ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

/// Splits a span of a file by page. Gives each page's index, its part of the span, and where in the span that is.
pub(super) fn pieces(position: usize, len: usize) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (index, start) = ((position + done) / PAGE_BYTES, (position + done) % PAGE_BYTES);
        let taken = (len - done).min(PAGE_BYTES - start);
        done += taken;
        (taken > 0).then_some((index, start..start + taken, done - taken..done))
    })
}
