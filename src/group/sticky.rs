//! The default assignor.

use super::{Assignor, Subscriptions};
use std::{cmp::Reverse, collections::BinaryHeap};

/// Shares partitions out as evenly as subscriptions allow, and moves as few as that takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct StickyAssignor;

impl Assignor for StickyAssignor {
    fn name(&self) -> &str {
        "sticky"
    }

    fn assign(&self, group: &Subscriptions) -> Vec<Vec<usize>> {
        let mut shares = Shares { group, held: vec![Vec::new(); group.members.len()] };
        let mut unowned = Vec::new();
        for (index, topic) in group.topics.iter().enumerate() {
            for (partition, owner) in topic.owners.iter().enumerate() {
                owner.map_or(&mut unowned, |member| &mut shares.held[member]).push((index, partition));
            }
        }
        // Those with the fewest takers go first, while there is still room to even out around them.
        unowned.sort_by_key(|&(topic, _)| group.topics[topic].subscribers.len());
        for (topic, partition) in unowned {
            let member = shares.lightest_subscriber(topic);
            shares.held[member].push((topic, partition));
        }
        while shares.even_out() {}

        let mut assignment: Vec<_> = group.topics.iter().map(|topic| vec![0; topic.owners.len()]).collect();
        for (member, held) in shares.held.iter().enumerate() {
            held.iter().for_each(|&(topic, partition)| assignment[topic][partition] = member);
        }
        assignment
    }
}

struct Shares<'a> {
    group: &'a Subscriptions,
    /// Each member's topics and partitions. Those that it had before come first, so they are the last to be moved.
    held: Vec<Vec<(usize, usize)>>,
}

impl Shares<'_> {
    fn lightest_subscriber(&self, topic: usize) -> usize {
        let subscribers = self.group.topics[topic].subscribers.iter().copied();
        subscribers.min_by_key(|&member| self.held[member].len()).expect("a subscribed topic has a subscriber")
    }

    /// Moves partitions, always from the heaviest member that has one to give. Gives whether any moved.
    fn even_out(&mut self) -> bool {
        // With each member's load goes how many of its partitions this pass has not tried yet.
        let mut givers: BinaryHeap<_> =
            self.held.iter().enumerate().map(|(m, held)| (held.len(), Reverse(m), held.len())).collect();
        let mut has_moved = false;
        while let Some((_, Reverse(giver), untried)) = givers.pop() {
            let load = self.held[giver].len();
            let mut refused_topic = None;
            let found = self.held[giver][..untried].iter().enumerate().rev().find_map(|(index, &(topic, _))| {
                let taker = (refused_topic.replace(topic) != Some(topic)).then(|| self.lightest_subscriber(topic))?;
                (self.held[taker].len() + 1 < load).then_some((index, taker))
            });
            if let Some((index, taker)) = found {
                let partition = self.held[giver].remove(index);
                self.held[taker].push(partition);
                givers.push((load - 1, Reverse(giver), index));
                has_moved = true;
            }
        }
        has_moved
    }
}
