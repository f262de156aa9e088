//! What a live writer tells other processes: that it is there, by a lock, and the rest in a status file. The file is
//! never synced, is written by a thread of its own, and is left alone while nothing changes.

use super::{
    Engine, Job, State, TransactionInfo,
    directory::{self, LIVE, STATUS},
};
use crate::{
    Durability, Error, Result,
    format::{
        TransactionId,
        metrics::WriterMetrics,
        status::{LiveTransaction, Report, Roster, Status},
    },
    journal::Order,
    sys::{
        DirectoryLock, Disk, Mode, ignore_missing,
        sync::{AtomicU64, Mutex, Ordering::Relaxed},
    },
};
use std::{collections::BTreeMap, path::Path, sync::OnceLock, time::Duration};

/// The status is written no more often than this.
const STATUS_INTERVAL: Duration = Duration::from_millis(100);
/// A reader holds the lock for an instant, to see whether a writer does.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// A read that meets a write is tried again.
const READ_ATTEMPTS: usize = 8;

/// Lists the groups that have members.
pub(crate) type RollCall = fn(&Engine) -> Vec<Roster>;

#[derive(Default)]
pub(super) struct Reporter {
    /// From the end of recovery until the close.
    live: Mutex<Option<Live>>,
    roll_call: OnceLock<RollCall>,
    write_errors: AtomicU64,
    background_failures: AtomicU64,
}

struct Live {
    _lock: DirectoryLock,
    written: Option<Report>,
}

pub(super) fn has_writer(disk: &Disk, directory: &Path) -> Result<bool> {
    Ok(ignore_missing(disk.is_locked(&directory.join(LIVE)))?.unwrap_or(false))
}

/// It means something only while there is a writer. There is none on a disk that was too full for it.
pub(super) fn read(disk: &Disk, directory: &Path) -> Result<Option<Status>> {
    let Some(file) = ignore_missing(disk.open(directory.join(STATUS), Mode::Read))? else { return Ok(None) };
    for _ in 0..READ_ATTEMPTS {
        if let Ok(status) = Status::decode(&file.read_from(0, u64::MAX)?) {
            return Ok(Some(status));
        }
        crate::sys::yield_now();
    }
    Ok(None)
}

impl Engine {
    /// Tells other processes that the log has a writer. The last one's status must be gone by then.
    pub(super) fn announce(&self) -> Result<()> {
        let written = self.write_status(self.report());
        if written.is_none() {
            self.disk.remove_file(&self.path.join(STATUS))?;
        }
        let (path, deadline) = (self.path.join(LIVE), self.host.now() + LOCK_PATIENCE);
        drop(self.disk.open(path.clone(), Mode::Create)?);
        loop {
            if let Some(lock) = self.disk.try_lock(&path)? {
                *self.reporter.live.lock() = Some(Live { _lock: lock, written });
                self.note_status_change();
                return Ok(());
            } else if self.host.now() >= deadline {
                return Err(Error::Locked { path: self.path.clone(), holder: "a reader that has stalled".to_owned() });
            }
            self.host.park(self.host.now() + Duration::from_millis(1));
        }
    }

    pub(super) fn stop_reporting(&self) {
        *self.reporter.live.lock() = None;
    }

    /// Has the status looked at again soon. It reads no clock.
    #[inline]
    pub fn note_status_change(&self) {
        self.alarm(Job::Status).ring();
    }

    #[cold]
    pub(super) fn note_write_error(&self) {
        self.reporter.write_errors.fetch_add(1, Relaxed);
        self.note_status_change();
    }

    pub fn note_background_failure(&self) {
        self.reporter.background_failures.fetch_add(1, Relaxed);
        self.note_status_change();
    }

    pub fn call_the_roll_with(&self, roll_call: RollCall) {
        self.reporter.roll_call.get_or_init(|| roll_call);
    }

    pub(super) fn status_step(&self) -> Result<()> {
        let mut live = self.reporter.live.lock();
        let Some(Live { written, .. }) = live.as_mut() else { return Ok(()) };
        let (report, next) = (self.report(), self.host.now() + STATUS_INTERVAL);
        if written.as_ref() != Some(&report) {
            *written = self.write_status(report.clone()).or(Some(report));
            self.alarm(Job::Status).postpone(next);
        } else if report.transactions.is_empty() {
            self.alarm(Job::Status).rest_until(next);
        } else {
            // One that has written nothing ends without a trace.
            self.alarm(Job::Status).postpone(next);
        }
        Ok(())
    }

    /// Gives the report back if it was written. The log does not depend on that.
    fn write_status(&self, report: Report) -> Option<Report> {
        let status = Status { wall_ms: self.host.wall_ms(), clock_nanos: self.host.now().0, report };
        let file = self.disk.open(self.path.join(STATUS), Mode::Create);
        let written = file.and_then(|file| file.write_at(&status.encode(), 0));
        written.inspect_err(|error| tracing::debug!(%error, "the status was not written")).ok().map(|()| status.report)
    }

    fn report(&self) -> Report {
        let (groups, is_buffered) = (self.own_rosters(), self.config.durability == Durability::Buffered);
        let mut order = self.journal.lock();
        order.is_reported = true;
        Report {
            published: if is_buffered { order.writer.written_end() } else { order.writer.synced_end() },
            is_buffered,
            has_stopped: order.check_healthy().is_err(),
            metrics: self.own_metrics(&order),
            transactions: order.state.transactions.iter().filter_map(|(_, open)| open.live()).collect(),
            groups,
        }
    }

    fn own_rosters(&self) -> Vec<Roster> {
        self.reporter.roll_call.get().map_or_else(Vec::new, |roll_call| roll_call(self))
    }

    fn own_metrics(&self, order: &Order<State>) -> WriterMetrics {
        let (usage, failure) = (order.writer.usage(), order.check_healthy().err().or(order.state.space.obstacle()));
        WriterMetrics {
            write_errors: self.reporter.write_errors.load(Relaxed),
            background_failures: self.reporter.background_failures.load(Relaxed),
            buffer_bytes: (self.store.buffers.used() + order.writer.unwritten_bytes()) as u64,
            buffer_limit_bytes: self.config.buffer_bytes as u64,
            waiting_writers: order.room_queue.len() as u64,
            journal_bytes: usage.file_bytes.saturating_sub(usage.free_bytes),
            journal_limit_bytes: self.config.journal_bytes as u64,
            failure: failure.map(|failure| failure.to_string()),
            ..order.state.activity.counted.clone()
        }
    }

    /// The status of the process that writes this read-only log, if one does.
    fn writers_status(&self) -> Result<Option<Status>> {
        if has_writer(&self.disk, &self.path)? { read(&self.disk, &self.path) } else { Ok(None) }
    }

    pub fn writer_name(&self) -> Result<Option<String>> {
        self.check_open()?;
        let has_writer = self.is_read_only() && has_writer(&self.disk, &self.path)?;
        Ok(has_writer.then(|| directory::holder(&self.disk, &self.path)))
    }

    /// The groups that have members, in this process or in the one that writes.
    pub fn rosters(&self) -> Result<Vec<Roster>> {
        self.writers_view().map(|(_, rosters)| rosters)
    }

    /// What only the writer knows, whether or not that is this process.
    pub fn writers_view(&self) -> Result<(Option<WriterMetrics>, Vec<Roster>)> {
        if !self.is_read_only() {
            let rosters = self.own_rosters();
            return Ok((Some(self.own_metrics(&self.journal.lock())), rosters));
        }
        let report = self.writers_status()?.map(|status| status.report);
        Ok(report.map_or((None, Vec::new()), |report| (Some(report.metrics), report.groups)))
    }

    /// Oldest first.
    pub fn transactions(&self) -> Result<Vec<TransactionInfo>> {
        let status = if self.is_read_only() { self.writers_status()? } else { None };
        let since = |status: &Status| self.host.wall_ms().saturating_sub(status.wall_ms).max(0) as u64;
        let writers_now = status.as_ref().map(|at| at.clock_nanos.saturating_add(since(at).saturating_mul(1_000_000)));
        let reported = status.into_iter().flat_map(|status| status.report.transactions);
        let mut live: BTreeMap<TransactionId, _> = reported.map(|live| (live.id, live)).collect();
        self.inspect(|state| {
            let now = writers_now.unwrap_or_else(|| self.host.now().0);
            // The journal is ahead of the status, and has the last word on those that it knows.
            live.retain(|&id, live| !live.has_appended || state.transactions.get(id).is_some());
            for (id, open) in state.transactions.iter() {
                let unreported = || LiveTransaction { id, began_nanos: now, ..LiveTransaction::default() };
                live.entry(id).or_insert_with(|| open.live().unwrap_or_else(unreported));
            }
            Ok(live.into_values().map(|live| state.describe_transaction(live, now)).collect())
        })
    }
}

impl State {
    fn describe_transaction(&self, live: LiveTransaction, now_nanos: u64) -> TransactionInfo {
        let held = self.transactions.get(live.id).into_iter().flat_map(|open| &open.partitions);
        let mut partitions: Vec<_> =
            held.filter_map(|&id| Some((self.partition(id)?.topic.to_string(), id.index))).collect();
        partitions.sort_unstable();
        let age = Duration::from_nanos(now_nanos.saturating_sub(live.began_nanos));
        TransactionInfo { id: live.id.0, producer: live.producer, age, timeout: live.timeout, partitions }
    }
}
