//! A job's runs, as one node has recorded them.

use super::report::{Root, RunReport, gpu_hours};
use crate::model::{Allocation, Cause, Doubt, HistoryEntry, Record, Run, State};
use crate::policy::attribution;

/// Oldest first. `job` is the number that the hooks were given.
pub fn runs_on_node(
    job: &str,
    node: &str,
    state: &State,
    history: Vec<HistoryEntry>,
) -> Vec<RunReport> {
    let ended = history.into_iter().filter_map(|entry| match entry.record {
        Record::RunEnded { run, .. } => Some(run),
        _ => None,
    });
    let mut runs: Vec<Run> = Vec::new();
    for run in ended
        .chain(state.runs.iter().cloned())
        .filter(|run| run.job.to_string() == job)
    {
        if runs
            .last()
            .is_some_and(|earlier| is_a_late_epilog(&run, earlier))
        {
            continue;
        }
        // A later record of a run amends the earlier one.
        runs.retain(|earlier| earlier.began != run.began);
        runs.push(run);
    }
    runs.sort_by_key(|run| run.began.wall);
    runs.iter()
        .map(|run| from_node(run, node, state.gpus.len()))
        .collect()
}

/// Slurm may repeat an epilog, or run it once a crashed node is back, by when the job may have been requeued.
fn is_a_late_epilog(run: &Run, earlier: &Run) -> bool {
    let requeues = u32::from(earlier.doubt == Some(Doubt::NodeWentDown));
    run.doubt == Some(Doubt::NoStart)
        && earlier.doubt != Some(Doubt::NoStart)
        && run.restarts.saturating_sub(earlier.restarts) <= requeues
}

fn from_node(run: &Run, node: &str, gpus_on_node: usize) -> RunReport {
    let cause = attribution::cause(run);
    let gpus = match &run.allocation {
        Allocation::Gpus(shares) => Some(shares.len()),
        Allocation::WholeNode => Some(gpus_on_node),
        Allocation::Unmapped => None,
    };
    let root = run.root().map(|root| Root {
        kind: root.kind.clone(),
        code: root.code,
        gpu: root.gpu.clone(),
        node: node.to_owned(),
        time: Some(root.at),
        description: root.description.clone(),
    });
    let seconds_to_fault = run
        .root()
        .map(|root| root.first_seen.since(run.began.uptime).as_secs_f64());
    let is_bad = cause == Cause::Hardware || run.rejection.is_some();
    RunReport {
        job: run.job.to_string(),
        nodes: node.to_owned(),
        start: Some(run.began.wall),
        end: run.ended.as_ref().map(|end| end.wall),
        state: None,
        cause,
        root,
        gpu_hours: gpu_hours(gpus.map(|gpus| gpus as f64), seconds_to_fault)
            .filter(|_| cause == Cause::Hardware),
        errors: run
            .errors
            .iter()
            .map(|error| error.description.clone())
            .collect(),
        suspect_results: attribution::has_suspect_results(run),
        last_trusted: run.root().map(|root| attribution::last_trusted(run, root)),
        doubt: run.doubt.map(|doubt| doubt.to_string()),
        rejection: run
            .rejection
            .as_ref()
            .map(|rejection| format!("{node}: {}", rejection.fault)),
        bad_nodes: is_bad.then(|| node.to_owned()).into_iter().collect(),
    }
}
