//! Looking into a log, checking it, copying it, and moving data from and to Kafka.

mod support;

mod backup;
mod crashes;
mod dump;
mod kafka;
mod metrics;
mod outside_offsets;
mod read_only;
mod second_process;
mod verify;
