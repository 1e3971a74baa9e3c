//! The nodes and GPUs that keep failing, and whether an ambiguous error follows a GPU or a user.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::errors::{Fault, Observations, distinct, episodes};
use super::impact::{Casualty, Impact};
use crate::checks::xid::catalog;
use crate::model::{Class, GpuId, GpuUuid, PciAddress};

/// How many users, or GPUs, make a pattern.
const MANY: usize = 3;

/// On a busy cluster every GPU meets several users' bugs, so a suspect must also stand out by this factor.
const STANDS_OUT: usize = 3;

#[derive(Debug, Serialize)]
pub struct Lemons {
    /// The worst first.
    pub nodes: Vec<Lemon>,
    pub gpus: Vec<Lemon>,
    pub suspect_gpus: Vec<SuspectGpu>,
    pub suspect_programs: Vec<SuspectProgram>,
}

#[derive(Debug, Serialize)]
pub struct Lemon {
    /// A node's name; a GPU's UUID, or failing that its node and address.
    pub name: String,
    /// Where it failed, in order of time.
    pub hosts: Vec<String>,
    pub faults: usize,
    pub failed_jobs: usize,
    pub causes: Vec<String>,
    pub last_fault: Timestamp,
}

/// One Xid under many users on one GPU.
#[derive(Debug, Serialize)]
pub struct SuspectGpu {
    pub gpu: String,
    pub code: u32,
    pub users: usize,
}

/// One Xid under one user on many GPUs.
#[derive(Debug, Serialize)]
pub struct SuspectProgram {
    pub user: String,
    pub code: u32,
    pub gpus: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Identity<'a> {
    Uuid(&'a GpuUuid),
    Slot(&'a str, PciAddress),
}

impl<'a> Identity<'a> {
    fn of(node: &'a str, gpu: Option<&'a GpuId>) -> Option<Self> {
        let uuid = gpu?.uuid.as_ref().map(Self::Uuid);
        uuid.or(gpu?.pci.map(|pci| Self::Slot(node, pci)))
    }
}

impl std::fmt::Display for Identity<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Uuid(uuid) => f.write_str(&uuid.0),
            Self::Slot(node, pci) => write!(f, "{node} {pci}"),
        }
    }
}

impl Lemons {
    pub fn of(seen: &Observations, impact: Option<&Impact>) -> Self {
        let casualties = impact.map_or(&[][..], |impact| &impact.casualties);
        let bystanders = impact.into_iter().flat_map(|impact| &impact.bystanders);
        // Only the errors that a program can cause leave any doubt about whose fault they are.
        let met = seen
            .errors
            .iter()
            .zip(bystanders)
            .filter_map(|(error, bystanders)| {
                let is_doubtful =
                    matches!(catalog::entry(error.name).class, Class::App | Class::Watch);
                let code = error
                    .name
                    .xid()
                    .filter(|_| is_doubtful && !error.is_fatal)?;
                Some((
                    code,
                    Identity::of(&error.node, error.gpu.as_ref())?,
                    bystanders.user()?,
                ))
            });
        let met: Vec<(u32, Identity, &str)> = met.unique().collect();
        Self {
            nodes: rank(&seen.faults, casualties, |node, _| Some(node)),
            gpus: rank(&seen.faults, casualties, Identity::of),
            suspect_gpus: suspect_gpus(&met),
            suspect_programs: suspect_programs(&met),
        }
    }
}

/// By faults plus failed jobs. Among equals, the more recent is worse.
fn rank<'a, Subject: Hash + Eq + ToString>(
    faults: &'a [Fault],
    casualties: &[Casualty<'a>],
    subject: impl Fn(&'a str, Option<&'a GpuId>) -> Option<Subject>,
) -> Vec<Lemon> {
    let subject_of = |fault: &'a Fault| subject(&fault.node, fault.gpu.as_ref());
    let runs = casualties
        .iter()
        .filter_map(|job| Some((subject(job.node, job.gpu)?, job.run)));
    let runs = runs.into_group_map();
    let histories = faults
        .iter()
        .filter_map(|fault| Some((subject_of(fault)?, fault)))
        .into_group_map();

    let lemons = histories.iter().map(|(subject, faults)| Lemon {
        name: subject.to_string(),
        hosts: faults
            .iter()
            .map(|fault| &fault.node)
            .unique()
            .map(ToString::to_string)
            .collect(),
        faults: episodes(faults.iter().copied(), |_| Some(())).len(),
        failed_jobs: runs.get(subject).map_or(0, distinct),
        causes: faults
            .iter()
            .filter_map(|fault| fault.what.as_ref())
            .unique()
            .cloned()
            .collect(),
        last_fault: faults[faults.len() - 1].at,
    });
    let badness = |lemon: &Lemon| Reverse((lemon.faults + lemon.failed_jobs, lemon.last_fault));
    lemons
        .sorted_by(|a, b| (badness(a), &a.name).cmp(&(badness(b), &b.name)))
        .collect()
}

fn suspect_gpus(met: &[(u32, Identity, &str)]) -> Vec<SuspectGpu> {
    let users: HashMap<(u32, Identity), usize> =
        met.iter().counts_by(|(code, gpu, _)| (*code, *gpu));
    let all_users = met.iter().counts_by(|(code, ..)| *code);
    let all_gpus = users.keys().counts_by(|(code, _)| *code);
    let stands_out = |((code, _), users): &((u32, Identity), usize)| {
        let (other_users, other_gpus) = (all_users[code] - users, all_gpus[code] - 1);
        *users >= MANY && users * other_gpus >= STANDS_OUT * other_users
    };
    let suspects = users
        .into_iter()
        .filter(stands_out)
        .sorted_by_key(|(key, users)| (Reverse(*users), *key));
    suspects
        .map(|((code, gpu), users)| SuspectGpu {
            gpu: gpu.to_string(),
            code,
            users,
        })
        .collect()
}

fn suspect_programs(met: &[(u32, Identity, &str)]) -> Vec<SuspectProgram> {
    let gpus = met
        .iter()
        .counts_by(|(code, _, user)| (*user, *code))
        .into_iter();
    let suspects = gpus
        .filter(|(_, gpus)| *gpus >= MANY)
        .sorted_by_key(|(key, gpus)| (Reverse(*gpus), *key));
    suspects
        .map(|((user, code), gpus)| SuspectProgram {
            user: user.to_owned(),
            code,
            gpus,
        })
        .collect()
}
