//! A record that has been set aside, for redelivery or as a dead letter: the record as it was, then headers of ours.
//! They are found by their place at the end, so the record's own headers may have any names.

use crate::{Headers, Position, Record, RecordRef};
use std::{iter::Take, str::FromStr};

const NAMES: [&str; 7] = [
    "skidway.group",
    "skidway.topic",
    "skidway.partition",
    "skidway.offset",
    "skidway.attempts",
    "skidway.error",
    "skidway.failed_at",
];
/// With the other headers and an offset's note, it must fit in what a write is allowed beyond its limit.
const MAX_ERROR_BYTES: usize = 1024;

/// A record, with where it was first read and what has become of it since.
#[derive(Clone, Copy)]
pub(super) struct Letter<'a> {
    record: RecordRef<'a>,
    /// How many of the record's headers are ours.
    added_headers: usize,
    pub topic: &'a str,
    pub position: Position,
    pub attempts: u32,
}

/// The last failure of a record that was set aside.
#[derive(Clone, Copy)]
pub(super) struct Postmark<'a> {
    pub group: &'a str,
    pub attempts: u32,
    pub error: &'a str,
    /// Milliseconds since 1970.
    pub failed_at: i64,
}

impl<'a> Letter<'a> {
    /// A record that is read from where it was appended.
    #[inline]
    pub fn fresh(record: RecordRef<'a>) -> Self {
        Self { record, added_headers: 0, topic: record.topic(), position: record.position(), attempts: 0 }
    }

    /// A record that was set aside, unless it lacks our headers.
    pub fn open(record: RecordRef<'a>) -> Option<(Self, Postmark<'a>)> {
        fn number<T: FromStr>(text: Option<&str>) -> Option<T> {
            text?.parse().ok()
        }

        let mut ours = record.headers().skip(record.headers().len().checked_sub(NAMES.len())?);
        let [group, topic, partition, offset, attempts, error, failed_at] =
            NAMES.map(|wanted| str::from_utf8(ours.next().filter(|(name, _)| *name == wanted)?.1?).ok());
        let (position, attempts) =
            (Position { partition: number(partition)?, offset: number(offset)? }, number(attempts)?);
        Some((
            Self { record, added_headers: NAMES.len(), topic: topic?, position, attempts },
            Postmark { group: group?, attempts, error: error?, failed_at: number(failed_at)? },
        ))
    }

    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.record.key()
    }

    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.record.value()
    }

    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.record.timestamp()
    }

    pub fn headers(&self) -> Take<Headers<'a>> {
        let all = self.record.headers();
        all.clone().take(all.len() - self.added_headers)
    }

    /// The record as it was first appended.
    pub fn original(&self) -> Record<'a> {
        let mut record = Record::from(self.record);
        record.headers.truncate(record.headers.len() - self.added_headers);
        record
    }

    /// The record to set aside.
    pub fn seal(&self, Postmark { group, attempts, error, failed_at }: Postmark) -> Record<'a> {
        let error_end = (0..=error.len().min(MAX_ERROR_BYTES)).rfind(|&end| error.is_char_boundary(end));
        let values = [
            group.to_owned(),
            self.topic.to_owned(),
            self.position.partition.to_string(),
            self.position.offset.to_string(),
            attempts.to_string(),
            error[..error_end.unwrap_or(0)].to_owned(),
            failed_at.to_string(),
        ];
        NAMES.into_iter().zip(values).fold(self.original(), |record, (name, value)| record.header(name, value))
    }
}
