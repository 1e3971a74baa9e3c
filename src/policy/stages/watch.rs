//! When a node is watched, and what its watcher does each time that it wakes.

use std::time::Duration;

use super::drain::Concern;
use super::{Stage, inspect, rescue};
use crate::model::config::Config;
use crate::model::{DrainStatus, Mode, Run, State};
use crate::policy::task::Flow;
use crate::policy::{Action, Decision, Facts, Wake};

/// Ordinary records are saved as read after so many, so that a ring that wraps leaves the hooks no gap.
const MOST_RECORDS_UNSAVED: u64 = 200;
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(3);
/// Slurm kills a health check after 60 s.
const LONGEST_GRACE_TO_SIT_OUT: Duration = Duration::from_secs(15);

pub fn needs_watcher(state: &State, config: &Config) -> bool {
    let is_running = |run: &Run| run.ended.is_none() && run.rejection.is_none();
    config.jobs.watch && state.runs.iter().any(is_running)
}

fn has_errands(decision: &Decision, facts: &Facts) -> bool {
    let state = &decision.state;
    decision.mode(facts) == Mode::Enforce
        && (state.has_a_drain(&DrainStatus::Unsent) || !rescue::errands(state, facts).is_empty())
}

/// The last stage of a hook. An idle watcher is left asleep.
pub fn hand_over(decision: &mut Decision, facts: &Facts) -> Flow {
    let is_needed = needs_watcher(&decision.state, facts.config);
    let has_work = has_errands(decision, facts) || rescue::next_stop(&decision.state).is_some();
    if has_work || !is_needed {
        decision.actions.push(Action::WakeWatcher);
    }
    // Whatever starts inside a job's cgroup holds up the job's end.
    let can_start = !facts.in_job_cgroup && !facts.config_is_broken;
    if is_needed && can_start {
        decision.actions.push(Action::StartWatcher);
    }
    Ok(())
}

pub fn wake(why: Wake, decision: &mut Decision, facts: &Facts) -> Flow {
    let Some(seen) = decision.task.observation.clone() else {
        return Ok(());
    };
    let saved = decision.state.cursor.clone().unwrap_or_default();
    let unsaved = seen.log.end.next.0.saturating_sub(saved.next.0);
    if seen.log.has_news() || unsaved > MOST_RECORDS_UNSAVED {
        inspect::take_in(decision, facts)?;
    }
    if !seen.log.has_news() && why == Wake::KernelMessage {
        return Ok(());
    }
    decision.then([
        Stage::StartGrace,
        Stage::Page,
        Stage::SyncDrain(Concern::News),
        Stage::Rescue,
        Stage::SetAlarm,
    ])
}

pub fn set_alarm(decision: &mut Decision, facts: &Facts) -> Flow {
    let retry = has_errands(decision, facts).then(|| facts.clock.plus(TRY_AGAIN_AFTER));
    // A grace that ended during the errands must not wait for a retry, and one that was tried must.
    let tried = decision.task.rescue_began;
    let stop = rescue::next_stop(&decision.state).filter(|at| Some(*at) > tried);
    decision.task.alarm = retry.into_iter().chain(stop).min();
    Ok(())
}

/// With no watcher, a stop would otherwise wait for the next health check.
pub fn sit_out_grace(decision: &mut Decision, facts: &Facts) -> Flow {
    let left = rescue::next_stop(&decision.state).map(|at| at.since(facts.clock));
    match left {
        Some(left) if !facts.config.jobs.watch && left <= LONGEST_GRACE_TO_SIT_OUT => {
            decision.then([Stage::Try("wait", Action::Sleep(left)), Stage::Rescue])
        }
        _ => Ok(()),
    }
}
