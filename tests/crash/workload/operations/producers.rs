//! Taking and removing producers' names.

use super::transactions;
use crate::workload::{
    Run,
    model::{Holder, Name, Progress},
};
use skidway::Producer;

const NAMES: [Name; 2] = ["importer", "relay"];

pub fn take(run: &mut Run) {
    let name = NAMES[run.rng.usize(..NAMES.len())];
    let taken = run.judge(run.log().producer(name), |model| {
        model.fence(name);
        let stored = model.producers.entry(name).or_default();
        stored.epoch += 1;
        Ok(stored.epoch)
    });
    let Some((producer, least_epoch)) = taken else { return };
    let holder = Holder { name, epoch: producer.epoch() };
    assert!(holder.epoch >= least_epoch, "an epoch was given twice");
    run.history.latest_mut().producers.entry(name).and_modify(|stored| stored.epoch = holder.epoch);
    run.acknowledge();
    run.handles.producers.push((holder, producer));
    transactions::confirm_aborts(run);
}

pub fn remove(run: &mut Run) {
    let name = NAMES[run.rng.usize(..NAMES.len())];
    let removed = run.judge(run.log().remove_producer(name), |model| {
        model.fence(name);
        model.producers.remove(name).ok_or("UnknownProducer")
    });
    if removed.is_some() {
        run.acknowledge();
        transactions::confirm_aborts(run);
    }
}

pub fn ask_for_progress(run: &mut Run) {
    let Some((holder, producer)) = any(run) else { return };
    let asked = producer.last_sequence().and_then(|sequence| Ok(Progress { sequence, cursor: producer.cursor()? }));
    if let Some((progress, expected)) = run.judge(asked, |model| Ok(model.producer(holder)?.progress.clone())) {
        assert_eq!(progress, expected);
        run.acknowledge();
    }
}

/// One of the latest, which may have been fenced.
pub(super) fn any(run: &mut Run) -> Option<(Holder, Producer)> {
    run.rng.choice(run.handles.producers.iter().rev().take(2)).cloned()
}

/// Mostly the next sequence number, and otherwise a repeat, a gap or none.
pub(super) fn any_progress(run: &mut Run, holder: Option<Holder>) -> Progress {
    let Some(holder) = holder else { return Progress::default() };
    let last = run.model().producers.get(holder.name).and_then(|stored| stored.progress.sequence).unwrap_or(10);
    let sequence = run.rng.choice([1, 1, 1, 1, 0, 2]).map(|step| last + step).filter(|_| run.rng.u8(..8) > 0);
    Progress { sequence, cursor: run.rng.bool().then(|| run.next_serial().to_be_bytes().to_vec()) }
}
