//! Tells a background job when it is next needed.

use super::{
    Moment,
    sync::{AtomicU64, Mutex, Ordering::SeqCst},
};
use std::task::Waker;

/// The earliest moment that anyone has asked for. Setting it is one load unless that moves it forward.
///
/// No call is lost as long as the reason for it is stored first, under a lock that the job takes after
/// [`take_if_due`](Self::take_if_due).
pub(crate) struct Alarm {
    due: AtomicU64,
    sleeper: Mutex<Option<Waker>>,
}

impl Default for Alarm {
    fn default() -> Self {
        Self { due: AtomicU64::new(Moment::NEVER.0), sleeper: Mutex::default() }
    }
}

impl Alarm {
    pub fn listen(&self, sleeper: Waker) {
        *self.sleeper.lock() = Some(sleeper);
    }

    #[inline]
    pub fn ring(&self) {
        self.set(Moment::AT_ONCE);
    }

    #[inline]
    pub fn set(&self, moment: Moment) {
        if moment < self.due() && moment.0 < self.due.fetch_min(moment.0, SeqCst) {
            self.sleeper.lock().iter().for_each(Waker::wake_by_ref);
        }
    }

    #[inline]
    pub fn due(&self) -> Moment {
        Moment(self.due.load(SeqCst))
    }

    /// Clears the alarm if its time has come.
    pub fn take_if_due(&self, now: Moment) -> bool {
        self.due.fetch_update(SeqCst, SeqCst, |due| (due <= now.0).then_some(Moment::NEVER.0)).is_ok()
    }
}
