//! What the tests share.

use skidway::{
    Config, DeadLetter, Failure, Job, Log, OwnedRecord, Record, Start, SteppedWorker, Topic, TopicConfig, Worker,
    WorkerConfig, sim::Simulation,
};
use std::{
    ops::{Deref, Range},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

pub const GROUP: &str = "billing";
/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

pub type Handled = Result<(), Failure>;

/// A simulated log with the topics `orders` and `invoices`.
pub struct Shop {
    pub sim: Simulation,
    pub orders: Topic,
    pub invoices: Topic,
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
        Self { sim, orders, invoices: log.ensure_topic("invoices", TopicConfig::default()).unwrap(), log, config }
    }

    /// Appends each number as a value, dealing them to the partitions in turn, with one of `keys` keys.
    pub fn stocked(self, numbers: Range<u64>, keys: u64) -> Self {
        let partition = |number| (number % u64::from(self.orders.partitions())) as u32;
        let order = |number: u64| numbered(number).key((number % keys).to_string()).partition(partition(number));
        self.orders.append_all(numbers.map(order)).unwrap();
        self
    }

    pub fn stepped<'a>(
        &self,
        config: WorkerConfig,
        handler: impl FnMut(&mut Job) -> Handled + 'a,
    ) -> SteppedWorker<'a> {
        self.stepped_worker(GROUP, &[&self.orders], config, handler).unwrap()
    }

    /// Starts a worker whose handler is also given `invoices`.
    pub fn start(
        &self,
        config: WorkerConfig,
        handler: impl Fn(&mut Job, &Topic) -> Handled + Send + Sync + 'static,
    ) -> Worker {
        let invoices = self.invoices.clone();
        self.worker(GROUP, &[&self.orders], config, move |job| handler(job, &invoices)).unwrap()
    }

    pub fn offset(&self, partition: u32) -> u64 {
        self.committed(GROUP, &self.orders, partition).unwrap().unwrap_or(0)
    }

    pub fn invoiced(&self) -> Vec<u64> {
        numbers_in(&self.invoices)
    }

    pub fn dead(&self) -> Vec<DeadLetter> {
        self.dead_letters(GROUP).unwrap().map(Result::unwrap).collect()
    }

    pub fn dead_numbers(&self) -> Vec<u64> {
        self.dead().iter().map(|letter| parse(letter.record.value())).collect()
    }

    /// After a close or a crash.
    pub fn open_again(&mut self) {
        let _ = self.close();
        *self = Self::on(self.sim.clone(), self.config.clone(), self.orders.partitions());
    }
}

impl Deref for Shop {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

pub fn config() -> WorkerConfig {
    WorkerConfig::default()
}

pub fn numbered(number: u64) -> Record<'static> {
    Record::new(number.to_string())
}

pub fn parse(value: Option<&[u8]>) -> u64 {
    str::from_utf8(value.unwrap()).unwrap().parse().unwrap()
}

pub fn number(job: &Job) -> u64 {
    parse(job.value())
}

/// Emits the job's number.
pub fn bill(job: &mut Job, invoices: &Topic) -> Handled {
    Ok(job.append(invoices, numbered(number(job)))?)
}

pub fn records_in(topic: &Topic) -> Vec<OwnedRecord> {
    let mut all = Vec::new();
    for partition in 0..topic.partitions() {
        let mut reader = topic.reader(partition, Start::Earliest).unwrap();
        while let Some(records) = Some(reader.poll(Duration::ZERO).unwrap()).filter(|records| !records.is_empty()) {
            all.extend(records.iter().map(OwnedRecord::from));
        }
    }
    all
}

pub fn numbers_in(topic: &Topic) -> Vec<u64> {
    records_in(topic).iter().map(|record| parse(record.value())).collect()
}

pub fn sorted(numbers: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort();
    numbers
}

/// Asserts that numbers which are equal modulo `lanes` ascend.
#[track_caller]
pub fn assert_ordered(numbers: &[u64], lanes: u64) {
    for lane in 0..lanes {
        assert!(numbers.iter().filter(|&number| number % lanes == lane).is_sorted(), "{lane} in {numbers:?}");
    }
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn drain(worker: &Worker) {
    assert!(worker.wait_until_drained(PATIENCE).unwrap());
}

/// Numbers that threads note and wait for.
#[derive(Clone, Default)]
pub struct Board(Arc<(Mutex<Vec<u64>>, Condvar)>);

impl Board {
    pub fn note(&self, number: u64) {
        self.0.0.lock().unwrap().push(number);
        self.0.1.notify_all();
    }

    pub fn noted(&self) -> Vec<u64> {
        self.0.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        let waited = self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |noted| noted.len() < count);
        assert!(!waited.unwrap().1.timed_out(), "fewer than {count} were noted");
    }
}
