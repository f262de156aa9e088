//! Removing records on request. Background steps remove them too, which the model allows for.

use super::{reads, topics};
use crate::workload::Run;

/// Perhaps past an open transaction, or past the end.
pub fn delete_before(run: &mut Run) {
    let Some((key, topic)) = topics::any(run) else { return };
    let partition = run.rng.u32(..topic.partitions());
    let stored = run.model().topics.get(key.name).and_then(|stored| stored.partitions.get(partition as usize));
    let end = stored.map_or(0, Vec::len) as u64;
    let offset = run.rng.u64(..=end + 1);
    let deleted = topic.delete_before(partition, offset);
    if run.judge(deleted, |model| model.topic(key)?.delete_before(partition, offset)).is_some() {
        run.acknowledge();
    }
}

/// Afterwards nothing obsolete is left where no transaction is open, and the starts never go back.
pub fn maintain(run: &mut Run) {
    if run.expect_success(run.log().maintain().and_then(|()| run.log().sync())).is_none() {
        return;
    }
    run.acknowledge_as_synced();
    for (key, topic) in run.handles.topics.clone() {
        for partition in 0..if topics::exists(run, key) { topic.partitions() } else { 0 } {
            let Some(view) = reads::scan(run, key, &topic, partition) else { return };
            let expected = &run.model().topics[key.name];
            if expected.settings.upkeep.compact && view.stable == expected.partitions[partition as usize].len() as u64 {
                let left = view.uncommitted.iter().find(|(offset, _)| expected.is_obsolete(partition, *offset));
                assert_eq!(left, None, "{key:?} partition {partition} was not compacted");
            }
            run.assume(|model| model.topic(key).expect("it exists").starts[partition as usize] = view.start);
            run.acknowledge_as_synced();
        }
    }
}
