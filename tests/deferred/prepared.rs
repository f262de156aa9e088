//! Preparing, committing and aborting.

use crate::support::*;
use skidway::{ConsumerConfig, Durability, Error, Record, TopicConfig, WriteBatch};

#[test]
fn a_prepared_write_is_invisible_holds_nobody_back_and_survives_restarts() {
    let mut log = SimLog::new();
    let audit = log.create_topic("audit", TopicConfig::default()).unwrap();
    let mut batch = log.producer("till").unwrap().write_batch();
    batch.append_after(&log.events, Record::new("remind"), HOUR).unwrap();
    batch.append(&log.events, Record::new("paid")).unwrap();
    batch.append(&audit, Record::new("noted")).unwrap();
    batch.prepare("payment-9").unwrap();
    log.events.append(Record::new("passes")).unwrap();
    log.cut_power();
    log.wait(2 * HOUR);
    log.reopen();
    assert_eq!((values(&log.events), log.pending()), (vec!["passes".to_owned()], 0));

    let [write] = log.prepared().unwrap().try_into().unwrap();
    assert_eq!(
        (&*write.id, write.producer.as_deref(), write.records, write.delayed),
        ("payment-9", Some("till"), 2, 1)
    );
    assert!(write.topics == ["audit", "events"] && write.age >= 2 * HOUR);
    log.producer("till").unwrap();
    let receipt = log.commit_prepared("payment-9").unwrap();
    assert_eq!(receipt.positions.iter().map(|at| at.offset).collect::<Vec<_>>(), [1, 0]);
    log.wait(SECOND);
    assert_eq!(values(&log.events), ["passes", "paid", "remind"]);
    assert_eq!((values(&log.topic("audit").unwrap()).len(), log.in_doubt().len()), (1, 0));
}

#[test]
fn a_prepare_and_its_decision_survive_a_power_cut_even_in_a_buffered_log() {
    let mut log = SimLog::with(cramped().durability(Durability::Buffered));
    log.prepare("payment", &["paid"]).unwrap();
    log.cut_power();
    assert_eq!(log.in_doubt(), ["payment"]);
    log.commit_prepared("payment").unwrap();
    log.cut_power();
    assert!(log.in_doubt().is_empty());
}

#[test]
fn a_batch_that_moving_its_keys_would_make_too_large_is_refused() {
    let log = SimLog::new();
    let mut batch = log.write_batch();
    (0..3000).for_each(|_| batch.append(&log.events, Record::new("v").key("k")).unwrap());
    assert_fails!(batch.prepare("payment"), Error::WriteTooLarge { .. });
}

#[test]
fn repeats_succeed_and_contradictions_fail_across_restarts() {
    let mut log = SimLog::new();
    assert_fails!(log.commit_prepared("yes"), Error::UnknownPrepared { .. });
    ["yes", "no", "open"].into_iter().for_each(|id| log.prepare(id, &[id]).unwrap());
    assert!(!log.commit_prepared("yes").unwrap().already_written);
    log.abort_prepared("no").unwrap();
    for _ in 0..2 {
        assert!(log.commit_prepared("yes").unwrap().already_written);
        log.abort_prepared("no").unwrap();
        assert_fails!(log.abort_prepared("yes"), Error::AlreadyCommitted { .. });
        assert_fails!(log.commit_prepared("no"), Error::AlreadyAborted { .. });
        assert_fails!(log.prepare("yes", &["again"]), Error::AlreadyCommitted { .. });
        assert_fails!(log.prepare("open", &["again"]), Error::AlreadyPrepared { .. });
        assert_fails!(log.abort_prepared("other"), Error::UnknownPrepared { .. });
        log.cut_power();
    }
    log.prepare("no", &["second try"]).unwrap();
    ["no", "open"].into_iter().for_each(|id| _ = log.commit_prepared(id).unwrap());
    assert_eq!(values(&log.events), ["yes", "second try", "open"]);
}

#[test]
fn the_last_ten_thousand_decisions_are_remembered_and_no_write_in_doubt_is_forgotten() {
    let mut log = SimLog::with(skidway::Config::default());
    log.prepare("open", &[]).unwrap();
    for id in (0..20).map(|id| id.to_string()) {
        log.prepare(&id, &[]).and_then(|()| log.commit_prepared(&id)).unwrap();
    }
    (20..10_010).for_each(|_| log.prepare("retried", &[]).and_then(|()| log.abort_prepared("retried")).unwrap());
    log.reopen();
    assert!(log.commit_prepared("10").unwrap().already_written);
    assert_fails!(log.commit_prepared("9"), Error::UnknownPrepared { .. });
    assert_eq!(log.in_doubt(), ["open"]);
}

#[test]
fn a_crash_leaves_a_write_absent_in_doubt_or_whole() {
    let work = |log: &SimLog| {
        let _ = log.prepare("payment", &["a", "b"]).and_then(|()| log.commit_prepared("payment"));
        let _ = log.checkpoint();
    };
    SimLog::new().crash_at_each_call(work, |log| {
        match (log.in_doubt().len(), values(&log.events).len()) {
            (0, 0) => log.prepare("payment", &["a", "b"]).unwrap(),
            state => assert!(matches!(state, (1, 0) | (0, 2)), "{state:?}"),
        }
        log.commit_prepared("payment").unwrap();
        assert_eq!(values(&log.events), ["a", "b"]);
    });
}

#[test]
fn what_cannot_be_promised_is_refused_at_prepare() {
    let log = SimLog::with(cramped().max_prepared(1));
    let keyed = log.create_topic("keyed", TopicConfig::default().key_index(true)).unwrap();
    log.events.append(Record::new("input")).unwrap();
    let mut consumer = log.consumer("group", &[&log.events], ConsumerConfig::default()).unwrap();
    let (records, producer) = (consumer.poll(SECOND).unwrap(), log.producer("till").unwrap());
    let prepare = |fill: &dyn Fn(&mut WriteBatch)| {
        let mut batch = producer.write_batch();
        fill(&mut batch);
        batch.prepare("payment")
    };
    assert_fails!(prepare(&|batch| _ = batch.expect_end(&log.events, 0, 1)), Error::CannotPrepare { .. });
    assert_fails!(prepare(&|batch| _ = batch.expect_latest(&keyed, "k", None)), Error::CannotPrepare { .. });
    assert_fails!(prepare(&|batch| _ = batch.sequence(1)), Error::CannotPrepare { .. });
    assert_fails!(prepare(&|batch| _ = batch.cursor("here")), Error::CannotPrepare { .. });
    assert_fails!(prepare(&|batch| batch.consume(&records).unwrap()), Error::CannotPrepare { .. });
    assert_eq!(consumer.poll(SECOND).unwrap().len(), 1, "the consumer goes back");
    assert_fails!(prepare(&|batch| _ = batch.append(&keyed, Record::new("x").id("a"))), Error::NoDedupWindow { .. });
    assert_fails!(prepare(&|batch| _ = batch.append(&keyed, Record::new("x").partition(1))), Error::Spoiled { .. });
    let to_deleted = |batch: &mut WriteBatch| {
        batch.append(&keyed, Record::new("x")).and_then(|()| log.delete_topic("keyed")).unwrap();
    };
    assert_fails!(prepare(&to_deleted), Error::TopicDeleted { .. });
    assert_fails!(prepare(&|_| _ = log.producer("till")), Error::Fenced { .. });
    ["", "a\nb"].into_iter().for_each(|id| assert_fails!(log.prepare(id, &[]), Error::InvalidName { .. }));
    assert!(log.in_doubt().is_empty());

    log.prepare("only", &[]).unwrap();
    assert_fails!(log.prepare("second", &[]), Error::LimitReached { setting: "max_prepared", .. });
}

#[test]
fn nothing_that_happens_to_its_topic_stops_the_commit() {
    let mut log = SimLog::new();
    log.events.alter(TopicConfig::default().dedup_window(10)).unwrap();
    let mut batch = log.write_batch();
    batch.append(&log.events, Record::new("x".repeat(5000)).key("k").id("command")).unwrap();
    batch.append(&log.events, Record::new("keyless")).unwrap();
    batch.prepare("payment").unwrap();
    log.config = cramped().max_record_bytes(10).max_write_bytes(1024);
    log.reopen();

    assert_fails!(log.delete_topic("events"), Error::HeldByPrepared { id, .. } if id == "payment");
    log.events.alter(TopicConfig::default().dedup_window(0).compact(true).key_index(true).partitions(7)).unwrap();
    let partitions: Vec<_> = log.commit_prepared("payment").unwrap().positions.iter().map(|at| at.partition).collect();
    assert_eq!(partitions, [log.events.partition_for("k"), 0]);
    log.maintain().unwrap();
    assert!(log.events.latest("k").unwrap().is_some());
    log.delete_topic("events").unwrap();
}

#[test]
fn record_ids_count_at_the_commit() {
    let log = SimLog::new();
    log.events.alter(TopicConfig::default().dedup_window(10)).unwrap();
    let mut batch = log.write_batch();
    ["a", "b"].into_iter().for_each(|id| batch.append(&log.events, Record::new("prepared").id(id)).unwrap());
    batch.prepare("payment").unwrap();
    let first = log.events.append(Record::new("first").id("b")).unwrap();
    assert_eq!(log.commit_prepared("payment").unwrap().positions[1], first);
    assert_eq!(values(&log.events), ["first", "prepared"]);
}

#[test]
fn a_delayed_record_can_be_cancelled_once_its_write_is_committed() {
    let log = SimLog::new();
    let mut batch = log.write_batch();
    let first = batch.append_after(&log.events, Record::new("cancelled"), HOUR).unwrap();
    let between = log.schedule("not prepared", log.time_in(HOUR));
    batch.append_after(&log.events, Record::new("kept"), HOUR).unwrap();
    batch.prepare("payment").unwrap();
    assert_fails!(log.cancel_delayed(first), Error::NotYetScheduled { id } if id == "payment");
    assert!(log.cancel_delayed(between).unwrap());
    log.commit_prepared("payment").unwrap();
    assert!(log.cancel_delayed(first).unwrap());
    log.wait(2 * HOUR);
    assert_eq!(values(&log.events), ["kept"]);
}
