//! Runs the GPU test's trials, each in a child process that loads the CUDA driver.
//!
//! A call can hang beyond the reach of SIGKILL, and most errors spoil the process that met them, so no
//! hook makes one itself. The child answers each step with a line. The step with no line is the one that hung.

mod child;
mod copies;
#[allow(unsafe_code)]
mod driver;
mod exercises;
mod pattern;
mod session;

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use itertools::Itertools;

use crate::host::{Deadline, process};
use crate::model::config::Config;
use crate::model::{Attempt, StepResult, TestFailure, Trial};

pub use child::serve_if_asked;

/// CUDA joins any MPS daemon that it finds, and then waits for other users. Nobody can start one here.
const NO_MPS: &str = "/proc/gpuvet-no-mps";

/// Runs the trials side by side. Each gives at least one attempt.
pub fn run(config: &Config, trials: &[Trial]) -> Vec<Attempt> {
    thread::scope(|scope| {
        let start = |trial| scope.spawn(move || run_one(config, trial));
        let running = trials.iter().map(start).collect_vec();
        let ended = running.into_iter().map(|thread| thread.join());
        ended
            .flat_map(|attempts| attempts.expect("a trial does not panic"))
            .collect()
    })
}

fn run_one(config: &Config, trial: &Trial) -> Vec<Attempt> {
    let results = supervise(config, trial).unwrap_or_else(|error| {
        let why = format!("cannot run the test: {error}");
        vec![Err(TestFailure::CouldNotRun(why))]
    });
    let steps = trial.steps.iter().copied().zip(results);
    steps
        .map(|(step, result)| Attempt { step, result })
        .collect()
}

fn supervise(config: &Config, trial: &Trial) -> io::Result<Vec<StepResult>> {
    let (lines, childs_end) = io::pipe()?;
    let uuids = trial.gpus.iter().map(|gpu| &gpu.uuid.0).join(",");
    let child = Command::new(process::THIS_PROGRAM)
        .arg0("gpuvet")
        .args(child::arguments(&config.paths, trial)?)
        .env_clear()
        .env("CUDA_VISIBLE_DEVICES", uuids)
        .env("CUDA_CACHE_DISABLE", "1")
        .env("CUDA_MPS_PIPE_DIRECTORY", NO_MPS)
        .current_dir("/")
        // The library may print, so the answers go where it would not.
        .stdin(childs_end)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;

    let (sender, answers) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let lines = BufReader::new(lines).lines().map_while(Result::ok);
        let mut results = lines.map_while(|line| serde_json::from_str(&line).ok());
        results.try_for_each(|result| sender.send(result).ok())
    })?;
    let limit = config.test.timeout;
    let results = listen(&answers, trial.steps.len(), limit);

    // Its memory must be free, and its GPUs without a client, before a job or a reset comes.
    let patience = match results.last() {
        Some(Err(TestFailure::Hung(_))) => Duration::ZERO,
        _ => limit,
    };
    process::wait_or_kill(child, Deadline::after(patience))?;
    Ok(results)
}

/// The child first says whether it is ready. Until then it has not touched a GPU, so none can have hung.
fn listen(answers: &Receiver<StepResult>, steps: usize, limit: Duration) -> Vec<StepResult> {
    let could_not_run = |why: &str| Err(TestFailure::CouldNotRun(why.into()));
    let readiness = answers.recv_timeout(limit + child::LOCK_PATIENCE);
    let readiness = readiness.unwrap_or_else(|_| could_not_run("the test's process did not start"));
    if readiness.is_err() {
        return vec![readiness];
    }
    let next = |_| match answers.recv_timeout(limit) {
        Ok(result) => result,
        Err(RecvTimeoutError::Timeout) => Err(TestFailure::Hung(limit)),
        Err(RecvTimeoutError::Disconnected) => could_not_run("the test's process ended early"),
    };
    let results = (0..steps).map(next);
    results.take_while_inclusive(Result::is_ok).collect()
}
