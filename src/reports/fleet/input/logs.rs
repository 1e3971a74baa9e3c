//! Reads a set of saved logs, and notes whatever in them could not be taken at face value.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use jiff::{SignedDuration, Timestamp};

use super::files::{self, Input, Unreadable};
use super::machines;
use crate::reports::fleet::Span;
use crate::reports::fleet::logs::{
    Entry, LogFile, LogReader, Machine, SavedIncident, Settings, drop_stamped_copies,
    is_a_logs_name, saved_incidents,
};

/// A log may come from a zone ahead of ours, and so seem newer than its file.
const ZONE_SLACK: SignedDuration = SignedDuration::from_hours(26);

/// A sosreport has thousands of files that are not logs, so only this many are named.
const MOST_FOREIGN_NOTES: usize = 10;

#[derive(Default)]
pub struct Logs {
    pub incidents: Vec<SavedIncident>,
    pub entries: Vec<Entry>,
    pub span: Span,
    pub kernel_logs: usize,
    /// Files that were skipped, though they may hold errors.
    pub unread: usize,
    pub notes: Vec<String>,
    /// Notes on files that are plainly not kernel logs.
    foreign: Vec<String>,
}

impl Logs {
    /// A date with no year is put before its file was last written, and before `horizon`.
    pub fn read(paths: &[PathBuf], settings: &Settings, horizon: Timestamp) -> Result<Self> {
        let inputs = files::list(paths)?;
        let progress = files::progress_bar(&inputs);
        let mut logs = Self::default();
        let mut machines: BTreeMap<&Path, Machine> = BTreeMap::new();
        let mut unread_errors = None;
        for (index, (input, machine)) in inputs.iter().zip(machines::of(&inputs)).enumerate() {
            let horizon = horizon.min(input.modified.saturating_add(ZONE_SLACK)?);
            let mut reader = LogReader::new(&input.name, index, horizon, settings);
            if let Err(cause) = feed(input, &mut reader, &progress) {
                logs.skip(input, &reader, &cause)?;
                continue;
            }
            let mut file = reader.finish();
            let note = file.tally.unread_errors();
            unread_errors = unread_errors.or(note.map(|note| format!("{}: {note}", input.name)));
            logs.add(&input.name, &mut file);
            machines.entry(machine).or_default().add(file);
        }

        let mut bursts = Vec::new();
        for (folder, machine) in machines {
            machine.finish(&files::name_of(folder), &mut bursts);
        }
        // With nothing else to show, the answer would be "healthy".
        if let Some(note) = unread_errors.filter(|_| bursts.is_empty()) {
            bail!(note);
        }
        drop_stamped_copies(&mut bursts);
        logs.incidents = saved_incidents(bursts, &settings.overrides);
        logs.note_foreign_files();
        Ok(logs)
    }

    fn add(&mut self, name: &str, file: &mut LogFile) {
        let notes = file.tally.notes();
        self.notes
            .extend(notes.map(|note| format!("{name}: {note}")));
        if !file.has_kernel_lines && file.entries.is_empty() {
            return self.foreign.push(format!("{name}: no kernel messages"));
        }
        self.kernel_logs += usize::from(file.has_kernel_lines);
        self.entries.append(&mut file.entries);
        self.span.join(file.span);
    }

    /// Fails unless the file merely lay in a directory, and has another name or content than a log's.
    fn skip(&mut self, input: &Input, reader: &LogReader, cause: &Unreadable) -> Result<()> {
        let name = &input.name;
        let has_a_logs_name = is_a_logs_name(&input.file_name());
        let is_foreign = matches!(cause, Unreadable::Binary | Unreadable::LongLine)
            && !reader.has_kernel_lines();
        match reader.line_number() {
            _ if input.is_incidental && (is_foreign || !has_a_logs_name) => {}
            1 => bail!("{name}: {cause}"),
            line => bail!("{name}: from line {line}: {cause}"),
        }
        if is_foreign && !has_a_logs_name {
            self.foreign.push(format!("{name}: skipped, as {cause}"));
        } else {
            self.notes.push(format!("{name}: not read: {cause}"));
            self.unread += 1;
        }
        Ok(())
    }

    fn note_foreign_files(&mut self) {
        match self.foreign.len() {
            ..=MOST_FOREIGN_NOTES => self.notes.append(&mut self.foreign),
            many => self
                .notes
                .push(format!("{many} files hold no kernel messages")),
        }
    }
}

fn feed(input: &Input, reader: &mut LogReader, progress: &ProgressBar) -> Result<(), Unreadable> {
    let mut blocks = input.open(progress)?;
    blocks.expect_text()?;
    while let Some(block) = blocks.next()? {
        reader.feed(block);
    }
    Ok(())
}
