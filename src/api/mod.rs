//! The types that users hold.

mod batch;
mod cursor;
mod draft;
mod keys;
mod log;
mod nap;
mod pending;
mod producer;
mod reader;
mod record;
mod records;
mod topic;
mod transaction;

pub(crate) use cursor::{Allowance, Cursor, Spare};
pub(crate) use draft::{Condition, Draft};
pub(crate) use log::absolute;
pub(crate) use records::{Origin, Part};

pub use batch::{Receipt, WriteBatch};
pub use keys::History;
pub use log::Log;
pub(crate) use nap::{Haul, Naps};
pub use pending::Pending;
pub use producer::Producer;
pub use reader::{Reader, Start};
pub use record::{IntoBytes, Record};
pub use records::{OwnedRecord, RecordIter, RecordRef, Records};
pub use topic::{PartitionInfo, Topic, TopicInfo};
pub use transaction::Transaction;
