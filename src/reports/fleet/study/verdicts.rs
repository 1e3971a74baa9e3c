//! gpuvet's own word on why jobs ended, from history, syslog and accounting.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::errors::distinct;
use super::{Evidence, Method};
use crate::model::{Blame, Cause, GpuId};
use crate::policy::{Halts, halts_after};
use crate::reports::fleet::NodeName;

/// One node's verdict on one run. A node's history and the job's comment may both give it.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub job: String,
    pub node: NodeName,
    /// A comment gives the time of the fault, and history that of the run's end.
    pub at: Timestamp,
    pub cause: Cause,
    pub code: Option<u32>,
    pub gpu: Option<GpuId>,
    /// Known only from a comment.
    pub halts: Option<Halts>,
}

/// Numbers of jobs.
#[derive(Debug, Serialize)]
pub struct VerdictTotals {
    pub hardware: usize,
    pub application: usize,
    pub unknown: usize,
}

impl VerdictTotals {
    pub fn exist(&self) -> bool {
        self.hardware + self.application + self.unknown > 0
    }

    pub fn of(verdicts: &[Verdict]) -> Self {
        let jobs = |cause| {
            let given = verdicts.iter().filter(|verdict| verdict.cause == cause);
            distinct(given.map(|verdict| &verdict.job))
        };
        Self {
            hardware: jobs(Cause::Hardware),
            application: jobs(Cause::Application),
            unknown: jobs(Cause::Unknown),
        }
    }
}

/// Leaves out clean runs.
pub fn gather(evidence: &Evidence, method: &Method) -> Vec<Verdict> {
    let entries = || evidence.entries.iter();
    let in_history = entries().filter(|entry| entry.restarts.is_some());
    let in_history: HashSet<_> = in_history
        .map(|entry| (&entry.digest.node, entry.digest.subject.job))
        .collect();

    // A later record of a run replaces an earlier one. History knows the run, so syslog defers to it.
    let mut runs = BTreeMap::new();
    for entry in entries().sorted_by_key(|entry| entry.digest.time) {
        let (node, subject) = (&entry.digest.node, &entry.digest.subject);
        let defers = entry.restarts.is_none() && in_history.contains(&(node, subject.job));
        if let (Some(job), Some(cause), false) = (subject.job, subject.cause, defers) {
            let verdict = Verdict {
                job: job.to_string(),
                node: NodeName::of(node),
                at: entry.digest.time,
                cause,
                code: subject.code,
                gpu: subject.gpu.clone(),
                halts: None,
            };
            runs.insert((node, job, entry.restarts), verdict);
        }
    }

    let comments = evidence.jobs.iter().flat_map(|jobs| &jobs.comments);
    let commented = comments.map(|(job, ended, fault)| Verdict {
        job: job.to_string(),
        node: NodeName::of(&fault.node),
        at: fault.at.unwrap_or(*ended),
        cause: Cause::Hardware,
        code: fault.code,
        gpu: fault.gpu.clone(),
        // Every fault on the list leaves its GPU unfit, if it is blamed at all.
        halts: halts_after(&fault.kind, fault.code, Blame::Hardware, true),
    });
    let all = runs.into_values().chain(commented);
    all.filter(|verdict| verdict.cause != Cause::None && method.period.contains(&verdict.at))
        .collect()
}
