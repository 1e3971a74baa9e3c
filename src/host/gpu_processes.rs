//! Looks up the processes that NVML lists in `/proc`, and kills one when it is told to.
//!
//! Nothing here reads a process's memory, as `environ` and `cmdline` would: that can wait on the driver.

use std::io;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::procfs::{self, FIRST_USER_ID, Stat};
use super::sysfs::attribute;
use crate::model::config::Paths;
use crate::model::{Cgroup, Hardware, Origin, Process, Reading, printable};

/// systemd's dynamic users, and `nobody`.
const HIGH_SYSTEM_IDS: std::ops::RangeInclusive<u32> = 61184..=65535;
const MOST_ANCESTORS: usize = 64;
const LONGEST_NAME: usize = 40;

pub fn describe(paths: &Paths, hardware: &mut Hardware) {
    let proc = paths.on_host("proc");
    hardware.host.processes_hidden = Some(procfs::hides_processes(&proc));
    let mut first_user = None;
    for gpu in &mut hardware.probe.gpus {
        if let Reading::Value(processes) = &mut gpu.processes {
            for process in processes {
                let first_user = *first_user.get_or_insert_with(|| first_user_id(paths));
                process.origin = origin(&proc, process.pid, first_user);
            }
        }
    }
}

/// A site may keep more ids for the system than is usual. Fewer would not make a kill any safer.
fn first_user_id(paths: &Paths) -> u32 {
    let settings = attribute(&paths.host_root, "etc/login.defs").unwrap_or_default();
    let value = |line: &str| line.trim().strip_prefix("UID_MIN")?.trim().parse().ok();
    let chosen: Option<u32> = settings.lines().find_map(value);
    chosen.unwrap_or_default().max(FIRST_USER_ID)
}

fn origin(proc: &Path, pid: u32, first_user: u32) -> Option<Origin> {
    let dir = proc.join(pid.to_string());
    let stat = Stat::read(&dir)?;
    let uids = procfs::user_ids(&dir);
    let is_a_users = |uid: &u32| *uid >= first_user && !HIGH_SYSTEM_IDS.contains(uid);
    let origin = Origin {
        started: stat.started,
        program: program(&dir)?,
        uid: *uids.first()?,
        is_a_users: uids.iter().all(is_a_users),
        cgroup: cgroup(&attribute(&dir, "cgroup").unwrap_or_default()),
        started_by: started_by(proc, stat.parent),
    };
    // Otherwise the files may have been two processes'.
    (Stat::read(&dir)?.started == stat.started).then_some(origin)
}

fn program(dir: &Path) -> Option<String> {
    let name = procfs::program(dir).or_else(|| procfs::text(dir, "comm"))?;
    let mut name = printable(&name);
    name.truncate(LONGEST_NAME);
    Some(name)
}

fn started_by(proc: &Path, parent: u32) -> Vec<String> {
    let dir = |pid: u32| proc.join(pid.to_string());
    let parent_of = |child: &std::path::PathBuf| Some(dir(Stat::read(child)?.parent));
    std::iter::successors(Some(dir(parent)), parent_of)
        .take(MOST_ANCESTORS)
        .filter(|ancestor| procfs::user_ids(ancestor).first() == Some(&0))
        .filter_map(|ancestor| program(&ancestor))
        .collect()
}

/// Slurm's paths are `/slurm/uid_1000/job_7/step_0` in cgroup v1, and `…/slurmstepd.scope/job_7/step_0` in v2.
fn cgroup(file: &str) -> Cgroup {
    let paths = || procfs::cgroups(file);
    let parts = || paths().flat_map(|path| path.split('/'));
    let is_a_service = |path: &str| path.starts_with("/system.slice/") && path.contains(".service");
    if let Some(job) = parts().find_map(|part| part.strip_prefix("job_")?.parse().ok()) {
        Cgroup::Job(job)
    } else if parts().any(|part| part.starts_with("step_")) {
        Cgroup::SomeJob
    } else if paths().any(is_a_service) {
        Cgroup::Service
    } else {
        Cgroup::Other
    }
}

/// Sends SIGKILL to exactly this process. One that has gone already is no error.
pub fn kill(paths: &Paths, victim: Process) -> io::Result<()> {
    let pid = i32::try_from(victim.pid).ok().and_then(Pid::from_raw);
    let pidfd = match pidfd_open(pid.ok_or(Errno::INVAL)?, PidfdFlags::empty()) {
        Err(Errno::SRCH) => return Ok(()),
        Err(Errno::NOSYS) => return Err(io::Error::other("this kernel has no pidfd_open")),
        other => other?,
    };
    // From here on the pid cannot pass to another process unnoticed. Our own /proc is asked too, since
    // the host root's may count in another pid namespace.
    for proc in [&paths.on_host("proc"), Path::new("/proc")] {
        match Stat::read(&proc.join(victim.pid.to_string())) {
            Some(stat) if stat.started == victim.started => {}
            Some(_) => return Err(io::Error::other("that pid is now another process's")),
            None => return Ok(()),
        }
    }
    match pidfd_send_signal(&pidfd, Signal::KILL) {
        Ok(()) | Err(Errno::SRCH) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::JobId;

    #[test]
    fn a_job_is_found_in_either_version_of_cgroups() {
        let job = Cgroup::Job(JobId(7));
        for (file, expected) in [
            (
                "9:name=systemd:/system.slice/slurmd.service\n6:freezer:/slurm/uid_1000/job_7/step_0",
                job,
            ),
            (
                "0::/system.slice/slurmstepd.scope/job_7/step_batch/user",
                job,
            ),
            (
                "0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user",
                Cgroup::SomeJob,
            ),
            ("0::/system.slice/nvidia-dcgm.service", Cgroup::Service),
            ("0::/user.slice/user@1000.service/app.slice", Cgroup::Other),
            ("", Cgroup::Other),
        ] {
            assert_eq!(cgroup(file), expected, "{file}");
        }
    }
}
