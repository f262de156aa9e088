//! The wrapping of the checkpoint and of the journal's header. Its layout is the same in every format version, so
//! any release can tell a newer file from a damaged one.

use super::{
    DecodeError, Decoded, checksum, ensure,
    wire::{Cursor, Put},
};

/// The format version that this release writes, and the newest that it reads.
pub(crate) const VERSION: u32 = 1;

const CHECKED_FROM: usize = 12;

pub(crate) fn seal(magic: &[u8; 8], version: u32, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(body.len() + 24);
    bytes.put(magic);
    bytes.put(&[0; 4]);
    bytes.put(&version.to_be_bytes());
    bytes.put(&(body.len() as u64).to_be_bytes());
    bytes.put(body);
    let sum = checksum(&bytes[CHECKED_FROM..]);
    bytes[8..CHECKED_FROM].copy_from_slice(&sum.to_be_bytes());
    bytes
}

/// Gives the body, and the length of the envelope. Bytes after it are ignored.
pub(crate) fn open<'a>(magic: &[u8; 8], bytes: &'a [u8]) -> Decoded<(Cursor<'a>, usize)> {
    let mut cursor = Cursor::new(bytes);
    ensure(cursor.take(8)? == magic, "another kind of file's signature")?;
    let (sum, version, len) = (cursor.u32()?, cursor.u32()?, cursor.u64()?);
    let body = cursor.take(len.try_into().unwrap_or(usize::MAX))?;
    let end = bytes.len() - cursor.rest().len();
    if checksum(&bytes[CHECKED_FROM..end]) != sum {
        return Err(DecodeError::BadChecksum);
    }
    if version > VERSION { Err(DecodeError::NewerVersion(version)) } else { Ok((Cursor::new(body), end)) }
}
