//! What readers see of a transaction, and the ways in which it ends.

use crate::support::{DURABILITIES, PATIENCE, Task, TestLog, assert_fails, drain, read, texts, values};
use skidway::{Config, Error, Isolation, Record, Start, Topic, Transaction};
use std::{mem, thread, time::Duration};

fn holding(mut txn: Transaction, topic: &Topic, value: &str) -> Transaction {
    txn.append(topic, Record::new(value).partition(0)).unwrap();
    txn
}

#[test]
fn an_open_transaction_holds_back_committed_readers_and_says_so() {
    let log = TestLog::new();
    let orders = log.create("orders", 2);
    orders.append(Record::new("before").partition(0)).unwrap();
    let idle = log.begin().unwrap();
    let txn = holding(log.producer("importer").unwrap().begin_with_timeout(2 * PATIENCE).unwrap(), &orders, "inside");
    orders.append(Record::new("behind").partition(0)).unwrap();

    assert_eq!((values(&orders), orders.get(0, 2).unwrap()), (vec!["before".into()], None));
    assert_eq!(texts(read(&orders, 0, Start::Earliest, Isolation::ReadUncommitted)), ["before", "inside", "behind"]);
    let held = || orders.describe().unwrap().partitions.iter().map(|at| (at.held_back, at.held_by)).collect::<Vec<_>>();
    assert_eq!(held(), [(2, Some(txn.id())), (0, None)]);
    let listed = log.transactions().unwrap();
    assert_eq!(listed.iter().map(|open| open.id).collect::<Vec<_>>(), [idle.id(), txn.id()]);
    assert_eq!((listed[1].producer.as_deref(), listed[1].timeout), (Some("importer"), 2 * PATIENCE));
    assert_eq!(listed[1].partitions, [("orders".to_owned(), 0)]);
    assert!(listed[0].age >= listed[1].age);

    let mut latest = orders.reader(0, Start::Latest).unwrap();
    let mut latest_dirty = orders.reader(0, Start::Latest).unwrap().isolation(Isolation::ReadUncommitted);
    txn.send_commit().unwrap().wait().unwrap();
    assert_eq!(texts(drain(&mut latest)), ["inside", "behind"]);
    assert!(drain(&mut latest_dirty).is_empty());
    assert_eq!(held(), [(0, None); 2]);
}

#[test]
fn ending_a_transaction_wakes_the_readers_that_it_held_back() {
    for durability in DURABILITIES {
        let (log, task) = (TestLog::with(Config::default().durability(durability)), Task::new());
        let orders = log.create("orders", 1);
        let mut reader = orders.reader(0, Start::Earliest).unwrap();
        for commits in [true, false] {
            let txn = holding(log.begin().unwrap(), &orders, "inside");
            orders.append(Record::new("behind")).unwrap();
            let mut polling = Box::pin(reader.poll_async());
            assert!(task.poll(&mut polling).is_pending());
            if commits { txn.commit().map(drop) } else { txn.abort() }.unwrap();
            assert_eq!(task.resume(&mut polling).unwrap().len(), 1 + usize::from(commits));
        }
    }
}

#[test]
fn the_position_passes_aborted_records_and_markers() {
    let mut log = TestLog::new();
    let orders = log.create("orders", 1);
    holding(log.begin().unwrap(), &orders, "kept").commit().unwrap();
    holding(log.begin().unwrap(), &orders, "aborted").abort().unwrap();
    log.check_everywhere("orders", |orders| {
        let mut reader = orders.reader(0, Start::Earliest).unwrap();
        assert_eq!((texts(drain(&mut reader)), reader.position()), (vec!["kept".into()], 4));
    });
}

#[test]
fn a_drop_or_a_panic_aborts() {
    let log = TestLog::new();
    let orders = log.create("orders", 1);
    drop(holding(log.begin().unwrap(), &orders, "dropped"));
    let txn = holding(log.begin().unwrap(), &orders, "panicked");
    assert!(thread::spawn(move || panic!("this panic, with {txn:?} open, is part of the test")).join().is_err());
    orders.append(Record::new("after")).unwrap();
    assert_eq!(values(&orders), ["after"]);
    assert!(log.transactions().unwrap().is_empty());
}

#[test]
fn a_timeout_aborts_without_the_owners_help() {
    let log = TestLog::new();
    let orders = log.create("orders", 1);
    let _lasting = log.begin().unwrap();
    let begin = |ms| {
        let mut txn = log.begin_with_timeout(Duration::from_millis(ms)).unwrap();
        txn.append(&orders, Record::new("late")).is_ok().then_some(txn)
    };
    // On a busy machine a short timeout may pass before the first append.
    let mut txn = [50, 500, 5000].into_iter().find_map(begin).unwrap();
    orders.append(Record::new("behind")).unwrap();
    let records = orders.reader(0, Start::Earliest).unwrap().poll(PATIENCE / 2).unwrap();
    assert_eq!(records.iter().map(|record| record.value()).collect::<Vec<_>>(), [Some(&b"behind"[..])]);
    assert_fails!(txn.append(&orders, Record::new("later")), Error::TransactionTimedOut { .. });
    assert_fails!(txn.commit(), Error::TransactionTimedOut { .. });
}

#[test]
fn a_timeout_of_zero_or_over_the_maximum_is_refused() {
    let log = TestLog::new();
    assert_fails!(log.begin_with_timeout(Duration::ZERO), Error::InvalidSetting { .. });
    let message = assert_fails!(log.begin_with_timeout(Duration::from_secs(901)), Error::InvalidSetting { .. });
    assert!(message.contains("max_transaction_timeout"), "{message}");
}

#[test]
fn a_transaction_can_be_aborted_by_its_id_even_if_leaked() {
    let log = TestLog::new();
    let orders = log.create("orders", 1);
    let (mut owned, empty) = (holding(log.begin().unwrap(), &orders, "owned"), log.begin().unwrap());
    mem::forget(holding(log.begin().unwrap(), &orders, "leaked"));
    orders.append(Record::new("behind")).unwrap();
    log.transactions().unwrap().iter().for_each(|open| log.abort_transaction(open.id).unwrap());

    assert_eq!(values(&orders), ["behind"]);
    assert_fails!(log.abort_transaction(owned.id()), Error::UnknownTransaction { .. });
    assert_fails!(owned.append(&orders, Record::new("")), Error::TransactionAborted { .. });
    assert_fails!(owned.commit(), Error::TransactionAborted { .. });
    assert_fails!(empty.commit(), Error::TransactionAborted { .. });
    log.close().unwrap();
}

#[test]
fn misuse_has_its_own_error_and_commits_no_part() {
    let (log, other) = (TestLog::new(), TestLog::new());
    let (orders, doomed, foreign) = (log.create("orders", 1), log.create("doomed", 1), other.create("orders", 1));
    let begin = || holding(log.begin().unwrap(), &orders, "part");

    let mut txn = begin();
    assert_fails!(txn.append(&foreign, Record::new("")), Error::ForeignTopic { .. });
    assert_fails!(txn.append(&orders, Record::new("")), Error::Spoiled { .. });
    assert_fails!(txn.commit(), Error::Spoiled { cause } if matches!(**cause, Error::ForeignTopic { .. }));

    let (written, mut unwritten) = (holding(begin(), &doomed, "part"), begin());
    log.delete_topic("doomed").unwrap();
    assert_fails!(written.commit(), Error::TopicDeleted { .. });
    assert_fails!(unwritten.append(&doomed, Record::new("")), Error::TopicDeleted { .. });
    assert_fails!(unwritten.commit(), Error::Spoiled { .. });

    let mut txn = begin();
    txn.sequence(1);
    assert_fails!(txn.commit(), Error::NeedsProducer);

    orders.append(Record::new("after")).unwrap();
    assert_eq!(values(&orders), ["after"]);
}

#[test]
fn closing_aborts_any_number_of_open_transactions() {
    let mut log = TestLog::new();
    let orders = log.create("orders", 1);
    let _open: Vec<_> = (0..1000).map(|_| holding(log.begin().unwrap(), &orders, "open")).collect();
    orders.append(Record::new("behind")).unwrap();
    log.reopen();
    assert!(log.recovery().clean && log.transactions().unwrap().is_empty());
    log.check_everywhere("orders", |orders| assert_eq!(values(orders), ["behind"]));
}
