//! A worker's queue. Each worker lives for one operation, and each of its steps is one step of the order.

use crate::workload::{
    Run,
    jobs::{DONE, JOBS, Jobs, number_in},
    model::Model,
};
use skidway::{Failure, Job, Order, Record, Retry, Topic, TopicConfig, WorkerConfig};
use std::{cell::Cell, time::Duration};

/// What the handler does with the job that it is given.
#[derive(Clone, Copy)]
enum Fate {
    Succeeds,
    Fails,
    FailsForGood,
}

fn topic(run: &mut Run, name: &str) -> Option<Topic> {
    run.expect_success(run.log().ensure_topic(name, TopicConfig::default().segment_bytes(4096)))
}

pub fn submit(run: &mut Run) {
    let Some(jobs) = topic(run, JOBS) else { return };
    let (first, count) = (run.model().jobs.submitted, run.rng.u64(1..=4));
    let job = |number: u64| Record::new([&number.to_be_bytes()[..], &vec![7; run.rng.usize(..2000)]].concat());
    let appended = jobs.append_all((first..first + count).map(job));
    let submit = |model: &mut Model| {
        model.jobs.submitted += count;
        Ok(())
    };
    if run.judge(appended, submit).is_some() {
        run.acknowledge();
    }
}

pub fn work(run: &mut Run) {
    let Some(jobs) = topic(run, JOBS) else { return };
    let Some(done) = topic(run, DONE) else { return };
    let retry = if run.rng.bool() { Retry::InPlace } else { Retry::Redeliver };
    let config = WorkerConfig::default().order(Order::Partition).retry(retry).max_in_flight(run.rng.usize(1..40));
    let config = config.max_attempts(u32::MAX).backoff(Duration::ZERO, Duration::ZERO);
    let (fate, given) = (Cell::new(Fate::Succeeds), Cell::new(None));
    let handler = |job: &mut Job| {
        given.set(Some((job.offset(), number_in(job.value()))));
        job.append(&done, job.record())?;
        match fate.get() {
            Fate::Succeeds => Ok(()),
            Fate::Fails => Err("try again".into()),
            Fate::FailsForGood => Err(Failure::permanent("give up")),
        }
    };
    let Some(mut worker) = run.expect_success(run.log().stepped_worker(JOBS, &[&jobs], config, handler)) else {
        return;
    };
    for _ in 0..run.rng.u8(1..=5) {
        fate.set([Fate::Succeeds, Fate::Succeeds, Fate::Fails, Fate::FailsForGood][run.rng.usize(..4)]);
        let Jobs { submitted, next, ref redeliveries, .. } = run.model().jobs;
        let has_work = next < submitted || !redeliveries.is_empty();
        let stepped = worker.step();
        // What a failed step has handled may have been committed, or may be when the worker is dropped.
        given.take().inspect(|&(offset, number)| {
            assert_eq!(offset, number);
            run.assume(|model| conclude(&mut model.jobs, number, fate.get(), retry));
        });
        let Some(has_run) = run.expect_success(stepped) else {
            run.must_reopen = true;
            return;
        };
        assert_eq!(has_run, has_work);
        if has_run {
            run.acknowledge();
        }
    }
    run.expect_success(worker.shutdown());
}

fn conclude(jobs: &mut Jobs, number: u64, fate: Fate, retry: Retry) {
    let is_next = number == jobs.next && number < jobs.submitted;
    assert!(is_next || jobs.redeliveries.contains(&number), "job {number} is not due in {jobs:?}");
    if let (Fate::Fails, Retry::InPlace) = (fate, retry) {
        return;
    }
    jobs.next += u64::from(is_next);
    jobs.redeliveries.remove(&number);
    match fate {
        Fate::Succeeds => jobs.done.push(number),
        Fate::Fails => _ = jobs.redeliveries.insert(number),
        Fate::FailsForGood => jobs.dead.push(number),
    }
}

/// One at a time, so that it is one write.
pub fn send_back(run: &mut Run) {
    let sent = run.log().send_back_dead_letters(JOBS, 1);
    let judged = run.judge(sent, |model| {
        let oldest = (!model.jobs.dead.is_empty()).then(|| model.jobs.dead.remove(0));
        model.jobs.redeliveries.extend(oldest);
        Ok(u64::from(oldest.is_some()))
    });
    if let Some((sent, expected)) = judged {
        assert_eq!(sent, expected);
        run.acknowledge();
    }
}
