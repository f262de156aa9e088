//! Telling the user of trouble with Kafka while it lasts, without a line for each attempt.

use crate::{terminal::note, units::duration};
use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// A call that takes longer is mentioned.
const SILENCE: Duration = Duration::from_secs(5);
/// Trouble that lasts is mentioned this often.
const REMINDER: Duration = Duration::from_secs(30);

pub struct Warnings {
    brokers: String,
    warned_at: Mutex<Option<Instant>>,
    waiting_since: Mutex<Option<Instant>>,
}

impl Warnings {
    pub fn new(brokers: &str) -> Self {
        Self { brokers: brokers.to_owned(), warned_at: Mutex::default(), waiting_since: Mutex::default() }
    }

    pub fn warn(&self, trouble: &str) {
        let mut warned_at = lock(&self.warned_at);
        if warned_at.is_none_or(|last| last.elapsed() >= REMINDER) {
            *warned_at = Some(Instant::now());
            note(format_args!("warning: trouble with Kafka at {}: {trouble}; still trying", self.brokers));
        }
    }

    pub fn all_clear(&self) {
        if lock(&self.warned_at).take().is_some() {
            note("Kafka answers again");
        }
    }

    /// Makes a call that waits for Kafka.
    pub fn watch<T>(&self, call: impl FnOnce() -> T) -> T {
        *lock(&self.waiting_since) = Some(Instant::now());
        let outcome = call();
        *lock(&self.waiting_since) = None;
        outcome
    }

    /// For another thread to call now and then: a broker that has frozen causes no error for a long time.
    pub fn mention_silence(&self) {
        if lock(&self.waiting_since).is_some_and(|since| since.elapsed() >= SILENCE) {
            self.warn(&format!("no answer for over {}", duration(SILENCE)));
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
