//! The node's history, as JSON Lines. Readers take no lock.
//!
//! Uneventful runs have a file of their own, so that they do not rotate the faults away.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::is_absent;
use crate::host::open_private;
use crate::model::{Cause, HistoryEntry, Record, State};

pub const VERSION: u32 = 1;
const EVENTS: &str = "history.jsonl";
const RUNS: &str = "runs.jsonl";
/// Each of the two files keeps one predecessor, so the history stays under 16 MiB.
const ROTATE_AT: u64 = 4_000_000;

/// The caller holds the state's lock.
pub fn append(dir: &Path, entries: &[HistoryEntry]) -> io::Result<()> {
    for entry in entries {
        // Users can cause errors of their own at will, so those runs count as uneventful.
        let is_a_plain_run =
            matches!(&entry.record, Record::RunEnded { cause, .. } if *cause != Cause::Hardware);
        let file = append_line(&dir.join(if is_a_plain_run { RUNS } else { EVENTS }), entry)?;
        if matches!(entry.record, Record::Held { .. } | Record::Released { .. }) {
            file.sync_data()?;
        }
    }
    Ok(())
}

/// Moves what was written elsewhere during an outage, before the next boot erases it.
pub fn bring_home(fallback: &Path, home: &Path) -> io::Result<()> {
    for path in [EVENTS, RUNS].map(|name| fallback.join(name)) {
        if fallback != home && path.exists() {
            append(home, &read(&path)?)?;
            let _ = fs::remove_file(path.with_extension("jsonl.1"));
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn append_line(path: &Path, entry: &HistoryEntry) -> io::Result<File> {
    let mut file = open_private(path)?;
    let mut length = file.metadata()?.len();
    if length >= ROTATE_AT {
        fs::rename(path, path.with_extension("jsonl.1"))?;
        (file, length) = (open_private(path)?, 0);
    }

    let mut last_byte = *b"\n";
    if length > 0 {
        file.read_exact_at(&mut last_byte, length - 1)?;
    }
    // A crash can leave half a line, which must not swallow this one.
    let mut line = if last_byte == *b"\n" {
        Vec::new()
    } else {
        vec![b'\n']
    };
    serde_json::to_writer(&mut line, entry)?;
    line.push(b'\n');
    file.write_all(&line)?;
    Ok(file)
}

/// Holds, drains, repairs and the jobs that hardware killed, oldest first.
pub fn events(dir: &Path) -> io::Result<Vec<HistoryEntry>> {
    read(&dir.join(EVENTS))
}

/// All other runs, oldest first.
pub fn runs(dir: &Path) -> io::Result<Vec<HistoryEntry>> {
    read(&dir.join(RUNS))
}

fn read(path: &Path) -> io::Result<Vec<HistoryEntry>> {
    let mut entries = Vec::new();
    for path in [&path.with_extension("jsonl.1"), path] {
        let file = match File::open(path) {
            Err(error) if is_absent(&error) => continue,
            other => other?,
        };
        for line in BufReader::new(file).split(b'\n') {
            // Torn lines, and kinds of record from a later release, are passed over.
            entries.extend(serde_json::from_slice::<HistoryEntry>(&line?));
        }
    }
    Ok(entries)
}

/// Brings the holds of an earlier `state` up to date, and our claim to the drain, when the latest is lost.
pub fn salvage(dir: &Path, mut state: State) -> State {
    for entry in events(dir).unwrap_or_default() {
        match entry.record {
            Record::Held {
                hold,
                dry_run: false,
                ..
            } => {
                state
                    .holds
                    .retain(|old| !old.symptom.is_the_same_fault(&hold.symptom));
                state.last_serial = state.last_serial.max(hold.serial);
                state.holds.push(hold);
            }
            Record::Released {
                hold,
                dry_run: false,
                ..
            } => {
                state
                    .holds
                    .retain(|old| !old.symptom.is_the_same_fault(&hold.symptom));
            }
            Record::Drained { reason } => state.our_drain.reasons = vec![reason],
            Record::Resumed => state.our_drain.reasons.clear(),
            _ => {}
        }
    }
    if state.holds.is_empty() {
        state.our_drain.reasons.clear();
    }
    state
}
