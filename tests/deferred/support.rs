//! What the tests share.

use skidway::{
    Config, DelayedId, Log, Record, Result, Start, Topic, TopicConfig,
    sim::{Calls, Fault, Simulation},
};
use std::{
    ops::Deref,
    time::{Duration, SystemTime},
};

pub const DIRECTORY: &str = "/log";
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asserts that a call fails in this way, with a known outcome.
macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {{
        let error = $result.expect_err(concat!("it should fail with ", stringify!($error)));
        assert!(matches!(&error, $error $(if $guard)?) && !error.outcome_unknown(), "it failed with {error:?}");
    }};
}
pub(crate) use assert_fails;

/// A log with a topic `events` on a simulated computer, whose background work runs only when the test lets time pass.
pub struct SimLog {
    pub sim: Simulation,
    pub events: Topic,
    pub config: Config,
    log: Log,
}

/// Its intake holds only a few dozen records, so that small tests reach the runs.
pub fn cramped() -> Config {
    Config::default().journal_bytes(256 << 10).buffer_bytes(64 << 10)
}

impl SimLog {
    pub fn new() -> Self {
        Self::with(cramped())
    }

    pub fn with(config: Config) -> Self {
        Self::on(Simulation::new(1), config)
    }

    pub fn on(sim: Simulation, config: Config) -> Self {
        let log = sim.open(DIRECTORY, config.clone()).unwrap();
        Self { events: log.ensure_topic("events", TopicConfig::default()).unwrap(), log, sim, config }
    }

    pub fn time_in(&self, time: Duration) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.sim.wall_clock() as u64) + time
    }

    pub fn schedule(&self, value: impl ToString, due: SystemTime) -> DelayedId {
        self.events.append_at(Record::new(value.to_string()), due).unwrap()
    }

    /// Schedules numbered records of 100 bytes, ten to a batch.
    pub fn schedule_numbers(&self, dues: impl IntoIterator<Item = SystemTime>) -> Vec<DelayedId> {
        let (dues, mut ids): (Vec<_>, _) = (dues.into_iter().collect(), Vec::new());
        for some in dues.chunks(10) {
            let mut batch = self.write_batch();
            for &due in some {
                ids.push(batch.append_at(&self.events, Record::new(number(ids.len())), due).unwrap());
            }
            batch.send().unwrap();
            self.sim.run_until_idle(self);
        }
        self.sync().unwrap();
        ids
    }

    /// Times that are between one and two hours from now, many of them equal.
    pub fn scattered(&self, count: usize) -> Vec<SystemTime> {
        let (mut rng, first) = (fastrand::Rng::with_seed(7), self.time_in(HOUR));
        (0..count).map(|_| first + rng.u32(..360) * 10 * SECOND).collect()
    }

    pub fn prepare(&self, id: &str, values: &[&str]) -> Result<()> {
        let mut batch = self.write_batch();
        values.iter().try_for_each(|value| batch.append(&self.events, Record::new(*value)))?;
        batch.prepare(id)
    }

    pub fn in_doubt(&self) -> Vec<String> {
        self.prepared().unwrap().into_iter().map(|write| write.id).collect()
    }

    pub fn pending(&self) -> u64 {
        self.delayed().unwrap().pending
    }

    /// Lets time pass and does the background work, with the retries that it asks for.
    pub fn wait(&self, time: Duration) {
        self.sim.advance(time);
        let mut quiet_rounds = 0;
        while quiet_rounds < 3 {
            let end = self.events.offsets(0).map(|offsets| offsets.end).ok();
            self.sim.run_until_idle(self);
            self.sim.advance(Duration::from_millis(2));
            let is_quiet = end == self.events.offsets(0).map(|offsets| offsets.end).ok()
                && !self.delayed().is_ok_and(|info| matches!(info.stalled_by, Some(skidway::Error::NoRoom { .. })));
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
        }
    }

    pub fn reopen(&mut self) {
        self.close().unwrap();
        self.restart();
    }

    /// Keeps nothing that was not synced.
    pub fn cut_power(&mut self) {
        self.sim.cut_power_keeping(|| false);
        self.restart();
    }

    fn restart(&mut self) {
        *self = Self::on(self.sim.clone(), self.config.clone());
    }

    /// The size of the segments of all topics but `events`, after a checkpoint.
    pub fn hidden_bytes(&self) -> usize {
        self.checkpoint().unwrap();
        let events = self.events.describe().unwrap().partitions.remove(0).directory;
        let files = self.sim.files(DIRECTORY).unwrap().into_iter();
        let hidden = files.filter(|path| path.extension().is_some_and(|it| it == "log") && !path.starts_with(&events));
        hidden.map(|path| self.sim.read_file(path).unwrap().len()).sum()
    }

    /// Runs `work` on copies of this log, with a crash at each of its calls to the disk in turn, and gives `check`
    /// each of them once recovered.
    pub fn crash_at_each_call(&self, work: impl Fn(&Self), check: impl Fn(&Self)) {
        for call in 0.. {
            for fault in [Fault::PowerCut, Fault::Kill] {
                let mut copy = Self::on(self.sim.fork(call), self.config.clone());
                copy.sim.inject(Calls::any().after(call), fault);
                work(&copy);
                if copy.sim.counters().crashes == 0 {
                    return assert!(call > 0, "the work never reached the disk");
                }
                println!("{fault:?} at call {call}");
                copy.restart();
                check(&copy);
            }
        }
    }
}

impl Deref for SimLog {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

pub fn number(number: usize) -> String {
    format!("{number:0100}")
}

/// What [`SimLog::schedule_numbers`] should deliver, of the numbers that are `kept`.
pub fn in_due_order(dues: &[SystemTime], kept: impl Fn(usize) -> bool) -> Vec<String> {
    let mut numbers: Vec<_> = (0..dues.len()).filter(|&index| kept(index)).collect();
    numbers.sort_by_key(|&index| dues[index]);
    numbers.into_iter().map(number).collect()
}

/// The committed values of partition 0.
pub fn values(topic: &Topic) -> Vec<String> {
    values_in(topic, 0)
}

pub fn values_in(topic: &Topic, partition: u32) -> Vec<String> {
    let (mut reader, mut values) = (topic.reader(partition, Start::Earliest).unwrap(), Vec::new());
    loop {
        let records = reader.poll(Duration::ZERO).unwrap();
        if records.is_empty() {
            return values;
        }
        values.extend(records.iter().map(|record| String::from_utf8_lossy(record.value().unwrap()).into_owned()));
    }
}
