//! Asks the controller for its settings, and finds this node's copy of them.

use std::env;
use std::path::{Path, PathBuf};

use super::{Slurm, SlurmError};
use crate::model::LiveConfig;

/// Where slurmd keeps its copy of the configuration in configless mode.
const CACHED_SLURM_CONF: &str = "/run/slurm/conf/slurm.conf";

impl LiveConfig {
    pub fn ask(slurm: &Slurm) -> Result<Self, SlurmError> {
        Ok(Self::parse(&slurm.run("scontrol", &["show", "config"])?))
    }

    /// This node's slurm.conf, beside which Slurm looks for its other files.
    pub fn local_file(&self) -> PathBuf {
        let on_controller = Path::new(self.get("SLURM_CONF").unwrap_or(CACHED_SLURM_CONF));
        match env::var_os("SLURM_CONF") {
            Some(chosen) => chosen.into(),
            None if !on_controller.exists() => CACHED_SLURM_CONF.into(),
            None => on_controller.into(),
        }
    }
}
