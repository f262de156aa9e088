//! Every byte of every file is damaged in turn. The log gives right data or names the file, and never leaves a gap.

use crate::sample::{self, DIRECTORY, PARTITIONS, Values};
use skidway::{Error, Log, Record, Result, sim::Simulation};
use std::{collections::BTreeSet, path::Path};

struct Expected {
    contents: [(Values, u64); 3],
    progress: [Option<u64>; 3],
    latest: u64,
    first_with_id: skidway::Position,
}

fn latest(log: &Log) -> Result<u64> {
    Ok(log.topic("accounts")?.latest("alice")?.expect("the key is there").offset())
}

fn repeat_id(log: &Log) -> Result<skidway::Position> {
    log.topic("orders")?.append(Record::new("a repeat").partition(1).id("id-0"))
}

/// Gives the errors that it met. All that was answered must be right.
fn errors_in_reading(sim: &Simulation, expected: &Expected, case: &str) -> Vec<Error> {
    let log = match sample::open(sim) {
        Ok(log) => log,
        Err(error) => return vec![error],
    };
    let mut errors = Vec::new();
    for ((name, partition), (values, end)) in PARTITIONS.into_iter().zip(&expected.contents) {
        let topic = log.topic(name).unwrap();
        let (read, ending) = sample::read_until_error(&topic, partition);
        let count = if ending.is_ok() { values.len() } else { read.len() };
        assert!(read.iter().eq(values.iter().take(count)), "{case}: {name} {partition} gave {read:?}");
        assert_eq!(topic.offsets(partition).unwrap().end, *end, "{case}");
        errors.extend(ending.err());
    }
    assert_eq!(sample::progress(&log), expected.progress, "{case}");
    errors.extend(latest(&log).map(|offset| assert_eq!(offset, expected.latest, "{case}")).err());
    errors.extend(repeat_id(&log).map(|at| assert_eq!(at, expected.first_with_id, "{case}")).err());
    // Closing would only cost time.
    sim.kill();
    errors
}

fn kind_of(path: &Path) -> String {
    path.extension().or(path.file_name()).unwrap().to_string_lossy().into_owned()
}

/// Gives the kinds of file in which damage was reported.
fn damage_every_byte(intact: &Simulation) -> BTreeSet<String> {
    let log = sample::open(&intact.fork(1)).unwrap();
    let expected = Expected {
        contents: sample::contents(&log),
        progress: sample::progress(&log),
        latest: latest(&log).unwrap(),
        first_with_id: repeat_id(&log).unwrap(),
    };
    let files = intact.files(DIRECTORY).unwrap();
    let (mut kinds, mut damaged, mut reported) = (BTreeSet::new(), 0, 0);
    for file in &files {
        for place in 0..intact.read_file(file).unwrap().len() {
            let case = format!("byte {place} of {}", file.display());
            let errors = errors_in_reading(&sample::with_flip(intact, file, place), &expected, &case);
            for error in &errors {
                let names_it =
                    matches!(error, Error::Corrupt { path, position, .. } if path == file && *position <= place as u64);
                assert!(names_it, "{case}: {error:?}");
                kinds.insert(kind_of(file));
            }
            (damaged, reported) = (damaged + 1, reported + usize::from(!errors.is_empty()));
        }
    }
    println!("{damaged} bytes of {} files damaged, {reported} reported, the rest harmless", files.len());
    kinds
}

#[test]
fn any_damaged_byte_of_a_closed_log_gives_right_data_or_names_its_file() {
    assert_eq!(Vec::from_iter(damage_every_byte(&sample::closed())), ["frames", "log"]);
}

#[test]
fn any_damaged_byte_of_a_killed_log_gives_right_data_or_names_its_file() {
    assert_eq!(Vec::from_iter(damage_every_byte(&sample::killed())), ["frames", "log"]);
}
