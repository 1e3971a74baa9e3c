//! Deals with the processes that a probe found and no job accounts for: waits, makes sure, and kills.

use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;

use super::Stage;
use super::inspect::Probing;
use crate::model::config::HookName;
use crate::model::{
    Check, Gpu, GpuId, Hardware, JobId, Leftover, Mode, Moment, OnLeftover, Probe, ProbeEnd,
    Process, Record, Standing, State, Uptime,
};
use crate::policy::leftovers::{Proof, Scene};
use crate::policy::runs::Trigger;
use crate::policy::task::{Flow, ask};
use crate::policy::{Action, ActionError, Decision, Facts};

/// Freeing a large job's memory takes time.
const TIME_TO_GO: Duration = Duration::from_secs(5);
const TIME_TO_DIE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(400);

/// What one hook remembers from each probe to the next.
#[derive(Clone, Debug)]
pub struct Sweep {
    grace_ends: Uptime,
    /// Any other has not had its time to go, and is left to the next hook.
    first_seen: Vec<u32>,
    /// Slurm is asked once, and each process is sent one signal.
    has_acted: bool,
}

/// Either leaves the leftovers in the state, for the check to judge, or has the GPUs probed again.
pub fn sweep(
    probed: &Rc<(Moment, Hardware)>,
    probing: Probing,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    let (now, Hardware { probe, .. }) = &**probed;
    let policy = facts.config.policy();
    let is_empty = |gpu: &Gpu| gpu.processes.value().is_none_or(Vec::is_empty);
    let is_idle = probe.gpus.iter().all(is_empty) && decision.state.leftovers.is_empty();
    if is_idle || policy.disabled.contains(&Check::Processes) {
        decision.state.leftovers.clear();
        return decision.then([probing.finish()]);
    } else if probe.end != ProbeEnd::Finished {
        return decision.then([probing.finish()]);
    }
    let state = decision.state.clone();
    // A failed job's processes get their time to go before the test, which keeps off a GPU that is in use.
    let ending = decision.task.failed_job.clone().map(Trigger::JobEnds);
    let trigger = ending.as_ref().unwrap_or(&decision.task.trigger);
    let mut scene = Scene::new(&state, probe, &now.boot, trigger);
    if scene.has_a_rival() && ask!(decision, GpusAreExclusive)? {
        scene.dismiss_rivals();
    }
    let mut found = scene.leftovers();
    let sweep = decision.task.sweep.get_or_insert_with(|| Sweep {
        grace_ends: facts.clock.plus(TIME_TO_GO),
        first_seen: found.iter().map(|(left, _)| left.pid).collect(),
        has_acted: false,
    });
    let is_new = |left: &Leftover| !is_remembered(left, &state);
    found.retain(|(left, _)| !is_new(left) || sweep.first_seen.contains(&left.pid));
    let (is_in_grace, has_acted) = (facts.clock < sweep.grace_ends, sweep.has_acted);

    let is_at_stake = |(left, proof): &(Leftover, Proof)| {
        *proof != Proof::Impossible && !left.is_confirmed() && policy.acts_on(left)
    };
    let is_an_epilog = decision.task.hook == Some(HookName::Epilog);
    let deserves_time = |it: &(Leftover, Proof)| is_new(&it.0) && (is_an_epilog || is_at_stake(it));
    // Another hook has taken in a later probe, and may have closed a run that was open at ours.
    let is_outdated = probe.began < state.last_probe && is_this_boot(&state, now);
    if is_in_grace && found.iter().any(|it| is_outdated || deserves_time(it)) {
        return decision.then(probe_again(probing, facts));
    } else if is_outdated {
        return decision.then([probing.finish()]);
    }

    if !has_acted && found.iter().any(is_at_stake) {
        decision.begin_errand(facts);
        let enough = match ask!(decision, JobNumbersOnNode)? {
            Ok(jobs) => scene.knows_all(&jobs).then_some(Proof::Slurm),
            Err(_) => Some(Proof::Records),
        };
        for (left, proof) in found.iter_mut().filter(|it| is_at_stake(it)) {
            left.standing = match enough {
                Some(enough) if *proof <= enough => Standing::Confirmed,
                Some(_) => left.standing,
                // The records stay in doubt, even if Slurm does not answer next time.
                None => Standing::Unexplained,
            };
        }
    }
    decision.state.leftovers = found.into_iter().map(|(left, _)| left).collect();
    let is_dying = note_survivors(&mut decision.state.leftovers, probe);

    let victims = match has_acted {
        true => Vec::new(),
        false => victims(decision, facts),
    };
    if let Some(sweep) = &mut decision.task.sweep {
        sweep.has_acted = true;
    }
    if victims.is_empty() && !(is_dying && may_kill(decision, facts)) {
        return decision.then([probing.finish()]);
    }
    let kills = victims.into_iter().map(Stage::Kill);
    decision.then(kills.chain(probe_again(probing, facts)))
}

fn is_remembered(left: &Leftover, state: &State) -> bool {
    let identity = |it: &Leftover| (it.pid, it.owner.as_ref().map(|owner| owner.started));
    let mut remembered = state.leftovers.iter();
    remembered.any(|known| known.boot == left.boot && identity(known) == identity(left))
}

fn is_this_boot(state: &State, now: &Moment) -> bool {
    let last = state.last_inspection.as_ref();
    last.is_some_and(|last| last.boot == now.boot)
}

fn probe_again(probing: Probing, facts: &Facts) -> [Stage; 2] {
    let wait = Stage::Try("wait", Action::Sleep(POLL));
    [wait, probing.again(facts.clock.plus(POLL))]
}

/// Returns whether any that were killed still have time to die.
fn note_survivors(leftovers: &mut [Leftover], probe: &Probe) -> bool {
    let mut is_dying = false;
    for left in leftovers.iter_mut().filter(|it| probe.has_listed(&it.gpu)) {
        match left.standing {
            Standing::Killed(at) if probe.began.since(at) >= TIME_TO_DIE => {
                left.standing = Standing::WillNotDie
            }
            Standing::Killed(_) => is_dying = true,
            _ => {}
        }
    }
    is_dying
}

/// No command of a person's kills, and nor does dry-run mode.
fn may_kill(decision: &Decision, facts: &Facts) -> bool {
    facts.config.processes.leftover == OnLeftover::Kill
        && decision.task.hook.is_some()
        && decision.mode(facts) == Mode::Enforce
}

fn victims(decision: &Decision, facts: &Facts) -> Vec<Process> {
    let leftovers = decision.state.leftovers.iter();
    leftovers
        .filter(|left| left.standing == Standing::Confirmed && may_kill(decision, facts))
        .filter_map(Leftover::killable)
        .unique_by(|process| process.pid)
        .collect()
}

pub fn kill(victim: Process, decision: &mut Decision, facts: &Facts) -> Flow {
    // Another hook may have been quicker, or the node may have been paused.
    if decision.task.answers.is_empty() && !victims(decision, facts).contains(&victim) {
        return Ok(());
    }
    match decision.perform(Action::Kill(victim))? {
        Ok(()) => {}
        Err(ActionError::Refused(_)) => return Ok(()),
        Err(error) => {
            decision.complain(format_args!("could not kill pid {}: {error}", victim.pid));
            return Ok(());
        }
    }
    let is_the_victim = |left: &&mut Leftover| left.killable() == Some(victim);
    for left in decision.state.leftovers.iter_mut().filter(is_the_victim) {
        left.standing = Standing::Killed(facts.clock);
        decision.records.push(Record::Killed {
            gpu: left.gpu.clone(),
            process: left.describe(),
        });
    }
    Ok(())
}

/// What a job has yet to hear about its GPUs. It names no user, program or other job.
pub fn take_news(state: &mut State, job: JobId, gpus: &[GpuId], node: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for gpu in gpus {
        let is_news = |left: &&mut Leftover| left.gpu.is(gpu) && left.told != Some(job);
        let mut processes = Vec::new();
        for left in state.leftovers.iter_mut().filter(is_news) {
            left.told = Some(job);
            let memory = left.memory().map(|memory| format!(" with {memory}"));
            processes.push(format!("pid {}{}", left.pid, memory.unwrap_or_default()));
        }
        if !processes.is_empty() {
            lines.push(format!(
                "{node} {gpu} had a leftover process when this job began ({}). \
                 If the job runs out of GPU memory or is slow, tell your administrators.",
                processes.join(", ")
            ));
        }
    }
    lines
}
