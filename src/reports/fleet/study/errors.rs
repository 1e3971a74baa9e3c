//! Turns every source into two lists: errors, which are counted, and hardware faults, which are ranked.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::diagnosis::{Diagnosis, numbered};
use super::{Evidence, Method, later_by};
use crate::model::{Cause, Check, Class, DigestKind, EventName, GpuId, GpuUuid, PciAddress};
use crate::policy::{Halts, halts_after};
use crate::reports::fleet::logs::{Host, Line, SavedIncident};
use crate::reports::fleet::{NodeName, short_name};

/// A hook records an error when it next runs, so its records of one error can be this far apart.
pub const RECORDING_DELAY: Duration = Duration::from_secs(600);

/// A dying GPU logs for as long as it is left running. An hour of quiet ends its fault.
const EPISODE_GAP: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Error {
    pub node: NodeName,
    pub name: EventName,
    pub pci: Option<PciAddress>,
    pub gpu: Option<GpuId>,
    pub first: Timestamp,
    pub last: Timestamp,
    /// Whether it is part of a hardware fault of a kind that kills jobs.
    pub is_fatal: bool,
    /// Known only from a kernel log.
    pub halts: Option<Halts>,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub node: NodeName,
    pub gpu: Option<GpuId>,
    pub at: Timestamp,
    pub what: Option<String>,
    pub diagnosis: Option<Diagnosis>,
    pub response: Response,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    /// It killed a job, but left the GPU usable.
    NoneNeeded,
    /// The kernel log shows a need for repair.
    Needed,
    DryRun,
    Drained,
}

/// Kernel log lines that the figures leave out, wholly or in part.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Skipped {
    pub lines_without_a_date: u64,
    pub lines_outside_the_period: u64,
    /// These are counted, but no job can be matched to them.
    pub lines_without_a_host: u64,
}

impl Skipped {
    fn add(&mut self, incident: &SavedIncident, method: &Method) {
        for line in &incident.lines {
            let (first, _) = line.runs[0];
            match (incident.clock.timestamp(first), &incident.host) {
                (None, _) => self.lines_without_a_date += line.count,
                (Some(time), _) if !method.period.contains(&time) => {
                    self.lines_outside_the_period += line.count
                }
                (Some(_), Host::OfFile(_)) => self.lines_without_a_host += line.count,
                (Some(_), Host::Named(_)) => {}
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Observations {
    /// In order of node, then time.
    pub errors: Vec<Error>,
    /// In order of time. Several sources may tell of the same one: see [`episodes`].
    pub faults: Vec<Fault>,
    /// Those from before the period, in order of time.
    pub earlier_faults: Vec<Fault>,
    /// Holds for a leftover process, a setting or a site check, which are no faults of the hardware.
    pub unready: Vec<Fault>,
    pub skipped: Skipped,
}

impl Observations {
    pub fn gather(evidence: &Evidence, method: &Method) -> Self {
        let mut seen = Self::default();
        for incident in &evidence.incidents {
            seen.add_incident(incident, method);
        }
        seen.errors = merge(seen.errors, method.merge_window);

        // gpuvet's records stand in for the kernel log only on nodes that have none.
        let recorded = Self::recorded(evidence);
        let logged: HashSet<NodeName> =
            seen.errors.iter().map(|error| error.node.clone()).collect();
        let unlogged = recorded
            .errors
            .into_iter()
            .filter(|error| !logged.contains(&error.node));
        let unlogged = merge(unlogged.collect(), RECORDING_DELAY).into_iter();
        seen.errors.extend(unlogged.map(|error| Error {
            last: error.first,
            ..error
        }));
        seen.faults.extend(recorded.faults);
        seen.unready = recorded.unready;
        seen.unready.retain(|hold| method.period.contains(&hold.at));

        seen.identify_gpus();
        seen.errors
            .retain(|error| method.period.contains(&error.first));
        seen.faults.retain(|fault| fault.at < method.period.end);
        seen.errors
            .sort_by(|a, b| (&a.node, a.first).cmp(&(&b.node, b.first)));
        seen.faults.sort_by_key(|fault| fault.at);
        let is_earlier = |fault: &Fault| fault.at < method.period.start;
        let earlier = seen.faults.partition_point(is_earlier);
        seen.earlier_faults = seen.faults.drain(..earlier).collect();
        seen
    }

    fn add_incident(&mut self, incident: &SavedIncident, method: &Method) {
        self.skipped.add(incident, method);
        let date = |at| incident.clock.timestamp(at);
        let Some(began) = date(incident.began) else {
            return;
        };

        let node = incident.host.node();
        let roots = || {
            incident
                .culprits
                .iter()
                .map(|culprit| (culprit, &incident.lines[culprit.line]))
        };
        for line in &incident.lines {
            let is_fatal =
                roots().any(|(culprit, root)| culprit.kills_jobs && root.pci == line.pci);
            let runs = line
                .runs
                .iter()
                .filter_map(|(first, last)| date(*first).zip(date(*last)));
            self.errors.extend(runs.map(|(first, last)| Error {
                node: node.clone(),
                name: line.name,
                pci: line.pci,
                gpu: line.gpu.clone(),
                first,
                last,
                is_fatal,
                halts: halted_by(line).filter(|_| is_fatal),
            }));
        }
        for (culprit, root) in roots() {
            let response = match (culprit.class >= Class::Reset, culprit.kills_jobs) {
                (true, _) => Response::Needed,
                (false, true) => Response::NoneNeeded,
                (false, false) => continue,
            };
            let (node, gpu, what) = (node.clone(), root.gpu.clone(), Some(short_name(root.name)));
            self.faults.push(Fault {
                node,
                gpu,
                at: began,
                what,
                diagnosis: Diagnosis::logged(incident, culprit),
                response,
            });
        }
    }

    /// What gpuvet and Slurm wrote down.
    fn recorded(evidence: &Evidence) -> Self {
        let mut seen = Self::default();
        for entry in &evidence.entries {
            let (digest, subject) = (&entry.digest, &entry.digest.subject);
            let error = Fault {
                node: NodeName::of(&digest.node),
                gpu: subject.gpu.clone(),
                at: digest.time,
                what: subject.check.map(|check| check.to_string()),
                diagnosis: Diagnosis::held(entry),
                response: if subject.dry_run {
                    Response::DryRun
                } else {
                    Response::Drained
                },
            };
            match (digest.event, subject.cause) {
                (DigestKind::Held, _) if subject.check.is_some_and(Check::is_about_readiness) => {
                    seen.unready.push(error);
                }
                (DigestKind::Held, _) => seen.add_fault(error, subject.code, false),
                (DigestKind::Warned, _) | (DigestKind::RunEnded, Some(Cause::Application)) => {
                    seen.add_error(&error, subject.code, false);
                }
                _ => {}
            }
        }
        for (_, ended, comment) in evidence.jobs.iter().flat_map(|jobs| &jobs.comments) {
            let fault = Fault {
                node: NodeName::of(&comment.node),
                gpu: comment.gpu.clone(),
                at: comment.at.unwrap_or(*ended),
                what: Some(comment.kind.clone()),
                diagnosis: None,
                response: Response::NoneNeeded,
            };
            seen.add_fault(fault, comment.code, true);
        }

        // Slurm starts a new event at each change of state or reason, so one drain can be several.
        let drains = || {
            evidence
                .drains
                .iter()
                .flatten()
                .filter(|it| it.is_for_a_fault())
        };
        let ends = drains().filter(|drain| drain.end != Some(drain.start));
        let ends: HashSet<_> = ends.map(|drain| (&drain.node, drain.end)).collect();
        for drain in drains().filter(|drain| !ends.contains(&(&drain.node, Some(drain.start)))) {
            let (node, gpu) = (drain.node.clone(), drain.pci.map(GpuId::at));
            let fault = Fault {
                node,
                gpu,
                at: drain.start,
                what: None,
                diagnosis: None,
                response: Response::Drained,
            };
            seen.add_fault(fault, drain.code, false);
        }
        seen
    }

    fn add_fault(&mut self, fault: Fault, code: Option<u32>, is_fatal: bool) {
        self.add_error(&fault, code, is_fatal);
        let what = code.map(|code| numbered(code).to_string()).or(fault.what);
        self.faults.push(Fault { what, ..fault });
    }

    fn add_error(&mut self, error: &Fault, code: Option<u32>, is_fatal: bool) {
        self.errors.extend(code.map(|code| Error {
            node: error.node.clone(),
            name: numbered(code),
            pci: error.gpu.as_ref().and_then(|gpu| gpu.pci),
            gpu: error.gpu.clone(),
            first: error.at,
            last: error.at,
            is_fatal,
            halts: None,
        }));
    }

    /// Gives each error the UUID last seen in its slot or, if the slot only ever had one, that one.
    fn identify_gpus(&mut self) {
        let errors = self
            .errors
            .iter_mut()
            .map(|error| (&error.node, error.first, &mut error.gpu));
        let faults = self
            .faults
            .iter_mut()
            .map(|fault| (&fault.node, fault.at, &mut fault.gpu));
        let by_slot = errors.chain(faults).filter_map(|(node, at, gpu)| {
            let gpu = gpu.as_mut()?;
            Some(((node, gpu.pci?), (at, &mut gpu.uuid)))
        });
        for errors in by_slot.into_group_map().into_values() {
            let known = errors
                .iter()
                .filter_map(|(at, uuid)| Some((*at, (**uuid).clone()?)));
            let known: BTreeMap<Timestamp, GpuUuid> = known.collect();
            let only = known.values().all_equal_value().ok();
            for (at, uuid) in errors.into_iter().filter(|(_, uuid)| uuid.is_none()) {
                *uuid = known
                    .range(..=at)
                    .next_back()
                    .map(|(_, uuid)| uuid)
                    .or(only)
                    .cloned();
            }
        }
    }
}

fn halted_by(line: &Line) -> Option<Halts> {
    let blame = line.blame.filter(|_| !line.is_echo)?;
    let (kind, lasting) = (line.name.kind.to_string(), line.class.remedy().is_some());
    halts_after(&kind, line.name.code, blame, lasting)
}

/// Joins each error to an identical one that it follows within `window`.
fn merge(mut errors: Vec<Error>, window: Duration) -> Vec<Error> {
    errors
        .sort_by(|a, b| (&a.node, a.pci, a.name, a.first).cmp(&(&b.node, b.pci, b.name, b.first)));
    errors.dedup_by(|next, kept| {
        let is_a_repeat = (&next.node, next.pci, next.name) == (&kept.node, kept.pci, kept.name)
            && next.first <= later_by(kept.last, window);
        if is_a_repeat {
            kept.last = kept.last.max(next.last);
            kept.is_fatal |= next.is_fatal;
            kept.halts = kept.halts.or(next.halts);
        }
        is_a_repeat
    });
    errors
}

/// The first fault of each run that one subject, such as a node or a GPU, suffered.
pub fn episodes<'a, Subject: Hash + Eq>(
    faults: impl IntoIterator<Item = &'a Fault>,
    subject: impl Fn(&'a Fault) -> Option<Subject>,
) -> Vec<&'a Fault> {
    let mut latest = HashMap::new();
    let begins_one = |fault: &&'a Fault| {
        subject(fault).is_some_and(|subject| {
            let before = latest.insert(subject, fault.at);
            before.is_none_or(|before| later_by(before, EPISODE_GAP) < fault.at)
        })
    };
    faults.into_iter().filter(begins_one).collect()
}

pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> usize {
    items.into_iter().collect::<BTreeSet<T>>().len()
}
