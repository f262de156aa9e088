//! The rows of the report.

use std::fmt;

pub const HEADING: &str = "\
| Name | What | Unit | Measured | Against | Ratio | Target | Met |
|---|---|---|--:|--:|--:|--:|---|";

/// A target is for the ratio, or for the figure itself in a row that has nothing to compare with.
pub struct Row {
    what: String,
    unit: &'static str,
    measured: f64,
    against: Option<f64>,
    target: Option<Target>,
}

enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Row {
    pub fn figure(what: impl Into<String>, unit: &'static str, measured: f64) -> Self {
        Self { what: what.into(), unit, measured, against: None, target: None }
    }

    pub fn ratio(what: impl Into<String>, unit: &'static str, [measured, against]: [f64; 2]) -> Self {
        Self { against: Some(against), ..Self::figure(what, unit, measured) }
    }

    pub fn at_least(self, bound: f64) -> Self {
        Self { target: Some(Target::AtLeast(bound)), ..self }
    }

    pub fn at_most(self, bound: f64) -> Self {
        Self { target: Some(Target::AtMost(bound)), ..self }
    }
}

/// Every cell after the name.
impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let ratio = self.against.map(|against| self.measured / against);
        let (judged, times) = ratio.map_or((self.measured, ""), |ratio| (ratio, "×"));
        let verdict = |is_met| if is_met { "yes" } else { "no" };
        let (target, met) = match self.target {
            Some(Target::AtLeast(bound)) => (format!("≥ {bound}{times}"), verdict(judged >= bound)),
            Some(Target::AtMost(bound)) => (format!("≤ {bound}{times}"), verdict(judged <= bound)),
            None => Default::default(),
        };
        let (measured, against) = (human(self.measured), self.against.map(human).unwrap_or_default());
        let ratio = ratio.map(|ratio| format!("{}×", human(ratio))).unwrap_or_default();
        write!(formatter, "| {} | {} | {measured} | {against} | {ratio} | {target} | {met} |", self.what, self.unit)
    }
}

fn human(value: f64) -> String {
    match value {
        1e6.. => format!("{:.2} M", value / 1e6),
        1e3.. => format!("{:.1} k", value / 1e3),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}
