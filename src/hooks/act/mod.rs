//! Carries plans out: on disk, in Slurm, in syslog and in the metrics file.

mod comment;
mod enforce;
mod jobs;
mod look;
mod metrics;
mod pager;
pub mod repair;
mod syslog;

use std::cell::{Ref, RefCell};
use std::collections::HashSet;
use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::host::store::{Store, history};
use crate::model::config::Config;
use crate::model::{HistoryEntry, Record, State, printable};
use crate::slurm::Slurm;
use syslog::Syslog;

pub use crate::policy::drain::Role;
pub use comment::Retries;
pub use jobs::Arrival;
pub use look::Effort;

/// The node that this program runs on, and the means to act on it.
pub struct LocalNode {
    pub name: String,
    pub config: Config,
    pub store: Store,
    pub slurm: Slurm,
    syslog: Syslog,
    complaints: RefCell<HashSet<String>>,
}

impl LocalNode {
    pub fn open(name: String, config: Config) -> Self {
        Self {
            store: Store::open(&config.paths),
            slurm: Slurm::new(&config),
            syslog: Syslog::new(config.paths.on_host("dev/log")),
            complaints: RefCell::default(),
            name,
            config,
        }
    }

    /// As of the last read or update.
    pub fn state(&self) -> Ref<'_, State> {
        self.store.state()
    }

    /// Changes the saved state, and makes the records known.
    pub fn update<T>(&self, change: impl FnOnce(&mut State, &mut Vec<Record>) -> T) -> T {
        let (result, entries) = self.store.update(|state| {
            let mut records = Vec::new();
            let result = change(state, &mut records);
            state.totals.count(&records);
            let entry = |record| HistoryEntry {
                version: history::VERSION,
                time: Timestamp::now(),
                node: self.name.clone(),
                record,
            };
            (result, records.into_iter().map(entry).collect())
        });
        entries.iter().for_each(|entry| self.syslog.record(entry));

        if let Some(path) = &self.config.paths.metrics_file
            && let Err(error) = metrics::write(path, &self.state(), &self.config.policy())
        {
            self.complain(format_args!("cannot write {}: {error}", path.display()));
        }
        result
    }

    /// For a change that has nothing to say but its records.
    pub fn record(&self, change: impl FnOnce(&mut State) -> Vec<Record>) {
        self.update(|state, records| *records = change(state));
    }

    /// Reports our own trouble, which never drains a node.
    pub fn complain(&self, trouble: impl Display) {
        let line = printable(&trouble.to_string());
        if self.complaints.borrow_mut().insert(line.clone()) {
            self.syslog.trouble(&line);
            let _ = writeln!(std::io::stderr(), "gpuvet: {line}");
        }
    }

    pub fn report_state_troubles(&self) {
        self.store
            .take_troubles()
            .into_iter()
            .for_each(|trouble| self.complain(trouble));
    }

    /// The value, or `None` after a complaint.
    pub fn or_complain<T>(&self, doing: &str, result: Result<T, impl Display>) -> Option<T> {
        result
            .map_err(|error| self.complain(format_args!("could not {doing}: {error}")))
            .ok()
    }

    fn run_file(&self, name: &str) -> PathBuf {
        self.config.paths.run_dir().join(name)
    }
}
