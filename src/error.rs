//! The one error type.

use crate::Position;
use std::{io, ops::Range, path::PathBuf, sync::Arc, time::Duration};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// A write that fails has stored nothing, unless [`outcome_unknown`](Self::outcome_unknown) says otherwise.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use skidway::{Config, Error, Log};
///
/// let log = Log::open(dir.path(), Config::default())?;
/// let error = log.topic("ordres").unwrap_err();
/// assert!(matches!(error, Error::UnknownTopic { .. }) && !error.outcome_unknown());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields mean")]
pub enum Error {
    /// The operating system refused a file operation.
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
    /// The disk has no room. Appends resume by themselves once it has.
    #[error("the disk is full: no room for {path}")]
    DiskFull { path: PathBuf },
    /// The directory has reached its cap, and nothing may be dropped. Appends resume once records are deleted.
    #[error("the log is full: max_bytes is {max_bytes}; delete records, or give topics a retention")]
    LogFull { max_bytes: u64 },
    /// Another [`Log`](crate::Log), in this process or another, has the directory open for writing.
    #[error("{path} is locked: it is open in {holder}")]
    Locked { path: PathBuf, holder: String },
    /// The directory holds something other than a log. It was left untouched.
    #[error("{path} is not a Skidway log: it holds {found:?} and no checkpoint; open a log or an empty directory")]
    NotALog { path: PathBuf, found: String },
    /// A log was to be read where there is none.
    #[error("there is no Skidway log in {path}")]
    NoLog { path: PathBuf },
    /// A log that was [opened read-only](crate::Log::open_read_only) was asked to change something.
    #[error("{path} was opened read-only; open it with Log::open to write or to join a group")]
    ReadOnly { path: PathBuf },
    /// A backup or an export would have overwritten something.
    #[error("{path} is in the way: choose a destination that is empty or missing")]
    DestinationExists { path: PathBuf },
    /// The source of an import is not something that can be imported.
    #[error("cannot import {path}: {reason}")]
    NotKafkaData { path: PathBuf, reason: String },
    /// A segment holds messages in a format from before Kafka 0.11.
    #[error("{path} has Kafka's message format v{version} at byte {position}; only v2, from Kafka 0.11 on, is read")]
    OldMessageFormat { path: PathBuf, position: u64, version: u8 },
    /// Stored bytes are not what was written. Nothing was cut or deleted.
    #[error("{path} is damaged at byte {position}{}: {detail}", describe_offsets(offsets))]
    Corrupt { path: PathBuf, position: u64, offsets: Option<Range<u64>>, detail: String },
    /// A later release wrote this log.
    #[error("{path} has format version {found}, and this release reads up to version {supported}; upgrade Skidway")]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },
    /// A topic's setting, or a stored batch, needs a codec that this build does not have.
    #[error("{feature} compression is not compiled in: enable the `{feature}` feature of skidway")]
    CodecMissing { feature: &'static str },
    /// A compressed batch was refused before memory was taken for all of it.
    #[error("the batch at byte {position} of {path} decompresses to more than {limit} bytes; raise max_write_bytes")]
    BatchTooLarge { path: PathBuf, position: u64, limit: usize },

    /// A name or an id breaks the rules for its kind.
    #[error("{name:?} is not a valid {kind}: {reason}")]
    InvalidName { kind: &'static str, name: String, reason: &'static str },
    /// A setting was given a value that cannot work.
    #[error("invalid {setting}: {reason}")]
    InvalidSetting { setting: &'static str, reason: String },
    /// [`Log::ensure_topic`](crate::Log::ensure_topic) was given a setting that differs from the stored one.
    #[error("topic {topic:?} has {setting} {stored}, not {given}; use Topic::alter to change it")]
    SettingMismatch { topic: String, setting: &'static str, stored: String, given: String },
    /// No topic has this name.
    #[error("there is no topic {topic:?}")]
    UnknownTopic { topic: String },
    /// A topic was to be created or imported under a name that is taken.
    #[error("topic {topic:?} already exists")]
    TopicExists { topic: String },
    /// The handle's topic is gone. A new topic of the same name needs a new handle.
    #[error("topic {topic:?} was deleted")]
    TopicDeleted { topic: String },
    /// A topic of one log was used with another.
    #[error("topic {topic:?} belongs to another log")]
    ForeignTopic { topic: String },
    /// The topic has no such partition.
    #[error("topic {topic:?} has no partition {partition}: it has {partitions}, counted from 0")]
    UnknownPartition { topic: String, partition: u32, partitions: u32 },
    /// The offset is below the partition's start or beyond its end.
    #[error("offset {wanted} is out of range: {topic:?} partition {partition} starts at {earliest} and ends at {end}")]
    OffsetOutOfRange { topic: String, partition: u32, wanted: u64, earliest: u64, end: u64 },

    /// An [`expect_end`](crate::WriteBatch::expect_end) condition did not hold.
    #[error("conflict: {topic:?} partition {partition} ends at {actual}, not at the expected {expected}")]
    Conflict { topic: String, partition: u32, expected: u64, actual: u64 },
    /// An [`expect_latest`](crate::WriteBatch::expect_latest) condition did not hold.
    #[error(
        "conflict: the latest record of key {key:?} in {topic:?} is at {actual:?}, not at the expected {expected:?}"
    )]
    KeyConflict { topic: String, key: String, expected: Option<Position>, actual: Option<Position> },
    /// A compacted topic was given a record without a key.
    #[error("topic {topic:?} is compacted, so each record needs a key")]
    KeyRequired { topic: String },
    /// A key was looked up in a topic that has no index of them.
    #[error("topic {topic:?} cannot be searched by key: give it a key_index")]
    NoKeyIndex { topic: String },
    /// In a topic with a key index, a record was sent to a partition in which its key would not be looked for.
    #[error("topic {topic:?} has a key index, so this key belongs in partition {expected}, not in {given}")]
    WrongPartition { topic: String, expected: u32, given: u32 },
    /// A topic with a key index gained partitions, or its index, while the write was being made. Make it again.
    #[error("topic {topic:?} was changed while the write was being made, and its keys may have moved; try again")]
    KeysMoved { topic: String },
    /// Records cannot be deleted while their transaction is open.
    #[error("an open transaction holds {topic:?} partition {partition} from offset {stable} on")]
    HeldByTransaction { topic: String, partition: u32, stable: u64 },
    /// A record's key, value and headers together are over the limit.
    #[error("a record of {bytes} bytes is too large: max_record_bytes is {limit}")]
    RecordTooLarge { bytes: usize, limit: usize },
    /// One atomic write is over the limit. A transaction has no such limit.
    #[error("a write of {bytes} bytes or more is too large: {setting} limits one write to {limit}")]
    WriteTooLarge { bytes: usize, limit: usize, setting: &'static str },
    /// The log holds as many of something as it may.
    #[error("{setting} is {limit}, and this would exceed it")]
    LimitReached { setting: &'static str, limit: usize },
    /// Writes are arriving faster than the disk takes them. Try again.
    #[error("no room within {setting} after waiting {waited:?}: writes are arriving faster than the disk takes them")]
    NoRoom { setting: &'static str, waited: Duration },
    /// An earlier call on the same batch or transaction was refused, so none of it is committed.
    #[error("nothing was committed, because an earlier part was refused: {cause}")]
    Spoiled { cause: Box<Error> },

    /// The transaction outlived its timeout, and was aborted.
    #[error("transaction {id} timed out after {timeout:?} and was aborted")]
    TransactionTimedOut { id: u64, timeout: Duration },
    /// [`Log::abort_transaction`](crate::Log::abort_transaction) ended the transaction.
    #[error("transaction {id} was aborted by Log::abort_transaction")]
    TransactionAborted { id: u64 },
    /// No open transaction has this id.
    #[error("there is no open transaction {id}")]
    UnknownTransaction { id: u64 },
    /// The producer's name was taken again or removed.
    #[error("producer {producer:?} at epoch {epoch} is fenced: its name was taken again or removed")]
    Fenced { producer: String, epoch: u64 },
    /// No producer has this name.
    #[error("there is no producer {producer:?}")]
    UnknownProducer { producer: String },
    /// A write skipped a sequence number.
    #[error("producer {producer:?} skipped a sequence number: the next is {expected}, not {given}")]
    SequenceGap { producer: String, expected: u64, given: u64 },
    /// A sequence number or a cursor was given to a write that no producer made.
    #[error("a sequence number or cursor needs a named producer: start the write from Log::producer")]
    NeedsProducer,
    /// A record carries an id, and its topic would not remember it.
    #[error("topic {topic:?} cannot remember a record's id: give it a dedup_window")]
    NoDedupWindow { topic: String },
    /// The record's id is held by a transaction that may still commit or abort. Try again once it has.
    #[error("id {id:?} of topic {topic:?} is held by open transaction {transaction}; retry once that has ended")]
    IdInFlight { topic: String, id: String, transaction: u64 },

    /// The batch holds something that is not sure to hold until a later commit.
    #[error("the batch cannot be prepared: {reason}")]
    CannotPrepare { reason: &'static str },
    /// A write is in doubt under this id. It was left as it is.
    #[error("a write is already prepared as {id:?}; commit or abort that one first")]
    AlreadyPrepared { id: String },
    /// The prepared write was committed, so it cannot be aborted or prepared again.
    #[error("prepared write {id:?} was already committed")]
    AlreadyCommitted { id: String },
    /// The prepared write was aborted, so it cannot be committed.
    #[error("prepared write {id:?} was already aborted")]
    AlreadyAborted { id: String },
    /// Nothing was prepared under this id, or it was decided too long ago to be remembered.
    #[error("there is no prepared write {id:?}, and none was decided lately")]
    UnknownPrepared { id: String },
    /// A topic cannot be deleted while a write that is in doubt has records for it.
    #[error("prepared write {id:?} has records for topic {topic:?}; commit or abort it first")]
    HeldByPrepared { topic: String, id: String },
    /// A delayed record cannot be cancelled while it is part of a write that is in doubt.
    #[error("the delayed record is part of prepared write {id:?}; commit or abort that first")]
    NotYetScheduled { id: String },

    /// No group has this name: it has neither offsets nor members.
    #[error("there is no group {group:?}")]
    UnknownGroup { group: String },
    /// A group's offsets can be reset or deleted only while nobody consumes by them.
    #[error("group {group:?} has members ({members}); close its consumers first")]
    GroupHasMembers { group: String, members: usize },
    /// The consumer does not own the partition, so it may not commit, seek or pause it.
    #[error("this member of group {group:?} does not own {topic:?} partition {partition}: {reason}")]
    NotOwner { group: String, topic: String, partition: u32, reason: &'static str },
    /// The records given to `consume` are not the group's next. The consumer goes back to where the group stands.
    #[error(
        "group {group:?} stands at {committed} in {topic:?} partition {partition}, but the records begin at {first}"
    )]
    OffsetConflict { group: String, topic: String, partition: u32, committed: u64, first: u64 },
    /// `consume` was given records that a [`Reader`](crate::Reader) polled, which belong to no group.
    #[error("these records were polled by a reader, not a consumer, so there is no group offset to commit")]
    NotFromGroup,
    /// The group has no offset for a partition, and [`Reset::Error`](crate::Reset::Error) was chosen.
    #[error("group {group:?} has no offset for {topic:?} partition {partition}; seek, or choose another reset policy")]
    NoCommittedOffset { group: String, topic: String, partition: u32 },
    /// A user's [`Assignor`](crate::Assignor) gave an answer that cannot be used.
    #[error("assignor {assignor:?} gave an unusable assignment: {reason}")]
    InvalidAssignment { assignor: String, reason: String },
    /// An [`Interrupter`](crate::Interrupter) ended the poll. The consumer can be polled again.
    #[error("the poll was interrupted")]
    Interrupted,

    /// A typed value could not be turned into bytes.
    #[error("cannot encode a value for topic {topic:?}: {cause}")]
    Encode { topic: String, cause: Arc<dyn std::error::Error + Send + Sync> },
    /// A record's bytes are not a value of the type asked for. Trying again cannot help.
    #[error("cannot decode the value at offset {offset} of {topic:?} partition {partition}: {cause}")]
    Decode { topic: String, partition: u32, offset: u64, cause: Arc<dyn std::error::Error + Send + Sync> },

    /// The wait ended before the write was durable. It is still on its way.
    #[error("the write was not durable after {waited:?}; its outcome is unknown")]
    WaitTimedOut { waited: Duration },
    /// The log failed with this write under way. Reopen it to learn whether the write is there.
    #[error("the outcome of the write is unknown until the log is reopened: {cause}")]
    OutcomeUnknown { cause: Box<Error> },
    /// The log failed earlier, and takes no writes until it is reopened.
    #[error("the log has stopped and must be reopened: {cause}")]
    Stopped { cause: Box<Error> },
    /// [`Log::close`](crate::Log::close) was called.
    #[error("the log is closed")]
    Closed,
    /// A bug in Skidway, caught before it reached the disk.
    #[error("internal error in Skidway: {detail}")]
    Internal { detail: String },
}

impl Error {
    /// Whether the write that returned this may have happened. If not, it stored nothing and can be tried again.
    pub fn outcome_unknown(&self) -> bool {
        matches!(self, Self::OutcomeUnknown { .. } | Self::WaitTimedOut { .. })
    }

    pub(crate) fn corrupt(path: impl Into<PathBuf>, position: u64, detail: impl ToString) -> Self {
        Self::Corrupt { path: path.into(), position, offsets: None, detail: detail.to_string() }
    }

    /// What a failed wait means to a caller who was only looking at others' writes, and so stored nothing.
    pub(crate) fn for_bystander(self) -> Self {
        match self {
            Self::OutcomeUnknown { cause } => Self::Stopped { cause },
            other => other,
        }
    }

    pub(crate) fn is_io(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == kind)
    }

    pub(crate) fn is_out_of_descriptors(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if crate::sys::is_out_of_descriptors(cause))
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.is_io(io::ErrorKind::NotFound)
    }
}

fn describe_offsets(offsets: &Option<Range<u64>>) -> String {
    offsets.as_ref().map_or_else(String::new, |at| format!(" (offsets {} to {})", at.start, at.end.saturating_sub(1)))
}

/// Runs `work`, and turns a panic in it into an error, so that a bug of ours stops the log and not its host.
#[inline]
pub(crate) fn contain_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal { detail: message.unwrap_or("a panic").to_owned() })
    })
}
