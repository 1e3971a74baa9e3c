//! A snapshot as every view sees it: the readings, and what the checks make of them.

use serde::Serialize;

use crate::checks::{self, CheckResults, LogCoverage, NodeFacts};
use crate::model::{Check, Finding, Gpu, GpuId, ProbeEnd, Response, Signal, Snapshot, Symptom};

/// One node's part of a view.
#[derive(Debug, Serialize)]
pub struct NodeReport<G> {
    pub node: String,
    pub taken: jiff::Timestamp,
    /// Why NVML told nothing, if so.
    pub not_read: Option<String>,
    pub gpus: Vec<G>,
    pub notes: Vec<Note>,
}

/// What `gpuvet check` would say about a view's subject.
#[derive(Debug, Serialize)]
pub struct Note {
    pub severity: Severity,
    pub check: Check,
    pub gpu: Option<GpuId>,
    pub message: String,
    #[serde(skip)]
    pub is_missing_gpu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Warning,
    Drain,
}

pub struct Survey<'a> {
    pub snapshot: &'a Snapshot,
    results: CheckResults,
}

impl<'a> Survey<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        // A site that switches a check off still wants to see what is there.
        let mut policy = snapshot.policy.clone();
        policy.disabled.clear();
        let facts = NodeFacts {
            policy: &policy,
            ..facts(snapshot)
        };
        Self {
            snapshot,
            results: checks::judge(facts, &LogCoverage::default(), &[]),
        }
    }

    /// Describes each GPU, with the findings of these checks. A missing GPU concerns every view.
    pub fn report<G>(&self, checks: &[Check], describe: impl Fn(&Gpu) -> G) -> NodeReport<G> {
        let notes = self.results.findings.iter().map(Note::from);
        let is_relevant = |note: &Note| note.check == Check::Gpus || checks.contains(&note.check);
        NodeReport {
            node: self.snapshot.node.clone(),
            taken: self.snapshot.observation.now.wall,
            not_read: self.why_not_read(),
            gpus: self.gpus().iter().map(describe).collect(),
            notes: notes.filter(is_relevant).collect(),
        }
    }

    pub fn gpus(&self) -> &'a [Gpu] {
        self.snapshot.observation.gpus()
    }

    pub fn finds_fault(&self, signal: Signal, gpu: &Gpu) -> bool {
        let is_it = |finding: &Finding| finding.symptom.is_about(signal, Some(&gpu.id));
        self.results.findings.iter().any(is_it)
    }

    /// Why this GPU is meant to use no NVLink, if so.
    pub fn why_nvlink_is_off(&self, gpu: &Gpu) -> Option<&'static str> {
        let hardware = self.snapshot.observation.hardware.as_ref()?;
        if hardware.host.nvlink_disabled {
            return Some("NvLinkDisable is set");
        }
        gpu.has_mig().then_some("MIG is on")
    }

    /// How many links `gpuvet check` wants up on this GPU.
    pub fn expected_links(&self, gpu: &Gpu) -> Option<usize> {
        let count = facts(self.snapshot).expected_links(gpu)?;
        self.why_nvlink_is_off(gpu).is_none().then_some(count)
    }

    pub fn why_not_read(&self) -> Option<String> {
        let Some(hardware) = &self.snapshot.observation.hardware else {
            return Some("the GPUs are not probed during a repair".into());
        };
        match &hardware.probe.end {
            _ if !hardware.probe.gpus.is_empty() => None,
            ProbeEnd::NotNeeded | ProbeEnd::Finished if hardware.probe.hidden.is_empty() => None,
            ProbeEnd::NotNeeded | ProbeEnd::Finished => {
                Some("every GPU is hidden from this process".into())
            }
            ProbeEnd::InitFailed(code) => Some(format!("NVML would not start: {code}")),
            ProbeEnd::Hung(_) => Some("NVML hangs".into()),
            ProbeEnd::CouldNotRun(why) => Some(why.clone()),
        }
    }
}

fn facts(snapshot: &Snapshot) -> NodeFacts<'_> {
    NodeFacts {
        now: &snapshot.observation.now,
        hardware: snapshot.observation.hardware.as_ref(),
        policy: &snapshot.policy,
        state: &snapshot.state,
    }
}

/// Why this GPU's readings are missing or partial, if so.
pub fn why_silent(gpu: &Gpu) -> Option<String> {
    match gpu.response {
        _ if gpu.is_lost() => Some("lost".into()),
        Response::Complete => None,
        Response::Unfinished => Some("no answer".into()),
        Response::Refused(code) => Some(code.to_string()),
    }
}

/// The headline, which says what the symptom is about, and then the detail.
pub fn in_full(symptom: &Symptom) -> String {
    match &symptom.detail {
        Some(detail) => format!("{}; {detail}", symptom.headline()),
        None => symptom.headline(),
    }
}

impl From<&Finding> for Note {
    fn from(Finding { symptom, drain }: &Finding) -> Self {
        Self {
            severity: drain.map_or(Severity::Warning, |_| Severity::Drain),
            check: symptom.signal.check(),
            gpu: symptom.gpu.clone(),
            message: match symptom.gpu {
                Some(_) => symptom.message(),
                None => in_full(symptom),
            },
            is_missing_gpu: symptom.signal == Signal::Presence,
        }
    }
}

impl<G> NodeReport<G> {
    /// The gravest note on the node.
    pub fn severity(&self) -> Option<Severity> {
        self.notes.iter().map(|note| note.severity).max()
    }

    /// The gravest note on one GPU.
    pub fn severity_of(&self, gpu: &GpuId) -> Option<Severity> {
        let is_about_it = |note: &&Note| note.gpu.as_ref() == Some(gpu);
        let notes = self.notes.iter().filter(is_about_it);
        notes.map(|note| note.severity).max()
    }
}
