//! Records that have been read.

use super::Record;
use crate::{
    Position,
    format::record::{Headers, Located},
    partition::{Fetched, Partition},
};
use std::{any::Any, borrow::Cow, fmt, ops::Range, slice, sync::Arc};

/// The records of one poll, in offset order within each partition. It owns their bytes, which were read and checked a
/// batch at a time: going through them allocates and copies nothing.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::{Record, Start};
/// use std::time::Duration;
///
/// orders.append(Record::new("created").key("order-1").header("trace", "abc"))?;
/// let records = orders.reader(0, Start::Earliest)?.poll(Duration::ZERO)?;
/// for record in &records {
///     assert_eq!((record.key(), record.value()), (Some(&b"order-1"[..]), Some(&b"created"[..])));
///     assert_eq!(record.headers().next(), Some(("trace", Some(&b"abc"[..]))));
/// }
/// # assert_eq!(records.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Records {
    pub(crate) parts: Vec<Part>,
}

/// Consecutive records of one partition.
#[derive(Clone)]
pub(crate) struct Part {
    pub partition: Arc<Partition>,
    pub fetched: Arc<Fetched>,
    /// Indexes into `fetched.records`.
    pub range: Range<usize>,
    pub origin: Option<Origin>,
}

/// What a consumer adds to the records that it polls.
#[derive(Clone)]
pub(crate) struct Origin {
    /// Its claim to the partition.
    pub lease: Arc<dyn Any + Send + Sync>,
    /// Counts its seeks.
    pub seeks: u64,
    /// The records, with the markers and gaps around them. The next records' offsets start where these end.
    pub offsets: Range<u64>,
}

impl Part {
    pub fn located(&self) -> &[Located] {
        &self.fetched.records[self.range.clone()]
    }

    #[inline]
    pub fn get(&self, index: usize) -> RecordRef<'_> {
        RecordRef { partition: &self.partition, bytes: self.fetched.bytes(), located: &self.located()[index] }
    }

    pub fn records(&self) -> RecordIter<'_> {
        RecordIter { current: None, records: [].iter(), later: slice::from_ref(self).iter() }
    }
}

impl Records {
    /// How many records there are.
    pub fn len(&self) -> usize {
        self.parts.iter().map(|part| part.range.len()).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.parts.iter().all(|part| part.range.is_empty())
    }

    /// The records, in order.
    #[inline]
    pub fn iter(&self) -> RecordIter<'_> {
        RecordIter { current: None, records: [].iter(), later: self.parts.iter() }
    }
}

impl<'a> IntoIterator for &'a Records {
    type Item = RecordRef<'a>;
    type IntoIter = RecordIter<'a>;

    #[inline]
    fn into_iter(self) -> RecordIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self).finish()
    }
}

/// An iterator over [`Records`].
#[derive(Clone)]
pub struct RecordIter<'a> {
    current: Option<(&'a Partition, &'a [u8])>,
    records: slice::Iter<'a, Located>,
    later: slice::Iter<'a, Part>,
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = RecordRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<RecordRef<'a>> {
        loop {
            if let Some(located) = self.records.next() {
                return self.current.map(|(partition, bytes)| RecordRef { partition, bytes, located });
            }
            let part = self.later.next()?;
            self.current = Some((&part.partition, part.fetched.bytes()));
            self.records = part.located().iter();
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.records.len() + self.later.clone().map(|part| part.range.len()).sum::<usize>();
        (len, Some(len))
    }
}

impl ExactSizeIterator for RecordIter<'_> {}

/// One of some [`Records`]. `Record::from` makes a copy to append, with the same key, value, headers and timestamp.
#[derive(Clone, Copy)]
pub struct RecordRef<'a> {
    pub(crate) partition: &'a Partition,
    bytes: &'a [u8],
    located: &'a Located,
}

/// A record that owns its bytes, from [`Topic::get`](crate::Topic::get) or `OwnedRecord::from` a [`RecordRef`].
#[derive(Clone)]
pub struct OwnedRecord {
    topic: Arc<str>,
    partition: u32,
    bytes: Box<[u8]>,
    located: Located,
}

/// The accessors that both kinds of record have. `$life` is how long what they give lives.
macro_rules! accessors {
    ($life:lifetime) => {
        /// The offset in its partition.
        #[inline]
        pub fn offset(&self) -> u64 {
            self.located.offset
        }

        /// Its partition and offset.
        pub fn position(&self) -> Position {
            Position { partition: self.partition(), offset: self.offset() }
        }

        /// Milliseconds since 1970: what the record was given, or else the time of its append.
        #[inline]
        pub fn timestamp(&self) -> i64 {
            self.located.timestamp
        }

        /// The key, or `None` if it is null.
        #[inline]
        pub fn key(&self) -> Option<&$life [u8]> {
            self.located.key(&self.bytes)
        }

        /// The value, or `None` if it is null, as in a tombstone.
        #[inline]
        pub fn value(&self) -> Option<&$life [u8]> {
            self.located.value(&self.bytes)
        }

        /// The headers, as names and values.
        pub fn headers(&self) -> Headers<$life> {
            self.located.headers(&self.bytes)
        }

        fn as_record(&self) -> Record<$life> {
            Record {
                key: self.key().map(Cow::Borrowed),
                value: self.value().map(Cow::Borrowed),
                headers: self.headers().map(|(name, value)| (name.into(), value.map(Cow::Borrowed))).collect(),
                timestamp: Some(self.timestamp()),
                ..Record::default()
            }
        }

        fn describe(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            let text = |bytes: Option<&[u8]>| bytes.map(|bytes| bytes.escape_ascii().to_string());
            let headers: Vec<_> = self.headers().map(|(name, value)| (name, text(value))).collect();
            let mut record = formatter.debug_struct("Record");
            record.field("topic", &self.topic()).field("partition", &self.partition()).field("offset", &self.offset());
            record.field("timestamp", &self.timestamp()).field("key", &text(self.key()));
            record.field("value", &text(self.value())).field("headers", &headers).finish()
        }
    };
}

impl<'a> RecordRef<'a> {
    /// The name of its topic.
    pub fn topic(&self) -> &'a str {
        &self.partition.topic
    }

    /// Its partition.
    #[inline]
    pub fn partition(&self) -> u32 {
        self.partition.id.index
    }

    accessors!('a);
}

impl OwnedRecord {
    pub(super) fn copy_of(partition: &Partition, buffer: &[u8], located: &Located) -> Self {
        let (located, bytes) = located.copy_out(buffer);
        Self { topic: partition.topic.clone(), partition: partition.id.index, bytes, located }
    }

    /// The name of its topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// Its partition.
    pub fn partition(&self) -> u32 {
        self.partition
    }

    accessors!('_);
}

impl From<RecordRef<'_>> for OwnedRecord {
    fn from(record: RecordRef) -> Self {
        Self::copy_of(record.partition, record.bytes, record.located)
    }
}

impl<'a> From<RecordRef<'a>> for Record<'a> {
    fn from(record: RecordRef<'a>) -> Self {
        record.as_record()
    }
}

impl<'a> From<&RecordRef<'a>> for Record<'a> {
    fn from(record: &RecordRef<'a>) -> Self {
        record.as_record()
    }
}

impl<'a> From<&'a OwnedRecord> for Record<'a> {
    fn from(record: &'a OwnedRecord) -> Self {
        record.as_record()
    }
}

impl fmt::Debug for RecordRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.describe(formatter)
    }
}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.describe(formatter)
    }
}

impl PartialEq for OwnedRecord {
    fn eq(&self, other: &Self) -> bool {
        (self.topic(), self.partition, self.offset()) == (other.topic(), other.partition, other.offset())
            && self.as_record() == other.as_record()
    }
}

impl Eq for OwnedRecord {}
