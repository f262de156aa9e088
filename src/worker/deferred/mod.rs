//! Delayed and prepared writes.
