//! One seeded history: a simulated computer, the log on it, and the judge of each answer that the log gives.

use super::{
    history::History,
    model::{Model, Prediction},
    operations::{Handles, Operation},
    view::View,
};
use crate::support::{DIRECTORY, tiny};
use fastrand::Rng;
use skidway::{
    Durability, Error, Log, Result,
    sim::{Counters, Simulation},
};
use std::{thread, time::Duration};

/// The timeout of the transactions that are not meant to time out, however far a run moves the clock.
pub(super) const AGES: Duration = Duration::from_secs(100_000 * 24 * 3600);

/// The durability that each open asks for.
#[derive(Clone, Copy, Debug)]
pub enum Levels {
    Always(Durability),
    Mixed,
}

pub struct Run {
    pub sim: Simulation,
    pub(super) rng: Rng,
    pub(super) history: History,
    pub(super) handles: Handles,
    /// Where the last backup is, and the state that it was found to hold.
    pub(super) last_backup: Option<(String, Model)>,
    pub(super) durability: Durability,
    pub(super) is_disk_limited: bool,
    /// Whether the disk has been limited since the log was opened.
    pub(super) was_disk_limited: bool,
    /// The log has stopped, or only reopening can tell what it holds.
    pub(super) must_reopen: bool,
    log: Option<Log>,
    levels: Levels,
    at_open: Counters,
    last_serial: u32,
    /// Printed on failure. The first line says how to replay the run.
    trace: Vec<String>,
}

impl Run {
    /// The log is opened by the first operation, so a fault can be injected before that.
    pub fn new(seed: u64, levels: Levels) -> Self {
        Self {
            sim: Simulation::new(seed),
            rng: Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            history: History::new(),
            handles: Handles::default(),
            last_backup: None,
            durability: Durability::Synced,
            is_disk_limited: false,
            was_disk_limited: false,
            must_reopen: true,
            log: None,
            levels,
            at_open: Counters::default(),
            last_serial: 0,
            trace: vec![format!("SKIDWAY_SEED={seed} ({levels:?})")],
        }
    }

    pub fn note(&mut self, line: String) {
        self.trace.push(line);
    }

    /// First recovers from whatever the last operation met.
    pub fn perform<O: FnOnce(&mut Self)>(&mut self, name: &str, operation: O) {
        if self.must_reopen || self.has_crashed() {
            self.reopen();
        }
        self.note(format!("{name}, at call {} and step {}", self.sim.counters().calls, self.history.end()));
        operation(self);
    }

    pub fn perform_all(&mut self, operations: &[Operation]) {
        operations.iter().for_each(|operation| self.perform(operation.name, operation.perform));
    }

    pub fn perform_one_of(&mut self, weighted: &[(u32, Operation)]) {
        let mut left = self.rng.u32(..weighted.iter().map(|(weight, _)| weight).sum::<u32>());
        let chosen = weighted.iter().find(|(weight, _)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
        self.perform_all(&[chosen.expect("the weights cover the range").1]);
    }

    pub(super) fn log(&self) -> Log {
        self.log.clone().expect("the log is open during an operation")
    }

    pub(super) fn model(&self) -> &Model {
        self.history.latest()
    }

    pub(super) fn next_serial(&mut self) -> u32 {
        self.last_serial += 1;
        self.last_serial
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.sim.counters().crashes > self.at_open.crashes
    }

    /// Whether the log has had any reason to fail since it was opened.
    pub(super) fn is_troubled(&self) -> bool {
        self.was_disk_limited || self.has_crashed() || self.sim.counters().faults > self.at_open.faults
    }

    /// Holds a call's result against the model's prediction, and adds what may have happened to the order. Gives both
    /// answers if the call succeeded.
    pub(super) fn judge<T, P>(
        &mut self,
        result: Result<T>,
        predict: impl FnOnce(&mut Model) -> Prediction<P>,
    ) -> Option<(T, P)> {
        let mut next = self.model().clone();
        let prediction = predict(&mut next);
        if let Err(error) = &result {
            self.note(format!("  gave: {error}"));
        }
        let is_unknown = self.has_crashed() || result.as_ref().is_err_and(Error::outcome_unknown);
        if prediction.is_ok() && (is_unknown || result.is_ok()) {
            self.history.push(next);
        }
        match (result, prediction) {
            _ if self.has_crashed() => {}
            (Ok(answer), Ok(expected)) => return Some((answer, expected)),
            (Ok(_), Err(refusal)) => panic!("the call succeeded, and should have failed with {refusal}"),
            // A refusal is an answer too, and must not rest on what a crash could take back.
            (Err(error), Err(refusal)) if format!("{error:?}").starts_with(refusal) => self.acknowledge(),
            (Err(error), prediction) => {
                let refusal = prediction.err();
                assert!(self.is_troubled() && is_from_the_disk(&error), "{error:?}; the model says {refusal:?}");
                self.must_reopen |= is_unknown || matches!(error, Error::Stopped { .. });
            }
        }
        None
    }

    /// Judges a call that changes nothing.
    pub(super) fn expect_success<T>(&mut self, result: Result<T>) -> Option<T> {
        self.judge(result, |_| Ok(())).map(|(answer, ())| answer)
    }

    /// Adds to the order what no call reports.
    pub(super) fn assume(&mut self, change: impl FnOnce(&mut Model)) {
        let mut next = self.model().clone();
        change(&mut next);
        self.history.push(next);
    }

    /// All so far must have the configured durability.
    pub(super) fn acknowledge(&mut self) {
        self.acknowledge_to(self.history.end());
    }

    pub(super) fn acknowledge_to(&mut self, place: usize) {
        self.history.publish(place);
        if self.durability == Durability::Synced {
            self.history.sync_what_is_published();
        }
    }

    /// All so far must survive a power cut.
    pub(super) fn acknowledge_as_synced(&mut self) {
        self.acknowledge();
        self.history.sync_what_is_published();
    }

    /// Opens the log, as often as faults make that fail, and checks all that it holds.
    fn reopen(&mut self) {
        let view = loop {
            self.let_go_of_the_log();
            self.durability = match self.levels {
                Levels::Always(durability) => durability,
                Levels::Mixed => [Durability::Synced, Durability::Buffered][self.rng.usize(..2)],
            };
            self.note(format!("open as {:?}, at call {}", self.durability, self.at_open.calls));
            let opened = self.open_and_read();
            match opened {
                _ if self.has_crashed() => {}
                Ok(view) => break view,
                // A full disk is no excuse: a log opens on one.
                Err(error) if self.sim.counters().faults > self.at_open.faults && is_from_the_disk(&error) => {
                    self.note(format!("  gave: {error}"));
                }
                Err(error) => panic!("the log cannot be opened and read: {error:?}"),
            }
        };
        self.history.resume_from(&view);
        self.acknowledge();
        self.handles = Handles::of(&self.log(), self.model());
        self.must_reopen = false;
    }

    fn open_and_read(&mut self) -> Result<View> {
        let config = tiny(self.durability).max_transaction_timeout(AGES).transaction_timeout(AGES);
        let config = config.compaction_bytes(128).key_index_bytes(1 << 10);
        View::read(self.log.insert(self.sim.open(DIRECTORY, config)?))
    }

    /// A log that is alive is closed, for better or worse, which is how a program meets an error.
    fn let_go_of_the_log(&mut self) {
        if let Some(log) = self.log.take() {
            let _ = log.close();
        }
        self.handles = Handles::default();
        let now = self.sim.counters();
        assert_eq!(now.open_files, 0, "a closed log keeps no descriptor");
        if now.power_cuts > self.at_open.power_cuts {
            self.history.lose_power();
        }
        (self.at_open, self.was_disk_limited) = (now, self.is_disk_limited);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}\nThe run that failed: {}", self.trace.join("\n"), self.trace[0]);
        }
        self.sim.kill();
    }
}

/// Whether a failing or full disk explains the error. It never explains damage, or a bug.
fn is_from_the_disk(error: &Error) -> bool {
    match error {
        Error::Io { cause, .. } => cause.kind() == std::io::ErrorKind::Other,
        Error::DiskFull { .. } | Error::NoRoom { .. } => true,
        Error::Stopped { cause } | Error::OutcomeUnknown { cause } => is_from_the_disk(cause),
        _ => false,
    }
}
