//! Why a group is behind.

use skidway::GroupPartition;
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    OffsetDeleted,
    NoConsumer,
    SlowConsumer,
    OpenTransaction(u64),
}

impl Cause {
    /// Its name in JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::OffsetDeleted => "offset_deleted",
            Self::NoConsumer => "no_consumer",
            Self::SlowConsumer => "slow_consumer",
            Self::OpenTransaction(_) => "open_transaction",
        }
    }

    fn words(self) -> String {
        match self {
            Self::OpenTransaction(id) => format!("open transaction {id}"),
            other => other.code().replace('_', " "),
        }
    }
}

pub fn causes(partition: &GroupPartition) -> impl Iterator<Item = Cause> {
    let of_consumer = if partition.committed.is_some_and(|next| next < partition.offsets.start) {
        Some(Cause::OffsetDeleted)
    } else {
        (partition.lag > 0).then_some(if partition.owner.is_some() { Cause::SlowConsumer } else { Cause::NoConsumer })
    };
    of_consumer.into_iter().chain(partition.held_by.filter(|_| partition.held_back > 0).map(Cause::OpenTransaction))
}

/// Every cause in these partitions, each once.
pub fn explain(partitions: &[GroupPartition]) -> String {
    let causes: BTreeSet<_> = partitions.iter().flat_map(causes).collect();
    if causes.is_empty() { "-".to_owned() } else { causes.into_iter().map(Cause::words).collect::<Vec<_>>().join(", ") }
}

/// The lag, and what transactions hold back beyond it.
pub fn totals(partitions: &[GroupPartition]) -> (u64, u64) {
    partitions.iter().fold((0, 0), |(lag, held_back), next| (lag + next.lag, held_back + next.held_back))
}
