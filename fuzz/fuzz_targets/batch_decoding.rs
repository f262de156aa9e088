//! Decodes record batches, each codec's frames, and the two kinds of index.
//!
//! An input is a byte that says which it is and whether to mend its checksums, and then the stored bytes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use skidway::sim::fuzzing;
use skidway_fuzz::{sample::Ending, sample_files, sample_log, within_memory, write_seeds};

const LIMIT_BYTES: usize = 1 << 18;
/// An LZ4 frame may ask for blocks of 8 MiB, and its decoder then keeps up to three.
const MEMORY_BYTES: usize = 8 * LIMIT_BYTES + (25 << 20);
const FILES: [&str; 3] = [".log", ".idx", ".keys"];
const KINDS: u8 = 4;

fn seeds() -> Vec<Vec<u8>> {
    let (sim, mut seeds) = (sample_log(Ending::Closed), Vec::new());
    for (kind, ending) in (KINDS..).zip(FILES) {
        seeds.extend(sample_files(&sim, ending).iter().map(|file| [&[kind], &file[..]].concat()));
    }
    for (codec, batch, records) in fuzzing::batch_in_each_codec() {
        seeds.extend([[&[KINDS], &batch[..]].concat(), [&[3, codec as u8], &records[..]].concat()]);
    }
    seeds
}

fn run(input: &[u8]) {
    let Some((&kind, stored)) = input.split_first() else { return };
    let mut bytes = stored.to_vec();
    if let Some(ending) = FILES.get(usize::from(kind % KINDS)).filter(|_| kind >= KINDS) {
        fuzzing::seals(format!("0{ending}").as_ref(), stored).iter().for_each(|seal| seal.write(&mut bytes));
    }
    match kind % KINDS {
        0 => fuzzing::decode_batches(&bytes, LIMIT_BYTES),
        1 => fuzzing::decode_index(&bytes),
        2 => fuzzing::decode_key_run(&bytes),
        _ => fuzzing::decompress(&bytes, LIMIT_BYTES),
    }
}

fuzz_target!(init: write_seeds(seeds()), |input: &[u8]| within_memory(MEMORY_BYTES, || run(input)));
