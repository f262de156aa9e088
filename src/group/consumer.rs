//! A member of a group: its making and its end, and where it stands. Its polls, commits and rebalances have files of
//! their own.

use super::{
    AutoCommit, ConsumerConfig, Interrupter, RebalanceListener,
    holdings::{Holding, Holdings},
    lease,
    membership::{Group, Interest},
    signal::Signal,
};
use crate::{
    Log, Result, Start, Topic,
    api::{Naps, Spare},
    engine::Engine,
    names,
    partition::Partition,
    sys::{Moment, sync::AtomicU64},
};
use std::{fmt, sync::Arc};

/// One partition of one topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: String,
    /// The partition, counted from 0.
    pub partition: u32,
}

/// A member of a consumer group. The group's members share its topics' partitions, each partition having one owner at
/// a time, and an owner starts where the group last committed.
///
/// A consumer does its part of a rebalance inside its own calls, so it must keep polling. Dropping it leaves the
/// group, and commits nothing that was not asked for.
///
/// Its positions and pauses are in memory alone. A call that takes up a new partition may block for a sync, since it
/// reads the group's offset. One that needs a partition which the consumer does not own fails with
/// [`NotOwner`](crate::Error::NotOwner).
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::{ConsumerConfig, Record};
/// use std::time::Duration;
///
/// orders.append_all(["a", "b"].map(Record::new))?;
///
/// let mut consumer = log.consumer("billing", &[&orders], ConsumerConfig::default())?;
/// for record in &consumer.poll(Duration::from_secs(1))? {
///     println!("{:?}", record.value());
/// }
/// consumer.commit()?;
/// assert_eq!(log.committed("billing", &orders, 0)?, Some(2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Consumer {
    pub(super) group: Arc<Group>,
    /// Its id in the group, and its token with the engine.
    pub(super) id: u64,
    pub(super) config: ConsumerConfig,
    pub(super) interest: Interest,
    pub(super) signal: Arc<Signal>,
    pub(super) holdings: Holdings,
    pub(super) spare: Spare,
    pub(super) naps: Naps,
    /// The engine's count of changes to topics, and what it was when this member last looked.
    pub(super) topic_changes: (Arc<AtomicU64>, u64),
    pub(super) auto_commit_due: Moment,
    pub(super) listener: Option<Box<dyn RebalanceListener>>,
    pub(super) is_in_listener: bool,
    /// Last, so that the log is still open while the rest is dropped.
    pub(super) log: Log,
}

impl Log {
    /// Joins a group, making it if there is none, to share the partitions of `topics` with its other members. It does
    /// not wait for a rebalance: the consumer gets its partitions as it polls. A group's name is 1 to 249 bytes of text
    /// without control characters. It stores nothing. It fails on an invalid name or setting, on a topic that is
    /// deleted or another log's, if the other members use another assignor or kind of rebalancing, and if a new group
    /// would exceed [`max_groups`](crate::Config::max_groups).
    pub fn consumer(&self, group: &str, topics: &[&Topic], config: ConsumerConfig) -> Result<Consumer> {
        names::check_text("group name", group)?;
        config.validate()?;
        let engine = self.engine();
        engine.check_open()?;
        engine.check_room_for_group(&engine.journal.lock().state, group)?;
        let (id, signal) = (engine.token(), Arc::<Signal>::default());
        let mut consumer = Consumer {
            group: Group::named(engine, group),
            id,
            config,
            interest: Interest::Topics(Vec::new()),
            topic_changes: (engine.watch_topics(id, signal.clone().into()), u64::MAX),
            signal,
            holdings: Holdings::default(),
            spare: None,
            naps: Naps::default(),
            auto_commit_due: Moment::AT_ONCE,
            listener: None,
            is_in_listener: false,
            log: self.clone(),
        };
        consumer.subscribe(topics).map(|()| consumer)
    }
}

impl Consumer {
    pub(super) fn engine(&self) -> &Arc<Engine> {
        self.log.engine()
    }

    /// The name of its group.
    pub fn group(&self) -> &str {
        &self.group.name
    }

    /// Replaces the topics that it subscribes to, and any manual assignment. The group then rebalances, which this does
    /// not wait for. It fails on a topic that is deleted or another log's.
    pub fn subscribe(&mut self, topics: &[&Topic]) -> Result<()> {
        let shared =
            |topic: &&Topic| self.log.check_owns(topic).and(topic.shared.check_exists()).map(|()| topic.shared.clone());
        let mut topics = topics.iter().map(shared).collect::<Result<Vec<_>>>()?;
        topics.sort_by_key(|topic| topic.id);
        topics.dedup_by_key(|topic| topic.id);
        self.join(Interest::Topics(topics))
    }

    /// Replaces its subscription by exactly these partitions. It is still a member, and a partition still has one
    /// owner: it gets each once any other has let go. It fails if another member has assigned one to itself.
    pub fn assign(&mut self, partitions: &[(&Topic, u32)]) -> Result<()> {
        let mut partitions =
            partitions.iter().map(|&(topic, index)| self.partition(topic, index)).collect::<Result<Vec<_>>>()?;
        partitions.sort_by_key(|partition| partition.id);
        partitions.dedup_by_key(|partition| partition.id);
        self.join(Interest::Partitions(partitions))
    }

    fn join(&mut self, interest: Interest) -> Result<()> {
        self.signal.set_deadline(self.engine().host.now() + self.config.max_poll_interval);
        self.group.join(self.id, &self.config, interest.clone(), &self.signal)?;
        self.interest = interest;
        Ok(())
    }

    /// Has `listener` told of each change to this consumer's partitions from now on.
    pub fn set_listener(&mut self, listener: impl RebalanceListener + 'static) {
        self.listener = Some(Box::new(listener));
    }

    /// A handle with which another thread can end this consumer's poll.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.signal.clone())
    }

    /// The partitions that it owns, in order. It first takes any that are meant for it and free.
    pub fn assignment(&mut self) -> Result<Vec<TopicPartition>> {
        self.take_free_partitions()?;
        Ok(self.holdings.leases(|lease| !lease.has_ended()).iter().map(|lease| lease.name()).collect())
    }

    /// The offset that its next poll of a partition starts from. It fails unless it owns the partition.
    pub fn position(&mut self, topic: &Topic, partition: u32) -> Result<u64> {
        let id = self.holding(topic, partition)?.lease.partition.id;
        self.find_footing(id)?;
        Ok(self.holdings.by_id[&id].cursor.position())
    }

    /// Moves its position in a partition that it owns. The group's offset moves only with the next commit, and
    /// `consume` needs that commit first. It blocks and fails as [`Reader::seek`](crate::Reader::seek) does.
    pub fn seek(&mut self, topic: &Topic, partition: u32, to: Start) -> Result<()> {
        let (engine, isolation) = (self.engine().clone(), self.config.isolation);
        let holding = self.holding(topic, partition)?;
        holding.restart(Some(to.resolve(&engine, &holding.lease.partition)?.at(isolation)));
        let id = holding.lease.partition.id;
        self.holdings.note_moved(id);
        self.holdings.enqueue(id);
        Ok(())
    }

    /// Leaves a partition that it owns out of its polls, until it resumes it or the partition changes hands.
    pub fn pause(&mut self, topic: &Topic, partition: u32) -> Result<()> {
        self.holding(topic, partition).map(|holding| holding.is_paused = true)
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, topic: &Topic, partition: u32) -> Result<()> {
        let holding = self.holding(topic, partition)?;
        holding.is_paused = false;
        let id = holding.lease.partition.id;
        self.holdings.enqueue(id);
        Ok(())
    }

    /// Leaves the group. Unlike dropping the consumer, it counts the last poll's records as processed, so that
    /// [`AutoCommit::Polled`] commits them, and it reports a commit that fails. It blocks until an automatic commit is
    /// durable.
    pub fn close(mut self) -> Result<()> {
        self.holdings.confirm();
        self.give_up_all()
    }

    pub(super) fn partition(&self, topic: &Topic, index: u32) -> Result<Arc<Partition>> {
        self.log.check_owns(topic)?;
        topic.shared.check_exists()?;
        topic.shared.partition(index)
    }

    fn holding(&mut self, topic: &Topic, index: u32) -> Result<&mut Holding> {
        let partition = self.partition(topic, index)?;
        self.take_free_partitions()?;
        self.apply_rewinds()?;
        let holding = self.holdings.by_id.get_mut(&partition.id).filter(|holding| !holding.lease.has_ended());
        holding.ok_or_else(|| lease::not_owner(&self.group.name, &partition, lease::NOT_ASSIGNED))
    }

    fn give_up_all(&mut self) -> Result<()> {
        self.notice_losses();
        let committed = self.revoke(&self.holdings.leases(|_| true));
        let has_sent = self.config.auto_commit != AutoCommit::Off;
        committed.and_then(|()| if has_sent { self.engine().inspect(|_| Ok(())) } else { Ok(()) })
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        /// Leaves even if the listener panics.
        struct Leaving<'a>(&'a mut Consumer);

        impl Drop for Leaving<'_> {
            fn drop(&mut self) {
                let consumer = &*self.0;
                consumer.holdings.by_id.values().for_each(|holding| holding.lease.partition.unwatch(consumer.id));
                consumer.group.leave(consumer.id);
                consumer.engine().unwatch_topics(consumer.id);
                consumer.engine().cancel_timer(consumer.id);
            }
        }

        let leaving = Leaving(self);
        // A listener that commits on revoke would pass the record whose handling panicked.
        if !std::thread::panicking() {
            let _ = leaving.0.give_up_all();
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut consumer = formatter.debug_struct("Consumer");
        consumer.field("group", &self.group()).field("partitions", &self.holdings.by_id.len()).finish_non_exhaustive()
    }
}
