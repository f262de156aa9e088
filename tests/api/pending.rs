//! Writes that return before they are durable.

use crate::support::{DURABILITIES, PATIENCE, Task, TestLog, block_on, values};
use skidway::{Config, Durability, Error, Log, Record, Start, TopicConfig};
use std::{sync::mpsc, task::Poll, thread, time::Duration};

#[test]
fn a_sent_record_is_hidden_until_it_is_synced() {
    let log = TestLog::lingering();
    let orders = log.create("orders", 1);
    // Any sync in between would make the record durable, so the offsets are read first and judged by what follows.
    let pending = orders.send(Record::new("sent")).unwrap();
    let (offsets, found, read) = (orders.offsets(0).unwrap(), orders.get(0, 0).unwrap(), values(&orders));
    assert!(pending.is_durable() || (offsets.high_watermark, offsets.end, found, read.len()) == (0, 1, None, 0));
    log.sync().unwrap();
    assert!(pending.is_durable());
    assert_eq!(values(&orders), ["sent"]);
}

#[test]
fn a_buffered_record_is_visible_without_a_sync() {
    let log = TestLog::with(Config::default().durability(Durability::Buffered).sync_interval(Duration::MAX));
    let orders = log.create("orders", 1);
    assert!(orders.send(Record::new("sent")).unwrap().is_durable());
    assert_eq!(values(&orders), ["sent"]);
}

#[test]
fn no_way_of_waiting_waits_for_the_linger() {
    for durability in DURABILITIES {
        let log = TestLog::with(Config::default().durability(durability).linger(Duration::MAX));
        let orders = log.create("orders", 1);
        let send = || orders.send(Record::new("")).unwrap();
        assert_eq!(send().wait().unwrap().offset, 0);
        assert_eq!(send().wait_timeout(PATIENCE).unwrap().offset, 1);
        assert_eq!(send().wait_timeout(Duration::MAX).unwrap().offset, 2);
        assert_eq!(block_on(send()).unwrap().offset, 3);
        assert_eq!(values(&orders).len(), 4);
    }
}

#[test]
fn a_wait_that_times_out_has_an_unknown_outcome_and_can_be_repeated() {
    let log = TestLog::lingering();
    let orders = log.create("orders", 1);
    let timed_out = (0..1000).find_map(|offset| {
        let pending = orders.send(Record::new("")).unwrap();
        let error = pending.wait_timeout(Duration::ZERO).err()?;
        Some((offset, pending, error))
    });
    let (offset, pending, error) = timed_out.expect("some write is not durable at once");
    assert!(matches!(error, Error::WaitTimedOut { .. }) && error.outcome_unknown());
    assert_eq!(pending.wait_timeout(PATIENCE).unwrap().offset, offset);
}

#[test]
fn a_pending_wakes_the_task_that_polled_it_last() {
    let log = TestLog::lingering();
    let (orders, first, second) = (log.create("orders", 1), Task::new(), Task::new());
    for offset in 0..20 {
        let mut pending = orders.send(Record::new("")).unwrap();
        let _ = first.poll(&mut pending);
        let at = if let Poll::Ready(at) = second.poll(&mut pending) { at } else { second.resume(&mut pending) };
        assert_eq!(at.unwrap().offset, offset);
    }
}

#[test]
fn a_dropped_pending_is_still_written_after_the_linger() {
    let log = TestLog::new();
    let orders = log.create("orders", 1);
    drop(orders.send(Record::new("sent")).unwrap());
    assert_eq!(orders.reader(0, Start::Earliest).unwrap().poll(PATIENCE).unwrap().len(), 1);
}

#[test]
fn closing_completes_what_was_sent() {
    let mut log = TestLog::lingering();
    let orders = log.create("orders", 1);
    let [waited, called] = ["a", "b"].map(|value| orders.send(Record::new(value)).unwrap());
    log.reopen();
    assert_eq!(waited.wait().unwrap().offset, 0);
    let (sender, outcomes) = mpsc::channel();
    called.on_complete(move |at| sender.send(at).unwrap());
    assert_eq!(outcomes.try_recv().unwrap().unwrap().offset, 1);
    assert_eq!(values(&log.topic("orders").unwrap()), ["a", "b"]);
}

#[test]
fn callbacks_run_in_order_before_close_returns_even_if_one_panics() {
    for durability in DURABILITIES {
        let log = TestLog::with(Config::default().durability(durability));
        let (orders, (sender, offsets)) = (log.create("orders", 1), mpsc::channel());
        for _ in 0..500 {
            let sender = sender.clone();
            orders.send(Record::new("")).unwrap().on_complete(move |at| {
                let offset = at.unwrap().offset;
                sender.send(offset).unwrap();
                assert_ne!(offset, 7, "this panic is part of the test");
            });
        }
        log.close().unwrap();
        assert!(offsets.try_iter().eq(0..500));
    }
}

#[test]
fn a_callback_can_append_and_give_another() {
    let log = TestLog::new();
    let (orders, (sender, seen)) = (log.create("orders", 1), mpsc::channel());
    orders.send(Record::new("first")).unwrap().on_complete(move |_| {
        orders.append(Record::new("second")).unwrap();
        orders.send(Record::new("third")).unwrap().on_complete(move |_| sender.send(values(&orders)).unwrap());
    });
    assert_eq!(seen.recv_timeout(PATIENCE).unwrap(), ["first", "second", "third"]);
}

#[test]
fn a_callback_that_blocks_holds_up_no_write() {
    let log = TestLog::new();
    let (orders, (release, released)) = (log.create("orders", 1), mpsc::channel::<()>());
    orders.send(Record::new("")).unwrap().on_complete(move |_| _ = released.recv());
    assert_eq!(block_on(orders.send(Record::new("")).unwrap()).unwrap().offset, 1);
    log.checkpoint().unwrap();
    drop(release);
}

#[test]
fn a_callback_can_close_the_log_while_another_thread_does() {
    for is_raced in [false, true] {
        let log = TestLog::new();
        let (orders, handle, (sender, outcomes)) = (log.create("orders", 1), log.clone(), mpsc::channel());
        let ([closing, later], later_sender) =
            ([(); 2].map(|()| orders.send(Record::new("")).unwrap()), sender.clone());
        closing.on_complete(move |_| sender.send(handle.close()).unwrap());
        later.on_complete(move |at| later_sender.send(at.map(drop)).unwrap());
        if is_raced {
            log.close().unwrap();
        }
        (0..2).for_each(|_| outcomes.recv_timeout(PATIENCE).unwrap().unwrap());
        assert!(matches!(orders.append(Record::new("")), Err(Error::Closed)));
    }
}

#[test]
fn a_callback_can_drop_the_last_handle() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Log::open(&directory, Config::default()).unwrap();
    let orders = open().create_topic("orders", TopicConfig::default()).unwrap();
    let (sender, threads) = mpsc::channel();
    orders.send(Record::new("sent")).unwrap().on_complete(move |_| {
        drop(orders);
        sender.send(thread::current().id()).unwrap();
    });
    assert_ne!(threads.recv_timeout(PATIENCE).unwrap(), thread::current().id());
    assert!(open().recovery().clean);
}
