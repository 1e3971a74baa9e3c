//! Writes verdicts into jobs' comments in accounting.
//!
//! Slurm cannot append, the job's end record can overwrite an early write, and the last of several
//! writers wins. So: wait for the end record, take turns by node, and write until it reads back twice.

use std::time::Duration;

use jiff::SignedDuration;

use super::LocalNode;
use crate::host::Deadline;
use crate::model::DueComment;
use crate::policy::attribution::comment::{self, Addition, Entry};
use crate::slurm::SlurmError;
use crate::slurm::accounting::AccountedRun;

/// While an epilog runs, its whole node idles. The controller sends its backlog every 5 s.
const WAIT_FOR_END_RECORD: Duration = Duration::from_secs(6);
const READ_BACK_AFTER: Duration = Duration::from_millis(300);
const TURN: Duration = Duration::from_millis(100);
const TURNS: usize = 5;
/// About a day of health checks at the usual interval.
const MOST_ATTEMPTS: u32 = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Retries {
    Skip,
    Include,
}

#[derive(PartialEq)]
enum Delivery {
    /// It is there, or never can be.
    Over,
    Later,
}

impl LocalNode {
    /// Comes after the drain and any requeue, so that a slow slurmdbd can delay neither.
    pub fn write_comments(&self, retries: Retries) {
        let is_due = |due: &&DueComment| retries == Retries::Include || due.attempts == 0;
        let comments: Vec<DueComment> = self
            .state()
            .comments_due
            .iter()
            .filter(is_due)
            .cloned()
            .collect();
        for due in comments {
            let is_over = match self.deliver(&due) {
                Err(error) if error.is_refusal_for("storage is disabled") => true,
                other => self.or_complain("write the job's comment", other) == Some(Delivery::Over),
            };
            self.update(|state, _| {
                state
                    .comments_due
                    .retain(|other| (other.job, &other.text) != (due.job, &due.text));
                if !is_over && due.attempts < MOST_ATTEMPTS {
                    state.comments_due.push(DueComment {
                        attempts: due.attempts + 1,
                        ..due
                    });
                }
            });
        }
    }

    fn deliver(&self, due: &DueComment) -> Result<Delivery, SlurmError> {
        let Some(field) = self.config.jobs.comment.slurm_name() else {
            return Ok(Delivery::Over);
        };
        let (job, deadline) = (due.job.to_string(), self.slurm.deadline());
        // For its first seconds, accounting has an array's last task under the whole array's name, and a
        // write to that would reach every task.
        let queued = self.slurm.queued_job(&job).ok().flatten();
        let is_a_task = queued.is_some_and(|queued| queued.is_an_array_task());
        let is_ready = |run: &AccountedRun| run.end.is_some() && !(is_a_task && run.name == job);

        let patience = Deadline::after(WAIT_FOR_END_RECORD).min(deadline);
        let (mut has_waited_its_turn, mut was_read_back) = (false, false);
        loop {
            let latest = self
                .slurm
                .accounted_runs(&job, field)?
                .into_iter()
                .rfind(|run| run.number == job);
            if latest.as_ref().is_some_and(|run| is_a_later_run(run, due)) {
                self.complain(format_args!(
                    "job {job} is running again, so its last run's comment cannot be written"
                ));
                return Ok(Delivery::Over);
            }
            let Some(run) = latest.filter(is_ready) else {
                if patience.sleep_if_time_left(READ_BACK_AFTER) {
                    continue;
                }
                return Ok(Delivery::Later);
            };

            if had_long_ended(&run, due) {
                return Ok(Delivery::Over);
            }

            let turn = TURN * self.turn_in(&run);
            let addition = comment::add(&run.comment, &due.text);
            let pause = match &addition {
                Addition::AlreadyThere if was_read_back => return Ok(Delivery::Over),
                Addition::AlreadyThere => READ_BACK_AFTER + turn,
                Addition::LeaveAlone => {
                    self.complain(format_args!(
                        "job {job}'s {field} has quotes that Slurm would mangle; see jobs.comment"
                    ));
                    return Ok(Delivery::Over);
                }
                Addition::Write(_) if !has_waited_its_turn => turn,
                Addition::Write(text) => self
                    .slurm
                    .set_accounted_comment(&run, field, text)
                    .map(|()| TURN)?,
            };
            (has_waited_its_turn, was_read_back) = (true, addition == Addition::AlreadyThere);
            if !deadline.sleep_if_time_left(pause) {
                return Ok(Delivery::Later);
            }
        }
    }

    fn turn_in(&self, run: &AccountedRun) -> u32 {
        let place = run.node_names().iter().position(|node| *node == self.name);
        (place.unwrap_or(0) % TURNS) as u32
    }
}

/// `sacctmgr` can only reach a job's latest run, and the verdict must not land on an innocent one.
fn is_a_later_run(run: &AccountedRun, due: &DueComment) -> bool {
    const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);
    run.start
        .is_some_and(|start| start.duration_since(due.ended) > CLOCK_SKEW)
}

/// A run whose epilog was lost stays open on the node, and goes on collecting faults that are not its own.
fn had_long_ended(run: &AccountedRun, due: &DueComment) -> bool {
    // A job that is stuck in the driver holds its GPUs for minutes after its end.
    const TIME_TO_DIE: SignedDuration = SignedDuration::from_mins(15);
    match comment::parse(&due.text).first() {
        Some(Entry::Hardware(fault)) => fault
            .at
            .zip(run.end)
            .is_some_and(|(at, end)| at.duration_since(end) > TIME_TO_DIE),
        _ => false,
    }
}
