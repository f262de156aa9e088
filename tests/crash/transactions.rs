//! Every transaction ends, alone and whole, and committed readers never see one that did not commit.

use crate::support::*;
use skidway::{
    Error, Isolation, Log, Topic, Transaction,
    sim::{Call, Calls, Simulation},
};
use std::{mem, panic, thread, time::Duration};

/// A transaction that holds back a plain record behind it.
fn holding_back(log: &Log, orders: &Topic) -> Transaction {
    let mut transaction = log.begin().unwrap();
    transaction.append(orders, record("doomed")).unwrap();
    orders.append(record("behind")).unwrap();
    assert!(values(orders).is_empty());
    transaction
}

#[test]
fn a_panic_in_its_owner_aborts_a_transaction() {
    let (log, orders) = open(&Simulation::new(1));
    let transaction = holding_back(&log, &orders);
    let owner = move || {
        let _owned = transaction;
        panic::resume_unwind(Box::new("the owner's bug"))
    };
    assert!(panic::catch_unwind(panic::AssertUnwindSafe(owner)).is_err());
    assert_eq!(values(&orders), ["behind"]);
}

#[test]
fn a_leaked_transaction_times_out_by_the_monotonic_clock_alone() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    mem::forget(holding_back(&log, &orders));
    sim.shift_wall_clock(86_400_000);
    sim.advance(Duration::from_secs(59));
    sim.run_until_idle(&log);
    assert_eq!(log.transactions().unwrap()[0].age.as_secs(), 59);

    sim.shift_wall_clock(-2 * 86_400_000);
    for _timeout_then_linger in 0..2 {
        sim.advance(Duration::from_secs(1));
        sim.run_until_idle(&log);
    }
    assert_eq!(values(&orders), ["behind"]);
}

#[test]
fn an_open_transaction_is_listed_and_can_be_aborted_by_its_id() {
    let (log, orders) = open(&Simulation::new(1));
    let transaction = holding_back(&log, &orders);
    let listed = log.transactions().unwrap().remove(0);
    assert_eq!((listed.id, listed.partitions), (transaction.id(), vec![("orders".to_owned(), 0)]));
    assert_eq!(orders.describe().unwrap().partitions[0].held_by, Some(listed.id));

    log.abort_transaction(listed.id).unwrap();
    assert!(matches!(transaction.commit(), Err(Error::TransactionAborted { .. })));
    assert_eq!(values(&orders), ["behind"]);
}

#[test]
fn recovery_aborts_a_transaction_that_spans_checkpoints_and_outgrew_the_journal() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let mut transaction = holding_back(&log, &orders);
    (0..100).for_each(|_| _ = transaction.append(&orders, record("x".repeat(10_000))).unwrap());
    log.sync().unwrap();
    sim.cut_power();

    let (log, orders) = open(&sim);
    assert_eq!(log.recovery().transactions_aborted, 1);
    assert_eq!(values(&orders), ["behind"]);
    assert_eq!(values_in(&orders, 0, Isolation::ReadUncommitted).len(), 102);
}

#[test]
fn a_commit_that_is_delayed_until_the_next_transaction_has_begun_leaves_that_one_untouched() {
    let sim = Simulation::with_threads(1);
    let (log, orders) = open(&sim);
    let producer = log.producer("importer").unwrap();
    let write_to_both = |value: &str| {
        let mut transaction = producer.begin().unwrap();
        transaction.append_all(&orders, [0, 1].map(|partition| record(value).partition(partition))).unwrap();
        transaction
    };
    let committed = |orders: &Topic| [0, 1].map(|partition| values_in(orders, partition, Isolation::ReadCommitted));

    let stall = sim.pause(Calls::of(Call::Sync));
    let first = write_to_both("first").send_commit().unwrap();
    assert!(stall.wait_until_reached(PATIENCE));
    let _next = write_to_both("next");
    assert!(committed(&orders).iter().all(Vec::is_empty));

    drop(stall);
    first.wait().unwrap();
    log.sync().unwrap();
    assert_eq!(committed(&orders), [["first"], ["first"]]);
    sim.cut_power();
    assert_eq!(committed(&open(&sim).1), [["first"], ["first"]]);
}

#[test]
fn a_committed_reader_gets_nothing_of_a_transaction_at_any_call_of_its_append_and_abort() {
    for call in 0..16 {
        let sim = Simulation::with_threads(1);
        let (log, orders) = open(&sim);
        thread::scope(|scope| {
            // The reader below must not be held up too, so only one kind of call is.
            let stall = sim.pause(Calls::of([Call::Write, Call::Sync][call % 2]).after(call as u64 / 2));
            scope.spawn(|| {
                let mut transaction = log.begin().unwrap();
                transaction.append(&orders, record("doomed")).unwrap();
                log.sync().unwrap();
                log.checkpoint().unwrap();
                transaction.abort().unwrap();
                log.checkpoint().unwrap();
            });
            assert!(stall.wait_until_reached(PATIENCE));
            assert!(values(&orders).is_empty() && orders.get(0, 0).unwrap().is_none());
        });
        assert!(values(&orders).is_empty());
        assert_eq!(orders.offsets(0).unwrap().stable, 2);
    }
}
