//! A torn tail is cut without help. Damage to what was synced is reported, and nothing is cut.

use crate::support::*;
use skidway::{
    Error, Isolation,
    sim::{Call, Calls, Fault, Simulation},
};
use std::{path::Path, time::Duration};

/// A killed log whose journal has been recycled, and holds the last of its records, all vouched for.
fn killed_with_records_in_the_journal() -> (Simulation, Vec<String>) {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let mut acknowledged = append_some(&orders, 100);
    log.checkpoint().unwrap();
    acknowledged.extend(append_some(&orders, 10));
    sim.advance(Duration::from_millis(500));
    sim.run_until_idle(&log);
    sim.kill();
    (sim, acknowledged)
}

fn assert_refused_untouched(sim: &Simulation, damaged: &str) {
    let before = stored_data(sim);
    let error = try_open(sim).unwrap_err();
    assert!(matches!(&error, Error::Corrupt { path, .. } if path == Path::new(damaged)), "{error:?}");
    assert!(stored_data(sim) == before, "a refused open changed a file");
}

fn flip(sim: &Simulation, path: impl AsRef<Path>, bit: usize) {
    let mut bytes = sim.read_file(&path).unwrap();
    bytes[bit / 8] ^= 1 << (bit % 8);
    sim.write_file(path, &bytes).unwrap();
}

#[test]
fn any_subset_of_the_last_groups_sectors_opens_and_later_appends_survive_a_second_cut() {
    let written = Simulation::new(1);
    let (_log, orders) = open(&written);
    let acknowledged = append_some(&orders, 2);
    let last = "x".repeat(3_000);
    written.inject(Calls::of(Call::Sync), Fault::Kill);
    orders.append(record(&last)).unwrap_err();
    // These are never synced, and would be asked about too.
    ["lock", "status"].into_iter().for_each(|name| written.remove_file(Path::new(DIRECTORY).join(name)).unwrap());
    let mut sectors = 0;
    written.fork(0).cut_power_keeping(|| {
        sectors += 1;
        false
    });
    assert_eq!(sectors, 8);

    for subset in 0..1 << sectors {
        let (sim, mut kept) = (written.fork(subset), (0..).map(|sector| subset >> sector & 1 == 1));
        sim.cut_power_keeping(|| kept.next().unwrap());
        let (log, orders) = open(&sim);
        let is_whole = subset & 0b11_1111 == 0b11_1111;
        let mut expected: Vec<_> = acknowledged.iter().chain(is_whole.then_some(&last)).cloned().collect();
        assert_eq!(values(&orders), expected, "sectors {subset:08b}");
        assert!(is_whole || subset & 1 == 0 || log.recovery().torn_bytes > 0, "the cut is reported");

        expected.extend(append_some(&orders, 1));
        sim.cut_power();
        assert_eq!(values(&open(&sim).1), expected, "sectors {subset:08b}");
    }
}

#[test]
fn any_flipped_bit_of_a_segment_gives_right_records_or_an_error_that_names_the_place() {
    let written = Simulation::new(1);
    let (log, orders) = open(&written);
    let acknowledged = append_some(&orders, 10);
    log.close().unwrap();
    let segment = &files_with(&written, "log")[1];
    let len = written.read_file(segment).unwrap().len();

    for bit in 0..len * 8 {
        let sim = written.fork(1);
        flip(&sim, segment, bit);
        let (log, orders) = open(&sim);
        match read_until_error(&orders, 0, Isolation::ReadCommitted) {
            (read, Ok(())) => assert_eq!(read, acknowledged, "bit {bit}"),
            (read, Err(Error::Corrupt { path, position, offsets: Some(offsets), .. })) => {
                assert!(acknowledged.starts_with(&read) && offsets.contains(&(read.len() as u64)), "bit {bit}");
                assert!(path == *segment && position <= bit as u64 / 8, "bit {bit}");
            }
            (_, Err(other)) => panic!("bit {bit}: {other:?}"),
        }
        log.close().unwrap();
        assert_eq!(sim.read_file(segment).unwrap().len(), len);
    }
}

#[test]
fn a_missing_or_shortened_segment_is_an_error_and_never_a_gap() {
    let (written, acknowledged) = killed_with_records_in_the_journal();
    let segments = files_with(&written, "log");
    for (segment, is_removed) in
        [&segments[3], segments.last().unwrap()].into_iter().flat_map(|s| [(s, true), (s, false)])
    {
        let sim = written.fork(1);
        let bytes = sim.read_file(segment).unwrap();
        if is_removed { sim.remove_file(segment) } else { sim.write_file(segment, &bytes[..bytes.len() / 2]) }.unwrap();
        let (read, ending) = read_until_error(&open(&sim).1, 0, Isolation::ReadCommitted);
        assert!(acknowledged.starts_with(&read));
        assert!(matches!(&ending, Err(Error::Corrupt { path, .. }) if path == segment), "{ending:?}");
    }
}

#[test]
fn a_segment_of_several_batches_cut_to_any_length_is_an_error_and_never_a_gap() {
    let written = Simulation::new(1);
    let log = try_open(&written).unwrap();
    let orders = log.create_topic("orders", Default::default()).unwrap();
    let mut acknowledged = Vec::new();
    for _ in 0..4 {
        acknowledged.extend(append_some(&orders, 2));
        log.checkpoint().unwrap();
    }
    log.close().unwrap();
    let segment = &files_with(&written, "log")[0];
    let bytes = written.read_file(segment).unwrap();

    for len in 0..bytes.len() {
        let sim = written.fork(1);
        sim.write_file(segment, &bytes[..len]).unwrap();
        let orders = try_open(&sim).unwrap().topic("orders").unwrap();
        let (read, ending) = read_until_error(&orders, 0, Isolation::ReadCommitted);
        assert!(acknowledged.starts_with(&read), "cut to {len} bytes");
        assert!(matches!(&ending, Err(Error::Corrupt { path, .. }) if path == segment), "cut to {len}: {ending:?}");
    }
}

#[test]
fn a_damaged_synced_frame_is_refused_and_a_damaged_stale_one_is_harmless() {
    let (written, acknowledged) = killed_with_records_in_the_journal();
    let journal = written.read_file(JOURNAL).unwrap();
    let mut refused = 0;
    for (index, value) in acknowledged.iter().enumerate() {
        let Some(place) = journal.windows(value.len()).position(|bytes| bytes == value.as_bytes()) else { continue };
        let sim = written.fork(1);
        flip(&sim, JOURNAL, place * 8);
        if index < 100 {
            assert_eq!(values(&open(&sim).1), acknowledged);
        } else {
            assert_refused_untouched(&sim, JOURNAL);
            refused += 1;
        }
    }
    assert_eq!(refused, 10);
}

#[test]
fn a_shortened_or_missing_journal_is_refused() {
    let (written, _) = killed_with_records_in_the_journal();
    let journal = written.read_file(JOURNAL).unwrap();
    for len in (0..journal.len()).step_by(4096).flat_map(|block| [block, block + 50]) {
        let sim = written.fork(1);
        sim.write_file(JOURNAL, &journal[..len]).unwrap();
        assert_refused_untouched(&sim, JOURNAL);
    }
    written.remove_file(JOURNAL).unwrap();
    assert_refused_untouched(&written, JOURNAL);
}

#[test]
fn one_damaged_checkpoint_is_restored_and_two_are_refused() {
    const COPIES: [&str; 2] = ["/srv/log/checkpoint.0", "/srv/log/checkpoint.1"];
    let (written, acknowledged) = killed_with_records_in_the_journal();
    for copy in COPIES {
        let sim = written.fork(1);
        flip(&sim, copy, 400);
        let (log, orders) = open(&sim);
        assert!(log.recovery().checkpoint_restored);
        assert_eq!(values(&orders), acknowledged);
    }
    COPIES.iter().for_each(|copy| flip(&written, copy, 400));
    assert_refused_untouched(&written, COPIES[0]);
    COPIES.iter().for_each(|copy| written.remove_file(copy).unwrap());
    assert_refused_untouched(&written, COPIES[0]);
}
