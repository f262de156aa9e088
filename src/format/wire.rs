//! Integers and byte strings. Fixed-width integers are big-endian and varints are LEB128, both as in Kafka.

use super::{DecodeError, Decoded, ensure};

/// Reads values from the front of a slice.
#[derive(Clone, Debug)]
pub(crate) struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Decoded<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(len).ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Decoded<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Decoded<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Decoded<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Decoded<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Decoded<i64> {
        self.array().map(i64::from_be_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Decoded<u64> {
        let (value, len) = varint_at(self.0, 0).ok_or(DecodeError::Truncated)?;
        self.take(len).map(|_| value)
    }

    /// A varint that must fit a narrower type.
    #[inline]
    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Decoded<T> {
        self.varint()?.try_into().map_err(|_| DecodeError::Malformed("a number that is out of range"))
    }

    /// A varint that is an offset or a length, small enough that sums of them cannot overflow.
    pub fn quantity(&mut self) -> Decoded<u64> {
        self.narrow::<i64>().map(i64::cast_unsigned)
    }

    #[inline(always)]
    pub fn zigzag(&mut self) -> Decoded<i64> {
        self.varint().map(unzigzag)
    }

    pub fn flag(&mut self) -> Decoded<bool> {
        let byte = self.u8()?;
        ensure(byte <= 1, "a flag that is neither 0 nor 1").map(|()| byte == 1)
    }

    /// A varint length, then that many bytes.
    #[inline]
    pub fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let len = self.narrow()?;
        self.take(len)
    }

    /// Kafka's byte string: a zigzag length, which is -1 for null.
    #[inline(always)]
    pub fn nullable(&mut self) -> Decoded<Option<&'a [u8]>> {
        match self.zigzag()? {
            -1 => Ok(None),
            len => self.take(usize::try_from(len).unwrap_or(usize::MAX)).map(Some),
        }
    }

    pub fn text(&mut self) -> Decoded<&'a str> {
        utf8(self.bytes()?)
    }

    pub fn optional<T>(&mut self, value: impl FnOnce(&mut Self) -> Decoded<T>) -> Decoded<Option<T>> {
        self.flag()?.then(|| value(self)).transpose()
    }

    /// A varint count, then that many items. Memory follows the bytes present, not the count.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        (0..self.varint()?).map(|_| item(self)).collect()
    }
}

/// The varint at `at`, and where it ends.
#[inline(always)]
pub(super) fn varint_at(bytes: &[u8], at: usize) -> Option<(u64, usize)> {
    let first = u64::from(*bytes.get(at)?);
    if first < 0x80 {
        return Some((first, at + 1));
    }
    // Nearly all are one or two bytes, so those are spared the loop.
    let second = u64::from(*bytes.get(at + 1)?);
    let mut value = first + (second << 7) - 0x80;
    if second < 0x80 {
        return Some((value, at + 2));
    }
    for digit in 2..10 {
        let byte = u64::from(*bytes.get(at + digit)?);
        // Each byte also takes away the continuation bit of the one before.
        value = value.wrapping_add(byte.wrapping_sub(1) << (7 * digit));
        if byte < 0x80 {
            return Some((value, at + digit + 1));
        }
    }
    None
}

#[inline(always)]
pub(super) fn unzigzag(raw: u64) -> i64 {
    (raw >> 1) as i64 ^ -((raw & 1) as i64)
}

pub(super) fn utf8(bytes: &[u8]) -> Decoded<&str> {
    str::from_utf8(bytes).map_err(|_| DecodeError::Malformed("a name that is not UTF-8"))
}

/// Writes what [`Cursor`] reads.
pub(crate) trait Put {
    fn put(&mut self, bytes: &[u8]);
    fn put_u8(&mut self, byte: u8);

    #[inline(always)]
    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.put_u8(value as u8);
    }

    #[inline(always)]
    fn put_zigzag(&mut self, value: i64) {
        self.put_varint(zigzag(value));
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.put(bytes);
    }

    #[inline(always)]
    fn put_nullable(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => {
                self.put_zigzag(bytes.len() as i64);
                self.put(bytes);
            }
            None => self.put_zigzag(-1),
        }
    }

    fn put_optional<T>(&mut self, value: Option<T>, put: impl FnOnce(&mut Self, T)) {
        self.put_u8(value.is_some().into());
        if let Some(value) = value {
            put(self, value);
        }
    }

    fn put_list<T>(&mut self, items: &[T], mut put: impl FnMut(&mut Self, &T)) {
        self.put_varint(items.len() as u64);
        items.iter().for_each(|item| put(self, item));
    }
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn put_u8(&mut self, byte: u8) {
        self.push(byte);
    }
}

/// Fills a slice from the front. It must be long enough.
impl Put for &mut [u8] {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.split_off_mut(..bytes.len()).expect("the slice was sized for its content").copy_from_slice(bytes);
    }

    #[inline(always)]
    fn put_u8(&mut self, byte: u8) {
        self.put(&[byte]);
    }
}

/// Gathers up to eight bytes, so that they are stored with one instruction.
#[derive(Default)]
pub(super) struct Word {
    bits: u64,
    len: u32,
}

impl Word {
    /// `out` may grow by eight bytes for a moment.
    #[inline(always)]
    pub fn append_to(self, out: &mut Vec<u8>) {
        let len = out.len() + self.len as usize;
        out.put(&self.bits.to_le_bytes());
        out.truncate(len);
    }
}

impl Put for Word {
    fn put(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.put_u8(byte));
    }

    #[inline(always)]
    fn put_u8(&mut self, byte: u8) {
        self.bits |= u64::from(byte) << (8 * self.len);
        self.len += 1;
    }
}

/// Counts the bytes that an encoder would write.
#[derive(Default)]
pub(crate) struct Measure(pub usize);

impl Put for Measure {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }

    #[inline(always)]
    fn put_u8(&mut self, _: u8) {
        self.0 += 1;
    }
}

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zigzag_varints_round_trip_at_every_width() {
        for value in (0..64).flat_map(|shift| [i64::MAX >> shift, i64::MIN >> shift, 1 << shift]) {
            let mut bytes = Vec::new();
            bytes.put_zigzag(value);
            assert_eq!(Cursor::new(&bytes).zigzag(), Ok(value));
            assert_eq!(Cursor::new(&bytes[..bytes.len() - 1]).zigzag(), Err(DecodeError::Truncated));
        }
    }

    #[test]
    fn a_huge_count_fails_without_allocating_for_it() {
        let mut bytes = Vec::new();
        bytes.put_varint(u64::MAX);
        assert_eq!(Cursor::new(&bytes).list(Cursor::u64), Err(DecodeError::Truncated));
    }
}
