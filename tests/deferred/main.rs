//! Writes that happen later: delayed records and prepared writes.

mod cancelling;
mod check_back;
mod delayed;
mod limits;
mod prepared;
mod support;
mod tools;
mod undeliverable;
