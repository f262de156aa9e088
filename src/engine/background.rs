//! Background work, as jobs made of steps. In production each job's steps run on a thread that sleeps until its alarm.
//! On a host without threads, whoever waits runs them.

use super::Engine;
use crate::{
    Error, Result,
    error::contain_panic,
    partition::SegmentWriter,
    sys::{
        self, Alarm, Moment, Thread,
        sync::{AtomicBool, Mutex, Ordering},
    },
};
use std::{
    sync::Arc,
    task::{Poll, Waker},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    /// Syncs entries that nobody waits for.
    Sync,
    /// Grows the journal.
    Grow,
    /// Aborts transactions that have timed out.
    Expire,
    /// Wakes those who asked to be woken at a time.
    Timers,
    /// Moves tails into segments.
    WriteOut,
    Checkpoint,
    /// Applies retention, and the cap on the directory.
    Retain,
    /// Compacts, and brings key indexes up to date.
    Compact,
    /// Writes the status file, or in a read-only log, follows the writer.
    Status,
    /// Runs users' callbacks. Its thread starts with the first, and nothing else depends on it.
    Callbacks,
    /// Delivers delayed records. Like the next, it belongs to a layer, and has no thread until it is started.
    Deliver,
    /// Asks the application about prepared writes.
    CheckBack,
}

impl Job {
    pub const ALL: [Self; 12] = [
        Self::Sync,
        Self::Grow,
        Self::Expire,
        Self::Timers,
        Self::WriteOut,
        Self::Checkpoint,
        Self::Retain,
        Self::Compact,
        Self::Status,
        Self::Callbacks,
        Self::Deliver,
        Self::CheckBack,
    ];
}

/// Jobs that may block for long have a thread each, so that a stalled sync holds up no other kind of work.
const THREADS: [(&str, &[Job]); 6] = [
    ("skidway-sync", &[Job::Sync]),
    ("skidway-tend", &[Job::Grow, Job::Expire, Job::Timers]),
    ("skidway-write", &[Job::WriteOut]),
    ("skidway-ckpt", &[Job::Checkpoint, Job::Retain]),
    ("skidway-clean", &[Job::Compact]),
    ("skidway-status", &[Job::Status]),
];

#[derive(Default)]
pub(super) struct Background {
    grow: Alarm,
    expire: Alarm,
    timers: Alarm,
    checkpoint: Alarm,
    threads: Mutex<Vec<Thread>>,
    is_stopping: AtomicBool,
}

impl Engine {
    #[inline]
    pub fn alarm(&self, job: Job) -> &Alarm {
        match job {
            Job::Sync => &self.journal.sync_alarm,
            Job::Grow => &self.background.grow,
            Job::Expire => &self.background.expire,
            Job::Timers => &self.background.timers,
            Job::WriteOut => &self.store.buffers.alarm,
            Job::Checkpoint => &self.background.checkpoint,
            Job::Retain => &self.store.retention_alarm,
            Job::Compact => &self.store.compaction_alarm,
            Job::Status => &self.journal.status_alarm,
            Job::Callbacks => &self.callbacks.alarm,
            Job::Deliver | Job::CheckBack => &self.layers.job(job).alarm,
        }
    }

    fn has_job(&self, job: Job) -> bool {
        job == Job::Status || !self.is_read_only()
    }

    fn due(&self, job: Job) -> Moment {
        if self.has_job(job) { self.alarm(job).due() } else { Moment::NEVER }
    }

    /// Runs one step of `job` if it is due, and gives whether it was.
    pub fn step(&self, job: Job) -> bool {
        if !self.has_job(job) || !self.alarm(job).take_if_due(self.host.now()) {
            return false;
        }
        let stepped = contain_panic(|| match job {
            Job::Sync => self.journal.sync_step(),
            Job::Grow => self.grow_step(),
            Job::Expire => self.expire_step(),
            Job::Timers => self.timers_step(),
            Job::WriteOut => self.write_out_step(),
            Job::Checkpoint => self.checkpoint_step(),
            Job::Retain => self.retain_step(),
            Job::Compact => self.compact_step(),
            Job::Status if self.is_read_only() => self.follow_step(),
            Job::Status => self.status_step(),
            Job::Callbacks => self.callbacks_step(),
            Job::Deliver | Job::CheckBack => self.layers.job(job).step(),
        });
        // A step has dealt with any other error: it has stopped the log, or arranged to try again.
        if let Err(bug @ Error::Internal { .. }) = stepped {
            self.journal.fail(bug);
        }
        if job != Job::Status {
            self.note_status_change();
        }
        true
    }

    /// Runs one step of each of `jobs` that is due. If none was, sleeps until one is or `deadline`.
    fn step_or_sleep(&self, jobs: &[Job], deadline: Moment) {
        if jobs.iter().filter(|&&job| self.step(job)).count() == 0 {
            self.host.park(jobs.iter().map(|&job| self.due(job)).fold(deadline, Ord::min));
        }
    }

    pub(super) fn start_threads(self: &Arc<Self>) -> Result<()> {
        for (name, jobs) in THREADS.into_iter().filter(|(_, jobs)| self.has_job(jobs[0])) {
            let thread = self.start_thread(name, jobs, Self::is_stopping)?;
            self.background.threads.lock().extend(thread);
        }
        Ok(())
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.background.is_stopping.load(Ordering::SeqCst)
    }

    /// Starts a thread that runs `jobs` until `is_done`, unless the host has no threads.
    pub(super) fn start_thread(
        self: &Arc<Self>,
        name: &'static str,
        jobs: &'static [Job],
        is_done: fn(&Self) -> bool,
    ) -> Result<Option<Thread>> {
        let engine = self.clone();
        let run = move || {
            jobs.iter().for_each(|&job| engine.alarm(job).listen(sys::current_thread_waker()));
            while !is_done(&engine) {
                engine.step_or_sleep(jobs, Moment::NEVER);
            }
        };
        self.host.has_threads().then(|| sys::spawn(name, run)).transpose()
    }

    pub(super) fn stop_threads(&self) {
        self.background.is_stopping.store(true, Ordering::SeqCst);
        THREADS.iter().for_each(|(_, jobs)| self.alarm(jobs[0]).wake());
        let threads = std::mem::take(&mut *self.background.threads.lock());
        threads.into_iter().for_each(Thread::join);
        self.layers.job(Job::Deliver).finish();
    }

    /// Polls until there is an answer, or gives `None` at `deadline`.
    pub fn block_on<T>(&self, deadline: Moment, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
        let waker = sys::current_thread_waker();
        loop {
            if let Poll::Ready(answer) = poll(&waker) {
                return Some(answer);
            } else if deadline != Moment::NEVER && self.host.now() >= deadline {
                return None;
            }
            self.step_or_sleep(if self.host.has_threads() { &[] } else { &Job::ALL }, deadline);
        }
    }

    /// Runs `work` as the only one to change segments, and deals with its failure.
    pub(super) fn with_segment_writer<T>(&self, work: impl FnOnce(&mut SegmentWriter) -> Result<T>) -> Result<T> {
        let mut writer = self.store.writer();
        // Once closed, the directory may belong to someone else.
        writer.check_open()?;
        let outcome = work(&mut writer);
        self.note_disk_use();
        outcome.map_err(|error| match (writer.broken(), error) {
            (Some(cause), _) => self.journal.fail(cause),
            (None, error @ (Error::Io { .. } | Error::DiskFull { .. })) => {
                self.obstructed(&error);
                error
            }
            (None, error) => error,
        })
    }
}
