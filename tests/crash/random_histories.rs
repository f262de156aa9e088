//! Random operations, crashes and faults, one history for each seed.

use crate::workload::{run_script, run_seed, seeds_or};
use std::{env, ops::Range};

const USUAL_SEEDS: Range<u64> = 0..600;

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

#[test]
fn any_bytes_are_a_history_too() {
    for seed in seeds_or(0..20) {
        let mut script = vec![0; seed as usize * 20];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        assert!(run_script(&script).sim.counters().power_cuts >= 2);
    }
}
