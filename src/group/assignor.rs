//! Sharing partitions out among members.

use crate::{Error, Result};

/// Decides which member of a group gets each partition. It runs in a member's poll, under no lock.
///
/// ```
/// use skidway::{Assignor, Subscriptions};
///
/// /// One member takes everything, and the others stand by.
/// struct Failover;
///
/// impl Assignor for Failover {
///     fn name(&self) -> &str {
///         "failover"
///     }
///
///     fn assign(&self, group: &Subscriptions) -> Vec<Vec<usize>> {
///         group.topics.iter().map(|topic| vec![topic.subscribers[0]; topic.owners.len()]).collect()
///     }
/// }
/// ```
pub trait Assignor: Send + Sync {
    /// Members whose assignors have different names cannot be in one group.
    fn name(&self) -> &str;

    /// For each topic in order, and each of its partitions, the member that gets it: one of the topic's subscribers.
    fn assign(&self, group: &Subscriptions) -> Vec<Vec<usize>>;
}

/// What an [`Assignor`] decides from. A member is known by its index in `members`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscriptions {
    /// The members' names, sorted.
    pub members: Vec<String>,
    /// The topics that any of them subscribes to, by name.
    pub topics: Vec<SubscribedTopic>,
}

/// One topic of some [`Subscriptions`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SubscribedTopic {
    /// Its name.
    pub name: String,
    /// The members that subscribe to it, in order. There is at least one.
    pub subscribers: Vec<usize>,
    /// For each partition, the member that was last assigned it, if that one still subscribes.
    pub owners: Vec<Option<usize>>,
}

/// Kafka's range assignor: each topic's partitions are cut into consecutive runs, one for each subscriber. Topics with
/// as many partitions and the same subscribers are cut alike, which suits joins.
#[derive(Clone, Copy, Debug, Default)]
pub struct RangeAssignor;

impl Assignor for RangeAssignor {
    fn name(&self) -> &str {
        "range"
    }

    fn assign(&self, group: &Subscriptions) -> Vec<Vec<usize>> {
        let cut = |SubscribedTopic { subscribers, owners, .. }: &SubscribedTopic| {
            let (each, extra) = (owners.len() / subscribers.len(), owners.len() % subscribers.len());
            let run = |(rank, &member)| std::iter::repeat_n(member, each + usize::from(rank < extra));
            subscribers.iter().enumerate().flat_map(run).collect()
        };
        group.topics.iter().map(cut).collect()
    }
}

/// Kafka's round-robin assignor: all partitions are dealt to the members in turn, passing over those that do not
/// subscribe.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobinAssignor;

impl Assignor for RoundRobinAssignor {
    fn name(&self) -> &str {
        "round-robin"
    }

    fn assign(&self, group: &Subscriptions) -> Vec<Vec<usize>> {
        let mut next = 0;
        let mut deal = |subscribers: &[usize]| {
            let member = subscribers[subscribers.partition_point(|&member| member < next) % subscribers.len()];
            next = member + 1;
            member
        };
        group.topics.iter().map(|topic| topic.owners.iter().map(|_| deal(&topic.subscribers)).collect()).collect()
    }
}

/// Runs an assignor, and refuses an answer that would leave a partition unread.
pub(super) fn assign(assignor: &dyn Assignor, group: &Subscriptions) -> Result<Vec<Vec<usize>>> {
    let assignment = assignor.assign(group);
    let invalid = |reason| Err(Error::InvalidAssignment { assignor: assignor.name().to_owned(), reason });
    if assignment.len() != group.topics.len() {
        return invalid(format!("it covers {} topics of {}", assignment.len(), group.topics.len()));
    }
    for (members, SubscribedTopic { name, subscribers, owners }) in assignment.iter().zip(&group.topics) {
        if members.len() != owners.len() {
            return invalid(format!("it covers {} partitions of {name:?}, which has {}", members.len(), owners.len()));
        } else if let Some(member) = members.iter().find(|member| subscribers.binary_search(member).is_err()) {
            return invalid(format!("member {member} does not subscribe to {name:?}"));
        }
    }
    Ok(assignment)
}
