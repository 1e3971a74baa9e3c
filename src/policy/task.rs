//! What one process remembers between its decisions, and how a stage asks for what it lacks.

use std::collections::VecDeque;
use std::fmt::Display;
use std::rc::Rc;

use super::runs::Trigger;
use super::stages::{Stage, Sweep};
use super::{
    Action, Answer, Decision, DrainOwner, Exit, Facts, Order, Question, RepairStep, Reply,
};
use crate::checks::CheckResults;
use crate::checks::test::TestResults;
use crate::model::config::HookName;
use crate::model::{
    ControllerStart, GpuTest, Job, Mode, NodeView, Observation, QueuedJob, RepairMethod, Run,
    Uptime,
};

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub(super) agenda: VecDeque<Stage>,
    /// The answers that the first stage on the agenda has had so far.
    pub(super) answers: Vec<Answer>,
    /// For the present errand in Slurm.
    pub(super) deadline: Uptime,
    /// For all errands together, where somebody will not wait for each.
    pub(super) last_deadline: Option<Uptime>,
    /// `None` for a step, the watcher, a repair and a person's command.
    pub(super) hook: Option<HookName>,
    pub(super) trigger: Trigger,
    /// It has ended, but becomes the trigger only once its GPUs are to be tested.
    pub(super) failed_job: Option<Job>,
    pub(super) job: JobFate,
    /// Whose the node's drain was at the last word from the controller.
    pub(super) owner: Option<DrainOwner>,
    pub(super) view: Option<NodeView>,
    /// Whether the last inspection could read both the GPUs and the log.
    pub(super) could_see: bool,
    /// A process tests the GPUs once at most.
    pub(super) has_tested: bool,
    /// Every stop that was due by then has been tried.
    pub(super) rescue_began: Option<Uptime>,
    pub(super) sweep: Option<Sweep>,
    pub(super) has_started_site_checks: bool,
    pub(super) awaits_site_checks: bool,
    pub(super) exit: Exit,

    /// The last inspection, and what the checks made of it.
    pub observation: Option<Rc<Observation>>,
    pub results: Option<Rc<CheckResults>>,
    pub gpu_test: Option<Rc<(GpuTest, TestResults)>>,
    /// What a repair would do next, once that has been considered.
    pub repair_step: Option<RepairStep>,
    pub blocker: Option<Blocker>,
    /// When the watcher must wake again, even if the kernel is silent.
    pub alarm: Option<Uptime>,
}

/// How far a prolog or an epilog has got with its job.
#[derive(Clone, Debug, Default)]
pub(super) enum JobFate {
    #[default]
    Undecided,
    TurnedAway,
    /// It was to be turned away, but has been cancelled or has ended elsewhere.
    CalledOff,
    /// Hardware killed it.
    Killed(Box<Run>),
    /// With the note for its next run.
    Requeued(QueuedJob, String),
}

/// Why the node is not being repaired or resumed just now.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Blocker {
    #[error("the node is in dry-run mode or paused")]
    DryRun,
    #[error("another repair is running; gpuvet status shows when it has ended")]
    RepairIsRunning,
    #[error("the node is not drained, so a job could start at any moment")]
    InService,
    #[error("somebody else has drained the node")]
    ForeignDrain,
    #[error("the node still has jobs: {0}")]
    Jobs(String),
    #[error("repair.allow does not permit a {0}")]
    NotAllowed(RepairMethod),
    #[error("more than drain.budget nodes are out, so they may share one cause")]
    TooManyOut,
    #[error("repair.resume is off")]
    ResumeIsOff,
    #[error("NVML or the kernel log cannot be read")]
    Blind,
    #[error("an epilog or a reboot has yet to end")]
    Unsettled,
    #[error("{0}")]
    Trouble(String),
}

/// A stage has asked for something, and will be run again, from its start, when the answer is there.
/// So a stage asks first, and changes the state only afterwards.
#[derive(Debug)]
pub(super) struct Waiting;

pub(super) type Flow<T = ()> = Result<T, Waiting>;

/// The answer of this kind, if the stage has had it. Otherwise the action is requested.
macro_rules! answer {
    ($decision:expr, $kind:ident, $action:expr) => {{
        let known = $decision
            .task
            .answers
            .iter()
            .find_map(|answer| match answer {
                $crate::policy::Answer::$kind(reply) => Some(reply.clone()),
                _ => None,
            });
        known.ok_or_else(|| $decision.request($action))
    }};
}

/// Slurm's answer to a [`Question`]: `ask!(decision, Job(id))?`.
macro_rules! ask {
    ($decision:expr, $kind:ident $(($about:expr))?) => {{
        let action = $decision.question($crate::policy::Question::$kind $(($about))?);
        $crate::policy::task::answer!($decision, $kind, action)
    }};
}

pub(super) use {answer, ask};

impl Decision {
    pub(super) fn request(&mut self, action: Action) -> Waiting {
        self.actions.push(action);
        Waiting
    }

    pub(super) fn question(&self, question: Question) -> Action {
        let deadline = self.task.deadline;
        Action::Ask { question, deadline }
    }

    /// A stage has at most one such action.
    pub(super) fn perform(&mut self, action: Action) -> Flow<Reply<()>> {
        answer!(self, Done, action)
    }

    pub(super) fn action(&self, order: Order) -> Action {
        let deadline = self.task.deadline;
        Action::Order { order, deadline }
    }

    pub(super) fn order(&mut self, order: Order) -> Flow<Reply<()>> {
        self.perform(self.action(order))
    }

    /// The controller's start is asked on both sides: one controller's answer must not be credited to
    /// its successor.
    pub(super) fn ask_about_node(&mut self) -> Flow<Reply<(NodeView, ControllerStart)>> {
        use Answer::{ControllerStart as Start, Node};
        let question = match &self.task.answers[..] {
            [Start(Err(error))] | [_, Node(Err(error))] | [_, _, Start(Err(error))] => {
                return Ok(Err(error.clone()));
            }
            [Start(Ok(before)), Node(Ok(view)), Start(Ok(after)), ..] if before == after => {
                return Ok(Ok((view.clone(), after.clone())));
            }
            [_] => Question::Node,
            [_, _] => Question::ControllerStart,
            _ => {
                self.task.answers.clear();
                Question::ControllerStart
            }
        };
        Err(self.request(self.question(question)))
    }

    /// Puts stages at the head of the agenda, in this order.
    pub(super) fn then(&mut self, stages: impl IntoIterator<Item = Stage>) -> Flow {
        let rest = std::mem::replace(&mut self.task.agenda, stages.into_iter().collect());
        self.task.agenda.extend(rest);
        Ok(())
    }

    /// Each errand has a deadline of its own, so that a slow drain cannot use up the time for a requeue.
    pub(super) fn begin_errand(&mut self, facts: &Facts) {
        let deadline = facts.clock.plus(facts.config.timeouts.slurm);
        self.task.deadline = deadline.min(self.task.last_deadline.unwrap_or(deadline));
    }

    pub(super) fn say(&mut self, line: impl Into<String>) {
        self.actions.push(Action::Say(line.into()));
    }

    pub(super) fn complain(&mut self, trouble: impl Display) {
        self.actions.push(Action::Complain(trouble.to_string()));
    }

    /// The value, or `None` after a complaint.
    pub(super) fn or_complain<T>(&mut self, doing: &str, reply: Reply<T>) -> Option<T> {
        let complain = |error| self.complain(format_args!("could not {doing}: {error}"));
        reply.map_err(complain).ok()
    }

    pub(super) fn mode(&self, facts: &Facts) -> Mode {
        self.state.mode(&facts.config.policy())
    }

    pub(super) fn turns_jobs_away(&self, facts: &Facts) -> bool {
        self.state.turns_jobs_away(&facts.config.policy())
    }
}
