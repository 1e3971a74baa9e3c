//! Child processes under a deadline. None inherits Slurm's pipes, which would hold a job up.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitOptions, kill_process_group, pidfd_open,
    set_parent_process_death_signal, wait,
};

use super::Deadline;

/// This program, even if its file has been replaced since it started.
pub const THIS_PROGRAM: &str = "/proc/self/exe";
const TIME_TO_DRAIN_A_PIPE: Duration = Duration::from_millis(500);
const EXIT_POLL: Duration = Duration::from_millis(1);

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
    Err(failure(status, &[&read_from_start(&stderr)?, &printed]))
}

/// The complaint is the last line of the first output that has one.
fn failure(status: ExitStatus, outputs: &[&str]) -> RunError {
    let lines = outputs.iter().flat_map(|text| text.lines().rev());
    let complaint = lines.map(str::trim).find(|line| !line.is_empty());
    RunError::Failed {
        status,
        complaint: crate::model::printable(complaint.unwrap_or_default()),
    }
}

pub type Lines = Box<dyn Iterator<Item = String>>;

/// For a command that may print without end. `select` takes what it wants of the lines as they come, and
/// what it has taken is returned however the command ends.
pub fn stream<Selected>(
    command: &mut Command,
    select: impl FnOnce(Lines) -> Selected + Send + 'static,
    deadline: Deadline,
) -> (Vec<Selected::Item>, Result<(), RunError>)
where
    Selected: Iterator<Item: Send + 'static>,
{
    let (sender, receiver) = mpsc::channel();
    let run = || {
        let stderr = scratch_file()?;
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone()?);
        let mut child = command.process_group(0).spawn()?;
        let stdout = child.stdout.take().expect("it is piped");
        std::thread::Builder::new().spawn(move || {
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            select(Box::new(lines)).try_for_each(|item| sender.send(item).ok())
        })?;
        match wait_or_kill(child, deadline)?.ok_or(RunError::TimedOut)? {
            // We had read enough, and closed the pipe.
            status if status.success() || status.signal() == Some(libc::SIGPIPE) => Ok(()),
            status => Err(failure(status, &[&read_from_start(&stderr)?])),
        }
    };
    let outcome = run();
    // The pipe may still hold lines, but a child that will not die never closes it.
    let rest = || receiver.recv_timeout(TIME_TO_DRAIN_A_PIPE).ok();
    (std::iter::from_fn(rest).collect(), outcome)
}

/// `child` must lead its own process group. `None` means that it ran out of time.
///
/// A killed child is not waited for: one that is stuck in the driver never dies.
pub fn wait_or_kill(child: Child, deadline: Deadline) -> io::Result<Option<ExitStatus>> {
    // Linux has these from 5.3.
    let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok();
    watch(child, pidfd, deadline)
}

fn watch(
    mut child: Child,
    pidfd: Option<OwnedFd>,
    deadline: Deadline,
) -> io::Result<Option<ExitStatus>> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        if deadline.has_passed() {
            // It is not reaped yet, so its id cannot have passed to another process.
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            return Ok(None);
        }
        match &pidfd {
            Some(pidfd) => await_input(pidfd.as_fd(), deadline),
            None => std::thread::sleep(EXIT_POLL),
        }
    }
}

/// A signal can end the wait early.
pub fn await_input(source: BorrowedFd, deadline: Deadline) {
    let limit = Timespec::try_from(deadline.remaining()).ok();
    let _ = poll(&mut [PollFd::new(&source, PollFlags::IN)], limit.as_ref());
}

/// Starts a command that outlives us. When a script ends, Slurm kills what is left of its process group.
#[allow(unsafe_code)]
pub fn detach(command: &mut Command, stdin: Stdio, output: Option<File>) -> io::Result<()> {
    match output {
        Some(file) => command.stdout(file.try_clone()?).stderr(file),
        None => command.stdout(Stdio::null()).stderr(Stdio::null()),
    };
    // SAFETY: between fork and exec this allocates nothing, and calls only async-signal-safe functions.
    unsafe {
        command.pre_exec(|| {
            restore_signals();
            Ok(rustix::process::setsid().map(drop)?)
        });
    }
    command.stdin(stdin).spawn().map(drop)
}

/// Starts a command in a process group of its own. It dies with this thread, which alone keeps its deadline.
#[allow(unsafe_code)]
pub fn spawn_tethered(command: &mut Command) -> io::Result<Child> {
    // SAFETY: between fork and exec this allocates nothing, and calls only async-signal-safe functions.
    unsafe {
        command.pre_exec(|| {
            restore_signals();
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        });
    }
    command.process_group(0).spawn()
}

/// Slurm's daemons block signals, and their scripts inherit that.
#[allow(unsafe_code)]
pub fn restore_signals() {
    // SAFETY: the signal set is our own, and no handler is installed.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        libc::signal(libc::SIGTERM, libc::SIG_DFL);
    }
}

/// For a process that lives long, and has left children to end in their own time.
pub fn reap_children() {
    while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
}

/// Runs no library's exit handlers.
#[allow(unsafe_code)]
pub fn exit_at_once() -> ! {
    // SAFETY: `_exit` has no preconditions, and may be called while other threads run.
    unsafe { libc::_exit(0) }
}

/// Slurm signals every process of a step that it cancels, ours included.
#[allow(unsafe_code)]
pub fn ignore_termination() {
    // SAFETY: ignoring a signal installs no handler, so no code of ours runs in a signal's context.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Child {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).process_group(0).spawn().unwrap()
    }

    #[test]
    fn a_kernel_without_pidfds_still_shows_an_exit_and_a_hang() {
        let patient = Deadline::after(Duration::from_secs(600));
        let ended = watch(shell("exit 3"), None, patient).unwrap();
        assert_eq!(ended.and_then(|status| status.code()), Some(3));

        let soon = Deadline::after(Duration::from_millis(20));
        assert_eq!(watch(shell("sleep 600"), None, soon).unwrap(), None);
    }
}
