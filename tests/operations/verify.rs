use crate::support::*;
use skidway::{Config, Error, Log, verify};
use std::fs;
use tempfile::TempDir;

#[test]
fn each_damaged_place_is_named_with_its_offsets() {
    let (directory, log) = new_log();
    let topic = log.create_topic("t", Default::default()).unwrap();
    let other = log.create_topic("u", small_segments()).unwrap();
    append(&other, 0..100);
    for round in 0..5 {
        append(&topic, round * 10..round * 10 + 10);
        log.checkpoint().unwrap();
    }
    append(&topic, 50..55);
    let found = verify(&directory, |_| {}).unwrap();
    assert_eq!((found.is_intact(), found.topics, found.records), (true, 2, 155));
    log.close().unwrap();

    let paths = segments(directory.path());
    let mut dump = skidway::SegmentDump::open(&paths[0]).unwrap();
    let starts: Vec<_> = std::iter::from_fn(|| dump.next_batch().unwrap()).map(|batch| batch.position).collect();
    edit(&paths[0], |bytes| {
        bytes[starts[1] as usize + 100] ^= 1;
        bytes[starts[3] as usize + 9] ^= 0x40;
    });
    fs::remove_file(&paths[2]).unwrap();
    edit(&directory.path().join("checkpoint.1"), |bytes| bytes[30] ^= 1);

    let before = files(directory.path());
    let damage = verify(&directory, |_| {}).unwrap().damage;
    let places: Vec<_> = damage.iter().map(|at| (at.path.clone(), at.position)).collect();
    let copy = directory.path().join("checkpoint.1");
    assert_eq!(
        places,
        [(copy, 0), (paths[0].clone(), starts[1]), (paths[0].clone(), starts[3]), (paths[2].clone(), 0)]
    );
    assert_eq!((damage[1].offsets.clone(), damage[2].offsets.clone()), (Some(10..20), Some(30..40)));
    assert!(damage[3].to_string().starts_with("topic \"u\" partition 0: "), "{}", damage[3]);
    assert!(files(directory.path()) == before);
}

#[test]
fn a_damaged_journal_is_named_and_the_segments_are_still_checked() {
    let ((directory, log), crashed) = (new_log(), TempDir::new().unwrap());
    let topic = log.create_topic("t", Default::default()).unwrap();
    append(&topic, 0..10);
    log.checkpoint().unwrap();
    (777..780).for_each(|number| append(&topic, number..number + 1));
    copy_tree(directory.path(), crashed.path());
    let journal = crashed.path().join("journal/frames");
    edit(&journal, |bytes| {
        let at = bytes.windows(8).position(|window| window == b"00000777").unwrap();
        bytes[at] ^= 1;
    });
    assert!(matches!(Log::open(&crashed, Config::default()), Err(Error::Corrupt { .. })));
    assert!(matches!(Log::open_read_only(&crashed), Err(Error::Corrupt { .. })));
    let found = verify(&crashed, |_| {}).unwrap();
    assert_eq!((found.damage.len(), &found.damage[0].path, found.records), (1, &journal, 10));
}

#[test]
fn segments_that_a_writer_removes_meanwhile_are_not_damage() {
    let (directory, log) = new_log();
    let topic = log.create_topic("t", small_segments()).unwrap();
    append(&topic, 0..200);
    log.checkpoint().unwrap();
    assert_eq!(verify(&directory, |_| topic.delete_before(0, 150).unwrap()).unwrap().damage, []);
    assert!(matches!(verify(directory.path().join("absent"), |_| {}), Err(Error::NoLog { .. })));
}
