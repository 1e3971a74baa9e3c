//! Runs the GPU test, for a person or at the moments in `test.when`, and takes its findings into the state.

use std::rc::Rc;

use super::inspect::Effort;
use super::{BRIEFLY, Stage};
use crate::checks;
use crate::model::config::TestMoment;
use crate::model::{
    Allocation, Check, GpuTest, Job, JobId, Signal, TestRequest, TestScope, TestSize,
};
use crate::policy::gpu_test::{self, Round};
use crate::policy::inspection;
use crate::policy::runs::Trigger;
use crate::policy::task::{Flow, answer};
use crate::policy::{Action, Decision, Facts, LockName};

/// `None` when a person asks.
pub type Occasion = Option<TestMoment>;

fn is_disabled(facts: &Facts) -> bool {
    facts.config_is_broken || facts.config.checks.disable.contains(&Check::Test)
}

fn is_wanted(moment: TestMoment, facts: &Facts) -> bool {
    facts.config.test.when.contains(&moment) && !is_disabled(facts)
}

/// A held node has its verdict, and work on a GPU that is known to be bad would only hang.
fn has_work_for(job: Option<JobId>, decision: &mut Decision, facts: &Facts) -> bool {
    let has_gpus = |job| {
        let run = decision.state.open_run(job);
        run.is_some_and(|run| run.allocation != Allocation::Gpus(Vec::new()))
    };
    job.is_none_or(has_gpus) && decision.state.holds_in(decision.mode(facts)).is_empty()
}

/// The stages that a prolog must go through before it admits its job, if any are left. One that does not
/// test still takes its turn, since an epilog may be testing the GPUs that its job has been given.
pub fn before_job(decision: &mut Decision, facts: &Facts) -> Option<Vec<Stage>> {
    let job = match &decision.task.trigger {
        Trigger::JobStarts(job) => Some(job.id),
        Trigger::JobEnds(_) | Trigger::NoJob => None,
    };
    let tests = is_wanted(TestMoment::Prolog, facts);
    let is_due = (tests || is_wanted(TestMoment::FailedJob, facts))
        && !decision.task.has_tested
        && has_work_for(job, decision, facts);
    decision.task.has_tested |= is_due;
    let mut stages = is_due.then(|| in_turn(TestMoment::Prolog, job).to_vec())?;
    if tests {
        // Work can bring out a fault that only the driver reports.
        stages.extend([
            Stage::Inspect(Effort::Quick, BRIEFLY),
            Stage::TakeIn,
            Stage::StartGrace,
            Stage::Page,
        ]);
    }
    Some(stages)
}

pub fn is_due_after(job: &Job, facts: &Facts) -> bool {
    is_wanted(TestMoment::FailedJob, facts) && job.has_failed()
}

/// The job's run is closed only by the next inspection, so that what the test finds can explain its end.
pub fn after_job(decision: &mut Decision, facts: &Facts) -> Flow {
    let Some(job) = decision.task.failed_job.take() else {
        return Ok(());
    };
    let id = Some(job.id);
    decision.task.trigger = Trigger::JobEnds(job);
    match has_work_for(id, decision, facts) {
        true => decision.then(in_turn(TestMoment::FailedJob, id)),
        false => Ok(()),
    }
}

/// No reading can show that a fault which only the test found is cured.
pub fn is_due_after_repair(decision: &Decision, facts: &Facts) -> bool {
    let mut checks = decision
        .state
        .holds
        .iter()
        .map(|hold| hold.symptom.signal.check());
    let is_needed = checks.any(|check| check == Check::Test);
    (is_wanted(TestMoment::Repair, facts) || is_needed) && !decision.task.has_tested
}

fn in_turn(moment: TestMoment, job: Option<JobId>) -> [Stage; 2] {
    let request = TestRequest {
        size: TestSize::Quick,
        job,
        scope: TestScope::Free,
    };
    [
        Stage::AwaitTurnToTest(moment, request),
        Stage::Do(Action::Unlock(LockName::Test)),
    ]
}

/// Hooks take turns, so that no job starts on a GPU that another prolog is testing.
pub fn await_turn(
    moment: TestMoment,
    request: TestRequest,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    // Long enough for the hook before us to sit through a hang and its repeat.
    let (name, patience) = (LockName::Test, 3 * facts.config.test.timeout);
    let reply = decision.perform(Action::Lock { name, patience })?;
    // The hook before us may have found a fault.
    match decision.or_complain("take a turn at the GPU test", reply) {
        Some(()) if is_wanted(moment, facts) && has_work_for(request.job, decision, facts) => {
            begin(Some(moment), &request, decision, facts)
        }
        _ => Ok(()),
    }
}

pub fn begin(
    occasion: Occasion,
    request: &TestRequest,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    decision.task.has_tested = true;
    let observation = decision.task.observation.as_ref();
    let hardware = observation.and_then(|seen| seen.hardware.as_ref());
    let Some(hardware) = hardware.filter(|_| !is_disabled(facts)) else {
        return Ok(());
    };
    let test = gpu_test::begin(request, hardware, &decision.state);
    go_on(occasion, test, decision, facts)
}

fn go_on(occasion: Occasion, test: GpuTest, decision: &mut Decision, facts: &Facts) -> Flow {
    let Some(round) = gpu_test::next_round(&test) else {
        take_in(occasion, test, decision, facts);
        return Ok(());
    };
    // A job's hook is silent on a healthy node.
    if matches!(occasion, None | Some(TestMoment::Repair)) {
        decision.say(&round.words);
    }
    let pause = (!round.after.is_zero()).then_some(Stage::Try("wait", Action::Sleep(round.after)));
    decision.then(
        pause
            .into_iter()
            .chain([Stage::TestRound(occasion, test, round)]),
    )
}

pub fn round(
    occasion: Occasion,
    mut test: GpuTest,
    round: Round,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    let attempts = answer!(decision, Attempts, Action::Test(round.trials))?;
    test.attempts.extend(attempts);
    go_on(occasion, test, decision, facts)
}

fn take_in(occasion: Occasion, test: GpuTest, decision: &mut Decision, facts: &Facts) {
    let observation = decision.task.observation.clone().unwrap_or_default();
    let mut judged = checks::test::judge(&test, observation.gpus());
    // Only then can the fault have been the end of a job.
    if occasion == Some(TestMoment::FailedJob) {
        let findings = judged.results.findings.iter_mut();
        for drain in findings.filter_map(|finding| finding.drain.as_mut()) {
            drain.kills_jobs = true;
        }
    }
    if facts.config.checks.drain_on.contains(&Check::Test) {
        judged.drain_on_warnings();
    }
    // The site has asked for a test, and must not believe that it is getting one.
    let has_worked = judged.results.fit.iter().any(|(it, _)| *it == Signal::Cuda);
    if !has_worked
        && !test.gpus.is_empty()
        && let Some(skipped) = judged.results.not_checked.last()
    {
        decision.complain(format_args!("no GPU passed the test: {}", skipped.why));
    }
    let (state, policy) = (&mut decision.state, facts.config.policy());
    let records = inspection::take_in_test(state, &judged.results, &facts.now, &policy);
    decision.records.extend(records);
    decision.task.gpu_test = Some(Rc::new((test, judged)));
}
