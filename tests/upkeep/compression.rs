//! Compression per topic.

use crate::support::*;
use skidway::{Compression, Config, Error, Record, TopicConfig};

const CODECS: &[Compression] = &[
    Compression::Gzip,
    Compression::Snappy,
    #[cfg(feature = "lz4")]
    Compression::Lz4,
    #[cfg(feature = "zstd")]
    Compression::Zstd,
];

/// The codec in the attributes of each segment's first batch.
fn stored_codecs(log: &SimLog) -> Vec<u8> {
    log.files("log").iter().map(|path| log.sim.read_file(path).unwrap()[22] & 7).collect()
}

#[test]
fn single_appends_compress_as_well_as_bulk_ones() {
    for &codec in CODECS {
        let [single, bulk] = [1, 1000].map(|step| {
            let mut log = SimLog::with(Config::default());
            let topic = log.create(TopicConfig::default().compression(codec));
            (0..2000).step_by(step).for_each(|first| append_numbers(&topic, first..first + step as u64));
            assert_numbers(&topic, 0..2000);
            let topic = log.reopen();
            assert_numbers(&topic, 0..2000);
            assert_eq!(topic.get(0, 1234).unwrap().unwrap().value().map(text), Some(format!("{:0100}", 1234)));
            assert_eq!(stored_codecs(&log), [codec as u8]);
            log.bytes_in("log")
        });
        assert!(single <= bulk + bulk / 10 && bulk < 2000 * 100 / 4, "{codec:?}: {single} and {bulk} bytes");
    }
}

#[test]
fn one_partition_can_hold_every_codec_and_compaction_rewrites_them_in_the_current_one() {
    let (mut log, mut rng) = (SimLog::new(), fastrand::Rng::with_seed(1));
    let topic = log.create(TopicConfig::default());
    for &codec in CODECS {
        topic.alter(TopicConfig::default().compression(codec)).unwrap();
        write_mixture(&log, &topic, &mut rng, 300, 100);
        let written = rows(&topic);
        log.checkpoint().unwrap();
        assert_eq!(rows(&topic), written);
    }
    let (written, indexes) = (rows(&topic), log.files("idx"));
    let topic = log.reopen_after(|sim| indexes.iter().for_each(|index| sim.remove_file(index).unwrap()));
    assert_eq!(rows(&topic), written);

    topic.alter(compacted().compression(Compression::Gzip)).unwrap();
    log.maintain().unwrap();
    assert_eq!((rows(&topic), stored_codecs(&log)), (last_of_each_key(&written), vec![Compression::Gzip as u8]));
}

#[test]
fn records_that_do_not_compress_take_no_more_room_for_trying() {
    let mut noise = vec![0; 100_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let stored_bytes = |codec| {
        let mut log = SimLog::new();
        log.create(TopicConfig::default().compression(codec)).append(Record::new(&noise)).unwrap();
        assert!(log.reopen().get(0, 0).unwrap().unwrap().value() == Some(&noise[..]));
        log.bytes_in("log")
    };
    let plain = stored_bytes(Compression::None);
    CODECS.iter().for_each(|&codec| assert!(stored_bytes(codec) <= plain, "{codec:?}"));
}

#[test]
fn a_batch_that_would_decode_past_the_limit_is_refused_until_the_limit_is_raised() {
    const BYTES: usize = 33 << 20;
    let roomy = Config::default().max_record_bytes(BYTES).max_write_bytes(2 * BYTES).buffer_bytes(4 * BYTES);
    let log = SimLog::with(roomy.clone());
    log.create(TopicConfig::default().compression(Compression::Snappy)).append(Record::new(vec![0; BYTES])).unwrap();
    log.close().unwrap();

    let read = |config| SimLog::on(log.sim.clone(), config).topic("events").unwrap().get(0, 0);
    assert_fails!(read(Config::default()), Error::BatchTooLarge { .. });
    assert_eq!(read(roomy).unwrap().unwrap().value().unwrap().len(), BYTES);
}

#[cfg(not(feature = "zstd"))]
#[test]
fn a_codec_that_is_not_compiled_in_is_an_error_naming_its_feature() {
    let (log, zstd) = (SimLog::new(), TopicConfig::default().compression(Compression::Zstd));
    let message = assert_fails!(log.create_topic("new", zstd.clone()), Error::CodecMissing { feature: "zstd" });
    assert!(message.contains("`zstd` feature"), "{message}");
    assert_fails!(log.create(TopicConfig::default()).alter(zstd), Error::CodecMissing { feature: "zstd" });
}
