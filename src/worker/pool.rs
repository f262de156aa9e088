//! The lanes that have a record to run, and the threads that wait for one.

use super::{
    attempt::{Handler, Rules},
    lane::Lane,
};
use crate::sys::{
    Host, Moment,
    sync::{AtomicBool, Mutex, Ordering::Relaxed},
};
use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

/// How long a thread stays with a lane while others wait.
const SLICE: Duration = Duration::from_millis(1);
/// A look at the clock costs as much as a quick handler, so a lane that goes fast gets one only this often.
const RECORDS_PER_LOOK: u64 = 32;

#[derive(Default)]
pub(super) struct Pool {
    queue: Mutex<Queue>,
    has_queued: AtomicBool,
}

#[derive(Default)]
struct Queue {
    lanes: VecDeque<Arc<Lane>>,
    sleepers: Vec<Waker>,
    is_closed: bool,
}

impl Pool {
    pub fn push(&self, lane: Arc<Lane>) {
        let mut queue = self.queue.lock();
        if !queue.is_closed {
            queue.lanes.push_back(lane);
            self.has_queued.store(true, Relaxed);
            let sleeper = queue.sleepers.pop();
            drop(queue);
            sleeper.into_iter().for_each(Waker::wake);
        }
    }

    /// The next lane, or `None` once the pool is closed.
    pub fn poll(&self, sleeper: Option<&Waker>) -> Poll<Option<Arc<Lane>>> {
        let mut queue = self.queue.lock();
        // A thread may wake for no reason, and must not then be taken for one that sleeps.
        sleeper.inspect(|sleeper| queue.sleepers.retain(|other| !other.will_wake(sleeper)));
        let lane = queue.lanes.pop_front();
        if lane.is_none() && !queue.is_closed {
            queue.sleepers.extend(sleeper.cloned());
            return Poll::Pending;
        }
        self.has_queued.store(!queue.lanes.is_empty(), Relaxed);
        Poll::Ready(lane)
    }

    pub fn close(&self) {
        let queue = std::mem::replace(&mut *self.queue.lock(), Queue { is_closed: true, ..Queue::default() });
        queue.sleepers.into_iter().for_each(Waker::wake);
    }

    /// A lane with work for more threads is always queued, and is no reason to leave it.
    fn has_other_than(&self, lane: &Arc<Lane>) -> bool {
        self.has_queued.load(Relaxed) && self.queue.lock().lanes.iter().any(|other| !Arc::ptr_eq(other, lane))
    }

    /// Runs lanes until the pool is closed.
    pub fn serve(&self, rules: &Rules, handler: &mut impl Handler) {
        let engine = rules.log.engine();
        while let Some(lane) = engine.block_on(Moment::NEVER, |waker| self.poll(Some(waker))).flatten() {
            lane.run(rules, handler, stay_for(SLICE, &*engine.host, || self.has_other_than(&lane)));
        }
    }
}

/// Tells a thread, after each record, whether it may stay with its lane: for `time`, and then until it is wanted.
pub(super) fn stay_for(time: Duration, host: &dyn Host, is_wanted: impl Fn() -> bool) -> impl FnMut() -> bool {
    let mut looked_at = host.now();
    let (end, mut until_look, mut stride) = (looked_at + time, 1, 1);
    move || {
        until_look -= 1;
        if until_look > 0 {
            return true;
        }
        let now = host.now();
        stride =
            if now - std::mem::replace(&mut looked_at, now) < SLICE { RECORDS_PER_LOOK.min(2 * stride) } else { 1 };
        until_look = stride;
        now < end || !is_wanted()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simulated::SimulatedHost;

    #[test]
    fn a_thread_whose_handler_is_slow_leaves_after_the_record_during_which_it_is_wanted() {
        let (host, is_wanted) = (SimulatedHost::new(1), AtomicBool::new(false));
        let mut may_stay = stay_for(SLICE, &host, || is_wanted.load(Relaxed));
        for _ in 0..40 {
            host.advance(Duration::from_secs(1));
            assert!(may_stay());
        }
        is_wanted.store(true, Relaxed);
        assert!(!may_stay());
    }
}
