//! Appends and batches, waited for at once, later or never.

use super::{producers, topics};
use crate::workload::{
    Run,
    history::Place,
    model::{Append, TopicKey},
    payload::Payload,
};
use skidway::{Pending, Record, Result, Topic};
use std::fmt::Debug;

/// Under the limit on a write, and more than a slot of the journal.
const LARGEST_WRITE_BYTES: u32 = 28_000;

/// A write that was sent and not yet waited for.
pub(super) struct Unresolved {
    place: Place,
    wait: Box<dyn FnOnce() -> Result<CheckAnswer>>,
}

/// Kept apart from the wait, because an answer that comes after a crash does not count.
type CheckAnswer = Box<dyn FnOnce()>;

pub fn append(run: &mut Run) {
    let Some((key, topic)) = topics::any(run) else { return };
    let append = any_append(run, key, &topic, 1);
    append_one(run, &topic, append);
}

pub fn append_large(run: &mut Run) {
    let Some((key, topic)) = topics::any(run) else { return };
    let mut append = any_append(run, key, &topic, 1);
    append.payload.filler_bytes = run.rng.u32(LARGEST_WRITE_BYTES / 2..LARGEST_WRITE_BYTES);
    append_one(run, &topic, append);
}

fn append_one(run: &mut Run, topic: &Topic, append: Append) {
    if let Some((position, expected)) =
        run.judge(topic.append(record_for(&append)), |model| model.append(&[append], None))
    {
        assert_eq!(position, expected[0]);
        run.acknowledge();
    }
}

pub fn send(run: &mut Run) {
    let Some((key, topic)) = topics::any(run) else { return };
    let append = any_append(run, key, &topic, 1);
    if let Some((pending, expected)) = run.judge(topic.send(record_for(&append)), |model| model.append(&[append], None))
    {
        keep(run, pending, expected[0], |position| position);
    }
}

pub fn send_all(run: &mut Run) {
    let Some((key, topic)) = topics::any(run) else { return };
    let count = run.rng.u32(1..=6);
    let appends: Vec<_> = (0..count).map(|_| any_append(run, key, &topic, count)).collect();
    let sent = topic.send_all(appends.iter().map(record_for));
    if let Some((pending, expected)) = run.judge(sent, |model| model.append(&appends, None)) {
        keep(run, pending, expected, |positions| positions);
        perhaps_wait(run);
    }
}

/// Across topics, perhaps from a producer, and perhaps on a condition that may not hold.
pub fn batch(run: &mut Run) {
    let producer = producers::any(run).filter(|_| run.rng.bool());
    let holder = producer.as_ref().map(|(holder, _)| *holder);
    let mut batch = producer.map_or_else(|| run.log().write_batch(), |(_, producer)| producer.write_batch());
    let progress = producers::any_progress(run, holder);
    progress.sequence.inspect(|&sequence| _ = batch.sequence(sequence));
    progress.cursor.iter().for_each(|cursor| _ = batch.cursor(cursor));

    let (count, mut appends, mut conditions) = (run.rng.u32(1..=4), Vec::new(), Vec::new());
    for _ in 0..count {
        let Some((key, topic)) = topics::any(run) else { return };
        let append = any_append(run, key, &topic, count);
        batch.append(&topic, record_for(&append)).expect("the record is within the limits");
        appends.push(append);
        if topics::exists(run, key) && run.rng.u8(..4) == 0 {
            let end = run.model().topics[key.name].partitions[append.partition as usize].len();
            let expected = end.saturating_sub((run.rng.u8(..3) == 0).into());
            batch.expect_end(&topic, append.partition, expected as u64);
            conditions.push(expected == end);
        }
    }
    let judged = run.judge(batch.send(), |model| {
        appends.iter().try_for_each(|append| model.topic(append.topic).map(drop))?;
        if !model.advance(holder, &progress)? {
            Ok((Vec::new(), true))
        } else if conditions.contains(&false) {
            Err("Conflict")
        } else {
            Ok((model.append(&appends, None)?, false))
        }
    });
    if let Some((pending, expected)) = judged {
        keep(run, pending, expected, |receipt| (receipt.positions, receipt.already_written));
        perhaps_wait(run);
    }
}

/// Waits for any one write that was sent.
pub fn wait(run: &mut Run) {
    if let Some(index) = run.rng.choice(0..run.handles.unresolved.len()) {
        resolve(run, index);
    }
}

pub(super) fn perhaps_wait(run: &mut Run) {
    if run.rng.bool() {
        resolve(run, run.handles.unresolved.len() - 1);
    }
}

fn resolve(run: &mut Run, index: usize) {
    let Unresolved { place, wait } = run.handles.unresolved.swap_remove(index);
    if let Some(check_answer) = run.expect_success(wait()) {
        check_answer();
        run.acknowledge_to(place);
    }
}

/// Keeps the latest write, whose answer must be `expected` once it is waited for.
pub(super) fn keep<T: 'static, A: Debug + PartialEq + 'static>(
    run: &mut Run,
    pending: Pending<T>,
    expected: A,
    answer_in: fn(T) -> A,
) {
    let place = run.history.end();
    if pending.is_durable() {
        run.acknowledge_to(place);
    }
    let wait = move || pending.wait().map(|answer| Box::new(move || assert_eq!(answer_in(answer), expected)) as _);
    run.handles.unresolved.push(Unresolved { place, wait: Box::new(wait) });
}

/// One of `count` records that go in the same write.
pub(super) fn any_append(run: &mut Run, key: TopicKey, topic: &Topic, count: u32) -> Append {
    let most_bytes = match run.rng.u8(..20) {
        0 => LARGEST_WRITE_BYTES / count,
        1..=4 => 3_000,
        _ => 150,
    };
    let payload = Payload { serial: run.next_serial(), filler_bytes: run.rng.u32(..most_bytes) };
    let remembers_ids = topics::exists(run, key) && run.model().topics[key.name].settings.dedup_window > 0;
    let id = (remembers_ids && run.rng.u8(..3) == 0).then(|| run.rng.u8(..6));
    let partition =
        if key.has_key_index { topic.partition_for(payload.key()) } else { run.rng.u32(..topic.partitions()) };
    Append { topic: key, partition, payload, id }
}

pub(super) fn record_for(append: &Append) -> Record<'static> {
    let record = append.payload.record().partition(append.partition);
    append.id.into_iter().fold(record, |record, id| record.id(vec![id]))
}
