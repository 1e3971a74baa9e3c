//! Whether the SPANK plugin is listed, and loads into this Slurm.

use std::ffi::OsStr;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::installation::Installation;
use super::test::{Fix, Test, Topic, quoted};
use crate::host::DEFAULT_PATH;
use crate::slurm::{LiveConfig, Release, Slurm};
use crate::spank::Settings;

const SUPPORTED: RangeInclusive<Release> = (22, 5)..=(26, 5);
const DEEPEST_INCLUDE: u8 = 4;

pub struct Plugin {
    stack: PathBuf,
    entry: Option<Entry>,
    pub is_loaded: bool,
}

/// Our line in the plugin stack.
struct Entry {
    file: PathBuf,
    is_required: bool,
    /// Why the line cannot work.
    mistake: Option<String>,
}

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

pub fn judge(plugin: &Plugin, release: Option<Release>, installation: &Installation) -> Test {
    let topic = Topic::Plugin;
    let put_in = |file: &Path| match right_line(installation) {
        Some(line) => Fix::put(file.display(), line),
        None => Fix::put(
            "gpuvet's source directory",
            "make build && sudo make install",
        ),
    };
    let unsupported = release.filter(|release| !SUPPORTED.contains(release));

    match (&plugin.entry, plugin.is_loaded) {
        (None, false) => Test::warn(
            topic,
            "not listed, so users are not told when a GPU killed their job",
            put_in(&plugin.stack),
        ),
        (
            Some(Entry {
                mistake: Some(mistake),
                file,
                ..
            }),
            _,
        ) => Test::fail(topic, mistake, put_in(file)),
        (Some(Entry { file, .. }), false) => match unsupported {
            Some((year, month)) => Test::fail(
                topic,
                format!("this release of gpuvet does not load into Slurm {year}.{month:02}"),
                Fix::run(format!("sed -i '/gpuvet.so/s/^/#/' {}", quoted(file))),
            ),
            None => Test::fail(
                topic,
                "listed, but Slurm cannot load it; srun will say why",
                Fix::run("srun --help >/dev/null"),
            ),
        },
        (
            Some(Entry {
                is_required: true,
                file,
                ..
            }),
            true,
        ) => Test::warn(
            topic,
            "it is `required`, so slurmd would not start if it ever failed to load",
            put_in(file),
        ),
        (_, true) => Test::ok(topic, "srun loads it"),
    }
}

fn right_line(installation: &Installation) -> Option<String> {
    let Installation { hooks, config, .. } = installation;
    let program = hooks.join("gpuvet-step");
    let plugin = installation.plugin.as_ref()?.display();
    let mut line = format!("optional {plugin} gpuvet={}", program.display());
    if config != Path::new(DEFAULT_PATH) {
        line += &format!(" config={}", config.display());
    }
    Some(line)
}

#[cfg(test)]
mod tests {
    use super::super::test::Status;
    use super::*;

    fn judged(is_required: bool, is_loaded: bool, release: Release) -> Test {
        let entry = Entry {
            file: "plugstack.conf".into(),
            is_required,
            mistake: None,
        };
        let plugin = Plugin {
            stack: entry.file.clone(),
            entry: Some(entry),
            is_loaded,
        };
        judge(&plugin, Some(release), &Installation::packaged())
    }

    #[test]
    fn a_required_plugin_is_made_optional() {
        let line = "optional /usr/lib/gpuvet/spank_gpuvet.so gpuvet=/usr/sbin/gpuvet-step";
        assert_eq!(judged(true, true, (24, 11)).gist(), (Status::Warn, line));
    }

    #[test]
    fn a_release_is_blamed_only_if_it_is_unsupported() {
        assert!(judged(false, false, (27, 5)).message.contains("27.05"));
        assert!(!judged(false, false, (26, 5)).message.contains("26.05"));
    }
}
