//! Gives a log on the simulated disk a checkpoint or entries that it did not write, under checksums that hold.

use crate::{
    format::{
        batch::Batch,
        checkpoint::Checkpoint,
        entry::{Entry, Op},
        envelope,
        frame::{self, Frame, Geometry},
        index::Extent,
        settings::TopicSettings,
    },
    journal::{JournalFile, JournalReader},
    partition::{Paths, SegmentKey},
    sim::Simulation,
    sys::BLOCK_BYTES,
};
use std::path::Path;

const COPIES: [&str; 2] = ["checkpoint.0", "checkpoint.1"];
const JOURNAL: &str = "journal/frames";
const LENGTH_BYTES: usize = 4;
/// A log that has all but used up its 63 bits of offsets or ids cannot be asked to take more.
const MOST_COUNT: u64 = 1 << 62;
/// An intact entry that makes two billion partitions is obeyed, as the call was that wrote it.
const MOST_PARTITIONS: u32 = 100;

/// The body of an intact checkpoint or status file.
pub fn body_of(file: &[u8]) -> &[u8] {
    envelope::open(file.first_chunk().expect("it has a signature"), file).expect("it is intact").0.rest()
}

fn checkpoint(sim: &Simulation, directory: &Path) -> Option<Checkpoint> {
    Checkpoint::decode(&sim.read_file(directory.join(COPIES[0])).ok()?).ok().map(|(checkpoint, _)| checkpoint)
}

fn store(sim: &Simulation, directory: &Path, checkpoint: &[u8]) {
    COPIES.iter().for_each(|name| sim.write_file(directory.join(name), checkpoint).expect("the disk has room"));
}

/// Gives whether the body decodes, and is of a log that can go on.
pub fn replace_checkpoint(sim: &Simulation, directory: &Path, body: &[u8]) -> bool {
    let sealed = envelope::seal(b"SKIDWAYC", envelope::VERSION, body);
    let Ok((checkpoint, _)) = Checkpoint::decode(&sealed) else { return false };
    assert_eq!(Checkpoint::decode(&checkpoint.encode()).map(|(again, _)| again).as_ref(), Ok(&checkpoint));
    store(sim, directory, &sealed);
    let ends = checkpoint.topics.iter().flat_map(|topic| topic.all_partitions()).map(|(_, stored)| stored.end);
    let Checkpoint { number, journal, next_topic, next_transaction, last_epoch, .. } = checkpoint;
    let mut counts = ends.chain([number, journal.position.0, next_topic.0, next_transaction.0, last_epoch]);
    counts.all(|count| count < MOST_COUNT) && journal.generation < u32::MAX / 2
}

/// Puts the digests of the segments as they are now in the checkpoint, so that it takes them for its own.
pub fn adopt_segments(sim: &Simulation, directory: &Path) {
    let (Some(mut checkpoint), paths) = (checkpoint(sim, directory), Paths(directory.join("topics"))) else { return };
    for (id, stored) in checkpoint.topics.iter_mut().flat_map(|topic| topic.all_partitions_mut()) {
        for segment in &mut stored.segments {
            let file = sim.read_file(paths.segment(SegmentKey::of(id, segment))).unwrap_or_default();
            let mut at = Extent::start_of(id, segment.base_offset);
            while at.position < segment.end.position
                && let Ok(next) = Batch::decode(&file[at.position as usize..]).and_then(|batch| at.after(&batch))
            {
                at = next;
            }
            segment.end.digest = at.digest;
        }
    }
    store(sim, directory, &checkpoint.encode());
}

/// The entries that follow the checkpoint of an intact log, each without its length.
pub fn entries(sim: &Simulation, directory: &Path) -> Vec<Vec<u8>> {
    let (mark, mut entries) = (checkpoint(sim, directory).expect("it is intact").journal, Vec::new());
    let read = JournalFile::open_read_only(&sim.system().disk, directory.join(JOURNAL)).and_then(|file| {
        let mut reader = JournalReader::new(file, mark)?;
        reader.read_until(JournalReader::END)?;
        reader.drain(|entry| {
            entries.push(entry.bytes[LENGTH_BYTES..].to_vec());
            Ok(())
        })
    });
    read.map(|()| entries).expect("it is intact")
}

/// Makes these the entries that follow the checkpoint of an intact log. Gives whether they all fit and decode.
pub fn replace_entries(sim: &Simulation, directory: &Path, entries: &[&[u8]]) -> bool {
    let with_length = |entry: &&[u8]| [&((LENGTH_BYTES + entry.len()) as u32).to_be_bytes(), *entry].concat();
    let entries: Vec<_> = entries.iter().map(with_length).collect();
    if !entries.iter().all(|entry| decodes(entry)) {
        return false;
    }
    let mark = checkpoint(sim, directory).expect("it is intact").journal;
    let mut file = sim.read_file(directory.join(JOURNAL)).expect("it is intact");
    let geometry = Geometry::decode(&file).expect("it is intact");
    file[BLOCK_BYTES..].fill(0);
    let (stream, mut position) = (entries.concat(), mark.position);
    let mut rest = &stream[..];
    for slot in file[BLOCK_BYTES..].chunks_exact_mut(geometry.slot_bytes as usize) {
        let room = &mut slot[geometry.within_slot(position)..];
        let (payload, later) = rest.split_at(rest.len().min(room.len() - frame::HEADER_BYTES));
        room[frame::HEADER_BYTES..][..payload.len()].copy_from_slice(payload);
        let (payload_len, generation) = (payload.len(), mark.generation);
        let frame = Frame { position, payload_len, generation, ..Frame::default() };
        frame.write(room, geometry.salt);
        if later.is_empty() {
            return sim.write_file(directory.join(JOURNAL), &file).is_ok();
        }
        (position, rest) = (geometry.next_position(&frame), later);
    }
    false
}

fn decodes(entry: &[u8]) -> bool {
    let Ok(Some(entry)) = Entry::split(entry) else { return false };
    let mut ops = entry.ops();
    let is_modest = |op| match op {
        Op::CreateTopic { config, .. } | Op::AlterTopic { config, .. } => {
            TopicSettings::new(&config).partitions() <= MOST_PARTITIONS
        }
        Op::Within(transaction) => transaction.0 < MOST_COUNT,
        _ => true,
    };
    entry.check().is_ok() && std::iter::from_fn(|| ops.next().transpose()).all(|op| op.is_ok_and(is_modest))
}
