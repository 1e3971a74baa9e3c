//! `gpuvet fabric`: each GPU's place in the fabric, and the nodes outside a rack's domain.

use std::fmt;

use anstyle::Style;
use itertools::Itertools;
use serde::Serialize;

use super::layout;
use crate::model::{counted, fold_hostnames, printable};
use crate::reports::style::{BAD, GOOD, WARNING};
use crate::reports::table::{NONE, NOT_READ, Table, or};
use crate::reports::views::NodeReport;
use crate::reports::views::fabric::{self, Domain, JoinState, Member, Rack};

type Node = NodeReport<Member>;

#[derive(Serialize)]
pub struct Fabric {
    #[serde(flatten)]
    pub rack: Rack,
    #[serde(skip)]
    pub verbose: bool,
}

impl fmt::Display for Fabric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let nodes = &self.rack.nodes;
        if self.verbose || nodes.len() == 1 {
            layout::write_each(f, nodes, |f, node| self.write_node(f, node))?;
        } else {
            write!(f, "{}", self.node_table())?;
        }
        if !self.rack.domains.is_empty() {
            write!(f, "\n{}", self.domain_table())?;
        }
        if nodes.len() > 1 {
            self.write_outsiders(f)?;
        }
        layout::write_notes(f, nodes)
    }
}

impl Fabric {
    fn write_node(&self, f: &mut fmt::Formatter, node: &Node) -> fmt::Result {
        if let Some(why) = layout::why_empty(node) {
            return layout::write_headline(f, &node.node, &why);
        }
        let chassis = fabric::chassis(node);
        let chassis = or(chassis.map(|serial| format!(", chassis {serial}")), "");
        layout::write_headline(f, &node.node, &(joined(node) + &chassis))?;

        let mut table = Table::new([
            "GPU", "State", "Health", "Domain", "Clique", "IB GUID", "Slot", "Tray", "Host",
            "Module",
        ]);
        for gpu in &node.gpus {
            let cells = [
                gpu.gpu.to_string(),
                gpu.state.to_string(),
                health(gpu),
                self.domain_of(gpu),
                or(gpu.clique, NONE),
                or(gpu.ib_guid.as_ref(), NONE),
                or(gpu.slot, NONE),
                or(gpu.tray, NONE),
                or(gpu.host, NONE),
                or(gpu.module, NONE),
                or(gpu.detail.as_ref(), ""),
            ];
            table.row(layout::style(node.severity_of(&gpu.gpu)), cells);
        }
        write!(f, "\n{}", table.without_blank_columns())
    }

    fn node_table(&self) -> Table {
        let mut table = Table::new(["Node", "Slot", "Tray", "Domain", "Clique", "Health", "GPUs"]);
        for node in &self.rack.nodes {
            let all = |cell: &dyn Fn(&Member) -> String| {
                let values = node.gpus.iter().map(cell).filter(|value| value != NONE);
                let values = values.unique().join(",");
                or((!values.is_empty()).then_some(values), NONE)
            };

            let style = match node.severity() {
                None if self.is_outside(&node.node) || node.not_read.is_some() => WARNING,
                severity => layout::style(severity),
            };
            let cells = [
                node.node.clone(),
                all(&|gpu| or(gpu.slot, NONE)),
                all(&|gpu| or(gpu.tray, NONE)),
                all(&|gpu| self.domain_of(gpu)),
                all(&|gpu| or(gpu.clique, NONE)),
                all(&health),
                layout::why_empty(node).unwrap_or_else(|| joined(node)),
            ];
            table.row(style, cells);
        }
        table.without_blank_columns()
    }

    /// A cluster's UUID is too long for every row, so rows give its number in the table of domains.
    fn domain_of(&self, gpu: &Member) -> String {
        let is_its = |domain: &Domain| gpu.domain() == Some(domain.id());
        match self.rack.domains.iter().position(is_its) {
            Some(place) => (place + 1).to_string(),
            None if gpu.state == JoinState::Joined => "local".into(),
            None => NONE.into(),
        }
    }

    fn domain_table(&self) -> Table {
        let mut table = Table::new(["Domain", "Cluster UUID", "Clique", "GPUs", "Nodes"]);
        for (domain, number) in self.rack.domains.iter().zip(1..) {
            let cells: [&dyn fmt::Display; 5] = [
                &number,
                &domain.cluster_uuid,
                &domain.clique,
                &domain.gpus,
                &fold_hostnames(domain.nodes.iter().map(String::as_str)),
            ];
            table.row(Style::new(), cells);
        }
        table
    }

    fn write_outsiders(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Rack {
            domains, outside, ..
        } = &self.rack;
        let is_split = |domain: &Domain| {
            !domain.common && !domain.nodes.iter().all(|node| self.is_outside(node))
        };
        if domains.is_empty() {
            return writeln!(f, "\nNo GPU reports a fabric that reaches beyond its node.");
        }
        if domains.iter().any(is_split) {
            writeln!(
                f,
                "\n{WARNING}There is no common domain{WARNING:#} where a rack's largest are of one size."
            )?;
        } else if outside.is_empty() {
            writeln!(
                f,
                "\n{GOOD}Every GPU is in its rack's common domain.{GOOD:#}"
            )?;
        }
        if outside.is_empty() {
            return Ok(());
        }
        let names = printable(&fold_hostnames(outside.iter().map(|out| out.node.as_str())));
        writeln!(f, "\n{BAD}Outside the common domain:{BAD:#} {names}")?;
        let mut table = Table::without_header();
        for outsider in outside {
            table.row(Style::new(), [&outsider.node, &outsider.why]);
        }
        write!(f, "{table}")
    }

    fn is_outside(&self, node: &str) -> bool {
        self.rack.outside.iter().any(|out| out.node == node)
    }
}

fn joined(node: &Node) -> String {
    let count = |state| node.gpus.iter().filter(|gpu| gpu.state == state).count();
    let all = counted(node.gpus.len(), "GPU");
    if count(JoinState::Unsupported) == node.gpus.len() {
        return format!("{all}, no fabric reported");
    }
    format!("{} of {all} joined", count(JoinState::Joined))
}

fn health(gpu: &Member) -> String {
    match gpu.state {
        JoinState::Joined => or(gpu.health, "not reported"),
        JoinState::Unreadable => NOT_READ.into(),
        _ => NONE.into(),
    }
}
