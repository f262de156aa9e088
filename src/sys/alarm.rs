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
    /// It does not go off before this, whatever is asked.
    earliest: AtomicU64,
    sleeper: Mutex<Option<Waker>>,
}

impl Default for Alarm {
    fn default() -> Self {
        Self { due: AtomicU64::new(Moment::NEVER.0), earliest: AtomicU64::new(0), sleeper: Mutex::default() }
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
        let moment = moment.max(Moment(self.earliest.load(SeqCst)));
        if moment < self.due() && moment.0 < self.due.fetch_min(moment.0, SeqCst) {
            self.sleeper.lock().iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Has it go off at `moment`, and no sooner however often it is set.
    pub fn postpone(&self, moment: Moment) {
        self.earliest.store(moment.0, SeqCst);
        self.set(moment);
    }

    /// Keeps it from going off before `moment`, without setting it.
    pub fn rest_until(&self, moment: Moment) {
        self.earliest.store(moment.0, SeqCst);
    }

    /// Wakes the sleeper now, to look for a reason of its own.
    pub fn wake(&self) {
        self.earliest.store(0, SeqCst);
        self.ring();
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
