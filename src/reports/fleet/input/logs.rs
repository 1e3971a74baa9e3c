//! Reads a set of saved logs, and notes whatever in them could not be taken at face value.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::files::{self, Input};
use crate::model::counted;
use crate::reports::fleet::Span;
use crate::reports::fleet::logs::{
    Entry, LogFile, LogReader, SavedIncident, Settings, Tally, drop_stamped_copies, saved_incidents,
};

/// A log may come from a zone ahead of ours, and so seem newer than its file.
const ZONE_SLACK: SignedDuration = SignedDuration::from_hours(26);

#[derive(Default)]
pub struct Logs {
    pub incidents: Vec<SavedIncident>,
    pub entries: Vec<Entry>,
    pub span: Span,
    pub kernel_logs: usize,
    pub notes: Vec<String>,
}

impl Logs {
    /// A date with no year is put before its file was last written, and before `horizon`.
    pub fn read(paths: &[PathBuf], settings: &Settings, horizon: Timestamp) -> Result<Self> {
        let inputs = files::list(paths)?;
        let progress = files::progress_bar(&inputs);
        let (mut logs, mut bursts) = (Self::default(), Vec::new());
        for (index, input) in inputs.iter().enumerate() {
            let horizon = horizon.min(input.modified.saturating_add(ZONE_SLACK)?);
            let reader = LogReader::new(&input.name, index, horizon, settings);
            let file = read_file(input, reader, &progress).with_context(|| input.name.clone())?;
            let Some(mut file) = file else {
                logs.notes
                    .push(format!("{}: skipped, as it is not text", input.name));
                continue;
            };
            bursts.append(&mut file.bursts);
            logs.add(&input.name, file);
        }
        drop_stamped_copies(&mut bursts);
        logs.incidents = saved_incidents(bursts, &settings.overrides);
        Ok(logs)
    }

    fn add(&mut self, name: &str, file: LogFile) {
        self.notes
            .extend(notes(&file.tally).map(|note| format!("{name}: {note}")));
        if !file.has_kernel_lines && file.entries.is_empty() {
            return self.notes.push(format!("{name}: no kernel messages"));
        }
        self.kernel_logs += usize::from(file.has_kernel_lines);
        self.entries.extend(file.entries);
        self.span.join(file.span);
    }
}

/// `None` for a binary file that merely lay in a directory.
fn read_file(
    input: &Input,
    mut reader: LogReader,
    progress: &ProgressBar,
) -> Result<Option<LogFile>> {
    let mut blocks = input.open(progress)?;
    if blocks.looks_binary()? {
        ensure!(
            input.is_incidental,
            "neither text nor gzipped text; unpack it first, or read a journal with `journalctl --file`"
        );
        return Ok(None);
    }
    while let Some(block) = blocks
        .next()
        .with_context(|| format!("from line {}", reader.line_number()))?
    {
        reader.feed(block);
    }
    Ok(Some(reader.finish()))
}

fn notes(tally: &Tally) -> impl Iterator<Item = String> {
    let years = tally.assumed_years.iter().format(" and ");
    let yearless = format!("with no year, taken to be from {years}");
    let unclear = "with an ambiguous or impossible date, taken as undated; \
                   save logs with `LC_ALL=C` or `journalctl -o short-iso`";
    [
        (tally.yearless, yearless),
        (tally.unclear_dates, unclear.into()),
        (
            tally.quoted,
            "not counted, where another message only quotes the driver".into(),
        ),
        (
            tally.damaged,
            "skipped, with a cut-off or garbled error or record".into(),
        ),
        (
            tally.watchdog,
            "saying that a GPU is probably locked; gpuvet acts only if an Xid follows".into(),
        ),
    ]
    .into_iter()
    .filter(|(lines, _)| *lines > 0)
    .map(|(lines, what)| format!("{} {what}", counted(lines, "line")))
}
