//! `gpuvet links`: every NVLink, and each GPU's bandwidth.

use std::fmt;

use anstyle::Style;
use itertools::Itertools;
use serde::Serialize;

use super::layout;
use crate::model::LinkState;
use crate::reports::style::{BAD, FAINT, WARNING};
use crate::reports::table::{NONE, NOT_READ, Table, or};
use crate::reports::views::NodeReport;
use crate::reports::views::links::{
    Errors, GpuLinks, Link, LinkStatus, MegabytesPerSecond, RemoteKind,
};

type Node = NodeReport<GpuLinks>;

#[derive(Serialize)]
pub struct Links {
    pub nodes: Vec<Node>,
    #[serde(skip)]
    pub verbose: bool,
}

impl fmt::Display for Links {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let nodes = &self.nodes;
        if self.verbose || nodes.len() == 1 {
            layout::write_each(f, nodes, |f, node| self.write_node(f, node))?;
        } else {
            write!(f, "{}", node_table(nodes))?;
            self.write_links(f, nodes, LinkStatus::needs_a_look)?;
        }
        let mut gpus = nodes.iter().flat_map(|node| &node.gpus);
        if gpus.any(|gpu| gpu.links_up > Some(0)) {
            writeln!(
                f,
                "\n{FAINT}GB/s are in each direction. Errors count from when the driver loaded.{FAINT:#}"
            )?;
        }
        layout::write_notes(f, nodes)
    }
}

impl Links {
    fn write_node(&self, f: &mut fmt::Formatter, node: &Node) -> fmt::Result {
        layout::write_headline(f, &node.node, &models(node))?;
        if !node.gpus.is_empty() {
            write!(f, "\n{}", gpu_table(node))?;
        }
        self.write_links(f, std::slice::from_ref(node), |_| true)
    }

    /// One row for each set of a GPU's links that read alike, so that an odd one stands out.
    fn write_links(
        &self,
        f: &mut fmt::Formatter,
        nodes: &[Node],
        is_wanted: fn(&LinkStatus) -> bool,
    ) -> fmt::Result {
        let mut rows = Vec::new();
        for node in nodes {
            for gpu in &node.gpus {
                let name = match nodes {
                    [_] => gpu.gpu.to_string(),
                    _ => format!("{} {}", node.node, gpu.gpu),
                };
                let links = gpu.links.iter().filter(|link| is_wanted(&link.status));
                let sets = layout::alike(links, |link| {
                    (
                        self.verbose.then_some(link.link),
                        on_any_switch(&link.status),
                    )
                });
                rows.extend(sets.into_iter().map(|links| (name.clone(), links)));
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        write!(f, "\n{}", link_table(&rows))
    }
}

/// Which switch a link leads to does not make it odd.
fn on_any_switch(link: &LinkStatus) -> LinkStatus {
    let mut link = link.clone();
    if let Some(end) = link
        .far_end
        .as_mut()
        .filter(|end| end.kind == RemoteKind::Switch)
    {
        end.pci = None;
    }
    link
}

fn models(node: &Node) -> String {
    let names = node.gpus.iter().map(|gpu| gpu.name.as_deref());
    let names = names.map(|name| name.unwrap_or("unknown GPU"));
    layout::why_empty(node).unwrap_or_else(|| layout::tally(names))
}

const TOTALS: [&str; 4] = ["Links up", "GB/s", "Expected", "Errors"];

/// The cells under [`TOTALS`]. A sum with an unknown part is unknown.
fn totals(gpus: &[GpuLinks]) -> [String; 4] {
    let sum = |part: fn(&GpuLinks) -> Option<u64>| {
        let mut parts = gpus.iter().map(part);
        parts.try_fold(0u64, |sum, part| sum.checked_add(part?))
    };
    let up = sum(|gpu| Some(gpu.links_up? as u64));
    let expected = gpus.iter().filter_map(|gpu| gpu.links_expected);
    let expected = expected.reduce(usize::saturating_add);
    if gpus.is_empty() || (up == Some(0) && expected.is_none()) {
        let up = if gpus.is_empty() { NONE } else { "0" };
        return [up, NONE, NONE, NONE].map(String::from);
    }

    let rate = sum(|gpu| gpu.megabytes_per_second.or(is_unused(gpu).then_some(0)));
    let rated = sum(|gpu| {
        let rated = gpu.expected_megabytes_per_second;
        rated.or(is_unused(gpu).then_some(0))
    });
    let links = gpus.iter().flat_map(|gpu| &gpu.links);
    let errors = links.filter_map(|link| link.status.errors.total());
    [
        or(up, NOT_READ) + &or(expected.map(|count| format!(" of {count}")), ""),
        or(rate.map(gigabytes), NOT_READ),
        or(rated.map(gigabytes), NOT_READ),
        or(errors.reduce(u64::saturating_add), NOT_READ),
    ]
}

fn is_unused(gpu: &GpuLinks) -> bool {
    gpu.links_up == Some(0) && gpu.links_expected.is_none()
}

fn gigabytes(speed: MegabytesPerSecond) -> String {
    format!("{:.1}", speed as f64 / 1000.0)
}

/// Nodes that read alike share a row, whose figures are those of each.
fn node_table(nodes: &[Node]) -> Table {
    let style = |node: &Node| match node.not_read {
        Some(_) => WARNING,
        None => layout::style(node.severity()),
    };
    let cells = |node: &Node| [&totals(&node.gpus)[..], &[models(node)]].concat();
    let mut table = Table::new([&["Nodes"][..], &TOTALS, &["GPUs"]].concat());
    for set in layout::alike(nodes, |node| (style(node), cells(node))) {
        table.row(
            style(set[0]),
            [vec![layout::hostlist(&set)], cells(set[0])].concat(),
        );
    }
    table
}

fn gpu_table(node: &Node) -> Table {
    let mut table = Table::new([&["GPU", "PCI"][..], &TOTALS].concat());
    for gpu in &node.gpus {
        let names = [gpu.gpu.to_string(), or(gpu.gpu.pci, NOT_READ)];
        let cells = names.into_iter().chain(totals(std::slice::from_ref(gpu)));
        let style = layout::style(node.severity_of(&gpu.gpu));
        table.row(style, cells.chain([remarks(gpu)]));
    }
    table
}

fn remarks(gpu: &GpuLinks) -> String {
    let slow = gpu.links.iter().filter(|link| link.status.slow).count();
    let c2c_up = gpu.c2c.values().filter(|up| **up).count();
    let remarks = [
        gpu.not_read.clone(),
        gpu.switched_off.map(String::from),
        (gpu.not_read.is_none() && gpu.links.is_empty()).then(|| "no NVLink reported".into()),
        (slow > 0).then(|| format!("{slow} slow")),
        (!gpu.c2c.is_empty()).then(|| format!("C2C {c2c_up} of {} up", gpu.c2c.len())),
    ];
    remarks.into_iter().flatten().join("; ")
}

type ErrorColumn = (&'static str, fn(&Errors) -> Option<String>);

const ERROR_COLUMNS: [ErrorColumn; 5] = [
    ("Replay", |errors| Some(errors.replays?.to_string())),
    ("CRC", |errors| Some(errors.crc_errors?.to_string())),
    ("Recovery", |errors| Some(errors.recoveries?.to_string())),
    ("Failed", |errors| {
        Some(errors.failed_recoveries?.to_string())
    }),
    ("BER", |errors| match errors.bit_error_rate? {
        0.0 => Some("0".into()),
        rate => Some(format!("{rate:.1e}")),
    }),
];

fn link_table(rows: &[(String, Vec<&Link>)]) -> Table {
    // Each generation has its own counters.
    let is_reported = |(_, read): &&ErrorColumn| {
        let mut errors = rows.iter().map(|(_, links)| &links[0].status.errors);
        errors.any(|errors| read(errors).is_some())
    };
    let counters = ERROR_COLUMNS.iter().filter(is_reported).collect_vec();
    let header = ["GPU", "Links", "State", "Gen", "GB/s", "Far end"].into_iter();
    let mut table = Table::new(header.chain(counters.iter().map(|(title, _)| *title)));
    for (name, links) in rows {
        let link = &links[0].status;
        let (state, style) = state(link);
        let absent = match link.state {
            LinkState::Down => NONE,
            _ => NOT_READ,
        };
        let cells = [
            name.clone(),
            layout::ranges(&links.iter().map(|link| link.link).collect_vec()),
            state.to_owned(),
            or(link.generation, absent),
            or(link.megabytes_per_second.map(gigabytes), absent),
            or(far_ends(links), absent),
        ];
        let counts = counters.iter().map(|(_, read)| read(&link.errors));
        let counts = counts.map(|count| or(count, absent));
        table.row(style, cells.into_iter().chain(counts));
    }
    table
}

fn state(link: &LinkStatus) -> (&'static str, Style) {
    match link.state {
        LinkState::Down if link.failed => ("DOWN", BAD),
        LinkState::Down => ("inactive", FAINT),
        LinkState::Unreadable => ("unreadable", WARNING),
        LinkState::Asleep => ("asleep", Style::new()),
        LinkState::Up if link.slow => ("SLOW", WARNING),
        LinkState::Up => ("up", Style::new()),
    }
}

fn far_ends(links: &[&Link]) -> Option<String> {
    let ends = links.iter().filter_map(|link| link.status.far_end.as_ref());
    let ends = ends.unique_by(|end| end.pci).collect_vec();
    let end = ends.first()?;
    let name = match (end.kind, end.index, end.pci) {
        _ if ends.len() > 1 => format!("{} switches", ends.len()),
        (RemoteKind::Gpu, Some(index), _) => format!("GPU{index}"),
        (RemoteKind::Gpu, None, Some(pci)) => format!("GPU {pci}"),
        (RemoteKind::Gpu, None, None) => "a GPU".to_owned(),
        (RemoteKind::Switch, _, Some(pci)) => format!("switch {pci}"),
        (RemoteKind::Switch, _, None) => "a switch".to_owned(),
    };
    Some(if end.remembered {
        format!("was {name}")
    } else {
        name
    })
}
