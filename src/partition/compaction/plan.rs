//! Whether a partition needs compacting, and which segments a pass takes.

use crate::{
    Result,
    format::{
        checkpoint::{Segment, Tombstones},
        settings::TopicSettings,
    },
    partition::{Data, Partition, Store, after},
};
use std::{ops::Range, sync::Arc};

/// A partition remembers this many grace periods. Beyond that, neighbours share the later one.
const MAX_GRACE_PERIODS: usize = 32;

/// What compaction could do for a partition now.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Need {
    /// Its deadline has passed for some record that has not been cleaned.
    pub is_overdue: bool,
    /// Some of those records are stable, so that sealing may let a pass get at them.
    pub has_stable: bool,
    /// A pass would clean records or drop tombstones; would do enough to be worth it; would merge segments.
    pub has_work: bool,
    pub is_worth_it: bool,
    pub can_merge: bool,
    /// When, by the wall clock, to look again even if nothing is written.
    pub next_ms: Option<i64>,
}

pub(super) struct Plan {
    pub settings: Arc<TopicSettings>,
    pub start: u64,
    /// The offsets that can be cleaned and never were.
    pub dirty: Range<u64>,
    pub expired_until: u64,
    has_expired: bool,
    segments: Vec<Segment>,
}

impl Partition {
    /// Only the segments that end by `until` count.
    pub fn need(&self, store: &Store, until: u64) -> Result<Need> {
        let Some(plan) = self.plan_pass(store, until)? else { return Ok(Need::default()) };
        let (data, now_ms) = (self.data.lock(), store.host.wall_ms());
        let segments = data.segments.iter().map(|segment| (segment.end.offset, segment.first_append_ms));
        let batches = data.tail.batches().map(|batch| (batch.summary.end_offset, batch.first_append_ms));
        let oldest_ms = segments.chain(batches).find(|&(end, _)| end > plan.dirty.start).map(|(_, appended)| appended);
        // A tail that is in memory already gives no notice of its next record.
        let oldest_ms = oldest_ms.or(data.tail.is_listed.then_some(now_ms));
        let deadline =
            plan.settings.compaction_deadline().zip(oldest_ms).map(|(deadline, oldest)| after(oldest, deadline));
        let grace =
            data.cleaning.tombstones.first().map(|first| after(first.cleaned_ms, plan.settings.tombstone_grace()));
        let is_overdue = deadline.is_some_and(|deadline| deadline <= now_ms);
        let has_stable = data.current().stable > plan.dirty.start;
        drop(data);

        let bytes = |is_dirty| {
            plan.segments
                .iter()
                .filter(|segment| (segment.end.offset > plan.dirty.start) == is_dirty)
                .map(|segment| segment.end.position)
                .sum::<u64>()
        };
        let is_dirty = !plan.dirty.is_empty();
        Ok(Need {
            is_overdue,
            has_stable,
            has_work: is_dirty || plan.has_expired,
            // Waiting until half is new rewrites each surviving record only a few times.
            is_worth_it: is_dirty && (is_overdue || bytes(true) >= bytes(false)) || plan.has_expired,
            can_merge: plan.groups(store, 0..0, |segment| segment.end.position).iter().any(|group| group.len() > 1),
            next_ms: deadline.into_iter().chain(grace).min(),
        })
    }

    /// Makes its next record start a new segment, so that all before it can be compacted once written out.
    pub fn seal(&self, store: &Store) {
        let mut data = self.data.lock();
        data.tail.seal(&store.buffers);
        data.sealed_until = data.end;
    }

    pub(super) fn plan_pass(&self, store: &Store, until: u64) -> Result<Option<Plan>> {
        let data = self.data.lock();
        let visible = self.visible(&data, store)?;
        if !data.settings.compact() {
            return Ok(None);
        }
        let is_readable =
            |segment: &&Segment| (visible.start + 1..=visible.stable.min(until)).contains(&segment.end.offset);
        let segments: Vec<_> = data.sealed_segments().iter().filter(is_readable).copied().collect();
        let from = data.cleaning.until.max(visible.start);
        let dirty = from..segments.last().map_or(from, |last| last.end.offset.max(from));
        let (grace, now_ms) = (data.settings.tombstone_grace(), store.host.wall_ms());
        let expired = data
            .cleaning
            .tombstones
            .iter()
            .take_while(|tombstones| after(tombstones.cleaned_ms, grace) <= now_ms)
            .last();
        let expired_until = expired.map_or(data.cleaning.expired_until, |tombstones| tombstones.until);
        Ok(Some(Plan {
            settings: data.settings.clone(),
            start: visible.start,
            dirty,
            expired_until,
            has_expired: expired.is_some(),
            segments,
        }))
    }

    /// Notes how far a pass has come, once all its segments are in place. The caller holds the segment writer.
    pub(super) fn finish_pass(&self, store: &Store, until: u64, expired_until: u64, kept_new_tombstone: bool) {
        let cleaning = &mut self.data.lock().cleaning;
        (cleaning.until, cleaning.expired_until) = (until, expired_until);
        let periods = &mut cleaning.tombstones;
        periods.retain(|tombstones| tombstones.until > expired_until);
        periods.extend(kept_new_tombstone.then(|| Tombstones { until, cleaned_ms: store.host.wall_ms() }));
        if periods.len() > MAX_GRACE_PERIODS
            && let Some(closest) = (1..periods.len())
                .min_by_key(|&later| periods[later].cleaned_ms.abs_diff(periods[later - 1].cleaned_ms))
        {
            periods.remove(closest - 1);
        }
    }
}

impl Data {
    /// The segments that will not grow.
    fn sealed_segments(&self) -> &[Segment] {
        let is_growing = |last: &Segment| {
            last.version == 0 && !(last.base_offset < self.sealed_until && last.end.offset >= self.sealed_until)
        };
        &self.segments[..self.segments.len() - usize::from(self.segments.last().is_some_and(is_growing))]
    }
}

impl Plan {
    /// The runs of segments that each become one, for a pass that cleans `mapped` and leaves at most `bytes_left` of each.
    pub fn groups(&self, store: &Store, mapped: Range<u64>, bytes_left: impl Fn(&Segment) -> u64) -> Vec<&[Segment]> {
        let reach = if mapped.is_empty() { self.dirty.start } else { mapped.end };
        let mut rest = &self.segments[..self.segments.partition_point(|segment| segment.base_offset < reach)];
        let mut groups = Vec::new();
        while let Some(first) = rest.first() {
            let mut bytes = 0;
            let fits = |segment: &&Segment| {
                bytes += bytes_left(segment);
                bytes <= store.segment_bytes(&self.settings)
                    // A batch, like a segment in Kafka, counts its offsets in 31 bits.
                    && segment.end.offset - first.base_offset <= i32::MAX as u64
                    // A segment expires with its last record, so old ones must not be tied to much newer ones.
                    && (self.settings.retention_age().is_none() || segment.last_append_ms < after(first.first_append_ms, self.settings.roll_age()))
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            if group.len() > 1 || !mapped.is_empty() || self.has_expired && first.base_offset < self.expired_until {
                groups.push(group);
            }
        }
        groups
    }
}
