//! `gpuvet status --node NAME` on another machine: as much as Slurm's record of that node shows.

use std::fmt;

use anyhow::Context;
use serde::Serialize;

use super::source;
use crate::model::config::Config;
use crate::model::printable;
use crate::reports::cluster::{NodeLine, NodeState};
use crate::reports::style::{STRONG, local_time};
use crate::slurm::Slurm;

#[derive(Serialize)]
pub struct StatusFromAfar {
    node: String,
    source: &'static str,
    held: bool,
    #[serde(flatten)]
    line: NodeLine,
}

impl StatusFromAfar {
    pub fn ask(name: &str, config: &Config) -> anyhow::Result<Self> {
        let mut nodes = source::nodes(&Slurm::new(config), Some(name))?.into_iter();
        let line = nodes.find(|node| node.name == name);
        let line = line.with_context(|| format!("Slurm shows you no node {}", printable(name)))?;
        Ok(Self {
            node: line.name.clone(),
            source: "slurm",
            held: matches!(line.state, NodeState::Drained | NodeState::Held),
            line,
        })
    }
}

impl fmt::Display for StatusFromAfar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { node, line, .. } = self;
        let state = match line.state {
            NodeState::Drained => "drained",
            NodeState::Held => "held",
            NodeState::WouldDrain => "would drain, but takes jobs",
            NodeState::Warning => "has a warning",
            NodeState::Out => "out under somebody else's reason",
            NodeState::Ok => "in service, and has published nothing",
        };
        writeln!(
            f,
            "{STRONG}{node}{STRONG:#}: {state} (from Slurm; gpuvet status on {node} knows more)"
        )?;
        let rows = [
            ("Why:", line.reason.clone()),
            ("Also:", line.also.clone()),
            ("Since:", line.since.map(local_time)),
            (
                "Slurm:",
                line.behind().map(|it| format!("out for \"{it}\"")),
            ),
            ("RMA:", line.rma.then(|| "a case for the vendor".into())),
            ("Run:", line.command.map(|it| format!("{it}, on {node}"))),
        ];
        rows.into_iter()
            .filter_map(|(label, text)| Some((label, text?)))
            .try_for_each(|(label, text)| writeln!(f, "{label:6} {text}"))
    }
}
