//! What a repair tells its caller.

use crate::Damage;
use std::{fmt, ops::Range, path::PathBuf};

/// What a repair would do, or has done. It is displayed as one line for each damaged place, loss and note.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repair {
    /// Each damaged place.
    pub damage: Vec<Damage>,
    /// The offsets that are not as they were, by topic and partition.
    pub losses: Vec<Loss>,
    /// Losses that have no offsets, such as a topic's settings, each as a sentence.
    pub notes: Vec<String>,
    /// Where the damaged files and this report were put. `None` for a plan, or if nothing was done.
    pub set_aside: Option<PathBuf>,
}

impl Repair {
    /// Whether the log is, or was, damaged.
    pub fn is_needed(&self) -> bool {
        !self.damage.is_empty()
    }
}

/// Offsets of one partition that a repair does not give back as they were. It is displayed as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The topic.
    pub topic: String,
    /// The partition, unless these are offsets among the topic's remembered ids.
    pub partition: Option<u32>,
    /// The offsets. Readers pass over them, and no later record takes one.
    pub offsets: Range<u64>,
    /// What became of them.
    pub kind: LossKind,
}

/// Why some offsets hold no committed records after a repair.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossKind {
    /// Their bytes are damaged or missing.
    Damaged,
    /// Their records are intact, but the outcome of their transaction may be lost, so they count as aborted.
    Undecided,
    /// Lost entries of the journal may have used some of them.
    Skipped {
        /// The new offsets of the intact records that followed those entries. Their old ones cannot be told.
        moved_to: Range<u64>,
    },
}

impl fmt::Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.damage.iter().try_for_each(|damage| writeln!(formatter, "{damage}"))?;
        self.losses.iter().try_for_each(|loss| writeln!(formatter, "{loss}"))?;
        self.notes.iter().try_for_each(|note| writeln!(formatter, "{note}"))
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let span = |offsets: &Range<u64>| format!("offsets {} to {}", offsets.start, offsets.end.saturating_sub(1));
        let place = self.partition.map_or("remembered ids".to_owned(), |partition| format!("partition {partition}"));
        write!(formatter, "topic {:?} {place}: {} ", self.topic, span(&self.offsets))?;
        match &self.kind {
            LossKind::Damaged => write!(formatter, "are lost"),
            LossKind::Undecided => {
                write!(formatter, "count as aborted, since their transaction's outcome is not known")
            }
            LossKind::Skipped { moved_to } => {
                write!(formatter, "are skipped, since lost writes may have used them")?;
                if moved_to.is_empty() {
                    Ok(())
                } else {
                    write!(formatter, "; later writes move to {}", span(moved_to))
                }
            }
        }
    }
}
