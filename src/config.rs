//! The settings of an open log. None of them is stored, so each open may choose its own.

use crate::{Error, Result};
use std::{
    fmt::{self, Debug},
    ops::RangeInclusive,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
    time::Duration,
};

/// How much the log may add to a write that was at the limit. The smallest buffer budget leaves 8 KiB beyond that.
const OVERHEAD_BYTES: usize = 7 << 10;

/// What has happened to a write by the time it is acknowledged, and readers can see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// It is on the device, and survives power loss.
    #[default]
    Synced,
    /// It is in the operating system's page cache, and survives `kill -9`.
    ///
    /// Choosing this accepts two things. A power cut takes back up to the last
    /// [`sync_interval`](Config::sync_interval), offsets included, so they may be given to other records later. And
    /// writes go through a memory map, where a failing device raises `SIGBUS` rather than an error. A busy log keeps
    /// up to half of [`buffer_bytes`](Config::buffer_bytes) of the page cache mapped, which counts as resident.
    Buffered,
}

/// What happens when the directory reaches its [cap](Config::max_bytes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// Appends fail with [`Error::LogFull`] until records are deleted.
    Refuse,
    /// The oldest segments of any topic are deleted, read or not. What an open transaction or a topic's
    /// [named groups](crate::TopicConfig::delete_when_committed_by) still need is kept, and appends are then refused.
    DropOldest,
}

/// What a [check-back](Config::check_back) says of a prepared write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The database has committed, so the write is committed too.
    Commit,
    /// The database has not committed and never will, so the write is discarded.
    Abort,
    /// It cannot be told yet. The write stays, and the question is put again later.
    Unknown,
}

#[derive(Clone)]
pub(crate) struct CheckBack(Arc<dyn Fn(&str) -> Decision + Send + Sync>);

// A `Config` only carries it. The log alone calls it, and contains its panics.
impl UnwindSafe for CheckBack {}
impl RefUnwindSafe for CheckBack {}

impl CheckBack {
    pub fn ask(&self, id: &str) -> Decision {
        (self.0)(id)
    }
}

impl Debug for CheckBack {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("CheckBack")
    }
}

/// Settings for [`Log::open`](crate::Log::open), which refuses any that cannot work.
///
/// ```
/// use skidway::{Config, Durability};
/// use std::time::Duration;
///
/// let config = Config::default().durability(Durability::Buffered).sync_interval(Duration::from_millis(200));
/// # let dir = tempfile::tempdir()?;
/// # skidway::Log::open(dir.path(), config)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) durability: Durability,
    pub(crate) linger: Duration,
    pub(crate) sync_interval: Duration,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) buffer_bytes: usize,
    pub(crate) max_wait: Duration,
    pub(crate) journal_bytes: usize,
    pub(crate) index_cache_bytes: usize,
    pub(crate) mapped_reads: bool,
    pub(crate) key_index_bytes: usize,
    pub(crate) compaction_bytes: usize,
    pub(crate) max_bytes: Option<(u64, WhenFull)>,
    pub(crate) max_record_bytes: usize,
    pub(crate) max_write_bytes: usize,
    /// The least of the limits on one write, once resolved.
    write_limit: usize,
    pub(crate) max_open_files: usize,
    pub(crate) max_partitions: usize,
    pub(crate) max_producers: usize,
    pub(crate) max_groups: usize,
    pub(crate) transaction_timeout: Duration,
    pub(crate) max_transaction_timeout: Duration,
    pub(crate) max_prepared: usize,
    pub(crate) check_back: Option<CheckBack>,
    pub(crate) check_back_after: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            durability: Durability::Synced,
            linger: Duration::from_millis(2),
            sync_interval: Duration::from_secs(1),
            checkpoint_interval: Duration::from_secs(60),
            buffer_bytes: 64 << 20,
            max_wait: Duration::from_secs(5),
            journal_bytes: 128 << 20,
            index_cache_bytes: 32 << 20,
            mapped_reads: false,
            key_index_bytes: 32 << 20,
            compaction_bytes: 64 << 20,
            max_bytes: None,
            max_record_bytes: 16 << 20,
            max_write_bytes: 32 << 20,
            write_limit: 0,
            max_open_files: 128,
            max_partitions: 100_000,
            max_producers: 100_000,
            max_groups: 100_000,
            transaction_timeout: Duration::from_secs(60),
            max_transaction_timeout: Duration::from_secs(15 * 60),
            max_prepared: 100_000,
            check_back: None,
            check_back_after: Duration::from_secs(60),
        }
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        impl Config {$(
            $(#[$doc])*
            pub fn $name(mut self, $name: $type) -> Self {
                self.$name = $name;
                self
            }
        )*}
    };
}

setters! {
    /// When a write is acknowledged. Default: [`Durability::Synced`].
    durability: Durability,
    /// How long a [`Durability::Synced`] write that nobody waits for may gather company before it is synced. Default: 2
    /// ms.
    linger: Duration,
    /// How long a [`Durability::Buffered`] write may stay unsynced. Default: 1 s.
    sync_interval: Duration,
    /// How long after a write a quiet log checkpoints, which frees its buffers. Default: 60 s.
    checkpoint_interval: Duration,
    /// The memory for records on their way to disk. Default: 64 MiB; at least 64 KiB.
    buffer_bytes: usize,
    /// How long a write waits for room in the buffers or the journal before [`Error::NoRoom`]. Default: 5 s.
    max_wait: Duration,
    /// How large the journal may grow, which bounds the time to recover. Default: 128 MiB; 256 KiB to 4 GiB.
    journal_bytes: usize,
    /// The memory for the indexes of segments being read, which take about 1% of their size. Default: 32 MiB.
    index_cache_bytes: usize,
    /// Whether reads of up to 16 KiB go through memory maps, on Linux, which speeds up lookups by offset and by key.
    /// Checksums are still verified, and there is at most one map for each open file. Default: `false`.
    ///
    /// Choosing this accepts that a failing device, or a file that another program cuts short, raises `SIGBUS` rather
    /// than an error, and that the pages read count towards the process's resident memory.
    mapped_reads: bool,
    /// The memory for the [key indexes](crate::TopicConfig::key_index) of all topics. Default: 32 MiB; at least 1 KiB.
    key_index_bytes: usize,
    /// The most memory that compaction takes for keys, at 30 bytes each. More keys take more passes. Default: 64 MiB.
    compaction_bytes: usize,
    /// The limit on a record's key, value and headers together. Default: 16 MiB; at most 512 MiB.
    max_record_bytes: usize,
    /// The limit on one atomic write: a [`WriteBatch`](crate::WriteBatch), an `append_all` or an `append`. Each
    /// record counts about ten bytes more than its content. Default: 32 MiB; 1 KiB to 1 GiB. A write is also limited to
    /// half of [`journal_bytes`](Self::journal_bytes) and half of [`buffer_bytes`](Self::buffer_bytes).
    max_write_bytes: usize,
    /// The descriptors that the log keeps open. A thread in the middle of a read may briefly hold one more.
    /// Default: 128; at least 16.
    ///
    /// On Linux 5.17 and later with ext4, XFS, Btrfs or tmpfs, when more than about a quarter as many segments are
    /// written between two checkpoints, the checkpoint syncs the whole file system rather than each. It then waits for
    /// other programs' writes too, and their failure stops the log.
    max_open_files: usize,
    /// The limit on partitions, over all topics. Default: 100,000.
    max_partitions: usize,
    /// The limit on producer names. Default: 100,000.
    max_producers: usize,
    /// The limit on consumer groups that have offsets. Default: 100,000.
    max_groups: usize,
    /// How long a transaction may stay open, unless it asks for a timeout of its own. Default: 60 s.
    transaction_timeout: Duration,
    /// The longest timeout that a transaction may ask for. Default: 15 min.
    max_transaction_timeout: Duration,
    /// The limit on [prepared writes](crate::WriteBatch::prepare) that are in doubt at one time. Default: 100,000.
    max_prepared: usize,
    /// How long a prepared write is in doubt before the [check-back](Self::check_back) is asked, and between one
    /// question and the next. Default: 60 s; at least 1 ms.
    check_back_after: Duration,
}

impl Config {
    /// Gives the log a function that decides [prepared writes](crate::WriteBatch::prepare) by their ids. It is asked
    /// about each write that is in doubt when the log is opened, or has been for [a while](Self::check_back_after).
    /// Default: none, and such writes wait to be decided.
    ///
    /// It runs on a thread that no write depends on, one call at a time, and closing the log waits for a call that is
    /// under way. A panic in it counts as [`Decision::Unknown`].
    pub fn check_back(mut self, decide: impl Fn(&str) -> Decision + Send + Sync + 'static) -> Self {
        self.check_back = Some(CheckBack(Arc::new(decide)));
        self
    }

    /// Caps the disk space of the whole directory, journal included. Default: none; at least 16 MiB.
    ///
    /// Up to a third of a small cap is set aside for the journal and for compaction, segments are kept to a 32nd of it,
    /// and one write to an eighth. A partition that has records takes at least 16 KiB.
    pub fn max_bytes(mut self, bytes: u64, when_full: WhenFull) -> Self {
        self.max_bytes = Some((bytes, when_full));
        self
    }

    /// The settings as they apply, or an error for one that cannot work.
    pub(crate) fn resolve(mut self) -> Result<Self> {
        self.validate()?;
        let quarter = self.share_of_cap(4).try_into().unwrap_or(usize::MAX);
        (self.journal_bytes, self.buffer_bytes) = (self.journal_bytes.min(quarter), self.buffer_bytes.min(quarter));
        self.write_limit = self.write_limits().into_iter().map(|(limit, _)| limit).min().unwrap_or(0);
        Ok(self)
    }

    #[inline]
    fn share_of_cap(&self, divisor: u64) -> u64 {
        self.max_bytes.map_or(u64::MAX, |(bytes, _)| bytes / divisor)
    }

    pub(crate) fn drops_oldest(&self) -> bool {
        matches!(self.max_bytes, Some((_, WhenFull::DropOldest)))
    }

    pub(crate) fn max_segment_bytes(&self) -> u64 {
        self.share_of_cap(32).min(i32::MAX as u64)
    }

    /// The disk space that may be taken ahead of busy segments.
    pub(crate) fn preallocation_bytes(&self) -> u64 {
        if self.share_of_cap(32) >= 64 << 20 { 64 << 20 } else { 0 }
    }

    /// The limit on a stored batch once decompressed. Lowering the limits on writes must not hide what was written.
    pub(crate) fn max_decoded_bytes(&self) -> usize {
        self.max_write_bytes.max(32 << 20) + 1024
    }

    fn validate(&self) -> Result<()> {
        self.max_bytes.map_or(Ok(()), |(bytes, _)| check_range("max_bytes", bytes, 16 << 20..=u64::MAX))?;
        check_range("key_index_bytes", self.key_index_bytes, 1 << 10..=usize::MAX / 4)?;
        check_range("compaction_bytes", self.compaction_bytes, 128..=usize::MAX / 4)?;
        check_range("buffer_bytes", self.buffer_bytes, 64 << 10..=usize::MAX / 4)?;
        check_range("journal_bytes", self.journal_bytes as u64, 256 << 10..=4 << 30)?;
        check_range("max_record_bytes", self.max_record_bytes, 1..=512 << 20)?;
        check_range("max_write_bytes", self.max_write_bytes, 1 << 10..=1 << 30)?;
        check_range("max_open_files", self.max_open_files, 16..=1 << 20)?;
        check_range("max_partitions", self.max_partitions, 1..=i32::MAX as usize)?;
        check_range("check_back_after", self.check_back_after, Duration::from_millis(1)..=Duration::MAX)?;
        self.check_transaction_timeout(self.transaction_timeout)
    }

    pub(crate) fn check_transaction_timeout(&self, timeout: Duration) -> Result<()> {
        let reason = if timeout.is_zero() {
            "it must be more than zero".to_owned()
        } else if timeout > self.max_transaction_timeout {
            format!("{timeout:?} is over max_transaction_timeout, which is {:?}", self.max_transaction_timeout)
        } else {
            return Ok(());
        };
        Err(Error::InvalidSetting { setting: "transaction_timeout", reason })
    }

    /// Refuses a write of `bytes` that could never find room.
    #[inline(always)]
    pub(crate) fn check_write_bytes(&self, bytes: usize) -> Result<()> {
        if bytes <= self.write_limit { Ok(()) } else { self.check_each_write_limit(bytes) }
    }

    fn write_limits(&self) -> [(usize, &'static str); 4] {
        [
            (self.max_write_bytes, "max_write_bytes"),
            (self.share_of_cap(8).try_into().unwrap_or(usize::MAX), "max_bytes"),
            (self.journal_bytes / 2, "journal_bytes"),
            (self.buffer_bytes / 2, "buffer_bytes"),
        ]
    }

    /// The least of the limits that come from the room there is, rather than from the user's wish.
    fn entry_limit(&self) -> (usize, &'static str) {
        let [_, cap, journal, buffers] = self.write_limits();
        cap.min(journal).min(buffers)
    }

    pub(crate) fn max_entry_bytes(&self) -> usize {
        self.entry_limit().0
    }

    /// The limit on a write that moves records which the log took earlier, with what it adds to them.
    pub(crate) fn max_promised_bytes(&self) -> usize {
        self.max_entry_bytes() + OVERHEAD_BYTES
    }

    pub(crate) fn too_large_for_an_entry(&self, bytes: usize) -> Error {
        let (limit, setting) = self.entry_limit();
        Error::WriteTooLarge { bytes, limit, setting }
    }

    #[cold]
    fn check_each_write_limit(&self, bytes: usize) -> Result<()> {
        match self.write_limits().into_iter().find(|(limit, _)| bytes > *limit) {
            Some((limit, setting)) => Err(Error::WriteTooLarge { bytes, limit, setting }),
            None => Ok(()),
        }
    }
}

pub(crate) fn check_range<T>(setting: &'static str, value: T, range: RangeInclusive<T>) -> Result<()>
where
    T: PartialOrd + Debug,
{
    if range.contains(&value) {
        return Ok(());
    }
    let (side, bound) = if value < *range.start() { ("least", range.start()) } else { ("most", range.end()) };
    Err(Error::InvalidSetting { setting, reason: format!("it must be at {side} {bound:?}, not {value:?}") })
}
