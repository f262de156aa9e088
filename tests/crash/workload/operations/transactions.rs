//! Transactions, and every way in which they end.

use super::{
    groups::{self, Polled},
    producers, topics, writes,
};
use crate::workload::{
    Run,
    model::{Holder, Model, Outcome, Prediction, TopicKey},
    run::AGES,
};
use skidway::Transaction;
use std::time::Duration;

/// Far more than all the other waits of a run together.
const SHORT_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Begun {
    transaction: Transaction,
    facts: Facts,
}

struct Facts {
    id: u64,
    holder: Option<Holder>,
    topics: Vec<TopicKey>,
    /// Its refusal once it is no longer open, unless that is for being fenced.
    ended_as: Option<&'static str>,
}

impl Facts {
    fn check_alive(&self, model: &Model) -> Prediction<()> {
        if model.transactions.contains_key(&self.id) { Ok(()) } else { Err(self.ended_as.unwrap_or("Fenced")) }
    }
}

/// Begins one, and appends to it.
pub fn begin(run: &mut Run) {
    let (producer, is_short_lived) = (producers::any(run).filter(|_| run.rng.bool()), run.rng.bool());
    let holder = producer.as_ref().map(|(holder, _)| *holder);
    let timeout = if is_short_lived { SHORT_TIMEOUT } else { AGES };
    let begun = match producer {
        Some((_, producer)) => producer.begin_with_timeout(timeout),
        None => run.log().begin_with_timeout(timeout),
    };
    let check_holder = |model: &mut Model| holder.map_or(Ok(()), |holder| model.producer(holder).map(drop));
    let Some((transaction, ())) = run.judge(begun, check_holder) else { return };
    let id = transaction.id();
    run.assume(|model| model.begin(id, holder, is_short_lived));
    append_to(run, Begun { transaction, facts: Facts { id, holder, topics: Vec::new(), ended_as: None } });
}

pub fn append(run: &mut Run) {
    if let Some(begun) = take_any(run) {
        append_to(run, begun);
    }
}

fn append_to(run: &mut Run, mut begun: Begun) {
    let Some((key, topic)) = topics::any(run) else { return discard(run, begun) };
    let count = run.rng.u32(1..=3);
    let appends: Vec<_> = (0..count).map(|_| writes::any_append(run, key, &topic, count)).collect();
    let appended = begun.transaction.append_all(&topic, appends.iter().map(writes::record_for));
    let judged = run.judge(appended, |model| {
        model.topic(key)?;
        begun.facts.check_alive(model)?;
        model.append(&appends, Some(begun.facts.id))
    });
    let Some((positions, expected)) = judged else { return discard(run, begun) };
    assert_eq!(positions, expected);
    begun.facts.topics.push(key);
    run.handles.transactions.push(begun);
}

pub fn commit(run: &mut Run) {
    commit_with(run, None);
}

pub fn consume_and_commit(run: &mut Run) {
    if let Some(polled) = groups::poll(run) {
        commit_with(run, Some(polled));
    }
}

fn commit_with(run: &mut Run, polled: Option<Polled>) {
    let Some(Begun { mut transaction, facts }) = take_any(run) else { return };
    polled.iter().for_each(|polled| transaction.consume(&polled.records).expect("they are the group's next"));
    let progress = producers::any_progress(run, facts.holder);
    progress.sequence.inspect(|&sequence| _ = transaction.sequence(sequence));
    progress.cursor.iter().for_each(|cursor| _ = transaction.cursor(cursor));
    let judged = run.judge(transaction.send_commit(), |model| {
        facts.topics.iter().try_for_each(|&topic| model.topic(topic).map(drop))?;
        facts.check_alive(model)?;
        let is_new = model.advance(facts.holder, &progress)?;
        model.end_transaction(facts.id, if is_new { Outcome::Commit } else { Outcome::Abort });
        polled.iter().filter(|_| is_new).try_for_each(|polled| polled.consume(model))?;
        Ok(!is_new)
    });
    let Some((pending, is_repeat)) = judged else { return assume_aborted(run, facts.id) };
    if is_repeat {
        confirm_aborts(run);
    }
    if !run.must_reopen {
        writes::keep(run, pending, is_repeat, |receipt| receipt.already_written);
        writes::perhaps_wait(run);
    }
}

pub fn abort(run: &mut Run) {
    let Some(Begun { transaction, facts }) = take_any(run) else { return };
    let aborted = transaction.abort();
    let is_acknowledged = run.expect_success(aborted).is_some();
    assume_aborted(run, facts.id);
    if is_acknowledged {
        run.acknowledge();
    }
}

pub fn drop_one(run: &mut Run) {
    if let Some(begun) = take_any(run) {
        discard(run, begun);
    }
}

pub fn abort_by_id(run: &mut Run) {
    let Some(mut begun) = take_any(run) else { return };
    let id = begun.facts.id;
    let is_open = run.model().transactions.contains_key(&id);
    let aborted = run.log().abort_transaction(id);
    if run.judge(aborted, |_| if is_open { Ok(()) } else { Err("UnknownTransaction") }).is_none() {
        return discard(run, begun);
    }
    run.assume(|model| model.end_transaction(id, Outcome::Abort));
    run.acknowledge();
    begun.facts.ended_as = Some("TransactionAborted");
    run.handles.transactions.push(begun);
}

pub fn time_out(run: &mut Run) {
    run.sim.advance(SHORT_TIMEOUT);
    run.sim.run_until_idle(&run.log());
    for Begun { facts, .. } in &mut run.handles.transactions {
        if run.history.latest().transactions.get(&facts.id).is_some_and(|open| open.is_short_lived) {
            facts.ended_as = Some("TransactionTimedOut");
        }
    }
    run.assume(|model| model.abort_where(|open| open.is_short_lived));
    confirm_aborts(run);
}

pub fn list(run: &mut Run) {
    if let Some(ids) = open_ids(run) {
        assert!(ids.iter().eq(run.model().transactions.keys()), "the open transactions are {ids:?}");
        run.acknowledge();
    }
}

/// An abort that meets a fault is put off without a word, and the model cannot know until when.
pub(super) fn confirm_aborts(run: &mut Run) {
    if run.is_troubled() {
        run.must_reopen |= !open_ids(run).is_some_and(|ids| ids.iter().eq(run.model().transactions.keys()));
    }
}

fn open_ids(run: &mut Run) -> Option<Vec<u64>> {
    run.expect_success(run.log().transactions()).map(|open| open.iter().map(|info| info.id).collect())
}

fn take_any(run: &mut Run) -> Option<Begun> {
    run.rng.choice(0..run.handles.transactions.len()).map(|index| run.handles.transactions.swap_remove(index))
}

fn discard(run: &mut Run, begun: Begun) {
    drop(begun.transaction);
    assume_aborted(run, begun.facts.id);
}

fn assume_aborted(run: &mut Run, id: u64) {
    run.assume(|model| model.end_transaction(id, Outcome::Abort));
    confirm_aborts(run);
}
