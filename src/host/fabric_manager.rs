//! Finds the Fabric Manager among the node's processes. NVML has no call for whether it lives.

use std::path::Path;

use super::procfs::{self, FIRST_USER_ID, Stat, hides_processes};
use super::sysfs::{attribute, entries};
use crate::checks::fabric_manager::is_worth_looking_for;
use crate::model::config::Paths;
use crate::model::{Hardware, Process, State};

const PROGRAM: &str = "nv-fabricmanager";
/// The kernel cuts a process's name to 15 bytes.
const PROCESS_NAME: &str = "nv-fabricmanage";
const SERVICE: &str = "/system.slice/nvidia-fabricmanager.service";
const ROOT: u32 = 0;

/// Adds what it finds to `hardware`. Every process is read only if the remembered one has gone.
pub fn look_for(paths: &Paths, state: &State, hardware: &mut Hardware) {
    if !is_worth_looking_for(hardware, state) {
        return;
    }
    let proc = paths.on_host("proc");
    let remembered = state.fabric_manager.last_process;
    let found = remembered
        .and_then(|process| genuine(&proc.join(process.pid.to_string())))
        .or_else(|| {
            // It forks as it starts, and the child is the one that stays.
            let all = entries(&proc).filter_map(|dir| genuine(&dir));
            all.max_by_key(|process| process.started)
        });
    if found.is_some() || !hides_processes(&proc) {
        hardware.host.fabric_manager_running = Some(found.is_some());
        hardware.host.fabric_manager = found;
    }
}

/// Any user can take its name or start its program, and a setuid program can be given any name.
fn genuine(dir: &Path) -> Option<Process> {
    let pid = dir.file_name()?.to_str()?.parse().ok()?;
    let is_genuine = attribute(dir, "comm")? == PROCESS_NAME
        && procfs::program(dir).is_none_or(|program| program == PROGRAM)
        && is_the_systems(dir);
    let stat = is_genuine.then(|| Stat::read(dir))??;
    let started = stat.started;
    (!stat.is_a_zombie).then_some(Process { pid, started })
}

fn is_the_systems(dir: &Path) -> bool {
    let cgroups = attribute(dir, "cgroup").unwrap_or_default();
    let paths = || procfs::cgroups(&cgroups);
    match procfs::user_ids(dir).first().copied() {
        Some(ROOT) => true,
        // Older sites give people ids that are now kept for services.
        _ if paths().any(is_a_login_or_a_job) => false,
        Some(..FIRST_USER_ID) => true,
        // A user's own service can have the same name, but not the same path.
        _ => paths().any(|path| path == SERVICE),
    }
}

/// Slurm keeps jobs below its scope under cgroup v2, and in `/slurm/uid_500/job_7` under v1.
fn is_a_login_or_a_job(cgroup: &str) -> bool {
    cgroup.split('/').any(|part| {
        part == "user.slice" || part.ends_with("slurmstepd.scope") || part.starts_with("job_")
    })
}
