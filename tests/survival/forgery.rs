//! Damage under checksums that hold, as a bug or another program could leave it. It cannot always be noticed, but the
//! log must name it or work. `fuzz/` does the same at far greater length.

use crate::sample::{self, DIRECTORY};
use crc_fast::crc32_iscsi as checksum;
use skidway::{Error, Record, Result, Start, sim::Simulation};
use std::{ops::Range, time::Duration};

const JOURNAL: &str = "/srv/log/journal/frames";
const CHECKPOINTS: [&str; 2] = ["/srv/log/checkpoint.0", "/srv/log/checkpoint.1"];

fn number_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(*bytes[at..].first_chunk().unwrap())
}

/// Flips a bit at `place`, and mends the checksum at `sum` that covers it, whatever its salt.
fn forge(bytes: &[u8], sum: usize, covered: Range<usize>, place: usize) -> Vec<u8> {
    forge_with(bytes, sum, covered, place, 1 << (place % 3 * 2))
}

fn forge_with(bytes: &[u8], sum: usize, covered: Range<usize>, place: usize, flips: u8) -> Vec<u8> {
    let mut forged = bytes.to_vec();
    forged[place] ^= flips;
    let mended = number_at(bytes, sum) ^ checksum(&bytes[covered.clone()]) ^ checksum(&forged[covered]);
    forged[sum..sum + 4].copy_from_slice(&mended.to_be_bytes());
    forged
}

/// Gives whether the log opened.
fn names_the_damage_or_works(sim: &Simulation, place: usize) -> bool {
    let is_named = |result: Result<()>| match result {
        Ok(()) => false,
        Err(Error::Corrupt { .. }) => true,
        Err(error) => panic!("byte {place}: {error:?}"),
    };
    let opened = sample::open(sim);
    if is_named(opened.clone().map(drop)) {
        return false;
    }
    let log = opened.unwrap();
    for topic in log.topics().unwrap() {
        let mut reader = topic.reader(0, Start::Earliest).unwrap();
        let mut polls = std::iter::repeat_with(|| reader.poll(Duration::ZERO));
        is_named(polls.find(|polled| !polled.as_ref().is_ok_and(|records| !records.is_empty())).unwrap().map(drop));
        topic.append(Record::new("new").key("alice")).unwrap();
    }
    log.groups().unwrap().iter().for_each(|group| _ = log.describe_group(group).unwrap());
    log.close().unwrap_or_else(|error| panic!("byte {place}: {error:?}"));
    assert!(!is_named(sim.open_read_only(DIRECTORY).map(drop)), "byte {place}: it does not open again");
    true
}

#[test]
fn a_checkpoint_with_any_byte_forged_is_refused_or_works() {
    let intact = sample::killed();
    let bytes = intact.read_file(CHECKPOINTS[0]).unwrap();
    let body = 24..24 + number_at(&bytes, 20) as usize;
    let opens = |&place: &usize| {
        let (sim, forged) = (intact.fork(1), forge(&bytes, 8, 12..body.end, place));
        CHECKPOINTS.iter().for_each(|copy| sim.write_file(copy, &forged).unwrap());
        names_the_damage_or_works(&sim, place)
    };
    assert!((1..body.len()).contains(&body.clone().filter(opens).count()));
}

#[test]
fn a_record_that_is_malformed_in_the_journal_is_refused_by_the_open() {
    let (intact, value) = (sample::killed(), b"aborted by the kill");
    let bytes = intact.read_file(JOURNAL).unwrap();
    let value_at = bytes.windows(value.len()).position(|found| found == value).unwrap();
    // A synced frame starts a block.
    let frame = value_at / 4096 * 4096;
    let covered = frame + 4..frame + 32 + number_at(&bytes, frame + 4) as usize;
    // The lengths of its key and its value, and the count of its headers.
    for place in [value_at - 2, value_at - 1, value_at + value.len()] {
        let sim = intact.fork(1);
        sim.write_file(JOURNAL, &forge(&bytes, frame, covered.clone(), place)).unwrap();
        for opened in [sim.open_read_only(DIRECTORY), sample::open(&sim)] {
            assert!(matches!(&opened, Err(Error::Corrupt { path, .. }) if path.ends_with("frames")), "{opened:?}");
        }
    }
}

#[test]
fn a_prepared_write_whose_id_is_forged_can_still_be_aborted() {
    let sim = Simulation::new(1);
    let log = sample::open(&sim).unwrap();
    log.write_batch().prepare("payment").unwrap();
    sample::kill_when_idle(&sim, &log);
    let mut bytes = sim.read_file(JOURNAL).unwrap();
    let id_at = bytes.windows(7).rposition(|found| found == b"payment").unwrap();
    let frame = id_at / 4096 * 4096;
    let covered = frame + 4..frame + 32 + number_at(&bytes, frame + 4) as usize;
    bytes = forge_with(&bytes, frame, covered, id_at, b'p' ^ b'\n');
    sim.write_file(JOURNAL, &bytes).unwrap();

    let log = sample::open(&sim).unwrap();
    let id = log.prepared().unwrap().remove(0).id;
    assert!(id.starts_with('\n') && matches!(log.commit_prepared(&id), Err(Error::Corrupt { .. })));
    log.abort_prepared(&id).unwrap();
    assert_eq!(log.prepared().unwrap(), []);
}
