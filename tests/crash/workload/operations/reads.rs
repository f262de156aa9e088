//! Reads, which must show one state of the order, and thereby promise that it will survive.

use super::topics;
use crate::workload::{Run, model::Model, view::PartitionView};
use skidway::Start;

/// Scans a partition at both isolations, then finds one of its records by offset and one by time.
pub fn partition(run: &mut Run) {
    let Some((key, topic)) = topics::any(run).filter(|(key, _)| topics::exists(run, *key)) else { return };
    let partition = run.rng.u32(..topic.partitions());
    let Some(view) = run.expect_success(PartitionView::read(&topic, partition)) else { return };
    let was_seen = |model: &Model| {
        let topic = model.topics.get(key.name).filter(|topic| topic.key == key);
        topic
            .and_then(|topic| topic.partitions.get(partition as usize))
            .is_some_and(|slots| PartitionView::of(slots) == view)
    };
    let Some(place) = run.history.first_visible(was_seen) else {
        panic!("{key:?} partition {partition} shows {view:?}\nThe model has {:?}", run.model().topics[key.name]);
    };
    run.acknowledge_to(place);

    let offset = run.rng.u64(..=view.stable);
    if let Some(record) = run.expect_success(topic.get(partition, offset)) {
        let expected = view.committed.iter().find(|(at, _)| *at == offset).map(|(_, payload)| payload.timestamp());
        assert_eq!(record.map(|record| record.timestamp()), expected, "at offset {offset}");
    }
    let Some(time) = run.rng.choice(&view.committed).map(|(_, payload)| payload.timestamp()) else { return };
    if let Some(reader) = run.expect_success(topic.reader(partition, Start::Timestamp(time))) {
        let first = view.committed.iter().find(|(_, payload)| payload.timestamp() >= time).map(|(offset, _)| *offset);
        assert_eq!(Some(reader.position()), first, "at time {time}");
    }
}
