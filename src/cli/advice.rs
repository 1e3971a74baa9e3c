//! The command that a person should run next.

use crate::model::{Evidence, Hold, Remedy};

pub fn next_command(hold: &Hold) -> String {
    match (hold.drain.remedy, hold.drain.evidence) {
        _ if hold.under_repair => "gpuvet repair, to finish the repair that has begun",
        (Remedy::Wait, _) => "nothing yet; if it lasts, look at the driver and the Fabric Manager",
        (Remedy::Reset, _) => "gpuvet repair, once its jobs have ended",
        (Remedy::Reboot, _) => "gpuvet repair, which reboots it, once its jobs have ended",
        (Remedy::Service, Evidence::Live) => {
            "gpuvet bundle, for the vendor; a good reading ends the hold"
        }
        (Remedy::Service, Evidence::Event) => {
            "gpuvet bundle, for the vendor; after the service, gpuvet clear"
        }
    }
    .to_owned()
}

pub fn resume_command(node: &str) -> String {
    format!("scontrol update nodename={node} state=resume")
}
