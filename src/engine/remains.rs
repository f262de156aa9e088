//! The state of a log that may be damaged, as far as its checkpoint, its journal and its directories give it.

use super::{State, checkpoint::Cut, directory, follower, replacement, replica, status};
use crate::{
    Error, Result,
    format::{
        Decoded, Map, PartitionId, TopicId,
        checkpoint::{Checkpoint, StoredTopic},
        entry::{Entry, EntryBuilder, Op},
        settings::{TopicConfig, TopicSettings},
    },
    journal::Salvage,
    partition::{Change, Partition, Store},
    sys::{DirectoryLock, System},
    ticket::Ticket,
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// A directory with a higher number is not taken for a partition, since all below it would have to be made.
const MOST_PARTITIONS: u32 = 1 << 20;

pub(crate) struct Remains {
    /// Its segments, spanning aborts and open transactions are those of the last checkpoint. The rest includes the
    /// journal, whose records are in the partitions' tails.
    pub checkpoint: Checkpoint,
    pub has_checkpoint: bool,
    pub store: Store,
    pub journal: Salvage,
    pub journal_path: PathBuf,
    /// To the checkpoint and the journal.
    pub damage: Vec<Error>,
    pub strays: Strays,
    partitions: Map<PartitionId, Arc<Partition>>,
    /// Where the partitions ended at the journal's first hole. Tails count on from there as if nothing were lost.
    ends_at_hole: Option<Map<PartitionId, u64>>,
}

/// Topics that have come apart from the entries that made them.
#[derive(Default)]
pub(crate) struct Strays {
    /// The names given to topics that have records and no known settings.
    pub stand_ins: Vec<String>,
    /// Topics made after a hole in the journal. The hole may have taken ids, so theirs cannot be told.
    pub without_id: Vec<String>,
}

impl Remains {
    /// Keeps writers out for as long as the lock lives.
    pub fn lock(system: &System, path: &Path) -> Result<DirectoryLock> {
        replica::check_is_log(&system.disk, path)?;
        directory::lock(&system.disk, path)
    }

    /// Changes nothing.
    pub fn read(system: &System, path: &Path) -> Result<Self> {
        let disk = &system.disk.read_only();
        replica::check_is_log(disk, path)?;
        if status::has_writer(disk, path)? {
            return Err(Error::Locked { path: path.to_owned(), holder: directory::holder(disk, path) });
        }
        let mut damage = directory::damaged_copies(disk, path)?;
        let has_checkpoint = damage.len() < directory::COPIES.len();
        let stored =
            if has_checkpoint { directory::read_checkpoint(disk, path)?.checkpoint } else { Checkpoint::default() };

        let mut journal_path = directory::journal_in(path);
        if has_checkpoint && let Some(staged) = replacement::adopted_journal(disk, path, stored.journal)? {
            damage.push(Error::corrupt(std::mem::replace(&mut journal_path, staged), 0, "a repair was interrupted"));
        }
        let journal = match has_checkpoint {
            true => Salvage::after(disk, &journal_path, stored.journal)?,
            false => Salvage::without_checkpoint(disk, &journal_path)?,
        };
        damage.extend(journal.damage.clone());

        let store = follower::reading_store(system, path, Arc::default());
        let header = Checkpoint { number: stored.number, journal: stored.journal, ..Checkpoint::default() };
        let stored_partitions = stored.topics.iter().flat_map(StoredTopic::all_partitions);
        let mut open: Map<_, _> = stored_partitions.map(|(id, partition)| (id, partition.open.clone())).collect();
        let mut replay = Replay::new(stored, &store);
        journal.replay(|entry| replay.take(entry)).map_err(|cause| cause.in_file(&journal_path, 0))?;
        if !has_checkpoint {
            replay = replay.keep_only_names();
        }
        if journal.is_incomplete() {
            let mut found = store.partitions_on_disk()?.into_iter();
            found.try_for_each(|id| replay.provide(id)).map_err(|cause| cause.in_file(path, 0))?;
        }

        let Replay { state, strays, ends_at_hole, .. } = replay;
        let Cut { mut checkpoint, partitions, .. } = Cut::of(&state, &store, header);
        for ((id, stored), partition) in
            checkpoint.topics.iter_mut().flat_map(StoredTopic::all_partitions_mut).zip(&partitions)
        {
            partition.complete_cut(stored);
            stored.open = open.remove(&id).unwrap_or_default();
            // Their files may be gone.
            let start = stored.start;
            stored.segments.retain(|segment| segment.end.offset > start);
        }
        let partitions = partitions.into_iter().map(|partition| (partition.id, partition)).collect();
        Ok(Self { checkpoint, has_checkpoint, store, journal, journal_path, damage, strays, partitions, ends_at_hole })
    }

    pub fn partition(&self, id: PartitionId) -> &Partition {
        &self.partitions[&id]
    }

    /// From where the offsets in a partition's tail are not those that its records were given.
    pub fn misplaced_from(&self, id: PartitionId) -> u64 {
        self.ends_at_hole.as_ref().map_or(u64::MAX, |ends| ends.get(&id).copied().unwrap_or(0))
    }
}

struct Replay<'a> {
    state: State,
    change: Change<'a>,
    strays: Strays,
    ends_at_hole: Option<Map<PartitionId, u64>>,
    /// For topics that must be made up, where they are known all the same.
    names: Map<TopicId, (String, u32)>,
}

impl<'a> Replay<'a> {
    fn new(checkpoint: Checkpoint, store: &'a Store) -> Self {
        let change = Change { store, ticket: Ticket::default(), time_ms: 0, wakers: Vec::new() };
        let (strays, ends_at_hole, names) = Default::default();
        Self { state: State::restore(checkpoint), change, strays, ends_at_hole, names }
    }

    /// A name never changes. All else that old frames say may have, and an old retention could delete records.
    fn keep_only_names(self) -> Self {
        let topics = self.state.all_topics();
        let names = topics.map(|topic| (topic.shared.id, (topic.shared.name.to_string(), topic.settings.partitions())));
        let checkpoint = Checkpoint { next_topic: self.state.next_topic, ..Checkpoint::default() };
        Self { names: names.collect(), ..Self::new(checkpoint, self.change.store) }
    }

    fn take(&mut self, entry: Option<Entry>) -> Decoded<()> {
        let Some(entry) = entry else {
            let (partitions, store) =
                (self.state.all_topics().flat_map(|topic| topic.all_partitions()), self.change.store);
            // The cut also ends the open batch, so that none holds records from both sides.
            self.ends_at_hole.get_or_insert_with(|| partitions.map(|one| (one.id, one.cut(store).end)).collect());
            return Ok(());
        };
        self.change.time_ms = entry.time_ms;
        if self.ends_at_hole.is_none() {
            return self.state.apply(entry, &mut self.change, &mut |_| {});
        }
        let (mut ops, mut within) = (entry.ops(), None);
        while let Some(mut op) = ops.next()? {
            if matches!(op, Op::Within(_)) {
                within = Some(op);
            } else if self.prepare(&mut op)? {
                self.apply(within.iter().chain([&op]))?;
            }
        }
        Ok(())
    }

    /// Makes up for what an operation needs from entries that are lost. Gives whether it can then be applied.
    fn prepare(&mut self, op: &mut Op) -> Decoded<bool> {
        match op {
            Op::Append(partition, _) | Op::DeleteBefore { partition, .. } | Op::RememberId { partition, .. } => {
                self.provide(*partition)?
            }
            Op::CommitOffsets { offsets, .. } => {
                offsets.iter().try_for_each(|stored| self.provide(stored.partition))?
            }
            Op::AlterTopic { topic, .. } | Op::DeleteTopic(topic) => {
                self.provide(PartitionId { topic: *topic, index: 0 })?
            }
            Op::Progress { producer, .. } if !self.state.producers.contains_key(*producer) => {
                self.apply([&Op::TakeProducer(producer)])?
            }
            Op::CreateTopic { name, .. } => {
                self.strays.without_id.push(name.to_string());
                return Ok(false);
            }
            Op::AdoptTopics(topics) => {
                topics.iter_mut().for_each(|topic| topic.name = self.claim(topic.id, &topic.name))
            }
            _ => {}
        }
        Ok(true)
    }

    fn apply<'op>(&mut self, ops: impl IntoIterator<Item = &'op Op<'op>>) -> Decoded<()> {
        let mut entry = EntryBuilder::with_capacity(0);
        ops.into_iter().for_each(|op| entry.push(op));
        self.state.apply(entry.finish(self.change.time_ms), &mut self.change, &mut |_| {})
    }

    /// Makes a partition exist, unless its topic is known to be deleted.
    fn provide(&mut self, PartitionId { topic: id, index }: PartitionId) -> Decoded<()> {
        if index >= MOST_PARTITIONS || self.state.deleted.iter().any(|topic| topic.shared.id == id) {
            return Ok(());
        }
        if !self.state.topics.contains_key(&id) {
            let (name, count) = self.names.remove(&id).unwrap_or_else(|| (format!("recovered-{}", id.0), 1));
            let (name, settings) =
                (self.claim(id, &name), TopicSettings::new(&TopicConfig::default().partitions(count)));
            self.strays.stand_ins.push(name.clone());
            let (partitions, remembered_ids, earlier_ends) = Default::default();
            self.state.add_topic(StoredTopic { id, name, settings, partitions, remembered_ids, earlier_ends });
        }
        if self.state.partition(PartitionId { topic: id, index }).is_none() {
            self.apply([&Op::AlterTopic { topic: id, config: TopicConfig::default().partitions(index + 1) }])?;
        }
        Ok(())
    }

    /// Marks a topic's id as used, and gives it a name that no other has.
    fn claim(&mut self, id: TopicId, wanted: &str) -> String {
        self.state.next_topic = self.state.next_topic.max(TopicId(id.0.saturating_add(1)));
        let mut name = wanted.to_owned();
        while self.state.names.contains_key(name.as_str()) {
            name.push('_');
        }
        name
    }
}
