//! Decodes checkpoints, journal entries and status files, and opens a log with those that decode.
//!
//! An input is a byte that says which it is, a byte of choices for the log's life, and then a body, which is given
//! the checksums that it needs.

#![no_main]

use libfuzzer_sys::fuzz_target;
use skidway::sim::{Simulation, fuzzing};
use skidway_fuzz::{
    exercise::{self, MEMORY_BYTES, unless_damaged},
    sample::{self, DIRECTORY, Ending},
    sample_files, sample_log, within_memory, write_seeds,
};
use std::sync::LazyLock;

/// Stands between entries in place of their lengths, so that a mutation can make one longer or shorter.
const SEPARATOR: [u8; 2] = [0xfe, 0xed];

static INTACT: LazyLock<[Simulation; 2]> = LazyLock::new(|| [Ending::Closed, Ending::Killed].map(sample_log));

fn seeds() -> Vec<Vec<u8>> {
    let body = |sim, name| fuzzing::body_of(&sample_files(sim, name)[0]).to_vec();
    let entries = fuzzing::entries(&INTACT[1], DIRECTORY.as_ref());
    let busy = INTACT[1].fork(0);
    let log = busy.open(DIRECTORY, sample::config()).unwrap();
    let _open = log.begin().unwrap();
    busy.run_until_idle(&log);
    let mut seeds = vec![
        [&[0, 0x3f][..], &body(&INTACT[0], "checkpoint.0")].concat(),
        [&[1, 0x3f][..], &body(&INTACT[1], "checkpoint.0")].concat(),
        [&[2, 0x3f][..], &entries.join(&SEPARATOR[..])].concat(),
        [&[3, 0][..], &body(&busy, "status")].concat(),
    ];
    seeds.extend(entries.windows(2).map(|pair| [&[2, 0x34][..], &pair.join(&SEPARATOR[..])].concat()));
    seeds
}

fn split(mut body: &[u8]) -> Vec<&[u8]> {
    let mut entries = Vec::new();
    while let Some(at) = body.windows(SEPARATOR.len()).position(|pair| pair == SEPARATOR) {
        entries.push(&body[..at]);
        body = &body[at + SEPARATOR.len()..];
    }
    entries.push(body);
    entries
}

fn run(input: &[u8]) {
    let Some((&[kind, choices], body)) = input.split_first_chunk() else { return };
    let (sim, directory) = (INTACT[usize::from(kind % 4 > 0)].fork(0), DIRECTORY.as_ref());
    let decodes = match kind % 4 {
        0 | 1 => fuzzing::replace_checkpoint(&sim, directory, body),
        2 => fuzzing::replace_entries(&sim, directory, &split(body)),
        _ => return fuzzing::decode_status(body),
    };
    if decodes {
        if choices >> 6 == 3 {
            unless_damaged(sim.repair(directory));
        }
        exercise::live_with(&sim, choices);
    }
}

fuzz_target!(
    init: write_seeds(seeds()),
    |input: &[u8]| {
        LazyLock::force(&INTACT);
        within_memory(MEMORY_BYTES, || run(input));
    }
);
