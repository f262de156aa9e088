//! What is committed with an offset, and what a refused commit spoils.

use crate::support::*;
use skidway::{Config, ConsumerConfig, Error, Order, Record, Reset, TopicConfig, sim::Simulation};
use std::time::{Duration, SystemTime};

#[test]
fn each_step_commits_one_record_with_what_it_emitted() {
    let shop = Shop::new(1).stocked(0..3, 1);
    let mut worker = shop.stepped(config(), |job| bill(job, &shop.invoices));
    for done in 1..=3 {
        assert!(worker.step().unwrap());
        assert_eq!((shop.offset(0), shop.invoiced()), (done, Vec::from_iter(0..done)));
    }
    assert!(!worker.step().unwrap());
    worker.shutdown().unwrap();
    assert_eq!(shop.describe_group(GROUP).unwrap().partitions[0].metadata, None);
}

#[test]
fn the_good_path_has_no_sync_for_each_record() {
    let shop = Shop::new(4).stocked(0..20_000, 100);
    let before = shop.sim.counters().syncs;
    shop.stepped(config(), |job| bill(job, &shop.invoices)).run_until_idle().unwrap();
    assert!(shop.sim.counters().syncs - before < 30, "{}", shop.sim.counters().syncs - before);
    assert_eq!(sorted(shop.invoiced()), sorted(0..20_000));
}

#[test]
fn what_a_failed_attempt_emitted_is_discarded() {
    let shop = Shop::new(1).stocked(0..2, 1);
    let mut worker = shop.stepped(config(), |job| {
        job.append(&shop.invoices, numbered(number(job) * 10 + u64::from(job.attempt())))?;
        job.append_after(&shop.invoices, numbered(100 + u64::from(job.attempt())), Duration::ZERO)?;
        match job.attempt() {
            1 => Err("declined".into()),
            2 => panic!("a bug"),
            _ => Ok(()),
        }
    });
    worker.drain().unwrap();
    shop.sim.advance(SECOND);
    shop.sim.run_until_idle(&shop);
    assert_eq!(sorted(shop.invoiced()), [3, 13, 103, 103]);
}

#[test]
fn a_delayed_emit_survives_with_its_offset_and_is_not_early() {
    let mut shop = Shop::new(1).stocked(0..1, 1);
    let due = SystemTime::UNIX_EPOCH + Duration::from_millis(shop.sim.wall_clock() as u64) + HOUR;
    shop.stepped(config(), |job| Ok(job.append_at(&shop.invoices, job.record(), due)?)).drain().unwrap();
    shop.sim.cut_power();
    shop.open_again();
    for (wait, expected) in [(HOUR - 10 * SECOND, 0), (20 * SECOND, 1)] {
        shop.sim.advance(wait);
        shop.sim.run_until_idle(&shop);
        assert_eq!((shop.offset(0), shop.invoiced().len()), (1, expected));
    }
}

#[test]
fn with_key_order_emits_wait_for_the_finished_prefix() {
    let shop = Shop::new(1).stocked(0..6, 3);
    let mut seen = Vec::new();
    let mut worker = shop.stepped(config().order(Order::Key), |job| {
        seen.push(number(job));
        if (number(job), job.attempt()) == (1, 1) { Err("declined".into()) } else { bill(job, &shop.invoices) }
    });
    assert!(worker.run_until_idle().unwrap().is_some());
    assert_eq!((shop.offset(0), shop.invoiced()), (1, vec![0]));
    worker.drain().unwrap();
    drop(worker);
    assert_eq!((shop.offset(0), shop.invoiced(), seen), (6, sorted(0..6), vec![0, 1, 2, 3, 5, 1, 4]));
}

/// How many records run while the first is in a backoff.
fn overtakers(shop: &Shop, config: skidway::WorkerConfig, emitted_bytes: usize) -> usize {
    let mut count = 0;
    let mut worker = shop.stepped(config.order(Order::Key).backoff(HOUR, HOUR), |job| {
        if job.offset() == 0 {
            return Err("declined".into());
        }
        count += 1;
        Ok(job.append(&shop.invoices, Record::new(vec![0; emitted_bytes]))?)
    });
    worker.run_until_idle().unwrap();
    drop(worker);
    count
}

#[test]
fn work_in_flight_is_bounded_in_records_and_bytes() {
    let shop = Shop::new(1);
    shop.orders.append_all(vec![Record::new(vec![0; 10_000]); 300]).unwrap();
    assert_eq!(overtakers(&shop, config(), 0), 299);
    assert_eq!(overtakers(&shop, config().max_in_flight(50), 0), 49);
    assert!((50..=100).contains(&overtakers(&shop, config().max_in_flight_bytes(1_000_000), 0)));
    assert_eq!(overtakers(&shop, config().max_in_flight_bytes(1_000_000), 100_000), 10);
    assert_eq!((shop.offset(0), shop.invoices.offsets(0).unwrap().end), (0, 0));
}

#[test]
fn the_least_room_in_flight_still_gets_through() {
    let shop = Shop::new(5).stocked(0..40, 7);
    let tight = config().order(Order::Key).max_in_flight(1).max_in_flight_bytes(1);
    shop.stepped(tight, |job| bill(job, &shop.invoices)).drain().unwrap();
    assert_eq!(sorted(shop.invoiced()), sorted(0..40));
}

#[test]
fn partitions_take_turns_at_the_bytes_in_flight() {
    let shop = Shop::new(16);
    shop.orders.append_all((0..320).map(|number| Record::new(vec![0; 70_000]).partition(number % 16))).unwrap();
    let mut worker = shop.stepped(config().max_in_flight_bytes(300_000), |_| Ok(()));
    (0..48).for_each(|_| assert!(worker.step().unwrap()));
    assert!((0..16).all(|partition| shop.offset(partition) > 0));
}

#[test]
fn a_shutdown_that_abandons_finished_work_says_so() {
    let shop = Shop::new(1).stocked(0..1, 1);
    let payments = shop.create_topic("payments", TopicConfig::default().dedup_window(10)).unwrap();
    let mut transaction = shop.begin().unwrap();
    transaction.append(&payments, numbered(99).id("held")).unwrap();
    let mut worker = shop.stepped(config(), |job| Ok(job.append(&payments, job.record().id("held"))?));
    worker.run_until_idle().unwrap();
    assert!(matches!(worker.shutdown(), Err(Error::IdInFlight { .. })));
    assert_eq!(shop.offset(0), 0);
}

#[test]
fn a_gathered_commit_past_the_write_limit_is_split() {
    let mut shop = Shop::new(3).stocked(0..300, 1);
    shop.close().unwrap();
    shop = Shop::on(shop.sim.clone(), Config::default().max_write_bytes(4096), 3);
    let padded = |job: &skidway::Job| numbered(number(job)).header("padding", vec![0; 3000]);
    shop.stepped(config(), |job| Ok(job.append(&shop.invoices, padded(job))?)).drain().unwrap();
    assert_ordered(&shop.invoiced(), 3);
    assert_eq!((sorted(shop.invoiced()), shop.dead()), (sorted(0..300), vec![]));
}

#[test]
fn a_refused_emit_fails_its_own_record_alone() {
    let shop = Shop::on(Simulation::new(1), Config::default().max_record_bytes(1000), 2).stocked(0..40, 1);
    let doomed = shop.create_topic("doomed", TopicConfig::default()).unwrap();
    let mut worker = shop.stepped(config().max_attempts(2), |job| {
        bill(job, &shop.invoices)?;
        match number(job) {
            5 => _ = job.append(&shop.invoices, Record::new(vec![0; 2000])),
            12 => job.append(&shop.invoices, numbered(0).id("no window"))?,
            21 => job.append(&doomed, numbered(0)).and_then(|()| shop.delete_topic("doomed"))?,
            _ => {}
        }
        Ok(())
    });
    worker.drain().unwrap();
    assert_eq!(sorted(shop.invoiced()), sorted((0..40).filter(|number| ![5, 12, 21].contains(number))));
    let mut dead = shop.dead();
    dead.sort_by_key(|letter| parse(letter.record.value()));
    assert_eq!(dead.len(), 3);
    for (letter, cause) in dead.iter().zip(["max_record_bytes", "dedup_window", "was deleted"]) {
        assert!(letter.error.contains(cause), "{letter:?}");
    }
}

#[test]
fn an_id_that_a_transaction_holds_delays_only_its_partition() {
    let shop = Shop::new(2).stocked(0..4, 1);
    let payments = shop.create_topic("payments", TopicConfig::default().dedup_window(10)).unwrap();
    let mut transaction = shop.begin().unwrap();
    transaction.append(&payments, numbered(99).id("0")).unwrap();
    let mut worker = shop.stepped(config(), |job| Ok(job.append(&payments, job.record().id(number(job).to_string()))?));
    worker.run_until_idle().unwrap();
    assert_eq!((shop.offset(0), shop.offset(1)), (0, 2));
    transaction.abort().unwrap();
    worker.drain().unwrap();
    assert_eq!(sorted(numbers_in(&payments)), [0, 1, 2, 3]);
}

#[test]
fn aborted_records_and_new_partitions_need_no_help() {
    let shop = Shop::new(1).stocked(0..2, 1);
    let mut worker = shop.stepped(config(), |job| bill(job, &shop.invoices));
    let mut transaction = shop.begin().unwrap();
    transaction.append(&shop.orders, numbered(99)).unwrap();
    transaction.abort().unwrap();
    worker.drain().unwrap();
    shop.orders.alter(TopicConfig::default().partitions(2)).unwrap();
    shop.orders.append_all([numbered(2).partition(0), numbered(3).partition(1)]).unwrap();
    worker.drain().unwrap();
    assert_eq!((sorted(shop.invoiced()), shop.offset(0), shop.offset(1)), (sorted(0..4), 5, 1));
}

#[test]
fn a_lost_offset_is_an_error_unless_a_reset_was_chosen() {
    let shop = Shop::new(1).stocked(0..6, 1);
    shop.stepped(config(), |job| bill(job, &shop.invoices)).step().unwrap();
    shop.orders.delete_before(0, 4).unwrap();
    let mut worker = shop.stepped(config(), |job| bill(job, &shop.invoices));
    (0..2).for_each(|_| assert!(matches!(worker.drain(), Err(Error::OffsetOutOfRange { .. }))));
    drop(worker);
    let resetting = config().consumer(ConsumerConfig::default().reset(Reset::Earliest));
    shop.stepped(resetting, |job| bill(job, &shop.invoices)).drain().unwrap();
    assert_eq!(shop.invoiced(), [0, 4, 5]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let shop = Shop::new(1);
    let dead_letters = shop.dead_letter_topic(GROUP).unwrap();
    let _first = shop.stepped(config(), |_| Ok(()));
    for (topics, config, cause) in [
        (&[&shop.orders][..], config().threads(0), "threads"),
        (&[&shop.orders], config().max_attempts(0), "max_attempts"),
        (&[&shop.orders], config().backoff(HOUR, SECOND), "backoff"),
        (&[&shop.orders], config().max_in_flight(0), "max_in_flight"),
        (&[], config(), "at least one"),
        (&[&dead_letters], config(), "its own dead letters"),
        (&[&shop.invoices], config(), "other topics"),
    ] {
        let refusal = shop.stepped_worker(GROUP, topics, config, |_| Ok(())).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let refusal = shop.worker(GROUP, &[&shop.orders], config(), |_| Ok(())).unwrap_err();
    assert!(refusal.to_string().contains("stepped_worker"));
    assert_eq!(shop.describe_group(GROUP).unwrap().members.len(), 1);
}

#[test]
fn the_offset_passes_an_aborted_end_so_that_its_deletion_is_no_loss() {
    let mut shop = Shop::new(1).stocked(0..1, 1);
    let mut worker = shop.stepped(config(), |job| bill(job, &shop.invoices));
    worker.drain().unwrap();
    let mut transaction = shop.begin().unwrap();
    transaction.append_all(&shop.orders, (1..=100).map(numbered)).unwrap();
    transaction.abort().unwrap();
    worker.drain().unwrap();
    assert_eq!(shop.offset(0), 102);
    drop(worker);

    shop.orders.delete_before(0, 102).unwrap();
    shop.open_again();
    shop.orders.append(numbered(101)).unwrap();
    shop.stepped(config(), |job| bill(job, &shop.invoices)).drain().unwrap();
    assert_eq!(shop.invoiced(), [0, 101]);
}

#[test]
fn many_partitions_of_large_outputs_stay_within_what_may_be_in_flight() {
    const OUTPUT_BYTES: usize = 100_000;
    let shop = Shop::new(100).stocked(0..200, 1);
    let (mut handled, mut most_held) = (0, 0);
    let mut worker = shop.stepped(config().max_in_flight_bytes(5 * OUTPUT_BYTES), |job| {
        handled += 1;
        most_held = most_held.max(handled - shop.invoices.offsets(0)?.end);
        Ok(job.append(&shop.invoices, Record::new(vec![0; OUTPUT_BYTES]))?)
    });
    worker.drain().unwrap();
    drop(worker);
    assert_eq!((handled, shop.invoices.offsets(0).unwrap().end), (200, 200));
    assert!(most_held <= 11, "{most_held}");
}

#[test]
fn a_large_output_behind_a_backoff_holds_back_no_other_partition() {
    let shop = Shop::new(2);
    shop.orders.append_all([0, 1].map(|number| numbered(number).key(number.to_string()).partition(0))).unwrap();
    let mut worker = shop.stepped(config().order(Order::Key).max_in_flight_bytes(64 << 10), |job| match number(job) {
        0 => Err("declined".into()),
        _ => Ok(job.append(&shop.invoices, Record::new(vec![0; 200 << 10]))?),
    });
    worker.run_until_idle().unwrap();
    shop.orders.append_all((2..5).map(|number| numbered(number).partition(1))).unwrap();
    assert!(worker.run_until_idle().unwrap().is_some());
    assert_eq!((shop.offset(0), shop.offset(1)), (0, 3));
}
