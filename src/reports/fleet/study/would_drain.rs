//! The nodes that gpuvet would have taken out of service.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::errors::{Fault, RECORDING_DELAY, Response, episodes};
use super::later_by;
use crate::reports::fleet::NodeName;

#[derive(Debug, Serialize)]
pub struct WouldDrain {
    /// By the records of nodes in dry-run mode.
    pub dry_run: Drains,
    /// By the kernel logs alone, whether or not anybody did drain the node.
    pub from_logs: Drains,
    /// By either, in order of name.
    pub nodes: Vec<WouldBeDrained>,
}

#[derive(Debug, Serialize)]
pub struct WouldBeDrained {
    pub name: String,
    pub drains: usize,
    /// Whether a dry run says so, rather than the kernel logs alone.
    pub dry_run: bool,
    pub reasons: Vec<String>,
    pub last_fault: Timestamp,
}

impl WouldBeDrained {
    fn all(faults: &[Fault]) -> Vec<Self> {
        let would_drain =
            |fault: &&Fault| matches!(fault.response, Response::DryRun | Response::Needed);
        let by_node = faults
            .iter()
            .filter(would_drain)
            .into_group_map_by(|fault| &fault.node);
        let by_node = by_node.into_iter().sorted_by_key(|(node, _)| *node);
        by_node
            .map(|(node, faults)| Self::of(node, &faults))
            .collect()
    }

    fn of(node: &NodeName, faults: &[&Fault]) -> Self {
        let dry_run = faults
            .iter()
            .filter(|fault| fault.response == Response::DryRun);
        let recorded: Vec<Timestamp> = dry_run.map(|fault| fault.at).collect();
        let is_told_better = |fault: &Fault| {
            let next = recorded.get(recorded.partition_point(|at| *at < fault.at));
            fault.response == Response::Needed
                && next.is_some_and(|at| *at <= later_by(fault.at, RECORDING_DELAY))
        };
        let told = faults.iter().filter(|fault| !is_told_better(fault));
        let reasons = told.filter_map(|fault| Some(fault.diagnosis.as_ref()?.to_string()));
        Self {
            name: node.to_string(),
            drains: episodes(faults.iter().copied(), |_| Some(())).len(),
            dry_run: !recorded.is_empty(),
            reasons: reasons.unique().collect(),
            last_fault: faults[faults.len() - 1].at,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Drains {
    pub drains: usize,
    pub nodes: Vec<String>,
}

impl WouldDrain {
    pub fn of(faults: &[Fault]) -> Self {
        let drains = |response| {
            let drains = episodes(faults, |fault| {
                (fault.response == response).then_some(&fault.node)
            });
            let nodes = drains
                .iter()
                .map(|fault| fault.node.to_string())
                .sorted()
                .dedup();
            Drains {
                drains: drains.len(),
                nodes: nodes.collect(),
            }
        };
        Self {
            dry_run: drains(Response::DryRun),
            from_logs: drains(Response::Needed),
            nodes: WouldBeDrained::all(faults),
        }
    }
}
