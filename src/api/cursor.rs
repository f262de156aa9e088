//! A position in one partition, with the records that were read ahead of it.

use super::records::Part;
use crate::{
    Isolation, Result,
    engine::Engine,
    partition::{Fetched, Partition, Want, Watch, Watcher},
};
use std::sync::Arc;

/// However little a poll asks for, a stored batch is read and checked whole, so the rest of it is kept for the next.
const MIN_FETCH_BYTES: usize = 64 << 10;
const MAX_FETCH_BYTES: usize = 1 << 30;

/// What one poll may still return.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub records: usize,
    pub bytes: usize,
    /// Nothing has been taken yet, so the next record is taken whatever its size.
    is_untouched: bool,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { records: usize::MAX, bytes: 256 << 10, is_untouched: true }
    }
}

pub(crate) struct Cursor {
    pub partition: Arc<Partition>,
    position: u64,
    ahead: Option<Ahead>,
    /// Nothing has been read since a seek, so it may be a lookup rather than a scan.
    has_sought: bool,
}

struct Ahead {
    fetched: Arc<Fetched>,
    /// The index of the record at the position, and the position after the last one.
    next: usize,
    end: u64,
    /// It was read for one poll alone, and what is left would make the next a short one.
    is_for_one_poll: bool,
}

/// A buffer that was handed out, and can be filled again if its records have been dropped by then.
pub(crate) type Spare = Option<Arc<Fetched>>;

impl Cursor {
    pub fn new(partition: Arc<Partition>, position: u64) -> Self {
        Self { partition, position, ahead: None, has_sought: true }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether it holds records that have not been taken.
    pub fn has_read_ahead(&self) -> bool {
        self.ahead.is_some()
    }

    pub fn seek(&mut self, position: u64) {
        (self.position, self.ahead, self.has_sought) = (position, None, true);
    }

    /// Takes the next records within `allowance`, which always allows a first. With none to take, the
    /// position still moves past markers and aborted records.
    pub fn take(
        &mut self,
        engine: &Engine,
        isolation: Isolation,
        allowance: &mut Allowance,
        spare: &mut Spare,
    ) -> Result<Option<Part>> {
        let mut ahead = match self.ahead.take() {
            // What was read ahead may have been deleted since.
            Some(ahead) => self.partition.check_position(&engine.store, self.position).map(|_| ahead)?,
            None => self.fetch(engine, isolation, *allowance, spare)?,
        };
        let records = &ahead.fetched.records[ahead.next..];
        let mut count = records.len().min(allowance.records.max(allowance.is_untouched.into()));
        let mut bytes = ahead.fetched.used_bytes();
        // Only when something must be left out do the records need measuring one by one.
        if bytes > allowance.bytes || count < ahead.fetched.records.len() {
            bytes = 0;
            let fits = |(index, len): &(usize, usize)| {
                bytes += len;
                bytes <= allowance.bytes || *index == 0 && allowance.is_untouched
            };
            count = records[..count].iter().map(|record| record.len()).enumerate().take_while(fits).count();
        }
        (allowance.records, allowance.bytes) =
            (allowance.records.saturating_sub(count), allowance.bytes.saturating_sub(bytes));

        allowance.is_untouched &= count == 0;
        self.position = records.get(count).map_or(ahead.end, |record| record.offset);
        let range = ahead.next..ahead.next + count;
        let part = (count > 0).then(|| Part {
            partition: self.partition.clone(),
            fetched: ahead.fetched.clone(),
            range,
            origin: None,
        });
        ahead.next += count;
        if ahead.next < ahead.fetched.records.len() && !(ahead.is_for_one_poll && count > 0) {
            self.ahead = Some(ahead);
        } else {
            *spare = Some(ahead.fetched);
        }
        Ok(part)
    }

    fn fetch(
        &mut self,
        engine: &Engine,
        isolation: Isolation,
        allowance: Allowance,
        spare: &mut Spare,
    ) -> Result<Ahead> {
        let max_bytes = allowance.bytes.clamp(MIN_FETCH_BYTES, MAX_FETCH_BYTES);
        // One that a huge record has stretched is let go.
        let is_reusable =
            |fetched: &mut Arc<Fetched>| Arc::get_mut(fetched).is_some_and(|free| free.bytes().len() <= 2 * max_bytes);
        let mut fetched = spare.take_if(is_reusable).unwrap_or_default();
        let out = Arc::get_mut(&mut fetched).expect("the buffer is new, or nobody else has it");
        let mut fetch = |offsets| {
            self.partition
                .fetch(&engine.store, &Want { offsets, isolation, max_bytes }, out)
                .map(|end| (end, out.records.len()))
        };
        let wanted = allowance.records.max(1) as u64;
        let until = if std::mem::take(&mut self.has_sought) {
            self.position.saturating_add(wanted.saturating_add(1))
        } else {
            u64::MAX
        };
        let (mut end, count) = fetch(self.position..until)?;
        // One more than is wanted shows that no marker or gap cut the read short, and where the position goes next.
        if end == until && count as u64 <= wanted {
            (end, _) = fetch(self.position..u64::MAX)?;
        }
        Ok(Ahead { fetched, next: 0, end, is_for_one_poll: end == until })
    }

    /// Arranges for `watcher` to hear when there may be more to take.
    pub fn watch(&self, engine: &Engine, isolation: Isolation, watcher: Watcher) -> Watch {
        self.partition.watch(&engine.store, self.position, isolation, watcher)
    }
}
