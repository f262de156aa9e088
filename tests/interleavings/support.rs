//! What the tests share.

use shuttle::{
    Runner,
    scheduler::{PctScheduler, RandomScheduler},
};
use skidway::{Config, Durability, Log, Record, Topic, TopicConfig, sim::Simulation};
use std::{env, time::Duration};

pub const FOR_EVER: Duration = Duration::MAX;
const USUAL_SCHEDULES: u64 = 3000;
/// How many badly timed switches a fault may need, and still be likely to be found.
const DEPTH: usize = 3;

/// Runs `scenario` under seeded schedules: some that switch at random, and some that starve one thread at a time.
pub fn explore(scenario: impl Fn() + Copy + Send + Sync + 'static) {
    let setting = |name, usual| env::var(name).map_or(usual, |value| value.parse().expect("it is a number"));
    let (seed, schedules) = (setting("SKIDWAY_SEED", 1), setting("SKIDWAY_SCHEDULES", USUAL_SCHEDULES) as usize);
    let mut config = shuttle::Config::new();
    config.stack_size = 256 << 10;
    Runner::new(RandomScheduler::new_from_seed(seed, schedules), config.clone()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(seed, DEPTH, schedules), config).run(scenario);
}

pub fn explore_both_durabilities(scenario: fn(Durability)) {
    explore(move || scenario(Durability::Synced));
    explore(move || scenario(Durability::Buffered));
}

/// The log, and its topic of two partitions.
pub fn open(sim: &Simulation, durability: Durability) -> (Log, Topic) {
    let log = sim.open("/log", Config::default().durability(durability).journal_bytes(256 << 10)).unwrap();
    let orders = log.ensure_topic("orders", TopicConfig::default().partitions(2)).unwrap();
    (log, orders)
}

pub fn fresh(durability: Durability) -> (Log, Topic) {
    open(&Simulation::new(0), durability)
}

pub fn record(partition: u32) -> Record<'static> {
    Record::new("order").partition(partition)
}
