//! What a handler is given.

use super::{
    Failure,
    deferred::due_after,
    letter::Letter,
    output::{self, Emit, Output},
};
use crate::{Error, Log, Position, Record, Result, Topic, WriteBatch};
use std::{
    cell::OnceCell,
    fmt,
    time::{Duration, SystemTime},
};

/// One attempt at one record. However the record got here, by a retry, a redelivery or from the dead letters, this
/// shows it as it was first read.
///
/// What the handler appends through it is committed atomically with the record's offset, and is discarded if the
/// attempt fails. One refused append fails the attempt, even if the handler ignores it.
pub struct Job<'a> {
    log: &'a Log,
    letter: Letter<'a>,
    attempt: u32,
    emitted: Option<Box<Emitted>>,
    /// The text of the error that decoding the value gave.
    undecodable: OnceCell<String>,
}

struct Emitted {
    emits: Vec<Emit>,
    /// It is never committed. It tells the handler of a refusal while later records have yet to run.
    rehearsal: WriteBatch,
    refusal: Option<Error>,
}

impl<'a> Job<'a> {
    #[inline]
    pub(super) fn new(log: &'a Log, letter: Letter<'a>, attempt: u32) -> Self {
        Self { log, letter, attempt, emitted: None, undecodable: OnceCell::new() }
    }

    /// The name of the record's topic.
    pub fn topic(&self) -> &'a str {
        self.letter.topic
    }

    /// Its partition.
    #[inline]
    pub fn partition(&self) -> u32 {
        self.letter.position.partition
    }

    /// Its offset.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.letter.position.offset
    }

    /// Its partition and offset.
    pub fn position(&self) -> Position {
        self.letter.position
    }

    /// Its timestamp, in milliseconds since 1970.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.letter.timestamp()
    }

    /// Its key, or `None` if that is null.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.letter.key()
    }

    /// Its value, or `None` if that is null.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.letter.value()
    }

    /// Its headers, as names and values.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&'a str, Option<&'a [u8]>)> + use<'a> {
        self.letter.headers()
    }

    /// A copy to append, with the same key, value, headers and timestamp.
    pub fn record(&self) -> Record<'a> {
        self.letter.original()
    }

    /// Which attempt this is, counted from 1. A dead letter that is sent back starts again from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Emits a record. It does not block, and fails as [`WriteBatch::append`] does: all that one attempt emits must
    /// fit in one write.
    pub fn append(&mut self, topic: &Topic, record: Record) -> Result<()> {
        self.emit(topic, record, None)
    }

    /// Emits a record that is delivered at `due`, as [`WriteBatch::append_at`] does.
    pub fn append_at(&mut self, topic: &Topic, record: Record, due: SystemTime) -> Result<()> {
        self.emit(topic, record, Some(due))
    }

    /// Emits a record that is delivered `delay` from now.
    pub fn append_after(&mut self, topic: &Topic, record: Record, delay: Duration) -> Result<()> {
        self.emit(topic, record, Some(due_after(self.log.engine(), delay)))
    }

    fn emit(&mut self, topic: &Topic, record: Record, due: Option<SystemTime>) -> Result<()> {
        let (log, emitted) = (self.log, self.emitted());
        let emit = Emit { topic: topic.clone(), record: output::owned(record), due };
        match topic.shared.check_exists().and_then(|()| emit.add_to(&mut emitted.rehearsal)) {
            Ok(()) => {}
            // A log's first delayed record needs the disk. That is no fault of the handler's, and the commit waits for it.
            Err(Error::DiskFull { .. } | Error::NoRoom { .. } | Error::Io { .. }) => {
                emitted.rehearsal = log.write_batch();
            }
            Err(refusal) => {
                self.spoil(&refusal);
                return Err(refusal);
            }
        }
        emitted.emits.push(emit);
        Ok(())
    }

    fn emitted(&mut self) -> &mut Emitted {
        let new = || Box::new(Emitted { emits: Vec::new(), rehearsal: self.log.write_batch(), refusal: None });
        self.emitted.get_or_insert_with(new)
    }

    pub(crate) fn spoil(&mut self, refusal: &Error) {
        self.emitted().refusal.get_or_insert_with(|| refusal.clone());
    }

    /// Some wrappers hide the type of the error that they hold, so the failure is known by its text too.
    #[cfg(feature = "serde")]
    pub(crate) fn note_undecodable(&self, error: &Error) {
        let _ = self.undecodable.set(error.to_string());
    }

    /// What the attempt comes to, given what the handler returned.
    #[inline]
    pub(super) fn conclude(self, returned: Result<(), Failure>) -> Result<Option<Box<Output>>, Failure> {
        if let Err(mut failure) = returned {
            failure.is_permanent |= self.undecodable.get().is_some_and(|text| failure.text.contains(text.as_str()));
            return Err(failure);
        }
        let Some(emitted) = self.emitted else { return Ok(None) };
        match emitted.refusal {
            Some(refusal) => Err(refusal.into()),
            None => Ok(Some(Output::Emitted(emitted.emits, self.attempt).into())),
        }
    }
}

impl fmt::Debug for Job<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut job = formatter.debug_struct("Job");
        job.field("topic", &self.topic()).field("position", &self.position()).field("attempt", &self.attempt);
        job.finish_non_exhaustive()
    }
}
