//! Who is in a group, which partitions each member should have, and which it has.
//!
//! Nobody waits here. A change marks the assignment stale and signals the members, and each then does its own part in
//! its next poll: computing the assignment if nobody has, letting go of what is no longer its own, and claiming what
//! has become free.

use super::{
    Assignor, ConsumerConfig, Rebalancing, SubscribedTopic, Subscriptions, assignor,
    lease::{self, Lease},
    redelivery::is_for_redelivery,
    signal::Signal,
};
use crate::{
    Error, Result,
    engine::{Engine, SharedTopic},
    format::{Map, PartitionId, status::Roster},
    partition::Partition,
    sys::{
        Moment,
        sync::{Mutex, MutexGuard},
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    task::Wake,
    time::Duration,
};

/// The groups that someone has a handle to.
#[derive(Default)]
pub(super) struct Registry(Mutex<BTreeMap<Arc<str>, Weak<Group>>>);

impl Registry {
    pub fn all(engine: &Engine) -> Vec<Arc<Group>> {
        engine.layer::<Self>().0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// The groups that have members, by name.
    fn rosters(engine: &Engine) -> Vec<Roster> {
        let all = Self::all(engine).into_iter().map(|group| group.members.lock().roster(&group.name));
        all.filter(|roster| !roster.members.is_empty()).collect()
    }
}

pub(super) struct Group {
    pub name: Arc<str>,
    engine: Arc<Engine>,
    timer: u64,
    /// Taken to join, and held while offsets are reset or deleted. That may wait for room, which `members` must not.
    pub door: Mutex<()>,
    members: Mutex<Members>,
}

#[derive(Default)]
pub(super) struct Members {
    pub by_id: BTreeMap<u64, Member>,
    pub leases: Map<PartitionId, Arc<Lease>>,
    /// Counts the assignments that have been made.
    pub generation: u64,
    /// Counts what has happened to members and topics, and how much of that the assignment reflects.
    changes: u64,
    assigned_for: u64,
    is_assigning: bool,
    /// Who should have each partition.
    targets: Map<PartitionId, u64>,
}

pub(super) struct Member {
    pub name: String,
    pub interest: Interest,
    signal: Arc<Signal>,
    max_poll_interval: Duration,
    assignor: Arc<dyn Assignor>,
    rebalancing: Rebalancing,
    target: Vec<Arc<Partition>>,
}

#[derive(Clone)]
pub(super) enum Interest {
    Topics(Vec<Arc<SharedTopic>>),
    /// These partitions, whatever the assignor says.
    Partitions(Vec<Arc<Partition>>),
}

impl Interest {
    pub fn topics(&self) -> &[Arc<SharedTopic>] {
        if let Self::Topics(topics) = self { topics } else { &[] }
    }

    /// The topics that users know of.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<SharedTopic>> {
        self.topics().iter().filter(|topic| !is_for_redelivery(&topic.name))
    }

    /// A worker has one.
    fn redeliveries(&self) -> Option<&Arc<SharedTopic>> {
        self.topics().iter().find(|topic| is_for_redelivery(&topic.name))
    }

    /// Whether a record that one worker sets aside could reach another that has no handler for it.
    fn clashes_with(&self, other: &Self) -> bool {
        let are_workers = self.redeliveries().is_some() && other.redeliveries().is_some();
        are_workers && !self.sources().map(|topic| topic.id).eq(other.sources().map(|topic| topic.id))
    }

    fn partitions(&self) -> &[Arc<Partition>] {
        if let Self::Partitions(partitions) = self { partitions } else { &[] }
    }
}

impl Group {
    pub fn named(engine: &Arc<Engine>, name: &str) -> Arc<Self> {
        engine.call_the_roll_with(Registry::rosters);
        let registry = engine.layer::<Registry>();
        let mut groups = registry.0.lock();
        groups.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let group = Arc::new(Self {
                name: name.into(),
                engine: engine.clone(),
                timer: engine.token(),
                door: Mutex::default(),
                members: Mutex::default(),
            });
            groups.insert(group.name.clone(), Arc::downgrade(&group));
            group
        })
    }

    pub fn members(&self) -> MutexGuard<'_, Members> {
        let members = self.members.lock();
        self.engine.note_status_change();
        members
    }

    /// Whether a member owns every partition that is meant for it.
    pub fn has_its_share(&self, id: u64) -> bool {
        let members = self.members.lock();
        let owns = |partition: &Arc<Partition>| members.leases.get(&partition.id).is_some_and(|at| at.member == id);
        members.assigned_for == members.changes && members.by_id.get(&id).is_some_and(|it| it.target.iter().all(owns))
    }

    /// Adds a member, or changes what one is interested in.
    pub fn join(
        self: &Arc<Self>,
        id: u64,
        config: &ConsumerConfig,
        interest: Interest,
        signal: &Arc<Signal>,
    ) -> Result<()> {
        let _door = self.door.lock();
        let mut members = self.members();
        let others = members.by_id.iter().filter(|&(&other, _)| other != id).map(|(_, other)| other);
        if let Some(other) = others.clone().next() {
            let reason = |used: &dyn std::fmt::Debug| format!("the members of group {:?} use {used:?}", self.name);
            if other.assignor.name() != config.assignor.name() {
                return Err(Error::InvalidSetting { setting: "assignor", reason: reason(&other.assignor.name()) });
            } else if other.rebalancing != config.rebalancing {
                return Err(Error::InvalidSetting { setting: "rebalancing", reason: reason(&other.rebalancing) });
            }
        }
        if others.clone().any(|other| other.interest.clashes_with(&interest)) {
            let reason = format!("the workers of group {:?} have other topics, and all must have the same", self.name);
            return Err(Error::InvalidSetting { setting: "topics", reason });
        }
        let wanted: Map<_, _> = interest.partitions().iter().map(|partition| (partition.id, ())).collect();
        if let Some(taken) =
            others.flat_map(|other| other.interest.partitions()).find(|taken| wanted.contains_key(&taken.id))
        {
            return Err(lease::not_owner(&self.name, taken, "another member has assigned it to itself"));
        }
        let member = Member {
            name: config.name.clone().unwrap_or_else(|| format!("consumer-{id}")),
            interest,
            signal: signal.clone(),
            max_poll_interval: config.max_poll_interval,
            assignor: config.assignor.clone(),
            rebalancing: config.rebalancing,
            target: members.by_id.remove(&id).map(|before| before.target).unwrap_or_default(),
        };
        tracing::debug!(group = &*self.name, member = member.name, "a member joins");
        members.by_id.insert(id, member);
        members.note_change();
        self.set_timer(self.engine.host.now() + config.max_poll_interval);
        Ok(())
    }

    pub fn leave(&self, id: u64) {
        self.members().remove(id, lease::LEFT);
    }

    fn set_timer(self: &Arc<Self>, moment: Moment) {
        self.engine.wake_at(self.timer, moment, &Arc::new(Timer(Arc::downgrade(self))).into());
    }

    /// Removes the members that have gone too long without polling.
    fn expire(self: &Arc<Self>) {
        let now = self.engine.host.now();
        // The thread that runs timers also grows the journal, so it does not wait.
        let Some(mut members) = self.members.try_lock() else { return self.set_timer(now + Duration::from_millis(1)) };
        let overdue: Vec<_> =
            members.by_id.iter().filter(|(_, member)| member.signal.deadline() <= now).map(|(&id, _)| id).collect();
        for id in overdue {
            tracing::warn!(group = &*self.name, member = members.by_id[&id].name, "a member overran max_poll_interval");
            members.remove(id, lease::TIMED_OUT);
        }
        // One that is in a poll has no deadline yet, and cannot get an earlier one than this.
        let next =
            members.by_id.values().map(|member| member.signal.deadline().min(now + member.max_poll_interval)).min();
        next.into_iter().for_each(|next| self.set_timer(next));
    }

    /// Makes a new assignment if the last is stale, and nobody else is at it.
    pub fn reassign(&self) -> Result<()> {
        let mut members = self.members();
        while members.assigned_for != members.changes && !members.is_assigning {
            let Some(assignor) = members.by_id.values().next().map(|member| member.assignor.clone()) else { break };
            let (changes, (view, ids, topics)) = (members.changes, members.subscriptions());
            members.is_assigning = true;
            drop(members);
            let assigning = Assigning(self);
            let assignment = assignor::assign(&*assignor, &view)?;
            std::mem::forget(assigning);
            members = self.members();
            members.is_assigning = false;
            if members.changes == changes {
                let owners = topics.iter().zip(assignment).flat_map(|(topic, owners)| {
                    (0..).zip(owners).filter_map(|(index, owner)| Some((topic.partition(index).ok()?, ids[owner])))
                });
                members.install(owners);
                tracing::info!(
                    group = &*self.name,
                    generation = members.generation,
                    members = ids.len(),
                    "rebalancing"
                );
            }
        }
        Ok(())
    }

    /// Takes the partitions that are meant for a member and are free.
    pub fn claim(&self, id: u64) -> Vec<Arc<Lease>> {
        let Members { by_id, leases, generation, changes, assigned_for, .. } = &mut *self.members();
        let Some(member) = by_id.get(&id).filter(|_| assigned_for == changes) else { return Vec::new() };
        if member.rebalancing == Rebalancing::Eager && leases.values().any(|lease| lease.generation != *generation) {
            return Vec::new();
        }
        let free = member.target.iter().filter(|partition| !leases.contains_key(&partition.id));
        let lease = |partition: &Arc<_>| {
            Lease::new(self.name.clone(), Arc::clone(partition), id, *generation, member.signal.clone())
        };
        let claimed: Vec<_> = free.map(lease).map(Arc::new).collect();
        leases.extend(claimed.iter().map(|lease| (lease.partition.id, lease.clone())));
        claimed
    }
}

impl Members {
    pub fn note_change(&mut self) {
        self.changes += 1;
        self.signal_all();
    }

    fn signal_all(&self) {
        self.by_id.values().for_each(|member| member.signal.note_membership());
    }

    pub fn roster(&self, group: &str) -> Roster {
        let mut owned: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let leases = self.leases.iter().filter(|(_, lease)| !is_for_redelivery(&lease.partition.topic));
        leases.for_each(|(&partition, lease)| _ = owned.entry(lease.member).or_default().insert(partition));
        let topics = self.by_id.values().flat_map(|member| member.interest.sources()).map(|topic| topic.id);
        let describe =
            |(id, member): (_, &Member)| (member.name.clone(), owned.remove(id).into_iter().flatten().collect());
        Roster {
            group: group.to_owned(),
            generation: self.generation,
            is_rebalancing: self.is_rebalancing(),
            topics: topics.collect::<BTreeSet<_>>().into_iter().collect(),
            members: self.by_id.iter().map(describe).collect(),
        }
    }

    /// Marks the assignment stale if a subscribed topic has gained partitions.
    pub fn notice_new_partitions(&mut self, interest: &Interest) {
        let last = |topic: &Arc<SharedTopic>| PartitionId { topic: topic.id, index: topic.partition_count() - 1 };
        let is_unassigned = |topic| !self.targets.contains_key(&last(topic));
        if interest.topics().iter().any(is_unassigned) {
            self.note_change();
        }
    }

    /// Whether some partition is not yet with the member that should have it.
    pub fn is_rebalancing(&self) -> bool {
        let is_settled = |(partition, member)| self.leases.get(partition).map(|lease| &lease.member) == Some(member);
        !self.by_id.is_empty() && (self.assigned_for != self.changes || !self.targets.iter().all(is_settled))
    }

    /// Whether a lease's holder must let go of it.
    pub fn wants_back(&self, lease: &Lease) -> bool {
        let is_eager = self.by_id.get(&lease.member).is_some_and(|member| member.rebalancing == Rebalancing::Eager);
        self.targets.get(&lease.partition.id) != Some(&lease.member) || is_eager && lease.generation != self.generation
    }

    pub fn release(&mut self, leases: &[Arc<Lease>]) {
        for lease in leases.iter().filter(|lease| !lease.has_ended()) {
            lease.end(lease::REASSIGNED);
            self.leases.remove(&lease.partition.id);
        }
        self.signal_all();
    }

    fn remove(&mut self, id: u64, reason: &'static str) {
        let Some(member) = self.by_id.remove(&id) else { return };
        self.leases.extract_if(|_, lease| lease.member == id).for_each(|(_, lease)| lease.end(reason));
        member.signal.note_membership();
        self.note_change();
    }

    /// What the assignor sees, with the id of each member and the handle of each topic.
    fn subscriptions(&self) -> (Subscriptions, Vec<u64>, Vec<Arc<SharedTopic>>) {
        let mut members: Vec<_> =
            self.by_id.iter().filter(|(_, member)| !member.interest.topics().is_empty()).collect();
        members.sort_by_key(|(_, member)| &member.name);
        let mut by_topic: Map<_, (_, Vec<_>)> = Map::default();
        for (index, (_, member)) in members.iter().enumerate() {
            member
                .interest
                .sources()
                .for_each(|topic| by_topic.entry(topic.id).or_insert((topic, Vec::new())).1.push(index));
        }
        let mut topics: Vec<_> = by_topic.into_values().collect();
        topics.sort_by_key(|(topic, _)| (&topic.name, topic.id));

        let indexes: Map<_, _> = members.iter().enumerate().map(|(index, (id, _))| (**id, index)).collect();
        let handles = topics.iter().map(|(topic, _)| Arc::clone(topic)).collect();
        let describe = |(topic, subscribers): (&Arc<SharedTopic>, Vec<usize>)| {
            let owner = |index| {
                let member = indexes.get(self.targets.get(&PartitionId { topic: topic.id, index })?)?;
                subscribers.binary_search(member).is_ok().then_some(*member)
            };
            SubscribedTopic {
                name: topic.name.to_string(),
                owners: (0..topic.partition_count()).map(owner).collect(),
                subscribers,
            }
        };
        let (ids, names) = members.iter().map(|(id, member)| (**id, member.name.clone())).unzip();
        (Subscriptions { members: names, topics: topics.into_iter().map(describe).collect() }, ids, handles)
    }

    /// The assignor never sees these partitions. They are mostly empty, and would upset its balance.
    fn deal_redeliveries(&self) -> Vec<(Arc<Partition>, u64)> {
        let workers: Vec<_> =
            self.by_id.iter().filter_map(|(&id, member)| Some((id, member.interest.redeliveries()?))).collect();
        let deal = |(index, (id, topic)): (u32, &(u64, &Arc<SharedTopic>))| Some((topic.partition(index).ok()?, *id));
        (0..).zip(workers.iter().cycle()).map_while(deal).collect()
    }

    fn install(&mut self, assigned: impl Iterator<Item = (Arc<Partition>, u64)>) {
        self.targets.clear();
        for (&id, member) in &mut self.by_id {
            member.target = member.interest.partitions().to_vec();
            self.targets.extend(member.target.iter().map(|partition| (partition.id, id)));
        }
        for (partition, id) in assigned.chain(self.deal_redeliveries()) {
            if *self.targets.entry(partition.id).or_insert(id) == id {
                self.by_id.entry(id).and_modify(|member| member.target.push(partition));
            }
        }
        (self.generation, self.assigned_for) = (self.generation + 1, self.changes);
        self.signal_all();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.engine.cancel_timer(self.timer);
        let registry = self.engine.layer::<Registry>();
        let mut groups = registry.0.lock();
        // A new group of this name may have taken the place already.
        if groups.get(&self.name).is_some_and(|group| group.strong_count() == 0) {
            groups.remove(&self.name);
        }
    }
}

/// Passes the job on if an assignor fails or panics.
struct Assigning<'a>(&'a Group);

impl Drop for Assigning<'_> {
    fn drop(&mut self) {
        let mut members = self.0.members();
        members.is_assigning = false;
        members.signal_all();
    }
}

struct Timer(Weak<Group>);

impl Wake for Timer {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(Group::expire);
    }
}
