//! A member's part of a rebalance.

use super::{Consumer, TopicPartition, holdings::Holding, lease::Lease};
use crate::{Result, sys::sync::Ordering};
use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

/// Hears of changes to a consumer's partitions. It is called inside that consumer's own calls, on its thread, and may
/// use it to commit, seek or pause. A call that takes longer than the
/// [poll interval](crate::ConsumerConfig::max_poll_interval) loses the consumer its partitions.
///
/// ```
/// use skidway::{Consumer, RebalanceListener, TopicPartition};
///
/// struct CommitOnRevoke;
///
/// impl RebalanceListener for CommitOnRevoke {
///     fn revoked(&mut self, consumer: &mut Consumer, _: &[TopicPartition]) {
///         if let Err(error) = consumer.commit() {
///             eprintln!("the next owner will repeat some records: {error}");
///         }
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait RebalanceListener: Send {
    /// The consumer now owns these partitions, and has polled nothing from them yet.
    fn assigned(&mut self, consumer: &mut Consumer, partitions: &[TopicPartition]) {}

    /// The consumer is about to let go of these partitions, also when it is closed or dropped. It can still commit.
    fn revoked(&mut self, consumer: &mut Consumer, partitions: &[TopicPartition]) {}

    /// The consumer went too long without polling. Others may own these partitions already, so it cannot commit them.
    fn lost(&mut self, consumer: &mut Consumer, partitions: &[TopicPartition]) {}
}

type Event = fn(&mut dyn RebalanceListener, &mut Consumer, &[TopicPartition]);

impl Consumer {
    /// Does whatever the group's latest change asks of this member.
    pub(super) fn keep_up_with_group(&mut self) -> Result<()> {
        if self.is_in_listener {
            return Ok(());
        }
        // A member whose topic was deleted still does its part, or its failing polls would hold the others up for ever.
        let noticed = self.notice_topic_changes();
        while self.signal.take_membership_changed() {
            self.rebalance().inspect_err(|_| self.signal.note_membership())?;
        }
        noticed
    }

    fn rebalance(&mut self) -> Result<()> {
        let unwanted = self.unwanted_leases()?;
        // The partitions move even if their last commit fails. That repeats records, and skips none.
        self.revoke(&unwanted).and(self.claim())
    }

    /// Brings the assignment up to date, and gives the leases that it takes from this member.
    pub(super) fn unwanted_leases(&mut self) -> Result<Vec<Arc<Lease>>> {
        self.notice_losses();
        if !self.group.members().by_id.contains_key(&self.id) {
            self.group.join(self.id, &self.config, self.interest.clone(), &self.signal)?;
        }
        self.group.reassign()?;
        let members = self.group.members();
        Ok(self.holdings.leases(|lease| members.wants_back(lease)))
    }

    /// The half of a rebalance that is safe between a poll and its commit, since it lets go of nothing.
    pub(super) fn take_free_partitions(&mut self) -> Result<()> {
        self.engine().check_open()?;
        if self.is_in_listener || !self.signal.has_membership_changed() {
            return Ok(());
        }
        self.group.reassign()?;
        self.claim()
    }

    pub(super) fn notice_topic_changes(&mut self) -> Result<()> {
        let changes = self.topic_changes.0.load(Ordering::Acquire);
        if changes != self.topic_changes.1 {
            if let Some(Err(deleted)) =
                self.interest.topics().iter().map(|topic| topic.check_exists()).find(Result::is_err)
            {
                return self.engine().inspect(|_| Err(deleted));
            }
            self.group.members().notice_new_partitions(&self.interest);
            self.topic_changes.1 = changes;
        }
        Ok(())
    }

    pub(super) fn notice_losses(&mut self) {
        let lost = self.holdings.leases(Lease::has_ended);
        self.forget(&lost);
        self.tell(|listener, consumer, partitions| listener.lost(consumer, partitions), &lost);
    }

    pub(super) fn revoke(&mut self, leases: &[Arc<Lease>]) -> Result<()> {
        if leases.is_empty() {
            return Ok(());
        }
        let committed = self.auto_commit();
        self.tell(|listener, consumer, partitions| listener.revoked(consumer, partitions), leases);
        self.forget(leases);
        self.group.members().release(leases);
        committed
    }

    fn forget(&mut self, leases: &[Arc<Lease>]) {
        leases.iter().for_each(|lease| lease.partition.unwatch(self.id));
        self.holdings.remove(leases);
    }

    pub(super) fn claim(&mut self) -> Result<()> {
        let leases = self.group.claim(self.id);
        if leases.is_empty() {
            return Ok(());
        }
        // It may have lost one of them since it last polled, and must hear of that before it has it again.
        self.notice_losses();
        let offsets = self.committed_offsets(&leases).inspect_err(|_| self.group.members().release(&leases))?;
        leases
            .iter()
            .zip(offsets)
            .for_each(|(lease, offset)| self.holdings.insert(Holding::new(lease.clone(), offset)));
        self.tell(|listener, consumer, partitions| listener.assigned(consumer, partitions), &leases);
        Ok(())
    }

    pub(super) fn committed_offsets(&self, leases: &[Arc<Lease>]) -> Result<Vec<Option<u64>>> {
        self.engine().inspect(|state| {
            Ok(leases
                .iter()
                .map(|lease| state.committed(self.group(), lease.partition.id).map(|at| at.offset))
                .collect())
        })
    }

    fn tell(&mut self, event: Event, leases: &[Arc<Lease>]) {
        let Some(mut listener) = self.listener.take_if(|_| !leases.is_empty()) else { return };
        let partitions: Vec<_> = leases.iter().map(|lease| lease.name()).collect();
        // A poll has no deadline, but a listener that hangs in one must not keep its partitions for ever.
        let deadline = self.signal.deadline();
        self.signal.set_deadline(deadline.min(self.engine().host.now() + self.config.max_poll_interval));
        self.is_in_listener = true;
        let told = panic::catch_unwind(AssertUnwindSafe(|| event(&mut *listener, self, &partitions)));
        self.is_in_listener = false;
        self.signal.set_deadline(deadline);
        self.listener.get_or_insert(listener);
        if let Err(panic) = told {
            // If the caller survives the panic, its next poll takes the rebalance up again.
            self.signal.note_membership();
            panic::resume_unwind(panic);
        }
    }
}
