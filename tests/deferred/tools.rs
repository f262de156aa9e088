//! The hidden topics, as lists, second processes, backups and repairs see them.

use crate::support::*;
use skidway::{Error, Record, TopicConfig};
use std::time::SystemTime;

/// With 500 delayed records and a prepared write.
fn busy() -> (SimLog, Vec<SystemTime>) {
    let log = SimLog::with(cramped().max_partitions(2));
    let dues = log.scattered(500);
    log.schedule_numbers(dues.iter().copied());
    log.prepare("payment", &["paid"]).unwrap();
    (log, dues)
}

#[test]
fn hidden_topics_have_no_name_that_a_user_can_see_or_use() {
    let (log, _) = busy();
    assert_eq!(log.topics().unwrap().len(), 1);
    let (metrics, verified) = (log.metrics().unwrap(), log.sim.verify(DIRECTORY).unwrap());
    assert_eq!((metrics.partitions.len(), metrics.writer.unwrap().records), (1, 0));
    assert_eq!((verified.topics, verified.records, verified.is_intact()), (1, 0, true));
    for name in ["#delayed", "#prepared"] {
        assert_fails!(log.topic(name), Error::UnknownTopic { .. });
        assert_fails!(log.delete_topic(name), Error::UnknownTopic { .. });
        assert_fails!(log.ensure_topic(name, TopicConfig::default()), Error::InvalidName { .. });
    }
    log.create_topic("takes-the-last-partition", TopicConfig::default()).unwrap();
}

#[test]
fn a_read_only_log_follows_what_is_pending_and_changes_none_of_it() {
    let (log, _) = busy();
    let view = log.sim.open_read_only(DIRECTORY).unwrap();
    let seen = || (view.delayed().unwrap().pending, view.prepared().unwrap().len());
    assert_eq!(seen(), (500, 1));
    let id = log.schedule("one more", log.time_in(YEAR));
    assert_fails!(view.cancel_delayed(id), Error::ReadOnly { .. });
    assert_fails!(view.commit_prepared("payment"), Error::ReadOnly { .. });
    assert_fails!(view.write_batch().prepare("other"), Error::ReadOnly { .. });
    assert_fails!(view.topic("events").unwrap().append_after(Record::new("x"), HOUR), Error::ReadOnly { .. });
    log.sim.advance(2 * HOUR);
    log.sim.run_until_idle(&view);
    assert_eq!(seen(), (501, 1));

    log.wait(SECOND);
    log.abort_prepared("payment").and_then(|()| log.checkpoint()).unwrap();
    assert_eq!(seen(), (1, 0));
}

#[test]
fn a_backup_goes_on_from_where_the_log_was() {
    let (log, dues) = busy();
    log.wait(HOUR * 3 / 2);
    assert_eq!(log.backup("/backup").unwrap().topics, 1);
    let copy = log.sim.open("/backup", cramped()).unwrap();
    for _ in 0..100 {
        log.sim.advance(HOUR);
        log.sim.run_until_idle(&copy);
    }
    copy.commit_prepared("payment").unwrap();
    let expected = [in_due_order(&dues, |_| true), vec!["paid".to_owned()]].concat();
    assert!(values(&copy.topic("events").unwrap()) == expected);
}

#[test]
fn damage_is_reported_and_after_a_repair_the_rest_is_delivered() {
    let (log, dues) = busy();
    log.close().unwrap();
    let segments =
        || log.sim.files(DIRECTORY).unwrap().into_iter().filter(|path| path.extension() == Some("log".as_ref()));
    for text in [number(3), "paid".to_owned()] {
        let find = |path| {
            let bytes = log.sim.read_file(&path).unwrap();
            bytes.windows(text.len()).position(|window| window == text.as_bytes()).map(|at| (path, bytes, at))
        };
        for (path, mut bytes, at) in segments().filter_map(find) {
            bytes[at] ^= 1;
            log.sim.write_file(path, &bytes).unwrap();
        }
    }
    let damaged = SimLog::on(log.sim.clone(), cramped());
    damaged.wait(2 * HOUR);
    assert!(matches!(damaged.delayed().unwrap().stalled_by, Some(Error::Corrupt { .. })));
    assert_fails!(damaged.commit_prepared("payment"), Error::Corrupt { .. });
    damaged.close().unwrap();

    let losses = log.sim.repair(DIRECTORY).unwrap().losses;
    assert!(["#delayed", "#prepared"].iter().all(|name| losses.iter().any(|loss| loss.topic == *name)));
    let repaired = SimLog::on(log.sim.clone(), cramped());
    repaired.wait(SECOND);
    let delivered = values(&repaired.events);
    assert!(delivered.len() > 400 && !delivered.contains(&number(3)), "{}", delivered.len());
    assert!(delivered == in_due_order(&dues, |index| delivered.contains(&number(index))));
    assert_eq!(repaired.pending(), 0);
    assert_fails!(repaired.commit_prepared("payment"), Error::Corrupt { detail, .. } if detail.contains("lost"));
    repaired.abort_prepared("payment").unwrap();
}
