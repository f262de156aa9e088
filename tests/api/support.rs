//! What the tests share.

use skidway::{Config, Durability, Isolation, Log, Reader, Record, RecordRef, Start, Topic, TopicConfig};
use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};
use tempfile::TempDir;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const DURABILITIES: [Durability; 2] = [Durability::Synced, Durability::Buffered];
pub const ISOLATIONS: [Isolation; 2] = [Isolation::ReadCommitted, Isolation::ReadUncommitted];

/// Asserts that a write or a read fails in this way, with a known outcome. Gives the error's message.
macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {{
        let error = $result.expect_err(concat!("it should fail with ", stringify!($error)));
        assert!(matches!(&error, $error $(if $guard)?) && !error.outcome_unknown(), "it failed with {error:?}");
        error.to_string()
    }};
}
pub(crate) use assert_fails;

/// A log in a temporary directory.
pub struct TestLog {
    log: Log,
    config: Config,
    directory: TempDir,
}

impl TestLog {
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        let directory = TempDir::new().unwrap();
        Self { log: Log::open(&directory, config.clone()).unwrap(), config, directory }
    }

    /// A log that syncs only for someone who waits.
    pub fn lingering() -> Self {
        Self::with(Config::default().linger(Duration::from_secs(3600)))
    }

    pub fn create(&self, name: &str, partitions: u32) -> Topic {
        self.create_with(name, TopicConfig::default().partitions(partitions))
    }

    pub fn create_with(&self, name: &str, config: TopicConfig) -> Topic {
        self.log.create_topic(name, config).unwrap()
    }

    pub fn reopen(&mut self) {
        self.reopen_after(|_| {});
    }

    pub fn reopen_after(&mut self, while_closed: impl FnOnce(&Path)) {
        self.log.close().unwrap();
        while_closed(self.directory.path());
        self.log = Log::open(&self.directory, self.config.clone()).unwrap();
    }

    /// Runs `check` on a topic's records wherever they can be: as they are now, in segments, after a reopen, and with
    /// their indexes gone.
    pub fn check_everywhere(&mut self, topic: &str, check: impl Fn(&Topic)) {
        let check = |log: &Log, stage| {
            println!("checking {stage}");
            check(&log.topic(topic).unwrap());
        };
        check(self, "as written");
        self.checkpoint().unwrap();
        check(self, "after a checkpoint");
        self.reopen();
        check(self, "after reopening");
        self.reopen_after(|path| files(path, "idx").iter().for_each(|index| fs::remove_file(index).unwrap()));
        check(self, "without indexes");
    }
}

impl Deref for TestLog {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

/// A record's contents and offset, in a form that a test can build and compare.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub offset: u64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Stored {
    pub fn to_record(&self) -> Record<'_> {
        let record = self.value.as_ref().map_or_else(Record::default, Record::new).timestamp(self.timestamp);
        self.headers.iter().fold(self.key.iter().fold(record, Record::key), |record, (name, value)| match value {
            Some(value) => record.header(name, value),
            None => record.null_header(name),
        })
    }

    /// Timestamps are out of order and often equal.
    pub fn random(rng: &mut fastrand::Rng, max_value_bytes: usize) -> Self {
        let (timestamp, header_count) = (rng.i64(0..1000), rng.usize(0..3));
        let mut bytes = |max| (rng.u8(0..8) > 0).then(|| (0..rng.usize(0..=max)).map(|_| rng.u8(..)).collect());
        let headers = (0..header_count).map(|index| (format!("h{index}"), bytes(4))).collect();
        Self { offset: 0, timestamp, key: bytes(8), value: bytes(max_value_bytes), headers }
    }
}

impl From<RecordRef<'_>> for Stored {
    fn from(record: RecordRef) -> Self {
        Self {
            offset: record.offset(),
            timestamp: record.timestamp(),
            key: record.key().map(Vec::from),
            value: record.value().map(Vec::from),
            headers: record.headers().map(|(name, value)| (name.to_owned(), value.map(Vec::from))).collect(),
        }
    }
}

/// Appends `records` in one write to partition 0, and notes their offsets in them.
pub fn append_stored(topic: &Topic, records: &mut [Stored]) {
    let positions = topic.append_all(records.iter().map(|stored| stored.to_record().partition(0))).unwrap();
    records.iter_mut().zip(positions).for_each(|(stored, at)| stored.offset = at.offset);
}

/// Polls until the reader has caught up.
pub fn drain(reader: &mut Reader) -> Vec<Stored> {
    let mut all = Vec::new();
    loop {
        let records = reader.poll(Duration::ZERO).unwrap();
        if records.is_empty() {
            return all;
        }
        all.extend(records.iter().map(Stored::from));
    }
}

pub fn read(topic: &Topic, partition: u32, start: Start, isolation: Isolation) -> Vec<Stored> {
    drain(&mut topic.reader(partition, start).unwrap().isolation(isolation))
}

pub fn committed(topic: &Topic, partition: u32) -> Vec<Stored> {
    read(topic, partition, Start::Earliest, Isolation::ReadCommitted)
}

pub fn texts(records: Vec<Stored>) -> Vec<String> {
    records.into_iter().map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect()
}

/// The committed values of partition 0.
pub fn values(topic: &Topic) -> Vec<String> {
    texts(committed(topic, 0))
}

/// The files under a directory that have this extension, in order.
pub fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|actual| actual == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

pub fn edit_file(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// A waker that a test can wait on.
pub struct Task {
    waker: Waker,
    wakeups: mpsc::Receiver<()>,
}

struct Wakeups(mpsc::Sender<()>);

impl Wake for Wakeups {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

impl Task {
    pub fn new() -> Self {
        let (sender, wakeups) = mpsc::channel();
        Self { waker: Arc::new(Wakeups(sender)).into(), wakeups }
    }

    pub fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        pin!(future).poll(&mut Context::from_waker(&self.waker))
    }

    /// Polls only when woken, so a lost wake-up fails the test.
    pub fn resume<F: Future + Unpin>(&self, future: &mut F) -> F::Output {
        loop {
            self.wakeups.recv_timeout(PATIENCE).expect("the task was never woken");
            if let Poll::Ready(output) = self.poll(future) {
                return output;
            }
        }
    }
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    let (task, mut future) = (Task::new(), pin!(future));
    task.waker.wake_by_ref();
    task.resume(&mut future)
}
