//! Finds what has a GPU open, since a reset fails while anything does.
//!
//! NVML lists only processes with a context, and so misses monitoring agents.

use std::fs;
use std::path::Path;

use super::sysfs::{attribute, entries};
use crate::model::config::Paths;
use crate::model::printable;

/// Each as "nv-hostengine (pid 812)". A user chooses the name, so it is for the history and not for a reason.
pub fn find(paths: &Paths) -> Vec<String> {
    let describe = |process: &Path| {
        let pid: u32 = process.file_name()?.to_str()?.parse().ok()?;
        let mut files = entries(&process.join("fd")).filter_map(|link| fs::read_link(link).ok());
        files.find(|file| is_a_gpu(file))?;
        Some(format!(
            "{} (pid {pid})",
            printable(&attribute(process, "comm")?)
        ))
    };
    let mut holders: Vec<String> = entries(&paths.on_host("proc"))
        .filter_map(|process| describe(&process))
        .collect();
    holders.sort();
    if attribute(&paths.host_root, "sys/module/nvidia_drm/parameters/modeset").as_deref()
        == Some("Y")
    {
        holders.push("the kernel module nvidia_drm".into());
    }
    holders
}

/// `/dev/nvidia3`, but not `/dev/nvidiactl`.
fn is_a_gpu(file: &Path) -> bool {
    let minor = file
        .to_str()
        .and_then(|path| path.rsplit_once("/dev/nvidia"));
    minor.is_some_and(|(_, minor)| minor.parse::<u32>().is_ok())
}
