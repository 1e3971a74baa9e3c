//! Runs the NVML probe in a child process, one at a time.
//!
//! A call into the driver can hang for ever, beyond the reach of SIGKILL, so no hook makes one itself.
//! The child writes each reading, as it comes, to the file that is also the lock. That one file then
//! tells a queued hook who is probing, since when, and what they found. It is in the run directory or,
//! when that has no room, in the state directory.

mod child;
mod device;
mod links;
mod readings;
mod transcript;

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::host::{Deadline, boot_clock, open_private, process};
use crate::model::config::Config;
use crate::model::{Depth, Probe, ProbeEnd, Uptime};
use transcript::{Line, Transcript};

pub use child::serve_if_asked;

const LOCK: &str = "probe.lock";
const QUEUE_POLL: Duration = Duration::from_millis(10);
/// Far longer than a new holder takes to replace the last one's transcript.
const HANDOVER: Duration = Duration::from_secs(1);

/// A reading of the GPUs that began no earlier than this call.
///
/// If that takes a child of our own, `on_start` is called once it runs. That must not block, since
/// other hooks take a lock that is held too long for a hung driver.
pub fn probe(config: &Config, depth: Depth, on_start: impl FnOnce()) -> Probe {
    let mut request = Request {
        config,
        depth,
        asked: boot_clock(),
        on_start: Some(on_start),
    };
    // Each file is closed before the next is tried, or those queued for it would see a hung holder.
    let mut serve = |file: io::Result<File>| request.serve(&file?);
    serve(open_private(&config.paths.run_dir().join(LOCK)))
        .or_else(|_| serve(open_private(&config.paths.state_dir.join(LOCK))))
        // A user who cannot join the queue probes outside it, and so does a node with full disks.
        .or_else(|_| serve(process::scratch_file()))
        .unwrap_or_else(|error| Probe {
            began: request.asked,
            end: ProbeEnd::CouldNotRun(format!("cannot run the NVML probe: {error}")),
            ..Probe::default()
        })
}

struct Request<'a, F> {
    config: &'a Config,
    depth: Depth,
    asked: Uptime,
    on_start: Option<F>,
}

impl<F: FnOnce()> Request<'_, F> {
    fn serve(&mut self, file: &File) -> io::Result<Probe> {
        let limit = self.config.timeouts.probe;
        let mut watched: Option<(Option<Uptime>, Uptime)> = None;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => std::thread::sleep(QUEUE_POLL),
            }
            // Time in the queue is no hang. One holder that outstays the limit is.
            let (holder, now) = (transcript::began(file), boot_clock());
            let (_, since) = *watched.insert(
                watched
                    .filter(|(seen, _)| *seen == holder)
                    .unwrap_or((holder, now)),
            );
            let is_overdue =
                holder.is_some_and(|began| now.since(began) > limit) && now.since(since) > HANDOVER;
            if is_overdue || now.since(since) > limit {
                let Transcript { probe, has_ended } = Transcript::read(file)?;
                if !has_ended || matches!(probe.end, ProbeEnd::Hung(_)) || now.since(since) > limit
                {
                    return Ok(Probe {
                        began: now,
                        end: ProbeEnd::Hung(limit),
                        ..probe
                    });
                }
            }
        }

        if watched.is_some() {
            let last = Transcript::read(file)?;
            if last.has_ended && self.is_answered_by(&last.probe) {
                return Ok(last.probe);
            }
        }
        self.run_child(file)
    }

    fn is_answered_by(&self, probe: &Probe) -> bool {
        match probe.end {
            // In the state directory, a transcript outlasts its boot.
            _ if probe.began > boot_clock() => false,
            // It was still hanging when we asked, and sixty hooks should not find that out in turn.
            ProbeEnd::Hung(limit) => self.asked.since(probe.began) <= limit,
            // Another job's device cgroup may have hidden GPUs that we can see.
            _ => probe.began >= self.asked && probe.depth >= self.depth && probe.hidden.is_empty(),
        }
    }

    /// The child shares the locked file, so the lock stays taken for as long as the child lives.
    fn run_child(&mut self, file: &File) -> io::Result<Probe> {
        let limit = self.config.timeouts.probe;
        transcript::begin(file, boot_clock(), self.depth)?;

        let (last_word, childs_end) = io::pipe()?;
        let child = Command::new(process::THIS_PROGRAM)
            .args(child::arguments(&self.config.paths, self.depth))
            // Some variables switch NVML to a view in which most calls are unsupported.
            .env_clear()
            // glibc would map a heap for each GPU's thread, which costs more than they all allocate.
            .env("MALLOC_ARENA_MAX", "1")
            .stdin(childs_end)
            .stdout(file.try_clone()?)
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let deadline = Deadline::after(limit);
        if let Some(on_start) = self.on_start.take() {
            on_start();
        }
        process::await_input(last_word.as_fd(), deadline);
        // Read while the kernel takes the child down. That is waited for all the same, because
        // whatever runs next may want to reset a GPU, which fails while it has a client.
        let early = Transcript::read(file).ok().filter(|read| read.has_ended);
        let status = process::wait_or_kill(child, deadline)?;

        let Transcript {
            mut probe,
            has_ended,
        } = early.map_or_else(|| Transcript::read(file), Ok)?;
        if !has_ended {
            probe.end = match status {
                None => ProbeEnd::Hung(limit),
                Some(status) if status.success() => {
                    return Err(io::Error::other("it could not write its readings"));
                }
                Some(status) => {
                    ProbeEnd::CouldNotRun(format!("the NVML probe ended early ({status})"))
                }
            };
            // This only spares the hooks in the queue a probe of their own.
            let _ = Line::Ended(probe.end.clone()).write(file);
        }
        Ok(probe)
    }
}
