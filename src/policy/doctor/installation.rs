//! Where this copy of gpuvet keeps its files, so that each fix names paths that exist.

use std::path::PathBuf;

pub struct Installation {
    /// The directory of the three hooks and the plugin's helper.
    pub hooks: PathBuf,
    /// `cargo install` leaves no plugin.
    pub plugin: Option<PathBuf>,
    pub config: PathBuf,
}

#[cfg(test)]
impl Installation {
    pub fn packaged() -> Self {
        Self {
            hooks: "/usr/sbin".into(),
            plugin: Some("/usr/lib/gpuvet/spank_gpuvet.so".into()),
            config: crate::model::config::DEFAULT_PATH.into(),
        }
    }
}
