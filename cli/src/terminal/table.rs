//! Aligned columns without borders, so that `grep` and `awk` work on them too.

use super::escape::printable;
use comfy_table::{CellAlignment, presets};
use std::fmt::{self, Display};

pub struct Table(comfy_table::Table);

impl Table {
    /// A heading that begins with `>` is that of a column of numbers, which is aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
        for (column, heading) in table.column_iter_mut().zip(headings) {
            column.set_padding((0, 2));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    pub fn row(&mut self, cells: &[&dyn Display]) {
        self.0.add_row(cells.iter().map(|cell| printable(cell.to_string())));
    }
}

impl Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.trim_fmt())
    }
}

/// Names and values, a pair to a line.
pub fn fields(pairs: &[(&str, &dyn Display)]) -> String {
    let width = pairs.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let lines: Vec<_> = pairs.iter().map(|(name, value)| printable(format!("{name:width$}  {value}"))).collect();
    lines.join("\n")
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
