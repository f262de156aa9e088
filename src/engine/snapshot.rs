//! A private copy of a log's state at one moment, for the tools that go through its files. It is loaded as another
//! process would load it, so taking one holds up no writer.

use super::{
    State,
    checkpoint::Cut,
    directory::{self, Directory},
    follower,
    replica::{self, Replica},
};
use crate::{
    Error, Result,
    format::{
        Map, PartitionId,
        checkpoint::{Checkpoint, Segment},
    },
    names,
    partition::{Partition, Paths, Store},
    sys::{Disk, System},
};
use std::{path::Path, sync::Arc};

pub(crate) struct Snapshot {
    /// Its segments are those of the log's last checkpoint. What lies between them and each partition's end is in
    /// that partition's tail, with an abort for each transaction that was open.
    pub checkpoint: Checkpoint,
    pub store: Store,
    /// Whether no crash can bring back an older checkpoint, in which a sealed segment would be the last again.
    pub is_durable: bool,
    partitions: Map<PartitionId, Arc<Partition>>,
}

impl Snapshot {
    pub fn take(system: &System, path: &Path) -> Result<Self> {
        replica::check_is_log(&system.disk, path)?;
        let store = follower::reading_store(system, path, Arc::default());
        let (replica, state) = Replica::load(&system.disk.read_only(), path, &store)?;
        Ok(Self::of(state, store, replica.checkpoint_is_durable))
    }

    /// Leaves out the journal, which may be damaged.
    pub fn at_checkpoint(system: &System, path: &Path) -> Result<Self> {
        let found = directory::read_checkpoint(&system.disk, path)?;
        let store = follower::reading_store(system, path, Arc::default());
        Ok(Self::of(State::restore(found.checkpoint), store, found.is_mirrored))
    }

    fn of(mut state: State, store: Store, is_durable: bool) -> Self {
        state.abort_all_in_memory(&store);
        let Cut { mut checkpoint, partitions, .. } = Cut::of(&state, &store, Checkpoint::default());
        let stored = checkpoint.topics.iter_mut().flat_map(|topic| topic.all_partitions_mut());
        for ((_, stored), partition) in stored.zip(&partitions) {
            partition.complete_cut(stored);
            // Their files may be gone.
            let start = stored.start;
            stored.segments.retain(|segment| segment.end.offset > start);
        }
        let partitions = partitions.into_iter().map(|partition| (partition.id, partition)).collect();
        Self { checkpoint, store, is_durable, partitions }
    }

    /// How many topics there are that are not hidden.
    pub fn users_topics(&self) -> u64 {
        self.checkpoint.topics.iter().filter(|topic| !names::is_hidden(&topic.name)).count() as u64
    }

    pub fn partition(&self, id: PartitionId) -> &Partition {
        &self.partitions[&id]
    }

    /// Whether the log still has a use for this segment of an earlier snapshot, so that its file must be as it was.
    pub fn needs(&self, partition: PartitionId, segment: &Segment) -> bool {
        self.partitions.get(&partition).is_some_and(|partition| partition.needs(segment))
    }

    /// What is wrong with each copy of a log's checkpoint.
    pub fn checkpoint_damage(disk: &Disk, path: &Path) -> Result<Vec<Error>> {
        replica::check_is_log(disk, path)?;
        directory::damaged_copies(disk, path)
    }

    /// Where the segments of a log in this directory go.
    pub fn paths_in(path: &Path) -> Paths {
        Paths(directory::topics_in(path))
    }

    /// Makes a closed log of a directory whose segments are in place and durable.
    pub fn complete_log(system: &System, path: &Path, checkpoint: Checkpoint) -> Result<()> {
        Directory::complete(system, path, checkpoint)
    }
}
