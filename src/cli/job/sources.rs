//! Where the runs of a job are found.

use itertools::Itertools;
use jiff::Timestamp;

use super::report::{Root, RunReport};
use crate::cli::Node;
use crate::cli::history;
use crate::model::{AccountedRun, Allocation, Cause, Doubt, QueuedJob, Record, Run, printable};
use crate::policy::attribution::comment::{self, Entry, Fault};
use crate::policy::attribution::{self, reruns};
use crate::slurm::SlurmError;

/// Oldest first. Empty for a user who may not read the node's history.
pub fn on_this_node(node: &Node, job: &str) -> Vec<RunReport> {
    let history = history::read(node, true).unwrap_or_default();
    let has_records = !history.is_empty() || !node.state.runs.is_empty();
    let number = (has_records && job.contains(['_', '+'])).then(|| number_of(node, job));
    let job = number.flatten().unwrap_or_else(|| job.to_owned());
    let ended = history.into_iter().filter_map(|entry| match entry.record {
        Record::RunEnded { run, .. } => Some(run),
        _ => None,
    });
    let state = &node.state;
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
        .map(|run| from_node(run, &node.name, state.gpus.len()))
        .collect()
}

/// Hooks know an array task or a component only by a number of its own.
fn number_of(node: &Node, name: &str) -> Option<String> {
    if let Ok(Some(queued)) = node.slurm.queued_job(name) {
        return Some(queued.number);
    }
    let runs = node.slurm.accounted_runs(name, "AdminComment").ok()?;
    Some(runs.into_iter().rfind(|run| run.name == name)?.number)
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

fn gpu_hours(gpus: Option<f64>, seconds: Option<f64>) -> Option<f64> {
    Some(gpus? * seconds?.max(0.0) / 3600.0)
}

/// What Slurm knows of a job. Accounting gets a run's comment only when the run ends.
pub struct InSlurm {
    pub queued: Result<Vec<QueuedJob>, SlurmError>,
    pub accounted: Result<Vec<AccountedRun>, SlurmError>,
}

impl InSlurm {
    pub fn ask(node: &Node, job: &str) -> Self {
        // In this order, a run that ends meanwhile is seen by one or the other.
        let queued = node.slurm.queued_components(job);
        node.slurm.allow(node.config.timeouts.slurm);
        // A login node may have no configuration, so both fields are read.
        let accounted = node.slurm.accounted_runs(job, "AdminComment,SystemComment");
        Self { queued, accounted }
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<RunReport> {
        let accounted = self.accounted.as_deref().unwrap_or_default();
        let faults = reruns::faults_by_run(accounted);
        let mut runs = accounted.iter().cloned().zip(faults).collect_vec();
        for job in self.queued.iter().flatten() {
            let live = comment::live_faults(job);
            let is_this_run = |run: &AccountedRun| {
                run.number == job.number && (run.end.is_none() || run.end >= job.start)
            };
            match runs.iter_mut().rfind(|(run, _)| is_this_run(run)) {
                Some((_, faults)) => {
                    let is_new = |new: &Fault| {
                        let mut known = faults.iter();
                        known.all(|known| !known.node.eq_ignore_ascii_case(&new.node))
                    };
                    let news = live.into_iter().filter(is_new).collect_vec();
                    faults.extend(news);
                }
                // An epilog writes only to accounting, so the controller's silence on a job that is
                // over is no answer.
                None if live.is_empty() && !job.is_running(job.restarts) => {}
                None => runs.push((as_a_run(job), live)),
            }
        }
        let report = |(run, faults)| from_slurm(&run, faults);
        runs.into_iter().map(report).collect()
    }
}

fn as_a_run(job: &QueuedJob) -> AccountedRun {
    AccountedRun {
        number: job.number.clone(),
        name: job.name.clone(),
        state: job.state.clone(),
        start: job.start,
        nodes: job.nodes.clone(),
        ..AccountedRun::default()
    }
}

/// Slurm 22.05 stores comments in lower case, but `--exclude` needs a node's exact name.
pub fn as_slurm_spells(node: &str, run: &AccountedRun) -> String {
    run.node_names()
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(node))
        .unwrap_or_else(|| node.to_owned())
}

fn from_slurm(run: &AccountedRun, mut faults: Vec<Fault>) -> RunReport {
    for fault in &mut faults {
        fault.node = as_slurm_spells(&fault.node, run);
    }
    let (mut rejection, mut bad_nodes) = (None, Vec::new());
    for entry in comment::parse(&printable(&run.comment)) {
        if let Entry::Rejected { node, text } = entry {
            let node = as_slurm_spells(&node, run);
            rejection = Some(format!("{node}: {text}"));
            bad_nodes.push(node);
        }
    }
    bad_nodes.extend(faults.iter().map(|fault| fault.node.clone()));

    let first = faults
        .iter()
        .min_by_key(|fault| fault.at.unwrap_or(Timestamp::MAX));
    let seconds_to_fault = first.and_then(|fault| {
        Some(
            fault
                .at
                .or(run.end)?
                .duration_since(run.start?)
                .as_secs_f64(),
        )
    });
    let report = RunReport {
        job: run.name.clone(),
        nodes: run.nodes.clone(),
        start: run.start,
        end: run.end,
        state: Some(run.state.clone()),
        // Not every verdict is written there, and a write can fail, so silence acquits nothing.
        cause: if first.is_some() {
            Cause::Hardware
        } else {
            Cause::Unknown
        },
        root: first.map(|fault| Root {
            kind: fault.kind.clone(),
            code: fault.code,
            gpu: fault.gpu.clone(),
            node: fault.node.clone(),
            time: fault.at,
            description: fault.description.clone(),
        }),
        gpu_hours: gpu_hours(run.gpus.map(f64::from), seconds_to_fault),
        errors: faults
            .iter()
            .map(|fault| format!("{}: {}", fault.node, fault.description))
            .collect_vec(),
        suspect_results: faults.iter().any(|fault| fault.suspect_results),
        last_trusted: first.and_then(|fault| fault.at),
        doubt: None,
        rejection,
        bad_nodes,
    };
    super::application::add_verdict(report, run)
}
