//! Disk space, the cap and a full disk.

use crate::support::*;
use skidway::{Config, Error, Record, TopicConfig, WhenFull};
use std::time::Duration;

fn capped(when_full: WhenFull) -> SimLog {
    SimLog::with(Config::default().max_bytes(16 << 20, when_full))
}

#[test]
fn space_comes_back_after_delivery_although_some_records_are_due_in_a_year() {
    let log = SimLog::with(Config::default().journal_bytes(4 << 20).buffer_bytes(4 << 20));
    let dues = log.scattered(60_000).into_iter().enumerate();
    log.schedule_numbers(dues.map(|(index, due)| if index % 1000 == 0 { due + YEAR } else { due }));
    assert!(log.hidden_bytes() > 6 << 20);
    log.wait(2 * HOUR);
    assert_eq!(log.pending(), 60);
    assert!(log.hidden_bytes() < 1 << 20, "{}", log.hidden_bytes());
}

#[test]
fn one_write_in_doubt_does_not_keep_the_space_of_those_after_it() {
    let mut log = SimLog::new();
    log.prepare("straggler", &["kept"]).unwrap();
    let value = "x".repeat(20_000);
    for id in 0..400 {
        log.prepare(&id.to_string(), &[&value]).and_then(|()| log.abort_prepared(&id.to_string())).unwrap();
    }
    assert!(log.hidden_bytes() < 2 << 20, "{}", log.hidden_bytes());
    log.cut_power();
    assert_eq!(log.in_doubt(), ["straggler"]);
    log.commit_prepared("straggler").unwrap();
    assert_eq!(values(&log.events), ["kept"]);
}

#[test]
fn dropping_the_oldest_never_drops_what_is_pending() {
    let log = capped(WhenFull::DropOldest);
    let other = log.create_topic("other", TopicConfig::default()).unwrap();
    let dues = log.scattered(8000);
    log.schedule_numbers(dues.iter().copied());
    log.prepare("payment", &["paid"]).and_then(|()| log.checkpoint()).unwrap();
    (0..300).for_each(|_| _ = other.append(Record::new(vec![0; 100_000])).unwrap());
    assert!(other.offsets(0).unwrap().start > 0);
    log.wait(2 * HOUR);
    log.commit_prepared("payment").unwrap();
    assert!(values(&log.events) == [in_due_order(&dues, |_| true), vec!["paid".to_owned()]].concat());
}

#[test]
fn a_log_that_is_full_of_delayed_records_still_delivers_them() {
    let (log, mut rng) = (capped(WhenFull::Refuse), fastrand::Rng::with_seed(3));
    log.prepare("payment", &["paid"]).unwrap();
    let mut schedule = || log.events.append_after(Record::new(vec![b'x'; 20_000]), HOUR + rng.u32(..100) * SECOND);
    let mut scheduled = 0;
    let refusal = loop {
        match schedule().or_else(|_| log.checkpoint().and_then(|()| schedule())) {
            Ok(_) => scheduled += 1,
            Err(refusal) => break refusal,
        }
        log.wait(Duration::ZERO);
    };
    assert!(matches!(refusal, Error::LogFull { .. }) && scheduled > 300, "{refusal} after {scheduled}");
    log.commit_prepared("payment").unwrap();
    log.sim.advance(2 * HOUR);
    for _ in 0..100 {
        log.wait(SECOND);
        assert!(log.sim.used_bytes() <= 16 << 20);
        log.events.delete_before(0, log.events.offsets(0).unwrap().end).unwrap();
    }
    assert_eq!((log.pending(), log.events.offsets(0).unwrap().end), (0, scheduled + 1));
}

#[test]
fn a_full_disk_delays_delivery_and_commits_and_allows_the_ways_out() {
    let log = SimLog::new();
    let [cancelled, _] = ["cancelled", "delivered"].map(|value| log.schedule(value, log.time_in(HOUR)));
    ["aborted", "committed"].into_iter().for_each(|id| log.prepare(id, &[id]).unwrap());
    log.sim.set_capacity(Some(log.sim.used_bytes() + (100 << 10)));
    log.checkpoint().unwrap();

    assert_fails!(log.events.append_after(Record::new("refused"), HOUR), Error::DiskFull { .. });
    assert_fails!(log.prepare("refused", &["refused"]), Error::DiskFull { .. });
    assert_fails!(log.commit_prepared("committed"), Error::DiskFull { .. });
    assert!(log.cancel_delayed(cancelled).unwrap());
    log.abort_prepared("aborted").unwrap();
    log.wait(HOUR);
    assert!(matches!(log.delayed().unwrap().stalled_by, Some(Error::DiskFull { .. })));

    log.sim.set_capacity(None);
    log.wait(SECOND);
    log.commit_prepared("committed").unwrap();
    assert_eq!(values(&log.events), ["delivered", "committed"]);
    assert!(log.delayed().unwrap().stalled_by.is_none());
}

#[test]
fn any_record_can_be_cancelled_on_a_full_disk_however_far_sorting_has_come() {
    let mut log = SimLog::new();
    let dues = log.scattered(600);
    let mut ids = log.schedule_numbers(dues[..300].iter().copied());
    ids.extend((300..600).map(|index| log.schedule(number(index), dues[index])));
    log.checkpoint().unwrap();
    log.sim.set_capacity(Some(log.sim.used_bytes() + (100 << 10)));
    log.checkpoint().unwrap();
    for is_first_time in [true, false] {
        ids.iter().step_by(20).for_each(|&id| assert_eq!(log.cancel_delayed(id).unwrap(), is_first_time));
    }
    log.sim.set_capacity(None);
    log.cut_power();
    assert_eq!(log.pending(), 570);
    log.wait(2 * HOUR);
    assert!(values(&log.events) == in_due_order(&dues, |index| index % 20 != 0));
}

#[test]
fn a_log_with_nothing_pending_does_no_work() {
    let mut log = SimLog::with(cramped().check_back(|_| unreachable!()));
    log.schedule("delivered", log.time_in(SECOND));
    log.prepare("payment", &["paid"]).and_then(|()| log.commit_prepared("payment")).unwrap();
    for _ in 0..2 {
        (0..6).for_each(|_| log.wait(HOUR));
        log.sim.advance(YEAR);
        assert!(!log.sim.step(&log));
        log.reopen();
    }
}
