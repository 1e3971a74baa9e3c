//! `gpuvet job`: whose fault it was, from this node's history or else from Slurm.

mod bad_nodes;
pub(super) mod live;
mod sources;

use anyhow::bail;

use super::{Common, Exit, Outcome};
use crate::cli::Node;
use crate::reports::job::{Report, Source};
use bad_nodes::BadNodes;
use sources::InSlurm;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The job: a number, an array task such as 14_3, or a component such as 14+1
    #[arg(value_parser = job_name)]
    id: String,
    /// Print only the job's faulty nodes, as a hostlist for `srun --exclude`
    #[arg(long)]
    bad_nodes: bool,
    /// Ask Slurm, which covers all the job's nodes, even if this node has a record
    #[arg(long)]
    accounting: bool,
}

/// A step, as sacct and srun's errors print it (`14.0`, `14.batch`), stands for its job.
fn job_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let job = text.split_once('.').map_or(text, |(job, _step)| job);
    let numbers: Vec<&str> = job.split(['_', '+']).collect();
    if numbers.len() > 2 || numbers.iter().any(|number| number.parse::<u32>().is_err()) {
        return Err("expected a job id such as 88123, 14_3 or 14+1");
    }
    Ok(job.to_owned())
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    // An ordinary user cannot read the state, perhaps not even the configuration, and needs only Slurm.
    let node = Node::open(common.options.node(), common.options.load_if_permitted()?);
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
        let in_slurm = InSlurm::ask(&node, job);
        let runs = in_slurm.runs();
        match in_slurm.accounted {
            Ok(_) => Report::new(job, Source::Accounting, runs),
            Err(_) if !runs.is_empty() => Report::new(job, Source::Controller, runs),
            Err(error) => bail!(
                "this node has no readable record of job {job}, and accounting cannot be asked: {error}"
            ),
        }
    } else {
        Report::new(job, Source::Node, local)
    };
    common.output.show(&report)?;
    Ok(Exit::Success)
}
