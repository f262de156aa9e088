//! What a log survives: damage to any of its bytes, a disk with none free, and repair.

mod every_byte;
mod forgery;
mod full_disk;
mod repair;
mod sample;
