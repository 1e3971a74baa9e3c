//! Gathers what the doctor judges of this machine's own files.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path};
use std::{env, fs};

use rustix::fs::Access;

use crate::cli::Node;
use crate::host::{NodeOptions, ring};
use crate::model::Observation;
use crate::model::config::{Config, ConfigError, DEFAULT_PATH, Paths};
use crate::policy::doctor::Installation;
use crate::policy::doctor::configuration::ConfigFile;
use crate::policy::doctor::kernel_log::Log;
use crate::policy::doctor::site_commands::Condition;
use crate::policy::doctor::state_dir::{StateDir, file_system_of};

const PACKAGED_PROGRAM: &str = "/usr/bin/gpuvet";
const PARTS_OF_A_NODE: [&str; 2] = ["proc/uptime", "sys/bus/pci/devices"];

/// Knows two layouts: a prefix with `bin`, `sbin` and `lib`, and cargo's single directory.
pub fn installation(options: &NodeOptions) -> Installation {
    let program = env::current_exe().unwrap_or_else(|_| PACKAGED_PROGRAM.into());
    let bin = program.parent().unwrap_or(&program);
    let has_hooks = bin.join("gpuvet-prolog").exists();
    let plugins = [
        bin.with_file_name("lib").join("gpuvet/spank_gpuvet.so"),
        bin.join("libgpuvet.so"),
    ];
    let config = options.config.as_deref().unwrap_or(Path::new(DEFAULT_PATH));
    Installation {
        hooks: if has_hooks {
            bin.to_owned()
        } else {
            bin.with_file_name("sbin")
        },
        plugin: plugins.into_iter().find(|plugin| plugin.exists()),
        config: path::absolute(config).unwrap_or_else(|_| config.to_owned()),
    }
}

pub fn config_file<'a>(file: &Path, loaded: &'a Result<Config, ConfigError>) -> ConfigFile<'a> {
    match loaded {
        Err(error) => ConfigFile::Refused(error),
        Ok(_) if !file.exists() => ConfigFile::Absent,
        Ok(_) => exposure(file).map_or(ConfigFile::Sound, |path| {
            ConfigFile::Exposed(path.to_owned())
        }),
    }
}

/// The file or its directory, if others can write either.
fn exposure(file: &Path) -> Option<&Path> {
    file.ancestors().take(2).find(|path| others_can_write(path))
}

/// Others are all but root and ourselves. In a sticky directory they cannot replace our files.
fn others_can_write(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| {
        let is_ours = [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid());
        let is_sticky = metadata.is_dir() && metadata.mode() & libc::S_ISVTX != 0;
        !is_ours || (metadata.mode() & 0o022 != 0 && !is_sticky)
    })
}

/// The real root is not asked, since a machine need not have a PCI bus.
pub fn missing_under_host_root(paths: &Paths) -> Option<&'static str> {
    let is_chosen = paths.host_root != Path::new("/");
    let mut parts = PARTS_OF_A_NODE.into_iter();
    parts.find(|part| is_chosen && !paths.on_host(part).exists())
}

pub fn condition(program: &Path) -> Condition {
    let Some(file) = program.canonicalize().ok().filter(|file| file.is_file()) else {
        return Condition::Missing;
    };
    // A link can be replaced too.
    if let Some(exposed) = exposure(&file).or_else(|| exposure(program)) {
        Condition::Exposed(exposed.to_owned())
    } else if rustix::fs::access(program, Access::EXEC_OK).is_err() {
        Condition::NotExecutable
    } else {
        Condition::Sound
    }
}

pub fn state_dir(node: &Node) -> StateDir {
    let paths = &node.config.paths;
    let path = path::absolute(&paths.state_dir).unwrap_or_default();
    // The first hook makes the directory, so until then its nearest ancestor stands in for it.
    let existing = path.ancestors().find_map(|dir| dir.canonicalize().ok());
    let existing = existing.unwrap_or_default();
    let mounts = fs::read_to_string(paths.on_host("proc/self/mounts")).unwrap_or_default();
    StateDir {
        write_error: try_writing(&existing).err(),
        is_exposed: others_can_write(&path),
        damage: node.troubles.first().map(ToString::to_string),
        file_system: file_system_of(&existing, &mounts).map(str::to_owned),
        path,
    }
}

fn try_writing(dir: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(dir)?;
    file.write_all(b"gpuvet")?;
    file.sync_data()
}

pub fn kernel_log(paths: &Paths, observation: &Observation) -> Log {
    let hardware = observation.hardware.as_ref();
    Log {
        unreadable: observation.log.unreadable.clone(),
        is_switched_off: ring::is_switched_off(paths),
        omits_xids: hardware.is_some_and(|hardware| hardware.host.xid_logging_disabled),
        ring_bytes: ring::size(paths),
    }
}
