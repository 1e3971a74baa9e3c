//! Drains and resumes the node.

use jiff::Timestamp;

use super::LocalNode;
use crate::host::Lock;
use crate::model::{ClusterNode, JobScript, NodeView, Record};
use crate::policy::budget;
use crate::policy::drain::{self, Command, DrainOwner, MOST_ROUNDS, Outlook, Role};
use crate::slurm::SlurmError;

impl LocalNode {
    /// Makes Slurm agree with the holds, and returns its last word on the node.
    ///
    /// A node with nothing to say makes no call, and gets `None`, as does one that cannot reach the controller.
    pub fn enforce(&self, role: Role) -> Option<NodeView> {
        let may_resume = role != Role::JobHook && self.config.repair.resume;
        if self.state().holds.is_empty()
            && (role == Role::JobHook || self.state().our_drain.is_empty())
        {
            return None;
        }
        self.or_complain(
            "bring the node's state in Slurm up to date",
            self.reconcile(role, may_resume),
        )
    }

    fn reconcile(&self, role: Role, may_resume: bool) -> Result<NodeView, SlurmError> {
        // One hook at a time, or one could take an answer from before another's drain for a resume.
        // Waiting uses up the deadline, so a hook that never gets its turn sends nothing.
        let _turn = Lock::take(&self.run_file("slurm.lock"), self.slurm.deadline());
        let mut round = 1;
        loop {
            let serial_before = self.state().last_serial;
            let was_held = !self.state().holds.is_empty();
            let view = self.slurm.node(&self.name)?;
            let needs_budget = drain::needs_budget(&self.state(), &view);
            let outlook = Outlook {
                view: &view,
                serial_before,
                was_held,
                budget_is_spent: needs_budget && self.budget_is_spent(),
                may_resume,
                repair_is_running: role != Role::Repair && self.repair_is_running(),
            };
            let record =
                match self.update(|state, records| drain::reconcile(state, &outlook, records)) {
                    Some(Command::Drain(reason)) if round <= MOST_ROUNDS => {
                        self.slurm.drain(&self.name, &reason)?;
                        Record::Drained { reason }
                    }
                    Some(Command::Resume) if round <= MOST_ROUNDS => {
                        self.slurm.resume(&self.name)?;
                        Record::Resumed
                    }
                    _ => return Ok(view),
                };
            self.record(|_| vec![record]);
            round += 1;
        }
    }

    /// If the count cannot be had, the node drains.
    fn budget_is_spent(&self) -> bool {
        self.cluster().is_ok_and(|cluster| {
            budget::is_spent(&cluster, self.config.drain.budget, Timestamp::now())
        })
    }

    pub(super) fn cluster(&self) -> Result<Vec<ClusterNode>, SlurmError> {
        Ok(self.slurm.cluster()?.into_values().collect())
    }

    /// Notes that we are about to exit 1, so that the drain which Slurm may add is known to be ours.
    pub fn own_failure(&self, script: JobScript, view: Option<&NodeView>) {
        if view.is_none_or(|view| drain::standing(&self.state(), view) != DrainOwner::SomebodyElse)
        {
            self.update(|state, _| drain::claim_failed_hook(state, script, Timestamp::now()));
        }
    }
}
