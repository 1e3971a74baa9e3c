//! Whether an epilog on this node can write a verdict into accounting.

use std::path::Path;

use super::test::{Fix, Test, Topic};
use crate::cli::Node;
use crate::slurm::{LiveConfig, SlurmError};

const SLURMDBD: &str = "accounting_storage/slurmdbd";

pub enum Accounting {
    NotWanted,
    NotConfigured,
    Unreachable(SlurmError),
    Reachable { field: &'static str },
}

pub fn observe(node: &Node, live: &LiveConfig) -> Accounting {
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
        Err(error) => Accounting::Unreachable(error),
    }
}

pub fn judge(accounting: &Accounting, config: &Path) -> Test {
    let topic = Topic::Accounting;
    match accounting {
        Accounting::NotWanted => Test::skip(topic, r#"jobs.comment is "off""#),
        Accounting::NotConfigured => Test::warn(
            topic,
            "Slurm has no slurmdbd, so only this node will know which jobs hardware killed",
            Fix::in_slurm_conf(format!("AccountingStorageType={SLURMDBD}")),
        ),
        Accounting::Unreachable(error) => Test::fail(
            topic,
            format!("{error}; open the way from this node to slurmdbd, or do without"),
            Fix::in_section(config, "jobs", r#"comment = "off""#),
        ),
        Accounting::Reachable { field } => {
            Test::ok(topic, format!("slurmdbd answers; verdicts go to {field}"))
        }
    }
}
