//! A consumer's settings.

use super::{Assignor, StickyAssignor};
use crate::{Isolation, Result, api::Allowance, config::check_range, names};
use std::{fmt, sync::Arc, time::Duration};

/// Where a consumer goes when its group has no offset for a partition, or one that retention has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    /// To the partition's start.
    Earliest,
    /// To its end. That place is committed at once, so that a restart or a rebalance skips nothing more.
    Latest,
    /// Nowhere: polls fail until the consumer seeks.
    Error,
}

/// What a consumer commits by itself. It does so in its polls, and when it gives up a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AutoCommit {
    /// Nothing.
    #[default]
    Off,
    /// At this interval, the records that earlier polls returned: polling again says that they are done with.
    Polled(Duration),
    /// At this interval, the records that have been [acknowledged](crate::Ack), as far as the first that has not.
    Acknowledged(Duration),
}

/// How partitions change hands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rebalancing {
    /// Only the partitions that move pause, each until its owner has let go of it.
    #[default]
    Cooperative,
    /// Every member gives up every partition before any is assigned again.
    Eager,
}

/// Settings for [`Log::consumer`](crate::Log::consumer). The defaults never skip a record.
///
/// ```
/// use skidway::{AutoCommit, ConsumerConfig, Reset};
/// use std::time::Duration;
///
/// let config = ConsumerConfig::default()
///     .max_records(500)
///     .reset(Reset::Earliest)
///     .auto_commit(AutoCommit::Polled(Duration::from_secs(5)));
/// ```
#[derive(Clone)]
#[must_use]
pub struct ConsumerConfig {
    pub(super) name: Option<String>,
    pub(super) isolation: Isolation,
    pub(super) allowance: Allowance,
    pub(super) reset: Option<Reset>,
    pub(super) auto_commit: AutoCommit,
    pub(super) max_poll_interval: Duration,
    pub(super) assignor: Arc<dyn Assignor>,
    pub(super) rebalancing: Rebalancing,
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            name: None,
            isolation: Isolation::default(),
            allowance: Allowance::default(),
            reset: None,
            auto_commit: AutoCommit::default(),
            max_poll_interval: Duration::from_secs(5 * 60),
            assignor: Arc::new(StickyAssignor),
            rebalancing: Rebalancing::default(),
        }
    }
}

impl ConsumerConfig {
    /// The member's name, for assignors and in descriptions of the group. Default: `consumer-` and a number.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Which records of transactions to read. Default: [`Isolation::ReadCommitted`].
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// Limits the records of one poll. Default: no limit.
    pub fn max_records(mut self, records: usize) -> Self {
        self.allowance.records = records;
        self
    }

    /// Limits the bytes of one poll, as [`Reader::max_bytes`](crate::Reader::max_bytes) does. Default: 256 KiB.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.allowance.bytes = bytes;
        self
    }

    /// What to do without a usable offset. By default a group that has none starts at the earliest, and one whose
    /// offset retention has passed gets [`Error::OffsetOutOfRange`](crate::Error::OffsetOutOfRange).
    pub fn reset(self, reset: Reset) -> Self {
        Self { reset: Some(reset), ..self }
    }

    /// Whether the consumer commits by itself. Default: [`AutoCommit::Off`].
    pub fn auto_commit(self, auto_commit: AutoCommit) -> Self {
        Self { auto_commit, ..self }
    }

    /// The longest time from the end of one poll to the start of the next. A member that takes longer loses its
    /// partitions, and joins again when it polls. Default: 5 min.
    pub fn max_poll_interval(self, max_poll_interval: Duration) -> Self {
        Self { max_poll_interval, ..self }
    }

    /// How partitions are shared out. All of a group's members must agree. Default: [`StickyAssignor`].
    pub fn assignor(self, assignor: impl Assignor + 'static) -> Self {
        Self { assignor: Arc::new(assignor), ..self }
    }

    /// How partitions change hands. All of a group's members must agree. Default: [`Rebalancing::Cooperative`].
    pub fn rebalancing(self, rebalancing: Rebalancing) -> Self {
        Self { rebalancing, ..self }
    }

    pub(super) fn validate(&self) -> Result<()> {
        check_range("max_records", self.allowance.records, 1..=usize::MAX)?;
        check_range("max_poll_interval", self.max_poll_interval, Duration::from_millis(1)..=Duration::MAX)?;
        self.name.as_deref().map_or(Ok(()), |name| names::check_text("member name", name))
    }
}

impl fmt::Debug for ConsumerConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut config = formatter.debug_struct("ConsumerConfig");
        config.field("name", &self.name).field("isolation", &self.isolation).field("reset", &self.reset);
        config.field("max_records", &self.allowance.records).field("max_bytes", &self.allowance.bytes);
        config.field("auto_commit", &self.auto_commit).field("max_poll_interval", &self.max_poll_interval);
        config.field("assignor", &self.assignor.name()).field("rebalancing", &self.rebalancing).finish()
    }
}
