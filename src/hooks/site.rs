//! Starts the site's own commands, and those of ours that outlive a hook.

use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde::Serialize;

use crate::host::{Deadline, Lock, open_private, process, site_check};
use crate::model::config::{CommandLine, Config};
use crate::model::{Hold, SCHEMA, SiteReport, State};
use crate::policy::{SiteRun, reason};
use crate::slurm;

const MOST_OUTPUT_KEPT: u64 = 1 << 20;

/// What any command that we start may need to know.
pub struct Site<'a> {
    pub node: &'a str,
    pub config: &'a Config,
    pub state: &'a State,
}

#[derive(Serialize)]
struct Incident<'a> {
    schema: u32,
    node: &'a str,
    reason: Option<String>,
    holds: &'a [Hold],
}

impl Site<'_> {
    /// The command holds a lock on its output for as long as it runs.
    pub fn page(&self, holds: &[Hold], output: &Path) -> io::Result<()> {
        let Some(command) = &self.config.drain.command else {
            return Ok(());
        };
        let incident = Incident {
            schema: SCHEMA,
            node: self.node,
            reason: reason::reason(holds),
            holds,
        };
        let mut input = process::scratch_file()?;
        serde_json::to_writer(&input, &incident)?;
        input.rewind()?;

        let output = open_private(output).ok();
        if let Some(output) = &output {
            if output.metadata()?.len() > MOST_OUTPUT_KEPT {
                output.set_len(0)?;
            }
            let _ = output.try_lock_shared();
        }
        process::detach(&mut self.command(command), input.into(), output)
    }

    /// The command outlives a repair that is killed, so it holds the lock too, as its empty input.
    pub fn run(
        &self,
        line: &CommandLine,
        limit: Duration,
        lock: Option<&Lock>,
    ) -> Result<(), String> {
        let input = lock
            .and_then(|lock| lock.share().ok())
            .map_or(Stdio::null(), Stdio::from);
        process::run_with_input(&mut self.command(line), input, Deadline::after(limit))
            .map(drop)
            .map_err(|error| format!("{} {error}", line.program.display()))
    }

    /// On a thread of its own, which ends by the check's deadline.
    pub fn start_check(&self, run: SiteRun) -> io::Result<JoinHandle<SiteReport>> {
        let mut command = self.command(&run.command);
        thread::Builder::new().spawn(move || site_check::run(run.name, &mut command, run.limit))
    }

    pub fn start_repair(&self, config_file: Option<&Path>) -> io::Result<()> {
        let mut repair = self.helper("--internal-repair", config_file)?;
        process::detach(&mut repair, Stdio::null(), None)
    }

    /// A job is waiting, and `detach` has to fork. A process group of its own is enough to outlive the hook.
    pub fn start_watcher(&self, config_file: Option<&Path>) -> io::Result<()> {
        self.helper("--internal-watch", config_file)?
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(drop)
    }

    /// This program once more, in the role that `flag` gives it.
    fn helper(&self, flag: &str, config_file: Option<&Path>) -> io::Result<Command> {
        let mut command = Command::new(process::THIS_PROGRAM);
        command.arg0("gpuvet").args([flag, "--node", self.node]);
        command.current_dir("/");
        if let Some(file) = config_file {
            command.arg("--config").arg(path::absolute(file)?);
        }
        Ok(command)
    }

    /// Slurm gives its scripts no `PATH`, and some of their variables are a user's text.
    fn command(&self, line: &CommandLine) -> Command {
        let mut command = Command::new(&line.program);
        command
            .args(&line.arguments)
            .current_dir("/")
            .env_clear()
            .env(
                "PATH",
                "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            )
            .env("SLURMD_NODENAME", self.node)
            .envs(slurm::conf(self.config, self.state).map(|path| ("SLURM_CONF", path)));
        command
    }
}
