//! Each decoder by itself. Whatever one accepts must be usable, and must come back the same once written again.

use crate::format::{
    PartitionId, TopicId,
    batch::{self, Batch, Kind, Summary},
    codec::Compression,
    envelope,
    index::{Extent, Piece},
    key_run::{Footer, PAGE_BYTES, Page},
    record::{self, Base, Located},
    status::Status,
    wire::Cursor,
};

/// Decodes a segment's batches and their records, up to the first that is damaged.
pub fn decode_batches(mut stored: &[u8], limit: usize) {
    let (mut scratch, mut piece) = (Vec::new(), None);
    while let Ok(batch) = Batch::decode(stored) {
        stored = &stored[batch.len()..];
        let Ok(records) = batch.plain_records(limit, &mut scratch) else { return };
        let (mut found, base) = (Vec::new(), batch.summary.base);
        if record::locate(records, 0..records.len(), base, 0..u64::MAX, |record| found.push(record)).is_err() {
            return;
        }
        check_records(records, base, &found);
        check_encodes_again(&batch, records, limit);
        let start = Extent::start_of(PartitionId { topic: TopicId(0), index: 0 }, base.offset);
        let piece = piece.get_or_insert_with(|| Piece::new(start));
        if piece.push(&batch, records.len(), &[]).is_ok() && piece.end().offset <= i64::MAX as u64 {
            assert_eq!(Piece::decode(&mut Cursor::new(&piece.encode())).as_ref(), Ok(&*piece));
        }
    }
}

fn check_records(records: &[u8], base: Base, found: &[Located]) {
    assert!(found.is_sorted_by(|earlier, later| earlier.offset < later.offset));
    assert_eq!(found.iter().map(Located::len).sum::<usize>(), records.len());
    for record in found {
        let (copy, bytes) = record.copy_out(records);
        assert_eq!((copy.key(&bytes), copy.value(&bytes)), (record.key(records), record.value(records)));
        assert!(copy.headers(&bytes).eq(record.headers(records)));
        assert_eq!(record.headers(records).count(), record.headers(records).len());
    }
    if let Some(middle) = found.get(found.len() / 2) {
        let (mut alone, wanted) = (Vec::new(), middle.offset..middle.offset + 1);
        let located =
            record::locate(records, 0..records.len(), base, wanted, |record| alone.push(record.value(records)));
        assert_eq!((located, alone), (Ok(()), vec![middle.value(records)]));
    }
}

fn check_encodes_again(batch: &Batch, records: &[u8], limit: usize) {
    // The log writes no such batch: one is stored as it was imported.
    if batch.summary.base.timestamp_is_shared || matches!(batch.summary.kind, Kind::Marker(..)) {
        return;
    }
    let (mut stored, mut scratch) = (Vec::new(), Vec::new());
    Batch::encode(batch.summary, records, batch.codec, &mut stored);
    let again = Batch::decode(&stored).expect("what was encoded decodes");
    assert_eq!((again.summary, again.plain_records(limit, &mut scratch)), (batch.summary, Ok(records)));
}

/// Decompresses all but the first byte, in the codec that the first names.
pub fn decompress(input: &[u8], limit: usize) {
    let Some((codec, stored)) =
        input.split_first().and_then(|(&id, rest)| Compression::from_id(id.into()).zip(Some(rest)))
    else {
        return;
    };
    let mut records = Vec::new();
    let decoded = codec.decompress(stored, limit, &mut records);
    assert!(records.len() <= limit, "{} bytes were decoded", records.len());
    if let (Ok(()), Some(too_little)) = (decoded, records.len().checked_sub(1)) {
        assert!(codec.decompress(stored, too_little, &mut records).is_err(), "the limit was passed without an error");
    }
}

/// Decodes the pieces of an index, and looks for both ends of each block.
pub fn decode_index(stored: &[u8]) {
    let mut cursor = Cursor::new(stored);
    while let Ok(piece) = Piece::decode(&mut cursor) {
        for (number, block) in piece.blocks.iter().enumerate() {
            let start = piece.start_of(number);
            for span in
                [start.offset, block.end.offset - 1].into_iter().filter_map(|offset| block.span_of(start, offset))
            {
                let (from, to) = (span.positions.start, span.positions.end);
                assert!([start.position, from, to, block.end.position].is_sorted(), "a span leaves its block");
            }
        }
        assert_eq!(Piece::decode(&mut Cursor::new(&piece.encode())), Ok(piece));
    }
}

/// Decodes the footer of a key index's run, and then its pages.
pub fn decode_key_run(stored: &[u8]) {
    let Ok(footer) = Footer::decode(stored, 0) else { return };
    (0..)
        .zip(stored.as_chunks::<PAGE_BYTES>().0)
        .for_each(|(number, page)| _ = footer.check_page(number, &Page(*page)));
    let mut again = Vec::new();
    footer.encode(0, &mut again);
    assert_eq!(Footer::decode(&again, 0), Ok(footer));
}

/// Decodes the body of a status file.
pub fn decode_status(body: &[u8]) {
    let Ok(status) = Status::decode(&envelope::seal(b"SKIDWAYS", envelope::VERSION, body)) else { return };
    assert_eq!(Status::decode(&status.encode()).as_ref(), Ok(&status));
}

/// For each codec, a batch and its stored records.
pub fn batch_in_each_codec() -> Vec<(Compression, Vec<u8>, Vec<u8>)> {
    let mut records = Vec::new();
    (0..5).for_each(|delta| record::put_record(&mut records, 3, delta, &record::plain_body(b"key", &[b'v'; 40])));
    let summary = Summary { count: 5, ..Summary::gap(10..15) };
    let encode = |codec| {
        let mut stored = Vec::new();
        Batch::encode(summary, &records, codec, &mut stored);
        (codec, stored.clone(), stored.split_off(batch::HEADER_BYTES))
    };
    (0..).map_while(Compression::from_id).map(encode).collect()
}
