//! Asking the application about writes that are in doubt.

use crate::support::*;
use skidway::{
    Decision, Durability, Error, Record, Start,
    sim::{Call, Calls, Fault, Simulation},
};
use std::sync::{Arc, Mutex, mpsc};

/// A log whose check-back goes by the id, with the list of its questions.
fn asking() -> (SimLog, impl Fn() -> Vec<String>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let questions = asked.clone();
    let config = cramped().check_back_after(10 * SECOND).check_back(move |id| {
        questions.lock().unwrap().push(id.to_owned());
        match id {
            "panics" => panic!("the database is down"),
            "yes" => Decision::Commit,
            "no" => Decision::Abort,
            _ => Decision::Unknown,
        }
    });
    (SimLog::with(config), move || std::mem::take(&mut *asked.lock().unwrap()))
}

#[test]
fn it_is_asked_after_the_timeout_and_again_until_it_knows() {
    let (log, asked) = asking();
    ["panics", "yes", "no", "unsure", "in time"].into_iter().for_each(|id| log.prepare(id, &[id]).unwrap());
    log.wait(9 * SECOND);
    log.commit_prepared("in time").unwrap();
    assert!(asked().is_empty());
    log.wait(SECOND);
    assert_eq!(asked(), ["panics", "yes", "no", "unsure"]);
    assert_eq!(values(&log.events), ["in time", "yes"]);
    log.wait(9 * SECOND);
    assert!(asked().is_empty());
    log.wait(SECOND);
    assert_eq!(asked(), ["panics", "unsure"]);
    assert_eq!(log.in_doubt(), ["panics", "unsure"]);
}

#[test]
fn it_is_asked_at_once_on_reopen() {
    let (mut log, asked) = asking();
    ["yes", "no"].into_iter().for_each(|id| log.prepare(id, &[id]).unwrap());
    log.cut_power();
    log.prepare("new", &[]).unwrap();
    log.wait(SECOND);
    assert_eq!(asked(), ["yes", "no"]);
    assert_eq!((values(&log.events), log.in_doubt()), (vec!["yes".to_owned()], vec!["new".to_owned()]));
}

#[test]
fn one_that_hangs_holds_up_nothing_and_its_late_answer_is_not_taken_for_a_newer_write() {
    let ((ask, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    let answers = Mutex::new(answers);
    let config = cramped().check_back_after(HOUR).check_back(move |_| {
        let _ = ask.send(());
        answers.lock().unwrap().recv_timeout(PATIENCE).unwrap_or(Decision::Unknown)
    });
    let log = SimLog::on(Simulation::with_threads(1), config);
    ["payment", "other"].into_iter().for_each(|id| log.prepare(id, &["first"]).unwrap());
    log.sim.advance(2 * HOUR);
    asked.recv_timeout(PATIENCE).unwrap();

    log.events.append_after(Record::new("delayed"), SECOND / 1000).unwrap();
    assert_eq!(log.events.reader(0, Start::Earliest).unwrap().poll(PATIENCE).unwrap().len(), 1);
    log.abort_prepared("payment").and_then(|()| log.prepare("payment", &["second"])).unwrap();
    answer.send(Decision::Commit).unwrap();
    asked.recv_timeout(PATIENCE).unwrap();
    drop(answer);
    assert_eq!(log.in_doubt(), ["other", "payment"]);
    assert_eq!(values(&log.events), ["delayed"]);
}

#[test]
fn what_it_decides_survives_a_power_cut_even_in_a_buffered_log() {
    let (log, asked) = asking();
    log.close().unwrap();
    let mut log = SimLog::on(log.sim.clone(), log.config.durability(Durability::Buffered).sync_interval(HOUR));
    log.prepare("yes", &["paid"]).unwrap();
    log.wait(10 * SECOND);
    assert_eq!(asked(), ["yes"]);
    log.cut_power();
    assert_eq!((values(&log.events), log.in_doubt()), (vec!["paid".to_owned()], vec![]));
}

#[test]
fn nobody_hears_of_its_decision_before_that_is_synced() {
    let ways_to_hear: [fn(&SimLog) -> bool; 3] = [
        |log| log.in_doubt().is_empty(),
        |log| matches!(log.abort_prepared("yes"), Err(Error::AlreadyCommitted { .. })),
        |log| matches!(log.prepare("yes", &[]), Err(Error::AlreadyCommitted { .. })),
    ];
    for is_decided in ways_to_hear {
        let config = cramped().durability(Durability::Buffered).sync_interval(HOUR);
        let log = SimLog::with(config.clone().check_back_after(SECOND).check_back(|_| Decision::Commit));
        log.prepare("yes", &["paid"]).unwrap();
        log.wait(SECOND / 2);
        log.sim.inject(Calls::of(Call::Sync).on("journal"), Fault::Kill);
        log.sim.advance(SECOND);
        log.sim.run_until_idle(&log);

        let mut log = SimLog::on(log.sim.clone(), config);
        assert!(is_decided(&log));
        log.cut_power();
        assert!(log.in_doubt().is_empty());
    }
}
