//! How long a node stays up and how long it stays down, by the site's own drains.

use std::ops::Range;

use jiff::Timestamp;
use serde::Serialize;

use super::outages::outages;
use super::{Estimate, Evidence, clip, hours, total};
use crate::reports::fleet::accounting::DrainEvent;

#[derive(Debug, Serialize)]
pub struct NodeRates {
    pub since: Timestamp,
    pub until: Timestamp,
    pub nodes: Option<u64>,
    /// Those that began in the period.
    pub drains: usize,
    /// `None` without the number of nodes.
    pub node_mtbf_hours: Option<Estimate>,
    /// All the time out of service over the drains, so that a repair which never ends counts too.
    pub repair_hours: f64,
}

#[derive(Debug, thiserror::Error)]
pub enum NoRates {
    #[error(
        "no node was drained for its GPUs in the period; give an earlier --since, or --node-mtbf and --repair"
    )]
    NoDrain,
    #[error(
        "the drains take more time than the fleet had; check --gpus, --gpus-per-node and --model"
    )]
    FleetTooSmall,
}

impl NodeRates {
    pub fn of(
        drains: Vec<DrainEvent>,
        period: Range<Timestamp>,
        nodes: Option<u64>,
    ) -> Result<Self, NoRates> {
        let outages = outages(&Evidence {
            drains: Some(drains),
            ..Evidence::default()
        });
        let drains = outages
            .iter()
            .filter(|it| period.contains(&it.start))
            .count();
        let hours_down = total(
            outages
                .iter()
                .map(|it| hours(&clip(&period, it.start, it.end))),
        );
        let hours_up = nodes.map(|nodes| nodes as f64 * hours(&period) - hours_down);
        if drains == 0 {
            return Err(NoRates::NoDrain);
        }
        if hours_up.is_some_and(|hours| hours <= 0.0) {
            return Err(NoRates::FleetTooSmall);
        }
        Ok(Self {
            since: period.start,
            until: period.end,
            nodes,
            drains,
            node_mtbf_hours: Estimate::mean_time_between(drains, hours_up),
            repair_hours: hours_down / drains as f64,
        })
    }
}
