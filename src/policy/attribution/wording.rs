//! What users are told. The words "hardware fault" appear with that verdict only, and only once for it.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{cause, comment, has_suspect_results, last_trusted};
use crate::model::{Blame, Cause, JobError, QueuedJob, Run, StepId, fold_hostnames, show_duration};
use crate::policy::requeue::NoRequeue;

/// Where and how the lines will be read.
pub struct Setting<'a> {
    pub node: &'a str,
    pub zone: TimeZone,
    /// Whether new jobs are being kept off this node.
    pub node_is_held: bool,
}

impl Setting<'_> {
    fn clock(&self, time: Timestamp, format: &str) -> String {
        self.zone.to_datetime(time).strftime(format).to_string()
    }

    fn what(&self, error: &JobError) -> String {
        format!(
            "{} {}: {}.",
            self.clock(error.at, "%T"),
            self.node,
            error.description
        )
    }
}

pub const SUSPECT_RESULTS: &str =
    "The error was not contained, so this run's results are suspect even if it finishes.";
const PROGRAMS_CAUSE_IT: &str = "Programs cause this error; the GPU itself reported no fault.";
const LOOK_FOR_A_BUG: &str =
    "Unless another node reports a fault, look for a bug, for example with compute-sanitizer.";
const ANY_CAUSE: &str = "it can come from a program, a neighbouring job or the GPU";
const ONLY_INFERRED: &str = "gpuvet inferred this fault, and the driver did not report it";
const ANY_VICTIM: &str = "programs do not cause it, but it may not have affected this job's GPUs";

/// What hit the job, and whose fault it is.
pub fn verdict(run: &Run, news: &JobError, setting: &Setting) -> Vec<String> {
    let (job, what) = (run.job, setting.what(news));
    let details = format!("Details: gpuvet job {job}");
    let (mut lines, advice) = match (news.blame, run.doubt) {
        (Blame::Hardware, _) => (
            vec![
                format!("Job {job} hit a GPU hardware fault. This is not a bug in your code."),
                format!("{what} That explains {}.", symptoms(news)),
            ],
            format!("{} {details}", resubmission(run, news, setting)),
        ),
        (Blame::Application, None) => (
            vec![format!("{what} {PROGRAMS_CAUSE_IT}")],
            LOOK_FOR_A_BUG.to_owned(),
        ),
        (_, doubt) => {
            let why = match doubt {
                _ if news.inferred => ONLY_INFERRED.to_owned(),
                _ if news.lasting => ANY_VICTIM.to_owned(),
                Some(doubt) => doubt.to_string(),
                None => ANY_CAUSE.to_owned(),
            };
            let advice = format!("gpuvet cannot tell whose fault this is: {why}. {details}");
            (vec![what], advice)
        }
    };
    lines.extend(has_suspect_results(run).then(|| SUSPECT_RESULTS.to_owned()));
    lines.push(advice);
    lines
}

fn resubmission(run: &Run, fault: &JobError, setting: &Setting) -> String {
    let before = setting.clock(last_trusted(run, fault), "%T");
    let advice = format!("Resubmit from a checkpoint older than {before}.");
    match setting.node_is_held {
        true => format!("New jobs will avoid {}. {advice}", setting.node),
        false => advice,
    }
}

/// What the user will have seen in their own output.
fn symptoms(fault: &JobError) -> &'static str {
    match (fault.kind.as_str(), fault.code) {
        ("sxid" | "nvlink" | "nvlink-errors", _) | (_, Some(74 | 136 | 144..=150 | 155)) => {
            "\"uncorrectable NVLink error\" and NCCL timeouts"
        }
        ("ecc", _) | (_, Some(48 | 64 | 94 | 95 | 140 | 171 | 172)) => {
            "\"uncorrectable ECC error encountered\""
        }
        _ => "\"unspecified launch failure\", hangs and NCCL timeouts",
    }
}

/// For a step that is about to start on a GPU that failed earlier in the job.
pub fn before_step(
    run: &Run,
    fault: &JobError,
    is_refused: bool,
    setting: &Setting,
) -> Vec<String> {
    let outlook = if is_refused {
        "is refused"
    } else {
        "is likely to fail"
    };
    vec![
        format!(
            "This step {outlook}: one of its GPUs failed earlier. {}",
            setting.what(fault)
        ),
        format!(
            "To go on without this node, give srun fewer --nodes and --exclude=$(gpuvet job {} --bad-nodes)",
            run.job
        ),
    ]
}

pub fn rejection(node: &str, fault: &str) -> String {
    format!(
        "{node} turned this job away before it started: {fault}. \
         This is not your job's doing; submit it again."
    )
}

pub fn rerun(note: Option<&str>) -> String {
    match note {
        Some(note) => format!(
            "This job was requeued, as you asked. The last GPU fault to hit it was on {note}."
        ),
        None => "This job was requeued. If a GPU failed under it, gpuvet job says so.".into(),
    }
}

/// Follows the verdict under `--gpuvet-requeue`, so that nobody submits the job a second time.
pub fn requeue_outlook(refusal: Option<NoRequeue>) -> &'static str {
    match refusal {
        None => {
            "As you asked, a batch job that now fails is requeued, and need not be resubmitted."
        }
        Some(NoRequeue::DryRun) => "It will not be requeued: gpuvet only watches on this node.",
        Some(NoRequeue::SiteRefuses) => "It will not be requeued: this site has switched that off.",
        Some(NoRequeue::UsedUp) => "It will not be requeued: this site allows it no more restarts.",
    }
}

/// For a job that is still running, and may be hanging.
pub fn while_running(run: &Run, fault: &JobError, grace: Duration, setting: &Setting) -> String {
    let stoppable = &run.rescue.stoppable;
    let outlook = if stoppable
        .iter()
        .any(|step| step.id.is_some() && step.stop_at.is_some())
    {
        format!(
            " Its steps on that GPU will be stopped in {}.",
            show_duration(grace)
        )
    } else if stoppable.is_empty() && !run.rescue.has_stopped_a_step {
        " With --gpuvet-on-fault=stop, a step on a dead GPU is ended for you.".to_owned()
    } else {
        String::new()
    };
    format!(
        "A GPU of job {} has failed, and the job may hang. {} This is not a bug in your code.{outlook}",
        run.job,
        setting.what(fault)
    )
}

pub fn stopping(run: &Run, step: Option<StepId>, fault: &JobError, setting: &Setting) -> String {
    let (job, what) = (run.job, setting.what(fault));
    match step {
        Some(step) => format!("Stopping step {job}.{step}, which cannot go on. {what}"),
        None => format!("Stopping job {job}, which cannot go on. {what}"),
    }
}

/// For the srun of a failed step. Other ranks' timeouts have buried what the faulty node said.
pub fn last_line(components: &[QueuedJob], step: StepId) -> Option<String> {
    let job = components.first()?;
    let mut faults: Vec<_> = components.iter().flat_map(comment::live_faults).collect();
    faults.sort_by_key(|fault| fault.at);
    faults.retain(|fault| fault.steps.contains(&step));
    let (first, later) = faults.split_first()?;
    let others = match later {
        [] => String::new(),
        _ => {
            let nodes = fold_hostnames(later.iter().map(|fault| fault.node.as_str()));
            format!(" GPUs failed on {nodes} too.")
        }
    };
    Some(format!(
        "The first GPU to fail was on {}: {}.{others} Details: gpuvet job {}",
        first.node,
        first.description,
        job.target()
    ))
}

/// For `--gpuvet=report`, at the end of a step with nothing new to tell.
pub fn summary(run: &Run, node: &str) -> String {
    match (cause(run), run.root(), run.doubt) {
        (Cause::Unknown, None, Some(doubt)) => {
            format!("{node}: no GPU error was seen, but {doubt}.")
        }
        (_, Some(root), _) => format!("{node}: this job has met {}.", root.description),
        _ => format!("{node}: no GPU error has touched this job."),
    }
}
