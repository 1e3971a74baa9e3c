//! The doctor's answer, for people and as JSON.

use std::fmt;

use serde::Serialize;

use super::style::{BAD, FAINT, GOOD, STRONG, WARNING};
use crate::model::{counted, printable};
use crate::policy::doctor::{Status, Test, Topic};

#[derive(Serialize)]
pub struct Report {
    node: String,
    verdict: Verdict,
    tests: Vec<Test>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Protected,
    /// All is in place, but the configuration says to drain nothing.
    DryRun,
    NoGpus,
    NotProtected,
}

impl Report {
    pub fn new(node: &str, has_gpus: bool, mut tests: Vec<Test>) -> Self {
        tests.sort_by_key(|test| test.topic);
        let is_a_dry_run = |test: &Test| (test.topic, test.status) == (Topic::Mode, Status::Warn);
        let verdict = if tests.iter().any(|test| test.status == Status::Fail) {
            Verdict::NotProtected
        } else if !has_gpus {
            Verdict::NoGpus
        } else if tests.iter().any(is_a_dry_run) {
            Verdict::DryRun
        } else {
            Verdict::Protected
        };
        Self {
            node: printable(node),
            verdict,
            tests,
        }
    }

    fn write_headline(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (style, verdict) = match self.verdict {
            Verdict::Protected => (GOOD, "protected"),
            Verdict::DryRun => (WARNING, "ready, but in dry-run mode"),
            Verdict::NoGpus => (GOOD, "no NVIDIA GPU to protect"),
            Verdict::NotProtected => (BAD, "not protected"),
        };
        write!(
            f,
            "{STRONG}{}{STRONG:#}: {style}{verdict}{style:#}",
            self.node
        )?;
        for (status, noun) in [(Status::Fail, "failed test"), (Status::Warn, "warning")] {
            let tests = self.tests.iter().filter(|test| test.status == status);
            if let count @ 1.. = tests.count() {
                write!(f, ", {}", counted(count, noun))?;
            }
        }
        writeln!(f)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_headline(f)?;
        for test in &self.tests {
            let (style, word) = match test.status {
                Status::Ok => (GOOD, "ok"),
                Status::Skip => (FAINT, "skip"),
                Status::Warn => (WARNING, "warn"),
                Status::Fail => (BAD, "FAIL"),
            };
            let Test { topic, message, .. } = test;
            writeln!(f, "  {style}{word:4}{style:#}  {topic:14}  {message}")?;

            if let Some(fix) = &test.fix {
                let place = fix.place.as_ref();
                let how = place.map_or("run".into(), |place| format!("in {}", printable(place)));
                let line = printable(&fix.line);
                writeln!(f, "{:24}{how}:  {STRONG}{line}{STRONG:#}", "")?;
            }
        }

        let mut places = self
            .tests
            .iter()
            .filter_map(|test| test.fix.as_ref()?.place.as_deref());
        if places.any(|place| place.ends_with("slurm.conf")) {
            writeln!(
                f,
                "After changing slurm.conf on every machine, run: scontrol reconfigure"
            )?;
        }
        Ok(())
    }
}
