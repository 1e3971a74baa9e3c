//! The probe's child process: it loads NVML, reads each GPU on a thread of its own, and exits.

use std::convert::Infallible;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Barrier, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::device::{Device, Handle, code_of};
use super::transcript::{Line, Part};
use super::{links, readings};
use crate::host::process::exit_at_once;
use crate::host::sysfs::{attribute, entries};
use crate::model::config::Paths;
use crate::model::{Depth, GpuProcess, NvmlCode, PciAddress, ProbeEnd, Reading};

const FLAG: &str = "--internal-nvml-probe";
/// A larger count is garbage from the library, not a node.
const MOST_GPUS: u32 = 256;
const TIME_FOR_PROCESSES: Duration = Duration::from_secs(5);

pub fn arguments(paths: &Paths, depth: Depth) -> [OsString; 5] {
    let parent = std::process::id().to_string();
    [
        FLAG.into(),
        parent.into(),
        depth.to_string().into(),
        paths.nvml_library.clone().into(),
        paths.host_root.clone().into(),
    ]
}

/// Every program calls this first. It does not return if this process is a probe.
pub fn serve_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != FLAG) {
        return;
    }
    let Some([parent, depth, library, host_root]) = arguments.collect_array() else {
        return;
    };
    let Ok(depth) = depth.to_string_lossy().parse() else {
        return;
    };

    // The other threads would wait for one that had panicked, and a bug of ours would pass for a hung GPU.
    std::panic::set_hook(Box::new(|_| std::process::abort()));
    // A probe that outlived a killed hook would keep the lock with nobody to time it.
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    if *parent == *Pid::as_raw(rustix::process::getppid()).to_string() {
        match probe(Path::new(&library), Path::new(&host_root), depth) {
            Err(end) => send(&Line::Ended(end)),
            Ok(team) => {
                // A list of processes waits behind any that is being torn down, and that must not pass
                // for a hung driver. So the probe says that it has finished before it asks.
                send(&Line::Ended(ProbeEnd::Finished));
                exit_after(TIME_FOR_PROCESSES);
                send(&Line::Processes(team.read_processes()));
            }
        }
    }
    // Our standard input is a pipe to the parent, which waits on it.
    let _ = rustix::io::write(std::io::stdin(), b"\n");
    exit_at_once();
}

/// A job should not wait long for a reading that it can do without, nor other hooks for the lock.
fn exit_after(limit: Duration) {
    let _ = thread::Builder::new().spawn(move || {
        thread::sleep(limit);
        exit_at_once()
    });
}

/// A lost line could hide a fault. The parent takes a clean exit with no last line for a full disk.
fn send(line: &Line) {
    if line.write(std::io::stdout()).is_err() {
        exit_at_once();
    }
}

fn probe(
    library: &Path,
    host_root: &Path,
    depth: Depth,
) -> Result<&'static Team<'static>, ProbeEnd> {
    // Never shut down: that can block or panic, and the kernel cleans up at exit anyway.
    let nvml = match Nvml::builder().lib_path(library.as_os_str()).init() {
        Ok(nvml) => &*Box::leak(Box::new(nvml)),
        Err(error) => return Err(failure_to_start(error, library)),
    };
    let count = match nvml.device_count() {
        Ok(count @ ..=MOST_GPUS) => count,
        Ok(count) => {
            return Err(ProbeEnd::CouldNotRun(format!(
                "NVML claims to have {count} GPUs"
            )));
        }
        Err(error) => return Err(failure_to_start(error, library)),
    };
    send(&Line::Started {
        gpus: count,
        driver_version: nvml.sys_driver_version().ok(),
    });

    let team: &Team = Box::leak(Box::new(Team {
        nvml,
        depth,
        handles: (0..count).map(|_| OnceLock::new()).collect(),
        all_read: Barrier::new(count as usize),
    }));
    let (done, all_done) = mpsc::channel::<Infallible>();
    for index in 1..count {
        let done = done.clone();
        thread::spawn(move || {
            team.read_gpu(index);
            drop(done);
            // The process is about to exit, which is quicker than taking each thread down.
            loop {
                thread::park();
            }
        });
    }
    if count > 0 {
        team.read_gpu(0);
    }
    drop(done);
    let Err(mpsc::RecvError) = all_done.recv();
    send(&Line::Hidden(hidden_gpus(host_root, count)));
    Ok(team)
}

fn failure_to_start(error: NvmlError, library: &Path) -> ProbeEnd {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::FailedToLoadSymbol(_) => {
            let cause = error
                .source()
                .map_or(error.to_string(), ToString::to_string);
            ProbeEnd::CouldNotRun(format!(
                "cannot load NVML from {} (see paths.nvml-library): {cause}",
                library.display()
            ))
        }
        _ => ProbeEnd::InitFailed(code_of(error)),
    }
}

struct Team<'a> {
    nvml: &'a Nvml,
    depth: Depth,
    handles: Vec<OnceLock<Handle<'a>>>,
    all_read: Barrier,
}

impl Team<'_> {
    /// One GPU after another, since the driver makes each list under the same lock.
    fn read_processes(&self) -> Vec<Reading<Vec<GpuProcess>>> {
        let read = |handle: &OnceLock<Handle>| match handle.get() {
            Some(handle) => readings::processes(&Device::from(*handle)).into(),
            None => Reading::Unread,
        };
        self.handles.iter().map(read).collect()
    }

    fn read_gpu(&self, index: u32) {
        let device = Device::open(self.nvml, index);
        let report = |device: &Device, part| {
            send(&Line::Gpu {
                index,
                alarm: device.alarm(),
                part,
            })
        };
        match &device {
            Ok(device) => {
                let (id, board) = readings::identity(device, index);
                let architecture = board.architecture;
                report(device, Part::Identity(id, board));
                let scalars = readings::scalars(device);
                report(device, Part::Memory(readings::memory(device, &scalars)));
                let nvlink = links::nvlink(device, scalars.link_counts, architecture, self.depth);
                if self.depth == Depth::Survey {
                    report(
                        device,
                        Part::Inventory(readings::inventory(device, &nvlink)),
                    );
                }
                report(device, Part::Nvlink(nvlink));
                let condition = readings::condition(device, &scalars);
                let settings = readings::settings(device, &scalars);
                report(
                    device,
                    Part::Condition(condition, links::fabric(device), settings),
                );
                let _ = self.handles[index as usize].set(device.handle());
            }
            Err(code) => {
                let alarm = NvmlCode::ALARMS.contains(code).then_some(*code);
                send(&Line::Gpu {
                    index,
                    alarm,
                    part: Part::Refused(*code),
                });
            }
        }

        // A question about two GPUs fails or hangs if either does, so these come last and raise no alarm.
        self.all_read.wait();
        if let Ok(device) = &device {
            let alarm = device.alarm();
            let others = (0..)
                .zip(&self.handles)
                .filter(|(other, _)| *other != index);
            let others = others.filter_map(|(other, handle)| Some((other, *handle.get()?)));
            send(&Line::Gpu {
                index,
                alarm,
                part: Part::Peers(links::peers(device, others, self.depth)),
            });
        }
    }
}

/// GPUs that the driver has but keeps from us. Reading these files takes the driver's locks, hence here.
fn hidden_gpus(host_root: &Path, visible: u32) -> Vec<PciAddress> {
    let all: Vec<PathBuf> = entries(&host_root.join("proc/driver/nvidia/gpus")).collect();
    if all.len() <= visible as usize {
        return Vec::new();
    }
    let is_hidden = |dir: &&PathBuf| {
        let information = attribute(dir, "information").unwrap_or_default();
        let field = |name| {
            information
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .map(str::trim)
        };
        let is_denied = |minor| {
            let access = rustix::fs::access(
                host_root.join(format!("dev/nvidia{minor}")),
                Access::READ_OK,
            );
            matches!(access, Err(Errno::PERM | Errno::ACCESS))
        };
        field("GPU Excluded:") == Some("Yes") || field("Device Minor:").is_some_and(is_denied)
    };
    all.iter()
        .filter(is_hidden)
        .filter_map(|dir| dir.file_name()?.to_str()?.parse().ok())
        .collect()
}
