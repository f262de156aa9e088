use crate::support::*;
use skidway::{BatchInfo, Error, Marker, Record, SegmentDump};
use std::path::Path;

fn batches(path: &Path) -> Vec<BatchInfo> {
    let mut dump = SegmentDump::open(path).unwrap();
    std::iter::from_fn(|| dump.next_batch().unwrap()).collect()
}

#[test]
fn a_dump_of_kafkas_segments_gives_what_its_consumer_read() {
    for case in ["plain", "snappy", "idempotent", "transactions", "compacted-transactions"] {
        let mut records = Vec::new();
        for path in segments(&kafka_case(case)) {
            let (mut dump, mut position) = (SegmentDump::open(&path).unwrap(), 0);
            while let Some(batch) = dump.next_batch().unwrap() {
                assert!(batch.checksum_ok && batch.position == position, "{case}: {batch:?}");
                assert!(case != "idempotent" || batch.producer_id.and(batch.base_sequence).is_some());
                position += batch.bytes;
                records.extend(dump.records().unwrap().iter().map(as_json));
            }
        }
        assert_eq!(records, json_lines(kafka_case(case).join("expected.jsonl")), "{case}");
    }
}

#[test]
fn a_dump_shows_markers_and_goes_on_past_a_bad_checksum_but_not_past_a_cut() {
    let (directory, log) = new_log();
    let topic = log.create_topic("t", Default::default()).unwrap();
    for commits in [true, false] {
        let mut transaction = log.begin().unwrap();
        transaction.append(&topic, Record::new("value")).unwrap();
        if commits { transaction.commit().map(drop) } else { transaction.abort() }.unwrap();
    }
    log.close().unwrap();
    let path = &segments(directory.path())[0];
    let intact = batches(path);
    let markers: Vec<_> = intact.iter().map(|batch| (batch.last_offset, batch.marker)).collect();
    assert_eq!(markers, [(0, None), (1, Some(Marker::Commit)), (2, None), (3, Some(Marker::Abort))]);

    edit(path, |bytes| {
        bytes[66] ^= 1;
        bytes.extend([0; 5000]);
    });
    assert_eq!(batches(path).iter().map(|batch| batch.checksum_ok).collect::<Vec<_>>(), [false, true, true, true]);

    edit(path, |bytes| bytes.truncate(intact[1].position as usize + 65));
    let mut dump = SegmentDump::open(path).unwrap();
    dump.next_batch().unwrap();
    assert!(matches!(dump.records(), Err(Error::Corrupt { position: 0, .. })));
    assert!(matches!(dump.next_batch(), Err(Error::Corrupt { position, .. }) if position == intact[1].position));
}
