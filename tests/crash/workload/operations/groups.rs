//! Groups' offsets: committed, consumed, reset and deleted. Each consumer lives for one operation, so each of its polls
//! also shows where the group stood.

use super::{reads, topics, writes};
use crate::workload::{
    Run,
    model::{GROUPS, Model, Name, Prediction, TopicKey},
    payload::Payload,
};
use skidway::{Commit, Consumer, ConsumerConfig, Records, ResetTo, Topic};
use std::{ops::Range, time::Duration};

/// One group's place in one partition.
#[derive(Clone, Copy)]
struct Bookmark {
    group: Name,
    topic: TopicKey,
    partition: u32,
}

impl Bookmark {
    fn any(run: &mut Run) -> Option<(Self, Topic)> {
        let (key, topic) = topics::any(run).filter(|(key, _)| topics::exists(run, *key))?;
        let (group, partition) = (GROUPS[run.rng.usize(..GROUPS.len())], run.rng.u32(..topic.partitions()));
        Some((Self { group, topic: key, partition }, topic))
    }

    /// Where its partition starts. Retention may have ordered a change that the model does not know, so that is
    /// waited for.
    fn start(self, run: &mut Run, topic: &Topic) -> Option<u64> {
        let expected = &run.model().topics[self.topic.name];
        if !expected.may_expire {
            return Some(expected.starts[self.partition as usize]);
        }
        run.expect_success(topic.describe()).map(|info| info.partitions[self.partition as usize].offsets.start)
    }

    fn get(self, model: &Model) -> Option<u64> {
        model.topics[self.topic.name].offsets.get(&(self.group, self.partition)).copied()
    }

    fn set(self, model: &mut Model, offset: u64) -> Prediction<()> {
        model.topic(self.topic).map(|topic| _ = topic.offsets.insert((self.group, self.partition), offset))
    }
}

pub(super) struct Polled {
    pub records: Records,
    consumer: Consumer,
    bookmark: Bookmark,
    /// The consumer's position before and after.
    passed: Range<u64>,
}

impl Polled {
    pub fn consume(&self, model: &mut Model) -> Prediction<()> {
        if self.records.is_empty() { Ok(()) } else { self.bookmark.set(model, self.passed.end) }
    }
}

/// Joins a group and polls once, which must give the committed records that follow the group's offset.
pub(super) fn poll(run: &mut Run) -> Option<Polled> {
    let (bookmark, topic) = Bookmark::any(run)?;
    let start = bookmark.start(run, &topic)?;
    let from = bookmark.get(run.model()).unwrap_or(start);
    let config = ConsumerConfig::default().max_records(run.rng.usize(1..=3));
    let polled = run.log().consumer(bookmark.group, &[], config).and_then(|mut consumer| {
        consumer.assign(&[(&topic, bookmark.partition)])?;
        Ok((consumer.poll(Duration::ZERO)?, consumer.position(&topic, bookmark.partition)?, consumer))
    });
    let is_overtaken = |_: &mut Model| if from < start { Err("OffsetOutOfRange") } else { Ok(()) };
    let ((records, position, consumer), ()) = run.judge(polled, is_overtaken)?;
    // Taking a partition waits until the offset that it starts from is published, and with it all before.
    run.acknowledge();

    let (passed, view) = (from..position, reads::scan(run, bookmark.topic, &topic, bookmark.partition)?);
    let expected: Vec<_> = view.committed.into_iter().filter(|(offset, _)| passed.contains(offset)).collect();
    assert_eq!(Vec::from_iter(records.iter().map(|record| (record.offset(), Payload::of(record)))), expected);
    let end = view.stable.max(passed.start);
    assert!(position == end || position < end && !records.is_empty(), "it passed {passed:?}, and the end is {end}");
    Some(Polled { records, consumer, bookmark, passed })
}

pub fn commit(run: &mut Run) {
    let Some(Polled { mut consumer, bookmark, passed, .. }) = poll(run) else { return };
    let store = |model: &mut Model| if passed.is_empty() { Ok(()) } else { bookmark.set(model, passed.end) };
    if let Some((pending, ())) = run.judge(consumer.send_commit(Commit::Polled), store) {
        writes::keep(run, pending, (), |()| ());
        writes::perhaps_wait(run);
    }
}

/// In a batch, with a record.
pub fn consume(run: &mut Run) {
    let Some(polled) = poll(run) else { return };
    let Some((key, topic)) = topics::any(run) else { return };
    let (append, mut batch) = (writes::any_append(run, key, &topic, 2), run.log().write_batch());
    batch.append(&topic, writes::record_for(&append)).expect("the record is within the limits");
    batch.consume(&polled.records).expect("they are the group's next");
    let judged = run.judge(batch.send(), |model| polled.consume(model).and_then(|()| model.append(&[append], None)));
    if let Some((pending, expected)) = judged {
        writes::keep(run, pending, expected, |receipt| receipt.positions);
        writes::perhaps_wait(run);
    }
}

pub fn reset(run: &mut Run) {
    let Some((bookmark, topic)) = Bookmark::any(run) else { return };
    let Some(start) = bookmark.start(run, &topic) else { return };
    let end = run.model().topics[bookmark.topic.name].partitions[bookmark.partition as usize].len() as u64;
    let (from, wanted) = (bookmark.get(run.model()), run.rng.u64(..=end + 1));
    let reset = run.log().reset_group(bookmark.group, &topic, Some(bookmark.partition), ResetTo::Offset(wanted));
    if let Some((changes, ())) = run.judge(reset, |model| bookmark.set(model, wanted.clamp(start, end))) {
        assert_eq!((changes[0].from, changes[0].to), (from, wanted.clamp(start, end)));
        run.acknowledge();
    }
}

pub fn delete(run: &mut Run) {
    let group = GROUPS[run.rng.usize(..GROUPS.len())];
    if run.judge(run.log().delete_group(group), |model| model.delete_group(group)).is_some() {
        run.acknowledge();
    }
}
