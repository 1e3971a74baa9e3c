//! Finds the order of a node's GPUs in Slurm's configuration files.

use std::fs;
use std::path::Path;

use crate::model::{GresLayout, Hostlist};

const DEEPEST_INCLUDE: u8 = 4;

/// A line's `key=value` pairs, with the keys in lower case.
type Settings = Vec<(String, String)>;

pub fn layout(slurm_conf: &Path, node: &str, job_has_gpus: bool) -> GresLayout {
    if job_has_gpus {
        return order_of_gpus(
            &read(&slurm_conf.with_file_name("gres.conf"), DEEPEST_INCLUDE),
            node,
        );
    }
    let lines = read(slurm_conf, DEEPEST_INCLUDE);
    if lines.is_empty() || (has_gres_type(&lines, "gpu") && may_have_gpu_gres(&lines, node)) {
        GresLayout::PciOrder
    } else {
        GresLayout::NoGpuGres
    }
}

/// Whether Slurm is sure to give a GPU to one job at a time.
pub fn gpus_are_exclusive(slurm_conf: &Path) -> bool {
    let lines = read(slurm_conf, DEEPEST_INCLUDE);
    let has = |kind| has_gres_type(&lines, kind);
    has("gpu") && !has("shard") && !has("mps")
}

fn has_gres_type(lines: &[Settings], wanted: &str) -> bool {
    let lists = lines.iter().filter_map(|line| value(line, "grestypes"));
    lists
        .flat_map(|list| list.split(','))
        .any(|kind| kind.eq_ignore_ascii_case(wanted))
}

/// A cluster can hand out the GPUs of some nodes only. A dynamic node has no line here to say.
fn may_have_gpu_gres(lines: &[Settings], node: &str) -> bool {
    let mut default = None;
    for line in lines {
        let gres = value(line, "gres").or(default);
        match value(line, "nodename") {
            Some(list) if list.eq_ignore_ascii_case("default") => default = gres,
            Some(list) if names(list, node) => {
                return gres.is_some_and(|gres| gres.to_lowercase().contains("gpu"));
            }
            _ => {}
        }
    }
    true
}

fn names(list: &str, node: &str) -> bool {
    list.parse::<Hostlist>()
        .is_ok_and(|list| list.contains(node))
}

fn read(path: &Path, depth: u8) -> Vec<Settings> {
    let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let mut lines = Vec::new();
    for line in logical_lines(&text) {
        match line.split_once(char::is_whitespace) {
            Some((word, file)) if word.eq_ignore_ascii_case("include") && depth > 0 => {
                let dir = path.parent().unwrap_or(path);
                lines.extend(read(&dir.join(file.trim()), depth - 1));
            }
            _ => lines.push(settings(&line)),
        }
    }
    lines
}

/// Without comments and empty lines, and with continued lines joined.
fn logical_lines(text: &str) -> Vec<String> {
    let bare = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim_end());
    let joined = bare.collect::<Vec<_>>().join("\n").replace("\\\n", "");
    joined
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(str::to_owned)
        .collect()
}

fn settings(line: &str) -> Settings {
    let tight = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let pairs = tight
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(key, value)| (key.to_lowercase(), value.trim_matches('"').to_owned()))
        .collect()
}

fn value<'a>(line: &'a Settings, key: &str) -> Option<&'a str> {
    line.iter()
        .find(|(each, _)| each == key)
        .map(|(_, value)| value.as_str())
}

fn order_of_gpus(lines: &[Settings], node: &str) -> GresLayout {
    let names_this_node = |list| names(list, node);
    let ours = || {
        lines
            .iter()
            .filter(|line| value(line, "nodename").is_none_or(names_this_node))
    };

    let is_a_gpu =
        |line: &&Settings| value(line, "name").is_some_and(|name| name.eq_ignore_ascii_case("gpu"));
    let files = ours()
        .filter(is_a_gpu)
        .filter_map(|line| value(line, "file")?.parse::<Hostlist>().ok());
    let minors: Option<Vec<u32>> = files
        .flat_map(|list| list.expand())
        .map(|file| trailing_number(&file))
        .collect();

    // A setting for this node outranks the one for all.
    let detection = ours().filter_map(|line| {
        Some((
            value(line, "nodename").is_some(),
            value(line, "autodetect")?,
        ))
    });
    let detects = detection
        .max_by_key(|(is_specific, _)| *is_specific)
        .is_some_and(|(_, how)| !how.eq_ignore_ascii_case("off"));
    match minors.filter(|minors| !minors.is_empty()) {
        None => GresLayout::PciOrder,
        Some(minors) if detects => GresLayout::Detected(minors),
        Some(minors) => GresLayout::Listed(minors),
    }
}

fn trailing_number(file: &str) -> Option<u32> {
    file.rsplit(|character: char| !character.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(text: &str) -> GresLayout {
        order_of_gpus(
            &logical_lines(text)
                .iter()
                .map(|line| settings(line))
                .collect::<Vec<_>>(),
            "n1",
        )
    }

    #[test]
    fn files_keep_their_order_and_other_nodes_lines_are_left_out() {
        let text = "# GPUs\r\nNodeName=n[1-2] NAME = gpu \\\r\n file=/dev/nvidia[6-7,0]\r\n\r\n\
                    NodeName=n3 Name=gpu File=/dev/nvidia1\r\n\
                    Name=shard File=/dev/nvidia6\r\nName=gpu File=/dev/nvidia2 # last";
        assert_eq!(order(text), GresLayout::Listed(vec![6, 7, 0, 2]));
    }

    #[test]
    fn detection_puts_the_files_in_pci_order_unless_this_node_switches_it_off() {
        assert_eq!(order("AutoDetect=nvml"), GresLayout::PciOrder);
        assert_eq!(
            order("AutoDetect=nvml\nName=gpu File=/dev/nvidia[3,1]"),
            GresLayout::Detected(vec![3, 1])
        );
        let switched_off =
            "NodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia[3,1]\nAutoDetect=nvml";
        assert_eq!(order(switched_off), GresLayout::Listed(vec![3, 1]));
    }
}
