//! Checkpoints, which run beside appends: fix a place in the order, write out and sync all that precedes it, store the
//! state there, and only then let the journal's space be used again.

use super::{Engine, State, directory::Directory};
use crate::{
    Error, Result,
    format::checkpoint::{Checkpoint, JournalMark, StoredPartition, StoredTopic},
    partition::{Partition, SegmentWriter, Store, Unsynced},
    sys::sync::Ordering::Relaxed,
};
use std::{mem, sync::Arc};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    Running,
    Closing,
}

pub(super) struct Checkpointer {
    directory: Directory,
    number: u64,
    /// Left by an attempt that failed.
    unsynced: Option<Unsynced>,
}

impl Checkpointer {
    pub fn new(directory: Directory, number: u64) -> Self {
        Self { directory, number, unsynced: None }
    }
}

impl Engine {
    pub fn checkpoint(&self) -> Result<()> {
        self.check_writable()?;
        self.with_checkpointer(|checkpointer| self.write_checkpoint(checkpointer, Occasion::Running)).map(drop)
    }

    pub(super) fn with_checkpointer<T>(&self, work: impl FnOnce(&mut Checkpointer) -> Result<T>) -> Result<T> {
        work(self.checkpointer.lock().as_mut().ok_or(Error::Closed)?)
    }

    pub(super) fn checkpoint_step(&self) -> Result<()> {
        let order = self.journal.lock();
        order.check_running()?;
        let is_needed = order.writer.end() > order.state.space.cut_at || order.state.space.obstacle().is_some();
        drop(order);
        if is_needed { self.checkpoint() } else { Ok(()) }
    }

    pub(super) fn write_checkpoint(&self, checkpointer: &mut Checkpointer, occasion: Occasion) -> Result<JournalMark> {
        // First, because it may be what makes room on a full disk.
        self.discard_deleted_topics()?;
        self.sync_segments(checkpointer)?;

        let cut = self.cut_and_write_out(checkpointer, occasion)?;
        let bytes = cut.checkpoint.encode();
        checkpointer.directory.reserve(bytes.len()).inspect_err(|error| self.obstructed(error))?;
        checkpointer.directory.store(&bytes).map_err(|cause| self.journal.fail(cause))?;
        checkpointer.number = cut.checkpoint.number;
        self.journal.lock().state.activity.counted.checkpoints += 1;
        self.note_status_change();

        if occasion == Occasion::Running {
            self.journal.release_before(cut.checkpoint.journal.position);
            self.clear_obstacle();
            self.quota.checkpoint_bytes.store(bytes.len() as u64, Relaxed);
            self.with_segment_writer(|writer| writer.settle(&self.store, cut.swaps))?;
            self.remove_dead_segments(&cut)?;
            self.rest();
        }
        Ok(cut.checkpoint.journal)
    }

    fn cut_and_write_out(&self, checkpointer: &mut Checkpointer, occasion: Occasion) -> Result<Cut> {
        let (cut, ticket) = self.with_segment_writer(|writer| {
            let (has_strays, mut order) = (writer.leaves_strays(&self.store), self.journal.lock());
            order.check_healthy()?;
            let closed = occasion == Occasion::Closing;
            let journal = if closed { order.writer.closing_mark() } else { order.writer.mark() };
            let (end, ticket) = (order.writer.end(), order.writer.last_entry());
            order.state.space.cut(end);
            order.state.space.checkpoint_began = Some(self.host.now());
            let closed = closed && !has_strays;
            let header = Checkpoint { number: checkpointer.number + 1, closed, journal, ..Checkpoint::default() };
            let mut cut = Cut::of(&order.state, &self.store, header);
            drop(order);
            cut.swaps = writer.unsettled().0;
            cut.write_out(writer, &self.store, || self.journal.lock().wake_room_queue())?;
            checkpointer.unsynced = Some(writer.take_unsynced(&self.store));
            Ok((cut, ticket))
        })?;
        self.sync_segments(checkpointer)?;
        // The checkpoint must hold nothing that a failed sync has made unknown, nor free slots that are unwritten.
        self.settle(ticket)?;
        self.journal.lock().check_healthy().map(|()| cut)
    }

    fn sync_segments(&self, checkpointer: &mut Checkpointer) -> Result<()> {
        let Some(unsynced) = &mut checkpointer.unsynced else { return Ok(()) };
        match unsynced.sync(&checkpointer.directory.disk) {
            Ok(()) => checkpointer.unsynced = None,
            // A directory could not be opened, so no sync has failed.
            Err(error) if error.is_out_of_descriptors() => {
                self.obstructed(&error);
                return Err(error);
            }
            Err(cause) => return Err(self.journal.fail(cause)),
        }
        Ok(())
    }

    /// Removes the segments below the starts in `cut`, which must be durable.
    fn remove_dead_segments(&self, cut: &Cut) -> Result<()> {
        let has_dead =
            |stored: &StoredPartition| stored.segments.first().is_some_and(|first| first.end.offset <= stored.start);
        let stored =
            cut.checkpoint.topics.iter().flat_map(|topic| topic.partitions.iter().chain(&topic.remembered_ids));
        stored.zip(&cut.partitions).filter(|(stored, _)| has_dead(stored)).try_for_each(|(stored, partition)| {
            self.with_segment_writer(|writer| writer.remove_below(&self.store, partition, stored.start))
        })
    }

    /// Frees the memory and files of deleted topics. The caller holds the checkpointer, since a checkpoint from
    /// before a deletion still needs them.
    pub(super) fn discard_deleted_topics(&self) -> Result<()> {
        let mut deleted = mem::take(&mut self.journal.lock().state.deleted);
        if deleted.is_empty() {
            return Ok(());
        }
        let discarded = self.journal.sync_all().map_err(Error::for_bystander).and_then(|()| {
            while let Some(topic) = deleted.last() {
                let partitions: Vec<_> = topic.all_partitions().cloned().collect();
                self.with_segment_writer(|writer| writer.discard_topic(&self.store, topic.shared.id, &partitions))?;
                deleted.pop();
            }
            Ok(())
        });
        let mut order = self.journal.lock();
        order.state.deleted.append(&mut deleted);
        order.wake_room_queue();
        discarded
    }

    /// After a checkpoint: if nothing was written during it, gives back the buffers that only a busy log needs.
    fn rest(&self) {
        let mut order = self.journal.lock();
        if self.store.buffers.used() == 0 {
            order.writer.free_memory();
            drop(order);
            self.store.buffers.empty_pool();
            self.store.writer().rest(&self.store);
        }
    }
}

/// The state at one place in the order.
pub(super) struct Cut {
    pub checkpoint: Checkpoint,
    /// In the order that the checkpoint lists them.
    pub partitions: Vec<Arc<Partition>>,
    /// How many of compaction's swaps it adopts.
    swaps: usize,
}

impl Cut {
    /// Runs under the order's lock, so it leaves the lists of segments for later.
    pub fn of(state: &State, store: &Store, header: Checkpoint) -> Self {
        let topics = state.all_topics().map(|topic| StoredTopic {
            id: topic.shared.id,
            name: topic.shared.name.to_string(),
            settings: (*topic.settings).clone(),
            earlier_ends: topic.shared.earlier_ends(),
            partitions: topic.partitions.iter().map(|partition| partition.cut(store)).collect(),
            remembered_ids: topic.remembered_ids.as_ref().map(|partition| partition.cut(store)),
        });
        let checkpoint = Checkpoint {
            next_topic: state.next_topic,
            next_transaction: state.transactions.next_id(),
            last_epoch: state.last_epoch,
            topics: topics.collect(),
            producers: state.producers.iter().map(|(name, producer)| (name.to_string(), producer.clone())).collect(),
            groups: state.offsets.snapshot(),
            ..header
        };
        Self {
            checkpoint,
            partitions: state.all_topics().flat_map(|topic| topic.all_partitions()).cloned().collect(),
            swaps: 0,
        }
    }

    /// `writer` has been held since before the cut, so afterwards the segments end exactly there.
    fn write_out(&mut self, writer: &mut SegmentWriter, store: &Store, mut freed: impl FnMut()) -> Result<()> {
        let topics = self.checkpoint.topics.iter_mut();
        let stored = topics.flat_map(|topic| topic.partitions.iter_mut().chain(&mut topic.remembered_ids));
        for (stored, partition) in stored.zip(&self.partitions) {
            writer.write_out(store, partition, stored.end, &mut freed)?;
            partition.complete_cut(stored);
        }
        writer.prune_list(store);
        Ok(())
    }
}
