//! A worker's member of its group. It works in turns, so that a thread of its own or a caller can drive it.

use super::{WorkerConfig, attempt::Rules, dead_letters, inbox::Urgency, lanes::Lanes};
use crate::{
    Error, Log, Result, Topic, api::Naps, error::contain_panic, format::PartitionId, group::Feed, sys::Moment,
    ticket::Ticket,
};
use std::{collections::BTreeMap, mem, sync::Arc, task::Waker, time::Duration};

/// While handlers have work to go on with, commits are this far apart.
pub(super) const COMMIT_INTERVAL: Duration = Duration::from_millis(5);

pub(super) struct Dispatcher {
    pub lanes: Lanes,
    pub feed: Feed,
    /// The lanes whose commits find no room: since when, and why.
    pub stalls: BTreeMap<PartitionId, (Moment, Error)>,
    /// Why it is ending, or cannot end cleanly.
    error: Option<Error>,
    commit_due: Moment,
    is_leaving: bool,
    has_panicked: bool,
    naps: Naps,
    waker: Waker,
}

/// What to do after a turn.
pub(super) enum Next {
    Turn,
    /// Wait until there is mail, or this moment.
    Wait(Moment),
    /// Wait until this is published, which brings records.
    Await(Ticket, Moment),
    /// It holds no partition any more.
    End(Result<()>),
}

impl Dispatcher {
    pub fn join(log: &Log, group: &str, topics: &[&Topic], config: WorkerConfig) -> Result<Self> {
        config.validate()?;
        let refuse = |reason| Err(Error::InvalidSetting { setting: "topics", reason });
        let own_dead_letters = dead_letters::topic_name(group);
        if topics.is_empty() {
            return refuse("a worker needs at least one".to_owned());
        } else if topics.iter().any(|topic| topic.name() == own_dead_letters) {
            return refuse(format!("group {group:?} would never be done with its own dead letters; use another group"));
        }
        let feed = Feed::join(log, group, topics, config.consumer.clone())?;
        let lanes = Lanes::new(Arc::new(Rules { log: log.clone(), group: group.to_owned(), config }));
        let (waker, stalls) = (lanes.inbox.clone().into(), BTreeMap::new());
        Ok(Self {
            lanes,
            feed,
            stalls,
            error: None,
            commit_due: Moment::AT_ONCE,
            is_leaving: false,
            has_panicked: false,
            naps: Naps::default(),
            waker,
        })
    }

    pub fn rules(&self) -> &Arc<Rules> {
        &self.lanes.rules
    }

    pub fn now(&self) -> Moment {
        self.rules().log.engine().host.now()
    }

    /// Why commits have found no room, and since when.
    pub fn stall(&self) -> Option<&(Moment, Error)> {
        self.stalls.values().min_by_key(|(since, _)| *since)
    }

    /// Reads no more, and gives up each partition once its handlers have returned and their work is committed.
    pub fn leave(&mut self, deadline: Moment) {
        if !mem::replace(&mut self.is_leaving, true) {
            // Outputs that were refused get a last try.
            self.lanes.by_id.values_mut().for_each(|tenancy| tenancy.blocked_until = Moment::AT_ONCE);
        }
        Vec::from_iter(self.lanes.by_id.keys().copied()).into_iter().for_each(|id| self.lanes.leave(id, deadline));
    }

    /// Leaves, and then ends with the first error that was given here.
    pub fn fail(&mut self, error: Error) {
        if self.error.is_none() {
            tracing::error!(group = self.rules().group, %error, "a worker stops");
            self.error = Some(error);
            self.leave(Moment::AT_ONCE);
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    /// After a turn that read nothing, whether it has every partition that is meant for it, and no work in any.
    pub fn is_drained(&self) -> bool {
        !self.is_leaving && !self.lanes.has_records() && self.feed.has_its_share()
    }

    /// Reads and commits what it can. It blocks only for the disk.
    pub fn turn(&mut self) -> Next {
        if self.has_panicked {
            return self.end();
        }
        match contain_panic(|| self.try_turn()) {
            Ok(next) => next,
            // A commit may be stored and not confirmed, and must not be made again.
            Err(bug @ Error::Internal { .. }) => {
                self.has_panicked = true;
                self.fail(bug);
                self.end()
            }
            Err(error) if self.error.is_none() => {
                self.fail(error);
                Next::Turn
            }
            // Not even what has finished can be committed.
            Err(_) => self.end(),
        }
    }

    fn end(&self) -> Next {
        Next::End(self.error.clone().map_or(Ok(()), Err))
    }

    fn try_turn(&mut self) -> Result<Next> {
        let (mail, now, engine) = (self.lanes.inbox.take(), self.now(), self.rules().log.engine().clone());
        self.lanes.changed.extend(mail.changed);
        self.lanes.urgency = self.lanes.urgency.max(mail.urgency);
        self.lanes.ring_timers(now);
        self.feed.listen(&self.waker);
        engine.check_open().and_then(|()| engine.check_worth_waiting())?;

        let awaited = if self.is_leaving { None } else { self.read(now)? };
        let haul = mem::take(&mut self.lanes.haul);
        let (has_read, has_changed) = (haul.records > 0, !self.lanes.changed.is_empty());
        if has_read {
            self.naps.after_read(&engine, haul, now);
        }
        // Reading comes first, or a quick handler would get a sync for each read.
        if has_changed && (now >= self.commit_due || self.lanes.urgency == Urgency::Now && !has_read) {
            self.commit()?;
            self.commit_due = self.now() + COMMIT_INTERVAL;
            return Ok(Next::Turn);
        }
        let until = self.lanes.next_timer().min(if has_changed { self.commit_due } else { Moment::NEVER });
        Ok(match awaited {
            _ if has_read => Next::Turn,
            _ if self.is_leaving && self.lanes.by_id.is_empty() => self.end(),
            Some(ticket) if engine.journal.poll_published(ticket, &self.waker).is_some() => Next::Turn,
            Some(ticket) => Next::Await(ticket, until),
            None => Next::Wait(until),
        })
    }

    fn read(&mut self, now: Moment) -> Result<Option<Ticket>> {
        let rebalance = self.feed.rebalance(|id| self.lanes.by_id.contains_key(&id))?;
        self.lanes.source_partitions = self.feed.source_partitions();
        rebalance.gained.into_iter().for_each(|(partition, stored)| self.lanes.open(partition, stored));
        let deadline = now + self.rules().config.grace;
        rebalance.unwanted.into_iter().for_each(|id| self.lanes.leave(id, deadline));
        self.lanes.to_resume.drain(..).for_each(|id| self.feed.resume(id));
        self.feed.poll(&mut self.lanes)
    }

    /// Blocks until another turn may find something to do, or `until`.
    pub fn sleep(&self, until: Moment) {
        self.rules().log.engine().block_on(until, |waker| self.lanes.inbox.poll(waker));
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        // The queue and its lanes hold each other.
        self.lanes.pool.close();
    }
}
