//! Syncs, checkpoints, background work and the passing of time.

use crate::workload::Run;
use std::time::Duration;

pub fn sync(run: &mut Run) {
    if run.expect_success(run.log().sync()).is_some() {
        run.acknowledge_as_synced();
    }
}

pub fn checkpoint(run: &mut Run) {
    if run.expect_success(run.log().checkpoint()).is_some() {
        run.acknowledge_as_synced();
    }
}

pub fn step(run: &mut Run) {
    run.sim.advance(Duration::from_millis([0, 0, 3, 300, 1_100][run.rng.usize(..5)]));
    run.sim.step(&run.log());
}

/// Waits out the sync interval, or the checkpoint interval too.
pub fn idle(run: &mut Run) {
    run.sim.advance(Duration::from_secs([1, 1, 60][run.rng.usize(..3)]));
    run.sim.run_until_idle(&run.log());
    if !run.is_troubled() {
        run.acknowledge_as_synced();
    }
}

/// Lets a minute pass, and leaves the work that falls due to a later operation.
pub fn age(run: &mut Run) {
    run.sim.advance(Duration::from_secs(60));
}

pub fn close(run: &mut Run) {
    if run.expect_success(run.log().close()).is_some() {
        run.assume(|model| model.abort_where(|_| true));
        run.acknowledge_as_synced();
    }
    run.must_reopen = true;
}
