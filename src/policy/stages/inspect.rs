//! Probes the GPUs, reads the kernel log, and takes what they show into the state.

use std::rc::Rc;
use std::time::Duration;

use super::Stage;
use crate::checks::{self, LogCoverage, NodeFacts};
use crate::model::{
    Cause, Depth, Finding, JobId, Mode, Record, Remedy, Run, Signal, State, Uptime,
};
use crate::policy::inspection;
use crate::policy::runs::Trigger;
use crate::policy::task::{Flow, JobFate, answer, ask};
use crate::policy::{Action, Blocker, Decision, Facts, Reply, runs, site_checks};

const CONFIRM_AFTER: Duration = Duration::from_millis(250);
const WAIT_POLL: Duration = Duration::from_secs(1);
/// A healthy driver answers well within this. A slow one is not asked twice, to stay inside Slurm's limits.
const TIME_FOR_PROBING_AGAIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    LogOnly,
    Quick,
    /// Also waits a little for what should clear by itself.
    QuickWithRetry,
    Full,
}

#[derive(Clone, Copy, Debug)]
pub struct Probing {
    effort: Effort,
    time_for_old_gaps: Duration,
    until: Uptime,
    is_the_first: bool,
}

pub fn begin(
    effort: Effort,
    time_for_old_gaps: Duration,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    let task = &mut decision.task;
    (task.observation, task.results, task.could_see) = (None, None, false);
    // An NVML client would make a GPU reset fail, and the hold decides anyway.
    let must_keep_off = facts.repair_is_running && !decision.state.holds.is_empty();
    if facts.config_is_broken {
        Ok(())
    } else if effort == Effort::LogOnly || must_keep_off {
        decision.then([Stage::Observe(time_for_old_gaps)])
    } else {
        probe_regardless(effort, time_for_old_gaps, decision, facts)
    }
}

pub fn probe_regardless(
    effort: Effort,
    time_for_old_gaps: Duration,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    (decision.task.observation, decision.task.sweep) = (None, None);
    let site_checks = site_checks::due(decision.task.hook, facts.config, &decision.state);
    // A hook that tests the GPUs probes twice. Only a repair can change what these checks would say.
    let is_a_repeat = decision.task.hook.is_some() && decision.task.has_started_site_checks;
    if !site_checks.is_empty() && !is_a_repeat {
        decision.task.has_started_site_checks = true;
        decision.task.awaits_site_checks = true;
        decision.actions.push(Action::StartSiteChecks(site_checks));
    }
    decision.then([Stage::Probe(Probing {
        effort,
        time_for_old_gaps,
        until: facts.clock.plus(TIME_FOR_PROBING_AGAIN),
        is_the_first: true,
    })])
}

pub fn probe(probing: Probing, decision: &mut Decision, facts: &Facts) -> Flow {
    let depth = match probing.effort {
        Effort::Full => Depth::Survey,
        Effort::LogOnly | Effort::Quick | Effort::QuickWithRetry => Depth::Gate,
    };
    let reply = answer!(decision, Probe, Action::Probe(depth))?;
    let Some(probed) = seen(reply, decision).flatten() else {
        return Ok(());
    };

    let (now, hardware) = &*probed;
    let node = NodeFacts {
        now,
        hardware: Some(hardware),
        policy: &facts.config.policy(),
        state: &decision.state,
    };
    let findings = checks::judge(node, &LogCoverage::default(), &[]).findings;
    let remedies = findings
        .iter()
        .filter_map(|finding| Some(finding.drain?.remedy));
    let is_patient =
        probing.effort == Effort::QuickWithRetry && decision.mode(facts) == Mode::Enforce;
    let is_unconfirmed = |finding| needs_confirming(finding, &decision.state);
    let pause = if probing.is_the_first && findings.iter().any(is_unconfirmed) {
        Some(CONFIRM_AFTER)
    } else {
        (is_patient && remedies.max() == Some(Remedy::Wait)).then_some(WAIT_POLL)
    };

    match pause.filter(|pause| facts.clock.plus(*pause) < probing.until) {
        Some(pause) => {
            let again = Probing {
                is_the_first: false,
                ..probing
            };
            decision.then([
                Stage::Try("wait", Action::Sleep(pause)),
                Stage::Probe(again),
            ])
        }
        None => decision.then([Stage::SweepLeftovers(probed, probing)]),
    }
}

impl Probing {
    /// After a pause for something else. What has been waited for already is not waited for again.
    pub fn again(self, now: Uptime) -> Stage {
        Stage::Probe(Self {
            effort: match self.effort {
                Effort::QuickWithRetry => Effort::Quick,
                effort => effort,
            },
            until: now.plus(TIME_FOR_PROBING_AGAIN),
            is_the_first: true,
            ..self
        })
    }

    pub fn finish(self) -> Stage {
        Stage::Observe(self.time_for_old_gaps)
    }
}

/// A link can blink and a clock can dip, so the first sight of either is checked.
fn needs_confirming(Finding { symptom, drain }: &Finding, state: &State) -> bool {
    let mut holds = state.all_holds();
    let is_news = match drain {
        Some(_) => !holds.any(|hold| hold.symptom.is_the_same_fault(symptom)),
        None => !state.has_warned_of(symptom),
    };
    is_news
        && matches!(
            symptom.signal,
            Signal::Links | Signal::PeerAccess | Signal::Throttling
        )
}

pub fn observe(time_for_old_gaps: Duration, decision: &mut Decision) -> Flow {
    let reports = match decision.task.awaits_site_checks {
        true => answer!(decision, SiteReports, Action::AwaitSiteChecks)?,
        false => Vec::new(),
    };
    let reply = answer!(decision, Observation, Action::Observe { time_for_old_gaps })?;
    let mut observation = seen(reply, decision);
    if let Some(observation) = observation.as_mut().filter(|_| !reports.is_empty()) {
        Rc::make_mut(observation).site_checks = reports;
    }
    (decision.task.observation, decision.task.awaits_site_checks) = (observation, false);
    Ok(())
}

fn seen<T>(reply: Reply<T>, decision: &mut Decision) -> Option<T> {
    if let Err(error) = &reply {
        decision.task.blocker = Some(Blocker::Trouble(error.to_string()));
    }
    decision.or_complain("look at the node", reply)
}

pub fn take_in(decision: &mut Decision, facts: &Facts) -> Flow {
    let Some(observation) = decision.task.observation.clone() else {
        return Ok(());
    };
    let (policy, trigger) = (facts.config.policy(), decision.task.trigger.clone());
    let (results, records) = inspection::take_in(
        &mut decision.state,
        &observation,
        &policy,
        &trigger,
        facts.node,
    );
    for trouble in results
        .blind_spots()
        .chain(observation.log.journal_trouble.as_deref())
    {
        decision.complain(trouble);
    }
    let not_checked = results.not_checked.iter();
    for skipped in not_checked.filter(|skipped| skipped.signal == Signal::Site) {
        decision.complain(format_args!("site check {}", skipped.why));
    }
    decision.task.could_see = results.saw_enough();
    decision.task.results = Some(Rc::new(results));

    if let Trigger::JobEnds(job) = &trigger {
        for record in &records {
            if let Record::RunEnded {
                run,
                cause: Cause::Hardware,
            } = record
                && run.job == job.id
            {
                decision.task.job = JobFate::Killed(Box::new(Run {
                    wants_requeue: job.wants_requeue,
                    ..run.clone()
                }));
            }
        }
    }
    decision.records.extend(records);
    match trigger {
        Trigger::JobStarts(job) => decision.then([Stage::CloseDisplacedRuns(job.id)]),
        Trigger::JobEnds(_) | Trigger::NoJob => Ok(()),
    }
}

/// A run whose epilog was lost would pass for a job that shares these GPUs, until the next boot.
pub fn close_displaced_runs(job: JobId, decision: &mut Decision) -> Flow {
    let rivals = runs::rivals(&decision.state, job);
    if !rivals.is_empty() && ask!(decision, GpusAreExclusive)? {
        decision
            .records
            .extend(runs::abandon(&mut decision.state, &rivals));
    }
    Ok(())
}
