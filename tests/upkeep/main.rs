//! A log that keeps itself within its limits: retention, the cap, compaction, compression, key lookup and scale.

mod cap;
mod compaction;
mod compression;
mod erasure;
mod keys;
mod races;
mod removal;
mod retention;
mod scale;
mod settings;
mod support;
