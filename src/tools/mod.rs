//! What an operator needs, built on the layers below: metrics, checks, backups, and the way from and to Kafka.

mod backup;
mod dump;
mod export;
mod import;
mod kafka_directory;
mod metrics;
mod progress;
mod prometheus;
mod verify;
pub(crate) mod walk;

pub use backup::BackupReport;
pub use dump::{BatchInfo, Marker, SegmentDump};
pub use export::ExportReport;
pub use import::{AbortedImport, ImportReport, PartitionCopy};
pub use metrics::{GroupMetrics, Metrics, PartitionLag, PartitionMetrics};
pub use progress::Progress;
pub use verify::{Damage, Verification, verify};

#[cfg(feature = "sim")]
pub(crate) use verify::verify_on;
