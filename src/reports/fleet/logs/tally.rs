//! Lines that were not taken at face value, and the note that says so.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::counted;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub yearless: u64,
    /// The years that those lines were put in.
    pub assumed_years: BTreeSet<i16>,
    pub unclear_dates: u64,
    pub quoted: u64,
    pub damaged: u64,
    /// The driver's guess at a hang, which names no GPU and asks for no remedy.
    pub watchdog: u64,
    pub in_unknown_records: u64,
    pub in_hostless_records: u64,
    /// Older than the line before, with no boot between them and no host in the whole file.
    pub out_of_order: u64,
}

impl Tally {
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let years = self.assumed_years.iter().format(" and ");
        let yearless = format!("with no year, taken to be from {years}");
        let notes = [
            note(self.yearless, &yearless),
            note(
                self.unclear_dates,
                "with an ambiguous or impossible date, taken as undated; \
                 save logs with `LC_ALL=C` or `journalctl -o short-iso`",
            ),
            note(
                self.quoted,
                "not counted, where another message only quotes the driver",
            ),
            note(
                self.damaged,
                "skipped, with a cut-off or garbled error or record",
            ),
            note(
                self.watchdog,
                "saying that a GPU is probably locked; gpuvet acts only if an Xid follows",
            ),
            self.unread_errors(),
            note(
                self.in_hostless_records,
                "in records with no field named `host` or the like, taken to be from one host",
            ),
            note(
                self.out_of_order,
                "where time goes back, and none with a host's name. If several hosts' logs were \
                 joined, they are mixed up here; collect them with pdsh, clush or ansible",
            ),
        ];
        notes.into_iter().flatten()
    }

    pub fn unread_errors(&self) -> Option<String> {
        note(
            self.in_unknown_records,
            "not counted, with an error inside a kind of record that gpuvet cannot read. Save a \
             journal with `journalctl -o json`, and other records with fields named time, host and message",
        )
    }
}

fn note(lines: u64, what: &str) -> Option<String> {
    (lines > 0).then(|| format!("{} {what}", counted(lines, "line")))
}
