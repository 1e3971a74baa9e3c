//! Jobs as slurmdbd has them. An epilog can reach a job's comment only here: to the controller,
//! the job is over.

use itertools::Itertools;

use super::{Slurm, SlurmError, parse_time};
use crate::model::{AccountedRun, QueuedJob, gpus_in_tres};

impl Slurm {
    /// Every run of `job`, oldest first. An array's own number brings all its tasks.
    pub fn accounted_runs(&self, job: &str, field: &str) -> Result<Vec<AccountedRun>, SlurmError> {
        let format =
            format!("--format=JobIDRaw,JobID,Cluster,State,Start,End,NodeList,AllocTRES,{field}");
        let arguments = [
            "--allocations",
            "--duplicates",
            "--noheader",
            "--parsable2",
            "--jobs",
            job,
            &format,
        ];
        Ok(parse_runs(&self.run("sacct", &arguments)?))
    }

    /// Whether the job's latest run has had a step besides its batch script and its extern step.
    pub fn has_accounted_steps(&self, job: &QueuedJob) -> Result<bool, SlurmError> {
        let arguments = [
            "--noheader",
            "--parsable2",
            "--format=JobID",
            "--jobs",
            &job.name,
        ];
        let is_a_step = |row: &str| {
            let step = row.split_once('.').map(|(_, step)| step);
            step.is_some_and(|step| step.starts_with(|first: char| first.is_ascii_digit()))
        };
        Ok(self.run("sacct", &arguments)?.lines().any(is_a_step))
    }

    /// Replaces the comment of the job's latest run.
    pub fn set_accounted_comment(
        &self,
        run: &AccountedRun,
        field: &str,
        text: &str,
    ) -> Result<(), SlurmError> {
        // By name, since the number of a leader or of one task in each array stands for them all.
        let job = format!("jobid={}", run.name);
        let cluster = format!("cluster={}", run.cluster);
        let comment = format!("{field}={text}");
        let modify = ["--immediate", "modify", "job"];
        let change = ["where", &job, &cluster, "set", &comment];
        self.run("sacctmgr", &[&modify[..], &change].concat())?;
        Ok(())
    }
}

fn parse_runs(rows: &str) -> Vec<AccountedRun> {
    let mut runs: Vec<AccountedRun> = Vec::new();
    for row in rows.lines() {
        match (parse_run(row), runs.last_mut()) {
            (Some(run), _) => runs.push(run),
            // A site's comment can have several lines.
            (None, Some(run)) => run.comment.extend(["\n", row]),
            (None, None) => {}
        }
    }
    runs
}

fn parse_run(row: &str) -> Option<AccountedRun> {
    let [
        number,
        name,
        cluster,
        state,
        start,
        end,
        nodes,
        resources,
        comment,
    ] = row.splitn(9, '|').map(str::to_owned).collect_array()?;
    Some(AccountedRun {
        number,
        name,
        cluster,
        state,
        start: parse_time(&start),
        end: parse_time(&end),
        nodes,
        gpus: gpus_in_tres(&resources),
        comment,
    })
}
