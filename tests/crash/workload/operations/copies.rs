//! What is made of the log's files alone: backups, a second process's view, and verification.

use crate::{
    support::{DIRECTORY, lose_all_unsynced, tiny},
    workload::{Run, view::View},
};
use skidway::Durability;

/// The copy must be durable, and hold one state of the order with all that was acknowledged or read.
pub fn back_up(run: &mut Run) {
    let directory = format!("/srv/backups/{}", run.next_serial());
    if run.expect_success(run.log().backup(&directory)).is_none() {
        return;
    }
    let view = restore(run, &directory);
    let Some(state) = run.history.visible().iter().map(|state| state.recovered()).find(|state| view.agrees_with(state))
    else {
        panic!("the backup holds {view:?}\nThe states allowed are {:?}", run.history.visible());
    };
    run.last_backup = Some((directory, state));
}

/// It shares files with the log, and nothing that has happened to the log since may have changed it.
pub fn check_last_backup(run: &mut Run) {
    if let Some((directory, state)) = &run.last_backup {
        let view = restore(run, directory);
        assert!(view.agrees_with(state), "the backup holds {view:?}\nIt held {state:?}");
    }
}

/// On another computer, so that the run is not disturbed.
fn restore(run: &Run, directory: &str) -> View {
    let elsewhere = run.sim.fork(0);
    lose_all_unsynced(&elsewhere);
    let copy = elsewhere.open(directory, tiny(Durability::Synced)).expect("a backup opens");
    assert!(copy.recovery().clean && !copy.recovery().created, "{:?}", copy.recovery());
    let view = View::read(&copy).expect("a backup can be read");
    elsewhere.kill();
    view
}

/// A read-only log must show one state of the order, with all that was acknowledged or read.
pub fn look_from_outside(run: &mut Run) {
    let seen = run.sim.open_read_only(DIRECTORY).and_then(|outside| View::read(&outside));
    if let Some(view) = run.expect_success(seen) {
        let allowed = run.history.visible();
        let is_allowed = allowed.iter().any(|state| view.agrees_with(state));
        assert!(is_allowed, "a second process sees {view:?}\nThe states allowed are {allowed:?}");
    }
}

/// No crash or fault leaves anything that counts as damage.
pub fn verify(run: &mut Run) {
    if let Some(verification) = run.expect_success(run.sim.verify(DIRECTORY)) {
        assert_eq!(verification.damage, []);
    }
}
