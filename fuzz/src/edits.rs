//! A fuzzer's bytes as damage to the files of a log.

use crate::sample::DIRECTORY;
use skidway::sim::{
    Simulation,
    fuzzing::{self, Seal},
};
use std::path::PathBuf;

/// What to do, to which file, where in it, and with what value.
pub const EDIT_BYTES: usize = 6;

/// An intact file.
pub struct Original {
    path: PathBuf,
    bytes: Vec<u8>,
    /// Where an edit may go. Most of a journal is zeros that nothing reads.
    places: Vec<usize>,
    seals: Vec<Seal>,
}

pub fn originals(sim: &Simulation) -> Vec<Original> {
    let original = |path: PathBuf| {
        let bytes = sim.read_file(&path).unwrap();
        let is_near_content = |&at: &usize| bytes[at.saturating_sub(32)..].iter().take(48).any(|&byte| byte != 0);
        let places = (0..bytes.len()).filter(is_near_content).collect();
        Original { seals: fuzzing::seals(&path, &bytes), path, bytes, places }
    };
    let files = sim.files(DIRECTORY).unwrap().into_iter().filter(|path| !path.ends_with("lock"));
    let mut files: Vec<_> = files.map(original).filter(|file| !file.places.is_empty()).collect();
    // They hold the most structure, so they are given more turns.
    for name in ["journal/frames", "checkpoint.0"].repeat(4) {
        files.push(original(PathBuf::from(DIRECTORY).join(name)));
    }
    files
}

/// With `is_forged`, checksums are made to hold again, and both copies of the checkpoint get the edits of either.
pub fn apply(sim: &Simulation, files: &[Original], script: &[u8], is_forged: bool) {
    for &[action, file, high, low, value, other] in script.as_chunks::<EDIT_BYTES>().0 {
        let file = &files[usize::from(file) % files.len()];
        let Ok(mut bytes) = sim.read_file(&file.path) else { continue };
        let at = file.places[usize::from(u16::from_be_bytes([high, low])) % file.places.len()];
        let (before, count) = (bytes.clone(), usize::from(other) + 1);
        let from_there = bytes.iter_mut().skip(at);
        match action % 16 {
            0..=3 => from_there.take(1).for_each(|byte| *byte = value),
            4..=6 => from_there.take(1).for_each(|byte| *byte ^= 1 << (value % 8)),
            7 | 8 => from_there.take(1).for_each(|byte| *byte = byte.wrapping_add(value % 9).wrapping_sub(4)),
            9 => from_there.take(count % 10).for_each(|byte| *byte = value),
            10 => from_there.take(count * 4).for_each(|byte| *byte = 0),
            11 => {
                let source = &file.bytes[file.places[usize::from(value) * file.places.len() / 256]..];
                from_there.zip(source).take(count).for_each(|(byte, copied)| *byte = *copied);
            }
            12 => bytes.truncate(at),
            13 => bytes.extend(vec![value; count]),
            14 => bytes.clone_from(&files[usize::from(value) % files.len()].bytes),
            _ => {
                sim.remove_file(&file.path).unwrap();
                continue;
            }
        }
        if is_forged {
            file.seals.iter().for_each(|seal| seal.mend(&before, &mut bytes));
            if file.path.to_string_lossy().contains("checkpoint") {
                ["0", "1"].iter().for_each(|copy| sim.write_file(file.path.with_extension(copy), &bytes).unwrap());
            }
        }
        sim.write_file(&file.path, &bytes).unwrap();
    }
}
