//! Runs the site's `drain.command`, which pages somebody or collects evidence.

use std::io::{self, Seek};
use std::process::Command;
use std::time::Duration;

use serde::Serialize;

use super::LocalNode;
use crate::host::{Deadline, Lock, open_private, process};
use crate::model::{Hold, SCHEMA};
use crate::policy::reason;

/// The command's output goes here. It holds a lock on the file for as long as it runs.
const OUTPUT: &str = "drain-command.log";
const MOST_OUTPUT_KEPT: u64 = 1 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

#[derive(Serialize)]
struct Incident<'a> {
    schema: u32,
    node: &'a str,
    reason: Option<String>,
    holds: &'a [Hold],
}

impl LocalNode {
    pub(super) fn page(&self, new_holds: &[Hold]) -> io::Result<()> {
        let Some(command) = &self.config.drain.command else {
            return Ok(());
        };
        let incident = Incident {
            schema: SCHEMA,
            node: &self.name,
            reason: reason::reason(new_holds),
            holds: new_holds,
        };
        let mut input = process::scratch_file()?;
        serde_json::to_writer(&input, &incident)?;
        input.rewind()?;

        let output = open_private(&self.run_file(OUTPUT)).ok();
        if let Some(output) = &output {
            if output.metadata()?.len() > MOST_OUTPUT_KEPT {
                output.set_len(0)?;
            }
            let _ = output.try_lock_shared();
        }
        process::detach(&mut self.site_command(command), input.into(), output)
    }

    /// A reset erases the evidence that the command may still be collecting.
    pub(super) fn await_drain_command(&self) -> io::Result<()> {
        Lock::take(&self.run_file(OUTPUT), Deadline::after(LONGEST_WAIT)).map(drop)
    }

    /// Slurm gives its scripts no `PATH`, and some of their variables are a user's text.
    pub(super) fn site_command(&self, line: &crate::model::config::CommandLine) -> Command {
        let mut command = Command::new(&line.program);
        command
            .args(&line.arguments)
            .current_dir("/")
            .env_clear()
            .env(
                "PATH",
                "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            )
            .env("SLURMD_NODENAME", &self.name)
            .envs(std::env::var_os("SLURM_CONF").map(|path| ("SLURM_CONF", path)));
        command
    }
}
