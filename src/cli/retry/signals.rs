//! Passes signals on to srun, and remembers those that ask for an end.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::low_level::emulate_default_handler;

const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const OTHERS: [i32; 4] = [SIGALRM, SIGCHLD, SIGUSR1, SIGUSR2];

pub struct Relay {
    signals: SignalsInfo<WithRawSiginfo>,
    ending: Option<i32>,
}

impl Relay {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            signals: SignalsInfo::new(ENDING.iter().chain(&OTHERS))?,
            ending: None,
        })
    }

    /// The exit status for a signal that has asked for an end. Others that find no srun are dropped.
    pub fn ending(&mut self) -> Option<u8> {
        for signal in self.signals.pending() {
            self.note(signal.si_signo);
        }
        self.ending.map(status_for)
    }

    /// Returns the exit status, as a shell would give it.
    ///
    /// srun answers SIGTERM by killing the tasks. If the job is ending, Slurm has sent them their own,
    /// and they are owed its `KillWait` to write a checkpoint.
    pub fn run(
        &mut self,
        command: &mut Command,
        job_is_ending: impl Fn() -> bool,
    ) -> io::Result<u8> {
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                let code = status.code().map(|code| code as u8);
                return Ok(code.or(status.signal().map(status_for)).unwrap_or(1));
            }
            for signal in self.signals.wait() {
                self.note(signal.si_signo);
                if signal.si_signo != SIGTERM || !job_is_ending() {
                    pass_on(&signal, &child);
                }
            }
        }
    }

    /// Dies of the signal that has killed the command. To an epilog, a mere status would look like a
    /// failure that deserves a requeue.
    pub fn share_the_commands_fate(&self, status: u8) -> io::Result<()> {
        match self.ending {
            Some(signal @ (SIGINT | SIGTERM)) if status > status_for(0) => {
                emulate_default_handler(signal)
            }
            _ => Ok(()),
        }
    }

    fn note(&mut self, signal: i32) {
        if ENDING.contains(&signal) {
            self.ending = Some(signal);
        }
    }
}

fn pass_on(signal: &libc::siginfo_t, child: &Child) {
    // The terminal has sent it to srun too, which takes a second Ctrl-C as an order to kill.
    let is_typed =
        [SIGINT, SIGQUIT].contains(&signal.si_signo) && signal.si_code == libc::SI_KERNEL;
    let named = Signal::from_named_raw(signal.si_signo);
    if let Some(signal) = named.filter(|signal| *signal != Signal::CHILD && !is_typed) {
        // It is not reaped yet, so its id cannot have passed to another process.
        let _ = kill_process(Pid::from_child(child), signal);
    }
}

fn status_for(signal: i32) -> u8 {
    128 + signal as u8
}
