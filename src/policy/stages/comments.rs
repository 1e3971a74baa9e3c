//! Writes verdicts into jobs' comments in accounting.
//!
//! Slurm cannot append, the job's end record can overwrite an early write, and the last of several
//! writers wins. So: wait for the end record, take turns by node, and write until it reads back twice.

use std::time::Duration;

use jiff::SignedDuration;

use super::Stage;
use crate::model::{AccountedRun, DueComment, QueuedJob, Uptime};
use crate::policy::attribution::comment::{self, Addition, Entry};
use crate::policy::task::{Flow, JobFate, ask};
use crate::policy::{Action, Decision, Facts, Order, verdicts};

/// While an epilog runs, its whole node idles. The controller sends its backlog every 5 s.
const WAIT_FOR_END_RECORD: Duration = Duration::from_secs(6);
const READ_BACK_AFTER: Duration = Duration::from_millis(300);
const TURN: Duration = Duration::from_millis(100);
const TURNS: usize = 5;
/// About a day of health checks at the usual interval.
const MOST_ATTEMPTS: u32 = 300;
const DOING: &str = "write the job's comment";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retries {
    /// For the hooks that a job waits for. They leave `application` verdicts too, since the node is healthy.
    Skip,
    Include,
}

/// One comment on its way.
#[derive(Clone, Debug)]
pub struct Delivery {
    due: DueComment,
    is_an_array_task: bool,
    awaits_end_record_until: Uptime,
    progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    Fresh,
    HasWaitedItsTurn,
    ReadBackOnce,
}

/// Comes after the drain and any requeue, so that a slow slurmdbd can delay neither.
pub fn write_all(retries: Retries, decision: &mut Decision, facts: &Facts) -> Flow {
    if facts.config.jobs.comment.slurm_name().is_none() {
        decision.state.comments_due.clear();
    }
    let mut comments = decision.state.comments_due.clone();
    if retries == Retries::Skip {
        comments.retain(|due| due.attempts == 0 && !verdicts::blames_the_program(due));
    }
    comments.sort_by_key(verdicts::blames_the_program);
    decision.begin_errand(facts);
    decision.then(comments.into_iter().map(Stage::IdentifyJob))
}

pub fn identify_job(due: DueComment, decision: &mut Decision, facts: &Facts) -> Flow {
    let queued = ask!(decision, Job(due.job))?.ok().flatten();
    decision.then([Stage::Deliver(Delivery {
        due,
        is_an_array_task: queued.is_some_and(|queued| queued.is_an_array_task()),
        awaits_end_record_until: facts.clock.plus(WAIT_FOR_END_RECORD),
        progress: Progress::Fresh,
    })])
}

pub fn deliver(mut delivery: Delivery, decision: &mut Decision, facts: &Facts) -> Flow {
    let (due, job) = (&delivery.due, delivery.due.job.to_string());
    let reply = ask!(decision, AccountedRuns(due.job))?;
    let latest = match decision.or_complain(DOING, reply) {
        None => return leave_for_later(due, decision),
        Some(None) => return strike_off(due, decision),
        Some(Some(runs)) => runs.into_iter().rfind(|run| run.number == job),
    };
    if latest.as_ref().is_some_and(|run| is_a_later_run(run, due)) {
        decision.complain(format_args!(
            "job {job} is running again, so its last run's comment cannot be written"
        ));
        return strike_off(due, decision);
    }
    // For its first seconds, accounting has an array's last task under the whole array's name, and a
    // write to that would reach every task.
    let is_ready =
        |run: &AccountedRun| run.end.is_some() && !(delivery.is_an_array_task && run.name == job);
    let run = match latest.filter(is_ready) {
        Some(run) if had_long_ended(&run, due) => return strike_off(due, decision),
        // The program may only have stumbled over another node's death.
        Some(run) if run.state == "NODE_FAIL" && verdicts::blames_the_program(due) => {
            return strike_off(due, decision);
        }
        Some(run) => run,
        None if facts.clock >= delivery.awaits_end_record_until => {
            return leave_for_later(due, decision);
        }
        None => return read_again(READ_BACK_AFTER, delivery, decision, facts),
    };

    let place = run.node_names().iter().position(|node| node == facts.node);
    let turn = TURN * (place.unwrap_or(0) % TURNS) as u32;
    match (comment::add(&run.comment, &due.text), delivery.progress) {
        (Addition::AlreadyThere, Progress::ReadBackOnce) => strike_off(due, decision),
        (Addition::AlreadyThere, _) => {
            delivery.progress = Progress::ReadBackOnce;
            read_again(READ_BACK_AFTER + turn, delivery, decision, facts)
        }
        (Addition::LeaveAlone, _) => {
            let field = facts.config.jobs.comment.slurm_name().unwrap_or_default();
            decision.complain(format_args!(
                "job {job}'s {field} has quotes that Slurm would mangle; see jobs.comment"
            ));
            strike_off(due, decision)
        }
        (Addition::Write(text), progress) => {
            delivery.progress = Progress::HasWaitedItsTurn;
            match progress {
                Progress::Fresh => read_again(turn, delivery, decision, facts),
                _ => decision.then([Stage::Write(
                    Order::SetAccountedComment(run, text),
                    delivery,
                )]),
            }
        }
    }
}

pub fn write(order: Order, delivery: Delivery, decision: &mut Decision, facts: &Facts) -> Flow {
    let reply = decision.order(order)?;
    match decision.or_complain(DOING, reply) {
        Some(()) => read_again(TURN, delivery, decision, facts),
        None => leave_for_later(&delivery.due, decision),
    }
}

fn read_again(pause: Duration, delivery: Delivery, decision: &mut Decision, facts: &Facts) -> Flow {
    if facts.clock.plus(pause) >= decision.task.deadline {
        return leave_for_later(&delivery.due, decision);
    }
    decision.then([
        Stage::Try("wait", Action::Sleep(pause)),
        Stage::Deliver(delivery),
    ])
}

/// It is there, or never can be.
fn strike_off(due: &DueComment, decision: &mut Decision) -> Flow {
    let comments = &mut decision.state.comments_due;
    comments.retain(|other| (other.job, &other.text) != (due.job, &due.text));
    Ok(())
}

fn leave_for_later(due: &DueComment, decision: &mut Decision) -> Flow {
    strike_off(due, decision)?;
    if due.attempts < MOST_ATTEMPTS {
        let attempts = due.attempts + 1;
        decision.state.comments_due.push(DueComment {
            attempts,
            ..due.clone()
        });
    }
    Ok(())
}

/// The next run may start on any node, so the reason for a requeue travels with the job.
pub fn leave_requeue_note(decision: &mut Decision, facts: &Facts) -> Flow {
    const DOING: &str = "tell the job's next run why it was requeued";
    let (JobFate::Requeued(queued, note), Some(_)) = (
        decision.task.job.clone(),
        facts.config.jobs.comment.slurm_name(),
    ) else {
        return Ok(());
    };
    // The components of a heterogeneous job were requeued together, and its leader will read the note.
    let name = queued.target().to_owned();
    let queued = QueuedJob { name, ..queued };
    let reply = ask!(decision, LiveComment(queued.clone()))?;
    let comment = decision.or_complain(DOING, reply);
    let Some(Addition::Write(text)) = comment.map(|comment| comment::add(&comment, &note)) else {
        return Ok(());
    };
    let write = decision.action(Order::SetLiveComment(queued, text));
    decision.then([Stage::Try(DOING, write)])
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
