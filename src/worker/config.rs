//! A worker's settings.

use crate::{ConsumerConfig, Result, config::check_range};
use std::time::Duration;

/// Which records a worker handles one after the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Those of one partition, so it can use as many threads as there are partitions.
    #[default]
    Partition,
    /// Those of one key, so one partition can use every thread. Records without a key wait for no other.
    Key,
}

/// Where a record that has failed waits for its next attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retry {
    /// In its place, holding back the later records of its partition or key. It holds no thread.
    #[default]
    InPlace,
    /// Out of the way, in a copy that only its group gets. Later records overtake it, and may run at the same time.
    Redeliver,
}

/// Settings for [`Log::worker`](crate::Log::worker), which refuses any that cannot work.
///
/// ```
/// use skidway::{Order, Retry, WorkerConfig};
/// use std::time::Duration;
///
/// let config = WorkerConfig::default()
///     .threads(8)
///     .order(Order::Key)
///     .retry(Retry::Redeliver)
///     .max_attempts(5)
///     .backoff(Duration::from_secs(1), Duration::from_secs(600));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkerConfig {
    pub(super) threads: usize,
    pub(super) order: Order,
    pub(super) retry: Retry,
    pub(super) max_attempts: u32,
    first_backoff: Duration,
    longest_backoff: Duration,
    pub(super) max_in_flight: usize,
    pub(super) max_in_flight_bytes: usize,
    pub(super) grace: Duration,
    pub(super) max_stall: Duration,
    pub(super) consumer: ConsumerConfig,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        Self {
            threads: 1,
            order: Order::default(),
            retry: Retry::default(),
            max_attempts: 10,
            first_backoff: Duration::from_millis(100),
            longest_backoff: Duration::from_secs(30),
            max_in_flight: 1 << 16,
            max_in_flight_bytes: 32 << 20,
            grace: Duration::from_secs(10),
            max_stall: Duration::from_secs(60),
            consumer: ConsumerConfig::default(),
        }
    }
}

impl WorkerConfig {
    /// How many threads run the handler. One more reads and commits. Default: 1; at most 4,096.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Which records are handled one after the other. Default: [`Order::Partition`].
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Where a record waits for its next attempt. Default: [`Retry::InPlace`].
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// How often a record is attempted, the first time included, before it becomes a dead letter. Default: 10.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// The wait after a record's first failure, which doubles with each further one up to `longest`.
    /// Default: 100 ms and 30 s.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_backoff: first, longest_backoff: longest, ..self }
    }

    /// Limits the records that have been read and not yet committed. Each partition has an equal share, of one record
    /// at least, so that a slow one leaves the others theirs. Redeliveries may take as many again. Default: 65,536.
    pub fn max_in_flight(self, max_in_flight: usize) -> Self {
        Self { max_in_flight, ..self }
    }

    /// As [`max_in_flight`](Self::max_in_flight), for the bytes of those records, and again for the bytes that they
    /// have emitted. A record that is larger than its partition's share is handled all the same. Default: 32 MiB.
    pub fn max_in_flight_bytes(self, max_in_flight_bytes: usize) -> Self {
        Self { max_in_flight_bytes, ..self }
    }

    /// With [`Order::Key`], how long a worker that gives up a partition goes on starting records that others have
    /// overtaken, so that those others can be committed rather than repeated. Default: 10 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// How long commits may find no room, as on a full disk, before the worker ends with that error. Default: 1 min.
    pub fn max_stall(self, max_stall: Duration) -> Self {
        Self { max_stall, ..self }
    }

    /// The worker's settings as a member of its group: name, isolation, reset policy, assignor and rebalancing.
    /// `auto_commit` and `max_poll_interval` do not apply.
    pub fn consumer(self, consumer: ConsumerConfig) -> Self {
        Self { consumer, ..self }
    }

    /// How long a record waits after this many attempts.
    pub(super) fn backoff_after(&self, attempts: u32) -> Duration {
        let Some(doublings) = attempts.checked_sub(1) else { return Duration::ZERO };
        self.first_backoff.saturating_mul(2_u32.saturating_pow(doublings)).min(self.longest_backoff)
    }

    pub(super) fn validate(&self) -> Result<()> {
        check_range("threads", self.threads, 1..=4096)?;
        check_range("max_attempts", self.max_attempts, 1..=u32::MAX)?;
        check_range("the longest backoff", self.longest_backoff, self.first_backoff..=Duration::MAX)?;
        check_range("max_in_flight", self.max_in_flight, 1..=usize::MAX)?;
        check_range("max_in_flight_bytes", self.max_in_flight_bytes, 1..=usize::MAX)
    }
}
