//! The scratch directory and the one configuration file that a test's nodes share.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;
use toml::{Table, Value};

use crate::{files, write_file};

#[derive(Debug)]
pub(crate) struct Site {
    dir: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let keep = env::var_os("KEEP").is_some();
        let dir = tempfile::Builder::new()
            .prefix("gpuvet-")
            .permissions(Permissions::from_mode(0o755))
            .disable_cleanup(keep)
            .tempdir()
            .expect("a scratch directory can be made");
        if keep {
            eprintln!("keeping {}", dir.path().display());
        }
        let site = Self { dir };
        let base = site.dir().display();
        site.configure(&format!(
            r#"
            [paths]
            host-root = "{base}/%n/root"
            state-dir = "{base}/%n/state"
            nvml-library = "{base}/%n/libnvidia-ml.so.1"
            "#
        ));
        site
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn config(&self) -> PathBuf {
        self.dir().join("etc/gpuvet.toml")
    }

    pub fn slurm_conf(&self) -> PathBuf {
        self.dir().join("etc/slurm.conf")
    }

    pub fn configure(&self, toml: &str) {
        let mut settings = parse(&files::text(&self.config()));
        merge(&mut settings, parse(toml));
        write_file(self.config(), settings.to_string());
        // Whatever the umask: root refuses a configuration that others can write.
        fs::set_permissions(self.config(), Permissions::from_mode(0o644))
            .expect("the file is ours");
    }
}

fn parse(toml: &str) -> Table {
    toml.parse()
        .unwrap_or_else(|error| panic!("the test's settings are not TOML: {error}"))
}

fn merge(settings: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (settings.get_mut(&key), change) {
            (Some(Value::Table(section)), Value::Table(changes)) => merge(section, changes),
            (_, value) => drop(settings.insert(key, value)),
        }
    }
}
