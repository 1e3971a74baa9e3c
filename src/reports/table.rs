//! A table for a terminal. Its cells may hold anybody's text, which is made printable here.

use std::fmt::{self, Display};
use std::iter::repeat_n;

use anstyle::Style;
use itertools::Itertools;

use super::style::STRONG;
use crate::model::printable;

/// Stands for a reading that is unsupported, or that failed.
pub const NOT_READ: &str = "?";
/// Stands for a reading that has no meaning here, such as the speed of a link that is down.
pub const NONE: &str = "-";

const GAP: usize = 2;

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
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut widths = Widths::default();
        self.rows.iter().for_each(|(_, cells)| widths.fit(cells));
        for (style, cells) in &self.rows {
            writeln!(f, "{style}{}{style:#}", widths.line(cells, |_| false))?;
        }
        Ok(())
    }
}

/// Of each column. Cells must be printable ASCII, so that a byte takes one place.
#[derive(Default)]
pub struct Widths(Vec<usize>);

impl Widths {
    pub fn fit(&mut self, cells: &[String]) {
        self.0.resize(cells.len().max(self.0.len()), 0);
        for (width, cell) in self.0.iter_mut().zip(cells) {
            *width = cell.len().max(*width);
        }
    }

    /// A longer cell then pushes only its own row out of line.
    pub fn limit(&mut self, widest: usize) {
        self.0
            .iter_mut()
            .for_each(|width| *width = widest.min(*width));
    }

    pub fn line(&self, cells: &[String], is_flush_right: impl Fn(usize) -> bool) -> String {
        let mut line = String::new();
        for (column, (cell, width)) in cells.iter().zip(&self.0).enumerate() {
            let room = width.saturating_sub(cell.len());
            let before = if is_flush_right(column) { room } else { 0 };
            line.extend(repeat_n(' ', before));
            line += cell;
            line.extend(repeat_n(' ', room - before + GAP));
        }
        line.truncate(line.trim_end().len());
        line
    }
}

pub fn or(value: Option<impl Display>, absent: &str) -> String {
    value.map_or_else(|| absent.to_owned(), |value| value.to_string())
}
