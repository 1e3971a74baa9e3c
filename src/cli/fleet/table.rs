//! A table of text, shown alike in a terminal and on a page.

use std::fmt;

use comfy_table::{CellAlignment, presets};
use serde::Serialize;

use crate::model::printable;

#[derive(Debug, Serialize)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

#[derive(Debug, Serialize)]
struct Column {
    title: &'static str,
    is_numeric: bool,
}

impl Table {
    /// A title that starts with `>` heads a column of numbers. Cells may hold anybody's text.
    pub fn new<const N: usize>(
        titles: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let column = |title: &'static str| Column {
            title: title.trim_start_matches('>'),
            is_numeric: title.starts_with('>'),
        };
        let row = |cells: [String; N]| cells.map(|cell| printable(&cell)).into();
        Self {
            columns: titles.map(column).into(),
            rows: rows.into_iter().map(row).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        if self.columns.iter().any(|column| !column.title.is_empty()) {
            table.set_header(self.columns.iter().map(|column| column.title));
        }
        table.add_rows(&self.rows);
        for (shown, column) in table.column_iter_mut().zip(&self.columns) {
            shown.set_padding((0, 2));
            if column.is_numeric {
                shown.set_cell_alignment(CellAlignment::Right);
            }
        }
        writeln!(f, "{}", table.trim_fmt())
    }
}
