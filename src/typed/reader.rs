//! Reading values from one partition.

use super::{Codec, Json, TypedTopic};
use crate::{OwnedRecord, Reader, Records, Result, Start};
use std::{collections::VecDeque, fmt, time::Duration};

/// A value, with the record that it was read from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Typed<T> {
    /// The value.
    pub value: T,
    /// Its offset, key, headers and timestamp.
    pub record: OwnedRecord,
}

/// A [`Reader`] of a [`TypedTopic`].
pub struct TypedReader<T, C = Json> {
    topic: TypedTopic<T, C>,
    reader: Reader,
    /// What is left of a poll that met a value which does not decode, from that one on.
    undecoded: VecDeque<OwnedRecord>,
}

impl<T, C: Codec<T>> TypedReader<T, C> {
    pub(super) fn new(topic: TypedTopic<T, C>, reader: Reader) -> Self {
        Self { topic, reader, undecoded: VecDeque::new() }
    }

    /// Limits the records of one poll. Default: no limit.
    #[must_use]
    pub fn max_records(self, records: usize) -> Self {
        Self { reader: self.reader.max_records(records), ..self }
    }

    /// The offset that the next poll starts from.
    pub fn position(&self) -> u64 {
        self.undecoded.front().map_or(self.reader.position(), OwnedRecord::offset)
    }

    /// Moves to another place, as [`Reader::seek`] does.
    pub fn seek(&mut self, start: Start) -> Result<()> {
        self.reader.seek(start).map(|()| self.undecoded.clear())
    }

    /// Gives the next values, and blocks and fails as [`Reader::poll`] does. A value that does not decode is
    /// [`Error::Decode`](crate::Error::Decode), after the values before it. It is not skipped until the reader
    /// [seeks](Self::seek) past it.
    pub fn poll(&mut self, timeout: Duration) -> Result<Vec<Typed<T>>> {
        let records = if self.undecoded.is_empty() { self.reader.poll(timeout)? } else { Records::default() };
        self.decode(&records)
    }

    /// As [`poll`](Self::poll) with no timeout, on any async runtime. Dropping the future loses no value.
    pub async fn poll_async(&mut self) -> Result<Vec<Typed<T>>> {
        let records = if self.undecoded.is_empty() { self.reader.poll_async().await? } else { Records::default() };
        self.decode(&records)
    }

    fn decode(&mut self, records: &Records) -> Result<Vec<Typed<T>>> {
        self.undecoded.extend(records.iter().map(OwnedRecord::from));
        let mut values = Vec::with_capacity(self.undecoded.len());
        while let Some(record) = self.undecoded.front() {
            match self.topic.decode_owned(record) {
                Ok(value) => values.extend(self.undecoded.pop_front().map(|record| Typed { value, record })),
                Err(error) if values.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(values)
    }
}

impl<T, C> fmt::Debug for TypedReader<T, C> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("TypedReader").field(&self.reader).finish()
    }
}
