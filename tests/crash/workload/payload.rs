//! Records whose every byte follows from two numbers, so that the model need not store them.

use skidway::{Record, RecordRef};

/// More than the smallest compaction pass can hold.
pub const KEYS: [[u8; 2]; 5] = [*b"k0", *b"k1", *b"k2", *b"k3", *b"k4"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    /// Different for each record of a run.
    pub serial: u32,
    pub filler_bytes: u32,
}

impl Payload {
    pub fn record(self) -> Record<'static> {
        // A tombstone carries in a header what would have been its value.
        let record = if self.is_tombstone() {
            Record::default().header("value", self.value())
        } else {
            Record::new(self.value())
        };
        let record = record.key(self.key().to_vec()).timestamp(self.timestamp());
        if self.has_header() { record.header("origin", "workload") } else { record }
    }

    /// Panics unless the record is whole.
    pub fn of(record: RecordRef) -> Self {
        let mut headers = record.headers();
        let value = record.value().or_else(|| headers.next()?.1).expect("every record has a value");
        let (serial, filler) = value.split_first_chunk().expect("a value starts with its serial number");
        let payload = Self { serial: u32::from_be_bytes(*serial), filler_bytes: filler.len() as u32 };
        assert!(value == payload.value(), "the value of {payload:?} has changed");
        assert_eq!((record.key(), record.value().is_none()), (Some(&payload.key()[..]), payload.is_tombstone()));
        assert_eq!(record.timestamp(), payload.timestamp());
        let header = payload.has_header().then_some(("origin", Some(&b"workload"[..])));
        assert!(headers.eq(header), "the headers of {payload:?} have changed");
        payload
    }

    fn value(self) -> Vec<u8> {
        let mut value = vec![0; 4 + self.filler_bytes as usize];
        fastrand::Rng::with_seed(self.serial.into()).fill(&mut value);
        if self.serial.is_multiple_of(2) {
            // Only what shrinks is stored compressed.
            value.iter_mut().for_each(|byte| *byte &= 1);
        }
        value[..4].copy_from_slice(&self.serial.to_be_bytes());
        value
    }

    pub fn key(self) -> [u8; 2] {
        KEYS[self.serial as usize % KEYS.len()]
    }

    pub fn is_tombstone(self) -> bool {
        self.filler_bytes < 20
    }

    /// Out of order, and often equal.
    pub fn timestamp(self) -> i64 {
        (self.serial * 7 % 23 + self.serial / 4).into()
    }

    fn has_header(self) -> bool {
        self.serial.is_multiple_of(3)
    }
}
