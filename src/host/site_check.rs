//! Runs one of the site's checks under its deadline, and keeps the first line that it prints.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::{Deadline, boot_clock, process, trust};
use crate::model::{SiteReport, show_duration};

const BYTES_KEPT: usize = 4096;
/// A check's end usually closes its pipes, which ends the wait sooner.
const EXIT_POLL: Duration = Duration::from_millis(20);
const BRIEF_POLL: Duration = Duration::from_millis(1);

pub fn run(name: String, command: &mut Command, limit: Duration) -> SiteReport {
    let began = boot_clock();
    let mut outputs = Vec::new();
    let status =
        trust::vet_program(Path::new(command.get_program())).and_then(|()| {
            match supervise(command, Deadline::after(limit), &mut outputs) {
                Err(error) => Err(format!("could not start: {error}")),
                Ok(None) => Err(format!("did not finish in {}", show_duration(limit))),
                Ok(Some(status)) => status.code().ok_or_else(|| {
                    format!("died of signal {}", status.signal().unwrap_or_default())
                }),
            }
        });
    let first_line = outputs.iter().find_map(Output::first_line);
    SiteReport {
        name,
        began,
        status,
        first_line: first_line.unwrap_or_default(),
    }
}

/// `None` means that it ran out of time. It is then not waited for: one that is stuck on a mount never dies.
fn supervise(
    command: &mut Command,
    deadline: Deadline,
    outputs: &mut Vec<Output>,
) -> io::Result<Option<ExitStatus>> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = process::spawn_tethered(command)?;
    outputs.extend(child.stdout.take().map(Output::new));
    outputs.extend(child.stderr.take().map(Output::new));

    let pid = Pid::from_child(&child);
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let has_exited = loop {
        let has_exited = waitid(WaitId::Pid(pid), without_reaping)?.is_some();
        if has_exited || deadline.has_passed() {
            break has_exited;
        }
        let is_silent = outputs.iter().all(|output| output.pipe.is_none());
        let pause = if is_silent { BRIEF_POLL } else { EXIT_POLL };
        read_some(outputs, pause.min(deadline.remaining()));
    };
    read_some(outputs, Duration::ZERO);
    // Whatever it left in the background goes too. It is not reaped yet, so the group's id is still its own.
    let _ = kill_process_group(pid, Signal::KILL);
    has_exited.then(|| child.wait()).transpose()
}

fn read_some(outputs: &mut [Output], patience: Duration) {
    let pipes = outputs.iter().filter_map(|output| output.pipe.as_ref());
    let mut watched: Vec<PollFd> = pipes.map(|it| PollFd::new(it, PollFlags::IN)).collect();
    let _ = poll(&mut watched, Timespec::try_from(patience).ok().as_ref());
    let ready: Vec<bool> = watched.iter().map(|it| !it.revents().is_empty()).collect();
    let open = outputs.iter_mut().filter(|output| output.pipe.is_some());
    for (output, _) in open.zip(ready).filter(|(_, is_ready)| *is_ready) {
        output.read();
    }
}

/// Read to its end, so that a talkative check is not blocked, but only its start is kept.
struct Output {
    pipe: Option<File>,
    start: Vec<u8>,
}

impl Output {
    fn new(pipe: impl Into<OwnedFd>) -> Self {
        Self {
            pipe: Some(pipe.into().into()),
            start: Vec::new(),
        }
    }

    fn read(&mut self) {
        let mut buffer = [0; 16 * BYTES_KEPT];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(length @ 1..)) => {
                let room = BYTES_KEPT - self.start.len();
                self.start.extend(&buffer[..length.min(room)]);
            }
            _ => self.pipe = None,
        }
    }

    fn first_line(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.start);
        let mut lines = text.lines().map(str::trim);
        lines.find(|line| !line.is_empty()).map(str::to_owned)
    }
}
