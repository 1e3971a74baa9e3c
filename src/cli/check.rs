//! `gpuvet check`: the verdict that a prolog would reach now.

use std::path::PathBuf;

use anyhow::bail;

use super::{Common, Exit, Outcome, snapshot};
use crate::model::Snapshot;
use crate::policy::{self, Event, Review};
use crate::reports::check::{Report, Verdict};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Judge a saved snapshot, by the settings and state saved in it
    #[arg(long, value_name = "SNAPSHOT")]
    from: Option<PathBuf>,
    /// List every check, even on a healthy node
    #[arg(long, short)]
    verbose: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let report = match &arguments.from {
        Some(path) => {
            let snapshot = snapshot::load(path)?;
            let Review { state, results, .. } = policy::review(&snapshot);
            Report::new(Snapshot { state, ..snapshot }, results, arguments.verbose)
        }
        None => {
            let node = common.node()?;
            let process = node.inspect(Event::Check)?;
            let results = process.task.results.as_deref().cloned();
            let snapshot = Snapshot {
                node: common.name_of_this_machine(&node),
                ..snapshot::of(process, &node)
            };
            // On a node without GPUs a hook judges nothing.
            let results = results.unwrap_or_else(|| policy::review(&snapshot).results);
            Report::new(snapshot, results, arguments.verbose)
        }
    };
    if report.verdict != Verdict::Drain && !report.blind_spots.is_empty() {
        bail!(
            "cannot judge {}: {}",
            report.node,
            report.blind_spots.join("; ")
        );
    }
    common.output.show(&report)?;
    Ok(if report.verdict == Verdict::Drain {
        Exit::Fault
    } else {
        Exit::Success
    })
}
