//! The part of `fabric` that judges the Fabric Manager's process.
//!
//! GPUs that have joined go on saying so when it has died, or has been restarted and forgotten them.

use std::time::Duration;

use super::{CheckResults, Node, Outcome, Problem, RuleResult};
use crate::model::{
    Depth, Drain, Gpu, Hardware, Joined, KnownFabricManager, Moment, NvmlCode, ProbeEnd, Remedy,
    Signal, State,
};

/// Time for systemd or an administrator to start it again.
const TIME_TO_RESTART: Duration = Duration::from_secs(5 * 60);

/// From Blackwell on its switches are not on the bus, and on some nodes it runs elsewhere. There, a
/// healthy prolog is spared the search.
pub fn is_worth_looking_for(hardware: &Hardware, state: &State) -> bool {
    let gpus = &hardware.probe.gpus;
    let is_a_survey = hardware.probe.depth == Depth::Survey;
    let all_wait = gpus.len() > 1 && gpus.iter().all(|gpu| gpu.is_joining() && !gpu.has_mig());
    is_expected(hardware, state) || all_wait || (is_a_survey && gpus.iter().any(Gpu::is_attached))
}

/// With no GPU to serve it cannot run, and the `gpus` check says why.
fn is_expected(hardware: &Hardware, state: &State) -> bool {
    let was_seen = remembered(hardware, state).is_some_and(|known| known.was_seen);
    !hardware.probe.gpus.is_empty() && (hardware.host.nvswitches > 0 || was_seen)
}

/// A virtual machine with all new GPUs may be on a host that runs the Fabric Manager for it.
fn remembered<'a>(hardware: &Hardware, state: &'a State) -> Option<&'a KnownFabricManager> {
    let gpus = &hardware.probe.gpus;
    let all_are_new = !gpus.is_empty() && gpus.iter().all(|gpu| state.known(&gpu.id).is_none());
    (!all_are_new).then_some(&state.fabric_manager)
}

/// What is known of it once this probe is taken in.
pub fn updated(hardware: &Hardware, state: &State, now: &Moment) -> KnownFabricManager {
    let mut known = remembered(hardware, state).cloned().unwrap_or_default();
    if known.boot != now.boot {
        known = KnownFabricManager {
            was_seen: known.was_seen,
            boot: now.boot.clone(),
            ..KnownFabricManager::default()
        };
    }
    let Hardware { host, probe } = hardware;
    if probe.end == ProbeEnd::InitFailed(NvmlCode::DRIVER_NOT_LOADED) {
        known.forget_restart();
    }
    let Some(is_running) = host.fabric_manager_running else {
        return known;
    };

    let is_the_same = host.fabric_manager == known.last_process;
    let any_has_joined = probe.gpus.iter().any(Gpu::has_joined);
    let all_answered = probe.end == ProbeEnd::Finished && probe.hidden.is_empty();
    let were_reset = all_answered && !any_has_joined && probe.gpus.iter().any(Gpu::is_joining);
    known.gpus_joined = match known.gpus_joined {
        _ if were_reset => Joined::NotYet,
        Joined::NotYet if !any_has_joined => Joined::NotYet,
        Joined::NotYet if is_running => Joined::UnderThisOne,
        Joined::UnderThisOne if is_the_same => Joined::UnderThisOne,
        _ => Joined::UnderAnEarlierOne,
    };
    known.was_seen |= is_running;
    known.last_process = host.fabric_manager.or(known.last_process);
    known.missing_since = (!is_running).then(|| known.missing_since.unwrap_or(now.uptime));
    known
}

pub(super) fn is_absent(node: &Node) -> bool {
    node.hardware.host.fabric_manager_running == Some(false)
}

pub(super) fn is_missing(node: &Node) -> bool {
    is_absent(node) && is_expected(node.hardware, node.state)
}

pub(super) fn judge_node(node: &Node, results: &mut CheckResults) {
    results.add(Signal::FabricManager, None, process(node));
}

fn process(node: &Node) -> RuleResult {
    let known = updated(node.hardware, node.state, node.now);
    let is_expected = is_expected(node.hardware, node.state);
    match node.hardware.host.fabric_manager_running {
        None if is_expected => Err("the node's other processes are hidden".into()),
        None => Ok(Outcome::NotApplicable),
        Some(false) if is_expected => missing(&known, node),
        Some(true) if known.gpus_joined == Joined::UnderAnEarlierOne => Problem::new(
            "Fabric Manager was restarted",
        )
        .detail("NVLS multicast fails unless the GPUs were reset; if they were, run gpuvet clear")
        .warn(),
        Some(_) => Ok(Outcome::Good),
    }
}

fn missing(known: &KnownFabricManager, node: &Node) -> RuleResult {
    let problem = Problem::new("Fabric Manager is not running");
    if node.hardware.host.nvlink_disabled || node.gpus().iter().all(Gpu::has_mig) {
        return problem.detail("no GPU is using NVLink").warn();
    }
    let problem = problem.detail("see systemctl status nvidia-fabricmanager");
    let wait = Drain::live(Remedy::Wait).inferred();
    let has_died = known.last_process.is_some() || known.gpus_joined != Joined::NotYet;
    let missing_since = known.missing_since.unwrap_or(node.now.uptime);
    let may_return = node.now.uptime.since(missing_since) < TIME_TO_RESTART;
    problem.drain(match has_died {
        // What kept it from starting in this boot would do so in the next.
        false => wait,
        true if may_return => wait.killing_jobs(),
        // A reset alone would not start it, and starting it alone would break multicast.
        true => node.fatal_fault(Remedy::Reboot).inferred(),
    })
}
