//! Named producers.

use super::{Log, Record, Topic, Transaction, WriteBatch};
use crate::{Position, Result, engine::ProducerName};
use std::time::Duration;

/// The one holder of a name, whose writes can be repeated safely, even after a crash.
///
/// Give each write the next sequence number. If its outcome is ever unknown, write it again under the same number, or
/// ask for [`last_sequence`](Self::last_sequence). Once the name is taken again, its writes and questions fail with
/// [`Error::Fenced`](crate::Error::Fenced). Clones are the same holder.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::Record;
///
/// let lines = ["a", "b", "c"];
/// for _each_run in 0..2 {
///     let producer = log.producer("importer")?;
///     let next = producer.last_sequence()?.map_or(0, |last| last + 1);
///     for (sequence, line) in (0..).zip(lines).skip(next as usize) {
///         producer.append(&orders, sequence, Record::new(line))?;
///     }
/// }
/// assert_eq!(orders.offsets(0)?.end, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Producer {
    pub(super) log: Log,
    pub(super) name: ProducerName,
}

impl Producer {
    /// The name that it holds.
    pub fn name(&self) -> &str {
        &self.name.name
    }

    /// Higher than that of any earlier holder of the name.
    pub fn epoch(&self) -> u64 {
        self.name.epoch
    }

    /// Appends one record under a [sequence number](WriteBatch::sequence), and blocks until it is durable. Gives its
    /// position, or `None` if that number was written already. It fails as a [`Topic`]'s writes do, and if it skips a
    /// number.
    pub fn append(&self, topic: &Topic, sequence: u64, record: Record) -> Result<Option<Position>> {
        let mut batch = self.write_batch();
        batch.sequence(sequence).append(topic, record)?;
        Ok(batch.commit()?.positions.pop())
    }

    /// A batch that commits only while this producer holds its name, and may carry a sequence number and a cursor.
    pub fn write_batch(&self) -> WriteBatch {
        WriteBatch::new(self.log.clone(), Some(self.name.clone()))
    }

    /// A transaction that is aborted if the name is taken again, and may carry a sequence number and a cursor.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self.log.clone(), Some(self.name.clone()), None)
    }

    /// As [`begin`](Self::begin), with a timeout as for [`Log::begin_with_timeout`].
    pub fn begin_with_timeout(&self, timeout: Duration) -> Result<Transaction> {
        Transaction::begin(self.log.clone(), Some(self.name.clone()), Some(timeout))
    }

    /// The last sequence number stored under the name, by any holder. It may block for a sync, so that the answer
    /// survives a crash.
    pub fn last_sequence(&self) -> Result<Option<u64>> {
        Ok(self.log.engine().describe_producer(&self.name)?.last_sequence)
    }

    /// The last [cursor](WriteBatch::cursor) stored under the name: the caller's own note of how far it has come, such
    /// as a position in its source. It may block as [`last_sequence`](Self::last_sequence) does.
    pub fn cursor(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.log.engine().describe_producer(&self.name)?.cursor)
    }
}
