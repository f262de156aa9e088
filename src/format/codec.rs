//! Kafka's compression codecs, as its clients frame them.

use super::{DecodeError, Decoded};
use crate::{Error, Result};
use std::io;

/// How a topic's batches are compressed. Each codec is a Cargo feature of the same name, and only `lz4` is on by
/// default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Not at all. It is the fastest to read one record from.
    #[default]
    None = 0,
    /// Small, and slow to write.
    Gzip = 1,
    /// Fast.
    Snappy = 2,
    /// Fast, and the fastest codec to read.
    Lz4 = 3,
    /// The smallest. Its feature needs a C compiler.
    Zstd = 4,
}

impl Compression {
    const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// Its name in Kafka's settings, which is also its feature.
    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    pub(crate) fn from_id(id: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|&codec| codec as u64 == id)
    }

    pub(crate) fn check_compiled(self) -> Result<()> {
        let compiled =
            [true, cfg!(feature = "gzip"), cfg!(feature = "snappy"), cfg!(feature = "lz4"), cfg!(feature = "zstd")];
        if compiled[self as usize] { Ok(()) } else { Err(Error::CodecMissing { feature: self.name() }) }
    }

    /// Appends the compressed `records` to `out`. After an error, `out` may hold part of them.
    #[allow(unused_variables, clippy::ptr_arg, reason = "no codec may be compiled in")]
    pub(super) fn compress(self, records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::new(2));
                io::Write::write_all(&mut encoder, records).and_then(|()| encoder.try_finish())
            }
            #[cfg(feature = "snappy")]
            Self::Snappy => snappy::compress(records, out),
            #[cfg(feature = "lz4")]
            Self::Lz4 => {
                // Kafka takes only independent blocks, which is the default.
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, out);
                io::Write::write_all(&mut encoder, records).and_then(|()| Ok(encoder.try_finish()?))
            }
            #[cfg(feature = "zstd")]
            Self::Zstd => zstd::bulk::compress(records, zstd::DEFAULT_COMPRESSION_LEVEL).map(|frame| out.extend(frame)),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Replaces what `out` holds with the records. It stops before it has taken more than `limit` bytes for them.
    pub(crate) fn decompress(self, stored: &[u8], limit: usize, out: &mut Vec<u8>) -> Decoded<()> {
        out.clear();
        match self {
            Self::None => read_limited(stored, limit, out),
            #[cfg(feature = "gzip")]
            Self::Gzip => read_limited(flate2::bufread::MultiGzDecoder::new(stored), limit, out),
            #[cfg(feature = "snappy")]
            Self::Snappy => snappy::decompress(stored, limit, out),
            #[cfg(feature = "lz4")]
            Self::Lz4 => read_limited(lz4_flex::frame::FrameDecoder::new(stored), limit, out),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored).map_err(|_| UNDECODABLE)?;
                // A frame names the window that it wants allocated. Kafka's clients ask for up to 8 MiB.
                decoder
                    .window_log_max(limit.max(8 << 20).next_power_of_two().ilog2().min(30))
                    .map_err(|_| UNDECODABLE)?;
                read_limited(decoder, limit, out)
            }
            #[allow(unreachable_patterns, reason = "every codec may be compiled in")]
            missing => Err(DecodeError::MissingCodec(missing)),
        }
    }
}

impl std::str::FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let reason = format!("{name:?} is not one of {}", Self::ALL.map(Self::name).join(", "));
            Error::InvalidSetting { setting: "compression", reason }
        })
    }
}

const UNDECODABLE: DecodeError = DecodeError::Malformed("records that cannot be decompressed");

fn read_limited(mut decoder: impl io::Read, limit: usize, out: &mut Vec<u8>) -> Decoded<()> {
    io::Read::read_to_end(&mut io::Read::take(&mut decoder, limit as u64), out).map_err(|_| UNDECODABLE)?;
    let has_more = out.len() == limit && decoder.read(&mut [0]).map_err(|_| UNDECODABLE)? > 0;
    if has_more { Err(DecodeError::TooLarge(limit)) } else { Ok(()) }
}

/// Kafka's Java client frames snappy as the xerial library does, and librdkafka writes one raw block.
#[cfg(feature = "snappy")]
mod snappy {
    use super::{DecodeError, Decoded, UNDECODABLE, io};
    use crate::format::wire::{Cursor, Put};

    const MAGIC: &[u8] = b"\x82SNAPPY\0";
    /// The framing's version, and the oldest that can read it.
    const VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];

    pub fn compress(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        out.put(MAGIC);
        out.put(&VERSIONS);
        let block = snap::raw::Encoder::new().compress_vec(records)?;
        out.put(&(block.len() as u32).to_be_bytes());
        out.put(&block);
        Ok(())
    }

    pub fn decompress(stored: &[u8], limit: usize, out: &mut Vec<u8>) -> Decoded<()> {
        let Some(framed) = stored.strip_prefix(MAGIC) else { return decompress_block(stored, limit, out) };
        let mut blocks = Cursor::new(framed);
        blocks.take(VERSIONS.len())?;
        while !blocks.is_empty() {
            let len = blocks.u32()?;
            decompress_block(blocks.take(len as usize)?, limit, out)?;
        }
        Ok(())
    }

    fn decompress_block(block: &[u8], limit: usize, out: &mut Vec<u8>) -> Decoded<()> {
        let (start, len) = (out.len(), snap::raw::decompress_len(block).map_err(|_| UNDECODABLE)?);
        if len > limit - start {
            return Err(DecodeError::TooLarge(limit));
        }
        out.resize(start + len, 0);
        snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(|_| UNDECODABLE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_codec_round_trips_at_its_limit_and_refuses_one_byte_more() {
        let records = b"0123456789".repeat(20_000);
        for codec in Compression::ALL.into_iter().skip(1).filter(|codec| codec.check_compiled().is_ok()) {
            let (mut stored, mut out) = (Vec::new(), Vec::new());
            codec.compress(&records, &mut stored).unwrap();
            assert_eq!(codec.decompress(&stored, records.len(), &mut out), Ok(()), "{codec:?}");
            assert!(out == records, "{codec:?}");
            assert_eq!(
                codec.decompress(&stored, records.len() - 1, &mut out),
                Err(DecodeError::TooLarge(records.len() - 1))
            );

            let mut small = Vec::new();
            assert_eq!(codec.decompress(&stored, 1000, &mut small), Err(DecodeError::TooLarge(1000)));
            assert!(small.capacity() < 4096, "{codec:?} took {} bytes", small.capacity());
        }
    }
}
