//! What the fuzz targets share. `.ci/fuzz` builds and runs them.

pub mod edits;
pub mod exercise;
#[path = "../../tests/stored/sample.rs"]
pub mod sample;

use peak_alloc::PeakAlloc;
use sample::Ending;
use skidway::sim::Simulation;
use std::{env, fs, path::Path};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// Panics if `work` ever holds more than `bytes`.
pub fn within_memory(bytes: usize, work: impl FnOnce()) {
    ALLOCATOR.reset_peak_usage();
    let before = ALLOCATOR.current_usage();
    work();
    let taken = ALLOCATOR.peak_usage() - before;
    assert!(taken <= bytes, "it took {taken} bytes of memory, and the limit is {bytes}");
}

/// Adds a target's seeds to the corpus that `SKIDWAY_CORPUS` names. They are made afresh, so they follow the format.
/// `SKIDWAY_VARIANTS` asks for that many more, each a seed with a few bytes changed, and the same every time.
pub fn write_seeds(seeds: impl IntoIterator<Item = Vec<u8>>) {
    let Some(corpus) = env::var_os("SKIDWAY_CORPUS") else { return };
    let (seeds, mut rng) = (Vec::from_iter(seeds), fastrand::Rng::with_seed(1));
    let count = env::var("SKIDWAY_VARIANTS").map_or(0, |count| count.parse().expect("SKIDWAY_VARIANTS is a number"));
    let variants = seeds.iter().cycle().take(count).cloned().map(|mut variant| {
        for _ in 0..rng.u8(1..=3) {
            let at = rng.usize(..variant.len());
            variant[at] ^= if rng.bool() { 1 << rng.u8(..8) } else { rng.u8(1..) };
        }
        variant
    });
    for (number, seed) in seeds.iter().cloned().chain(variants).enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).expect("the corpus is a directory");
    }
}

/// Seeds for a target that takes any bytes as a script.
pub fn random_scripts(count: u64, len: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |seed| {
        let mut script = vec![0; len];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        script
    })
}

/// The files of the sample log whose names end so, with their bytes.
pub fn sample_files(sim: &Simulation, ending: &str) -> Vec<Vec<u8>> {
    let paths = sim.files(sample::DIRECTORY).unwrap().into_iter();
    paths.filter(|path| path.to_string_lossy().ends_with(ending)).map(|path| sim.read_file(path).unwrap()).collect()
}

pub fn sample_log(ending: Ending) -> Simulation {
    sample::write(ending).expect("the sample is written")
}
