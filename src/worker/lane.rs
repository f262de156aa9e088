//! One partition's work in flight, which handlers and the dispatcher share.

use super::{
    attempt::{Handler, Outcome, Rules, Source},
    inbox::{Inbox, Urgency},
    note::Tally,
    output::{Output, OutputTotal},
    pool::Pool,
    schedule::Schedule,
    window::{Chunk, Place, Window},
};
use crate::{format::PartitionId, sys::sync::Mutex};
use std::{collections::BTreeMap, sync::Arc};

pub(super) struct Lane {
    pub id: PartitionId,
    pub source: Source,
    pub pool: Arc<Pool>,
    pub inbox: Arc<Inbox>,
    pub work: Mutex<Work>,
}

#[derive(Default)]
pub(super) struct Work {
    pub window: Window,
    pub schedule: Schedule,
    /// By offset.
    pub tallies: BTreeMap<u64, Tally>,
    pub outputs: BTreeMap<Place, Arc<Output>>,
    output_bytes: usize,
    pub max_output_bytes: usize,
    pub output_total: Arc<OutputTotal>,
    /// A durable note covers the records before this place, so they may run.
    pub permit: Place,
    /// The permit is for one attempt.
    pub is_on_trial: bool,
    /// Once the lane is being given up, only the records before this place may start.
    pub halt: Option<Place>,
    /// The place after the furthest record that has started.
    pub started_until: Place,
    pub running: usize,
    /// What the dispatcher has been told since it last looked.
    pub reported: Urgency,
    is_queued: bool,
}

impl Work {
    /// The record that may start now.
    #[inline]
    pub fn runnable(&self) -> Option<Place> {
        // The first goes regardless if outputs wait for it, and so does a trial, which other lanes wait for.
        let is_awaited = |place| place == self.window.start && (!self.outputs.is_empty() || self.is_on_trial);
        let has_room =
            |place| self.output_bytes <= self.max_output_bytes && !self.output_total.is_exceeded() || is_awaited(place);
        let limit = self.halt.map_or(self.permit, |halt| halt.min(self.permit));
        self.schedule.next().filter(|&place| place < limit && has_room(place))
    }

    /// Starts a record, and makes `chunk` the one that holds it.
    #[inline]
    fn start(&mut self, chunk: &mut Option<Arc<Chunk>>) -> Option<(Place, Tally)> {
        let place = self.runnable()?;
        self.schedule.start_next();
        (self.running, self.started_until) = (self.running + 1, self.started_until.max(place + 1));
        chunk.take_if(|chunk| !chunk.holds(place));
        let chunk = chunk.get_or_insert_with(|| self.window.chunk(place).clone());
        let tally = if self.tallies.is_empty() { None } else { self.tallies.get(&chunk.record(place).offset()) };
        Some((place, tally.copied().unwrap_or_default()))
    }

    #[inline]
    fn end(&mut self, place: Place, offset: u64, outcome: Outcome) {
        self.running -= 1;
        self.end_trial();
        match outcome {
            Outcome::Finished(output) => {
                output.into_iter().for_each(|output| self.set_output(place, *output));
                self.schedule.finish(place);
            }
            Outcome::AgainAt(moment) => {
                let tally = self.tallies.entry(offset).or_default();
                tally.attempts = tally.attempts.saturating_add(1);
                self.schedule.put_off(place, moment);
            }
        }
    }

    #[inline]
    pub fn end_trial(&mut self) {
        if self.is_on_trial {
            (self.is_on_trial, self.permit) = (false, 0);
        }
    }

    pub fn set_output(&mut self, place: Place, output: Output) {
        let before = self.output_bytes;
        self.output_bytes += output.bytes();
        self.output_bytes -= self.outputs.insert(place, output.into()).map_or(0, |replaced| replaced.bytes());
        self.output_total.change(before, self.output_bytes);
    }

    /// Forgets the records before `place`, whose offset is committed.
    pub fn drop_before(&mut self, place: Place, offset: u64) {
        self.window.drop_before(place);
        self.tallies = self.tallies.split_off(&offset);
        let before = self.output_bytes;
        while let Some(first) = self.outputs.first_entry().filter(|first| *first.key() < place) {
            self.output_bytes -= first.remove().bytes();
        }
        self.output_total.change(before, self.output_bytes);
    }
}

impl Lane {
    /// Changes the work, and finds a thread for any record that may then start.
    pub fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut Work) -> T) -> T {
        let mut work = self.work.lock();
        let answer = change(&mut work);
        self.offer(&mut work);
        answer
    }

    #[inline]
    fn offer(self: &Arc<Self>, work: &mut Work) {
        if !work.is_queued && work.runnable().is_some() {
            work.is_queued = true;
            self.pool.push(self.clone());
        }
    }

    /// Handles records until none may start, or `may_stay` says no. The caller took the lane from the pool.
    /// Gives whether there was any.
    pub fn run(
        self: &Arc<Self>,
        rules: &Rules,
        handler: &mut impl Handler,
        mut may_stay: impl FnMut() -> bool,
    ) -> bool {
        let mut chunk = None;
        let mut next = self.change(|work| {
            work.is_queued = false;
            work.start(&mut chunk)
        });
        let has_run = next.is_some();
        while let (Some((place, tally)), Some(holder)) = (next, &chunk) {
            let record = holder.record(place);
            let (offset, outcome) = (record.offset(), rules.attempt(self.source.letter(record), tally, handler));
            let stays = may_stay();
            let work = &mut *self.work.lock();
            work.end(place, offset, outcome);
            next = if stays { work.start(&mut chunk) } else { None };
            self.offer(work);
            let urgency = if work.running == 0 && work.runnable().is_none() { Urgency::Now } else { Urgency::Soon };
            if urgency > work.reported {
                work.reported = urgency;
                self.inbox.report(self.id, urgency);
            }
        }
        has_run
    }
}
