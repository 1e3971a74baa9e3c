//! Finds the Fabric Manager among the node's processes. NVML has no call for whether it lives.

use std::fs;
use std::path::Path;

use super::sysfs::{attribute, entries};
use crate::checks::fabric_manager::is_worth_looking_for;
use crate::model::config::Paths;
use crate::model::{Hardware, Process, State};

const PROGRAM: &str = "nv-fabricmanager";
/// The kernel cuts a process's name to 15 bytes.
const PROCESS_NAME: &str = "nv-fabricmanage";
const SERVICE: &str = "/system.slice/nvidia-fabricmanager.service";
const FIRST_USER_ID: u32 = 1000;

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

/// In a container, or for a user under `hidepid`, we see ourselves but none of the kernel's threads.
fn hides_processes(proc: &Path) -> bool {
    proc.join("self").exists() && attribute(proc, "2/comm").as_deref() != Some("kthreadd")
}

/// Any user can take its name or start its program, and a setuid program can be given any name.
fn genuine(dir: &Path) -> Option<Process> {
    let pid = dir.file_name()?.to_str()?.parse().ok()?;
    let is_genuine = attribute(dir, "comm")? == PROCESS_NAME
        && !runs_another_program(dir)
        && (has_a_system_account(dir) || is_in_its_service(dir));
    let started = is_genuine.then(|| start_if_alive(dir))??;
    Some(Process { pid, started })
}

/// Only root can tell.
fn runs_another_program(dir: &Path) -> bool {
    fs::read_link(dir.join("exe")).is_ok_and(|program| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        // An upgrade replaces the file under the running process.
        name.trim_end_matches(" (deleted)") != PROGRAM
    })
}

fn has_a_system_account(dir: &Path) -> bool {
    let status = attribute(dir, "status").unwrap_or_default();
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"));
    let real = ids.and_then(|ids| ids.split_whitespace().next()?.parse::<u32>().ok());
    real.is_some_and(|uid| uid < FIRST_USER_ID)
}

/// A user's own service can have the same name, but not the same path.
fn is_in_its_service(dir: &Path) -> bool {
    let groups = attribute(dir, "cgroup").unwrap_or_default();
    let mut paths = groups.lines().map(|line| line.splitn(3, ':').nth(2));
    paths.any(|path| path == Some(SERVICE))
}

fn start_if_alive(dir: &Path) -> Option<u64> {
    const FIELDS_BETWEEN_STATE_AND_START: usize = 18;
    let stat = attribute(dir, "stat")?;
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = after_name.split_whitespace();
    let is_a_zombie = matches!(fields.next()?, "Z" | "X");
    let started = fields.nth(FIELDS_BETWEEN_STATE_AND_START)?.parse().ok()?;
    (!is_a_zombie).then_some(started)
}
