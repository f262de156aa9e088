//! A simulated disk and clock, for testing crash handling in memory.
