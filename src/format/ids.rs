//! The kinds of number that are stored, each with a type of its own.

/// Counts bytes through all the frames that the journal has ever held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JournalPosition(pub u64);

/// Names a topic's directory. It is never reused, so a new topic of an old name inherits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TopicId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionId {
    pub topic: TopicId,
    pub index: u32,
}

impl PartitionId {
    /// The index of the hidden partition in which a topic remembers its records' ids.
    pub const REMEMBERED_IDS: u32 = u32::MAX;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TransactionId(pub u64);

/// Kafka's producer id, which ties a transaction's batches to its marker. A transaction borrows one while it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProducerId(pub u64);

impl ProducerId {
    /// Far above those that a broker hands out from 0, so that our segments can be loaded into one.
    pub const FIRST: Self = Self(1 << 62);
}

/// Where a record is in its topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The partition, counted from 0.
    pub partition: u32,
    /// The offset in that partition.
    pub offset: u64,
}
