//! The journal: every change is written here first, in one order, so that one sync covers any number of partitions.
//!
//! Its lock is the order itself. The state that entries change lives inside it, so an entry is written and applied
//! with nothing in between. No sync runs under it.

mod commit;
mod file;
mod frames;
mod reader;
mod salvage;
mod slots;
mod survey;
mod writer;

pub(crate) use file::JournalFile;
pub(crate) use reader::JournalReader;
pub(crate) use salvage::Salvage;
pub(crate) use survey::Survey;
pub(crate) use writer::{Reserve, Usage, Writer};

use crate::{
    Config, Durability, Error, Result,
    format::{JournalPosition, checkpoint::JournalMark},
    sys::{
        Alarm, Host,
        sync::{AtomicBool, AtomicUsize, Mutex, MutexGuard, Ordering, lock_crowded},
    },
    ticket::{Reached, Ticket},
};
use commit::Commits;
use std::{collections::VecDeque, sync::Arc, task::Waker, time::Duration};

const NO_ROOM: Error = Error::NoRoom { setting: "journal_bytes", waited: Duration::ZERO };

/// The state that entries change.
pub(crate) trait Ordered {
    /// Gives up every waker that waits for a later entry, because none will come.
    fn take_all_wakers(&mut self, wakers: &mut Vec<Waker>);
    /// A sync has taken every entry so far.
    fn sync_begins(&mut self);
    fn sync_took(&mut self, time: Duration);
}

pub(crate) struct Journal<S> {
    order: Mutex<Order<S>>,
    host: Arc<dyn Host>,
    durability: Durability,
    /// How long an entry may stay unsynced if nobody asks.
    sync_delay: Duration,
    published: Arc<Reached>,
    synced: Reached,
    /// The callers who are blocked on a sync that has not begun. A leader watches it without taking the lock.
    arrivals: AtomicUsize,
    has_ended: AtomicBool,
    /// Held by a leader while it writes and syncs.
    writing: Mutex<()>,
    /// For [`Self::sync_step`].
    pub sync_alarm: Alarm,
    /// Rung by a failure, and by the first entry since the order [was reported](Order::is_reported).
    pub status_alarm: Alarm,
}

pub(crate) struct Order<S> {
    pub state: S,
    pub writer: Writer,
    /// Callers who wait for room, in the order that they will get it.
    pub room_queue: VecDeque<RoomWaiter>,
    commits: Commits,
    failure: Option<Error>,
    /// Why it takes no entries: it is closed, or read-only.
    refusal: Option<Error>,
    pub is_reported: bool,
}

pub(crate) struct RoomWaiter {
    pub token: u64,
    pub bytes: usize,
    pub waker: Waker,
}

pub(crate) type OrderGuard<'a, S> = MutexGuard<'a, Order<S>>;

impl<S> Order<S> {
    /// Fails if no more entries will be taken.
    #[inline]
    pub fn check_running(&self) -> Result<()> {
        self.refusal.as_ref().map_or_else(|| self.check_healthy(), |refusal| Err(refusal.clone()))
    }

    #[inline]
    pub fn check_healthy(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |cause| Err(Error::Stopped { cause: cause.clone().into() }))
    }

    pub fn wake_room_queue(&self) {
        self.room_queue.iter().take(1).for_each(|first| first.waker.wake_by_ref());
    }
}

impl<S: Ordered> Journal<S> {
    pub fn new(writer: Writer, state: S, published: Arc<Reached>, host: Arc<dyn Host>, config: &Config) -> Self {
        let (room_queue, commits) = Default::default();
        let journal = Self {
            order: Mutex::new(Order {
                state,
                writer,
                room_queue,
                commits,
                failure: None,
                refusal: None,
                is_reported: false,
            }),
            host,
            durability: config.durability,
            sync_delay: match config.durability {
                Durability::Synced => config.linger,
                Durability::Buffered => config.sync_interval,
            },
            published,
            synced: Reached::default(),
            arrivals: AtomicUsize::new(0),
            has_ended: AtomicBool::new(false),
            writing: Mutex::default(),
            sync_alarm: Alarm::default(),
            status_alarm: Alarm::default(),
        };
        let mut order = journal.lock();
        if order.writer.has_unsynced() {
            journal.schedule_sync(&mut order);
        }
        drop(order);
        journal
    }

    #[inline]
    pub fn lock(&self) -> OrderGuard<'_, S> {
        lock_crowded(&self.order)
    }

    #[inline]
    pub fn published(&self) -> Ticket {
        self.published.get()
    }

    /// Whether the log has closed or failed.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    /// Adds an entry to the order, and has `apply` change the state by it. `apply` gives the wakers of those who
    /// should hear when it is published. The caller has checked that there is room.
    #[inline]
    pub fn append(
        &self,
        mut order: OrderGuard<S>,
        entry: &[u8],
        apply: impl FnOnce(&mut Order<S>, Ticket) -> Result<Vec<Waker>>,
    ) -> Result<Ticket> {
        let applied = crate::error::contain_panic(|| {
            let ticket = order.writer.append(entry)?;
            Ok((ticket, apply(&mut order, ticket)?))
        });
        let (ticket, wakers) = match applied {
            Ok(applied) => applied,
            Err(cause) => return Err(self.fail_locked(order, cause)),
        };
        self.schedule_sync(&mut order);
        if std::mem::take(&mut order.is_reported) {
            self.status_alarm.ring();
        }
        match self.durability {
            Durability::Synced => wakers.into_iter().for_each(|waker| order.commits.notify(ticket, waker)),
            Durability::Buffered => {
                self.published.set(ticket);
                drop(order);
                wakers.into_iter().for_each(Waker::wake);
            }
        }
        Ok(ticket)
    }

    /// Stops all writes until the log is reopened. A failed sync is never retried: the kernel may have dropped the
    /// pages, and would then report success.
    pub fn fail(&self, cause: Error) -> Error {
        self.fail_locked(self.lock(), cause).for_bystander()
    }

    #[cold]
    fn fail_locked(&self, mut order: OrderGuard<S>, cause: Error) -> Error {
        let cause = order.failure.get_or_insert(cause).clone();
        self.status_alarm.wake();
        let waiters = order.commits.take_all();
        self.end(order, waiters);
        // Last, because the subscriber is the user's code.
        tracing::error!(%cause, "the log has stopped");
        Error::OutcomeUnknown { cause: cause.into() }
    }

    /// Makes this the journal of a read-only log.
    pub fn refuse_entries(&self, refusal: Error) {
        self.lock().refusal = Some(refusal);
    }

    /// Publishes what a read-only log has applied from another's journal. The caller holds the lock.
    pub fn publish_followed(&self, ticket: Ticket) {
        self.published.set(ticket);
    }

    /// Refuses all further entries. Those already ordered can still be synced.
    pub fn close(&self) {
        let mut order = self.lock();
        order.refusal = Some(Error::Closed);
        self.end(order, Vec::new());
    }

    /// Closes the file of a journal that has ended. After a failure a leader may still be writing, and must not do so
    /// once the directory is another open's.
    pub fn close_file(&self) {
        self.lock().writer.close_file();
        drop(self.writing.lock());
    }

    fn end(&self, mut order: OrderGuard<S>, mut wakers: Vec<Waker>) {
        self.has_ended.store(true, Ordering::SeqCst);
        wakers.extend(order.room_queue.iter().map(|waiter| waiter.waker.clone()));
        order.state.take_all_wakers(&mut wakers);
        drop(order);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Adds up to `slots` to the file, beside appends. One thread at a time may call it.
    pub fn grow(&self, slots: u16) -> Result<()> {
        let (file, range) = self.lock().writer.plan_growth(slots)?;
        file.prepare(range.clone(), self.durability)?;
        let mut order = self.lock();
        order.writer.add_slots(range);
        order.wake_room_queue();
        Ok(())
    }

    /// Takes the page faults that a busy writer is about to meet in the map.
    pub fn page_ahead(&self) {
        let paging = self.lock().writer.plan_paging();
        paging.into_iter().for_each(|page| page());
    }

    /// Lets the space before a durable checkpoint's position be used again.
    pub fn release_before(&self, position: JournalPosition) {
        let mut order = self.lock();
        order.writer.release_before(position);
        order.wake_room_queue();
    }

    /// Moves on to the next slot, so that a checkpoint frees every slot that holds an entry from before now.
    pub fn end_slot(&self) -> Result<()> {
        let order = self.lock();
        order.check_running()?;
        let (mut order, ticket) = self.add_empty_frame(order, Writer::end_slot).map_err(Error::for_bystander)?;
        let ticket = ticket.ok_or(NO_ROOM)?;
        self.schedule_sync(&mut order);
        drop(order);
        self.wait_published(ticket).map_err(Error::for_bystander)
    }

    /// Has `add` write a frame that changes no state. It gives no ticket if there is no room.
    fn add_empty_frame<'a>(
        &self,
        mut order: OrderGuard<'a, S>,
        add: fn(&mut Writer) -> Result<Option<Ticket>>,
    ) -> Result<(OrderGuard<'a, S>, Option<Ticket>)> {
        match add(&mut order.writer) {
            Ok(ticket) => {
                ticket.filter(|_| self.durability == Durability::Buffered).inspect(|&at| self.published.set(at));
                Ok((order, ticket))
            }
            Err(cause) => Err(self.fail_locked(order, cause)),
        }
    }

    /// Overwrites the free slots, beside appends. The next sync makes that durable. One thread at a time may call it.
    pub fn zero_free_slots(&self) -> Result<()> {
        let (file, mut from) = (self.lock().writer.file()?, 0);
        loop {
            let Some(slot) = self.lock().writer.lend_stale_slot(from)? else { return Ok(()) };
            let zeroed = file.write_zeros(slot..slot + 1);
            let mut order = self.lock();
            order.writer.give_slot_back(zeroed.is_ok());
            order.wake_room_queue();
            zeroed?;
            from = slot + 1;
        }
    }

    /// Gives back the space that the last checkpoint, at `mark`, does not ask for.
    pub fn shrink(&self, mark: JournalMark) -> Result<()> {
        let file = self.lock().writer.file()?;
        file.set_slots(mark.slots)
    }
}
