//! Kills and power cuts on the simulator.

use crate::support::*;
use skidway::{
    Config, Durability, Failure, Job, Order, Retry, WorkerConfig,
    sim::{Calls, Fault, Simulation},
};
use std::{collections::BTreeSet, time::Duration};

/// Restarts a worker that dies at each of `poison` until it gets through. Gives the number of deaths.
fn outlive(shop: &mut Shop, config: &WorkerConfig, poison: &[u64]) -> u64 {
    let before = shop.sim.counters().crashes;
    loop {
        let crashes = shop.sim.counters().crashes;
        assert!(crashes - before < 100, "it never gets past");
        let mut worker = shop.stepped(config.clone(), |job| {
            if poison.contains(&number(job)) && shop.sim.counters().crashes == crashes {
                shop.sim.kill();
            }
            bill(job, &shop.invoices)
        });
        let drained = worker.drain();
        drop(worker);
        if shop.sim.counters().crashes == crashes {
            drained.unwrap();
            return crashes - before;
        }
        shop.open_again();
    }
}

fn die_at(shop: &Shop, poison: u64) -> impl FnMut(&mut Job) -> Handled {
    move |job| {
        if number(job) == poison {
            shop.sim.kill();
        }
        Ok(())
    }
}

#[test]
fn a_record_that_kills_the_process_is_set_aside_and_no_other() {
    for (durability, order, attempts) in [
        (Durability::Synced, Order::Partition, 3),
        (Durability::Synced, Order::Key, 1),
        (Durability::Buffered, Order::Key, 10),
    ] {
        let mut shop = Shop::on(Simulation::new(1), Config::default().durability(durability), 3).stocked(0..3000, 7);
        let deaths = outlive(&mut shop, &config().order(order).max_attempts(attempts), &[1000]);
        let counted = attempts.max(2);
        assert_eq!((deaths, shop.dead_numbers()), (2 + u64::from(counted), vec![1000]));
        assert_eq!(shop.dead()[0].attempts, counted);
        assert!(shop.dead()[0].error.contains("the process ended"));
        assert_eq!(sorted(shop.invoiced()), sorted((0..3000).filter(|&number| number != 1000)));
    }
}

#[test]
fn several_killers_are_each_found_also_among_dead_letters_sent_back() {
    let (mut shop, poison) = (Shop::new(2).stocked(0..600, 5), [0, 1, 2, 301, 599]);
    let config = config().order(Order::Key).retry(Retry::Redeliver).max_attempts(2);
    outlive(&mut shop, &config, &poison);
    assert_eq!(sorted(shop.dead_numbers()), poison);
    shop.send_back_dead_letters(GROUP, u64::MAX).unwrap();
    outlive(&mut shop, &config, &[301]);
    assert_eq!((shop.dead_numbers(), shop.invoiced().len()), (vec![301], 599));
}

#[test]
fn a_handover_after_each_restart_does_not_hide_the_killer() {
    let mut shop = Shop::new(2);
    shop.orders.append(numbered(1).partition(1)).unwrap();
    for _ in 0..4 {
        shop.orders.append(numbered(0).partition(0)).unwrap();
        let join = || shop.stepped_worker(GROUP, &[&shop.orders], config().max_attempts(2), die_at(&shop, 1));
        join().and_then(|mut first| first.step()).and_then(|_| join()?.drain()).unwrap_err();
        shop.open_again();
    }
    assert_eq!((outlive(&mut shop, &config().max_attempts(2), &[1]), shop.dead_numbers()), (0, vec![1]));
}

#[test]
fn a_death_between_steps_counts_against_no_record() {
    let mut shop = Shop::new(1).stocked(0..50, 1);
    for _ in 0..2 {
        shop.stepped(config(), die_at(&shop, 10)).drain().unwrap_err();
        shop.open_again();
    }
    let mut attempts = Vec::new();
    while shop.offset(0) < 50 {
        let mut worker = shop.stepped(config().max_attempts(1), |job| {
            attempts.push(job.attempt());
            Ok(())
        });
        assert!(worker.step().unwrap());
        shop.sim.kill();
        drop(worker);
        shop.open_again();
    }
    assert!(attempts.iter().all(|&attempt| attempt == 1) && shop.dead().is_empty(), "{attempts:?}");
}

#[test]
fn one_kill_costs_far_less_than_a_sync_for_each_record() {
    let mut shop = Shop::new(1).stocked(0..20_000, 1);
    shop.stepped(config(), die_at(&shop, 3)).drain().unwrap_err();
    shop.open_again();
    let before = shop.sim.counters().syncs;
    shop.stepped(config(), |_| Ok(())).drain().unwrap();
    assert!(shop.sim.counters().syncs - before < 250, "{}", shop.sim.counters().syncs - before);
    assert_eq!(shop.offset(0), 20_000);
}

/// Of each ten records one never succeeds before it is sent back, and three fail once.
fn moody(job: &mut Job, shop: &Shop, is_mended: bool) -> Handled {
    bill(job, &shop.invoices)?;
    match (number(job) % 10, job.attempt()) {
        (0, _) if !is_mended => Err(Failure::permanent("declined")),
        (1..=3, 1) => Err("try again".into()),
        _ => Ok(()),
    }
}

/// Does `work` until it gets through, with the power cut or the process killed at a random call of each round.
fn through_crashes(shop: &mut Shop, rng: &mut fastrand::Rng, work: impl Fn(&Shop) -> skidway::Result<()>) {
    loop {
        let crashes = shop.sim.counters().crashes;
        shop.sim.inject(Calls::any().after(rng.u64(..25)), if rng.bool() { Fault::PowerCut } else { Fault::Kill });
        let outcome = work(shop);
        shop.sim.clear_faults();
        if shop.sim.counters().crashes == crashes {
            return outcome.unwrap();
        }
        shop.open_again();
        let (invoiced, dead) = (shop.invoiced(), numbers_in(&shop.dead_letter_topic(GROUP).unwrap()));
        for numbers in [&invoiced, &dead] {
            assert_eq!(BTreeSet::from_iter(numbers).len(), numbers.len(), "a repeat in {numbers:?}");
            assert!(numbers.iter().all(|number| number / 2 < shop.offset(*number as u32 % 2)), "ahead of its offset");
        }
    }
}

#[test]
fn each_record_ends_up_in_one_place_once_whatever_crashes() {
    const RECORDS: u64 = 60;
    for seed in 0..60 {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut shop =
            Shop::on(Simulation::new(seed), Config::default().max_write_bytes(1024), 2).stocked(0..RECORDS, 6);
        let (order, retry) =
            ([Order::Partition, Order::Key][rng.usize(..2)], [Retry::InPlace, Retry::Redeliver][rng.usize(..2)]);
        let config = config().order(order).retry(retry).max_in_flight(rng.usize(1..80));
        let config = config.backoff(Duration::from_millis(1), SECOND);
        let work = |shop: &Shop, is_mended| {
            shop.stepped_worker(GROUP, &[&shop.orders], config.clone(), |job| moody(job, shop, is_mended))?.drain()
        };

        through_crashes(&mut shop, &mut rng, |shop| work(shop, false));
        assert_eq!(sorted(shop.dead_numbers()), sorted((0..RECORDS).step_by(10)));
        assert_eq!(sorted(shop.invoiced()), sorted((0..RECORDS).filter(|number| number % 10 != 0)));
        if retry == Retry::InPlace {
            assert_ordered(&shop.invoiced(), 2);
        }
        through_crashes(&mut shop, &mut rng, |shop| {
            while shop.send_back_dead_letters(GROUP, 2)? > 0 {}
            work(shop, true)
        });
        assert_eq!((sorted(shop.invoiced()), shop.dead()), (sorted(0..RECORDS), vec![]));
    }
}
