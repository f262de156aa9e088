//! A fault at every call of an import, an export and a backup, on the simulated disk.

use crate::support::*;
use skidway::{
    Config, Error,
    Isolation::ReadUncommitted,
    Log, Record, TopicConfig,
    sim::{Call, Calls, Fault, Simulation},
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
            assert!(succeeded && call > 20);
            break;
        }
    }
    at_every_sync(base, fault, work, check);
}

/// The most is at stake just before a sync, so each of those moments gets many endings, and so does success.
fn at_every_sync(base: &Simulation, fault: Fault, work: impl Fn(&Log) -> bool, check: impl Fn(&Simulation, bool)) {
    for sync in 0.. {
        println!("{fault:?} at sync {sync}");
        let sim = base.fork(sync);
        let log = sim.open("/log", config()).unwrap();
        sim.inject(Calls::of(Call::Sync).after(sync), if fault == Fault::PowerCut { Fault::Kill } else { fault });
        let succeeded = work(&log);
        sim.clear_faults();
        if fault == Fault::Error {
            let _ = log.close();
        }
        power_cuts(&sim, sync).for_each(|cut| check(&cut, succeeded));
        if sim.counters().faults == 0 {
            return;
        }
    }
}

fn power_cuts(sim: &Simulation, seed: u64) -> impl Iterator<Item = Simulation> {
    (0..12).map(move |ending| sim.fork(seed * 100 + ending)).inspect(Simulation::cut_power)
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

/// It has a hundred records in segments, and ten more in the journal.
fn killed_log() -> Simulation {
    let sim = Simulation::new(2);
    let log = sim.open("/log", config()).unwrap();
    let topic = log.create_topic("t", small_segments()).unwrap();
    append(&topic, 0..100);
    log.checkpoint().unwrap();
    append(&topic, 100..110);
    sim.kill();
    sim
}

fn check_backup(sim: &Simulation, succeeded: bool) {
    let is_empty = sim.files("/copies/1").unwrap_or_default().is_empty();
    match sim.open("/copies/1", config()) {
        Ok(copy) if copy.recovery().created => assert!(is_empty && !succeeded),
        Ok(copy) => assert_eq!(numbers(&copy.topic("t").unwrap()), Vec::from_iter(0..110)),
        Err(error) => assert!(!succeeded && matches!(error, Error::Corrupt { .. }), "{error}"),
    }
    assert_eq!(numbers(&sim.open_read_only("/log").unwrap().topic("t").unwrap()), Vec::from_iter(0..110));
}

#[test]
fn an_interrupted_backup_is_whole_or_does_not_pass_for_a_log() {
    for fault in [Fault::PowerCut, Fault::Error] {
        at_every_call(&killed_log(), fault, |log| log.backup("/copies/1").is_ok(), check_backup);
    }
}

#[test]
fn a_failed_backup_that_is_interrupted_as_it_clears_up_does_not_pass_for_a_log() {
    for removal in 0..10 {
        let sim = killed_log();
        let log = sim.open("/log", config()).unwrap();
        sim.inject(Calls::of(Call::Sync).on("/copies/1/checkpoint.1"), Fault::Error);
        sim.inject(Calls::of(Call::Remove).after(removal), Fault::Kill);
        assert!(log.backup("/copies/1").is_err());
        power_cuts(&sim, removal).for_each(|cut| check_backup(&cut, false));
    }
}

#[test]
fn a_copy_is_durable_even_if_an_attempt_that_failed_made_the_directories_above_it() {
    let copies: [fn(&Log, &str) -> bool; 2] =
        [|log, path| log.backup(path).is_ok(), |log, path| log.topic("t").unwrap().export(path).is_ok()];
    for copy in copies {
        let sim = killed_log();
        let log = sim.open("/log", config()).unwrap();
        sim.inject(Calls::of(Call::CreateDirectory).on("/copies/1").after(1), Fault::Error);
        assert!(!copy(&log, "/copies/1") && copy(&log, "/copies/1"));
        sim.cut_power_keeping(|| false);
        assert!(!sim.files("/copies/1").unwrap().is_empty());
    }
}

#[test]
fn an_interrupted_export_is_whole_or_is_named_as_unfinished() {
    let (base, export) = (killed_log(), |log: &Log| log.topic("t").unwrap().export("/kafka/data").is_ok());
    let exported = |sim: &Simulation| {
        let paths = sim.files("/kafka/data/t-0").ok()?;
        Some(Vec::from_iter(paths.into_iter().map(|path| (sim.read_file(&path).unwrap(), path))))
    };
    let undisturbed = base.fork(1);
    assert!(export(&undisturbed.open("/log", config()).unwrap()));
    let whole = exported(&undisturbed);
    at_every_call(&base, Fault::PowerCut, export, |sim, succeeded| {
        assert!(exported(sim) == whole || exported(sim).is_none() && !succeeded);
    });
}

#[test]
fn copies_of_many_partitions_are_durable_after_few_syncs() {
    const PARTITIONS: u32 = 300;
    let sim = Simulation::new(3);
    let log = sim.open("/log", config()).unwrap();
    let topic = log.create_topic("t", TopicConfig::default().partitions(PARTITIONS)).unwrap();
    topic.append_all((0..PARTITIONS).map(|partition| Record::new(partition.to_string()).partition(partition))).unwrap();
    log.checkpoint().unwrap();
    let expected = contents(&topic, ReadUncommitted);
    let holds_all = |sim: &Simulation, path| {
        contents(&sim.open(path, config()).unwrap().topic("t").unwrap(), ReadUncommitted) == expected
    };
    let then_cut_power = |sim: &Simulation, path, copy: fn(&Log) -> bool| {
        let sim = sim.fork(1);
        let (log, before) = (sim.open(path, config()).unwrap(), sim.counters().syncs);
        assert!(copy(&log) && sim.counters().syncs - before < 100);
        sim.cut_power_keeping(|| false);
        sim
    };
    log.close().unwrap();

    assert!(holds_all(&then_cut_power(&sim, "/log", |log| log.backup("/copy").is_ok()), "/copy"));
    let exported = then_cut_power(&sim, "/log", |log| log.topic("t").unwrap().export("/kafka").is_ok());
    assert!(holds_all(&then_cut_power(&exported, "/other", |log| log.import("/kafka").is_ok()), "/other"));
}
