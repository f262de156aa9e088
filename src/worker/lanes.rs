//! A dispatcher's lanes, and their shares of what may be in flight. What needs doing is kept in lists, so that the
//! cost of a turn follows the lanes that have moved.

use super::{
    Order,
    attempt::{Rules, Source},
    inbox::{Inbox, Urgency},
    lane::{Lane, Work},
    note::Note,
    output::OutputTotal,
    pool::Pool,
    schedule::Schedule,
    tenancy::{Cut, Tenancy},
    vigil::Vigil,
    window::Window,
};
use crate::{
    api::{Haul, Part},
    format::{PartitionId, checkpoint::StoredOffset},
    group::{Intake, redelivery},
    partition::Partition,
    sys::{Moment, sync::Mutex},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

pub(super) struct Lanes {
    pub rules: Arc<Rules>,
    pub pool: Arc<Pool>,
    pub inbox: Arc<Inbox>,
    pub by_id: BTreeMap<PartitionId, Tenancy>,
    /// Those that may have something to commit, and how soon.
    pub changed: BTreeSet<PartitionId>,
    pub urgency: Urgency,
    /// Those that were refused records for want of room, oldest first, and those that may have some again.
    crowded_out: Vec<PartitionId>,
    pub to_resume: Vec<PartitionId>,
    timers: BTreeSet<(Moment, PartitionId)>,
    pub source_partitions: usize,
    /// For each [`Source`].
    in_flight: [InFlight; 2],
    output_total: Arc<OutputTotal>,
    /// What it has taken in this turn.
    pub haul: Haul,
}

#[derive(Clone, Copy, Default)]
struct InFlight {
    /// How many have records.
    lanes: usize,
    bytes: usize,
}

impl Lanes {
    pub fn new(rules: Arc<Rules>) -> Self {
        let (pool, inbox, by_id, changed, urgency, crowded_out, to_resume, timers, in_flight) = Default::default();
        let (source_partitions, haul) = (1, Haul::default());
        // The shares of both sources' lanes come to this.
        let output_total =
            Arc::new(OutputTotal::new(rules.config.max_in_flight_bytes.saturating_mul(2), rules.config.threads));
        Self {
            rules,
            pool,
            inbox,
            by_id,
            changed,
            urgency,
            crowded_out,
            to_resume,
            timers,
            source_partitions,
            in_flight,
            output_total,
            haul,
        }
    }

    /// The records and bytes that one lane may hold.
    fn share(&self, source: Source) -> (usize, usize) {
        let lanes = if source == Source::Topic { self.source_partitions } else { redelivery::PARTITIONS as usize };
        let config = &self.rules.config;
        ((config.max_in_flight / lanes).max(1), (config.max_in_flight_bytes / lanes).max(1))
    }

    pub fn open(&mut self, partition: Arc<Partition>, stored: Option<StoredOffset>) {
        let (id, config) = (partition.id, &self.rules.config);
        let source = if redelivery::is_for_redelivery(&partition.topic) { Source::Redeliveries } else { Source::Topic };
        // Records that others have overtaken have no order left to keep, except with their own key.
        let is_overtaken = source == Source::Redeliveries && id.index != redelivery::partition_after(0);
        let order = if is_overtaken { Order::Key } else { config.order };
        let note = stored.as_ref().and_then(Note::read).unwrap_or_default();
        let ((records, bytes), stride) = (self.share(source), if order == Order::Key { config.threads } else { 1 });
        let vigil = Vigil::after(&note, partition.provisional_end(), records, stride, self.rules.log.engine().layer());

        let mut work = Work::default();
        (work.window, work.schedule) = (Window::at(stored.as_ref().map(|stored| stored.offset)), Schedule::new(order));
        (work.tallies, work.max_output_bytes, work.output_total) = (note.tallies, bytes, self.output_total.clone());
        let lane = Lane { id, source, pool: self.pool.clone(), inbox: self.inbox.clone(), work: Mutex::new(work) };
        let (lane, leave_by, blocked_until, timer) = (Arc::new(lane), None, Moment::AT_ONCE, None);
        self.by_id.insert(id, Tenancy { lane, partition, vigil, stored, leave_by, blocked_until, timer });
    }

    pub fn leave(&mut self, id: PartitionId, deadline: Moment) {
        self.by_id.entry(id).and_modify(|tenancy| tenancy.leave(deadline));
        self.hurry(id);
    }

    /// Puts off trials, or lets them go on. No handler may be running.
    pub fn adjourn(&mut self, is_adjourned: bool) {
        for (&id, tenancy) in self.by_id.iter_mut().filter(|(_, tenancy)| tenancy.vigil.has_suspects()) {
            tenancy.vigil.is_adjourned = is_adjourned;
            tenancy.lane.work.lock().end_trial();
            self.changed.insert(id);
        }
    }

    pub fn close(&mut self, id: PartitionId) {
        self.set_timer(id, None);
        self.account(id, |tenancy| {
            tenancy.leave(Moment::AT_ONCE);
            let work = &mut *tenancy.lane.work.lock();
            work.drop_before(work.window.end, u64::MAX);
        });
        self.by_id.remove(&id);
        self.to_resume.append(&mut self.crowded_out);
    }

    /// The cut is durable.
    pub fn confirm(&mut self, id: PartitionId, cut: Cut) {
        let again_at = self.account(id, |tenancy| tenancy.confirm(cut));
        self.set_timer(id, again_at);
        // They go first, or the lane that frees room would always take it again.
        self.to_resume.append(&mut self.crowded_out);
        self.to_resume.push(id);
    }

    /// Changes a lane's window, and keeps the totals right.
    fn account<T>(&mut self, id: PartitionId, change: impl FnOnce(&mut Tenancy) -> T) -> T {
        let tenancy = self.by_id.get_mut(&id).expect("the lane is open");
        let held = |tenancy: &Tenancy| {
            let window = &tenancy.lane.work.lock().window;
            InFlight { lanes: (window.len() > 0).into(), bytes: window.bytes }
        };
        let (before, answer, after) = (held(tenancy), change(tenancy), held(tenancy));
        let total = &mut self.in_flight[tenancy.lane.source as usize];
        total.lanes = total.lanes + after.lanes - before.lanes;
        total.bytes = total.bytes + after.bytes - before.bytes;
        if self.output_total.take_relief() {
            self.by_id.values().for_each(|tenancy| tenancy.lane.change(|_| {}));
        }
        answer
    }

    pub fn has_records(&self) -> bool {
        self.in_flight.iter().any(|total| total.lanes > 0)
    }

    pub fn hurry(&mut self, id: PartitionId) {
        self.changed.insert(id);
        self.urgency = Urgency::Now;
    }

    pub fn set_timer(&mut self, id: PartitionId, moment: Option<Moment>) {
        let Some(tenancy) = self.by_id.get_mut(&id) else { return };
        mem::replace(&mut tenancy.timer, moment).inspect(|&before| _ = self.timers.remove(&(before, id)));
        self.timers.extend(moment.map(|moment| (moment, id)));
    }

    pub fn next_timer(&self) -> Moment {
        self.timers.first().map_or(Moment::NEVER, |first| first.0)
    }

    pub fn ring_timers(&mut self, now: Moment) {
        while let Some(&(_, id)) = self.timers.first().filter(|first| first.0 <= now) {
            self.set_timer(id, None);
            self.hurry(id);
        }
    }
}

impl Intake for Lanes {
    fn room(&mut self, id: PartitionId) -> Option<(usize, usize)> {
        let lane = &self.by_id.get(&id).filter(|tenancy| tenancy.leave_by.is_none())?.lane;
        let (total, config) = (self.in_flight[lane.source as usize], &self.rules.config);
        let ((records, bytes), window) = (self.share(lane.source), &lane.work.lock().window);
        let room = (records.saturating_sub(window.len()), bytes.saturating_sub(window.bytes));
        if room.0 == 0 || room.1 == 0 {
            return None;
        }
        // Each lane may take one record beyond its share, which many lanes of large records would add up.
        if total.bytes >= config.max_in_flight_bytes && total.lanes > config.threads {
            self.crowded_out.push(id);
            return None;
        }
        Some(room)
    }

    fn take(&mut self, part: Part) {
        let (id, rules) = (part.partition.id, self.rules.clone());
        self.haul = self.haul.and(&part);
        if self.account(id, |tenancy| tenancy.admit(part, &rules)) {
            self.hurry(id);
        }
    }

    fn pass(&mut self, id: PartitionId, offset: u64) {
        self.by_id[&id].lane.work.lock().window.end_offset = Some(offset);
        self.changed.insert(id);
    }
}
