//! A fault at every call of an import and of a backup, on the simulated disk.

use crate::support::*;
use skidway::{
    Config, Error,
    Isolation::ReadUncommitted,
    Log, Record,
    sim::{Calls, Fault, Simulation},
};
use std::path::Path;

fn config() -> Config {
    Config::default().journal_bytes(256 << 10)
}

/// Runs `work` on copies of `base` with the fault at each call in turn, until it has no call left to strike.
fn at_every_call(base: &Simulation, fault: Fault, work: impl Fn(&Log) -> bool, check: impl Fn(&Simulation, bool)) {
    for call in 0.. {
        println!("{fault:?} at call {call}");
        let sim = base.fork(call);
        let log = sim.open("/log", config()).unwrap();
        sim.inject(Calls::any().after(call), fault);
        let succeeded = work(&log);
        sim.clear_faults();
        let has_struck = sim.counters().faults > 0;
        if fault == Fault::Error && call % 2 == 0 {
            let _ = log.close();
        }
        sim.cut_power();
        check(&sim, succeeded);
        if !has_struck {
            return assert!(succeeded && call > 20);
        }
    }
}

#[test]
fn an_interrupted_import_leaves_all_or_nothing() {
    let base = Simulation::new(1);
    for case in ["keyed", "transactions"] {
        for path in segments(&kafka_case(case)) {
            let target = Path::new("/kafka").join(path.strip_prefix(kafka_case(case)).unwrap());
            base.write_file(target, &std::fs::read(path).unwrap()).unwrap();
        }
    }
    let expected = ["keyed", "transactions"].map(|case| json_lines(kafka_case(case).join("expected.jsonl")));
    let check = |sim: &Simulation, succeeded: bool| {
        let topics = sim.open("/log", config()).unwrap().topics().unwrap();
        if topics.is_empty() {
            assert!(!succeeded && sim.files("/log/topics").unwrap().is_empty());
        } else {
            assert!(topics.iter().map(|topic| contents(topic, ReadUncommitted)).eq(expected.iter().cloned()));
        }
    };
    for fault in [Fault::PowerCut, Fault::Error] {
        at_every_call(&base, fault, |log| log.import("/kafka").is_ok(), check);
    }
}

#[test]
fn appends_to_an_imported_topic_survive_a_power_cut_before_any_checkpoint() {
    for seed in 0..8 {
        let sim = Simulation::new(seed);
        let segment = &segments(&kafka_case("plain"))[0];
        sim.write_file("/kafka/t-0/00000000000000000000.log", &std::fs::read(segment).unwrap()).unwrap();
        let log = sim.open("/log", config().buffer_bytes(64 << 10)).unwrap();
        log.import("/kafka").unwrap();
        let topic = log.topic("t").unwrap();
        (0..8).for_each(|_| _ = topic.append(Record::new(vec![7; 10_000])).unwrap());
        let before = contents(&topic, ReadUncommitted);
        sim.cut_power();
        assert!(contents(&sim.open("/log", config()).unwrap().topic("t").unwrap(), ReadUncommitted) == before);
        assert_eq!(sim.verify("/log").unwrap().damage, []);
    }
}

#[test]
fn an_interrupted_backup_is_whole_or_does_not_pass_for_a_log() {
    let base = Simulation::new(2);
    let log = base.open("/log", config()).unwrap();
    let topic = log.create_topic("t", small_segments()).unwrap();
    append(&topic, 0..100);
    log.checkpoint().unwrap();
    append(&topic, 100..110);
    let check = |sim: &Simulation, succeeded: bool| {
        let is_empty = sim.files("/copy").unwrap_or_default().is_empty();
        match sim.open("/copy", config()) {
            Ok(copy) if copy.recovery().created => assert!(is_empty && !succeeded),
            Ok(copy) => assert_eq!(numbers(&copy.topic("t").unwrap()), Vec::from_iter(0..110)),
            Err(error) => assert!(!succeeded && matches!(error, Error::Corrupt { .. }), "{error}"),
        }
        assert_eq!(numbers(&sim.open_read_only("/log").unwrap().topic("t").unwrap()), Vec::from_iter(0..110));
    };
    for fault in [Fault::PowerCut, Fault::Error] {
        at_every_call(&base, fault, |log| log.backup("/copy").is_ok(), check);
    }
}
