//! The crash tests prove only as much as the disk can lose, so its losses are tested too.

use super::{Call, Calls, Fault, Machine, Process, SimulatedHost};
use crate::sys::{
    Host, Moment,
    device::{Device, DeviceFile, Mode},
};
use std::{collections::BTreeSet, io::ErrorKind, path::Path, sync::Arc};

const FILE: &str = "/file";

/// A machine with one synced file, which holds a sector of ones.
fn machine_with_file(seed: u64) -> (Arc<Machine>, Box<dyn DeviceFile>) {
    let machine = Arc::new(Machine::new(seed));
    machine.write_file(FILE.as_ref(), &[1; 512]).unwrap();
    let file = Process::start(machine.clone()).open(FILE.as_ref(), Mode::Write).unwrap();
    (machine, file)
}

/// The first byte of each sector.
fn sectors(machine: &Machine) -> Vec<u8> {
    machine.read_file(FILE.as_ref()).unwrap().into_iter().step_by(512).collect()
}

/// All that `look` can find after a power cut.
fn outcomes<T: Ord>(machine: &Machine, look: impl Fn(&Machine) -> T) -> Vec<T> {
    let forks = (0..500).map(|seed| machine.fork(seed)).inspect(Machine::cut_power);
    forks.map(|fork| look(&fork)).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_power_cut_keeps_any_subset_of_unsynced_sectors_and_lengths() {
    let (machine, file) = machine_with_file(1);
    file.write_all_at(&[2; 1024], 0).unwrap();
    assert_eq!(outcomes(&machine, sectors), [&[1][..], &[1, 0], &[1, 2], &[2], &[2, 0], &[2, 2]]);
    file.sync().unwrap();
    assert_eq!(outcomes(&machine, sectors), [[2, 2]]);
    file.set_len(0).unwrap();
    assert_eq!(outcomes(&machine, sectors), [&[][..], &[2, 2]]);
}

#[test]
fn a_power_cut_keeps_any_subset_of_unsynced_creations_and_removals() {
    let (machine, _file) = machine_with_file(1);
    let (process, root) = (Process::start(machine.clone()), Path::new("/"));
    process.open("/new".as_ref(), Mode::Create).unwrap().sync().unwrap();
    process.remove_file(FILE.as_ref()).unwrap();
    let names = |machine: &Machine| machine.lock().tree.list(root).unwrap().join(" ");
    assert_eq!(outcomes(&machine, names), ["", "file", "file new", "new"]);
    process.sync_dir(root).unwrap();
    assert_eq!(outcomes(&machine, names), ["new"]);
}

#[test]
fn a_kill_keeps_the_cache_and_ends_the_old_handles() {
    let (machine, file) = machine_with_file(1);
    file.write_all_at(&[2; 512], 0).unwrap();
    machine.kill();
    assert!(file.write_all_at(&[3; 512], 0).is_err() && file.sync().is_err());
    assert_eq!(sectors(&machine), [2]);
    assert_eq!(outcomes(&machine, sectors), [[1], [2]]);
}

#[test]
fn a_later_sync_does_not_write_what_a_failed_one_dropped() {
    let after_power_cut = |seed| {
        let (machine, file) = machine_with_file(seed);
        file.write_all_at(&[2; 512], 0).unwrap();
        machine.inject(Calls::of(Call::Sync), Fault::Error);
        assert!(file.sync().is_err() && file.sync().is_ok());
        assert_eq!(sectors(&machine), [2]);
        machine.cut_power();
        sectors(&machine)
    };
    assert_eq!((0..20).flat_map(after_power_cut).collect::<BTreeSet<_>>(), [1, 2].into());
}

#[test]
fn a_full_disk_takes_what_fits_and_a_removed_file_takes_space_until_it_is_closed() {
    let (machine, file) = machine_with_file(1);
    let full = machine.used_bytes() + 4096;
    machine.set_capacity(Some(full));
    assert_eq!(file.write_all_at(&[2; 10_000], 0).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(file.len().unwrap(), 8192);

    machine.remove_file(FILE.as_ref()).unwrap();
    assert_eq!(machine.used_bytes(), full);
    drop(file);
    assert_eq!(machine.used_bytes(), full - 8192);
}

#[test]
#[should_panic(expected = "deadlock")]
fn waiting_for_ever_without_threads_panics() {
    SimulatedHost::new(1).park(Moment::NEVER);
}

#[test]
fn two_names_of_one_file_share_its_bytes_and_its_space_across_a_power_cut() {
    let (machine, _file) = machine_with_file(1);
    let (process, used) = (Process::start(machine.clone()), machine.used_bytes());
    process.link(FILE.as_ref(), "/other".as_ref()).unwrap();
    process.sync_dir("/".as_ref()).unwrap();
    machine.cut_power();
    let process = Process::start(machine.clone());
    process.open("/other".as_ref(), Mode::Write).unwrap().write_all_at(&[2], 0).unwrap();
    process.remove_file("/other".as_ref()).unwrap();
    assert_eq!((sectors(&machine), machine.used_bytes()), (vec![2], used));
}
