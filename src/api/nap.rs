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
const GATHERED: usize = 3;
/// Naps that have been worth it earn up to this many that are not, since the writer may only have lost its processor.
const FORGIVEN: u32 = 16;
/// A poll that reads less than this has caught up.
const FULL_POLL_BYTES: usize = 32 << 10;

/// What one poll has read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Haul {
    pub records: usize,
    bytes: usize,
    has_left_some: bool,
}

impl Haul {
    #[inline]
    pub fn of(records: &Records) -> Self {
        records.parts.iter().fold(Self::default(), Self::and)
    }

    #[inline]
    pub fn and(self, part: &Part) -> Self {
        Self {
            records: self.records + part.fetched.records.len(),
            bytes: self.bytes + part.fetched.used_bytes(),
            has_left_some: self.has_left_some || part.range.end < part.fetched.records.len(),
        }
    }
}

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
    pub fn note(&mut self, haul: Haul) {
        self.was_short = !haul.has_left_some && haul.bytes < FULL_POLL_BYTES;
    }

    /// For a reader whose reads and waits are not its own to pair up. It has just read `haul`.
    pub fn after_read(&mut self, engine: &Engine, haul: Haul, now: Moment) {
        self.after_wait(engine, haul);
        self.before_wait(engine, now, if self.is_due() { Moment::NEVER } else { now });
    }

    /// The reader has caught up, and is about to wait until `deadline`.
    pub fn before_wait(&mut self, engine: &Engine, now: Moment, deadline: Moment) {
        self.began = now;
        if self.short_waits >= SHORT_WAITS && deadline > now {
            engine.host.park(deadline.min(now + NAP));
        }
    }

    pub fn after_wait(&mut self, engine: &Engine, haul: Haul) {
        self.note(haul);
        if engine.config.durability == Durability::Buffered && engine.host.has_threads() {
            let enough = if self.short_waits >= SHORT_WAITS { GATHERED } else { 1 };
            let is_busy = haul.records >= enough && engine.host.now() - self.began < SHORT_WAIT;
            self.short_waits = match self.short_waits {
                waits if is_busy => (waits + 1).min(SHORT_WAITS + FORGIVEN),
                waits if waits > SHORT_WAITS => waits - 1,
                _ => 0,
            };
        }
    }
}
