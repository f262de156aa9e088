//! One attempt at a record, and what follows from its failure.

use super::{
    Failure, Job, Retry, WorkerConfig,
    letter::{Letter, Postmark},
    note::Tally,
    output::{self, Output},
};
use crate::{Log, Record, RecordRef, sys::Moment};
use std::{
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

/// One death may be chance, however few attempts are allowed.
const MIN_DEATHS: u32 = 2;

pub(super) trait Handler: FnMut(&mut Job) -> Result<(), Failure> {}

impl<F: FnMut(&mut Job) -> Result<(), Failure>> Handler for F {}

/// Where a lane's records come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Topic,
    Redeliveries,
}

impl Source {
    #[inline]
    pub fn letter(self, record: RecordRef) -> Letter {
        let opened = if self == Self::Redeliveries { Letter::open(record) } else { None };
        opened.map_or_else(|| Letter::fresh(record), |(letter, _)| letter)
    }
}

pub(super) enum Outcome {
    Finished(Option<Box<Output>>),
    AgainAt(Moment),
}

/// What all of a worker's threads go by.
pub(super) struct Rules {
    pub log: Log,
    pub group: String,
    pub config: WorkerConfig,
}

impl Rules {
    #[inline]
    pub fn attempt(&self, letter: Letter, tally: Tally, handler: &mut impl Handler) -> Outcome {
        let before = letter.attempts.saturating_add(tally.attempts);
        if tally.deaths >= MIN_DEATHS && before >= self.config.max_attempts {
            let text = format!("the process ended during {} attempts at this record", tally.deaths);
            return self.after_failure(letter, before, &text.into());
        }
        let number = before.saturating_add(1);
        let attempted = panic::catch_unwind(AssertUnwindSafe(|| {
            let mut job = Job::new(&self.log, letter, number);
            let returned = handler(&mut job);
            job.conclude(returned)
        }));
        match attempted {
            Ok(Ok(output)) => Outcome::Finished(output),
            Ok(Err(failure)) => self.after_failure(letter, number, &failure),
            Err(panic) => self.after_failure(letter, number, &Failure::of_panic(&*panic)),
        }
    }

    #[cold]
    fn after_failure(&self, letter: Letter, attempts: u32, failure: &Failure) -> Outcome {
        if failure.is_permanent || attempts >= self.config.max_attempts {
            return Outcome::Finished(Some(self.dead_letter(letter, attempts, &failure.text).into()));
        }
        let (group, topic, at) = (&self.group, letter.topic, letter.position);
        tracing::info!(group, topic, at.partition, at.offset, attempts, %failure, "a record will be tried again");
        match self.config.retry {
            Retry::InPlace => Outcome::AgainAt(self.log.engine().host.now() + self.config.backoff_after(attempts)),
            Retry::Redeliver => {
                Outcome::Finished(Some(Output::Redelivery(self.seal(letter, attempts, ""), attempts).into()))
            }
        }
    }

    pub fn dead_letter(&self, letter: Letter, attempts: u32, error: &str) -> Output {
        let (group, topic, at) = (&self.group, letter.topic, letter.position);
        tracing::warn!(group, topic, at.partition, at.offset, attempts, error, "a record becomes a dead letter");
        Output::DeadLetter(self.seal(letter, attempts, error))
    }

    fn seal(&self, letter: Letter, attempts: u32, error: &str) -> Record<'static> {
        let failed_at = self.log.engine().host.wall_ms();
        output::owned(letter.seal(Postmark { group: &self.group, attempts, error, failed_at }))
    }

    /// What is left of a redelivered record's backoff. A wall clock that is set back cannot make it longer.
    pub fn backoff_left(&self, record: RecordRef, now_ms: i64) -> Duration {
        let Some((_, Postmark { attempts, failed_at, .. })) = Letter::open(record) else { return Duration::ZERO };
        // Both times are rounded down, so one millisecond of their difference may not have passed.
        let passed_ms = now_ms.saturating_sub(failed_at).saturating_sub(1).try_into().unwrap_or(0);
        self.config.backoff_after(attempts).saturating_sub(Duration::from_millis(passed_ms))
    }
}
