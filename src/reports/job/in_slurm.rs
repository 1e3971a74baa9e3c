//! A job's runs, from the verdicts in its comments.

use itertools::Itertools;
use jiff::Timestamp;

use super::report::{Root, RunReport, gpu_hours};
use crate::model::{AccountedRun, Cause, QueuedJob, printable};
use crate::policy::attribution::comment::{self, Entry, Fault};
use crate::policy::attribution::reruns;

/// Oldest first. Accounting gets a run's comment only when the run ends, so the controller's is added.
pub fn runs_in_slurm(accounted: &[AccountedRun], queued: &[QueuedJob]) -> Vec<RunReport> {
    let faults = reruns::faults_by_run(accounted);
    let mut runs = accounted.iter().cloned().zip(faults).collect_vec();
    for job in queued {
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
fn as_slurm_spells(node: &str, run: &AccountedRun) -> String {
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
    with_application_verdict(report, run)
}

/// The `application` verdict counts only where no node has recorded a fault.
fn with_application_verdict(report: RunReport, run: &AccountedRun) -> RunReport {
    let entries = comment::parse(&printable(&run.comment));
    let error = entries.into_iter().find_map(|entry| match entry {
        Entry::Application(error) => Some(error),
        _ => None,
    });
    let Some(error) = error.filter(|_| report.cause == Cause::Unknown) else {
        return report;
    };
    let node = as_slurm_spells(&error.node, run);
    RunReport {
        cause: Cause::Application,
        errors: vec![format!("{node}: {}", error.description)],
        root: Some(Root {
            kind: error.kind,
            code: error.code,
            gpu: error.gpu,
            node,
            time: error.at,
            description: error.description,
        }),
        ..report
    }
}
