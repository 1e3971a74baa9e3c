//! A table of text, shown alike in a terminal and on a page.

use std::fmt;

use serde::Serialize;

use crate::model::printable;
use crate::reports::table::Widths;

const WIDEST_COLUMN: usize = 120;

#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    /// For a reader who does not run the cluster.
    pub explanation: String,
    pub table: Table,
}

#[derive(Debug, Serialize)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

#[derive(Debug, Serialize)]
pub struct Column {
    title: &'static str,
    is_numeric: bool,
}

/// A title that starts with `>` heads a column of numbers.
impl From<&'static str> for Column {
    fn from(title: &'static str) -> Self {
        Self {
            title: title.trim_start_matches('>'),
            is_numeric: title.starts_with('>'),
        }
    }
}

impl Table {
    /// Cells may hold anybody's text.
    pub fn new<const N: usize>(
        titles: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let row = |cells: [String; N]| cells.map(|cell| printable(&cell)).into();
        Self {
            columns: titles.map(Column::from).into(),
            rows: rows.into_iter().map(row).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_columns(f, &self.columns, self.rows.iter())
    }
}

/// Goes through `rows` twice and keeps none, so they can be many. Cells must be printable ASCII.
pub fn write_columns(
    f: &mut fmt::Formatter,
    columns: &[Column],
    mut rows: impl Iterator<Item: AsRef<[String]>> + Clone,
) -> fmt::Result {
    let titles: Vec<String> = columns.iter().map(|column| column.title.into()).collect();
    let mut widths = Widths::default();
    widths.fit(&titles);
    rows.clone().for_each(|row| widths.fit(row.as_ref()));
    widths.limit(WIDEST_COLUMN);

    let is_numeric = |column: usize| columns[column].is_numeric;
    let mut write_row = |cells: &[String]| writeln!(f, "{}", widths.line(cells, is_numeric));
    if titles.iter().any(|title| !title.is_empty()) {
        write_row(&titles)?;
    }
    rows.try_for_each(|row| write_row(row.as_ref()))
}
