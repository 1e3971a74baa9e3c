//! slurmctld, as far as one node goes, with the habits that real Slurm has been seen to have.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Time, wall};
use crate::model::{ClusterNode, ControllerStart, JobId, NodeView, Outage};
use crate::policy::Order;

/// A controller that is killed sooner after a change comes back without it.
const SAVES_WITHIN: Duration = Duration::from_secs(5);

/// Who really wrote a reason.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Gpuvet,
    Somebody,
    /// A "Prolog error" or "Epilog error" that nothing on the node could attribute. gpuvet may
    /// take it for its own or leave it to a person.
    Unclear,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub text: String,
    pub since: Time,
    pub author: Author,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reboot {
    pub is_issued: bool,
    /// `nextstate=resume`, which erases any drain when the node registers.
    pub then_resumes: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRecord {
    pub reason: Option<Reason>,
    pub reboot: Option<Reboot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Up,
    Down,
    /// Commands time out, and take effect when it thaws.
    Frozen,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Allocated,
    InProlog,
    Running,
    Ended,
    InEpilog,
}

/// A command from gpuvet, with the time of the answer that it rests on.
#[derive(Debug)]
pub struct Sent {
    pub order: Order,
    pub asked: Time,
}

#[derive(Debug, Default)]
pub struct Controller {
    pub node: NodeRecord,
    pub node_comment: String,
    /// When that last changed, and what it was before.
    earlier_comment: Option<(Time, String)>,
    pub health: Health,
    pub backlog: Vec<Sent>,
    pub is_slow: bool,
    /// What accounting has for each job.
    pub comments: BTreeMap<JobId, String>,
    pub live_comments: BTreeMap<String, String>,
    pub jobs: Vec<(JobId, Phase)>,
    /// Other nodes that gpuvet has just drained on inference.
    pub others_out: usize,
    /// The last change that was not a command of gpuvet's.
    pub disturbed: Time,
    changed: Time,
    on_disk: NodeRecord,
    starts: u32,
}

impl Controller {
    pub fn with_comment(text: &str) -> Self {
        Self {
            node_comment: text.to_owned(),
            ..Self::default()
        }
    }

    pub fn publish(&mut self, text: String, now: Time) {
        self.earlier_comment = Some((now, std::mem::replace(&mut self.node_comment, text)));
    }

    pub fn is_up(&self) -> bool {
        self.health == Health::Up
    }

    pub fn author(&self) -> Option<Author> {
        Some(self.node.reason.as_ref()?.author)
    }

    pub fn is_completing(&self) -> bool {
        self.has_job_in(Phase::Ended) || self.has_job_in(Phase::InEpilog)
    }

    pub fn has_job_in(&self, phase: Phase) -> bool {
        self.jobs.iter().any(|job| job.1 == phase)
    }

    pub fn move_job(&mut self, id: JobId, phase: Phase) {
        for job in self.jobs.iter_mut().filter(|job| job.0 == id) {
            job.1 = phase;
        }
    }

    pub fn takes_jobs(&self) -> bool {
        self.is_up() && self.node == NodeRecord::default() && !self.is_completing()
    }

    pub fn start(&self) -> ControllerStart {
        ControllerStart(self.starts.to_string())
    }

    pub fn view(&self) -> NodeView {
        NodeView {
            outage: self.outage(),
            completing: self.is_completing(),
            rebooting: self.node.reboot.is_some(),
        }
    }

    fn outage(&self) -> Option<Outage> {
        self.node.reason.as_ref().map(|reason| Outage {
            reason: reason.text.clone(),
            since: Some(wall(reason.since)),
        })
    }

    pub fn cluster(&self, now: Time) -> Vec<ClusterNode> {
        let other = Outage {
            reason: "gpuvet: driver hangs, needs reboot, inferred".into(),
            since: Some(wall(now)),
        };
        let outages = std::iter::repeat_n(Some(other), self.others_out).chain([self.outage()]);
        let node = |outage| ClusterNode {
            has_gpus: true,
            outage,
        };
        outages.map(node).collect()
    }

    /// Replaces any reason, whoever wrote it.
    pub fn drain(&mut self, text: &str, author: Author, now: Time) {
        let (text, since) = (text.to_owned(), now);
        self.change(now).reason = Some(Reason {
            text,
            since,
            author,
        });
    }

    /// It also cancels a reboot.
    pub fn resume(&mut self, now: Time) {
        *self.change(now) = NodeRecord::default();
    }

    pub fn request_reboot(&mut self, then_resumes: bool, now: Time) {
        self.change(now).reboot.get_or_insert(Reboot {
            is_issued: false,
            then_resumes,
        });
    }

    /// Returns whether the node is to go down now.
    pub fn issue_reboot(&mut self, now: Time) -> bool {
        let is_due = self.node.reboot.is_some_and(|reboot| !reboot.is_issued);
        if !is_due || !self.is_up() || !self.jobs.is_empty() {
            return false;
        }
        let node = self.change(now);
        if let Some(reason) = &mut node.reason {
            reason.text.push_str(" : reboot issued");
        }
        if let Some(reboot) = &mut node.reboot {
            reboot.is_issued = true;
        }
        true
    }

    pub fn register(&mut self, now: Time) {
        match self.node.reboot {
            Some(reboot) if !reboot.is_issued || !self.is_up() => {}
            Some(reboot) if reboot.then_resumes => self.resume(now),
            Some(_) => self.change(now).reboot = None,
            None => {}
        }
    }

    /// An earlier reason stays, and a failure during an outage is lost.
    pub fn script_fails(&mut self, text: &str, author: Author, now: Time) {
        if self.is_up() && self.node.reason.is_none() {
            self.drain(text, author, now);
            self.disturbed = now;
        }
    }

    /// For when it has become impossible to tell whose script failed.
    pub fn blur_script_errors(&mut self, of: Author, since: Time) {
        let reasons = self.node.reason.iter_mut().chain(&mut self.on_disk.reason);
        for reason in reasons {
            if reason.text.contains("log error") && reason.author == of && reason.since >= since {
                reason.author = Author::Unclear;
            }
        }
    }

    /// Returns what it has forgotten, if anything.
    pub fn crash(&mut self, now: Time) -> Option<NodeRecord> {
        self.save_if_due(now);
        if let Some((changed, text)) = self.earlier_comment.take()
            && now < changed + SAVES_WITHIN
        {
            self.node_comment = text;
        }
        self.health = Health::Down;
        self.backlog.clear();
        self.starts += 1;
        self.disturbed = now;
        let forgotten = std::mem::replace(&mut self.node, self.on_disk.clone());
        (forgotten != self.node).then_some(forgotten)
    }

    fn change(&mut self, now: Time) -> &mut NodeRecord {
        self.save_if_due(now);
        if self.node == self.on_disk {
            self.changed = now;
        }
        &mut self.node
    }

    fn save_if_due(&mut self, now: Time) {
        if now >= self.changed + SAVES_WITHIN {
            self.on_disk.clone_from(&self.node);
        }
    }
}
