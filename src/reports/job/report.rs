//! What `gpuvet job` prints.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Cause, GpuId};
use crate::policy::attribution::wording::SUSPECT_RESULTS;
use crate::reports::style::{BAD, STRONG, local_time};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Node,
    /// With what the controller adds about a job that it still holds.
    Accounting,
    /// Where accounting cannot be asked.
    Controller,
}

#[derive(Serialize)]
pub struct Report {
    job: String,
    source: Source,
    /// Of the latest run.
    cause: Cause,
    root: Option<Root>,
    #[serde(skip)]
    last_trusted: Option<Timestamp>,
    runs: Vec<RunReport>,
}

#[derive(Clone, Serialize)]
pub struct Root {
    pub kind: String,
    pub code: Option<u32>,
    pub gpu: Option<GpuId>,
    pub node: String,
    pub time: Option<Timestamp>,
    pub description: String,
}

#[derive(Serialize)]
pub struct RunReport {
    pub job: String,
    pub nodes: String,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub state: Option<String>,
    pub cause: Cause,
    pub root: Option<Root>,
    /// From the run's start to the fault: what is lost without a checkpoint.
    pub gpu_hours: Option<f64>,
    pub errors: Vec<String>,
    pub suspect_results: bool,
    /// What a checkpoint must be older than.
    #[serde(skip)]
    pub last_trusted: Option<Timestamp>,
    pub doubt: Option<String>,
    pub rejection: Option<String>,
    pub bad_nodes: Vec<String>,
}

impl Report {
    pub fn new(job: &str, source: Source, runs: Vec<RunReport>) -> Self {
        // An array or a heterogeneous job has a latest run for each part, and any of them may have been hit.
        let is_latest_of_its_part = |(place, run): &(usize, &RunReport)| {
            runs[place + 1..].iter().all(|later| later.job != run.job)
        };
        let latest = runs
            .iter()
            .enumerate()
            .filter(is_latest_of_its_part)
            .map(|(_, run)| run);
        let latest = latest.max_by_key(|run| run.cause == Cause::Hardware);
        Self {
            job: job.to_owned(),
            source,
            cause: latest.map_or(Cause::Unknown, |run| run.cause),
            root: latest.and_then(|run| run.root.clone()),
            last_trusted: latest.and_then(|run| run.last_trusted),
            runs,
        }
    }

    fn headline(&self) -> String {
        let was_turned_away = self.runs.last().is_some_and(|run| run.rejection.is_some());
        let was_hit_before = self.runs.iter().any(|run| run.cause == Cause::Hardware);
        match (self.cause, self.source) {
            _ if self.runs.is_empty() => {
                "unknown; neither this node nor accounting has a record of it".into()
            }
            (Cause::Hardware, _) => {
                format!("{BAD}hit a GPU hardware fault{BAD:#}. This is not a bug in your code")
            }
            _ if was_turned_away => "was turned away by a faulty node before it started".into(),
            (Cause::Application, Source::Accounting) => {
                "had a GPU error of a kind that programs cause, and no node has recorded a fault"
                    .into()
            }
            (_, Source::Accounting) if was_hit_before => {
                "a GPU fault hit an earlier run; none is recorded for the latest".into()
            }
            (_, Source::Accounting) => {
                "unknown; accounting has no GPU fault on record, which does not rule one out".into()
            }
            (_, Source::Controller) => {
                "unknown; its comment has no GPU fault so far, which does not rule one out".into()
            }
            (Cause::Application, _) => {
                "its only GPU errors on this node are of a kind that programs cause".into()
            }
            (Cause::None, _) => {
                "its GPUs on this node had no error that could have killed it".into()
            }
            (Cause::Unknown, _) => {
                "unknown; the evidence on this node does not say whose fault it was".into()
            }
        }
    }

    fn advice(&self) -> Option<String> {
        let job = &self.job;
        match (self.cause, self.source) {
            (Cause::Hardware, _) => {
                let time = self.last_trusted;
                let before = time.map_or("the fault".into(), local_time);
                Some(format!("resubmit from a checkpoint older than {before}"))
            }
            _ if self.runs.last()?.rejection.is_some() => {
                Some("submit it again, unless Slurm has requeued it".into())
            }
            (Cause::Application, _) => {
                Some("look for a bad memory access, for example with compute-sanitizer".into())
            }
            (_, Source::Node) => Some(format!(
                "for the job's other nodes and runs: gpuvet job {job} --accounting"
            )),
            (_, Source::Accounting | Source::Controller) => Some(format!(
                "look for \"gpuvet:\" in the job's output; root can run gpuvet job {job} on its nodes"
            )),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{STRONG}Job {}{STRONG:#}: {}.",
            self.job,
            self.headline()
        )?;
        for (number, run) in (1..).zip(&self.runs) {
            let name = if run.job == self.job {
                format!("Run {number}")
            } else {
                run.job.clone()
            };
            write!(f, "  {name}: {run}")?;
        }
        self.advice()
            .iter()
            .try_for_each(|advice| writeln!(f, "Next: {advice}."))
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.start, self.end) {
            (Some(start), Some(end)) => write!(
                f,
                "on {}, {} to {}",
                self.nodes,
                local_time(start),
                local_time(end)
            )?,
            // The controller is not asked when a job ended.
            (Some(start), None) if self.state.as_ref().is_some_and(|state| state != "RUNNING") => {
                write!(f, "on {}, from {}", self.nodes, local_time(start))?
            }
            (Some(start), None) => {
                write!(f, "on {}, running since {}", self.nodes, local_time(start))?
            }
            (None, _) => write!(f, "not started")?,
        }
        match &self.state {
            Some(state) => writeln!(f, ", {state}")?,
            None => writeln!(f, ", cause {}", self.cause)?,
        }

        let mut detail = |label: &str, text: &dyn fmt::Display| writeln!(f, "    {label:9} {text}");
        if let Some(root) = &self.root {
            let time = root
                .time
                .map(|time| format!("{} ", local_time(time)))
                .unwrap_or_default();
            detail(
                "Root:",
                &format_args!("{time}{}: {}", root.node, root.description),
            )?;
        }
        let is_the_root = |error: &&String| {
            self.root
                .as_ref()
                .is_some_and(|root| error.ends_with(&root.description))
        };
        self.errors
            .iter()
            .filter(|error| !is_the_root(error))
            .try_for_each(|error| detail("Also:", error))?;
        if self.suspect_results {
            detail("Warning:", &SUSPECT_RESULTS)?;
        }
        self.rejection
            .iter()
            .try_for_each(|why| detail("Rejected:", why))?;
        self.doubt
            .iter()
            .try_for_each(|why| detail("Caveat:", why))?;
        self.gpu_hours.iter().try_for_each(|hours| {
            detail(
                "At stake:",
                &format_args!("{hours:.1} GPU-hours, from the run's start to the fault"),
            )
        })
    }
}

pub fn gpu_hours(gpus: Option<f64>, seconds: Option<f64>) -> Option<f64> {
    Some(gpus? * seconds?.max(0.0) / 3600.0)
}
