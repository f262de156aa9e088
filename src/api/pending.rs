//! A write that is ordered, and not yet known to be durable.

use crate::{Error, Position, Result, engine::Engine, ticket::Ticket};
use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

/// A write that has its place in the order and is on its way to the disk. Wait for it, `.await` it on any runtime, or
/// give it a callback. Dropping it cancels nothing, and it does not keep the log open.
///
/// Writes become durable in their order, so once one has succeeded, so have all before it. It fails only if the log
/// does, with [`Error::OutcomeUnknown`].
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::Record;
///
/// for n in 0..999 {
///     orders.send(Record::new(n.to_string()))?;
/// }
/// let last = orders.send(Record::new("done"))?.wait()?; // All 1,000 are durable now.
/// assert_eq!(last.offset, 999);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pending<T = Position> {
    engine: Arc<Engine>,
    ticket: Ticket,
    answer: T,
    /// The task that the journal will wake.
    registered: Option<Waker>,
}

impl<T> Pending<T> {
    #[inline]
    pub(crate) fn new(engine: Arc<Engine>, ticket: Ticket, answer: T) -> Self {
        Self { engine, ticket, answer, registered: None }
    }

    /// Blocks until the write has the configured durability. It does not wait for the linger.
    pub fn wait(self) -> Result<T> {
        self.engine.journal.wait_published(self.ticket).map(|()| self.answer)
    }

    /// Whether [`wait`](Self::wait) would succeed at once.
    pub fn is_durable(&self) -> bool {
        self.engine.journal.published() >= self.ticket
    }

    /// Calls `callback` with the outcome, without hurrying the write. Callbacks run one at a time in the order that
    /// they were given, on a thread that no write depends on, and [`Log::close`](crate::Log::close) waits for them.
    /// If they cannot keep up they queue without limit. After the log is closed, this calls `callback` itself.
    pub fn on_complete(self, callback: impl FnOnce(Result<T>) + Send + 'static)
    where
        T: Send + 'static,
    {
        let Self { engine, ticket, answer, .. } = self;
        engine.call_when_published(ticket, Box::new(move |outcome| callback(outcome.map(|()| answer))));
    }
}

impl<T: Clone> Pending<T> {
    /// As [`wait`](Self::wait), but for no longer than `timeout` even if the disk has stalled. It then fails with
    /// [`Error::WaitTimedOut`], whose outcome is unknown, and can be called again.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<T> {
        let mut registered = None;
        let outcome =
            self.engine.block_on(self.engine.host.now() + timeout, |waker| self.poll_with(waker, &mut registered));
        outcome.unwrap_or_else(|| {
            registered.inspect(|waker| self.engine.journal.forget(waker));
            Err(Error::WaitTimedOut { waited: timeout })
        })
    }

    fn poll_with(&self, waker: &Waker, registered: &mut Option<Waker>) -> Poll<Result<T>> {
        let journal = &self.engine.journal;
        let is_registered = registered.as_ref().is_some_and(|known| known.will_wake(waker));
        if is_registered && !self.is_durable() && !journal.has_ended() {
            return Poll::Pending;
        }
        if let Some(outcome) = journal.poll_published(self.ticket, waker) {
            return Poll::Ready(outcome.map(|()| self.answer.clone()));
        }
        *registered = Some(waker.clone());
        journal.hurry(&mut journal.lock());
        Poll::Pending
    }
}

impl<T: Clone> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        let mut registered = self.registered.take();
        let polled = self.poll_with(context.waker(), &mut registered);
        self.registered = registered;
        polled
    }
}

impl<T> Unpin for Pending<T> {}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Pending").field("is_durable", &self.is_durable()).finish_non_exhaustive()
    }
}
