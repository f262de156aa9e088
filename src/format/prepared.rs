//! What the ledger of prepared writes holds. Each note is a record whose key is the write's id.

use super::{
    DecodeError, Decoded,
    batch::Outcome,
    wire::{Cursor, Put},
};
use std::ops::RangeInclusive;

const ABORTED: u8 = 0;
const COMMITTED: u8 = 1;
const PREPARED: u8 = 2;

pub(crate) enum Note {
    /// The write is in doubt, and its entry is at this offset among the batches. A later such note replaces this.
    Prepared(u64, Summary),
    Decided(Outcome),
}

/// What can be said of a prepared write without reading it.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub prepared_ms: i64,
    pub producer: Option<String>,
    pub bytes: u64,
    /// Without the delayed ones, which come last in the entry.
    pub records: u64,
    pub delayed: u64,
    /// Covers those of the delayed records' ids.
    pub serials: RangeInclusive<u64>,
    /// In order.
    pub topics: Vec<String>,
}

impl Note {
    pub fn encode(&self) -> Vec<u8> {
        let (batch, summary) = match self {
            Self::Decided(Outcome::Abort) => return vec![ABORTED],
            Self::Decided(Outcome::Commit) => return vec![COMMITTED],
            Self::Prepared(batch, summary) => (*batch, summary),
        };
        let (mut out, Summary { bytes, records, delayed, serials, .. }) = (vec![PREPARED], summary);
        out.put_varint(batch);
        out.put_zigzag(summary.prepared_ms);
        out.put_optional(summary.producer.as_deref().map(str::as_bytes), Put::put_bytes);
        [bytes, records, delayed, serials.start(), serials.end()]
            .into_iter()
            .for_each(|&number| out.put_varint(number));
        out.put_list(&summary.topics, |out, topic| out.put_bytes(topic.as_bytes()));
        out
    }

    pub fn decode(value: Option<&[u8]>) -> Decoded<Self> {
        let mut cursor = Cursor::new(value.unwrap_or_default());
        Ok(match cursor.u8()? {
            ABORTED => Self::Decided(Outcome::Abort),
            COMMITTED => Self::Decided(Outcome::Commit),
            PREPARED => Self::Prepared(cursor.quantity()?, Summary::decode(&mut cursor)?),
            _ => return Err(DecodeError::Malformed("an unknown note about a prepared write")),
        })
    }
}

impl Summary {
    fn decode(cursor: &mut Cursor) -> Decoded<Self> {
        Ok(Self {
            prepared_ms: cursor.zigzag()?,
            producer: cursor.optional(Cursor::text)?.map(String::from),
            bytes: cursor.narrow::<u32>()?.into(),
            records: cursor.quantity()?,
            delayed: cursor.quantity()?,
            serials: cursor.varint()?..=cursor.varint()?,
            topics: cursor.list(|cursor| cursor.text().map(String::from))?,
        })
    }
}
