//! How many NVLinks a GPU should have up, and where they lead.
//!
//! NVML cannot tell a dead link from one that was never wired, so `nvlink` rests on this.

use itertools::Itertools;

use super::Node;
use super::boards::{FULL_BOARD, FixedBoard, fixed_board};
use crate::model::{BusOwner, Certainty, FarEnd, Gpu, LinkIndex, PciAddress, Reading};

pub const UNREADABLE: &str = "some links could not be read";
/// This many siblings must agree before their count is taken for the board's.
const QUORUM: usize = 3;

/// The site's word, else the board's design, else the most that this GPU or its siblings have shown.
pub fn expected_links(gpu: &Gpu, node: &Node) -> Option<(usize, Certainty)> {
    let stated = node.policy.expect.nvlinks.or_else(|| by_design(gpu, node));
    let remembered = node.known(gpu).map(|known| known.links.len());
    let shown = remembered.max(by_siblings(gpu, node));
    let certain = stated.map(|count| (count, Certainty::Certain));
    certain.or(shown.map(|count| (count, Certainty::Inferred)))
}

pub fn board(gpu: &Gpu) -> Option<FixedBoard> {
    fixed_board(gpu.board.device_id?)
}

/// A virtual machine with a part of a board has links down by design, so the table needs confirming.
fn by_design(gpu: &Gpu, node: &Node) -> Option<usize> {
    let board = board(gpu)?;
    let gpus = node.gpus();
    // Four GPUs with no link between them may be half of a board of eight, passed through.
    let is_wired = match board.needs_fabric {
        true => gpu.is_attached(),
        false => gpus.len() >= FULL_BOARD || gpus.iter().any(|gpu| links_up(gpu) > 0),
    };
    let is_whole = gpus.len() >= board.gpus && is_wired && !is_half_a_switch_board(board, node);
    let sibling_shows_it = siblings(gpu, node).any(|other| links_up(other) == board.links);
    (is_whole || sibling_shows_it).then_some(board.links)
}

/// Such a machine may have half of the switches too, and then has only the links that lead to those.
fn is_half_a_switch_board(board: FixedBoard, node: &Node) -> bool {
    !board.needs_fabric && has_switches(node) && node.gpus().len() <= FULL_BOARD / 2
}

/// From Blackwell on, the switches are not on the PCI bus.
pub fn has_switches(node: &Node) -> bool {
    node.hardware.host.nvswitches > 0 || node.gpus().iter().any(has_switch_links)
}

/// Behind switches, identical GPUs are wired alike. With bridges or direct links they need not be.
fn by_siblings(gpu: &Gpu, node: &Node) -> Option<usize> {
    let switched = siblings(gpu, node).filter(|other| has_switch_links(other));
    let counts = switched.map(links_up).counts();
    let agreed = counts.into_iter().filter(|(_, gpus)| *gpus >= QUORUM);
    agreed.map(|(links, _)| links).max()
}

fn siblings<'a>(gpu: &'a Gpu, node: &'a Node) -> impl Iterator<Item = &'a Gpu> {
    let model = gpu.board.device_id;
    node.others(gpu)
        .filter(move |other| model.is_some() && other.board.device_id == model)
}

pub fn links_up(gpu: &Gpu) -> usize {
    gpu.nvlink.working().count()
}

/// Whether any link is up, for the rules that apply only then. The error is why that cannot be told.
pub fn is_linked(gpu: &Gpu, node: &Node) -> Result<bool, String> {
    if links_up(gpu) > 0 {
        return Ok(true);
    }
    let has_some = board(gpu).is_some() || should_have_links(gpu, node);
    if (has_some && gpu.nvlink.states.is_empty()) || gpu.nvlink.unreadable().next().is_some() {
        return Err(UNREADABLE.into());
    }
    Ok(false)
}

fn should_have_links(gpu: &Gpu, node: &Node) -> bool {
    expected_links(gpu, node).is_some_and(|(count, _)| count > 0)
}

pub fn has_switch_links(gpu: &Gpu) -> bool {
    let mut ends = gpu.nvlink.far_ends.values();
    gpu.nvlink.links_to_switches.value() > Some(&0)
        || ends.any(|end| matches!(end, FarEnd::Switch(_)))
}

/// MIG takes all of a GPU's links down, so with none up and the mode unreadable it may be on.
pub fn may_have_mig(gpu: &Gpu) -> bool {
    gpu.has_mig() || (matches!(gpu.board.mig, Reading::Failed(_)) && links_up(gpu) == 0)
}

/// A link that has died no longer says where it led, so memory stands in.
pub fn far_end(gpu: &Gpu, link: LinkIndex, node: &Node) -> FarEnd {
    let remembered = node.known(gpu).and_then(|known| *known.links.get(&link)?);
    let ends = [gpu.nvlink.far_ends.get(&link).copied(), remembered];
    ends.into_iter()
        .flatten()
        .find(|end| *end != FarEnd::Unknown)
        .unwrap_or(FarEnd::Unknown)
}

/// A link reads down at both ends when the GPU at one of them has switched it off, or has failed.
pub fn leads_to_an_idle_neighbour(gpu: &Gpu, link: LinkIndex, node: &Node) -> bool {
    // Such a neighbour has a finding of its own, so the node is drained in its name.
    let is_cut_off = |other: &Gpu| links_up(gpu) > 0 && has_lost_every_link(other, node);
    let is_idle = |pci: PciAddress| {
        let probed = node.gpus().iter().find(|gpu| gpu.id.pci == Some(pci));
        probed.is_none_or(|other| may_have_mig(other) || other.is_lost() || is_cut_off(other))
    };
    let neighbours = neighbours(gpu, node);
    match far_end(gpu, link, node) {
        FarEnd::Switch(_) => false,
        FarEnd::Gpu(Some(pci)) if neighbours.contains(&pci) => is_idle(pci),
        // In a virtual machine the address can be the host's, which names nothing here.
        FarEnd::Gpu(_) | FarEnd::Unknown => {
            let any_lost = node.others(gpu).any(Gpu::is_lost);
            let any_idle = any_lost || neighbours.into_iter().any(is_idle);
            any_idle && !node.gpus().iter().any(has_switch_links)
        }
    }
}

fn has_lost_every_link(gpu: &Gpu, node: &Node) -> bool {
    let all_down = gpu.nvlink.down().count() == gpu.nvlink.states.len();
    all_down && !gpu.nvlink.states.is_empty() && should_have_links(gpu, node)
}

/// The node's other GPUs, including those that NVML does not show now.
fn neighbours(gpu: &Gpu, node: &Node) -> Vec<PciAddress> {
    let bus = node.hardware.host.bus.iter();
    let on_bus = bus
        .filter(|device| device.owner != BusOwner::Display)
        .map(|device| device.pci);
    let probed = node.gpus().iter().filter_map(|gpu| gpu.id.pci);
    // A GPU that is remembered but gone matters only if the count shows that one is.
    let is_short = node.gpus().len() < node.state.gpus.len();
    let remembered = node.state.gpus.iter().filter(|_| is_short);
    on_bus
        .chain(probed)
        .chain(remembered.filter_map(|known| known.id.pci))
        .filter(|pci| Some(*pci) != gpu.id.pci)
        .collect()
}
