//! Where this copy of gpuvet keeps its files, so that each fix names paths that exist.

use std::env;
use std::path::{self, Path, PathBuf};

use crate::host::{DEFAULT_PATH, NodeOptions};

const PACKAGED_PROGRAM: &str = "/usr/bin/gpuvet";

pub struct Installation {
    /// The directory of the three hooks and the plugin's helper.
    pub hooks: PathBuf,
    /// `cargo install` leaves no plugin.
    pub plugin: Option<PathBuf>,
    pub config: PathBuf,
}

impl Installation {
    /// Knows two layouts: a prefix with `bin`, `sbin` and `lib`, and cargo's single directory.
    pub fn find(options: &NodeOptions) -> Self {
        let program = env::current_exe().unwrap_or_else(|_| PACKAGED_PROGRAM.into());
        let bin = program.parent().unwrap_or(&program);
        let has_hooks = bin.join("gpuvet-prolog").exists();
        let plugins = [
            bin.with_file_name("lib").join("gpuvet/spank_gpuvet.so"),
            bin.join("libgpuvet.so"),
        ];
        let config = options.config.as_deref().unwrap_or(Path::new(DEFAULT_PATH));
        Self {
            hooks: if has_hooks {
                bin.to_owned()
            } else {
                bin.with_file_name("sbin")
            },
            plugin: plugins.into_iter().find(|plugin| plugin.exists()),
            config: path::absolute(config).unwrap_or_else(|_| config.to_owned()),
        }
    }

    #[cfg(test)]
    pub fn packaged() -> Self {
        Self {
            hooks: "/usr/sbin".into(),
            plugin: Some("/usr/lib/gpuvet/spank_gpuvet.so".into()),
            config: DEFAULT_PATH.into(),
        }
    }
}
