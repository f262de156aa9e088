//! Kafka's v2 record batch, which is all that a segment holds.

use super::{
    DecodeError, Decoded, ProducerId, checksum,
    codec::Compression,
    ensure,
    record::{self, Base},
    wire::{Cursor, Put},
};

pub(crate) const HEADER_BYTES: usize = 61;
/// A batch counts its offsets in 31 bits.
pub(crate) const MOST_OFFSETS: u64 = 1 << 31;
/// The base offset and the length, which the length does not count.
const PREFIX_BYTES: usize = 12;
/// The checksum covers the batch from its attributes on.
const CHECKED_FROM: usize = 21;
/// Every message format has its version here.
const MAGIC_AT: usize = 16;
const MAGIC: u8 = 2;
/// What Kafka puts in a batch that has no records.
const NO_TIMESTAMP: i64 = -1;

const CODEC_MASK: u16 = 0b111;
const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Abort = 0,
    Commit = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Transactional(ProducerId),
    /// Ends the producer's transaction. Kafka's compaction can leave one whose record, and so its outcome, is gone.
    Marker(ProducerId, Option<Outcome>),
}

/// What a batch says about its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub base: Base,
    /// One past the last offset that the batch accounts for. Compaction may have removed records in between.
    pub end_offset: u64,
    pub max_timestamp: i64,
    pub count: u32,
    pub kind: Kind,
}

impl Summary {
    /// Of a batch that has no records, and only accounts for offsets.
    pub fn gap(offsets: std::ops::Range<u64>) -> Self {
        let base = Base { offset: offsets.start, timestamp: NO_TIMESTAMP, timestamp_is_shared: false };
        Self { base, end_offset: offsets.end, max_timestamp: NO_TIMESTAMP, count: 0, kind: Kind::Plain }
    }
}

/// A batch's header as it is stored, whether or not it is intact.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub base_offset: u64,
    pub leader_epoch: u32,
    pub checksum: u32,
    attributes: u16,
    pub last_delta: u32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer: i64,
    pub producer_epoch: i16,
    pub sequence: i32,
    pub count: u32,
}

impl Header {
    #[inline]
    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut cursor = Cursor::new(bytes);
        let (base_offset, _length, leader_epoch) = (cursor.u64()?, cursor.u32()?, cursor.u32()?);
        ensure(cursor.u8()? == MAGIC, "a batch that is not in format v2")?;
        Ok(Self {
            base_offset,
            leader_epoch,
            checksum: cursor.u32()?,
            attributes: cursor.u16()?,
            last_delta: cursor.u32()?,
            base_timestamp: cursor.i64()?,
            max_timestamp: cursor.i64()?,
            producer: cursor.i64()?,
            producer_epoch: cursor.u16()? as i16,
            sequence: cursor.u32()? as i32,
            count: cursor.u32()?,
        })
    }

    /// The version of the message at the front of `bytes`, if it is from before batches.
    pub fn older_format(bytes: &[u8]) -> Option<u8> {
        bytes.get(MAGIC_AT).copied().filter(|&version| version < MAGIC)
    }

    /// Whether its checksum is that of `batch`, the whole batch that it was decoded from.
    #[inline]
    pub fn vouches_for(&self, batch: &[u8]) -> bool {
        checksum(&batch[CHECKED_FROM..]) == self.checksum
    }

    #[inline]
    pub fn codec(&self) -> Option<Compression> {
        Compression::from_id((self.attributes & CODEC_MASK).into())
    }

    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }
}

/// Gives a broker's batch the leader epoch that ours have. The checksum does not cover it.
pub(crate) fn clear_leader_epoch(batch: &mut [u8]) {
    batch[PREFIX_BYTES..MAGIC_AT].fill(0);
}

/// A batch whose checksum holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Batch<'a> {
    pub summary: Summary,
    pub leader_epoch: u32,
    pub checksum: u32,
    pub codec: Compression,
    /// As they are stored.
    pub records: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Appends a batch of `records` to `out`. They are left uncompressed if that is no larger.
    pub fn encode(summary: Summary, records: &[u8], codec: Compression, out: &'a mut Vec<u8>) -> Self {
        let (attributes, producer, sequence) = match summary.kind {
            Kind::Plain => (0, None, -1),
            Kind::Transactional(producer) => (TRANSACTIONAL, Some(producer), 0),
            Kind::Marker(producer, _) => (TRANSACTIONAL | CONTROL, Some(producer), -1),
        };
        let (producer, producer_epoch) = producer.map_or((-1, -1), |producer| (producer.0 as i64, 0));
        let start = out.len();
        out.put(&[0; HEADER_BYTES]);
        let may_compress = codec != Compression::None && attributes & CONTROL == 0;
        let shrinks =
            may_compress && codec.compress(records, out).is_ok() && out.len() < start + HEADER_BYTES + records.len();
        let codec = if shrinks { codec } else { Compression::None };
        if !shrinks {
            out.truncate(start + HEADER_BYTES);
            out.put(records);
        }
        let length = (out.len() - start - PREFIX_BYTES) as u32;
        let mut header = &mut out[start..];
        header.put(&summary.base.offset.to_be_bytes());
        header.put(&length.to_be_bytes());
        header.put(&[0, 0, 0, 0, MAGIC, 0, 0, 0, 0]); // The leader epoch, the magic, and room for the checksum.
        header.put(&u16::to_be_bytes(attributes | codec as u16));
        header.put(&((summary.end_offset - 1 - summary.base.offset) as u32).to_be_bytes());
        header.put(&summary.base.timestamp.to_be_bytes());
        header.put(&summary.max_timestamp.to_be_bytes());
        header.put(&i64::to_be_bytes(producer));
        header.put(&i16::to_be_bytes(producer_epoch));
        header.put(&i32::to_be_bytes(sequence));
        header.put(&summary.count.to_be_bytes());
        let bytes = &mut out[start..];
        let checksum = checksum(&bytes[CHECKED_FROM..]);
        bytes[CHECKED_FROM - 4..CHECKED_FROM].copy_from_slice(&checksum.to_be_bytes());
        Self { summary, leader_epoch: 0, checksum, codec, records: &bytes[HEADER_BYTES..] }
    }

    /// The length that the batch at the front of `bytes` claims. Nothing is checked yet.
    pub fn claimed_len(bytes: &[u8]) -> Decoded<usize> {
        let mut cursor = Cursor::new(bytes);
        cursor.u64()?;
        Ok(PREFIX_BYTES.saturating_add(cursor.u32()? as usize))
    }

    /// Checks the batch at the front of `bytes`. Its checksum leaves out the base offset and the leader epoch, so
    /// the caller must check those.
    pub fn decode(bytes: &'a [u8]) -> Decoded<Self> {
        let bytes = Cursor::new(bytes).take(Self::claimed_len(bytes)?)?;
        let header = Header::decode(bytes)?;
        if !header.vouches_for(bytes) {
            return Err(DecodeError::BadChecksum);
        }
        let Header { base_offset, leader_epoch, last_delta, base_timestamp, max_timestamp, count, .. } = header;
        let (producer, records) = (ProducerId(header.producer as u64), &bytes[HEADER_BYTES..]);
        ensure(base_offset <= i64::MAX as u64 && last_delta <= i32::MAX as u32, "a negative offset")?;
        let codec = header.codec().ok_or(DecodeError::Malformed("an unknown codec"))?;

        // A batch that compaction has emptied may still name a codec.
        let codec = if records.is_empty() { Compression::None } else { codec };
        let timestamp_is_shared = header.has_log_append_time();
        let timestamp = if timestamp_is_shared { max_timestamp } else { base_timestamp };
        let base = Base { offset: base_offset, timestamp, timestamp_is_shared };
        let kind = if header.is_control() {
            Kind::Marker(producer, marker_outcome(records, base)?)
        } else if header.is_transactional() {
            Kind::Transactional(producer)
        } else {
            Kind::Plain
        };
        let summary = Summary { base, end_offset: base_offset + u64::from(last_delta) + 1, max_timestamp, count, kind };
        Ok(Self { summary, leader_epoch, checksum: header.checksum, codec, records })
    }

    /// Its records, decompressed into `scratch` if they need that.
    pub fn plain_records<'b>(&self, limit: usize, scratch: &'b mut Vec<u8>) -> Decoded<&'b [u8]>
    where
        'a: 'b,
    {
        if self.codec == Compression::None {
            return Ok(self.records);
        }
        self.codec.decompress(self.records, limit, scratch).map(|()| &scratch[..])
    }

    pub fn len(&self) -> usize {
        HEADER_BYTES + self.records.len()
    }
}

/// The body of a marker's one record. Its key is a version and the outcome; its value, a version and the
/// coordinator's epoch.
pub(crate) fn marker_body(outcome: Outcome) -> Vec<u8> {
    record::plain_body(&[0, 0, 0, outcome as u8], &[0; 6])
}

fn marker_outcome(records: &[u8], base: Base) -> Decoded<Option<Outcome>> {
    let mut key = None;
    record::locate(records, 0..records.len(), base, 0..u64::MAX, |record| key = Some(record.key(records)))?;
    match key {
        None => Ok(None),
        Some(Some([_, _, 0, 0])) => Ok(Some(Outcome::Abort)),
        Some(Some([_, _, 0, 1])) => Ok(Some(Outcome::Commit)),
        Some(_) => Err(DecodeError::Malformed("an unknown kind of control record")),
    }
}
