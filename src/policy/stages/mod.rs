//! What each program does, in order. An event sets an agenda of stages, and a stage may add more.

mod comments;
mod drain;
mod gpu_test;
mod inspect;
mod jobs;
mod leftovers;
mod publish;
mod repair;
mod rescue;
mod step;
mod watch;

use std::rc::Rc;
use std::time::Duration;

use super::gpu_test::Round as TestingRound;
use super::runs::Trigger;
use super::task::Flow;
use super::{Action, Decision, Event, Facts, Initiative, Order, Wake, operator};
use crate::model::config::{CommandLine, HookName, TestMoment};
use crate::model::{
    DueComment, GpuTest, Hardware, JobId, JobScript, JobStep, Mode, Moment, NodeField, Process,
    QueuedJob, RepairMethod, StepId, TestRequest, TestSize,
};
use comments::{Delivery, Retries};
use drain::{Concern, Round};
use inspect::{Effort, Probing};
use publish::Occasion;

pub use leftovers::Sweep;
pub use watch::needs_watcher;

/// Slurm kills a health check after 60 s, and a drain needs some of that.
const LONGEST_SAFE_PROBE: Duration = Duration::from_secs(40);
/// What the journal may take over old gaps, while a job waits and while none does.
const BRIEFLY: Duration = Duration::from_millis(1500);
const THOROUGHLY: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub enum Stage {
    Inspect(Effort, Duration),
    Probe(Probing),
    SweepLeftovers(Rc<(Moment, Hardware)>, Probing),
    Kill(Process),
    Observe(Duration),
    TakeIn,
    TrustLastProbe,
    CloseDisplacedRuns(JobId),
    Page,

    TestAfterJob,
    AwaitTurnToTest(TestMoment, TestRequest),
    TestGpus(gpu_test::Occasion, TestRequest),
    TestRound(gpu_test::Occasion, GpuTest, TestingRound),

    SyncDrain(Concern),
    TakeTurn {
        concern: Concern,
        had_unsent: bool,
    },
    Reconcile(Round),
    Send(Order, Round),

    Publish(Occasion),
    PublishIn(NodeField),
    WriteNotice(NodeField, String),

    GateJob,
    TurnAway,
    RequeueRejected(JobId, String),
    Requeue(JobId, QueuedJob),
    RequeueVictim,
    RequeueKilled(JobId),
    LeaveRequeueNote,
    Conclude(JobScript),

    StartGrace,
    Rescue,
    CommentNow {
        job: JobId,
        writes: u8,
    },
    WarnJob(JobId),
    ChooseStop(JobId, Option<StepId>),
    Stop(JobId, rescue::Stop),

    Wake(Wake),
    SetAlarm,
    SitOutGrace,
    HandOver,

    WriteComments(Retries),
    IdentifyJob(DueComment),
    Deliver(Delivery),
    Write(Order, Delivery),

    BeforeStep(JobStep),
    AfterStep(JobStep),
    ExplainRerun(JobId),
    PromiseRequeue(JobId),

    ConsiderRepair,
    LockRepair(Initiative),
    RepairRound(Initiative),
    ChooseRepairStep(Initiative),
    MayRepair(RepairMethod, Initiative),
    AwaitDrainCommand,
    BeginRepair(RepairMethod),
    Reset,
    Reboot,
    Verify {
        method: RepairMethod,
        has_passed_test: bool,
    },
    BeginGpuTest(RepairMethod),
    EndGpuTest(RepairMethod),
    BeginTest(RepairMethod, CommandLine),
    Test(RepairMethod, CommandLine),

    Clear {
        forgets_baseline: bool,
    },
    Pause(Duration),

    BeginErrand,
    /// An action that nothing depends on. The words say what could not be done.
    Try(&'static str, Action),
    /// An action that has no answer.
    Do(Action),
}

/// Sets the agenda, or hands an answer to the stage that waits for it.
pub fn take_up(event: &Event, decision: &mut Decision, facts: &Facts) {
    use Stage::*;
    let inspect =
        |effort, time_for_old_gaps| [Inspect(effort, time_for_old_gaps), TakeIn, StartGrace, Page];
    // An administrator's decision covers all that has been logged up to now.
    let overrule = |stage| vec![Inspect(Effort::LogOnly, Duration::ZERO), TakeIn, stage];
    let task = &mut decision.task;

    let agenda: Vec<Stage> = match event.clone() {
        Event::Answer(answer) => return task.answers.push(answer),
        Event::JobStarts(job) => {
            task.hook = Some(HookName::Prolog);
            task.trigger = job.map_or(Trigger::NoJob, Trigger::JobStarts);
            let then = [SyncDrain(Concern::Holds), GateJob, HandOver];
            [&inspect(Effort::QuickWithRetry, BRIEFLY)[..], &then].concat()
        }
        Event::JobEnds(job) => {
            task.hook = Some(HookName::Epilog);
            let mut test = Vec::new();
            match job {
                Some(job) if gpu_test::is_due_after(&job, facts) => {
                    task.failed_job = Some(job);
                    test = vec![Inspect(Effort::Quick, BRIEFLY), TakeIn, TestAfterJob];
                }
                job => task.trigger = job.map_or(Trigger::NoJob, Trigger::JobEnds),
            }
            // A requeue would undo a comment that came before it.
            let then = [
                SyncDrain(match decision.state.is_in_a_storm() {
                    // The next prolog asks whether it is over, and that question is about every node.
                    true => Concern::News,
                    false => Concern::Holds,
                }),
                RequeueVictim,
                WriteComments(Retries::Skip),
                LeaveRequeueNote,
                Publish(Occasion::InPassing),
                Conclude(JobScript::Epilog),
                HandOver,
            ];
            [&test[..], &inspect(Effort::Quick, BRIEFLY), &then].concat()
        }
        Event::StepStarts(step) => vec![Inspect(Effort::LogOnly, Duration::ZERO), BeforeStep(step)],
        Event::StepEnds(step) => vec![Inspect(Effort::LogOnly, Duration::ZERO), AfterStep(step)],
        Event::WatcherWakes(why) => vec![Observe(Duration::ZERO), Wake(why)],
        Event::HealthCheck => {
            task.hook = Some(HookName::Healthcheck);
            let mut agenda = Vec::new();
            // The faults that hang a driver are logged too, and must not be lost with a run that is killed
            // in its probe. But until a probe has named the GPUs, a hold could not say which it is about.
            if facts.config.timeouts.probe > LONGEST_SAFE_PROBE && !decision.state.gpus.is_empty() {
                agenda.extend(inspect(Effort::LogOnly, Duration::ZERO));
                agenda.extend([SyncDrain(Concern::News), Rescue]);
            }
            agenda.extend(inspect(Effort::Quick, THOROUGHLY));
            agenda.extend([SyncDrain(Concern::Return), Rescue, HandOver]);
            agenda.extend([BeginErrand, ConsiderRepair, WriteComments(Retries::Include)]);
            agenda.extend([SitOutGrace, Publish(Occasion::HealthCheck)]);
            agenda
        }
        Event::Repair(initiative) => vec![LockRepair(initiative)],
        Event::Clear { forgets_baseline } => overrule(Clear { forgets_baseline }),
        Event::Pause(length) => overrule(Pause(length)),
        Event::Check => vec![
            Inspect(Effort::Quick, BRIEFLY),
            TakeIn,
            SyncDrain(Concern::Holds),
        ],
        Event::Test(request) => vec![
            match request.size {
                TestSize::Quick => Inspect(Effort::Quick, BRIEFLY),
                TestSize::Full => Inspect(Effort::Full, BRIEFLY),
            },
            TakeIn,
            TestGpus(None, request),
            SyncDrain(Concern::Holds),
        ],
        Event::Status => vec![
            Inspect(Effort::LogOnly, Duration::ZERO),
            TakeIn,
            TrustLastProbe,
            SyncDrain(Concern::Return),
            BeginErrand,
            ConsiderRepair,
        ],
        Event::Survey => vec![SyncDrain(Concern::Holds), Inspect(Effort::Full, BRIEFLY)],
    };
    task.agenda = agenda.into();
}

/// Works through the agenda, until a stage needs an answer or none is left.
pub fn work(decision: &mut Decision, facts: &Facts) {
    while let Some(stage) = decision.task.agenda.pop_front() {
        if run(stage.clone(), decision, facts).is_err() {
            return decision.task.agenda.push_front(stage);
        }
        decision.task.answers.clear();
    }
    decision.actions.push(Action::Exit(decision.task.exit));
}

fn run(stage: Stage, decision: &mut Decision, facts: &Facts) -> Flow {
    use Stage::*;
    match stage {
        // Dry-run mode changes nothing outside the node's own records, unless it is told to publish.
        Page | SyncDrain(_) | RequeueVictim | Rescue | CommentNow { .. } | WriteComments(_)
            if decision.mode(facts) == Mode::DryRun =>
        {
            Ok(())
        }

        Inspect(effort, time_for_old_gaps) => {
            inspect::begin(effort, time_for_old_gaps, decision, facts)
        }
        Probe(probing) => inspect::probe(probing, decision, facts),
        SweepLeftovers(probed, probing) => leftovers::sweep(&probed, probing, decision, facts),
        Kill(victim) => leftovers::kill(victim, decision, facts),
        Observe(time_for_old_gaps) => inspect::observe(time_for_old_gaps, decision),
        TakeIn => inspect::take_in(decision, facts),
        TrustLastProbe => {
            decision.task.could_see = !decision.state.blind;
            Ok(())
        }
        CloseDisplacedRuns(job) => inspect::close_displaced_runs(job, decision),
        Page => drain::page(decision, facts),

        TestAfterJob => gpu_test::after_job(decision, facts),
        AwaitTurnToTest(moment, request) => gpu_test::await_turn(moment, request, decision, facts),
        TestGpus(occasion, request) => gpu_test::begin(occasion, &request, decision, facts),
        TestRound(occasion, test, round) => gpu_test::round(occasion, test, round, decision, facts),

        SyncDrain(concern) => drain::sync(concern, decision, facts),
        TakeTurn {
            concern,
            had_unsent,
        } => drain::take_turn(concern, had_unsent, decision, facts),
        Reconcile(round) => drain::reconcile(round, decision, facts),
        Send(order, round) => drain::send(order, round, decision),

        Publish(occasion) => publish::begin(occasion, decision, facts),
        PublishIn(field) => publish::compare(field, decision, facts),
        WriteNotice(field, text) => publish::write(field, text, decision),

        GateJob => jobs::gate(decision, facts),
        TurnAway => jobs::turn_away(decision, facts),
        RequeueRejected(job, fault) => jobs::requeue_rejected(job, &fault, decision, facts),
        Requeue(job, queued) => jobs::requeue(job, queued, decision, facts),
        RequeueVictim => jobs::requeue_victim(decision, facts),
        RequeueKilled(job) => jobs::requeue_killed(job, decision, facts),
        LeaveRequeueNote => comments::leave_requeue_note(decision, facts),
        Conclude(script) => jobs::conclude(script, decision, facts),

        StartGrace => rescue::start_grace(decision, facts),
        Rescue => rescue::begin(decision, facts),
        CommentNow { job, writes } => rescue::comment(job, writes, decision, facts),
        WarnJob(job) => rescue::warn(job, decision, facts),
        ChooseStop(job, step) => rescue::choose_stop(job, step, decision, facts),
        Stop(job, stop) => rescue::stop(job, stop, decision),

        Wake(why) => watch::wake(why, decision, facts),
        SetAlarm => watch::set_alarm(decision, facts),
        SitOutGrace => watch::sit_out_grace(decision, facts),
        HandOver => watch::hand_over(decision, facts),

        WriteComments(retries) => comments::write_all(retries, decision, facts),
        IdentifyJob(due) => comments::identify_job(due, decision, facts),
        Deliver(delivery) => comments::deliver(delivery, decision, facts),
        Write(order, delivery) => comments::write(order, delivery, decision, facts),

        BeforeStep(step) => step::before(&step, decision, facts),
        AfterStep(step) => step::after(&step, decision, facts),
        ExplainRerun(job) => step::explain_rerun(job, decision),
        PromiseRequeue(job) => step::promise_requeue(job, decision),

        ConsiderRepair => repair::consider(decision, facts),
        LockRepair(initiative) => repair::lock(initiative, decision),
        RepairRound(initiative) => repair::round(initiative, decision, facts),
        ChooseRepairStep(initiative) => repair::choose(initiative, decision, facts),
        MayRepair(method, initiative) => repair::may_repair(method, initiative, decision, facts),
        AwaitDrainCommand => repair::await_drain_command(decision),
        BeginRepair(method) => repair::begin(method, decision, facts),
        Reset => repair::reset(decision, facts),
        Reboot => repair::reboot(decision),
        Verify {
            method,
            has_passed_test,
        } => repair::verify(method, has_passed_test, decision, facts),
        BeginGpuTest(method) => repair::begin_gpu_test(method, decision),
        EndGpuTest(method) => repair::end_gpu_test(method, decision),
        BeginTest(method, command) => repair::begin_test(method, command, decision),
        Test(method, command) => repair::test(method, command, decision),

        Clear { forgets_baseline } => {
            if forgets_baseline {
                operator::forget_baseline(&mut decision.state);
            }
            decision
                .records
                .extend(operator::clear(&mut decision.state));
            Ok(())
        }
        Pause(length) => {
            decision
                .records
                .extend(operator::pause(&mut decision.state, length, facts.now.wall));
            Ok(())
        }
        BeginErrand => {
            decision.begin_errand(facts);
            Ok(())
        }
        Try(doing, action) => {
            let reply = decision.perform(action)?;
            decision.or_complain(doing, reply);
            Ok(())
        }
        Do(action) => {
            decision.actions.push(action);
            Ok(())
        }
    }
}
