//! How records are written as lines, for both `produce` and `consume`.

use clap::{Args, ValueEnum};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A line is a record's value
    Lines,
    /// A line is a JSON object with partition, offset, timestamp, key, value and headers
    Jsonl,
}

#[derive(Args, Clone, Copy)]
pub struct Encoding {
    /// What a line holds
    #[arg(long, value_enum, default_value_t = Format::Lines)]
    pub format: Format,
    /// Keys, values and header values are base64, which carries any bytes
    #[arg(long)]
    pub base64: bool,
}
