//! The look that the views share. Snapshots come from elsewhere, so all text is made printable here.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anstyle::Style;
use comfy_table::Row;
use comfy_table::presets::NOTHING;
use itertools::Itertools;

use crate::cli::output::{BAD, STRONG, WARNING};
use crate::model::{fold_hostnames, printable};
use crate::reports::views::{NodeReport, Note, Severity};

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

pub fn style(severity: Option<Severity>) -> Style {
    match severity {
        Some(Severity::Drain) => BAD,
        Some(Severity::Warning) => WARNING,
        None => Style::new(),
    }
}

/// Sorts things into sets that look alike, in order of first appearance.
pub fn alike<T, Look: PartialEq>(
    things: impl IntoIterator<Item = T>,
    look: impl Fn(&T) -> Look,
) -> Vec<Vec<T>> {
    let mut sets: Vec<(Look, Vec<T>)> = Vec::new();
    for thing in things {
        let its_look = look(&thing);
        match sets.iter_mut().find(|(look, _)| *look == its_look) {
            Some((_, set)) => set.push(thing),
            None => sets.push((its_look, vec![thing])),
        }
    }
    sets.into_iter().map(|(_, set)| set).collect()
}

/// "n[1-3,7]".
pub fn hostlist<G>(nodes: &[&NodeReport<G>]) -> String {
    fold_hostnames(nodes.iter().map(|node| node.node.as_str()))
}

/// "0-3,8".
pub fn ranges(numbers: &[u8]) -> String {
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    runs.map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().join(","),
    })
    .join(",")
}

/// "8 x NVIDIA H100 80GB HBM3", or the like for any list of things.
pub fn tally(things: impl Iterator<Item = impl Display>) -> String {
    let counts = things.map(|thing| thing.to_string()).sorted();
    let counts = counts.dedup_with_count();
    counts
        .map(|(count, thing)| format!("{count} x {thing}"))
        .join(", ")
}

/// What to say of a node in place of a table, if it has no GPU to list.
pub fn why_empty<G>(node: &NodeReport<G>) -> Option<String> {
    match &node.not_read {
        Some(why) => Some(format!("not read: {why}")),
        None => node.gpus.is_empty().then(|| "no NVIDIA GPU found".into()),
    }
}

pub fn write_headline(f: &mut fmt::Formatter, name: &str, summary: &str) -> fmt::Result {
    let (name, summary) = (printable(name), printable(summary));
    writeln!(f, "{STRONG}{name}{STRONG:#}: {summary}")
}

/// The checks' findings, as a paragraph. Among several nodes each line names its own.
pub fn write_notes<G>(f: &mut fmt::Formatter, nodes: &[NodeReport<G>]) -> fmt::Result {
    if nodes.iter().any(|node| !node.notes.is_empty()) {
        writeln!(f)?;
    }
    for node in nodes {
        let name = match nodes {
            [_] => String::new(),
            _ => format!("{}: ", printable(&node.node)),
        };
        for Note {
            severity, message, ..
        } in &node.notes
        {
            let word = match severity {
                Severity::Drain => "FAIL",
                Severity::Warning => "warn",
            };
            let style = style(Some(*severity));
            writeln!(f, "{style}{word}{style:#}  {name}{}", printable(message))?;
        }
    }
    Ok(())
}

pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "gpuvet: {message}");
}

/// Writes each item, with an empty line between them.
pub fn write_each<T>(
    f: &mut fmt::Formatter,
    items: &[T],
    write: impl Fn(&mut fmt::Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    for (place, item) in items.iter().enumerate() {
        if place > 0 {
            writeln!(f)?;
        }
        write(f, item)?;
    }
    Ok(())
}
