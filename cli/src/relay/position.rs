//! How far a partition has been forwarded, and the proof that it is still the same partition.

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use skidway::{RecordRef, Start, Topic};
use std::{hash::Hasher, time::Duration};

/// Kafka keeps this as a group's offset, with the rest as that offset's metadata.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Position {
    /// The offset in the log to go on from.
    pub next: u64,
    /// How many records have been forwarded, by all runs.
    pub records: u64,
    /// The last of them, unless the position was set by hand since.
    pub last: Option<Fingerprint>,
    /// The [id](Topic::id) of the topic that they came from.
    pub source: u128,
    /// The random number of the process that stored this.
    pub run: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    offset: u64,
    hash: u64,
}

/// The topic that is forwarded, as it was when the relay began.
pub struct Source {
    pub topic: Topic,
    pub id: u128,
    was_compacted: bool,
}

/// Whether a position can be used.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Sound,
    /// Records after it are gone.
    Overtaken,
    /// The partition does not hold what was forwarded.
    Diverged,
    /// It is another topic's, or a copy's, and the record that could tell which is gone.
    Unproven,
}

impl Fingerprint {
    pub fn of(record: RecordRef) -> Self {
        let mut hasher = SipHasher13::new();
        let time = record.timestamp().to_le_bytes();
        let headers = record.headers().flat_map(|(name, value)| [Some(name.as_bytes()), value]);
        for field in [Some(&time[..]), record.key(), record.value()].into_iter().chain(headers) {
            hasher.write(&field.map_or(-1, |bytes| bytes.len() as i64).to_le_bytes());
            hasher.write(field.unwrap_or_default());
        }
        Self { offset: record.offset(), hash: hasher.finish() }
    }
}

impl Position {
    pub fn to_metadata(self) -> String {
        serde_json::to_string(&self).expect("numbers can be written")
    }

    /// Gives `None` for an offset that no relay stored.
    pub fn from_metadata(metadata: &str) -> Option<Self> {
        serde_json::from_str(metadata).ok()
    }
}

impl Source {
    pub fn new(topic: Topic) -> skidway::Result<Self> {
        Ok(Self { id: topic.id()?, was_compacted: topic.describe()?.settings.compact(), topic })
    }

    pub fn standing(&self, partition: u32, position: &Position) -> skidway::Result<Standing> {
        let offsets = self.topic.offsets(partition)?;
        if position.next > offsets.high_watermark {
            return Ok(Standing::Diverged);
        }
        let found = position.last.map(|last| self.is_last(partition, last, position.next)).transpose()?;
        Ok(match found.flatten() {
            Some(false) => Standing::Diverged,
            None if position.source != self.id && position.next > 0 => Standing::Unproven,
            _ if position.next < offsets.start => Standing::Overtaken,
            _ => Standing::Sound,
        })
    }

    /// Whether `last` is the last committed record before `next`. It is `None` if retention or compaction may have
    /// removed it.
    fn is_last(&self, partition: u32, last: Fingerprint, next: u64) -> skidway::Result<Option<bool>> {
        let read = self.topic.reader(partition, Start::Offset(last.offset)).and_then(|reader| {
            // Only markers and aborted records lay between the two, so a second record is another history's.
            let (mut reader, mut found) = (reader.max_records(2), Vec::new());
            while reader.position() < next && found.len() < 2 {
                let records = reader.poll(Duration::ZERO)?;
                found.extend(records.iter().filter(|record| record.offset() < next).map(Fingerprint::of));
                if records.is_empty() {
                    break;
                }
            }
            Ok(found)
        });
        match read {
            Err(skidway::Error::OffsetOutOfRange { .. }) => Ok(None),
            Ok(found) if found.is_empty() && self.is_compacted()? => Ok(None),
            read => read.map(|found| Some(found == [last])),
        }
    }

    fn is_compacted(&self) -> skidway::Result<bool> {
        Ok(self.was_compacted || self.topic.describe()?.settings.compact())
    }
}
