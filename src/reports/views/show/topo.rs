//! `gpuvet topo`: the matrix of paths between GPUs.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::layout;
use crate::model::counted;
use crate::reports::style::FAINT;
use crate::reports::table::{NOT_READ, Table, or};
use crate::reports::views::NodeReport;
use crate::reports::views::topo::{GpuPlace, Path};

type Node = NodeReport<GpuPlace>;

#[derive(Serialize)]
pub struct Topology {
    pub nodes: Vec<Node>,
    #[serde(skip)]
    pub verbose: bool,
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        layout::write_each(f, &self.layouts(), |f, nodes| write_matrix(f, nodes))?;
        self.write_legend(f)?;
        layout::write_notes(f, &self.nodes)
    }
}

impl Topology {
    /// Nodes that are wired alike share one matrix, and the commonest comes first.
    fn layouts(&self) -> Vec<Vec<&Node>> {
        let mut layouts = layout::alike(&self.nodes, |node| {
            let matrix = node.gpus.iter().map(row).collect_vec();
            (self.verbose.then_some(&node.node), &node.not_read, matrix)
        });
        layouts.sort_by_key(|nodes| std::cmp::Reverse(nodes.len()));
        layouts
    }

    fn write_legend(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let gpus = self.nodes.iter().flat_map(|node| &node.gpus);
        let paths = gpus.flat_map(|gpu| &gpu.paths);
        let used = paths.filter(|path| **path != Path::Itself);
        let used = used.unique_by(|path| path.meaning()).collect_vec();
        let mut legend = Table::without_header();
        for path in &used {
            let symbol = match path {
                Path::Nvlink(Some(_)) => "NV#".to_owned(),
                _ => path.to_string(),
            };
            legend.row(FAINT, [&symbol, path.meaning()]);
        }
        if used.is_empty() {
            return Ok(());
        }
        write!(f, "\n{legend}")
    }
}

fn row(gpu: &GpuPlace) -> Vec<String> {
    let mut cells = vec![gpu.gpu.to_string()];
    cells.extend(gpu.paths.iter().map(Path::to_string));
    cells.extend([or(gpu.cpus.as_ref(), NOT_READ), or(gpu.numa_node, NOT_READ)]);
    cells
}

fn write_matrix(f: &mut fmt::Formatter, nodes: &[&Node]) -> fmt::Result {
    let names = layout::hostlist(nodes);
    let node = nodes[0];
    if let Some(why) = layout::why_empty(node) {
        return layout::write_headline(f, &names, &why);
    }
    let each = if nodes.len() > 1 { " each" } else { "" };
    layout::write_headline(f, &names, &(counted(node.gpus.len(), "GPU") + each))?;

    let mut header = vec![String::new()];
    header.extend(node.gpus.iter().map(|gpu| gpu.gpu.to_string()));
    header.extend(["CPUs".into(), "NUMA".into()]);
    let mut table = Table::new(header);
    for gpu in &node.gpus {
        table.row(layout::style(node.severity_of(&gpu.gpu)), row(gpu));
    }
    write!(f, "\n{table}")
}
