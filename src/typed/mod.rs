//! Topics of typed values, stored as JSON or through your own [`Codec`]. It needs the `serde` feature.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! # let log = skidway::Log::open(dir.path(), Default::default())?;
//! use serde::{Deserialize, Serialize};
//! use skidway::Start;
//! use std::time::Duration;
//!
//! #[derive(Debug, PartialEq, Serialize, Deserialize)]
//! struct Order {
//!     cents: u64,
//! }
//!
//! let orders = log.ensure_topic("orders", Default::default())?.json::<Order>();
//! orders.append(&Order { cents: 250 })?;
//! orders.append_keyed("alice", &Order { cents: 990 })?;
//!
//! let read = orders.reader(0, Start::Earliest)?.poll(Duration::from_secs(1))?;
//! assert_eq!(read[1].value, Order { cents: 990 });
//! assert_eq!(read[1].record.key(), Some(&b"alice"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod codec;
mod reader;
mod topic;

pub use codec::{Codec, CodecError, Json};
pub use reader::{Typed, TypedReader};
pub use topic::TypedTopic;
