//! A real job on this node, and the traces that the hooks leave of it.
//!
//! This is the only test that runs in slurmd's own context: with its copy of slurm.conf, its
//! environment and its SELinux domain.

use super::test::{Fix, Test, Topic, quoted};
use crate::model::JobId;

pub struct Trial {
    /// The job, or why it did not run.
    pub job: Result<JobId, String>,
    pub prolog_ran: bool,
    pub epilog_ran: bool,
    pub hooks_were_blind: bool,
    pub plugin_was_silent: bool,
    pub selinux_enforces: bool,
}

impl Trial {
    pub fn hooks_that_ran(&self) -> Vec<Topic> {
        let prolog = self.prolog_ran.then_some(Topic::Prolog);
        let epilog = self.epilog_ran.then_some(Topic::Epilog);
        prolog.into_iter().chain(epilog).collect()
    }
}

pub fn judge(trial: &Trial, node: &str) -> Test {
    let fail = |message: String, command: &str| {
        let denials = "ausearch -m avc -ts recent | audit2why";
        let command = if trial.selinux_enforces {
            denials
        } else {
            command
        };
        Test::fail(Topic::TestJob, message, Fix::run(command))
    };
    let job = match &trial.job {
        Ok(job) => job,
        Err(why) => {
            let show = format!("scontrol show node {}", quoted(node));
            return fail(format!("the job did not run: {why}"), &show);
        }
    };
    let unseen = match (trial.prolog_ran, trial.epilog_ran) {
        (true, true) => None,
        (true, false) => Some("gpuvet-epilog"),
        (false, true) => Some("gpuvet-prolog"),
        (false, false) => Some("either hook"),
    };

    if let Some(hook) = unseen {
        let message = format!("job {job} ran, but this node's state has no trace of {hook}");
        fail(message, "scontrol reconfigure")
    } else if trial.hooks_were_blind {
        let message = "under slurmd, the hooks cannot read NVML or the kernel log".into();
        fail(message, "journalctl -t gpuvet -n 5")
    } else if trial.plugin_was_silent {
        let message = format!("the plugin did not answer in job {job}; slurmd's log says why");
        fail(message, "systemctl restart slurmd")
    } else {
        let message = format!("slurmd ran the prolog and the epilog for job {job}");
        Test::ok(Topic::TestJob, message)
    }
}

#[cfg(test)]
mod tests {
    use super::super::test::Status;
    use super::*;

    #[test]
    fn a_blind_hook_under_selinux_points_to_the_denials() {
        let trial = Trial {
            job: Ok(JobId(7)),
            prolog_ran: true,
            epilog_ran: true,
            hooks_were_blind: true,
            plugin_was_silent: false,
            selinux_enforces: true,
        };
        assert_eq!(
            judge(&trial, "n1").gist(),
            (Status::Fail, "ausearch -m avc -ts recent | audit2why")
        );
    }
}
