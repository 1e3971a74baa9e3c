//! Questions and orders about nodes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Slurm, SlurmError, parse_time};
use crate::model::{ClusterNode, ControllerStart, LiveConfig, NodeView, Outage, printable};

impl Slurm {
    /// `scontrol show node` makes the controller send every node, so it serves only for one that is in no
    /// partition, which `sinfo` does not list.
    pub fn node(&self, name: &str) -> Result<NodeView, SlurmError> {
        const COLUMNS: &str = "--Format=StateComplete:|,TimeStamp:|,Reason:";
        let row = self.run(
            "sinfo",
            &["--all", "--noheader", "--Node", "--nodes", name, COLUMNS],
        )?;
        if let Some([state, since, reason]) = row
            .lines()
            .next()
            .and_then(|row| row.splitn(3, '|').collect_array())
        {
            return Ok(view(state, reason, since));
        }
        parse_node(&self.run("scontrol", &["show", "node", name])?)
            .ok_or(SlurmError::Unreadable("scontrol"))
    }

    /// Where the controller reaches the node's slurmd: a host name or an address.
    pub fn address(&self, name: &str) -> Result<String, SlurmError> {
        let text = self.run("scontrol", &["show", "node", name])?;
        let mut words = text.split_whitespace();
        let address = words.find_map(|word| word.strip_prefix("NodeAddr="));
        address
            .map(str::to_owned)
            .ok_or(SlurmError::Unreadable("scontrol"))
    }

    pub fn controller_start(&self) -> Result<ControllerStart, SlurmError> {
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

/// A reason can outlive a resume, so only the flags say whether the node is out.
pub(super) fn view(state: &str, reason: &str, since: &str) -> NodeView {
    let state = state.to_ascii_uppercase();
    let has = |flag| state.split('+').any(|each| each.starts_with(flag));
    NodeView {
        outage: (has("DRAIN") || has("DOWN") || has("FAIL")).then(|| Outage {
            reason: printable(reason),
            since: parse_time(since),
        }),
        completing: has("COMPLETING"),
        rebooting: has("REBOOT_"),
    }
}

fn parse_node(text: &str) -> Option<NodeView> {
    let field = |name| {
        text.lines()
            .find_map(|line| line.trim_start().strip_prefix(name))
    };
    // `fan swap [root@1767225600]`
    let signed = field("Reason=").unwrap_or_default();
    let stamped = signed
        .strip_suffix(']')
        .and_then(|text| text.rsplit_once(" ["));
    let (reason, stamp) = stamped.unwrap_or((signed, ""));
    Some(view(
        field("State=")?.split(' ').next()?,
        reason,
        stamp.rsplit('@').next()?,
    ))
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
        parse_node(&text).unwrap()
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
