//! A partition changing hands while its owner commits.

use crate::support::{FOR_EVER, explore, fresh, record};
use shuttle::thread;
use skidway::{Consumer, ConsumerConfig, Durability::Synced, Error, Log, Rebalancing, Records, Result};
use std::time::Duration;

fn consume(log: &Log, records: &Records) -> Result<()> {
    let mut batch = log.write_batch();
    batch.consume(records)?;
    batch.commit().map(drop)
}

fn first_offset(consumer: &mut Consumer) -> u64 {
    consumer.poll(FOR_EVER).unwrap().iter().next().unwrap().offset()
}

/// The next owner must start after the first record if that was committed, and at it if not.
fn check_follows(former_commit: Result<()>, next_start: u64) {
    assert!(
        matches!((&former_commit, next_start), (Ok(()), 1) | (Err(Error::NotOwner { .. }), 0)),
        "{former_commit:?}"
    );
}

#[test]
fn a_batch_that_races_its_consumer_leaving_is_seen_by_the_next_owner_or_refused() {
    explore(|| {
        let (log, orders) = fresh(Synced);
        orders.append_all([record(0), record(0)]).unwrap();
        let join = || log.consumer("billing", &[&orders], ConsumerConfig::default().max_records(1)).unwrap();
        let mut former = join();
        let (records, mut next) = (former.poll(FOR_EVER).unwrap(), join());
        thread::scope(|scope| {
            let commit = scope.spawn(|| consume(&log, &records));
            scope.spawn(|| drop(former));
            let start = first_offset(&mut next);
            check_follows(commit.join().unwrap(), start);
        });
    });
}

#[test]
fn a_commit_that_races_its_timeout_is_seen_by_the_next_owner_or_refused() {
    explore(|| {
        let (log, orders) = fresh(Synced);
        orders.append_all([record(0), record(0)]).unwrap();
        let config = ConsumerConfig::default().max_records(1);
        // Short enough for the scheduler to let it run out at any step.
        let hasty = config.clone().max_poll_interval(Duration::from_millis(5));
        let mut former = log.consumer("billing", &[&orders], hasty).unwrap();
        assert_eq!(first_offset(&mut former), 0);
        let mut next = log.consumer("billing", &[&orders], config).unwrap();
        thread::scope(|scope| {
            let start = scope.spawn(|| first_offset(&mut next));
            check_follows(former.commit(), start.join().unwrap());
        });
    });
}

/// Members join, consume and leave at once. Whoever commits the last record interrupts the rest.
fn check_each_record_is_consumed_once(rebalancing: Rebalancing) {
    let (log, orders) = fresh(Synced);
    orders.append_all([0, 0, 1, 1].map(record)).unwrap();
    let config = ConsumerConfig::default().max_records(1).rebalancing(rebalancing);
    let join = || log.consumer("billing", &[&orders], config.clone()).unwrap();
    let stayers = [join(), join()];
    let interrupters = stayers.each_ref().map(Consumer::interrupter);
    let consumed = std::sync::Mutex::new(Vec::new());
    let handle = |records: Records| {
        if !records.is_empty() {
            // A member lets go only in its own poll, so nothing can refuse this.
            consume(&log, &records).unwrap();
            consumed.lock().unwrap().extend(records.iter().map(|record| (record.partition(), record.offset())));
        }
        if consumed.lock().unwrap().len() >= 4 {
            interrupters.iter().for_each(|interrupter| interrupter.interrupt());
        }
    };
    thread::scope(|scope| {
        for mut consumer in stayers {
            scope.spawn(move || {
                loop {
                    match consumer.poll(FOR_EVER) {
                        Err(Error::Interrupted) => break,
                        records => handle(records.unwrap()),
                    }
                }
            });
        }
        let mut visitor = log.consumer("billing", &[&orders], config.clone().name("a visitor")).unwrap();
        handle(visitor.poll(Duration::ZERO).unwrap());
    });
    let mut consumed = consumed.into_inner().unwrap();
    consumed.sort();
    assert_eq!(consumed, [(0, 0), (0, 1), (1, 0), (1, 1)]);
}

#[test]
fn cooperative_rebalances_give_each_record_to_one_member() {
    explore(|| check_each_record_is_consumed_once(Rebalancing::Cooperative));
}

#[test]
fn eager_rebalances_give_each_record_to_one_member() {
    explore(|| check_each_record_is_consumed_once(Rebalancing::Eager));
}
