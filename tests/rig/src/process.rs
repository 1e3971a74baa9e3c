//! Running programs and reading their answers.

use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{built, wait::PATIENCE};

/// How a program ended and what it printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The exit status; after a signal, 128 plus its number.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts exit status 0, and returns the standard output without its outer white space.
    #[track_caller]
    pub fn success(&self) -> String {
        assert_eq!(self.code, 0, "{self}");
        self.stdout.trim().to_owned()
    }

    /// Whether the program exited 0 without printing anything.
    pub fn is_silent_success(&self) -> bool {
        self.code == 0 && self.stdout.is_empty() && self.stderr.is_empty()
    }

    /// Asserts that the program reached a verdict (exit status 0 or 1), and parses its JSON.
    #[track_caller]
    pub fn answer(&self) -> Answer {
        assert!(matches!(self.code, 0 | 1), "{self}");
        match serde_json::from_str(&self.stdout) {
            Ok(json) => Answer {
                code: self.code,
                json,
            },
            Err(error) => panic!("not JSON ({error}): {self}"),
        }
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let signalled = || 128 + output.status.signal().unwrap_or(0);
        Self {
            code: output.status.code().unwrap_or_else(signalled),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit status {}\n{}{}",
            self.code, self.stdout, self.stderr
        )
    }
}

/// What a command printed for `--json`. Index it as JSON: `answer["verdict"] == "drain"`.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The exit status.
    pub code: i32,
    pub json: Value,
}

impl Answer {
    /// The string at a JSON pointer such as `/root/gpu/pci`. Panics if there is none.
    #[track_caller]
    pub fn text(&self, pointer: &str) -> &str {
        let text = self.json.pointer(pointer).and_then(Value::as_str);
        text.unwrap_or_else(|| panic!("no text at {pointer}: {self}"))
    }

    /// The array at a JSON pointer such as `/findings`. Panics if there is none.
    #[track_caller]
    pub fn list(&self, pointer: &str) -> &[Value] {
        let list = self.json.pointer(pointer).and_then(Value::as_array);
        list.unwrap_or_else(|| panic!("no list at {pointer}: {self}"))
    }
}

impl Deref for Answer {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit status {}\n{:#}", self.code, self.json)
    }
}

/// `gpuvet` with these arguments, no input and an empty environment, for [`run`].
pub fn gpuvet(args: &[&str]) -> Command {
    let mut command = Command::new(built("gpuvet"));
    command.args(args).env_clear().stdin(Stdio::null());
    command
}

/// `command`, with its environment, as started by another program such as `unshare`.
pub fn under(wrapper: &[&str], command: &Command) -> Command {
    let environment = command
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let mut wrapped = Command::new(wrapper[0]);
    wrapped
        .args(&wrapper[1..])
        .arg(command.get_program())
        .args(command.get_args())
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .envs(environment)
        .stdin(Stdio::null());
    wrapped
}

/// Runs a command until it has exited and its output is closed, as slurmd does with a hook.
/// Panics if that takes minutes.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    let spawned = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let pid = Pid::from_child(&child);
    let (done, ending) = mpsc::channel();
    thread::spawn(move || done.send(child.wait_with_output()));
    let Ok(output) = ending.recv_timeout(PATIENCE) else {
        // The child is reaped only once its output closes, so the pid is still its own.
        let killed = kill_process(pid, Signal::KILL);
        panic!("{command:?} hung or left its output open (killing it: {killed:?})");
    };
    output.expect("a child's output can be read").into()
}
