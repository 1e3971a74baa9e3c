//! What the plugin runs at a step's start and end. It reads the log and the state, and never probes.

use std::io::Write;
use std::time::Duration;

use super::is_enforcing;
use crate::hooks::act::{Effort, LocalNode, Role};
use crate::host::process;
use crate::model::{Blame, JobId, Run};
use crate::policy::attribution::{self, wording};
use crate::policy::{Trigger, requeue};

/// The exit status that makes the plugin refuse the step: `EX_TEMPFAIL`.
pub const REFUSE: u8 = 75;

// Both are inside the plugin's deadlines.
const SLURM_LIMIT_AT_START: Duration = Duration::from_secs(1);
const SLURM_LIMIT_AT_END: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct Step {
    edge: Edge,
    #[arg(long)]
    job: JobId,
    #[arg(long)]
    batch: bool,
    #[arg(long)]
    mode: Option<StepMode>,
    /// The step's places in the GRES list. They come from the job's environment, so they only
    /// narrow what it is told.
    #[arg(long, value_delimiter = ',')]
    gpus: Vec<u32>,
    /// No more tasks of the step are left on this node.
    #[arg(long)]
    last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Edge {
    Start,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum StepMode {
    Quiet,
    Report,
    Strict,
}

impl Step {
    /// Returns whether the step must be refused.
    pub fn run(&self, node: &LocalNode) -> bool {
        process::ignore_termination();
        let limit = if self.edge == Edge::Start {
            SLURM_LIMIT_AT_START
        } else {
            SLURM_LIMIT_AT_END
        };
        node.slurm.allow(limit.min(node.config.timeouts.slurm));

        // With nothing new in the log, a step writes nothing.
        let observation = node.observe(Effort::LogOnly).ok().flatten();
        if let Some(news) =
            observation.filter(|seen| !seen.log.events.is_empty() || !seen.log.gaps.is_empty())
        {
            node.take_in(&news, &Trigger::Look);
        }

        let run = node
            .state()
            .runs
            .iter()
            .find(|run| run.job == self.job && run.ended.is_none())
            .cloned();
        let (lines, is_refused) = match (&run, self.edge) {
            (Some(run), Edge::Start) => self.at_start(node, run),
            (Some(run), Edge::End) => (self.at_end(node, run), false),
            (None, _) => (self.without_a_run(node), false),
        };
        for line in lines.iter().filter(|_| self.mode != Some(StepMode::Quiet)) {
            let _ = writeln!(std::io::stdout(), "gpuvet: {line}");
        }

        // The job may go on for days, so the drain does not wait for its epilog.
        let is_unannounced = node
            .state()
            .holds
            .iter()
            .any(|hold| hold.shown_by.is_none());
        if is_unannounced && is_enforcing(node) {
            node.enforce(Role::JobHook);
        }
        is_refused
    }

    fn without_a_run(&self, node: &LocalNode) -> Vec<String> {
        const WHY: &str = "it has no GPUs, or gpuvet-prolog did not run";
        let is_due = self.edge == Edge::Start || self.last;
        if is_due && self.mode == Some(StepMode::Report) {
            vec![format!("{}: nothing to report; {WHY}.", node.name)]
        } else {
            Vec::new()
        }
    }

    fn at_start(&self, node: &LocalNode, run: &Run) -> (Vec<String>, bool) {
        let mut lines = Vec::new();
        if self.batch && run.wants_requeue && run.restarts > 0 {
            lines.push(wording::rerun(node.requeue_note(run.job).as_deref()));
        }
        if self.mode == Some(StepMode::Report) {
            lines.extend(wording::layout(run, &node.state(), &node.name));
        }
        let Some(fault) = attribution::standing_fault(run, &self.gpus) else {
            return (lines, false);
        };
        let is_refused = self.mode == Some(StepMode::Strict) && is_enforcing(node);
        lines.extend(wording::before_step(
            run,
            fault,
            is_refused,
            &node.setting(),
        ));
        (lines, is_refused)
    }

    fn at_end(&self, node: &LocalNode, run: &Run) -> Vec<String> {
        // A quiet step leaves the news for one that may speak.
        let may_have_news =
            self.mode != Some(StepMode::Quiet) && run.errors.iter().any(|error| !error.told);
        let news = may_have_news
            .then(|| node.update(|state, _| attribution::take_news(state.open_run(self.job)?)));
        match news.flatten() {
            Some(news) => {
                let mut lines = wording::verdict(run, &news, &node.setting());
                if run.wants_requeue && news.blame == Blame::Hardware {
                    let is_allowed = requeue::is_candidate(run, node.config.jobs.max_requeues);
                    lines.push(wording::requeue_outlook(is_allowed && is_enforcing(node)).into());
                }
                lines
            }
            None if self.last && self.mode == Some(StepMode::Report) => {
                vec![wording::summary(run, &node.name)]
            }
            None => Vec::new(),
        }
    }
}
