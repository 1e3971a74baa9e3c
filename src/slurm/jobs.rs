//! Questions and orders about jobs that the controller still holds.

use itertools::Itertools;

use super::{Slurm, SlurmError};
use crate::model::config::CommentField;
use crate::model::{JobId, QueuedJob};

fn parse(row: &str) -> Option<QueuedJob> {
    let [number, name, state, nodes, reason] =
        row.splitn(5, '|').map(str::to_owned).collect_array()?;
    Some(QueuedJob {
        number,
        name,
        state,
        nodes,
        reason,
    })
}

impl Slurm {
    /// `job` is a number, `14_3` or `14+1`.
    pub fn queued_job(&self, job: &str) -> Result<Option<QueuedJob>, SlurmError> {
        Ok(self.relatives(job)?.into_iter().find(|each| each.is(job)))
    }

    /// The job and, if it leads a heterogeneous one, its other components.
    pub fn queued_components(&self, job: &str) -> Result<Vec<QueuedJob>, SlurmError> {
        let mut relatives = self.relatives(job)?;
        relatives.retain(|each| each.is(job) || each.target() == job);
        Ok(relatives)
    }

    /// An array's own number brings all its tasks, and a leader's all its components.
    fn relatives(&self, job: &str) -> Result<Vec<QueuedJob>, SlurmError> {
        let rows = self.squeue(&["--states=all", "--jobs", job, "--format=%A|%i|%T|%N|%r"])?;
        Ok(rows.lines().filter_map(parse).collect())
    }

    /// Suspended and completing jobs included: `sinfo` calls a node with a suspended job "drained".
    pub fn jobs_on(&self, node: &str) -> Result<Vec<String>, SlurmError> {
        let states = "--states=running,suspended,completing,configuring,stopped";
        Ok(self
            .squeue(&[states, "--nodelist", node, "--format=%i"])?
            .lines()
            .map(str::to_owned)
            .collect())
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
            job.target(),
            &format!("--Format={column}:8192"),
        ])?;
        let comment = rows.lines().next().unwrap_or_default().trim();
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
                &format!("jobid={}", job.target()),
                &format!("{field}={text}"),
            ],
        )
        .map(drop)
    }
}
