//! Decides what each partition will hold. It changes nothing.

use super::{
    Loss, LossKind, Repair,
    outcomes::{Evidence, Outcomes},
    scan::{MOST_OFFSETS_PER_SEGMENT, Scan, Stretch},
};
use crate::{
    Damage, Error, Result,
    engine::Remains,
    format::{
        Map, PartitionId, ProducerId,
        batch::{Batch, Kind, Outcome},
        checkpoint::{Segment, StoredPartition},
    },
    partition::{Inventory, SegmentKey},
};
use std::{collections::BTreeSet, ops::Range, path::PathBuf};

pub(super) struct Plan {
    pub report: Repair,
    /// In the order that the checkpoint lists them.
    pub partitions: Vec<PartitionPlan>,
    /// The files whose bytes the repaired log may not all have.
    pub displaced: BTreeSet<PathBuf>,
}

pub(super) struct PartitionPlan {
    pub id: PartitionId,
    pub inventory: Inventory,
    pub parts: Vec<Part>,
    pub outcomes: Outcomes,
    /// No file has it yet.
    pub version: u32,
}

/// One segment of the repaired partition. Offsets for which its source has nothing become empty batches.
pub(super) struct Part {
    pub offsets: Range<u64>,
    pub source: Source,
}

pub(super) enum Source {
    /// The file stays as it is.
    Kept(Segment),
    /// The intact batches of a file.
    File(Segment),
    Nothing,
    /// What the journal holds below `until`, with the batches from `moved_from` on that much further up, and last an
    /// abort for each producer.
    Tail {
        until: u64,
        moved_from: u64,
        shift: u64,
        aborts: Vec<ProducerId>,
    },
}

impl Plan {
    pub fn make(remains: &Remains) -> Result<Self> {
        let damage = remains.damage.iter().cloned().map(Damage::from_error).collect::<Result<Vec<_>>>()?;
        let mut displaced: BTreeSet<_> = damage.iter().map(|damage| damage.path.clone()).collect();
        if remains.journal.is_incomplete() {
            displaced.insert(remains.journal_path.clone());
            // Remembered ids go with the setting that they belong to.
            for id in remains.store.partitions_on_disk()?.into_iter().filter(|&id| !is_listed(remains, id)) {
                let keys = remains.store.inventory(id)?.segments.into_iter();
                displaced.extend(keys.map(|base_offset| {
                    remains.store.paths.segment(SegmentKey { partition: id, base_offset, version: 0 })
                }));
            }
        }
        let report = Repair { damage, notes: notes(remains), ..Repair::default() };
        let mut plan = Self { report, partitions: Vec::new(), displaced };

        let mut committed = Map::<PartitionId, u64>::default();
        for stored in remains.checkpoint.groups.iter().flat_map(|(_, offsets)| offsets) {
            let furthest = committed.entry(stored.partition).or_default();
            *furthest = stored.offset.max(*furthest);
        }
        for topic in &remains.checkpoint.topics {
            for (id, stored) in topic.all_partitions() {
                let (parts, outcomes) = Default::default();
                let planner =
                    Planner { remains, plan: &mut plan, topic: &topic.name, id, stored, next: 0, parts, outcomes };
                let partition = planner.run(committed.get(&id).copied().unwrap_or(0))?;
                plan.partitions.push(partition);
            }
        }
        Ok(plan)
    }
}

fn is_listed(remains: &Remains, id: PartitionId) -> bool {
    let topic = remains.checkpoint.topics.iter().find(|topic| topic.id == id.topic);
    topic.is_some_and(|topic| match id.index {
        PartitionId::REMEMBERED_IDS => topic.remembered_ids.is_some(),
        index => index < topic.settings.partitions(),
    })
}

fn notes(remains: &Remains) -> Vec<String> {
    let general = if !remains.has_checkpoint {
        Some(
            "the checkpoint is lost, and with it group offsets, producers, remembered ids, deletions that had not reached the files, and all that only the journal held",
        )
    } else if remains.journal.is_open_ended {
        Some(
            "the journal's end is lost, and nothing says how much was written there: offsets that only it knew of may be used again",
        )
    } else if remains.journal.is_incomplete() {
        Some(
            "the lost part of the journal may also have held offset commits, producers' progress, deletions and changes to topics",
        )
    } else {
        None
    };
    let stand_ins = remains
        .strays
        .stand_ins
        .iter()
        .map(|name| format!("topic {name:?} is rebuilt from its records, with default settings"));
    let without_id = remains.strays.without_id.iter().map(|name| {
        format!("topic {name:?} was created after the damage and is lost; any records of it are in a topic named recovered-N")
    });
    general.map(String::from).into_iter().chain(stand_ins).chain(without_id).collect()
}

struct Planner<'a> {
    remains: &'a Remains,
    plan: &'a mut Plan,
    topic: &'a str,
    id: PartitionId,
    stored: &'a StoredPartition,
    /// All offsets below this are accounted for.
    next: u64,
    parts: Vec<Part>,
    outcomes: Outcomes,
}

impl Planner<'_> {
    /// A group has read up to `committed`.
    fn run(mut self, committed: u64) -> Result<PartitionPlan> {
        let (remains, id, stored) = (self.remains, self.id, self.stored);
        let inventory = remains.store.inventory(id)?;
        let version = stored.segments.iter().map(|segment| segment.version).fold(inventory.last_version, u32::max) + 1;
        let mut tail = Vec::new();
        let listed = remains
            .partition(id)
            .each_tail_batch(|bytes, _| Batch::decode(bytes).map(|batch| Stretch::add(&mut tail, batch.summary)));
        listed.map_err(|cause| cause.in_file(&remains.journal_path, 0))?;
        let tail_start = tail.first().map_or(stored.end, |first| first.offsets.start);

        self.next = stored.segments.first().map_or(tail_start, |first| first.base_offset);
        stored.segments.iter().try_for_each(|segment| self.take_listed(segment))?;

        let moved_from = remains.misplaced_from(id).clamp(tail_start, stored.end);
        let mut used_until = 0;
        if remains.journal.is_incomplete() {
            let surplus = self.scan_surplus(&inventory)?;
            let written_until = surplus.iter().filter_map(Scan::end).max().unwrap_or(0);
            used_until = committed.max(written_until).max(inventory.reached(&remains.store));
            // Records that outlived a hole in the journal may be in these files too, and would be there twice.
            if moved_from == stored.end && written_until > stored.end {
                tail.clear();
                self.take_surplus(surplus, version)?;
            }
        }
        self.take_tail(&tail, moved_from, used_until);

        let Self { mut parts, outcomes, plan, .. } = self;
        if let Some(Part { offsets, .. }) =
            parts.iter().find(|part| part.offsets.end - part.offsets.start > MOST_OFFSETS_PER_SEGMENT)
        {
            let (path, offsets) = (remains.store.paths.partition(id), Some(offsets.clone()));
            let detail = "the checkpoint or a file's name claims more offsets than can have been lost; move that away";
            return Err(Error::Corrupt { path, position: 0, offsets, detail: detail.to_owned() });
        }
        for part in parts.iter_mut().filter(|part| outcomes.fates.range(part.offsets.clone()).next().is_some()) {
            if let Source::Kept(segment) = part.source {
                plan.displaced.insert(remains.store.open_segment(id, &segment)?.path().to_owned());
                part.source = Source::File(segment);
            }
        }
        Ok(PartitionPlan { id, inventory, parts, outcomes, version })
    }

    fn take_listed(&mut self, segment: &Segment) -> Result<()> {
        let (store, base_offset) = (&self.remains.store, segment.base_offset);
        let scan = Scan::of_listed(self.remains, self.id, segment)?;
        let indexed = if scan.damage.is_empty() { None } else { store.indexed_aborts(self.id, segment) };
        let source = match (scan.damage.is_empty(), scan.stretches.is_empty()) {
            (true, _) => Source::Kept(*segment),
            (false, false) => Source::File(*segment),
            (false, true) => Source::Nothing,
        };
        self.take_file(scan, segment.end.offset, source, Some(&Evidence { stored: self.stored, base_offset, indexed }))
    }

    /// What was written to segments after the checkpoint. Recovery cuts it, since a whole journal has it all.
    fn scan_surplus(&mut self, inventory: &Inventory) -> Result<Vec<Scan>> {
        let (store, mut scans) = (&self.remains.store, Vec::new());
        self.plan.displaced.extend(inventory.staged.iter().cloned());
        let last = self.stored.segments.last().filter(|last| last.version == 0);
        let mut from = self.next;
        for &base in &inventory.segments {
            let listed = last.filter(|last| last.base_offset == base);
            if base < self.next && listed.is_none() {
                continue;
            }
            let mut scan = Scan::of_unlisted(store, self.id, base, from)?;
            if let Some(listed) = listed {
                if scan.segment.end.position <= listed.end.position {
                    continue;
                }
                // Damage to what is listed is reported already, and the rest was never synced.
                scan.damage.clear();
                // Copied, since cutting it back before the new checkpoint would lose records to a crash.
                if let Some(Part { source: source @ Source::Kept(_), .. }) = self.parts.last_mut() {
                    *source = Source::File(*listed);
                }
            }
            from = scan.end().unwrap_or(from);
            self.plan.displaced.extend(scan.path.clone());
            scans.push(scan);
        }
        Ok(scans)
    }

    fn take_surplus(&mut self, surplus: Vec<Scan>, version: u32) -> Result<()> {
        if self.stored.end == 0 {
            // Retention may have removed all that came before.
            self.next = surplus.first().map_or(0, |first| first.segment.base_offset);
        }
        for scan in surplus {
            let Some(end) = scan.end() else {
                self.report_damage(&scan)?;
                continue;
            };
            let is_whole = scan.damage.is_empty() && scan.segment.base_offset == self.next;
            let source = if is_whole {
                scan.path.iter().for_each(|path| _ = self.plan.displaced.remove(path));
                // With a version, it is never appended to, and no index or staged file can be mistaken for its own.
                Source::Kept(Segment { version, ..scan.as_found })
            } else {
                Source::File(scan.segment)
            };
            self.take_file(scan, end, source, None)?;
        }
        Ok(())
    }

    fn take_file(&mut self, scan: Scan, end: u64, source: Source, evidence: Option<&Evidence>) -> Result<()> {
        let start = self.next;
        self.report_damage(&scan)?;
        for Stretch { offsets, kind } in scan.stretches {
            self.lose_until(offsets.start, evidence);
            self.next = offsets.end;
            self.outcomes.see(offsets, kind, start);
        }
        self.lose_until(end, evidence);
        self.parts.push(Part { offsets: start..end, source });
        Ok(())
    }

    /// Offsets below `used_until` are known to have been handed out.
    fn take_tail(&mut self, tail: &[Stretch], moved_from: u64, used_until: u64) {
        let (start, journal) = (self.next, &self.remains.journal);
        let (until, moved) = (tail.last().map_or(0, |last| last.offsets.end), self.stored.end - moved_from);
        let placed_until = moved_from.max(start);
        // The moved records had offsets of their own. Those of remembered ids are never shown, and may be used again.
        let skip_to = match self.partition() {
            Some(_) => used_until.max(placed_until + journal.most_lost_offsets() + moved),
            None => placed_until,
        };
        if skip_to > placed_until {
            self.report_loss(placed_until..skip_to, LossKind::Skipped { moved_to: skip_to..skip_to + moved });
        }
        let shift = skip_to - placed_until;
        for Stretch { offsets, kind } in tail {
            let shift = if offsets.start < moved_from { 0 } else { shift };
            self.outcomes.see(offsets.start + shift..offsets.end + shift, *kind, start);
        }

        let (mut open, mut end) = (self.outcomes.open.clone(), skip_to + moved);
        if !journal.is_incomplete() {
            // Even one whose records are all lost, since a read-only log has already counted its marker's offset.
            for run in self.remains.partition(self.id).cut(&self.remains.store).open {
                open.entry(run.producer).or_default();
            }
        }
        for (&producer, batches) in &open {
            // With a whole journal, recovery would abort it too.
            if journal.is_incomplete() {
                batches.iter().for_each(|batch| self.report_loss(batch.clone(), LossKind::Undecided));
            }
            self.outcomes.see(end..end + 1, Kind::Marker(producer, Some(Outcome::Abort)), start);
            end += 1;
        }
        if end > start {
            let source = Source::Tail { until, moved_from, shift, aborts: open.into_keys().collect() };
            self.parts.push(Part { offsets: start..end, source });
        }
    }

    fn lose_until(&mut self, end: u64, evidence: Option<&Evidence>) {
        if end > self.next {
            for batch in self.outcomes.see_hole(end, evidence) {
                self.report_loss(batch, LossKind::Undecided);
            }
            self.report_loss(self.next..end, LossKind::Damaged);
            self.next = end;
        }
    }

    fn partition(&self) -> Option<u32> {
        Some(self.id.index).filter(|&index| index != PartitionId::REMEMBERED_IDS)
    }

    fn report_damage(&mut self, scan: &Scan) -> Result<()> {
        for error in &scan.damage {
            let (topic, partition) = (Some(self.topic.to_owned()), self.partition());
            self.plan.report.damage.push(Damage { topic, partition, ..Damage::from_error(error.clone())? });
            self.plan.displaced.extend(scan.path.clone());
        }
        Ok(())
    }

    fn report_loss(&mut self, offsets: Range<u64>, kind: LossKind) {
        let (offsets, partition) = (offsets.start.max(self.stored.start)..offsets.end, self.partition());
        match self.plan.report.losses.last_mut() {
            _ if offsets.is_empty() => {}
            Some(last)
                if (&*last.topic, last.partition, &last.kind, last.offsets.end)
                    == (self.topic, partition, &kind, offsets.start) =>
            {
                last.offsets.end = offsets.end
            }
            _ => self.plan.report.losses.push(Loss { topic: self.topic.to_owned(), partition, offsets, kind }),
        }
    }
}
