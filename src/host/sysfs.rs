//! What `/proc` and `/sys` say. None of these files makes the kernel wait for a GPU.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::model::config::Paths;
use crate::model::{BootId, BusGpu, BusOwner, Depth, Host, Moment, PciAddress};

const NVIDIA: &str = "0x10de";
const VGA_CONTROLLER: &str = "0x0300";
const COMPUTE_CONTROLLER: &str = "0x0302";
const OTHER_BRIDGE: &str = "0x0680";

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path}: {cause}")]
pub struct NoClock {
    path: PathBuf,
    cause: io::Error,
}

pub fn now(paths: &Paths) -> Result<Moment, NoClock> {
    fn read<T>(path: PathBuf, parse: fn(&str) -> Option<T>) -> Result<T, NoClock> {
        let parsed =
            |text: String| parse(text.trim()).ok_or_else(|| io::ErrorKind::InvalidData.into());
        fs::read_to_string(&path)
            .and_then(parsed)
            .map_err(|cause| NoClock { path, cause })
    }
    let seconds =
        |text: &str| Duration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok();
    Ok(Moment {
        boot: read(paths.on_host("proc/sys/kernel/random/boot_id"), |id| {
            Some(BootId(id.to_owned()))
        })?,
        uptime: read(paths.on_host("proc/uptime"), seconds)?.into(),
        wall: Timestamp::now(),
    })
}

/// Slurm names a step's cgroup `step_…`, under cgroup v1 and v2 alike.
pub fn is_in_a_job_cgroup(paths: &Paths) -> bool {
    attribute(&paths.host_root, "proc/self/cgroup").is_some_and(|paths| paths.contains("/step_"))
}

pub fn read(paths: &Paths, depth: Depth) -> Host {
    let parameters = attribute(&paths.host_root, "proc/driver/nvidia/params").unwrap_or_default();
    let parameter = |name| {
        parameters
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .map(str::trim)
    };
    let mut host = Host {
        module_version: attribute(&paths.host_root, "sys/module/nvidia/version"),
        nvlink_disabled: parameter("NvLinkDisable:").is_some_and(|value| value != "0"),
        xid_logging_disabled: parameter("RmLogonRC:") == Some("0"),
        ..Host::default()
    };

    let is_nvidia = |device: &PathBuf| attribute(device, "vendor").as_deref() == Some(NVIDIA);
    for device in entries(&paths.on_host("sys/bus/pci/devices")).filter(is_nvidia) {
        let class = attribute(&device, "class").unwrap_or_default();
        match class.get(..VGA_CONTROLLER.len()) {
            Some(kind @ (VGA_CONTROLLER | COMPUTE_CONTROLLER)) => {
                host.bus.extend(bus_gpu(&device, kind, depth))
            }
            Some(OTHER_BRIDGE) if !driver(&device).as_deref().is_some_and(is_for_a_guest) => {
                host.nvswitches += 1
            }
            _ => {}
        }
    }
    host.bus.sort_by_key(|gpu| gpu.pci);
    host
}

fn bus_gpu(device: &Path, class: &str, depth: Depth) -> Option<BusGpu> {
    let is_a_virtual_function = device.join("physfn").is_symlink();
    if is_a_virtual_function {
        return None;
    }
    let owner = match driver(device).as_deref() {
        Some("nvidia") => BusOwner::Us,
        Some(name) if is_for_a_guest(name) => BusOwner::Passthrough,
        _ if class == VGA_CONTROLLER => BusOwner::Display,
        _ => BusOwner::Us,
    };
    let surveyed = |name| (depth == Depth::Survey).then(|| attribute(device, name))?;
    Some(BusGpu {
        pci: device.file_name()?.to_str()?.parse().ok()?,
        owner,
        numa_node: surveyed("numa_node").and_then(|node| node.parse().ok()),
        cpus: surveyed("local_cpulist"),
    })
}

fn is_for_a_guest(driver: &str) -> bool {
    driver.contains("vfio") || driver == "pci-stub"
}

pub fn has_nvidias_driver(paths: &Paths, gpu: PciAddress) -> bool {
    let device = paths.on_host(format!("sys/bus/pci/devices/{gpu}.0"));
    driver(&device).as_deref() == Some("nvidia")
}

fn driver(device: &Path) -> Option<String> {
    Some(
        fs::read_link(device.join("driver"))
            .ok()?
            .file_name()?
            .to_str()?
            .to_owned(),
    )
}

pub(super) fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

pub(super) fn attribute(dir: &Path, name: &str) -> Option<String> {
    fs::read_to_string(dir.join(name))
        .ok()
        .map(|text| text.trim().to_owned())
}
