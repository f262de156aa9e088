//! Delayed records and prepared writes.

use super::{topics, writes};
use crate::workload::{
    Run,
    later::{DELIVERED, Fate, LaterView, Prepared, RECEIPTS, REMINDERS, reminder},
    model::{Model, Outcome, Prediction},
};
use skidway::{DelayedId, Position, Result, TopicConfig, WriteBatch};
use std::time::{Duration, UNIX_EPOCH};

pub fn schedule(run: &mut Run) {
    let (mut batch, count) = (run.log().write_batch(), run.rng.usize(1..=8));
    let Some(reminders) = add_reminders(run, &mut batch, count, 3_000) else { return };
    let judged = run.judge(batch.send(), |model| {
        model.later.schedule(&reminders);
        Ok(())
    });
    if let Some((pending, ())) = judged {
        writes::keep(run, pending, count, |receipt| receipt.positions.len());
        writes::perhaps_wait(run);
    }
}

fn add_reminders(
    run: &mut Run,
    batch: &mut WriteBatch,
    count: usize,
    most_bytes: usize,
) -> Option<Vec<(u32, DelayedId)>> {
    let topic = run.expect_success(run.log().ensure_topic(REMINDERS, TopicConfig::default().partitions(2)))?;
    let add = |_| {
        let (serial, delay_ms) = (run.next_serial(), [0, 5, 2_000, 100_000, 1 << 32][run.rng.usize(..5)]);
        let due = UNIX_EPOCH + Duration::from_millis(run.sim.wall_clock() as u64 + run.rng.u64(..=delay_ms));
        let added = batch.append_at(&topic, reminder(serial, DELIVERED, run.rng.usize(..most_bytes)), due);
        let id = run.expect_success(added)?;
        batch.append(&topic, reminder(serial, RECEIPTS, 0)).expect("the record is within the limits");
        Some((serial, id))
    };
    (0..count).map(add).collect()
}

pub fn cancel(run: &mut Run) {
    let known: Vec<_> = run.model().later.reminders.iter().map(|(&serial, &state)| (serial, state)).collect();
    let Some((serial, (id, fate))) = run.rng.choice(known) else { return };
    let cancelled = run.log().cancel_delayed(id);
    let was_too_late = matches!(cancelled, Ok(false)) && !run.has_crashed();
    let judged = run.judge(cancelled, |model| {
        if fate == Fate::Scheduled {
            model.later.reminders.insert(serial, (id, if was_too_late { Fate::Delivered } else { Fate::Cancelled }));
        }
        Ok(())
    });
    if let Some((was_in_time, ())) = judged {
        assert!(!was_in_time || fate == Fate::Scheduled, "it was cancelled, and was already {fate:?}");
        run.acknowledge();
    }
}

/// For a calm log: all that is pending arrives, in order.
pub fn deliver_all(run: &mut Run) {
    let read = |run: &Run| LaterView::read(&run.log()).expect("the log is calm");
    let before = read(run);
    run.sim.shift_wall_clock(1 << 40);
    for _ in 0..1_000 {
        if run.log().delayed().expect("the log is calm").pending > 0 {
            run.sim.advance(Duration::from_millis(250));
            run.sim.run_until_idle(&run.log());
        }
    }
    let (after, later) = (read(run), &run.model().later);
    assert!(after.pending == 0 && after.agrees_with(later), "it holds {after:?}\nThe model has {later:?}");
    assert!(after.delivered[before.delivered.len()..].is_sorted_by_key(|(serial, _)| later.reminders[serial].0));
}

pub fn prepare(run: &mut Run) {
    let (mut batch, mut appends) = (run.log().write_batch(), Vec::new());
    for _ in 0..run.rng.u32(..=3) {
        // The check of lookups takes records to be stored in the order of their serial numbers.
        let Some((key, topic)) = topics::any(run).filter(|(key, _)| !key.has_key_index) else { continue };
        appends.push(writes::any_append(run, key, &topic, 3));
        batch.append(&topic, writes::record_for(&appends[appends.len() - 1])).expect("it is within the limits");
    }
    let count = run.rng.usize(..=2);
    let Some(reminders) = add_reminders(run, &mut batch, count, 300) else { return };
    let id = run.next_serial().to_string();
    let judged = run.judge(batch.prepare(&id), |model| {
        appends.iter().try_for_each(|append| model.topic(append.topic).map(drop))?;
        model.later.in_doubt.insert(id, Prepared { appends, reminders });
        Ok(())
    });
    if judged.is_some() {
        run.acknowledge_as_synced();
    }
}

pub fn commit(run: &mut Run) {
    let Some(id) = any_prepared(run) else { return };
    let committed =
        run.log().commit_prepared(&id).map(|receipt| Some(receipt.positions).filter(|_| !receipt.already_written));
    decide(run, &id, Outcome::Commit, committed);
}

pub fn abort(run: &mut Run) {
    let Some(id) = any_prepared(run) else { return };
    let aborted = run.log().abort_prepared(&id).map(|()| None);
    decide(run, &id, Outcome::Abort, aborted);
}

/// Now and then one that was decided.
fn any_prepared(run: &mut Run) -> Option<String> {
    let (may_be_decided, later) = (run.rng.u8(..4) == 0, &run.model().later);
    let ids: Vec<_> = later.in_doubt.keys().chain(later.decided.keys().filter(|_| may_be_decided)).cloned().collect();
    run.rng.choice(ids)
}

fn decide(run: &mut Run, id: &str, outcome: Outcome, result: Result<Option<Vec<Position>>>) {
    if let Some((positions, expected)) = run.judge(result, |model| predict(model, id, outcome)) {
        assert_eq!(positions.is_some(), expected.is_some());
        // The reminders' receipts come last.
        assert!(positions.unwrap_or_default().starts_with(&expected.unwrap_or_default()));
        run.acknowledge();
    }
}

/// Gives the positions of what the decision appends.
fn predict(model: &mut Model, id: &str, outcome: Outcome) -> Prediction<Option<Vec<Position>>> {
    let earlier = model.later.decided.insert(id.to_owned(), outcome).filter(|&earlier| earlier != outcome);
    match (model.later.in_doubt.remove(id), earlier) {
        (Some(write), _) if outcome == Outcome::Commit => {
            model.later.schedule(&write.reminders);
            model.append(&write.appends, None).map(Some)
        }
        (_, Some(Outcome::Commit)) => Err("AlreadyCommitted"),
        (_, Some(Outcome::Abort)) => Err("AlreadyAborted"),
        (_, None) => Ok(None),
    }
}
