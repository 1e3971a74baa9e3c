//! The two options that every program takes.

use std::io::ErrorKind::PermissionDenied;
use std::path::PathBuf;

use super::config_file;
use crate::model::config::{Config, ConfigError};

const CONFIG_VARIABLE: &str = "GPUVET_CONFIG";
const NODE_VARIABLE: &str = "SLURMD_NODENAME";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct NodeOptions {
    /// The configuration file [default: /etc/gpuvet/gpuvet.toml]
    #[arg(long, global = true, value_name = "FILE", env = CONFIG_VARIABLE)]
    pub config: Option<PathBuf>,

    /// Slurm's name for this node [default: the short host name]
    #[arg(long, global = true, value_name = "NAME", env = NODE_VARIABLE)]
    node: Option<String>,
}

impl NodeOptions {
    pub fn node(&self) -> String {
        self.node.clone().unwrap_or_else(short_host_name)
    }

    /// The name that was given, if that is not simply this host's.
    pub fn other_name(&self) -> Option<&str> {
        self.node
            .as_deref()
            .filter(|name| *name != short_host_name())
    }

    pub fn load(&self) -> Result<Config, ConfigError> {
        config_file::load(self.config.as_deref(), &self.node())
    }

    pub fn salvage(&self) -> Config {
        config_file::salvage(self.config.as_deref(), &self.node())
    }

    /// For what ordinary users run: they get the defaults if the file is closed to them.
    pub fn load_if_permitted(&self) -> Result<Config, ConfigError> {
        match self.load() {
            Err(ConfigError::Unreadable { cause, .. }) if cause.kind() == PermissionDenied => {
                Ok(Config::default())
            }
            other => other,
        }
    }
}

pub fn short_host_name() -> String {
    let uname = rustix::system::uname();
    let host = uname.nodename().to_string_lossy();
    host.split('.').next().unwrap_or_default().to_owned()
}
