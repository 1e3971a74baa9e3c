//! `gpus`: the driver works, and every GPU is there and answers.

use super::boards::FULL_BOARD;
use super::wiring::has_switches;
use super::{CheckResults, Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{
    BusOwner, Condition, Drain, Gpu, GpuId, Host, NvmlCode, Policy, ProbeEnd, Reading, Remedy,
    Response, Signal, State, show_duration,
};

pub const RULES: &[Rule] = &[(Signal::Response, response)];

/// How many GPUs NVML should show. With none, the node is not ours to judge.
pub fn expected_gpus(host: &Host, policy: &Policy, state: &State) -> usize {
    let owned_by = |owner| host.bus.iter().filter(|gpu| gpu.owner == owner).count();
    let remembered = state
        .gpus
        .iter()
        .filter(|known| !host.has_passed_through(&known.id));
    match policy.expect.gpus {
        Some(count) => count.saturating_sub(owned_by(BusOwner::Passthrough)),
        None => remembered.count().max(owned_by(BusOwner::Us)),
    }
}

pub fn judge_node(node: &Node, results: &mut CheckResults) {
    results.add(Signal::Driver, None, driver(node));
    if matches!(
        node.hardware.probe.end,
        ProbeEnd::Finished | ProbeEnd::NotNeeded
    ) {
        presence(node, results);
    }
}

fn driver(node: &Node) -> RuleResult {
    let (host, probe) = (&node.hardware.host, &node.hardware.probe);
    let reboot = Drain::live(Remedy::Reboot);
    let not_up_yet = |summary| Problem::new(summary).drain(node.live_fault(Remedy::Reboot));
    let is_refused = |gpu: &Gpu| refusal(gpu).is_some() && gpu.alarm.is_none() && !gpu.is_lost();

    match &probe.end {
        ProbeEnd::Finished if !probe.gpus.is_empty() && probe.gpus.iter().all(is_refused) => {
            Err("NVML gives access to none of the GPUs".into())
        }
        ProbeEnd::Finished | ProbeEnd::NotNeeded => Ok(Outcome::Good),
        ProbeEnd::Hung(_) if some_gpus_alone_hang(node) => Ok(Outcome::NotApplicable),
        ProbeEnd::Hung(limit) => Problem::new("hangs")
            .detail(format!("NVML gave no answer in {}", show_duration(*limit)))
            .drain(hang(node)),
        ProbeEnd::InitFailed(NvmlCode::DRIVER_NOT_LOADED) => not_up_yet("not loaded"),
        ProbeEnd::InitFailed(NvmlCode::NOT_READY) => not_up_yet("not ready"),
        ProbeEnd::InitFailed(NvmlCode::GPU_NOT_FOUND) => not_up_yet("finds no GPU"),
        ProbeEnd::InitFailed(NvmlCode::VERSION_MISMATCH) => {
            let loaded = host.module_version.as_deref().unwrap_or("another version");
            Problem::new("and library differ")
                .detail(format!("the loaded kernel module is {loaded}"))
                .drain(reboot)
        }
        ProbeEnd::InitFailed(code)
            if *code != NvmlCode::CORRUPTED_INFOROM && NvmlCode::ALARMS.contains(code) =>
        {
            Problem::new("cannot start a GPU")
                .detail(code.to_string())
                .drain(reboot.killing_jobs())
        }
        ProbeEnd::InitFailed(code @ NvmlCode::UNKNOWN) => Problem::new("will not start")
            .detail(code.to_string())
            .drain(node.live_fault(Remedy::Reboot).inferred()),
        ProbeEnd::InitFailed(code) => Err(format!("NVML would not start: {code}")),
        ProbeEnd::CouldNotRun(why) => Err(why.clone()),
    }
}

/// A driver that is starting eight GPUs for the first time can outlast the probe's limit.
fn hang(node: &Node) -> Drain {
    node.fatal_fault(Remedy::Reboot).inferred()
}

/// When every GPU hangs, they are all waiting for the driver, and none of them is to blame.
fn some_gpus_alone_hang(node: &Node) -> bool {
    let hung = node
        .gpus()
        .iter()
        .filter(|gpu| gpu.response == Response::Unfinished)
        .count();
    hung == 1 || (1..node.gpus().len()).contains(&hung)
}

fn response(gpu: &Gpu, node: &Node) -> RuleResult {
    let fatal = |summary, remedy| Problem::new(summary).drain(Drain::live(remedy).killing_jobs());
    if gpu.is_lost() {
        return fatal("lost from the bus", Remedy::Reboot);
    }
    match (gpu.alarm, gpu.response, &node.hardware.probe.end) {
        (Some(NvmlCode::INSUFFICIENT_POWER), ..) => fatal("power cable loose", Remedy::Service),
        (Some(NvmlCode::INTERRUPT_ISSUE), ..) => fatal("interrupts not working", Remedy::Reboot),
        (Some(NvmlCode::RESET_REQUIRED), ..) => fatal("unusable until reset", Remedy::Reset),
        (_, Response::Unfinished, ProbeEnd::Hung(limit)) if some_gpus_alone_hang(node) => {
            Problem::new("hangs")
                .detail(format!("no answer in {}", show_duration(*limit)))
                .drain(hang(node))
        }
        (_, Response::Unfinished, _) => Err("no answer".into()),
        _ => match refusal(gpu) {
            Some(code) => Problem::new(format!("answers only with {code}")).warn_unchecked(),
            None if gpu.alarm == Some(NvmlCode::CORRUPTED_INFOROM) => {
                Problem::new("has a corrupt InfoROM").warn()
            }
            None => Ok(Outcome::Good),
        },
    }
}

/// The error from a GPU that cannot be opened, or that fails even the plainest queries.
fn refusal(gpu: &Gpu) -> Option<NvmlCode> {
    let Condition {
        celsius,
        clock_reasons,
        pcie_width,
        ..
    } = gpu.condition;
    match (gpu.response, celsius, clock_reasons, pcie_width) {
        (Response::Refused(code), ..) => Some(code),
        (_, Reading::Failed(code), Reading::Failed(_), Reading::Failed(_)) => Some(code),
        _ => None,
    }
}

/// Judged by count, since a virtual machine's GPUs can all have new addresses after a restart.
fn presence(node: &Node, results: &mut CheckResults) {
    let (host, probe) = (&node.hardware.host, &node.hardware.probe);
    let seen = probe.gpus.len() + probe.hidden.len();
    let expected = expected_gpus(host, node.policy, node.state);
    if seen >= expected {
        return results.add(Signal::Presence, None, whole_board(node));
    }

    let is_on_bus = |id: &GpuId| host.bus.iter().any(|gpu| Some(gpu.pci) == id.pci);
    let missing = |id: Option<&GpuId>| {
        let on_bus = id.is_some_and(is_on_bus);
        let summary = match id {
            Some(_) if on_bus => "unknown to the driver".into(),
            Some(_) => "gone from the bus".into(),
            None => format!("GPUs, {seen} of {expected} found"),
        };
        let drain = match on_bus {
            // The driver takes the GPUs on one at a time.
            true => node.fatal_fault(Remedy::Reboot),
            false => Drain::live(Remedy::Reboot).killing_jobs(),
        };
        let only_remembered = !on_bus && node.policy.expect.gpus.is_none();
        let problem = Problem::new(summary).detail(format!("{expected} expected"));
        problem.drain(if only_remembered {
            drain.inferred()
        } else {
            drain
        })
    };

    let absent = absent_gpus(node);
    if absent.len() != expected - seen {
        return results.add(Signal::Presence, None, missing(None));
    }
    for id in &absent {
        results.add(Signal::Presence, Some(id), missing(Some(id)));
    }
}

/// Finds a GPU that was gone before the first look. Its removal may have been planned, so this warns.
fn whole_board(node: &Node) -> RuleResult {
    let host = &node.hardware.host;
    let fitted = host.bus.iter().filter(|gpu| gpu.owner != BusOwner::Display);
    let fitted = fitted.count();
    // A board is divided between virtual machines by halves.
    let is_short = FULL_BOARD / 2 < fitted && fitted < FULL_BOARD;
    if !has_switches(node) || !is_short || node.policy.expect.gpus.is_some() {
        return Ok(Outcome::Good);
    }
    Problem::new(format!("only {fitted} GPUs on a board for {FULL_BOARD}"))
        .detail("set expect.gpus to drain on this, or to accept it")
        .warn()
}

fn absent_gpus(node: &Node) -> Vec<GpuId> {
    let (host, probe) = (&node.hardware.host, &node.hardware.probe);
    let remembered = node.state.gpus.iter().map(|known| known.id.clone());
    let on_bus = host
        .bus
        .iter()
        .filter(|gpu| gpu.owner == BusOwner::Us)
        .map(|gpu| GpuId::at(gpu.pci));
    let never_seen = on_bus.filter(|id| node.state.known(id).is_none());
    let is_accounted_for = |id: &GpuId| {
        probe.gpus.iter().any(|gpu| gpu.id.pci == id.pci)
            || id.pci.is_some_and(|pci| probe.hidden.contains(&pci))
            || host.has_passed_through(id)
    };
    remembered
        .chain(never_seen)
        .filter(|id| !is_accounted_for(id))
        .collect()
}
