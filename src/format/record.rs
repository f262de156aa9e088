//! One record in Kafka's v2 format: a prefix that places it in its batch, then a body of key, value and headers.
//! The journal stores the same body, so a record is encoded once.

use super::{
    DecodeError, Decoded, ensure,
    wire::{Cursor, Measure, Put, Word, unzigzag, utf8, varint_at},
};
use std::ops::Range;

/// The most that [`put_record`] adds to a body.
pub(crate) const MAX_PREFIX_BYTES: usize = 5 + 1 + 10 + 5;

#[inline(always)]
pub(crate) fn put_body<'a>(
    out: &mut impl Put,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl ExactSizeIterator<Item = (&'a str, Option<&'a [u8]>)>,
) {
    out.put_nullable(key);
    out.put_nullable(value);
    out.put_zigzag(headers.len() as i64);
    for (name, value) in headers {
        out.put_nullable(Some(name.as_bytes()));
        out.put_nullable(value);
    }
}

/// The body of a record that has no headers.
pub(crate) fn plain_body(key: &[u8], value: &[u8]) -> Vec<u8> {
    let mut body = Vec::with_capacity(key.len() + value.len() + 8);
    put_body(&mut body, Some(key), Some(value), std::iter::empty());
    body
}

#[inline(always)]
pub(crate) fn put_record(out: &mut Vec<u8>, timestamp_delta: i64, offset_delta: u32, body: &[u8]) {
    #[inline(always)]
    fn put_deltas(out: &mut impl Put, timestamp_delta: i64, offset_delta: u32) {
        out.put_u8(0); // Attributes, of which there are none.
        out.put_zigzag(timestamp_delta);
        out.put_zigzag(offset_delta.into());
    }

    #[inline(always)]
    fn put_prefix(out: &mut impl Put, timestamp_delta: i64, offset_delta: u32, body_len: usize) {
        let mut length = Measure(body_len);
        put_deltas(&mut length, timestamp_delta, offset_delta);
        out.put_zigzag(length.0 as i64);
        put_deltas(out, timestamp_delta, offset_delta);
    }

    // Nearly always each number takes two bytes at most, and the prefix can be made in a register.
    if (timestamp_delta as u64 | u64::from(offset_delta) | body.len() as u64) < 1 << 12 {
        let mut word = Word::default();
        put_prefix(&mut word, timestamp_delta, offset_delta, body.len());
        word.append_to(out);
    } else {
        put_prefix(out, timestamp_delta, offset_delta, body.len());
    }
    out.put(body);
}

/// What a batch's header says about all of its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Base {
    pub offset: u64,
    pub timestamp: i64,
    /// Every record has the base timestamp, whatever its own says: Kafka's "log append time".
    pub timestamp_is_shared: bool,
}

/// A checked record, as places in the buffer that holds it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Located {
    pub offset: u64,
    pub timestamp: i64,
    key: Field,
    value: Field,
    /// Where the record starts and ends.
    start: u32,
    end: u32,
}

#[derive(Clone, Copy, Debug)]
struct Field {
    end: u32,
    /// [`Self::NULL`] for null.
    len: u32,
}

impl Field {
    const NULL: u32 = u32::MAX;

    #[inline(always)]
    fn start(self) -> usize {
        (if self.len == Self::NULL { self.end } else { self.end - self.len }) as usize
    }

    #[inline]
    fn of(self, buffer: &[u8]) -> Option<&[u8]> {
        (self.len != Self::NULL).then(|| &buffer[self.start()..self.end as usize])
    }
}

impl Located {
    #[inline]
    pub fn key<'a>(&self, buffer: &'a [u8]) -> Option<&'a [u8]> {
        self.key.of(buffer)
    }

    #[inline]
    pub fn value<'a>(&self, buffer: &'a [u8]) -> Option<&'a [u8]> {
        self.value.of(buffer)
    }

    pub fn headers<'a>(&self, buffer: &'a [u8]) -> Headers<'a> {
        let mut cursor = Cursor::new(&buffer[self.value.end as usize..self.end as usize]);
        Headers { left: cursor.zigzag().unwrap_or(0) as usize, cursor }
    }

    /// What [`put_body`] wrote.
    #[inline]
    pub fn body<'a>(&self, buffer: &'a [u8]) -> &'a [u8] {
        let record = &buffer[self.start as usize..self.end as usize];
        let past_varint = |at| varint_at(record, at).map_or(record.len(), |(_, end)| end);
        // The length, a byte of attributes, and two deltas.
        &record[past_varint(past_varint(past_varint(0) + 1))..]
    }

    /// The bytes that the record takes, with its framing.
    #[inline]
    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// The record in a buffer of its own.
    pub fn copy_out(mut self, buffer: &[u8]) -> (Self, Box<[u8]>) {
        let bytes = buffer[self.start as usize..self.end as usize].into();
        let start = std::mem::take(&mut self.start);
        [&mut self.key.end, &mut self.value.end, &mut self.end].into_iter().for_each(|place| *place -= start);
        (self, bytes)
    }
}

/// A record's headers, as names and values, in the order that they were given.
#[derive(Clone, Debug)]
pub struct Headers<'a> {
    cursor: Cursor<'a>,
    left: usize,
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a str, Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        // It cannot fail, since the record was checked when it was located.
        header(&mut self.cursor).ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Headers<'_> {}

fn header<'a>(cursor: &mut Cursor<'a>) -> Decoded<(&'a str, Option<&'a [u8]>)> {
    let name = cursor.nullable()?.ok_or(DecodeError::Malformed("a header without a name"))?;
    Ok((utf8(name)?, cursor.nullable()?))
}

#[inline(never)]
pub(super) fn check_headers(bytes: &[u8]) -> Decoded<()> {
    let mut cursor = Cursor::new(bytes);
    let count = cursor.zigzag()?;
    (0..count).try_for_each(|_| header(&mut cursor).map(drop))?;
    ensure(count >= 0 && cursor.is_empty(), "a record whose length does not match its content")
}

/// Walks the records in `buffer[place]`, and gives `found` those whose offset is `wanted`.
#[inline(always)]
pub(crate) fn locate(
    buffer: &[u8],
    place: Range<usize>,
    base: Base,
    wanted: Range<u64>,
    mut found: impl FnMut(Located),
) -> Decoded<()> {
    const BAD: DecodeError = DecodeError::Malformed("a record whose length does not match its content");
    ensure(place.end < Field::NULL as usize, "more bytes than can be read at once")?;
    let buffer = &buffer[..place.end];
    let delta_mask = if base.timestamp_is_shared { 0 } else { -1 };
    let (mut start, mut next_offset) = (place.start, base.offset);
    while start < buffer.len() {
        // Each record's place depends on the one before, so a wait for the cache would hold everything up.
        crate::sys::prefetch_after(buffer.as_ptr().wrapping_add(start), 0);
        // Given a known length, the compiler drops the check of each byte's place.
        let rest = &buffer[start..];
        let prefix = match rest.first_chunk::<32>() {
            Some(window) => Prefix::of(window),
            None => Prefix::of(rest),
        };
        let Prefix { len, timestamp_delta, offset_delta, body_at } = prefix.ok_or(BAD)?;
        let (end, at) = (start + len, start + body_at);
        let record = buffer.get(..end).filter(|_| at <= end).ok_or(BAD)?;
        let offset = base.offset + (offset_delta >> 1);
        ensure(offset_delta & !0xffff_fffe == 0 && offset >= next_offset, "offsets that are out of order")?;
        if offset >= wanted.end {
            break;
        } else if offset >= wanted.start {
            let key = field(record, at).ok_or(BAD)?;
            let value = field(record, key.end as usize).ok_or(BAD)?;
            match record.get(value.end as usize..).ok_or(BAD)? {
                [0] => {}
                headers => check_headers(headers)?,
            }
            let timestamp = base.timestamp.wrapping_add(unzigzag(timestamp_delta) & delta_mask);
            found(Located { offset, timestamp, key, value, start: start as u32, end: end as u32 });
        }
        (start, next_offset) = (end, offset + 1);
    }
    Ok(())
}

/// What comes before a record's body, with its deltas still in zigzag form.
struct Prefix {
    /// Of the whole record.
    len: usize,
    timestamp_delta: u64,
    offset_delta: u64,
    body_at: usize,
}

impl Prefix {
    #[inline(always)]
    fn of(bytes: &[u8]) -> Option<Self> {
        let (zigzag, at) = varint_at(bytes, 0).filter(|(zigzag, _)| zigzag & !0xffff_fffe == 0)?;
        let (timestamp_delta, delta_at) = varint_at(bytes, at + 1)?; // Past the attributes, which are unused.
        let (offset_delta, body_at) = varint_at(bytes, delta_at)?;
        Some(Self { len: at + (zigzag >> 1) as usize, timestamp_delta, offset_delta, body_at })
    }
}

/// The byte string whose length is at `at`. The caller finds out whether `bytes` reach its end.
#[inline(always)]
fn field(bytes: &[u8], at: usize) -> Option<Field> {
    match varint_at(bytes, at)? {
        (1, end) => Some(Field { end: end as u32, len: Field::NULL }),
        (zigzag, start) if zigzag & !0xffff_fffe == 0 => {
            let len = (zigzag >> 1) as u32;
            Some(Field { end: len.checked_add(start as u32)?, len })
        }
        _ => None,
    }
}
