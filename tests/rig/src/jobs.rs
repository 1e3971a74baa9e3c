//! Jobs on a [`Cluster`].

use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;

use crate::{Cluster, Node, files, until, until_some, write_file};

/// `wait.sh`, which notes where it runs, and then waits to be told its exit status.
pub(crate) const WAITER: &str = r#"
end=$SLURM_JOB_ID.end${SLURM_RESTART_COUNT:-0}
echo "$SLURMD_NODENAME" >>"$SLURM_JOB_ID.runs"
until [ -e "$end" ]; do sleep 0.2; done
exit "$(cat "$end")"
"#;

/// Slurm's number for a job. `&job` serves as a command's argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobId(pub String);

impl Deref for JobId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl Cluster {
    /// Submits shell text as a batch job, with these sbatch options. Reruns add to its output.
    #[track_caller]
    pub fn submit(&self, script: &str, options: &[&str]) -> JobId {
        let sbatch = [
            "sbatch",
            "--parsable",
            "--output=%j.out",
            "--open-mode=append",
        ];
        JobId(self.out(&[&sbatch, options, &["--wrap", script]].concat()))
    }

    /// Submits a heterogeneous batch job of two components, and returns its leader.
    #[track_caller]
    pub fn submit_heterogeneous(&self, script: &str, first: &[&str], second: &[&str]) -> JobId {
        let (first, second) = (first.join(" "), second.join(" "));
        let file = format!(
            "#!/bin/sh\n#SBATCH -o %j.out --open-mode=append {first}\n\
             #SBATCH hetjob\n#SBATCH {second}\n{script}\n"
        );
        write_file(self.work().join("het.sh"), file);
        JobId(self.out(&["sbatch", "--parsable", "het.sh"]))
    }

    /// Starts a batch job that runs until [`Cluster::finish`], and waits until it does.
    #[track_caller]
    pub fn start(&self, options: &[&str]) -> JobId {
        self.start_script("sh wait.sh", options)
    }

    /// Like [`Cluster::start`], with a script of the test's own. Somewhere it must run
    /// `sh wait.sh`, perhaps under srun, which is the part that waits.
    #[track_caller]
    pub fn start_script(&self, script: &str, options: &[&str]) -> JobId {
        let job = self.submit(script, options);
        self.await_runs(&job, 1);
        job
    }

    /// Waits until a job's `wait.sh` has started this often, and returns the node of each start.
    #[track_caller]
    pub fn await_runs(&self, job: &JobId, count: usize) -> Vec<String> {
        until_some(&format!("job {job} has started {count} times"), || {
            Some(self.runs(job)).filter(|runs| runs.len() >= count)
        })
    }

    /// Waits until a job's output contains `text`, and returns all of it.
    #[track_caller]
    pub fn await_output(&self, job: &JobId, text: &str) -> String {
        until_some(&format!("job {job} has printed {text:?}"), || {
            Some(self.output(job)).filter(|output| output.contains(text))
        })
    }

    /// Tells a job's first run to exit with `status`. It does not wait.
    pub fn finish(&self, job: &JobId, status: u8) {
        self.finish_rerun(job, 0, status);
    }

    /// Like [`Cluster::finish`], for the run after this many requeues.
    pub fn finish_rerun(&self, job: &JobId, requeues: u32, status: u8) {
        let end = self.job_file(job, &format!("end{requeues}"));
        write_file(end, status.to_string());
    }

    /// Waits until a job and its epilogs have ended, and returns its final state.
    #[track_caller]
    pub fn await_end(&self, job: &JobId) -> String {
        let is_over = |state: &String| {
            !matches!(
                state.as_str(),
                "PENDING" | "CONFIGURING" | "RUNNING" | "COMPLETING"
            )
        };
        until_some(&format!("job {job} ends"), || {
            Some(self.job_state(job)).filter(is_over)
        })
    }

    /// A job's state, such as `PENDING`.
    #[track_caller]
    pub fn job_state(&self, job: &JobId) -> String {
        self.out(&["squeue", "-h", "-t", "all", "-j", job, "-o", "%T"])
    }

    /// The node of each start of a job's `wait.sh`.
    pub fn runs(&self, job: &JobId) -> Vec<String> {
        files::lines(&self.job_file(job, "runs"))
    }

    /// What a batch job has printed so far.
    pub fn output(&self, job: &JobId) -> String {
        files::text(&self.job_file(job, "out"))
    }

    /// A job's `AdminComment` in accounting, a line for each run. It is in lower case, since
    /// Slurm 22.05 stores it so.
    #[track_caller]
    pub fn comment(&self, job: &JobId) -> String {
        self.out(&["sacct", "-XnPD", "-j", job, "-o", "AdminComment"])
            .to_lowercase()
    }

    /// Sends a job to a node, and asserts that it does not run and that the node ends up drained.
    #[track_caller]
    pub fn reject(&self, node: &Node) {
        let outcome = self.run(&[
            "srun",
            "-I20",
            "-w",
            node.name(),
            "--gres=gpu:1",
            "touch",
            "intruder",
        ]);
        let ran = self.work().join("intruder").exists();
        assert!(!ran, "a job ran on {}: {outcome}", node.name());
        self.await_state(node, &["DRAIN", "IDLE"]);
    }

    /// Sends a job to a node, and asserts that it runs and that the node stays in service.
    #[track_caller]
    pub fn admit(&self, node: &Node) {
        self.out(&["srun", "-I20", "-w", node.name(), "--gres=gpu:1", "true"]);
        self.await_state(node, &["IDLE"]);
    }

    /// Waits until a node has exactly this state and these flags.
    #[track_caller]
    pub fn await_state(&self, node: &Node, state: &[&str]) {
        let wanted = state.iter().map(ToString::to_string).collect();
        until(&format!("{} is {}", node.name(), state.join("+")), || {
            self.state(node) == wanted
        });
    }

    fn job_file(&self, job: &JobId, extension: &str) -> PathBuf {
        self.work().join(format!("{job}.{extension}"))
    }
}
