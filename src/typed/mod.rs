//! Topics of typed values.
