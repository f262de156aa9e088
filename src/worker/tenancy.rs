//! The dispatcher's side of one lane, from gaining its partition to giving it up.

use super::{
    attempt::{Rules, Source},
    inbox::Urgency,
    lane::{Lane, Work},
    note::{Note, Running},
    output::Output,
    vigil::{Permit, Vigil},
    window::Place,
};
use crate::{api::Part, format::checkpoint::StoredOffset, partition::Partition, sys::Moment};
use std::sync::Arc;

pub(super) struct Tenancy {
    pub lane: Arc<Lane>,
    pub partition: Arc<Partition>,
    pub vigil: Vigil,
    pub stored: Option<StoredOffset>,
    /// Once the partition is being given up, no record starts after this.
    pub leave_by: Option<Moment>,
    /// Its outputs found no room, and are not tried again before this.
    pub blocked_until: Moment,
    /// When it is in the dispatcher's timers.
    pub timer: Option<Moment>,
}

/// What one lane puts into a commit.
pub(super) struct Cut {
    /// It commits the records before this place.
    pub end: Place,
    pub outputs: Vec<(Place, Arc<Output>)>,
    /// Its offset and note, unless they are stored already.
    pub to_store: Option<StoredOffset>,
    /// Finished records were left for another commit.
    pub has_more: bool,
    /// They were left because their outputs cannot be written now.
    pub is_blocked: bool,
    /// The partition can be let go after it.
    pub is_last: bool,
    winds_down_by: Option<Moment>,
    made_at: Moment,
    note: Note,
    permit: Permit,
    /// The note counts a death for the first record.
    has_trial: bool,
}

/// How much of one lane's output a commit may take.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub outputs: usize,
    /// The output that crosses this is still taken.
    pub bytes: usize,
}

impl Tenancy {
    /// Gives whether the records need a commit before they can run.
    pub fn admit(&mut self, part: Part, rules: &Rules) -> bool {
        let host = &rules.log.engine().host;
        self.lane.change(|work| {
            if self.lane.source == Source::Redeliveries {
                let (now_ms, now) = (host.wall_ms(), host.now());
                let waits = (work.window.end..).zip(part.records().map(|record| rules.backoff_left(record, now_ms)));
                waits.filter(|(_, wait)| !wait.is_zero()).for_each(|(at, wait)| work.schedule.hold(at, now + wait));
            }
            work.schedule.extend(part.records().map(|record| record.key()));
            work.window.push(part);
            work.permit < work.window.end || self.lane.source == Source::Redeliveries
        })
    }

    /// Starts no more records, except until `deadline` those that others have overtaken.
    pub fn leave(&mut self, deadline: Moment) {
        self.leave_by = Some(self.leave_by.map_or(deadline, |earlier| earlier.min(deadline)));
        let work = &mut *self.lane.work.lock();
        let overtaken = if deadline == Moment::AT_ONCE { 0 } else { work.started_until.saturating_sub(1) };
        work.halt = Some(work.halt.map_or(overtaken, |halt| halt.min(overtaken)));
    }

    /// Plans a commit. Nothing is forgotten until it is [confirmed](Self::confirm).
    pub fn cut(&mut self, mut load: Load, now: Moment) -> Cut {
        // A blocked lane's offset and note still go, since a full disk has room for those.
        let (lane, is_blocked) = (self.lane.clone(), now < self.blocked_until);
        lane.change(|work| {
            work.reported = Urgency::None;
            let winds_down_by = self.leave_by.filter(|&deadline| wind_down(work, now < deadline));
            if self.vigil.has_suspects() {
                // Its trial's own note holds a suspect back.
                work.schedule.wake(now);
            }
            let (mut end, mut outputs) = (work.schedule.finished, Vec::new());
            for (&place, output) in work.outputs.range(..end) {
                if is_blocked || outputs.len() == load.outputs || load.bytes == 0 {
                    end = place;
                    break;
                }
                load.bytes = load.bytes.saturating_sub(output.bytes());
                outputs.push((place, output.clone()));
            }
            let has_more = end < work.schedule.finished;
            let is_last = work.halt == Some(0) && work.running == 0 && (!has_more || is_blocked);
            let offset = work.window.offset(end);
            let (mut note, permit) = self.vigil.plan(&lane, work, end, offset.unwrap_or(0));
            if is_last {
                note.running = Running::None;
            }
            let stored = |offset| StoredOffset { partition: lane.id, offset, metadata: note.write(offset) };
            let to_store = offset.map(stored).filter(|new| self.stored.as_ref() != Some(new));
            let (is_blocked, has_trial) = (is_blocked && has_more, permit == Permit::Trial || work.is_on_trial);
            Cut {
                end,
                outputs,
                to_store,
                has_more,
                is_blocked,
                is_last,
                winds_down_by,
                made_at: now,
                note,
                permit,
                has_trial,
            }
        })
    }

    /// The cut is durable. Gives when the lane needs another, even if nothing finishes.
    pub fn confirm(&mut self, cut: Cut) -> Option<Moment> {
        self.stored = cut.to_store.or(self.stored.take());
        self.vigil.confirm(&cut.note, cut.has_trial);
        let again_at = self.lane.change(|work| {
            work.drop_before(cut.end, self.stored.as_ref().map_or(0, |stored| stored.offset));
            match cut.permit {
                Permit::Same => {}
                Permit::Before(place) => work.permit = place,
                Permit::Trial => (work.permit, work.is_on_trial) = (cut.end + 1, true),
            }
            // Only now, so that a failure is counted on disk before the next attempt.
            if self.leave_by.is_none() { work.schedule.wake(cut.made_at) } else { cut.winds_down_by }
        });
        again_at.into_iter().chain(cut.is_blocked.then_some(self.blocked_until)).min()
    }
}

/// Gives whether a lane that is being given up may still start records.
fn wind_down(work: &mut Work, has_time: bool) -> bool {
    // Nothing beyond a record that is waiting can be committed.
    let useful = work.halt.unwrap_or(0).min(work.schedule.first_waiting().unwrap_or(Place::MAX));
    let goes_on = has_time && work.schedule.finished < useful;
    work.halt = Some(if goes_on { useful } else { 0 });
    if work.running == 0 && work.schedule.next().is_none_or(|next| !goes_on || next >= work.permit) {
        work.halt = Some(0);
        work.end_trial();
    }
    work.halt != Some(0)
}
