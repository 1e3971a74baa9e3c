//! Finds a table's header, and hands over each row's cells in the order asked for.

use std::borrow::Cow;

use csv::{ByteRecord, ReaderBuilder};
use itertools::Itertools;
use memchr::{memchr_iter, memmem};

use super::Dates;
use crate::model::{BadHostlist, printable};

/// How far down a header is looked for.
const MOST_TITLE_LINES: usize = 50;

/// Slurm does not quote its output, so these columns can hold the separator itself, or a line break.
const FREE_TEXT: [&str; 8] = [
    "admincomment",
    "systemcomment",
    "comment",
    "reason",
    "jobname",
    "submitline",
    "workdir",
    "constraints",
];

pub struct Column {
    /// Its own name first, then any that will do in its place.
    pub names: &'static [&'static str],
    pub is_required: bool,
}

impl Column {
    pub const fn required(names: &'static [&'static str]) -> Self {
        Self {
            names,
            is_required: true,
        }
    }

    pub const fn optional(names: &'static [&'static str]) -> Self {
        Self {
            names,
            is_required: false,
        }
    }
}

/// Empty where the table lacks an optional column.
pub type Cells<'a, const N: usize> = [Cow<'a, str>; N];

#[derive(Debug, thiserror::Error)]
pub enum BadRow {
    #[error("`{}` is not a date such as 2025-03-01 or 2025-03-01T10:00:00", excerpt(.0))]
    NotADate(String),
    #[error(
        "`{0}` is ambiguous, as its day, month and year could be in another order; write dates as 2025-03-01"
    )]
    AmbiguousDate(String),
    #[error("`{}` is not a hostlist such as gpu[001-016],login1", excerpt(.0))]
    NotAHostlist(String),
    #[error("the hostlist `{}` names more nodes than any cluster has", excerpt(.0))]
    TooManyNodes(String),
    #[error("more fields than the header has; use | as the separator")]
    TooWide,
    #[error("the file is cut off in the middle of a row")]
    CutOff,
}

impl From<BadHostlist> for BadRow {
    fn from(error: BadHostlist) -> Self {
        match error {
            BadHostlist::Syntax(text) => Self::NotAHostlist(text),
            BadHostlist::TooLarge(text) => Self::TooManyNodes(text),
        }
    }
}

/// A cell can be long, and can hold anybody's text.
fn excerpt(cell: &str) -> String {
    printable(&cell.chars().take(60).collect::<String>())
}

#[derive(Debug, thiserror::Error)]
pub enum BadTable {
    #[error("no header with the columns {0}; save Slurm's output with -P, and without -n")]
    NoHeader(String),
    #[error("no {0} column; `gpuvet report --help` says how to save the table")]
    MissingColumn(&'static str),
    #[error("line {0}: {1}")]
    Row(u64, BadRow),
}

struct Layout<const N: usize> {
    separator: u8,
    is_quoted: bool,
    header: ByteRecord,
    places: [Option<usize>; N],
    /// A row must reach its last required column. Editors drop the empty cells after it.
    least_width: usize,
    free_text: Vec<usize>,
}

/// Feeds `take` the rows of one file.
pub struct TableReader<const N: usize, F> {
    columns: &'static [Column; N],
    take: F,
    dates: Dates,
    layout: Option<Layout<N>>,
    lines_read: u64,
    /// Rows whose dates cannot be read until another shows the order of day and month.
    deferred: Vec<(u64, Cells<'static, N>)>,
    /// The start of a row that stopped in the middle of somebody's text.
    broken: Option<ByteRecord>,
    short_rows: u64,
}

impl<const N: usize, F> TableReader<N, F>
where
    F: FnMut(&Cells<N>, &mut Dates) -> Result<(), BadRow>,
{
    pub fn new(columns: &'static [Column; N], dates: Dates, take: F) -> Self {
        Self {
            columns,
            take,
            dates,
            layout: None,
            lines_read: 0,
            deferred: Vec::new(),
            broken: None,
            short_rows: 0,
        }
    }

    /// `block` must end where a line does. The first must hold the header.
    pub fn feed(&mut self, block: &[u8]) -> Result<(), BadTable> {
        let (layout, rows) = match self.layout.take() {
            Some(layout) => (layout, block),
            None => self.find_header(block)?,
        };
        let mut reader = csv_format(layout.separator, layout.is_quoted).from_reader(rows);
        let mut record = ByteRecord::new();
        // Reading from memory cannot fail, and rows of any width are allowed.
        while reader.read_byte_record(&mut record).unwrap_or(false) {
            let line = self.lines_read + record.position().map_or(0, csv::Position::line);
            let is_unfinished =
                reader.position().byte() == rows.len() as u64 && !rows.ends_with(b"\n");
            if layout.is_no_row(&record) {
                continue;
            }
            self.mend(&mut record, layout.header.len());
            if is_unfinished && record.len() < layout.header.len() {
                return Err(BadTable::Row(line, BadRow::CutOff));
            }
            self.read_row(&layout, &record, line)
                .map_err(|cause| BadTable::Row(line, cause))?;
        }
        self.lines_read += memchr_iter(b'\n', rows).count() as u64;
        self.layout = Some(layout);
        Ok(())
    }

    /// Returns how many rows were skipped for having too few fields.
    pub fn finish(mut self) -> Result<u64, BadTable> {
        if self.layout.is_none() {
            return Err(self.no_header());
        }
        for (line, cells) in &self.deferred {
            (self.take)(cells, &mut self.dates).map_err(|cause| BadTable::Row(*line, cause))?;
        }
        Ok(self.short_rows + u64::from(self.broken.is_some()))
    }

    fn no_header(&self) -> BadTable {
        let required = self.columns.iter().filter(|column| column.is_required);
        BadTable::NoHeader(required.map(|column| column.names[0]).join(", "))
    }

    fn find_header<'a>(&mut self, block: &'a [u8]) -> Result<(Layout<N>, &'a [u8]), BadTable> {
        let mut rest = block;
        let mut refusal = self.no_header();
        for line in block
            .split_inclusive(|byte| b"\r\n".contains(byte))
            .take(MOST_TITLE_LINES)
        {
            rest = &rest[line.len()..];
            self.lines_read += u64::from(line.ends_with(b"\n"));
            let mut layouts = b"|\t;,"
                .iter()
                .filter_map(|&separator| Layout::new(line, separator, self.columns));
            // A table copied from a terminal starts with its command, which lists the columns too.
            let is_the_command = memmem::find(line, b"sacct").is_some();
            let Some(layout) = layouts.next().filter(|_| !is_the_command) else {
                continue;
            };
            let mut columns = self.columns.iter().zip(layout.places);
            match columns.find(|(column, place)| column.is_required && place.is_none()) {
                Some((missing, _)) => refusal = BadTable::MissingColumn(missing.names[0]),
                None => return Ok((layout, rest)),
            }
        }
        Err(refusal)
    }

    /// Puts a broken row's start before `record`, if the two fit in one row.
    fn mend(&mut self, record: &mut ByteRecord, width: usize) {
        match self.broken.take() {
            Some(mut start) if start.len() + record.len() - 1 <= width => {
                start.extend(record.iter().skip(1));
                *record = start;
            }
            Some(_) => self.short_rows += 1,
            None => {}
        }
    }

    fn read_row(
        &mut self,
        layout: &Layout<N>,
        record: &ByteRecord,
        line: u64,
    ) -> Result<(), BadRow> {
        if record.len() < layout.least_width {
            if layout.free_text.contains(&(record.len() - 1)) {
                self.broken = Some(record.clone());
            } else {
                self.short_rows += 1;
            }
            return Ok(());
        }
        let mut beyond = record.iter().skip(layout.header.len());
        let mut outcome = Err(BadRow::TooWide);
        if beyond.all(<[u8]>::is_empty) {
            outcome = self.offer(layout.cells(record, usize::MAX), line);
        }
        if record.len() <= layout.header.len() {
            return outcome;
        }
        // The surplus belongs to the text column that leaves the rest of the row readable.
        for &column in &layout.free_text {
            outcome = outcome.or_else(|_| self.offer(layout.cells(record, column), line));
        }
        outcome
    }

    fn offer(&mut self, cells: Cells<N>, line: u64) -> Result<(), BadRow> {
        match (self.take)(&cells, &mut self.dates) {
            Err(BadRow::AmbiguousDate(_)) => {
                self.deferred
                    .push((line, cells.map(|cell| cell.into_owned().into())));
                Ok(())
            }
            outcome => outcome,
        }
    }
}

fn csv_format(separator: u8, is_quoted: bool) -> ReaderBuilder {
    let mut format = ReaderBuilder::new();
    format
        .delimiter(separator)
        .quoting(is_quoted)
        .has_headers(false)
        .flexible(true);
    format
}

/// `Job ID`, `job_id` and `JobID` are one name.
fn plain(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .collect::<String>()
        .to_lowercase()
}

impl<const N: usize> Layout<N> {
    /// `None` unless `line` names at least two of the columns.
    fn new(line: &[u8], separator: u8, columns: &[Column; N]) -> Option<Self> {
        // A quote in Slurm's own output is just part of somebody's job name.
        let is_quoted = separator != b'|' || line.starts_with(b"\"");
        let mut reader = csv_format(separator, is_quoted).from_reader(line);
        let header = reader.byte_records().next()?.ok()?;
        let titles: Vec<String> = header
            .iter()
            .map(|title| plain(&String::from_utf8_lossy(title)))
            .collect();

        let place_of = |name: &&str| titles.iter().position(|title| *title == plain(name));
        let places = columns
            .each_ref()
            .map(|column| column.names.iter().find_map(place_of));
        let required = columns
            .iter()
            .zip(places)
            .filter(|(column, _)| column.is_required);
        let is_a_header = places.iter().flatten().unique().count() >= 2;
        is_a_header.then(|| Self {
            separator,
            is_quoted,
            header,
            places,
            least_width: required
                .filter_map(|(_, place)| place)
                .max()
                .map_or(0, |last| last + 1),
            free_text: FREE_TEXT.iter().filter_map(place_of).collect(),
        })
    }

    /// An empty row, a rule, or the header of the next of several files that were joined.
    fn is_no_row(&self, record: &ByteRecord) -> bool {
        let text = record.as_slice();
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        text == self.header.as_slice() || text.iter().all(|byte| b" \t-:=`".contains(byte))
    }

    /// Any fields beyond the header's width are taken to be part of the column at `wide`.
    fn cells<'a>(&self, record: &'a ByteRecord, wide: usize) -> Cells<'a, N> {
        let surplus = record.len().saturating_sub(self.header.len());
        let field = |at| String::from_utf8_lossy(record.get(at).unwrap_or_default().trim_ascii());
        self.places.map(|place| match place {
            None => "".into(),
            Some(at) if at < wide => field(at),
            Some(at) if at > wide => field(at + surplus),
            Some(at) => (at..=at + surplus).map(field).join(" | ").into(),
        })
    }
}
