//! Making runs from the intake, and keeping them few.

use super::{
    FIRST_RUN,
    queue::Queue,
    run::{Bounds, Run},
    transfer::{Source, Transfer},
};
use crate::{Result, TopicConfig, engine::Engine};

/// The hidden topic gains this many partitions whenever all are in use.
pub(super) const RUNS_AT_A_TIME: u32 = 16;
/// Each run takes a buffer and a share of every search. Beyond this many, the smallest half are merged.
const FEW_RUNS: usize = 32;
/// From this many, a new one has to wait for that.
const MOST_RUNS: usize = 48;

/// A merge that is under way. Every run is in order after each of its steps, so a crash leaves nothing to undo.
pub(super) struct Merge {
    sources: Vec<usize>,
    into: usize,
    /// The cancellations that it is sure to clear away.
    purges: u64,
}

impl Queue {
    /// Moves all of the intake that is in memory to a run.
    pub fn empty_intake(&mut self, engine: &Engine) -> Result<()> {
        let Some(&first) = self.intake.records.keys().next() else {
            return self.commit(engine, Transfer::new(engine, self.tally)).map(drop);
        };
        while self.in_use().len() >= MOST_RUNS && self.merge_some(engine)? {}
        // Records that are scheduled with a fixed delay all end up in one run.
        let precedes = |&index: &usize| self.runs[index].bounds.is_some_and(|bounds| bounds.last < first);
        let into = match self.in_use().into_iter().filter(|&index| !self.is_merging(index)).rfind(precedes) {
            Some(index) => index,
            None => self.unused_run(engine)?,
        };
        while self.move_to_run(engine, Source::Intake, into)? {}
        Ok(())
    }

    /// Does a little of what is worth doing while nothing is due. Gives whether there may be more.
    pub fn tidy(&mut self, engine: &Engine) -> Result<bool> {
        let is_miscounted = self.len() == 0 && self.tally.retired != self.intake.seen;
        if self.intake.needs_emptying() || is_miscounted && self.intake.seen == self.intake.shelf.end() {
            self.empty_intake(engine)?;
        }
        if self.merge.is_none() && self.tally.cancelled * 3 > self.len() && self.len() > 0 {
            // Otherwise cancelled records would keep their space until they are due.
            self.empty_intake(engine)?;
            if self.merge.is_none() {
                let (sources, into) = (self.in_use(), self.unused_run(engine)?);
                self.merge = Some(Merge { sources, into, purges: self.tally.cancelled });
            }
        }
        // The cap's reserve is kept for delivery.
        Ok(engine.is_within_cap() && self.merge_some(engine)?)
    }

    /// Takes a step of a merge, if one is under way or needed.
    fn merge_some(&mut self, engine: &Engine) -> Result<bool> {
        if self.merge.is_none() {
            let Some(sources) = self.worth_merging(engine) else { return Ok(false) };
            self.merge = Some(Merge { sources, into: self.unused_run(engine)?, purges: 0 });
        }
        let Some(merge) = self.merge.take() else { return Ok(false) };
        let moved = self.move_to_run(engine, Source::Runs(&merge.sources), merge.into);
        if !matches!(moved, Ok(false)) {
            self.merge = Some(merge);
        } else if merge.purges > 0 {
            let mut done = Transfer::new(engine, self.tally);
            done.tally.cancelled = done.tally.cancelled.saturating_sub(merge.purges);
            self.commit(engine, done)?;
        }
        moved.map(|_| true)
    }

    fn worth_merging(&self, engine: &Engine) -> Option<Vec<usize>> {
        let mut runs = self.in_use();
        if runs.len() > FEW_RUNS {
            runs.truncate(FEW_RUNS / 2);
            return Some(runs);
        }
        runs.retain(|&index| self.runs[index].is_remnant(engine));
        Some(runs).filter(|remnants| !remnants.is_empty())
    }

    fn move_to_run(&mut self, engine: &Engine, source: Source, into: usize) -> Result<bool> {
        let Run { shelf, bounds, .. } = &self.runs[into];
        let (shelf, mut bounds) = (shelf.clone(), *bounds);
        let moved = self.transfer(engine, source, |transfer, _, id, value| {
            shelf.push(&mut transfer.to.entry, Some(&id.to_bytes()), value);
            bounds = Some(Bounds::with(bounds, id));
            Ok(())
        })?;
        self.runs[into].bounds = bounds;
        Ok(moved)
    }

    /// The runs that hold something, smallest first.
    fn in_use(&self) -> Vec<usize> {
        let mut runs: Vec<_> = (0..self.runs.len()).filter(|&index| self.runs[index].len() > 0).collect();
        runs.sort_by_key(|&index| self.runs[index].len());
        runs
    }

    fn is_merging(&self, index: usize) -> bool {
        self.merge.as_ref().is_some_and(|merge| merge.into == index || merge.sources.contains(&index))
    }

    fn unused_run(&mut self, engine: &Engine) -> Result<usize> {
        let count = self.runs.len();
        let unused = (0..count).filter(|&index| self.runs[index].bounds.is_none() && !self.is_merging(index));
        // New records would keep what is left of an earlier run's last segment.
        if let Some(index) = unused.min_by_key(|&index| self.runs[index].stored_bytes(engine)) {
            return Ok(index);
        }
        let config = TopicConfig::default().partitions(FIRST_RUN + count as u32 + RUNS_AT_A_TIME);
        engine.alter_topic(&self.topic, &config)?;
        self.load_new_runs(engine).map(|()| count)
    }
}
