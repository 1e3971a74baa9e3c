//! A table for a terminal. Its cells may hold anybody's text, which is made printable here.

use std::fmt::{self, Display};

use anstyle::Style;
use comfy_table::Row;
use comfy_table::presets::NOTHING;
use itertools::Itertools;

use super::style::STRONG;
use crate::model::printable;

/// Stands for a reading that is unsupported, or that failed.
pub const NOT_READ: &str = "?";
/// Stands for a reading that has no meaning here, such as the speed of a link that is down.
pub const NONE: &str = "-";
const GAP: u16 = 2;

/// Aligned columns, with one colour for each row.
pub struct Table {
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Display>) -> Self {
        let mut table = Self::without_header();
        table.row(STRONG, header);
        table
    }

    pub fn without_header() -> Self {
        Self { rows: Vec::new() }
    }

    pub fn row(&mut self, style: Style, cells: impl IntoIterator<Item = impl Display>) {
        let cells = cells.into_iter().map(|cell| printable(&cell.to_string()));
        self.rows.push((style, cells.collect()));
    }

    /// The rest of the first cell of the row above.
    pub fn continuation(&mut self, style: Style, text: String) {
        let mut cells = vec![String::new(); self.rows[0].1.len()];
        cells[0] = text;
        self.row(style, cells);
    }

    /// Leaves out the columns in which no row has anything to say.
    pub fn without_blank_columns(mut self) -> Self {
        let body = &self.rows[1..];
        let says_nothing = |cell: &str| cell == NONE || cell.is_empty();
        let is_blank = |column: &usize| body.iter().all(|(_, cells)| says_nothing(&cells[*column]));
        let blank = (0..self.rows[0].1.len()).filter(is_blank).collect_vec();
        for (_, cells) in &mut self.rows {
            blank
                .iter()
                .rev()
                .for_each(|column| drop(cells.remove(*column)));
        }
        self
    }

    fn arranged(&self) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_style(NOTHING);
        table.add_rows(self.rows.iter().map(|(_, cells)| Row::from(cells)));
        for column in table.column_iter_mut() {
            column.set_padding((0, GAP));
        }
        table
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (line, (style, _)) in self.arranged().lines().zip(&self.rows) {
            writeln!(f, "{style}{}{style:#}", line.trim_end())?;
        }
        Ok(())
    }
}

pub fn or(value: Option<impl Display>, absent: &str) -> String {
    value.map_or_else(|| absent.to_owned(), |value| value.to_string())
}
