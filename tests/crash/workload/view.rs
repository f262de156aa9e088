//! All that a user can see of a log, and whether a model agrees with it.

use super::{
    jobs::{JOBS, JobsView},
    later::{LaterView, REMINDERS},
    model::{self, GROUPS, Model, Name, Producer, Progress, Settings, Slot, Upkeep},
    payload::{KEYS, Payload},
};
use skidway::{Isolation, Log, Position, Result, Start, Topic};
use std::{collections::BTreeMap, time::Duration};

#[derive(Debug)]
pub struct View {
    topics: Vec<(String, TopicView)>,
    pub producers: Vec<(String, Producer)>,
    later: LaterView,
    jobs: JobsView,
}

#[derive(Debug, PartialEq)]
struct TopicView {
    settings: Settings,
    partitions: Vec<PartitionView>,
    offsets: BTreeMap<(Name, u32), u64>,
}

#[derive(Debug, PartialEq)]
pub struct PartitionView {
    pub start: u64,
    pub stable: u64,
    high_watermark: u64,
    pub committed: Vec<(u64, Payload)>,
    pub uncommitted: Vec<(u64, Payload)>,
}

impl View {
    pub fn read(log: &Log) -> Result<Self> {
        let topics =
            log.topics()?.into_iter().filter(|topic| topic.name() != REMINDERS && !topic.name().starts_with(JOBS));
        let topics = topics.map(|topic| Ok((topic.name().to_owned(), TopicView::read(log, &topic)?)));
        let producers = log.producers()?.into_iter().map(|info| {
            let progress = Progress { sequence: info.last_sequence, cursor: info.cursor };
            (info.name, Producer { epoch: info.epoch, progress })
        });
        Ok(Self {
            topics: topics.collect::<Result<_>>()?,
            producers: producers.collect(),
            later: LaterView::read(log)?,
            jobs: JobsView::read(log)?,
        })
    }

    /// Notes in a model that agrees what the log has decided for itself.
    pub fn teach(&self, model: &mut Model) {
        for (topic, (_, seen)) in model.topics.values_mut().zip(&self.topics) {
            topic.starts = seen.partitions.iter().map(|partition| partition.start).collect();
        }
    }

    pub fn agrees_with(&self, model: &Model) -> bool {
        let topics_agree = self.topics.iter().zip(&model.topics).all(|((name, seen), (expected_name, expected))| {
            name == expected_name
                && seen.settings == expected.settings
                && seen.offsets == expected.offsets
                && (0..).zip(&seen.partitions).all(|(partition, seen)| seen.agrees_with(expected, partition))
        });
        let producers_agree =
            self.producers.iter().zip(&model.producers).all(|((name, seen), (expected_name, expected))| {
                name == expected_name && seen.epoch >= expected.epoch && seen.progress == expected.progress
            });
        (self.topics.len(), self.producers.len()) == (model.topics.len(), model.producers.len())
            && topics_agree
            && producers_agree
            && self.later.agrees_with(&model.later)
            && self.jobs.agrees_with(&model.jobs)
    }
}

impl TopicView {
    fn read(log: &Log, topic: &Topic) -> Result<Self> {
        let stored = topic.describe()?.settings;
        let settings = Settings {
            partitions: stored.partitions(),
            segment_bytes: stored.segment_bytes(),
            dedup_window: stored.dedup_window(),
            compression: stored.compression(),
            upkeep: Upkeep {
                retention_bytes: stored.retention_bytes(),
                retention_age: stored.retention_age(),
                compact: stored.compact(),
                compaction_deadline: stored.compaction_deadline(),
            },
        };
        let partitions = (0..settings.partitions).map(|partition| PartitionView::read(topic, partition));
        let partitions = partitions.collect::<Result<Vec<_>>>()?;
        if stored.key_index() {
            check_lookups(topic, &partitions)?;
        }
        let mut offsets = BTreeMap::new();
        for key in GROUPS.into_iter().flat_map(|group| (0..settings.partitions).map(move |index| (group, index))) {
            offsets.extend(log.committed(key.0, topic, key.1)?.map(|offset| (key, offset)));
        }
        Ok(Self { settings, partitions, offsets })
    }
}

impl PartitionView {
    /// It never waits, so it makes nothing durable that was not.
    pub fn read(topic: &Topic, partition: u32) -> Result<Self> {
        let offsets = topic.offsets(partition)?;
        let scan = |isolation| -> Result<_> {
            let (mut reader, mut found) = (topic.reader(partition, Start::Earliest)?.isolation(isolation), Vec::new());
            loop {
                let records = reader.poll(Duration::ZERO)?;
                if records.is_empty() {
                    assert_eq!(reader.position(), offsets.readable_end(isolation), "a reader stopped short");
                    return Ok(found);
                }
                found.extend(records.iter().map(|record| (record.offset(), Payload::of(record))));
            }
        };
        let (committed, uncommitted) = (scan(Isolation::ReadCommitted)?, scan(Isolation::ReadUncommitted)?);
        Ok(Self {
            start: offsets.start,
            stable: offsets.stable,
            high_watermark: offsets.high_watermark,
            committed,
            uncommitted,
        })
    }

    /// Whether it is what the model has, less only what retention and compaction may have removed.
    pub fn agrees_with(&self, topic: &model::Topic, partition: u32) -> bool {
        let Some(slots) = topic.partitions.get(partition as usize) else { return false };
        let (least, stable) = (topic.starts[partition as usize], topic.stable(partition));
        if (self.stable, self.high_watermark) != (stable, slots.len() as u64)
            || !(least..=if topic.may_expire { stable } else { least }).contains(&self.start)
        {
            return false;
        }
        let (mut committed, mut uncommitted) = (Vec::<(u64, Payload)>::new(), Vec::new());
        for (offset, &slot) in (0..).zip(slots).skip(self.start as usize) {
            let (Slot::Committed(payload) | Slot::Open(payload, _) | Slot::Aborted(payload)) = slot else { continue };
            let is_committed = offset < stable && slot == Slot::Committed(payload);
            let hides_nothing = || committed.iter().all(|(_, earlier)| earlier.key() != payload.key());
            let may_go =
                || topic.is_obsolete(partition, offset) || is_committed && payload.is_tombstone() && hides_nothing();
            if self.uncommitted.get(uncommitted.len()) == Some(&(offset, payload)) || !(topic.may_compact && may_go()) {
                uncommitted.push((offset, payload));
                committed.extend(is_committed.then_some((offset, payload)));
            }
        }
        (&committed, &uncommitted) == (&self.committed, &self.uncommitted)
    }
}

/// Panics unless looking up each key gives what scanning the topic's partitions gave.
pub fn check_lookups(topic: &Topic, partitions: &[PartitionView]) -> Result<()> {
    let mut scanned: Vec<_> = (0..)
        .zip(partitions)
        .flat_map(|(partition, view)| {
            view.committed.iter().map(move |&(offset, payload)| (payload, Position { partition, offset }))
        })
        .collect();
    scanned.sort_by_key(|(payload, _)| payload.serial);
    for key in KEYS {
        let expected: Vec<_> = scanned.iter().filter(|(payload, _)| payload.key() == key).map(|(_, at)| *at).collect();
        assert_eq!(topic.latest(key)?.map(|record| record.position()), expected.last().copied(), "{key:?}");
        let history = topic.history(key)?.map(|record| record.map(|record| record.position()));
        assert_eq!(history.collect::<Result<Vec<_>>>()?, expected, "{key:?}");
    }
    Ok(())
}
