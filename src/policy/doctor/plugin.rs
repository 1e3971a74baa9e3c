//! Whether the SPANK plugin is listed, and loads into this Slurm.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::installation::Installation;
use super::test::{Fix, Test, Topic, quoted};
use crate::model::SlurmRelease;
use crate::model::config::DEFAULT_PATH;

const SUPPORTED: RangeInclusive<SlurmRelease> = (22, 5)..=(26, 5);

pub struct Plugin {
    pub stack: PathBuf,
    pub entry: Option<Entry>,
    pub is_loaded: bool,
}

/// Our line in the plugin stack.
pub struct Entry {
    pub file: PathBuf,
    pub is_required: bool,
    /// Why the line cannot work.
    pub mistake: Option<String>,
}

pub fn judge(plugin: &Plugin, release: Option<SlurmRelease>, installation: &Installation) -> Test {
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

    fn judged(is_required: bool, is_loaded: bool, release: SlurmRelease) -> Test {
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
