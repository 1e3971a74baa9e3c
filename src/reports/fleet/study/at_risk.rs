//! The nodes that are likeliest to fail next.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::errors::{Observations, episodes};
use crate::reports::fleet::risk;

#[derive(Debug, Serialize)]
pub struct NodeAtRisk {
    pub name: String,
    pub score: f64,
    pub faults: usize,
    pub last_fault: Timestamp,
}

impl NodeAtRisk {
    /// The riskiest first. Faults from before the period count too, since the score fades them itself.
    pub fn all(seen: &Observations, now: Timestamp) -> Vec<Self> {
        let faults = seen.earlier_faults.iter().chain(&seen.faults);
        let faults = episodes(faults, |fault| Some(&fault.node)).into_iter();
        let times = faults.map(|fault| (&fault.node, fault.at)).into_group_map();
        let nodes = times.into_iter().map(|(node, times)| Self {
            name: node.to_string(),
            faults: times.len(),
            last_fault: times[times.len() - 1],
            score: risk::score(times, now),
        });
        nodes
            .sorted_by(|a, b| b.score.total_cmp(&a.score).then(a.name.cmp(&b.name)))
            .collect()
    }
}
