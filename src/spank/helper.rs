//! Runs the helper program under a deadline, without a thread or a signal handler.

use std::ffi::{CString, OsString, c_int};
use std::io::{self, PipeReader, Read, Take};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::lines::Lines;
use super::spawn::{self, Child};

/// The pipe is closed after this many bytes.
const OUTPUT_LIMIT: u64 = 64 * 1024;

/// How long a killed helper has to die. One stuck in the kernel is left behind.
const KILL_GRACE: Duration = Duration::from_millis(100);

/// How often to look for the helper's exit on a kernel that cannot announce it.
const EXIT_CHECK_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Exited(ExitStatus),
    TimedOut,
}

/// Hands over each of the user's lines as it arrives, and returns once the helper has exited.
pub fn run(
    program: &Path,
    arguments: &[OsString],
    kept_variables: &[&str],
    time_limit: Duration,
    on_line: impl FnMut(CString),
) -> io::Result<Outcome> {
    let deadline = Instant::now() + time_limit;
    let mut helper = Helper::start(program, arguments, kept_variables)?;
    let mut lines = Lines::new(on_line);

    let outcome = helper.follow(deadline, |bytes| lines.push(bytes));
    if matches!(outcome, Ok(Outcome::TimedOut)) {
        helper.kill();
    }
    lines.end_line();
    outcome
}

struct Helper {
    child: Child,
    /// `None` once it has ended or reached the limit.
    output: Option<Take<PipeReader>>,
    /// Readable once the child has exited. Linux has these from 5.3.
    pidfd: Option<OwnedFd>,
}

impl Helper {
    fn start(program: &Path, arguments: &[OsString], kept_variables: &[&str]) -> io::Result<Self> {
        let (child, pipe) = spawn::isolated(program, arguments, kept_variables)?;
        // SAFETY: takes two integers, and a descriptor that it returns is new and so ours alone.
        let pidfd = unsafe {
            let descriptor = libc::syscall(libc::SYS_pidfd_open, child.pid, 0) as RawFd;
            (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))
        };
        let output = Some(pipe.take(OUTPUT_LIMIT));
        Ok(Self {
            child,
            output,
            pidfd,
        })
    }

    /// Goes by the exit and not by the end of the output: the helper may close its output and work
    /// on, or leave it open in a child of its own.
    fn follow(
        &mut self,
        deadline: Instant,
        mut on_output: impl FnMut(&[u8]),
    ) -> io::Result<Outcome> {
        loop {
            // Asked before reading, so that nothing written before the exit is missed.
            let exit = self.child.try_wait()?;
            self.read_available(&mut on_output);
            if let Some(status) = exit {
                return Ok(Outcome::Exited(status));
            }
            let Some(remaining) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(Outcome::TimedOut);
            };
            let (exit_notice, patience) = match &self.pidfd {
                Some(pidfd) => (Some(pidfd.as_raw_fd()), remaining),
                None => (None, EXIT_CHECK_INTERVAL),
            };
            await_readable([self.output_descriptor(), exit_notice], patience);
        }
    }

    fn read_available(&mut self, on_output: &mut impl FnMut(&[u8])) {
        let mut buffer = [0; 4096];
        while await_readable([self.output_descriptor()], Duration::ZERO)
            && let Some(output) = &mut self.output
        {
            match output.read(&mut buffer) {
                Ok(0) | Err(_) => self.output = None,
                Ok(length) => on_output(&buffer[..length]),
            }
        }
    }

    fn output_descriptor(&self) -> Option<RawFd> {
        self.output
            .as_ref()
            .map(|output| output.get_ref().as_raw_fd())
    }

    fn kill(mut self) {
        // SAFETY: the child leads this group and has not been reaped, so the id is still its own.
        unsafe { libc::killpg(self.child.pid, libc::SIGKILL) };
        // Only to reap it: the outcome is already settled.
        let _ = self.follow(Instant::now() + KILL_GRACE, |_| {});
    }
}

/// Whether any of them can be read, or has been closed. A signal ends the wait early.
fn await_readable<const N: usize>(descriptors: [Option<RawFd>; N], timeout: Duration) -> bool {
    let mut entries = descriptors.map(|descriptor| libc::pollfd {
        // poll skips a negative descriptor.
        fd: descriptor.unwrap_or(-1),
        events: libc::POLLIN,
        revents: 0,
    });
    let milliseconds = c_int::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(c_int::MAX);
    // SAFETY: the array holds exactly `N` entries.
    unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, milliseconds) > 0 }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    const PATIENT: Duration = Duration::from_secs(60);

    fn shell(script: &str, time_limit: Duration) -> (Outcome, Vec<String>) {
        let mut lines = Vec::new();
        let collect = |line: CString| lines.push(line.into_string().unwrap());
        let outcome = run(
            Path::new("/bin/sh"),
            &["-c".into(), script.into()],
            &[],
            time_limit,
            collect,
        );
        (outcome.unwrap(), lines)
    }

    fn exited(code: i32) -> Outcome {
        Outcome::Exited(ExitStatus::from_raw(code << 8))
    }

    #[test]
    fn a_helper_that_closes_its_output_is_still_waited_for() {
        let (outcome, lines) = shell("echo gpuvet: a; exec >&-; sleep 0.1; exit 75", PATIENT);
        assert_eq!(outcome, exited(75));
        assert_eq!(lines, ["gpuvet: a"]);
    }

    #[test]
    fn a_child_that_keeps_the_output_open_is_not_waited_for() {
        // The subshell writes until the pipe's reader has gone.
        let (outcome, _) = shell("(while echo; do sleep 0.1; done) & exit 3", PATIENT);
        assert_eq!(outcome, exited(3));
    }

    #[test]
    fn a_crash_keeps_the_lines_before_it() {
        let (outcome, lines) = shell("printf 'gpuvet: a'; kill -KILL $$", PATIENT);
        assert_eq!(
            outcome,
            Outcome::Exited(ExitStatus::from_raw(libc::SIGKILL))
        );
        assert_eq!(lines, ["gpuvet: a"]);
    }

    #[test]
    fn a_hang_is_killed_and_keeps_the_lines_before_it() {
        let (outcome, lines) = shell("echo gpuvet:$$; exec sleep 600", Duration::from_secs(1));
        assert_eq!(outcome, Outcome::TimedOut);
        let command_line = std::fs::read(lines[0].replace("gpuvet:", "/proc/") + "/cmdline");
        assert_eq!(command_line.unwrap_or_default(), b"");
    }

    #[test]
    fn endless_output_is_cut_off() {
        let (outcome, lines) = shell("exec yes gpuvet:", PATIENT);
        assert_eq!(
            outcome,
            Outcome::Exited(ExitStatus::from_raw(libc::SIGPIPE))
        );
        assert_eq!(lines.len() as u64, OUTPUT_LIMIT / "gpuvet:\n".len() as u64);
    }

    #[test]
    fn the_exit_is_noticed_on_a_kernel_without_pidfds() {
        let mut helper = Helper::start(Path::new("/bin/sleep"), &["0.05".into()], &[]).unwrap();
        helper.pidfd = None;
        assert_eq!(
            helper.follow(Instant::now() + PATIENT, |_| {}).unwrap(),
            exited(0)
        );
    }
}
