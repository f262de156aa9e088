//! Writes of records.

use super::{Engine, Patience, Position, SharedTopic, State};
use crate::{
    Error, Result,
    format::{
        TransactionId,
        entry::{EntryBuilder, Op},
    },
    journal::Reserve,
    ticket::Ticket,
};
use std::sync::Arc;

pub(crate) struct Write<'a> {
    pub entry: &'a mut EntryBuilder,
    /// Every topic that it appends to or depends on.
    pub topics: &'a [Arc<SharedTopic>],
    pub has_records: bool,
    /// Whether any of its records has an id.
    pub has_ids: bool,
    /// The transaction that its records belong to.
    pub within: Option<TransactionId>,
    pub patience: Patience,
    /// The count of [changes to topics](Engine::topic_changes) from before its partitions were chosen.
    pub made_at: u64,
}

/// What a write's conditions say, if they do not refuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Store,
    /// It succeeds, and stores nothing.
    Skip,
}

impl Engine {
    /// Orders one operation that adds no records, if `check` allows. It holds once the ticket is published.
    pub fn order(&self, op: &Op, check: impl FnOnce(&State) -> Result<()>) -> Result<Ticket> {
        let entry = &mut EntryBuilder::of(op);
        self.config.check_write_bytes(entry.len())?;
        let frees_space = matches!(op, Op::DeleteTopic(_) | Op::DeleteBefore { .. });
        let turn = self.turn(entry.len(), if frees_space { Reserve::Rescue } else { Reserve::Use }, Patience::Wait)?;
        match check(turn.state()) {
            Ok(()) => turn.commit(entry, &mut |_| {}),
            Err(refusal) => Err(turn.refuse(refusal)),
        }
    }

    /// As [`order`](Self::order), and waits until it is published.
    pub fn control(&self, op: &Op, check: impl FnOnce(&State) -> Result<()>) -> Result<()> {
        self.journal.wait_published(self.order(op, check)?)
    }

    /// Orders a write if `check` allows, and tells `placed` each record's position. The answer holds once the ticket
    /// is published. `check` runs under the order's lock.
    #[inline]
    pub fn write(
        &self,
        write: Write,
        check: impl FnOnce(&State) -> Result<Verdict>,
        placed: &mut impl FnMut(Position),
    ) -> Result<Ticket> {
        self.try_write(write, check, placed).inspect_err(|_| self.note_write_error())
    }

    /// Orders a write that keeps a promise: it moves records that the log took earlier, perhaps under higher limits.
    /// Their old copies' space comes free only afterwards, so it may go a little way into the cap's reserve.
    pub fn write_promised(&self, write: Write, placed: &mut impl FnMut(Position)) -> Result<Ticket> {
        if write.entry.len() > self.config.max_promised_bytes() {
            return Err(self.config.too_large_for_an_entry(write.entry.len()));
        }
        let has_reserve =
            || self.disk_bytes_claimed() <= self.cap_on_partitions().saturating_add(self.config.max_segment_bytes());
        let _held = match write.has_records.then(|| self.hold_disk_room(&write)).transpose() {
            Err(Error::LogFull { .. } | Error::NoRoom { setting: "max_bytes", .. }) if has_reserve() => None,
            held => held?,
        };
        self.order_write(write, |_| Ok(Verdict::Store), placed)
    }

    #[inline(always)]
    fn try_write(
        &self,
        write: Write,
        check: impl FnOnce(&State) -> Result<Verdict>,
        placed: &mut impl FnMut(Position),
    ) -> Result<Ticket> {
        self.config.check_write_bytes(write.entry.counted_len(0))?;
        let _held = write.has_records.then(|| self.hold_disk_room(&write)).transpose()?;
        self.order_write(write, check, placed)
    }

    #[inline(always)]
    fn order_write(
        &self,
        write: Write,
        check: impl FnOnce(&State) -> Result<Verdict>,
        placed: &mut impl FnMut(Position),
    ) -> Result<Ticket> {
        if write.has_ids {
            write.topics.iter().try_for_each(|topic| self.load_window(topic))?;
        }
        let reserve = if write.has_records { Reserve::Keep } else { Reserve::Use };
        let turn = self.turn(write.entry.len(), reserve, write.patience)?;
        match write
            .topics
            .iter()
            .try_for_each(|topic| topic.check_unchanged_since(write.made_at))
            .and_then(|()| check(turn.state()))
        {
            Err(refusal) => Err(turn.refuse(refusal)),
            Ok(verdict) if verdict == Verdict::Skip || write.entry.is_empty() => Ok(turn.pass()),
            Ok(_) if write.has_ids => self.commit_without_repeats(turn, write, placed),
            Ok(_) => turn.commit(write.entry, placed),
        }
    }
}
