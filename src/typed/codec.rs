//! Values to bytes, and back.

use serde::{Serialize, de::DeserializeOwned};

/// Why a [`Codec`] failed. Any error, and any text, converts into it.
pub type CodecError = Box<dyn std::error::Error + Send + Sync>;

/// How values of type `T` are stored. It runs on the caller's thread, under no lock.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// use skidway::typed::{Codec, CodecError};
///
/// struct BigEndian;
///
/// impl Codec<u64> for BigEndian {
///     fn encode(&self, value: &u64) -> Result<Vec<u8>, CodecError> {
///         Ok(value.to_be_bytes().into())
///     }
///
///     fn decode(&self, bytes: &[u8]) -> Result<u64, CodecError> {
///         Ok(u64::from_be_bytes(bytes.try_into()?))
///     }
/// }
///
/// let readings = log.ensure_topic("readings", Default::default())?.with_codec(BigEndian);
/// readings.append(&7)?;
/// assert_eq!(readings.get(0, 0)?.map(|read| read.value), Some(7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Codec<T> {
    /// The bytes to store for `value`.
    fn encode(&self, value: &T) -> Result<Vec<u8>, CodecError>;

    /// The value that `bytes` stand for.
    fn decode(&self, bytes: &[u8]) -> Result<T, CodecError>;

    /// The value that a null stands for, as in a tombstone. By default there is none.
    fn decode_null(&self) -> Result<T, CodecError> {
        Err("the value is null".into())
    }
}

/// Compact JSON. A tombstone reads as JSON's `null`, so a topic that has some is read as `Option<T>`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn encode(&self, value: &T) -> Result<Vec<u8>, CodecError> {
        Ok(serde_json::to_vec(value)?)
    }

    fn decode(&self, bytes: &[u8]) -> Result<T, CodecError> {
        Ok(serde_json::from_slice(bytes)?)
    }

    fn decode_null(&self) -> Result<T, CodecError> {
        self.decode(b"null")
    }
}
