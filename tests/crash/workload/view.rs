//! All that a user can see of a log, and whether a model agrees with it.

use super::{
    model::{GROUPS, Model, Name, Producer, Progress, Settings, Slot},
    payload::Payload,
};
use skidway::{Isolation, Log, Result, Start, Topic};
use std::{collections::BTreeMap, time::Duration};

#[derive(Debug)]
pub struct View {
    topics: Vec<(String, TopicView)>,
    pub producers: Vec<(String, Producer)>,
}

#[derive(Debug, PartialEq)]
struct TopicView {
    settings: Settings,
    partitions: Vec<PartitionView>,
    offsets: BTreeMap<(Name, u32), u64>,
}

#[derive(Debug, PartialEq)]
pub struct PartitionView {
    pub stable: u64,
    high_watermark: u64,
    pub committed: Vec<(u64, Payload)>,
    uncommitted: Vec<(u64, Payload)>,
}

impl View {
    pub fn read(log: &Log) -> Result<Self> {
        let topics =
            log.topics()?.into_iter().map(|topic| Ok((topic.name().to_owned(), TopicView::read(log, &topic)?)));
        let producers = log.producers()?.into_iter().map(|info| {
            let progress = Progress { sequence: info.last_sequence, cursor: info.cursor };
            (info.name, Producer { epoch: info.epoch, progress })
        });
        Ok(Self { topics: topics.collect::<Result<_>>()?, producers: producers.collect() })
    }

    pub fn agrees_with(&self, model: &Model) -> bool {
        let topics_agree = self.topics.iter().zip(&model.topics).all(|((name, seen), (expected_name, expected))| {
            let partitions = expected.partitions.iter().map(|slots| PartitionView::of(slots));
            name == expected_name
                && seen.settings == expected.settings
                && seen.offsets == expected.offsets
                && partitions.zip(&seen.partitions).all(|(expected, seen)| expected == *seen)
        });
        let producers_agree =
            self.producers.iter().zip(&model.producers).all(|((name, seen), (expected_name, expected))| {
                name == expected_name && seen.epoch >= expected.epoch && seen.progress == expected.progress
            });
        (self.topics.len(), self.producers.len()) == (model.topics.len(), model.producers.len())
            && topics_agree
            && producers_agree
    }
}

impl TopicView {
    fn read(log: &Log, topic: &Topic) -> Result<Self> {
        let stored = topic.describe()?.settings;
        let settings = Settings {
            partitions: stored.partitions(),
            segment_bytes: stored.segment_bytes(),
            dedup_window: stored.dedup_window(),
        };
        let partitions = (0..settings.partitions).map(|partition| PartitionView::read(topic, partition));
        let mut offsets = BTreeMap::new();
        for key in GROUPS.into_iter().flat_map(|group| (0..settings.partitions).map(move |index| (group, index))) {
            offsets.extend(log.committed(key.0, topic, key.1)?.map(|offset| (key, offset)));
        }
        Ok(Self { settings, partitions: partitions.collect::<Result<_>>()?, offsets })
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
        Ok(Self { stable: offsets.stable, high_watermark: offsets.high_watermark, committed, uncommitted })
    }

    pub fn of(slots: &[Slot]) -> Self {
        let stable = slots.iter().position(|slot| matches!(slot, Slot::Open(..))).unwrap_or(slots.len());
        let committed = (0..).zip(&slots[..stable]).filter_map(|(offset, slot)| match *slot {
            Slot::Committed(payload) => Some((offset, payload)),
            _ => None,
        });
        let uncommitted = (0..).zip(slots).filter_map(|(offset, slot)| match *slot {
            Slot::Committed(payload) | Slot::Open(payload, _) | Slot::Aborted(payload) => Some((offset, payload)),
            Slot::Marker => None,
        });
        let (committed, uncommitted) = (committed.collect(), uncommitted.collect());
        Self { stable: stable as u64, high_watermark: slots.len() as u64, committed, uncommitted }
    }
}
