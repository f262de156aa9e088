//! A bug in the library, stood in for by a call to the disk that panics.

use crate::support::*;
use skidway::{
    Error, Isolation, Log, Record, Topic, TopicConfig,
    sim::{Call, Calls, Fault, Simulation},
};
use std::time::Duration;

/// Three partitions, each with one key written ten times.
fn table(sim: &Simulation) -> (Log, Topic) {
    let log = try_open(sim).unwrap();
    let table = log.create_topic("table", TopicConfig::default().partitions(3).compact(true)).unwrap();
    table.append_all((0..30).map(|number| Record::new(number.to_string()).key("a").partition(number % 3))).unwrap();
    log.checkpoint().unwrap();
    (log, table)
}

#[test]
fn a_panic_in_one_partitions_compaction_is_reported_and_stops_no_other() {
    for (call, file) in [(Call::Read, ".log"), (Call::Open, ".1.new"), (Call::Write, ".1.new"), (Call::Sync, ".1.new")]
    {
        let sim = Simulation::new(1);
        let (log, table) = table(&sim);
        let counts = || [0, 1, 2].map(|partition| values_in(&table, partition, Isolation::ReadCommitted).len());
        sim.inject(Calls::of(call).on(format!("topics/0/1/{:020}{file}", 0)), Fault::Panic);

        assert!(matches!(log.maintain(), Err(Error::Internal { .. })), "{call:?}");
        let [failure] = &log.maintenance_failures().unwrap()[..] else { panic!("one partition failed") };
        assert_eq!((&*failure.topic, failure.partition), ("table", 1));
        assert!(failure.error.to_string().contains("a simulated panic"), "{}", failure.error);
        assert_eq!(counts(), [1, 10, 1], "{call:?}");

        sim.advance(Duration::from_secs(3600));
        sim.run_until_idle(&log);
        assert!(log.maintenance_failures().unwrap().is_empty());
        assert_eq!(counts(), [1, 1, 1], "{call:?}");
    }
}

#[test]
fn a_panic_in_a_sync_of_the_journal_stops_the_log_and_reaches_the_caller_as_an_error() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let acknowledged = append_some(&orders, 3);
    sim.inject(Calls::of(Call::Sync), Fault::Panic);
    assert!(orders.append(record("unknown")).unwrap_err().outcome_unknown());
    assert!(matches!(orders.append(record("refused")), Err(Error::Stopped { .. })));
    assert!(log.close().is_err());
    lose_all_unsynced(&sim);
    assert_eq!(values(&open(&sim).1), acknowledged);
}

#[test]
fn a_panic_in_a_background_checkpoint_stops_the_log_and_loses_nothing() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let acknowledged = append_some(&orders, 3);
    sim.inject(Calls::of(Call::Write).on(".log"), Fault::Panic);
    sim.advance(Duration::from_secs(3600));
    sim.run_until_idle(&log);
    let refusal = orders.append(record("refused")).unwrap_err();
    assert!(matches!(&refusal, Error::Stopped { cause } if matches!(**cause, Error::Internal { .. })), "{refusal:?}");
    assert!(log.close().is_err());
    assert_eq!(values(&open(&sim).1), acknowledged);
}
