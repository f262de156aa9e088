//! The way into the decoders for the targets in `fuzz/`. It exists only in a build for fuzzing.
//!
//! Each function takes any bytes, and panics only if the library has a fault.

mod decoders;
mod forgery;
mod seals;

pub use decoders::{batch_in_each_codec, decode_batches, decode_index, decode_key_run, decode_status, decompress};
pub use forgery::{adopt_segments, body_of, entries, replace_checkpoint, replace_entries};
pub use seals::{Seal, seals};
