//! A handle to an open log.

use super::{Producer, Topic, Transaction, WriteBatch};
use crate::{
    Config, Error, MaintenanceFailure, ProducerInfo, Recovery, Result, TopicConfig, TransactionInfo,
    engine::{Engine, SharedTopic},
    sys::System,
};
use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// An open directory of topics. The handle is cheap to clone and can be used from any thread. The log closes when the
/// last handle to it is dropped, counting its topics, readers, producers, consumers, batches and transactions. That
/// drop blocks as [`close`](Self::close) does.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use skidway::{Config, Log, Record, TopicConfig};
///
/// let log = Log::open(dir.path(), Config::default())?;
/// log.ensure_topic("orders", TopicConfig::default())?.append(Record::new("created"))?;
/// log.close()?;
///
/// let log = Log::open(dir.path(), Config::default())?;
/// assert_eq!(log.topic("orders")?.offsets(0)?.end, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Log(Arc<CloseOnDrop>);

/// The engine's own threads hold the engine, so its count cannot say when users are done with it.
struct CloseOnDrop(Arc<Engine>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let was_open = self.0.check_open().is_ok();
        if let (Err(error), true) = (self.0.close(), was_open) {
            tracing::error!(%error, "the log did not close cleanly");
        }
    }
}

impl Log {
    /// Opens the log in a directory, or makes one if the directory is empty or missing. After a crash it blocks while
    /// it recovers all that was acknowledged, and [says what it did](Self::recovery).
    ///
    /// # Errors
    /// [`InvalidSetting`](Error::InvalidSetting); [`Locked`](Error::Locked) if the log is open for writing elsewhere;
    /// [`NotALog`](Error::NotALog) if the directory holds other things; [`Corrupt`](Error::Corrupt) or
    /// [`NewerFormat`](Error::NewerFormat) for its checkpoint or journal. None of these changes any stored data.
    pub fn open(directory: impl AsRef<Path>, config: Config) -> Result<Self> {
        Self::open_on(System::real(), &absolute(directory.as_ref())?, config)
    }

    /// Opens a log only to read it, from any process: beside its writer, or on a read-only file system. It changes no
    /// file and keeps no writer out. It blocks while it replays the journal into memory.
    ///
    /// It sees every write that was acknowledged before the call, and none that lacks the writer's durability. With no
    /// writer it sees what recovery would, so transactions that were open are aborted. Then it follows: readers and
    /// [`Topic::offsets`] within about 20 ms, and calls that list or describe things at once. Metrics, group members
    /// and the ages of transactions are the writer's of about 100 ms before.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// use skidway::{Config, Error, Log, Record, TopicConfig};
    ///
    /// let log = Log::open(dir.path(), Config::default())?;
    /// log.ensure_topic("orders", TopicConfig::default())?.append(Record::new("created"))?;
    ///
    /// let orders = Log::open_read_only(dir.path())?.topic("orders")?;
    /// assert_eq!(orders.offsets(0)?.high_watermark, 1);
    /// assert!(matches!(orders.append(Record::new("paid")), Err(Error::ReadOnly { .. })));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`NoLog`](Error::NoLog) if the directory holds none; [`Corrupt`](Error::Corrupt) or
    /// [`NewerFormat`](Error::NewerFormat) for its checkpoint or journal. Afterwards every write, and joining a group,
    /// fails with [`ReadOnly`](Error::ReadOnly).
    pub fn open_read_only(directory: impl AsRef<Path>) -> Result<Self> {
        Self::open_read_only_on(System::real(), &absolute(directory.as_ref())?)
    }

    pub(crate) fn open_read_only_on(system: System, directory: &Path) -> Result<Self> {
        Ok(Self(Arc::new(CloseOnDrop(Engine::open_read_only(system, directory)?))))
    }

    pub(crate) fn open_on(system: System, directory: &Path, config: Config) -> Result<Self> {
        let log = Self(Arc::new(CloseOnDrop(Engine::open(system, directory, config)?)));
        log.resume_deferred().map(|()| log)
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.0
    }

    pub(crate) fn check_owns(&self, topic: &Topic) -> Result<()> {
        if Arc::ptr_eq(&self.0, &topic.log.0) {
            Ok(())
        } else {
            Err(Error::ForeignTopic { topic: topic.name().to_owned() })
        }
    }

    pub(crate) fn handle(&self, topic: Arc<SharedTopic>) -> Topic {
        Topic::new(self.clone(), topic)
    }

    /// Opens a hidden topic, whose name starts with `#`, or makes it with `config`.
    pub(crate) fn ensure_hidden_topic(&self, name: &str, config: &TopicConfig) -> Result<Topic> {
        self.engine().ensure_hidden_topic(name, config).map(|topic| self.handle(topic))
    }

    /// A hidden topic, if it was ever made.
    pub(crate) fn find_hidden_topic(&self, name: &str) -> Result<Option<Topic>> {
        Ok(self.engine().find_hidden_topic(name)?.map(|topic| self.handle(topic)))
    }

    /// The log's directory.
    pub fn path(&self) -> &Path {
        &self.engine().path
    }

    /// Whether it was [opened read-only](Self::open_read_only).
    pub fn is_read_only(&self) -> bool {
        self.engine().is_read_only()
    }

    /// For a read-only log, the process that has the directory open for writing now, if one has. For any other log it
    /// is `None`. It fails only if the log is closed or the directory cannot be read.
    pub fn writer(&self) -> Result<Option<String>> {
        self.engine().writer_name()
    }

    /// What opening the log found and did.
    pub fn recovery(&self) -> &Recovery {
        &self.engine().recovery
    }

    /// Makes a topic, and blocks until that is durable. A name is 1 to 249 ASCII letters, digits, `.`, `_` and `-`,
    /// and case matters. It fails if the name is invalid or taken, a setting cannot work, or the log would exceed
    /// [`max_partitions`](Config::max_partitions).
    pub fn create_topic(&self, name: &str, config: TopicConfig) -> Result<Topic> {
        self.engine().create_topic(name, &config).map(|topic| self.handle(topic))
    }

    /// Opens a topic, or [creates](Self::create_topic) it if there is none. It fails with [`Error::SettingMismatch`]
    /// if a setting that `config` was given differs from the stored one.
    pub fn ensure_topic(&self, name: &str, config: TopicConfig) -> Result<Topic> {
        self.engine().ensure_topic(name, &config).map(|topic| self.handle(topic))
    }

    /// Opens a topic, or fails with [`Error::UnknownTopic`]. It may block for a sync that is due, so keep the handle
    /// rather than asking for each write.
    pub fn topic(&self, name: &str) -> Result<Topic> {
        self.engine().topic(name).map(|topic| self.handle(topic))
    }

    /// All topics, by name. It may block as [`topic`](Self::topic) does.
    pub fn topics(&self) -> Result<Vec<Topic>> {
        Ok(self.engine().topics()?.into_iter().map(|topic| self.handle(topic)).collect())
    }

    /// Deletes a topic with all its records, and blocks until that is synced and its files are removed. Its handles
    /// then fail with [`Error::TopicDeleted`], even if the name is used again. Its delayed records are
    /// [set aside](Self::undeliverable) as they fall due. It fails with [`Error::UnknownTopic`], or with
    /// [`Error::HeldByPrepared`] while a prepared write has records for it.
    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.unless_prepared_for(name, || self.engine().delete_topic(name))?;
        self.engine().store.finish_reclaiming();
        Ok(())
    }

    /// Starts an atomic write that is built in memory.
    pub fn write_batch(&self) -> WriteBatch {
        WriteBatch::new(self.clone(), None)
    }

    /// Begins a transaction with the [default timeout](Config::transaction_timeout). It writes nothing yet and does not
    /// block. It fails only if the log takes no writes.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self.clone(), None, None)
    }

    /// Begins a transaction that is aborted if it is still open after `timeout`. It fails if that is zero or over
    /// [`max_transaction_timeout`](Config::max_transaction_timeout).
    pub fn begin_with_timeout(&self, timeout: Duration) -> Result<Transaction> {
        Transaction::begin(self.clone(), None, Some(timeout))
    }

    /// The open transactions, oldest first.
    pub fn transactions(&self) -> Result<Vec<TransactionInfo>> {
        self.engine().transactions()
    }

    /// Aborts an open transaction, from any thread, and blocks until readers can move on. Its owner's next call fails
    /// with [`Error::TransactionAborted`]. It fails with [`Error::UnknownTransaction`] if that one has ended.
    pub fn abort_transaction(&self, id: u64) -> Result<()> {
        self.engine().abort_transaction(id)
    }

    /// Takes a producer's name, and blocks until that is durable. This fences its previous holder and aborts that
    /// one's open transactions. A name is 1 to 249 bytes of text without control characters. It fails if the name is
    /// invalid, or is new and would exceed [`max_producers`](Config::max_producers).
    pub fn producer(&self, name: &str) -> Result<Producer> {
        Ok(Producer { log: self.clone(), name: self.engine().take_producer(name)? })
    }

    /// All producers' names, in order, with what is stored under each.
    pub fn producers(&self) -> Result<Vec<ProducerInfo>> {
        self.engine().producers()
    }

    /// Forgets a producer's name, sequence number and cursor, and blocks until that is durable. This fences its
    /// holder. It fails with [`Error::UnknownProducer`] if there is no such name.
    pub fn remove_producer(&self, name: &str) -> Result<()> {
        self.engine().remove_producer(name)
    }

    /// Blocks until every write ordered so far is on the device, whatever the configured durability. It fails if any
    /// of them may not be. A read-only log catches up with all that its writer has published, and makes that
    /// durable even if the writer is [`Buffered`](crate::Durability::Buffered).
    pub fn sync(&self) -> Result<()> {
        self.engine().sync()
    }

    /// Blocks until every record so far is in a synced segment file, which leaves nothing for recovery to replay. The
    /// log does this by itself as needed. A full disk fails it and loses nothing, whereas a failed sync stops the log.
    pub fn checkpoint(&self) -> Result<()> {
        self.engine().checkpoint()
    }

    /// Applies retention and compaction now, to all that is written, and blocks until the space is free. The log does
    /// both by itself, but leaves compaction until it is worth its cost. If a partition fails, the others are still
    /// done, and then the first error is returned.
    pub fn maintain(&self) -> Result<()> {
        self.engine().maintain()
    }

    /// The partitions whose compaction or key index failed when it was last tried. Each is tried again in time.
    pub fn maintenance_failures(&self) -> Result<Vec<MaintenanceFailure>> {
        self.engine().maintenance_failures()
    }

    /// Aborts open transactions, syncs, checkpoints, stops the log's threads and unlocks the directory, and blocks
    /// until all that is done. Other handles then fail with [`Error::Closed`]. After an error the log is still closed,
    /// and the next open recovers it.
    ///
    /// Dropping the last handle does the same, but cannot report an error.
    pub fn close(&self) -> Result<()> {
        self.engine().close()
    }
}

/// Files are opened on demand, perhaps after the program has changed its working directory.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::Io { action: "open", path: path.into(), cause: cause.into() })
}

impl fmt::Debug for Log {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Log").field("path", &self.path()).finish_non_exhaustive()
    }
}
