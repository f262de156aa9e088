//! Typed topics.

use crate::support::*;
use serde::{Deserialize, Serialize};
use skidway::{
    ConsumerConfig, Error, Job, Record, Start,
    typed::{Codec, CodecError},
};
use std::{fmt, io, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    cents: u64,
}

/// One byte, so larger numbers do not encode.
struct Small;

impl Codec<u64> for Small {
    fn encode(&self, value: &u64) -> Result<Vec<u8>, CodecError> {
        Ok(vec![u8::try_from(*value)?])
    }

    fn decode(&self, bytes: &[u8]) -> Result<u64, CodecError> {
        Ok(<[u8; 1]>::try_from(bytes)?[0].into())
    }
}

#[test]
fn values_are_stored_as_json_and_read_back_by_every_means() {
    let shop = Shop::new(1);
    let (orders, all) = (shop.orders.json::<Order>(), [0, 1, 2, 3, 4, 5].map(|cents| Order { cents }));
    orders.append(&all[0]).unwrap();
    orders.append_keyed("alice", &all[1]).unwrap();
    assert_eq!(orders.append_all(&all[2..4]).unwrap().len(), 2);
    orders.send(&all[4]).unwrap();
    let mut batch = shop.write_batch();
    batch.append_value(&orders, &all[5]).unwrap();
    batch.commit().unwrap();

    let second = orders.get(0, 1).unwrap().unwrap();
    assert_eq!((second.value, second.record.key()), (all[1], Some(&b"alice"[..])));
    assert_eq!(second.record.value(), Some(&br#"{"cents":1}"#[..]));
    let read = orders.reader(0, Start::Earliest).unwrap().poll(Duration::ZERO).unwrap();
    assert_eq!(Vec::from_iter(read.into_iter().map(|typed| typed.value)), all);
    let polled = shop.consumer("audit", &[orders.topic()], ConsumerConfig::default()).unwrap().poll(SECOND).unwrap();
    assert_eq!(Vec::from_iter(polled.iter().map(|record| orders.decode(record).unwrap())), all);
}

#[test]
fn a_reader_stops_at_a_value_that_does_not_decode() {
    let shop = Shop::new(1);
    shop.orders.append_all([Record::new("1"), Record::new("{"), Record::new("3"), Record::tombstone("k")]).unwrap();
    let mut reader = shop.orders.json::<Option<u8>>().reader(0, Start::Earliest).unwrap();
    let values = |read: Vec<skidway::typed::Typed<_>>| Vec::from_iter(read.into_iter().map(|typed| typed.value));
    assert_eq!(values(reader.poll(SECOND).unwrap()), [Some(1)]);
    for _ in 0..2 {
        assert!(matches!(reader.poll(SECOND), Err(Error::Decode { offset: 1, .. })));
        assert_eq!(reader.position(), 1);
    }
    reader.seek(Start::Offset(2)).unwrap();
    assert_eq!(values(reader.poll(SECOND).unwrap()), [Some(3), None]);
    assert!(matches!(shop.orders.with_codec(Small).get(0, 3), Err(Error::Decode { offset: 3, .. })));
}

#[test]
fn a_value_that_does_not_encode_spoils_its_whole_write() {
    let shop = Shop::new(1).stocked(0..1, 1);
    let invoices = shop.invoices.with_codec(Small);
    assert!(matches!(invoices.append_all(&[1, 256]), Err(Error::Encode { .. })));
    let mut batch = shop.write_batch();
    [1, 256].iter().for_each(|value| _ = batch.append_value(&invoices, value));
    assert!(matches!(batch.commit(), Err(Error::Spoiled { .. })));
    let careless = |job: &mut Job| {
        [1, 256].iter().for_each(|value| _ = job.append_value(&invoices, value));
        Ok(())
    };
    shop.stepped(config().max_attempts(1), careless).drain().unwrap();
    assert!(shop.dead()[0].error.contains("cannot encode"));
    assert_eq!(shop.invoices.offsets(0).unwrap().end, 0);
}

#[derive(Debug)]
struct Wrapped(Error);

impl fmt::Display for Wrapped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("cannot bill")
    }
}

impl std::error::Error for Wrapped {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

#[test]
fn a_value_that_does_not_decode_is_a_permanent_error_however_it_is_passed_on() {
    let shop = Shop::new(1);
    let (orders, invoices) = (shop.orders.json::<Order>(), shop.invoices.json::<u64>());
    shop.orders.append_all(["{"; 6].map(Record::new)).unwrap();
    orders.append(&Order { cents: 7 }).unwrap();
    let mut worker = shop.stepped(config().max_attempts(3), |job| {
        let order = match job.offset() {
            1 => job.decode(&orders).map_err(Wrapped)?,
            2 => job.decode(&orders).map_err(CodecError::from)?,
            3 => job.decode(&orders).map_err(io::Error::other)?,
            4 => orders.get(0, 0)?.unwrap().value,
            5 => job.decode(&orders).map_err(|_| "the fallback is down")?,
            _ => job.decode(&orders)?,
        };
        Ok(job.append_value(&invoices, &order.cents)?)
    });
    worker.drain().unwrap();
    assert_eq!(Vec::from_iter(shop.dead().iter().map(|letter| letter.attempts)), [1, 1, 1, 1, 1, 3]);
    assert!(shop.dead()[1].error.starts_with("cannot bill: cannot decode the value at offset 1 of \"orders\""));
    assert_eq!(shop.invoiced(), [7]);
}
