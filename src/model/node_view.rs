//! Nodes as Slurm reports them.

use jiff::Timestamp;
use serde::Serialize;

/// The node as the controller sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeView {
    /// Why the node takes no jobs; `None` while it is in service.
    pub outage: Option<Outage>,
    pub completing: bool,
    pub rebooting: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outage {
    pub reason: String,
    pub since: Option<Timestamp>,
}

/// One of the cluster's nodes, as far as the drain budget cares.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterNode {
    pub has_gpus: bool,
    pub outage: Option<Outage>,
}
