//! Puts into words what happens to a node next, and what a person can run.

use super::reason::Reason;
use super::{Action, Blocker, Order, RepairStep, Task, reason};
use crate::model::{Check, DrainStatus, Evidence, Hold, Remedy, Signal, State};

/// What happens by itself, and what a person can run. `None` if all is well.
///
/// It only describes a dry run of [`Event::Status`](super::Event::Status): `state` and `task` are how
/// that ended, and `withheld` is what it would have done.
pub fn next(
    state: &State,
    task: &Task,
    withheld: &[Action],
    node: &str,
) -> Option<(String, Option<String>)> {
    let orders = |wanted: fn(&Order) -> bool| {
        withheld
            .iter()
            .any(|action| matches!(action, Action::Order { order, .. } if wanted(order)))
    };
    let Some(hold) = reason::leading(&state.holds) else {
        let next = match &task.blocker {
            _ if orders(|order| *order == Order::Resume) => {
                "the health check resumes the node".into()
            }
            _ if !state.awaits_resume() => return None,
            Some(Blocker::DryRun) => {
                "the node stays drained, because dry-run mode resumes no node".into()
            }
            Some(Blocker::ResumeIsOff) => {
                "the node stays drained, because repair.resume is off".into()
            }
            Some(Blocker::Blind) => {
                "the health check resumes the node once it can read NVML and the kernel log".into()
            }
            blocker => format!("no resume yet: {}", blocker.as_ref()?),
        };
        return Some((next, Some(resume_command(node))));
    };

    let unaided = |next: &str| Some((next.into(), None));
    let next = match (task.repair_step, &task.blocker) {
        (_, Some(Blocker::DryRun)) => {
            return unaided(
                "gpuvet keeps no job off the node while it is paused or in dry-run mode",
            );
        }
        (_, Some(Blocker::RepairIsRunning)) => return unaided("a repair is running now"),
        _ if hold.status == DrainStatus::Withheld => {
            let next = "too many nodes are out, so this one takes jobs until drain.budget has room";
            let command = "sinfo -R, to see what the drained nodes have in common";
            return Some((next.into(), Some(command.into())));
        }
        (Some(RepairStep::AwaitReboot), _) => {
            return unaided("Slurm reboots the node, then the health check verifies it");
        }
        (Some(RepairStep::Verify(method)), _) => format!("the health check verifies the {method}"),
        _ if hold.status == DrainStatus::BehindForeign => {
            "the other reason stays; if the node is resumed, these holds drain it again".into()
        }
        _ if orders(|order| matches!(order, Order::Drain(_))) => {
            "the next hook drains the node".into()
        }
        (Some(RepairStep::Begin(method)), blocker) => match blocker {
            Some(Blocker::NotAllowed(_)) => "the node waits for an administrator".into(),
            None | Some(Blocker::Jobs(_)) => {
                format!("the health check starts a {method} once no job is left")
            }
            Some(blocker) => format!("no {method} yet: {blocker}"),
        },
        _ if hold.drain.remedy == Remedy::Wait => {
            "the health check ends the hold once it finds the fault gone".into()
        }
        _ => "the node waits for an administrator".into(),
    };
    Some((next, Some(next_command(hold))))
}

pub fn next_command(hold: &Hold) -> String {
    match (hold.drain.remedy, hold.drain.evidence) {
        _ if hold.under_repair => "gpuvet repair, to finish the repair that has begun",
        _ if hold.symptom.signal == Signal::Mig => {
            "nvidia-smi mig, to create the instances again; the hold ends when a check finds the fault gone"
        }
        _ if hold.symptom.signal.check() == Check::Settings => {
            "nvidia-smi -q, to see the setting; restore it, or correct [expect]"
        }
        (Remedy::Service, _) if hold.symptom.signal == Signal::Leftovers => {
            "kill, with the pid that gpuvet check shows; the hold ends when the process has gone"
        }
        _ if hold.symptom.signal == Signal::Site => {
            "the site's check, by hand; the hold ends when it passes"
        }
        (Remedy::Wait, _) => "gpuvet check, in a few minutes; if the fault lasts, look at the driver and the Fabric Manager",
        (Remedy::Reset, _) => "gpuvet repair, once its jobs have ended",
        (Remedy::Reboot, _) => "gpuvet repair, which reboots it, once its jobs have ended",
        (Remedy::Service, Evidence::Live) => match hold.symptom.signal {
            // These come to need service only as a wait that is overdue.
            Signal::FabricManager | Signal::Fabric | Signal::Links => {
                "systemctl status nvidia-fabricmanager, here or on a rack's switches; \
                 the hold ends when a check finds the fault gone"
            }
            _ => "gpuvet bundle, for the vendor; the hold ends when a check finds the fault gone",
        },
        (Remedy::Service, Evidence::Event) => {
            "gpuvet bundle, for the vendor; after the service, gpuvet clear"
        }
    }
    .to_owned()
}

/// The same in brief, from the reason alone. `None` if the node needs no help.
pub fn command_from_afar(reason: Option<Reason>) -> Option<&'static str> {
    let Some(reason) = reason else {
        return Some("gpuvet status");
    };
    match reason.remedy {
        Remedy::Wait => None,
        Remedy::Reset | Remedy::Reboot => Some("gpuvet repair"),
        // What makes a node ready again is the site's own business, and none of a vendor's.
        Remedy::Service if Signal::heads_one_of_readiness(reason.fault) => Some("gpuvet status"),
        Remedy::Service => Some("gpuvet bundle"),
    }
}

pub fn resume_command(node: &str) -> String {
    format!("scontrol update nodename={node} state=resume")
}
