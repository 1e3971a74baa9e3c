//! `gpuvet nodes`: the whole cluster from any machine, in at most three calls to Slurm.

mod one;
mod source;
mod table;

use anyhow::ensure;
use itertools::Itertools;
use serde::Serialize;

use super::output::warn;
use super::{Common, Exit, Outcome};
use crate::model::{fold_hostnames, printable};
use crate::reports::cluster::{NodeLine, NodeState, RECENT};
use crate::reports::fleet::risk::HALF_LIFE;
use crate::slurm::Slurm;

pub use one::StatusFromAfar;

/// A drain that is older counts for less than a fiftieth of a new one.
const HALF_LIVES_READ: i32 = 6;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Also list the nodes that have nothing to say
    #[arg(long)]
    all: bool,
    /// Only the nodes in these states
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    state: Vec<NodeState>,
    /// Only the nodes in these partitions
    #[arg(long, short, value_delimiter = ',', value_name = "NAME")]
    partition: Vec<String>,
    /// Only the nodes with a GPU that the vendor should replace
    #[arg(long)]
    rma: bool,
    /// List the nodes that are likeliest to fail next, by their past drains: 20, or so many
    #[arg(long, value_name = "COUNT", num_args = 0..=1, default_missing_value = "20")]
    at_risk: Option<usize>,
    /// Print only the names, as a hostlist for `--exclude` or clush
    #[arg(long)]
    hostlist: bool,
}

#[derive(Serialize)]
struct Listing {
    nodes: Vec<NodeLine>,
    hostlist: String,
    /// How many nodes Slurm showed, in the partitions asked for.
    nodes_seen: usize,
    /// What the answer may lack, and why.
    notes: Vec<String>,
    #[serde(skip)]
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    ByUrgency,
    ByRisk,
    Hostlist,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let slurm = Slurm::new(&common.options.load_if_permitted()?);
    let mut nodes = source::nodes(&slurm, None)?;
    let mut notes = Vec::from_iter(source::what_may_be_hidden(&slurm));
    keep_partitions(&mut nodes, &arguments.partition, &notes)?;
    let nodes_seen = nodes.len();
    nodes.retain(|node| arguments.wants(node));

    if let Some(count) = arguments.at_risk {
        source::count_drains(&slurm, &mut nodes, HALF_LIFE * HALF_LIVES_READ)?;
        let risk = |node: &NodeLine| node.risk.unwrap_or_default();
        nodes.retain(|node| risk(node) > 0.0);
        nodes.sort_by(|a, b| risk(b).total_cmp(&risk(a)));
        nodes.truncate(count);
    } else {
        let shows_drains = !nodes.is_empty() && (common.output.json || !arguments.hostlist);
        if shows_drains && let Err(error) = source::count_drains(&slurm, &mut nodes, RECENT) {
            notes.push(format!("{error:#}"));
        }
        // Thirty days are too few for a score.
        nodes.iter_mut().for_each(|node| node.risk = None);
        nodes.sort_by_key(NodeLine::urgency);
    }

    let listing = Listing {
        hostlist: fold_hostnames(nodes.iter().map(|node| node.name.as_str())),
        nodes,
        nodes_seen,
        notes,
        form: arguments.form(),
    };
    common.output.show(&listing)?;
    if !common.output.json {
        listing.notes.iter().for_each(warn);
    }
    Ok(Exit::Success)
}

impl Arguments {
    fn wants(&self, node: &NodeLine) -> bool {
        let has_the_state = match self.state.is_empty() {
            true => self.all || self.at_risk.is_some() || node.has_something_to_say(),
            false => self.state.contains(&node.state),
        };
        has_the_state && (node.rma || !self.rma)
    }

    fn form(&self) -> Form {
        match self.at_risk {
            _ if self.hostlist => Form::Hostlist,
            Some(_) => Form::ByRisk,
            None => Form::ByUrgency,
        }
    }
}

/// A misspelt partition must not pass for a healthy one.
fn keep_partitions(
    nodes: &mut Vec<NodeLine>,
    wanted: &[String],
    notes: &[String],
) -> anyhow::Result<()> {
    for name in wanted {
        ensure!(
            nodes.iter().any(|node| node.partitions.contains(name)),
            "Slurm shows no node in a partition called {}{}",
            printable(name),
            notes.iter().map(|note| format!("; {note}")).join("")
        );
    }
    nodes.retain(|node| wanted.is_empty() || wanted.iter().any(|it| node.partitions.contains(it)));
    Ok(())
}
