//! Finds our line in the plugin stack, and asks srun whether it loads.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::model::LiveConfig;
use crate::policy::doctor::plugin::{Entry, Plugin};
use crate::slurm::Slurm;
use crate::spank::Settings;

const DEEPEST_INCLUDE: u8 = 4;

pub fn observe(slurm: &Slurm, live: &LiveConfig) -> Plugin {
    let beside_slurm_conf = || live.local_file().with_file_name("plugstack.conf");
    let stack = live
        .get("PlugStackConfig")
        .map_or_else(beside_slurm_conf, PathBuf::from);
    // srun lists the options of each plugin that it could load.
    let help = slurm.run("srun", &["--help"]).unwrap_or_default();
    Plugin {
        entry: find_entry(&stack, DEEPEST_INCLUDE),
        is_loaded: help.contains("--gpuvet"),
        stack,
    }
}

fn find_entry(file: &Path, depth: u8) -> Option<Entry> {
    let text = String::from_utf8_lossy(&fs::read(file).ok()?).into_owned();
    text.lines().find_map(|line| {
        let words: Vec<&str> = line.split('#').next()?.split_whitespace().collect();
        match words.as_slice() {
            ["include", pattern] if depth > 0 => {
                let files = glob::glob(file.parent()?.join(pattern).to_str()?).ok()?;
                files
                    .flatten()
                    .find_map(|file| find_entry(&file, depth - 1))
            }
            [need, plugin, arguments @ ..] if plugin.ends_with("gpuvet.so") => Some(Entry {
                file: file.to_owned(),
                is_required: need.eq_ignore_ascii_case("required"),
                mistake: find_mistake(Path::new(plugin), arguments),
            }),
            _ => None,
        }
    })
}

fn find_mistake(plugin: &Path, arguments: &[&str]) -> Option<String> {
    let settings = match Settings::parse(arguments.iter().map(OsStr::new), Path::exists) {
        Ok(settings) => settings,
        Err(error) => return Some(error.to_string()),
    };
    // Slurm looks for a plugin with a relative path in its PluginDir.
    let plugin = plugin.is_absolute().then_some(plugin);
    let files = [plugin, Some(&settings.program), settings.config.as_deref()];
    let missing = files.into_iter().flatten().find(|file| !file.exists())?;
    Some(format!("{} does not exist", missing.display()))
}
