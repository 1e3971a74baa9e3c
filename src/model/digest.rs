//! A history entry cut down to what fleet statistics need, small enough to ride on a syslog line.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, Check, GpuId, HistoryEntry, Hold, JobId, Record, Remedy, Symptom};

/// In a syslog line, the digest's JSON follows this.
pub const DIGEST_MARKER: &str = " @gpuvet:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DigestKind {
    Held,
    Released,
    Warned,
    Drained,
    Resumed,
    Storm,
    RepairBegan,
    Repaired,
    RepairFailed,
    Paused,
    Stopped,
    Killed,
    RunEnded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub event: DigestKind,
    pub time: Timestamp,
    pub node: String,
    #[serde(flatten)]
    pub subject: Subject,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// The Xid or SXid number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

impl Subject {
    fn of_symptom(symptom: &Symptom) -> Self {
        Self {
            check: Some(symptom.signal.check()),
            code: symptom.logged.and_then(|logged| logged.name.code),
            gpu: symptom.gpu.clone(),
            ..Self::default()
        }
    }

    fn of_hold(hold: &Hold, dry_run: bool) -> Self {
        Self {
            remedy: Some(hold.drain.remedy),
            dry_run,
            ..Self::of_symptom(&hold.symptom)
        }
    }
}

impl HistoryEntry {
    pub fn digest(&self) -> Digest {
        let bare = |kind| (kind, Subject::default());
        let (event, subject) = match &self.record {
            Record::Held { hold, dry_run, .. } => {
                (DigestKind::Held, Subject::of_hold(hold, *dry_run))
            }
            Record::Released { hold, dry_run, .. } => {
                (DigestKind::Released, Subject::of_hold(hold, *dry_run))
            }
            Record::Warned { symptom } => (DigestKind::Warned, Subject::of_symptom(symptom)),
            Record::Drained { .. } => bare(DigestKind::Drained),
            Record::Resumed => bare(DigestKind::Resumed),
            Record::Storm { .. } => bare(DigestKind::Storm),
            Record::RepairBegan { .. } => bare(DigestKind::RepairBegan),
            Record::RepairEnded { failure: None, .. } => bare(DigestKind::Repaired),
            Record::RepairEnded { .. } => bare(DigestKind::RepairFailed),
            Record::Paused { .. } => bare(DigestKind::Paused),
            Record::Stopped { job, .. } => {
                let subject = Subject {
                    job: Some(*job),
                    ..Subject::default()
                };
                (DigestKind::Stopped, subject)
            }
            Record::Killed { gpu, .. } => {
                let subject = Subject {
                    check: Some(Check::Processes),
                    gpu: Some(gpu.clone()),
                    ..Subject::default()
                };
                (DigestKind::Killed, subject)
            }
            Record::RunEnded { run, cause } => {
                let subject = Subject {
                    code: run.root().and_then(|root| root.code),
                    gpu: run.root().and_then(|root| root.gpu.clone()),
                    job: Some(run.job),
                    cause: Some(*cause),
                    ..Subject::default()
                };
                (DigestKind::RunEnded, subject)
            }
        };
        Digest {
            event,
            time: self.time,
            node: self.node.clone(),
            subject,
        }
    }
}
