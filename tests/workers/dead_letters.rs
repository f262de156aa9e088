//! Setting records aside, and sending them back.

use crate::support::*;
use skidway::{Config, Error, Failure, Job, Record, Retry, TopicConfig, sim::Simulation};
use std::{collections::BTreeSet, thread};

fn refuse(_: &mut Job) -> Handled {
    Err(Failure::permanent("declined"))
}

#[test]
fn a_dead_letter_says_where_it_came_from_and_why() {
    let shop = Shop::new(2);
    let record = numbered(7).key("alice").header("trace", "abc").timestamp(42);
    shop.orders.append_all([numbered(0).partition(1), record.partition(1)]).unwrap();
    let mut worker = shop.stepped(config().max_attempts(3), |job| {
        assert_ne!(number(job), 7, "unlucky");
        Ok(())
    });
    worker.drain().unwrap();

    let [stored] = &records_in(&shop.topic("billing.dead-letters").unwrap())[..] else { panic!("not one") };
    assert_eq!((stored.key(), stored.value(), stored.timestamp()), (Some(&b"alice"[..]), Some(&b"7"[..]), 42));
    let letter = &shop.dead()[0];
    assert!(letter.error.starts_with("the handler panicked") && letter.error.contains("unlucky"));
    assert!((0..100).contains(&(shop.sim.wall_clock() - letter.failed_at)));
    let headers: Vec<_> =
        stored.headers().map(|(name, value)| (name, str::from_utf8(value.unwrap()).unwrap())).collect();
    let expected = [
        ("trace", "abc"),
        ("skidway.group", GROUP),
        ("skidway.topic", "orders"),
        ("skidway.partition", "1"),
        ("skidway.offset", "1"),
        ("skidway.attempts", "3"),
        ("skidway.error", &letter.error),
        ("skidway.failed_at", &letter.failed_at.to_string()),
    ];
    assert_eq!((headers, shop.offset(1)), (expected.to_vec(), 2));
}

#[test]
fn the_largest_record_is_retried_set_aside_and_sent_back_under_the_longest_names() {
    let by_write = Config::default().buffer_bytes(64 << 10).journal_bytes(256 << 10);
    for config in [Config::default().max_record_bytes(100_000), by_write, Config::default().max_write_bytes(1024)] {
        let (mut shop, group) = (Shop::on(Simulation::new(1), config, 1), "é".repeat(124) + "/");
        let source = shop.create_topic(&"t".repeat(249), TopicConfig::default()).unwrap();
        let filler = vec![7; 100_000];
        let fits = |&bytes: &usize| source.append(Record::new(&filler[..bytes])).is_ok();
        let largest = (0..=filler.len()).rev().find(fits).unwrap();

        let mut sizes = Vec::new();
        let config = crate::support::config().retry(Retry::Redeliver).max_attempts(2);
        let handler = |job: &mut Job| {
            sizes.push(job.value().unwrap().len());
            Err("€".repeat(1 << 18).into())
        };
        let mut worker = shop.stepped_worker(&group, &[&source], config, handler).unwrap();
        worker.drain().unwrap();
        assert_eq!(shop.send_back_dead_letters(&group, u64::MAX).unwrap(), 1);
        worker.drain().unwrap();
        drop(worker);
        shop.sim.cut_power();
        shop.open_again();
        let letter = shop.dead_letters(&group).unwrap().next().unwrap().unwrap();
        assert_eq!((sizes, letter.record.key(), letter.error), (vec![largest; 4], None, "€".repeat(341)));
    }
}

#[test]
fn a_record_over_a_limit_that_was_lowered_since_is_set_aside_too() {
    let shop = Shop::new(1);
    shop.orders.append(Record::new(vec![7; 1 << 20])).and_then(|_| shop.close()).unwrap();
    let shop = Shop::on(shop.sim, Config::default().max_record_bytes(100), 1);
    shop.stepped(config(), refuse).drain().unwrap();
    assert_eq!(shop.dead()[0].record.value(), Some(&[7; 1 << 20][..]));
}

#[test]
fn a_compacted_source_keeps_every_dead_letter_of_a_key() {
    let shop = Shop::new(1).stocked(0..6, 2);
    shop.orders.alter(TopicConfig::default().compact(true)).unwrap();
    shop.stepped(config(), refuse).drain().unwrap();
    shop.maintain().unwrap();
    shop.send_back_dead_letters(GROUP, u64::MAX).unwrap();
    shop.maintain().unwrap();
    shop.stepped(config(), |job| bill(job, &shop.invoices)).drain().unwrap();
    assert_eq!((numbers_in(&shop.orders), shop.invoiced()), (vec![4, 5], sorted(0..6)));
}

#[test]
fn groups_with_like_names_have_topics_of_their_own() {
    let (shop, long) = (Shop::new(1), "g".repeat(248));
    let groups = ["a b", "a_b", "a/b", ".", &format!("{long}1"), &format!("{long}2")];
    let names = BTreeSet::from(groups.map(|group| shop.dead_letter_topic(group).unwrap().name().to_owned()));
    assert_eq!(names.len(), groups.len());
}

#[test]
fn dead_letters_go_back_oldest_first_and_only_once() {
    let mut shop = Shop::new(1).stocked(0..5, 1);
    assert_eq!((shop.send_back_dead_letters(GROUP, 9).unwrap(), shop.dead()), (0, vec![]));
    shop.dead_letter_topic(GROUP).unwrap().append(Record::new("a stranger")).unwrap();
    shop.stepped(config(), refuse).drain().unwrap();
    assert_eq!((shop.send_back_dead_letters(GROUP, 2).unwrap(), shop.dead_numbers()), (2, vec![2, 3, 4]));
    shop.sim.cut_power();
    shop.open_again();

    let read_only = shop.sim.open_read_only("/log").unwrap();
    assert_eq!(read_only.dead_letters(GROUP).unwrap().count(), 3);
    assert!(matches!(read_only.send_back_dead_letters(GROUP, 1), Err(Error::ReadOnly { .. })));
    assert_eq!([9, 9].map(|most| shop.send_back_dead_letters(GROUP, most).unwrap()), [3, 0]);
    assert_eq!(shop.describe_group(GROUP).unwrap().redeliveries, 5);
    shop.stepped(config(), |job| bill(job, &shop.invoices)).drain().unwrap();
    assert_eq!(shop.invoiced(), sorted(0..5));
}

#[test]
fn callers_who_race_send_each_dead_letter_once() {
    let shop = Shop::on(Simulation::with_threads(1), Config::default().max_write_bytes(8 << 10), 1).stocked(0..500, 1);
    shop.stepped(config(), refuse).drain().unwrap();
    let worker = shop.start(config(), bill);
    let sent: u64 = thread::scope(|scope| {
        let callers = [(); 4].map(|()| scope.spawn(|| shop.send_back_dead_letters(GROUP, u64::MAX).unwrap()));
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    });
    drain(&worker);
    assert_eq!((sent, shop.invoiced()), (500, sorted(0..500)));
}

#[test]
fn the_topic_can_be_deleted_or_trimmed_under_a_worker() {
    let mut shop = Shop::new(1).stocked(0..2, 1);
    let mut worker = shop.stepped(config(), refuse);
    worker.drain().unwrap();
    shop.send_back_dead_letters(GROUP, 1).unwrap();
    shop.delete_topic("billing.dead-letters").unwrap();
    worker.drain().unwrap();
    shop = shop.stocked(2..4, 1);
    worker.drain().unwrap();
    assert_eq!(shop.dead_numbers(), [0, 2, 3]);
    shop.dead_letter_topic(GROUP).unwrap().delete_before(0, 2).unwrap();
    assert_eq!(shop.send_back_dead_letters(GROUP, u64::MAX).unwrap(), 1);
}

#[test]
fn a_dead_letter_that_cannot_be_stored_stops_the_worker_before_it() {
    let shop = Shop::new(1);
    shop.orders.append_all((0..3).map(numbered)).unwrap();
    shop.dead_letter_topic(GROUP).unwrap().alter(TopicConfig::default().compact(true)).unwrap();
    let mut worker =
        shop.stepped(config(), |job| if number(job) == 1 { refuse(job) } else { bill(job, &shop.invoices) });
    assert!(matches!(worker.drain(), Err(Error::KeyRequired { .. })));
    assert_eq!((shop.offset(0), shop.invoiced()), (1, vec![0]));
}
