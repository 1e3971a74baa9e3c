//! What the rules say, one at a time and all together.

use serde::Serialize;

use crate::model::{Check, Drain, Finding, GpuId, Signal, Symptom};

/// The error is why the signal could not be checked.
pub type RuleResult = Result<Outcome, String>;

pub enum Outcome {
    Good,
    /// This GPU has no such thing, and nobody would expect it to.
    NotApplicable,
    Bad(Problem),
    /// The reading is missing where it should not be. That is worth a warning, and ends no hold.
    Unchecked(Problem),
}

pub struct Problem {
    summary: String,
    detail: Option<String>,
    drain: Option<Drain>,
}

impl Problem {
    pub fn new(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            detail: None,
            drain: None,
        }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self {
            detail: Some(detail.into()),
            ..self
        }
    }

    pub fn warn(self) -> RuleResult {
        Ok(Outcome::Bad(self))
    }

    pub fn warn_unchecked(self) -> RuleResult {
        Ok(Outcome::Unchecked(self))
    }

    pub fn drain(self, drain: Drain) -> RuleResult {
        Self {
            drain: Some(drain),
            ..self
        }
        .warn()
    }

    fn about(self, signal: Signal, gpu: Option<&GpuId>) -> Finding {
        let symptom = Symptom {
            signal,
            site_check: None,
            gpu: gpu.cloned(),
            summary: self.summary,
            detail: self.detail,
            logged: None,
        };
        Finding {
            symptom,
            drain: self.drain,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NotChecked {
    pub check: Check,
    pub signal: Signal,
    pub gpu: Option<GpuId>,
    pub why: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckResults {
    pub findings: Vec<Finding>,
    /// Signals that were read and call for no drain. With no GPU named, that holds for all of them.
    pub fit: Vec<(Signal, Option<GpuId>)>,
    /// The same for the site's checks, by name.
    pub fit_site_checks: Vec<String>,
    pub not_checked: Vec<NotChecked>,
    pub probed: bool,
}

impl CheckResults {
    pub(super) fn add(&mut self, signal: Signal, gpu: Option<&GpuId>, result: RuleResult) {
        match result {
            Err(why) => self.not_checked.push(NotChecked {
                check: signal.check(),
                signal,
                gpu: gpu.cloned(),
                why,
            }),
            Ok(Outcome::NotApplicable) => {}
            Ok(Outcome::Good) => self.fit.push((signal, gpu.cloned())),
            Ok(Outcome::Bad(problem)) => {
                if problem.drain.is_none() {
                    self.add(signal, gpu, Ok(Outcome::Good));
                }
                self.findings.push(problem.about(signal, gpu));
            }
            Ok(Outcome::Unchecked(problem)) => {
                self.add(signal, gpu, Err(problem.summary.clone()));
                self.findings.push(problem.about(signal, gpu));
            }
        }
    }

    pub(super) fn drop_checks(&mut self, disabled: &[Check]) {
        self.findings
            .retain(|finding| !disabled.contains(&finding.symptom.signal.check()));
        self.fit
            .retain(|(signal, _)| !disabled.contains(&signal.check()));
        self.not_checked
            .retain(|skipped| !disabled.contains(&skipped.check));
    }

    pub fn absorb(&mut self, other: &Self) {
        self.findings.extend_from_slice(&other.findings);
        self.fit.extend_from_slice(&other.fit);
        self.not_checked.extend_from_slice(&other.not_checked);
    }

    pub fn is_fit(&self, signal: Signal, gpu: Option<&GpuId>) -> bool {
        let covers =
            |read: &Option<GpuId>| read.is_none() || GpuId::same_subject(read.as_ref(), gpu);
        self.fit
            .iter()
            .any(|(read, subject)| *read == signal && covers(subject))
    }

    /// Whether what showed this symptom has been read again, and calls for no drain.
    pub fn is_rid_of(&self, symptom: &Symptom) -> bool {
        match &symptom.site_check {
            Some(name) => self.fit_site_checks.contains(name),
            None => self.is_fit(symptom.signal, symptom.gpu.as_ref()),
        }
    }

    pub fn saw_the_driver(&self) -> bool {
        let mut not_checked = self.not_checked.iter();
        self.probed && not_checked.all(|skipped| skipped.signal != Signal::Driver)
    }

    /// Whether there was a probe, and both it and the log could be read.
    pub fn saw_enough(&self) -> bool {
        self.probed && self.blind_spots().next().is_none()
    }

    /// Why too little could be seen to call the node healthy, if so.
    pub fn blind_spots(&self) -> impl Iterator<Item = &str> {
        let essential =
            |skipped: &&NotChecked| matches!(skipped.signal, Signal::Driver | Signal::KernelLog);
        self.not_checked
            .iter()
            .filter(essential)
            .map(|skipped| skipped.why.as_str())
    }
}
