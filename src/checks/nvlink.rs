//! `nvlink`: the links that should be up are up, and carry peer traffic.

use itertools::Itertools;

use super::boards::has_grace_cpu;
use super::wiring::{self, UNREADABLE, far_end, links_up, may_have_mig};
use super::{Node, Outcome, Problem, Rule, RuleResult, fabric, fabric_manager};
use crate::model::{Drain, FarEnd, Gpu, LinkIndex, Reading, Remedy, Response, Signal, counted};

pub const RULES: &[Rule] = &[
    (Signal::Links, links),
    (Signal::PeerAccess, peer_access),
    (Signal::C2c, c2c),
];

fn links(gpu: &Gpu, node: &Node) -> RuleResult {
    switched_on(gpu, node)?;
    let (up, unreadable) = (links_up(gpu), gpu.nvlink.unreadable().count());
    let (expected, certainty) = match wiring::expected_links(gpu, node) {
        Some((count, certainty)) if count > up => (count, certainty),
        _ => return with_none_missing(gpu, node),
    };
    if up + unreadable >= expected {
        return Err(UNREADABLE.into());
    }

    if is_untrained(gpu, node) {
        let drain = Drain::live(Remedy::Wait);
        return Problem::new("has no link up: no Fabric Manager is running")
            .drain(Drain { certainty, ..drain });
    }

    // Where it is known which links used to work, the ones that never did are left out.
    let remembered = node
        .known(gpu)
        .map(|known| &known.links)
        .filter(|links| links.len() >= expected);
    let used_to_work = |link: &LinkIndex| remembered.is_none_or(|links| links.contains_key(link));
    let mut dead: Vec<LinkIndex> = gpu.nvlink.down().filter(used_to_work).collect();
    if dead.is_empty() {
        return match gpu.response {
            Response::Complete => {
                Problem::new(format!("reports only {up} of {expected} links")).warn_unchecked()
            }
            _ => Err("no answer".into()),
        };
    }
    dead.retain(|link| !wiring::leads_to_an_idle_neighbour(gpu, *link, node));
    if dead.is_empty() {
        return Err("its links lead to a GPU that is in MIG mode, faulty or passed through".into());
    }

    let summary = match dead[..] {
        [link] => format!("link {link} down"),
        // On a bridge card, some of those that are down were never wired.
        _ => format!("{} down", counted(dead.len().min(expected - up), "link")),
    };
    let place = locate(gpu, &dead, node);
    Problem::new(summary)
        .detail(format!("{up} of {expected} links up; {place}"))
        .drain(Drain {
            certainty,
            ..node.fatal_fault(Remedy::Reset)
        })
}

/// Before Hopper it is the Fabric Manager that brings the links up, so no reset would.
fn is_untrained(gpu: &Gpu, node: &Node) -> bool {
    let none_is_up = node.gpus().iter().all(|gpu| links_up(gpu) == 0);
    fabric_manager::is_missing(node) && !gpu.is_attached() && none_is_up
}

/// No link is known to be missing, which is good news only if enough is known.
fn with_none_missing(gpu: &Gpu, node: &Node) -> RuleResult {
    let is_stated = node.policy.expect.nvlinks.is_some();
    let has_links_down = gpu.nvlink.down().next().is_some();
    if gpu.nvlink.states.is_empty() {
        Err("no NVLinks reported".into())
    } else if gpu.nvlink.unreadable().next().is_some() {
        Err(UNREADABLE.into())
    } else if is_stated || !has_links_down {
        Ok(Outcome::Good)
    } else if gpu.board.device_id.is_none() {
        Err("some links are down, and the GPU's model could not be read".into())
    } else if links_up(gpu) == 0 && wiring::board(gpu).is_some() {
        Err("no link is up, as in a virtual machine with a part of a board".into())
    } else {
        Ok(Outcome::Good)
    }
}

fn switched_on(gpu: &Gpu, node: &Node) -> Result<(), String> {
    if node.hardware.host.nvlink_disabled {
        Err("switched off in the driver by NvLinkDisable".into())
    } else if gpu.has_mig() {
        Err("MIG turns NVLink off".into())
    } else if may_have_mig(gpu) {
        Err("no link is up, and the MIG mode could not be read".into())
    } else {
        Ok(())
    }
}

/// "link 4, 5 to switch 0000:c1:00; 61 C".
pub fn locate(gpu: &Gpu, suspects: &[LinkIndex], node: &Node) -> String {
    let mut parts = Vec::new();
    let ends = suspects.iter().map(|link| far_end(gpu, *link, node));
    for end in ends.unique_by(FarEnd::to_string) {
        let links = suspects
            .iter()
            .filter(|link| far_end(gpu, **link, node) == end)
            .join(", ");
        parts.push(format!("link {links} to {end}"));
    }
    let celsius = gpu.condition.celsius.value();
    parts.extend(celsius.map(|celsius| format!("{celsius} C")));
    parts.join("; ")
}

fn peer_access(gpu: &Gpu, node: &Node) -> RuleResult {
    const WORKS: u32 = 0;
    const DISABLED_BY_SETTING: u32 = 4;
    const NOT_SUPPORTED: u32 = 5;

    switched_on(gpu, node)?;
    let is_in_use = |gpu: &Gpu| switched_on(gpu, node).is_ok() && links_up(gpu) > 0;
    let should_reach = |other: &Gpu| is_in_use(other) && !fabric::are_kept_apart(gpu, other);
    if !wiring::is_linked(gpu, node)? || !node.others(gpu).any(should_reach) {
        return Ok(Outcome::NotApplicable);
    }
    let mut statuses = gpu.peers.iter().map(|peer| peer.nvlink_status);
    if statuses.contains(&Reading::Value(WORKS)) {
        return Ok(Outcome::Good);
    }
    if gpu.peers.len() + 1 < node.gpus().len() || !node.hardware.probe.hidden.is_empty() {
        return Err("not every peer could be asked".into());
    }
    if fabric_manager::is_missing(node) {
        return Err("no Fabric Manager is running".into());
    }
    let is_ready = |gpu: &Gpu| !may_have_mig(gpu) && !gpu.is_joining();
    if !node.gpus().iter().all(is_ready) {
        return Err("some peers are in MIG mode or outside the fabric".into());
    }
    for peer in &gpu.peers {
        let status = *peer.nvlink_status.or_why_not()?;
        if status == DISABLED_BY_SETTING || status > NOT_SUPPORTED {
            return Err(format!(
                "peer access is switched off or unknown (status {status})"
            ));
        }
    }
    Problem::new("reaches no peer")
        .detail("its links are up")
        .drain(node.fatal_fault(Remedy::Reset).inferred())
}

/// How the driver numbers these links is not documented, so this only warns.
fn c2c(gpu: &Gpu, _: &Node) -> RuleResult {
    let links = &gpu.nvlink.c2c;
    let down = links.iter().filter(|(_, up)| !**up);
    let down = down.map(|(link, _)| link).join(", ");
    if !down.is_empty() {
        Problem::new(format!("C2C link {down} to the CPU down")).warn()
    } else if !links.is_empty() {
        Ok(Outcome::Good)
    } else if gpu.board.device_id.is_some_and(has_grace_cpu) {
        Err("no links to the CPU reported".into())
    } else {
        Ok(Outcome::NotApplicable)
    }
}
