//! Slurm, through its commands and through the environment that it gives its scripts.

pub mod accounting;
pub mod environment;
pub mod gres;
pub mod jobs;
mod live_config;
mod node_texts;
mod nodes;
mod records;

use std::cell::Cell;
use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;

use crate::host::Deadline;
use crate::host::process::{self, RunError};
use crate::model::State;
use crate::model::config::Config;

const USUAL_PLACES: [&str; 4] = [
    "/usr/bin",
    "/usr/local/bin",
    "/opt/slurm/bin",
    "/opt/slurm/current/bin",
];
/// Anything else, such as `SQUEUE_STATES`, could change what a command prints.
const VARIABLES_PASSED_ON: [&str; 3] = ["SLURM_CONF_SERVER", "LD_LIBRARY_PATH", "TZ"];
const NO_ANSWER: [&str; 2] = ["Socket timed out", "Unable to contact"];

#[derive(Debug, thiserror::Error)]
pub enum SlurmError {
    #[error("cannot find Slurm's {0}; set paths.slurm-bin-dir if Slurm is installed")]
    NotInstalled(&'static str),
    #[error("{0} {1}")]
    Command(&'static str, RunError),
    #[error("{0} gave an answer that gpuvet cannot read")]
    Unreadable(&'static str),
}

impl SlurmError {
    /// Slurm answered, and said no. A command that timed out, by contrast, may still take effect.
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Command(_, RunError::Failed { complaint, .. })
                if !NO_ANSWER.iter().any(|words| complaint.contains(words)) =>
            {
                Some(complaint)
            }
            _ => None,
        }
    }

    pub fn is_refusal_for(&self, why: &str) -> bool {
        self.refusal().is_some_and(|said| said.contains(why))
    }
}

/// Runs Slurm's commands, with an argument list and never a shell. They all share one deadline, which
/// starts with the first.
pub struct Slurm {
    bin_dir: Option<PathBuf>,
    conf: Option<PathBuf>,
    limit: Cell<Duration>,
    deadline: Cell<Option<Deadline>>,
}

impl Slurm {
    pub fn new(config: &Config) -> Self {
        Self::on_node(config, &State::default())
    }

    /// A node remembers where its slurm.conf is.
    pub fn on_node(config: &Config, state: &State) -> Self {
        Self {
            conf: conf(config, state),
            bin_dir: config.paths.slurm_bin_dir.clone(),
            limit: config.timeouts.slurm.into(),
            deadline: Cell::default(),
        }
    }

    pub fn until(self, deadline: Deadline) -> Self {
        self.deadline.set(Some(deadline));
        self
    }

    /// Starts a fresh deadline with the next command.
    pub fn allow(&self, limit: Duration) {
        self.limit.set(limit);
        self.deadline.set(None);
    }

    pub fn deadline(&self) -> Deadline {
        let deadline = self
            .deadline
            .get()
            .unwrap_or_else(|| Deadline::after(self.limit.get()));
        self.deadline.set(Some(deadline));
        deadline
    }

    /// Returns what the command printed. Times in it are seconds since the epoch.
    pub fn run(&self, program: &'static str, arguments: &[&str]) -> Result<String, SlurmError> {
        let mut command = self.command(program)?;
        let passed_on = VARIABLES_PASSED_ON
            .iter()
            .filter_map(|name| Some((name, env::var_os(name)?)));
        command
            .args(arguments)
            .env_clear()
            .envs(passed_on)
            .envs(self.conf.as_ref().map(|path| ("SLURM_CONF", path)))
            .env("SLURM_TIME_FORMAT", "%s");
        process::run(&mut command, self.deadline())
            .map_err(|error| SlurmError::Command(program, error))
    }

    /// With this process's own environment, and no deadline.
    pub fn command(&self, program: &'static str) -> Result<Command, SlurmError> {
        let path = self.find(program).ok_or(SlurmError::NotInstalled(program));
        path.map(Command::new)
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let dirs: Vec<PathBuf> = match &self.bin_dir {
            Some(dir) => vec![dir.clone()],
            None => {
                let path = env::var_os("PATH").unwrap_or_default();
                let on_path = env::split_paths(&path).filter(|dir| dir.is_absolute());
                on_path.chain(USUAL_PLACES.map(PathBuf::from)).collect()
            }
        };
        dirs.into_iter()
            .map(|dir| dir.join(program))
            .find(|path| path.is_file())
    }
}

/// The slurm.conf for Slurm's commands, unless they are left to find it. A health check is given none.
pub fn conf(config: &Config, state: &State) -> Option<PathBuf> {
    let given = || env::var_os("SLURM_CONF").map(PathBuf::from);
    let remembered = || state.slurm_conf.clone().filter(|path| path.is_file());
    config
        .paths
        .slurm_conf
        .clone()
        .or_else(given)
        .or_else(remembered)
}

/// `None` for "Unknown" and the like.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    Timestamp::from_second(text.trim().parse().ok()?).ok()
}
