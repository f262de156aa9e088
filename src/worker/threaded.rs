//! A worker with threads of its own.

use super::{
    Failure, Job, WorkerConfig,
    dispatcher::{Dispatcher, Next},
};
use crate::{
    Error, Log, Result, Topic,
    sys::{self, Moment, Thread, sync::Mutex},
};
use std::{
    fmt, mem,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

/// Runs a handler over a group's records, on threads of its own, and retries those that fail.
///
/// A record's offset is committed together with what its handler [emitted](Job::append), so that is stored exactly
/// once. Whatever else a handler does may be repeated after a crash. A record that has used up its attempts becomes a
/// [dead letter](Log::dead_letters).
///
/// Dropping the worker [shuts it down](Self::shutdown), so its own handler must not drop it. It keeps its log open.
///
/// # Errors
/// A handler's failure is never the worker's. It ends by itself when the log is closed or has stopped, a topic is
/// deleted, a read fails as [`Consumer::poll`](crate::Consumer::poll) can, or commits have found no room for
/// [`max_stall`](WorkerConfig::max_stall). It skips no record, and each of its methods then gives the error.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::{Order, Record, WorkerConfig};
/// use std::time::Duration;
///
/// let invoices = log.ensure_topic("invoices", Default::default())?;
/// let config = WorkerConfig::default().threads(4).order(Order::Key);
/// let worker = log.worker("billing", &[&orders], config, move |job| {
///     job.append(&invoices, job.record())?;
///     Ok(())
/// })?;
///
/// orders.append(Record::new("created").key("order-1"))?;
/// assert!(worker.wait_until_drained(Duration::from_secs(60))?);
/// worker.shutdown()?;
/// assert_eq!(log.topic("invoices")?.offsets(0)?.end, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a worker shuts it down"]
pub struct Worker {
    stopper: Stopper,
    thread: Option<Thread>,
    group: String,
    log: Log,
}

/// Asks a [`Worker`] to shut down, from any thread, its handlers included. It does not keep the log open.
#[derive(Clone)]
pub struct Stopper(Arc<Control>);

struct Control {
    dispatcher: Waker,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    is_stopping: bool,
    /// Counts the waits for it to be drained, and how many of them had begun before it was last found so.
    asked: u64,
    answered: u64,
    stall: Option<Error>,
    outcome: Option<Result<()>>,
    waiters: Vec<Waker>,
}

impl Log {
    /// Starts a [`Worker`] as a member of `group`, which it may share with other workers of the same topics. It blocks
    /// for a sync if the group has never had one. It fails as [`consumer`](Self::consumer) does, on a setting that
    /// cannot work, and in a simulation without threads, which takes a [`stepped_worker`](Self::stepped_worker).
    pub fn worker(
        &self,
        group: &str,
        topics: &[&Topic],
        config: WorkerConfig,
        handler: impl Fn(&mut Job) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Result<Worker> {
        if !self.engine().host.has_threads() {
            let reason = "this simulation has none; use Log::stepped_worker, or Simulation::with_threads".to_owned();
            return Err(Error::InvalidSetting { setting: "threads", reason });
        }
        let mut dispatcher = Dispatcher::join(self, group, topics, config)?;
        let (rules, pool, handler) = (dispatcher.rules(), &dispatcher.lanes.pool, Arc::new(handler));
        let start_one = |_| {
            let (rules, pool, handler) = (rules.clone(), pool.clone(), handler.clone());
            sys::spawn("skidway-work", move || pool.serve(&rules, &mut &*handler))
        };
        let threads = (0..rules.config.threads).map(start_one).collect::<Result<Vec<_>>>()?;
        let control = Control { dispatcher: dispatcher.lanes.inbox.clone().into(), status: Mutex::default() };
        let stopper = Stopper(Arc::new(control));
        let control = stopper.0.clone();
        let thread = sys::spawn("skidway-feed", move || {
            let outcome = control.drive(&mut dispatcher);
            // No partition is left to others while a handler is at work on it.
            dispatcher.lanes.pool.close();
            threads.into_iter().for_each(Thread::join);
            drop(dispatcher);
            control.tell(|status| status.outcome = Some(outcome));
        })?;
        Ok(Worker { stopper, thread: Some(thread), group: group.to_owned(), log: self.clone() })
    }
}

impl Control {
    fn drive(&self, dispatcher: &mut Dispatcher) -> Result<()> {
        let WorkerConfig { grace, max_stall, .. } = dispatcher.rules().config;
        let look = || {
            let status = self.status.lock();
            (status.is_stopping, status.asked)
        };
        let mut answered = 0;
        loop {
            let (is_stopping, asked) = look();
            if is_stopping && !dispatcher.is_leaving() {
                dispatcher.leave(dispatcher.now() + grace);
            }
            let next = dispatcher.turn();
            let stall = dispatcher.stall().cloned();
            if asked > answered && matches!(next, Next::Wait(_)) && dispatcher.is_drained() {
                answered = asked;
            }
            self.tell(|status| (status.stall, status.answered) = (stall.clone().map(|(_, error)| error), answered));
            match (next, stall) {
                (Next::End(outcome), _) => return outcome,
                (_, Some((since, error))) if dispatcher.now() >= since + max_stall && !dispatcher.is_leaving() => {
                    dispatcher.fail(error);
                }
                // The turn may have taken the mail that came with a request.
                (Next::Wait(until) | Next::Await(_, until), _) if look() == (is_stopping, asked) => {
                    dispatcher.sleep(until);
                }
                _ => {}
            }
        }
    }

    fn tell(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.lock();
        let before = status.answered;
        change(&mut status);
        let is_news = status.answered != before || status.stall.is_some() || status.outcome.is_some();
        let waiters = if is_news { mem::take(&mut status.waiters) } else { Vec::new() };
        drop(status);
        waiters.into_iter().for_each(Waker::wake);
    }
}

impl Stopper {
    /// Begins a [shutdown](Worker::shutdown). It does not block.
    pub fn stop(&self) {
        self.0.status.lock().is_stopping = true;
        self.0.dispatcher.wake_by_ref();
    }
}

impl Worker {
    /// A handle with which another thread, such as one that handles signals, can shut it down.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Blocks until every record that could be read in its partitions when this was called has been handled or become
    /// a dead letter, with its commit durable, and nothing else is in flight. Gives `false` after `timeout`, or if the
    /// worker has been stopped. It also fails while commits find no room, though the worker goes on trying.
    pub fn wait_until_drained(&self, timeout: Duration) -> Result<bool> {
        let control = &self.stopper.0;
        let question = {
            let mut status = control.status.lock();
            status.asked += 1;
            status.asked
        };
        control.dispatcher.wake_by_ref();
        let answer = self.wait_for(self.log.engine().host.now() + timeout, |status| match status {
            Status { outcome: Some(outcome), .. } => Some(outcome.clone().map(|()| false)),
            Status { stall: Some(error), .. } => Some(Err(error.clone())),
            _ => (status.answered >= question).then_some(Ok(true)),
        });
        answer.unwrap_or(Ok(false))
    }

    /// Whether it is still at work. If it has ended with an error, this gives the error. It does not block.
    pub fn is_running(&self) -> Result<bool> {
        self.stopper.0.status.lock().outcome.clone().map_or(Ok(true), |outcome| outcome.map(|()| false))
    }

    /// Blocks until it has been [stopped](Stopper) or has ended with an error.
    pub fn wait(self) -> Result<()> {
        self.wait_for(Moment::NEVER, |status| status.outcome.clone()).expect("the wait has no deadline")
    }

    /// Starts no more records, and blocks until the handlers that are running have returned, their work is committed and
    /// the worker has left its group. It waits for no backoff: the next worker goes on with that record's attempts.
    pub fn shutdown(self) -> Result<()> {
        self.stopper.stop();
        self.wait()
    }

    fn wait_for<T>(&self, deadline: Moment, answer: impl Fn(&Status) -> Option<T>) -> Option<T> {
        let (status, mut registered) = (&self.stopper.0.status, None);
        let answered = self.log.engine().block_on(deadline, |waker| {
            let mut status = status.lock();
            status.waiters.retain(|other| !other.will_wake(waker));
            status.waiters.push(registered.insert(waker.clone()).clone());
            answer(&status).map_or(Poll::Pending, Poll::Ready)
        });
        registered.inspect(|waker| status.lock().waiters.retain(|other| !other.will_wake(waker)));
        answered
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stopper.stop();
        self.thread.take().into_iter().for_each(Thread::join);
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Worker").field("group", &self.group).finish_non_exhaustive()
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Stopper").finish_non_exhaustive()
    }
}
