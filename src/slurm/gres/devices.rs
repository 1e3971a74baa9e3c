//! Which GPU each of gres.conf's device files is.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::Ordered;
use super::conf_file::Line;
use crate::model::Hostlist;

const NVIDIA_MAJOR: u32 = 195;
const NOT_A_GPU: &str = "gres.conf names a file that is not known to be an NVIDIA GPU";

/// What takes one place in Slurm's list.
pub struct Device<'a> {
    pub gpu_type: Option<&'a str>,
    pub minor: u32,
    /// The file is a link to the GPU's own, or another node for the same device.
    pub is_an_alias: bool,
}

/// In the order of the lines.
pub fn listed<'a>(lines: &[&'a Line]) -> Ordered<Vec<Device<'a>>> {
    let mut devices = Vec::new();
    for line in lines.iter().filter(|line| line.says("Name", "gpu")) {
        let device = |file: &String| Device::at(Path::new(file), line.get("Type"));
        let files = |list: &str| list.parse().map(|list: Hostlist| list.expand());
        if let Some(list) = line.get("File") {
            for file in files(list).or(Err(NOT_A_GPU))? {
                devices.push(device(&file).ok_or(NOT_A_GPU)?);
            }
        } else if let Some(list) = line.get("MultipleFiles") {
            // The other files are for a MIG instance or for graphics.
            let files = files(list).or(Err(NOT_A_GPU))?;
            devices.push(files.iter().find_map(device).ok_or(NOT_A_GPU)?);
        }
    }
    Ok(devices)
}

impl<'a> Device<'a> {
    fn at(file: &Path, gpu_type: Option<&'a str>) -> Option<Self> {
        let named = minor_in_name(file);
        let linked = || minor_in_name(&fs::canonicalize(file).ok()?);
        let minor = minor_of_device(file).or_else(linked).or(named)?;
        Some(Self {
            gpu_type,
            minor,
            is_an_alias: named != Some(minor),
        })
    }
}

fn minor_of_device(file: &Path) -> Option<u32> {
    let metadata = fs::metadata(file).ok()?;
    let device = metadata.rdev();
    let is_a_gpu =
        metadata.file_type().is_char_device() && rustix::fs::major(device) == NVIDIA_MAJOR;
    is_a_gpu.then(|| rustix::fs::minor(device))
}

fn minor_in_name(file: &Path) -> Option<u32> {
    let name = file.file_name()?.to_str()?;
    name.strip_prefix("nvidia")?.parse().ok()
}
