//! An embedded event log: what SQLite is to a database server, Skidway is to Kafka.
//!
//! A program opens a directory as a [`Log`] and has [`Topic`]s of partitioned, ordered records, with no server and no
//! network. By default a write returns only once it would survive a power cut, and nobody can read it before that.
//!
//! ```
//! use skidway::{Config, Log, Record, Start, TopicConfig};
//! use std::time::Duration;
//!
//! # let dir = tempfile::tempdir()?;
//! let log = Log::open(&dir, Config::default())?;
//! let orders = log.ensure_topic("orders", TopicConfig::default().partitions(3))?;
//! let at = orders.append(Record::new("created").key("order-1"))?;
//!
//! let mut reader = orders.reader(at.partition, Start::Earliest)?;
//! for record in &reader.poll(Duration::from_secs(1))? {
//!     assert_eq!(record.value(), Some(&b"created"[..]));
//! }
//! log.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | append and wait | [`Topic::append`], [`Topic::append_all`] |
//! | append without waiting | [`Topic::send`], which gives a [`Pending`] |
//! | write to several topics atomically, or on a condition | [`WriteBatch`] |
//! | write atomically, more than fits in memory | [`Transaction`] |
//! | never write twice | [`Producer`], [`Record::id`] |
//! | read in order, or one record | [`Reader`], [`Topic::get`] |
//! | find records by key | [`Topic::latest`], [`Topic::history`] |
//! | limit what is kept | [`TopicConfig`], [`Config::max_bytes`] |
//! | share partitions among threads, and resume after a restart | [`Consumer`] |
//! | process each record exactly once | [`WriteBatch::consume`], [`Transaction::consume`] |
//! | run a handler on threads, with retries and dead letters | [`Log::worker`] |
//! | deliver a record later | [`Topic::append_at`], [`WriteBatch::append_at`] |
//! | write together with a database | [`WriteBatch::prepare`] |
//! | look at a log from another process | [`Log::open_read_only`], [`Log::metrics`] |
//! | check, repair or copy a log | [`verify`], [`SegmentDump`], [`plan_repair`], [`Log::backup`] |
//! | move from or to Kafka | [`Log::import`], [`Topic::export`] |
//!
//! # What every call promises
//!
//! - **Durable** means as [`Config::durability`] says: on the device by default. **Synced** means on the device
//!   whatever that setting is.
//! - A call that writes blocks until the write is durable, unless it says otherwise. It may first wait for room, for up
//!   to [`Config::max_wait`]. If it fails it has stored nothing, unless [`Error::outcome_unknown`] says otherwise.
//! - A call that lists or describes what is stored may block for a sync that is due, so that its answer is durable.
//! - Builders and accessors that return no `Result` do no I/O, unless they say so.
//! - Besides the errors that it names, a call may fail with [`Error::Closed`] once the log is closed, and with
//!   [`Error::Stopped`] once the log has failed. Every write to a read-only log fails with [`Error::ReadOnly`].
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `lz4` (default), `gzip`, `snappy`, `zstd` | that [`Compression`]; only `zstd` needs a C compiler |
//! | `serde` | the module `typed`: topics whose values are Rust types |
//! | `sim` | the module `sim`: a simulated disk and clock for crash tests |

mod api;
mod config;
mod engine;
mod error;
mod format;
mod group;
mod journal;
mod names;
mod partition;
mod repair;
#[cfg(feature = "sim")]
pub mod sim;
mod sys;
mod ticket;
mod tools;
#[cfg(feature = "serde")]
pub mod typed;
mod worker;

pub use api::{
    History, IntoBytes, Log, OwnedRecord, PartitionInfo, Pending, Producer, Reader, Receipt, Record, RecordIter,
    RecordRef, Records, Start, Topic, TopicInfo, Transaction, WriteBatch,
};
pub use config::{Config, Durability, WhenFull};
pub use engine::{MaintenanceFailure, ProducerInfo, Recovery, TransactionInfo};
pub use error::{Error, Result};
pub use format::{
    Position,
    codec::Compression,
    metrics::{Histogram, WriterMetrics},
    record::Headers,
    settings::{TopicConfig, TopicSettings},
};
pub use group::{
    Ack, Assignor, AutoCommit, Commit, Consumer, ConsumerConfig, GroupInfo, GroupPartition, Interrupter, MemberInfo,
    OffsetChange, OffsetCommit, RangeAssignor, RebalanceListener, Rebalancing, Reset, ResetTo, RoundRobinAssignor,
    StickyAssignor, SubscribedTopic, Subscriptions, TopicPartition,
};
pub use partition::{Isolation, Offsets};
pub use repair::{Loss, LossKind, Repair, plan_repair, repair};
pub use tools::{
    AbortedImport, BackupReport, BatchInfo, Damage, ExportReport, GroupMetrics, ImportReport, Marker, Metrics,
    PartitionCopy, PartitionLag, PartitionMetrics, Progress, SegmentDump, Verification, verify,
};
pub use worker::{
    DeadLetter, DeadLetters, Decision, DelayedId, DelayedInfo, Failure, Job, Order, PreparedInfo, Retry, SteppedWorker,
    Stopper, Undeliverable, Worker, WorkerConfig,
};

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/kafka.md")]
    struct Kafka;
    #[doc = include_str!("../docs/transactions.md")]
    struct Transactions;
    #[doc = include_str!("../docs/consumers.md")]
    struct Consumers;
    #[doc = include_str!("../docs/retention.md")]
    struct Retention;
    #[doc = include_str!("../docs/workers.md")]
    struct Workers;
    #[doc = include_str!("../docs/deferred.md")]
    struct Deferred;
}
