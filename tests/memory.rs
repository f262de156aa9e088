//! Memory at the limits. It counts every allocation of the process, so it is a test binary of its own, with one test.

use peak_alloc::PeakAlloc;
use skidway::{Config, Durability, Record, Start, TopicConfig, sim::Simulation};
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

const SEGMENTS: u64 = 100_000;
const INDEX_CACHE_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 2 << 20;
/// The one thing that grows with segments is the list of them.
const BYTES_PER_SEGMENT: usize = 100;

#[test]
fn opening_and_reading_a_hundred_thousand_segments_stays_within_the_budgets() {
    let config = Config::default().durability(Durability::Buffered).buffer_bytes(BUFFER_BYTES);
    let (sim, config) = (Simulation::new(1), config.index_cache_bytes(INDEX_CACHE_BYTES));
    let log = sim.open("/log", config.clone()).unwrap();
    let topic = log.create_topic("events", TopicConfig::default().segment_bytes(64)).unwrap();
    (0..SEGMENTS).for_each(|number| _ = topic.append(Record::new(format!("{number:050}"))).unwrap());
    log.close().unwrap();
    drop((log, topic));

    // The simulated disk is in memory too, and from here on it hardly changes.
    ALLOCATOR.reset_peak_usage();
    let before = ALLOCATOR.current_usage();
    let topic = sim.open("/log", config).unwrap().topic("events").unwrap();
    assert_eq!(topic.describe().unwrap().partitions[0].segments as u64, SEGMENTS);
    let (mut reader, mut count) = (topic.reader(0, Start::Earliest).unwrap(), 0);
    while reader.position() < SEGMENTS {
        count += reader.poll(Duration::ZERO).unwrap().len() as u64;
    }
    assert_eq!(count, SEGMENTS);

    let [held, peak] = [ALLOCATOR.current_usage(), ALLOCATOR.peak_usage()].map(|bytes| bytes - before);
    println!("{held} bytes held, {peak} at the most");
    let (budgets, list) = (INDEX_CACHE_BYTES + BUFFER_BYTES, SEGMENTS as usize * BYTES_PER_SEGMENT);
    assert!(held <= budgets + list, "{held} bytes are held");
    // An open also has both copies of the checkpoint, as stored and decoded.
    assert!(peak <= budgets + 4 * list, "{peak} bytes were taken");
    sim.kill();
}
