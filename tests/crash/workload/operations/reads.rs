//! Reads, which must show one state of the order, and thereby promise that it will survive.

use super::topics;
use crate::workload::{
    Run,
    model::{Model, TopicKey},
    view::{PartitionView, check_lookups},
};
use skidway::{Start, Topic};

/// Scans a partition at both isolations, then finds one of its records by offset and one by time.
pub fn partition(run: &mut Run) {
    let Some((key, topic)) = topics::any(run).filter(|(key, _)| topics::exists(run, *key)) else { return };
    let partition = run.rng.u32(..topic.partitions());
    let Some(view) = scan(run, key, &topic, partition) else { return };

    let offset = run.rng.u64(view.start..=view.stable);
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

/// Finds each key's latest record and its history, in a topic that has an index of them.
pub fn keys(run: &mut Run) {
    let Some((key, topic)) = topics::any(run).filter(|(key, _)| key.has_key_index && topics::exists(run, *key)) else {
        return;
    };
    let views: Option<Vec<_>> = (0..topic.partitions()).map(|partition| scan(run, key, &topic, partition)).collect();
    views.and_then(|views| run.expect_success(check_lookups(&topic, &views)));
}

pub(super) fn scan(run: &mut Run, key: TopicKey, topic: &Topic, partition: u32) -> Option<PartitionView> {
    let view = run.expect_success(PartitionView::read(topic, partition))?;
    let was_seen = |model: &Model| {
        model.topics.get(key.name).is_some_and(|topic| topic.key == key && view.agrees_with(topic, partition))
    };
    let Some(place) = run.history.first_visible(was_seen) else {
        panic!("{key:?} partition {partition} shows {view:?}\nThe model has {:?}", run.model().topics[key.name]);
    };
    run.acknowledge_to(place);
    Some(view)
}
