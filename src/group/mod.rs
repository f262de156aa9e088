//! Consumer groups: threads of this process that share partitions, and resume where their group left off.
//!
//! Offsets are the engine's, and durable. Membership is here, in memory alone. A member holds a [lease](lease::Lease) on
//! each partition that it owns, and a commit checks its leases under the order's lock. A lease ends before the next
//! owner reads the offset under that same lock, so a former owner's commit is either seen by the next or refused.
//!
//! Lock order: the registry, then a group's door, then its members,
//! then the engine's locks, then a lease, then a signal. Assignors and
//! listeners run under none.

mod ack;
mod admin;
mod assignor;
mod commit;
mod config;
mod consume;
mod consumer;
mod feed;
mod holdings;
mod lease;
mod membership;
mod poll;
mod rebalance;
pub(crate) mod redelivery;
mod signal;
mod sticky;

pub(crate) use feed::{Feed, Intake};

pub use ack::Ack;
pub use admin::{GroupInfo, GroupPartition, MemberInfo, OffsetChange, ResetTo};
pub use assignor::{Assignor, RangeAssignor, RoundRobinAssignor, SubscribedTopic, Subscriptions};
pub use commit::{Commit, OffsetCommit};
pub use config::{AutoCommit, ConsumerConfig, Rebalancing, Reset};
pub use consumer::{Consumer, TopicPartition};
pub use rebalance::RebalanceListener;
pub use signal::Interrupter;
pub use sticky::StickyAssignor;
