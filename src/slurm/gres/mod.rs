//! Finds the order of a node's GPUs in Slurm's configuration files.

mod conf_file;
mod devices;

use std::path::Path;

use itertools::Itertools;

use crate::model::{DetectionOrder, GresLayout};
use conf_file::{ConfFile, Line};
use devices::Device;

/// One item of a node's `Gres=` in slurm.conf, such as `gpu:a100:4`.
struct Declared<'a> {
    gpu_type: Option<&'a str>,
    count: usize,
}

/// The error says why the order is in doubt.
type Ordered<T> = Result<T, &'static str>;

pub fn layout(path: &Path, node: &str, job_has_gpus: bool) -> GresLayout {
    let slurm_conf = ConfFile::slurm_conf(path);
    let declared = declared_gpus(&slurm_conf, node);
    if job_has_gpus {
        return order_of_gpus(&slurm_conf.gres_conf(path), declared.as_deref(), node)
            .unwrap_or_else(GresLayout::InDoubt);
    }
    // A cluster can hand out the GPUs of some nodes only.
    let has_none = !has_gres_type(&slurm_conf, "gpu") || declared.is_some_and(|it| it.is_empty());
    match has_none && !slurm_conf.lines.is_empty() && !slurm_conf.has_gaps {
        true => GresLayout::NoGpuGres,
        false => GresLayout::PciOrder,
    }
}

/// Whether Slurm is sure to give a GPU to one job at a time.
pub fn gpus_are_exclusive(path: &Path) -> bool {
    let slurm_conf = ConfFile::slurm_conf(path);
    let has = |kind| has_gres_type(&slurm_conf, kind);
    has("gpu") && !has("shard") && !has("mps")
}

fn has_gres_type(slurm_conf: &ConfFile, wanted: &str) -> bool {
    let lines = slurm_conf.lines.iter();
    lines
        .filter_map(|line| line.get("GresTypes"))
        .flat_map(|list| list.split(','))
        .any(|kind| kind.eq_ignore_ascii_case(wanted))
}

/// `None` if the node has no line, as a dynamic node has not.
fn declared_gpus<'a>(slurm_conf: &'a ConfFile, node: &str) -> Option<Vec<Declared<'a>>> {
    let lines = &slurm_conf.lines;
    let own = lines.iter().position(|it| it.names(node) == Some(true))?;
    let earlier = lines[..own].iter().rev();
    let mut defaults = earlier.filter(|line| line.says("NodeName", "DEFAULT"));
    let gres = lines[own].get("Gres");
    let gres = gres.or_else(|| defaults.find_map(|line| line.get("Gres")));
    let items = gres.unwrap_or_default().split(',');
    Some(items.filter_map(Declared::parse).collect())
}

impl<'a> Declared<'a> {
    /// `gpu[:type][:no_consume][:count]`, perhaps with its sockets in brackets.
    fn parse(item: &'a str) -> Option<Self> {
        let mut parts = item.split('(').next()?.split(':');
        parts.next().filter(|it| it.eq_ignore_ascii_case("gpu"))?;
        let count = parts.clone().next_back().and_then(|it| it.parse().ok());
        if count.is_some() {
            parts.next_back();
        }
        Some(Self {
            gpu_type: parts.find(|part| *part != "no_consume"),
            count: count.unwrap_or(1),
        })
    }

    fn is_of(&self, gpu_type: Option<&str>) -> bool {
        let is_the_same = |own: &str| gpu_type.is_some_and(|it| it.eq_ignore_ascii_case(own));
        self.gpu_type.is_none_or(is_the_same)
    }
}

fn order_of_gpus(
    gres_conf: &ConfFile,
    declared: Option<&[Declared]>,
    node: &str,
) -> Ordered<GresLayout> {
    if gres_conf.has_gaps {
        return Err("gres.conf includes a file that cannot be read");
    }
    let is_ours = |line: &&Line| line.names(node) != Some(false);
    let lines = gres_conf.lines.iter().filter(is_ours).collect_vec();
    let devices = devices::listed(&lines)?;
    // Slurm has handed out GPUs, so a line that declares none is not the one that it went by.
    let declared = declared.filter(|declared| !declared.is_empty());
    let count = declared.map(|declared| declared.iter().map(|gres| gres.count).sum());
    let detection = detection(&lines)?;

    if devices.is_empty() {
        let order = detection.unwrap_or(DetectionOrder::Either);
        return Ok(GresLayout::Unlisted { count, order });
    }
    let devices = by_type(devices, declared, detection)?;
    let minors = devices.iter().map(|device| device.minor);
    match detection {
        None => Ok(GresLayout::Listed(minors.collect())),
        _ if devices.iter().any(|device| device.is_an_alias) => {
            Err("gres.conf has AutoDetect, but names its GPUs by other files than their own")
        }
        _ if count.is_some_and(|count| count > devices.len()) => {
            Err("gres.conf names some of the GPUs, and leaves the rest to AutoDetect")
        }
        Some(DetectionOrder::Pci) => Ok(GresLayout::Detected(minors.collect())),
        Some(DetectionOrder::Minor) => Ok(GresLayout::Listed(minors.sorted().collect())),
        Some(DetectionOrder::Either) => Err("gres.conf has both AutoDetect=full and File"),
    }
}

/// A setting for this node outranks the one for all.
fn detection(lines: &[&Line]) -> Ordered<Option<DetectionOrder>> {
    let settings = lines.iter().filter(|line| line.get("AutoDetect").is_some());
    let line = settings.max_by_key(|line| line.get("NodeName").is_some());
    let how = line.and_then(|line| line.get("AutoDetect"));
    match how.map(str::to_lowercase).as_deref() {
        None | Some("off") => Ok(None),
        Some("nvml") => Ok(Some(DetectionOrder::Pci)),
        Some("nvidia") => Ok(Some(DetectionOrder::Minor)),
        Some("full") => Ok(Some(DetectionOrder::Either)),
        Some(_) => Err("gres.conf has an AutoDetect that is not for NVIDIA's GPUs"),
    }
}

/// Slurm goes through the types in slurm.conf's order, and takes as many files of each as that declares.
fn by_type<'a>(
    mut devices: Vec<Device<'a>>,
    declared: Option<&[Declared]>,
    detection: Option<DetectionOrder>,
) -> Ordered<Vec<Device<'a>>> {
    let Some(declared) = declared else {
        let has_one_type = devices.iter().map(|device| device.gpu_type).all_equal();
        // Detection sorts them all afterwards.
        return (has_one_type || detection.is_some())
            .then_some(devices)
            .ok_or("gres.conf has several GPU types, and slurm.conf does not give their order");
    };
    let mut ordered = Vec::new();
    for gres in declared {
        // A type that is declared twice stands where it first appears.
        let same_type = declared.iter().filter(|other| other.is_of(gres.gpu_type));
        let count = same_type.map(|other| other.count).sum();
        let of_its_type = devices.extract_if(.., |device| gres.is_of(device.gpu_type));
        ordered.extend(of_its_type.collect_vec().into_iter().take(count));
    }
    match ordered.is_empty() {
        true => Err("gres.conf and slurm.conf have no GPU type in common"),
        false => Ok(ordered),
    }
}

#[cfg(test)]
mod tests;
