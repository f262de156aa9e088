//! Finds the checksums in a file, so that an edit can get past them.

use crate::format::{
    batch::{self, Batch},
    checksum, envelope,
    frame::{self, Frame, Geometry},
    key_run::PAGE_BYTES,
    piece_checksum,
    wire::Cursor,
};
use std::{iter, ops::Range, path::Path};

/// A checksum in a file, and the bytes that it covers.
#[derive(Clone, Debug)]
pub struct Seal {
    at: usize,
    covered: Range<usize>,
    sum_of: fn(&[u8]) -> u32,
}

impl Seal {
    fn new(at: usize, covered: Range<usize>) -> Self {
        Self { at, covered, sum_of: checksum }
    }

    /// Makes it hold of `after` if it held of `before`, whatever salt it has.
    pub fn mend(&self, before: &[u8], after: &mut [u8]) {
        if let (Some(old), Some(new)) = (before.get(self.covered.clone()), after.get(self.covered.clone()))
            && let Some(stored) = before.get(self.at..).and_then(<[u8]>::first_chunk)
        {
            self.store(u32::from_be_bytes(*stored) ^ (self.sum_of)(old) ^ (self.sum_of)(new), after);
        }
    }

    /// Makes it hold, with no salt.
    pub fn write(&self, file: &mut [u8]) {
        file.get(self.covered.clone()).map(self.sum_of).into_iter().for_each(|sum| self.store(sum, file));
    }

    fn store(&self, sum: u32, file: &mut [u8]) {
        file.iter_mut().skip(self.at).zip(sum.to_be_bytes()).for_each(|(byte, new)| *byte = new);
    }
}

/// The checksums of a file of the kind that `path` names.
pub fn seals(path: &Path, file: &[u8]) -> Vec<Seal> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("log") => of_segment(file),
        Some("idx") => of_index(file),
        Some("keys") => of_key_run(file).unwrap_or_default(),
        _ => of_envelope(file).into_iter().chain(of_frames(file)).collect(),
    }
}

/// The places of things that follow each other, as far as they fit in the file.
fn places(file: &[u8], len_of: impl Fn(&[u8]) -> Option<usize>) -> impl Iterator<Item = Range<usize>> {
    let place_at = move |at: usize| Some(at..at + len_of(&file[at..])?).filter(|place| place.end <= file.len());
    iter::successors(place_at(0), move |last| place_at(last.end))
}

fn of_segment(file: &[u8]) -> Vec<Seal> {
    let batches = places(file, |rest| Batch::claimed_len(rest).ok().filter(|&len| len >= batch::HEADER_BYTES));
    batches.map(|batch| Seal::new(batch.start + 17, batch.start + 21..batch.end)).collect()
}

fn of_index(file: &[u8]) -> Vec<Seal> {
    let pieces = places(file, |rest| Some(8 + Cursor::new(rest).u32().ok()? as usize));
    pieces.map(|piece| Seal::new(piece.start + 4, piece.start + 8..piece.end)).collect()
}

fn of_key_run(file: &[u8]) -> Option<Vec<Seal>> {
    let end = file.len().checked_sub(8)?;
    let footer = end.checked_sub(Cursor::new(&file[end..]).u32().ok()? as usize)?;
    let pages = places(&file[..footer], |_| Some(PAGE_BYTES));
    let pages = pages.map(|page| Seal { sum_of: piece_checksum, ..Seal::new(page.end - 4, page.start..page.end - 4) });
    Some(pages.chain([Seal::new(end + 4, footer..end)]).collect())
}

fn of_envelope(file: &[u8]) -> Option<Seal> {
    envelope::open(file.first_chunk()?, file).ok().map(|(_, len)| Seal::new(8, 12..len))
}

fn of_frames(file: &[u8]) -> Vec<Seal> {
    let Ok(Geometry { salt, .. }) = Geometry::decode(file) else { return Vec::new() };
    let seal_at = |at: usize| {
        let (frame, _) = Frame::read(&file[at..], salt)?;
        Some(Seal::new(at, at + 4..at + frame::HEADER_BYTES + frame.payload_len))
    };
    (0..file.len()).step_by(frame::ALIGNMENT).filter_map(seal_at).collect()
}
