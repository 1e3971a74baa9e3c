//! Repairs the node: reset or reboot, probe, verify, and only then resume.
//!
//! A repair goes as far as it can at once. After a reboot, the health check takes it up again.

use std::time::Duration;

use super::drain::Concern;
use super::inspect::Effort;
use super::publish::Occasion;
use super::{BRIEFLY, Stage, gpu_test};
use crate::model::config::{CommandLine, TestMoment};
use crate::model::{Mode, RepairMethod, TestRequest, TestScope, TestSize};
use crate::policy::repair::{self, Failure, Progress};
use crate::policy::task::{Flow, answer, ask};
use crate::policy::{
    Action, ActionError, Blocker, Decision, DrainOwner, Facts, Initiative, LockName, Order,
    RepairStep, budget, drain,
};

const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const DRAIN_COMMAND_LIMIT: Duration = Duration::from_secs(15 * 60);
const RESET_LIMIT: Duration = Duration::from_secs(10 * 60);
/// The longest run of `dcgmi diag` takes more than an hour on eight GPUs.
const TEST_LIMIT: Duration = Duration::from_secs(3 * 60 * 60);

/// Slurm ends a health check after 60 s and a repair takes longer, so it gets a process of its own.
pub fn consider(decision: &mut Decision, facts: &Facts) -> Flow {
    if decision.mode(facts) == Mode::DryRun {
        return note(Blocker::DryRun, decision);
    }
    if facts.repair_is_running {
        return note(Blocker::RepairIsRunning, decision);
    }
    let step = repair::next_step(
        &decision.state,
        &facts.now.boot,
        decision.task.view.as_ref(),
    );
    decision.task.repair_step = Some(step);
    let blocker = match step {
        RepairStep::AwaitReboot | RepairStep::Nothing => return Ok(()),
        RepairStep::Begin(method) if !facts.config.repair.allow.permits(method) => {
            Some(Blocker::NotAllowed(method))
        }
        _ if decision.task.view.is_none() || facts.config_is_broken => return Ok(()),
        RepairStep::Verify(_) => None,
        RepairStep::Begin(method) => blocker(method, Initiative::Automatic, decision, facts)?,
    };
    let Some(blocker) = blocker else {
        return decision.then([Stage::Try("start a repair", Action::StartRepair)]);
    };
    if matches!(blocker, Blocker::TooManyOut | Blocker::Trouble(_)) {
        decision.complain(format_args!("no repair yet: {blocker}"));
    }
    note(blocker, decision)
}

fn note(blocker: Blocker, decision: &mut Decision) -> Flow {
    decision.task.blocker = Some(blocker);
    Ok(())
}

/// Ends the process, with the reason why the repair could go no further.
fn stop(blocker: Option<Blocker>, decision: &mut Decision) -> Flow {
    decision.task.blocker = blocker;
    decision.task.agenda.clear();
    Ok(())
}

fn trouble(error: ActionError) -> Option<Blocker> {
    Some(Blocker::Trouble(error.to_string()))
}

pub fn lock(initiative: Initiative, decision: &mut Decision) -> Flow {
    let (name, patience) = (LockName::Repair, LOCK_PATIENCE);
    match decision.perform(Action::Lock { name, patience })? {
        Err(ActionError::Refused(_)) => stop(Some(Blocker::RepairIsRunning), decision),
        Err(error) => stop(trouble(error), decision),
        Ok(()) => {
            decision.say("probing the GPUs");
            let inspect = Stage::Inspect(Effort::Quick, BRIEFLY);
            decision.then([inspect, Stage::TakeIn, Stage::RepairRound(initiative)])
        }
    }
}

/// Each failure makes the remedy graver, so the rounds end: reset, verify, reboot.
pub fn round(initiative: Initiative, decision: &mut Decision, facts: &Facts) -> Flow {
    if decision.mode(facts) == Mode::DryRun {
        return stop(Some(Blocker::DryRun), decision);
    }
    decision.then([
        Stage::Page,
        Stage::SyncDrain(Concern::Return),
        Stage::Publish(Occasion::InPassing),
        Stage::ChooseRepairStep(initiative),
    ])
}

pub fn choose(initiative: Initiative, decision: &mut Decision, facts: &Facts) -> Flow {
    let view = decision.task.view.as_ref();
    let step = repair::next_step(&decision.state, &facts.now.boot, view);
    let would_loop = initiative == Initiative::Automatic
        && view.is_some_and(|view| {
            repair::has_forgotten_a_reboot(&decision.state, &facts.now.boot, view)
        });
    decision.task.repair_step = Some(step);
    decision.then([Stage::RepairRound(initiative)])?;
    match step {
        RepairStep::AwaitReboot | RepairStep::Nothing => stop(None, decision),
        RepairStep::Verify(method) => probe_again(method, false, decision),
        RepairStep::Begin(RepairMethod::Reboot) if would_loop => {
            let why = "the node has no record of it, and the fault is still there";
            fail(RepairMethod::Reboot, Failure::NoCure(why.into()), decision)
        }
        RepairStep::Begin(method) => {
            let may_repair = || [Stage::BeginErrand, Stage::MayRepair(method, initiative)];
            decision.then([Stage::BeginRepair(method)])?;
            if facts.config.drain.command.is_some() {
                decision.then(may_repair())?;
                decision.then([Stage::AwaitDrainCommand])?;
            }
            decision.then(may_repair())
        }
    }
}

pub fn may_repair(
    method: RepairMethod,
    initiative: Initiative,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    match blocker(method, initiative, decision, facts)? {
        None => Ok(()),
        blocker => stop(blocker, decision),
    }
}

/// Asks Slurm afresh whether the GPUs may be touched now.
fn blocker(
    method: RepairMethod,
    initiative: Initiative,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow<Option<Blocker>> {
    let is_automatic = initiative == Initiative::Automatic;
    if is_automatic && !facts.config.repair.allow.permits(method) {
        return Ok(Some(Blocker::NotAllowed(method)));
    }
    let answer = decision.ask_about_node()?;
    match answer.map(|(view, _)| drain::owner(&decision.state, &view)) {
        Err(error) => return Ok(trouble(error)),
        Ok(DrainOwner::Nobody) => return Ok(Some(Blocker::InService)),
        Ok(DrainOwner::SomebodyElse) if is_automatic => return Ok(Some(Blocker::ForeignDrain)),
        Ok(DrainOwner::Us | DrainOwner::SomebodyElse) => {}
    }
    let jobs = jobs_in_the_way(decision)?;
    if jobs.is_some() || !is_automatic {
        return Ok(jobs);
    }
    Ok(ask!(decision, Cluster)?.map_or_else(trouble, |cluster| {
        budget::too_many_out(&cluster, facts.config.drain.budget).then_some(Blocker::TooManyOut)
    }))
}

fn jobs_in_the_way(decision: &mut Decision) -> Flow<Option<Blocker>> {
    Ok(ask!(decision, JobsOnNode)?.map_or_else(trouble, |jobs| {
        (!jobs.is_empty()).then(|| Blocker::Jobs(jobs.join(", ")))
    }))
}

/// A reset erases the evidence that the command may still be collecting.
pub fn await_drain_command(decision: &mut Decision) -> Flow {
    if decision.task.answers.is_empty() {
        decision.say("waiting for drain.command to finish");
    }
    let (name, patience) = (LockName::DrainCommand, DRAIN_COMMAND_LIMIT);
    let reply = decision.perform(Action::Lock { name, patience })?;
    decision.or_complain("wait any longer for drain.command", reply);
    decision.actions.push(Action::Unlock(name));
    Ok(())
}

pub fn begin(method: RepairMethod, decision: &mut Decision, facts: &Facts) -> Flow {
    decision
        .records
        .extend(repair::begin(&mut decision.state, method, &facts.now.boot));
    // Somebody may have cleared or paused the node meanwhile, and then no prolog keeps jobs away.
    if decision.state.repair.is_none() {
        return stop(Some(Blocker::InService), decision);
    }
    match method {
        RepairMethod::Reset => {
            decision.say(format!("running {}", facts.config.repair.reset_command));
            decision.then([Stage::Reset])
        }
        RepairMethod::Reboot => {
            decision.say("asking Slurm to reboot the node");
            decision.then([Stage::Reboot])
        }
    }
}

pub fn reset(decision: &mut Decision, facts: &Facts) -> Flow {
    let (command, limit) = (facts.config.repair.reset_command.clone(), RESET_LIMIT);
    let Err(error) = decision.perform(Action::Run { command, limit })? else {
        repair::reset_is_done(&mut decision.state, facts.now.uptime);
        return Ok(());
    };
    let holders = answer!(decision, GpuHolders, Action::FindGpuHolders)?;
    let why = match holders.is_empty() {
        true => error.to_string(),
        false => format!("{error}; the GPUs are held open by {}", holders.join(", ")),
    };
    fail(RepairMethod::Reset, Failure::NoCure(why), decision)
}

pub fn reboot(decision: &mut Decision) -> Flow {
    let blocker = match decision.order(Order::Reboot)? {
        Ok(()) => None,
        // A person's reboot must still end the hold.
        Err(ActionError::Refused(said)) => {
            let why = format!(
                "Slurm refused the reboot, as it does when slurm.conf has no RebootProgram: {said}"
            );
            let records = repair::abandon(&mut decision.state, RepairMethod::Reboot, why.clone());
            decision.records.extend(records);
            Some(Blocker::Trouble(why))
        }
        Err(error) => trouble(error),
    };
    stop(blocker, decision)
}

fn probe_again(method: RepairMethod, has_passed_test: bool, decision: &mut Decision) -> Flow {
    decision.say(format!("probing the GPUs after the {method}"));
    let inspect = Stage::Inspect(Effort::QuickWithRetry, BRIEFLY);
    decision.then([
        inspect,
        Stage::TakeIn,
        Stage::Page,
        Stage::Verify {
            method,
            has_passed_test,
        },
    ])
}

pub fn verify(
    method: RepairMethod,
    has_passed_test: bool,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    let results = decision.task.results.clone().unwrap_or_default();
    match repair::progress(&decision.state, &results, method) {
        Progress::TooEarly => stop(None, decision),
        Progress::Persists(faults) => fail(method, Failure::Persists(faults), decision),
        Progress::Cured if gpu_test::is_due_after_repair(decision, facts) => {
            decision.then([Stage::BeginErrand, Stage::BeginGpuTest(method)])
        }
        Progress::Cured => match facts.config.repair.verify_command.clone() {
            Some(command) if !has_passed_test => {
                decision.then([Stage::BeginErrand, Stage::BeginTest(method, command)])
            }
            _ => {
                decision
                    .records
                    .extend(repair::succeed(&mut decision.state, method));
                Ok(())
            }
        },
    }
}

pub fn begin_gpu_test(method: RepairMethod, decision: &mut Decision) -> Flow {
    if let Some(blocker) = jobs_in_the_way(decision)? {
        return stop(Some(blocker), decision);
    }
    repair::test_begins(&mut decision.state);
    let request = TestRequest {
        size: TestSize::Full,
        job: None,
        scope: TestScope::EmptyNode,
    };
    decision.then([
        // The wiring says what speeds to expect.
        Stage::Inspect(Effort::Full, BRIEFLY),
        Stage::TakeIn,
        Stage::TestGpus(Some(TestMoment::Repair), request),
        Stage::EndGpuTest(method),
    ])
}

pub fn end_gpu_test(method: RepairMethod, decision: &mut Decision) -> Flow {
    let tested = decision.task.gpu_test.as_deref();
    match tested.map(|(_, judged)| judged.failures.join("; ")) {
        Some(why) if !why.is_empty() => fail(method, Failure::FailedVerification(why), decision),
        _ => probe_again(method, false, decision),
    }
}

pub fn begin_test(method: RepairMethod, command: CommandLine, decision: &mut Decision) -> Flow {
    // A pause or a storm can have let jobs in since the repair began.
    if let Some(blocker) = jobs_in_the_way(decision)? {
        return stop(Some(blocker), decision);
    }
    repair::test_begins(&mut decision.state);
    decision.say(format!("running {command}"));
    decision.then([Stage::Test(method, command)])
}

pub fn test(method: RepairMethod, command: CommandLine, decision: &mut Decision) -> Flow {
    let limit = TEST_LIMIT;
    match decision.perform(Action::Run { command, limit })? {
        // Load can bring a fault back that an idle GPU hides.
        Ok(()) => probe_again(method, true, decision),
        Err(error) => fail(
            method,
            Failure::FailedVerification(error.to_string()),
            decision,
        ),
    }
}

fn fail(method: RepairMethod, failure: Failure, decision: &mut Decision) -> Flow {
    decision.say(format!("the {method} did not help: {}", failure.why()));
    decision
        .records
        .extend(repair::fail(&mut decision.state, method, failure));
    Ok(())
}
