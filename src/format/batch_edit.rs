//! Changes to the header of an intact batch, which leave its records as they are stored.

use super::checksum;

/// Moves the batch to other offsets. Its records count from the base, and its checksum does not cover that.
pub(crate) fn set_base_offset(batch: &mut [u8], offset: u64) {
    batch[..8].copy_from_slice(&offset.to_be_bytes());
}

/// Takes the batch out of its transaction, so that it needs no marker.
pub(crate) fn make_plain(batch: &mut [u8]) {
    const TRANSACTIONAL: u8 = 1 << 4;
    batch[22] &= !TRANSACTIONAL;
    batch[43..57].fill(0xff); // The producer's id, its epoch and the sequence.
    let sum = checksum(&batch[21..]);
    batch[17..21].copy_from_slice(&sum.to_be_bytes());
}
