//! What slurmctld says of itself and of this node.

use std::fmt::Display;
use std::path::Path;

use super::test::{Fix, Test, Topic};
use crate::model::LiveConfig;

#[derive(Debug, Default, PartialEq)]
pub struct NodeRecord {
    /// Its `gpu` GRES, of all types together.
    pub gpus: usize,
    pub partitions: Vec<String>,
}

impl NodeRecord {
    /// From `scontrol show node`.
    pub fn parse(shown: &str) -> Self {
        let list = |key| {
            let mut lines = shown.lines().map(str::trim);
            let value = lines.find_map(|line| line.strip_prefix(key));
            value.into_iter().flat_map(|list| list.split(','))
        };
        // `gpu:8`, `gpu:h100:8` or `gpu:h100:8(S:0-1)`.
        let count = |gres: &str| -> Option<usize> {
            let without_sockets = gres.strip_prefix("gpu:")?.split('(').next()?;
            without_sockets.rsplit(':').next()?.parse().ok()
        };
        Self {
            gpus: list("Gres=").filter_map(count).sum(),
            partitions: list("Partitions=").map(str::to_owned).collect(),
        }
    }
}

pub fn judge_silence(error: impl Display, is_installed: bool, config: &Path) -> Test {
    let fix = match is_installed {
        false => Fix::in_section(config, "paths", r#"slurm-bin-dir = "/DIR/bin""#),
        true => Fix::run("scontrol ping"),
    };
    Test::fail(Topic::Slurm, error, fix)
}

pub fn judge(
    live: &LiveConfig,
    record: &Result<NodeRecord, impl Display>,
    node: &str,
    has_gpus: bool,
) -> Test {
    let version = live.get("SLURM_VERSION").unwrap_or("of unknown version");
    match record {
        Ok(_) => Test::ok(Topic::Slurm, format!("Slurm {version} knows {node}")),
        Err(error) if has_gpus => Test::fail(
            Topic::Slurm,
            error,
            Fix::run(r#"gpuvet doctor --node "$(scontrol show aliases)""#),
        ),
        Err(_) => Test::ok(
            Topic::Slurm,
            format!("Slurm {version} answers, and runs no jobs here"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_of_every_type_are_counted_and_nothing_else() {
        let shown = "NodeName=n1\n   Gres=gpu:a100:2(S:0,2),gpu:1g.5gb:7(S:1),shard:64,gpumem:80\n   \
                     Partitions=main,debug \n";
        let record = NodeRecord::parse(shown);
        assert_eq!(record.gpus, 9);
        assert_eq!(record.partitions, ["main", "debug"]);
    }
}
