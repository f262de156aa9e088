//! What the hidden topic of delayed records holds.

use super::{
    Decoded, PartitionId, ensure,
    entry::{self, RecordOp},
    wire::{Cursor, Put},
};
use crate::Error;
use std::{
    fmt,
    ops::Range,
    str::FromStr,
    time::{Duration, SystemTime},
};

/// Names a delayed record, so that it can be [cancelled](crate::Log::cancel_delayed). It stays valid across restarts,
/// and can be stored as 16 bytes or as text. Ids compare in the order of delivery.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::{DelayedId, Record};
///
/// let id = orders.append_after(Record::new("remind"), std::time::Duration::from_secs(60))?;
/// assert_eq!(id.to_string().parse::<DelayedId>()?, id);
/// assert_eq!(DelayedId::from_bytes(id.to_bytes()), id);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DelayedId {
    /// Since 1970.
    pub(crate) due_micros: u64,
    /// Rises with each id that is given out.
    pub(crate) serial: u64,
}

impl DelayedId {
    pub(crate) const LAST: Self = Self { due_micros: u64::MAX, serial: u64::MAX };

    /// When the record is due, rounded up to a microsecond.
    pub fn due(self) -> SystemTime {
        // Only Windows, whose times end in the year 30828, cannot hold them all.
        let at = |micros| SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(micros));
        at(self.due_micros).or(at(1 << 59)).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// The id as bytes, which sort as ids do.
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.due_micros) << 64 | u128::from(self.serial)).to_be_bytes()
    }

    /// The id that gave these [bytes](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self { due_micros: (number >> 64) as u64, serial: number as u64 }
    }

    /// From a stored record's key.
    pub(crate) fn decode(key: Option<&[u8]>) -> Decoded<Self> {
        let mut key = Cursor::new(key.unwrap_or_default());
        let id = Self { due_micros: key.u64()?, serial: key.u64()? };
        ensure(key.is_empty(), "a delayed record's id of the wrong length").map(|()| id)
    }
}

impl fmt::Display for DelayedId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}-{:016x}", self.due_micros, self.serial)
    }
}

impl FromStr for DelayedId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_whole = |half: &str| half.len() == 16 && half.bytes().all(|byte| byte.is_ascii_hexdigit());
        let number = |half| u64::from_str_radix(half, 16).ok().filter(|_| is_whole(half));
        let id = text.split_once('-').and_then(|(due, serial)| Some((number(due)?, number(serial)?)));
        id.map(|(due_micros, serial)| Self { due_micros, serial }).ok_or_else(|| Error::InvalidName {
            kind: "id of a delayed record",
            name: text.chars().take(64).collect(),
            reason: "it is two groups of 16 hexadecimal digits, joined by '-'",
        })
    }
}

/// A delayed record and where it is to go.
pub(crate) struct Scheduled<'a> {
    /// Kept so that the topic can be named after it is deleted.
    pub topic: &'a str,
    pub partition: PartitionId,
    /// Its key chose the partition, and does so again if there are more by the time it is due.
    pub follows_key: bool,
    pub record: RecordOp<'a>,
}

impl<'a> Scheduled<'a> {
    /// All but the record's body, which follows.
    #[inline]
    pub fn encode_head(&self, out: &mut impl Put) {
        out.put_bytes(self.topic.as_bytes());
        entry::put_partition(out, self.partition);
        out.put_u8(self.follows_key.into());
        out.put_optional(self.record.timestamp, Put::put_zigzag);
        out.put_optional(self.record.id, Put::put_bytes);
    }

    #[inline]
    pub fn decode(value: &'a [u8]) -> Decoded<Self> {
        let cursor = &mut Cursor::new(value);
        let (topic, partition, follows_key) = (cursor.text()?, entry::partition(cursor)?, cursor.flag()?);
        let (timestamp, id) = (cursor.optional(Cursor::zigzag)?, cursor.optional(Cursor::bytes)?);
        Ok(Self { topic, partition, follows_key, record: RecordOp { timestamp, id, body: cursor.rest() } })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// How many of the intake's offsets do not stand for a pending record.
    pub retired: u64,
    /// The records that were cancelled in runs since those were last purged.
    pub cancelled: u64,
    /// The highest in any record that has left the intake.
    pub last_serial: u64,
}

/// Written with every change to the queue but scheduling.
pub(crate) struct Mark {
    pub tally: Tally,
    /// The offsets of the intake whose records the change took out.
    pub gone: Vec<u64>,
}

impl Mark {
    pub fn encode(&self) -> Vec<u8> {
        let (mut out, Tally { retired, cancelled, last_serial }) = (Vec::new(), self.tally);
        [retired, cancelled, last_serial].into_iter().for_each(|number| out.put_varint(number));
        let mut previous = 0;
        out.put_list(&self.gone, |out, &offset| {
            out.put_zigzag(offset.wrapping_sub(std::mem::replace(&mut previous, offset)) as i64)
        });
        out
    }

    pub fn decode(value: Option<&[u8]>) -> Decoded<Self> {
        let (mut cursor, mut offset) = (Cursor::new(value.unwrap_or_default()), 0_u64);
        let tally = Tally { retired: cursor.quantity()?, cancelled: cursor.quantity()?, last_serial: cursor.varint()? };
        let gone = cursor.list(|cursor| {
            offset = offset.wrapping_add_signed(cursor.zigzag()?);
            Ok(offset)
        })?;
        Ok(Self { tally, gone })
    }
}

/// A delayed record that could not be delivered.
pub(crate) struct SetAside<'a> {
    pub reason: &'a str,
    /// The pieces of one that is too large for a write, in the overflow partition.
    pub overflow: Range<u64>,
    /// Otherwise, the [`Scheduled`] itself.
    pub whole: &'a [u8],
}

impl<'a> SetAside<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_bytes(self.reason.as_bytes());
        out.put_varint(self.overflow.start);
        out.put_varint(self.overflow.end);
        out.put(self.whole);
        out
    }

    pub fn decode(value: Option<&'a [u8]>) -> Decoded<Self> {
        let mut cursor = Cursor::new(value.unwrap_or_default());
        Ok(Self { reason: cursor.text()?, overflow: cursor.quantity()?..cursor.quantity()?, whole: cursor.rest() })
    }
}
