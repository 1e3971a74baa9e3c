//! Whether `paths.host-root` holds a node. Under any other folder, the hooks find no GPU and pass.

use std::path::Path;

use super::test::{Fix, Test, Topic};
use crate::model::config::Paths;

pub fn judge(missing: &str, paths: &Paths, config: &Path) -> Test {
    let root = paths.host_root.display();
    Test::warn(
        Topic::HostRoot,
        format!(
            "{root} has no {missing}, so it is not a node's root directory, and no GPU is checked"
        ),
        Fix::in_section(config, "paths", r#"host-root = "/""#),
    )
}
