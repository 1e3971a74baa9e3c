//! `fabric`: each GPU has joined its NVSwitch fabric, healthy, and all have joined the same one.

use itertools::Itertools;
use serde::Serialize;

use super::wiring::{board, has_switch_links, may_have_mig};
use super::{Node, Outcome, Problem, Rule, RuleResult, fabric_manager};
use crate::model::{Drain, Fabric, FabricState, Gpu, NvmlCode, Remedy, Signal};

pub const RULES: &[Rule] = &[
    (Signal::Fabric, membership),
    (Signal::FabricHealth, health),
    (Signal::FabricDomain, domain),
];

const SUMMARY_HEALTHY: u8 = 1;
const SUMMARY_UNHEALTHY: u8 = 2;
const SUMMARY_LIMITED: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Health {
    Healthy,
    Limited,
    /// The health mask has a complaint that the driver's summary lacks.
    Degraded,
    Unhealthy,
}

impl Health {
    /// The driver's summary decides. Drivers before 580 have only the mask, in which zero says nothing.
    pub fn of(fabric: &Fabric) -> Option<Self> {
        let mask = fabric.health_mask.unwrap_or_default();
        let complaints = health_complaints(mask);
        let is_grave = complaints.iter().any(|(_, is_grave)| *is_grave);
        match fabric.health_summary.unwrap_or_default() {
            SUMMARY_UNHEALTHY => Some(Self::Unhealthy),
            SUMMARY_LIMITED => Some(Self::Limited),
            summary if summary != SUMMARY_HEALTHY && is_grave => Some(Self::Unhealthy),
            _ if !complaints.is_empty() => Some(Self::Degraded),
            SUMMARY_HEALTHY => Some(Self::Healthy),
            0 if mask != 0 => Some(Self::Healthy),
            _ => None,
        }
    }
}

fn domain_of(gpu: &Gpu) -> Option<(&str, u32)> {
    gpu.joined_fabric()
        .map(|fabric| (fabric.cluster_uuid.as_str(), fabric.clique))
}

/// GPUs in different NVLink domains are not meant to reach each other.
pub fn are_kept_apart(left: &Gpu, right: &Gpu) -> bool {
    let domains = domain_of(left).zip(domain_of(right));
    domains.is_some_and(|(left, right)| left != right)
}

/// The GPU's fabric, or why it is not meant to be in one.
fn attachment<'a>(gpu: &'a Gpu, node: &Node) -> Result<&'a Fabric, String> {
    let fabric = gpu.fabric.or_why_not()?;
    if !gpu.is_attached() && !should_be_attached(gpu, node) {
        return Err("not attached to a fabric".into());
    }
    if may_have_mig(gpu) || node.hardware.host.nvlink_disabled {
        return Err("a GPU with MIG on or NVLink off does not join the fabric".into());
    }
    // Where a Fabric Manager has answered with an error, there is a fabric to join.
    let was_refused =
        fabric.state == FabricState::COMPLETE && !NvmlCode(fabric.status).means_unsupported();
    if node.gpus().len() == 1 && gpu.is_joining() && !was_refused {
        return Err("a lone GPU may have been passed through without its fabric".into());
    }
    Ok(fabric)
}

/// A GPU that has lost its fabric gives the same answer as one on a board with no switch.
fn should_be_attached(gpu: &Gpu, node: &Node) -> bool {
    (is_made_for_a_rack(gpu) && has_switch_links(gpu)) || was_attached(gpu, node)
}

fn is_made_for_a_rack(gpu: &Gpu) -> bool {
    board(gpu).is_some_and(|board| board.needs_fabric)
}

/// A lone GPU may have been given to another virtual machine since.
fn was_attached(gpu: &Gpu, node: &Node) -> bool {
    let known = node.known(gpu);
    node.gpus().len() > 1 && known.is_some_and(|known| known.has_been_in_a_fabric)
}

fn membership(gpu: &Gpu, node: &Node) -> RuleResult {
    let fabric = attachment(gpu, node)?;
    let wait = Drain::live(Remedy::Wait);
    match fabric.state {
        FabricState::UNSUPPORTED if was_attached(gpu, node) => {
            Problem::new("has lost its fabric").drain(node.fatal_fault(Remedy::Reset).inferred())
        }
        FabricState::UNSUPPORTED => Problem::new("reports no fabric")
            .detail("its links lead to switches")
            .warn_unchecked(),
        FabricState::NOT_STARTED | FabricState::IN_PROGRESS if awaits_its_manager(gpu, node) => {
            Problem::new("cannot join: no Fabric Manager is running").drain(wait)
        }
        FabricState::NOT_STARTED => Problem::new("has not begun to join").drain(wait),
        FabricState::IN_PROGRESS => Problem::new("is still joining").drain(wait),
        FabricState::COMPLETE if fabric.status != 0 => Problem::new("failed to join")
            .detail(NvmlCode(fabric.status).to_string())
            .drain(node.live_fault(Remedy::Reset)),
        FabricState::COMPLETE => Ok(Outcome::Good),
        FabricState(other) => Err(format!("unknown fabric state {other}")),
    }
}

/// A rack's Fabric Manager runs on its switches.
fn awaits_its_manager(gpu: &Gpu, node: &Node) -> bool {
    fabric_manager::is_absent(node)
        && !is_made_for_a_rack(gpu)
        && !node.gpus().iter().any(Gpu::has_joined)
}

fn health(gpu: &Gpu, node: &Node) -> RuleResult {
    let fabric = attachment(gpu, node)?;
    if !gpu.has_joined() {
        return Err("the GPU has not joined the fabric".into());
    }
    let mask = fabric.health_mask.ok_or("not reported by this driver")?;
    let complaints = health_complaints(mask);
    let complaint = |summary| match complaints.iter().map(|(text, _)| text).join(", ") {
        detail if detail.is_empty() => Problem::new(summary),
        detail => Problem::new(summary).detail(detail),
    };
    match (Health::of(fabric), fabric.health_summary) {
        (Some(Health::Unhealthy), _) => {
            complaint("is unhealthy").drain(node.live_fault(Remedy::Reset))
        }
        (Some(Health::Limited), _) => complaint("has limited capacity").warn(),
        (Some(Health::Degraded), _) => complaint("is degraded").warn(),
        (None, Some(other @ 1..)) => Err(format!("unknown fabric health {other}")),
        (Some(Health::Healthy) | None, _) => Ok(Outcome::Good),
    }
}

/// What is wrong in a health mask, and whether it stops traffic.
///
/// The mask is packed fields, not flags, and which value is the good one varies. Zero is "unsupported".
pub fn health_complaints(mask: u32) -> Vec<(&'static str, bool)> {
    let field = |shift: u32, width: u32| mask >> shift & ((1 << width) - 1);
    let fields = [
        (field(0, 2) == 1, "degraded bandwidth", false),
        (field(2, 2) == 1, "route recovery under way", false),
        (field(4, 2) == 1, "unhealthy route", true),
        (field(6, 2) == 1, "access timeout recovery under way", false),
        (field(8, 4) > 1, "wrong configuration", true),
        (field(12, 2) == 2, "no partition assigned", false),
        (
            field(14, 2) == 2,
            "global fabric manager not connected",
            false,
        ),
        (field(18, 3) > 1, "limited access capacity", false),
    ];
    fields
        .into_iter()
        .filter(|(is_bad, ..)| *is_bad)
        .map(|(_, text, is_grave)| (text, is_grave))
        .collect()
}

/// A site may split a node between partitions on purpose, so this only warns.
fn domain(gpu: &Gpu, node: &Node) -> RuleResult {
    let Some(own @ (cluster, clique)) = domain_of(gpu) else {
        return Ok(Outcome::NotApplicable);
    };
    let (same, other): (Vec<_>, Vec<_>) = node
        .gpus()
        .iter()
        .filter_map(domain_of)
        .partition(|domain| *domain == own);
    if same.len() > other.len() {
        return Ok(Outcome::Good);
    }
    Problem::new("is in another NVLink domain than its siblings")
        .detail(format!("cluster {cluster}, clique {clique}"))
        .warn()
}
