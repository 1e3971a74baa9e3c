//! The free texts in nodes' records: one node's to change it, and all of them to list the cluster.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::nodes::view;
use super::{Slurm, SlurmError};
use crate::model::{ListedNode, NodeField};

/// A site's text can have any printable character, and several lines.
const END_OF_CELL: char = '\x1f';
const END_OF_ROW: &str = "\x1f\x1e\n";

impl Slurm {
    /// `None` for a node that is in no partition, which `sinfo` does not list.
    pub fn node_text(&self, name: &str, field: NodeField) -> Result<Option<String>, SlurmError> {
        let table = self.sinfo(&["--nodes", name], &[&field.to_string()])?;
        let text = rows(&table)?.into_iter().next();
        Ok(text.map(|[text]| or_empty(text).to_owned()))
    }

    pub fn set_node_text(
        &self,
        name: &str,
        field: NodeField,
        text: &str,
    ) -> Result<(), SlurmError> {
        let (name, text) = (format!("nodename={name}"), format!("{field}={text}"));
        self.run("scontrol", &["update", &name, &text]).map(drop)
    }

    /// Every node that the caller may see, or only the one named, in one call.
    pub fn listed_nodes(&self, only: Option<&str>) -> Result<Vec<ListedNode>, SlurmError> {
        const COLUMNS: [&str; 7] = [
            "NodeList",
            "PartitionName",
            "StateComplete",
            "TimeStamp",
            "Reason",
            "Comment",
            "Extra",
        ];
        let only = only.map(|name| format!("--nodes={name}"));
        let table = self.sinfo(only.as_deref().as_slice(), &COLUMNS)?;
        let mut nodes: BTreeMap<&str, ListedNode> = BTreeMap::new();
        // A node has a row for each of its partitions.
        for [name, partition, state, since, reason, comment, extra] in rows(&table)? {
            let node = nodes.entry(name).or_insert_with(|| ListedNode {
                name: name.to_owned(),
                partitions: Vec::new(),
                outage: view(state, reason, since).outage,
                texts: [comment, extra].map(|text| or_empty(text).to_owned()),
            });
            node.partitions.push(partition.to_owned());
        }
        Ok(nodes.into_values().collect())
    }

    fn sinfo(&self, filter: &[&str], columns: &[&str]) -> Result<String, SlurmError> {
        let columns = columns.iter().map(|name| format!("{name}:{END_OF_CELL}"));
        let format = format!("--Format={}\x1e", columns.format(","));
        let arguments = [&["--all", "--noheader", "--Node", &format], filter].concat();
        self.run("sinfo", &arguments)
    }
}

fn rows<const N: usize>(table: &str) -> Result<Vec<[&str; N]>, SlurmError> {
    let cells = |row| str::splitn(row, N, END_OF_CELL).collect_array();
    // Anything else must not pass for a site's text, which would then be written back.
    let is_whole = table.is_empty() || table.ends_with(END_OF_ROW);
    let rows: Option<_> = table.split_terminator(END_OF_ROW).map(cells).collect();
    rows.filter(|_| is_whole)
        .ok_or(SlurmError::Unreadable("sinfo"))
}

fn or_empty(text: &str) -> &str {
    if text == "(null)" { "" } else { text }
}
