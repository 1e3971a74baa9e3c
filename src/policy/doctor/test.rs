//! The result of one test, and the line that would fix it.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use crate::model::printable;

/// In the order of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Topic {
    Config,
    Overrides,
    HostRoot,
    Mode,
    Checks,
    Commands,
    StateDir,
    KernelLog,
    LogRing,
    Watcher,
    Nvml,
    Persistence,
    Slurm,
    Prolog,
    Epilog,
    HealthCheck,
    PrologFlags,
    PrologTimeout,
    PowerSaving,
    Plugin,
    Gres,
    Accounting,
    TestJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    Skip,
    /// gpuvet works, with a gap that a site may have chosen.
    Warn,
    /// A fault would be missed, or a job would suffer.
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Test {
    #[serde(rename = "test")]
    pub topic: Topic,
    pub status: Status,
    pub message: String,
    /// Every warning and failure has one.
    pub fix: Option<Fix>,
}

impl Test {
    pub fn ok(topic: Topic, message: impl Display) -> Self {
        Self::new(topic, Status::Ok, message, None)
    }

    pub fn skip(topic: Topic, why: impl Display) -> Self {
        Self::new(topic, Status::Skip, why, None)
    }

    pub fn warn(topic: Topic, message: impl Display, fix: Fix) -> Self {
        Self::new(topic, Status::Warn, message, Some(fix))
    }

    pub fn fail(topic: Topic, message: impl Display, fix: Fix) -> Self {
        Self::new(topic, Status::Fail, message, Some(fix))
    }

    fn new(topic: Topic, status: Status, message: impl Display, fix: Option<Fix>) -> Self {
        Self {
            topic,
            status,
            message: printable(&message.to_string()),
            fix,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fix {
    /// Where the line belongs. `None` for a shell command.
    pub place: Option<String>,
    pub line: String,
}

impl Fix {
    pub fn run(command: impl Display) -> Self {
        Self {
            place: None,
            line: command.to_string(),
        }
    }

    pub fn lock_down(path: &Path) -> Self {
        Self::run(format!("chown root {0} && chmod go-w {0}", quoted(path)))
    }

    pub fn put(place: impl Display, line: impl Display) -> Self {
        Self {
            place: Some(place.to_string()),
            line: line.to_string(),
        }
    }

    pub fn in_slurm_conf(line: impl Display) -> Self {
        Self::put("slurm.conf", line)
    }

    /// A setting of gpuvet's own.
    pub fn in_section(file: &Path, section: &str, line: impl Display) -> Self {
        Self::put(format_args!("{}, under [{section}]", file.display()), line)
    }
}

/// Text as one word of a shell command.
pub fn quoted(word: impl AsRef<Path>) -> String {
    // Only a NUL cannot be quoted, and no path or argument holds one.
    shlex::try_quote(&word.as_ref().to_string_lossy())
        .unwrap_or_default()
        .into_owned()
}

#[cfg(test)]
impl Test {
    /// The status and the fixing line, which is what the unit tests compare.
    pub fn gist(&self) -> (Status, &str) {
        (self.status, self.fix.as_ref().map_or("", |fix| &fix.line))
    }
}
