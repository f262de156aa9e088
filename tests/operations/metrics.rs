use crate::support::*;
use skidway::{
    Config, Record, ResetTo, TopicConfig,
    sim::{Call, Calls, Fault, Simulation},
};
use std::time::Duration;

#[test]
fn metrics_count_writes_syncs_transactions_errors_and_lag() {
    let sim = Simulation::new(5);
    let log = sim.open("/log", Config::default()).unwrap();
    let topic = log.create_topic("t", TopicConfig::default()).unwrap();
    let before = log.metrics().unwrap().writer.unwrap();
    (0..6).for_each(|_| drop(topic.send(Record::new("1")).unwrap()));
    log.sync().unwrap();
    let shared = log.metrics().unwrap().writer.unwrap().writes_per_sync.since(&before.writes_per_sync);
    assert_eq!((shared.count(), shared.quantile(0.5), shared.mean()), (1, Some(6), Some(6.0)));

    let mut batch = log.write_batch();
    batch.expect_end(&topic, 0, 99);
    batch.commit().unwrap_err();
    let [mut committed, mut open] = [(); 2].map(|()| log.begin().unwrap());
    committed.append(&topic, Record::new("2")).unwrap();
    sim.advance(Duration::from_secs(3));
    committed.commit().unwrap();
    open.append(&topic, Record::new("3")).unwrap();
    log.reset_group("a \"b\" \\c", &topic, None, ResetTo::Offset(2)).unwrap();

    let metrics = log.metrics().unwrap();
    let writer = metrics.writer.as_ref().unwrap();
    assert_eq!((writer.records, writer.write_errors, writer.transactions_committed), (8, 1, 1));
    assert_eq!(writer.transaction_micros.sum() / 1000, 3000);
    assert!(writer.buffer_bytes > 0 && writer.journal_bytes > 0 && metrics.disk_bytes >= writer.journal_bytes);
    assert_eq!((metrics.open_transactions, metrics.partitions[0].held_back()), (1, 1));
    let text = metrics.to_prometheus();
    for line in [
        r#"skidway_group_lag{group="a \"b\" \\c",topic="t",partition="0"} 6"#,
        r#"skidway_transaction_seconds_bucket{le="2.097152"} 0"#,
        r#"skidway_transaction_seconds_bucket{le="4.194304"} 1"#,
        "skidway_transaction_seconds_count 1",
    ] {
        assert!(text.lines().any(|found| found == line), "{line} is not in {text}");
    }
}

#[test]
fn failures_are_counted_and_reach_a_second_process() {
    let sim = Simulation::new(6);
    let log = sim.open("/log", Config::default()).unwrap();
    let topic = log.create_topic("t", TopicConfig::default()).unwrap();
    append(&topic, 0..3);
    sim.inject(Calls::of(Call::Write).on(".log"), Fault::Error);
    log.checkpoint().unwrap_err();
    sim.inject(Calls::of(Call::Sync), Fault::Error);
    topic.append(Record::new("3")).unwrap_err();
    sim.run_until_idle(&log);
    for log in [&log, &sim.open_read_only("/log").unwrap()] {
        let writer = log.metrics().unwrap().writer.unwrap();
        assert!(writer.background_failures == 1 && writer.failure.unwrap().contains("stopped"));
    }
}
