//! Choosing where to go on from. Where that could repeat or skip a record, the user must choose.

use super::{
    cluster::Cluster,
    failure::Attempt,
    position::{Position, Standing},
    session::Job,
};
use crate::{terminal::note, units::count};
use anyhow::{Result, anyhow};
use skidway::{Start, Topic};
use std::{collections::BTreeMap, fmt};

/// Offsets that the user has chosen, by partition.
pub struct Reset(pub BTreeMap<u32, u64>);

impl Reset {
    pub fn new(topic: &Topic, place: Start, partitions: &[u32]) -> Result<Self> {
        let chosen = if partitions.is_empty() { (0..topic.partitions()).collect() } else { partitions.to_vec() };
        let resolve = |partition| Ok((partition, topic.reader(partition, place)?.position()));
        chosen.into_iter().map(resolve).collect::<Result<_>>().map(Self)
    }
}

impl fmt::Display for Reset {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match Vec::from_iter(&self.0)[..] {
            [(partition, offset)] => write!(formatter, "the position in partition {partition} to offset {offset}"),
            ref all => write!(formatter, "the position in {}", count(all.len() as u64, "partition")),
        }
    }
}

impl Job {
    /// A position for each partition, given those that Kafka has stored.
    pub fn resume(&self, cluster: &Cluster, stored: &[Option<Position>], run: u64) -> Attempt<Vec<Position>> {
        let is_first_run = stored.iter().all(Option::is_none);
        let (mut positions, mut lost, mut unsound) = (Vec::new(), Vec::new(), Vec::new());
        for (stored, partition) in stored.iter().zip(0..) {
            // A position is committed before any record is sent, so without one the partition should be untouched.
            if stored.is_none() && cluster.has_had_records(partition)? {
                lost.push(partition);
                continue;
            }
            // A partition that was added since is owed in full.
            let first = if is_first_run { self.source.topic.offsets(partition)?.start } else { 0 };
            let position = stored.unwrap_or(self.position_at(first, run));
            match self.source.standing(partition, &position)? {
                Standing::Sound => positions.push(position),
                standing => unsound.push((partition, position, standing)),
            }
        }
        if !lost.is_empty() {
            return Err(self.explain_lost(&lost).into());
        } else if let Some(&(partition, position, standing)) = unsound.first() {
            let alike = unsound.iter().filter(|other| other.2 == standing).map(|other| other.0).collect::<Vec<_>>();
            return Err(self.explain(standing, partition, position, &alike).into());
        }
        if positions.iter().any(|position| position.source != self.source.id && position.next > 0) {
            note("the position was stored for another copy of this topic; going on, since the last records match");
        } else if is_first_run && positions.iter().any(|position| position.next > 0) {
            note("the topic's oldest records were removed before this first run; starting at the earliest left");
        }
        Ok(positions.into_iter().map(|position| Position { source: self.source.id, run, ..position }).collect())
    }

    pub fn position_at(&self, next: u64, run: u64) -> Position {
        Position { next, records: 0, last: None, source: self.source.id, run }
    }

    fn explain_lost(&self, partitions: &[u32]) -> anyhow::Error {
        anyhow!(
            "Kafka's topic {:?} has had records, but group {:?} holds no position for partition {}. Either Kafka has \
             dropped it, as it does after a week without a relay, or the records came from elsewhere. Starting over \
             could repeat records, so nothing was forwarded. Run once with --reset-to OFFSET --partition P for each, \
             or with --reset-to earliest if Kafka has none of this log's records",
            self.settings.topic,
            self.settings.name,
            list(partitions),
        )
    }

    /// Says why `position` cannot be used, and what to do about it and the partitions that are `alike`.
    pub fn explain(&self, standing: Standing, partition: u32, position: Position, alike: &[u32]) -> anyhow::Error {
        let (topic, next, alike) = (self.source.topic.name(), position.next, list(alike));
        let offsets = match self.source.topic.offsets(partition) {
            Ok(offsets) => offsets,
            Err(error) => return error.into(),
        };
        let problem = match standing {
            Standing::Overtaken => {
                return anyhow!(
                    "offsets {next} to {} of {topic:?} partition {partition} were removed, by retention or deletion, \
                     before they were forwarded. To go on without them, run once with --reset-to earliest \
                     --partition {alike}",
                    offsets.start.saturating_sub(1),
                );
            }
            Standing::Unproven => "was stored for another log or topic, or for a copy that can no longer be compared",
            _ if next > offsets.high_watermark => "is beyond its end",
            _ => "follows other records than the ones that are there now",
        };
        anyhow!(
            "the position {next} in {topic:?} partition {partition} {problem}. The topic was made again, restored from \
             a backup, or is another log's. Give another log its own --name, or choose where to go on with \
             --reset-to PLACE --partition {alike}"
        )
    }
}

fn list(partitions: &[u32]) -> String {
    partitions.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}
