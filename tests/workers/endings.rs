//! Every way in which a worker ends.

use crate::support::*;
use skidway::{
    Error, Order, Record, TopicConfig,
    sim::{Call, Calls, Fault},
};
use std::{
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

#[test]
fn shutdown_and_drop_wait_for_running_handlers_and_commit_their_work() {
    for is_dropped in [false, true] {
        let (shop, started, release) =
            (Shop::with_threads(1).stocked(0..100_000, 1), Board::default(), Board::default());
        let (noted, released) = (started.clone(), release.clone());
        let worker = shop.start(config(), move |job, invoices| {
            noted.note(number(job));
            released.wait_for(1);
            thread::sleep(Duration::from_millis(1));
            bill(job, invoices)
        });
        started.wait_for(1);
        worker.stopper().stop();
        assert!(worker.is_running().unwrap());
        release.note(0);
        if is_dropped {
            drop(worker)
        } else {
            worker.shutdown().unwrap()
        }
        assert_eq!((shop.invoiced(), shop.offset(0)), (started.noted(), started.noted().len() as u64));
        let group = shop.describe_group(GROUP).unwrap();
        assert!(group.members.is_empty() && group.partitions[0].metadata.is_none() && group.partitions[0].lag > 0);
    }
}

#[test]
fn shutdown_finishes_the_records_that_others_have_overtaken() {
    let (shop, seen, release) = (Shop::with_threads(1), Board::default(), Board::default());
    shop.orders.append_all(["a", "a", "a", "b"].into_iter().zip(0..).map(|(key, at)| numbered(at).key(key))).unwrap();
    let (noted, released) = (seen.clone(), release.clone());
    let worker = shop.start(config().threads(2).order(Order::Key).grace(HOUR), move |job, invoices| {
        noted.note(number(job));
        released.wait_for((number(job) == 0).into());
        bill(job, invoices)
    });
    seen.wait_for(2);
    worker.stopper().stop();
    thread::sleep(Duration::from_millis(20));
    release.note(0);
    worker.wait().unwrap();
    assert_eq!((sorted(seen.noted()), shop.invoiced()), (sorted(0..4), sorted(0..4)));
}

#[test]
fn shutdown_waits_for_no_backoff() {
    let (shop, attempts) = (Shop::with_threads(1).stocked(0..4, 2), Board::default());
    for round in 1..=2 {
        let noted = attempts.clone();
        let worker = shop.start(config().order(Order::Key).backoff(HOUR, HOUR).grace(HOUR), move |job, _| {
            if number(job) > 0 {
                return Ok(());
            }
            noted.note(job.attempt().into());
            Err("declined".into())
        });
        attempts.wait_for(round);
        worker.shutdown().unwrap();
    }
    assert_eq!((attempts.noted(), shop.offset(0)), (vec![1, 2], 0));
}

#[test]
fn a_handler_can_stop_its_worker() {
    let (shop, stopper) = (Shop::with_threads(1), Arc::new(OnceLock::<skidway::Stopper>::new()));
    let shared = stopper.clone();
    let worker = shop.start(config(), move |_, _| {
        shared.wait().stop();
        Ok(())
    });
    stopper.set(worker.stopper()).unwrap();
    shop.orders.append(numbered(0)).unwrap();
    worker.wait().unwrap();
    assert_eq!(shop.offset(0), 1);
}

#[test]
fn closing_the_log_ends_an_idle_a_waiting_and_a_busy_worker() {
    for records in [0, 1, 2] {
        let (mut shop, started) = (Shop::with_threads(2).stocked(0..records, 1), Board::default());
        let (noted, log) = (started.clone(), (*shop).clone());
        let worker = shop.start(config().threads(2).backoff(HOUR, HOUR), move |job, invoices| {
            noted.note(0);
            eventually(|| number(job) == 0 || log.topics().is_err());
            if number(job) == 0 { Err("declined".into()) } else { bill(job, invoices) }
        });
        started.wait_for(records as usize);
        shop.close().unwrap();
        assert!(matches!(worker.wait(), Err(Error::Closed)));
        shop.open_again();
        drain(&shop.start(config(), bill));
        assert_eq!(sorted(shop.invoiced()), sorted(0..records));
    }
}

#[test]
fn a_worker_that_is_gone_keeps_no_log_open() {
    let shop = Shop::with_threads(2).stocked(0..100, 3);
    let worker = shop.start(config().order(Order::Key).backoff(HOUR, HOUR), |job, invoices| {
        if number(job) == 0 { Err("declined".into()) } else { bill(job, invoices) }
    });
    eventually(|| shop.offset(1) == 50);
    let sim = shop.sim.clone();
    drop((shop, worker));
    assert!(sim.open("/log", Default::default()).unwrap().recovery().clean);
}

#[test]
fn a_stopped_log_reaches_the_owner() {
    let (mut shop, release) = (Shop::with_threads(1).stocked(0..10, 1), Board::default());
    let sim = shop.sim.clone();
    let worker = shop.start(config(), move |job, invoices| {
        if release.noted().is_empty() {
            release.note(0);
            sim.inject(Calls::of(Call::Sync).on("journal"), Fault::Error);
        }
        bill(job, invoices)
    });
    eventually(|| worker.is_running().is_err());
    assert!(matches!(worker.shutdown(), Err(Error::OutcomeUnknown { .. } | Error::Stopped { .. })));
    shop.open_again();
    drain(&shop.start(config(), bill));
    assert_eq!(shop.invoiced(), sorted(0..10));
}

#[test]
fn a_deleted_source_ends_the_worker_and_the_other_topics_work_is_kept() {
    let shop = Shop::new(1).stocked(0..3, 1);
    let refunds = shop.create_topic("refunds", TopicConfig::default()).unwrap();
    refunds.append(numbered(9)).unwrap();
    let handler = |job: &mut skidway::Job| {
        if number(job) == 9 {
            shop.delete_topic("refunds")?;
        }
        bill(job, &shop.invoices)
    };
    let mut worker = shop.stepped_worker(GROUP, &[&shop.orders, &refunds], config(), handler).unwrap();
    assert!(matches!(worker.drain(), Err(Error::TopicDeleted { topic }) if topic == "refunds"));
    assert_eq!((shop.invoiced(), shop.dead()), (vec![0, 1, 2], vec![]));
}

fn bill_at_length(job: &mut skidway::Job, invoices: &skidway::Topic) -> Handled {
    Ok(job.append(invoices, Record::new(job.value().unwrap()).header("scan", vec![0; 100_000]))?)
}

fn fill_the_disk(shop: &Shop) {
    shop.checkpoint().unwrap();
    shop.sim.set_capacity(Some(shop.sim.used_bytes()));
    while shop.invoices.append(Record::new("0").header("scan", vec![0; 50_000])).is_ok() {}
    shop.invoices.delete_before(0, shop.invoices.offsets(0).unwrap().end).unwrap();
    shop.sim.set_capacity(Some(shop.sim.used_bytes()));
}

#[test]
fn a_full_disk_is_reported_and_work_resumes_once_there_is_room() {
    let shop = Shop::with_threads(2).stocked(0..20, 1);
    fill_the_disk(&shop);
    let worker = shop.start(config().max_attempts(1), bill_at_length);
    assert!(matches!(worker.wait_until_drained(PATIENCE), Err(Error::DiskFull { .. })));
    assert!(worker.is_running().unwrap());
    shop.sim.set_capacity(None);
    eventually(|| worker.wait_until_drained(PATIENCE).is_ok());
    assert_eq!((sorted(shop.invoiced()), shop.dead()), (sorted(0..20), vec![]));
}

#[test]
fn a_disk_that_stays_full_ends_the_worker_with_nothing_lost() {
    let shop = Shop::with_threads(2).stocked(0..20, 1);
    fill_the_disk(&shop);
    let impatient = shop.start(config().max_stall(Duration::from_millis(150)), bill_at_length);
    assert!(matches!(impatient.wait(), Err(Error::DiskFull { .. })));
    let patient = shop.start(config().max_stall(HOUR), bill_at_length);
    assert!(patient.wait_until_drained(PATIENCE).is_err());
    assert!(matches!(patient.shutdown(), Err(Error::DiskFull { .. })));

    let mut stepped = shop.stepped(config(), |job| bill_at_length(job, &shop.invoices));
    assert!(matches!(stepped.drain(), Err(Error::DiskFull { .. })));
    shop.sim.set_capacity(None);
    stepped.drain().unwrap();
    assert_eq!((sorted(shop.invoiced()), shop.dead()), (sorted(0..20), vec![]));
}
