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

/// One of the cluster's nodes, with all that it may have published.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedNode {
    pub name: String,
    pub partitions: Vec<String>,
    pub outage: Option<Outage>,
    /// Its `Comment` and its `Extra`, for a reader who does not know which the site uses.
    pub texts: [String; 2],
}
