//! What a checksum cannot show: that an entry or a checkpoint says something that the log could have written. The
//! engine relies on all of this without looking again.

use super::{
    Decoded, Map, ProducerId, batch,
    checkpoint::{Checkpoint, StoredPartition, StoredTopic},
    ensure,
    entry::{Entry, Op},
    record,
    wire::Cursor,
};
use crate::names;
use std::collections::BTreeSet;

/// Far more than a segment or its indexes can take, and small enough that sums over a whole log cannot overflow.
const MOST_FILE_BYTES: u64 = 1 << 36;

impl Entry<'_> {
    /// For an entry that was read from a file.
    pub fn check(self) -> Decoded<()> {
        let mut ops = self.ops();
        while let Some(op) = ops.next()? {
            match op {
                Op::Append(_, mut records) => records.try_for_each(|record| check_body(record?.body))?,
                Op::CreateTopic { name, .. } => check_name(name)?,
                Op::AdoptTopics(topics) => {
                    topics.iter().try_for_each(check_topic)?;
                    let mut partitions = topics.iter().flat_map(|topic| &topic.partitions);
                    ensure(
                        partitions.all(|partition| partition.open.is_empty()),
                        "an imported transaction that is open",
                    )?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn check_body(body: &[u8]) -> Decoded<()> {
    let mut cursor = Cursor::new(body);
    let (_key, _value) = (cursor.nullable()?, cursor.nullable()?);
    if cursor.rest() == [0] { Ok(()) } else { record::check_headers(cursor.rest()) }
}

impl Checkpoint {
    pub(super) fn check(&self) -> Decoded<()> {
        let (mut ids, mut names) = (BTreeSet::new(), BTreeSet::new());
        let (mut producers, mut transactions) = (Map::default(), Map::default());
        for topic in &self.topics {
            check_topic(topic)?;
            let is_new = ids.insert(topic.id) && names.insert(&topic.name);
            ensure(is_new && topic.id < self.next_topic, "a topic whose id or name is not its own")?;
            for run in topic.partitions.iter().flat_map(|partition| &partition.open) {
                let is_paired = *producers.entry(run.transaction).or_insert(run.producer) == run.producer
                    && *transactions.entry(run.producer).or_insert(run.transaction) == run.transaction;
                let is_known = run.transaction < self.next_transaction && run.producer >= ProducerId::FIRST;
                ensure(is_paired && is_known, "a transaction whose ids are not its own")?;
            }
        }
        Ok(())
    }
}

/// An export makes it part of a path. Its length is left alone, since a repair may add to it.
fn check_name(name: &str) -> Decoded<()> {
    let is_valid = names::is_hidden(name) || !name.is_empty() && name.bytes().all(names::may_be_in_topic);
    ensure(is_valid, "a topic name that is not valid")
}

fn check_topic(topic: &StoredTopic) -> Decoded<()> {
    check_name(&topic.name)?;
    ensure(topic.remembered_ids.iter().all(|ids| ids.open.is_empty()), "a transaction among remembered ids")?;
    topic.all_partitions().try_for_each(|(_, partition)| check_partition(partition))
}

fn check_partition(partition: &StoredPartition) -> Decoded<()> {
    let StoredPartition { start, end, segments, open, aborted, cleaning } = partition;
    let is_possible = segments.iter().all(|segment| {
        let fewest_batches = (segment.end.offset - segment.base_offset).div_ceil(batch::MOST_OFFSETS);
        (fewest_batches * batch::HEADER_BYTES as u64..=MOST_FILE_BYTES).contains(&segment.end.position)
            && segment.index_bytes <= MOST_FILE_BYTES
            && segment.version < u32::MAX / 2
    });
    ensure(is_possible, "a segment of an impossible size or version")?;

    let firsts = || open.iter().map(|run| run.first_offset);
    let is_each_once = open.iter().map(|run| run.transaction).collect::<BTreeSet<_>>().len() == open.len();
    let is_within = [*start].into_iter().chain(firsts()).chain([*end]).is_sorted();
    ensure(is_each_once && is_within, "open transactions that are out of order")?;
    ensure(aborted.iter().all(|range| range.marker_offset < *end), "an abort beyond its partition's end")?;

    let passes = cleaning.tombstones.iter().map(|tombstones| tombstones.until);
    let furthest = passes.chain([cleaning.until, cleaning.expired_until]).max();
    ensure(furthest <= Some(*end), "compaction beyond its partition's end")
}
