//! The interface under test. To add an engine, write one file here and list it in [`ENGINES`].

mod commitlog;
mod fjall;
mod okaywal;
mod raft_engine;
mod raw;
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;
mod seglog;
mod skidway;
mod sqlite;
mod walrus;

use anyhow::{Result, bail};
use std::path::Path;

pub type Open = fn(&Path, Options) -> Result<Box<dyn Engine>>;

/// Name, constructor, and whether a buffered append survives `kill -9` (if not, it cannot be marked best).
pub const ENGINES: &[(&str, Open, bool)] = &[
    ("skidway", skidway::open, true),
    ("mapped", skidway::open_mapped, true),
    ("raw", raw::open, true),
    ("commitlog", commitlog::open, true),
    ("raft-engine", raft_engine::open, true),
    ("okaywal", okaywal::open, true),
    ("fjall", fjall::open, true),
    ("sqlite", sqlite::open, true),
    #[cfg(feature = "rocksdb")]
    ("rocksdb", rocksdb::open, true),
    ("walrus", walrus::open, true),
    ("seglog", seglog::open, false),
    ("redb", redb::open, false),
];

/// The error text for a mode or an operation that an engine does not have.
pub const UNSUPPORTED: &str = "n/a";
/// Size of the read cache, for engines that keep their own.
const CACHE_BYTES: usize = 512 << 20;

#[derive(Clone, Copy)]
pub struct Options {
    pub partitions: u32,
    /// Whether an append waits for the device (true) or only for the OS (false).
    pub durable: bool,
    /// Only for engines without an offset index, which find a record by arithmetic.
    pub record_len: usize,
}

/// Records for one partition. Each partition has one writer, so the harness can supply dense offsets from 0.
pub struct Batch<'a> {
    pub partition: u32,
    pub first_offset: u64,
    pub records: &'a [&'a [u8]],
}

impl<'a> Batch<'a> {
    fn keyed(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        (key(self.partition, self.first_offset)..).zip(self.records.iter().copied())
    }
}

/// Orders records by partition, then by offset, in a key-value store.
fn key(partition: u32, offset: u64) -> u64 {
    (u64::from(partition) << 40) | offset
}

/// A summary of records read, which the harness compares with what it wrote.
#[derive(Default, PartialEq, Debug)]
pub struct Tally {
    pub records: u64,
    bytes: u64,
    digest: u64,
}

impl Tally {
    pub fn add(&mut self, record: &[u8]) {
        self.records += 1;
        self.bytes += record.len() as u64;
        self.digest = self.digest.wrapping_add(record.first_chunk().map_or(0, |head| u64::from_le_bytes(*head)));
    }
}

/// Appends return once acknowledged at the durability given in [`Options`].
pub trait Engine: Sync {
    fn append(&self, batch: Batch) -> Result<()> {
        self.append_atomic(&[batch])
    }
    fn append_atomic(&self, _batches: &[Batch]) -> Result<()> {
        bail!(UNSUPPORTED)
    }
    fn scan(&self, _partition: u32, _tally: &mut Tally) -> Result<()> {
        bail!(UNSUPPORTED)
    }
    fn get(&self, _partition: u32, _offset: u64, _tally: &mut Tally) -> Result<()> {
        bail!(UNSUPPORTED)
    }
    /// Whatever a clean shutdown needs beyond `Drop`.
    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
