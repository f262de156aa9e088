//! Cancelling delayed records.

use crate::support::*;
use skidway::{DelayedId, Error, Record};

#[test]
fn cancelling_says_whether_it_was_in_time() {
    let log = SimLog::new();
    let [early, late] = ["early", "late"].map(|value| log.schedule(value, log.time_in(SECOND)));
    assert!(log.cancel_delayed(early).unwrap());
    assert!(!log.cancel_delayed(early).unwrap());
    log.wait(SECOND);
    assert!(!log.cancel_delayed(late).unwrap());
    assert_eq!((values(&log.events), log.pending()), (vec!["late".to_owned()], 0));
}

#[test]
fn an_id_that_was_never_committed_cancels_nothing() {
    let mut log = SimLog::new();
    assert!(!log.cancel_delayed(DelayedId::from_bytes([7; 16])).unwrap());
    let due = log.time_in(HOUR);
    let dropped = log.write_batch().append_at(&log.events, Record::new("dropped"), due).unwrap();
    log.cut_power();
    log.schedule("kept", due);
    assert!(!log.cancel_delayed(dropped).unwrap());
    assert_eq!(log.pending(), 1);
}

#[test]
fn a_stored_id_cancels_after_restarts_wherever_its_record_has_moved() {
    let mut log = SimLog::new();
    let dues = log.scattered(3000);
    let ids: Vec<_> = log.schedule_numbers(dues.iter().copied()).iter().map(DelayedId::to_string).collect();
    for round in 0..3 {
        log.cut_power();
        for index in (0..3000).filter(|index| index % 5 <= round) {
            assert_eq!(log.cancel_delayed(ids[index].parse().unwrap()).unwrap(), index % 5 == round, "{index}");
            log.sim.step(&log);
        }
        assert_eq!(log.pending(), 3000 - 600 * (round as u64 + 1));
    }
    log.wait(2 * HOUR);
    assert!(values(&log.events) == in_due_order(&dues, |index| index % 5 > 2));
    assert_eq!(log.pending(), 0);
}

#[test]
fn cancelled_records_give_their_space_back_long_before_they_are_due() {
    let log = SimLog::new();
    let ids = log.schedule_numbers(log.scattered(2000).into_iter().map(|due| due + YEAR));
    assert!(log.hidden_bytes() > 200_000);
    ids[1..].iter().for_each(|&id| assert!(log.cancel_delayed(id).unwrap()));
    log.wait(SECOND);
    assert!(log.hidden_bytes() < 70_000, "{}", log.hidden_bytes());
    log.wait(2 * YEAR);
    assert_eq!(values(&log.events), [number(0)]);
}

#[test]
fn text_that_is_not_an_id_is_refused() {
    for text in ["", "12", "000000000000000g-0000000000000000", "+000000000000000-0000000000000000"] {
        assert_fails!(text.parse::<DelayedId>(), Error::InvalidName { .. });
    }
}
