//! Directories that were written once and checked in, so that stored data keeps opening.
//!
//! Each has a text file beside it with all that the log showed as it was written. Once a format is released, its
//! directory is never written again: a new version gets a new one. Until then, this writes it anew:
//!
//! ```sh
//! cargo test --test stored -- --ignored write_the_current_format
//! ```

mod description;
mod sample;

use description::describe;
use sample::Ending;
use skidway::{Job, Log, Start, sim::Simulation};
use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

const CURRENT_FORMAT: &str = "format-1";
const FORMATS: [&str; 1] = [CURRENT_FORMAT];
const ENDINGS: [(Ending, &str); 2] = [(Ending::Closed, "closed"), (Ending::Killed, "killed")];
const DESCRIPTION: &str = "contents.txt";

fn stored(format: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(format)
}

/// Shows `look` each file in or below a directory, with its place under `to`.
fn for_each_file(from: &Path, to: &Path, look: &impl Fn(&Path, &[u8])) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { for_each_file(&from, &to, look) } else { look(&to, &fs::read(from).unwrap()) }
    }
}

fn write_file(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
}

/// Gives `check` a copy of each stored directory, and what it should hold.
fn for_each_stored(check: impl Fn(&Path, Ending, &str)) {
    for (format, (ending, name)) in FORMATS.into_iter().flat_map(|format| ENDINGS.map(|ending| (format, ending))) {
        println!("{format}, {name}");
        let copy = tempfile::tempdir().unwrap();
        for_each_file(&stored(format).join(name), copy.path(), &write_file);
        check(copy.path(), ending, &fs::read_to_string(stored(format).join(DESCRIPTION)).unwrap());
    }
}

#[track_caller]
fn assert_holds(log: &Log, expected: &str) {
    let found = describe(log).unwrap();
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.lines().count(), expected.lines().count());
}

#[test]
fn stored_directories_are_intact_and_read_whole_without_a_writer() {
    for_each_stored(|directory, _, expected| {
        assert_eq!(skidway::verify(directory, |_| {}).unwrap().damage, []);
        assert_holds(&Log::open_read_only(directory).unwrap(), expected);
    });
}

#[test]
fn stored_directories_open_read_whole_and_go_on_from_where_they_were() {
    for_each_stored(|directory, ending, expected| {
        let log = Log::open(directory, sample::config()).unwrap();
        let recovery = log.recovery();
        let was_killed = ending == Ending::Killed;
        assert_eq!(
            [!recovery.clean, recovery.entries_replayed > 0, recovery.transactions_aborted > 0],
            [was_killed; 3]
        );
        assert_holds(&log, expected);
        log.close().unwrap();

        let log = Log::open(directory, sample::config()).unwrap();
        assert_holds(&log, expected);
        sample::go_on(&log).unwrap();
    });
}

#[test]
fn the_delayed_records_and_retries_of_stored_directories_come_when_it_is_their_time() {
    for_each_stored(|directory, _, _| {
        let sim = Simulation::new(1);
        for_each_file(directory, sample::DIRECTORY.as_ref(), &|path, bytes| sim.write_file(path, bytes).unwrap());
        let log = sim.open(sample::DIRECTORY, sample::config()).unwrap();
        let mut reader = log.topic("deferred").unwrap().reader(0, Start::Latest).unwrap();
        sim.advance(sample::CENTURIES);
        sim.run_until_idle(&log);
        let delivered = reader.poll(Duration::ZERO).unwrap();
        assert_eq!(
            Vec::from_iter(delivered.iter().map(|record| record.value().unwrap())),
            [b"pending 0", b"pending 1"]
        );

        let [in_place, redeliver] = sample::WORKERS.map(|(group, retry)| {
            let (mut attempts, jobs) = (Vec::new(), log.topic("jobs").unwrap());
            let note = |job: &mut Job| {
                attempts.push((job.offset(), job.attempt()));
                Ok(())
            };
            log.stepped_worker(group, &[&jobs], sample::worker_config(retry), note).unwrap().drain().unwrap();
            attempts
        });
        assert_eq!(in_place, [(2, 3), (3, 1), (4, 1), (5, 1)]);
        assert_eq!(redeliver, [(2, 2), (5, 2)]);
    });
}

#[test]
#[ignore = "it replaces the files in tests/data"]
fn write_the_current_format() {
    let root = stored(CURRENT_FORMAT);
    let _ = fs::remove_dir_all(&root);
    for (ending, name) in ENDINGS {
        let sim = sample::write(ending).unwrap();
        // The lock names the process that wrote it.
        for path in sim.files(sample::DIRECTORY).unwrap().into_iter().filter(|path| !path.ends_with("lock")) {
            let target = root.join(name).join(path.strip_prefix(sample::DIRECTORY).unwrap());
            write_file(&target, &sim.read_file(path).unwrap());
        }
    }
    // From the writer's memory, so that it does not rest on the reading of those files.
    let (_sim, log, unfinished) = sample::write_without_ending().unwrap();
    unfinished.abort().unwrap();
    fs::write(root.join(DESCRIPTION), describe(&log).unwrap()).unwrap();
}
