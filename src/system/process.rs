//! Child processes under a deadline. None inherits Slurm's pipes, which would hold a job up.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::Deadline;

/// This program, even if its file has been replaced since it started.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("could not start: {0}")]
    Start(#[from] io::Error),
    #[error("did not finish in time")]
    TimedOut,
    #[error("failed ({status}){}{complaint}", if complaint.is_empty() { "" } else { ": " })]
    Failed {
        status: ExitStatus,
        complaint: String,
    },
}

/// A nameless file in memory. Unlike a pipe it never fills, and nobody has to drain it.
pub fn scratch_file() -> io::Result<File> {
    Ok(memfd_create("gpuvet", MemfdFlags::CLOEXEC)?.into())
}

pub fn read_from_start(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns what the command printed.
pub fn run(command: &mut Command, deadline: Deadline) -> Result<String, RunError> {
    run_with_input(command, Stdio::null(), deadline)
}

pub fn run_with_input(
    command: &mut Command,
    input: Stdio,
    deadline: Deadline,
) -> Result<String, RunError> {
    if deadline.has_passed() {
        return Err(RunError::TimedOut);
    }
    let (stdout, stderr) = (scratch_file()?, scratch_file()?);
    command
        .stdin(input)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let status =
        wait_or_kill(command.process_group(0).spawn()?, deadline)?.ok_or(RunError::TimedOut)?;

    let printed = read_from_start(&stdout)?;
    if status.success() {
        return Ok(printed);
    }
    let last_line = |text: &str| {
        text.lines()
            .map(str::trim)
            .rfind(|line| !line.is_empty())
            .map(str::to_owned)
    };
    let complaint = last_line(&read_from_start(&stderr)?)
        .or_else(|| last_line(&printed))
        .unwrap_or_default();
    Err(RunError::Failed {
        status,
        complaint: crate::model::printable(&complaint),
    })
}

/// `child` must lead its own process group. `None` means that it ran out of time.
///
/// A killed child is not waited for: one that is stuck in the driver never dies.
pub fn wait_or_kill(mut child: Child, deadline: Deadline) -> io::Result<Option<ExitStatus>> {
    let pid = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        // Left unreaped, so that its id cannot pass to another process before the kill below.
        let wait = || {
            waitid(
                WaitId::Pid(pid),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            )
        };
        let _ = sender.send(rustix::io::retry_on_intr(wait).is_ok());
    })?;
    if ended.recv_timeout(deadline.remaining()).is_ok() {
        return child.wait().map(Some);
    }
    kill_process_group(pid, Signal::KILL)?;
    Ok(None)
}

/// Starts a command that outlives us. When a script ends, Slurm kills what is left of its process group.
pub fn detach(command: &mut Command, stdin: Stdio, output: Option<File>) -> io::Result<()> {
    match output {
        Some(file) => command.stdout(file.try_clone()?).stderr(file),
        None => command.stdout(Stdio::null()).stderr(Stdio::null()),
    };
    command.stdin(stdin).process_group(0).spawn().map(drop)
}

/// Slurm signals every process of a step that it cancels, ours included.
#[allow(unsafe_code)]
pub fn ignore_termination() {
    // SAFETY: ignoring a signal installs no handler, so no code of ours runs in a signal's context.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
}
