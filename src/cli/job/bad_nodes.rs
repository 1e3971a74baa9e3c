//! `gpuvet job --bad-nodes`: a hostlist for `srun --exclude`.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::bail;
use serde::Serialize;

use super::report::RunReport;
use super::sources;
use crate::cli::Node;
use crate::model::{Hostlist, fold_hostnames};
use crate::policy::reason;

#[derive(Serialize)]
pub struct BadNodes {
    bad_nodes: BTreeSet<String>,
    hostlist: String,
}

/// The nodes that a job holds now. It has no comment yet, but its faulty nodes are already draining.
#[derive(Default)]
struct CurrentNodes {
    nodes: BTreeSet<String>,
    drained: BTreeSet<String>,
}

impl BadNodes {
    pub fn of(node: &Node, job: &str, local: Vec<RunReport>) -> anyhow::Result<Self> {
        // The controller comes first: a job can still move on while slurmdbd uses up the deadline.
        let current = CurrentNodes::of(node, job);
        let accounted = sources::in_accounting(node, job);
        if let (true, Err(_), Err(error)) = (local.is_empty(), &accounted, &current) {
            bail!("cannot ask Slurm about job {job}: {error}");
        }

        let CurrentNodes { nodes, drained } = current.unwrap_or_default();
        let mut bad_nodes = drained;
        for run in local.into_iter().chain(accounted.unwrap_or_default()) {
            // A node that failed an earlier run and was given to this one has since been repaired.
            let is_back = |name: &String| run.end.is_some() && nodes.contains(name);
            bad_nodes.extend(run.bad_nodes.iter().filter(|name| !is_back(name)).cloned());
        }
        Ok(Self {
            hostlist: fold_hostnames(bad_nodes.iter().map(String::as_str)),
            bad_nodes,
        })
    }
}

impl CurrentNodes {
    fn of(node: &Node, job: &str) -> anyhow::Result<Self> {
        let mut current = Self::default();
        let cluster = node.slurm.cluster()?;
        for component in node.slurm.queued_components(job)? {
            let nodes = component.nodes.parse::<Hostlist>()?.expand();
            let is_drained = |name: &&String| {
                let outage = cluster.get(*name).and_then(|node| node.outage.as_ref());
                outage.is_some_and(|outage| outage.reason.starts_with(reason::PREFIX))
            };
            if matches!(&*component.state, "RUNNING" | "SUSPENDED") {
                current.nodes.extend(nodes.iter().cloned());
            }
            current
                .drained
                .extend(nodes.iter().filter(is_drained).cloned());
        }
        Ok(current)
    }
}

impl fmt::Display for BadNodes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.hostlist)
    }
}
