//! `nvlink`: the links that should be up are up, and carry peer traffic.
//!
//! NVML cannot tell a dead link from one that was never wired, so everything rests on knowing how
//! many to expect.

use itertools::Itertools;

use super::boards::fixed_board;
use super::{Complaint, Node, Outcome, Rule, Ruling, fabric};
use crate::model::{BusOwner, Certainty, Drain, FarEnd, Gpu, LinkIndex, Reading, Remedy, Signal};

pub const RULES: &[Rule] = &[
    (Signal::Links, links),
    (Signal::PeerAccess, peer_access),
    (Signal::C2c, c2c),
];

fn links(gpu: &Gpu, node: &Node) -> Ruling {
    switched_on(gpu, node)?;
    if gpu.nvlink.states.is_empty() {
        return Err("no NVLinks reported".into());
    }

    let working = gpu.nvlink.working().count();
    let Some((expected, certainty)) =
        expected_links(gpu, node).filter(|(count, _)| working < *count)
    else {
        return against_siblings(gpu, node);
    };
    if working + gpu.nvlink.unreadable().count() >= expected {
        return Err("some links could not be read".into());
    }

    // Where it is known which links used to work, the ones that never did are left out.
    let remembered = node
        .known(gpu)
        .map(|known| &known.links)
        .filter(|links| links.len() >= expected);
    let used_to_work = |link: &LinkIndex| remembered.is_none_or(|links| links.contains_key(link));
    let down: Vec<LinkIndex> = gpu.nvlink.down().filter(used_to_work).collect();
    if down.is_empty() {
        return Err(format!("NVML reports only {working} of {expected} links"));
    }
    let dead: Vec<LinkIndex> = down
        .into_iter()
        .filter(|link| !leads_to_an_idle_neighbour(gpu, *link, node))
        .collect();
    if dead.is_empty() {
        return Err("its links lead to a GPU that is in MIG mode, lost or passed through".into());
    }

    let drain = Drain {
        certainty,
        ..link_remedy(node)
    };
    let summary = match dead[..] {
        [link] => format!("link {link} down"),
        _ => format!("{} links down", dead.len()),
    };
    Complaint::new(summary)
        .detail(describe(gpu, &dead, expected, node))
        .drain(drain)
}

fn switched_on(gpu: &Gpu, node: &Node) -> Result<(), String> {
    if node.hardware.host.nvlink_disabled {
        return Err("switched off in the driver by NvLinkDisable".into());
    }
    if gpu.has_mig() {
        return Err("MIG turns NVLink off".into());
    }
    Ok(())
}

fn link_remedy(node: &Node) -> Drain {
    if node.just_booted() {
        Drain::live(Remedy::Wait)
    } else {
        Drain::live(Remedy::Reset).killing_jobs()
    }
}

pub fn expected_links(gpu: &Gpu, node: &Node) -> Option<(usize, Certainty)> {
    let stated = node
        .policy
        .expect
        .nvlinks
        .or_else(|| links_by_design(gpu, node));
    let remembered = || {
        node.known(gpu)
            .map(|known| (known.links.len(), Certainty::Inferred))
    };
    stated
        .map(|count| (count, Certainty::Certain))
        .or_else(remembered)
}

/// A virtual machine with a part of a board has links down by design, so the table needs confirming.
fn links_by_design(gpu: &Gpu, node: &Node) -> Option<usize> {
    let board = fixed_board(gpu.board.device_id?)?;
    let is_whole =
        node.gpus().len() >= board.gpus && (!board.needs_fabric || fabric::is_attached(gpu));
    let sibling_shows_it =
        siblings(gpu, node).any(|other| other.nvlink.working().count() == board.links);
    (is_whole || sibling_shows_it).then_some(board.links)
}

fn siblings<'a>(gpu: &'a Gpu, node: &'a Node) -> impl Iterator<Item = &'a Gpu> {
    node.others(gpu)
        .filter(|other| other.board.device_id == gpu.board.device_id)
}

/// Behind a switch, identical GPUs are wired alike. That is likely but not certain, so it only warns.
fn against_siblings(gpu: &Gpu, node: &Node) -> Ruling {
    let working = gpu.nvlink.working().count();
    let switched = siblings(gpu, node).filter(|other| has_switch_links(other));
    match switched.map(|other| other.nvlink.working().count()).max() {
        Some(most) if most > working && node.policy.expect.nvlinks.is_none() => {
            Complaint::new("has fewer links up than its siblings")
                .detail(format!(
                    "{working} against {most}; set expect.nvlinks to drain on this"
                ))
                .warn()
        }
        _ if gpu.nvlink.unreadable().next().is_some() => Err("some links could not be read".into()),
        _ => Ok(Outcome::Good),
    }
}

fn has_switch_links(gpu: &Gpu) -> bool {
    gpu.nvlink
        .links_to_switches
        .value()
        .is_some_and(|count| *count > 0)
}

fn far_end(gpu: &Gpu, link: LinkIndex, node: &Node) -> FarEnd {
    let remembered = node.known(gpu).and_then(|known| *known.links.get(&link)?);
    let ends = [gpu.nvlink.far_ends.get(&link).copied(), remembered];
    ends.into_iter()
        .flatten()
        .find(|end| *end != FarEnd::Unknown)
        .unwrap_or(FarEnd::Unknown)
}

/// A link reads down at both ends when the GPU at one of them has switched it off, or is gone.
fn leads_to_an_idle_neighbour(gpu: &Gpu, link: LinkIndex, node: &Node) -> bool {
    let is_active = |pci| {
        node.gpus()
            .iter()
            .any(|gpu| gpu.id.pci == pci && !gpu.has_mig() && !gpu.is_lost())
    };
    match far_end(gpu, link, node) {
        FarEnd::Switch(_) => false,
        FarEnd::Gpu(pci @ Some(_)) => !is_active(pci),
        FarEnd::Gpu(None) | FarEnd::Unknown => {
            let passed_through = node
                .hardware
                .host
                .bus
                .iter()
                .any(|gpu| gpu.owner == BusOwner::Passthrough);
            let any_idle = passed_through
                || node
                    .others(gpu)
                    .any(|other| other.has_mig() || other.is_lost());
            any_idle && !node.gpus().iter().any(has_switch_links)
        }
    }
}

/// "16 of 18 links up; link 4, 5 to switch 0000:c1:00; 61 C".
fn describe(gpu: &Gpu, dead: &[LinkIndex], expected: usize, node: &Node) -> String {
    let mut parts = vec![format!(
        "{} of {expected} links up",
        gpu.nvlink.working().count()
    )];
    let ends = dead.iter().map(|link| far_end(gpu, *link, node));
    for end in ends.unique_by(FarEnd::to_string) {
        let links = dead
            .iter()
            .filter(|link| far_end(gpu, **link, node) == end)
            .join(", ");
        parts.push(format!("link {links} to {end}"));
    }
    parts.extend(
        gpu.condition
            .celsius
            .value()
            .map(|celsius| format!("{celsius} C")),
    );
    parts.join("; ")
}

fn peer_access(gpu: &Gpu, node: &Node) -> Ruling {
    const WORKS: u32 = 0;
    const DISABLED_BY_SETTING: u32 = 4;
    const NOT_SUPPORTED: u32 = 5;

    let is_linked =
        |gpu: &Gpu| switched_on(gpu, node).is_ok() && gpu.nvlink.working().next().is_some();
    if !is_linked(gpu) || !node.others(gpu).any(is_linked) {
        return Ok(Outcome::NotApplicable);
    }
    if gpu
        .peers
        .iter()
        .any(|peer| peer.nvlink_status == Reading::Value(WORKS))
    {
        return Ok(Outcome::Good);
    }
    let all_are_ready = |gpu: &Gpu| !gpu.has_mig() && !fabric::is_joining(gpu);
    if gpu.peers.len() + 1 < node.gpus().len() || !node.hardware.probe.hidden.is_empty() {
        return Err("not every peer could be asked".into());
    }
    if !node.gpus().iter().all(all_are_ready) {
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
    Complaint::new("reaches no peer")
        .detail("its links are up")
        .drain(link_remedy(node).inferred())
}

/// How the driver numbers these links is not documented, so this only warns.
fn c2c(gpu: &Gpu, _: &Node) -> Ruling {
    let down = gpu
        .nvlink
        .c2c
        .iter()
        .filter(|(_, up)| !**up)
        .map(|(link, _)| link)
        .join(", ");
    match (gpu.nvlink.c2c.is_empty(), down.is_empty()) {
        (true, _) => Ok(Outcome::NotApplicable),
        (_, true) => Ok(Outcome::Good),
        _ => Complaint::new(format!("C2C link {down} to the CPU down")).warn(),
    }
}
