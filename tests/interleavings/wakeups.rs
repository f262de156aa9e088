//! Polls with no timeout, against each thing that must end them.

use crate::support::{FOR_EVER, explore, explore_both_durabilities, fresh, record};
use shuttle::{future::block_on, thread};
use skidway::{Consumer, ConsumerConfig, Durability::Synced, Error, Log, Start, Topic, TopicConfig};

fn join(log: &Log, orders: &Topic) -> Consumer {
    log.consumer("billing", &[orders], ConsumerConfig::default()).unwrap()
}

#[test]
fn each_append_wakes_a_reader() {
    explore_both_durabilities(|durability| {
        let (_log, orders) = fresh(durability);
        let mut reader = orders.reader(0, Start::Earliest).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| orders.append(record(0)).unwrap());
            scope.spawn(|| orders.send(record(0)).unwrap());
            while reader.position() < 2 {
                assert!(!reader.poll(FOR_EVER).unwrap().is_empty());
            }
        });
    });
}

#[test]
fn appends_and_commits_wake_a_consumer() {
    explore_both_durabilities(|durability| {
        let (log, orders) = fresh(durability);
        let (mut consumer, mut seen) = (join(&log, &orders), 0);
        thread::scope(|scope| {
            scope.spawn(|| [0, 1].map(|partition| orders.send(record(partition)).unwrap()));
            scope.spawn(|| {
                let mut transaction = log.begin().unwrap();
                transaction.append(&orders, record(0)).unwrap();
                transaction.commit().unwrap();
            });
            seen += block_on(consumer.poll_async()).unwrap().len();
            while seen < 3 {
                seen += consumer.poll(FOR_EVER).unwrap().len();
            }
        });
        assert_eq!(seen, 3);
    });
}

#[test]
fn a_new_partition_wakes_a_consumer() {
    explore_both_durabilities(|durability| {
        let (log, orders) = fresh(durability);
        let mut consumer = join(&log, &orders);
        thread::scope(|scope| {
            scope.spawn(|| {
                orders.alter(TopicConfig::default().partitions(3)).unwrap();
                orders.append(record(2)).unwrap();
            });
            assert_eq!(consumer.poll(FOR_EVER).unwrap().iter().next().unwrap().partition(), 2);
        });
    });
}

#[test]
fn an_abort_on_another_thread_wakes_the_consumer_whose_records_it_held() {
    explore(|| {
        let (log, orders) = fresh(Synced);
        orders.append(record(0)).unwrap();
        let (mut consumer, mut transaction) = (join(&log, &orders), log.begin().unwrap());
        transaction.consume(&consumer.poll(FOR_EVER).unwrap()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| transaction.abort().unwrap());
            assert_eq!(consumer.poll(FOR_EVER).unwrap().iter().next().unwrap().offset(), 0);
        });
    });
}

#[test]
fn an_interruption_a_deletion_and_a_close_each_end_a_poll() {
    explore(|| {
        let (log, orders) = fresh(Synced);
        let mut consumer = join(&log, &orders);
        let interrupter = consumer.interrupter();
        thread::scope(|scope| {
            scope.spawn(|| interrupter.interrupt());
            assert!(matches!(consumer.poll(FOR_EVER), Err(Error::Interrupted)));
            let deleting = scope.spawn(|| log.delete_topic("orders").unwrap());
            assert!(matches!(consumer.poll(FOR_EVER), Err(Error::TopicDeleted { .. })));
            deleting.join().unwrap();
            consumer.subscribe(&[]).unwrap();
            scope.spawn(|| log.close().unwrap());
            assert!(matches!(consumer.poll(FOR_EVER), Err(Error::Closed)));
        });
    });
}
