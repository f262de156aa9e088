//! What the tests share.

use skidway::{
    Config, Isolation, Log, Record, Result, Start, Topic, TopicConfig,
    sim::{Calls, Fault, Simulation},
};
use std::{
    ops::{Deref, Range},
    path::PathBuf,
    time::Duration,
};

pub const DIRECTORY: &str = "/log";
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Asserts that a call fails in this way, with a known outcome. Gives the error's message.
macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {{
        let error = $result.expect_err(concat!("it should fail with ", stringify!($error)));
        assert!(matches!(&error, $error $(if $guard)?) && !error.outcome_unknown(), "it failed with {error:?}");
        error.to_string()
    }};
}
pub(crate) use assert_fails;

/// A log on a simulated computer, whose background work runs only when the test lets time pass.
pub struct SimLog {
    pub sim: Simulation,
    log: Log,
    config: Config,
}

impl SimLog {
    pub fn new() -> Self {
        Self::with(small())
    }

    pub fn with(config: Config) -> Self {
        Self::on(Simulation::new(1), config)
    }

    pub fn on(sim: Simulation, config: Config) -> Self {
        Self { log: sim.open(DIRECTORY, config.clone()).unwrap(), sim, config }
    }

    /// Makes the topic that most tests need only one of.
    pub fn create(&self, config: TopicConfig) -> Topic {
        self.create_topic("events", config).unwrap()
    }

    /// Lets time pass and does the background work, and then the work which that asks for.
    pub fn wait(&self, time: Duration) {
        for time in [Duration::ZERO, time, Duration::from_millis(200), Duration::from_millis(200)] {
            self.sim.advance(time);
            self.sim.run_until_idle(self);
        }
    }

    pub fn reopen(&mut self) -> Topic {
        self.reopen_after(|_| {})
    }

    pub fn reopen_after(&mut self, while_closed: impl FnOnce(&Simulation)) -> Topic {
        self.close().unwrap();
        while_closed(&self.sim);
        self.restart()
    }

    /// Keeps nothing that was not synced.
    pub fn cut_power(&mut self) -> Topic {
        self.sim.cut_power_keeping(|| false);
        self.restart()
    }

    fn restart(&mut self) -> Topic {
        self.log = self.sim.open(DIRECTORY, self.config.clone()).unwrap();
        self.topic("events").unwrap()
    }

    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let files = self.sim.files(DIRECTORY).unwrap();
        files.into_iter().filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
    }

    pub fn bytes_in(&self, extension: &str) -> usize {
        self.files(extension).iter().map(|path| self.sim.read_file(path).unwrap().len()).sum()
    }

    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let holds = |path: &PathBuf| String::from_utf8_lossy(&self.sim.read_file(path).unwrap()).contains(text);
        self.sim.files(DIRECTORY).unwrap().into_iter().filter(holds).collect()
    }

    /// Runs `work` on copies of this log, with a crash at each of its calls to the disk in turn, and gives `check`
    /// each of them once recovered.
    pub fn crash_at_each_call(&self, work: impl Fn(&Self) -> Result<()>, check: impl Fn(&Self, Topic)) {
        for call in 0.. {
            for fault in [Fault::PowerCut, Fault::Kill] {
                let mut copy = Self::on(self.sim.fork(call), self.config.clone());
                copy.sim.inject(Calls::any().after(call), fault);
                let outcome = work(&copy);
                if copy.sim.counters().crashes == 0 {
                    assert!(call > 0, "the work never reached the disk");
                    return outcome.unwrap();
                }
                println!("{fault:?} at call {call}");
                let topic = copy.restart();
                check(&copy, topic);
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

/// A short journal, which is quick to make and to search.
pub fn small() -> Config {
    Config::default().journal_bytes(256 << 10)
}

pub fn compacted() -> TopicConfig {
    TopicConfig::default().compact(true)
}

pub fn keyed(key: impl ToString, value: impl ToString) -> Record<'static> {
    Record::new(value.to_string()).key(key.to_string())
}

/// Appends a record of 100 bytes for each number.
pub fn append_numbers(topic: &Topic, numbers: Range<u64>) {
    topic.append_all(numbers.map(|number| Record::new(format!("{number:0100}")))).unwrap();
}

/// Asserts that partition 0 holds exactly what [`append_numbers`] put at these offsets.
#[track_caller]
pub fn assert_numbers(topic: &Topic, offsets: Range<u64>) {
    assert_eq!(range(topic), offsets);
    let expected: Vec<_> = offsets.map(|offset| (offset, String::new(), Some(format!("{offset:0100}")))).collect();
    assert!(rows(topic) == expected, "the records differ");
}

pub fn range(topic: &Topic) -> Range<u64> {
    topic.offsets(0).map(|offsets| offsets.start..offsets.end).unwrap()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.into()).unwrap()
}

/// A record's offset, key and value.
pub type Row = (u64, String, Option<String>);

pub fn row(offset: u64, key: &str, value: &str) -> Row {
    (offset, key.into(), Some(value.into()))
}

/// The committed records of partition 0.
pub fn rows(topic: &Topic) -> Vec<Row> {
    rows_in(topic, 0, Isolation::ReadCommitted)
}

pub fn rows_in(topic: &Topic, partition: u32, isolation: Isolation) -> Vec<Row> {
    let (mut reader, mut rows) = (topic.reader(partition, Start::Earliest).unwrap().isolation(isolation), Vec::new());
    loop {
        let records = reader.poll(Duration::ZERO).unwrap();
        if records.is_empty() {
            assert_eq!(reader.position(), topic.offsets(partition).unwrap().readable_end(isolation));
            return rows;
        }
        for record in &records {
            rows.push((record.offset(), text(record.key().unwrap_or_default()), record.value().map(text)));
        }
    }
}

/// Each key's last row, in order.
pub fn last_of_each_key(rows: &[Row]) -> Vec<Row> {
    let mut seen = std::collections::HashSet::new();
    let mut last: Vec<_> = rows.iter().rev().filter(|row| seen.insert(&row.1)).cloned().collect();
    last.reverse();
    last
}

pub fn latest(topic: &Topic, key: impl ToString) -> Option<String> {
    topic.latest(key.to_string()).unwrap().and_then(|record| record.value().map(text))
}

pub fn history(topic: &Topic, key: impl ToString) -> Vec<String> {
    let records = topic.history(key.to_string()).unwrap();
    records.map(|record| text(record.unwrap().value().unwrap_or(b"tombstone"))).collect()
}

/// Plain writes, tombstones, and interleaved transactions of which half abort. None is left open.
pub fn write_mixture(log: &Log, topic: &Topic, rng: &mut fastrand::Rng, steps: usize, keys: u32) {
    let mut open = Vec::new();
    for step in 0..steps {
        let key = rng.u32(..keys).to_string();
        let record = if rng.u8(..8) == 0 { Record::tombstone(key) } else { keyed(key, format!("{step:020}")) };
        match rng.u8(..10) {
            0..=2 => _ = topic.append(record).unwrap(),
            choice if open.is_empty() || choice == 3 && open.len() < 3 => open.push(log.begin().unwrap()),
            4 => drop(open.swap_remove(rng.usize(..open.len())).commit().unwrap()),
            5 => open.swap_remove(rng.usize(..open.len())).abort().unwrap(),
            _ => _ = rng.choice(&mut open).unwrap().append(topic, record).unwrap(),
        }
    }
    open.into_iter().for_each(|transaction| transaction.abort().unwrap());
}
