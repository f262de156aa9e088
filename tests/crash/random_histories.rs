//! Random operations, crashes and faults, one history for each seed.

use crate::workload::{
    Levels, Run,
    operations::{Operation, operation},
    seeds_or,
};
use skidway::Durability;
use std::{env, ops::Range};

const USUAL_SEEDS: Range<u64> = 0..600;
const OPERATIONS_PER_RUN: usize = 150;

const WORK: &[(u32, Operation)] = &[
    (4, operation!(topics::create)),
    (2, operation!(topics::alter)),
    (1, operation!(topics::delete)),
    (12, operation!(writes::append)),
    (4, operation!(writes::append_large)),
    (12, operation!(writes::send)),
    (6, operation!(writes::send_all)),
    (10, operation!(writes::batch)),
    (4, operation!(writes::wait)),
    (4, operation!(producers::take)),
    (1, operation!(producers::remove)),
    (1, operation!(producers::ask_for_progress)),
    (8, operation!(transactions::begin)),
    (8, operation!(transactions::append)),
    (5, operation!(transactions::commit)),
    (1, operation!(transactions::abort)),
    (1, operation!(transactions::drop_one)),
    (1, operation!(transactions::abort_by_id)),
    (1, operation!(transactions::time_out)),
    (1, operation!(transactions::list)),
    (3, operation!(transactions::consume_and_commit)),
    (4, operation!(groups::commit)),
    (4, operation!(groups::consume)),
    (2, operation!(groups::reset)),
    (1, operation!(groups::delete)),
    (8, operation!(reads::partition)),
    (4, operation!(reads::keys)),
    (2, operation!(removal::delete_before)),
    (2, operation!(removal::maintain)),
    (2, operation!(upkeep::sync)),
    (2, operation!(upkeep::checkpoint)),
    (10, operation!(upkeep::step)),
    (2, operation!(upkeep::idle)),
];

const TROUBLE: &[(u32, Operation)] = &[
    (1, operation!(upkeep::close)),
    (1, operation!(trouble::kill)),
    (1, operation!(trouble::cut_power)),
    (3, operation!(trouble::crash_soon)),
    (3, operation!(trouble::fail_soon)),
    (1, operation!(trouble::fill_disk)),
    (3, operation!(trouble::free_disk)),
    (1, operation!(trouble::shift_wall_clock)),
];

/// Whatever went before, the log must work again, and keep what it then takes.
const ENDING: &[Operation] = &[
    operation!(trouble::calm),
    operation!(trouble::cut_power),
    operation!(topics::create),
    operation!(writes::append),
    operation!(removal::maintain),
    operation!(upkeep::close),
    operation!(trouble::cut_power),
    operation!(transactions::list),
];

fn run_seed(seed: u64) -> Run {
    let levels = [Levels::Always(Durability::Synced), Levels::Always(Durability::Buffered), Levels::Mixed];
    let mut run = Run::new(seed, levels[seed as usize % levels.len()]);
    // Some faults need a long calm before them, or a feature left alone, so each seed has its own mix.
    let mut rng = fastrand::Rng::with_seed(seed);
    let mix = WORK.iter().chain(TROUBLE).map(|&(weight, operation)| (weight * [0, 1, 2, 4][rng.usize(..4)], operation));
    let mix: Vec<_> = mix.chain([(1, operation!(topics::create))]).collect();
    run.perform_all(&[operation!(topics::create)]);
    (0..OPERATIONS_PER_RUN).for_each(|_| run.perform_one_of(&mix));
    run.perform_all(ENDING);
    run
}

fn seeds() -> Range<u64> {
    let parse = |number: &str| number.parse().expect("SKIDWAY_SEEDS is a count, or a range such as 100..200");
    seeds_or(env::var("SKIDWAY_SEEDS").map_or(USUAL_SEEDS, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
        parse(first)..parse(end)
    }))
}

#[test]
fn every_history_ends_in_a_prefix_that_holds_all_that_was_acknowledged_or_read() {
    let (mut crashes, mut faults) = (0, 0);
    for seed in seeds() {
        let counters = run_seed(seed).sim.counters();
        (crashes, faults) = (crashes + counters.crashes, faults + counters.faults);
    }
    println!("seeds {:?}: {crashes} crashes, {faults} injected faults", seeds());
}

#[test]
fn one_seed_gives_one_history() {
    let outcome = |seed| {
        let sim = run_seed(seed).sim.clone();
        let files: Vec<_> =
            sim.files("/").unwrap().into_iter().map(|path| (sim.read_file(&path).unwrap(), path)).collect();
        (sim.counters(), files)
    };
    for seed in seeds_or(0..10) {
        assert!(outcome(seed) == outcome(seed), "seed {seed} gave two histories");
    }
}
