//! What would take too many appends to reach through the public API.

use super::*;
use crate::{
    Config, TopicConfig,
    format::{PartitionId, TopicId, checkpoint::StoredPartition, index::Extent, record},
    sys::System,
};

struct Alone<'a>(&'a Store);

impl Overseer for Alone<'_> {
    fn go_on(&self) -> Result<()> {
        Ok(())
    }

    fn needs_tombstone(&self, _: &[u8]) -> Result<bool> {
        Ok(false)
    }

    fn swap(&self, swap: &mut dyn FnMut(&mut SegmentWriter) -> Result<()>) -> Result<()> {
        swap(&mut self.0.writer())
    }
}

/// Writes a segment whose only record is at its last offset, which is also its key and its timestamp.
fn sparse_segment(store: &Store, partition: &Partition, settings: &TopicSettings, offsets: Range<u64>) -> Segment {
    let (end, last) = (Extent::start_of(partition.id, offsets.end), offsets.end - 1);
    let (first_append_ms, last_append_ms, max_timestamp) = (0, 0, 0);
    let input = Segment {
        base_offset: offsets.start,
        version: 0,
        index_bytes: 0,
        end,
        max_timestamp,
        first_append_ms,
        last_append_ms,
    };
    let mut output = Output::create(store, partition, &[input], settings).unwrap();
    let (mut body, mut bytes) = (Vec::new(), Vec::new());
    record::put_body(&mut body, Some(&last.to_be_bytes()), Some(b"value"), std::iter::empty());
    record::put_record(&mut bytes, 0, 0, &body);
    let base = record::Base { offset: last, timestamp: last as i64, timestamp_is_shared: false };
    record::locate(&bytes, 0..bytes.len(), base, offsets, |record| output.push(&record, &bytes).unwrap()).unwrap();
    output.keep();
    output.finish().unwrap()
}

#[test]
fn a_sparse_log_of_more_than_32_bits_of_offsets_is_merged_only_as_far_as_a_batch_can_count() {
    const SPAN: u64 = 1_000_000_000;
    let directory = tempfile::tempdir().unwrap();
    let store = Store::new(System::real(), directory.path().into(), Arc::default(), &Config::default());
    let (id, settings) =
        (PartitionId { topic: TopicId(0), index: 0 }, TopicSettings::new(&TopicConfig::default().compact(true)));
    store.disk.create_dirs(&store.paths.partition(id)).unwrap();
    let open = |stored| Arc::new(Partition::new(id, "sparse".into(), settings.clone().into(), stored));
    let empty = open(StoredPartition::default());
    let segments = (0..6).map(|index| sparse_segment(&store, &empty, &settings, index * SPAN..(index + 1) * SPAN));
    let partition = open(StoredPartition { end: 6 * SPAN, segments: segments.collect(), ..Default::default() });

    partition.compact(&store, u64::MAX, 1 << 10, &Alone(&store)).unwrap();
    assert_eq!(partition.status(&store).unwrap().segments, 3);
    let (isolation, mut fetched) = (Isolation::ReadCommitted, Fetched::default());
    for last in (1..=6).map(|count| count * SPAN - 1) {
        for from in [last + 1 - SPAN, last - 1, last] {
            partition.fetch(&store, &Want { offsets: from..u64::MAX, isolation, max_bytes: 0 }, &mut fetched).unwrap();
            assert_eq!(fetched.records[0].offset, last);
            assert_eq!(partition.offset_for_time(&store, from as i64, 0, isolation).unwrap(), last);
        }
    }
}
