//! Gathers what the doctor judges of Slurm's controller and accounting.

use itertools::Itertools;

use crate::cli::Node;
use crate::model::LiveConfig;
use crate::policy::doctor::accounting::{Accounting, SLURMDBD};
use crate::policy::doctor::controller::NodeRecord;
use crate::policy::doctor::power_saving;
use crate::slurm::{Slurm, SlurmError};

pub fn node_record(node: &Node) -> Result<NodeRecord, SlurmError> {
    let shown = node.slurm.run("scontrol", &["show", "node", &node.name])?;
    Ok(NodeRecord::parse(&shown))
}

pub fn accounting(node: &Node, live: &LiveConfig) -> Accounting {
    let Some(field) = node.config.jobs.comment.slurm_name() else {
        return Accounting::NotWanted;
    };
    if live.get("AccountingStorageType") != Some(SLURMDBD) {
        return Accounting::NotConfigured;
    }
    // sacctmgr goes straight to slurmdbd, which a firewall may allow only from the controller.
    match node
        .slurm
        .run("sacctmgr", &["--noheader", "list", "cluster"])
    {
        Ok(_) => Accounting::Reachable { field },
        Err(error) => Accounting::Unreachable(error.to_string()),
    }
}

/// After how many idle seconds Slurm switches the node off, if it ever does.
pub fn suspend_time(slurm: &Slurm, live: &LiveConfig, record: &NodeRecord) -> Option<u64> {
    live.get("SuspendProgram")?;
    let shown = (record.partitions.iter())
        .filter_map(|name| slurm.run("scontrol", &["show", "partition", name]).ok())
        .join("\n");
    power_saving::suspend_time(&shown, live.seconds("SuspendTime"))
}
