//! Bytes in, values out, with no I/O. `docs/format.md` gives every byte. Decoders trust nothing that they are given.

pub(crate) mod batch;
pub(crate) mod batch_edit;
pub(crate) mod checkpoint;
mod checks;
pub(crate) mod codec;
pub(crate) mod delayed;
pub(crate) mod entry;
pub(crate) mod envelope;
pub(crate) mod frame;
mod ids;
pub(crate) mod index;
#[cfg(test)]
pub(crate) mod kafka_files;
pub(crate) mod key_run;
pub(crate) mod metrics;
pub(crate) mod murmur2;
pub(crate) mod prepared;
pub(crate) mod record;
pub(crate) mod search;
pub(crate) mod settings;
pub(crate) mod status;
pub(crate) mod wire;

pub use ids::Position;
pub(crate) use ids::{JournalPosition, PartitionId, ProducerId, TopicId, TransactionId};

/// A hash map that is fast, and iterates in the same order on every run. Its keys must not be the user's data.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("it ends too early")]
    Truncated,
    #[error("its checksum does not match")]
    BadChecksum,
    #[error("it holds {0}")]
    Malformed(&'static str),
    #[error("it has format version {0}")]
    NewerVersion(u32),
    #[error("it needs the `{}` feature", .0.name())]
    MissingCodec(codec::Compression),
    #[error("it decompresses to more than {0} bytes")]
    TooLarge(usize),
}

pub(crate) type Decoded<T> = Result<T, DecodeError>;

impl DecodeError {
    /// The error that users see, for the thing at `position` of a file.
    pub fn in_file(self, path: &std::path::Path, position: u64) -> crate::Error {
        match self {
            Self::NewerVersion(found) => {
                crate::Error::NewerFormat { path: path.to_owned(), found, supported: envelope::VERSION }
            }
            Self::MissingCodec(codec) => crate::Error::CodecMissing { feature: codec.name() },
            Self::TooLarge(limit) => crate::Error::BatchTooLarge { path: path.to_owned(), position, limit },
            damage => crate::Error::corrupt(path, position, damage),
        }
    }
}

/// CRC-32C.
#[inline]
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The low 32 bits of XXH3. It checks the small pieces that a lookup reads, where a CRC's fixed cost would show.
#[inline]
pub(crate) fn piece_checksum(bytes: &[u8]) -> u32 {
    twox_hash::XxHash3_64::oneshot(bytes) as u32
}

#[inline]
fn ensure(holds: bool, otherwise: &'static str) -> Decoded<()> {
    if holds { Ok(()) } else { Err(DecodeError::Malformed(otherwise)) }
}
