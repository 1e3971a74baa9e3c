//! Whether Slurm's power saving would switch this node off while it is drained.
//!
//! A drained node is idle. Once it is off, no health check repairs or resumes it.

use itertools::Itertools;

use super::controller::NodeRecord;
use super::test::{Fix, Test, Topic};
use crate::model::{Hostlist, LiveConfig, SlurmRelease};

const HAS_EXCLUDED_STATES: SlurmRelease = (23, 2);

/// The longest time that any of the node's partitions sets outranks the cluster's.
pub fn suspend_time(partitions: &str, global: Option<u64>) -> Option<u64> {
    let words = partitions.split_whitespace();
    let times = words.filter_map(|word| word.strip_prefix("SuspendTime="));
    // Any other word than "GLOBAL" is "INFINITE".
    let times: Vec<u64> = times
        .filter(|time| *time != "GLOBAL")
        .map(|time| time.parse().ok())
        .collect::<Option<_>>()?;
    times.into_iter().max().or(global)
}

pub fn judge(seconds: u64, live: &LiveConfig, record: &NodeRecord, node: &str) -> Test {
    let has = |key, wanted: &str| {
        let mut values = live.flags(key).into_iter();
        values.any(|value| value.eq_ignore_ascii_case(wanted))
    };
    // A set with a count, such as `gpu[1-8]:2`, is not sure to spare this node, and does not match it.
    let mut spared_nodes = (live.all("SuspendExcNodes")).flat_map(str::parse::<Hostlist>);
    let is_spared = has("SuspendExcStates", "DRAIN")
        || spared_nodes.any(|nodes| nodes.contains(node))
        || (record.partitions.iter()).any(|name| has("SuspendExcParts", name));
    if is_spared {
        return Test::ok(Topic::PowerSaving, "it leaves this node on while drained");
    }

    let (key, addition) = match live.release() {
        Some(release) if release < HAS_EXCLUDED_STATES => ("SuspendExcNodes", node),
        _ => ("SuspendExcStates", "DRAIN"),
    };
    let values = live.all(key).chain([addition]).join(",");
    Test::warn(
        Topic::PowerSaving,
        format!(
            "Slurm switches a drained node off after {seconds} s, even during a repair, \
             and then nothing resumes it"
        ),
        Fix::in_slurm_conf(format!("{key}={values}")),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_outrank_the_cluster_and_the_longest_time_wins() {
        for (partitions, global, expected) in [
            ("SuspendTimeout=30 SuspendTime=GLOBAL", Some(600), Some(600)),
            ("SuspendTime=GLOBAL", None, None),
            ("SuspendTime=60\nSuspendTime=90", None, Some(90)),
            ("SuspendTime=60\nSuspendTime=INFINITE", Some(600), None),
        ] {
            assert_eq!(suspend_time(partitions, global), expected, "{partitions}");
        }
    }
}
