//! The cluster-wide limits that keep one bad guess, or one bad driver update, from emptying the cluster.

use jiff::{SignedDuration, Timestamp};

use super::reason::{INFERRED, PREFIX};
use crate::model::config::Budget;
use crate::model::{ClusterNode, Outage};

const WINDOW: SignedDuration = SignedDuration::from_hours(1);

/// Whether the last hour's inferred drains have used up the budget.
pub fn is_spent(cluster: &[ClusterNode], budget: Budget, now: Timestamp) -> bool {
    let is_recent = |outage: &&Outage| {
        outage
            .since
            .is_none_or(|since| now.duration_since(since) <= WINDOW)
    };
    let inferred = our_drains(cluster).filter(|outage| outage.reason.contains(INFERRED));
    inferred.filter(is_recent).count() >= limit(cluster, budget)
}

/// With this many nodes out, the cause is probably common, and resetting GPUs would only erase evidence.
pub fn too_many_out(cluster: &[ClusterNode], budget: Budget) -> bool {
    // The count includes the node that asks, and one node alone has no common cause.
    our_drains(cluster).count() > limit(cluster, budget).max(1)
}

fn our_drains(cluster: &[ClusterNode]) -> impl Iterator<Item = &Outage> {
    let outages = cluster.iter().filter_map(|node| node.outage.as_ref());
    outages.filter(|outage| outage.reason.starts_with(PREFIX))
}

fn limit(cluster: &[ClusterNode], budget: Budget) -> usize {
    match cluster.iter().filter(|node| node.has_gpus).count() {
        0 => budget.nodes(cluster.len()),
        gpu_nodes => budget.nodes(gpu_nodes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drained(reason: &str, minutes_ago: i64) -> ClusterNode {
        let since = Timestamp::UNIX_EPOCH
            .checked_sub(SignedDuration::from_mins(minutes_ago))
            .ok();
        ClusterNode {
            has_gpus: true,
            outage: Some(Outage {
                reason: reason.into(),
                since,
            }),
        }
    }

    #[test]
    fn only_our_recent_inferred_drains_spend_the_budget() {
        let guess = "gpuvet: driver hangs, needs reboot, inferred";
        let cluster = [
            drained(guess, 5),
            drained(guess, 61),
            drained("gpuvet: Xid 79", 5),
            drained("fan, inferred", 5),
        ];
        assert!(is_spent(&cluster, Budget::Nodes(1), Timestamp::UNIX_EPOCH));
        assert!(!is_spent(&cluster, Budget::Nodes(2), Timestamp::UNIX_EPOCH));
        assert!(too_many_out(&cluster, Budget::Nodes(2)));
        assert!(!too_many_out(&cluster, Budget::Nodes(3)));
        assert!(!too_many_out(&cluster[..1], Budget::Nodes(0)));
    }

    #[test]
    fn a_share_counts_gpu_nodes_alone_and_is_never_below_two() {
        let node = |has_gpus| ClusterNode {
            has_gpus,
            outage: None,
        };
        for (with_gpus, without, nodes) in [(50, 950, 5), (3, 950, 2), (0, 40, 4)] {
            let cluster = [vec![node(true); with_gpus], vec![node(false); without]].concat();
            assert_eq!(limit(&cluster, Budget::default()), nodes);
        }
    }
}
