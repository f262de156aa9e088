//! What a finished record leaves to be written with its offset. It is kept as records, not as a batch, so that a
//! commit which is refused can be made again in other company.

use crate::{
    Record, Result, Topic, WriteBatch,
    sys::sync::{AtomicBool, Mutex, Ordering::Relaxed},
};
use std::{borrow::Cow, time::SystemTime};

pub(super) enum Output {
    /// What the handler emitted in the attempt of this number.
    Emitted(Vec<Emit>, u32),
    /// The record, to be delivered again after this many attempts.
    Redelivery(Record<'static>, u32),
    DeadLetter(Record<'static>),
}

pub(super) struct Emit {
    pub topic: Topic,
    pub record: Record<'static>,
    pub due: Option<SystemTime>,
}

impl Output {
    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Emitted(emits, _) => emits.iter().map(|emit| bytes_of(&emit.record)).sum(),
            Self::Redelivery(record, _) | Self::DeadLetter(record) => bytes_of(record),
        }
    }
}

impl Emit {
    pub fn add_to(&self, batch: &mut WriteBatch) -> Result<()> {
        match self.due {
            None => batch.append(&self.topic, borrowed(&self.record)),
            Some(due) => batch.append_at(&self.topic, borrowed(&self.record), due).map(drop),
        }
    }
}

fn bytes_of(record: &Record) -> usize {
    let len = |bytes: &Option<Cow<[u8]>>| bytes.as_deref().map_or(0, <[u8]>::len);
    let headers = record.headers.iter().map(|header| size_of_val(header) + header.0.len() + len(&header.1));
    size_of::<Emit>() + len(&record.key) + len(&record.value) + len(&record.id) + headers.sum::<usize>()
}

pub(super) fn owned(record: Record) -> Record<'static> {
    let own = |bytes: Option<Cow<[u8]>>| bytes.map(|bytes| Cow::Owned(bytes.into_owned()));
    let Record { key, value, headers, id, timestamp, partition } = record;
    let headers = headers.into_iter().map(|(name, value)| (name.into_owned().into(), own(value))).collect();
    Record { key: own(key), value: own(value), headers, id: own(id), timestamp, partition }
}

pub(super) fn borrowed<'a>(record: &'a Record) -> Record<'a> {
    let lend = |bytes: &'a Option<Cow<[u8]>>| bytes.as_deref().map(Cow::Borrowed);
    let Record { key, value, headers, id, timestamp, partition } = record;
    let headers = headers.iter().map(|(name, value)| (Cow::Borrowed(&**name), lend(value))).collect();
    Record { key: lend(key), value: lend(value), headers, id: lend(id), timestamp: *timestamp, partition: *partition }
}

/// The outputs that all of a worker's lanes hold. Each lane may go one output beyond its share, which many lanes of
/// large outputs would add up.
#[derive(Default)]
pub(super) struct OutputTotal {
    max_bytes: usize,
    /// This many lanes may hold any amount, so that a few which wait for a backoff cannot stop the rest.
    free_lanes: usize,
    held: Mutex<Held>,
    is_exceeded: AtomicBool,
}

#[derive(Default)]
struct Held {
    bytes: usize,
    lanes: usize,
    is_relieved: bool,
}

impl OutputTotal {
    pub fn new(max_bytes: usize, free_lanes: usize) -> Self {
        Self { max_bytes, free_lanes, ..Self::default() }
    }

    #[inline]
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.load(Relaxed)
    }

    /// Notes that one lane's outputs have gone from `before` bytes to `after`.
    pub fn change(&self, before: usize, after: usize) {
        let held = &mut *self.held.lock();
        held.bytes = held.bytes + after - before;
        held.lanes = held.lanes + usize::from(after > 0) - usize::from(before > 0);
        let is_exceeded = held.bytes > self.max_bytes && held.lanes > self.free_lanes;
        held.is_relieved |= self.is_exceeded() && !is_exceeded;
        self.is_exceeded.store(is_exceeded, Relaxed);
    }

    /// Whether it has come back within its limit since the last call, so that lanes which it held back may start.
    pub fn take_relief(&self) -> bool {
        std::mem::take(&mut self.held.lock().is_relieved)
    }
}
