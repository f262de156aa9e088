//! The journal's file: how large it gets, and which of its frames count.

use crate::support::*;
use skidway::{
    Durability, Error, Log, Result,
    sim::{Call, Calls, Fault, Simulation},
};
use std::time::Duration;

const BLOCK_BYTES: usize = 4096;
const SLOT_BYTES: usize = 16 << 10;

fn place_of(sim: &Simulation, text: &str) -> usize {
    sim.read_file(JOURNAL).unwrap().windows(text.len()).position(|bytes| bytes == text.as_bytes()).unwrap()
}

fn edit(sim: &Simulation, change: impl FnOnce(&mut Vec<u8>)) {
    let mut journal = sim.read_file(JOURNAL).unwrap();
    change(&mut journal);
    sim.write_file(JOURNAL, &journal).unwrap();
}

fn read(opened: Result<Log>) -> Result<Vec<String>> {
    Ok(values(&opened?.topic("orders")?))
}

#[test]
fn it_grows_to_its_cap_and_no_further_while_no_checkpoint_frees_it() {
    let sim = Simulation::new(1);
    let (_log, orders) = open(&sim);
    (0..500).for_each(|_| sim.inject(Calls::of(Call::Open).on(".log"), Fault::Error));
    assert!((0..200).any(|_| orders.append(record("small")).is_err()));
    assert_eq!(sim.read_file(JOURNAL).unwrap().len(), BLOCK_BYTES + (256 << 10));
}

#[test]
fn losing_the_slots_that_it_has_grown_by_since_the_checkpoint_is_damage() {
    let sim = Simulation::new(1);
    let (_log, orders) = open(&sim);
    append_some(&orders, 14);
    sim.kill();
    assert!(place_of(&sim, &format!("{:060}", 13)) > BLOCK_BYTES + 3 * SLOT_BYTES);
    edit(&sim, |journal| journal.truncate(BLOCK_BYTES + 3 * SLOT_BYTES));
    assert!(try_open(&sim).unwrap_err().to_string().contains("shortened"));
}

#[test]
fn a_lost_frame_is_named_by_its_place_in_the_file() {
    let sim = Simulation::new(1);
    let (_log, orders) = open(&sim);
    let appended = append_some(&orders, 9);
    sim.kill();
    let at = place_of(&sim, &appended[4]);
    edit(&sim, |journal| journal[at] = 0);
    let (frame, opened) = ((at / BLOCK_BYTES * BLOCK_BYTES) as u64, try_open(&sim));
    assert!(matches!(opened, Err(Error::Corrupt { position, .. }) if position == frame), "{opened:?}");
}

#[test]
fn a_later_opens_frames_do_not_count_without_its_first() {
    let sim = Simulation::new(1);
    let (log, orders) = open_as(&sim, Durability::Buffered);
    log.sync().unwrap();
    let later = sim.fork(1);
    orders.append(record("of the first open")).and_then(|_| log.sync()).unwrap();
    sim.kill();
    let (_log, orders) = open_as(&later, Durability::Buffered);
    orders.append(record("of the second open")).unwrap();
    later.kill();

    // The block that the second open began in has what the first wrote there, which leads to the second's next frame.
    let block = place_of(&sim, "of the first open") / BLOCK_BYTES * BLOCK_BYTES;
    assert_eq!(place_of(&later, "of the second open") / BLOCK_BYTES * BLOCK_BYTES, block + BLOCK_BYTES);
    let first = sim.read_file(JOURNAL).unwrap();
    edit(&later, |journal| journal[block..][..BLOCK_BYTES].copy_from_slice(&first[block..][..BLOCK_BYTES]));
    assert_eq!(read(later.open_read_only(DIRECTORY)).unwrap(), ["of the first open"]);
    assert_eq!(read(try_open(&later)).unwrap(), ["of the first open"]);
}

#[test]
fn a_second_process_does_not_take_a_lost_frame_for_the_end() {
    for durability in BOTH_DURABILITIES {
        let sim = Simulation::new(1);
        let (log, orders) = open_as(&sim, durability);
        orders.append(record("published")).unwrap();
        sim.advance(Duration::from_millis(150));
        sim.run_until_idle(&log);
        let at = place_of(&sim, "published");
        edit(&sim, |journal| journal[at] = 0);
        assert!(matches!(sim.open_read_only(DIRECTORY), Err(Error::Corrupt { .. })), "{durability:?}");
    }
}

#[test]
fn a_second_process_does_not_take_a_failed_read_for_the_end() {
    let sim = Simulation::new(1);
    let (_log, orders) = open_as(&sim, Durability::Buffered);
    let acknowledged = append_some(&orders, 3);
    for earlier_reads in 0..8 {
        sim.inject(Calls::of(Call::Read).on("frames").after(earlier_reads), Fault::Error);
        assert_eq!(read(sim.open_read_only(DIRECTORY)).unwrap(), acknowledged);
        sim.clear_faults();
    }
}
