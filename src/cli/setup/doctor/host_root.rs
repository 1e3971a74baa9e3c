//! Whether `paths.host-root` holds a node. Under any other folder, the hooks find no GPU and pass.

use std::path::Path;

use super::test::{Fix, Test, Topic};
use crate::model::config::Paths;

const PARTS_OF_A_NODE: [&str; 2] = ["proc/uptime", "sys/bus/pci/devices"];

/// What is missing. The real root is not asked, since a machine need not have a PCI bus.
pub fn observe(paths: &Paths) -> Option<&'static str> {
    let is_chosen = paths.host_root != Path::new("/");
    let mut parts = PARTS_OF_A_NODE.into_iter();
    parts.find(|part| is_chosen && !paths.on_host(part).exists())
}

pub fn judge(missing: &str, paths: &Paths, config: &Path) -> Test {
    let root = paths.host_root.display();
    Test::warn(
        Topic::HostRoot,
        format!("{root} has no {missing}, so it holds no node, and no GPU is checked"),
        Fix::in_section(config, "paths", r#"host-root = "/""#),
    )
}
