//! How one GPU reaches another, in the notation of `nvidia-smi topo -m`.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::model::{FarEnd, Gpu, Peer, Reading};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Path {
    Itself,
    /// This many links, if they can be counted.
    Nvlink(Option<usize>),
    OneBridge,
    SeveralBridges,
    HostBridge,
    NumaNode,
    System,
    Unknown,
}

pub fn path(from: &Gpu, to: &Gpu) -> Path {
    if from.id == to.id {
        return Path::Itself;
    }
    let is_it = |peer: &&Peer| Some(peer.index) == to.id.index;
    let peer = from.peers.iter().find(is_it);
    let status = peer.and_then(|peer| peer.nvlink_status.value());
    let has_peer_access = status.map(|status| *status == 0);

    // A path is as wide as its narrower end.
    let direct = direct_links(from, to).min(direct_links(to, from));
    let links = direct + switch_links(from).min(switch_links(to));
    let is_countable = is_mapped(from) && is_mapped(to);
    match has_peer_access {
        Some(false) => over_pcie(peer),
        Some(true) => Path::Nvlink(Some(links).filter(|links| *links > 0 && is_countable)),
        None if links > 0 => Path::Nvlink(is_countable.then_some(links)),
        None if is_countable => over_pcie(peer),
        None => Path::Unknown,
    }
}

fn working_ends(gpu: &Gpu) -> impl Iterator<Item = FarEnd> {
    let end = |link| gpu.nvlink.far_ends.get(&link).copied();
    let ends = gpu.nvlink.working().map(end);
    ends.map(|end| end.unwrap_or(FarEnd::Unknown))
}

fn direct_links(from: &Gpu, to: &Gpu) -> usize {
    let leads_there = |end: &FarEnd| to.id.pci.is_some() && *end == FarEnd::Gpu(to.id.pci);
    working_ends(from).filter(leads_there).count()
}

/// In a virtual machine a link may not say where it leads, while the GPU still gives this total.
fn switch_links(gpu: &Gpu) -> usize {
    let seen = working_ends(gpu).filter(|end| matches!(end, FarEnd::Switch(_)));
    if has_only_switch_links(gpu) {
        gpu.nvlink.working().count()
    } else {
        seen.count()
    }
}

fn has_only_switch_links(gpu: &Gpu) -> bool {
    let working = gpu.nvlink.working().count() as u64;
    matches!(gpu.nvlink.links_to_switches, Reading::Value(count) if count >= working)
}

/// Whether it is known of every link if it works and where it leads.
fn is_mapped(gpu: &Gpu) -> bool {
    let is_known = |end| matches!(end, FarEnd::Switch(_) | FarEnd::Gpu(Some(_)));
    gpu.nvlink.unreadable().next().is_none()
        && (has_only_switch_links(gpu) || working_ends(gpu).all(is_known))
}

fn over_pcie(peer: Option<&Peer>) -> Path {
    match peer.and_then(|peer| peer.pcie_ancestor.value()) {
        // Level 0 is two GPUs on one card, behind its own bridge.
        Some(0 | 10) => Path::OneBridge,
        Some(20) => Path::SeveralBridges,
        Some(30) => Path::HostBridge,
        Some(40) => Path::NumaNode,
        Some(50) => Path::System,
        _ => Path::Unknown,
    }
}

impl Path {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Itself => "the GPU itself",
            Self::Nvlink(Some(_)) => "that many NVLinks, direct or through switches",
            Self::Nvlink(None) => "NVLink, but the links could not be counted",
            Self::OneBridge => "PCIe, across at most one bridge",
            Self::SeveralBridges => "PCIe, across several bridges but no host bridge",
            Self::HostBridge => "PCIe, across a host bridge",
            Self::NumaNode => "PCIe, between host bridges of one NUMA node",
            Self::System => "PCIe, and the interconnect between NUMA nodes",
            Self::Unknown => "could not be read",
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Nvlink(Some(links)) => return write!(f, "NV{links}"),
            Self::Nvlink(None) => "NV?",
            Self::Itself => "X",
            Self::OneBridge => "PIX",
            Self::SeveralBridges => "PXB",
            Self::HostBridge => "PHB",
            Self::NumaNode => "NODE",
            Self::System => "SYS",
            Self::Unknown => "?",
        })
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
