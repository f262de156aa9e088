//! A turn in the one order: the short critical section in which an entry is checked, written and applied.

use super::{Engine, Position, State};
use crate::{
    Error, Result,
    format::entry::EntryBuilder,
    journal::{OrderGuard, Reserve, RoomWaiter},
    partition::Change,
    sys::Moment,
    ticket::Ticket,
};
use std::{task::Poll, time::Duration};

/// The tails of this many partitions stay in the processor's cache.
const CACHED_PARTITIONS: usize = 128;

/// What a write does when there is no room for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    /// Waits up to `max_wait`.
    Wait,
    Refuse,
}

/// The order's lock, with room for an entry.
pub(super) struct Turn<'a> {
    engine: &'a Engine,
    order: OrderGuard<'a, State>,
}

impl Engine {
    /// Takes a turn for an entry of up to `bytes`.
    #[inline]
    pub(super) fn turn(&self, bytes: usize, reserve: Reserve, patience: Patience) -> Result<Turn<'_>> {
        let order = self.journal.lock();
        order.check_running()?;
        // Records leave room for those who wait, so that a stream of small writes cannot starve a large one. They do not
        // queue behind them when there is room for all, or the queue would never end and each write would cost a sleep.
        let waiting =
            if reserve == Reserve::Keep { order.room_queue.iter().map(|waiter| waiter.bytes).sum() } else { 0 };
        if self.shortage(&order, bytes + waiting, reserve)?.is_none() {
            return Ok(Turn { engine: self, order });
        }
        drop(order);
        self.wait_for_turn(
            bytes,
            reserve,
            if patience == Patience::Wait { self.config.max_wait } else { Duration::ZERO },
        )
    }

    #[cold]
    fn wait_for_turn(&self, bytes: usize, reserve: Reserve, patience: Duration) -> Result<Turn<'_>> {
        let (token, mut setting) = (self.token(), "buffer_bytes");
        let deadline = if patience.is_zero() { Moment::AT_ONCE } else { self.host.now() + patience };
        let entered = self.block_on(deadline, |waker| {
            let mut order = self.journal.lock();
            match order.check_running().and_then(|()| self.shortage(&order, bytes, reserve)) {
                Err(error) => return Poll::Ready((order, Err(error))),
                Ok(None)
                    if reserve != Reserve::Keep
                        || order.room_queue.front().is_none_or(|first| first.token == token) =>
                {
                    return Poll::Ready((order, Ok(())));
                }
                Ok(None) => {}
                Ok(Some(short)) => {
                    setting = short;
                    self.make_room(&mut order, bytes, reserve);
                }
            }
            if !order.room_queue.iter().any(|waiter| waiter.token == token) {
                let place = if reserve != Reserve::Keep { 0 } else { order.room_queue.len() };
                order.room_queue.insert(place, RoomWaiter { token, bytes, waker: waker.clone() });
            }
            Poll::Pending
        });
        let (mut order, outcome) = entered.unwrap_or_else(|| {
            let order = self.journal.lock();
            let cause = order.state.space.obstacle();
            (order, Err(cause.unwrap_or(Error::NoRoom { setting, waited: patience })))
        });
        order.room_queue.retain(|waiter| waiter.token != token);
        order.wake_room_queue();
        outcome.map(|()| Turn { engine: self, order })
    }
}

impl Turn<'_> {
    #[inline]
    pub fn state(&self) -> &State {
        &self.order.state
    }

    /// For the parts of the state that are not stored. The rest changes only by applying an entry.
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.order.state
    }

    /// Ends the turn without an entry. Gives the ticket that what was seen rests on.
    pub fn pass(self) -> Ticket {
        self.order.writer.last_entry()
    }

    /// Ends the turn with a refusal, once the state that it rests on can no longer be taken back.
    #[cold]
    pub fn refuse(self, refusal: Error) -> Error {
        let engine = self.engine;
        engine.settle(self.pass()).err().unwrap_or(refusal)
    }

    #[inline]
    pub fn commit(self, entry: &mut EntryBuilder, placed: &mut impl FnMut(Position)) -> Result<Ticket> {
        self.commit_and(entry, placed, |_| {})
    }

    /// As [`commit`](Self::commit), and runs `after` before the lock is let go.
    #[inline]
    pub fn commit_and(
        self,
        entry: &mut EntryBuilder,
        placed: &mut impl FnMut(Position),
        after: impl FnOnce(&mut State),
    ) -> Result<Ticket> {
        let engine = self.engine;
        if self.state().partition_count > CACHED_PARTITIONS {
            entry.last_target().and_then(|id| self.state().partition(id)).inspect(|target| target.expect_append());
        }
        let entry = entry.finish(engine.host.wall_ms());
        engine.journal.append(self.order, entry.bytes, |order, ticket| {
            let mut change = Change { store: &engine.store, ticket, time_ms: entry.time_ms, wakers: Vec::new() };
            let applied = order.state.apply(entry, &mut change, placed);
            applied.map_err(|cause| Error::Internal { detail: format!("an entry cannot be applied: {cause}") })?;
            after(&mut order.state);
            engine.review_space(order);
            Ok(change.wakers)
        })
    }
}
