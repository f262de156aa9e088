//! A topic's handle, with a type and a codec.

use super::{Codec, Json, Typed, TypedReader};
use crate::{
    Error, IntoBytes, Job, OwnedRecord, Pending, Position, Record, RecordRef, Result, Start, Topic, WriteBatch,
};
use std::{fmt, marker::PhantomData, sync::Arc};

/// A [`Topic`] whose values are `T`s. The handle is cheap to clone. The type is not stored, so nothing stops other
/// handles from writing other bytes.
///
/// Each call is as durable, blocks and fails as the topic's own of that name. Besides, a write fails with
/// [`Error::Encode`], having stored nothing, and a read with [`Error::Decode`].
pub struct TypedTopic<T, C = Json> {
    topic: Topic,
    codec: Arc<C>,
    values: PhantomData<fn(T) -> T>,
}

impl Topic {
    /// A handle to the same topic whose values are `T`s, stored as JSON.
    pub fn json<T>(&self) -> TypedTopic<T>
    where
        Json: Codec<T>,
    {
        self.with_codec(Json)
    }

    /// A handle to the same topic whose values are stored through `codec`.
    pub fn with_codec<T, C: Codec<T>>(&self, codec: C) -> TypedTopic<T, C> {
        TypedTopic { topic: self.clone(), codec: Arc::new(codec), values: PhantomData }
    }
}

impl<T, C: Codec<T>> TypedTopic<T, C> {
    /// The topic itself, for whatever takes one, such as a consumer or a worker.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// A record of `value`, to give a key or headers and then append anywhere: to the topic, a batch, a transaction
    /// or a job.
    pub fn record(&self, value: &T) -> Result<Record<'static>> {
        let failed = |cause| Error::Encode { topic: self.topic.name().to_owned(), cause: Arc::from(cause) };
        self.codec.encode(value).map(Record::new).map_err(failed)
    }

    /// Appends a value with no key.
    pub fn append(&self, value: &T) -> Result<Position> {
        self.topic.append(self.record(value)?)
    }

    /// Appends a value with a key.
    pub fn append_keyed<'k>(&self, key: impl IntoBytes<'k>, value: &T) -> Result<Position> {
        self.topic.append(self.record(value)?.key(key))
    }

    /// Appends all of the values or none, with one sync.
    pub fn append_all<'a>(&self, values: impl IntoIterator<Item = &'a T>) -> Result<Vec<Position>>
    where
        T: 'a,
    {
        let mut batch = self.topic.log.write_batch();
        values.into_iter().try_for_each(|value| batch.append_value(self, value))?;
        batch.commit().map(|receipt| receipt.positions)
    }

    /// Gives a value its place in the order, and returns before it is durable.
    pub fn send(&self, value: &T) -> Result<Pending> {
        self.topic.send(self.record(value)?)
    }

    /// A reader of one partition.
    pub fn reader(&self, partition: u32, start: Start) -> Result<TypedReader<T, C>> {
        Ok(TypedReader::new(self.clone(), self.topic.reader(partition, start)?))
    }

    /// The committed record at an offset, with its value.
    pub fn get(&self, partition: u32, offset: u64) -> Result<Option<Typed<T>>> {
        self.topic
            .get(partition, offset)?
            .map(|record| Ok(Typed { value: self.decode_owned(&record)?, record }))
            .transpose()
    }

    /// The value of a record that a consumer or a reader has polled.
    pub fn decode(&self, record: RecordRef) -> Result<T> {
        self.decode_at(record.topic(), record.position(), record.value())
    }

    pub(super) fn decode_owned(&self, record: &OwnedRecord) -> Result<T> {
        self.decode_at(record.topic(), record.position(), record.value())
    }

    fn decode_at(&self, topic: &str, Position { partition, offset }: Position, bytes: Option<&[u8]>) -> Result<T> {
        let decoded = bytes.map_or_else(|| self.codec.decode_null(), |bytes| self.codec.decode(bytes));
        decoded.map_err(|cause| Error::Decode { topic: topic.to_owned(), partition, offset, cause: cause.into() })
    }
}

impl WriteBatch {
    /// As [`append`](Self::append), of a value with no key. One that does not encode spoils the batch.
    pub fn append_value<T, C: Codec<T>>(&mut self, topic: &TypedTopic<T, C>, value: &T) -> Result<()> {
        let record = self.draft.attempt(|_| topic.record(value))?;
        self.append(&topic.topic, record)
    }
}

impl Job<'_> {
    /// The record's value, as `topic` reads it. Passed on with `?`, a failure is permanent.
    pub fn decode<T, C: Codec<T>>(&self, topic: &TypedTopic<T, C>) -> Result<T> {
        topic.decode_at(self.topic(), self.position(), self.value()).inspect_err(|error| self.note_undecodable(error))
    }

    /// As [`append`](Self::append), of a value with no key. One that does not encode fails the attempt.
    pub fn append_value<T, C: Codec<T>>(&mut self, topic: &TypedTopic<T, C>, value: &T) -> Result<()> {
        let record = topic.record(value).inspect_err(|refusal| self.spoil(refusal))?;
        self.append(&topic.topic, record)
    }
}

impl<T, C> Clone for TypedTopic<T, C> {
    fn clone(&self) -> Self {
        Self { topic: self.topic.clone(), codec: self.codec.clone(), values: PhantomData }
    }
}

impl<T, C> fmt::Debug for TypedTopic<T, C> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut topic = formatter.debug_struct("TypedTopic");
        topic.field("name", &self.topic.name()).field("values", &std::any::type_name::<T>()).finish()
    }
}
