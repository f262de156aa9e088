//! Group commit. A caller who waits runs the sync itself, so a lone writer pays for no thread handoff, and callers who
//! arrive meanwhile share the next one.

use super::{Journal, Order, OrderGuard, Ordered, Writer};
use crate::{
    Durability, Error, Result,
    error::contain_panic,
    sys::{
        self, Moment,
        sync::{MutexGuard, Ordering::Relaxed},
    },
    ticket::Ticket,
};
use std::{task::Waker, time::Duration};

/// The longest that a leader waits for company, however slow the disk.
const MAX_CATCH_UP: Duration = Duration::from_micros(250);
/// While syncs are quicker than this, those who wait for one yield rather than sleep. Sleeping and being woken would
/// take a group of callers as long as the sync itself.
const QUICK_SYNC: Duration = Duration::from_micros(200);
/// Entries that nobody waits for are synced without lingering once they are this large.
const LINGER_BYTES: usize = 1 << 20;
/// How long the journal is idle before it vouches for its last frames.
const VOUCH_AFTER: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Commits {
    waiters: Vec<Waiter>,
    leader: Leader,
    /// When the entries that no sync has taken must be synced.
    sync_due: Option<Moment>,
    /// Until a later frame vouches for the last ones, damage to them would pass for a torn write.
    vouch_due: Option<Moment>,
    /// The callers who were blocked when the last sync ended. They are likely to write again at once.
    company: usize,
    last_sync_took: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Leader {
    #[default]
    None,
    Gathering,
    Syncing(Ticket),
}

struct Waiter {
    ticket: Ticket,
    waker: Waker,
    /// It is a thread in [`Journal::sync_to`], which can lead a sync.
    is_blocked: bool,
}

impl Commits {
    pub fn notify(&mut self, ticket: Ticket, waker: Waker) {
        self.waiters.push(Waiter { ticket, waker, is_blocked: false });
    }

    pub fn take_all(&mut self) -> Vec<Waker> {
        self.waiters.drain(..).map(|waiter| waiter.waker).collect()
    }

    fn blocked(&self) -> usize {
        self.waiters.iter().filter(|waiter| waiter.is_blocked).count()
    }
}

impl<S: Ordered> Journal<S> {
    /// Blocks until `ticket` has the configured durability.
    #[inline]
    pub fn wait_published(&self, ticket: Ticket) -> Result<()> {
        if self.published() >= ticket {
            return Ok(());
        }
        match self.durability {
            Durability::Synced => self.sync_to(ticket),
            // Whoever holds the lock publishes before letting go.
            Durability::Buffered => self.outcome(&self.lock(), ticket).unwrap_or(Ok(())),
        }
    }

    /// Gives the outcome of `ticket`, or arranges for `waker` to be woken when there is one.
    pub fn poll_published(&self, ticket: Ticket, waker: &Waker) -> Option<Result<()>> {
        if self.published() >= ticket {
            return Some(Ok(()));
        }
        let mut order = self.lock();
        let outcome = self.outcome(&order, ticket);
        if outcome.is_none() {
            order.commits.notify(ticket, waker.clone());
        }
        outcome
    }

    /// Undoes [`poll_published`](Self::poll_published), so that waits that time out leave nothing behind.
    pub fn forget(&self, waker: &Waker) {
        self.lock().commits.waiters.retain(|waiter| !waiter.waker.will_wake(waker));
    }

    fn outcome(&self, order: &Order<S>, ticket: Ticket) -> Option<Result<()>> {
        if self.published() >= ticket {
            return Some(Ok(()));
        }
        order.failure.as_ref().map(|cause| Err(Error::OutcomeUnknown { cause: cause.clone().into() }))
    }

    /// Has the background sync now, for a caller who waits but cannot block on the disk.
    pub fn hurry(&self, order: &mut Order<S>) {
        // `Buffered` leaves nothing unwritten, and nobody waits for its syncs.
        if let Some(due) = order.commits.sync_due.as_mut().filter(|_| self.durability == Durability::Synced) {
            *due = Moment::AT_ONCE;
            self.sync_alarm.ring();
        }
    }

    #[inline]
    pub(super) fn schedule_sync(&self, order: &mut Order<S>) {
        if order.commits.sync_due.is_none() {
            let due = self.host.now() + self.sync_delay;
            order.commits.sync_due = Some(due);
            self.sync_alarm.set(due);
        }
        if order.writer.unwritten_bytes() >= LINGER_BYTES {
            self.hurry(order);
        }
    }

    /// Blocks until everything ordered so far is on the device.
    pub fn sync_all(&self) -> Result<()> {
        let latest = self.lock().writer.latest();
        self.sync_to(latest)
    }

    /// Blocks until `ticket` is on the device.
    pub fn sync_to(&self, ticket: Ticket) -> Result<()> {
        let mut waker = None;
        while self.synced.get() < ticket {
            let mut order = self.lock();
            if self.synced.get() >= ticket {
                break;
            } else if let Some(cause) = &order.failure {
                return Err(Error::OutcomeUnknown { cause: cause.clone().into() });
            } else if order.commits.leader == Leader::None {
                self.lead(order)?;
                continue;
            }
            let waker = waker.get_or_insert_with(sys::current_thread_waker);
            if !order.commits.waiters.iter().any(|waiter| waiter.waker.will_wake(waker)) {
                if !matches!(order.commits.leader, Leader::Syncing(covered) if covered >= ticket) {
                    self.arrivals.fetch_add(1, Relaxed);
                }
                order.commits.waiters.push(Waiter { ticket, waker: waker.clone(), is_blocked: true });
            }
            let Commits { leader, last_sync_took, .. } = order.commits;
            drop(order);
            if last_sync_took < QUICK_SYNC && !matches!(leader, Leader::Syncing(covered) if covered < ticket) {
                self.yield_until(self.host.now() + 2 * last_sync_took, || self.synced.get() >= ticket);
            }
            if self.synced.get() < ticket {
                self.host.park(Moment::NEVER);
            }
        }
        Ok(())
    }

    fn yield_until(&self, deadline: Moment, is_done: impl Fn() -> bool) {
        while !is_done() && self.host.now() < deadline {
            sys::yield_now();
        }
    }

    fn lead(&self, mut order: OrderGuard<S>) -> Result<()> {
        order.commits.leader = Leader::Gathering;
        self.gather_company(&mut order);
        // An entry whose applying failed is among the frames, and must not be published.
        let mut group = match order.failure.clone().map_or_else(|| contain_panic(|| order.writer.take_group()), Err) {
            Ok(group) => group,
            Err(cause) => return Err(self.fail_locked(order, cause)),
        };
        let ticket = group.ticket;
        order.state.sync_begins();
        (order.commits.leader, order.commits.sync_due) = (Leader::Syncing(ticket), None);
        self.arrivals.store(0, Relaxed);

        let began = self.host.now();
        let writing = self.writing.lock();
        let write = || {
            let _writing = writing;
            contain_panic(|| group.write_and_sync())
        };
        if let Err(cause) = MutexGuard::unlocked(&mut order, write) {
            return Err(self.fail_locked(order, cause));
        } else if let Some(cause) = order.failure.clone() {
            // Those who waited have been told that the outcome is unknown, so readers are not shown it either.
            return Err(self.fail_locked(order, cause));
        }
        let ended = self.host.now();
        order.state.sync_took(ended - began);
        order.writer.group_is_synced(group);
        self.published.set(self.published().max(ticket));
        self.synced.set(ticket);
        order.wake_room_queue();

        let commits = &mut order.commits;
        (commits.leader, commits.company, commits.last_sync_took) = (Leader::None, commits.blocked(), ended - began);
        commits.vouch_due = Some(ended + VOUCH_AFTER);
        self.sync_alarm.set(ended + VOUCH_AFTER);
        let done: Vec<_> = commits.waiters.extract_if(.., |waiter| waiter.ticket <= ticket).collect();
        let successor = commits.waiters.iter().position(|waiter| waiter.is_blocked).map(|i| commits.waiters.remove(i));
        self.arrivals.store(commits.blocked(), Relaxed);
        drop(order);
        done.into_iter().chain(successor).for_each(|waiter| waiter.waker.wake());
        Ok(())
    }

    /// Lets the callers that the last sync woke catch up. Otherwise the first of them would sync nearly alone, and
    /// the rest would wait out its sync as well as their own.
    fn gather_company(&self, order: &mut OrderGuard<S>) {
        let company = order.commits.company;
        if self.arrivals.load(Relaxed) >= company {
            return;
        }
        let deadline = self.host.now() + order.commits.last_sync_took.min(MAX_CATCH_UP);
        MutexGuard::unlocked(order, || self.yield_until(deadline, || self.arrivals.load(Relaxed) >= company));
    }

    /// The background's part: syncs what nobody waits for, and vouches for the last sync of an idle journal.
    pub fn sync_step(&self) -> Result<()> {
        let (order, now) = (self.lock(), self.host.now());
        order.check_running()?;
        let Commits { sync_due, vouch_due, leader, .. } = order.commits;
        let Some(due) = sync_due.or(vouch_due) else { return Ok(()) };
        if due > now {
            self.sync_alarm.set(due);
            return Ok(());
        } else if sync_due.is_some() {
            drop(order);
            return self.sync_all();
        } else if leader != Leader::None {
            return Ok(());
        }
        let (order, Some(ticket)) = self.add_empty_frame(order, Writer::vouch)? else { return Ok(()) };
        self.lead(order)?;
        let mut order = self.lock();
        // An entry may have joined the empty frame, and then needs a voucher of its own.
        if order.writer.last_entry() < ticket {
            order.commits.vouch_due = None;
        }
        Ok(())
    }
}
