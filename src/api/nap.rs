//! Readers that follow a fast stream. With `Buffered` each append would wake each of them, and the writer would do
//! little else. So a reader that is woken over and over sleeps a moment instead, for as long as that gathers records.

use super::{Records, records::Part};
use crate::{Durability, engine::Engine, sys::Moment};
use std::time::Duration;

const NAP: Duration = Duration::from_micros(100);
const SHORT_WAIT: Duration = Duration::from_millis(5);
/// A nap is tried after this many short waits in a row, so one that gathers nothing delays few records.
const SHORT_WAITS: u32 = 256;
/// The records that make a nap worth its delay.
const GATHERED: usize = 4;
/// A poll that reads less than this has caught up.
const FULL_POLL_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Naps {
    short_waits: u32,
    began: Moment,
    was_short: bool,
}

impl Naps {
    /// Whether to wait even if there are records, because there can be only a few.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.short_waits >= SHORT_WAITS && self.was_short
    }

    #[inline]
    pub fn note(&mut self, records: &Records) {
        let is_last_of_read = |part: &&Part| part.range.end == part.fetched.records.len();
        let read_out = || records.parts.iter().filter(is_last_of_read);
        self.was_short = read_out().count() == records.parts.len()
            && read_out().map(|part| part.fetched.used_bytes()).sum::<usize>() < FULL_POLL_BYTES;
    }

    /// The reader has caught up, and is about to wait until `deadline`.
    pub fn before_wait(&mut self, engine: &Engine, now: Moment, deadline: Moment) {
        self.began = now;
        if self.short_waits >= SHORT_WAITS && deadline > now {
            engine.host.park(deadline.min(now + NAP));
        }
    }

    pub fn after_wait(&mut self, engine: &Engine, records: &Records) {
        self.note(records);
        if engine.config.durability == Durability::Buffered && engine.host.has_threads() {
            let enough = if self.short_waits >= SHORT_WAITS { GATHERED } else { 1 };
            let gathered: usize = records.parts.iter().map(|part| part.fetched.records.len()).sum();
            let is_busy = gathered >= enough && engine.host.now() - self.began < SHORT_WAIT;
            self.short_waits = if is_busy { self.short_waits.saturating_add(1) } else { 0 };
        }
    }
}
