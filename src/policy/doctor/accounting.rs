//! Whether an epilog on this node can write a verdict into accounting.

use std::path::Path;

use super::test::{Fix, Test, Topic};

pub const SLURMDBD: &str = "accounting_storage/slurmdbd";

pub enum Accounting {
    NotWanted,
    NotConfigured,
    Unreachable(String),
    Reachable { field: &'static str },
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
