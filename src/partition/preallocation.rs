//! Disk space that is taken ahead of busy segments, which makes writes into them several times cheaper.

use super::{Store, paths::SegmentKey};
use crate::sys::{File, Mode};
use std::ops::Range;

/// How many segments may have space ahead of them at a time.
const MAX_SEGMENTS: usize = 8;

pub(super) struct Preallocation {
    step_bytes: u64,
    segments: Vec<Ahead>,
}

struct Ahead {
    key: SegmentKey,
    until: u64,
    /// Whether it was written since the last checkpoint.
    is_busy: bool,
}

impl Preallocation {
    /// It takes at most `max_bytes` in all.
    pub fn new(max_bytes: u64) -> Self {
        Self { step_bytes: max_bytes / MAX_SEGMENTS as u64, segments: Vec::new() }
    }

    /// Called before a large write of `range` to a segment that will not pass `limit`.
    pub fn prepare(&mut self, key: SegmentKey, file: &File, range: Range<u64>, limit: u64) {
        if self.segments.len() < MAX_SEGMENTS && self.segments.iter().all(|ahead| ahead.key != key) {
            self.segments.push(Ahead { key, until: 0, is_busy: true });
        }
        let ahead = self.segments.iter_mut().find(|ahead| ahead.key == key);
        let from = ahead.as_ref().map_or(0, |ahead| ahead.until).max(range.start);
        // One that has no place in the list gets the space for this write alone, which leaves none to give back.
        let mut until = range.end;
        if let Some(ahead) = ahead {
            ahead.is_busy = true;
            if ahead.until >= range.end {
                return;
            }
            until = (range.end + self.step_bytes).min(limit).max(range.end);
            ahead.until = until;
        }
        file.preallocate(from..until);
    }

    /// Gives back the space ahead of the segments that have not been written since the last call.
    pub fn release_idle(&mut self, store: &Store) {
        self.segments
            .extract_if(.., |ahead| !std::mem::take(&mut ahead.is_busy))
            .for_each(|idle| release(store, idle.key));
    }

    pub fn forget(&mut self, removed: SegmentKey) {
        self.segments.retain(|ahead| ahead.key != removed);
    }

    pub fn release_where(&mut self, store: &Store, is_done: impl Fn(SegmentKey) -> bool) {
        self.segments.extract_if(.., |ahead| is_done(ahead.key)).for_each(|done| release(store, done.key));
    }
}

/// Setting a file's length to what it is frees the space beyond. If that fails, the space goes with the segment.
fn release(store: &Store, key: SegmentKey) {
    let _ = store.disk.open(store.paths.segment(key), Mode::Write).and_then(|file| file.set_len(file.len()?));
}
