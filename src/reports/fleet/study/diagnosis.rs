//! What a fault was and what it needs, from whichever source tells of it.

use std::fmt;

use crate::checks::xid::catalog;
use crate::model::{EventKind, EventName, Remedy};
use crate::policy::reason::{PREFIX, Reason};
use crate::reports::fleet::accounting::DrainEvent;
use crate::reports::fleet::logs::{Culprit, Entry, SavedIncident};
use crate::reports::fleet::short_name;

/// SXids have five digits, and Xids three at most.
const FIRST_SXID: u32 = 10_000;

pub fn numbered(code: u32) -> EventName {
    let kind = if code < FIRST_SXID {
        EventKind::Xid
    } else {
        EventKind::Sxid
    };
    EventName {
        kind,
        code: Some(code),
    }
}

#[derive(Clone, Debug)]
pub struct Diagnosis {
    /// "Xid 79 fell off the bus".
    pub headline: String,
    pub remedy: Remedy,
}

impl Diagnosis {
    /// Names the line that calls for the remedy, which need not be the root.
    pub fn logged(incident: &SavedIncident, culprit: &Culprit) -> Option<Self> {
        let root = &incident.lines[culprit.line];
        let own = incident.lines.iter().filter(|line| line.pci == root.pci);
        let mut candidates = [root].into_iter().chain(own);
        let gravest = candidates.find(|line| line.class == culprit.class && !line.is_echo);
        let line = gravest.unwrap_or(root);
        Some(Self {
            remedy: culprit.class.remedy()?,
            headline: match line.name.code {
                Some(_) => format!("{} {}", short_name(line.name), line.summary),
                None => line.summary.to_string(),
            },
        })
    }

    pub fn held(entry: &Entry) -> Option<Self> {
        let subject = &entry.digest.subject;
        let by_code = || {
            let name = numbered(subject.code?);
            Some(format!("{name} {}", catalog::entry(name).summary))
        };
        let by_check = || subject.check.map(|check| check.to_string());
        Some(Self {
            remedy: subject.remedy?,
            headline: entry.headline.clone().or_else(by_code).or_else(by_check)?,
        })
    }

    /// Only for a drain of gpuvet's.
    pub fn drained(drain: &DrainEvent) -> Option<Self> {
        let reason = Reason::parse(drain.reason.strip_prefix(PREFIX)?)?;
        Some(Self {
            headline: reason.fault.into(),
            remedy: reason.remedy,
        })
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.remedy {
            Remedy::Wait => f.write_str(&self.headline),
            remedy => write!(f, "{}, needs {remedy}", self.headline),
        }
    }
}
