//! What the tests share.

use skidway::{
    Config, Consumer, ConsumerConfig, Log, Record, Records, Start, Topic, TopicConfig, TopicPartition, sim::Simulation,
};
use std::{ops::Deref, time::Duration};

pub const GROUP: &str = "billing";
/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const MINUTE: Duration = Duration::from_secs(60);

/// Asserts that a call fails in this way, with a known outcome. Gives the error's message.
macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {{
        let error = $result.expect_err(concat!("it should fail with ", stringify!($error)));
        assert!(matches!(&error, $error $(if $guard)?) && !error.outcome_unknown(), "it failed with {error:?}");
        error.to_string()
    }};
}
pub(crate) use assert_fails;

/// A simulated log with the topic `orders`.
pub struct Shop {
    pub sim: Simulation,
    pub orders: Topic,
    log: Log,
    config: Config,
}

impl Shop {
    pub fn new(partitions: u32) -> Self {
        Self::on(Simulation::new(1), Config::default(), partitions)
    }

    pub fn with_threads(partitions: u32) -> Self {
        Self::on(Simulation::with_threads(1), Config::default(), partitions)
    }

    pub fn on(sim: Simulation, config: Config, partitions: u32) -> Self {
        let log = sim.open("/log", config.clone()).unwrap();
        let orders = log.ensure_topic("orders", TopicConfig::default().partitions(partitions)).unwrap();
        Self { sim, orders, log, config }
    }

    /// With `records` in each partition.
    pub fn stocked(partitions: u32, records: usize) -> Self {
        let shop = Self::new(partitions);
        (0..partitions).for_each(|partition| fill(&shop.orders, partition, records));
        shop
    }

    pub fn create(&self, name: &str, partitions: u32) -> Topic {
        self.create_topic(name, TopicConfig::default().partitions(partitions)).unwrap()
    }

    pub fn join(&self) -> Consumer {
        self.join_with(config())
    }

    pub fn join_with(&self, config: ConsumerConfig) -> Consumer {
        self.consumer(GROUP, &[&self.orders], config).unwrap()
    }

    /// The group's offset in one partition of `orders`.
    pub fn offset(&self, partition: u32) -> Option<u64> {
        self.committed(GROUP, &self.orders, partition).unwrap()
    }

    /// Lets time pass, and runs the work that falls due.
    pub fn wait(&self, time: Duration) {
        self.sim.advance(time);
        self.sim.run_until_idle(self);
    }

    /// Loses all that was not synced, and opens the log again.
    pub fn cut_power(&mut self) {
        self.sim.cut_power_keeping(|| false);
        self.open_again();
    }

    pub fn reopen(&mut self) {
        self.close().unwrap();
        self.open_again();
    }

    fn open_again(&mut self) {
        self.log = self.sim.open("/log", self.config.clone()).unwrap();
        self.orders = self.topic("orders").unwrap();
    }

    /// Runs `check` on the state as it is, as replayed from the journal, and as read from a checkpoint.
    pub fn check_everywhere(&mut self, check: impl Fn(&Self)) {
        check(self);
        self.cut_power();
        check(self);
        self.reopen();
        check(self);
    }
}

impl Deref for Shop {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

pub fn config() -> ConsumerConfig {
    ConsumerConfig::default()
}

pub fn record(partition: u32) -> Record<'static> {
    Record::new("order").partition(partition)
}

pub fn fill(topic: &Topic, partition: u32, records: usize) {
    topic.append_all(vec![record(partition); records]).unwrap();
}

pub fn poll(consumer: &mut Consumer) -> Records {
    consumer.poll(Duration::ZERO).unwrap()
}

pub fn offsets(records: &Records) -> Vec<u64> {
    records.iter().map(|record| record.offset()).collect()
}

pub fn poll_offsets(consumer: &mut Consumer) -> Vec<u64> {
    offsets(&poll(consumer))
}

/// Polls until the consumer has caught up, and gives each record's partition and offset, sorted.
pub fn drain(consumer: &mut Consumer) -> Vec<(u32, u64)> {
    let polls = std::iter::repeat_with(|| poll(consumer)).take_while(|records| !records.is_empty());
    let places = |records: Records| records.iter().map(|at| (at.partition(), at.offset())).collect::<Vec<_>>();
    let mut all: Vec<_> = polls.flat_map(places).collect();
    all.sort();
    all
}

/// How many committed records partition 0 has.
pub fn count(topic: &Topic) -> usize {
    topic.reader(0, Start::Earliest).unwrap().poll(Duration::ZERO).unwrap().len()
}

pub fn indexes(partitions: &[TopicPartition]) -> Vec<u32> {
    partitions.iter().map(|name| name.partition).collect()
}

pub fn owned(consumer: &mut Consumer) -> Vec<u32> {
    indexes(&consumer.assignment().unwrap())
}

/// Has the members poll until any rebalance is over, and gives the partitions of each.
pub fn settle<const N: usize>(mut members: [&mut Consumer; N]) -> [Vec<u32>; N] {
    (0..2).for_each(|_| members.iter_mut().for_each(|member| _ = poll(member)));
    members.map(owned)
}
