//! Callers who share syncs.

use crate::support::{explore, fresh, open, record};
use shuttle::{future::block_on, thread};
use skidway::{
    Durability::Synced,
    Error,
    sim::{Call, Calls, Fault, Simulation},
};

#[test]
fn every_writer_is_answered_with_an_offset_of_its_own() {
    explore(|| {
        let (_log, orders) = fresh(Synced);
        let mut offsets = thread::scope(|scope| {
            let twice = || [(); 2].map(|()| orders.append(record(0)).unwrap().offset);
            let blocking = [scope.spawn(twice), scope.spawn(twice)];
            let awaited = block_on(orders.send(record(0)).unwrap()).unwrap().offset;
            blocking.into_iter().flat_map(|writer| writer.join().unwrap()).chain([awaited]).collect::<Vec<_>>()
        });
        offsets.sort();
        assert_eq!(offsets, [0, 1, 2, 3, 4]);
    });
}

#[test]
fn an_append_is_on_the_disk_when_it_returns_whoever_led_the_sync() {
    explore(|| {
        let sim = Simulation::new(0);
        let (_log, orders) = open(&sim, Synced);
        let (offset, disk) = thread::scope(|scope| {
            (0..2).for_each(|_| _ = scope.spawn(|| orders.append(record(0)).unwrap()));
            (orders.append(record(0)).unwrap().offset, sim.fork(0))
        });
        disk.cut_power_keeping(|| false);
        assert!(open(&disk, Synced).1.offsets(0).unwrap().end > offset);
    });
}

#[test]
fn a_failed_sync_is_reported_to_every_writer() {
    explore(|| {
        let sim = Simulation::new(0);
        let (_log, orders) = open(&sim, Synced);
        sim.inject(Calls::of(Call::Sync).on("journal"), Fault::Error);
        thread::scope(|scope| {
            for writer in [(); 3].map(|()| scope.spawn(|| orders.append(record(0)))) {
                let outcome = writer.join().unwrap();
                assert!(matches!(outcome, Err(Error::OutcomeUnknown { .. } | Error::Stopped { .. })), "{outcome:?}");
            }
        });
    });
}

#[test]
fn a_write_that_races_a_close_is_stored_exactly_if_it_succeeds() {
    explore(|| {
        let sim = Simulation::new(0);
        let (log, orders) = open(&sim, Synced);
        let outcomes = thread::scope(|scope| {
            let writers = [(); 2].map(|()| scope.spawn(|| orders.append(record(0))));
            log.close().unwrap();
            writers.map(|writer| writer.join().unwrap())
        });
        assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(_) | Err(Error::Closed))), "{outcomes:?}");
        assert_eq!(open(&sim, Synced).1.offsets(0).unwrap().end, outcomes.iter().flatten().count() as u64);
    });
}
