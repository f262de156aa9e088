//! Records whose every byte follows from two numbers, so that the model need not store them.

use skidway::{Record, RecordRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    /// Different for each record of a run.
    pub serial: u32,
    pub filler_bytes: u32,
}

impl Payload {
    pub fn record(self) -> Record<'static> {
        let record = Record::new(self.value()).key(self.key()).timestamp(self.timestamp());
        if self.has_header() { record.header("origin", "workload") } else { record }
    }

    /// Panics unless the record is whole.
    pub fn of(record: RecordRef) -> Self {
        let value = record.value().expect("every record has a value");
        let (serial, filler) = value.split_first_chunk().expect("a value starts with its serial number");
        let payload = Self { serial: u32::from_be_bytes(*serial), filler_bytes: filler.len() as u32 };
        assert!(value == payload.value(), "the value of {payload:?} has changed");
        assert_eq!(record.key(), Some(&payload.key()[..]));
        assert_eq!(record.timestamp(), payload.timestamp());
        let header = payload.has_header().then_some(("origin", Some(&b"workload"[..])));
        assert!(record.headers().eq(header), "the headers of {payload:?} have changed");
        payload
    }

    fn value(self) -> Vec<u8> {
        let mut value = vec![0; 4 + self.filler_bytes as usize];
        fastrand::Rng::with_seed(self.serial.into()).fill(&mut value);
        value[..4].copy_from_slice(&self.serial.to_be_bytes());
        value
    }

    fn key(self) -> Vec<u8> {
        vec![b'k', (self.serial % 5) as u8]
    }

    /// Out of order, and often equal.
    pub fn timestamp(self) -> i64 {
        (self.serial * 7 % 23 + self.serial / 4).into()
    }

    fn has_header(self) -> bool {
        self.serial.is_multiple_of(3)
    }
}
