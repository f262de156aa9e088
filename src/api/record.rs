//! A record on its way in.

use crate::{
    Config, Error, Result,
    format::{
        PartitionId,
        entry::EntryBuilder,
        record::put_body,
        wire::{Measure, Put},
    },
    names,
};
use std::borrow::Cow;

/// Bytes that a [`Record`] borrows or owns: a reference to anything that is `AsRef<[u8]>`, or a `String`, `Vec<u8>`,
/// `Box<[u8]>`, byte array or `Cow`.
pub trait IntoBytes<'a> {
    /// The bytes, without a copy where they are borrowed or on the heap.
    fn into_bytes(self) -> Cow<'a, [u8]>;
}

impl<'a, T: AsRef<[u8]> + ?Sized> IntoBytes<'a> for &'a T {
    #[inline]
    fn into_bytes(self) -> Cow<'a, [u8]> {
        Cow::Borrowed(self.as_ref())
    }
}

macro_rules! owned_bytes {
    ($($type:ty $(, const $len:ident)?;)*) => {$(
        impl<'a $(, const $len: usize)?> IntoBytes<'a> for $type {
            fn into_bytes(self) -> Cow<'a, [u8]> {
                Cow::Owned(self.into())
            }
        }
    )*};
}

owned_bytes! {
    String;
    Vec<u8>;
    Box<[u8]>;
    [u8; N], const N;
}

impl<'a> IntoBytes<'a> for Cow<'a, [u8]> {
    fn into_bytes(self) -> Self {
        self
    }
}

type Header<'a> = (Cow<'a, str>, Option<Cow<'a, [u8]>>);

/// A record to append: a value, and perhaps a key, headers and a timestamp. Null and empty are different, for keys,
/// values and header values alike. The default has nothing but nulls.
///
/// Its partition is the [explicit one](Self::partition); or else the choice of the topic handle's
/// [partitioner](crate::Topic::with_partitioner); or else its key's, as [Kafka computes it](crate::Topic::partition_for);
/// or else the next in turn.
///
/// ```
/// use skidway::Record;
///
/// let borrowed = Record::new("created").key("order-1").header("trace", "abc");
/// let owned = Record::new(format!("paid {}", 42)).key(7_u64.to_be_bytes()).timestamp(1_700_000_000_000);
/// let deletion = Record::tombstone("order-0");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Record<'a> {
    pub(crate) key: Option<Cow<'a, [u8]>>,
    pub(crate) value: Option<Cow<'a, [u8]>>,
    pub(crate) headers: Vec<Header<'a>>,
    pub(crate) id: Option<Cow<'a, [u8]>>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) partition: Option<u32>,
}

impl<'a> Record<'a> {
    /// A record with this value and a null key.
    #[inline]
    pub fn new(value: impl IntoBytes<'a>) -> Self {
        Self { value: Some(value.into_bytes()), ..Self::default() }
    }

    /// A record with this key and a null value, which by convention deletes the key.
    pub fn tombstone(key: impl IntoBytes<'a>) -> Self {
        Self::default().key(key)
    }

    /// Sets the key. Records with equal keys go to the same partition, and so are read in the order of their appends.
    #[inline]
    pub fn key(mut self, key: impl IntoBytes<'a>) -> Self {
        self.key = Some(key.into_bytes());
        self
    }

    /// Sets the value.
    pub fn value(mut self, value: impl IntoBytes<'a>) -> Self {
        self.value = Some(value.into_bytes());
        self
    }

    /// Adds a header. Headers keep their order, and a name may repeat.
    pub fn header(mut self, name: impl Into<Cow<'a, str>>, value: impl IntoBytes<'a>) -> Self {
        self.headers.push((name.into(), Some(value.into_bytes())));
        self
    }

    /// Adds a header whose value is null.
    pub fn null_header(mut self, name: impl Into<Cow<'a, str>>) -> Self {
        self.headers.push((name.into(), None));
        self
    }

    /// Sets the timestamp, in milliseconds since 1970. Default: the time of the append.
    #[inline]
    pub fn timestamp(mut self, milliseconds: i64) -> Self {
        self.timestamp = Some(milliseconds);
        self
    }

    /// Chooses the partition.
    #[inline]
    pub fn partition(mut self, partition: u32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Gives the record an id of 1 to 249 bytes, such as that of the command behind it. While the topic
    /// [remembers](crate::TopicConfig::dedup_window) the id, appending it again stores nothing and gives the first
    /// position, whatever else the repeat holds. Readers do not see the id.
    pub fn id(mut self, id: impl IntoBytes<'a>) -> Self {
        self.id = Some(id.into_bytes());
        self
    }

    /// About what the record takes in an entry, if it has no headers.
    #[inline]
    pub(crate) fn size_hint(&self) -> usize {
        self.key.as_deref().map_or(0, <[u8]>::len) + self.value.as_deref().map_or(0, <[u8]>::len) + 24
    }

    #[inline(always)]
    pub(crate) fn put_body(&self, out: &mut impl Put) {
        let headers = self.headers.iter().map(|(name, value)| (&**name, value.as_deref()));
        put_body(out, self.key.as_deref(), self.value.as_deref(), headers);
    }

    /// Checks the record against the limits, and only then copies it into `entry`.
    #[inline(always)]
    pub(super) fn add_to(
        &self,
        entry: &mut EntryBuilder,
        partition: PartitionId,
        max_bytes: usize,
        config: &Config,
    ) -> Result<()> {
        let body_len = self.check(max_bytes)?;
        config.check_write_bytes(entry.counted_len(body_len))?;
        self.put_body(entry.begin_record(partition, self.timestamp, self.id.as_deref(), body_len));
        Ok(())
    }

    /// Checks its size and its id, and gives the length of its body.
    #[inline(always)]
    pub(crate) fn check(&self, max_bytes: usize) -> Result<usize> {
        let mut body = Measure::default();
        self.put_body(&mut body);
        if body.0 > max_bytes {
            self.check_content_bytes(max_bytes)?;
        }
        self.id.as_deref().map_or(Ok(()), |id| names::check_length("record id", id))?;
        Ok(body.0)
    }

    /// The limit is on what the user gave, without our framing.
    #[cold]
    fn check_content_bytes(&self, limit: usize) -> Result<()> {
        let len = |bytes: &Option<Cow<[u8]>>| bytes.as_deref().map_or(0, <[u8]>::len);
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + len(value)).sum();
        let bytes = len(&self.key) + len(&self.value) + headers;
        if bytes > limit { Err(Error::RecordTooLarge { bytes, limit }) } else { Ok(()) }
    }
}
