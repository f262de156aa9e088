//! Opens a log whose segments, indexes, journal and checkpoints were edited, with or without their checksums mended.
//!
//! An input is a byte that picks the log and the kind of damage, a byte of choices for its life, and then edits.

#![no_main]

use libfuzzer_sys::fuzz_target;
use skidway::sim::{Simulation, fuzzing};
use skidway_fuzz::{
    edits::{self, EDIT_BYTES, Original},
    exercise::{self, Contents, MEMORY_BYTES, unless_damaged},
    random_scripts,
    sample::{DIRECTORY, Ending},
    sample_log, within_memory, write_seeds,
};
use std::sync::LazyLock;

const MAX_EDITS: usize = 12;

struct Intact {
    sim: Simulation,
    files: Vec<Original>,
    contents: Contents,
}

static INTACT: LazyLock<[Intact; 2]> = LazyLock::new(|| {
    [Ending::Closed, Ending::Killed].map(sample_log).map(|sim| Intact {
        files: edits::originals(&sim),
        contents: exercise::live_with(&sim.fork(0), u8::MAX).expect("the sample opens"),
        sim,
    })
});

fn run(input: &[u8]) {
    let Some((&[kind, choices], script)) = input.split_first_chunk() else { return };
    let (intact, is_forged) = (&INTACT[usize::from(kind & 1)], kind & 6 != 0);
    let sim = intact.sim.fork(0);
    edits::apply(&sim, &intact.files, &script[..script.len().min(MAX_EDITS * EDIT_BYTES)], is_forged);
    if kind & 4 != 0 {
        fuzzing::adopt_segments(&sim, DIRECTORY.as_ref());
    }
    if choices >> 6 == 3 {
        return repair(&sim, choices, is_forged);
    }
    if let Some(contents) = exercise::live_with(&sim, choices).filter(|_| !is_forged) {
        check_nothing_is_wrong(&contents, &intact.contents);
    }
}

/// Damage that left a checksum wrong may end a partition early, and can do nothing else to it.
fn check_nothing_is_wrong(found: &Contents, intact: &Contents) {
    for (place, rows) in found {
        // Damage to the journal's last frames may take back a topic's deletion, or the moving of its start.
        let Some(intact) = intact.get(place) else { continue };
        let start = intact.first().map_or(u64::MAX, |row| row.0);
        let rows = &rows[rows.partition_point(|row| row.0 < start)..];
        assert!(intact.starts_with(rows), "{place:?} holds {rows:?}, and held {intact:?}");
    }
}

fn repair(sim: &Simulation, choices: u8, is_forged: bool) {
    let repaired = match sim.repair(DIRECTORY) {
        Err(skidway::Error::NoLog { .. }) => return,
        repaired => unless_damaged(repaired),
    };
    if !is_forged {
        assert!(repaired.is_some(), "the repair gave up");
        assert_eq!(sim.verify(DIRECTORY).unwrap().damage, []);
    }
    assert!(exercise::live_with(sim, choices).is_some() || is_forged, "the repaired log does not open");
}

fuzz_target!(
    init: write_seeds((1..4).flat_map(|edits| random_scripts(60, 2 + edits * EDIT_BYTES))),
    |input: &[u8]| {
        LazyLock::force(&INTACT);
        within_memory(MEMORY_BYTES, || run(input));
    }
);
