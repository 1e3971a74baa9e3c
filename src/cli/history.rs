//! `gpuvet history`: what has happened on this node.

use std::fmt;

use anyhow::Context;
use serde::Serialize;

use super::{Common, Exit, Outcome};
use crate::cli::Node;
use crate::host::store::{Store, history};
use crate::model::{HistoryEntry, printable};
use crate::reports::style::{FAINT, local_time};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Include every job, not only those that hardware hit
    #[arg(long)]
    jobs: bool,
    /// Show only this many of the latest entries
    #[arg(long, short = 'n', value_name = "COUNT")]
    last: Option<usize>,
}

#[derive(Serialize)]
struct History {
    entries: Vec<HistoryEntry>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let mut entries = read(&common.own_node()?, arguments.jobs)?;
    entries.drain(
        ..entries
            .len()
            .saturating_sub(arguments.last.unwrap_or(usize::MAX)),
    );
    common.output.show(&History { entries })?;
    Ok(Exit::Success)
}

/// Oldest first.
pub fn read(node: &Node, with_all_jobs: bool) -> anyhow::Result<Vec<HistoryEntry>> {
    let mut entries = Vec::new();
    for dir in Store::new(&node.config.paths).dirs() {
        let unreadable = || format!("cannot read the history in {}", dir.display());
        if with_all_jobs {
            entries.extend(history::runs(dir).with_context(unreadable)?);
        }
        entries.extend(history::events(dir).with_context(unreadable)?);
    }
    entries.sort_by_key(|entry| entry.time);
    entries.dedup();
    Ok(entries)
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.entries.is_empty() {
            return writeln!(f, "Nothing has been recorded on this node.");
        }
        for entry in &self.entries {
            writeln!(
                f,
                "{FAINT}{}{FAINT:#}  {}",
                local_time(entry.time),
                printable(&entry.record.to_string())
            )?;
        }
        Ok(())
    }
}
