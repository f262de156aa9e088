//! Repair loses what it says it will and no more, and can itself be interrupted anywhere.

use crate::sample::{self, DIRECTORY, PARTITIONS, Values};
use skidway::{
    Durability, Error, LossKind, Record, Repair, TopicConfig, Transaction,
    sim::{Call, Calls, Fault, Simulation},
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

const JOURNAL: &str = "/srv/log/journal/frames";
const CHECKPOINTS: [&str; 2] = ["/srv/log/checkpoint.0", "/srv/log/checkpoint.1"];

type Contents = [(Values, u64); 3];

fn contents(sim: &Simulation) -> Contents {
    sample::contents(&sample::open(&sim.fork(1)).unwrap())
}

fn files_with(sim: &Simulation, extension: &str) -> Vec<PathBuf> {
    let files = sim.files(Path::new(DIRECTORY).join("topics")).unwrap().into_iter();
    files.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn all_files(sim: &Simulation) -> BTreeMap<PathBuf, Vec<u8>> {
    sim.files(DIRECTORY).unwrap().into_iter().map(|path| (path.clone(), sim.read_file(path).unwrap())).collect()
}

fn place_of(sim: &Simulation, path: impl AsRef<Path>, text: &str) -> Option<usize> {
    sim.read_file(path).unwrap().windows(text.len()).position(|bytes| bytes == text.as_bytes())
}

fn with_text_damaged(sim: &Simulation, text: &str) -> Simulation {
    let mut files = files_with(sim, "log").into_iter().chain([JOURNAL.into()]);
    let (path, place) = files.find_map(|path| Some((path.clone(), place_of(sim, path, text)?))).unwrap();
    sample::with_flip(sim, path, place)
}

fn without(sim: Simulation, files: impl IntoIterator<Item = impl AsRef<Path>>) -> Simulation {
    files.into_iter().for_each(|file| sim.remove_file(file).unwrap());
    sim
}

/// Repairs the log, and checks all that must hold of any repair against what the log held `before` its damage.
fn repair_and_check(sim: &Simulation, before: &Contents, case: &str) -> (Repair, Contents) {
    let files = all_files(sim);
    let plan = sim.plan_repair(DIRECTORY).unwrap_or_else(|error| panic!("{case}: {error}"));
    assert!(all_files(sim) == files, "{case}: the plan changed a file");
    let done = sim.repair(DIRECTORY).unwrap_or_else(|error| panic!("{case}: {error}"));
    assert_eq!(done.to_string(), plan.to_string(), "{case}");
    sim.cut_power_keeping(|| false);

    let case = &format!("{case}\n{done}");
    for damage in done.damage.iter().filter(|damage| files.contains_key(&damage.path)) {
        let copy = done.set_aside.as_ref().unwrap().join(damage.path.strip_prefix(DIRECTORY).unwrap());
        assert!(sim.read_file(copy).unwrap() == files[&damage.path], "{case}: the damaged bytes were not kept");
    }
    if let Some(aside) = &done.set_aside {
        assert_eq!(sim.read_file(aside.join("report.txt")).unwrap(), plan.to_string().as_bytes(), "{case}");
    }
    assert_eq!(sim.verify(DIRECTORY).unwrap().damage, [], "{case}");
    let log = sample::open(sim).unwrap_or_else(|error| panic!("{case}: {error}"));
    let after = sample::contents(&log);
    for (place, (before, after)) in PARTITIONS.into_iter().zip(before.iter().zip(&after)) {
        check_partition(&done, place, before, after, case);
        let (topic, end) = (log.topic(place.0).unwrap(), after.1);
        assert_eq!(topic.send(Record::new("new").key("carol").partition(place.1)).unwrap().wait().unwrap().offset, end);
    }
    log.topic("orders").unwrap().append(Record::new("new").partition(1).id("a new id")).unwrap();
    log.maintain().unwrap();
    let latest = log.topic("accounts").unwrap().latest("alice").unwrap().map(|record| record.offset());
    assert!(latest.is_none_or(|offset| after[2].0.contains_key(&offset)), "{case}");
    log.close().unwrap();
    assert_eq!(sim.verify(DIRECTORY).unwrap().damage, [], "{case}");
    (done, after)
}

fn check_partition(done: &Repair, place: (&str, u32), before: &(Values, u64), after: &(Values, u64), case: &str) {
    let losses = || done.losses.iter().filter(|loss| (&*loss.topic, loss.partition) == (place.0, Some(place.1)));
    let is_reported = |offset: &u64| losses().any(|loss| loss.offsets.contains(offset));
    let has_moved = |offset: &u64| {
        losses().any(|loss| matches!(&loss.kind, LossKind::Skipped { moved_to } if moved_to.contains(offset)))
    };
    for (offset, value) in &before.0 {
        assert_eq!(after.0.get(offset), Some(value).filter(|_| !is_reported(offset)), "{case}: {place:?} at {offset}");
    }
    let mut displaced = before.0.iter().filter(|(offset, _)| is_reported(offset)).map(|(_, value)| value);
    for (offset, value) in after.0.iter().filter(|(offset, _)| !before.0.contains_key(offset)) {
        // In their old order, each once, and at offsets that nothing has had.
        let is_right = has_moved(offset) && *offset >= before.1 && displaced.any(|old| old == value);
        assert!(is_right, "{case}: {place:?} gained {value:?} at {offset}");
    }
    assert!(after.1 >= before.1, "{case}: {place:?} would use offsets again");
}

fn has(contents: &Contents, value: &str) -> bool {
    contents.iter().any(|(values, _)| values.values().any(|found| found == value))
}

fn lost_values(before: &Contents, after: &Contents) -> Vec<String> {
    before.iter().flat_map(|(values, _)| values.values()).filter(|value| !has(after, value)).cloned().collect()
}

#[test]
fn an_intact_log_is_left_as_it_is() {
    for sim in [sample::closed(), sample::killed()] {
        let files = all_files(&sim);
        assert_eq!(sim.repair(DIRECTORY).unwrap(), Repair::default());
        assert!(all_files(&sim) == files);
    }
}

#[test]
fn an_open_log_and_an_empty_directory_are_refused() {
    let sim = sample::closed();
    let _log = sample::open(&sim).unwrap();
    for attempt in [Simulation::plan_repair, Simulation::repair] {
        assert!(matches!(attempt(&sim, DIRECTORY), Err(Error::Locked { .. })));
        assert!(matches!(attempt(&sim, "/srv/elsewhere"), Err(Error::NoLog { .. })));
    }
}

#[test]
fn damage_anywhere_in_a_segment_costs_only_what_is_reported_with_or_without_indexes() {
    let mut cases = 0;
    let unindexed = |sim: Simulation| without(sim.fork(1), files_with(&sim, "idx"));
    for intact in [sample::closed(), unindexed(sample::killed())] {
        let before = contents(&intact);
        for file in files_with(&intact, "log") {
            // Every batch is longer than this step, and is hit in several fields.
            for place in (0..intact.read_file(&file).unwrap().len()).step_by(7) {
                let case = format!("byte {place} of {}", file.display());
                let (done, _) = repair_and_check(&sample::with_flip(&intact, &file, place), &before, &case);
                assert_eq!(Vec::from_iter(done.damage.iter().map(|damage| &damage.path)), [&file], "{case}");
                cases += 1;
            }
        }
    }
    println!("{cases} damaged segments repaired");
}

#[test]
fn records_on_both_sides_of_a_damaged_batch_are_kept_with_their_transactions_outcomes() {
    let intact = sample::closed();
    let before = contents(&intact);
    for value in ["plain 0.0", "plain 0.1", "plain 0.2", "plain 0.3"] {
        let sim = with_text_damaged(&intact, value);
        let (done, after) = repair_and_check(&sim, &before, value);
        assert_eq!(lost_values(&before, &after), [value]);
        assert!(matches!(&done.losses[..], [loss] if loss.kind == LossKind::Damaged), "{done}");
        assert_eq!(
            sample::progress(&sample::open(&sim).unwrap()),
            sample::progress(&sample::open(&intact.fork(1)).unwrap())
        );
    }
}

#[test]
fn a_transaction_whose_outcome_nothing_records_is_left_out_and_reported() {
    let intact = sample::closed();
    let sim = without(with_text_damaged(&intact, "plain 0.0"), files_with(&intact, "idx"));
    let (done, after) = repair_and_check(&sim, &contents(&intact), "no index");
    assert_eq!(lost_values(&contents(&intact), &after), ["committed first 0.0", "plain 0.0"]);
    let losses = done.losses.iter().map(|loss| (loss.offsets.clone(), loss.kind.clone()));
    assert_eq!(Vec::from_iter(losses), [(0..1, LossKind::Undecided), (1..2, LossKind::Damaged)]);
}

#[test]
fn a_missing_shortened_or_swapped_segment_costs_only_what_is_reported() {
    let intact = sample::killed();
    let (before, segments) = (contents(&intact), files_with(&intact, "log"));
    for (file, other) in segments.iter().zip(segments.iter().cycle().skip(1)) {
        let bytes = intact.read_file(file).unwrap();
        for replacement in [None, Some(bytes[..bytes.len() / 2].to_vec()), Some(intact.read_file(other).unwrap())] {
            let sim = without(intact.fork(1), [file]);
            replacement.iter().for_each(|bytes| sim.write_file(file, bytes).unwrap());
            assert!(repair_and_check(&sim, &before, &file.display().to_string()).0.is_needed());
        }
    }
}

#[test]
fn a_lost_frame_anywhere_in_the_journal_costs_only_what_is_reported() {
    let intact = sample::killed();
    let (before, journal) = (contents(&intact), intact.read_file(JOURNAL).unwrap());
    let written = (0..journal.len()).filter(|&place| journal[place] != 0).step_by(7);
    let repaired = written.filter(|&place| {
        let sim = sample::with_flip(&intact, JOURNAL, place);
        repair_and_check(&sim, &before, &format!("byte {place}")).0.is_needed()
    });
    let count = repaired.count();
    println!("{count} damaged journals repaired");
    assert!(count > 50);
}

#[test]
fn writes_after_a_lost_frame_are_kept_at_offsets_that_nothing_has_had() {
    let intact = sample::killed();
    let (before, sim) = (contents(&intact), with_text_damaged(&intact, "plain 1.0"));
    assert!(matches!(sample::open(&sim), Err(Error::Corrupt { .. })));
    let (_, after) = repair_and_check(&sim, &before, "the first frame");
    assert!(!has(&after, "plain 1.0") && has(&after, "plain 0.3") && has(&after, "committed first 1.2"));
    assert!(has(&after, "with an id 1"));
}

#[test]
fn no_part_of_a_long_entry_passes_for_an_entry_once_its_start_is_lost() {
    let sim = sample::closed();
    let log = sample::open(&sim).unwrap();
    let orders = log.topic("orders").unwrap();
    for value in [format!("the start{}", "x".repeat(30_000)), "next".into(), "last".into()] {
        orders.append(Record::new(value).partition(0)).unwrap();
    }
    sample::kill_when_idle(&sim, &log);
    let damaged = sample::with_flip(&sim, JOURNAL, place_of(&sim, JOURNAL, "the start").unwrap());
    let (_, after) = repair_and_check(&damaged, &contents(&sim), "a long entry");
    assert!(has(&after, "next") && has(&after, "last"));
}

/// Overlapping transactions over several kills, in a journal that is recycled. Gives the values that it wrote.
fn write_at_random(sim: &Simulation, random: &mut fastrand::Rng) -> Vec<String> {
    let mut written = Vec::new();
    for _ in 0..3 {
        let durability = [Durability::Synced, Durability::Buffered][random.usize(..2)];
        let log = sim.open(DIRECTORY, sample::config().durability(durability)).unwrap();
        let (orders, mut open) = (log.topic("orders").unwrap(), [None, None, None]);
        for _ in 0..60 {
            let value = format!("<{}>{}", written.len(), "x".repeat([0, 0, 0, 30, 3_000][random.usize(..5)]));
            let (record, slot) = (Record::new(&value).partition(random.u32(..2)), &mut open[random.usize(..3)]);
            match random.u8(..20) {
                0 => log.checkpoint().unwrap(),
                1..4 => slot.take().into_iter().for_each(|open: Transaction| _ = open.commit().unwrap()),
                4..7 => slot.take().into_iter().for_each(|open| open.abort().unwrap()),
                7..12 => _ = orders.append(record).unwrap(),
                _ => _ = slot.get_or_insert_with(|| log.begin().unwrap()).append(&orders, record).unwrap(),
            }
            written.push(format!("<{}>", written.len()));
        }
        log.sync().unwrap();
        sample::kill_when_idle(sim, &log);
    }
    written
}

#[test]
fn several_damaged_places_in_random_histories_cost_only_what_is_reported() {
    let start = sample::closed();
    for seed in 0..100 {
        let (mut sim, mut random) = (start.fork(seed), fastrand::Rng::with_seed(seed));
        let written = write_at_random(&sim, &mut random);
        let (before, segments) = (contents(&sim), files_with(&sim, "log"));
        for _ in 0..4 {
            // In the journal it goes by the records, since damage to the frame that vouches for them is a torn write.
            let recent = &written[written.len() - 1 - random.usize(..30)];
            sim = match place_of(&sim, JOURNAL, recent).filter(|_| random.bool()) {
                Some(place) => sample::with_flip(&sim, JOURNAL, place),
                None => {
                    let file = &segments[random.usize(..segments.len())];
                    sample::with_flip(&sim, file, random.usize(..sim.read_file(file).unwrap().len()))
                }
            };
        }
        let indexes = files_with(&sim, "idx").into_iter().filter(|_| random.bool());
        repair_and_check(&without(sim.clone(), indexes), &before, &format!("seed {seed}"));
    }
}

#[test]
fn a_damaged_journal_header_or_checkpoint_copy_costs_nothing() {
    let intact = sample::killed();
    for file in [JOURNAL, CHECKPOINTS[0], CHECKPOINTS[1]] {
        let (done, _) = repair_and_check(&sample::with_flip(&intact, file, 25), &contents(&intact), file);
        assert!(done.is_needed() && done.losses.is_empty() && done.notes.is_empty(), "{done}");
    }
}

/// It was killed once it had written its records to segments, and before a checkpoint had listed them.
fn killed_in_a_checkpoint() -> Simulation {
    let sim = sample::killed();
    let log = sample::open(&sim).unwrap();
    sim.inject(Calls::any().on("checkpoint."), Fault::Kill);
    log.checkpoint().unwrap_err();
    sim
}

#[test]
fn without_a_journal_what_had_reached_the_segments_is_kept() {
    for intact in [sample::closed(), killed_in_a_checkpoint()] {
        let before = contents(&intact);
        let (done, after) = repair_and_check(&without(intact, [JOURNAL]), &before, "no journal");
        assert_eq!(after, before);
        assert_eq!(done.notes.len(), 1);
    }
}

#[test]
fn records_of_a_topic_whose_creation_is_lost_never_go_to_another() {
    let sim = sample::closed();
    let log = sample::open(&sim).unwrap();
    for name in ["unlucky", "later"] {
        let topic = log.create_topic(name, TopicConfig::default()).unwrap();
        (0..2).for_each(|_| _ = topic.append(Record::new(name.to_uppercase())).unwrap());
    }
    sample::kill_when_idle(&sim, &log);
    let damaged = with_text_damaged(&sim, "unlucky");
    let (done, _) = repair_and_check(&damaged, &contents(&sim), "a lost creation");
    let log = sample::open(&damaged).unwrap();
    for (name, value) in [("recovered-2", "UNLUCKY"), ("recovered-3", "LATER")] {
        let values = sample::read(&log.topic(name).unwrap(), 0);
        assert!(!values.is_empty() && values.values().all(|found| found == value), "{values:?}");
    }
    assert!(done.notes.iter().any(|note| note.contains("\"later\"")), "{done}");
}

#[test]
fn a_lost_checkpoint_is_rebuilt_from_the_segments() {
    for intact in [sample::closed(), killed_in_a_checkpoint()] {
        let before = contents(&intact);
        let sim = without(intact, CHECKPOINTS.into_iter().chain([JOURNAL]));
        let done = sim.repair(DIRECTORY).unwrap();
        assert!(done.losses.is_empty() && done.notes.len() == 3, "{done}");
        let log = sample::open(&sim).unwrap();
        for ((name, partition), before) in
            [("recovered-0", 0), ("recovered-0", 1), ("recovered-1", 0)].into_iter().zip(before)
        {
            let topic = log.topic(name).unwrap();
            assert_eq!((sample::read(&topic, partition), topic.offsets(partition).unwrap().end), before);
        }
        log.create_topic("new", TopicConfig::default()).unwrap().append(Record::new("x")).unwrap();
        log.close().unwrap();
        assert!(sim.verify(DIRECTORY).unwrap().is_intact());
    }
}

#[test]
fn with_a_lost_checkpoint_the_journals_first_frames_give_names_and_its_offsets_are_not_used_again() {
    let sim = Simulation::new(1);
    let log = sample::open(&sim).unwrap();
    let orders = log.create_topic("orders", TopicConfig::default()).unwrap();
    orders.append(Record::new("in a segment")).unwrap();
    log.checkpoint().unwrap();
    let last = orders.append(Record::new("only in the journal")).unwrap();
    sim.kill();

    let sim = without(sim, CHECKPOINTS);
    assert!(sim.repair(DIRECTORY).unwrap().losses[0].offsets.contains(&last.offset));
    let orders = sample::open(&sim).unwrap().topic("orders").unwrap();
    assert!(sample::read(&orders, 0).values().eq(["in a segment"]));
    assert!(orders.append(Record::new("new")).unwrap().offset > last.offset);
}

fn all_values(sim: &Simulation) -> skidway::Result<Vec<Values>> {
    let log = sample::open(&sim.fork(1))?;
    let mut all = Vec::new();
    for name in ["orders", "accounts", "recovered-0", "recovered-1"] {
        let Ok(topic) = log.topic(name) else { continue };
        for partition in 0..1 + u32::from(topic.offsets(1).is_ok()) {
            let (values, ending) = sample::read_until_error(&topic, partition);
            all.push(ending.map(|()| values)?);
        }
    }
    Ok(all)
}

#[test]
fn a_repair_that_is_interrupted_at_any_call_ends_the_same_when_it_is_run_again() {
    let mut cases = 0;
    for damaged in [
        with_text_damaged(&killed_in_a_checkpoint(), "plain 0.1"),
        with_text_damaged(&sample::killed(), "plain 1.1"),
        without(killed_in_a_checkpoint(), [JOURNAL]),
        without(with_text_damaged(&sample::closed(), "plain 0.1"), CHECKPOINTS.into_iter().chain([JOURNAL])),
    ] {
        let undisturbed = damaged.fork(1);
        undisturbed.repair(DIRECTORY).unwrap();
        let expected = all_values(&undisturbed).unwrap();
        for call in 0..undisturbed.counters().calls {
            for fault in [Fault::PowerCut, Fault::Kill] {
                let sim = damaged.fork(call);
                sim.inject(Calls::any().after(call), fault);
                let _interrupted = sim.repair(DIRECTORY);
                sim.clear_faults();
                match all_values(&sim) {
                    Ok(values) => assert_eq!(values, expected, "{fault:?} at call {call}"),
                    Err(error) => assert!(matches!(error, Error::Corrupt { .. } | Error::NotALog { .. }), "{error}"),
                }
                sim.repair(DIRECTORY).unwrap();
                sim.cut_power();
                assert_eq!(all_values(&sim).unwrap(), expected, "{fault:?} at call {call}");
                cases += 1;
            }
        }
    }
    println!("{cases} interrupted repairs");
}

/// The computer after a repair that is killed at each of `syncs` in turn, when the most is at stake, and last after one
/// that finishes.
fn killed_at_each(syncs: Calls, before: &Simulation) -> Vec<Simulation> {
    let mut all: Vec<Simulation> = Vec::new();
    while all.last().is_none_or(|last| last.counters().faults > 0) {
        let sim = before.fork(1);
        sim.inject(syncs.clone().after(all.len() as u64), Fault::Kill);
        let _interrupted = sim.repair(DIRECTORY);
        all.push(sim);
    }
    all
}

/// Whatever a power cut leaves of each of `interrupted`, one more repair must end as one of `damaged` would have.
fn check_ends_the_same(damaged: &Simulation, interrupted: &[Simulation]) {
    let undisturbed = damaged.fork(1);
    let notes = undisturbed.repair(DIRECTORY).unwrap().notes;
    let expected = all_values(&undisturbed).unwrap();
    for (number, sim) in (0..).zip(interrupted) {
        for cut in (0..12).map(|ending| sim.fork(number * 12 + ending)).inspect(Simulation::cut_power) {
            let last = cut.repair(DIRECTORY).unwrap();
            assert!(last.notes.is_empty() || last.notes == notes, "{cut:?}: {last}");
            assert_eq!(all_values(&cut).unwrap(), expected, "{cut:?}");
        }
    }
}

#[test]
fn a_power_cut_as_a_repair_takes_effect_leaves_it_undone_or_done() {
    let (killed, without_topics) = (sample::killed(), Simulation::new(1));
    for (path, bytes) in all_files(&killed).into_iter().filter(|(path, _)| !path.starts_with("/srv/log/topics")) {
        without_topics.write_file(path, &bytes).unwrap();
    }
    for damaged in [with_text_damaged(&killed, "plain 0.1"), without_topics] {
        let interrupted = killed_at_each(Calls::of(Call::Sync), &damaged);
        check_ends_the_same(&damaged, &interrupted[interrupted.len() - 6..]);
    }
}

#[test]
fn a_repair_that_is_interrupted_twice_ends_the_same() {
    let damaged = with_text_damaged(&sample::killed(), "plain 0.1");
    for once in killed_at_each(Calls::of(Call::Sync), &damaged).iter().rev().skip(1).take(3) {
        check_ends_the_same(&damaged, &killed_at_each(Calls::of(Call::Sync).on("journal"), once));
    }
}

#[test]
fn what_is_written_after_a_repair_that_missed_only_its_last_sync_survives_the_next() {
    let all = killed_at_each(Calls::of(Call::Sync), &with_text_damaged(&sample::killed(), "plain 0.1"));
    let sim = &all[all.len() - 2];

    let finished = sim.fork(1);
    assert!(!finished.repair(DIRECTORY).unwrap().is_needed());
    finished.cut_power_keeping(|| false);
    assert_eq!(contents(&finished), contents(&all[all.len() - 1]));

    let log = sample::open(sim).unwrap();
    log.topic("orders").unwrap().append(Record::new("only in the journal")).unwrap();
    sample::kill_when_idle(sim, &log);
    let damaged = with_text_damaged(sim, "plain 0.3");
    check_ends_the_same(&damaged, &killed_at_each(Calls::of(Call::Sync).on("journal"), &damaged));
}

#[test]
fn a_longer_segment_in_the_place_of_another_is_set_aside_whole() {
    let sim = sample::closed();
    let before = contents(&sim);
    let (segments, other) = (files_with(&sim, "log"), Simulation::new(1));
    let log = sample::open(&other).unwrap();
    // One batch that is short enough, and has more offsets than the segment should.
    log.create_topic("t", TopicConfig::default()).unwrap().append_all((0..20).map(|_| Record::new(""))).unwrap();
    log.close().unwrap();
    sim.write_file(&segments[0], &other.read_file(&files_with(&other, "log")[0]).unwrap()).unwrap();
    assert!(!repair_and_check(&sim, &before, "a longer segment").0.losses.is_empty());
}

#[test]
fn segments_that_a_repair_adopts_survive_a_power_cut_though_the_log_never_synced_them() {
    let sim = sample::killed();
    let log = sample::open(&sim).unwrap();
    sim.inject(Calls::of(Call::Sync).on("topics"), Fault::Kill);
    log.checkpoint().unwrap_err();
    let sim = without(sim, [JOURNAL]);
    sim.repair(DIRECTORY).unwrap();
    let repaired = contents(&sim);
    assert!(repaired[0].0.values().any(|value| value == "plain 1.3"));
    sim.cut_power_keeping(|| false);
    assert_eq!(contents(&sim), repaired);
}

#[test]
fn the_plan_for_a_shortened_journal_says_that_offsets_may_be_used_again() {
    let sim = sample::killed();
    let journal = sim.read_file(JOURNAL).unwrap();
    let warns = |sim: &Simulation| sim.plan_repair(DIRECTORY).unwrap().to_string().contains("may be used again");
    assert!(!warns(&with_text_damaged(&sim, "plain 1.1")));
    sim.write_file(JOURNAL, &journal[..journal.len() / 2]).unwrap();
    assert!(warns(&sim));
}

#[test]
fn offsets_that_cannot_be_true_are_not_filled_in() {
    let intact = without(sample::closed(), CHECKPOINTS.into_iter().chain([JOURNAL]));
    intact.set_capacity(Some(64 << 20));
    let batch_end = |bytes: &[u8]| 12 + u32::from_be_bytes(*bytes[8..].first_chunk().unwrap()) as usize;
    let mut segments = files_with(&intact, "log").into_iter().map(|path| (intact.read_file(&path).unwrap(), path));
    let (mut bytes, path) = segments.find(|(bytes, _)| batch_end(bytes) < bytes.len()).unwrap();

    let misnamed = intact.fork(1);
    misnamed.write_file(path.with_file_name("04000000000000000000.log"), &[]).unwrap();
    let refused = misnamed.repair(DIRECTORY);
    assert!(
        matches!(&refused, Err(Error::Corrupt { path: named, .. }) if Some(&**named) == path.parent()),
        "{refused:?}"
    );

    // It ends one batch and starts the next one's base offset, which no checksum covers.
    let boundary = batch_end(&bytes);
    bytes[boundary - 1..=boundary].iter_mut().for_each(|byte| *byte ^= 0x40);
    intact.write_file(&path, &bytes).unwrap();
    let done = intact.repair(DIRECTORY).unwrap();
    assert!(!done.losses.is_empty() && done.losses.iter().all(|loss| loss.offsets.end < 1000), "{done}");
    assert!(intact.verify(DIRECTORY).unwrap().is_intact());
}

#[test]
fn compaction_crosses_a_gap_that_is_longer_than_a_batch_can_count() {
    const FAR: u64 = 5 << 31;
    let sim = without(sample::closed(), [JOURNAL]);
    let segment = files_with(&sim, "log").pop().unwrap();
    sim.write_file(segment.with_file_name(format!("{FAR:020}.log")), &[]).unwrap();
    sim.repair(DIRECTORY).unwrap();
    let log = sample::open(&sim).unwrap();
    let accounts = log.topic("accounts").unwrap();
    assert_eq!(accounts.append(Record::new("new").key("alice")).unwrap().offset, FAR);
    log.maintain().unwrap();
    assert_eq!(sample::read(&accounts, 0).pop_last(), Some((FAR, "new".to_owned())));
    log.close().unwrap();
    assert_eq!(sim.verify(DIRECTORY).unwrap().damage, []);
}
