//! A worker without threads.

use super::{
    Failure, Job, WorkerConfig,
    attempt::Handler,
    dispatcher::{COMMIT_INTERVAL, Dispatcher, Next},
    inbox::Urgency,
    pool::stay_for,
};
use crate::{Log, Result, Topic, sys::Moment};
use std::{fmt, mem, task::Poll, time::Duration};

/// A worker that runs its handler on the calling thread, and only when it is asked to: for tests, for programs with a
/// loop of their own, and for a simulation without threads. It keeps all of a [`Worker`](super::Worker)'s
/// promises, and does its part of a rebalance only inside its calls. Dropping it leaves the group.
///
/// # Errors
/// A call that finds no room for a commit fails, and the next tries again. After any other error the worker has given
/// up its work, and every call fails the same way.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::{Record, WorkerConfig};
///
/// orders.append_all(["a", "b"].map(Record::new))?;
///
/// let mut seen = Vec::new();
/// let mut worker = log.stepped_worker("billing", &[&orders], WorkerConfig::default(), |job| {
///     seen.push(job.offset());
///     Ok(())
/// })?;
/// worker.run_until_idle()?;
/// worker.shutdown()?;
/// assert_eq!((seen, log.committed("billing", &orders, 0)?), (vec![0, 1], Some(2)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SteppedWorker<'a> {
    dispatcher: Dispatcher,
    handler: Box<dyn Handler + 'a>,
}

impl Log {
    /// As [`worker`](Self::worker), but it starts no thread, and does nothing until it is asked to.
    pub fn stepped_worker<'a>(
        &self,
        group: &str,
        topics: &[&Topic],
        config: WorkerConfig,
        handler: impl FnMut(&mut Job) -> Result<(), Failure> + 'a,
    ) -> Result<SteppedWorker<'a>> {
        let dispatcher = Dispatcher::join(self, group, topics, config)?;
        Ok(SteppedWorker { dispatcher, handler: Box::new(handler) })
    }
}

impl SteppedWorker<'_> {
    /// Makes one attempt, and blocks until what can then be committed is durable. Gives `false` if no record is ready.
    pub fn step(&mut self) -> Result<bool> {
        self.retry_stalled();
        let has_run = self.settle().map(|_| self.run_a_lane(|| false));
        let settled = self.settle_without_trials();
        has_run.and_then(|has_run| settled.map(|_| has_run))
    }

    /// Handles records until none is ready, and blocks until that is durable. It waits neither for new records nor for
    /// a backoff: it gives the time until the next of those is over, if a record is in one.
    pub fn run_until_idle(&mut self) -> Result<Option<Duration>> {
        self.retry_stalled();
        let host = self.dispatcher.rules().log.engine().host.clone();
        loop {
            let until = self.settle().inspect_err(|_| _ = self.settle_without_trials())?;
            // Nothing is committed while handlers run, so they get the thread for a while at a time.
            let (end, mut has_run) = (host.now() + COMMIT_INTERVAL, false);
            while !(has_run && host.now() >= end) && self.run_a_lane(stay_for(end - host.now(), &*host, || true)) {
                has_run = true;
            }
            if !has_run {
                return Ok((until != Moment::NEVER).then(|| until - self.dispatcher.now()));
            }
        }
    }

    /// As [`run_until_idle`](Self::run_until_idle), and waits out each backoff, so that every record has been handled or
    /// become a dead letter. In a simulation without threads, that moves the clock.
    pub fn drain(&mut self) -> Result<()> {
        loop {
            let wait = self.run_until_idle()?;
            if !self.dispatcher.lanes.has_records() {
                return Ok(());
            }
            self.dispatcher.sleep(wait.map_or(Moment::NEVER, |wait| self.dispatcher.now() + wait));
        }
    }

    /// Leaves the group, as dropping it does, and reports a last commit that fails.
    pub fn shutdown(mut self) -> Result<()> {
        self.leave()
    }

    fn leave(&mut self) -> Result<()> {
        self.retry_stalled();
        self.dispatcher.leave(Moment::AT_ONCE);
        self.settle().map(drop)
    }

    fn retry_stalled(&mut self) {
        let Dispatcher { lanes, stalls, .. } = &mut self.dispatcher;
        for id in mem::take(stalls).into_keys() {
            lanes.by_id.entry(id).and_modify(|tenancy| tenancy.blocked_until = Moment::AT_ONCE);
            lanes.hurry(id);
        }
    }

    /// A trial that was left open between calls would count a death against a record that is not running.
    fn settle_without_trials(&mut self) -> Result<Moment> {
        self.dispatcher.lanes.adjourn(true);
        let settled = self.settle();
        self.dispatcher.lanes.adjourn(false);
        settled
    }

    /// Reads and commits all that it can. Gives when a backoff is next over.
    fn settle(&mut self) -> Result<Moment> {
        loop {
            self.dispatcher.lanes.urgency = Urgency::Now;
            let stall = self.dispatcher.stall().filter(|_| !self.dispatcher.is_leaving()).cloned();
            match self.dispatcher.turn() {
                // The turn after a stall commits what has room. More could wait for room, lane after lane, for ever.
                Next::Turn => stall.map_or(Ok(()), |(_, error)| Err(error))?,
                Next::Await(ticket, _) => {
                    // If the log has stopped, the next turn says so.
                    let _ = self.dispatcher.rules().log.engine().journal.wait_published(ticket);
                }
                Next::Wait(until) => return self.dispatcher.stall().map_or(Ok(until), |(_, error)| Err(error.clone())),
                Next::End(outcome) => return outcome.map(|()| Moment::NEVER),
            }
        }
    }

    /// Gives whether any had a record to run.
    fn run_a_lane(&mut self, mut may_stay: impl FnMut() -> bool) -> bool {
        let (rules, pool) = (self.dispatcher.rules(), &self.dispatcher.lanes.pool);
        while let Poll::Ready(Some(lane)) = pool.poll(None) {
            if lane.run(rules, &mut self.handler, &mut may_stay) {
                return true;
            }
        }
        false
    }
}

impl Drop for SteppedWorker<'_> {
    fn drop(&mut self) {
        // The error has been traced.
        let _ = self.leave();
    }
}

impl fmt::Debug for SteppedWorker<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("SteppedWorker").field("group", &self.dispatcher.rules().group).finish_non_exhaustive()
    }
}
