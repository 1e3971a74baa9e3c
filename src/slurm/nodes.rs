//! Questions and orders about nodes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{LiveConfig, Slurm, SlurmError, parse_time};
use crate::model::{ClusterNode, ControllerStart, NodeView, Outage, printable};

impl Slurm {
    /// From `scontrol`, because `sinfo` can go on showing a state that the node has left.
    pub fn node(&self, name: &str) -> Result<NodeView, SlurmError> {
        // Asked on both sides: one controller's answer must not be credited to its successor.
        let controller = self.controller_start()?;
        let node = self.run("scontrol", &["show", "node", name])?;
        if self.controller_start()? != controller {
            return self.node(name);
        }
        parse_node(&node, controller).ok_or(SlurmError::Unreadable("scontrol"))
    }

    fn controller_start(&self) -> Result<ControllerStart, SlurmError> {
        let live = LiveConfig::ask(self)?;
        let start = live
            .get("BOOT_TIME")
            .map(str::to_owned)
            .map(ControllerStart);
        start.ok_or(SlurmError::Unreadable("scontrol"))
    }

    /// Every node, by name.
    pub fn cluster(&self) -> Result<BTreeMap<String, ClusterNode>, SlurmError> {
        let rows = self.run(
            "sinfo",
            &["--all", "--noheader", "--Node", "--format=%N|%T|%G|%H|%E"],
        )?;
        Ok(rows.lines().filter_map(parse_row).collect())
    }

    pub fn drain(&self, name: &str, reason: &str) -> Result<(), SlurmError> {
        let arguments = [
            "update",
            &format!("nodename={name}"),
            "state=drain",
            &format!("reason={reason}"),
        ];
        self.run("scontrol", &arguments).map(drop)
    }

    pub fn resume(&self, name: &str) -> Result<(), SlurmError> {
        self.run(
            "scontrol",
            &["update", &format!("nodename={name}"), "state=resume"],
        )
        .map(drop)
    }

    /// Never `asap` or `nextstate`: with either, the node can come back into service unchecked.
    pub fn reboot(&self, name: &str) -> Result<(), SlurmError> {
        self.run("scontrol", &["reboot", name]).map(drop)
    }
}

fn parse_node(text: &str, controller: ControllerStart) -> Option<NodeView> {
    let field = |name| {
        text.lines()
            .find_map(|line| line.trim_start().strip_prefix(name))
    };
    let state = field("State=")?.split(' ').next()?;
    let has = |flag| state.split('+').any(|each| each.starts_with(flag));
    // A reason can outlive a resume, so only the flags say whether the node is out.
    let is_out = has("DRAIN") || has("DOWN") || has("FAIL");
    Some(NodeView {
        outage: is_out.then(|| parse_reason(field("Reason=").unwrap_or_default())),
        completing: has("COMPLETING"),
        rebooting: has("REBOOT_"),
        controller,
    })
}

/// `fan swap [root@1767225600]`
fn parse_reason(text: &str) -> Outage {
    let stamped = text
        .strip_suffix(']')
        .and_then(|text| text.rsplit_once(" ["));
    let (reason, stamp) = stamped.unwrap_or((text, ""));
    Outage {
        reason: printable(reason),
        since: stamp.rsplit('@').next().and_then(parse_time),
    }
}

fn parse_row(row: &str) -> Option<(String, ClusterNode)> {
    let [name, state, gres, since, reason] = row.splitn(5, '|').collect_array()?;
    let is_out = ["drain", "down", "fail", "reboot"]
        .iter()
        .any(|word| state.starts_with(word));
    let outage = is_out.then(|| Outage {
        reason: printable(reason),
        since: parse_time(since),
    });
    Some((
        name.to_owned(),
        ClusterNode {
            has_gpus: gres.contains("gpu"),
            outage,
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(state: &str, reason: &str) -> NodeView {
        let text = format!(
            "NodeName=n1 Arch=x86_64\n   State={state} ThreadsPerCore=1\n   \
             Reason={reason}\n   Comment=State=DOWN\n"
        );
        parse_node(&text, ControllerStart(String::new())).unwrap()
    }

    #[test]
    fn a_reason_that_outlived_a_resume_is_no_outage() {
        assert_eq!(view("IDLE", "gpuvet: Xid 79 [root@60]").outage, None);
    }

    #[test]
    fn a_reason_keeps_its_own_brackets_and_loses_slurms() {
        let view = view(
            "DOWN*+DRAIN+REBOOT_ISSUED",
            "see [7] : reboot issued [root@60]",
        );
        assert!(view.rebooting);
        assert_eq!(
            view.outage,
            Some(Outage {
                reason: "see [7] : reboot issued".into(),
                since: parse_time("60")
            })
        );
    }
}
