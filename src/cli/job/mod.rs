//! `gpuvet job`: whose fault it was, from this node's history or else from accounting.

mod report;
mod sources;

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, bail};
use serde::Serialize;

use super::{Common, Exit, Outcome};
use crate::act::LocalNode;
use crate::model::{Hostlist, fold_hostnames};
use crate::plan::reason;
use report::{Report, RunReport};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The job: a number, an array task such as 14_3, or a component such as 14+1
    #[arg(value_parser = job_name)]
    id: String,
    /// Print only the job's faulty nodes, as a hostlist for `srun --exclude`
    #[arg(long)]
    bad_nodes: bool,
    /// Ask accounting, which covers all the job's nodes, even if this node has a record
    #[arg(long)]
    accounting: bool,
}

fn job_name(text: &str) -> Result<String, &'static str> {
    let numbers: Vec<&str> = text.trim().split(['_', '+']).collect();
    if numbers.len() > 2 || numbers.iter().any(|number| number.parse::<u32>().is_err()) {
        return Err("expected a job id such as 88123, 14_3 or 14+1");
    }
    Ok(text.trim().to_owned())
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    // An ordinary user cannot read the state, and needs only Slurm.
    let node = LocalNode::open(common.options.node(), common.options.load()?);
    let job = &arguments.id;
    let local = if arguments.accounting {
        Vec::new()
    } else {
        sources::on_this_node(&node, job)
    };
    if arguments.bad_nodes {
        common.output.show(&BadNodes::of(&node, job, local)?)?;
        return Ok(Exit::Success);
    }
    let report = if local.is_empty() {
        let runs = sources::in_accounting(&node, job);
        Report::new(job, report::Source::Accounting, runs.with_context(|| format!("no record of job {job} can be read on this node, and accounting cannot be asked"))?)
    } else {
        Report::new(job, report::Source::Node, local)
    };
    common.output.show(&report)?;
    Ok(Exit::Success)
}

#[derive(Serialize)]
struct BadNodes {
    bad_nodes: BTreeSet<String>,
    hostlist: String,
}

impl BadNodes {
    fn of(node: &LocalNode, job: &str, local: Vec<RunReport>) -> anyhow::Result<Self> {
        let (accounted, drained) = (sources::in_accounting(node, job), drained_under(node, job));
        if let (true, Err(_), Err(error)) = (local.is_empty(), &accounted, &drained) {
            bail!("cannot ask Slurm about job {job}: {error}");
        }
        let runs = local.into_iter().chain(accounted.unwrap_or_default());
        let bad_nodes: BTreeSet<String> = runs
            .flat_map(|run| run.bad_nodes)
            .chain(drained.unwrap_or_default())
            .collect();
        Ok(Self {
            hostlist: fold_hostnames(bad_nodes.iter().map(String::as_str)),
            bad_nodes,
        })
    }
}

/// While a job runs it has no comment yet, but its faulty nodes are already draining.
fn drained_under(node: &LocalNode, job: &str) -> anyhow::Result<Vec<String>> {
    let Some(queued) = node.slurm.queued_job(job)? else {
        return Ok(Vec::new());
    };
    let allocated: Hostlist = queued.nodes.parse()?;
    let mut cluster = node.slurm.cluster()?;
    cluster.retain(|name, node| {
        allocated.contains(name)
            && node
                .outage
                .as_ref()
                .is_some_and(|outage| outage.reason.starts_with(reason::PREFIX))
    });
    Ok(cluster.into_keys().collect())
}

impl fmt::Display for BadNodes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.hostlist)
    }
}
