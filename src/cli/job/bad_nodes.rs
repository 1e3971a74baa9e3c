//! `gpuvet job --bad-nodes`: a hostlist for `srun --exclude`.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::bail;
use serde::Serialize;

use super::live;
use super::sources::InSlurm;
use crate::cli::Node;
use crate::model::{QueuedJob, fold_hostnames};
use crate::reports::job::RunReport;

#[derive(Serialize)]
pub struct BadNodes {
    bad_nodes: BTreeSet<String>,
    hostlist: String,
}

impl BadNodes {
    pub fn of(node: &Node, job: &str, local: Vec<RunReport>) -> anyhow::Result<Self> {
        let in_slurm = InSlurm::ask(node, job);
        let queued = in_slurm.queued.as_deref().unwrap_or_default();
        let has_a_local_record = !local.is_empty();
        let runs: Vec<RunReport> = local.into_iter().chain(in_slurm.runs()).collect();
        node.slurm.allow(node.config.timeouts.slurm);
        let drains = match queued {
            [] => Ok(Default::default()),
            jobs => live::drains(node, jobs),
        };

        let running = queued.iter().filter(|job| job.is_running(job.restarts));
        let held: BTreeSet<String> = running.flat_map(QueuedJob::node_names).collect();
        let drained = drains.iter().flat_map(|drains| drains.keys());
        let mut bad_nodes: BTreeSet<String> = drained.cloned().collect();
        for run in &runs {
            // A node that failed an earlier run and was given to this one has since been repaired.
            let is_back = |name: &String| run.end.is_some() && held.contains(name);
            bad_nodes.extend(run.bad_nodes.iter().filter(|name| !is_back(name)).cloned());
        }

        // An empty line says that the job has no bad node, so it must not stand for "cannot tell".
        if bad_nodes.is_empty() {
            let may_be_running = runs.last().is_none_or(|run| run.end.is_none());
            let has_no_comment = |job| !live::comment_can_serve(node, job).unwrap_or(false);
            match (&in_slurm.queued, drains) {
                (Err(error), _) if may_be_running && !has_a_local_record => {
                    bail!("cannot ask Slurm about job {job}: {error}")
                }
                _ if runs.is_empty() && queued.is_empty() => {
                    bail!(
                        "Slurm shows you no job {job}, and this node has no readable record of it"
                    )
                }
                (_, Err(error)) if queued.iter().any(has_no_comment) => {
                    bail!(
                        "job {job}'s comment holds no verdicts, and its nodes cannot be seen: {error}"
                    )
                }
                _ => {}
            }
        }
        Ok(Self {
            hostlist: fold_hostnames(bad_nodes.iter().map(String::as_str)),
            bad_nodes,
        })
    }
}

impl fmt::Display for BadNodes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.hostlist)
    }
}
