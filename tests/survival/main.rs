//! What a log survives: damage to any of its bytes, and a disk with none free.

mod every_byte;
mod full_disk;
mod sample;
