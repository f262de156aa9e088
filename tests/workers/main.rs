//! Workers, retries, dead letters and typed topics.

mod commits;
mod crashes;
mod dead_letters;
mod endings;
mod kills;
mod retries;
mod support;
mod threads;
mod typed;
