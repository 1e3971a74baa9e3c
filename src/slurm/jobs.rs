//! Questions and orders about jobs that the controller still holds.

use itertools::Itertools;

use super::{Slurm, SlurmError, parse_time};
use crate::model::config::CommentField;
use crate::model::{JobId, QueuedJob, RunningStep};

const COLUMNS: &str = "--Format=JobID:|,JobArrayID:|,State:|,NodeList:|,Reason:|,RestartCnt:|,\
                       StartTime:|,admin_comment:|,system_comment:";
/// A comment can have several lines.
const END_OF_COMMENT: &str = "<end>";
const ON_A_NODE: &str = "--states=running,suspended,completing,configuring,stopped";
const NO_SUCH_JOB: &str = "Invalid job id";

fn parse_jobs(rows: &str) -> Vec<QueuedJob> {
    let mut jobs: Vec<QueuedJob> = Vec::new();
    for row in rows.lines() {
        match (parse_job(row), jobs.last_mut()) {
            (Some(job), _) => jobs.push(job),
            // A site's comment can have several lines.
            (None, Some(job)) => job.comments.extend(["\n", row]),
            (None, None) => {}
        }
    }
    jobs
}

fn parse_job(row: &str) -> Option<QueuedJob> {
    let [
        number,
        name,
        state,
        nodes,
        reason,
        restarts,
        start,
        comments,
    ] = row.splitn(8, '|').map(str::to_owned).collect_array()?;
    Some(QueuedJob {
        number,
        name,
        state,
        nodes,
        reason,
        restarts: restarts.parse().ok()?,
        start: parse_time(&start),
        comments,
    })
}

impl Slurm {
    /// `job` is a number, `14_3` or `14+1`.
    pub fn queued_job(&self, job: &str) -> Result<Option<QueuedJob>, SlurmError> {
        Ok(self.relatives(job)?.into_iter().find(|each| each.is(job)))
    }

    /// The job and, if it leads a heterogeneous one or an array, its other components or tasks.
    pub fn queued_components(&self, job: &str) -> Result<Vec<QueuedJob>, SlurmError> {
        let mut relatives = self.relatives(job)?;
        relatives.retain(|each| each.is(job) || each.name.split(['+', '_']).next() == Some(job));
        Ok(relatives)
    }

    /// An array's own number brings all its tasks, and a leader's all its components.
    fn relatives(&self, job: &str) -> Result<Vec<QueuedJob>, SlurmError> {
        match self.squeue(&["--states=all", "--jobs", job, COLUMNS]) {
            Err(error) if error.is_refusal_for(NO_SUCH_JOB) => Ok(Vec::new()),
            rows => Ok(parse_jobs(&rows?)),
        }
    }

    /// On any node, less the batch script and the extern step.
    pub fn running_steps(&self, job: &QueuedJob) -> Result<Vec<RunningStep>, SlurmError> {
        // By name, a component of a heterogeneous job would stand for its leader.
        let rows = self.squeue(&["--steps", "--jobs", &job.number, "--format=%i"])?;
        let parse = |row: &str| {
            let (owner, step) = row.split_once('.')?;
            // A heterogeneous step is `14.0+1`.
            let id = step.split('+').next()?.parse().ok()?;
            let name = format!("{owner}.{id}");
            job.is(owner).then_some(RunningStep { id, name })
        };
        Ok(rows.lines().filter_map(parse).collect())
    }

    /// For a step, this is SIGKILL at once. With `--signal=KILL`, a task that will not die would hold srun up.
    pub fn cancel(&self, job_or_step: &str) -> Result<(), SlurmError> {
        match self.run("scancel", &[job_or_step]) {
            // Another of the job's nodes got there first.
            Err(error) if error.is_refusal_for(NO_SUCH_JOB) => Ok(()),
            other => other.map(drop),
        }
    }

    /// Suspended and completing jobs included: `sinfo` calls a node with a suspended job "drained".
    pub fn jobs_on(&self, node: &str) -> Result<Vec<String>, SlurmError> {
        let rows = self.squeue(&[ON_A_NODE, "--nodelist", node, "--format=%i"])?;
        Ok(rows.lines().map(str::to_owned).collect())
    }

    /// The same, with each task of an array under its own number.
    pub fn job_numbers_on(&self, node: &str) -> Result<Vec<JobId>, SlurmError> {
        let rows = self.squeue(&[ON_A_NODE, "--nodelist", node, "--format=%A"])?;
        // A row that we cannot read is still a job, and no run has this number.
        let number = |row: &str| row.parse().unwrap_or(JobId(0));
        Ok(rows.split_whitespace().map(number).collect())
    }

    fn squeue(&self, arguments: &[&str]) -> Result<String, SlurmError> {
        self.run("squeue", &[&["--all", "--noheader"], arguments].concat())
    }

    pub fn requeue(&self, job: &QueuedJob) -> Result<(), SlurmError> {
        match self.run("scontrol", &["requeue", job.target()]) {
            // Another of the job's nodes got there first.
            Err(error) if error.is_refusal_for("pending execution") => Ok(()),
            other => other.map(drop),
        }
    }

    /// Prints on a waiting or running srun's terminal.
    pub fn notify(&self, job: JobId, message: &str) -> Result<(), SlurmError> {
        self.run(
            "scontrol",
            &["notify", &job.to_string(), &format!("gpuvet: {message}")],
        )
        .map(drop)
    }

    /// The controller's copy, which passes to the job's next run. Accounting has its own.
    pub fn live_comment(&self, job: &QueuedJob, field: CommentField) -> Result<String, SlurmError> {
        let column = if field == CommentField::System {
            "system_comment"
        } else {
            "admin_comment"
        };
        let rows = self.squeue(&[
            "--states=all",
            "--jobs",
            &job.name,
            &format!("--Format={column}:{END_OF_COMMENT}"),
        ])?;
        let comment = rows.split(END_OF_COMMENT).next().unwrap_or_default().trim();
        Ok(if comment == "(null)" {
            String::new()
        } else {
            comment.to_owned()
        })
    }

    pub fn set_live_comment(
        &self,
        job: &QueuedJob,
        field: &str,
        text: &str,
    ) -> Result<(), SlurmError> {
        self.run(
            "scontrol",
            &[
                "update",
                &format!("jobid={}", job.name),
                &format!("{field}={text}"),
            ],
        )
        .map(drop)
    }
}
